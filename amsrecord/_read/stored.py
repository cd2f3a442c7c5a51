"""Rows of one stored dataset: straight from its bytes where that is possible, else through h5py."""

import math
import zlib
from collections.abc import Iterator, Sequence

import h5py
import numpy as np

from amsrecord._checks import Array
from amsrecord._hdf5 import values
from amsrecord._hdf5.chunkmap import ChunkMap
from amsrecord._hdf5.structures import Damaged
from amsrecord._io.gather import Numbers, gather, scatter
from amsrecord._io.rawfile import RawFile
from amsrecord._read.runs import Rows, Runs, as_array, split_at

_WORTH_A_PIECE = 64  # unwanted bytes that cost less to read than to skip
_WORTH_A_CALL = 2**15  # of h5py's
_CUT = "its rows run past the end of the file"
_SPAN_BYTES = 2**20
_FEW_PIECES = 64  # whose addresses are quicker to add up without NumPy


class RawArrays:
    """Like datasets, mostly the columns of a side, whose rows are found by address.

    It holds no descriptor, so it can be kept for ever.
    """

    def __init__(self, raw: RawFile, headers: Sequence[int], fanout: int, rows: int):
        self._map, self._count = ChunkMap(raw, headers, fanout, rows), len(headers)
        model, self.chunk_rows = self._map.model, self._map.chunk_rows
        self.dtype, self._shape, self._row_bytes = model.dtype, model.shape[1:], model.row_bytes

    def read(self, raw: RawFile, rows: Rows) -> Array:
        """Of the first dataset."""
        return np.asarray(self.read_each(raw, rows)[0])

    def read_each(self, raw: RawFile, rows: Rows) -> Array:
        """(datasets, rows, ...). They are fetched by runs, and never one by one."""
        picks = None
        if isinstance(rows, np.ndarray):
            steps = np.diff(rows, prepend=-(2**62))
            firsts = np.flatnonzero(steps > 1 + _WORTH_A_PIECE // self._row_bytes)
            starts, each = rows[firsts], np.diff(firsts, append=len(rows))
            runs = Runs(starts, rows[firsts + each - 1] + 1 - starts)
            if len(runs) != len(rows) or not steps.all():
                picks = rows - (starts + runs.counts - runs.counts.cumsum()).repeat(each)
            rows = runs
        found = np.empty((self._count, len(rows), *self._shape), self.dtype)
        self.read_into(raw, rows, found)
        return found if picks is None else np.asarray(found.take(picks, 1))

    def read_into(self, raw: RawFile, rows: range | Runs, out: Array) -> None:
        """`out` is contiguous, and of the stored type."""
        addresses: Numbers
        sizes: Numbers
        count = 1 if isinstance(rows, range) else len(rows.starts)
        if self._count * (len(rows) // self.chunk_rows + count) < _FEW_PIECES:
            spans = [rows] if isinstance(rows, range) else rows.ranges()
            pieces = [piece for span in spans for piece in self._pieces(span.start, span.stop)]
            each = [(self._map.entry(raw, chunk), skip) for chunk, skip, _ in pieces]
            addresses = [own[index][0] + skip for index in range(self._count) for own, skip in each]
            sizes = [size for _, _, size in pieces] * self._count
        else:
            runs = Runs(*np.array([[rows.start], [len(rows)]])) if isinstance(rows, range) else rows
            chunks, skips, counts = split_at(runs.starts, runs.counts, self.chunk_rows)
            starts = self._map.entries(raw, chunks)[..., 0].T
            addresses = np.add(starts, skips * self._row_bytes, order="C").ravel()
            sizes = (counts * self._row_bytes)[None].repeat(self._count, 0).ravel()
        if not gather(raw, addresses, sizes, out.reshape(-1).view(np.uint8)):
            raise Damaged(_CUT)

    def read_columns(self, raw: RawFile, firsts: list[int], outs: list[Array]) -> None:
        """Rising runs, each straight into a (rows, columns) whose columns are contiguous."""
        sizes = np.array([*map(len, outs)])
        chunks, skips, counts = split_at(np.array(firsts), sizes, self.chunk_rows)
        addresses = self._map.entries(raw, chunks)[..., 0] + (skips * self._row_bytes)[:, None]
        lengths = iter((counts * self._row_bytes).tolist())
        targets: list[Array] = []
        for out in outs:
            columns = out.T.view(np.uint8)
            while columns.size:
                length = next(lengths)
                targets.extend(columns[:, :length])
                columns = columns[:, length:]
        if not scatter(raw, addresses.ravel(), targets):
            raise Damaged(_CUT)

    def _pieces(self, start: int, stop: int) -> Iterator[tuple[int, int, int]]:
        """Each chunk, with the bytes to skip in it and the bytes to read."""
        while start < stop:
            index, offset = divmod(start, self.chunk_rows)
            count = min(stop - start, self.chunk_rows - offset)
            yield index, offset * self._row_bytes, count * self._row_bytes
            start += count


class LibraryArray:
    """Any dataset. `checksum` covers all that was read, so that two reads can be compared."""

    def __init__(self, dataset: h5py.Dataset, what: str):
        self._dataset, self._what = dataset, what
        self._dtype = values.plain_type(dataset.id.get_type(), what)
        self._row_bytes = max(1, math.prod(dataset.shape[1:]) * self._dtype.itemsize)
        self.chunk_rows: int = dataset.chunks[0] if dataset.chunks else 1
        self.checksum = 0

    def read(self, raw: RawFile, rows: Rows) -> Array:
        if isinstance(rows, range):
            return self._span(rows.start, rows.stop)
        spans = spans_around(as_array(rows), self._row_bytes, self.chunk_rows)
        return np.concatenate([self._span(a, b)[picks] for a, b, picks in spans])

    def _span(self, start: int, stop: int) -> Array:
        found = values.to_plain(self._dataset[start:stop], self._dtype, self._what)
        if len(found) != stop - start:
            raise Damaged("a dataset has become shorter")
        if self._dtype != values.TEXT and found.size:
            self.checksum = zlib.crc32(found.data, self.checksum)
        return found


def spans_around(rows: Array, row_bytes: int, chunk_rows: int) -> Iterator[tuple[int, int, Array]]:
    """Sorted rows as short ranges that share no chunk, each with the rows to pick from it."""
    width = max(1, _SPAN_BYTES // (row_bytes * chunk_rows)) * chunk_rows
    far = np.diff(rows // chunk_rows) > max(1, _WORTH_A_CALL // (row_bytes * chunk_rows))
    for group in np.split(rows, np.flatnonzero(far | (np.diff(rows // width) > 0)) + 1):
        yield int(group[0]), int(group[-1]) + 1, group - group[0]

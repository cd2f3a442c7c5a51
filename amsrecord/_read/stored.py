"""Rows of one stored dataset: straight from its bytes where that is possible, else through h5py."""

import math
import zlib
from collections.abc import Iterable, Iterator
from typing import TypeAlias

import h5py
import numpy as np

from amsrecord._checks import Array
from amsrecord._hdf5 import chunktree, values
from amsrecord._hdf5.chunktree import Holes
from amsrecord._hdf5.structures import (
    UNDEFINED,
    Damaged,
    read_header,
    read_superblock,
)
from amsrecord._io.gather import gather
from amsrecord._io.rawfile import RawFile

Rows: TypeAlias = range | Array  # consecutive, or sorted

_WORTH_A_CALL = 2048  # reading this many unwanted bytes costs about as much as one more pick
_SPAN_BYTES = 2**20


class RawArray:
    """Finds rows by address. It holds no descriptor, so it can be kept for ever."""

    def __init__(self, raw: RawFile, address: int, rows: int, *, map_chunks: bool):
        self._header = header = read_header(raw, address)
        self._fanout = read_superblock(raw).fanout
        self.dtype, self._row_bytes = header.dtype, header.row_bytes
        self._shape = (-1, *header.shape[1:])
        self._chunk_rows = header.chunk_rows or max(header.shape[0], 1)
        self._layout = (header.dtype, self._row_bytes, self._chunk_rows)
        self._chunks: Array | None = None
        if header.root == UNDEFINED:
            raise Holes("it was never written")
        if not header.chunk_rows:
            self._chunks = np.array([min(header.root, 2**62)])
        elif map_chunks:
            levels = chunktree.read_levels(raw, header, self._fanout)
            entries = chunktree.chunk_entries(levels, header, rows, raw.size())
            self._chunks = entries["child"].astype(np.int64)

    def read(self, raw: RawFile, rows: Rows) -> Array:
        if isinstance(rows, range):
            return self._span(raw, rows.start, rows.stop)
        first, last = int(rows[0]), int(rows[-1])
        if (last - first) * self._row_bytes > _WORTH_A_CALL * len(rows):
            return self._scattered(raw, rows)
        spans = spans_around(rows, self._row_bytes, 1)
        return np.concatenate([self._span(raw, a, b).take(picks, 0) for a, b, picks in spans])

    def _chunk(self, raw: RawFile, index: int) -> int:
        if self._chunks is not None:
            return self._chunks.item(index)  # type: ignore[no-any-return]
        row = index * self._chunk_rows
        return chunktree.find_chunk(raw, self._header, self._fanout, row).address

    def _span(self, raw: RawFile, start: int, stop: int) -> Array:
        return self.spans_of(raw, [self], [range(start, stop)]).reshape(self._shape)

    def is_like(self, other: object) -> bool:
        return isinstance(other, RawArray) and self._layout == other._layout

    def spans_of(self, raw: RawFile, arrays: "list[RawArray]", spans: Iterable[range]) -> Array:
        """The same rows of arrays that are like this one, one array after the other."""
        pieces = [piece for span in spans for piece in self._pieces(span.start, span.stop)]
        addresses = [
            array._chunk(raw, index) + skip for array in arrays for index, skip, _ in pieces
        ]
        sizes = [size for _, _, size in pieces] * len(arrays)
        return self._decode(raw.read_all(addresses, sizes), sum(sizes))

    def read_into(self, raw: RawFile, start: int, out: Array) -> None:
        """`out` is contiguous, and of the stored type."""
        target = out.reshape(-1).view(np.uint8)
        for index, skip, size in self._pieces(start, start + len(out)):
            if raw.read_into(self._chunk(raw, index) + skip, target[:size]) != size:
                raise Damaged("its rows run past the end of the file")
            target = target[size:]

    def _pieces(self, start: int, stop: int) -> Iterator[tuple[int, int, int]]:
        """Each chunk, with the bytes to skip in it and the bytes to read."""
        while start < stop:
            index, offset = divmod(start, self._chunk_rows)
            count = min(stop - start, self._chunk_rows - offset)
            yield index, offset * self._row_bytes, count * self._row_bytes
            start += count

    def _decode(self, data: bytes, size: int) -> Array:
        if len(data) != size:
            raise Damaged("its rows run past the end of the file")
        return np.frombuffer(data, self._header.dtype)

    def _scattered(self, raw: RawFile, rows: Array) -> Array:
        indices, offsets = np.divmod(rows, self._chunk_rows)
        if self._chunks is None:
            needed, indices = np.unique(indices, return_inverse=True)
            chunks = np.array([self._chunk(raw, index) for index in needed.tolist()])
        else:
            chunks = self._chunks
        data = gather(raw, chunks[indices] + offsets * self._row_bytes, self._row_bytes)
        return self._decode(data, len(rows) * self._row_bytes).reshape(self._shape)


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
        spans = spans_around(rows, self._row_bytes, self.chunk_rows)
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
    far = np.diff(rows // chunk_rows) > max(1, 16 * _WORTH_A_CALL // (row_bytes * chunk_rows))
    for group in np.split(rows, np.flatnonzero(far | (np.diff(rows // width) > 0)) + 1):
        yield int(group[0]), int(group[-1]) + 1, group - group[0]

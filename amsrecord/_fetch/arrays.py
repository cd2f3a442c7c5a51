"""The ways in which rows are stored: in plain or gzip chunks, in one piece, or as only HDF5 reads.

Each class reads equally stored datasets of one file, usually the columns of a side. Its `read`
takes segments, and returns their rows concatenated, as an array of (datasets, rows, ...).
"""

import itertools
import math
from collections.abc import Sequence

import h5py
import numpy as np

from amsrecord._base.checks import Array, DType
from amsrecord._fetch.segments import Segments, expand, split_at
from amsrecord._files.info import FileInfo
from amsrecord._hdf5 import access, chunktree, codec, values
from amsrecord._hdf5.chunktree import Chunk, ChunkMap
from amsrecord._hdf5.structures import Damaged, read_exactly, read_header, read_superblock
from amsrecord._io.gather import Numbers, gather, scatter
from amsrecord._io.locks import is_being_edited
from amsrecord._io.rawfile import RawFile
from amsrecord._schema.checksums import MOST_UNPACKED_BYTES
from amsrecord._schema.views import View

_SHORT_BYTES = 2**10  # segments this short are joined with their neighbours, if those are close
_CLOSE_BYTES = 64  # unwanted bytes that cost less to read than to skip
_H5PY_CALL_BYTES = 2**15  # a call of h5py's costs about as much as reading these
_H5PY_READ_BYTES = 2**20  # the most that one such call reads for the sake of scattered rows
_FEW_PIECES = 24  # whose addresses are quicker to add up without NumPy
_ATTEMPTS = 8


class PlainArrays:
    """Uncompressed datasets, whose rows are read by address. It holds no open file."""

    chunk_rows = 1  # the rows that must be read together

    def __init__(self, raw: RawFile, info: FileInfo, names: Sequence[str], rows: int):
        headers, self._count = [info.arrays[name].address or 0 for name in names], len(names)
        self._map = ChunkMap(raw, headers, info.fanout, rows, info.log is not None)
        header = self._map.header
        self.dtype, self._shape, self._row_bytes = header.dtype, header.shape[1:], header.row_bytes

    def read(self, raw: RawFile, segments: Segments) -> Array:
        picks = None
        if len(segments) > 1 and segments.rows * self._row_bytes < _SHORT_BYTES * len(segments):
            segments, picks = segments.covered(_CLOSE_BYTES // self._row_bytes)
        found = np.empty((self._count, segments.rows, *self._shape), self.dtype)
        addresses, _, sizes = self._pieces(raw, segments)
        sizes = sizes * self._count if isinstance(sizes, list) else np.tile(sizes, self._count)
        _require(gather(raw, addresses, sizes, found.reshape(-1).view(np.uint8)))
        return found if picks is None else np.asarray(found.take(picks, 1))

    def read_to_places(self, raw: RawFile, segments: Segments, out: Array) -> None:
        """Read segments straight into `out`, of shape (datasets, rows, ...) and the stored type."""
        addresses, places, sizes = self._pieces(raw, segments)
        datasets = out.reshape(self._count, -1).view(np.uint8)
        _require(scatter(raw, addresses, sizes, datasets, places))

    def read_lines(self, raw: RawFile, row: int, starts: Array, length: int) -> Array:
        """Read `length` values from each of some places within one row of a lone dataset."""
        chunk, offset = divmod(row, self._map.chunk_rows)
        found = np.empty((len(starts), length), self.dtype)
        firsts = np.flatnonzero(np.diff(starts, prepend=-1 - length) != length)
        sizes = np.diff(firsts, append=len(starts)) * found.strides[0]
        address = self._map.addresses(raw, chunk)[0] + offset * self._row_bytes
        addresses = address + starts[firsts] * self.dtype.itemsize
        _require(gather(raw, addresses, sizes, found.reshape(-1).view(np.uint8)))
        return found

    def _pieces(self, raw: RawFile, segments: Segments) -> tuple[Numbers, Numbers, Numbers]:
        """Split the segments at chunk boundaries.

        Returns the pieces' addresses, dataset after dataset, and their places and sizes in bytes.
        """
        chunk_rows, row_bytes = self._map.chunk_rows, self._row_bytes
        if len(segments) + segments.rows // chunk_rows >= _FEW_PIECES:
            chunks, offsets, rows = split_at(segments.starts, segments.counts, chunk_rows)
            starts = self._map.entries(raw, chunks)[..., 0].T
            ends, own_ends = rows.cumsum(), segments.counts.cumsum()
            shifts = (segments.places + segments.counts - own_ends)[own_ends.searchsorted(ends)]
            addresses = np.add(starts, offsets * row_bytes, order="C").ravel()
            return addresses, (ends - rows + shifts) * row_bytes, rows * row_bytes
        each, places, sizes = [], [], []
        for start, count, place in segments.each():
            while count:
                chunk, offset = divmod(start, chunk_rows)
                taken, skipped = min(count, chunk_rows - offset), offset * row_bytes
                each.append([address + skipped for address in self._map.addresses(raw, chunk)])
                places.append(place * row_bytes)
                sizes.append(taken * row_bytes)
                start, count, place = start + taken, count - taken, place + taken
        return [*itertools.chain(*zip(*each))], places, sizes


class ContiguousArrays:
    """A view of a dataset that lies in one piece, whose rows are read by address."""

    chunk_rows = 1

    def __init__(self, view: View, dtype: DType):
        leading = view.leading_axes or 0
        self._view, self._dtype, self._shape = view, dtype, view.stored[leading:]
        self._row_bytes = math.prod(self._shape) * dtype.itemsize
        self._first, self._stride = view.address or 0, 0
        for place, axis in enumerate(view.axes[:leading]):
            stride = math.prod(view.stored[place + 1 :]) * dtype.itemsize
            self._first += stride * axis if isinstance(axis, int) else 0
            self._stride += stride * (axis == "row")

    def read(self, raw: RawFile, segments: Segments) -> Array:
        starts, counts = segments.starts, segments.counts
        if self._stride != self._row_bytes:  # rows lie apart, or one holds for all
            starts = expand(starts, counts) if self._stride else starts[:1]
            counts = np.ones_like(starts)
        found = np.empty((int(counts.sum()), *self._shape), self._dtype)
        addresses, sizes = self._first + starts * self._stride, counts * self._row_bytes
        _require(gather(raw, addresses, sizes, found.reshape(-1).view(np.uint8)))
        return self._view.arrange(found if self._stride else found[0, ...], segments.rows)[None]


def _require(is_whole: bool) -> None:
    if not is_whole:
        raise Damaged("its rows run past the end of the file")


class GzipArrays:
    """Datasets that are compressed with gzip, read without HDF5. It holds no open file.

    A chunk that was full when the file was opened never changes or moves. The chunk after those
    can: a writer moves it from slot to slot until it is full, and uses its old places again.
    """

    def __init__(self, raw: RawFile, info: FileInfo, names: Sequence[str], rows: int):
        self._names, self.rows, self._fanout = names, rows, info.fanout
        self.chunk_rows = info.arrays[names[0]].chunk_rows
        self._full_chunks = rows // self.chunk_rows
        headers = [info.arrays[name].address or 0 for name in names]
        self._map = ChunkMap(
            raw, headers, info.fanout, self._full_chunks * self.chunk_rows, info.log is not None
        )
        self._header = self._map.header
        if self._header.gzip is None:  # as in a file that has taken this one's place
            raise Damaged(f"{names[0]!r} is no longer compressed")
        # For each dataset, the address of a root group, and that of its own header under that root.
        self._headers = {name: (info.root, header) for name, header in zip(names, headers)}

    def read(self, raw: RawFile, segments: Segments) -> Array:
        chunks, offsets, counts = split_at(segments.starts, segments.counts, self.chunk_rows)
        distinct, which = np.unique(chunks, return_inverse=True)
        starts, count = which * self.chunk_rows + offsets, len(self._names)
        is_range = (starts[:-1] + counts[:-1] == starts[1:]).all()
        first = starts.item(0)
        picks = slice(first, first + segments.rows) if is_range else expand(starts, counts)
        at_once = max(1, MOST_UNPACKED_BYTES // (len(distinct) * self._header.chunk_bytes))
        if at_once >= count:
            found = self._rows_of(raw, slice(count), distinct)
            return found[:, picks] if isinstance(picks, slice) else found.take(picks, 1)
        found = np.empty((count, segments.rows, *self._header.shape[1:]), self._header.dtype)
        for some in (slice(start, start + at_once) for start in range(0, count, at_once)):
            found[some] = self._rows_of(raw, some, distinct)[:, picks]
        return found

    def _rows_of(self, raw: RawFile, datasets: slice, chunks: Array) -> Array:
        """All rows of some sorted, distinct chunks. Those past the file's last are not defined."""
        header, size, full = self._header, self.chunk_rows, chunks[chunks < self._full_chunks]
        names = self._names[datasets]
        width = header.dtype.itemsize
        planes = np.empty((len(names), len(chunks), width, header.chunk_bytes // width), "u1")
        if len(full):
            addresses, sizes, masks = self._map.entries(raw, full)[:, datasets].T.reshape(3, -1)
            data = np.empty(sizes.sum(), np.uint8)
            _require(gather(raw, addresses, sizes, data))
            stored = zip(itertools.pairwise([0, *sizes.cumsum().tolist()]), masks.tolist())
            for name, own in zip(names, planes):
                for chunk, target, ((start, stop), mask) in zip(full.tolist(), own, stored):
                    target[:] = self._unpack(name, data.data[start:stop], mask, chunk * size)
        for name, own in zip(names, planes) if len(full) < len(chunks) else ():
            last = self._last_chunk(raw, name, chunks.item(-1) * size)
            own[-1, :, : last.shape[1]] = last
        found = np.empty((len(names), len(chunks) * size, *header.shape[1:]), header.dtype)
        codec.join_planes(planes.reshape(-1, *planes.shape[2:]), found)
        return found

    def has_full_slot(self, raw: RawFile, start: int) -> bool:
        """Whether a full chunk from this row on lies in a slot. No whole commit leaves that."""
        chunks = np.arange(start // self.chunk_rows, self._full_chunks)
        return bool(len(chunks) and self._map.entries(raw, chunks)[..., 2].any())

    def _unpack(self, name: str, data: bytes | memoryview, mask: int, first: int) -> Array:
        """Decompress the chunk that starts at row `first`, as (bytes in a value, values)."""
        try:
            return codec.unpack(data, mask, self._header)
        except Damaged as damage:
            last = min(first + self.chunk_rows, self.rows) - 1
            raise Damaged(f"rows {first} to {last} of {name!r} are lost: {damage}") from None

    def _last_chunk(self, raw: RawFile, name: str, first: int) -> Array:
        """Unpack the chunk that a writer may still move.

        Its bytes are valid if its tree entry is unchanged after the read. But an entry can change
        and change back, so while the file is changing, two reads must also agree.
        """
        stamp, previous, chunk = raw.stamp(), None, self._find(raw, name, first)
        is_quiet = not stamp.is_recent
        values = (self.rows - first) * math.prod(self._header.shape[1:])
        for _ in range(_ATTEMPTS):
            data = read_exactly(raw, chunk.address, chunk.size)
            planes = self._unpack(name, data, chunk.mask, first)[:, :values]
            if is_being_edited(raw):
                break
            if is_quiet and raw.stamp() == stamp:
                return planes
            before, chunk = chunk, self._find(raw, name, first)
            if chunk == before and previous is not None and np.array_equal(previous, planes):
                return planes
            previous = planes if chunk == before else None
        raise Damaged(f"the last chunk of {name!r} keeps changing")

    def _find(self, raw: RawFile, name: str, row: int) -> Chunk:
        """Look a chunk up in the current tree. New metadata leaves the old tree out of date."""
        known_root, header = self._headers[name]
        while (root := read_superblock(raw).root) != known_root:
            with access.open_to_read(raw) as file:
                dataset = access.lookup_dataset(file, name, raw.path)
                known_root, header = root, h5py.h5o.get_info(dataset.id).addr
        self._headers[name] = known_root, header
        return chunktree.find_chunk(raw, read_header(raw, header), self._fanout, row)[0]


class LibraryArrays:
    """Any open datasets, read through h5py, decoded if the file says so, and given one type.

    `checksum` covers all that was read, so that two reads of a changing file can be compared.
    """

    def __init__(self, info: FileInfo, datasets: dict[str, h5py.Dataset], dtype: DType | None):
        self._info, self._datasets, self._dtype = info, datasets, dtype
        name, first = next(iter(datasets.items()))
        self._view = view = info.section.views.get(name)
        self._row_bytes = max(1, math.prod(info.arrays[name].field.shape) * first.dtype.itemsize)
        chunks = dict(zip(view.axes if view else ["row"], first.chunks or ()))
        self.chunk_rows: int = chunks.get("row", 1)
        self.checksum = 0

    def read(self, raw: RawFile, segments: Segments) -> Array:
        spans: list[tuple[int, int, Array | slice]]
        spans, picks = [(segments.starts.item(0), segments.stop, slice(None))], None
        if len(segments) > 1:
            rows, picks = np.unique(expand(segments.starts, segments.counts), return_inverse=True)
            spans = [(own[0], own[-1] + 1, own - own[0]) for own in self._close_together(rows)]
        each = []
        for name in self._datasets:
            what = f"{self._info.path}: {name!r}"
            parts = [
                self._span(name, int(start), int(stop), what)[own] for start, stop, own in spans
            ]
            found = parts[0] if len(parts) == 1 else np.concatenate(parts)
            if self._dtype and self._info.decodes and name in self._info.encodings:
                found = self._info.encodings[name].decode(found, what)
            each.append(
                values.cast(found, self._dtype, what)
                if self._dtype and len(self._datasets) > 1
                else found
            )
        found = each[0][None] if len(each) == 1 else np.stack(each)
        return found if picks is None else np.asarray(found.take(picks, 1))

    def _close_together(self, rows: Array) -> list[Array]:
        """Group sorted rows so that each group is worth one h5py call, and no two share a chunk."""
        chunks, chunk_bytes = rows // self.chunk_rows, self.chunk_rows * self._row_bytes
        far = np.diff(chunks) > max(1, _H5PY_CALL_BYTES // chunk_bytes)
        far |= np.diff(chunks // max(1, _H5PY_READ_BYTES // chunk_bytes)) > 0
        return np.split(rows, np.flatnonzero(far) + 1)

    def _span(self, name: str, start: int, stop: int, what: str) -> Array:
        dataset = self._datasets[name]
        dtype = values.plain_type(dataset.id.get_type(), what)
        key = self._view.key(start, stop) if self._view else slice(start, stop)
        found = values.to_plain(dataset[key], dtype, what)
        if not self._view and len(found) != stop - start:
            raise Damaged("a dataset has become shorter")
        if dtype != values.TEXT and found.size:
            self.checksum = codec.crc32(found, self.checksum)
        return self._view.arrange(found, stop - start) if self._view else found


Arrays = PlainArrays | GzipArrays | ContiguousArrays | LibraryArrays

"""A gzip array under the direct engine. Its invariants are C1 to C5 in `slots.py`."""

from collections.abc import Iterator

import numpy as np

from amsrecord._base.checks import Array
from amsrecord._hdf5 import codec
from amsrecord._hdf5.chunktree import Chunk
from amsrecord._hdf5.structures import Header, read_exactly
from amsrecord._io.joining import RowWriter
from amsrecord._io.rawfile import PAGE, DurableFile, round_up
from amsrecord._store.direct.growing import GrowingArray
from amsrecord._store.direct.tree import Plan
from amsrecord._store.direct.verify import CheckedArray
from amsrecord._store.engine import Rows

_WRITE_BYTES = 2**20  # neighbouring chunks are joined up to this


class CompressedArray(GrowingArray):
    """A gzip-compressed dataset that grows.

    A commit that changes its tree calls `pack`, `allocate`, `index` and then `write`.
    """

    def __init__(self, checked: CheckedArray, fanout: int):
        super().__init__(checked, fanout)
        assert self.header.gzip is not None
        self.gzip = self.header.gzip
        self.level = self.gzip.level  # as the header has it now
        self._raw_mask, chunk_rows = self.header.gzip.raw_mask, self.header.chunk_rows
        self.unlinked = Chunk.all_of(checked.entries[self.length // chunk_rows :])  # see `prune`
        self.tail = self.unlinked.pop(0) if self.length % chunk_rows else None  # part full
        self.capacity = self._capacity_at(self.length)
        self.slot_bytes = round_up(self.chunk_bytes, PAGE if self.chunk_bytes >= PAGE else 8)
        self.slot_bytes *= chunk_rows > 1
        self._slots = (0, 0)
        self._streams: list[bytes] = []
        self._placed: list[Chunk] = []

    def current_header(self) -> Header:
        return self.header._replace(gzip=self.gzip._replace(level=self.level))

    def _capacity_at(self, length: int) -> int:
        return length + (-length % self.header.chunk_rows or 1) - 1

    @property
    def is_open(self) -> bool:
        """Whether the last chunk is partly filled and stored uncompressed."""
        return self.tail is not None and self.tail.mask == self._raw_mask

    @property
    def chunks_to_keep(self) -> int:
        return self.chunks_for(self.length)

    def _last_chunk(self, raw: DurableFile) -> tuple[Array, int]:
        """The bytes of the part full chunk, and how many of them are rows."""
        assert self.tail is not None
        held = self.length % self.header.chunk_rows * self.row_bytes
        chunk = np.empty(self.chunk_bytes, np.uint8)
        if self.is_open:
            chunk[:held] = np.frombuffer(read_exactly(raw, self.tail.address, held), np.uint8)
        else:
            data = read_exactly(raw, self.tail.address, self.tail.size)
            codec.join_planes(codec.unpack(data, self.tail.mask, self.header)[None], chunk)
        return chunk, held

    def move(self, raw: DurableFile, address: int, plan: Plan) -> None:
        """Take two new slots, copy the part full chunk into one, and plan the switch."""
        self._slots = address, address + self.slot_bytes
        if self.tail is not None:
            chunk, held = self._last_chunk(raw)
            raw.write_rows(address, chunk[:held])
            self.unlinked.append(self.tail)
            self.tail = Chunk(self.chunk_bytes, self._raw_mask, address)
            self.tree.switch(self.tail, plan)

    def pack(self, raw: DurableFile, block: Rows) -> int:
        """Compress the chunks that these rows fill. Returns their size."""
        self._streams = [codec.pack(chunk, self.header) for chunk in self._filled(raw, block)]
        return sum(map(len, self._streams))

    def _filled(self, raw: DurableFile, block: Rows) -> Iterator[Array]:
        size = self.header.chunk_rows
        first = -self.length % size
        if first:
            chunk, held = self._last_chunk(raw)
            chunk[held:] = np.ravel(block[:first]).view(np.uint8)
            yield chunk
        for start in range(first, len(block) - size + 1, size):
            yield np.asarray(block[start : start + size])

    def needs_closing(self, raw: DurableFile) -> bool:
        """Whether the last chunk is raw, or holds rows that were dropped."""
        if self.tail is None or self.is_open:
            return self.is_open
        chunk, held = self._last_chunk(raw)
        return bool((chunk[held:] != self._filler(len(chunk) - held)).any())

    def pack_last(self, raw: DurableFile) -> int:
        """Compress the part full chunk, with the fill value where HDF5 expects it."""
        chunk, held = self._last_chunk(raw)
        chunk[held:] = self._filler(len(chunk) - held)
        self._streams = [codec.pack(chunk, self.header)]
        return len(self._streams[0])

    def _filler(self, size: int) -> Array:
        fill = np.zeros(1, np.uint8) if self.fill is None else self.fill
        return fill.repeat(size // fill.itemsize).view(np.uint8)

    def allocate(self, length: int, plan: Plan) -> list[Chunk]:
        """Place what was packed, and give the rows after it a slot. Returns the new entries."""
        self._placed = [Chunk(len(data), 0, plan.fit(len(data))) for data in self._streams]
        old, self.tail, chunks = self.tail, None, list(self._placed)
        if length > self.length and length % self.header.chunk_rows:
            spare = self._slots[old is not None and old.address == self._slots[0]]
            self.tail = Chunk(self.chunk_bytes, self._raw_mask, spare)
            chunks.append(self.tail)
        if old is not None:
            self.tree.switch(chunks.pop(0), plan)
        self.capacity = self._capacity_at(length)
        return chunks

    def write(self, raw: RowWriter, block: Rows) -> None:
        self.write_packed(raw)
        held = (self.length + len(block)) % self.header.chunk_rows
        if self.tail is not None and (count := min(held, len(block))):
            rows = np.ascontiguousarray(block[len(block) - count :])
            raw.write_rows(self.tail.address + (held - count) * self.row_bytes, rows)

    def write_packed(self, raw: RowWriter) -> None:
        first, chunks = 0, self._placed
        for stop, (size, _, address) in enumerate(chunks, 1):
            start, end = chunks[first].address, address + size
            if stop == len(chunks) or chunks[stop].address != end or end - start > _WRITE_BYTES:
                raw.write_rows(start, b"".join(self._streams[first:stop]))
                first = stop
        self._streams, self._placed = [], []

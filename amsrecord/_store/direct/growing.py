"""One array under the direct engine: its length, its chunks, and the room left in them."""

import itertools
from collections.abc import Sequence

import numpy as np

from amsrecord._base.ranges import Ranges
from amsrecord._hdf5.chunktree import Chunk
from amsrecord._hdf5.structures import U64, UNDEFINED, Header
from amsrecord._hdf5.treecheck import Node
from amsrecord._io.joining import RowWriter
from amsrecord._io.rawfile import PAGE, DurableFile
from amsrecord._store.direct.tree import Plan, Tree
from amsrecord._store.direct.verify import CheckedArray
from amsrecord._store.engine import Block, Pieces

_PIECE_BYTES = 2**20


class GrowingArray:
    """A chunked dataset that grows. It can reach `capacity` rows with no change to its tree."""

    capacity: int

    def __init__(self, checked: CheckedArray, fanout: int):
        self.header, self.fill = checked.header, checked.fill
        self.tree = Tree(checked.header, fanout, checked.levels)
        self.length = checked.header.shape[0]
        self.row_bytes, self.chunk_bytes = self.header.row_bytes, self.header.chunk_bytes

    def current_header(self) -> Header:
        return self.header

    def chunks_for(self, length: int) -> int:
        return -(-length // self.header.chunk_rows)

    def node_bytes(self, length: int) -> int:
        """The space for the nodes that the tree gains if the array grows to `length`."""
        return self.tree.new_bytes(self.chunks_for(length))

    def prune(self, levels: list[list[Node]], plan: Plan, always: bool) -> None:
        """Plan to take off the tree what a crash or a rollback left, and is of no use."""
        self.tree.prune(levels, self.chunks_to_keep, plan, always)
        self._follow_root(self.header.root, plan)

    @property
    def chunks_to_keep(self) -> int:
        return self.tree.chunks

    def index(self, chunks: Sequence[int | Chunk], plan: Plan) -> None:
        root = self.tree.root
        self.tree.grow(chunks, plan)
        self._follow_root(root, plan)

    def _follow_root(self, old: int, plan: Plan) -> None:
        if self.tree.root != old:
            plan.replaces_root |= old != UNDEFINED
            plan.roots.append((self.header.root_at, U64.pack(self.tree.root)))


class PlainArray(GrowingArray):
    """An uncompressed dataset. It reuses chunks that a kill or a rollback left past its end."""

    def __init__(self, checked: CheckedArray, fanout: int):
        super().__init__(checked, fanout)
        header, chunks = checked.header, checked.entries["child"]
        self.capacity = self.tree.chunks * header.chunk_rows
        # The room after the last row, as [address, bytes] runs.
        self.room: list[list[int]] = []
        first, skipped = divmod(self.length, header.chunk_rows)
        for address in chunks[first:].tolist():
            self._add_room(address, self.chunk_bytes)
        if skipped:
            self.room[0][0] += skipped * self.row_bytes
            self.room[0][1] -= skipped * self.row_bytes

    def _add_room(self, address: int, size: int) -> None:
        if self.room and sum(self.room[-1]) == address:
            self.room[-1][1] += size
        else:
            self.room.append([address, size])

    def allocate(self, length: int, plan: Plan) -> list[int]:
        """Allocate the chunks for `length` rows, contiguously so that they take one write."""
        if (count := -(-(length - self.capacity) // self.header.chunk_rows)) <= 0:
            return []
        size = count * self.chunk_bytes
        address = plan.allocate(size, PAGE if self.chunk_bytes % PAGE == 0 else 8)
        self._add_room(address, size)
        self.capacity += count * self.header.chunk_rows
        return list(range(address, address + size, self.chunk_bytes))

    def write(self, raw: RowWriter, block: Block) -> None:
        if isinstance(block, Pieces):
            for piece in block:
                self.write(raw, piece)
            return
        data = np.ascontiguousarray(block)
        while size := data.nbytes:
            run = self.room[0]
            if size < run[1]:
                raw.write_rows(run[0], data)
                run[0] += size
                run[1] -= size
                return
            data = data.reshape(-1).view(np.uint8)
            raw.write_rows(run[0], data[: run[1]])
            data = data[run[1] :]
            del self.room[0]

    def clear_room(self, raw: DurableFile, suspects: Ranges) -> None:
        """Write the fill value over dropped rows and old trailers in the chunks' unused space.

        Only the bytes in `suspects` can hold anything else.
        """
        fill = np.zeros(1, np.uint8) if self.fill is None else self.fill
        for (start, size), (low, high) in itertools.product(self.room, suspects):
            address, end = max(start, low), min(start + size, high)
            while (
                address < end
                and (address := raw.next_data(address) if self.fill is None else address) < end
            ):
                piece = fill.repeat(min(end - address, _PIECE_BYTES) // fill.itemsize)
                found, wanted = raw.read(address, piece.nbytes), piece.view(np.uint8)
                # Zeros over a hole would need space on the disk, so each page is judged alone.
                if found != wanted.tobytes():
                    cuts = [0, *range(PAGE - address % PAGE, len(wanted), PAGE), len(wanted)]
                    for first, stop in itertools.pairwise(cuts):
                        if found[first:stop] != wanted[first:stop].tobytes():
                            raw.write_rows(address + first, wanted[first:stop])
                address += piece.nbytes

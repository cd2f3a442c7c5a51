"""One array under the direct engine: its length, its chunks, and the room left in them."""

import numpy as np

from amsrecord._format.layouts import Block, Pieces
from amsrecord._hdf5.structures import U64
from amsrecord._io.durable import DurableFile
from amsrecord._io.rawfile import PAGE
from amsrecord._store.direct.tree import Plan, Tree
from amsrecord._store.direct.verify import CheckedArray

_PIECE_BYTES = 2**20


class GrowingArray:
    """Chunks past its length, left by a kill or a rollback, are used again."""

    def __init__(self, checked: CheckedArray, fanout: int):
        header, levels, chunks, self.fill = checked
        self.header = header
        self.tree = tree = Tree(header, fanout, levels)
        self.length = header.shape[0]
        self.row_bytes = header.row_bytes
        self.chunk_bytes = header.chunk_rows * header.row_bytes
        self.capacity = tree.chunks * header.chunk_rows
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

    def node_bytes(self, length: int) -> int:
        """The space for the nodes that the tree gains if the array grows to `length`."""
        return self.tree.new_bytes(-(-length // self.header.chunk_rows))

    def allocate(self, length: int, plan: Plan) -> list[int]:
        """All of a commit's chunks together, so that they take one write."""
        count = -(-(length - self.capacity) // self.header.chunk_rows)
        size = count * self.chunk_bytes
        address = plan.allocate(size, PAGE if self.chunk_bytes % PAGE == 0 else 8)
        self._add_room(address, size)
        self.capacity += count * self.header.chunk_rows
        return list(range(address, address + size, self.chunk_bytes))

    def index(self, chunks: list[int], plan: Plan) -> None:
        root = self.tree.root
        self.tree.grow(chunks, plan)
        if self.tree.root != root:
            plan.roots.append((self.header.root_at, U64.pack(self.tree.root)))

    def write(self, raw: DurableFile, block: Block) -> None:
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

    def clear_room(self, raw: DurableFile) -> None:
        """Put the fill value where HDF5 expects it: over dropped rows and old trailers."""
        fill = np.zeros(1, np.uint8) if self.fill is None else self.fill
        for address, size in self.room:
            end = address + size
            while (address := raw.next_data(address) if self.fill is None else address) < end:
                piece = fill.repeat(min(end - address, _PIECE_BYTES) // fill.itemsize)
                if raw.read(address, piece.nbytes) != piece.tobytes():
                    raw.write_rows(address, piece)
                address += piece.nbytes

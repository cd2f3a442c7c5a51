"""The commit protocol. At every point between two writes, the file is valid HDF5."""

from collections.abc import Mapping

import h5py
import numpy as np

from amsrecord._checks import Array
from amsrecord._format.schema import ArraySpec, Labels
from amsrecord._format.survey import Survey
from amsrecord._hdf5 import access, chunktree
from amsrecord._hdf5.chunktree import Node
from amsrecord._hdf5.rawfile import PAGE, RawFile
from amsrecord._hdf5.shield import shielded
from amsrecord._hdf5.structures import (
    U64,
    Damaged,
    Header,
    Superblock,
    Unsupported,
    read_superblock,
)
from amsrecord._record.direct import rehome
from amsrecord._record.direct.headers import HeaderBlock, is_block
from amsrecord._record.direct.space import Space
from amsrecord._record.direct.tree import Plan, Tree, is_regular

_LAST = 2**30  # orders root addresses after the links of every level


class _Growing:
    """One array. Chunks past its length, left by a kill or a rollback, are used again."""

    def __init__(self, header: Header, tree: Tree, chunks: Array):
        self.header = header
        self.tree = tree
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

    def allocate(self, length: int, plan: Plan) -> None:
        """All of a commit's chunks together, so that they take one write."""
        count = -(-(length - self.capacity) // self.header.chunk_rows)
        size = count * self.chunk_bytes
        address = plan.allocate(size, PAGE if self.chunk_bytes % PAGE == 0 else 8)
        self._add_room(address, size)
        self.capacity += count * self.header.chunk_rows

    def index(self, plan: Plan) -> None:
        """Enter the chunks that `allocate` just made in the tree."""
        size = (self.capacity // self.header.chunk_rows - self.tree.chunks) * self.chunk_bytes
        end, root = sum(self.room[-1]), self.tree.root
        self.tree.grow(list(range(end - size, end, self.chunk_bytes)), plan)
        if self.tree.root != root:
            plan.links[_LAST].append((self.header.root_at, U64.pack(self.tree.root)))

    def write(self, raw: RawFile, block: Array) -> None:
        block = np.ascontiguousarray(block)
        while size := block.nbytes:
            run = self.room[0]
            if size < run[1]:
                raw.write(run[0], block)
                run[0] += size
                run[1] -= size
                return
            fitting = run[1] // self.row_bytes
            raw.write(run[0], block[:fitting])
            block = block[fitting:]
            del self.room[0]


class DirectEngine:
    """Raises `Unsupported`, having written nothing, for a file that it cannot vouch for."""

    def __init__(self, raw: RawFile, survey: Survey, sync: bool):
        self._raw, self._sync = raw, sync
        self._superblock = superblock = read_superblock(raw)
        self._headers = headers = _headers(survey)
        self._column = next(iter(survey.lengths), "")
        self._torn = survey.torn
        self._arrays: dict[str, _Growing] = {}
        regions = [np.array([[0, superblock.eof_at + 56]])]
        regular = True
        for name, header in headers.items():
            levels, chunks = self._read_tree(header)
            regular = regular and is_regular(levels, header, superblock.fanout)
            regions += _regions(header, levels, chunks, superblock)
            self._arrays[name] = _Growing(header, Tree(header, superblock.fanout, levels), chunks)
        self._space = Space(raw, superblock, _check_apart(regions, superblock), sync)
        self.writable = bool(headers) and regular and is_block(headers)
        with access.reading(raw) as file:
            for name in headers:  # HDF5 checks the messages that our parser passes over
                h5py.h5d.open(file.id, name.encode())
            attributes = {} if self.writable else rehome.read_attributes(file, headers)
        rehome.check_attributes(attributes)
        if self.writable:
            self._block = HeaderBlock(raw, headers)

    def _read_tree(self, header: Header) -> tuple[list[list[Node]], Array]:
        levels = chunktree.read_levels(self._raw, header, self._superblock.fanout)
        chunks = chunktree.chunk_addresses(levels, header, header.shape[0], self._superblock.eof)
        chunktree.check_keys(levels, header)
        chunktree.check_siblings(self._raw, levels, len(header.shape), self._superblock.fanout)
        return levels, chunks

    def extend(
        self, labels: Labels, arrays: Mapping[str, ArraySpec], lengths: Mapping[str, int]
    ) -> None:
        contents = {
            name: rehome.Contents(
                ArraySpec(header.dtype, header.chunk_rows, header.shape[1:]),
                lengths[name],
                self._read_tree(header)[1],
            )
            for name, header in self._headers.items()
        }
        contents.update({name: rehome.Contents(spec) for name, spec in arrays.items()})
        shielded(lambda: rehome.rehome(self._raw, labels, contents, self._sync))

    def append(self, blocks: Mapping[str, Array]) -> None:
        raw, arrays = self._raw, self._arrays
        rows = arrays[self._column].length
        lengths = {name: arrays[name].length + len(block) for name, block in blocks.items()}
        full = [name for name, length in lengths.items() if length > arrays[name].capacity]
        plan = Plan(self._space.used)
        for name in full:
            arrays[name].allocate(lengths[name], plan)
        for name in full:
            arrays[name].index(plan)
        noted = bool(full) or self._can_tear
        if noted:
            self._space.reserve(plan.used, rows)
        # Chunks that will stay mostly empty for now are left sparse.
        if (
            full
            and 2 * sum(block.nbytes for block in blocks.values()) > plan.used - self._space.used
        ):
            raw.preallocate(self._space.used, plan.used - self._space.used)
        for name, block in blocks.items():
            arrays[name].write(raw, block)
        for address, data in plan.hidden:
            raw.write(address, data)
        if noted:
            self._space.note(plan.used, rows, lengths.get(self._column, rows))
        self._link(plan)
        self._commit(lengths)

    def shrink(self, lengths: Mapping[str, int]) -> None:
        rows, low = self._arrays[self._column].length, lengths[self._column]
        # After a torn commit, the trailer already tells of these two lengths.
        if self._can_tear and not self._torn:
            self._space.reserve(self._space.used, rows)
            self._space.note(self._space.used, low, rows)
        self._commit(lengths)

    @property
    def _can_tear(self) -> bool:
        return self._sync or not self._block.in_one_page

    def _link(self, plan: Plan) -> None:
        for level in sorted(plan.links):
            self._barrier()
            for address, data in plan.links[level]:
                self._raw.write(address, data)
                if level == _LAST:
                    self._block.mirror(address, data)

    def _commit(self, lengths: Mapping[str, int]) -> None:
        self._barrier()
        self._block.commit(lengths)
        self._barrier()
        for name, length in lengths.items():
            self._arrays[name].length = length

    def _barrier(self) -> None:
        if self._sync:
            self._raw.sync()

    def finish(self) -> None:
        self._space.trim()

    def release(self) -> None:
        pass


def _headers(survey: Survey) -> dict[str, Header]:
    headers = {}
    obstacles = [array.obstacle for array in survey.arrays.values() if array.obstacle]
    if obstacles:
        raise max(obstacles, key=lambda obstacle: isinstance(obstacle, Damaged))
    for name, (_, _, header, _) in survey.arrays.items():
        if header is None or not (header.chunk_rows and header.unlimited and header.links == 1):
            raise Unsupported(f"{name!r} is not unlimited, or has a second name")
        headers[name] = header
    return headers


def _regions(
    header: Header, levels: list[list[Node]], chunks: Array, superblock: Superblock
) -> list[Array]:
    """The (start, end) of everything that belongs to an array."""
    nodes = np.array([node.address for level in levels for node in level], np.int64)
    node_size = chunktree.node_size(len(header.shape), superblock.fanout)
    return [
        np.array([[header.address, header.end]]),
        np.column_stack([nodes, nodes + node_size]),
        np.column_stack([chunks, chunks + header.chunk_rows * header.row_bytes]),
    ]


def _check_apart(regions: list[Array], superblock: Superblock) -> int:
    """Check that no write to one structure can land in another. Returns where the last ends."""
    spans = np.concatenate(regions)
    spans = spans[np.argsort(spans[:, 0])]
    if (spans[1:, 0] < spans[:-1, 1]).any() or spans[-1, 1] > superblock.eof:
        raise Damaged("its chunks and metadata overlap, or lie past its end")
    return int(spans[-1, 1])

"""Growing a chunk tree. Nodes only ever gain entries, and nothing moves."""

import dataclasses
import struct
from collections import defaultdict

import numpy as np

from amsrecord._hdf5 import chunktree
from amsrecord._hdf5.chunktree import COUNT_AT, NODE_HEAD, NODE_SIGNATURE, RIGHT_AT, Node
from amsrecord._hdf5.structures import U64, UNDEFINED, Header
from amsrecord._io.rawfile import round_up

Write = tuple[int, bytes]


@dataclasses.dataclass
class Plan:
    """The space and the metadata writes of one commit."""

    used: int
    # New nodes and unused slots, which no reader looks at yet.
    hidden: list[Write] = dataclasses.field(default_factory=list)
    # By level. They go from the leaves up, so that the tree never has a gap.
    links: dict[int, list[Write]] = dataclasses.field(default_factory=lambda: defaultdict(list))
    roots: list[Write] = dataclasses.field(default_factory=list)  # into the header block

    def allocate(self, size: int, alignment: int = 8) -> int:
        address = round_up(self.used, alignment)
        self.used = address + size
        return address


class Tree:
    """A tree in which every node is full, except along its right edge.

    Its shape follows from the number of chunks, so only that edge is kept in memory.
    """

    def __init__(self, header: Header, fanout: int, levels: list[list[Node]]):
        self._rank = len(header.shape)
        self._chunk_rows = header.chunk_rows
        self._chunk_bytes = header.chunk_rows * header.row_bytes
        self._fanout = fanout
        self._edge = [nodes[-1].address for nodes in levels]  # leaf first
        self._entry = struct.Struct(f"<IIQ{8 * self._rank}xQ")
        self.chunks = sum(len(leaf.entries) for leaf in levels[0]) if levels else 0

    @property
    def root(self) -> int:
        return self._edge[-1] if self._edge else UNDEFINED

    def new_bytes(self, chunks: int) -> int:
        """The size of the nodes that `grow` adds on the way to this many chunks."""

        def nodes(children: int) -> int:
            level = -(-children // self._fanout)
            return level + (nodes(level) if level > 1 else 0)

        return (nodes(chunks) - nodes(self.chunks)) * chunktree.node_size(self._rank, self._fanout)

    def grow(self, children: list[int], plan: Plan) -> None:
        """Plan the writes that add chunks at these addresses."""
        present, old_root = self.chunks, self.root
        self.chunks += len(children)
        span, level = self._chunk_rows, 0
        while level < len(self._edge) or len(children) > 1 or (level == 0 and children):
            if level < len(self._edge):
                used = (present - 1) % self._fanout + 1
                fitting = children[: self._fanout - used]
                self._fill(level, used, present, fitting, span, plan)
                children = self._add_nodes(
                    level, present + len(fitting), children[len(fitting) :], span, plan
                )
                if children and level == len(self._edge) - 1 and old_root != UNDEFINED:
                    children, present = [old_root, *children], 0
            else:
                children = self._add_nodes(level, 0, children, span, plan)
            present = -(-present // self._fanout)
            span, level = span * self._fanout, level + 1

    def _fill(
        self, level: int, used: int, first: int, children: list[int], span: int, plan: Plan
    ) -> None:
        node = self._edge[level]
        if children or level:  # above the leaves, the closing key moves with every new chunk
            slot = node + NODE_HEAD.size + used * self._entry.size
            plan.hidden.append((slot, self._entries(first, children, span)))
        if children:
            plan.links[level].append((node + COUNT_AT, struct.pack("<H", used + len(children))))

    def _add_nodes(
        self, level: int, first: int, children: list[int], span: int, plan: Plan
    ) -> list[int]:
        if not children:
            return []
        size = chunktree.node_size(self._rank, self._fanout)
        starts = range(0, len(children), self._fanout)
        address = plan.allocate(len(starts) * size)
        nodes = list(range(address, plan.used, size))
        left = self._edge[level] if level < len(self._edge) else UNDEFINED
        if left != UNDEFINED:
            plan.links[level].append((left + RIGHT_AT, U64.pack(address)))
        images = []
        for start, before, after in zip(starts, [left, *nodes], [*nodes[1:], UNDEFINED]):
            own = children[start : start + self._fanout]
            head = NODE_HEAD.pack(NODE_SIGNATURE, level, len(own), before, after)
            images.append((head + self._entries(first + start, own, span)).ljust(size, b"\0"))
        plan.hidden.append((address, b"".join(images)))
        self._edge[level : level + 1] = nodes[-1:]
        return nodes

    def _entries(self, first: int, children: list[int], span: int) -> bytes:
        pack = self._entry.pack
        bound = min((first + len(children)) * span, self.chunks * self._chunk_rows)
        entries = [
            pack(self._chunk_bytes, 0, (first + index) * span, child)
            for index, child in enumerate(children)
        ]
        return b"".join(entries) + pack(0, 0, bound, 0)[:-8]


def is_regular(levels: list[list[Node]], header: Header, fanout: int) -> bool:
    """Whether a tree has the shape that `Tree` gives, so that it can safely grow in place.

    HDF5 leaves nodes part full, at addresses where a field can straddle two sectors, and with a
    closing key that cannot be moved in one step. A kill can leave a sibling link half made.
    """
    if not levels:
        return True
    end_row = sum(len(leaf.entries) for leaf in levels[0]) * header.chunk_rows
    for nodes in levels:
        last = nodes[-1]
        if (
            any(len(node.entries) != fanout for node in nodes[:-1])
            or not len(last.entries)
            or last.address % 8
            or last.right != UNDEFINED
            or int(last.bound["row"]) < end_row
            or np.any(last.bound["rest"])
        ):
            return False
    return True

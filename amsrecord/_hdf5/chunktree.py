"""Reading the version 1 B-tree that lists a dataset's chunks."""

import functools
import struct
from typing import Any, NamedTuple

import numpy as np

from amsrecord._checks import Array, DType
from amsrecord._hdf5.structures import (
    U64,
    UNDEFINED,
    ByteSource,
    Damaged,
    Header,
    Unsupported,
    read_exactly,
)

NODE_HEAD = struct.Struct("<5sBHQQ")  # signature and type, level, entries, left and right sibling
NODE_SIGNATURE = b"TREE\x01"
COUNT_AT, RIGHT_AT = 6, 16


class Holes(Unsupported):
    """Some rows have no chunk."""


@functools.cache
def entry_type(rank: int) -> DType:
    """A key and its child. A node ends in one more key, which bounds its last child."""
    return np.dtype(
        [
            ("size", "<u4"),
            ("mask", "<u4"),
            ("row", "<u8"),
            ("rest", "<u8", (rank,)),  # the other axes and the byte in an item: all 0
            ("child", "<u8"),
        ]
    )


def node_size(rank: int, fanout: int) -> int:
    return NODE_HEAD.size + (fanout + 1) * entry_type(rank).itemsize - 8


class Chunk(NamedTuple):
    size: int
    mask: int  # of the filters that it skips
    address: int

    @classmethod
    def all_of(cls, entries: Array) -> "list[Chunk]":
        return [cls(*entry) for entry in entries[["size", "mask", "child"]].tolist()]


class Node(NamedTuple):
    address: int
    level: int
    left: int
    right: int
    entries: Array
    bound: Array  # the closing key


def _read_head(
    source: ByteSource, address: int, rank: int, fanout: int
) -> tuple[bytes, int, int, int, int]:
    data = read_exactly(source, address, node_size(rank, fanout))
    signature, level, count, left, right = NODE_HEAD.unpack_from(data)
    if signature != NODE_SIGNATURE or count > fanout or (level and not count):
        raise Damaged(f"byte {address} should hold a node of a chunk tree")
    return data, level, count, left, right


def read_node(source: ByteSource, address: int, rank: int, fanout: int) -> Node:
    data, level, count, left, right = _read_head(source, address, rank, fanout)
    keys = np.frombuffer(data + bytes(8), entry_type(rank), count + 1, NODE_HEAD.size)
    return Node(address, level, left, right, keys[:count], keys[count])


def read_levels(source: ByteSource, header: Header, fanout: int) -> list[list[Node]]:
    """Every node from left to right, leaves first."""
    if header.root == UNDEFINED:
        return []
    rank = len(header.shape)
    levels = [[read_node(source, header.root, rank, fanout)]]
    seen = {header.root}
    while level := levels[0][0].level:
        children = [child for node in levels[0] for child in node.entries["child"].tolist()]
        before = len(seen)
        seen.update(children)
        if len(seen) != before + len(children):
            raise Damaged("a chunk tree holds a node twice")
        below = [read_node(source, child, rank, fanout) for child in children]
        if any(node.level != level - 1 or not len(node.entries) for node in below):
            raise Damaged("a chunk tree's levels are out of order")
        levels.insert(0, below)
    return levels


def chunk_entries(levels: list[list[Node]], header: Header, rows: int, limit: int) -> Array:
    """Those of chunk 0, 1, ... They hold `rows` rows or more, and end before byte `limit`."""
    kind = entry_type(len(header.shape))
    leaves = levels[0] if levels else []
    entries = np.frombuffer(b"".join([leaf.entries.tobytes() for leaf in leaves]), kind)
    starts = entries["row"]
    if (
        is_impossible(entries["size"], entries["mask"], header).any()
        or entries["rest"].any()
        or (starts % header.chunk_rows).any()
        or (starts[1:] <= starts[:-1]).any()
        or (entries["child"] > limit).any()
        or (entries["child"] + entries["size"] > limit).any()
    ):
        raise Damaged("a chunk tree lists impossible chunks")
    stored = len(entries) * header.chunk_rows
    if stored < rows or (stored and int(starts[-1]) + header.chunk_rows != stored):
        raise Holes("some of its chunks were never written")
    return entries


def is_impossible(sizes: Any, masks: Any, header: Header) -> Any:
    if header.gzip is None:
        return (sizes != header.chunk_bytes) | (masks != 0)
    # Deflate adds very little to what it cannot shrink.
    return (masks > header.gzip.raw_mask) | (sizes > min(2 * header.chunk_bytes + 1024, 2**32 - 1))


def check_keys(levels: list[list[Node]], header: Header) -> None:
    """Check that HDF5's search, which trusts the keys, finds every chunk in the leaves."""
    if not levels or not len(levels[0][0].entries):
        return
    chunk = np.array([*header.shape[1:], header.dtype.itemsize], np.uint64)
    last_rows = {leaf.address: int(leaf.entries["row"][-1]) for leaf in levels[0]}
    for below, nodes in zip([[], *levels], levels):
        first_rows = {node.address: node.entries["row"][0] for node in below}
        for node in nodes:
            if (
                node.entries["rest"].any()
                or int(node.bound["row"]) % header.chunk_rows
                or (node.bound["rest"] % chunk).any()
            ):
                raise Damaged("a chunk tree has a key that is not the corner of a chunk")
            if below:
                children = node.entries["child"].tolist()
                if node.entries["row"].tolist() != [first_rows[child] for child in children]:
                    raise Damaged("a chunk tree's keys do not match its chunks")
                last_rows[node.address] = last_rows[children[-1]]
            bound = (int(node.bound["row"]), bool(node.bound["rest"].any()))
            if bound <= (last_rows[node.address], False):
                raise Damaged("a chunk tree's keys hide a chunk")


def check_siblings(source: ByteSource, levels: list[list[Node]], rank: int, fanout: int) -> None:
    for nodes in levels:
        addresses = [node.address for node in nodes]
        lefts, rights = [node.left for node in nodes], [node.right for node in nodes]
        if lefts != [UNDEFINED, *addresses[:-1]] or rights[:-1] != addresses[1:]:
            raise Damaged("a chunk tree's sibling links are wrong")
        # A kill can leave a new node linked to its sibling, but not yet to its parent.
        if rights[-1] != UNDEFINED:
            orphan = read_node(source, rights[-1], rank, fanout)
            if orphan.left != addresses[-1]:
                raise Damaged("a chunk tree's sibling links are wrong")


def find_chunk(source: ByteSource, header: Header, fanout: int, row: int) -> Chunk:
    """The chunk that starts at `row`."""
    return find_entry(source, header, fanout, row)[0]


def find_entry(source: ByteSource, header: Header, fanout: int, row: int) -> tuple[Chunk, int]:
    """That chunk, and where its leaf holds its address. It takes one descent."""
    address, above = header.root, 256
    while address != UNDEFINED:
        node = read_node(source, address, len(header.shape), fanout)
        index = int(node.entries["row"].searchsorted(np.uint64(row), "right")) - 1
        if node.level >= above:
            raise Damaged("a chunk tree's levels are out of order")
        if index < 0:
            break
        size, mask, start, _, address = node.entries[index].item()
        if node.level == 0:
            if start != row:
                break
            if is_impossible(size, mask, header):
                raise Damaged("a chunk tree lists impossible chunks")
            end = node.address + NODE_HEAD.size + (index + 1) * node.entries.itemsize
            return Chunk(size, mask, address), end - U64.size
        above = node.level
    raise Holes("some of its chunks were never written")


def looks_whole(source: ByteSource, header: Header, fanout: int, rows: int) -> bool:
    """Whether the first `rows` rows have chunks, as far as the root alone can tell."""
    if header.root == UNDEFINED or not header.chunk_rows:
        return header.root != UNDEFINED
    rank, last = len(header.shape), (rows - 1) // header.chunk_rows
    data, level, count, _, _ = _read_head(source, header.root, rank, fanout)
    at, step = NODE_HEAD.size + 8, entry_type(rank).itemsize  # of the first key's row
    if level == 0:
        return (
            last < count and U64.unpack_from(data, at + last * step)[0] == last * header.chunk_rows
        )
    (first,), (bound,) = U64.unpack_from(data, at), U64.unpack_from(data, at + count * step)
    return bool(first == 0 and bound >= last * header.chunk_rows)

"""The version 1 B-tree that lists a dataset's chunks, and the ways through it."""

import functools
import struct
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from amsrecord._base.checks import Array, DType
from amsrecord._hdf5.structures import (
    U64,
    UNDEFINED,
    ByteSource,
    Damaged,
    Header,
    Unsupported,
    read_exactly,
    read_headers,
)
from amsrecord._io.gather import gather
from amsrecord._io.rawfile import RawFile

NODE_HEAD = struct.Struct("<5sBHQQ")  # signature and type, level, entries, left and right sibling
NODE_SIGNATURE = b"TREE\x01"
COUNT_AT, RIGHT_AT = 6, 16

_FAR = 2**62  # beyond any address, row or chunk
_GROUP = 64  # chunks that a `ChunkMap` looks up together, about those of one leaf
_MOST_LEAVES = 512  # that a `ChunkMap` reads at a time


class MissingChunks(Unsupported):
    """Some rows have no chunk. `trees` holds the indices of the affected datasets."""

    def __init__(self, trees: Sequence[int] = (0,)):
        super().__init__("some of its chunks were never written")
        self.trees = trees


class Chunk(NamedTuple):
    size: int
    mask: int  # of the filters that it skips
    address: int

    @classmethod
    def all_of(cls, entries: Array) -> "list[Chunk]":
        return [cls(*entry) for entry in entries[["size", "mask", "child"]].tolist()]


@functools.cache
def entry_type(rank: int) -> DType:
    """The dtype of a node's entry: a key and a child's address.

    A node ends in one more key, the closing key, which bounds its last child.
    """
    return np.dtype(
        [
            ("size", "<u4"),
            ("mask", "<u4"),
            ("row", "<i8"),
            ("rest", "<u8", (rank,)),  # the other axes and the byte in an item: all 0
            ("child", "<i8"),
        ]
    )


@functools.cache
def node_size(rank: int, fanout: int) -> int:
    return NODE_HEAD.size + (fanout + 1) * entry_type(rank).itemsize - 8


@functools.cache
def _node_type(rank: int, fanout: int) -> DType:
    """The dtype of a whole node. Entries are opaque bytes, which NumPy copies far faster."""
    entries = f"({fanout},)V{entry_type(rank).itemsize}"
    return np.dtype(
        {
            "names": ["signature", "level", "count", "left", "right", "entries"],
            "formats": ["S5", "u1", "<u2", "<u8", "<u8", entries],
            "offsets": [0, 5, COUNT_AT, 8, RIGHT_AT, NODE_HEAD.size],
            "itemsize": node_size(rank, fanout),
        }
    )


class Level(NamedTuple):
    """The nodes at one depth of some trees, with all their entries concatenated."""

    nodes: Array
    addresses: Array
    trees: Array  # for each node, which of the roots it is under
    entries: Array
    parents: Array  # for each entry, its node
    chunks: Array  # for each entry, the number of the first chunk under it
    found: Array  # the places of the entries that are wanted chunks, and not further nodes


def walk(
    source: ByteSource,
    roots: Sequence[int] | Array,
    header: Header,
    fanout: int,
    wanted: tuple[Array, Array] | None = None,
    limit: int | None = None,
) -> Iterator[Level]:
    """Yield the levels of the trees of datasets with equal chunk layout, from the roots down.

    `wanted` has the starts and the stops of sorted ranges of chunks. Only nodes that lead to those
    are read; without it, all are. Whatever is yielded has been checked. Each level
    takes one `gather`.

    With a `limit`, only the entries that lead to the chunks before it are looked at. A crash can
    leave a node with a count that covers entries which never reached the disk.
    """
    addresses = np.asarray(roots, np.uint64).view(np.int64)
    trees = ((addresses != -1) & (limit != 0)).nonzero()[0]  # an empty tree has an undefined root
    addresses = addresses[trees]
    # Below the roots, a parent bounds each node's level and its chunks.
    above, low, high = None, np.zeros(len(trees), np.int64), np.full(len(trees), _FAR)
    while len(trees):
        end_row = None if limit is None else limit * header.chunk_rows
        nodes, entries = _read_nodes(source, addresses, len(header.shape), fanout, end_row)
        levels, counts = nodes["level"], nodes["count"]
        if above is not None and ((levels != above - 1) | (counts == 0)).any():
            raise Damaged("a chunk tree's levels are out of order")
        parents = np.arange(len(nodes)).repeat(counts)
        chunks, offsets = np.divmod(entries["row"], header.chunk_rows)
        after = high[parents]
        np.copyto(after[:-1], chunks[1:], where=parents[1:] == parents[:-1])
        if ((chunks < low[parents]) | (chunks >= after)).any():
            raise Damaged("a chunk tree's keys do not match its chunks")
        is_leaf = levels[parents] == 0
        wrong = is_leaf & is_impossible(entries["size"], entries["mask"], header)
        if (wrong | (offsets | entries["child"] >> 62 != 0)).any() or entries["rest"].any():
            raise Damaged("a chunk tree lists impossible chunks")
        found, below = is_leaf, ~is_leaf
        if wanted is not None:
            starts, stops = wanted
            index = np.minimum(stops.searchsorted(chunks, "right"), len(stops) - 1)
            reached = (chunks < stops[index]) & (
                np.where(is_leaf, chunks + 1, after) > starts[index]
            )
            found, below = found & reached, below & reached
        yield Level(nodes, addresses, trees, entries, parents, chunks, found.nonzero()[0])
        if not below.any():
            return
        addresses, low, high = entries["child"][below], chunks[below], after[below]
        trees, above = trees[parents[below]], levels[parents[below]]


def _read_nodes(
    source: ByteSource, addresses: Array, rank: int, fanout: int, end_row: int | None
) -> tuple[Array, Array]:
    """The nodes at these addresses, and the entries that are in use in them."""
    kind = _node_type(rank, fanout)
    if isinstance(source, RawFile):
        nodes = np.empty(len(addresses), kind)
        sizes = np.full(len(nodes), kind.itemsize)
        if (addresses >> 62).any() or not gather(source, addresses, sizes, nodes.view(np.uint8)):
            raise Damaged("a chunk tree runs past the end of the file")
    else:
        places = addresses.view(np.uint64).tolist()
        data = b"".join([read_exactly(source, address, kind.itemsize) for address in places])
        nodes = np.frombuffer(bytearray(data), kind)
    counts = nodes["count"]
    wrong = (nodes["signature"] != NODE_SIGNATURE) | (counts > fanout)
    if (wrong := wrong | ((nodes["level"] > 0) & (counts == 0))).any():
        raise Damaged(f"byte {addresses[wrong][0]} should hold a node of a chunk tree")
    in_use = np.arange(fanout) < counts[:, None]
    if end_row is not None:
        rows = nodes["entries"].view(entry_type(rank))["row"]
        in_use &= rows < end_row
        in_use[:, 1:] &= rows[:, 1:] > rows[:, :-1]
        in_use = np.logical_and.accumulate(in_use, 1)
        counts[:] = in_use.sum(1)
    return nodes, nodes["entries"][in_use].view(entry_type(rank))


def is_impossible(sizes: Any, masks: Any, header: Header) -> Any:
    """Whether no chunk of this dataset can have such a size and filter mask."""
    if header.gzip is None:
        return (sizes != header.chunk_bytes) | (masks != 0)
    # Deflate adds very little to what it cannot shrink.
    return (masks > header.gzip.raw_mask) | (sizes > min(2 * header.chunk_bytes + 1024, 2**32 - 1))


def find_chunk(source: ByteSource, header: Header, fanout: int, row: int) -> tuple[Chunk, int]:
    """The chunk that holds `row`, and the address of the pointer to it.

    For one chunk this is ten times as quick as `walk`. Like that with a `limit`, it looks at no
    entry past the one that it needs.
    """
    entry, first = _entry_format(len(header.shape)), row - row % header.chunk_rows
    address, above, low = header.root, None, -1
    while address != UNDEFINED or above:
        node = read_exactly(source, address, node_size(len(header.shape), fanout))
        signature, level, count, _, _ = NODE_HEAD.unpack_from(node)
        if signature != NODE_SIGNATURE or count > fanout or above not in (None, level + 1):
            raise Damaged(f"byte {address} should hold a node of a chunk tree")
        found, end = None, NODE_HEAD.size
        for own in entry.iter_unpack(node[end : end + count * entry.size]):
            if own[2] > first or (found and own[2] <= found[2]):
                break
            found, end = own, end + entry.size
        if found is None or (not level and found[2] != first):
            break
        size, mask, start, rest, child = found
        if (
            start < low
            or any(rest)
            or child >> 62
            or (not level and is_impossible(size, mask, header))
        ):
            raise Damaged("a chunk tree lists impossible chunks")
        if not level:
            return Chunk(size, mask, child), address + end - U64.size
        address, above, low = child, level, start
    raise MissingChunks


@functools.cache
def _entry_format(rank: int) -> struct.Struct:
    return struct.Struct(f"<IIq{8 * rank}sQ")


def read_rows(source: ByteSource, header: Header, fanout: int, start: int, stop: int) -> Array:
    """A range of rows of a dataset in uncompressed chunks."""
    parts, size = [], header.row_bytes
    while start < stop:
        skipped, (chunk, _) = start % header.chunk_rows, find_chunk(source, header, fanout, start)
        count = min(stop - start, header.chunk_rows - skipped)
        parts.append(read_exactly(source, chunk.address + skipped * size, count * size))
        start += count
    return np.frombuffer(b"".join(parts), header.dtype).reshape(-1, *header.shape[1:])


def look_complete(source: ByteSource, headers: Sequence[Header], fanout: int, rows: int) -> Array:
    """For each dataset, whether its tree's root shows no gap in the first `rows` rows."""
    count, result = -(-rows // headers[0].chunk_rows), np.zeros(len(headers), bool)
    if roots := next(walk(source, [h.root for h in headers], headers[0], fanout), None):
        listed = np.bincount(roots.parents[roots.chunks < count], minlength=len(roots.nodes))
        result[roots.trees] = listed == count
        for node in roots.nodes["level"].nonzero()[0].tolist():  # inner nodes show only their range
            first, bound = roots.chunks[roots.parents.searchsorted(node)], closing_key(roots, node)
            last_row = (count - 1) * headers[0].chunk_rows
            result[roots.trees[node]] = first == 0 and bound["row"] >= last_row
    return result


def closing_key(level: Level, node: int) -> Any:
    """The key after a node's last entry."""
    data, kind = level.nodes[node : node + 1].view(np.uint8), level.entries.dtype
    start = NODE_HEAD.size + int(level.nodes["count"][node]) * kind.itemsize
    return np.frombuffer(data[start : start + kind.itemsize - 8].tobytes() + bytes(8), kind)[0]


class ChunkMap:
    """The chunk addresses of datasets with equal chunk layout, looked up lazily.

    It covers the first `rows` rows, and holds no descriptor. A contiguous dataset is one chunk.
    """

    def __init__(
        self, raw: RawFile, headers: Sequence[int], fanout: int, rows: int, tolerant: bool
    ):
        self._headers, self._fanout = np.array(headers, np.int64), fanout
        self._groups: dict[int, Array] = {}  # each as `entries` gives it, with 0 for no chunk
        self.header, self._roots = self._read_roots(raw)
        self.chunk_rows = self.header.chunk_rows or max(self.header.shape[0], 1)
        self._count = -(-rows // self.chunk_rows)
        self._limit = self._count if tolerant else None  # see `walk`
        if not self.header.chunk_rows:
            addresses = np.where(self._roots == UNDEFINED, 0, np.minimum(self._roots, _FAR))
            self._groups[0] = addresses.astype(np.int64).reshape(1, -1, 1)

    def entries(self, raw: RawFile, chunks: Array) -> Array:
        """Look up sorted chunk numbers, and return an array of (chunks, datasets, values).

        The values are the chunk's address, and for gzip also its size and its filter mask.
        """
        first = chunks.item(0) // _GROUP
        if first == chunks.item(-1) // _GROUP:
            found = self._load(raw, [first])[0][chunks - first * _GROUP]
        else:
            numbers, which = np.unique(chunks // _GROUP, return_inverse=True)
            found = np.concatenate(self._load(raw, numbers.tolist()))
            found = found[which * _GROUP + chunks % _GROUP]
        if not found[..., 0].all():
            if self.header.chunk_rows:
                self._groups = {}  # a writer may have left the gap only for a moment
            raise MissingChunks(np.flatnonzero(~found[..., 0].all(0)).tolist())
        return np.asarray(found)

    def addresses(self, raw: RawFile, chunk: int) -> list[int]:
        """The address of one chunk in each dataset."""
        group = self._groups.get(chunk // _GROUP)
        found: list[int] = [0] if group is None else group[chunk % _GROUP, :, 0].tolist()
        return found if all(found) else self.entries(raw, np.array([chunk]))[0, :, 0].tolist()

    def _read_roots(self, raw: RawFile) -> tuple[Header, Array]:
        headers = []
        for header in read_headers(raw, self._headers.tolist()):
            if isinstance(header, Unsupported):
                raise header
            headers.append(header)
        return headers[0], np.array([header.root for header in headers], np.uint64)

    def _load(self, raw: RawFile, numbers: list[int]) -> list[Array]:
        groups = self._groups
        if missing := [number for number in numbers if number not in groups]:
            # A rollback can prune a gzip tree's root, and give its place away.
            roots = self._read_roots(raw)[1] if self.header.gzip else self._roots
            for start in range(0, len(missing), _MOST_LEAVES):
                some = missing[start : start + _MOST_LEAVES]
                width = _MOST_LEAVES // len(some)
                shares = (roots[at : at + width] for at in range(0, len(roots), width))
                found = [self._look_up(raw, share, np.array(some)) for share in shares]
                for index, number in enumerate(some):
                    own = (part[index, : self._count - number * _GROUP] for part in found)
                    groups[number] = np.concatenate(list(own), 1)
        return [groups[number] for number in numbers]

    def _look_up(self, raw: RawFile, roots: Array, numbers: Array) -> Array:
        """The entries of some groups of chunks, as (groups, chunks, datasets, values)."""
        keys = ("child", "size", "mask") if self.header.gzip else ("child",)
        table = np.zeros((len(numbers), min(_GROUP, self._count), len(roots), len(keys)), np.int64)
        wanted = numbers * _GROUP, np.minimum((numbers + 1) * _GROUP, self._count)
        for level in walk(raw, roots, self.header, self._fanout, wanted, self._limit):
            group, place = np.divmod(level.chunks[level.found], _GROUP)
            index = numbers.searchsorted(group), place, level.trees[level.parents[level.found]]
            for column, key in enumerate(keys):
                table[(*index, column)] = level.entries[key][level.found]
        return table

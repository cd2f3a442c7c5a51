"""Where the chunks of like datasets lie: found when first wanted, in all their trees at once."""

import functools
from collections.abc import Sequence

import numpy as np

from amsrecord._checks import Array, DType
from amsrecord._hdf5.chunktree import NODE_SIGNATURE, Holes, entry_type, is_impossible, node_size
from amsrecord._hdf5.structures import UNDEFINED, Damaged, Header, Unsupported, read_headers
from amsrecord._io.gather import gather
from amsrecord._io.rawfile import RawFile

_SHEET = 64  # chunks that are looked up together, about those of one leaf
_MOST_LEAVES = 512  # at a time


class ChunkMap:
    """Of the first `rows` rows of the datasets with these headers. It holds no descriptor.

    A chunk's entry is its address, and for gzip also its size and its mask.
    """

    def __init__(self, raw: RawFile, headers: Sequence[int], fanout: int, rows: int):
        self._headers, self._fanout = np.array(headers, np.int64), fanout
        self._sheets: dict[int, Array] = {}  # each (chunks, datasets, entry), with 0 for a hole
        self.model, self._roots = self._read_roots(raw)
        self.chunk_rows = self.model.chunk_rows or max(self.model.shape[0], 1)
        self._chunks = -(-rows // self.chunk_rows)
        if not self.model.chunk_rows:
            self._sheets[0] = self._roots.reshape(1, -1, 1)

    def entry(self, raw: RawFile, chunk: int) -> list[list[int]]:
        """For each dataset."""
        number, place = divmod(chunk, _SHEET)
        sheet = self._sheets.get(number)
        found = (self._sheets_of(raw, [number])[0] if sheet is None else sheet)[place]
        entries: list[list[int]] = found.tolist()
        if not min(entries)[0]:
            self._checked(found)
        return entries

    def entries(self, raw: RawFile, chunks: Array) -> Array:
        """(chunks, datasets, entry), for sorted chunks."""
        sheets, places = np.divmod(chunks, _SHEET)
        if sheets[0] == sheets[-1]:
            return self._checked(self._sheets_of(raw, [sheets.item(0)])[0][places])
        numbers, which = np.unique(sheets, return_inverse=True)
        found = np.concatenate(self._sheets_of(raw, numbers.tolist()))
        return self._checked(found[which * _SHEET + places])

    def _checked(self, entries: Array) -> Array:
        if not entries[..., 0].all():
            if self.model.chunk_rows:
                self._sheets = {}  # the hole may have been a writer's, for a moment
            raise Holes("some of its chunks were never written")
        return entries

    def _read_roots(self, raw: RawFile) -> tuple[Header, Array]:
        headers = []
        for header in read_headers(raw, self._headers.tolist()):
            if isinstance(header, Unsupported):
                raise header
            headers.append(header)
        roots = [0 if h.root == UNDEFINED else min(h.root, 2**62) for h in headers]
        return headers[0], np.array(roots, np.int64)

    def _sheets_of(self, raw: RawFile, numbers: list[int]) -> list[Array]:
        sheets = self._sheets
        if missing := [number for number in numbers if number not in sheets]:
            # A rollback can prune a gzip tree's root, and give its place away.
            roots = self._read_roots(raw)[1] if self.model.gzip else self._roots
            for start in range(0, len(missing), _MOST_LEAVES):
                some = missing[start : start + _MOST_LEAVES]
                width = _MOST_LEAVES // len(some)
                groups = (roots[at : at + width] for at in range(0, len(roots), width))
                found = [self._descend(raw, group, np.array(some)) for group in groups]
                for index, number in enumerate(some):
                    own = (part[index, : self._chunks - number * _SHEET] for part in found)
                    sheets[number] = np.concatenate(list(own), 1)
        return [sheets[number] for number in numbers]

    def _descend(self, raw: RawFile, roots: Array, sheets: Array) -> Array:
        """(sheets, chunks, datasets, entry). Each level of all the trees is one request."""
        keys = ("child", "size", "mask") if self.model.gzip else ("child",)
        found = np.zeros((len(sheets), min(_SHEET, self._chunks), len(roots), len(keys)), np.int64)
        starts = sheets * _SHEET
        stops = np.minimum(starts + _SHEET, self._chunks)
        # For each node: its dataset, its address, its parent's level, and its range of chunks.
        owners = np.flatnonzero(roots)
        addresses, above = roots[owners], np.full(len(owners), 256)
        low, high = np.zeros_like(owners), np.full(len(owners), 2**62)
        while len(owners):
            nodes, entries = self._read_nodes(raw, addresses, above)
            of = np.repeat(np.arange(len(nodes)), nodes["count"])
            first = (entries["row"] // self.chunk_rows).astype(np.int64)
            is_last = np.append(of[1:] != of[:-1], True)[: len(of)]
            after, is_leaf = (
                np.where(is_last, high[of], np.roll(first, -1)),
                nodes["level"][of] == 0,
            )
            if (first < low[of]).any() or (first >= after).any():
                raise Damaged("a chunk tree's keys do not match its chunks")
            after[is_leaf] = first[is_leaf] + 1
            sheet = np.minimum(stops.searchsorted(first, "right"), len(sheets) - 1)
            wanted = (first < stops[sheet]) & (after > starts[sheet])
            own = np.flatnonzero(wanted & is_leaf)
            if is_impossible(entries["size"][own], entries["mask"][own], self.model).any():
                raise Damaged("a chunk tree lists impossible chunks")
            for index, key in enumerate(keys):
                found[sheet[own], first[own] % _SHEET, owners[of[own]], index] = entries[key][own]
            own = np.flatnonzero(wanted & ~is_leaf)
            owners, above, low, high = (
                owners[of[own]],
                nodes["level"][of[own]],
                first[own],
                after[own],
            )
            addresses = entries["child"][own].astype(np.int64)
        return found

    def _read_nodes(self, raw: RawFile, addresses: Array, above: Array) -> tuple[Array, Array]:
        """The nodes, and the entries that they use, one node's after the other's."""
        nodes = np.empty(len(addresses), _node_type(len(self.model.shape), self._fanout))
        if not gather(raw, addresses, np.full(len(nodes), nodes.itemsize), nodes.view(np.uint8)):
            raise Damaged("a chunk tree runs past the end of the file")
        counts, levels = nodes["count"], nodes["level"]
        wrong = (nodes["signature"] != NODE_SIGNATURE) | (counts > self._fanout)
        if (wrong := wrong | (levels >= above) | ((levels > 0) & (counts == 0))).any():
            raise Damaged(f"byte {addresses[wrong][0]} should hold a node of a chunk tree")
        used = nodes["entries"][np.arange(self._fanout) < counts[:, None]]
        entries = used.view(entry_type(len(self.model.shape)))
        rows, children = entries["row"], entries["child"]
        if (
            entries["rest"].any()
            or (rows % self.chunk_rows).any()
            or ((rows | children) >> 62).any()
        ):
            raise Damaged("a chunk tree lists impossible chunks")
        return nodes, entries


@functools.cache
def _node_type(rank: int, fanout: int) -> DType:
    """Its entries are opaque, since NumPy copies those far faster."""
    return np.dtype(
        {
            "names": ["signature", "level", "count", "entries"],
            "formats": ["S5", "u1", "<u2", f"({fanout},)V{entry_type(rank).itemsize}"],
            "offsets": [0, 5, 6, 24],
            "itemsize": node_size(rank, fanout),
        }
    )

"""The shuffled order of an epoch: a pure function of the seed, the epoch and the sizes.

Saved states depend on it, so it must never change. It uses `RandomState`, whose numbers NumPy
promises to keep.

The rows are cut into blocks, and the blocks are laid on a tape in random order. The tape is cut
into up to 64 streams. Each stream fills a fixed run of lanes (places) in every global batch, so a
rank reads only the streams under its own lanes, however many ranks there are. The batches come in
rounds, and a stream's rows for one round, its pool, are permuted.
"""

import bisect
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from amsrecord._base.checks import Array
from amsrecord._fetch.segments import expand, split_at

_STREAMS = 64
_STRATA = (0, 7, 3, 4, 1, 6, 2, 5)  # eighths of the data, in an order whose pairs balance
_MOST_BLOCK_ROWS = 8192
_MOST_POOL_ROWS = 2**17
_FEWEST_SNAPSHOTS, _FEWEST_CHUNKS = 8, 16


@dataclasses.dataclass(frozen=True, eq=False)
class Geometry:
    rows: int
    batch: int  # global
    edges: tuple[int, ...]  # the first lane of each stream, and the batch size
    round_batches: int
    block: int  # its rows
    chunks: Array | None = None  # if the blocks are compressed chunks: their starts, and the end

    @classmethod
    def of(cls, rows: int, batch: int, row_bytes: int, buffer_bytes: int) -> "Geometry":
        streams = min(_STREAMS, batch)
        widest = -(-batch // streams)
        # A pool is copied as it is permuted, so with few streams the rounds are shorter.
        budget = buffer_bytes * min(streams, 16) // 16
        most = max(1, min(budget // (batch * row_bytes), _MOST_POOL_ROWS // widest))
        batches = max(1, -(-rows // batch))
        round_batches = -(-batches // -(-batches // most))  # all rounds about as long
        block = max(1, min(round_batches * widest // 4, rows // 1024, _MOST_BLOCK_ROWS))
        edges = tuple(stream * batch // streams for stream in range(streams + 1))
        return cls(rows, batch, edges, round_batches, block)

    @classmethod
    def of_patches(
        cls, rows: int, batch: int, row_bytes: int, buffer_bytes: int, patches: int
    ) -> "Geometry | None":
        """A geometry whose blocks are all patches of one snapshot, which is then read once.

        None if the buffer holds too few snapshots to mix them.
        """
        snapshots = min(buffer_bytes // (patches * row_bytes), rows // patches)
        if snapshots < _FEWEST_SNAPSHOTS:
            return None
        return cls._of_blocks(rows, batch, buffer_bytes // row_bytes, snapshots // 2, patches)

    @classmethod
    def of_chunks(
        cls, chunks: Array, batch: int, row_bytes: int, buffer_bytes: int
    ) -> "Geometry | None":
        """A geometry whose blocks are compressed chunks, each of which is then unpacked once.

        None if the buffer holds too few chunks to mix them, or holds all.
        """
        rows, block, held = chunks.item(-1), int(np.diff(chunks).max()), buffer_bytes // row_bytes
        if held < _FEWEST_CHUNKS * block or held >= rows:
            return None
        streams = 1 << (held // block // 2).bit_length() - 1  # which most numbers of ranks divide
        return dataclasses.replace(cls._of_blocks(rows, batch, held, streams, block), chunks=chunks)

    @classmethod
    def _of_blocks(cls, rows: int, batch: int, held: int, streams: int, block: int) -> "Geometry":
        """`held` rows fit the buffer. There are few `streams`, so that a pool has whole blocks."""
        streams = min(_STREAMS, batch, streams)
        most = max(1, min(held // batch, _MOST_POOL_ROWS * streams // batch))
        batches = -(-rows // batch)
        edges = tuple(stream * batch // streams for stream in range(streams + 1))
        return cls(rows, batch, edges, -(-batches // -(-batches // most)), block)

    @property
    def rounds(self) -> int:
        return -(-self.rows // (self.batch * self.round_batches))


class Pools(NamedTuple):
    """A set of pools. The first four arrays have one value for each pool."""

    rounds: Array
    streams: Array
    sizes: Array
    targets: Array  # each pool's offset among its round's rows
    # The ranges of rows that the pools consist of, concatenated.
    starts: Array
    counts: Array


def _stratified(random: np.random.RandomState, each: int, strata: Sequence[int]) -> Array:
    """A permutation in which every few numbers hold one from each stretch of `each`.

    So no part of an epoch leans towards early or late rows.
    """
    blocks = np.empty((each, len(strata)), np.uint32 if each * len(strata) < 2**32 else np.int64)
    turns = random.randint(0, len(strata), each, np.int64)
    for place, stratum in enumerate(strata):
        places = turns ^ place  # XOR moves the pairs about, but keeps them together
        blocks[np.arange(each), places] = random.permutation(each) + stratum * each
    return blocks.ravel()


class _EvenTape:
    """Blocks of one size, in random order. The rows that fill no block end the tape."""

    def __init__(self, rows: int, block: int, random: np.random.RandomState):
        strata = _STRATA if rows // block >= 64 * len(_STRATA) else (0,)
        self._block, self._blocks = block, _stratified(random, rows // block // len(strata), strata)
        # In the data, those rows lie between two random blocks.
        self._spare = rows - len(self._blocks) * block
        self._gap = int(random.randint(0, len(self._blocks) + 1, dtype=np.int64))

    def ranges(self, starts: Array, sizes: Array) -> tuple[Array, Array]:
        """The starts and counts of the ranges of rows that lie on some stretches of the tape."""
        places, offsets, counts = split_at(starts, sizes, self._block)
        taped = len(self._blocks)
        numbers = self._blocks[np.minimum(places, taped - 1)].astype(np.int64) if taped else places
        firsts = numbers * self._block + (numbers >= self._gap) * self._spare
        firsts = np.where(places < taped, firsts, (self._gap + places - taped) * self._block)
        return firsts + offsets, counts


class _ChunkTape:
    """Blocks that begin at `edges`, in random order."""

    def __init__(self, edges: Array, random: np.random.RandomState):
        order = _stratified(random, -(-(len(edges) - 1) // len(_STRATA)), _STRATA)
        order = order[order < len(edges) - 1]
        self._firsts, self._places = edges[order], np.append(0, np.diff(edges)[order].cumsum())

    def ranges(self, starts: Array, sizes: Array) -> tuple[Array, Array]:
        places, stops = self._places, starts + sizes
        first = places.searchsorted(starts, "right") - 1
        blocks = expand(first, each := places.searchsorted(stops) - first)
        low = np.maximum(starts.repeat(each), places[blocks])
        high = np.minimum(stops.repeat(each), places[blocks + 1])
        return self._firsts[blocks] + low - places[blocks], high - low


class EpochOrder:
    def __init__(self, geometry: Geometry, seed: int, epoch: int):
        self._geometry = geometry
        self._key = [*divmod(seed, 2**32), *divmod(epoch, 2**32)]
        random = np.random.RandomState([*self._key, 0])
        self._tape = (
            _EvenTape(geometry.rows, geometry.block, random)
            if geometry.chunks is None
            else _ChunkTape(geometry.chunks, random)
        )
        self._round = -1, np.empty(0, np.int64)  # the last round that `rows_at` used, and its rows

    def permutations(self, round_: int, size: int) -> Callable[[Any], Array]:
        """Return a function from streams to the permutations of their pools of this size.

        Drawing is slow, so a round's streams share one permutation, each rotated differently.
        """
        drawn = np.random.RandomState([*self._key, 1, round_]).permutation(size)
        turned = np.lib.stride_tricks.sliding_window_view(np.concatenate([drawn, drawn]), size)
        return lambda streams: turned[size - streams * size // _STREAMS]

    def pools(self, rounds: range, streams: Sequence[int]) -> Pools:
        """The pools of these rounds and streams that have rows, round after round."""
        geometry = self._geometry
        full, rest = divmod(geometry.rows, geometry.batch)
        edges, own = np.array(geometry.edges), np.array(streams)
        widths, limits = np.diff(edges)[own], edges * full + np.minimum(rest, edges)
        most = geometry.round_batches * widths
        starts = limits[own] + np.array(rounds)[:, None] * most
        sizes = np.minimum(most, limits[own + 1] - starts)
        round_, index = np.nonzero(sizes > 0)
        starts, sizes = starts[round_, index], sizes[round_, index]
        targets, ranges = (most.cumsum() - most)[index], self._tape.ranges(starts, sizes)
        return Pools(round_ + rounds.start, own[index], sizes, targets, *ranges)

    def shuffle(self, pools: Pools, values: Array, out: Array) -> None:
        """Permute `values`, one for each row of the pools, into `out` of shape (rounds, rows)."""
        firsts = pools.sizes.cumsum() - pools.sizes
        kinds = pools.rounds * (int(pools.sizes.max()) + 1) + pools.sizes
        for kind in np.unique(kinds):
            own = np.flatnonzero(kinds == kind)
            round_, size = pools.rounds.item(own[0]), pools.sizes.item(own[0])
            places = self.permutations(round_, size)(pools.streams[own]) + firsts[own, None]
            targets = pools.targets[own, None] + np.arange(size)
            out[round_ - pools.rounds[0]][targets] = values[places]

    def rows_at(self, start: int, stop: int) -> Array:
        """The row numbers at the epoch's positions from `start` to `stop`."""
        geometry, rows = self._geometry, []
        for position in range(start, stop):
            batch, lane = divmod(position, geometry.batch)
            round_, index = divmod(batch, geometry.round_batches)
            if self._round[0] != round_:
                pools = self.pools(range(round_, round_ + 1), range(len(geometry.edges) - 1))
                out = np.empty((1, geometry.round_batches * geometry.batch), np.int64)
                self.shuffle(pools, expand(pools.starts, pools.counts), out)
                self._round = round_, out[0]
            stream = bisect.bisect_right(geometry.edges, lane) - 1
            low, high = geometry.edges[stream : stream + 2]
            rows.append(
                self._round[1][low * geometry.round_batches + index * (high - low) + lane - low]
            )
        return np.array(rows, np.int64)

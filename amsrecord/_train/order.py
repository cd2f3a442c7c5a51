"""The shuffled order of an epoch: a pure function of the seed, the epoch and the sizes.

Saved states depend on it, so it must never change. It uses `RandomState`, whose numbers NumPy
promises to keep.

The rows are cut into blocks, and the blocks are laid on a tape in random order. The tape is cut
into up to 64 streams. Each stream fills a fixed run of lanes (places) in every global batch, so a
rank reads only the streams under its own lanes, however many ranks there are. The batches come in
rounds, and a stream's rows for one round, its window, are permuted.
"""

import bisect
import dataclasses

import numpy as np

from amsrecord._checks import Array

_STREAMS = 64
_STRATA = (0, 7, 3, 4, 1, 6, 2, 5)  # eighths of the data, in an order whose pairs balance
_MOST_BLOCK_ROWS = 8192
_MOST_WINDOW_ROWS = 2**17


@dataclasses.dataclass(frozen=True)
class Geometry:
    rows: int
    batch: int  # global
    edges: tuple[int, ...]  # the first lane of each stream, and the batch size
    round_batches: int
    block: int

    @classmethod
    def of(cls, rows: int, batch: int, row_bytes: int, buffer_bytes: int) -> "Geometry":
        streams = min(_STREAMS, batch)
        widest = -(-batch // streams)
        # A window is copied as it is permuted, so with few streams the rounds are shorter.
        budget = buffer_bytes * min(streams, 16) // 16
        most = max(1, min(budget // (batch * row_bytes), _MOST_WINDOW_ROWS // widest))
        batches = max(1, -(-rows // batch))
        round_batches = -(-batches // -(-batches // most))  # all rounds about as long
        block = max(1, min(round_batches * widest // 4, rows // 1024, _MOST_BLOCK_ROWS))
        edges = tuple(stream * batch // streams for stream in range(streams + 1))
        return cls(rows, batch, edges, round_batches, block)

    @property
    def rounds(self) -> int:
        return -(-self.rows // (self.batch * self.round_batches))


class EpochOrder:
    def __init__(self, geometry: Geometry, seed: int, epoch: int):
        self._geometry = geometry
        self._key = [*divmod(seed, 2**32), *divmod(epoch, 2**32)]
        random = np.random.RandomState([*self._key, 0])
        # Every few blocks on the tape hold one from each stretch of the data, so that no part
        # of an epoch leans towards early or late rows.
        blocks = geometry.rows // geometry.block
        order = _STRATA if blocks >= 64 * len(_STRATA) else (0,)
        strata = len(order)
        each = blocks // strata
        self._blocks = np.empty((each, strata), np.uint32 if blocks < 2**32 else np.int64)
        turns = random.randint(0, strata, each, np.int64)
        for place, stratum in enumerate(order):
            places = turns ^ place  # which moves the pairs about, but keeps them together
            self._blocks[np.arange(each), places] = random.permutation(each) + stratum * each
        # The rows that fill no block lie between two random blocks, and end the tape.
        self._taped = each * strata * geometry.block
        self._gap = int(random.randint(0, each * strata + 1, dtype=np.int64))
        # For `rows_at`: each stream's latest round with its rows, and the latest permutation.
        self._windows: dict[int, tuple[int, Array]] = {}
        self._drawn: tuple[tuple[int, int], Array] = (-1, 0), np.empty(0)

    def permutation(self, round_: int, size: int) -> Array:
        """Drawing is slow, so the streams of a round share one, each `turned` its own way."""
        return np.random.RandomState([*self._key, 1, round_]).permutation(size)

    @staticmethod
    def turned(permutation: Array, stream: int) -> Array:
        cut = len(permutation) - stream * len(permutation) // _STREAMS
        return np.concatenate([permutation[cut:], permutation[:cut]])

    def window(self, round_: int, stream: int) -> list[tuple[int, int]]:
        """Ranges of rows."""
        geometry = self._geometry
        full, rest = divmod(geometry.rows, geometry.batch)
        low, high = geometry.edges[stream : stream + 2]
        size = geometry.round_batches * (high - low)
        start = low * full + min(rest, low) + round_ * size
        stop = max(start, min(start + size, high * full + min(rest, high)))
        return self._ranges(start, stop)

    def rows_at(self, start: int, stop: int) -> Array:
        """The rows at some positions of the epoch, one by one."""
        geometry, rows = self._geometry, []
        for position in range(start, stop):
            batch, lane = divmod(position, geometry.batch)
            round_, index = divmod(batch, geometry.round_batches)
            stream = bisect.bisect_right(geometry.edges, lane) - 1
            if self._windows.get(stream, (None,))[0] != round_:
                window = [row for pair in self.window(round_, stream) for row in range(*pair)]
                if self._drawn[0] != (round_, len(window)):
                    self._drawn = (round_, len(window)), self.permutation(round_, len(window))
                self._windows[stream] = (
                    round_,
                    np.array(window)[self.turned(self._drawn[1], stream)],
                )
            low, high = geometry.edges[stream : stream + 2]
            rows.append(self._windows[stream][1][index * (high - low) + lane - low])
        return np.array(rows, np.int64)

    def _ranges(self, start: int, stop: int) -> list[tuple[int, int]]:
        block, ranges = self._geometry.block, []
        while start < min(stop, self._taped):
            index, offset = divmod(start, block)
            count = min(block - offset, stop - start)
            number = int(self._blocks.item(index))
            skipped = self._geometry.rows - self._taped if number >= self._gap else 0
            first = number * block + skipped + offset
            ranges.append((first, first + count))
            start += count
        if start < stop:
            first = self._gap * block + start - self._taped
            ranges.append((first, first + stop - start))
        return ranges

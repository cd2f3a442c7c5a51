"""Sorted rows, in the three forms in which they are asked for."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from amsrecord._checks import Array


class Runs:
    """Rising stretches of consecutive rows. It is a sequence of rows, at no cost for each."""

    def __init__(self, starts: Array, counts: Array):
        self.starts, self.counts, self._ends = starts, counts, counts.cumsum()

    def __len__(self) -> int:
        return int(self._ends.item(-1)) if len(self._ends) else 0

    def __getitem__(self, key: int | slice) -> Any:
        if not isinstance(key, slice):
            run = self._ends.searchsorted(key := key % len(self), "right")
            return self.starts.item(run) + self.counts.item(run) - self._ends.item(run) + key
        start, stop, _ = key.indices(len(self))
        if stop - start == len(self):
            return self
        if start >= stop:
            return range(0)
        low, high = self._ends.searchsorted((start, stop - 1), "right").tolist()
        starts, counts = self.starts[low : high + 1].copy(), self.counts[low : high + 1].copy()
        skipped = start - self._ends.item(low) + counts.item(0)
        starts[0] += skipped
        counts[0] -= skipped
        counts[-1] -= self._ends.item(high) - stop
        return Runs(starts, counts)

    def __sub__(self, rows: int) -> "Runs | range":
        start = self.starts.item(0) - rows
        one = len(self.starts) == 1
        return range(start, start + len(self)) if one else Runs(self.starts - rows, self.counts)

    def ranges(self) -> Iterator[range]:
        return map(range, self.starts.tolist(), (self.starts + self.counts).tolist())

    def places_of(self, rows: Array) -> Array:
        """How many of its rows lie before each of these."""
        run = np.maximum(self.starts.searchsorted(rows, "right") - 1, 0)
        counts = self.counts[run]
        return np.asarray(self._ends[run] - counts + np.clip(rows - self.starts[run], 0, counts))


Rows: TypeAlias = range | Runs | Array  # only an array may repeat a row


def as_array(rows: Rows) -> Array:
    if isinstance(rows, Runs):
        return expand(rows.starts, rows.counts)
    return np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows


def place_of(rows: Rows, row: int) -> int:
    """How many of them lie before a row."""
    if isinstance(rows, range):
        return min(max(row - rows.start, 0), len(rows))
    return int(rows.places_of(np.array(row)) if isinstance(rows, Runs) else rows.searchsorted(row))


def expand(starts: Array, counts: Array) -> Array:
    """The numbers of each stretch, one stretch after the other."""
    numbers = (starts + counts - counts.cumsum()).repeat(counts)
    numbers += np.arange(len(numbers))
    return np.asarray(numbers)


def split_at(starts: Array, counts: Array, size: int) -> tuple[Array, Array, Array]:
    """Stretches cut at each multiple of `size`: each piece's multiple, offset and count."""
    firsts, stops = starts // size, starts + counts
    each = (stops - 1) // size - firsts + 1
    numbers = expand(firsts, each)
    offsets = np.maximum(starts.repeat(each) - numbers * size, 0)
    return numbers, offsets, np.minimum(stops.repeat(each) - numbers * size, size) - offsets

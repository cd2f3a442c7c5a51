"""Segments: ranges of rows, each with the place in a batch where it goes."""

import operator
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from amsrecord._base.checks import Array
from amsrecord._base.ranges import Ranges

_FEW = 16  # segments, which Python handles more quickly than NumPy


class Segments:
    """Ranges of rows, sorted and perhaps overlapping, each with its place in a batch.

    Segment i has `counts[i]` rows from `starts[i]` on. Its first row goes to `places[i]`, and each
    further one `step` places later. A selection maps segments of its own positions to segments of a
    file, and keeps the places.
    """

    __slots__ = ("counts", "places", "rows", "starts", "step", "stop")

    def __init__(self, starts: Array, counts: Array, places: Array, step: int = 1):
        self.starts, self.counts, self.places, self.step = starts, counts, places, step
        if len(starts) < _FEW:
            own = counts.tolist()
            self.rows, self.stop = sum(own), max(map(operator.add, starts.tolist(), own), default=0)
        else:
            self.rows, self.stop = int(counts.sum()), int((starts + counts).max())

    @classmethod
    def of_range(cls, start: int, stop: int, place: int = 0, step: int = 1) -> "Segments":
        """One range of rows, which by default goes to the start of a batch."""
        numbers = np.array((start, stop - start, place))
        return cls(numbers[:1], numbers[1:2], numbers[2:], step)

    @classmethod
    def of_ranges(cls, ranges: Ranges) -> "Segments":
        """Sorted ranges of rows, which go end to end."""
        starts, stops = np.array(ranges, np.int64).reshape(-1, 2).T
        counts = stops - starts
        return cls(starts, counts, counts.cumsum() - counts)

    @classmethod
    def of_unsorted(cls, starts: Array, counts: Array, places: Array, step: int = 1) -> "Segments":
        order = starts.argsort(kind="stable")
        return cls(starts[order], counts[order], places[order], step)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, key: slice) -> "Segments":
        return Segments(self.starts[key], self.counts[key], self.places[key], self.step)

    def each(self) -> Iterator[tuple[int, int, int]]:
        """The start, the count and the place of each segment."""
        return zip(self.starts.tolist(), self.counts.tolist(), self.places.tolist())

    def shifted(self, rows: int | Array) -> "Segments":
        """The same segments, with `rows` added to their starts."""
        return Segments(self.starts + rows, self.counts, self.places, self.step)

    @property
    def fills_one_range(self) -> bool:
        """Whether the rows, in their order, go to consecutive places."""
        places, counts = self.places, self.counts
        return self.step == 1 and (
            len(places) == 1 or (places[:-1] + counts[:-1] == places[1:]).all()
        )

    def merged(self) -> "Segments":
        """Join the segments that follow each other both in the rows and in the batch."""
        starts, counts, places = self.starts, self.counts, self.places
        apart = starts[:-1] + counts[:-1] != starts[1:]
        apart |= places[:-1] + counts[:-1] * self.step != places[1:]
        firsts = np.append(True, apart).nonzero()[0]
        return Segments(starts[firsts], np.add.reduceat(counts, firsts), places[firsts], self.step)

    def cut(self, edges: Array) -> tuple[Array, "Segments"]:
        """Split at the sorted rows `edges`.

        Returns each piece's interval number, and the pieces.
        """
        stops = self.starts + self.counts
        first, last = edges.searchsorted(self.starts, "right"), edges.searchsorted(stops)
        if (first == last).all():
            return first, self
        each = last - first + 1
        index, old_starts = expand(first, each), self.starts.repeat(each)
        bounds = np.concatenate([[0], edges, [self.stop]])
        starts = np.maximum(old_starts, bounds[index])
        counts = np.minimum(stops.repeat(each), bounds[index + 1]) - starts
        places = self.places.repeat(each) + (starts - old_starts) * self.step
        if not counts.all() or (starts[1:] < starts[:-1]).any():
            order = starts.argsort(kind="stable")
            order = order[counts[order] > 0]
            index, starts, counts, places = (own[order] for own in (index, starts, counts, places))
        return index, Segments(starts, counts, places, self.step)

    def between(self, edges: Array) -> Iterator[tuple[int, "Segments"]]:
        """Split at the sorted rows `edges`, and yield each interval's number with its segments."""
        first = int(edges.searchsorted(self.starts.item(0), "right"))
        if first == len(edges) or self.stop <= edges.item(first):
            yield first, self
            return
        index, pieces = self.cut(edges)
        changes = (index[1:] != index[:-1]).nonzero()[0] + 1
        for low, high in pairwise([0, *changes.tolist(), len(index)]):
            yield index.item(low), pieces[low:high]

    def chunks(self, size: int) -> Array:
        """The numbers of the chunks of `size` rows that they touch."""
        return np.unique(split_at(self.starts, self.counts, size)[0])

    def split(self, size: int, chunk_rows: int = 1) -> list["Segments"]:
        """Split into groups of about `size` rows, no two of which share a chunk."""
        if self.rows <= size:
            return [self]
        groups = -(-self.rows // size)
        size = -(-self.rows // groups)  # so that the groups are about equal
        if len(self) == 1:
            ((start, _, place),), size = self.each(), -(-size // chunk_rows) * chunk_rows
            edges = [start, *range(start - start % chunk_rows + size, self.stop, size), self.stop]
            return [
                Segments.of_range(low, high, place + (low - start) * self.step, self.step)
                for low, high in pairwise(edges)
            ]
        ends, wanted = self.counts.cumsum(), np.arange(size, self.rows, size)
        index = ends.searchsorted(wanted, "right")
        edges = self.starts[index] + self.counts[index] - (ends[index] - wanted)
        return [group for _, group in self.between(np.sort(-(-edges // chunk_rows) * chunk_rows))]

    def covered(self, gap: int) -> tuple["Segments", Array | None]:
        """Coalesce segments that overlap, or lie at most `gap` rows apart.

        The new segments go to consecutive places from 0. Also returns the index of each original
        row among theirs, or None if nothing was joined.
        """
        stops = np.maximum.accumulate(self.starts + self.counts)
        firsts = np.append(True, self.starts[1:] > stops[:-1] + gap).nonzero()[0]
        if len(firsts) == len(self):
            return Segments(self.starts, self.counts, self.counts.cumsum() - self.counts), None
        nexts, starts = np.append(firsts[1:], len(self)), self.starts[firsts]
        counts = stops[nexts - 1] - starts
        places = counts.cumsum() - counts
        picks = expand(self.starts + (places - starts).repeat(nexts - firsts), self.counts)
        return Segments(starts, counts, places), picks


def expand(starts: Array, counts: Array, step: int = 1) -> Array:
    """Concatenate the ranges that begin at `starts` and have `counts` numbers, `step` apart."""
    ends = counts.cumsum()
    if not len(ends) or (ends[-1] == len(ends) and counts.all()):
        return starts.copy()
    numbers = (starts - (ends - counts) * step).repeat(counts)
    numbers += np.arange(0, len(numbers) * step, step)
    return np.asarray(numbers)


def split_at(starts: Array, counts: Array, size: int) -> tuple[Array, Array, Array]:
    """Cut ranges into pieces that each lie in one chunk of `size` rows.

    Returns each piece's chunk, its offset in the chunk and its rows.
    """
    firsts, offsets = np.divmod(starts, size)
    if (offsets + counts).max(initial=0) <= size:
        return firsts, offsets, counts
    each = (offsets + counts - 1) // size + 1
    chunks = expand(firsts, each)
    offsets = np.maximum(starts.repeat(each) - chunks * size, 0)
    stops = np.minimum((starts + counts).repeat(each) - chunks * size, size)
    return chunks, offsets, stops - offsets

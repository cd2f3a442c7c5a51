"""The rows at given positions of an epoch, read in bulk and handed out as copies."""

import bisect
import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from amsrecord._checks import Array
from amsrecord._read.table import Batch, Table
from amsrecord._train.ahead import ReadAhead
from amsrecord._train.order import EpochOrder, Geometry

_READ_AHEAD_BYTES = 2**22
_SHORT_BLOCK = 512  # rows; shorter blocks are read together, as a list of rows


class InOrder:
    """`read_ahead` is for a reader that will want the following rows too."""

    def __init__(self, table: Table, buffer_bytes: int, *, read_ahead: bool):
        self._table = table
        self._ahead = min(buffer_bytes, _READ_AHEAD_BYTES) // table.row_bytes if read_ahead else 0
        self._held = range(0)
        self._rows: Batch = {}

    def pieces(self, epoch: int, start: int, stop: int) -> Iterator[Batch]:
        if stop - start >= self._ahead:  # nothing would be left over
            yield self._table.read(start, stop)
            return
        if start not in self._held or stop > self._held.stop:
            end = min(max(stop, start + self._ahead), self._table.rows)
            self._rows, self._held = self._table.read(start, end), range(start, end)
        part = slice(start - self._held.start, stop - self._held.start)
        yield {name: values[part].copy() for name, values in self._rows.items()}

    def close(self) -> None:
        pass


class _Round(NamedTuple):
    first_lane: int
    rows: Batch  # window after window
    starts: Array  # where each lane's first row is,
    strides: Array  # and how far its next one
    even_streams: int  # how many, if they all have equally many lanes; else 0

    def take(self, batch: int, lane: int, count: int, lanes: int) -> Batch:
        if self.even_streams and count == len(self.starts):  # one strided copy does it
            batches = len(next(iter(self.rows.values()))) // count
            shape = (self.even_streams, batches, count // self.even_streams)
            return {
                name: values.reshape(*shape, *values.shape[1:])[:, batch]
                .copy()
                .reshape(count, *values.shape[1:])
                for name, values in self.rows.items()
            }
        own = slice((lane - self.first_lane) % lanes, (lane - self.first_lane) % lanes + count)
        places = self.starts[own] + batch * self.strides[own]
        return {name: values.take(places, 0) for name, values in self.rows.items()}


class Shuffled:
    """Holds one round of this rank's lanes, while a thread may read the next."""

    def __init__(self, table: Table, geometry: Geometry, seed: int, lanes: range, repeat: bool):
        self._table, self._geometry, self._seed = table, geometry, seed
        self._lanes, self._repeat = lanes, repeat
        self._order: tuple[int, EpochOrder] | None = None
        self._ahead: ReadAhead[tuple[int, int], _Round] = ReadAhead(geometry.round_batches)

    def pieces(self, epoch: int, start: int, stop: int) -> Iterator[Batch]:
        geometry = self._geometry
        while start < stop:
            batch, lane = divmod(start, geometry.batch)
            round_, index = divmod(batch, geometry.round_batches)
            count = min(stop - start, geometry.batch - lane)
            held = self._ahead.get((epoch, round_), self._following(epoch, round_), self._load)
            yield held.take(index, lane, count, geometry.batch)
            start += count

    def _following(self, epoch: int, round_: int) -> tuple[int, int] | None:
        if round_ + 1 < self._geometry.rounds:
            return epoch, round_ + 1
        return (
            (epoch + 1, 0) if self._repeat and self._geometry.rows > self._geometry.batch else None
        )

    def close(self) -> None:
        self._ahead.close()

    def _streams(self, epoch: int) -> list[int]:
        """Those under this rank's lanes, which move when batches run across epochs."""
        geometry = self._geometry
        count = len(geometry.edges) - 1
        first = (self._lanes.start - self._repeat * epoch * geometry.rows) % geometry.batch
        wraps, last = divmod(first + len(self._lanes) - 1, geometry.batch)
        low, high = (bisect.bisect_right(geometry.edges, lane) - 1 for lane in (first, last))
        streams = range(low, high + wraps * count + 1)
        return list(range(count)) if len(streams) >= count else [s % count for s in streams]

    def _load(self, key: tuple[int, int]) -> _Round:
        (epoch, round_), geometry, table = key, self._geometry, self._table
        if self._order is None or self._order[0] != epoch:
            self._order = epoch, EpochOrder(geometry, self._seed, epoch)
        order, streams = self._order[1], self._streams(epoch)
        widths = np.diff(geometry.edges)[streams]
        firsts = np.cumsum(widths) - widths
        rows = table.empty(geometry.round_batches * int(widths.sum()))
        # Where one round needs every row, and no other is held, they are best read in order.
        whole = geometry.rounds == 1 and widths.sum() == geometry.batch
        whole = whole and (not self._repeat or table.rows * table.row_bytes < 4 * _READ_AHEAD_BYTES)
        everything = table.read(0, table.rows) if whole else None
        permutation = functools.cache(functools.partial(order.permutation, round_))
        for stream, at in zip(streams, (firsts * geometry.round_batches).tolist()):
            ranges = order.window(round_, stream)
            if ranges and not self._ahead.stopping:
                size = sum(stop - start for start, stop in ranges)
                own = order.turned(permutation(size), stream)
                source, places = self._window(ranges, own, everything)
                for name, values in source.items():
                    values.take(places, 0, rows[name][at : at + size], "clip")  # unbuffered
        starts = np.arange(widths.sum()) + np.repeat(firsts * (geometry.round_batches - 1), widths)
        even = len(streams) * bool((widths == widths[0]).all())
        return _Round(geometry.edges[streams[0]], rows, starts, np.repeat(widths, widths), even)

    def _window(
        self, ranges: list[tuple[int, int]], permutation: Array, everything: Batch | None
    ) -> tuple[Batch, Array]:
        """Rows, and the order in which they make up the window."""
        table = self._table
        if everything is None and self._geometry.block >= _SHORT_BLOCK:
            source, at = table.empty(len(permutation)), 0
            for start, stop in ranges:
                table.read_into(source, at, start, stop)
                at += stop - start
            return source, permutation
        starts, stops = np.array(ranges, np.int64).T
        places = np.repeat(stops - np.cumsum(stops - starts), stops - starts)
        places += np.arange(len(places))
        if everything is None:
            return table.take(places), permutation
        return everything, places[permutation]


class Picked:
    """The order of `Shuffled`, for large rows: each is read straight into its batch.

    `stride` is the distance between the batches that will be asked for.
    """

    def __init__(self, table: Table, geometry: Geometry, seed: int, stride: int):
        self._table, self._geometry, self._seed, self._stride = table, geometry, seed, stride
        self._order: tuple[int, EpochOrder] | None = None
        self._ahead: ReadAhead[tuple[int, int, int], Batch] = ReadAhead(1)

    def pieces(self, epoch: int, start: int, stop: int) -> Iterator[Batch]:
        following = (epoch, start + self._stride, min(stop + self._stride, self._table.rows))
        wanted = following if following[1] < following[2] else None
        yield self._ahead.get((epoch, start, stop), wanted, self._load)

    def _load(self, key: tuple[int, int, int]) -> Batch:
        epoch, start, stop = key
        if self._order is None or self._order[0] != epoch:
            self._order = epoch, EpochOrder(self._geometry, self._seed, epoch)
        return self._table.take(self._order[1].rows_at(start, stop))

    def close(self) -> None:
        self._ahead.close()


Feed = InOrder | Shuffled | Picked

"""The rows at given positions of an epoch, read in bulk and handed out as copies."""

import bisect
import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from amsrecord._checks import Array
from amsrecord._read.overlap import run_all
from amsrecord._read.runs import Runs, expand
from amsrecord._read.table import Batch, Table
from amsrecord._read.tiles import interleave
from amsrecord._train.ahead import ReadAhead
from amsrecord._train.order import EpochOrder, Geometry, Windows

_READ_AHEAD_BYTES = 2**22
_SHORT_BLOCK = 512  # rows
_INDEX_BYTES = 32  # for each row that is read as stored,
_WIDE_ROW_BYTES = 4 * _INDEX_BYTES  # which is little beside such a row
_SMALL_LOAD_BYTES, _MOST_ROUNDS = 2**24, 64
_PLACES = "places"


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


class _Load(NamedTuple):
    """Some rounds. With `stored`, they hold only places among those rows, which are as on disk."""

    rounds: list[_Round]
    stored: Batch | None = None


class Shuffled:
    """Holds one load of this rank's lanes, while a thread may read the next.

    Blocks are read many at a time, in the order of the files, where neighbours share a call and a
    compressed chunk. Long ones are then permuted within the cache, a window at a time. Short ones
    lie close only if all of a round, or of several small ones, are read together. They stay as they
    are, and each batch is picked from them.
    """

    def __init__(self, table: Table, geometry: Geometry, seed: int, lanes: range, repeat: bool):
        self._table, self._geometry, self._seed = table, geometry, seed
        self._lanes, self._repeat = lanes, repeat
        self._order: tuple[int, EpochOrder] | None = None
        self._as_stored = geometry.block < _SHORT_BLOCK or (
            table.row_bytes >= _WIDE_ROW_BYTES and not table.is_plain
        )
        round_bytes = geometry.round_batches * len(lanes) * (table.row_bytes + _INDEX_BYTES)
        self._rounds = min(_MOST_ROUNDS, self._as_stored * _SMALL_LOAD_BYTES // round_bytes) or 1
        self._batches = self._rounds * geometry.round_batches
        self._ahead: ReadAhead[tuple[int, int], _Load] = ReadAhead(self._batches)

    def pieces(self, epoch: int, start: int, stop: int) -> Iterator[Batch]:
        geometry = self._geometry
        while start < stop:
            batch, lane = divmod(start, geometry.batch)
            number, index = divmod(batch, self._batches)
            round_, index = divmod(index, geometry.round_batches)
            count = min(stop - start, geometry.batch - lane)
            rounds, stored = self._ahead.get(
                (epoch, number), self._following(epoch, number), self._load
            )
            found = rounds[round_].take(index, lane, count, geometry.batch)
            if stored is not None:
                found = {name: values.take(found[_PLACES], 0) for name, values in stored.items()}
            del rounds, stored  # or they would be held beside the next load
            yield found
            start += count

    def _following(self, epoch: int, number: int) -> tuple[int, int] | None:
        if (number + 1) * self._rounds < self._geometry.rounds:
            return epoch, number + 1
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

    def _load(self, key: tuple[int, int]) -> _Load:
        (epoch, number), geometry = key, self._geometry
        if self._order is None or self._order[0] != epoch:
            self._order = epoch, EpochOrder(geometry, self._seed, epoch)
        order, streams = self._order[1], self._streams(epoch)
        widths = np.diff(geometry.edges)[streams]
        size = geometry.round_batches * int(widths.sum())
        rounds = range(number * self._rounds, min((number + 1) * self._rounds, geometry.rounds))
        windows, stored = order.windows(rounds, streams), None
        if self._as_stored:
            stored, firsts = self._read(windows.starts, windows.counts)
            places = np.empty((len(rounds), size), np.int64)
            order.shuffle(windows, expand(firsts, windows.counts), places)
            rows = [{_PLACES: own} for own in places]
        else:
            rows = [self._table.empty(size)]
            self._permute(order, windows, rows[0])
        firsts = np.cumsum(widths) - widths
        starts = np.arange(widths.sum()) + np.repeat(firsts * (geometry.round_batches - 1), widths)
        even = len(streams) * bool((widths == widths[0]).all())
        lanes = starts, np.repeat(widths, widths), even
        return _Load([_Round(geometry.edges[streams[0]], own, *lanes) for own in rows], stored)

    def _permute(self, order: EpochOrder, windows: Windows, out: Batch) -> None:
        """Fill a round. Each window is read into its place, and then permuted where it lies.

        Until then its bytes are by column, if the files' are. That leaves all the work on values
        to a few long calls, which two cores can share.
        """
        table, sizes, read = self._table, windows.sizes.tolist(), []
        for size, target in zip(sizes, windows.targets.tolist()):
            read.append({name: values[target : target + size] for name, values in out.items()})
            read[-1].update({k: read[-1][k].reshape(-1, size).T for k in table.stored_by_column})
        ends = windows.counts.cumsum()
        own = windows.sizes.cumsum().searchsorted(ends)  # each run's window
        places = ends - windows.counts - (windows.sizes.cumsum() - windows.sizes)[own]
        runs = np.column_stack([windows.starts, windows.starts + windows.counts, own, places])
        table.read_into((a, b, read[index], at) for a, b, index, at in sorted(runs.tolist()))
        turns = {size: order.turns(windows.rounds.item(0), size) for size in set(sizes)}

        def permute(index: int) -> None:
            size, target = sizes[index], windows.targets.item(index)
            for name, values in read[index].items():
                rows = np.empty(values.shape, values.dtype)
                if name in table.stored_by_column:
                    interleave(values.T, rows)
                else:
                    rows[:] = values
                places = turns[size](windows.streams.item(index))
                rows.take(places, 0, out[name][target : target + size], "clip")  # unbuffered

        tasks = [functools.partial(permute, index) for index in range(len(sizes))]
        run_all(tasks, item_bytes=max(sizes) * table.row_bytes, waits=False)

    def _read(self, starts: Array, counts: Array) -> tuple[Batch, Array]:
        """Runs of rows in the order of the files, and where each then starts."""
        by_start, firsts = np.argsort(starts), np.empty_like(starts)
        starts, counts = starts[by_start], counts[by_start]
        firsts[by_start] = counts.cumsum() - counts
        apart = np.flatnonzero(np.append(True, starts[1:] != (starts + counts)[:-1]))
        return self._table.read_sorted(Runs(starts[apart], np.add.reduceat(counts, apart))), firsts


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

"""The rows at given positions of an epoch, read in bulk and handed out as copies."""

import bisect
import itertools
import os
import time
from collections.abc import Callable, Hashable, Iterator
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from amsrecord._base.checks import Array, Batch
from amsrecord._base.threads import Task, parallel_map, thread_count
from amsrecord._dataset.framefile import FrameTable
from amsrecord._dataset.table import Table
from amsrecord._fetch.reader import copy_rows
from amsrecord._fetch.segments import Segments, expand
from amsrecord._train.order import EpochOrder, Geometry, Pools
from amsrecord._train.unpacking import ChunkReader

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")

_READ_AHEAD_BYTES = 2**22
_SHORT_BLOCK = 512  # rows
_INDEX_BYTES = 32  # of indices, for each row that is read as stored
_WIDE_ROW_BYTES = 4 * _INDEX_BYTES  # beside such a row, the indices are small
_SMALL_LOAD_BYTES, _MOST_ROUNDS = 2**24, 64
_WORTH_A_LOAD_BYTES = 2**22  # in a batch of frames
_PLACES = "places"


class ReadAhead(Generic[K, T]):
    """Caches one load, while a thread may read the next. A load serves `uses` calls of `get`."""

    def __init__(self, uses: int):
        self._uses, self._calls = uses, 0
        self._held: tuple[K, T] | None = None
        self._coming: tuple[K, Task[T], int] | None = None  # with the process that started it
        self._away = self._left = self._load_seconds = 0.0  # away: time spent between calls

    def get(self, key: K, following: K | None, load: Callable[[K], T]) -> T:
        """The result of `load(key)`. `following` is the key that is likely to come next."""
        now = time.perf_counter()
        self._calls, self._away = self._calls + 1, self._away + now - (self._left or now)
        if self._held is None or self._held[0] != key:
            self._held = None
            if task := self._take_task(key):
                self._held = key, task.result()
            else:
                self._held = key, load(key)
                self._load_seconds = time.perf_counter() - now
        # Threads lose time in handing over the GIL, so there must be work to overlap with.
        pays = self._away / (self._calls + 4) * self._uses > self._load_seconds / 2
        if pays and self._coming is None and following is not None:
            self._coming = following, Task(lambda: load(following)).start(), os.getpid()
        self._left = time.perf_counter()
        return self._held[1]

    def _take_task(self, key: K | None) -> Task[T] | None:
        """The task that loads `key`, if there is one. A task for another key is ended."""
        coming, self._coming = self._coming, None
        if coming is None or coming[2] != os.getpid():  # a forked child has no such thread
            return None
        if coming[0] != key:
            coming[1].cancel()
        return coming[1] if coming[0] == key else None

    def close(self) -> None:
        self._take_task(None)


class InOrder:
    """Feeds rows in stored order.

    Each read also buffers the rest of a compressed chunk, and with `read_ahead` many further rows.
    """

    def __init__(self, table: Table, buffer_bytes: int, *, read_ahead: bool):
        self._table, self._buffer_rows = table, buffer_bytes // table.row_bytes
        self._ahead = min(buffer_bytes, _READ_AHEAD_BYTES) // table.row_bytes if read_ahead else 0
        self._held = range(0)
        self._rows: Batch = {}

    def pieces(self, epoch: int, start: int, stop: int) -> Iterator[Batch]:
        while start < stop:
            if start not in self._held:
                end = min(max(stop, start + self._ahead), self._table.rows)
                if (edge := self._table.end_of_chunk(end)) - end <= self._buffer_rows:
                    end = edge
                if end == stop:  # nothing would be left over
                    yield self._table.read(start, stop)
                    return
                self._rows, self._held = self._table.read(start, end), range(start, end)
            first, end = self._held.start, min(stop, self._held.stop)
            yield self._table.pick(self._rows, slice(start - first, end - first))
            start = end

    def close(self) -> None:
        pass


class _Round(NamedTuple):
    """The rows of some lanes for one round of batches."""

    first_lane: int
    rows: Batch  # pool after pool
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
    """The rounds read at one time. With `stored`, they hold only indices into those rows."""

    rounds: list[_Round]
    stored: Batch | None = None


class _Wanted(NamedTuple):
    """Batches of equal size that are read together."""

    epoch: int
    starts: range
    rows: tuple[int, ...]

    def has(self, epoch: int, start: int, size: int) -> bool:
        is_alike = (epoch, size * len(self.starts)) == (self.epoch, len(self.rows))
        return is_alike and start in self.starts


class Shuffled:
    """Feeds this rank's lanes of a shuffled epoch, while a thread may read ahead.

    Blocks are read many at a time, in the order of the files, where neighbours share a call and a
    compressed chunk. Long ones are then permuted within the cache, a pool at a time. Short ones
    lie close only if all of a round, or of several small ones, are read together. They stay as they
    are, and each batch is picked from them.
    """

    def __init__(self, table: Table, geometry: Geometry, seed: int, lanes: range, repeat: bool):
        self._table, self._geometry, self._seed = table, geometry, seed
        self._lanes, self._repeat = lanes, repeat
        self._order: tuple[int, EpochOrder] | None = None
        is_wide = table.row_bytes >= _WIDE_ROW_BYTES and not table.is_plain
        self._as_stored = geometry.chunks is None and (geometry.block < _SHORT_BLOCK or is_wide)
        self._chunks: ChunkReader | None = None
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
        """The streams that fill this rank's lanes. They shift when batches run across epochs."""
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
            if geometry.chunks is not None:
                self._chunks = ChunkReader(self._table, geometry.chunks, len(geometry.edges) - 1)
        order, streams = self._order[1], self._streams(epoch)
        widths = np.diff(geometry.edges)[streams]
        size = geometry.round_batches * int(widths.sum())
        rounds = range(number * self._rounds, min((number + 1) * self._rounds, geometry.rounds))
        pools, stored = order.pools(rounds, streams), None
        if self._as_stored:
            stored, firsts = self._read_as_stored(pools)
            places = np.empty((len(rounds), size), np.int64)
            order.shuffle(pools, expand(firsts, pools.counts), places)
            rows = [{_PLACES: own} for own in places]
        elif self._chunks:
            rows = [self._read_chunks(self._chunks, order, pools, size)]
        else:
            rows = [self._read_permuted(order, pools, size)]
        firsts = np.cumsum(widths) - widths
        starts = np.arange(widths.sum()) + np.repeat(firsts * (geometry.round_batches - 1), widths)
        even = len(streams) * bool((widths == widths[0]).all())
        lanes = starts, np.repeat(widths, widths), even
        return _Load([_Round(geometry.edges[streams[0]], own, *lanes) for own in rows], stored)

    def _read_permuted(self, order: EpochOrder, pools: Pools, size: int) -> Batch:
        """Read the `size` rows of a round: each pool into its place, where it is then permuted.

        Until then a pool holds the first step of all its windows, then the second, and so on, each
        by column if the files are. So reading copies nothing, and all work on values is done in a
        few long calls, which two cores can share.
        """
        table, sizes, targets = self._table, pools.sizes.tolist(), pools.targets.tolist()
        ends, pool_ends, length = pools.counts.cumsum(), pools.sizes.cumsum(), len(table.by_step)
        own = pool_ends.searchsorted(ends)  # the pool of each range
        offsets = ends - pools.counts - (pool_ends - pools.sizes)[own]
        out, by_column = table.empty(size), table.by_step[0].stored_by_column
        for (name, field), rows in itertools.product(table.fields.items(), set(sizes)):
            values, width = out[name].reshape(size * length, *field.shape), 1
            if name in by_column:  # row r of this view starts at value r of the bytes
                flat, width = values.reshape(-1), values.shape[1]
                values = sliding_window_view(flat, (width - 1) * rows + 1, writeable=True)
                values = values[:, ::rows]
            for step, of_step in enumerate(table.by_step):
                places = (pools.targets[own] * length + step * rows) * width + offsets
                ranges = (
                    each[pools.sizes[own] == rows] for each in (pools.starts, pools.counts, places)
                )
                of_step.fetch(Segments.of_unsorted(*ranges), {name: values})
        permutations = {rows: order.permutations(pools.rounds.item(0), rows) for rows in set(sizes)}

        def permute(index: int) -> None:
            rows = sizes[index]
            places = permutations[rows](pools.streams.item(index))
            for name, values in out.items():
                pool = values[targets[index] :][:rows]
                shape = (-1, rows) if name in by_column else (length, rows, -1)
                read = pool.reshape(shape).swapaxes(0, 1)
                copy = copy_rows(read, np.empty(read.shape, read.dtype)).reshape(pool.shape)
                copy.take(places, 0, pool, "clip")  # in this mode, NumPy needs no buffer

        threads = thread_count(False, releases_gil=True)
        list(parallel_map(permute, range(len(sizes)), threads, max(sizes) * table.row_bytes))
        return out

    def _read_chunks(
        self, reader: ChunkReader, order: EpochOrder, pools: Pools, size: int
    ) -> Batch:
        """Read the `size` rows of a round, unpacking and permuting a few pools at a time."""
        table, sizes, stops = self._table, pools.sizes.tolist(), pools.starts + pools.counts
        firsts = [0, *(pools.counts.cumsum().searchsorted(pools.sizes.cumsum()) + 1).tolist()]
        permutations = {rows: order.permutations(pools.rounds.item(0), rows) for rows in set(sizes)}
        out, pool_bytes = table.empty(size), max(sizes) * table.row_bytes

        def permute(index: int, pieces: list[Batch]) -> None:
            places = permutations[sizes[index]](pools.streams.item(index))
            for name, values in table.join(pieces).items():
                values.take(
                    places, 0, out[name][pools.targets.item(index) :][: len(places)], "clip"
                )

        for low in range(0, len(sizes), count := max(1, _SMALL_LOAD_BYTES // pool_bytes)):
            some = range(low, min(low + count, len(sizes)))
            own = slice(firsts[low], firsts[some.stop])
            pieces = iter(reader.read(pools.starts[own], stops[own]))
            tasks = [(i, [*itertools.islice(pieces, firsts[i + 1] - firsts[i])]) for i in some]
            threads = thread_count(False, releases_gil=True)
            list(parallel_map(lambda task: permute(*task), tasks, threads, pool_bytes))
            del pieces, tasks  # or they would be held beside the next ones
        return out

    def _read_as_stored(self, pools: Pools) -> tuple[Batch, Array]:
        """Read the pools' rows in file order. Also returns where each range starts in them."""
        by_start, firsts = np.argsort(pools.starts), np.empty_like(pools.starts)
        starts, counts = pools.starts[by_start], pools.counts[by_start]
        firsts[by_start] = places = counts.cumsum() - counts
        segments = Segments(starts, counts, places).merged()
        return self._table.fetch(segments, self._table.empty(segments.rows)), firsts


class Picked:
    """Feeds large rows or frames, reading each by itself, in order or in that of `Shuffled`.

    `stride` is the distance between the batches that will be asked for. Small frames are read for
    several of those at a time, up to `buffer_bytes`.
    """

    def __init__(
        self, table: Table, geometry: Geometry | None, seed: int, stride: int, buffer_bytes: int
    ):
        self._table, self._geometry, self._seed, self._stride = table, geometry, seed, stride
        self._budget = buffer_bytes // 2  # the next load may be read meanwhile
        self._order: tuple[int, EpochOrder] | None = None
        self._ahead: ReadAhead[_Wanted, Batch] = ReadAhead(1)
        self._wanted: _Wanted | None = None
        self._following: _Wanted | None = None

    def pieces(self, epoch: int, start: int, stop: int) -> Iterator[Batch]:
        size, wanted = stop - start, self._wanted
        if not (wanted and wanted.has(epoch, start, size)):
            is_next = self._following and self._following.has(epoch, start, size)
            wanted = self._wanted = self._following if is_next else self._plan(epoch, start, size)
            assert wanted is not None
            self._following = self._plan(epoch, wanted.starts[-1] + self._stride, size)
        batch = self._ahead.get(wanted, self._following, self._load)
        first = wanted.starts.index(start) * size
        if len(wanted.starts) > 1:
            batch = self._table.pick(batch, slice(first, first + size))
        yield batch

    def _plan(self, epoch: int, start: int, size: int) -> _Wanted | None:
        """Choose the batches to read with the one at `start`. None if that lies past the end."""
        table = self._table
        if (size := min(size, table.rows - start)) <= 0:
            return None
        if self._geometry and (self._order is None or self._order[0] != epoch):
            self._order = epoch, EpochOrder(self._geometry, self._seed, epoch)
        starts, rows, held = range(start, table.rows - size + 1, self._stride), list[int](), 0
        for first in starts if isinstance(table, FrameTable) else starts[:1]:
            own = np.arange(first, first + size)
            own = self._order[1].rows_at(first, first + size) if self._order else own
            held += int(table.bytes_at(own).sum()) if isinstance(table, FrameTable) else 0
            if rows and held > self._budget:
                break
            rows += own.tolist()
            if held > _WORTH_A_LOAD_BYTES * len(rows) // size:
                break
        return _Wanted(epoch, starts[: len(rows) // size], tuple(rows))

    def _load(self, wanted: _Wanted) -> Batch:
        return self._table.take(np.array(wanted.rows))

    def close(self) -> None:
        self._ahead.close()


Feed = InOrder | Shuffled | Picked

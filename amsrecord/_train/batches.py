"""The batches of every epoch as a function of the position, and the cursor that tracks it."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from amsrecord._base import checks
from amsrecord._base.checks import Batch
from amsrecord._base.memory import check_fits
from amsrecord._dataset.dataset import Dataset, require_labels, table_of
from amsrecord._dataset.table import Table
from amsrecord._hdf5.values import cast
from amsrecord._schema import names
from amsrecord._stats.fieldstats import check_applies
from amsrecord._stats.stats import Stats
from amsrecord._train import state as saved
from amsrecord._train.feeds import Feed, InOrder, Picked, Shuffled
from amsrecord._train.order import Geometry
from amsrecord._train.shard import Shard
from amsrecord.errors import ArgumentError, ArgumentTypeError


class Interrupted(NamedTuple):
    """An epoch that began before the data grew or was compressed, and ends as it would have."""

    epoch: int
    table: Table
    identity: Mapping[str, str]


class Batches:
    """Makes a `Loader`'s batches from any position: an epoch, and the rows consumed in it."""

    interrupted: Interrupted | None = None

    def __init__(
        self,
        data: Dataset,
        batch_size: int,
        shuffle: bool,
        seed: int,
        shard: Any,
        remainder: str | None,
        repeat: bool,
        dtype: Any,
        normalize: Stats | None,
        buffer_bytes: int,
    ):
        self.table = table_of(data)
        require_labels(data, "a Loader")
        self._batch_size = checks.integer("batch_size", batch_size, 1)
        self._shuffle = checks.flag("shuffle", shuffle)
        self._seed = checks.integer("seed", seed, 0, 2**64 - 1)
        self.shard = Shard(shard)
        self._remainder_given = remainder
        self.repeat = checks.flag("repeat", repeat)
        checks.choice("remainder", remainder, (None, "keep", "drop", "pad"))
        self._dtype = checks.float_dtype(dtype)
        self._stats = normalize
        self._buffer_bytes = checks.integer("buffer_bytes", buffer_bytes, 1)
        self._extras = {name for name, field in self.table.fields.items() if field.is_extra}
        self._check(remainder)
        self.find_shard()

    def find_shard(self) -> None:
        """Look up this process's rank and the number of ranks again, since they may be set late."""
        self._rank, self._size = self.shard()
        self.global_size = self._batch_size * self._size
        self._remainder = self._remainder_given or ("keep" if self._size == 1 else "drop")
        if not self.repeat and self._remainder == "drop" and self.table.rows < self.global_size:
            most = self.table.rows // self._size
            raise ArgumentError(
                f"{self.table.rows:,} rows are fewer than one global batch of "
                f"{self.global_size:,}, so an epoch would have no batch: pass remainder='pad'"
                + f", or batch_size={most} or less"
                * bool(most)
            )

    def _check(self, remainder: str | None) -> None:
        table = self.table
        what, advice = f"a batch of {self._batch_size:,} rows", "use a smaller batch_size"
        index_bytes = 32 * self._shuffle  # a feed has several numbers for each place in a batch
        check_fits(self._batch_size * (table.row_bytes + index_bytes), what, advice)
        if self.repeat and remainder:
            raise ArgumentError("with repeat=True every batch is full: leave out remainder=")
        if not table.rows:
            raise ArgumentError("the Dataset has no rows to make a batch of: check the selection")
        if remainder == "pad" and names.MASK in table.fields:
            raise ArgumentError("remainder='pad' adds a field 'mask', but the data has its own")
        if self._stats is not None:
            if not isinstance(self._stats, Stats):
                raise ArgumentTypeError(f"normalize must be data.stats(), not {self._stats!r}")
            for name, field in table.fields_with_any_units.items():
                if name in self._stats:
                    check_applies(self._stats[name], field)
            self._normalized(table.empty(0), self._stats)

    def interrupted_in(self, epoch: int) -> Interrupted | None:
        return self.interrupted if self.interrupted and self.interrupted.epoch == epoch else None

    def table_in(self, epoch: int) -> Table:
        return old.table if (old := self.interrupted_in(epoch)) else self.table

    def count(self, epoch: int) -> int:
        """The number of this rank's batches in a whole epoch."""
        if self.repeat:
            raise ArgumentTypeError("with repeat=True the Loader is endless, and has no length")
        self.find_shard()
        full, rest = divmod(self.table_in(epoch).rows, self.global_size)
        last = {"drop": False, "pad": rest > 0, "keep": rest > self._rank * self._batch_size}
        return full + last[self._remainder]

    @functools.cached_property
    def _identity(self) -> dict[str, str]:
        return saved.identify(self.table)

    def _by_chunk(self, table: Table) -> Geometry | None:
        """The geometry that shuffles a table's compressed chunks whole, if it has one."""
        if not self._shuffle or (chunks := table.shuffled_chunks) is None:
            return None
        return Geometry.of_chunks(chunks, self.global_size, table.row_bytes, self._buffer_bytes)

    def _settings(self) -> dict[str, Any]:
        self.find_shard()
        return {
            "seed": self._seed,
            "shuffle": self._shuffle,
            "repeat": self.repeat,
            "global_batch_size": self.global_size,
            "buffer_bytes": self._buffer_bytes if self._shuffle else None,
        }

    def state(self, epoch: int, consumed: int) -> dict[str, Any]:
        identity = self._identity | saved.describe_chunks(self._by_chunk(self.table))
        identity = dict(old.identity) if (old := self.interrupted_in(epoch)) else identity
        position = {"version": saved.VERSION, "epoch": epoch, "rows_consumed": consumed}
        return {**position, **self._settings(), **identity}

    def load(self, state: Mapping[str, Any]) -> tuple[int, int]:
        """Check a saved state and return its position. An epoch yet to begin takes all rows."""
        epoch, consumed, table = saved.position(
            state, self._settings() | self._identity, self.table
        )
        is_same_order = not consumed or saved.has_same_chunks(state, self._by_chunk(table))
        self.interrupted = None
        if consumed and not (table is self.table and is_same_order):
            identity = {key: state[key] for key in (*self._identity, saved.CHUNKS) if key in state}
            self.interrupted = Interrupted(epoch, table, identity)
        return epoch, consumed

    def after(self, epoch: int, consumed: int, batches: int) -> tuple[int, int]:
        consumed += batches * self.global_size
        if self.repeat:
            return self._in_stream(epoch, consumed)
        return epoch, min(consumed, self.table_in(epoch).rows)

    def _in_stream(self, epoch: int, place: int) -> tuple[int, int]:
        """The position `place` rows after the start of `epoch`, perhaps in a later epoch."""
        if place < (rows := self.table_in(epoch).rows):
            return epoch, place
        return divmod((epoch + 1) * self.table.rows + place - rows, self.table.rows)

    def from_position(
        self, epoch: int, consumed: int, worker: int = 0, workers: int = 1
    ) -> Generator[Batch, None, None]:
        """Yield every `workers`-th batch from a position on, starting with number `worker`."""
        self.find_shard()
        table, size = self.table_in(epoch), self.global_size
        lanes = range(self._rank * self._batch_size, (self._rank + 1) * self._batch_size)
        old = self.interrupted_in(epoch)
        feed = later = self._feed(old, epoch * table.rows + consumed, lanes, workers)
        if self.repeat and old:
            start = (epoch + 1) * self.table.rows + consumed - table.rows
            later = self._feed(None, start, lanes, workers)

        def feed_in(number: int) -> Feed:
            return feed if number == epoch else later

        first = consumed + worker * size
        try:
            if self.repeat:
                for start in itertools.count(first, workers * size):
                    if self._shuffle:
                        batch = self._across_epochs(feed_in, epoch, start + lanes.start, len(lanes))
                    else:  # Caffe deals the rows one by one
                        whole = self._across_epochs(feed_in, epoch, start, size)
                        batch = table.pick(whole, slice(self._rank, None, self._size))
                    yield self._finish(batch)
            elif consumed < table.rows:
                for start in range(first, self.count(epoch) * size, workers * size):
                    stop = min(start + lanes.stop, table.rows)
                    yield self._finish(self._within(feed, epoch, start + lanes.start, stop))
        finally:
            feed.close()
            later.close()

    def _feed(self, old: Interrupted | None, start: int, lanes: range, workers: int) -> Feed:
        """Choose an epoch's feed. `start` is where a batch begins, counted over all epochs."""
        table, size = old.table if old else self.table, self.global_size
        if table.is_ragged and not self._shuffle:
            return Picked(table, None, self._seed, workers * size, self._buffer_bytes)
        if not self._shuffle:
            return InOrder(table, self._buffer_bytes, read_ahead=self.repeat or self._size == 1)
        sizes = table.rows, size, table.row_bytes, self._buffer_bytes
        geometry, is_picked = Geometry.of(*sizes), table.has_large_rows
        patches = min(part.file.rows_together for part in table.parts)
        if patches > 1 and (by_snapshot := Geometry.of_patches(*sizes, patches)):
            # A rank that has less than a stream would read the others' patches too.
            geometry, is_picked = by_snapshot, 2 * len(lanes) < size // (len(by_snapshot.edges) - 1)
        if (old is None or saved.CHUNKS in old.identity) and (by_chunk := self._by_chunk(table)):
            geometry, is_picked = by_chunk, table.has_large_rows
        if is_picked:
            return Picked(table, geometry, self._seed, workers * size, self._buffer_bytes)
        shift = start % size if self.repeat else 0  # set_epoch may have put it in mid-batch
        own = range(lanes.start + shift, lanes.stop + shift)
        return Shuffled(table, geometry, self._seed, own, self.repeat)

    def _across_epochs(
        self, feed_in: Callable[[int], Feed], epoch: int, place: int, rows: int
    ) -> Batch:
        parts: list[Batch] = []
        while rows:
            epoch, place = self._in_stream(epoch, place)
            count = min(rows, self.table_in(epoch).rows - place)
            parts += feed_in(epoch).pieces(epoch, place, place + count)
            place, rows = place + count, rows - count
        return self.table.join(parts)

    def _within(self, feed: Feed, epoch: int, start: int, stop: int) -> Batch:
        pieces = list(feed.pieces(epoch, start, stop)) if start < stop else []
        if self._remainder != "pad":
            return self.table.join(pieces)
        real = max(0, stop - start)
        if real < self._batch_size:  # pad with a real row, which any model accepts
            pieces.append(self.table_in(epoch).take(np.zeros(self._batch_size - real, np.int64)))
        return {**self.table.join(pieces), names.MASK: np.arange(self._batch_size) < real}

    def _finish(self, batch: Batch) -> Batch:
        if self._stats is not None:
            batch = self._normalized(batch, self._stats)
        if self._dtype is not None:
            for name, values in batch.items():
                if values.dtype.kind == "f" and name not in self._extras:
                    batch[name] = cast(values, self._dtype, f"the field {name!r}")
        return batch

    def _normalized(self, batch: Batch, stats: Stats) -> Batch:
        """Normalise a batch. Extras stay as they are, even if the statistics know of them."""
        return batch | stats.normalize({k: v for k, v in batch.items() if k not in self._extras})


class Cursor:
    """A Loader's position, which follows the batches that it yields."""

    def __init__(self, batches: Batches):
        self.batches = batches
        self.epoch = self.consumed = self.moves = 0
        self.resuming = False  # moved here, and has not yielded since
        self.on_move: Callable[[Cursor], None] | None = None

    def move_to(self, epoch: int, consumed: int) -> None:
        self.epoch, self.consumed, self.resuming = epoch, consumed, True
        self.moves += 1  # so an older iterator no longer updates the position
        if self.on_move:
            self.on_move(self)

    def next_start(self) -> tuple[int, int]:
        left_early = self.consumed and not (self.resuming or self.batches.repeat)
        return (self.epoch + 1, 0) if left_early else (self.epoch, self.consumed)

    def follow(self, epoch: int, consumed: int, move: int) -> Iterator[Batch]:
        with contextlib.closing(self.batches.from_position(epoch, consumed)) as batches:
            for count, batch in enumerate(batches, 1):
                if move == self.moves:
                    self.epoch, self.consumed = self.batches.after(epoch, consumed, count)
                    self.resuming = False
                yield batch
        if move == self.moves:
            self.epoch, self.consumed, self.resuming = epoch + 1, 0, False

"""The Loader: its options, its position, and how rows become batches."""

import functools
import itertools
from collections.abc import Generator, Iterator, Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from amsrecord import _checks
from amsrecord._format import names
from amsrecord._hdf5.values import check_fits, convert
from amsrecord._read.dataset import Dataset, require_labels, table_of
from amsrecord._read.stats import Stats
from amsrecord._read.table import Batch
from amsrecord._train import shard as sharding
from amsrecord._train import state as saved
from amsrecord._train.feeds import InOrder, Shuffled
from amsrecord._train.order import Geometry
from amsrecord.errors import ArgumentError, ArgumentTypeError, warn


class Loader:
    """Batches of a Dataset, in bounded memory. One pass is one epoch. See docs/training.md.

    Args:
        batch_size: Rows in a batch of this rank.
        shuffle: A new order in each epoch, the same on every rank for one `seed`.
        shard: (rank, size), a communicator, or "auto". By default this process gets all rows.
        remainder: The last, short batch: "keep" (the default on one rank), "drop" (the default
            on several), or "pad" it and add a `mask` field.
        repeat: An endless stream of full batches, as in Caffe.
        dtype: For the floating-point fields.
        normalize: Statistics by which to normalise each batch.
        buffer_bytes: The rows that are shuffled at a time, by all ranks together.
    """

    def __init__(
        self,
        data: Dataset,
        batch_size: int,
        *,
        shuffle: bool = False,
        seed: int = 0,
        shard: Any = None,
        remainder: Literal["keep", "drop", "pad"] | None = None,
        repeat: bool = False,
        dtype: DTypeLike | None = None,
        normalize: Stats | None = None,
        buffer_bytes: int = 64 * 2**20,
    ):
        self._table = table_of(data)
        require_labels(data, "a Loader")
        self._batch_size = _checks.integer("batch_size", batch_size, 1)
        self._shuffle = _checks.flag("shuffle", shuffle)
        self._seed = _checks.integer("seed", seed, 0, 2**64 - 1)
        self._rank, self._size = sharding.resolve(shard)
        self._global = self._batch_size * self._size
        self._repeat = _checks.flag("repeat", repeat)
        _checks.choice("remainder", remainder, (None, "keep", "drop", "pad"))
        self._remainder = remainder or ("keep" if self._size == 1 else "drop")
        self._dtype = None if dtype is None else _checks.dtype(dtype)
        self._stats = normalize
        self._buffer_bytes = _checks.integer("buffer_bytes", buffer_bytes, 1)
        self._check(remainder)
        self._epoch = self._consumed = 0
        self._resuming = False
        self._passes = 0

    def _check(self, remainder: str | None) -> None:
        table = self._table
        check_fits(self._batch_size * table.row_bytes, f"a batch of {self._batch_size:,} rows")
        if self._repeat and remainder:
            raise ArgumentError("with repeat=True every batch is full: leave out remainder=")
        if self._repeat and not table.rows:
            raise ArgumentError("the Dataset has no rows to repeat")
        if remainder == "pad" and names.MASK in table.fields:
            raise ArgumentError("remainder='pad' adds a field 'mask', but the data has its own")
        if self._dtype is not None and self._dtype.kind != "f":
            raise ArgumentError(f"dtype is for the floating-point fields, so not {self._dtype}")
        if self._stats is not None:
            if not isinstance(self._stats, Stats):
                raise ArgumentTypeError(f"normalize must be data.stats(), not {self._stats!r}")
            self._stats.normalize(table.empty(0))
            for name, field in table.fields.items():
                known = self._stats[name].names if name in self._stats else field.names
                if known != field.names:
                    raise ArgumentError(
                        f"the statistics are of the columns {_checks.listing(known)}, but the "
                        f"data has {_checks.listing(field.names)}: compute them on the same columns"
                    )
        if not table.rows:
            warn("the Dataset has no rows, so an epoch has no batch: check the selection")
        elif not self._repeat and self._remainder == "drop" and table.rows < self._global:
            warn(
                f"{table.rows:,} rows are fewer than one global batch of {self._global:,}, so an "
                "epoch has no batch: use a smaller batch_size, or remainder='pad'"
            )

    def __len__(self) -> int:
        """This rank's batches in a whole epoch."""
        if self._repeat:
            raise ArgumentTypeError("with repeat=True the Loader is endless, and has no length")
        full, rest = divmod(self._table.rows, self._global)
        last = {"drop": False, "pad": rest > 0, "keep": rest > self._rank * self._batch_size}
        return full + last[self._remainder]

    @property
    def epoch(self) -> int:
        """The epoch under way, or between passes the next one."""
        return self._epoch

    def set_epoch(self, epoch: int) -> None:
        """Start this epoch with the next pass. A state just loaded for it keeps its place."""
        epoch = _checks.integer("epoch", epoch)
        if not (self._resuming and epoch == self._epoch):
            self._move_to(epoch, 0)

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch that was yielded. It is the same on every rank."""
        return self._state(self._epoch, self._consumed)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a saved position, on any number of ranks with the same global batch size."""
        self._move_to(*saved.position(state, self._settings, self._table.rows))

    def _state(self, epoch: int, consumed: int) -> dict[str, Any]:
        return {
            "version": saved.VERSION,
            "epoch": epoch,
            "rows_consumed": consumed,
            **self._settings,
        }

    def _move_to(self, epoch: int, consumed: int) -> None:
        self._epoch, self._consumed, self._resuming = epoch, consumed, True
        self._passes += 1  # a loop that is still running no longer counts

    @functools.cached_property
    def _settings(self) -> dict[str, Any]:
        return {
            "seed": self._seed,
            "shuffle": self._shuffle,
            "repeat": self._repeat,
            "global_batch_size": self._global,
            "buffer_bytes": self._buffer_bytes if self._shuffle else None,
            "fingerprint": saved.fingerprint(self._table),
        }

    def __iter__(self) -> Iterator[Any]:
        """A pass that was left early counts as an epoch; an endless stream goes on."""
        self._move_to(*self._next_start())
        return self._tracked(self._epoch, self._consumed, self._passes)

    def _next_start(self) -> tuple[int, int]:
        left_early = self._consumed and not (self._resuming or self._repeat)
        return (self._epoch + 1, 0) if left_early else (self._epoch, self._consumed)

    def _tracked(self, epoch: int, consumed: int, number: int) -> Iterator[Any]:
        batches = self._batches(epoch, consumed)
        try:
            for count, batch in enumerate(batches, 1):
                if number == self._passes:
                    self._epoch, self._consumed = self._after(epoch, consumed, count)
                    self._resuming = False
                yield batch
        finally:
            batches.close()
        if number == self._passes:
            self._epoch, self._consumed, self._resuming = epoch + 1, 0, False

    def _after(self, epoch: int, consumed: int, batches: int) -> tuple[int, int]:
        rows, consumed = self._table.rows, consumed + batches * self._global
        return (
            divmod(epoch * rows + consumed, rows) if self._repeat else (epoch, min(consumed, rows))
        )

    def _batches(
        self, epoch: int, consumed: int, worker: int = 0, workers: int = 1
    ) -> Generator[Any, None, None]:
        """Every `workers`-th batch from a position on."""
        table, size = self._table, self._global
        lanes = range(self._rank * self._batch_size, (self._rank + 1) * self._batch_size)
        dealt = self._repeat and not self._shuffle  # Caffe deals the rows one by one
        feed: InOrder | Shuffled
        if self._shuffle:
            geometry = Geometry.of(table.rows, size, table.row_bytes, self._buffer_bytes)
            # Lanes count from the position, which set_epoch may have put in mid-batch.
            shift = (epoch * table.rows + consumed) % size if self._repeat else 0
            own = range(lanes.start + shift, lanes.stop + shift)
            feed = Shuffled(table, geometry, self._seed, own, self._repeat)
        else:
            feed = InOrder(table, self._buffer_bytes, read_ahead=dealt or self._size == 1)
        first = consumed + worker * size
        try:
            if self._repeat:
                for start in itertools.count(epoch * table.rows + first, workers * size):
                    if dealt:
                        whole = self._across_epochs(feed, start, start + size)
                        batch = {k: v[self._rank :: self._size].copy() for k, v in whole.items()}
                    else:
                        batch = self._across_epochs(feed, start + lanes.start, start + lanes.stop)
                    yield self._finish(batch)
            elif consumed < table.rows:
                for start in range(first, len(self) * size, workers * size):
                    stop = min(start + lanes.stop, table.rows)
                    yield self._finish(self._within(feed, epoch, start + lanes.start, stop))
        finally:
            feed.close()

    def _across_epochs(self, feed: InOrder | Shuffled, start: int, stop: int) -> Batch:
        parts: list[Batch] = []
        rows = self._table.rows
        while start < stop:
            epoch, place = divmod(start, rows)
            count = min(stop - start, rows - place)
            parts += feed.pieces(epoch, place, place + count)
            start += count
        return _join(parts)

    def _within(self, feed: InOrder | Shuffled, epoch: int, start: int, stop: int) -> Batch:
        pieces = list(feed.pieces(epoch, start, stop)) if start < stop else []
        if self._remainder != "pad":
            return _join(pieces)
        real = max(0, stop - start)
        if real < self._batch_size:  # with a real row, which a model can surely take
            pieces.append(self._table.take(np.zeros(self._batch_size - real, np.int64)))
        return {**_join(pieces), names.MASK: np.arange(self._batch_size) < real}

    def _finish(self, batch: Batch) -> Any:
        if self._stats is not None:
            batch = self._stats.normalize(batch)
        if self._dtype is not None:
            for name, values in batch.items():
                if values.dtype.kind == "f":
                    batch[name] = convert(values, self._dtype, f"the field {name!r}")
        return batch


def _join(pieces: list[Batch]) -> Batch:
    if len(pieces) == 1:
        return pieces[0]
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}

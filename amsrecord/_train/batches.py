"""The batches of every epoch, as a function of the position. Nothing here keeps one."""

import functools
import itertools
from collections.abc import Generator
from typing import Any

import numpy as np

from amsrecord import _checks
from amsrecord._checks import listing
from amsrecord._format import names
from amsrecord._hdf5.values import cast, check_fits
from amsrecord._read.dataset import Dataset, require_labels, table_of
from amsrecord._read.stats import Stats
from amsrecord._read.table import Batch
from amsrecord._train.feeds import Feed, InOrder, Picked, Shuffled
from amsrecord._train.order import Geometry
from amsrecord._train.shard import Shard
from amsrecord._train.state import fingerprint
from amsrecord.errors import ArgumentError, ArgumentTypeError, warn


class Batches:
    """It takes the arguments of `Loader`. A position is an epoch, and the rows consumed in it."""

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
        self._batch_size = _checks.integer("batch_size", batch_size, 1)
        self._shuffle = _checks.flag("shuffle", shuffle)
        self._seed = _checks.integer("seed", seed, 0, 2**64 - 1)
        self._shard = Shard(shard)
        self._remainder_given = remainder
        self.find_shard()
        self.repeat = _checks.flag("repeat", repeat)
        _checks.choice("remainder", remainder, (None, "keep", "drop", "pad"))
        self._dtype = None if dtype is None else _checks.dtype(dtype)
        self._stats = normalize
        self._buffer_bytes = _checks.integer("buffer_bytes", buffer_bytes, 1)
        self._extras = {name for name, field in self.table.fields.items() if field.is_extra}
        self._check(remainder)

    def find_shard(self) -> None:
        """For the start of whatever depends on it."""
        self._rank, self._size = self._shard()
        self.global_size = self._batch_size * self._size
        self._remainder = self._remainder_given or ("keep" if self._size == 1 else "drop")

    def _check(self, remainder: str | None) -> None:
        table = self.table
        check_fits(self._batch_size * table.row_bytes, f"a batch of {self._batch_size:,} rows")
        if self.repeat and remainder:
            raise ArgumentError("with repeat=True every batch is full: leave out remainder=")
        if self.repeat and not table.rows:
            raise ArgumentError("the Dataset has no rows to repeat")
        if remainder == "pad" and names.MASK in table.fields:
            raise ArgumentError("remainder='pad' adds a field 'mask', but the data has its own")
        if self._dtype is not None and self._dtype.kind != "f":
            raise ArgumentError(f"dtype is for the floating-point fields, so not {self._dtype}")
        if self._stats is not None:
            if not isinstance(self._stats, Stats):
                raise ArgumentTypeError(f"normalize must be data.stats(), not {self._stats!r}")
            self._normalized(table.empty(0), self._stats)
            for name, field in table.fields.items():
                known = self._stats[name].names if name in self._stats else field.columns
                if known != field.columns:
                    raise ArgumentError(
                        f"the statistics are of the columns {listing(known)}, but the "
                        f"data has {listing(field.columns)}: compute them on the same columns"
                    )
        if not table.rows:
            warn("the Dataset has no rows, so an epoch has no batch: check the selection")
        elif not self.repeat and self._remainder == "drop" and table.rows < self.global_size:
            warn(
                f"{table.rows:,} rows are fewer than one global batch of {self.global_size:,}, so "
                "an epoch has no batch: use a smaller batch_size, or remainder='pad'"
            )

    def __len__(self) -> int:
        """This rank's batches in a whole epoch."""
        if self.repeat:
            raise ArgumentTypeError("with repeat=True the Loader is endless, and has no length")
        self.find_shard()
        full, rest = divmod(self.table.rows, self.global_size)
        last = {"drop": False, "pad": rest > 0, "keep": rest > self._rank * self._batch_size}
        return full + last[self._remainder]

    @functools.cached_property
    def _fingerprint(self) -> str:
        return fingerprint(self.table)

    @property
    def settings(self) -> dict[str, Any]:
        self.find_shard()
        return {
            "seed": self._seed,
            "shuffle": self._shuffle,
            "repeat": self.repeat,
            "global_batch_size": self.global_size,
            "buffer_bytes": self._buffer_bytes if self._shuffle else None,
            "fingerprint": self._fingerprint,
        }

    def after(self, epoch: int, consumed: int, batches: int) -> tuple[int, int]:
        rows, consumed = self.table.rows, consumed + batches * self.global_size
        return (
            divmod(epoch * rows + consumed, rows) if self.repeat else (epoch, min(consumed, rows))
        )

    def from_position(
        self, epoch: int, consumed: int, worker: int = 0, workers: int = 1
    ) -> Generator[Batch, None, None]:
        """Every `workers`-th batch from a position on."""
        self.find_shard()
        table, size = self.table, self.global_size
        lanes = range(self._rank * self._batch_size, (self._rank + 1) * self._batch_size)
        dealt = self.repeat and not self._shuffle  # Caffe deals the rows one by one
        feed: Feed
        if self._shuffle:
            geometry = Geometry.of(table.rows, size, table.row_bytes, self._buffer_bytes)
            # Lanes count from the position, which set_epoch may have put in mid-batch.
            shift = (epoch * table.rows + consumed) % size if self.repeat else 0
            own = range(lanes.start + shift, lanes.stop + shift)
            if table.has_large_rows:
                feed = Picked(table, geometry, self._seed, workers * size)
            else:
                feed = Shuffled(table, geometry, self._seed, own, self.repeat)
        else:
            feed = InOrder(table, self._buffer_bytes, read_ahead=dealt or self._size == 1)
        first = consumed + worker * size
        try:
            if self.repeat:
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

    def _across_epochs(self, feed: Feed, start: int, stop: int) -> Batch:
        parts: list[Batch] = []
        rows = self.table.rows
        while start < stop:
            epoch, place = divmod(start, rows)
            count = min(stop - start, rows - place)
            parts += feed.pieces(epoch, place, place + count)
            start += count
        return _join(parts)

    def _within(self, feed: Feed, epoch: int, start: int, stop: int) -> Batch:
        pieces = list(feed.pieces(epoch, start, stop)) if start < stop else []
        if self._remainder != "pad":
            return _join(pieces)
        real = max(0, stop - start)
        if real < self._batch_size:  # with a real row, which a model can surely take
            pieces.append(self.table.take(np.zeros(self._batch_size - real, np.int64)))
        return {**_join(pieces), names.MASK: np.arange(self._batch_size) < real}

    def _finish(self, batch: Batch) -> Batch:
        if self._stats is not None:
            batch = self._normalized(batch, self._stats)
        if self._dtype is not None:
            for name, values in batch.items():
                if values.dtype.kind == "f" and name not in self._extras:
                    batch[name] = cast(values, self._dtype, f"the field {name!r}")
        return batch

    def _normalized(self, batch: Batch, stats: Stats) -> Batch:
        """Extras stay as they are, whether or not the statistics know of them."""
        return batch | stats.normalize({k: v for k, v in batch.items() if k not in self._extras})


def _join(pieces: list[Batch]) -> Batch:
    if len(pieces) == 1:
        return pieces[0]
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}

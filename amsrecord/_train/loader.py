"""The Loader."""

import os
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from numpy.typing import DTypeLike

from amsrecord._base import checks
from amsrecord._dataset.dataset import Dataset
from amsrecord._stats.stats import Stats
from amsrecord._train.batches import Batches, Cursor
from amsrecord._train.shard import count_workers
from amsrecord.errors import ArgumentError


class Loader:
    """Batches of a Dataset, in bounded memory. One pass is one epoch.

    Args:
        data: The rows.
        batch_size: Rows in a batch of this rank.
        shuffle: Whether each epoch has a new, random order.
        seed: Fixes those orders. Give every rank the same.
        shard: (rank, size), a communicator, or "auto". It is needed where there are several ranks.
        remainder: The last, short batch: "keep" (the default on one rank), "drop" (the default
            on several), or "pad" it and add a `mask` field.
        repeat: An endless stream of full batches, as in Caffe.
        dtype: The type to which floating-point fields are converted.
        normalize: Statistics by which to normalise each batch.
        buffer_bytes: The size of the rows that are shuffled at a time, by all ranks together.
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
        options = (shuffle, seed, shard, remainder, repeat, dtype, normalize, buffer_bytes)
        self._cursor = Cursor(Batches(data, batch_size, *options))
        self._maker = os.getpid() if shuffle and not repeat else None  # where epochs differ

    def __len__(self) -> int:
        """The number of this rank's batches in the whole of `epoch`."""
        return self._cursor.batches.count(self.epoch)

    @property
    def epoch(self) -> int:
        """The epoch under way, or between passes the next one."""
        return self._cursor.epoch

    def set_epoch(self, epoch: int) -> None:
        """Start this epoch with the next pass. A state just loaded for it keeps its place."""
        cursor, epoch = self._cursor, checks.integer("epoch", epoch)
        if not (cursor.resuming and epoch == cursor.epoch):
            cursor.batches.interrupted = None
            cursor.move_to(epoch, 0)

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch that was yielded. It is the same on every rank."""
        return self._cursor.batches.state(self._cursor.epoch, self._cursor.consumed)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a saved position, on any number of ranks with the same global batch size.

        If the data has grown since, the interrupted epoch ends on the rows that it began with.
        """
        self._cursor.move_to(*self._cursor.batches.load(state))

    def __iter__(self) -> Iterator[Any]:
        """Start the next epoch, even if the last was left early. An endless stream goes on."""
        self._cursor.batches.shard.refuse_if_in_workers()
        if count_workers() and self._maker not in (None, os.getpid()) and not self._cursor.moves:
            raise ArgumentError(
                "a DataLoader's worker has a copy of this Loader, so every epoch would have the "
                "first one's order: use amsrecord.torch.Loader, or call set_epoch before each pass"
            )
        self._cursor.move_to(*self._cursor.next_start())
        return self._cursor.follow(self._cursor.epoch, self._cursor.consumed, self._cursor.moves)


def cursor_of(loader: Loader) -> Cursor:
    """The position of a Loader, for `amsrecord.torch`."""
    return loader._cursor

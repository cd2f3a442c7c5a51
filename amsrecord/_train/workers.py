"""Which pass a DataLoader's workers are in. Only `amsrecord.torch` imports this."""

import os
import weakref
from collections.abc import Iterator
from typing import Any

import torch

from amsrecord._base.checks import Batch
from amsrecord._train.batches import Batches, Cursor
from amsrecord.errors import ArgumentError

_MOST_WORKERS = 256
_ORIGIN = slice(0, 4)  # passes begun, epoch, rows consumed, and all rows of an interrupted epoch
_RESUMED = 4  # whether a state has been loaded since the last `set_epoch`
_BEGUN = slice(5, None)  # passes, by worker

_all: "weakref.WeakSet[Workers]" = weakref.WeakSet()


class Workers:
    """Tracks the passes of a DataLoader's workers, in shared memory.

    Workers are copies of the Loader, and may or may not outlive an epoch. So they share with it a
    count of the passes that each has begun, and the position at a given count.

    A copy that is no worker's, such as another rank's, must not share those counters. So it makes
    its own before it uses them or hands them on, from their values when it was copied.
    """

    def __init__(self) -> None:
        self._values = [0] * (_BEGUN.start + _MOST_WORKERS)
        self._shared: torch.Tensor | None = None
        self._owner: int | None = None  # the process that made `_shared` for this object
        _all.add(self)
        self._loaded = False  # in a worker: whether torchdata has loaded its state
        self.position: tuple[int, int] | None = None  # in a worker: where it would resume

    @property
    def _counters(self) -> torch.Tensor:
        if self._owner != os.getpid() and torch.utils.data.get_worker_info() is None:
            self._shared = torch.tensor(self._values, dtype=torch.int64, device="cpu")
            self._shared.share_memory_()  # type: ignore[no-untyped-call]
            self._owner = os.getpid()
        if self._shared is None or not self._shared.is_shared():  # type: ignore[no-untyped-call]
            raise ArgumentError(
                "this Loader was made or unpickled inside a DataLoader's worker, so it cannot tell "
                "the epoch: make it in the main process, and give it to the DataLoader"
            )
        return self._shared

    @property
    def _origin(self) -> torch.Tensor:
        return self._counters[_ORIGIN]

    @property
    def _begun(self) -> torch.Tensor:
        return self._counters[_BEGUN]

    @property
    def resumed(self) -> bool:
        return bool(self._counters[_RESUMED])

    @resumed.setter
    def resumed(self, value: bool) -> None:
        self._counters[_RESUMED] = int(value)

    def prepare_copy(self) -> None:
        if torch.utils.data.get_worker_info() is None:
            self._values = self._counters.tolist()

    def __getstate__(self) -> dict[str, Any]:
        self.prepare_copy()
        return {**vars(self), "_owner": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        _all.add(self)

    def moved(self, cursor: Cursor) -> None:
        if torch.utils.data.get_worker_info() is None:
            self._set_origin(cursor, int(self._begun.max()), *cursor.next_start())
        else:
            self._loaded = True

    def _set_origin(self, cursor: Cursor, begun: int, epoch: int, consumed: int) -> None:
        rows = old.table.rows if (old := cursor.batches.interrupted_in(epoch)) else 0
        self._origin[:] = torch.tensor([begun, epoch, consumed, rows])

    def _follow_growth(self, batches: Batches) -> None:
        """Drop an interrupted epoch if the Loader has. Raise if this worker never learnt of one.

        A persistent worker does not see a state that was loaded after it started.
        """
        _, epoch, _, rows = self._origin.tolist()
        if not rows:
            batches.interrupted = None
        elif not batches.interrupted_in(epoch) or batches.table_in(epoch).rows != rows:
            raise ArgumentError(
                "the state is from before the data grew or was compressed, and these persistent "
                "workers started before it was loaded: make a new DataLoader after "
                "load_state_dict()"
            )

    @property
    def passes(self) -> int:
        """The number of passes that workers have begun since the Loader last knew the position."""
        return int(self._begun.max() - self._origin[0])

    @property
    def last_start(self) -> tuple[int, int]:
        return self._start_of(int(self._begun.max()) - 1)

    def _start_of(self, begun: int) -> tuple[int, int]:
        origin, epoch, consumed, _ = self._origin.tolist()
        return (epoch, consumed) if begun <= origin else (epoch + begun - origin, 0)

    def begin(self, cursor: Cursor, worker: int, workers: int) -> Iterator[Batch]:
        """Start one worker's next pass, and return an iterator over its batches."""
        if workers > _MOST_WORKERS:
            raise ArgumentError(f"num_workers must be at most {_MOST_WORKERS}")
        begun = int(self._begun[worker])
        start = (cursor.epoch, cursor.consumed) if self._loaded else self._start_of(begun)
        if self._loaded:  # all workers write the same, for the passes that follow
            self._set_origin(cursor, begun, cursor.epoch, 0)
        loaded, self._loaded, self.position = self._loaded, False, start
        self._begun[worker] = begun + 1
        if worker == 0:  # a later DataLoader may have more workers
            self._begun[workers:] = begun + 1

        def follow() -> Iterator[Batch]:
            if not loaded:  # torch reports a worker's error only if it is raised while iterating
                self._follow_growth(cursor.batches)
            for count, batch in enumerate(cursor.batches.from_position(*start, worker, workers), 1):
                self.position = cursor.batches.after(*start, count * workers)
                yield batch

        return follow()


def _prepare_fork() -> None:
    for workers in list(_all):
        workers.prepare_copy()


os.register_at_fork(before=_prepare_fork)

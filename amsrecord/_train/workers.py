"""Which pass a DataLoader's workers are in. Only `amsrecord.torch` imports this."""

from collections.abc import Iterator

import torch

from amsrecord._read.table import Batch
from amsrecord._train.batches import Batches
from amsrecord._train.loader import Cursor
from amsrecord.errors import ArgumentError

_MOST_WORKERS = 256


class Workers:
    """Workers are copies of the Loader, and may or may not outlive an epoch.

    So they share with it a count of the passes that each has begun, and the position at a given
    count. The rest of this object is each process's own.
    """

    def __init__(self) -> None:
        self._begun = _shared(_MOST_WORKERS)
        self._origin = _shared(
            4
        )  # passes begun, epoch, rows consumed, and of an interrupted one all
        self._loaded = False  # in a worker: its own state was, as torchdata does it
        self.position: tuple[int, int] | None = None  # in a worker: from which it would go on

    def moved(self, cursor: Cursor) -> None:
        if torch.utils.data.get_worker_info() is None:
            self._set_origin(cursor, int(self._begun.max()), *cursor.next_start())
        else:
            self._loaded = True

    def _set_origin(self, cursor: Cursor, begun: int, epoch: int, consumed: int) -> None:
        table = cursor.batches.table_in(epoch)
        rows = 0 if table is cursor.batches.table else table.rows
        self._origin[:] = torch.tensor([begun, epoch, consumed, rows])

    def _follow_growth(self, batches: Batches) -> None:
        """A persistent worker does not see a state that was loaded after it started."""
        _, epoch, _, rows = self._origin.tolist()
        if not rows:
            batches.interrupted = None
        elif batches.table_in(epoch).rows != rows:
            raise ArgumentError(
                "the state is from before the data grew, and these persistent workers started "
                "before it was loaded: make a new DataLoader after load_state_dict()"
            )

    @property
    def passes(self) -> int:
        """How many they have begun since the Loader last knew the position."""
        return int(self._begun.max() - self._origin[0])

    @property
    def last_start(self) -> tuple[int, int]:
        return self._start_of(int(self._begun.max()) - 1)

    def _start_of(self, begun: int) -> tuple[int, int]:
        origin, epoch, consumed, _ = self._origin.tolist()
        return (epoch, consumed) if begun <= origin else (epoch + begun - origin, 0)

    def begin(self, cursor: Cursor, worker: int, workers: int) -> Iterator[Batch]:
        """One worker's share of its next pass."""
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
            if not loaded:  # only here does torch pass an error on
                self._follow_growth(cursor.batches)
            for count, batch in enumerate(cursor.batches.from_position(*start, worker, workers), 1):
                self.position = cursor.batches.after(*start, count * workers)
                yield batch

        return follow()


def _shared(size: int) -> torch.Tensor:
    tensor = torch.zeros(size, dtype=torch.int64, device="cpu")
    tensor.share_memory_()  # type: ignore[no-untyped-call]
    return tensor

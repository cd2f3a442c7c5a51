"""The Loader for PyTorch."""

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal

from numpy.typing import DTypeLike

from amsrecord import _checks
from amsrecord._read.dataset import Dataset
from amsrecord._read.stats import Stats
from amsrecord._read.table import Batch
from amsrecord._train import loader
from amsrecord._train import state as saved
from amsrecord.errors import ArgumentError, ArgumentTypeError

if TYPE_CHECKING:
    import torch
else:
    torch = _checks.extra("torch", "torch")

__all__ = ["Loader"]

_MOST_WORKERS = 256


class Loader(loader.Loader, torch.utils.data.IterableDataset[dict[str, torch.Tensor]]):
    """`amsrecord.Loader`, yielding tensors on `device`. It is also an `IterableDataset`.

    In a `DataLoader(loader, batch_size=None, num_workers=n)` the workers take turns, so the
    batches and their order are the same as without workers.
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
        dtype: DTypeLike | torch.dtype | None = None,
        normalize: Stats | None = None,
        buffer_bytes: int = 64 * 2**20,
        device: torch.device | str | int | None = None,
    ):
        super().__init__(
            data,
            batch_size,
            shuffle=shuffle,
            seed=seed,
            shard=shard,
            remainder=remainder,
            repeat=repeat,
            dtype=str(dtype).removeprefix("torch.") if isinstance(dtype, torch.dtype) else dtype,
            normalize=normalize,
            buffer_bytes=buffer_bytes,
        )
        self._place = loader.cursor_of(self)
        for name, field in self._place.batches.table.fields.items():
            if field.dtype.hasobject or (field.dtype.itemsize > 8 and dtype is None):
                raise ArgumentTypeError(
                    f"{name!r} is text or a long double, which no tensor holds: select the rest"
                )
        try:
            self._device = None if device is None else torch.empty(0, device=device).device
        except (RuntimeError, AssertionError, TypeError) as error:
            raise ArgumentError(f"device={device!r} cannot be used: {error}") from None
        # Workers are copies of this object, and may or may not outlive an epoch. So they share
        # with it a count of the passes that each has begun, and the position at a given count.
        self._begun = _shared(_MOST_WORKERS)
        self._origin = _shared(3)  # passes begun, epoch, rows consumed
        self._place.on_move = functools.partial(_publish, self._begun, self._origin)

    def __iter__(self) -> Iterator[dict[str, torch.Tensor]]:
        worker = torch.utils.data.get_worker_info()
        if worker is None:
            if self._worker_passes:
                self._place.move_to(self.epoch + 1, 0)
            return self._publishing(super().__iter__())
        if worker.num_workers > _MOST_WORKERS:
            raise ArgumentError(f"num_workers must be at most {_MOST_WORKERS}")
        if self._device is not None and self._device.type != "cpu":
            raise ArgumentError("workers cannot use device=: move each batch in the training loop")
        begun = int(self._begun[worker.id])
        self._begun[worker.id] = begun + 1
        if worker.id == 0:  # a later DataLoader may have more workers
            self._begun[worker.num_workers :] = begun + 1
        share = (worker.id, worker.num_workers)
        return map(self._tensors, self._place.batches.from_position(*self._start_of(begun), *share))

    def _publishing(self, batches: Iterator[Any]) -> Iterator[Any]:
        try:
            yield from map(self._tensors, batches)
        finally:
            _publish(self._begun, self._origin, self._place)

    def _start_of(self, begun: int) -> tuple[int, int]:
        origin, epoch, consumed = self._origin.tolist()
        return (epoch, consumed) if begun <= origin else (epoch + begun - origin, 0)

    @property
    def _worker_passes(self) -> int:
        """How many passes workers have begun since this object last knew the position."""
        return int(self._begun.max() - self._origin[0])

    @property
    def epoch(self) -> int:
        """With workers, the epoch of the last pass that they began."""
        return (
            self._start_of(int(self._begun.max()) - 1)[0] if self._worker_passes else super().epoch
        )

    def set_epoch(self, epoch: int) -> None:
        self._place.resuming = self._place.resuming and not self._worker_passes
        super().set_epoch(epoch)

    def state_dict(self, *, batches_consumed: int | None = None) -> dict[str, Any]:
        """Workers run ahead of the loop, so with them, say how many batches this pass has used."""
        if not self._worker_passes:
            return super().state_dict()
        if batches_consumed is None:
            raise ArgumentError(
                "DataLoader workers read ahead, so only the training loop knows its position: "
                "call state_dict(batches_consumed=n) with the batches of this pass so far"
            )
        count = _checks.integer("batches_consumed", batches_consumed)
        epoch, consumed = self._start_of(int(self._begun.max()) - 1)
        batches = self._place.batches
        if not batches.repeat and count > (length := len(self) - consumed // batches.global_size):
            raise ArgumentError(
                f"batches_consumed={count}, but this pass has only {length}: count from its start"
            )
        return saved.state(batches.settings, *batches.after(epoch, consumed, count))

    def _tensors(self, batch: Batch) -> dict[str, torch.Tensor]:
        tensors = {name: torch.from_numpy(values) for name, values in batch.items()}
        return {k: v.to(self._device) for k, v in tensors.items()} if self._device else tensors


def _publish(begun: torch.Tensor, origin: torch.Tensor, cursor: loader.Cursor) -> None:
    origin[:] = torch.tensor([int(begun.max()), *cursor.next_start()])


def _shared(size: int) -> torch.Tensor:
    tensor = torch.zeros(size, dtype=torch.int64, device="cpu")
    tensor.share_memory_()  # type: ignore[no-untyped-call]
    return tensor

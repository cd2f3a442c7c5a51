"""The Loader for PyTorch, normalisation as layers, and the gated surrogate."""

from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Literal

from numpy.typing import DTypeLike

from amsrecord._base import checks
from amsrecord._base.checks import Batch
from amsrecord._dataset.dataset import Dataset
from amsrecord._stats.stats import Stats
from amsrecord._train import loader
from amsrecord.errors import ArgumentError, ArgumentTypeError

if TYPE_CHECKING:
    import torch
else:
    torch = checks.extra("torch", "torch")

# These need torch, whose absence is reported above.
from amsrecord._deploy.layers import Denormalize, Normalize
from amsrecord._deploy.surrogate import Surrogate

__all__ = ["Denormalize", "Loader", "Normalize", "Surrogate"]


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
        from amsrecord._train.workers import Workers  # which needs torch

        self._workers, self._told_at = Workers(), -1
        self._place.on_move = self._workers.moved

    def __iter__(self) -> Iterator[dict[str, torch.Tensor]]:
        worker = torch.utils.data.get_worker_info()
        if worker is None:
            return self._own_pass()
        if self._device is not None and self._device.type != "cpu":
            raise ArgumentError("workers cannot use device=: move each batch in the training loop")
        return map(self._tensors, self._workers.begin(self._place, worker.id, worker.num_workers))

    def _own_pass(self) -> Iterator[dict[str, torch.Tensor]]:
        """Yield a pass without workers. It is lazy: Lightning calls `iter` before `set_epoch`."""
        if self._workers.passes:
            self._place.move_to(self.epoch + 1, 0)
        try:
            yield from map(self._tensors, super().__iter__())
        finally:
            self._workers.moved(self._place)

    batch_sampler = None  # as in a DataLoader that does not batch

    @property
    def sampler(self) -> Any:
        """An object with `set_epoch`, where Lightning and other DataLoader code look for it."""
        # An endless stream goes on, whatever the framework calls an epoch.
        return None if self._place.batches.repeat else SimpleNamespace(set_epoch=self.set_epoch)

    @property
    def epoch(self) -> int:
        """The current epoch. With workers, it is that of the last pass that they began."""
        return self._workers.last_start[0] if self._workers.passes else super().epoch

    def set_epoch(self, epoch: int) -> None:
        """Start this epoch with the next pass, in any workers too."""
        place, workers = self._place, self._workers
        place.batches.shard.refuse_if_shared_out_again(self)
        place.resuming = place.resuming and not workers.passes
        upcoming = self.epoch + 1 if workers.passes else place.next_start()[0]
        if checks.integer("epoch", epoch) < upcoming and (workers.resumed or self._is_told):
            raise ArgumentError(
                f"set_epoch({epoch}) would replay an epoch: this Loader was resumed, and goes on "
                f"with epoch {upcoming}. Accelerate's DataLoader counts from 0 in each process, so "
                f"call its own set_epoch({upcoming}) first. To go back, make a new Loader"
            )
        super().set_epoch(epoch)
        self._told_at, workers.resumed = place.moves, False

    @property
    def _is_told(self) -> bool:
        """Whether `set_epoch` has chosen a pass that has yet to begin."""
        return self._told_at == self._place.moves and self._place.resuming

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a position that `state_dict` gave."""
        super().load_state_dict(state)
        self._workers.resumed = True

    def state_dict(self, *, batches_consumed: int | None = None) -> dict[str, Any]:
        """The position to resume from.

        DataLoader workers read ahead, so with them, pass the number of batches used in this pass.
        """
        batches = self._place.batches
        if self._workers.position:  # torchdata asks each worker for its own
            return batches.state(*self._workers.position)
        if not self._workers.passes:
            return super().state_dict()
        if batches_consumed is None:
            raise ArgumentError(
                "DataLoader workers read ahead, so only the training loop knows its position: "
                "call state_dict(batches_consumed=n) with the batches of this pass so far"
            )
        count = checks.integer("batches_consumed", batches_consumed)
        epoch, consumed = self._workers.last_start
        if not batches.repeat and count > (
            length := batches.count(epoch) - consumed // batches.global_size
        ):
            raise ArgumentError(
                f"batches_consumed={count}, but this pass has only {length}: count from its start"
            )
        return batches.state(*batches.after(epoch, consumed, count))

    def _tensors(self, batch: Batch) -> dict[str, torch.Tensor]:
        tensors = {name: torch.from_numpy(values) for name, values in batch.items()}
        return {k: v.to(self._device) for k, v in tensors.items()} if self._device else tensors

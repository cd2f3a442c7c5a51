"""Which share of each global batch is this process's."""

import sys
from typing import Any

from amsrecord import _checks, _ranks
from amsrecord.errors import ArgumentTypeError


class Shard:
    """With "auto", it is found anew each time: frameworks start their processes late."""

    def __init__(self, given: Any):
        self._is_auto = isinstance(given, str)
        self._last = resolve(given)

    def __call__(self) -> tuple[int, int]:
        return resolve("auto") if self._is_auto else self._last

    def __getstate__(self) -> dict[str, Any]:
        """A DataLoader's spawned worker is in no process group, and keeps its parent's place."""
        group = _process_group() if self._is_auto else None
        return {"_is_auto": False, "_last": group} if group else vars(self)


def _process_group() -> tuple[int, int] | None:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return None


def resolve(shard: Any) -> tuple[int, int]:
    """(rank, size). Without `shard`, nothing is guessed: the one process gets all rows."""
    if shard is None:
        return 0, 1
    if isinstance(shard, tuple | list) and len(shard) == 2:
        size = _checks.integer("the shard's size", shard[1], 1)
        return _checks.integer("the shard's rank", shard[0], 0, size - 1), size
    if isinstance(shard, str) and shard == "auto":
        if group := _process_group():
            return group
        place = _ranks.place()
    elif hasattr(shard, "Get_rank"):
        place = _ranks.place(shard)
    else:
        raise ArgumentTypeError(
            f"shard must be (rank, size), a communicator or 'auto', not {shard!r}"
        )
    return resolve((place.rank, _ranks.size_of(place)))

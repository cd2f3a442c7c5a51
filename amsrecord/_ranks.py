"""Which process of a job this is. Nothing here starts MPI."""

import os
import sys
from typing import Any, NamedTuple

from amsrecord import _checks
from amsrecord.errors import ArgumentError, ArgumentTypeError

# Rank variable, size variable, and whether the rank counts only beside that size.
# Slurm is last: children inherit its variables, and batch scripts set them too.
_LAUNCHERS = (
    ("RANK", "WORLD_SIZE", True),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", False),
    ("PMI_RANK", "PMI_SIZE", False),
    ("PMIX_RANK", "PMIX_SIZE", False),
    ("PALS_RANKID", "PALS_NRANKS", False),
    ("FLUX_TASK_RANK", "FLUX_JOB_SIZE", False),
    ("JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE", False),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", True),
)


class Place(NamedTuple):
    rank: int
    size: int | None  # not every launcher tells
    source: str


def launcher() -> Place | None:
    """What the launcher's environment variables say, if any are set."""
    for rank_name, size_name, needs_size in _LAUNCHERS:
        has_size = bool(os.environ.get(size_name))
        if os.environ.get(rank_name) and (has_size or not needs_size):
            return Place(_number(rank_name), _number(size_name) if has_size else None, rank_name)
    return None


def place(comm: Any = None) -> Place:
    """This process's place: in `comm`, else in a running MPI, else by its launcher."""
    world = _running_world()
    if comm is not None and comm is not world:
        return _place_in(comm)
    if world is None:
        return launcher() or Place(0, 1, "default")
    found = _place_in(world)
    launched = launcher() if found.size == 1 else None
    if launched and (launched.rank > 0 or (launched.size or 1) > 1):
        raise ArgumentError(
            f"the launcher started several processes ({launched.source}={launched.rank}), but "
            "MPI.COMM_WORLD has size 1, so each would be rank 0. Use the mpiexec of the MPI "
            "library that mpi4py loads, or give the rank explicitly"
        )
    return found


def rank_of(rank: int | None, comm: Any) -> int:
    if rank is None:
        return place(comm).rank
    rank = _checks.integer("rank", rank)
    if comm is not None and _place_in(comm).rank != rank:
        raise ArgumentError(f"rank={rank}, but comm says {comm.Get_rank()}: give only one of them")
    return rank


def _place_in(comm: Any) -> Place:
    if not hasattr(comm, "Get_rank"):
        raise ArgumentTypeError(f"expected a communicator, with Get_rank(), not {comm!r}")
    size = comm.Get_size() if hasattr(comm, "Get_size") else None
    return Place(_checks.integer("comm.Get_rank()", comm.Get_rank()), size, "comm")


def _running_world() -> Any:
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is not None and mpi.Is_initialized() and not mpi.Is_finalized():
        return mpi.COMM_WORLD
    return None


def _number(variable: str) -> int:
    text = os.environ[variable].strip()
    if not text.isdecimal():
        raise ArgumentError(
            f"the environment has {variable}={text!r}, which is not a whole number: "
            "unset it, or give the rank explicitly"
        )
    return int(text)

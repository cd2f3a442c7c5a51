"""The shock tube, recorded."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from amsrecord._demo import sod
from amsrecord._record.recorder import Recorder
from amsrecord.errors import ArgumentError


class Summary(NamedTuple):
    first_step: int
    rows: int
    files: list[Path]
    seconds_recording: float


def run(directory: Path, steps: int, comm: Any, progress: Callable[[int, int], None]) -> Summary:
    """Record `steps` steps. In a directory that has some, the run goes on after the last."""
    if comm and comm.Get_size() > sod.CELLS:
        raise ArgumentError(f"the tube has {sod.CELLS} cells: use at most that many ranks")
    gather = comm.allgather if comm else lambda value: [value]
    tube = sod.ShockTube(comm)
    attrs = {"gamma": sod.GAMMA, "time_step": sod.TIME_STEP}
    with Recorder(directory, "ideal_gas", comm=comm, attrs=attrs) as recorder:
        first = max(gather(0 if recorder.last_step is None else recorder.last_step + 1))
        spent = 0.0
        for step in range(first + steps):
            inputs, outputs = tube.advance()
            if step >= first:  # earlier steps are computed again, in place of a checkpoint
                started = time.perf_counter()
                recorder.append(inputs, outputs, step=step)
                spent += time.perf_counter() - started
            progress(step + 1, first + steps)
    return Summary(first, steps * sod.CELLS, gather(recorder.path), max(gather(spent)))

"""The streaming pass behind `Dataset.stats`, in one process or many."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from amsrecord._format import names
from amsrecord._format.fields import Field
from amsrecord._hdf5.values import TEXT, check_fits
from amsrecord._read.moments import Moments
from amsrecord._read.stats import NOT_FEATURES, FieldStats, Stats
from amsrecord._read.table import Progress, Table
from amsrecord.errors import ArgumentError, ArgumentTypeError, Error

Summary = dict[str, Moments]

_BLOCKS_A_TASK = 8
_TASKS_IN_FLIGHT = 1024
_PIECE_VALUES = 2**17  # a piece's passes stay within the cache


class _Task(NamedTuple):
    table: Table  # of one file, so that it is small to send
    ranges: list[tuple[int, int]]
    weighted: bool


def summarize(
    table: Table, weighted: bool, comm: Any, executor: Any, progress: Progress | None
) -> Stats:
    if comm is not None and executor is not None:
        raise ArgumentError("give comm= or executor=, not both")
    if comm is not None and not hasattr(comm, "allgather"):
        raise ArgumentTypeError(f"comm must be an mpi4py communicator, not {comm!r}")
    if executor is not None and not hasattr(executor, "submit"):
        raise ArgumentTypeError(f"executor must be a concurrent.futures executor, not {executor!r}")
    numeric = {name: field for name, field in table.fields.items() if field.dtype != TEXT}
    table = Table(table.views, numeric)
    check_fits(table.row_bytes * 256, "the statistics of these columns")
    weighted = weighted and names.WEIGHT in numeric
    tasks = list(_tasks(table, weighted))
    if comm is None:
        results = map(_run, tasks) if executor is None else _run_on(executor, tasks)
        summary = _total(table, _reporting(results, len(tasks), progress))
    else:
        summary = _run_over_ranks(comm, table, tasks, progress)
    return Stats({name: _finish(name, numeric[name], summary[name], weighted) for name in numeric})


def _tasks(table: Table, weighted: bool) -> Iterator[_Task]:
    for view in table.views:
        one = Table([view], table.fields)
        ranges = list(one.blocks())
        for start in range(0, len(ranges), _BLOCKS_A_TASK):
            yield _Task(one, ranges[start : start + _BLOCKS_A_TASK], weighted)


def _run(task: _Task) -> Summary:
    def pieces() -> Iterator[Summary]:
        widest = max(math.prod(field.shape) for field in task.table.fields.values())
        size = max(256, _PIECE_VALUES // max(1, widest))
        for start, stop in task.ranges:
            batch = task.table.read(start, stop)
            for first in range(0, stop - start, size):
                piece = {name: values[first : first + size] for name, values in batch.items()}
                weights = piece[names.WEIGHT].reshape(-1) if task.weighted else None
                yield {
                    name: Moments.of(values.reshape(len(values), -1), weights)
                    for name, values in piece.items()
                }

    return _total(task.table, pieces()) if task.table.fields else {}


def _total(table: Table, summaries: Iterable[Summary]) -> Summary:
    total = {
        name: Moments.of(np.empty((0, math.prod(field.shape))), None)
        for name, field in table.fields.items()
    }
    for summary in summaries:
        total = {name: moments.merge(summary[name]) for name, moments in total.items()}
    return total


def _reporting(
    results: Iterable[Summary], count: int, progress: Progress | None
) -> Iterator[Summary]:
    for done, result in enumerate(results, 1):
        yield result
        if progress:
            progress(done, count)


def _run_on(executor: Any, tasks: list[_Task]) -> Iterator[Summary]:
    futures: deque[Any] = deque()
    try:
        for task in tasks:
            futures.append(executor.submit(_run, task))
            if len(futures) >= _TASKS_IN_FLIGHT:
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()
    finally:
        for future in futures:
            future.cancel()


def _run_over_ranks(
    comm: Any, table: Table, tasks: list[_Task], progress: Progress | None
) -> Summary:
    seen = comm.allgather((table.rows, hash(tuple(table.starts)), table.row_bytes))
    if len(set(seen)) > 1:
        raise ArgumentError(
            f"the ranks have different Datasets, of {sorted({rows for rows, *_ in seen})} rows: "
            "open it on one rank and share it with comm.bcast"
        )
    own = tasks[comm.Get_rank() :: comm.Get_size()]
    outcome: Summary | Error
    try:
        outcome = _total(table, _reporting(map(_run, own), len(own), progress))
    except Error as error:  # raised on every rank, or the others would wait for ever
        outcome = error
    outcomes = comm.allgather(outcome)
    for outcome in outcomes:
        if isinstance(outcome, Error):
            raise outcome
    return _total(table, outcomes)


def _finish(name: str, field: Field, moments: Moments, weighted: bool) -> FieldStats:
    counts = {"count": moments.total, "nan": moments.nan, "inf": moments.inf}
    mean = moments.pivot + moments.offset
    measures = {"mean": mean, "std": moments.std, "min": moments.low, "max": moments.high}
    arrays = {key: value if weighted else value.astype(np.int64) for key, value in counts.items()}
    arrays.update({key: np.where(moments.total, value, np.nan) for key, value in measures.items()})
    return FieldStats(
        **{key: value.reshape(field.shape) for key, value in arrays.items()},
        names=field.columns,
        is_feature=field.dtype.kind == "f" and name not in NOT_FEATURES,
    )

"""The streaming pass behind `Dataset.stats`, in one process or many."""

import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from amsrecord._base.checks import Array, Progress
from amsrecord._base.memory import check_fits
from amsrecord._base.threads import parallel_map, thread_count
from amsrecord._dataset.table import Table
from amsrecord._hdf5.values import TEXT
from amsrecord._schema import names
from amsrecord._schema.fields import Field, Role
from amsrecord._stats.fieldstats import FieldStats, is_scaled
from amsrecord._stats.moments import Moments
from amsrecord._stats.recipe import VALUES, Key, Recipe
from amsrecord._stats.stats import Stats
from amsrecord.errors import ArgumentError, ArgumentTypeError, Error

Summary = dict[Key, Any]  # each value has a method `merge`

_BLOCKS_A_TASK = 8
_TASKS_IN_FLIGHT = 1024
_PIECE_VALUES = 2**17  # a piece's passes stay within the cache


class _Task(NamedTuple):
    table: Table  # of one file, so that it is small to send
    ranges: list[tuple[int, int]]
    weights: str | None  # the field
    pooled: dict[str, int]  # how many last axes of each field's row
    recipe: Recipe
    edges: list[int]  # where its ranges lie among all the samples; see `Table.count_samples`


def summarize(
    table: Table,
    weighted: bool,
    by_channel: bool | None,
    comm: Any,
    executor: Any,
    progress: Progress | None,
    recipe_options: tuple[Any, Any, Any],
) -> Stats:
    if comm is not None and executor is not None:
        raise ArgumentError("give comm= or executor=, not both")
    if comm is not None and not hasattr(comm, "allgather"):
        raise ArgumentTypeError(f"comm must be an mpi4py communicator, not {comm!r}")
    if executor is not None and not hasattr(executor, "submit"):
        raise ArgumentTypeError(f"executor must be a concurrent.futures executor, not {executor!r}")
    fields = table.fields_with_any_units
    numeric = {name: field for name, field in fields.items() if field.dtype != TEXT}
    table = table.of(numeric)
    pooled = {
        name: len(field.grid if by_channel is None else field.shape[1:] if by_channel else ())
        for name, field in numeric.items()
    }
    blank = _blank(table, pooled)
    weights = next((name for name, field in numeric.items() if field.role is Role.WEIGHT), None)
    if weighted and not weights and names.WEIGHT in numeric:
        raise ArgumentError(
            "the field 'weight' is the file's own, and weighted=True weighs only by a sample's: "
            "pass weighted=False to count every row once"
        )
    weighted = weighted and bool(weights)
    recipe = Recipe(numeric, table.count_samples(0, table.rows), table.axes, *recipe_options)
    tasks = list(_tasks(table, weights if weighted else None, pooled, recipe))
    if comm is None:
        results = _run_here(tasks) if executor is None else _run_on(executor, tasks)
        summary = _total(blank, _reporting(results, len(tasks), progress))
    else:
        summary = _run_over_ranks(comm, table, blank, tasks, progress)
    return recipe.finish(
        summary, lambda name, moments: _finish(numeric[name], moments, weighted, pooled[name])
    )


def _tasks(
    table: Table, weights: str | None, pooled: dict[str, int], recipe: Recipe
) -> Iterator[_Task]:
    edges = [0]
    for part in table.parts:
        one = table.over([part])
        ranges = list(one.blocks())
        for start in range(0, len(ranges), _BLOCKS_A_TASK):
            own = ranges[start : start + _BLOCKS_A_TASK]
            counts = itertools.starmap(one.count_samples, own)
            edges = list(itertools.accumulate(counts, initial=edges[-1]))
            yield _Task(one, own, weights, pooled, recipe, edges)


def _run(task: _Task) -> Summary:
    def pieces() -> Iterator[Summary]:
        for (start, stop), samples in zip(task.ranges, itertools.pairwise(task.edges)):
            # Each step of a window, and each point of a frame, counts as a row.
            batch, fields = task.table.read(start, stop), task.table.fields
            rows = batch[names.PTR].item(-1) if task.table.is_ragged else stop - start
            count = rows * math.prod(task.table.axes)
            batch = {name: batch[name].reshape(count, *fields[name].shape) for name in fields}
            weights = batch[task.weights].reshape(-1) if task.weights else None
            yield task.recipe.sample(batch, *samples)
            path = task.table.parts[0].info.path
            for key, values, own in task.recipe.described(batch, weights, path):
                for piece in _pieces(values, own, task.pooled[key[0]]):
                    yield {key: Moments.of(*piece)}

    return _total(_blank(task.table, task.pooled), pieces())


def _pieces(
    values: Array, weights: Array | None, pooled: int
) -> Iterator[tuple[Array, Array | None]]:
    """Yield values as small arrays of (samples, columns), with weights.

    Pooled points are samples.
    """
    points = math.prod(values.shape[values.ndim - pooled :])
    width = math.prod(values.shape[1 : values.ndim - pooled])
    cube = values.reshape(len(values), width, points)
    size = max(256, _PIECE_VALUES // max(1, width))
    rows = max(1, size // max(1, points))
    for row, point in itertools.product(range(0, len(cube), rows), range(0, points, size)):
        some = cube[row : row + rows, :, point : point + size]
        own = None if weights is None else weights[row : row + rows].repeat(some.shape[2])
        yield some.transpose(1, 0, 2).reshape(width, len(some) * some.shape[2]).T, own


def _kept(field: Field, pooled: int) -> tuple[int, ...]:
    return field.shape[: len(field.shape) - pooled]


def _blank(table: Table, pooled: dict[str, int]) -> Summary:
    widths = {name: math.prod(_kept(field, pooled[name])) for name, field in table.fields.items()}
    check_fits(sum(widths.values()) * 1024, "statistics of each value, and not by_channel=True,")
    return {(name, VALUES): Moments.of(np.empty((0, n)), None) for name, n in widths.items()}


def _total(blank: Summary, summaries: Iterable[Summary]) -> Summary:
    total = dict(blank)
    for summary in summaries:
        total.update({k: total[k].merge(v) if k in total else v for k, v in summary.items()})
    return total


def _reporting(
    results: Iterable[Summary], count: int, progress: Progress | None
) -> Iterator[Summary]:
    for done, result in enumerate(results, 1):
        yield result
        if progress:
            progress(done, count)


def _run_here(tasks: list[_Task]) -> Iterator[Summary]:
    threads = thread_count(any(task.table.slow_disk for task in tasks), releases_gil=True)
    return parallel_map(
        _run, tasks, threads, 2 * max((own.table.block_bytes for own in tasks[:1]), default=0)
    )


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
    comm: Any, table: Table, blank: Summary, tasks: list[_Task], progress: Progress | None
) -> Summary:
    seen = comm.allgather((table.rows, hash(tuple(table.starts.tolist())), table.row_bytes))
    if len(set(seen)) > 1:
        raise ArgumentError(
            f"the ranks have different Datasets, of {sorted({rows for rows, *_ in seen})} rows: "
            "open it on one rank and share it with comm.bcast"
        )
    own = tasks[comm.Get_rank() :: comm.Get_size()]
    outcome: Summary | Error
    try:
        outcome = _total(blank, _reporting(_run_here(own), len(own), progress))
    except Error as error:  # raised on every rank, or the others would wait for ever
        outcome = error
    outcomes = comm.allgather(outcome)
    for outcome in outcomes:
        if isinstance(outcome, Error):
            raise outcome
    return _total(blank, outcomes)


def _finish(field: Field, moments: Moments, weighted: bool, pooled: int) -> FieldStats:
    counts = {"count": moments.total, "nan": moments.nan, "inf": moments.inf}
    mean = moments.pivot + moments.offset
    measures = {"mean": mean, "std": moments.std, "min": moments.low, "max": moments.high}
    arrays = {key: value if weighted else value.astype(np.int64) for key, value in counts.items()}
    arrays.update({key: np.where(moments.total, value, np.nan) for key, value in measures.items()})
    shaped: dict[str, Any] = {k: value.reshape(_kept(field, pooled)) for k, value in arrays.items()}
    return FieldStats(
        **shaped,
        names=field.columns,
        is_feature=is_scaled(field),
        pooled_axes=pooled,
        dtype=field.dtype,
        units=field.all_units,
        directions=field.meaning.directions[: len(field.shape) - pooled],
        packing=field.meaning.packing,
    )

"""Rows chosen by their values, in one pass. What remains of it is a bit for each row."""

import contextlib
import dataclasses
import functools
import pickle
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from amsrecord._checks import Array, listing
from amsrecord._read.columns import pick_columns
from amsrecord._read.filters import Bits
from amsrecord._read.overlap import overlapped
from amsrecord._read.selection import Known, Selection, Step, remake
from amsrecord._read.table import Batch, Table
from amsrecord._read.view import View
from amsrecord.errors import ArgumentError, ArgumentTypeError, UnknownNameError, tolerating


class _Job(NamedTuple):
    """The rows of one file that are still to be decided."""

    table: Table
    bits: Bits
    earlier: View | None = None  # the result from before the file grew,
    decided: int = 0  # which holds before this row,
    first: int = 0  # which is at this place of the table


class _Fields(dict[str, Array]):
    def __missing__(self, key: str) -> Array:
        raise UnknownNameError(
            f"where= gets the fields {listing(self)}, and {key!r} is none of them. "
            "data.unpack(rows) gives columns by name, and select(steps=...) picks steps"
        )


class Test:
    """The user's function. Workers need only its verdicts, so it need not pickle."""

    def __init__(self, function: Callable[[Batch], Any]):
        self._function: Callable[[Batch], Any] | bytes | None = function

    def __getstate__(self) -> dict[str, bytes | None]:
        if not callable(self._function):
            return {"_function": self._function}
        try:
            return {"_function": pickle.dumps(self._function)}
        except Exception:  # whatever its own __reduce__ raises
            return {"_function": None}

    def __call__(self, rows: Batch) -> Array:
        if isinstance(self._function, bytes):  # only now: this process may not know its module
            with tolerating(AttributeError, ImportError):
                self._function = pickle.loads(self._function)
        if not callable(self._function):
            raise ArgumentError(
                "there are new rows, but this Dataset was pickled without its function for "
                "where=: refresh the original, or define the function at the top of a module"
            )
        count = len(next(iter(rows.values())))
        result = self._function(_Fields(rows))
        mask = np.asarray(result if hasattr(result, "shape") or isinstance(result, list) else None)
        if mask.dtype != bool or mask.shape != (count,):
            kind = ArgumentError if mask.dtype == bool else ArgumentTypeError
            found = (
                f"{mask.dtype} of shape {mask.shape}"
                if mask.dtype != object
                else repr(type(result).__name__)
            )
            raise kind(
                f"where= must return one boolean for each row, here bool of shape ({count},), but "
                f"returned {found}. Compare values, and reduce other axes with .any() or .all()"
            )
        return mask


def all_finite(rows: Batch) -> Array:
    masks = [np.isfinite(values).reshape(len(values), -1).all(1) for values in rows.values()]
    return np.asarray(np.logical_and.reduce(masks))


@dataclasses.dataclass(frozen=True)
class Where:
    """Without a test, it keeps the rows whose features, or these columns, are finite."""

    test: Test | None
    columns: tuple[str, ...] | None = None
    known: Known = dataclasses.field(default_factory=dict)

    def apply(self, selection: Selection) -> tuple[Table, Step]:
        table = shown = selection.table
        if self.test is None:
            fields = pick_columns(table.fields, self.columns, is_ams=False)
            named = self.columns or ()
            shown = table.of(
                {
                    k: f
                    for k, f in fields.items()
                    if f.dtype.kind == "f" and (k in named or not f.is_extra)
                }
            )
            if not shown.fields:
                return table, self
        # A file that is named twice is decided once.
        views = {view.key: view for view in table.views}
        plan = functools.partial(self._job, shown)
        jobs = dict(zip(views, overlapped(plan, views.values(), compute=False)))
        blocks = (
            (job, *block)
            for job in jobs.values()
            if job.table.rows
            for block in job.table.blocks(first=job.first)
        )
        reads = overlapped(_read, blocks, item_bytes=2 * shown.block_bytes, compute=False)
        with contextlib.closing(reads):
            for job, rows, batch in reads:  # the user's function stays in the user's thread
                job.bits.set(rows[(self.test or all_finite)(batch)])
                del rows, batch

        def keep(view: View, _: View | None) -> View:
            job = jobs[view.key]
            return view.within(job.bits, job.earlier, job.decided)

        kept, known = remake(table, self.known, keep)
        return table.over(kept), dataclasses.replace(self, known=known)

    def _job(self, shown: Table, view: View) -> _Job:
        earlier = self.known.get(view.key)
        if earlier and earlier.file is view.file:
            return _Job(shown.over([]), Bits.none(0))
        table, bits = shown.over([view]), Bits.none(view.snapshot.rows)
        if not (earlier and earlier.file.is_current()):
            return _Job(table, bits)
        # A window is decided only once all its steps are there.
        reach = (table.window.length - 1) * view.stride if table.window else 0
        decided = max(0, earlier.snapshot.rows - reach)
        bits.take_over(earlier.filters, earlier.snapshot.rows)
        return _Job(table, bits, earlier, decided, view.count_before(decided))


def _read(block: tuple[_Job, int, int]) -> tuple[_Job, Array, Batch]:
    job, start, stop = block
    return job, *job.table.read_with_rows(start, stop)

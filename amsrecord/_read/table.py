"""Rows by position, over many files. This is what a Dataset is underneath."""

import bisect
import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from amsrecord._checks import Array, DType
from amsrecord._format.fields import PREDICATE, Field
from amsrecord._hdf5.values import check_fits
from amsrecord._io import pace
from amsrecord._read.overlap import run_all
from amsrecord._read.reader import FileReader, visit
from amsrecord._read.runs import Rows, Runs, as_array
from amsrecord._read.view import View

Batch: TypeAlias = dict[str, Array]
_Share: TypeAlias = tuple[Rows, Batch, int]  # places in a file, and where they go
Progress: TypeAlias = Callable[[int, int], None]

_LARGE_ROW_BYTES = 2**16  # a copy of such a row costs more than a read of its own
_HUGE_ROW_BYTES = 2**22  # and such a row is taken to have compressed chunks of its own

_BLOCK_BYTES = 2**22
_MOST_BLOCK_ROWS = 2**17
_TASK_BYTES = 2**22
_WORTH_A_CORE = 2**18  # bytes in a task, on average
_LONG_RUN = 1024  # rows; shorter runs are better read together


class Window(NamedTuple):
    length: int
    spacing: int


class Table:
    """With a `window`, a row is several of the file's, and each field has that axis first."""

    def __init__(
        self, views: Sequence[View], fields: Mapping[str, Field], window: Window | None = None
    ):
        self.views = [view for view in views if view.count]
        self.fields, self.window = dict(fields), window
        self.starts = [0, *accumulate(view.count for view in self.views)]
        self.rows = self.starts[-1]
        self.axes = (window.length,) if window else ()
        self.row_bytes = max(1, math.prod(self.axes) * sum(f.row_bytes for f in fields.values()))

    def over(self, views: Sequence[View]) -> "Table":
        return Table(views, self.fields, self.window)

    def of(self, fields: Mapping[str, Field]) -> "Table":
        return Table(self.views, fields, self.window)

    @functools.cached_property
    def has_large_rows(self) -> bool:
        """And they lie in one piece, so that reading them one by one wastes nothing."""
        in_one = all(view.stride <= 1 for view in self.views)
        size = self.row_bytes // (1 if in_one else math.prod(self.axes))
        return size >= _HUGE_ROW_BYTES or (size >= _LARGE_ROW_BYTES and self.is_plain)

    @functools.cached_property
    def is_plain(self) -> bool:
        """Whether every row can be read by itself, at an address."""
        kinds = {id(view.snapshot.arrays): view.snapshot.arrays for view in self.views}
        return all(array.is_plain for arrays in kinds.values() for array in arrays.values())

    @functools.cached_property
    def stored_by_column(self) -> set[str]:
        """The fields that are quickest to read into arrays whose columns are contiguous."""
        by_column = all(view.snapshot.schema.layout.by_column for view in self.views)
        return {k for k, f in self.fields.items() if f.columns and by_column and not self.window}

    @property
    def block_bytes(self) -> int:
        """The most in one of its `blocks`."""
        return max(_BLOCK_BYTES, self.row_bytes)

    def as_type(self, dtype: DType | None) -> "Table":
        """With floating-point fields converted. Integers and extras stay exact."""
        if dtype is None:
            return self
        return self.of(
            {k: f._replace(dtype=dtype) if f.takes_dtype else f for k, f in self.fields.items()}
        )

    def count_surrogate(self, batch: Batch) -> int:
        flags = self.fields.get(PREDICATE.name)
        return int(np.count_nonzero(batch[flags.name])) if flags and flags.is_bookkeeping else 0

    def empty(self, rows: int) -> Batch:
        if rows * self.row_bytes > _BLOCK_BYTES:
            check_fits(rows * self.row_bytes, f"reading {rows:,} rows")
        fields = self.fields.items()
        return {name: np.empty((rows, *self.axes, *f.shape), f.dtype) for name, f in fields}

    def read(self, start: int, stop: int) -> Batch:
        out = self.empty(stop - start)
        self.read_into([(start, stop, out, 0)])
        return out

    def read_into(self, runs: Iterable[tuple[int, int, Batch, int]]) -> None:
        """Each run is a start, a stop, a batch and a place in it. They rise, and do not overlap."""
        shares = []
        for start, stop, out, at in runs:
            index = bisect.bisect_right(self.starts, start) - 1
            while start < stop:
                first, end = self.starts[index], min(stop, self.starts[index + 1])
                shares.append((self.views[index], range(start - first, end - first), out, at))
                at, start, index = at + end - start, end, index + 1
        self._fill_all(shares)

    def read_sorted(self, positions: Array | Runs) -> Batch:
        out = self.empty(len(positions))
        self._fill_all(
            [(view, rows, out, own.start) for view, rows, own in self._by_file(positions)]
        )
        return out

    def take(self, positions: Array) -> Batch:
        """Rows in any order, repeated or not."""
        order = np.argsort(positions, kind="stable")
        if self.has_large_rows:
            out, tasks = self.empty(len(positions)), []
            for view, places, own in self._by_file(positions[order]):
                size = self._task_rows(len(positions))
                for at in range(0, len(places), size):
                    some, targets = places[at : at + size], order[own][at : at + size].tolist()
                    place = functools.partial(self._place, view, some, out, targets)
                    tasks.append(functools.partial(visit, view.file, place))
            self._run(tasks, len(positions))
            return out
        back = np.empty_like(order)
        back[order] = np.arange(len(order))
        return {k: values.take(back, 0) for k, values in self.read_sorted(positions[order]).items()}

    def _fill_all(self, shares: Sequence[tuple[View, Rows, Batch, int]]) -> None:
        """A task is one visit to a file."""
        total = sum(len(places) for _, places, _, _ in shares)
        visits: list[tuple[View, list[_Share]]] = []
        most, room = self._task_rows(total), 0
        for view, places, out, at in shares:
            size = -(-len(places) // -(-len(places) // most))
            for start in range(0, len(places), size):
                some = places[start : start + size]
                if len(some) > room or visits[-1][0] is not view:
                    visits.append((view, []))
                    room = most
                visits[-1][1].append((some, out, at + start))
                room -= len(some)
        self._run([functools.partial(self._fill, *own) for own in visits], total)

    def _task_rows(self, total: int) -> int:
        """A slow disk gets many tasks, unless each would unpack the same chunks again."""
        most, many = _TASK_BYTES // self.row_bytes, pace.is_slow() and self.is_plain
        return max(1, min(most, max(total // 32, most // 64)) if many else most)

    def _run(self, tasks: Sequence[Callable[[], None]], rows: int) -> None:
        worth_a_core = rows * self.row_bytes > _WORTH_A_CORE * max(8, len(tasks))
        if self.window and not self.has_large_rows:  # short reads, which would vie for the GIL
            worth_a_core = False
        run_all(tasks, item_bytes=self.row_bytes, compute=worth_a_core)

    def _fill(self, view: View, shares: Sequence[_Share]) -> None:
        def fill_runs(reader: FileReader) -> None:
            firsts = [int(rows[0]) for rows, _, _ in shares]
            for name, field in self.fields.items():
                targets = [out[name][at : at + len(rows)] for rows, out, at in shares]
                reader.fill_each(view.stored(field), firsts, targets)

        def fill(reader: FileReader) -> None:
            for places, out, at in shares:
                for part in self._parts(view, places):
                    rows = view.file_rows(reader, part)
                    for name, field in self.fields.items():
                        target = out[name][at : at + len(rows)]
                        if self.window:
                            _fill_windows(reader, view.stored(field), rows, view.stride, target)
                        else:
                            reader.fill(view.stored(field), rows, target)
                    at += len(rows)

        are_runs = len(shares) > 1 and all(isinstance(places, range) for places, _, _ in shares)
        visit(
            view.file, fill_runs if are_runs and view.before is None and not self.window else fill
        )

    def _parts(self, view: View, places: Rows) -> Iterator[Rows]:
        """Rows that must be numbered come a block at a time, so that this takes little memory."""
        if view.before is None and not self.window and self.is_plain:
            yield places
            return
        is_long = isinstance(places, Runs) and len(places) >= _LONG_RUN * len(places.starts)
        for part in places.ranges() if isinstance(places, Runs) and is_long else [places]:
            size = (
                len(part) if view.before is None and isinstance(part, range) else _MOST_BLOCK_ROWS
            )
            for some in (part[start : start + size] for start in range(0, len(part), size)):
                yield as_array(some) if isinstance(some, Runs) else some

    def _place(
        self, view: View, places: Rows, out: Batch, targets: list[int], reader: FileReader
    ) -> None:
        """Read rows one by one, each straight to where it belongs."""
        rows = as_array(view.file_rows(reader, places)).tolist()
        count = math.prod(self.axes)
        together = count if view.stride <= 1 else 1  # a window's rows that lie side by side
        firsts = [row + k * view.stride for row in rows for k in range(0, count, together)]
        for name, field in self.fields.items():
            flat = out[name].reshape(len(out[name]) * count, *field.shape)
            starts = (at * count + k for at in targets for k in range(0, count, together))
            reader.fill_each(
                view.stored(field), firsts, [flat[at : at + together] for at in starts]
            )

    def _by_file(self, ordered: Array | Runs) -> Iterator[tuple[View, Rows, slice]]:
        """Each file's share of sorted positions: as places in it, and as a slice of them."""
        cuts = (
            ordered.places_of(self._edges)
            if isinstance(ordered, Runs)
            else ordered.searchsorted(self._edges)
        )
        for index in np.flatnonzero(cuts[1:] > cuts[:-1]).tolist():
            own = slice(int(cuts[index]), int(cuts[index + 1]))
            yield self.views[index], ordered[own] - self.starts[index], own

    @functools.cached_property
    def _edges(self) -> Array:
        return np.array(self.starts, np.int64)

    def read_with_rows(self, start: int, stop: int) -> tuple[Array, Batch]:
        """Some positions of a table of one file: their rows in it, and their values."""
        (view,) = self.views
        rows = visit(view.file, lambda reader: view.file_rows(reader, range(start, stop)))
        out, whole = self.empty(stop - start), dataclasses.replace(view, before=None)
        self._fill(whole, [(rows, out, 0)])
        return as_array(rows), out

    def origins(self, start: int, stop: int) -> tuple[View, Array, Array]:
        """The file of some positions that lie in one, and their rows and steps in it."""
        index = bisect.bisect_right(self.starts, start) - 1
        view, first = self.views[index], self.starts[index]

        def find(reader: FileReader) -> tuple[View, Array, Array]:
            rows = view.file_rows(reader, range(start - first, stop - first))
            return view, as_array(rows), reader.steps(rows)

        return visit(view.file, find)

    def blocks(
        self, progress: Progress | None = None, scale: int = 1, first: int = 0
    ) -> Iterator[tuple[int, int]]:
        """Ranges of positions, each within one file and small enough to hold in memory."""
        size = scale * min(max(1, _BLOCK_BYTES // self.row_bytes), _MOST_BLOCK_ROWS)
        for low, end in pairwise(self.starts):
            for start in range(max(low, first), end, size):
                stop = min(start + size, end)
                yield start, stop
                if progress:
                    progress(stop, self.rows)


def _fill_windows(reader: FileReader, field: Field, firsts: Rows, stride: int, out: Array) -> None:
    """Where windows overlap, each stored row is read once."""
    length, count = out.shape[1], len(firsts)
    if isinstance(firsts, range) and stride >= count:
        spans = Runs(firsts.start + stride * np.arange(length), np.full(length, count))
        if not reader.fill_spans(field, spans, out):
            for step, span in enumerate(spans.ranges()):
                reader.fill(field, span, out[:, step])
        return
    if isinstance(firsts, range):
        stored = np.empty((count + (length - 1) * stride, *out.shape[2:]), out.dtype)
        reader.fill(field, range(firsts.start, firsts.start + len(stored)), stored)
        places = np.arange(count)[:, None] + stride * np.arange(length)
    else:
        wanted = as_array(firsts)[:, None] + stride * np.arange(length)
        rows, places = np.unique(wanted, return_inverse=True)
        stored = np.empty((len(rows), *out.shape[2:]), out.dtype)
        reader.fill(field, rows, stored)
    stored.take(places.reshape(count, length), 0, out, "clip")  # which is unbuffered

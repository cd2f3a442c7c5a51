"""Rows by position, over many files. This is what a Dataset is underneath."""

import bisect
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from amsrecord._checks import Array, DType
from amsrecord._format.fields import Field
from amsrecord._hdf5.values import check_fits
from amsrecord._read.reader import FileReader, as_array, visit
from amsrecord._read.stored import Rows
from amsrecord._read.view import View

Batch: TypeAlias = dict[str, Array]
Progress: TypeAlias = Callable[[int, int], None]

_LARGE_ROW_BYTES = 2**16  # a copy of such a row costs more than a read of its own
_HUGE_ROW_BYTES = 2**22  # and such a row is taken to have compressed chunks of its own

_BLOCK_BYTES = 2**22
_MOST_BLOCK_ROWS = 2**17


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
        arrays = (array for view in self.views for array in view.snapshot.arrays.values())
        return size >= _HUGE_ROW_BYTES or (
            size >= _LARGE_ROW_BYTES and all(a.is_plain for a in arrays)
        )

    def as_type(self, dtype: DType | None) -> "Table":
        """With floating-point fields converted. Integers and extras stay exact."""
        if dtype is None:
            return self
        return self.of(
            {k: f._replace(dtype=dtype) if f.takes_dtype else f for k, f in self.fields.items()}
        )

    def empty(self, rows: int) -> Batch:
        if rows * self.row_bytes > _BLOCK_BYTES:
            check_fits(rows * self.row_bytes, f"reading {rows:,} rows")
        fields = self.fields.items()
        return {name: np.empty((rows, *self.axes, *f.shape), f.dtype) for name, f in fields}

    def read(self, start: int, stop: int) -> Batch:
        out = self.empty(stop - start)
        self.read_into(out, 0, start, stop)
        return out

    def read_into(self, out: Batch, at: int, start: int, stop: int) -> None:
        index = bisect.bisect_right(self.starts, start) - 1
        while start < stop:
            first, end = self.starts[index], min(stop, self.starts[index + 1])
            self._fill(self.views[index], range(start - first, end - first), out, at)
            at, start, index = at + end - start, end, index + 1

    def take(self, positions: Array) -> Batch:
        """Rows in any order, repeated or not."""
        order = np.argsort(positions, kind="stable")
        ordered = positions[order]
        out = self.empty(len(positions))
        if self.has_large_rows:
            for view, places, own in self._by_file(ordered):
                visit(
                    view.file,
                    functools.partial(self._place, view, places, out, order[own].tolist()),
                )
            return out
        for view, places, own in self._by_file(ordered):
            self._fill(view, places, out, own.start)
        back = np.empty_like(order)
        back[order] = np.arange(len(order))
        return {name: values.take(back, 0) for name, values in out.items()}

    def _fill(self, view: View, places: Rows, out: Batch, at: int) -> None:
        def fill(reader: FileReader) -> None:
            # Selected rows are found a block at a time, so that their numbers take little memory.
            size = len(places) if view.before is None else _MOST_BLOCK_ROWS
            for start in range(0, len(places), size):
                rows = view.file_rows(reader, places[start : start + size])
                for name, field in self.fields.items():
                    target = out[name][at + start : at + start + len(rows)]
                    if self.window:
                        _fill_windows(reader, view.stored(field), rows, view.stride, target)
                    else:
                        reader.fill(view.stored(field), rows, target)

        visit(view.file, fill)

    def _place(
        self, view: View, places: Array, out: Batch, targets: list[int], reader: FileReader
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

    def _by_file(self, ordered: Array) -> Iterator[tuple[View, Array, slice]]:
        """Each file's share of sorted positions: as places in it, and as a slice of them."""
        cuts = ordered.searchsorted(self.starts)
        for index in np.flatnonzero(cuts[1:] > cuts[:-1]).tolist():
            own = slice(int(cuts[index]), int(cuts[index + 1]))
            yield self.views[index], ordered[own] - self.starts[index], own

    def read_with_rows(self, start: int, stop: int) -> tuple[Array, Batch]:
        """Some positions of a table of one file: their rows in it, and their values."""
        (view,) = self.views
        rows = visit(view.file, lambda reader: view.file_rows(reader, range(start, stop)))
        out, whole = self.empty(stop - start), dataclasses.replace(view, before=None)
        self._fill(whole, rows, out, 0)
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
        spans = [range(firsts.start + k * stride, firsts.stop + k * stride) for k in range(length)]
        if not reader.fill_spans(field, spans, out):
            for step, span in enumerate(spans):
                reader.fill(field, span, out[:, step])
        return
    if isinstance(firsts, range):
        stored = np.empty((count + (length - 1) * stride, *out.shape[2:]), out.dtype)
        reader.fill(field, range(firsts.start, firsts.start + len(stored)), stored)
        places = np.arange(count)[:, None] + stride * np.arange(length)
    else:
        rows, places = np.unique(firsts[:, None] + stride * np.arange(length), return_inverse=True)
        stored = np.empty((len(rows), *out.shape[2:]), out.dtype)
        reader.fill(field, rows, stored)
    stored.take(places.reshape(count, length), 0, out, "clip")  # which is unbuffered

"""Rows by position, over many files. This is what a Dataset is underneath."""

import bisect
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import TypeAlias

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


class Table:
    def __init__(self, views: Sequence[View], fields: Mapping[str, Field]):
        self.views = [view for view in views if view.count]
        self.fields = dict(fields)
        self.starts = [0, *accumulate(view.count for view in self.views)]
        self.rows = self.starts[-1]
        self.row_bytes = max(1, sum(field.row_bytes for field in fields.values()))

    @functools.cached_property
    def has_large_rows(self) -> bool:
        """And they lie in one piece, so that reading them one by one wastes nothing."""
        files = (view.snapshot for view in self.views)
        return self.row_bytes >= _HUGE_ROW_BYTES or (
            self.row_bytes >= _LARGE_ROW_BYTES
            and all(a.address for file in files for a in file.arrays.values())
        )

    def as_type(self, dtype: DType | None) -> "Table":
        """With floating-point fields converted. Integers and extras stay exact."""
        fields = {
            name: field._replace(dtype=dtype) if dtype is not None and field.takes_dtype else field
            for name, field in self.fields.items()
        }
        return Table(self.views, fields)

    def empty(self, rows: int) -> Batch:
        if rows * self.row_bytes > _BLOCK_BYTES:
            check_fits(rows * self.row_bytes, f"reading {rows:,} rows")
        return {
            name: np.empty((rows, *field.shape), field.dtype) for name, field in self.fields.items()
        }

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
                    reader.fill(field, rows, target)

        visit(view.file, fill)

    def _place(
        self, view: View, places: Array, out: Batch, targets: list[int], reader: FileReader
    ) -> None:
        """Read rows one by one, each straight to where it belongs."""
        rows = as_array(view.file_rows(reader, places)).tolist()
        for name, field in self.fields.items():
            reader.fill_each(field, rows, [out[name][at : at + 1] for at in targets])

    def _by_file(self, ordered: Array) -> Iterator[tuple[View, Array, slice]]:
        """Each file's share of sorted positions: as places in it, and as a slice of them."""
        cuts = ordered.searchsorted(self.starts)
        for index in np.flatnonzero(cuts[1:] > cuts[:-1]).tolist():
            own = slice(int(cuts[index]), int(cuts[index + 1]))
            yield self.views[index], ordered[own] - self.starts[index], own

    def origins(self, start: int, stop: int) -> tuple[View, Array, Array]:
        """The file of some positions that lie in one, and their rows and steps in it."""
        index = bisect.bisect_right(self.starts, start) - 1
        view, first = self.views[index], self.starts[index]

        def find(reader: FileReader) -> tuple[View, Array, Array]:
            rows = view.file_rows(reader, range(start - first, stop - first))
            return view, as_array(rows), reader.steps(rows)

        return visit(view.file, find)

    def blocks(self, progress: Progress | None = None, scale: int = 1) -> Iterator[tuple[int, int]]:
        """Ranges of positions, each within one file and small enough to hold in memory."""
        size = scale * min(max(1, _BLOCK_BYTES // self.row_bytes), _MOST_BLOCK_ROWS)
        for first, end in pairwise(self.starts):
            for start in range(first, end, size):
                stop = min(start + size, end)
                yield start, stop
                if progress:
                    progress(stop, self.rows)

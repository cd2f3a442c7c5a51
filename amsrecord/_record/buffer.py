"""Where small appends wait for their commit, and the fast check that lets the usual ones in."""

import math
import mmap
import operator
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from amsrecord._checks import Array, DType
from amsrecord._format import names
from amsrecord._format.schema import Schema, Values
from amsrecord._record.arguments import for_all_rows
from amsrecord.errors import is_callers

Outcome = int | tuple[int, dict[str, Any]]

_BYTES = 4 * 2**20
_MOST_BYTES = 32 * 2**20
_MOST_ROWS = 2**16
_FEWEST_ROWS = 2**14  # so that the write of a column is worth its system call
_FEW_ROWS = 128  # beyond this, a memoryview is too slow for strided columns
_CHEAP_COPY_BYTES = 2**18  # copying more than this costs more than a quick commit
_SEQUENCES = (list, tuple)
_NUMBERS = {np.dtype(np.float64): (float, np.float64), np.dtype(np.int64): (int, np.int64)}


def row_bytes(schema: Schema) -> int:
    return sum(field.row_bytes for field in schema.fields.values())


def commit_rows(schema: Schema) -> int:
    """How many rows make a commit worth its system calls."""
    size = sum(field.row_bytes for field in (*schema.sides, *schema.extras))
    wide = min(_FEWEST_ROWS, _MOST_BYTES // size) if schema.layout.by_column else 0
    return min(max(_BYTES // size, wide), _MOST_ROWS)


def worth_copying(schema: Schema, *, quick_commits: bool) -> int:
    """The most rows of an append. `quick_commits` take only a few system calls for each dataset."""
    rows = commit_rows(schema) // 2
    if quick_commits and not schema.layout.by_column:
        return min(rows, _CHEAP_COPY_BYTES // row_bytes(schema))
    return rows


class Buffer:
    """Rows, laid out as the file wants them. How much of it is in use is the caller's to know.

    It takes appends of up to `largest` rows, and the fast check fills it up to `limit`. A `lazy`
    one is seldom filled, and takes memory only as far as it is.
    """

    first = 0  # the row of the file that goes into its first place
    previous: "Buffer | None" = None  # in the background, the one with the rows before that

    def __init__(
        self, schema: Schema, capacity: int, largest: int, *, sampled: bool, lazy: bool = False
    ):
        empty: Callable[..., Array] = _lazily_empty if lazy and os.name == "posix" else np.empty
        by_column = schema.layout.by_column
        self.capacity = self.limit = capacity
        self.largest = largest
        # Sampling comes after the fast check's copy, so that pays only for a few rows.
        self._most = min(largest, _FEW_ROWS) if sampled else largest
        self._arrays: dict[str, Array] = {}  # rows first
        for name, field in schema.fields.items():
            if by_column and name in names.SIDES:  # padded, to keep out of each other's cache sets
                self._arrays[name] = empty((field.shape[0], self.capacity + 16), field.dtype).T
            else:
                self._arrays[name] = empty((self.capacity, *field.shape), field.dtype)
        if names.WEIGHT in self._arrays:
            self._arrays[names.WEIGHT][:] = 1  # a Recorder samples every append, or none
        self._flags = [self._arrays[names.PREDICATE]] if names.PREDICATE in self._arrays else []
        self._extras = {field.name: self._arrays[field.name] for field in schema.extras}
        # For each side: all of it, and a view for each quantity, in the shape in which it comes.
        self._sides = [
            (
                self._arrays[side.name],
                {
                    quantity.name: _view(self._arrays[side.name], quantity.places, quantity.shape)
                    for quantity in (side.quantities if side.shape[0] <= names.MOST_COLUMNS else ())
                },
            )
            for side in schema.sides
        ]
        self._widths = tuple(len(views) for _, views in self._sides)
        targets = [view for _, views in self._sides for view in views.values()] + self._flags
        self._scalars = not any(side.tensors for side in schema.sides) and all(self._widths)
        self._plain = by_column and self._scalars and len(self._sides) == 2 and not self._extras
        if self._plain:
            self._views = [target.data for target in targets]
            self._types = [np.ndarray] * len(targets)
            self._pick_inputs, self._pick_outputs = (_picker(views) for _, views in self._sides)

    def try_put(self, row: int, inputs: Any, outputs: Any, predicate: Any, extras: Any) -> Outcome:
        """Check and copy arrays that are just as the file wants them. It explains nothing.

        Returns their rows, and with them their values if they are too many to copy now. For
        anything else it returns 0.
        """
        start = row - self.first
        try:
            if not self._plain or extras is not None:
                return self._try_arrays(start, inputs, outputs, predicate, extras)
            first, second = inputs, outputs
            if type(first) is dict and len(first) == self._widths[0]:
                first = self._pick_inputs(first)
            if type(second) is dict and len(second) == self._widths[1]:
                second = self._pick_outputs(second)
            if type(first) not in _SEQUENCES or type(second) not in _SEQUENCES:
                return self._try_arrays(start, inputs, outputs, predicate, extras)
            given = [*first, *second] if predicate is None else [*first, *second, predicate]
            if (
                len(first) != self._widths[0]
                or len(second) != self._widths[1]
                or [*map(type, given)] != self._types
                or start + (count := len(given[0])) > self.limit
                or (count > _FEW_ROWS and not (count <= self._most and given[0].flags.contiguous))
            ):
                return self._try_arrays(start, inputs, outputs, predicate, extras)
            # For few rows, checks in Python would cost more than the copy. But a memoryview
            # itself takes only values of exactly its own type and shape.
            rows = slice(start, start + count)
            for view, column in zip(self._views, given):
                view[rows] = column
            return count
        except (TypeError, ValueError, KeyError, OverflowError, NotImplementedError) as error:
            if is_callers(error):
                raise
            return 0

    def _try_arrays(
        self, start: int, inputs: Any, outputs: Any, predicate: Any, extras: Any
    ) -> Outcome:
        if (predicate is None) == bool(self._flags) or (outputs is None) != (len(self._sides) == 1):
            return 0
        # (field, target, value, whether it may be one for all rows)
        items = [(names.PREDICATE, flags, predicate, False) for flags in self._flags]
        for side, (whole, views), value in zip(names.SIDES, self._sides, (inputs, outputs)):
            if type(value) is np.ndarray:
                is_column = value.ndim == 1 and whole.shape[1:] == (1,)
                items.append((side, whole[:, 0] if is_column else whole, value, False))
            elif type(value) is dict and len(value) == len(views) > 0:
                items += [(side, view, value[name], True) for name, view in views.items()]
            elif type(value) in _SEQUENCES and len(value) == whole.shape[1] and self._scalars:
                items += [(side, view, own, False) for view, own in zip(views.values(), value)]
            else:
                return 0
        rowed = (v for _, t, v, _ in items[len(self._flags) :] if getattr(v, "ndim", 0) == t.ndim)
        count = len(next(rowed, (None,)))
        if extras is not None or self._extras:
            if type(extras) is not dict or len(extras) != len(self._extras):
                return 0
            items += [(name, array, extras[name], True) for name, array in self._extras.items()]
        for _, target, value, for_all in items:
            if type(value) is np.ndarray:
                own = target.shape[1:]
                fits = value.shape == (count, *own) or (for_all and value.shape == own)
                if not fits or value.dtype != target.dtype:
                    return 0
            elif not (
                for_all and target.ndim == 1 and type(value) in _NUMBERS.get(target.dtype, ())
            ):
                return 0
        if count <= self._most and start + count <= self.limit:
            for _, target, value, _ in items:
                target[start : start + count] = value
            return count
        values: dict[str, Any] = {side: [] for side, _ in zip(names.SIDES, self._sides)}
        for name, target, value, _ in items:
            if getattr(value, "ndim", 0) < target.ndim:
                value = for_all_rows(np.asarray(value, target.dtype)[None], count)
            if name in names.SIDES:
                values[name].append(value.reshape(count, -1, *self._arrays[name].shape[2:]))
            else:
                values[name] = value
        return count, values

    def put(self, start: int, stop: int, values: Values) -> None:
        start, stop = start - self.first, stop - self.first
        for name, rows in values.items():
            target, place = self._arrays[name][start:stop], 0
            if isinstance(rows, np.ndarray):
                target[...] = rows
                continue
            for segment in rows:
                target[:, place : (place := place + segment.shape[1])] = segment

    def rows(self, start: int, stop: int) -> dict[str, Array]:
        """Views of these rows of the file, which a later `put` overwrites."""
        own = slice(start - self.first, stop - self.first)
        return {name: array[own] for name, array in self._arrays.items()}


def _lazily_empty(shape: tuple[int, ...], dtype: DType) -> Array:
    """NumPy asks for huge pages, so that the first row would make all of a buffer resident."""
    memory = mmap.mmap(-1, math.prod(shape) * dtype.itemsize, mmap.MAP_PRIVATE)
    return np.frombuffer(memory, dtype).reshape(shape)


def _view(side: Array, places: slice, shape: tuple[int, ...]) -> Array:
    """Splitting an axis never copies."""
    return side[:, places].reshape(len(side), *shape, *side.shape[2:])


def _picker(views: dict[str, Array]) -> Callable[[Any], Any]:
    """Takes a side's columns, in order, from a mapping."""
    pick = operator.itemgetter(*views)
    return pick if len(views) > 1 else lambda mapping: (pick(mapping),)

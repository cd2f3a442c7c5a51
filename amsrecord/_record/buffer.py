"""Where small appends wait for their commit, and the fast check that lets the usual ones in."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from amsrecord._checks import Array
from amsrecord._format import names
from amsrecord._format.fields import Field
from amsrecord._format.schema import Schema, Values
from amsrecord.errors import is_callers

FULL = -1

_BYTES = 4 * 2**20
_MOST_BYTES = 32 * 2**20
_MOST_ROWS = 2**16
_FEWEST_ROWS = 4096  # so that the write of a column is worth its system call
_FEW_ROWS = 128  # beyond this, a memoryview is too slow for strided columns
_SEQUENCES = (list, tuple)


class Buffer:
    """Column-major storage. How much of it is in use is the caller's to know."""

    def __init__(self, schema: Schema):
        sides = [schema.fields[side] for side in names.SIDES]
        row_bytes = sum(side.row_bytes for side in sides)
        wide = min(_FEWEST_ROWS, _MOST_BYTES // row_bytes)
        self.capacity = min(max(_BYTES // row_bytes, wide), _MOST_ROWS)
        self.largest = self.capacity // 2  # a larger append is not worth copying
        # Rows first. The padding keeps the columns out of each other's cache sets.
        self._arrays = {
            name: np.empty((*field.shape, self.capacity + 16), field.dtype).T
            for name, field in schema.fields.items()
        }
        if names.WEIGHT in self._arrays:
            self._arrays[names.WEIGHT][:] = 1  # a Recorder samples every append, or none
        self._widths = tuple(side.shape[0] for side in sides)
        self._columns = {side: list(self._arrays[side].T) for side in names.SIDES}
        self._flags = [self._arrays[names.PREDICATE]] if names.PREDICATE in self._arrays else []
        columns = [column for side in names.SIDES for column in self._columns[side]]
        self._views = [column.data for column in (*columns, *self._flags)]
        self._types = [np.ndarray] * len(self._views)
        self._pick_inputs, self._pick_outputs = map(_picker, sides)

    def try_put(self, start: int, inputs: Any, outputs: Any, predicate: Any) -> int:
        """Check and copy arrays that are just as the file wants them. It explains nothing.

        Returns their rows; FULL if they need an empty buffer; and 0 for anything else.
        """
        try:
            if type(inputs) is dict and len(inputs) == self._widths[0]:
                inputs = self._pick_inputs(inputs)
            if type(outputs) is dict and len(outputs) == self._widths[1]:
                outputs = self._pick_outputs(outputs)
            if type(inputs) not in _SEQUENCES or type(outputs) not in _SEQUENCES:
                return self._try_arrays(start, inputs, outputs, predicate)
            given = [*inputs, *outputs] if predicate is None else [*inputs, *outputs, predicate]
            if (len(inputs), len(outputs)) != self._widths or [*map(type, given)] != self._types:
                return 0
            count = len(given[0])
            if start + count > self.capacity or (
                count > _FEW_ROWS and not (count <= self.largest and given[0].flags.contiguous)
            ):
                return self._try_arrays(start, inputs, outputs, predicate)
            # For few rows, checks in Python would cost more than the copy. But a memoryview
            # itself takes only values of exactly its own type and shape.
            rows = slice(start, start + count)
            for view, column in zip(self._views, given):
                view[rows] = column
        except (TypeError, ValueError, KeyError, NotImplementedError) as error:
            if is_callers(error):
                raise
            return 0
        return count

    def _try_arrays(self, start: int, inputs: Any, outputs: Any, predicate: Any) -> int:
        if (predicate is None) == bool(self._flags):
            return 0
        pairs = [(flags, predicate) for flags in self._flags]
        for (side, columns), value in zip(self._columns.items(), (inputs, outputs)):
            if type(value) in _SEQUENCES and len(value) == len(columns):
                pairs += zip(columns, value)
            else:
                is_column = len(columns) == 1 and getattr(value, "ndim", 0) == 1
                pairs.append((columns[0] if is_column else self._arrays[side], value))
        count = len(pairs[0][1]) if type(pairs[0][1]) is np.ndarray else 0
        if not 0 < count <= self.largest:
            return 0
        if start + count > self.capacity:
            return FULL
        for array, value in pairs:
            target = array[start : start + count]
            if (
                type(value) is not np.ndarray
                or value.shape != target.shape
                or value.dtype != array.dtype
            ):
                return 0
            target[...] = value
        return count

    def put(self, start: int, stop: int, values: Values) -> None:
        for name, rows in values.items():
            if isinstance(rows, np.ndarray):
                self._arrays[name][start:stop] = rows
            else:
                for column, given in zip(self._columns[name], rows):
                    column[start:stop] = given

    def head(self, rows: int) -> dict[str, Array]:
        """Views, which the next `put` overwrites."""
        return {name: array[:rows] for name, array in self._arrays.items()}


def _picker(side: Field) -> Callable[[Any], Any]:
    """Takes a side's columns, in order, from a mapping."""
    pick = operator.itemgetter(*side.columns)
    return pick if len(side.columns) > 1 else lambda mapping: (pick(mapping),)

"""Where small appends wait for their commit."""

from typing import Any

import numpy as np

from amsrecord._format import names
from amsrecord._record.batch import Batch, picker
from amsrecord._record.columns import Columns

_BYTES = 4 * 2**20
_MOST_BYTES = 32 * 2**20
_MOST_ROWS = 2**16
_FEWEST_ROWS = 4096  # so that the write of a column is worth its system call
_FEW_ROWS = 128  # beyond this, a memoryview is too slow for strided columns
_SEQUENCES = (list, tuple)


class Buffer:
    """Column-major storage. How much of it is in use is the caller's to know."""

    def __init__(self, columns: Columns, *, weights: bool):
        assert columns.dtype is not None
        inputs, outputs = self._widths = tuple(columns.widths[side] for side in names.SIDES)
        row_bytes = (inputs + outputs) * columns.dtype.itemsize
        wide = min(_FEWEST_ROWS, _MOST_BYTES // row_bytes)
        self.capacity = min(max(_BYTES // row_bytes, wide), _MOST_ROWS)
        self.largest = self.capacity // 2  # a larger append is not worth copying
        # The padding keeps the columns out of each other's cache sets.
        values = np.empty((inputs + outputs, self.capacity + 16), columns.dtype)
        self._sides = [(side, list(side)) for side in (values[:inputs], values[inputs:])]
        self._predicate = np.empty(self.capacity, bool) if columns.predicate else None
        self._weights = np.empty(self.capacity) if weights else None
        flags = [] if self._predicate is None else [self._predicate]
        self._views = [column.data for column in (*values, *flags)]
        self._types = [np.ndarray] * len(self._views)
        self._pick_inputs, self._pick_outputs = (picker(columns, side) for side in names.SIDES)

    def try_put(self, start: int, inputs: Any, outputs: Any, predicate: Any) -> int:
        """Check and copy plain columns in one go. Returns how many rows they have, or 0.

        For few rows, checks in Python would cost more than the copy. But a memoryview itself
        takes only values of exactly its own type and shape.
        """
        try:
            if (len(inputs), len(outputs)) != self._widths or self._weights is not None:
                return 0
            if type(inputs) is dict:
                inputs = self._pick_inputs(inputs)
            elif type(inputs) not in _SEQUENCES:
                return 0
            if type(outputs) is dict:
                outputs = self._pick_outputs(outputs)
            elif type(outputs) not in _SEQUENCES:
                return 0
            given = [*inputs, *outputs] if predicate is None else [*inputs, *outputs, predicate]
            count = len(given[0])
            if start + count > self.capacity or [*map(type, given)] != self._types:
                return 0
            if count > _FEW_ROWS and not (count <= self.largest and given[0].flags.contiguous):
                return 0
            rows = slice(start, start + count)
            for view, column in zip(self._views, given):
                view[rows] = column
        except (TypeError, ValueError, KeyError, NotImplementedError):
            return 0
        return count

    def put(self, start: int, batch: Batch) -> None:
        rows = slice(start, start + batch.rows)
        for (side, columns), part in zip(self._sides, (batch.inputs, batch.outputs)):
            if isinstance(part, np.ndarray):
                side[:, rows] = part
            else:
                for column, values in zip(columns, part):
                    column[rows] = values
        if self._predicate is not None:
            self._predicate[rows] = batch.predicate
        if self._weights is not None:
            self._weights[rows] = 1 if batch.weights is None else batch.weights

    def head(self, rows: int) -> Batch:
        (inputs, _), (outputs, _) = self._sides
        predicate = None if self._predicate is None else self._predicate[:rows]
        weights = None if self._weights is None else self._weights[:rows]
        return Batch(rows, inputs[:, :rows], outputs[:, :rows], predicate, weights)

"""Where small appends wait for their commit."""

import numpy as np

from amsrecord._checks import DType
from amsrecord._record.batch import Batch

_BYTES = 4 * 2**20
_MOST_BYTES = 32 * 2**20
_MOST_ROWS = 2**16
_FEWEST_ROWS = 4096  # so that the write of a column is worth its system call


class Buffer:
    """Column-major storage. How much of it is in use is the caller's to know."""

    def __init__(self, inputs: int, outputs: int, dtype: DType, *, predicate: bool, weights: bool):
        row_bytes = (inputs + outputs) * dtype.itemsize
        wide = min(_FEWEST_ROWS, _MOST_BYTES // row_bytes)
        self.capacity = min(max(_BYTES // row_bytes, wide), _MOST_ROWS)
        # The padding keeps the columns out of each other's cache sets.
        values = np.empty((inputs + outputs, self.capacity + 16), dtype)
        self._sides = [(side, list(side)) for side in (values[:inputs], values[inputs:])]
        self._predicate = np.empty(self.capacity, bool) if predicate else None
        self._weights = np.empty(self.capacity) if weights else None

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

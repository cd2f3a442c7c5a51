"""The one description of a field, for the writer, the reader and the converter."""

import math
from typing import NamedTuple

import numpy as np

from amsrecord._checks import DType
from amsrecord._format import names

_MOST_NAMES = 2**20  # naming 10^12 columns would itself exhaust the memory


class Field(NamedTuple):
    """Values that every row has. The rest describes the columns of inputs or outputs."""

    name: str
    dtype: DType
    shape: tuple[int, ...] = ()  # of one row
    columns: tuple[str, ...] = ()
    named: bool = False  # if not, `columns` are the names that AMS's datasets would have
    units: tuple[str, ...] = ()  # one for each column, if any has one
    picks: tuple[int, ...] | None = None  # the stored columns, where only some are selected

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def pick(self, places: list[int]) -> "Field":
        """With only the columns at these places."""
        stored = self.picks or range(len(self.columns))
        columns = tuple(self.columns[place] for place in places)
        return self._replace(
            shape=(len(places), *self.shape[1:]),
            columns=columns,
            named=columns != names.columns(self.name, len(places)),
            units=tuple(self.units[place] for place in places if self.units),
            picks=tuple(stored[place] for place in places),
        )


def side_field(
    side: str, dtype: DType, shape: tuple[int, ...], given: tuple[str, ...] = ()
) -> Field:
    """Inputs or outputs. A table has columns, whether or not their names are given."""
    if len(shape) != 1 or shape[0] > _MOST_NAMES:
        return Field(side, dtype, shape)
    return Field(side, dtype, shape, given or names.columns(side, shape[0]), bool(given))


PREDICATE = Field(names.PREDICATE, np.dtype(bool))
WEIGHT = Field(names.WEIGHT, np.dtype(np.float64))
STEP_FIELDS = {
    names.STEPS: Field(names.STEPS, np.dtype(np.int64), (3,)),
    names.ROLLBACKS: Field(names.ROLLBACKS, np.dtype(np.int64)),
}

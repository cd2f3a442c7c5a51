"""One field's statistics, and which data they apply to."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from amsrecord._base.checks import Array, DType, listing
from amsrecord._schema import names
from amsrecord._schema.fields import Field
from amsrecord._stats.coding import Coding
from amsrecord._stats.transforms import Transform
from amsrecord.errors import ArgumentError

NEVER_SCALED = (names.PREDICATE, names.WEIGHT, names.MASK)  # even in other programs' files
ARRAYS = ("count", "mean", "std", "min", "max", "nan", "inf")
_FLOAT64 = np.dtype(np.float64)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class FieldStats:
    """One field's statistics, as arrays in the shape of a row without its pooled axes.

    They describe what is scaled: the values after transforms, residuals and differences.

    Attributes:
        count: How many values are finite. The next four are of those, or NaN if there are none.
        mean: Their mean.
        std: Their standard deviation, which divides by `count`.
        min: The smallest.
        max: The largest.
        nan: How many values are NaN.
        inf: How many are infinite.
        names: The columns, for inputs and outputs.
        is_feature: Whether `normalize` changes the field.
        pooled_axes: How many last axes of a row, such as a grid's, count as samples.
        dtype: The values' type. A spread within its rounding counts as none.
        units: Those of the columns, or the one of a field without columns. A Loader checks them.
        directions: For each axis, 1 if its coordinates rise, -1 if they fall, and 0 if that is not
            known. A Loader checks them.
        packing: The CF factors that the values lacked, as text; None if saved before 2.0.
        transforms: For each column, its (name, parameter) or None. Empty if no column has one.
        residuals: For each column, the input that it is a difference from, or "". Likewise.
        states: With `differences`, the statistics of the steps themselves.
        resolution: With any of those three, the `std` up to which a column is a constant.
        sample: Some rows of flat inputs, as they were recorded, for a Surrogate's gate.
    """

    count: Array
    mean: Array
    std: Array
    min: Array
    max: Array
    nan: Array
    inf: Array
    names: tuple[str, ...]
    is_feature: bool
    pooled_axes: int = 0
    dtype: DType = _FLOAT64
    units: tuple[str, ...] = ()
    directions: tuple[int, ...] = ()
    packing: str | None = ""
    transforms: tuple[Transform | None, ...] = ()
    residuals: tuple[str, ...] = ()
    states: "FieldStats | None" = None
    resolution: Array | None = None
    sample: Array | None = None

    @property
    def nonfinite(self) -> Array:
        """How many values are NaN or infinite."""
        return np.asarray(self.nan + self.inf)

    @property
    def shift(self) -> Array:
        """What `normalize` subtracts in `(values - shift) / scale`. It broadcasts against rows."""
        return self._for_rows(np.where(self.is_feature, np.nan_to_num(self.mean), 0.0))

    @property
    def scale(self) -> Array:
        """What `normalize` divides by: `std`, or 1 for a constant column, which is only shifted."""
        return self._for_rows(np.where(self.is_feature & varies(self), self.std, 1.0))

    def _for_rows(self, values: Array) -> Array:
        return values.reshape(values.shape + (1,) * self.pooled_axes)


def rounding(dtype: DType) -> float:
    """The spread, as a share of the mean, up to which a column is a constant.

    A float64 has usually been through much arithmetic. A float32 has mostly been rounded once.
    """
    return 2.0**-22 if dtype == np.float32 else 2.0**-40 if dtype.kind == "f" else 0.0


def resolution_of(field: FieldStats) -> Array:
    """The spread up to which each column is a constant."""
    if field.resolution is None:
        return np.asarray(rounding(field.dtype) * np.abs(field.mean))
    return field.resolution


def varies(field: FieldStats) -> Array:
    return np.asarray(field.std > resolution_of(field))


def is_scaled(field: Field) -> bool:
    return field.takes_dtype and field.is_feature and field.name not in NEVER_SCALED


def coding_of(stats: Mapping[str, FieldStats], name: str) -> Coding:
    field = stats[name]
    axis = -(field.mean.ndim + field.pooled_axes) if field.names else 0
    inputs = stats[names.INPUTS].names if names.INPUTS in stats else ()
    return Coding.of(field.transforms, field.residuals, axis, inputs)


def check_applies(stats: FieldStats, field: Field) -> None:
    """Raise if statistics are of other columns, units or axes than a field's."""
    if stats.names != field.columns:
        advice = "compute them on the same columns, as with data.stats()"
        if field.columns and set(field.columns) <= set(stats.names):
            advice += ", or use stats.select(data.input_names + data.output_names)"
        raise ArgumentError(
            f"the statistics are of the columns {listing(stats.names)}, but the "
            f"data has {listing(field.columns)}: {advice}"
        )
    advice = "compute them on data of the same kind, with data.stats()"
    for column, known, unit in zip(field.columns or [field.name], stats.units, field.all_units):
        if known and unit and known != unit:
            raise ArgumentError(
                f"the statistics have {column!r} in {known!r}, but the data in {unit!r}: {advice}"
            )
    if _is_of_other_numbers(stats, field):
        raise ArgumentError(
            f"the statistics of {field.name!r} and the data are not decoded alike (before version "
            f"2.0, scale_factor and missing values were never applied): {advice}"
        )
    if any(known * own < 0 for known, own in zip(stats.directions, field.meaning.directions)):
        raise ArgumentError(
            f"the coordinates of {field.name!r} run in the opposite order to those of the "
            f"statistics: {advice}"
        )


def _is_of_other_numbers(stats: FieldStats, field: Field) -> bool:
    """Whether one is of a file's stored numbers, and the other of what they stand for."""
    meaning = field.meaning
    stats = stats.states or stats
    if meaning.is_unpacked:
        return stats.packing != ""
    if stats.packing not in (None, meaning.packing):
        return True
    became_float = stats.packing is None and stats.dtype.kind != "f" and field.dtype.kind == "f"
    return bool(
        meaning.marks and (became_float or np.isin([stats.min, stats.max], meaning.marks).any())
    )

"""Anything array-like as NumPy arrays on the host, and which of its axes are the rows."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from amsrecord._arrays import as_numpy, table_columns
from amsrecord._checks import Array, listing
from amsrecord._format.fields import Shape
from amsrecord.errors import ArgumentError, ArgumentTypeError

NUMBERS = (bool, int, float)  # Python's own, which have no width

_SPELLINGS = (
    'pass named columns {"a": a, "b": b}, a list of 1-D arrays [a, b], '
    "a (rows, features) array, or one column as np.array([...])"
)
DECLARE = (
    "Give a vector or tensor a name, and declare its components, as in "
    "Recorder(..., shapes={'stress': (3, 3)}). Declare the axes of a snapshot with grid=(64, 64)"
)


def to_numpy(value: Any, what: str) -> Array:
    if type(value) is np.ndarray and value.dtype.kind in "biuf":
        return value
    array = as_numpy(value, what)
    if array.dtype.name == "bfloat16":  # JAX
        return array.astype(np.float32)
    if array.dtype.kind not in "biuf":
        raise ArgumentTypeError(
            f"{what} must be a numeric array of real values, not {type(value).__name__} of "
            f"{array.dtype}: pass a dense column for each real quantity"
        )
    return array


class Side(NamedTuple):
    """The inputs or the outputs of one append."""

    segments: list[Array]  # each (rows, columns, *grid), with 1 row if it holds for all
    rows: Shape  # the axes that became the rows; none if every segment holds for all
    names: tuple[str, ...] | None = None  # of the segments
    numbers: frozenset[int] = frozenset()  # the ids of the segments that were Python's numbers
    is_table: bool = False

    @property
    def width(self) -> int:
        return sum(segment.shape[1] for segment in self.segments)


def split_side(value: Any, side: str, shapes: Mapping[str, Shape], grid: Shape) -> Side:
    """Tell the forms of argument apart by type, never by shape."""
    if isinstance(value, Mapping):
        return _named(list(value.keys()), list(value.values()), side, shapes, grid)
    if (table := table_columns(value, side)) is not None:
        keys, items = [key for key, _ in table], [column for _, column in table]
        return _named(keys, items, side, {} if hasattr(value, "iloc") else shapes, grid)
    if isinstance(value, list | tuple):
        return _listed(value, side, grid)
    array = to_numpy(value, side)
    if array.ndim == 1 and not grid:
        return Side([array[:, None]], array.shape)
    if array.ndim == 2 + len(grid) and array.shape[2:] == grid:
        return Side([array], array.shape[:1], is_table=True)
    if not grid:
        raise ArgumentError(f"{side} has shape {array.shape}, not (rows, features). {DECLARE}")
    if array.shape[-len(grid) - 1 : -1] == grid != array.shape[-len(grid) :]:
        advice = f"Its channels are last: move them with np.moveaxis(array, -1, {-len(grid) - 1})"
    else:
        advice = "One snapshot is array[None], and one channel is array[:, None]"
    wanted = ", ".join(["rows", "channels", *map(str, grid)])
    raise ArgumentError(f"{side} has shape {array.shape}, but must be ({wanted}). {advice}")


def _listed(items: Sequence[Any], side: str, grid: Shape) -> Side:
    if any(
        type(i) is not np.ndarray and (isinstance(i, list | tuple) or np.isscalar(i)) for i in items
    ):
        raise ArgumentTypeError(
            f"{side} is a list of lists or of scalars, which could mean rows or columns: "
            + _SPELLINGS
        )
    labels = [f"{side}[{index}]" for index in range(len(items))]
    columns = list(map(to_numpy, items, labels))
    for label, column in zip(labels, columns):
        if column.ndim != 1 and not grid:
            kind = ArgumentError if column.ndim else ArgumentTypeError
            raise kind(f"{label} has shape {column.shape}, but a list holds 1-D columns. {DECLARE}")
    rows = [row_axes(column, label, (), grid) for column, label in zip(columns, labels)]
    segments = [column.reshape(math.prod(own), 1, *grid) for column, own in zip(columns, rows)]
    return Side(segments, _common_rows(labels, rows, side))


def _named(
    keys: list[Any], items: list[Any], side: str, shapes: Mapping[str, Shape], grid: Shape
) -> Side:
    if not all(isinstance(key, str) for key in keys):
        raise ArgumentTypeError(
            f"the names of {side} must be str, not {listing(keys)}: rename them, or pass an array"
        )
    labels = [f"{side}[{key!r}]" for key in keys]
    segments, rows = [], []
    for key, item, label in zip(keys, items, labels):
        array, shape = to_numpy(item, label), shapes.get(key, ())
        if grid and not (array.ndim or shape):
            array = np.broadcast_to(array, grid)
        rows.append(row_axes(array, label, shape, grid))
        segments.append(array.reshape(math.prod(rows[-1]), math.prod(shape), *grid))
    numbers = frozenset(id(own) for own, item in zip(segments, items) if type(item) in NUMBERS)
    return Side(segments, _common_rows(labels, rows, side), tuple(map(str, keys)), numbers)


def for_all_rows(array: Array, rows: int) -> Array:
    """`array` has that many rows, or one that holds for all."""
    return array if len(array) == rows else np.broadcast_to(array, (rows, *array.shape[1:]))


def row_axes(array: Array, label: str, shape: Shape, grid: Shape) -> Shape:
    """What is left of an array's axes without the components and the grid."""
    count = array.ndim - len(shape) - len(grid)
    if count >= 0 and array.shape[count:] == shape + grid:
        return array.shape[:count]
    parts = [f"its components {shape}"] * bool(shape) + [f"the grid {grid}"] * bool(grid)
    advice = "Match that, or declare other shapes= or grid="
    if shape and grid and array.shape[count:] == grid + shape:
        last = tuple(range(-len(shape), 0))
        moved = tuple(axis - len(grid) for axis in last)
        advice = f"The components come before the grid: use np.moveaxis(array, {last}, {moved})"
    elif grid and not shape and array.shape[-len(grid) - 1 : -1] == grid:
        advice = (
            "If its last axis has components, declare them with shapes=, and put them before "
            f"the grid with np.moveaxis(array, -1, {-len(grid) - 1})"
        )
    elif shape and not grid and array.shape[: len(shape)] == shape:
        first = tuple(range(len(shape)))
        moved = tuple(axis - len(shape) for axis in first)
        advice = f"The components come after the rows: use np.moveaxis(array, {first}, {moved})"
    raise ArgumentError(
        f"{label} has shape {array.shape}, but must end in {' and then '.join(parts)}. {advice}"
    )


def _common_rows(labels: list[str], rows: list[Shape], side: str) -> Shape:
    if not labels:
        raise ArgumentError(f"{side} has no columns: {_SPELLINGS}")
    first = next((index for index, own in enumerate(rows) if own), 0)
    for label, own in zip(labels, rows):
        if own and own != rows[first]:
            raise ArgumentError(
                f"{label} has rows of shape {own}, but {labels[first]} has {rows[first]}: every "
                "column needs the same length, one value for each row"
                + f". {DECLARE}"
                * (len(own) + len(rows[first]) > 2)
            )
    return rows[first]

"""The check that explains: any append's arguments, checked whole before any of it is kept."""

import dataclasses
import math
from typing import Any

import numpy as np

from amsrecord._checks import Array, DType, listing
from amsrecord._format import names
from amsrecord._format.fields import Field, side_field
from amsrecord._hdf5.values import cast
from amsrecord._record.arguments import Side, check_total_width, split_side, to_numpy
from amsrecord._record.expected import Expected, check_names
from amsrecord.errors import ArgumentError, ArgumentTypeError

Checked = dict[str, Any]  # `Values`: views of the caller's arrays, unless they had to change


def take(values: Checked, rows: Array) -> Checked:
    return {
        name: given[rows] if isinstance(given, np.ndarray) else [column[rows] for column in given]
        for name, given in values.items()
    }


def check_append(
    inputs: Any, outputs: Any, predicate: Any, where: Any, known: Expected
) -> tuple[int, Checked, Expected]:
    """The rows to keep, their values, and all that is known of the recording once they are kept."""
    sides = {key: split_side(value, key) for key, value in zip(names.SIDES, (inputs, outputs))}
    if hasattr(inputs, "iloc") and hasattr(outputs, "iloc"):
        _check_same_index(inputs.index, outputs.index)
    check_total_width(sum(len(side.columns) for side in sides.values()), "inputs and outputs")
    shape = _common_shape(*sides.values())
    rows = math.prod(shape)
    fields = {key: _align(key, side, known) for key, side in sides.items()}
    values: Checked = {key: side.values for key, side in sides.items()}
    types = {
        column.dtype
        for side in sides.values()
        for column in (side.columns[:1] if side.is_table else side.columns)
    }
    dtype = _stored_type(types, known, rows)
    if not known.fixed:
        known = dataclasses.replace(known, sides=fields, dtype=dtype, fixed=True)
    if (flags := _check_predicate(predicate, known, shape)) is not None:
        values[names.PREDICATE] = flags
    if where is not None:
        mask = _per_row(where, "where", shape)
        if mask.dtype != bool and rows:
            raise ArgumentTypeError(
                f"where must be a boolean mask of the rows to keep, not an array of {mask.dtype}"
            )
        kept = np.flatnonzero(mask)
        rows, values = len(kept), take(values, kept)
    if types != {dtype}:
        values.update({key: _cast(values[key], fields[key], dtype, known) for key in sides})
    return rows, values, known


def _check_same_index(first: Any, second: Any) -> None:
    if len(first) == len(second) and not first.equals(second):
        raise ArgumentError(
            "inputs and outputs have different pandas indexes, but rows are paired by position: "
            "align them, or call .reset_index(drop=True) on both"
        )


def _common_shape(inputs: Side, outputs: Side) -> tuple[int, ...]:
    rows = math.prod(inputs.shape), math.prod(outputs.shape)
    if rows[0] != rows[1]:
        transposed = (inputs.is_table and len(inputs.columns) == rows[1]) or (
            outputs.is_table and len(outputs.columns) == rows[0]
        )
        raise ArgumentError(
            f"inputs has {rows[0]} rows, but outputs has {rows[1]}: they need the same length"
            + (". An array is (rows, features): did you mean its .T?" if transposed else "")
        )
    if len(inputs.shape) > 1 and len(outputs.shape) > 1 and inputs.shape != outputs.shape:
        raise ArgumentError(
            f"the input fields have shape {inputs.shape}, but the output fields "
            f"{outputs.shape}: their cells would not line up"
        )
    return max(inputs.shape, outputs.shape, key=len)


def _align(key: str, side: Side, known: Expected) -> Field:
    """Put named columns in the file's order, and describe them."""
    field = known.sides.get(key) or side_field(key, np.dtype(float), (len(side.columns),))
    expected, width = field.columns, field.shape[0]
    if side.names is not None:
        if sorted(side.names) == sorted(expected):
            by_name = dict(zip(side.names, side.columns))
            side.columns = [by_name[name] for name in expected]
            return field
        if known.fixed or field.named:
            raise ArgumentError(
                f"{key} has the names {listing(side.names)}, but this recording's are "
                f"{listing(expected)}: use those, or record under another prefix"
            )
    if len(side.columns) != width:
        hint = ". Did you mean its .T?" if side.is_table and side.shape[0] == width else ""
        raise ArgumentError(
            f"{key} has {len(side.columns)} columns, but this recording has {width} "
            f"({listing(expected)}); other widths need another prefix or directory{hint}"
        )
    return field._replace(columns=check_names(side.names, key), named=True) if side.names else field


def _stored_type(types: set[DType], known: Expected, rows: int) -> DType:
    dtype = known.dtype
    if dtype is None:
        narrow = all(np.can_cast(kind, np.float32) for kind in types)
        dtype = np.dtype(np.float32 if narrow else np.float64)
    wide = [kind for kind in types if not np.can_cast(kind, dtype)]
    if wide and rows and not known.may_narrow:
        raise ArgumentTypeError(
            f"this recording stores {dtype}, so {wide[0].name} values would lose precision: "
            f"convert them first, or allow it with Recorder(..., dtype='{dtype}')"
        )
    return dtype


def _cast(given: Any, field: Field, dtype: DType, known: Expected) -> Any:
    def one(values: Array, what: str) -> Array:
        if known.may_narrow and values.dtype.kind != "f":
            return values.astype(dtype)
        return cast(values, dtype, what)

    if isinstance(given, np.ndarray):
        return one(given, field.name)
    return [one(column, f"column {name!r}") for column, name in zip(given, field.columns)]


def _check_predicate(predicate: Any, known: Expected, shape: tuple[int, ...]) -> Array | None:
    if predicate is None:
        if known.predicate:
            raise ArgumentError(
                "store_predicate=True needs a predicate in every append: a boolean for each row, "
                "True where a surrogate produced its outputs"
            )
        return None
    if not known.predicate:
        raise ArgumentError(
            "a predicate was given, but this Recorder stores none. Pass store_predicate=True to "
            "keep it, or append with where=~predicate to keep only the physics rows"
        )
    values = _per_row(predicate, "predicate", shape)
    flags = values.astype(bool)
    if (flags != values).any():
        raise ArgumentError(
            f"predicate must hold booleans, or 0 and 1, not {values[flags != values][0]}"
        )
    return flags


def _per_row(value: Any, what: str, shape: tuple[int, ...]) -> Array:
    array = to_numpy(value, what)
    if array.shape not in (shape, (math.prod(shape),)):
        raise ArgumentError(
            f"{what} has shape {array.shape}, but needs one value for each row: shape {shape}"
        )
    return array.reshape(-1)

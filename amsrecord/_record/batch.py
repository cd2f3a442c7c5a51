"""The arguments of one append, checked whole before any of it is kept."""

import dataclasses
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from amsrecord._checks import Array, DType, listing
from amsrecord._format import names
from amsrecord._hdf5.values import convert
from amsrecord._record.arrays import Side, check_total_width, split_side, to_numpy
from amsrecord._record.columns import Columns, check_names
from amsrecord.errors import ArgumentError, ArgumentTypeError

Part = Sequence[Array] | Array  # the columns of a side; a 2-D array is (features, rows)


class Batch(NamedTuple):
    """Views of the caller's arrays, or copies where the type had to change."""

    rows: int
    inputs: Part
    outputs: Part
    predicate: Array | None = None
    weights: Array | None = None

    def take(self, rows: Array) -> "Batch":
        predicate = None if self.predicate is None else self.predicate[rows]
        return Batch(len(rows), _take(self.inputs, rows), _take(self.outputs, rows), predicate)


def _take(part: Part, rows: Array) -> Part:
    return part[:, rows] if isinstance(part, np.ndarray) else [column[rows] for column in part]


def picker(columns: Columns, side: str) -> Callable[[Any], Any]:
    """Takes a side's columns, in order, from a mapping."""
    labels = columns.labels(side)
    pick = operator.itemgetter(*labels)
    return pick if len(labels) > 1 else lambda mapping: (pick(mapping),)


class Shortcut:
    """Recognises the usual append in a few microseconds: arrays just as the file wants them.

    It never raises. Whatever it does not recognise goes to `check_batch`.
    """

    def __init__(self, columns: Columns):
        self._dtype = columns.dtype
        self._predicate = columns.predicate
        self._inputs, self._outputs = (
            (columns.widths[side], picker(columns, side)) for side in names.SIDES
        )

    def match(self, inputs: Any, outputs: Any, predicate: Any) -> Batch | None:
        ndarray, dtype = np.ndarray, self._dtype
        shape: tuple[int, ...] | None = None
        parts = []
        for value, (width, pick) in ((inputs, self._inputs), (outputs, self._outputs)):
            kind = type(value)
            if kind is ndarray:
                value = value.T if value.ndim != 1 else value[None]
                if value.ndim != 2 or len(value) != width:
                    return None
                probes = [value[0]]
            elif kind not in (list, tuple, dict) or len(value) != width:
                return None
            elif kind is dict:
                try:
                    probes = value = pick(value)
                except KeyError:
                    return None
            else:
                probes = value
            if shape is None:
                shape = getattr(probes[0], "shape", ())
            for column in probes:
                if type(column) is not ndarray or column.shape != shape:
                    return None
                if column.dtype is not dtype and column.dtype != dtype:
                    return None
            parts.append(value)
        if shape is None or len(shape) != 1 or self._predicate == (predicate is None):
            return None
        if predicate is not None and not (
            type(predicate) is ndarray and predicate.dtype == bool and predicate.shape == shape
        ):
            return None
        return Batch(shape[0], parts[0], parts[1], predicate)


def check_batch(
    inputs: Any, outputs: Any, predicate: Any, where: Any, known: Columns
) -> tuple[Batch, Columns]:
    """The batch, and all that is known of the columns once it is kept."""
    sides = {
        names.INPUTS: split_side(inputs, names.INPUTS),
        names.OUTPUTS: split_side(outputs, names.OUTPUTS),
    }
    if hasattr(inputs, "iloc") and hasattr(outputs, "iloc"):
        _check_same_index(inputs.index, outputs.index)
    check_total_width(sum(len(side.columns) for side in sides.values()), "inputs and outputs")
    shape = _common_shape(*sides.values())
    rows = math.prod(shape)
    labels = dict(known.names)
    for key, side in sides.items():
        if found := _align(key, side, known):
            labels[key] = found
    types = {
        column.dtype
        for side in sides.values()
        for column in (side.columns[:1] if side.is_table else side.columns)
    }
    dtype = _stored_type(types, known, rows)
    widths = {key: len(side.columns) for key, side in sides.items()}
    columns = known
    if not known.fixed:
        columns = dataclasses.replace(known, widths=widths, names=labels, dtype=dtype, fixed=True)
        columns.check_distinct()

    first, second = (side.columns for side in sides.values())
    batch = Batch(rows, first, second, _check_predicate(predicate, known, shape))
    if where is not None:
        mask = _per_row(where, "where", shape)
        if mask.dtype != bool and rows:
            raise ArgumentTypeError(
                f"where must be a boolean mask of the rows to keep, not an array of {mask.dtype}"
            )
        batch = batch.take(np.flatnonzero(mask))
    if types != {dtype}:
        batch = batch._replace(
            inputs=_cast(batch.inputs, names.INPUTS, dtype, columns),
            outputs=_cast(batch.outputs, names.OUTPUTS, dtype, columns),
        )
    return batch, columns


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


def _align(key: str, side: Side, known: Columns) -> tuple[str, ...] | None:
    """Put named columns in the file's order. Returns their names if these are new."""
    width = known.widths.get(key, len(side.columns))
    expected = known.names.get(key) or names.columns(key, width)
    if side.names is not None:
        if sorted(side.names) == sorted(expected):
            by_name = dict(zip(side.names, side.columns))
            side.columns = [by_name[name] for name in expected]
            return None
        if known.fixed or key in known.names:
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
    return None if side.names is None else check_names(side.names, key)


def _stored_type(types: set[DType], known: Columns, rows: int) -> DType:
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


def _cast(part: Part, side: str, dtype: DType, columns: Columns) -> Part:
    def cast(values: Array, what: str) -> Array:
        if columns.may_narrow and values.dtype.kind != "f":
            return values.astype(dtype)
        return convert(values, dtype, what)

    if isinstance(part, np.ndarray):
        return cast(part, side)
    return [cast(column, f"column {name!r}") for column, name in zip(part, columns.labels(side))]


def _check_predicate(predicate: Any, known: Columns, shape: tuple[int, ...]) -> Array | None:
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

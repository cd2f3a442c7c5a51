"""Anything array-like as NumPy arrays on the host, without importing its package."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from amsrecord._checks import Array, listing
from amsrecord._format.names import MOST_COLUMNS
from amsrecord._hdf5.values import has_masked_entries
from amsrecord.errors import ArgumentError, ArgumentTypeError

_SPELLINGS = (
    'pass named columns {"a": a, "b": b}, a list of 1-D arrays [a, b], '
    "a (rows, features) array, or one column as np.array([...])"
)


def to_numpy(value: Any, what: str) -> Array:
    if type(value) is np.ndarray and value.dtype.kind in "biuf":
        return value
    if has_masked_entries(value):
        raise ArgumentError(
            f"{what} has masked entries: fill them with .filled(np.nan), "
            "or pass its .data and drop the rows with where="
        )
    if hasattr(getattr(value, "dtype", None), "na_value") and value.isna().any():
        raise ArgumentError(f"{what} has missing entries: fill them, or drop their rows")
    try:
        if hasattr(value, "detach") and hasattr(value, "cpu"):  # torch
            value = value.detach()
            if value.is_floating_point() and value.element_size() < 4:
                value = value.float()  # NumPy has no bfloat16
            value = value.cpu().resolve_neg()
        elif hasattr(value, "__cuda_array_interface__") and hasattr(value, "get"):  # CuPy
            value = value.get()
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ArgumentTypeError(f"{what} is not an array that NumPy can view: {error}") from None
    if array.dtype.name == "bfloat16":  # JAX
        return array.astype(np.float32)
    if array.dtype.kind not in "biuf":
        raise ArgumentTypeError(
            f"{what} must be a numeric array of real values, not {type(value).__name__} of "
            f"{array.dtype}: pass a dense column for each real quantity"
        )
    return array


@dataclasses.dataclass
class Side:
    """The inputs or the outputs of one append."""

    columns: list[Array] | Array  # a 2-D array is (features, rows)
    shape: tuple[int, ...]  # of one column, before a mesh field is flattened
    names: tuple[str, ...] | None = None

    @property
    def is_table(self) -> bool:
        return isinstance(self.columns, np.ndarray)

    @property
    def values(self) -> list[Array] | Array:
        return self.columns.T if isinstance(self.columns, np.ndarray) else self.columns


def split_side(value: Any, side: str) -> Side:
    """Tell the forms of argument apart by type, never by shape."""
    if isinstance(value, Mapping):
        return _named(list(value.keys()), list(value.values()), side)
    if hasattr(value, "columns") and hasattr(value, "iloc"):  # pandas
        _check_width(len(value.columns), side)
        return _named(list(value.columns), [column for _, column in value.items()], side)
    if isinstance(value, list | tuple):
        return _listed(value, side)
    array = to_numpy(value, side)
    if array.ndim == 1:
        return Side([array], array.shape)
    if array.ndim != 2:
        raise ArgumentError(
            f"{side} has shape {array.shape}: {_SPELLINGS}. Mesh fields go in a mapping"
        )
    _check_width(array.shape[1], side)
    return Side(array.T, array.shape[:1])


def _listed(items: list[Any] | tuple[Any, ...], side: str) -> Side:
    if any(isinstance(item, list | tuple) or np.isscalar(item) for item in items):
        raise ArgumentTypeError(
            f"{side} is a list of lists or of scalars, which could mean rows or columns: "
            + _SPELLINGS
        )
    _check_width(len(items), side)
    columns = [to_numpy(item, f"{side}[{index}]") for index, item in enumerate(items)]
    for index, column in enumerate(columns):
        if column.ndim != 1:
            kind = ArgumentError if column.ndim else ArgumentTypeError
            raise kind(
                f"{side}[{index}] has shape {column.shape}, but a list holds 1-D columns: "
                f"flatten it with .ravel(), or {_SPELLINGS}"
            )
    _check_even([f"{side}[{index}]" for index in range(len(columns))], columns)
    return Side(columns, columns[0].shape)


def _named(keys: list[Any], items: list[Any], side: str) -> Side:
    _check_width(len(items), side)
    if not all(isinstance(key, str) for key in keys):
        raise ArgumentTypeError(
            f"the names of {side} must be str, not {listing(keys)}: rename them, or pass an array"
        )
    labels = [f"{side}[{key!r}]" for key in keys]
    fields = [to_numpy(item, label) for item, label in zip(items, labels)]
    _check_even(labels, fields)
    return Side([field.reshape(-1) for field in fields], fields[0].shape, tuple(map(str, keys)))


def _check_even(labels: list[str], columns: list[Array]) -> None:
    for label, column in zip(labels, columns):
        if column.shape != columns[0].shape:
            raise ArgumentError(
                f"{label} has shape {column.shape}, but {labels[0]} has {columns[0].shape}: "
                "every column needs the same length, one value for each row"
            )


def _check_width(width: int, side: str) -> None:
    if not width:
        raise ArgumentError(f"{side} has no columns: {_SPELLINGS}")
    check_total_width(width, side)


def check_total_width(width: int, what: str) -> None:
    if width > MOST_COLUMNS:
        raise ArgumentError(
            f"{what}: {width:,} columns are more than the limit of {MOST_COLUMNS:,}. An array "
            "must be (rows, features): if yours is (features, rows), pass its .T"
        )

"""Dataclasses as attributes."""

import dataclasses
import types
import typing
from collections.abc import Callable, Collection
from typing import Any, TypeVar

import numpy as np

from amsrecord.errors import ArgumentTypeError, DataError, MissingNameError

T = TypeVar("T")


def record_values(instance: Any) -> dict[str, Any]:
    if not dataclasses.is_dataclass(instance) or isinstance(instance, type):
        raise ArgumentTypeError(f"a record must be a dataclass instance, not {instance!r}")
    return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}


def build_record(cls: type[T], keys: Collection[str], read: Callable[[str], Any], what: str) -> T:
    if not (dataclasses.is_dataclass(cls) and isinstance(cls, type)):
        raise ArgumentTypeError(f"cls must be a dataclass, not {cls!r}")
    try:
        hints = typing.get_type_hints(cls)
    except NameError:  # annotations that name a local class cannot be checked
        hints = {}
    found = {}
    for field in dataclasses.fields(cls):
        hint = hints.get(field.name, Any)
        is_union = typing.get_origin(hint) in (typing.Union, types.UnionType)
        options = typing.get_args(hint) if is_union else (hint,)
        if not field.init:
            continue
        if field.name in keys:
            found[field.name] = _as_one_of(read(field.name), options, f"{what}, {field.name!r},")
        elif type(None) in options:  # None is stored as no attribute
            found[field.name] = None
        elif field.default is field.default_factory:  # both are MISSING
            raise MissingNameError(
                f"{what} has no attribute {field.name!r}, which {cls.__name__} needs; "
                f"it has {sorted(keys)}"
            )
    return cls(**found)


def _as_one_of(value: Any, options: tuple[Any, ...], what: str) -> Any:
    if type(value) in options:
        return value
    for option in options:
        kind = typing.get_origin(option) or option
        if kind in (tuple, list) and isinstance(value, np.ndarray | str):
            return kind(np.atleast_1d(value).tolist())
        if kind is np.ndarray:
            return np.asarray(value)
        if kind in (bool, int, float) and np.size(value) == 1:
            number = np.asarray(value).item()
            if (
                not isinstance(number, str)
                and float(number).is_integer()
                and kind(number) == number
            ):
                return kind(number)
            if type(number) is kind:
                return number
        if kind not in (bool, int, float, str, tuple, list, type(None)):
            return value
    raise DataError(f"{what} holds {value!r}, but the record expects {options[0]}")

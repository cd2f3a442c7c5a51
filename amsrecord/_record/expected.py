"""What is known of a recording's rows, and how options, the file and appends must agree on it."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from amsrecord._checks import DType, listing
from amsrecord._format import names
from amsrecord._format.fields import Field
from amsrecord._format.layouts import EMPTY
from amsrecord._format.snapshot import Snapshot
from amsrecord._hdf5.values import check_text
from amsrecord.errors import ArgumentError, ArgumentTypeError, DataError


@dataclasses.dataclass(frozen=True)
class Expected:
    """A schema in the making. A missing side is still open, and `dtype` overrules theirs."""

    sides: Mapping[str, Field]
    dtype: DType | None
    may_narrow: bool
    predicate: bool
    fixed: bool = False  # once rows are kept, unnamed columns stay unnamed

    def __post_init__(self) -> None:
        counts = Counter(name for side in self.sides.values() for name in side.columns)
        if repeated := [name for name, count in counts.items() if count > 1]:
            raise ArgumentError(
                f"more than one column is named {listing(repeated)}. Inputs and outputs are "
                f"looked up by name, so each needs its own, such as '{repeated[0]}_new'"
            )


def check_names(given: Any, what: str) -> tuple[str, ...]:
    if isinstance(given, str | bytes | set | frozenset) or not isinstance(given, Iterable):
        raise ArgumentTypeError(f"{what} must be a list of str, not {given!r}")
    result = tuple(given)
    if not all(isinstance(name, str) for name in result):
        raise ArgumentTypeError(f"{what} must be a list of str, not {listing(result)}")
    if not result or not all(result):
        raise ArgumentError(f"{what} must not be empty, nor hold an empty name")
    for name in result:
        check_text(name, f"a name in {what}")
    return tuple(map(str, result))


def resume(wanted: Expected, domain_name: str, found: Snapshot) -> Expected:
    """Add what an existing file fixes, or refuse it."""

    def refuse(what: str, stored: object, given: object) -> DataError:
        return DataError(
            f"{found.path} has {what} {stored}, but this Recorder has {given}. The file is "
            "untouched: match it, or record under another prefix or directory"
        )

    schema = found.schema
    if schema.domain_name not in (None, domain_name):
        raise refuse("the domain", repr(schema.domain_name), repr(domain_name))
    if schema.layout is EMPTY:
        return wanted
    if (names.PREDICATE in schema.fields) != wanted.predicate:
        raise refuse("predicates:", not wanted.predicate, f"store_predicate={wanted.predicate}")
    sides = {side: schema.fields[side] for side in names.SIDES}
    paths = [path for side in sides.values() for path in schema.layout.datasets(side)]
    types = {found.arrays[path].field.dtype for path in paths}
    dtype = next(iter(types))
    if types not in ({np.dtype(np.float32)}, {np.dtype(np.float64)}):
        raise refuse("columns of type", listing(map(str, types)), "all float32 or all float64")
    if wanted.dtype is not None and wanted.dtype != dtype:
        raise refuse("the type", dtype, f"dtype={wanted.dtype}")
    for side, given in wanted.sides.items():
        stored = sides[side]
        renamed = stored.named and given.named and stored.columns != given.columns
        if given.shape != stored.shape or renamed:
            raise refuse(f"the {side}", listing(stored.columns), listing(given.columns))
        sides[side] = stored if stored.named else given
    return dataclasses.replace(wanted, sides=sides, dtype=dtype)

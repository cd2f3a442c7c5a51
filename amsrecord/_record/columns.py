"""What a recording's columns are, and how options, the file and appends must agree on that."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from amsrecord._checks import DType, listing
from amsrecord._format import names
from amsrecord._format.survey import Survey
from amsrecord._hdf5.values import check_text
from amsrecord.errors import ArgumentError, ArgumentTypeError, DataError


@dataclasses.dataclass(frozen=True)
class Columns:
    """What is known so far. Sides that are missing from a mapping are still open."""

    widths: Mapping[str, int]
    names: Mapping[str, tuple[str, ...]]
    dtype: DType | None
    may_narrow: bool
    predicate: bool
    fixed: bool = False  # once rows are kept, unnamed columns stay unnamed

    def labels(self, side: str) -> tuple[str, ...]:
        return self.names.get(side) or names.columns(side, self.widths[side])

    def check_distinct(self) -> None:
        counts = Counter(name for side in self.widths for name in self.labels(side))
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


def resume(wanted: Columns, domain_name: str, survey: Survey, path: Path) -> Columns:
    """Add what an existing file fixes, or refuse it."""

    def refuse(what: str, stored: object, given: object) -> DataError:
        return DataError(
            f"{path} has {what} {stored}, but this Recorder has {given}. The file is untouched: "
            "match it, or record under another prefix or directory"
        )

    stored = survey.labels
    if stored.domain_name not in (None, domain_name):
        raise refuse("the domain", repr(stored.domain_name), repr(domain_name))
    if survey.layout == "empty":
        return wanted
    if (names.PREDICATE in survey.fields) != wanted.predicate:
        raise refuse("predicates:", not wanted.predicate, f"store_predicate={wanted.predicate}")
    types = {survey.arrays[name].dtype for side in names.SIDES for name in survey.fields[side]}
    dtype = next(iter(types))
    if types not in ({np.dtype(np.float32)}, {np.dtype(np.float64)}):
        raise refuse("columns of type", listing(map(str, types)), "all float32 or all float64")
    if wanted.dtype is not None and wanted.dtype != dtype:
        raise refuse("the type", dtype, f"dtype={wanted.dtype}")
    widths = {side: len(survey.fields[side]) for side in names.SIDES}
    for side, width in wanted.widths.items():
        given, present = wanted.labels(side), stored.names.get(side)
        if width != widths[side] or (present and side in wanted.names and present != given):
            raise refuse(f"the {side}", listing(present or survey.fields[side]), listing(given))
    merged = {**wanted.names, **stored.names}
    return dataclasses.replace(wanted, widths=widths, names=merged, dtype=dtype)

"""The files of a Dataset, and the fields on which they must agree."""

import dataclasses
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from amsrecord._checks import DType, listing
from amsrecord._format import names, unwritten
from amsrecord._hdf5.values import TEXT
from amsrecord._read.part import Part, snapshot
from amsrecord._read.sources import Sources
from amsrecord.errors import ArgumentError, DataError, FileError, MissingNameError, warn

_CHUNK_MAP_BYTES = 2**25  # of a Dataset; files beyond that find each chunk by a descent


class Field(NamedTuple):
    shape: tuple[int, ...]  # of one row
    dtype: DType
    names: tuple[str, ...] = ()  # of its columns, if it is a table of inputs or outputs
    columns: tuple[int, ...] | None = None  # which stored ones, if not all

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


@dataclasses.dataclass(frozen=True)
class Request:
    """The arguments of `open`."""

    sources: Sources
    domain_name: str | None = None
    fields: tuple[str, ...] | None = None
    skip_unreadable: bool = False


@dataclasses.dataclass(frozen=True)
class Catalog:
    parts: list[Part]
    fields: dict[str, Field]
    domain_name: str | None
    units: dict[str, str]
    looked_at: Sequence[Path] = ()  # also the files that were left out

    @property
    def is_ams(self) -> bool:
        return not any(part.layout == "plain" for part in self.parts)

    @property
    def has_predicate(self) -> bool:
        """In the files, whether or not it is among the fields that are read."""
        return any(part.has_predicate for part in self.parts)


def load_catalog(request: Request) -> Catalog:
    parts: list[Part] = []
    other_domains = set()
    files = request.sources.files(skip_missing=request.skip_unreadable)
    for path in files:
        part = _load_part(path, request)
        if part and request.domain_name in (None, part.labels.domain_name):
            parts.append(part)
        elif part:
            other_domains.add(part.labels.domain_name)
    if other_domains and not parts:
        raise ArgumentError(
            f"no file has the domain {request.domain_name!r}; "
            f"found {listing(sorted(other_domains, key=str))}"
        )
    _warn_of_backups(parts)
    return dataclasses.replace(combine(parts, request.fields), looked_at=files)


def _warn_of_backups(parts: list[Part]) -> None:
    originals = {part.file_id: part.path for part in parts if part.path.suffix == ".h5"}
    for part in parts:
        if part.file_id and part.path.suffix != ".h5" and part.file_id in originals:
            warn(f"{part.path} is a copy of {originals[part.file_id]}: both are read. Move it away")


def _load_part(path: Path, request: Request) -> Part | None:
    try:
        part, survey, holes = snapshot(path, request.fields)
        if survey.ragged and survey.layout == "plain":
            raise DataError(
                f"{path} has datasets of different lengths ({survey.describe_lengths()}): "
                "name those that share their rows with fields="
            )
    except (FileError, DataError, MissingNameError) as error:
        if request.skip_unreadable:
            warn(f"skipped: {error}")
            return None
        advice = "To leave out such files, pass skip_unreadable=True"
        if isinstance(error, OSError) and error.errno:
            raise type(error)(error.errno, f"{error.strerror}. {advice}", error.filename) from None
        raise type(error)(f"{error}. {advice}") from None
    if request.domain_name in (None, part.labels.domain_name):
        if survey.ragged:
            warn(
                f"{path} is ragged ({survey.describe_lengths()}), so only its {part.rows} whole "
                "rows are read. `amsrecord repair` can even it out"
            )
        if holes:
            part.reported_holes = True
            warn(f"{path}: {unwritten.describe(holes)}. `amsrecord repair` can drop those rows")
    return part


def combine(found: list[Part], wanted: Sequence[str] | None = None) -> Catalog:
    """Check that the files agree. Those without rows count only if there are no others."""
    parts = [part for part in found if part.rows]
    models = parts or [part for part in found if part.fields][:1]
    domains = models or found[:1]
    domain = _agreed(
        domains, lambda part: part.labels.domain_name, "domains", "Pick one with domain_name="
    )
    fields = _fields(models, wanted) if models else {}
    units: dict[str, str] = {}
    labelled = [part for part in models if part.labels.units]
    for side in fields.keys() & names.SIDES if labelled else ():
        for index, name in enumerate(fields[side].names):
            if unit := _agreed(labelled, _unit_of(side, index), f"units of {name!r}"):
                units[name] = unit
    _economise(parts)
    order = [name for field in fields.values() for name in field.names]
    return Catalog(parts, fields, domain, {name: units[name] for name in order if name in units})


def _unit_of(side: str, index: int) -> Callable[[Part], str | None]:
    return lambda part: (
        (part.labels.units[side][index] if side in part.labels.units else "") or None
    )


def _fields(parts: list[Part], wanted: Sequence[str] | None) -> dict[str, Field]:
    def stored(part: Part) -> tuple[str, ...]:
        return tuple(sorted(part.fields)) if part.layout == "plain" else names.SIDES

    family = _agreed(parts, lambda part: "plain" if part.layout == "plain" else "AMS", "layouts")
    _agreed(parts, stored, "fields", "Name the common ones with fields=")
    if family == "plain":
        return {name: _field(parts, name) for name in parts[0].fields}
    fields = {side: _side(parts, side) for side in names.SIDES if not wanted or side in wanted}
    if any(names.PREDICATE in part.fields for part in parts) or names.PREDICATE in (wanted or ()):
        fields[names.PREDICATE] = Field((), np.dtype(bool))
    if any(names.WEIGHTS in part.slots for part in parts) or names.WEIGHT in (wanted or ()):
        fields[names.WEIGHT] = Field((), np.dtype(np.float64))
    return {name: fields[name] for name in wanted or fields}


def _field(parts: list[Part], name: str) -> Field:
    def shape(part: Part) -> tuple[int, ...]:
        datasets = part.fields[name]
        found = part.slots[datasets[0]].row_shape
        return found if found or part.layout == "plain" else (len(datasets),)

    row_shape = _agreed(parts, shape, f"widths (shapes of a row) of {name!r}")
    types = {part.slots[dataset].dtype for part in parts for dataset in part.fields[name]}
    if TEXT in types and len(types) > 1:
        _agreed(parts, lambda part: part.slots[name].dtype.name, f"types of {name!r}")
    return Field(row_shape, np.result_type(*types))


def _side(parts: list[Part], side: str) -> Field:
    field = _field(parts, side)
    if len(field.shape) != 1:
        return field
    given = _agreed(parts, lambda part: part.labels.names.get(side), f"column names for {side}")
    unnamed = [part for part in parts if side not in part.labels.names]
    if given and unnamed:
        warn(
            f"{len(unnamed)} files, such as {unnamed[0].path}, have no names for their {side}. "
            f"They are taken to be {listing(given)}, as in the others"
        )
    # Naming 10^12 columns would itself exhaust the memory.
    too_wide = field.shape[0] > 2**20
    return field._replace(names=given or (() if too_wide else names.columns(side, field.shape[0])))


def _agreed(
    parts: Iterable[Part],
    value_of: Callable[[Part], Hashable],
    what: str,
    advice: str = "Open each kind by itself, with a glob or a list",
) -> Any:
    """The one value that the files have, None aside."""
    groups: dict[Hashable, list[Part]] = {}
    for part in parts:
        groups.setdefault(value_of(part), []).append(part)
    groups.pop(None, None)
    if len(groups) > 1:
        found = [
            f"{value!r} in {group[0].path}" + f" and {len(group) - 1} more" * (len(group) > 1)
            for value, group in list(groups.items())[:8]
        ]
        raise DataError(f"the files have different {what}: {'; '.join(found)}. {advice}")
    return next(iter(groups), None)


def _economise(parts: list[Part]) -> None:
    """Thousands of files are mostly alike: share what is equal, and bound their chunk maps."""
    budget = _CHUNK_MAP_BYTES
    for before, part in zip(parts[:1] + parts, parts):
        if part.slots == before.slots and part.fields == before.fields:
            part.slots, part.fields = before.slots, before.fields
        if part.labels.names == before.labels.names:
            part.labels = dataclasses.replace(part.labels, names=before.labels.names)
        for slot in part.slots.values():
            budget -= 800 + 8 * (part.rows // slot.chunk_rows if slot.chunk_rows else 0)
        part.map_chunks = budget > 0

"""The files of a Dataset, and the fields on which they must agree."""

import dataclasses
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from amsrecord._checks import listing
from amsrecord._format import cf, foreign, names, unwritten
from amsrecord._format.fields import PREDICATE, WEIGHT, Field
from amsrecord._format.schema import Schema
from amsrecord._format.snapshot import Snapshot
from amsrecord._format.survey import unknown_fields
from amsrecord._read import twins
from amsrecord._read.cachedfile import CachedFile
from amsrecord._read.inventory import Entry, Inventory, Request
from amsrecord.errors import (
    ArgumentError,
    DataError,
    Error,
    FileError,
    MissingNameError,
    add_way_out,
    warn,
)

_CHUNK_MAP_BYTES = 2**25  # of a Dataset; files beyond that find each chunk by a descent


@dataclasses.dataclass(frozen=True)
class Catalog:
    files: list[CachedFile]  # those with rows
    schema: Schema  # on which they agree; its layout is that of the first
    named: Sequence[Path]  # the sources
    looked_at: Sequence[Path]  # also the files that were left out
    snapshots: Mapping[Path, Snapshot] = dataclasses.field(default_factory=dict)  # likewise

    @property
    def has_predicate(self) -> bool:
        """In the files, whether or not it is among the fields that are read."""
        return any(file.snapshot.has_predicate for file in self.files)


def load_catalog(request: Request, earlier: Catalog | None = None) -> Catalog:
    """Files that have not changed since an `earlier` one keep all that is known of them."""
    inventory = Inventory(request)
    snapshots: dict[Path, Snapshot] = {}
    known = earlier.snapshots if earlier else {}
    other_domains, before = inventory.other_domains, None
    for entry in inventory.entries(earlier=known):
        if (snapshot := _readable(entry, request)) is None:
            continue
        if snapshot is not known.get(entry.path):
            snapshot = _sharing(snapshot, known.get(entry.path) or before or snapshot)
        snapshots[entry.path] = before = snapshot
        if request.domain_name in (None, snapshot.schema.domain_name):
            _warn_of_faults(snapshot)
        else:
            other_domains.add(snapshot.schema.domain_name)
    named = filter(None, map(snapshots.get, inventory.found.paths))
    found = [file for file in named if file.schema.domain_name not in other_domains]
    if other_domains and not found:
        raise ArgumentError(
            f"no file has the domain {request.domain_name!r}; "
            f"found {listing(sorted(other_domains, key=str))}"
        )
    twins.warn_of_twins(inventory.found, found)
    _warn_of_meanings(found)
    files, budget, folders = [], _CHUNK_MAP_BYTES, inventory.found.folder_names()
    unchanged = {id(file.snapshot): file for file in earlier.files} if earlier else {}
    cached: dict[int, CachedFile] = {}  # a file that is named twice is one object
    for file in (file for file in found if file.rows):
        if id(file) not in cached:
            budget -= _map_bytes(file)
            run, old = file.schema.run or folders[file.path.parent], unchanged.get(id(file))
            if not old or (old.run, old.map_chunks) != (run, budget > 0):
                old = CachedFile(file, run, budget > 0, reported_holes=bool(file.unwritten))
            cached[id(file)] = old
        files.append(cached[id(file)])
    schema = common_schema(found, request.fields)
    _warn_of_missing(found, schema)
    return Catalog(files, schema, request.sources.named, inventory.found.paths, snapshots)


def _map_bytes(file: Snapshot) -> int:
    first = file.arrays[file.schema.layout.datasets(next(iter(file.schema.fields.values())))[0]]
    chunks = file.rows // first.chunk_rows + 1 if first.chunk_rows else 1
    each = 1000 + 24 * chunks if first.gzip else 16 + 8 * chunks
    return 1000 * len(file.schema.fields) + each * len(file.arrays)


def _warn_of_missing(found: list[Snapshot], schema: Schema) -> None:
    for extra in schema.extras:
        if lacking := [file for file in found if file.lacking(extra.name)]:
            count = sum(b - a for file in lacking for a, b in file.lacking(extra.name))
            warn(
                f"{count:,} rows, the first at row {lacking[0].lacking(extra.name)[0][0]} of "
                f"{lacking[0].path}, were recorded without the extra {extra.name!r}. It reads as "
                f"{extra.absent} there. To leave it out, name the other fields with {names.BY_NAME}"
            )


def _readable(entry: Entry, request: Request) -> Snapshot | None:
    path, found = entry.path, entry.found
    try:
        if isinstance(found, Error):
            raise found
        if found.ragged and not found.schema.layout.is_ams:
            raise DataError(
                f"{path} has datasets of different lengths ({found.describe_lengths()}): "
                f"name those that share their rows with {names.BY_NAME}"
            )
    except (FileError, DataError, MissingNameError) as error:
        if request.skip_unreadable:
            warn(f"skipped: {error}")
            return None
        add_way_out(error, "To leave out such files, pass skip_unreadable=True (--skip-unreadable)")
        raise
    return found


def _warn_of_faults(found: Snapshot) -> None:
    if found.ragged:
        warn(
            f"{found.path} is ragged ({found.describe_lengths()}), so only its {found.rows} whole "
            f"rows are read. {found.repair_advice}"
        )
    if found.unwritten and not (found.is_sparse and found.decodes):
        warn(f"{found.path}: {unwritten.describe(found.unwritten)}. {found.repair_advice}")


def _warn_of_meanings(found: list[Snapshot]) -> None:
    """Once for all files, since a set is mostly alike."""
    if file := next((file for file in found if file.undecoded), None):
        warn(f"{file.path}: {file.undecoded}. {cf.ADVICE}")
    if problem := next(foreign.disagreements(found), None):
        warn(f"{problem}. {foreign.DISAGREEMENT_ADVICE}")
    if file := next((file for file in found if file.hides_more), None):
        warn(f"{file.path}: {foreign.describe_left_out(file)}. {foreign.left_out_advice(file)}")
    if file := next(filter(foreign.looks_reversed, found), None):
        warn(f"{file.path} has only {file.rows:,} rows, and a longer last axis. {foreign.REVERSED}")


def _sharing(found: Snapshot, before: Snapshot) -> Snapshot:
    """Thousands of files are mostly alike, so what is equal is kept once."""
    schema = before.schema if found.schema == before.schema else found.schema
    arrays = before.arrays if found.arrays == before.arrays else found.arrays
    return dataclasses.replace(found, schema=schema, arrays=arrays)


def require_fields(files: Sequence[Snapshot], wanted: Sequence[str] | None) -> None:
    """For `info` and `check`, whose files need not agree."""
    present = dict.fromkeys(name for file in files for name in file.schema.fields)
    unknown = [name for name in wanted or () if name not in (*present, PREDICATE.name, WEIGHT.name)]
    if unknown and files:
        raise unknown_fields(files[0].path, unknown, present)


def common_schema(found: Sequence[Snapshot], wanted: Sequence[str] | None = None) -> Schema:
    """Check that the files agree. Those without rows count only if there are no others."""
    files = [file for file in found if file.rows] or [file for file in found if file.schema.fields][
        :1
    ]
    advice = "Pick one with domain_name= (--domain)"
    domain = _agreed(files or found[:1], lambda schema: schema.domain_name, "domains", advice)
    if not files:
        return Schema(domain_name=domain)

    def stored(schema: Schema) -> tuple[str, ...]:
        fields = [side.name for side in schema.sides] if schema.layout.is_ams else schema.fields
        return tuple(sorted(name for name in fields if name in (wanted or fields)))

    _agreed(files, lambda schema: "AMS" if schema.layout.is_ams else "plain", "layouts")
    _agreed(files, stored, "fields", f"Name the common ones with {names.BY_NAME}")
    layout = files[0].schema.layout
    own = {field.name: field for field in (PREDICATE, WEIGHT) if layout.is_ams}
    present = {name for file in files for name in file.schema.fields}
    order = (
        [*names.FIELDS, *sorted(present - {*names.FIELDS})]
        if layout.is_ams
        else files[0].schema.fields
    )
    chosen = wanted if wanted and layout.is_ams else [name for name in order if name in present]
    if unknown := [name for name in chosen if name not in present and name not in own]:
        raise unknown_fields(files[0].path, unknown, (name for name in order if name in present))
    fields = {name: own.get(name) or _common_field(files, name) for name in chosen}
    runs = {file.schema.run for file in files}
    stepped = any(file.has_steps for file in files)
    run = runs.pop() if len(runs) == 1 else None
    return Schema(layout, fields, domain, stepped, run, keep_bits=fewest_bits(files))


def fewest_bits(files: Iterable[Snapshot]) -> int | None:
    return min(filter(None, (file.schema.keep_bits for file in files)), default=None)


def _common_field(files: list[Snapshot], name: str) -> Field:
    files = [file for file in files if name in file.schema.fields]  # an extra may be lacking
    kinds = list({id(f): f for f in (file.schema.fields[name] for file in files)}.values())
    if len(kinds) == 1:
        return kinds[0]

    def agreed(value_of: Callable[[Field], Hashable], what: str) -> Any:
        return _agreed(files, lambda schema: value_of(schema.fields[name]), what)

    agreed(lambda field: field.shape, f"widths (shapes of a row) of {name!r}")
    dtype = np.result_type(*{field.dtype for field in kinds})
    made_float = dtype.kind == "f" and any(f.is_extra and f.dtype.kind != "f" for f in kinds)
    if made_float or dtype.hasobject:
        agreed(lambda field: field.dtype.name, f"types of {name!r}")
    given = agreed(lambda field: field.columns if field.named else None, f"column names for {name}")
    unnamed = [file for file in files if not file.schema.fields[name].named]
    if given and unnamed:
        warn(
            f"{len(unnamed)} files, such as {unnamed[0].path}, have no names for their {name}. "
            f"They are taken to be {listing(given)}, as in the others"
        )
    model = max(kinds, key=lambda field: (field.named, bool(field.columns), len(field.tensors)))
    units = []
    for index, column in enumerate(model.columns if any(field.units for field in kinds) else ()):
        unit = agreed(lambda f: (f.units and f.units[index]) or None, f"units of {column!r}")  # noqa: B023
        units.append(unit or "")
    is_bookkeeping = all(field.is_bookkeeping for field in kinds)
    return model._replace(dtype=dtype, units=tuple(units), is_bookkeeping=is_bookkeeping)


def _agreed(
    files: Iterable[Snapshot],
    value_of: Callable[[Schema], Hashable],
    what: str,
    advice: str = "Open each kind by itself, with a glob or a list",
) -> Any:
    """The one value that the files have, None aside."""
    groups: dict[Hashable, list[Snapshot]] = {}
    for file in files:
        groups.setdefault(value_of(file.schema), []).append(file)
    groups.pop(None, None)
    if len(groups) > 1:
        found = [
            f"{value!r} in {group[0].path}" + f" and {len(group) - 1} more" * (len(group) > 1)
            for value, group in list(groups.items())[:8]
        ]
        raise DataError(f"the files have different {what}: {'; '.join(found)}. {advice}")
    return next(iter(groups), None)

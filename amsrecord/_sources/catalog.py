"""The files of a Dataset, with their common schema and their runs."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from amsrecord._base.checks import listing
from amsrecord._files import unwritten
from amsrecord._files.info import FileInfo, RunId
from amsrecord._files.live import DataFile
from amsrecord._files.metadata import unknown_fields
from amsrecord._files.sections import sections_of
from amsrecord._foreign import cf
from amsrecord._foreign.axes import has_wildcard
from amsrecord._io.locks import has_our_writer
from amsrecord._schema import names
from amsrecord._schema.fields import PREDICATE, WEIGHT, Field
from amsrecord._schema.merge import merge_schemas
from amsrecord._schema.schema import Schema
from amsrecord._sources import repeats
from amsrecord._sources.inventory import Entry, Inventory, Request
from amsrecord._sources.joining import join_tiles
from amsrecord._sources.restarts import Restarts
from amsrecord._sources.runs import group_by_run, identify_runs, tell_apart
from amsrecord.errors import (
    ArgumentError,
    DataError,
    Error,
    FileError,
    MissingNameError,
    add_way_out,
    warn,
)

_CHUNK_MAP_BYTES = 2**25  # for a Dataset; files past this budget do not cache addresses


@dataclasses.dataclass(frozen=True)
class Catalog:
    files: list[DataFile]  # those with rows; a run's tiles are one
    schema: Schema  # merged from theirs, with the first one's layout
    named: Sequence[Path]  # the sources
    looked_at: Sequence[Path]  # also the files that were left out
    plain_names: Mapping[RunId, str]  # of the runs, which different ones may share
    has_predicate: bool  # in the files, whether or not it is among the fields that are read
    partial: Mapping[str, Field]  # the extras that are no fields only because some rows lack them
    infos: Mapping[Path, FileInfo] = dataclasses.field(default_factory=dict)  # for a refresh
    restarts: Sequence[Restarts] = ()  # of each `open`

    @classmethod
    def concat(cls, catalogs: Sequence["Catalog"], schema: Schema) -> "Catalog":
        files: list[DataFile] = []
        named: list[Path] = []
        looked_at: list[Path] = []
        runs: dict[RunId, str] = {}
        restarts: list[Restarts] = []
        for own in catalogs:
            restarts += own.restarts
            files += own.files
            named += own.named
            looked_at += own.looked_at
            runs |= own.plain_names
        has_predicate = any(own.has_predicate for own in catalogs)
        partial = {
            name: extra
            for name, extra in catalogs[0].partial.items()
            if all(own.partial.get(name) == extra for own in catalogs)
        }
        return cls(files, schema, named, looked_at, runs, has_predicate, partial, {}, restarts)

    @functools.cached_property
    def runs(self) -> Mapping[RunId, str]:
        """The name of each run."""
        return tell_apart(self.plain_names, {file.run: file.info for file in reversed(self.files)})


def load_catalog(request: Request, earlier: Catalog | None = None) -> Catalog:
    """Find and describe the files. Those that are unchanged since `earlier` are not read again."""
    inventory = Inventory(request)
    infos: dict[Path, FileInfo] = {}
    known = earlier.infos if earlier else {}
    other_domains, before = inventory.other_domains, None
    for entry in inventory.entries(earlier=known):
        if (info := _readable(entry, request)) is None:
            continue
        if info is not known.get(entry.path):
            info = _sharing(info, known.get(entry.path) or before or info)
        infos[entry.path] = before = info
        if request.domain_name in (None, info.schema.domain_name):
            _check_values(info, request)
        else:
            other_domains.add(info.schema.domain_name)
    named = filter(None, map(infos.get, inventory.found.paths))
    found = [file for file in named if file.schema.domain_name not in other_domains]
    if other_domains and not found:
        raise ArgumentError(
            f"no file has the domain {request.domain_name!r}; "
            f"found {listing(sorted(other_domains, key=str))}"
        )
    repeats.refuse_repeats(inventory.found, found)
    slow_disk, fills = inventory.found.slow_disk, request.unwritten == "fill"
    opened = {id(file): file for file in found if file.sections}
    sections = {
        key: sections_of(DataFile(file, slow_disk=slow_disk, accept_holes=fills))
        for key, file in opened.items()
    }
    found = [own for file in found for own in sections.get(id(file), [file])]
    restarts = Restarts(inventory, found, earlier.restarts[0] if earlier else None)
    found = [file for file in found if restarts.rows_left(file) or not file.rows]
    if inventory.found.is_one_file:  # which may be a tile, and is then read as it is
        found = [file._replace(tile=None) if file.tile else file for file in found]
    schema = common_schema(found, request.fields)
    ids, runs = identify_runs((file for file in found if file.rows), inventory.found.folder_names())
    files, budget = [], _CHUNK_MAP_BYTES
    members = (member for file in earlier.files for member in file.members) if earlier else ()
    unchanged = {id(file.info): file for file in members}
    cached: dict[int, DataFile] = {}  # a file that is named twice is one object
    for file in (file for file in found if file.rows):
        if id(file) not in cached:
            budget -= 0 if file.inside else _map_bytes(file)
            run, old = ids[file.path], unchanged.get(id(file))
            facts = run, budget > 0, *(outcome := restarts[file])
            if not old or (old.run, old.keep_addresses, old.replaced, old.resized) != facts:
                old = DataFile(file, run, slow_disk, fills, budget > 0, *outcome)
            cached[id(file)] = old
        files.append(cached[id(file)])
    partial = {}
    if request.fields is None:
        partial = {name: schema.fields[name] for name in lacking_extras(found, schema)}
        fields = {name: field for name, field in schema.fields.items() if name not in partial}
        schema = dataclasses.replace(schema, fields=fields)
    has_predicate = any(file.info.has_predicate for file in files)
    named_paths, paths = request.sources.named, inventory.found.paths
    if any(file.info.tile for file in files):
        groups = group_by_run(files, lambda file: file, runs)
        files = [file for group in groups for file in _joined(group, request.skip_unreadable)]
    return Catalog(
        files, schema, named_paths, paths, runs, has_predicate, partial, infos, [restarts]
    )


def _joined(files: list[DataFile], skip_flaws: bool) -> list[DataFile]:
    """A run's files, with its tiles as one. Raises for a step that they do not cover once."""
    if not any(file.info.tile for file in files):
        return files
    joined, flaws, _ = join_tiles([file for file in files if file.info.has_steps])
    if flaws and not skip_flaws:
        advice = "Open all files of the run, and no others"
        if flaws[0].locate()[1]:
            advice += "; and see that no tile includes its halo, or nodes that it shares"
        if joined.info.rows:
            advice += ". To leave out such steps, pass skip_unreadable=True (--skip-unreadable)"
        raise DataError(f"{flaws[0].describe()}. {advice}")
    for flaw in flaws:
        warn(f"skipped: {flaw.describe()}")
    return [joined] * bool(joined.info.rows) + [file for file in files if not file.info.has_steps]


def _map_bytes(file: FileInfo) -> int:
    """About how much memory the addresses of all of a file's chunks take."""
    first = file.arrays[file.schema.layout.datasets(next(iter(file.schema.fields.values())))[0]]
    chunks = file.rows // first.chunk_rows + 1 if first.chunk_rows else 1
    each = 1000 + 24 * chunks if first.gzip else 16 + 8 * chunks
    return 1000 * len(file.schema.fields) + each * len(file.arrays)


def lacking_extras(found: Sequence[FileInfo], schema: Schema) -> dict[str, int]:
    """The extras that some rows lack, and how many rows do. They are fields only on request."""
    counts = {
        extra.name: sum(stop - start for file in found for start, stop in file.lacking(extra))
        for extra in schema.extras
    }
    return {name: count for name, count in counts.items() if count}


def _readable(entry: Entry, request: Request) -> FileInfo | None:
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


def _check_values(found: FileInfo, request: Request) -> None:
    """Raise if a file's values might be misread, and warn of incomplete rows left out."""
    if request.decode_cf is None and found.encoding_doubt:
        raise DataError(f"{found.path}: {found.encoding_doubt}. {cf.ADVICE}")
    if found.uncounted and not request.verify and not has_our_writer(found.path):
        warn(
            f"{found.path} was not closed, and its last {found.uncounted:,} rows are left out: "
            "they do not match their checksums, so they may never have reached the disk"
        )
    if found.ragged:
        warn(
            f"{found.path} is ragged ({found.describe_lengths()}), so only its {found.rows} whole "
            f"rows are read. {found.repair_advice}"
        )
    if request.unwritten is None and found.unwritten and found.false_rows:
        problem = f"{found.path}: {unwritten.describe(found.unwritten)}"
        if found.is_foreign:  # some programs leave out the chunks that hold only the fill value
            raise DataError(f"{problem}. {unwritten.ADVICE}")
        warn(f"{problem}, so those rows are left out. {found.repair_advice}")


def _sharing(found: FileInfo, before: FileInfo) -> FileInfo:
    """`found`, reusing the schema and arrays of `before` if they are equal, to save memory."""
    schema = before.schema if found.schema == before.schema else found.schema
    arrays = before.arrays if found.arrays == before.arrays else found.arrays
    return found._replace(schema=schema, arrays=arrays)


def require_fields(files: Sequence[FileInfo], wanted: Sequence[str] | None) -> None:
    """Raise if a wanted field is in none of the files."""
    present = dict.fromkeys(name for file in files for name in file.schema.fields)
    unknown = [name for name in wanted or () if name not in (*present, PREDICATE.name, WEIGHT.name)]
    if unknown and files and not has_wildcard(wanted):
        raise unknown_fields(files[0].path, unknown, present)


def common_schema(found: Sequence[FileInfo], wanted: Sequence[str] | None = None) -> Schema:
    """The merged schema of the `wanted` fields. Empty files count only if all are empty."""
    files = [file for file in found if file.rows]
    files = files or [file for file in found if file.schema.fields][:1]
    if not files:
        return Schema(domain_name=found[0].schema.domain_name if found else None)

    def narrowed(file: FileInfo) -> Schema:
        whole = file.whole_schema
        is_all = not (wanted and whole.layout.is_ams)  # others were read as they were asked for
        fields = {k: field for k, field in whole.fields.items() if is_all or k in (wanted or ())}
        return dataclasses.replace(whole, fields=fields, stepped=file.has_steps)

    keys = [(id(file.schema), file.has_steps, file.tile and file.tile.grid) for file in files]
    schemas = {key: narrowed(file) for key, file in dict(zip(keys, files)).items()}
    schema = merge_schemas([(file.path, schemas[key]) for file, key in zip(files, keys)])
    if not (wanted and schema.layout.is_ams):
        return schema
    require_fields(files, wanted)
    known = {PREDICATE.name: PREDICATE, WEIGHT.name: WEIGHT, **schema.fields}
    return dataclasses.replace(schema, fields={name: known[name] for name in wanted})


def fewest_bits(files: Iterable[FileInfo]) -> int | None:
    return min(filter(None, (file.schema.keep_bits for file in files)), default=None)

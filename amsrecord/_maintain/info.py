"""`info`: a summary of what a source holds."""

import contextlib
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timezone
from pathlib import Path
from types import EllipsisType
from typing import Any, NamedTuple

import numpy as np

from amsrecord._base.checks import Progress
from amsrecord._dataset.filters import ComputedBy
from amsrecord._dataset.selection import current_parts, narrow
from amsrecord._dataset.steps import recorded_steps
from amsrecord._dataset.table import Part
from amsrecord._fetch.grids import JoinedFile
from amsrecord._fetch.visit import step_range
from amsrecord._files.info import FileInfo
from amsrecord._files.live import DataFile
from amsrecord._files.sections import sections_of
from amsrecord._files.userattrs import as_json, common_attributes, read_attributes
from amsrecord._foreign import contents
from amsrecord._hdf5 import access
from amsrecord._io.rawfile import RawFile
from amsrecord._schema import names
from amsrecord._schema.steps import NO_STEP, STEP
from amsrecord._sources import repeats
from amsrecord._sources.catalog import common_schema, lacking_extras, require_fields
from amsrecord._sources.inventory import Inventory, Request
from amsrecord._sources.jobs import Job
from amsrecord._sources.joining import join_tiles
from amsrecord._sources.paths import Source
from amsrecord._sources.restarts import Restarts
from amsrecord._sources.runs import group_by_run, identify_runs
from amsrecord.errors import DataError, Error, OtherDataError, warn

_MOST_LISTED = 5  # files that do not open, whose arrays are listed

_Counted = tuple[FileInfo, tuple[int, int] | None, int]  # with its step range and surrogate rows


def info(
    source: Source,
    *,
    progress: Progress | None = None,
    fields: Sequence[str] | None = None,
    axes: Sequence[str | EllipsisType] | None = None,
) -> dict[str, Any]:
    """Summarize a source as a JSON-ready dict. It counts rows as `open` does, with its arguments.

    The keys are `rows`, `replaced_rows`, `files` (those with rows), `bytes`, `empty_files`,
    `damaged_files`, `unreadable`, `other_files` (sound, but not rows as they stand), `call` (which
    opens what was counted) and `domains`. For the first five other files, `arrays` lists what is in
    them, and `calls` has ways to open that.

    `domains` has an entry for each group of files that agree, with `domain_name`, `rows`, `files`,
    `bytes`, `ranks`, `first_step`, `last_step`, `surrogate_rows`, `fields`, `units`, `quantities`
    (the components of each), `grid`, `extras`, `lacking_extras` (how many rows lack each) and
    `runs`.

    A run has `rows`, `files`, the `attrs` on which those agree, `starts` (each with `time`,
    `restart_step`, `size` and how many `ranks` logged it) and `decompositions` (each with
    `first_step`, `last_step` and the ranks' `tiles`).
    """
    groups: dict[Hashable, list[_Counted]] = {}
    other: list[dict[str, Any]] = []
    unreadable, empty, uneven, size = [], 0, 0, 0
    inventory = Inventory(Request.of(source, fields, axes))
    times = Counter(inventory.found.paths)  # as `open` counts them
    counted: list[_Counted] = []
    for entry in inventory.entries(progress, examine=_steps_and_surrogates):
        path, found, details, *_ = entry
        if entry.is_other:
            other.append({"path": str(path), "message": str(found)})
            if len(other) <= _MOST_LISTED and isinstance(found, OtherDataError):
                other[-1] |= _contents(path, inventory.request.fields)
        elif isinstance(found, Error) or isinstance(details, Error):
            unreadable.append({"path": str(path), "error": str(details or found)})
        else:
            counted += (details or [(found, None, 0)]) * times[path]
            empty += not found.rows
            uneven += found.is_damaged
            size += found.stamp.size * times[path]
    restarts = Restarts(inventory, [file for file, _, _ in counted])
    for own in (own for own in counted if restarts.rows_left(own[0])):
        file = own[0]._replace(tile=None) if inventory.found.is_one_file else own[0]
        groups.setdefault(kind_of(file), []).append((file, *own[1:]))
    parts = [part for group in groups.values() for part in _by_extras(group)]
    files = [file for group in groups.values() for file, _, _ in group]
    require_fields(files, fields)
    if repeat := next(repeats.unintended(inventory.found, files), None):
        warn(f"{repeat.description}, so rows are counted twice, and `open` refuses them")
    folders = inventory.found.folder_names()
    domains = [_describe(group, folders, restarts, fields is not None) for group in parts]
    return {
        "rows": sum(domain["rows"] for domain in domains),
        "files": sum(domain["files"] for domain in domains),
        "bytes": size,
        "replaced_rows": sum(restarts[file].replaced_rows for file, _, _ in counted),
        "domains": domains,
        "empty_files": empty,
        "damaged_files": uneven,
        "unreadable": unreadable,
        "other_files": other,
        "call": _call(inventory.request)
        if len(domains) == 1 and not (other or unreadable)
        else None,
    }


def _call(request: Request) -> str:
    """The call that opens what was asked for."""
    paths = [str(path) for path in request.sources.named]
    arguments = [repr(paths if len(paths) > 1 else paths[0])]
    arguments += [f"fields={[*request.fields]}"] if request.fields else []
    return f"amsrecord.open({', '.join(arguments + [str(request.axes)] * bool(request.axes))})"


def _by_extras(group: list[_Counted]) -> list[list[_Counted]]:
    """Split a group of files by their extras, but only if their schemas cannot be merged."""
    with contextlib.suppress(DataError):
        common_schema([file for file, _, _ in group])
        return [group]
    kinds: dict[Hashable, list[_Counted]] = {}
    for own in group:
        extras = tuple(
            (extra.name, extra.shape, extra.dtype.kind) for extra in own[0].schema.extras
        )
        kinds.setdefault(extras, []).append(own)
    return list(kinds.values())


def _steps_and_surrogates(found: FileInfo) -> list[_Counted]:
    """Count a file, or each of its sections."""
    if found.log:
        read_attributes(found)  # so that a damaged one fails this file alone
    files = [DataFile(own) for own in sections_of(DataFile(found))]
    return [
        (file.info, step_range(file), narrow(Part.whole(file), [ComputedBy(True)]).count)
        if file.info.rows
        else (file.info, None, 0)
        for file in files
    ]


def _contents(path: Path, fields: Sequence[str] | None) -> dict[str, Any]:
    """The arrays in a file that does not open as it is, and calls that open some of them."""
    with contextlib.suppress(Error), RawFile(path) as raw, access.reading(raw) as file:
        found = contents.list_contents(file)
        numbers = found.numeric
        named = {name: numbers[name] for name in fields or () if name in numbers}
        calls = {}
        if shapes := named or numbers or found.shapes:
            proposal = contents.propose(shapes)
            for axes, gives in proposal.readings.items():
                calls[f"amsrecord.open({str(path)!r}, fields={proposal.fields}, {axes})"] = gives
        arrays = {k: {"shape": [*own], "dtype": found.types[k]} for k, own in found.shapes.items()}
        return {"arrays": arrays, "has_more": found.is_cut, "calls": calls}
    return {}


def _on_disk(files: Iterable[FileInfo]) -> list[FileInfo]:
    """The files themselves, with one for all sections of a file."""
    distinct = {id(file.on_disk) if file.inside else -at: file for at, file in enumerate(files)}
    return [file.on_disk for file in distinct.values()]


def kind_of(file: FileInfo) -> Hashable:
    is_ams = file.schema.layout.is_ams
    fields = frozenset(
        (
            name,
            field.shape,
            field.columns,
            field.units,
            field.meaning.lasting,
            field.dtype.hasobject,
        )
        for name, field in file.whole_schema.fields.items()
        if not is_ams or name in names.SIDES
    )
    return file.schema.domain_name, is_ams, fields


def _describe(
    group: list[_Counted], folders: dict[Path, str], restarts: Restarts, is_named: bool
) -> dict[str, Any]:
    files = [file for file, _, _ in group]
    schema = common_schema(files)
    lacking = lacking_extras(files, schema)
    ids, run_names = identify_runs(files, folders)
    pairs = [(restarts.as_data(own[0], ids[own[0].path]), own) for own in group]
    runs: dict[str, list[_Share]] = {}
    for run in group_by_run(pairs, lambda pair: pair[0], run_names):
        runs.setdefault(run_names[run[0][0].run], []).extend(_shares(run))
    shares = [share for own in runs.values() for share in own]
    ranges = [share.steps for share in shares if share.steps]
    jobs = {file.path: job for job in restarts.jobs for file in job.files}
    return {
        "domain_name": schema.domain_name,
        "rows": sum(share.rows for share in shares),
        "files": len(_on_disk(files)),
        "bytes": sum(file.stamp.size for file in _on_disk(files)),
        "ranks": sorted({file.rank for file in files if file.rank is not None}),
        "first_step": min((first for first, _ in ranges), default=None),
        "last_step": max((last for _, last in ranges), default=None),
        "surrogate_rows": sum(share.surrogate_rows for share in shares)
        if any(file.has_predicate for file in files)
        else None,
        "fields": {
            name: {
                "shape": list(field.shape),
                "dtype": "text" if field.dtype.hasobject else field.dtype.name,
                "names": list(field.columns),
            }
            for name, field in schema.fields.items()
            if is_named or name not in lacking
        },
        "units": schema.units,
        "quantities": {q.name: list(q.shape) for side in schema.sides for q in side.quantities},
        "grid": list(schema.grid) or None,
        "extras": [extra.name for extra in schema.extras if is_named or extra.name not in lacking],
        "lacking_extras": lacking,
        "keep_bits": schema.keep_bits,
        "runs": {name: _describe_run(runs[name], jobs) for name in runs},
    }


class _Share(NamedTuple):
    """What `open` takes from a file, or from the tiles of a run."""

    file: DataFile
    rows: int
    steps: tuple[int, int] | None
    surrogate_rows: int
    flaws: tuple[str, ...] = ()  # why steps of the tiles do not count


def _shares(run: list[tuple[DataFile, _Counted]]) -> Iterator[_Share]:
    if any(file.info.tile for file, _ in run):
        joined, flaws, unfinished = join_tiles([file for file, _ in run if file.info.has_steps])
        late = (f"Left out, as is normal after a kill: {own.describe()}" for own in unfinished)
        yield _recount(joined)._replace(flaws=(*(own.describe() for own in flaws), *late))
        run = [pair for pair in run if not pair[0].info.has_steps]
    for file, (_, steps, surrogate) in run:
        yield _recount(file) if file.replaced else _Share(file, file.info.rows, steps, surrogate)


def _recount(file: DataFile) -> _Share:
    parts = [part for part in current_parts(file) if part.count]
    steps = recorded_steps(parts).tolist()
    surrogate = sum(narrow(part, [ComputedBy(True)]).count for part in parts)
    rows = sum(part.count for part in parts)
    return _Share(file, rows, (steps[0], steps[-1]) if steps else None, surrogate)


def _describe_run(shares: list[_Share], jobs: Mapping[Path, Job]) -> dict[str, Any]:
    files = [member.info for share in shares for member in share.file.members]
    attempts = (own for job in {jobs[file.path] for file in files} for own in job.attempts)
    starts = {
        own.time: {
            "time": datetime.fromtimestamp(own.time / 1e9, timezone.utc).isoformat("T", "seconds"),
            "restart_step": None if own.restart_step == NO_STEP else own.restart_step,
            "size": own.size or None,
            "ranks": len({span.rank for span in own.spans}),
        }
        for own in attempts
        if own.time
    }
    agreed, differing = common_attributes(files)
    joined = (share.file for share in shares if isinstance(share.file, JoinedFile))
    return {
        "rows": sum(share.rows for share in shares),
        "files": len(_on_disk(files)),
        "attrs": as_json(agreed),
        "differing_attrs": differing,
        "starts": [starts[time] for time in sorted(starts)],
        "decompositions": [own for file in joined for own in _decompositions(file)],
        "tile_flaws": [flaw for share in shares for flaw in share.flaws],
    }


def _decompositions(file: JoinedFile) -> Iterator[dict[str, Any]]:
    ends = [*(own.first_row for own in file.stretches[1:]), file.info.rows]
    for (first, tiles, _), end in zip(file.stretches, ends):
        steps = file.entries(first, end)[:, STEP]
        blocks = np.stack([tiles.starts, tiles.stops], 2).tolist()
        yield {
            "first_step": steps.item(0),
            "last_step": steps.item(-1),
            "tiles": [
                {"rank": own.info.rank, "tile": block} for own, block in zip(tiles.files, blocks)
            ],
        }

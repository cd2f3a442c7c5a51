"""What `check` finds by comparing files: with each other, and with the other ranks of their job."""

import dataclasses
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from amsrecord._base.checks import listing
from amsrecord._base.ranges import spans
from amsrecord._dataset.filters import Numbers, Steps
from amsrecord._dataset.selection import current_parts, narrow
from amsrecord._dataset.steps import steps_twice
from amsrecord._files.info import FileInfo
from amsrecord._files.live import DataFile
from amsrecord._maintain.report import Finding
from amsrecord._schema import names
from amsrecord._schema.steps import NO_STEP
from amsrecord._sources import repeats
from amsrecord._sources.catalog import common_schema
from amsrecord._sources.jobs import MOST_RANKS, Job
from amsrecord._sources.joining import join_tiles
from amsrecord._sources.paths import Found
from amsrecord._sources.restarts import Restarts
from amsrecord._sources.runs import group_by_run, identify_runs
from amsrecord.errors import DataError

_SKIP_STEPS = "Reading leaves such steps out with skip_unreadable=True, or --skip-unreadable."


def about(domain: str | None) -> str:
    return "the data" if domain is None else f"domain {domain!r}"


def compare_files(
    found: Found, sound: list[FileInfo], restarts: Restarts, last_steps: Mapping[Path, int]
) -> Iterator[Finding]:
    for file, _, text in repeats.unintended(found, sound):
        message, advice = f"{text}, so rows would come twice", f"{repeats.TWICE_ADVICE}."
        yield Finding(
            kind="same_rows", severity="error", path=file.path, message=message, advice=advice
        )
    yield from _replaced_rows(sound, restarts)
    domains: dict[str | None, list[FileInfo]] = {}
    for file in filter(restarts.rows_left, sound):
        domains.setdefault(file.schema.domain_name, []).append(file)
    if len(named := [domain for domain in domains if domain is not None]) > 1:
        message = f"the files are of {len(named)} domains: {listing(named)}"
        advice = "Read one at a time: with domain_name= in `open`, or --domain in other commands."
        yield Finding(kind="domains", severity="note", message=message, advice=advice)
    elif named:  # files without a domain are read together with these
        domains[named[0]] += domains.pop(None, [])
    for domain, group in domains.items():
        ids, run_names = identify_runs(group, found.folder_names())
        files = {file.path: restarts.as_data(file, ids[file.path]) for file in group}
        try:
            common_schema([*map(_as_opened, group)])
        except DataError as error:
            advice = "They cannot be one Dataset: move each kind to a directory of its own."
            message = f"{about(domain)}: {error}"
            yield Finding(kind="mismatch", severity="error", message=message, advice=advice)
        else:
            for run in group_by_run(files.values(), lambda file: file, run_names):
                is_tiled = any(file.info.tile for file in run) and not found.is_one_file
                yield from _tile_flaws(run) if is_tiled else _steps_twice(run)
        jobs = [job for job in restarts.jobs if any(file.path in files for file in job.files)]
        for job in jobs:
            subject = about(domain) + f" in {job.files[0].path.parent}" * (len(jobs) > 1)
            yield from _rank_gap(subject, job, files, is_whole=bool(found.searched))
            if not any(file.tile for file in job.files):
                stale = [*_stale_steps(subject, job, files)]
                yield from stale or _uneven_steps(subject, job, files, last_steps)


def _as_opened(file: FileInfo) -> FileInfo:
    """`check` reads the stored numbers. But how they are packed is no matter if `open` decodes."""
    if not file.encodings or file.encoding_doubt:
        return file
    fields = {
        name: field._replace(meaning=field.meaning._replace(packing=""))
        for name, field in file.schema.fields.items()
    }
    return file._replace(schema=dataclasses.replace(file.schema, fields=fields))


def _replaced_rows(files: list[FileInfo], restarts: Restarts) -> Iterator[Finding]:
    if having := [file for file in files if restarts[file].replaced]:
        count = sum(restarts[file].replaced_rows for file in having)
        more = f" and {len(having) - 1:,} more" * (len(having) > 1)
        yield Finding(
            kind="replaced_rows",
            severity="note",
            path=having[0].path,
            rows=count,
            message=f"{having[0].path}{more}: a restart has replaced {count:,} rows",
            advice="amsrecord leaves them out. Before AMS or h5py reads these files, remove them "
            "with `amsrecord repair`.",
        )


def _tile_flaws(run: list[DataFile]) -> Iterator[Finding]:
    _, flaws, unfinished = join_tiles([file for file in run if file.info.has_steps])
    for flaw in flaws:
        yield Finding(
            kind="tile_overlap" if flaw.locate()[1] else "tile_hole",
            severity="error",
            step=flaw.steps.item(0),
            message=flaw.describe(),
            advice=f"Look for missing or damaged files, and at each rank's tile. {_SKIP_STEPS}",
        )
    if unfinished:
        steps = [step for flaw in unfinished for step in flaw.steps.tolist()]
        yield Finding(
            kind="unfinished_steps",
            severity="note",
            step=steps[0],
            message=f"step {spans(steps)} is left out, since {unfinished[0].describe()}",
            advice="That is normal during a run, or after a kill. Otherwise, a file is missing.",
        )


def _steps_twice(run: list[DataFile]) -> Iterator[Finding]:
    parts = [part for file in run for part in current_parts(file) if part.count]
    if found := list(steps_twice(parts)):
        twice = min(found, key=lambda own: own.begin_alike)
        yield Finding(
            kind="steps_twice",
            severity="note" if twice.begin_alike else "error",
            path=twice.second.path,
            rank=twice.second.rank,
            step=twice.steps.item(0),
            message=twice.describe() + f" (and {len(found) - 1:,} more like it)" * (len(found) > 1),
            advice="Unless they hold different cells, open each prefix by itself, with a glob, and "
            "select(steps=...) of each.",
        )


def _rank_gap(
    subject: str, job: Job, files: Mapping[Path, DataFile], *, is_whole: bool
) -> Iterator[Finding]:
    """Name the ranks without rows: below the highest, and with `is_whole` up to the job's size."""
    own = [file for file in job.files if file.path in files]
    ranks = {
        file.rank or 0 for file in own if names.parse_file_name(file.path.name)[1] == file.rank
    }
    sizes = [
        span.start.size for span in job.spans if is_whole and span.first < min(span.end, span.cut)
    ]
    if ranks and len(ranks) < (size := max([max(ranks) + 1, *sizes])) <= MOST_RANKS:
        yield Finding(
            kind="rank_gap",
            severity="note",
            message=f"{subject}: no rows from rank {spans({*range(size)} - ranks)}",
            advice="That is normal for idle ranks. Otherwise, look for their files.",
        )


def _uneven_steps(
    subject: str, job: Job, files: Mapping[Path, DataFile], last_steps: Mapping[Path, int]
) -> Iterator[Finding]:
    ends = {
        span.rank: (max(last_steps[path], span.start.idle_step), path.name)
        for span in job.attempts[-1].spans
        if (path := span.file.path) in files and last_steps.get(path, NO_STEP) >= span.first
    }
    if ends and (first := min(ends.values()))[0] < (last := max(ends.values()))[0]:
        yield Finding(
            kind="uneven_steps",
            severity="note",
            step=first[0],
            rows=_rows_from(first[0] + 1, [files[f.path] for f in job.files if f.path in files]),
            message=f"{subject}: the ranks stop at different steps, from {first[0]} ({first[1]}) "
            f"to {last[0]} ({last[1]})",
            advice="That is normal after a kill, with sampling or with idle ranks, and the rows "
            f"are sound. For only the steps that all reached, select(steps=slice({first[0] + 1})).",
        )


def _stale_steps(subject: str, job: Job, files: Mapping[Path, DataFile]) -> Iterator[Finding]:
    """Find higher ranks that a later start went on without, and could not be sure to replace."""
    latest = {span.rank: span.start.time for span in job.spans}
    highest = NO_STEP  # of the ranks that have started since
    for time, size, step, own, _ in reversed(job.attempts):
        highest = max(highest, size - 1, *(span.rank for span in own))
        if step == NO_STEP and size:
            step = max(span.start.first_step for span in own)
        higher = (file for file in job.files if (file.rank or 0) > highest and file.path in files)
        left = [files[file.path] for file in higher if latest[file.rank or 0] < time]
        if stale := [file for file in left if step != NO_STEP and _rows_from(step, [file])]:
            paths, count = [str(file.info.path) for file in stale], _rows_from(step, stale)
            command = shlex.join(["amsrecord", "rollback", *paths, "--step", str(step)])
            yield Finding(
                kind="stale_steps",
                severity="note",
                step=step,
                rows=count,
                message=f"{subject}: rank {spans(file.info.rank or 0 for file in stale)} did not "
                f"go back to step {step} with the others",
                advice="If the run was restarted on fewer ranks, their later rows are of the "
                f"abandoned attempt. Then `{command}` with --apply drops those {count:,} rows for "
                "good. Recorders that know the job's size and get restart_step need none of this.",
            )
            return


def _rows_from(step: int, files: list[DataFile]) -> int:
    later = [Steps(Numbers("steps", slice(step, None), 0))]
    return sum(narrow(part, later).count for file in files for part in current_parts(file))

"""`check`: whether a recording is undamaged and fit to train on."""

import contextlib
import dataclasses
import functools
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from amsrecord._base.checks import Batch, Progress, listing
from amsrecord._base.ranges import Ranges, merge, total
from amsrecord._dataset.selection import current_parts
from amsrecord._dataset.table import Table
from amsrecord._fetch.reader import FileReader
from amsrecord._fetch.settle import settle
from amsrecord._fetch.visit import step_range, visit
from amsrecord._files import unwritten
from amsrecord._files.info import FileInfo
from amsrecord._files.live import DataFile, read_consistently
from amsrecord._files.metadata import FileMetadata
from amsrecord._files.sections import sections_of
from amsrecord._files.userattrs import read_attributes
from amsrecord._foreign import cf
from amsrecord._hdf5 import access
from amsrecord._hdf5.metareader import MetaReader
from amsrecord._hdf5.root import opening_root
from amsrecord._hdf5.structures import Damaged, Unsupported
from amsrecord._io.rawfile import RawFile, Stamp
from amsrecord._io.writerlock import refuse_if_written
from amsrecord._maintain.compare import about, compare_files
from amsrecord._maintain.info import kind_of
from amsrecord._maintain.report import Finding, Report
from amsrecord._maintain.scan import Scan
from amsrecord._schema import names, steps
from amsrecord._schema.steps import START, STEP
from amsrecord._sources.catalog import require_fields
from amsrecord._sources.inventory import Entry, Inventory, Request
from amsrecord._sources.paths import Source
from amsrecord._sources.restarts import Restarts
from amsrecord._store.direct.verify import check_file
from amsrecord._store.hyperslab import COPY_IT
from amsrecord._store.salvage import salvaging
from amsrecord.errors import Error, FileError, LockedError, is_damage

_MOST_PLACES = 100
_BY_NAME = f"Name the datasets that share their rows with {names.BY_NAME}."
_SKIP = "Reading passes over it with skip_unreadable=True, or --skip-unreadable."
_SALVAGE = "If it is damaged, restore it, or see what `amsrecord repair` can save."


class _Details(NamedTuple):
    """What a file shows beyond its values."""

    damage: str | None = None  # that no read of its rows would meet
    obstacle: str | None = None  # any other reason why the direct engine cannot append to it
    unchecked_rows: int = 0
    gap: tuple[int, int, int] | None = None  # the steps on either side, and the usual distance


def check(
    source: Source, *, progress: Progress | None = None, fields: Sequence[str] | None = None
) -> Report:
    """Read every value. Damage, NaN and infinity are errors; the other findings are notes.

    Args:
        source: Anything that `open` takes.
        progress: Called with (done, total).
        fields: As for `open`.
    """
    findings: list[Finding] = []
    sound: list[FileInfo] = []
    scans: dict[tuple[Hashable, Hashable], tuple[Scan, str]] = {}
    last_steps: dict[Path, int] = {}
    details: list[tuple[FileInfo, _Details]] = []
    flawed: list[tuple[FileInfo, list[Finding]]] = []
    every: list[FileInfo] = []  # even one without rows can tell of a restart

    def read(found: FileInfo, prefetched: Any) -> None:
        if isinstance(prefetched, Error):
            raise prefetched
        table, whole, span, own = prefetched
        scan, _ = scans.setdefault(_scan_key(found), (Scan(), about(found.schema.domain_name)))
        if nonfinite := scan.add(table, whole):
            flawed.append((found, nonfinite))
        if span:
            last_steps[found.path] = span[1]
        if own.damage:
            raise FileError(f"{found.path} is damaged: {own.damage}")
        details.append((found, own))

    inventory, files = Inventory(Request.of(source, fields, decode_cf=False)), 0
    prefetch = functools.partial(_prefetch, slow_disk=inventory.found.slow_disk)
    for entry in inventory.entries(progress, thorough=True, examine=prefetch):
        path, found, files = entry.path, entry.found, files + 1
        try:
            if isinstance(found, FileInfo):
                every.append(found)
                findings += [] if entry.is_alias else structure_findings(found)
                if found.rows and not entry.is_alias and not _has_views(found):
                    read(found, entry.details)
                elif found.rows and not entry.is_alias:
                    for part in sections_of(DataFile(found, accept_holes=True)):
                        read(part, prefetch(part))
                sound += [found] * bool(found.rows)
            elif entry.is_other:
                findings.append(_other_finding(entry, is_named=fields is not None))
                for part in (part for part in entry.parts if part.rows):
                    read(part, prefetch(part))
            else:
                raise found
        except Error as error:
            findings.append(_failure_finding(path, error, does_open=isinstance(found, FileInfo)))
    if fields:
        require_fields([own for file in sound for own in sections_of(DataFile(file))], fields)
    restarts = Restarts(inventory, [*sound, *(file for file in every if not file.rows)])
    for file, nonfinite in flawed:
        if restarts[file].replaced:  # an attempt is often abandoned because it blew up
            nonfinite = Scan().add(_table_of(restarts.as_data(file)), None)
        findings += nonfinite
    findings += compare_files(inventory.found, sound, restarts, last_steps)
    findings += _notes(details, restarts)
    for key in {_scan_key(file) for file, _ in details if restarts[file].replaced}:
        scans[key] = Scan(), scans[key][1]  # only now is it known which rows count
        for file in (file for file, _ in details if _scan_key(file) == key):
            scans[key][0].add(_table_of(restarts.as_data(file)), None)
    for (_, is_tile), (scan, subject) in scans.items():
        # A tile that is constant, or like another, says nothing of the whole fields.
        notes = scan.notes(subject)
        findings += (own for own in notes if not is_tile or own.kind == "surrogate_rows")
    findings.sort(key=lambda finding: finding.severity != "error")
    return Report(findings=tuple(findings), files=files)


def _has_views(file: FileInfo) -> bool:
    return any(section.views for section in file.sections[:1])


def _scan_key(file: FileInfo) -> tuple[Hashable, Hashable]:
    return kind_of(file), file.tile and file.schema.grid


def _table_of(file: DataFile) -> Table:
    """The numbers in a file's rows that are not replaced."""
    found = file.info
    fields = {name: own for name, own in found.schema.fields.items() if not own.dtype.hasobject}
    # A file can declare far more rows than could ever be read.
    is_readable = not found.unwritten or found.rows < 1024 * found.stamp.size
    return Table([part for part in current_parts(file) if part.count and is_readable], fields)


def _other_finding(entry: Entry, *, is_named: bool) -> Finding:
    """Report a file that is locked or holds other data. Only ragged named fields are an error."""
    is_busy, is_fault = isinstance(entry.found, LockedError), is_named and len(entry.parts) > 1
    return Finding(
        kind="being_written" if is_busy else "ragged" if is_fault else "other_data",
        severity="error" if is_fault else "note",
        path=entry.path,
        message=str(entry.found) + ". Its values were not read" * (not entry.parts),
        advice=f"Nothing shows damage. {_SKIP}",
    )


def _prefetch(
    found: FileInfo, slow_disk: bool
) -> tuple[Table, Batch | None, tuple[int, int] | None, _Details]:
    """Return a file's table, its values if they fit one block, its range of steps, and more."""
    file = DataFile(found, slow_disk=slow_disk, accept_holes=True)
    table = _table_of(file)
    start, stop = next(table.blocks(), (0, 0))
    is_small = stop == table.rows > 1
    whole = table.read(start, stop) if is_small else None
    return table, whole, step_range(file), _details(file)


def _details(file: DataFile) -> _Details:
    """Check a file's attributes, checksum log, structures and steps."""
    found = file.info

    def look(reader: FileReader) -> _Details:
        if not found.log:
            return _Details(unchecked_rows=found.rows * bool(found.file_id), gap=_gap(reader))
        is_sound = found.tip and reader.verifier.sound.all()
        damage = None if is_sound else "some of its checksums are lost"
        return _Details(damage, None, total(reader.verifier.unchecked), _gap(reader))

    def as_recorder(raw: RawFile) -> tuple[Unsupported | None, str | None]:
        # HDF5 reads under a global lock, so on a slow disk it must find its bytes in a cache.
        source = MetaReader(raw, cached=not Stamp.of(raw.status).is_recent)
        with opening_root(raw, source) as root:
            settle(metadata := FileMetadata(root), source)
            obstacle = obstacle_to_appending(metadata)
        return obstacle, str(obstacle) if obstacle else None

    for section in (own for own in sections_of(file) if own.section.attrs):
        read_attributes(section)
    if not found.schema.layout.is_ams:
        return _Details()
    if found.log:
        read_attributes(found)
    details = visit(file, look)
    with contextlib.suppress(LockedError):  # its writer has made these tests, and is changing it
        refuse_if_written(found.path)
        if isinstance(obstacle := read_consistently(found.path, as_recorder), Damaged):
            return details._replace(damage=str(obstacle))
        if obstacle and found.log and not found.sections:
            return details._replace(obstacle=str(obstacle))
    return details


def obstacle_to_appending(metadata: FileMetadata) -> Unsupported | None:
    """Why a Recorder would refuse a file's structures. Other layouts than its own give None."""
    try:
        with access.translating(metadata.info.path):
            try:
                if metadata.info.schema.layout.appendable:
                    check_file(metadata)
            except Unsupported as obstacle:
                return obstacle.with_traceback(None)
    except FileError as error:
        if not is_damage(error):
            raise
        return Damaged(str(error.__cause__))
    return None


def _gap(reader: FileReader) -> tuple[int, int, int] | None:
    """The first jump in a file's steps, if most of them follow each other at one distance."""
    info, last = reader.info, np.empty(0, np.int64)
    counts, firsts = Counter[int](), dict[int, int]()  # by distance
    if info.schema.thinned or names.WEIGHTS in info.arrays:
        return None  # a sample can have no row of a step
    for page in steps.pages(info.length(names.STEPS)):
        entries = reader.index(*page)
        last = np.append(last[-1:], entries[entries[:, START] < info.rows, STEP])
        distances, places, times = np.unique(np.diff(last), return_index=True, return_counts=True)
        counts.update(dict(zip(distances.tolist(), times.tolist())))
        firsts = dict(zip(distances.tolist(), last[places].tolist())) | firsts
    del counts[0]
    usual = min(counts, default=0)
    jumps = [(firsts[own], firsts[own] + own, usual) for own in counts if own > usual]
    return min(jumps) if jumps and usual > 0 and 2 * counts[usual] > counts.total() else None


def _notes(details: list[tuple[FileInfo, _Details]], restarts: Restarts) -> Iterator[Finding]:
    """One note of each kind, for all files that it applies to."""

    def note(kind: str, files: list[FileInfo], text: str, advice: str, **place: Any) -> Finding:
        more = f" (and {len(files) - 1:,} more like it)" * (len(files) > 1)
        place |= {"path": files[0].path, "rank": files[0].rank}
        message = f"{files[0].path}{more}: {text}"
        return Finding(kind=kind, severity="note", message=message, advice=advice, **place)

    restart_steps: dict[Path, set[int]] = {}
    for job in restarts.jobs:
        own_steps = {start.restart_step for file in job.files for start in file.starts}
        restart_steps |= dict.fromkeys((file.path for file in job.files), own_steps)

    def is_elsewhere(file: FileInfo, gap: tuple[int, int, int]) -> bool:
        """Whether a restart that this file missed has recorded the steps of a gap."""
        missed = restart_steps.get(file.path, set()) - {own.restart_step for own in file.starts}
        return any(0 <= step <= gap[0] + gap[2] for step in missed)

    if gaps := [
        (file, own.gap) for file, own in details if own.gap and not is_elsewhere(file, own.gap)
    ]:
        before, after, usual = gaps[0][1]
        text = f"step {after} follows step {before}, though most steps are {usual:,} apart"
        advice = (
            "That is normal if they had no rows. Else a restart began too late. "
            f"For windows, take one side, as with select(steps=slice({after}, None))."
        )
        yield note("step_gap", [file for file, _ in gaps], text, advice, step=before)
    if refused := [(file, own.obstacle) for file, own in details if own.obstacle]:
        text = f"a Recorder cannot append to it safely, since {refused[0][1]}"
        yield note("not_appendable", [file for file, _ in refused], text, f"{COPY_IT}.")
    if count := sum(own.unchecked_rows for _, own in details):
        files = [file for file, own in details if own.unchecked_rows]
        text = f"{count:,} rows have no checksums, so damage to them would not show"
        advice = "Another program or an earlier release wrote them. `amsrecord convert` adds some."
        yield note("no_checksums", files, text, advice, rows=count)


def _failure_finding(path: Path, error: Error, *, does_open: bool) -> Finding:
    """Report a file that failed to read, with all its damaged rows and not just the first."""
    finding = unreadable_finding(path, error, _SALVAGE * is_damage(error))
    if does_open:  # so `skip_unreadable` would not pass over it
        finding = dataclasses.replace(finding, advice=_SALVAGE)
    lost: dict[str, Ranges] = {}
    if is_damage(error):
        # If this search fails too, the first error is reported without the rows.
        with contextlib.suppress(Error), RawFile(path) as raw, salvaging(raw) as salvage:
            lost = salvage.lost
    if not lost:
        return finding
    alike: dict[tuple[int, int], list[str]] = {}
    for name, ranges in lost.items():
        for pair in ranges:
            alike.setdefault(pair, []).append(name)
    places = [f"rows {a} to {b - 1} of {listing(own, 4)}" for (a, b), own in sorted(alike.items())]
    more = f", and {len(places) - _MOST_PLACES:,} more ranges" * (len(places) > _MOST_PLACES)
    of_rows = lost.keys() - {*names.INDEXES}
    return dataclasses.replace(
        finding,
        message=f"{path} is damaged, and these cannot be read or do not match their checksums: "
        f"{', '.join(places[:_MOST_PLACES])}{more}",
        rows=total(merge(pair for name in of_rows for pair in lost[name])),
    )


def unreadable_finding(path: Path, error: Error, advice: str) -> Finding:
    return Finding(
        kind="unreadable",
        severity="error",
        path=path,
        message=str(error),
        advice=f"{advice} {_SKIP}".strip(),
    )


def structure_findings(found: FileInfo) -> Iterator[Finding]:
    def finding(kind: str, severity: Literal["error", "note"], text: str, advice: str) -> Finding:
        message = f"{found.path}: {text}"
        return Finding(
            kind=kind,
            severity=severity,
            path=found.path,
            rank=found.rank,
            message=message,
            advice=advice,
        )

    plain = not found.schema.layout.is_ams
    if found.ragged:
        advice = _BY_NAME if plain else f"{found.repair_advice}."
        yield finding("ragged", "error", f"it is ragged: {found.describe_lengths()}", advice)
    elif found.torn:
        text = (
            f"a commit is under way, or was cut short; the {found.rows:,} rows before it are intact"
        )
        text += f", and {found.uncounted:,} later ones do not count" * bool(found.uncounted)
        advice = "Before another program appends to it, resume it or run `amsrecord repair`."
        yield finding("torn_commit", "note", text, advice)
    elif not found.rows:
        advice = "amsrecord skips it. Once its run has ended, keep it from AMS's staging."
        yield finding("empty", "note", "it has no rows", advice)
    if found.unwritten:
        advice = f"{found.repair_advice}."
        text = unwritten.describe(found.unwritten)
        yield finding("never_written", "note" if found.is_sparse else "error", text, advice)
    if found.encoding_doubt:
        yield finding("cf_encoding", "note", found.encoding_doubt, f"{cf.ADVICE}.")
    if found.left_out:
        advice = f"{found.left_out_advice}."
        yield finding("left_out", "note", found.describe_left_out(), advice)
    for name, ranges in found.missing.items():
        if count := sum(stop - start for start, stop in ranges):
            text = f"{count:,} rows, the first at row {ranges[0][0]}, lack the extra {name!r}"
            advice = f"It is a field only if {names.BY_NAME} names it, and those rows get a filler."
            yield finding("missing_extras", "note", text, advice)
    for name, count in found.doubtful.items():
        text = f"{name!r} starts with {count:,} zeros, and was stored later than other columns"
        advice = (
            "A copy of a file looks like that too. Only if AMS added it later are they no data."
        )
        yield finding("leading_zeros", "note", text, advice)

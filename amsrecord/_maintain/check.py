"""Is a recording sound, and is it fit to train on?"""

import dataclasses
import shlex
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Literal

from amsrecord._checks import listing
from amsrecord._format import unwritten
from amsrecord._format.fields import STEP_FIELDS
from amsrecord._format.ranges import Ranges, merge
from amsrecord._format.snapshot import Snapshot
from amsrecord._io.rawfile import RawFile
from amsrecord._maintain.info import kind_of
from amsrecord._maintain.report import Finding, Report, spans
from amsrecord._maintain.scan import Scan
from amsrecord._read.cachedfile import CachedFile
from amsrecord._read.catalog import common_schema
from amsrecord._read.inventory import Inventory
from amsrecord._read.reader import step_range
from amsrecord._read.sources import Source, Sources
from amsrecord._read.table import Batch, Progress, Table
from amsrecord._read.view import View
from amsrecord._store.salvage import salvaging
from amsrecord.errors import DataError, Error, is_damage, tolerating

_MOST_PLACES = 10
_REPAIR = "Run `amsrecord repair`, which keeps what it cuts in a side file."
_SALVAGE = "If it is damaged, restore it, or see what `amsrecord repair` can save."


def check(source: Source, *, progress: Progress | None = None) -> Report:
    """Read every value. Damage, NaN and infinity are errors; the other findings are notes."""
    findings: list[Finding] = []
    domains: dict[str | None, list[Snapshot]] = {}
    scans: dict[Hashable, tuple[Scan, str]] = {}
    last_steps: dict[Path, int] = {}
    files = 0
    inventory = Inventory(Sources(source))
    for path, found, details in inventory.entries(progress, thorough=True, examine=_first_look):
        files += 1
        try:
            if isinstance(found, Error):
                raise found
            findings += structure_findings(found)
            if found.rows:
                if isinstance(details, Error):
                    raise details
                (table, whole, steps), domain = details, found.schema.domain_name
                scan, _ = scans.setdefault(kind_of(found), (Scan(), _about(domain)))
                findings += scan.add(table, whole)
                if steps:
                    last_steps[path] = steps[1]
                domains.setdefault(domain, []).append(found)
        except Error as error:
            findings.append(_failure_finding(path, error, opened=not isinstance(found, Error)))
    if len(named := [domain for domain in domains if domain is not None]) > 1:
        message = f"the files are of {len(named)} domains: {listing(named)}"
        advice = "Open one at a time, with domain_name= or --domain."
        findings.append(Finding(kind="domains", severity="note", message=message, advice=advice))
    elif named:  # files without a domain are read together with these
        domains[named[0]] += domains.pop(None, [])
    for domain, group in domains.items():
        findings += _across_files(_about(domain), group, last_steps)
    for scan, about in scans.values():
        findings += scan.notes(about)
    findings.sort(key=lambda finding: finding.severity != "error")
    return Report(findings=tuple(findings), files=files)


def _first_look(found: Snapshot) -> tuple[Table, Batch | None, tuple[int, int] | None]:
    """What is read of several files at a time: all of a small one's values, and its steps."""
    file = CachedFile(found, reported_holes=True)
    fields = {
        name: field for name, field in found.schema.fields.items() if not field.dtype.hasobject
    }
    # A file can declare far more rows than could ever be read.
    is_readable = not found.unwritten or found.rows < 1024 * found.stamp.size
    table = Table([View(file, found.rows * is_readable)], fields)
    start, stop = next(table.blocks(), (0, 0))
    is_small = stop == table.rows > 1
    return table, table.read(start, stop) if is_small else None, step_range(file)


def _about(domain: str | None) -> str:
    return "the data" if domain is None else f"domain {domain!r}"


def _failure_finding(path: Path, error: Error, *, opened: bool) -> Finding:
    """Reading stops at the first damaged chunk, so this looks for all of them."""
    finding = unreadable_finding(path, error, _SALVAGE * is_damage(error))
    lost: dict[str, Ranges] = {}
    if opened and is_damage(error):
        # It only reads, and the first error stands in any case.
        with tolerating(Error), RawFile(path) as raw, salvaging(raw) as (_, found):
            lost = {name: ranges for name, ranges in found.items() if name not in STEP_FIELDS}
    if not lost:
        return finding
    places = [f"rows {a} to {b - 1} of {name!r}" for name in lost for a, b in lost[name]]
    more = f", and {len(places) - _MOST_PLACES:,} more ranges" * (len(places) > _MOST_PLACES)
    return dataclasses.replace(
        finding,
        message=f"{path} is damaged, and these cannot be read: "
        f"{', '.join(places[:_MOST_PLACES])}{more}",
        rows=sum(b - a for a, b in merge(pair for ranges in lost.values() for pair in ranges)),
    )


def unreadable_finding(path: Path, error: Error, advice: str) -> Finding:
    return Finding(
        kind="unreadable",
        severity="error",
        path=path,
        message=str(error),
        advice=f"{advice} skip_unreadable=True or --skip-unreadable reads the others.".strip(),
    )


def structure_findings(found: Snapshot) -> Iterator[Finding]:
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
        advice = "Name the datasets that share their rows with fields=." if plain else _REPAIR
        yield finding("ragged", "error", f"it is ragged: {found.describe_lengths()}", advice)
    elif found.torn:
        text = "a commit is under way, or was cut short; the committed rows are intact"
        advice = "Before another program appends to it, resume it or run `amsrecord repair`."
        yield finding("torn_commit", "note", text, advice)
    elif not found.rows:
        advice = "amsrecord skips it. Remove it before AMS's staging sees it."
        yield finding("empty", "note", "it has no rows", advice)
    if found.unwritten:
        advice = "Write the file again with the program that made it." if plain else _REPAIR
        yield finding("never_written", "error", unwritten.describe(found.unwritten), advice)
    for name, ranges in found.missing.items():
        if count := sum(stop - start for start, stop in ranges):
            text = f"{count:,} rows, the first at row {ranges[0][0]}, lack the extra {name!r}"
            advice = "Another program or an earlier run wrote them. Reading them gives a warning."
            yield finding("missing_extras", "note", text, advice)
    for name, count in found.doubtful.items():
        text = f"{name!r} starts with {count:,} zeros, and was stored later than other columns"
        advice = (
            "A copy of a file looks like that too. Only if AMS added it later are they no data."
        )
        yield finding("leading_zeros", "note", text, advice)


def _across_files(
    about: str, files: list[Snapshot], last_steps: dict[Path, int]
) -> Iterator[Finding]:
    try:
        common_schema(files)
    except DataError as error:
        advice = "They cannot be one Dataset: move each kind to a directory of its own."
        yield Finding(kind="mismatch", severity="error", message=f"{about}: {error}", advice=advice)
    runs: dict[Path, list[Snapshot]] = {}
    for file in files:
        runs.setdefault(file.path.parent, []).append(file)
    for folder, run in runs.items():
        yield from _within_run(f"{about} in {folder}" if len(runs) > 1 else about, run, last_steps)


def _within_run(
    about: str, files: list[Snapshot], last_steps: dict[Path, int]
) -> Iterator[Finding]:
    ranks = {file.rank for file in files if file.rank is not None}
    # A far larger number in a file's name is a date or a job, not a rank.
    if ranks and len(ranks) <= max(ranks) < 2**20:
        yield Finding(
            kind="rank_gap",
            severity="note",
            message=f"{about}: no rows from rank {spans(sorted(set(range(max(ranks))) - ranks))}",
            advice="That is normal for idle ranks. Otherwise, look for their files.",
        )
    ends = [(last_steps[f.path], f.path.name) for f in files if f.path in last_steps]
    if ends and min(ends)[0] != max(ends)[0]:
        (first, early), (last, late) = min(ends), max(ends)
        yield Finding(
            kind="uneven_steps",
            severity="note",
            step=first,
            message=f"{about}: the ranks stop at different steps, from {first} ({early}) "
            f"to {last} ({late})",
            advice="That is normal after a kill, or with sampling. To even them, run "
            f"`amsrecord rollback {shlex.quote(str(files[0].path.parent))} --step {first + 1}`.",
        )

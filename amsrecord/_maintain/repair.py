"""Cutting damaged rows out of files, and rolling a whole run back."""

import dataclasses
import itertools
import os
from collections.abc import Callable
from pathlib import Path

from amsrecord import _checks
from amsrecord._format import names, unwritten
from amsrecord._hdf5 import access
from amsrecord._hdf5.locks import WriterFile, refuse_if_written
from amsrecord._hdf5.rawfile import RawFile
from amsrecord._hdf5.structures import Unsupported
from amsrecord._maintain.check import structure_findings, unreadable_finding
from amsrecord._maintain.inventory import inventory
from amsrecord._maintain.report import Finding, Report
from amsrecord._maintain.rewrite import rewrite, save_rows, without
from amsrecord._read.part import Snapshot, snapshot
from amsrecord._read.sources import Source
from amsrecord._read.table import Progress
from amsrecord._record.history import read_history, rows_before
from amsrecord._record.rankfile import RankFile
from amsrecord.errors import DataError, Error

_DRY_RUN = "Nothing was changed: run it again with --apply, or apply=True."


def repair(source: Source, *, apply: bool = False, progress: Progress | None = None) -> Report:
    """Cut each file down to its whole, written rows. What is cut goes to `<file>.cut`.

    Without `apply`, only report. A file that is beyond repair is an error in the report.
    """
    _checks.flag("apply", apply)
    findings, needy, files = [], [], 0
    for path, found in inventory(source, progress, thorough=True):
        files += 1
        if isinstance(found, Error):
            findings.append(unreadable_finding(path, found))
            continue
        refuse_if_written(path)
        if not (found.survey.ragged or found.survey.torn or found.unwritten):
            continue
        if found.part.layout == "plain" or not (_whole_rows(found) or found.survey.torn):
            findings += [_beyond_repair(finding) for finding in structure_findings(found)]
        else:
            needy.append(path)
    findings += _each(needy, lambda path: _repair(path, apply), progress)
    return Report(findings=tuple(findings), files=files)


def _beyond_repair(finding: Finding) -> Finding:
    advice = "It is beyond `amsrecord repair`, which needs an AMS layout with some whole rows."
    return dataclasses.replace(finding, advice=advice)


def _whole_rows(found: Snapshot) -> unwritten.Ranges:
    holes = unwritten.merge([hole for ranges in found.unwritten.values() for hole in ranges])
    return without(holes, 0, found.part.rows)


def _repair(path: Path, apply: bool) -> Finding:
    with WriterFile.at(path) if apply else RawFile(path) as raw:
        found = snapshot(path, None, thorough=True)
        survey, kept = found.survey, _whole_rows(found)
        count = sum(stop - start for start, stop in kept)
        dropped = max(survey.lengths.values()) - count
        sides = (Path(f"{path}.cut{number or ''}") for number in itertools.count())
        side = next(side for side in sides if not os.path.lexists(side))
        if apply:
            cut = {}
            for name in survey.arrays.keys() - {names.STEPS, names.ROLLBACKS}:
                not_saved = unwritten.merge([*kept, *found.unwritten.get(name, ())])
                cut[name] = without(not_saved, 0, survey.arrays[name].shape[0])
            save_rows(raw, {name: ranges for name, ranges in cut.items() if ranges}, side)
            rewrite(raw, survey, kept)
    verbs = ("kept", "dropped") if apply else ("would keep", "drop")
    return Finding(
        kind="repair",
        severity="note",
        path=path,
        rank=found.part.rank,
        rows=dropped,
        message=f"{path}: {verbs[0]} {count:,} whole rows and {verbs[1]} {dropped:,} others",
        advice=f"The values that were cut are in {side}." if apply else _DRY_RUN,
    )


def rollback(
    source: Source, step: int, *, apply: bool = False, progress: Progress | None = None
) -> Report:
    """Drop the rows of `step` and later steps from every file. Without `apply`, only report.

    If any file cannot be rolled back, this raises before it changes one.
    """
    step = _checks.integer("step", step)
    _checks.flag("apply", apply)
    findings, files = {}, 0
    for path, found in inventory(source, progress):
        files += 1
        if isinstance(found, Error):
            raise found
        refuse_if_written(path)
        if found.survey.ragged:
            raise DataError(f"{path} is ragged: run `amsrecord repair` first")
        with RawFile(path) as raw:
            rows = _rows_left(raw, found, step)
        if dropped := found.part.rows - rows:
            findings[path] = Finding(
                kind="rollback",
                severity="note",
                path=path,
                rank=found.part.rank,
                step=step,
                rows=dropped,
                message=f"{path}: {'dropped' if apply else 'would drop'} {dropped:,} rows from "
                f"step {step} on, leaving {rows:,}",
                advice=f"Restart the run at step {step}." if apply else _DRY_RUN,
            )

    def roll_back(path: Path) -> Finding:
        if apply:
            _roll_back(path, step)
        return findings[path]

    return Report(findings=tuple(_each(list(findings), roll_back, progress)), files=files)


def _rows_left(raw: RawFile, found: Snapshot, step: int) -> int:
    return rows_before(raw, found.survey, read_history(raw, found.survey), step)[0]


def _roll_back(path: Path, step: int) -> None:
    file = RankFile(path, direct=True, sync=True)
    try:
        found = snapshot(path, None)
        assert file.raw is not None
        if found.part.layout == "columns":
            try:
                file.load()
            except Unsupported:
                pass
            else:
                file.roll_back(step)
                file.close()
                return
        # Where the direct engine cannot do it, only a copy survives a kill.
        with access.translating(path):
            rewrite(file.raw, found.survey, [(0, _rows_left(file.raw, found, step))])
    finally:
        file.release()


def _each(
    paths: list[Path], change: Callable[[Path], Finding], progress: Progress | None
) -> list[Finding]:
    findings = []
    for path in paths:
        findings.append(change(path))
        if progress:
            progress(len(findings), len(paths))
    return findings

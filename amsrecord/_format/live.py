"""Looking at a file that a writer may be changing, and telling later whether it still holds."""

import dataclasses
import time
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from amsrecord._format import names, unwritten
from amsrecord._format.snapshot import Snapshot, Stamp
from amsrecord._format.survey import Survey
from amsrecord._hdf5 import access, chunktree
from amsrecord._hdf5.readable import readable
from amsrecord._hdf5.structures import Unsupported, read_exactly
from amsrecord._io.locks import is_being_edited
from amsrecord._io.rawfile import RawFile
from amsrecord.errors import DataError, Error, FileError

T = TypeVar("T")

_ATTEMPTS = 200
_ANCHOR_BYTES = 256


class StaleError(DataError):
    """A snapshot's rows are gone."""


def steadily(
    path: Path, look: Callable[[RawFile], tuple[T, object]], quiet: Stamp | None = None
) -> T:
    """Run `look`, again and again while a commit may have got in its way.

    Beside its result, `look` returns what a commit could have falsified, if anything. From a
    changing file, that must come out the same twice. `quiet` is a stamp known to have no writer.
    """
    previous = None
    for attempt in range(_ATTEMPTS):
        with RawFile(path) as raw:
            before = Stamp.of(raw)
            edited = before != quiet and is_being_edited(raw)
            try:
                result, doubt = look(raw)
            except Error as error:
                edited = edited or is_being_edited(raw)
                changed = not isinstance(error, StaleError) and _changed(raw, before)
                if attempt == _ATTEMPTS - 1 or not (edited or changed):
                    raise
            else:
                if not doubt:
                    return result
                edited = edited or is_being_edited(raw)
                if not edited and (doubt == previous or not _changed(raw, before)):
                    return result
                previous = None if edited else doubt
        time.sleep(min(0.001 * attempt, 0.05))
    raise FileError(f"{path} keeps changing while it is read: try again")


def _changed(raw: RawFile, before: Stamp) -> bool:
    return Stamp.of(raw) != before or before.is_fresh


def take_snapshot(path: Path, wanted: Sequence[str] | None, *, thorough: bool = False) -> Snapshot:
    """Unless `thorough`, a large chunk tree is only looked at from its root."""

    def look(raw: RawFile) -> tuple[Snapshot, object]:
        stamp = Stamp.of(raw)
        if not stamp.size:
            return Snapshot(path, stamp, rank=names.parse_file_name(path.name)[1]), None
        settled = not stamp.is_fresh
        with access.reading(raw) as file:
            survey = Survey(raw, file, wanted)
            found = survey.snapshot
            if found.ragged and Survey(raw, file, wanted).snapshot.lengths != found.lengths:
                found = dataclasses.replace(found, torn=True, ragged=False)  # commits landed
            for name in found.arrays.keys() - survey.headers.keys():
                with readable(file, name, path):
                    pass
            holes, zeros = unwritten.find(survey, thorough=thorough)
            anchor = _anchor(survey, found.rows)
        found = dataclasses.replace(
            found, stamp=stamp, unwritten=holes, doubtful=zeros, anchor=anchor, settled=settled
        )
        return found, (holes, found.lengths) if holes or found.ragged else None

    return steadily(path, look)


def check_current(then: Snapshot, raw: RawFile, stamp: Stamp) -> None:
    """Raise unless the file still holds a snapshot's rows."""
    if problem := _problem(then, raw, stamp):
        raise StaleError(
            f"{then.path} {problem} since this Dataset was opened, so its rows may be other "
            "ones now: call refresh() or open it again"
        )


def _problem(then: Snapshot, raw: RawFile, stamp: Stamp) -> str | None:
    if stamp.inode != then.stamp.inode or not stamp.size:
        return "was replaced"
    if then.file_id is None and then.anchor is None:
        return None if stamp[:3] == then.stamp[:3] else "was changed"
    with access.reading(raw) as file:
        survey = Survey(raw, file, list(then.schema.fields))
        now = survey.snapshot
        if then.file_id not in (None, now.file_id) or now.lengths.keys() != then.lengths.keys():
            return "was replaced"
        # A negative entry stands for a rollback under way, and is written again at its end.
        seen = then.length(names.ROLLBACKS)
        first = seen - (then.last_rollback < 0)
        log = file[names.ROLLBACKS][first:].tolist() if now.length(names.ROLLBACKS) > first else []
        for index, left in enumerate(log, first):
            if max(left, ~left) < then.rows and (index >= seen or left >= 0):
                return "was rolled back"
        if now.rows < then.rows:
            return "was rolled back or cut"
        if then.anchor is not None and _anchor(survey, then.rows) != then.anchor:
            return "was replaced"
    return None


def _anchor(survey: Survey, rows: int) -> int | None:
    """By this a file without an identity is known."""
    schema, source, checksum = survey.snapshot.schema, survey.source, 0
    if not schema.layout.appendable or not rows:
        return None
    sides = [schema.layout.datasets(side) for side in schema.sides]
    try:
        for header in map(survey.headers.get, (sides[0][0], sides[-1][-1])):
            if header is None or header.gzip or not header.chunk_rows:
                return None
            for start in {0, (rows - 1) // header.chunk_rows * header.chunk_rows}:
                size = min(header.chunk_rows, rows - start) * header.row_bytes
                address = chunktree.find_chunk(source, header, survey.fanout, start).address
                for offset in (0, max(0, size - _ANCHOR_BYTES)):
                    data = read_exactly(source, address + offset, min(size, _ANCHOR_BYTES))
                    checksum = zlib.crc32(data, checksum)
    except Unsupported:
        return None
    return checksum

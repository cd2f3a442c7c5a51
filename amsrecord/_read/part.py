"""A snapshot of one file, and the test of whether its rows are still there."""

import dataclasses
import time
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from amsrecord._checks import DType
from amsrecord._format import names
from amsrecord._format.schema import Labels
from amsrecord._format.survey import Survey, survey, survey_open
from amsrecord._format.unwritten import Ranges, unwritten_rows
from amsrecord._hdf5 import access, chunktree
from amsrecord._hdf5.locks import is_being_edited
from amsrecord._hdf5.rawfile import RawFile
from amsrecord._hdf5.readable import readable
from amsrecord._hdf5.structures import Unsupported, read_exactly, read_superblock
from amsrecord.errors import DataError, Error

ATTEMPTS = 200
_CLOCK_TICK_NS = 20_000_000  # a file changed this recently can change again with the same time
_ANCHOR_BYTES = 256


class StaleError(DataError):
    """A snapshot's rows are gone."""


class Stamp(NamedTuple):
    inode: int
    size: int
    modified: int
    changed: int

    @classmethod
    def of(cls, raw: RawFile) -> "Stamp":
        status = raw.stat()
        return cls(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    @property
    def is_fresh(self) -> bool:
        return abs(time.time_ns() - self.changed) < _CLOCK_TICK_NS


class Slot(NamedTuple):
    row_shape: tuple[int, ...]
    dtype: DType
    address: int | None  # of the header, where the bytes can be read directly
    chunk_rows: int


@dataclasses.dataclass(eq=False)
class Part:
    path: Path
    rows: int
    layout: str
    labels: Labels
    rank: int | None
    fields: Mapping[str, tuple[str, ...]]
    slots: Mapping[str, Slot]
    own_lengths: Mapping[str, int]  # of the arrays under /amsrecord
    file_id: str | None
    anchor: int | None
    stamp: Stamp
    verified: Stamp | None  # while the file has this stamp, the rows are known to be there
    map_chunks: bool = True
    reported_holes: bool = False
    cache: dict[str | tuple[str, ...], Any] = dataclasses.field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "cache": {}}

    @property
    def has_steps(self) -> bool:
        return bool(self.own_lengths.get(names.STEPS))

    @property
    def has_predicate(self) -> bool:
        slot = self.slots.get(names.PREDICATE)
        return slot is not None and not slot.row_shape and not slot.dtype.hasobject

    def verify(self, raw: RawFile, stamp: Stamp) -> None:
        """Raise unless the file still holds this snapshot's rows."""
        if stamp == self.verified:
            return
        fresh = stamp.is_fresh
        if problem := self._problem(raw, stamp):
            raise StaleError(
                f"{self.path} {problem} since this Dataset was opened, so its rows may be other "
                "ones now: call refresh() or open it again"
            )
        self.verified = None if fresh else stamp

    def _problem(self, raw: RawFile, stamp: Stamp) -> str | None:
        if stamp.inode != self.stamp.inode or not stamp.size:
            return "was replaced"
        if self.file_id is None and self.anchor is None:
            return None if stamp[:3] == self.stamp[:3] else "was changed"
        with access.reading(raw) as file:
            now = survey_open(raw, file, list(self.fields))
            if self.file_id not in (None, now.file_id) or now.fields != self.fields:
                return "was replaced"
            seen = self.own_lengths.get(names.ROLLBACKS, 0)
            log = now.arrays.get(names.ROLLBACKS)
            if log and log.shape[0] > seen and (file[names.ROLLBACKS][seen:] < self.rows).any():
                return "was rolled back"
        if now.rows < self.rows:
            return "was rolled back or cut"
        if self.anchor is not None and _anchor(raw, now, self.rows) != self.anchor:
            return "was replaced"
        return None


class Snapshot(NamedTuple):
    part: Part
    survey: Survey
    unwritten: dict[str, Ranges]


def snapshot(path: Path, fields: Sequence[str] | None, *, thorough: bool = False) -> Snapshot:
    """Look at a file that may be changing."""
    for attempt in range(ATTEMPTS):
        with RawFile(path) as raw:
            stamp, edited = Stamp.of(raw), is_being_edited(raw)
            try:
                found = _snapshot(raw, stamp, fields, thorough)
            except Error:
                if attempt == ATTEMPTS - 1 or not (edited or was_disturbed(raw, stamp)):
                    raise
            else:
                suspect = found.unwritten or found.survey.ragged
                if not (suspect and (edited or was_disturbed(raw, stamp))):
                    break
        pause(attempt)
    return found


def was_disturbed(raw: RawFile, before: Stamp) -> bool:
    return is_being_edited(raw) or Stamp.of(raw) != before or before.is_fresh


def pause(attempt: int) -> None:
    time.sleep(min(0.001 * attempt, 0.05))


def _snapshot(raw: RawFile, stamp: Stamp, fields: Sequence[str] | None, thorough: bool) -> Snapshot:
    fresh = stamp.is_fresh
    if not stamp.size:
        found, unwritten, anchor = survey(raw), {}, None
    else:
        with access.reading(raw) as file:
            found = survey_open(raw, file, fields)
            if found.ragged and survey_open(raw, file, fields).lengths != found.lengths:
                found = dataclasses.replace(found, torn=True)  # commits landed while we looked
            for name, array in found.arrays.items():
                if array.header is None:
                    with readable(file, name, raw.path):
                        pass
            unwritten = unwritten_rows(raw, file, found, thorough=thorough)
            anchor = _anchor(raw, found, found.rows)
    slots = {
        name: Slot(
            shape[1:], dtype, header.address if header else None, header.chunk_rows if header else 0
        )
        for name, (shape, dtype, header, _) in found.arrays.items()
    }
    own = {name: found.arrays[name].shape[0] for name in slots.keys() - found.lengths.keys()}
    rank = found.labels.rank
    if rank is None and found.file_id is None:
        rank = names.parse_file_name(raw.path.name)[1]
    part = Part(
        raw.path, found.rows, found.layout, found.labels, rank, found.fields, slots, own,
        found.file_id, anchor, stamp, None if fresh else stamp,
    )  # fmt: skip
    return Snapshot(part, found, unwritten)


def _anchor(raw: RawFile, found: Survey, rows: int) -> int | None:
    """A checksum of the first and last values, by which a file without an identity is known."""
    datasets = list(found.lengths)
    if found.layout != "columns" or not rows:
        return None
    checksum = 0
    try:
        fanout = read_superblock(raw).fanout
        for name in (datasets[0], found.fields[names.OUTPUTS][-1]):
            header = found.arrays[name].header
            if header is None or not header.chunk_rows:
                return None
            for start in {0, (rows - 1) // header.chunk_rows * header.chunk_rows}:
                size = min(header.chunk_rows, rows - start) * header.row_bytes
                address = chunktree.find_chunk(raw, header, fanout, start)
                for offset in (0, max(0, size - _ANCHOR_BYTES)):
                    data = read_exactly(raw, address + offset, min(size, _ANCHOR_BYTES))
                    checksum = zlib.crc32(data, checksum)
    except Unsupported:
        return None
    return checksum

"""Reading from a file that a writer may be changing."""

import dataclasses
import time
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from amsrecord._files.changes import StaleError, check_unchanged
from amsrecord._files.info import FileInfo, RunId
from amsrecord._io.locks import is_being_edited
from amsrecord._io.rawfile import RawFile, Stamp
from amsrecord.errors import Error, FileError, is_damage

T = TypeVar("T")

_ATTEMPTS = 200


def read_consistently(path: Path, read: Callable[[RawFile], tuple[T, object]]) -> T:
    """Open a file and return the result of `read`, retrying if a writer may have interfered.

    `read` returns its result, and the part of it that a commit could have made wrong, or None.
    While the file is changing, that part must come out the same twice.
    """
    previous = damage = None
    for attempt in range(_ATTEMPTS):
        with RawFile(path) as raw:
            before = Stamp.of(raw.status)
            is_recent = before.is_recent
            # An edit that began before an old stamp is either still under way below, or changes it.
            edited = (is_recent or attempt > 0) and is_being_edited(raw)
            try:
                result, unsure = read(raw)
            except Error as error:
                edited = edited or is_being_edited(raw)
                changed = (is_recent or raw.stamp() != before) and not isinstance(error, StaleError)
                if is_damage(error) and str(error) != damage:
                    # A writer on another node can leave old and new pages here, under an old stamp.
                    damage, changed = str(error), True
                    raw.drop_cache()
                if attempt == _ATTEMPTS - 1 or not (edited or changed):
                    raise
            else:
                if not unsure:
                    return result
                edited = edited or is_being_edited(raw)
                changed = is_recent or raw.stamp() != before
                if not edited and (unsure == previous or not changed):
                    return result
                previous = unsure if (is_recent or attempt) and not edited else None
        time.sleep(min(0.001 * attempt, 0.05))
    raise FileError(f"{path} keeps changing while it is read: try again")


@dataclasses.dataclass(eq=False)
class DataFile:
    """A file of a Dataset: what it held when it was opened, and how to read it."""

    info: FileInfo
    run: RunId = dataclasses.field(default_factory=RunId)
    slow_disk: bool = False
    accept_holes: bool = False  # read missing chunks that `info` does not list as the fill value
    keep_addresses: bool = True  # keep chunk addresses in `cache` from one read to the next
    replaced: tuple[tuple[int, int], ...] = ()  # ranges of rows, by a later start of the job
    resized: tuple[int, ...] = ()  # the rows from which the job has another size
    cache: dict[Hashable, Any] = dataclasses.field(default_factory=dict)

    rows_together = 1  # so many consecutive ones are cut from the same stored values

    def __post_init__(self) -> None:
        self._verified = self.info.stamp if self.info.is_quiet else None
        self._spot_check = self.info.spot_check

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "cache": {}}

    @property
    def members(self) -> Sequence["DataFile"]:
        """The files on disk that its rows come from."""
        return (self,)

    def locate(self, row: int) -> tuple[FileInfo, int]:
        """The file on disk and the row there in which one of its rows begins."""
        inside = self.info.inside
        return self.info, row + (inside.first_row if inside and not inside.section.views else 0)

    def chunk_starts(self) -> Sequence[int]:
        """The rows at which compressed chunks begin. The first may lie before its own."""
        info = self.info
        if info.section.views or not info.schema.fields:
            return ()
        first = next(iter(info.schema.fields.values()))
        size = info.on_disk.unpacked_rows(info.schema.layout.datasets(first)[0])
        return range(-(self.locate(0)[1] % size), info.rows, size) if size else ()

    def check_unchanged(self, raw: RawFile) -> None:
        """Raise `StaleError` unless the file still has the rows that it had when it was opened."""
        if (stamp := raw.stamp()) != self._verified:
            is_recent = stamp.is_recent
            self._spot_check = check_unchanged(self.info, self._spot_check, raw, stamp)
            self._verified = None if is_recent else stamp

    def grew_into(self, now: "DataFile") -> bool:
        """Whether its rows are the first of those that it has `now`."""
        if self.info.inside:
            return self.info.inside.file.grew_into(now)
        try:
            with RawFile(self.info.path) as raw:
                self.check_unchanged(raw)
        except StaleError:
            return False
        return True

"""What each file of a source is, for `open`, `info`, `check`, `repair` and `rollback` alike."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from amsrecord._format.layouts import AUXILIARY
from amsrecord._format.live import take_snapshot
from amsrecord._format.snapshot import Snapshot, Stamp
from amsrecord._io.rawfile import status_of
from amsrecord._read.overlap import overlapped
from amsrecord._read.sources import Sources
from amsrecord._read.table import Progress
from amsrecord.errors import Error


class Entry(NamedTuple):
    path: Path
    found: Snapshot | Error
    details: Any = None  # what `examine` returned, or the error that it raised


class Inventory:
    def __init__(
        self, sources: Sources, fields: Sequence[str] | None = None, *, skip_missing: bool = False
    ):
        self.found, self._fields = sources.find(skip_missing=skip_missing), fields

    def entries(
        self,
        progress: Progress | None = None,
        *,
        thorough: bool = False,
        earlier: Mapping[Path, Snapshot] | None = None,
        examine: Callable[[Snapshot], object] | None = None,
    ) -> Iterator[Entry]:
        """Each path once, without saved statistics and side files.

        Several files are looked at at a time, and an `earlier` one only if it has changed.
        `examine` looks further into each file that has rows, and returns a few MiB at most.
        """

        def look(path: Path) -> Entry:
            found = earlier.get(path) if earlier else None
            status = status_of(path) if found and found.settled else None
            if found and status and Stamp.of(status) == found.stamp:
                return Entry(path, found)
            try:
                found = take_snapshot(path, self._fields, thorough=thorough)
            except Error as error:
                return Entry(path, error)
            try:
                return Entry(path, found, examine(found) if examine and found.rows else None)
            except Error as error:
                return Entry(path, found, error)

        paths = list(dict.fromkeys(self.found.paths))
        entries = overlapped(look, paths, item_bytes=2**22 * thorough, compute=False)
        for done, entry in enumerate(entries, 1):
            if isinstance(entry.found, Error) or entry.found.schema.layout is not AUXILIARY:
                yield entry
            if progress:
                progress(done, len(paths))

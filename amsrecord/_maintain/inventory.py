"""Every file of a source, sound or not."""

from collections.abc import Iterator
from pathlib import Path

from amsrecord._format.layouts import AUXILIARY
from amsrecord._format.live import take_snapshot
from amsrecord._format.snapshot import Snapshot
from amsrecord._read.sources import Sources
from amsrecord._read.table import Progress
from amsrecord.errors import Error


def inventory(
    sources: Sources, progress: Progress | None, *, thorough: bool = False
) -> Iterator[tuple[Path, Snapshot | Error]]:
    """Each file once, without saved statistics and side files."""
    paths = list(dict.fromkeys(sources.files()))
    for done, path in enumerate(paths, 1):
        found: Snapshot | Error
        try:
            found = take_snapshot(path, None, thorough=thorough)
        except Error as error:
            found = error
        if isinstance(found, Error) or found.schema.layout is not AUXILIARY:
            yield path, found
        if progress:
            progress(done, len(paths))

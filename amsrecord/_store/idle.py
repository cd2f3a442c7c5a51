"""Logging the restart of a rank that has no file, in a file whose steps that replaces."""

import contextlib
import os
from pathlib import Path

from amsrecord._io.locks import has_our_writer
from amsrecord._io.rawfile import reporting
from amsrecord._schema import names
from amsrecord._schema.starts import Start
from amsrecord._store.rankfile import RankFile


def log_start_in(path: Path, start: Start, fsync: bool | None, *, own_rank: bool = True) -> None:
    """Log a start in a file that it does not record into, if that exists and is not in use.

    Another rank's rows are replaced only if the size of their job is known.
    """
    if path.exists() and not has_our_writer(path):
        with contextlib.closing(RankFile(path, direct=True, fsync=fsync, start=start)) as file:
            file.load()
            earlier = file.info.starts
            if own_rank or (earlier and not earlier[0].first_step and all(s.size for s in earlier)):
                file.log_start()
                file.finish(finished=True)


def log_idle_job(path: Path, start: Start, fsync: bool | None) -> None:
    """If no rank of a job has a file, log its restart in that of the lowest rank that it lacks.

    `path` is where its rank 0 would record.
    """
    prefix = names.parse_file_name(path.name)[0]
    with reporting("list the directory", path.parent):
        parsed = [(*names.parse_file_name(name), name) for name in os.listdir(path.parent)]
    found = [(rank, name) for own, rank, name in parsed if own == prefix and rank is not None]
    if found and min(found)[0] >= start.size > 0:
        log_start_in(path.parent / min(found)[1], start, fsync, own_rank=False)

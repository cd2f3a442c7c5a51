"""Reading an existing file's step index, up to its last complete row."""

import bisect
from typing import NamedTuple

import numpy as np

from amsrecord._base.checks import Array
from amsrecord._base.memory import check_fits
from amsrecord._fetch.reader import FileReader
from amsrecord._fetch.segments import Segments
from amsrecord._schema import checksums, names, steps
from amsrecord._schema.checksums import END_ROW, END_STEP, EXTRAS, FLAGS, UNCHECKED, WEIGHTS
from amsrecord._schema.steps import START, STEP, STOP
from amsrecord.errors import DataError


class History(NamedTuple):
    lengths: dict[str, int]  # that each array should have
    last_step: int | None
    stepped_from: int  # every row from here on has a step
    remnant: Array | None = None  # an entry to put back shorter: another program cut its rows


def read_history(reader: FileReader) -> History:
    found, rows = reader.info, reader.info.rows
    lengths = {name: found.length(name) for name in found.arrays}
    for name in lengths.keys() - {*names.INDEXES}:
        lengths[name] = min(lengths[name], rows)
    check_fits(found.length(names.STEPS), f"{found.path}: the step index")
    count = stepped_from = end = 0
    last = None
    for start, stop in steps.pages(found.length(names.STEPS)):
        entries = reader.index(start, stop)
        entries = entries[entries[:, START] < rows]
        if not len(entries):
            break
        if (entries[:, STEP] < [0 if last is None else last[0, STEP], *entries[:-1, STEP]]).any():
            raise DataError(
                f"{found.path} has its steps out of order, as when ranks are merged, so it "
                "cannot be appended to or rolled back: work on the ranks' own files"
            )
        after_gap = entries[entries[:, START] != [end, *entries[:-1, STOP].tolist()], START]
        stepped_from = int(after_gap[-1]) if len(after_gap) else stepped_from
        count, last, end = count + len(entries), entries[-1:], int(entries[-1, STOP])
    remnant = None
    if last is not None and end > rows:
        remnant, count = last, count - 1
        remnant[0, STOP] = rows
    return History(
        {**lengths, names.STEPS: count} if found.schema.stepped else lengths,
        None if last is None else int(last[0, STEP]),
        stepped_from if end >= rows else rows,
        remnant,
    )


class Cut(NamedTuple):
    """What a rollback leaves of a file."""

    rows: int
    entries: int  # of the step index
    last_step: int | None


def cut_before(reader: FileReader, step: int) -> Cut:
    """What remains if the steps from `step` on are dropped."""
    if names.STEPS not in (found := reader.info).arrays:
        if found.rows:
            raise DataError(
                f"{found.path} has no step index, so it cannot be rolled back to step {step}: "
                "its rows were recorded without step=. Append without restart_step; or for "
                "`amsrecord rollback`, name only the other files"
            )
        return Cut(0, 0, None)
    history = read_history(reader)
    count = history.lengths[names.STEPS] + (history.remnant is not None)

    def entry(index: int) -> Array:
        return np.asarray(reader.index(index, index + 1)[0])

    kept = bisect.bisect_left(range(count), step, key=lambda index: entry(index)[STEP])
    if kept == count:
        return Cut(found.rows, count, history.last_step)
    rows = int(entry(kept)[START])
    if rows < history.stepped_from:
        raise DataError(
            f"{found.path} cannot be rolled back to step {step}: rows without a step, which would "
            f"be lost, follow that step and end at row {history.stepped_from}. "
            "Record the restarted run under another prefix"
        )
    return Cut(rows, kept, int(entry(kept - 1)[STEP]) if kept else None)


def cut_log(reader: FileReader, cut: Cut) -> tuple[int, dict[str, Array] | None]:
    """How many checksums a rollback keeps, and the values that it keeps beyond those.

    The values are verified here, since they will get a new entry. They are None if they had none.
    """
    verifier, log = reader.verifier, reader.info.log
    assert log is not None
    ends, step_ends = (checksums.ends(verifier.entries, own) for own in (END_ROW, END_STEP))
    within = verifier.sound & (ends <= cut.rows) & (step_ends <= cut.entries)
    kept = int(np.flatnonzero(within)[-1]) + 1 if within.any() else 0
    start, first_step = (int(ends[kept - 1]), int(step_ends[kept - 1])) if kept else (0, 0)
    if kept == len(ends) or (verifier.sound[kept] and verifier.entries[kept, FLAGS] & UNCHECKED):
        return kept, None
    entry, blocks = verifier.entries[kept], dict[str, Array]()
    others = [log.extras] * bool(entry[EXTRAS]) + [(names.WEIGHTS,)] * bool(entry[WEIGHTS])
    for datasets in [log.columns, *others] if start < cut.rows else ():
        reader.verify(datasets, Segments.of_range(start, cut.rows))
        blocks.update(zip(datasets, reader.stored(datasets, [(start, cut.rows)])))
    if first_step < cut.entries:
        blocks[names.STEPS] = reader.index(first_step, cut.entries)
    return kept, blocks

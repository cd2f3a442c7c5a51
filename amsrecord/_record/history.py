"""What an existing file's step index says, as far as it agrees with the whole rows."""

from typing import NamedTuple

from amsrecord._checks import Array
from amsrecord._format import names, steps
from amsrecord._format.steps import START, STEP, STOP
from amsrecord._format.survey import Survey
from amsrecord._hdf5 import access
from amsrecord._hdf5.rawfile import RawFile
from amsrecord._hdf5.values import check_fits


class History(NamedTuple):
    lengths: dict[str, int]  # that each array should have
    last_step: int | None
    stepped_from: int  # every row from here on has a step
    remnant: Array | None = None  # an entry to put back shorter: another program cut its rows


def read_history(raw: RawFile, survey: Survey) -> History:
    rows = survey.rows
    lengths = {name: array.shape[0] for name, array in survey.arrays.items()}
    for name in lengths.keys() - {names.STEPS, names.ROLLBACKS}:
        lengths[name] = min(lengths[name], rows)
    if not lengths.get(names.STEPS):
        return History(lengths, None, rows)
    check_fits(lengths[names.STEPS], f"{raw.path}: the step index")
    count = stepped_from = end = 0
    last = None
    with access.reading(raw) as file:
        for start, stop in steps.pages(lengths[names.STEPS]):
            entries = steps.check_entries(file[names.STEPS][start:stop], raw.path)
            entries = entries[entries[:, START] < rows]
            if not len(entries):
                break
            after_gap = entries[entries[:, START] != [end, *entries[:-1, STOP].tolist()], START]
            stepped_from = int(after_gap[-1]) if len(after_gap) else stepped_from
            count, last, end = count + len(entries), entries[-1:], int(entries[-1, STOP])
    remnant = None
    if last is not None and end > rows:
        remnant, count = last, count - 1
        remnant[0, STOP] = rows
    return History(
        {**lengths, names.STEPS: count},
        None if last is None else int(last[0, STEP]),
        stepped_from if end >= rows else rows,
        remnant,
    )

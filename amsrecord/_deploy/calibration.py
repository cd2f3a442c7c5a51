"""Reading held-out rows, and choosing the spread of the members up to which a row is trusted."""

import dataclasses

import numpy as np

from amsrecord._base.checks import Array, Batch, listing
from amsrecord._dataset.dataset import Dataset, require_labels, table_of
from amsrecord._schema import names
from amsrecord._stats.fieldstats import check_applies
from amsrecord._stats.sample import spread_out
from amsrecord._stats.stats import Stats
from amsrecord.errors import ArgumentError, DataError

SHARE = 0.99  # of the trusted rows, that must be within the tolerance
FEWEST_ROWS = 100  # fewer cannot show such a share
_MOST_VALUES = 2**22
_LEAST_THRESHOLD = 1e-12  # above 0, which is the spread of a single member


@dataclasses.dataclass(frozen=True, kw_only=True)
class Calibration:
    """What `Surrogate.calibrate` found on the held-out rows.

    Attributes:
        rows: How many were judged. Large data is sampled evenly, down to 4 million values.
        answered: The share that is trusted.
        unfamiliar: The share that is not finite, or is unlike the training inputs. More data lowers
            it, and more training does not.
        within: The share of the trusted rows that is within the tolerance in every column.
        error: The trusted rows' root mean square error by column, in normalised units.
        physical_error: The same in each column's own unit.
    """

    rows: int
    answered: float
    unfamiliar: float
    within: float
    error: dict[str, float]
    physical_error: dict[str, float]


def read_held_out(data: Dataset, stats: Stats) -> Batch:
    """The inputs and outputs as float64 tables. Of large data, rows from all over it."""
    table = table_of(data)
    require_labels(data, "calibrate")
    for side in names.SIDES:
        if side not in table.fields:
            raise ArgumentError(f"the held-out data has no {side}: select those of the statistics")
        if (columns := table.fields[side].columns) != stats[side].names:
            raise ArgumentError(
                f"the members were trained on the {side} {listing(stats[side].names)}, but the "
                f"held-out data has {listing(columns)}: select the same columns, in their order"
            )
        check_applies(stats[side], table.fields_with_any_units[side])
        if table.fields[side].grid:
            raise ArgumentError("the held-out data has a grid: give rows like the training data's")
    width = sum(table.fields[side].shape[0] for side in names.SIDES)
    most, samples = max(FEWEST_ROWS, _MOST_VALUES // width), table.count_samples(0, table.rows)
    if samples <= most:
        batch = table.read(0, table.rows)
    else:
        batch = table.take(spread_out(max(1, table.rows * most // samples), table.rows))
    if table.count_surrogate(batch):
        raise ArgumentError(
            "a surrogate computed some of the held-out rows, so they cannot tell its error: "
            "calibrate on data.select(computed_by='physics')"
        )
    rows = {side: batch[side].reshape(-1, *table.fields[side].shape) for side in names.SIDES}
    return {side: values.astype(np.float64) for side, values in rows.items()}


def choose_threshold(spreads: Array, errors: Array, tolerance: float, rows: int) -> float:
    """The largest spread below which enough rows are within the tolerance.

    `spreads` and `errors` have each familiar row's worst column. `rows` counts the others too.
    """
    if len(spreads) < FEWEST_ROWS:
        raise DataError(
            f"only {len(spreads):,} of {rows:,} held-out rows are finite and like the training "
            f"inputs, and the gate needs {FEWEST_ROWS}: hold out more rows of the same kind of run"
        )
    order = spreads.argsort()
    spreads, errors, counts = spreads[order], errors[order], np.arange(1, len(order) + 1)
    above = np.append(spreads[1:], 1.02 * spreads[-1] + 2 * _LEAST_THRESHOLD)
    can_end = (above > spreads) & (counts >= FEWEST_ROWS)  # equal spreads get the same verdict
    if len(ends := np.flatnonzero(can_end & ((errors <= tolerance).cumsum() >= SHARE * counts))):
        return float(spreads[ends[-1]] + above[ends[-1]]) / 2
    half = np.flatnonzero(can_end & (2 * counts >= len(counts)))[0] + 1
    needed = np.sort(errors[:half])[int(SHARE * half)]
    raise DataError(
        f"no gate keeps {SHARE:.0%} of {FEWEST_ROWS} or more trusted rows within {tolerance:g}, "
        "so the surrogate is left as it was. "
        + (
            "Train the members further and make a new Surrogate of them, or pass "
            f"tolerance={1.2 * needed:.2g} to answer about half of the familiar rows or more"
            if np.isfinite(needed)
            else "Many held-out outputs are not finite, or lie outside their transform's domain: "
            "leave those rows out"
        )
    )

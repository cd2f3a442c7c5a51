"""One pass over the values of some files, for `check`."""

import math
from collections.abc import Iterator

import numpy as np

from amsrecord._base.checks import Array, Batch, listing
from amsrecord._base.threads import parallel_map, thread_count
from amsrecord._dataset.table import Table
from amsrecord._foreign import cf
from amsrecord._maintain.duplicates import Duplicates
from amsrecord._maintain.report import Finding
from amsrecord._schema.fields import Field
from amsrecord._stats.fieldstats import rounding


class Scan:
    """Finds NaN, constant columns and duplicate rows in files whose fields have equal shapes."""

    def __init__(self) -> None:
        self._rows = self._surrogate = 0
        self._duplicates = Duplicates()
        self._fields: dict[str, Field] = {}
        self._first: dict[str, Array] = {}
        self._varies: dict[str, Array] = {}
        self._filled: set[str] = set()

    def add(self, table: Table, whole: Batch | None) -> list[Finding]:
        """Read one file, unless it is given `whole`, and report its NaN and infinities."""
        fields, blocks = table.fields, list(table.blocks())
        encoded = {name for part in table.parts for name in part.info.encodings}
        bad: dict[str, tuple[int, int]] = {}  # by column: its first such row, and how many
        threads = thread_count(table.slow_disk, releases_gil=True)
        batches = parallel_map(lambda own: table.read(*own), blocks, threads, 2 * table.block_bytes)
        for (start, stop), batch in zip(blocks, [whole] if whole else batches):
            self._rows += stop - start
            self._surrogate += table.count_surrogate(batch)
            # (rows, columns, points). Extras are read, so that damage shows, but are not judged.
            batch = {
                name: values.reshape(
                    stop - start, -1, math.prod(fields[name].grid if fields[name].columns else ())
                )
                for name, values in batch.items()
                if not fields[name].is_extra
            }
            features = {name: values for name, values in batch.items() if fields[name].is_feature}
            if features:
                self._duplicates.add(
                    [values.reshape(stop - start, -1) for values in features.values()]
                )
            for name, values in features.items():
                if name not in self._first:
                    self._fields[name], self._first[name] = fields[name], values[0].copy()
                if not np.all(self._varies.get(name, False)):
                    differs = np.asarray(_differs(values, self._first[name]).any((0, 2)))
                    self._varies[name] = differs | self._varies.get(name, False)
                # The fill value is a float32, since a Python float would overflow as float16.
                if (
                    values.dtype.kind == "f"
                    and name not in encoded
                    and (values == np.float32(cf.NETCDF_FILL)).any()
                ):
                    self._filled.add(name)
            for name, values in batch.items():
                for column, rows in _nonfinite(name, fields[name], values):
                    row, count = bad.get(column, (start + int(rows[0]), 0))
                    bad[column] = row, count + len(rows)
        return [_nonfinite_finding(table, column, *found) for column, found in bad.items()]

    def notes(self, about: str) -> Iterator[Finding]:
        for name, varies in self._varies.items() if self._rows > 1 else ():
            columns = self._fields[name].columns
            constant = [columns[i] for i in np.flatnonzero(~varies)] if columns else []
            for column in constant if columns or varies.any() else [name]:
                yield Finding(
                    kind="constant_column",
                    severity="note",
                    column=column,
                    message=f"{about}: {listing([column])} has the same value in every row, "
                    "or within rounding",
                    advice="A model learns nothing from it: leave it out with select(columns=...).",
                )
        for name in sorted(self._filled):
            message = f"{about}: {cf.describe_fills(name)}"
            advice = "It is no value: replace it with NaN, or leave out its rows."
            yield Finding(kind="cf_encoding", severity="note", message=message, advice=advice)
        if repeats := self._duplicates.count():
            has_sides = any(field.columns for field in self._fields.values())
            is_flat = all(len(field.shape) == 1 for field in self._fields.values())
            layout = " --layout caffe" if not has_sides else "" if is_flat else " --layout tensors"
            roughly = "about " * bool(self._duplicates.halvings)
            yield Finding(
                kind="duplicate_rows",
                severity="note",
                rows=repeats,
                message=f"{about}: {roughly}{self._share(repeats)} are duplicates of another row",
                advice="They weigh on training, and can fall on both sides of a split. "
                f"`amsrecord convert SOURCE DEST --sample coverage:0.1{layout}` makes a copy with "
                "about a tenth of the rows, and the fewest from where they crowd.",
            )
        if self._surrogate:
            yield Finding(
                kind="surrogate_rows",
                severity="note",
                rows=self._surrogate,
                message=f"{about}: {self._share(self._surrogate)} came from a surrogate",
                advice="They are not labels: train on select(computed_by='physics').",
            )

    def _share(self, rows: int) -> str:
        return f"{rows:,} of {self._rows:,} rows ({rows / self._rows:.1%})"


def _differs(values: Array, first: Array) -> Array:
    """Where `values` differ from `first` by more than rounding, as `normalize` judges it."""
    if values.dtype.kind != "f":
        return np.asarray(values != first)
    with np.errstate(all="ignore"):
        apart = values - first
        np.abs(apart, out=apart)
        apart /= 4 * rounding(values.dtype)
        return np.asarray(~((apart <= first) | (apart <= -first)) & (values != first))


def _nonfinite(name: str, field: Field, values: Array) -> Iterator[tuple[str, Array]]:
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        bad = ~np.asarray(np.isfinite(values).all(2))
        for column, rows in zip(field.columns, bad.T) if field.columns else [(name, bad.any(1))]:
            if rows.any():
                yield column, np.flatnonzero(rows)


def _nonfinite_finding(table: Table, column: str, row: int, count: int) -> Finding:
    part, (row,), steps = table.origins(row, row + 1)
    file, step = part.info, None if steps[0] < 0 else int(steps[0])
    rank = "" if file.rank is None else f" (rank {file.rank})"
    place = f"row {row}" if step is None else f"step {step}, row {row}"
    return Finding(
        kind="nonfinite",
        severity="error",
        path=file.path,
        rank=file.rank,
        column=column,
        step=step,
        rows=count,
        message=f"{file.path}{rank}: {column!r} has NaN or infinity in {count:,} of its rows, "
        f"first at {place}",
        advice=f"Look at the simulation there. select(finite=True) or --finite leaves out these "
        f"{count:,} of the file's {table.rows:,} rows."
        if count < table.rows
        else "Every row has some, as with a mask: leave out that column, or fill them in.",
    )

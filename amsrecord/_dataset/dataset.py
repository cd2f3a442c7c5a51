"""`open`, and the Dataset that it returns."""

import dataclasses
import itertools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from types import EllipsisType
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from amsrecord._base import checks
from amsrecord._base.checks import Array, Batch, Progress, listing
from amsrecord._base.memory import check_fits
from amsrecord._base.ranges import Ranges
from amsrecord._dataset import export, filters, labels
from amsrecord._dataset.coverage import Coverage, jobs_by_key
from amsrecord._dataset.cutting import Patches, Region, shares_cells
from amsrecord._dataset.filters import Filter
from amsrecord._dataset.frames import Frames
from amsrecord._dataset.selection import Columns, Concat, Open, Rows, Selection, Windows, WithFields
from amsrecord._dataset.steps import recorded_steps
from amsrecord._dataset.summarize import summarize
from amsrecord._dataset.table import Table, Window
from amsrecord._dataset.where import Test, Where
from amsrecord._files.info import FileInfo
from amsrecord._files.userattrs import common_attributes
from amsrecord._schema import names
from amsrecord._schema.columns import is_column, pick_columns, unpack
from amsrecord._schema.fields import WEIGHT
from amsrecord._sources import repeats
from amsrecord._sources.catalog import fewest_bits
from amsrecord._sources.inventory import Request
from amsrecord._sources.paths import Source
from amsrecord._sources.runs import check_split_keys
from amsrecord._stats.stats import Stats
from amsrecord.errors import (
    ArgumentError,
    ArgumentTypeError,
    BoundsError,
    DataError,
    UnknownNameError,
    warn,
)


@dataclasses.dataclass(frozen=True)
class Location:
    """Where a row is stored, or where it begins if several ranks share it.

    Attributes:
        path: Its file.
        rank: The rank that recorded it; None if the file does not say.
        step: Its step; -1 if it has none.
        row: Its number in the file.
        run: The name of its run.
    """

    path: Path
    rank: int | None
    step: int
    row: int
    run: str = ""


def open(
    source: Source,
    *,
    domain_name: str | None = None,
    fields: Sequence[str] | None = None,
    skip_unreadable: bool = False,
    decode_cf: bool | None = None,
    unwritten: Literal["drop", "fill"] | None = None,
    verify: bool = True,
    axes: Sequence[str | EllipsisType] | None = None,
) -> "Dataset":
    """Open the rows that one or many files have committed so far, as a Dataset.

    Args:
        source: A file, a directory, a glob, a Caffe-style list of files, or a sequence of these.
        domain_name: Take only the files of this domain.
        fields: The datasets or fields to read; by default, all. With "*/data", each group is a run.
        skip_unreadable: Leave out, with a warning, the files that cannot be read.
        decode_cf: Apply `scale_factor`, `add_offset`, `_FillValue` and `missing_value`. By default,
            netCDF files are decoded, and other files that have them are refused.
        unwritten: Leave out the rows that were never written, or read them as the fill value.
            By default, they are left out of AMS's files, and other files with them are refused.
        verify: Compare all that is read with its checksums, where a file has them.
        axes: Names the first axes of another program's arrays, as in ("run", "step"), and after
            `...` the last ones. One is "row" or "step". Others are "run", "channel", "x", "y", "z".
    """
    skip = checks.flag("skip_unreadable", skip_unreadable)
    decode = None if decode_cf is None else checks.flag("decode_cf", decode_cf)
    checks.choice("unwritten", unwritten, (None, "drop", "fill"))
    options = {"skip_unreadable": skip, "decode_cf": decode, "unwritten": unwritten}
    options["verify"] = checks.flag("verify", verify)
    return Dataset(
        Open(Request.of(source, fields, axes, domain_name=domain_name, **options)).run([])
    )


def concat(datasets: Iterable["Dataset"]) -> "Dataset":
    """Join Datasets one after the other, with their columns matched by name. Nothing is copied."""
    is_list = isinstance(datasets, Iterable) and not isinstance(datasets, str)
    parts = list(datasets) if is_list else []
    if not parts or not all(isinstance(part, Dataset) for part in parts):
        raise ArgumentTypeError("concat takes a list of one or more Datasets, as in [old, new]")
    return Dataset(Concat(inputs=len(parts)).run([part._selection for part in parts]))


class Dataset:
    """Named fields that share axis 0, over any number of files. `amsrecord.open` makes one.

    `len(data)` counts its rows. `data[i]`, `data[a:b]`, `data[indices]` and `data[mask]` read
    some, as a dict of arrays. It holds paths, not handles: it pickles, survives a fork, and never
    blocks a writer.
    """

    def __init__(self, selection: Selection):
        self._selection, self._catalog, self._table = selection, selection.catalog, selection.table

    def __len__(self) -> int:
        return self._table.rows

    @property
    def files(self) -> tuple[Path, ...]:
        """The files that contribute rows."""
        paths: list[Path] = []
        for info in self._table.stored_files:
            if not (info.inside and paths[-1:] == [info.on_disk.path]):
                paths.append(info.on_disk.path)
        return tuple(paths)

    @property
    def fields(self) -> tuple[str, ...]:
        """The keys of a batch, such as `inputs`, `outputs` and each extra."""
        return tuple(self._table.fields)

    @property
    def domain_name(self) -> str | None:
        """What is being modelled, as the Recorder was told; None if the files do not say."""
        return self._catalog.schema.domain_name

    @property
    def input_names(self) -> tuple[str, ...]:
        """The names of the columns of `inputs`."""
        return self._names_in(names.INPUTS)

    @property
    def output_names(self) -> tuple[str, ...]:
        """The names of the columns of `outputs`."""
        return self._names_in(names.OUTPUTS)

    @property
    def units(self) -> dict[str, str]:
        """The unit of each column that has one."""
        return dataclasses.replace(self._catalog.schema, fields=self._table.fields).units

    @property
    def runs(self) -> dict[str, dict[str, Any]]:
        """The name of each run that contributes rows, with the attrs on which its files agree."""
        found = {name: common_attributes(files)[0] for name, files in files_by_run(self).items()}
        return {
            name: {key: value if value.ndim else value.item() for key, value in attrs.items()}
            for name, attrs in found.items()
        }

    @property
    def steps(self) -> Array:
        """The steps that its rows are in, sorted and each once. Of a window, the first counts."""
        return recorded_steps(self._table.parts)

    def _names_in(self, side: str) -> tuple[str, ...]:
        return self._table.fields[side].columns if side in self._table.fields else ()

    def __getitem__(self, key: Any) -> Batch:
        """Read rows by an integer, a slice, a boolean mask, or indices in any order."""
        if isinstance(key, slice):
            bounds = [self._bound(bound) for bound in (key.start, key.stop)]
            if key.step == 0:
                raise ArgumentError("a slice's step must not be zero")
            rows = range(len(self))[slice(bounds[0], bounds[1], key.step)]
            if rows.step == 1:
                return self._table.read(rows.start, rows.start + len(rows))
            check_fits(len(rows) * (self._table.row_bytes + 32), f"reading {len(rows):,} rows")
            return self._table.take(np.arange(rows.start, rows.stop, rows.step))
        positions = self._positions(key)
        if positions.ndim:
            return self._table.take(positions)
        row = self._table.read(int(positions), int(positions) + 1)
        return self._rows_of(row, 1)[0]

    def _rows_of(self, batch: Batch, count: int) -> list[Batch]:
        """Each row of a batch by itself. A frame is its points."""
        rows: Iterable[int | slice] = range(count)
        if self._table.is_ragged:
            rows = itertools.starmap(slice, itertools.pairwise(batch.pop(names.PTR).tolist()))
        return [{name: values[row] for name, values in batch.items()} for row in rows]

    def __getitems__(self, indices: Sequence[int]) -> list[Batch]:
        """Lets torch's DataLoader fetch a batch in one read."""
        require_labels(self, "a DataLoader")
        return self._rows_of(self[indices], len(indices))

    def _bound(self, bound: Any) -> int | None:
        if bound is not None and abs(checks.integer("a slice", bound, -(2**63))) > len(self):
            raise BoundsError(f"{bound} is out of bounds for a Dataset of {len(self):,} rows")
        return None if bound is None else operator.index(bound)

    def _positions(self, key: Any) -> Array:
        given = np.asarray(None if isinstance(key, tuple) else key)
        if given.dtype == bool and given.shape == (len(self),):
            return np.flatnonzero(given)
        if given.ndim > 1 or (given.size and given.dtype.kind not in "iu"):
            raise ArgumentTypeError(
                f"index a Dataset with an integer, a slice, a list of integers or a mask of "
                f"{len(self):,} booleans. For one field or column, use column(name)"
            )
        for index in (int(given.min()), int(given.max())) if given.size else ():
            if not -len(self) <= index < len(self):
                raise BoundsError(f"{index} is out of bounds for a Dataset of {len(self):,} rows")
        positions = given.astype(np.int64)
        return np.where(positions < 0, positions + len(self), positions)

    def read(
        self, start: int = 0, stop: int | None = None, *, dtype: DTypeLike | None = None
    ) -> Batch:
        """Read a range of rows, as a dict of arrays. `dtype` converts the floating-point fields."""
        rows = range(len(self))[self._bound(start) : self._bound(stop)]
        table = self._table.as_type(checks.float_dtype(dtype))
        return table.read(rows.start, rows.start + len(rows))

    def column(self, name: str) -> Array:
        """Read one named quantity or column, in its own shape, or one whole field."""
        fields = self._table.fields
        self._refuse_lacking_extra(name)
        if name in fields and not is_column(fields, name):
            return self._table.of({name: fields[name]}).read(0, len(self))[name]
        picked = pick_columns(fields, (name,), is_ams=False)
        return np.asarray(unpack(picked, self._table.of(picked).read(0, len(self)))[name])

    def _refuse_lacking_extra(self, name: str) -> None:
        holders = [file for file in self._catalog.files if name in file.info.missing]
        if holders and name not in self._catalog.schema.fields:
            raise UnknownNameError(
                f"the extra {name!r} is no field here. Where some rows lack it, it is one only on "
                f"request: open with fields={[*self._catalog.schema.fields, name]}, and those rows "
                f"read as {holders[0].info.schema.fields[name].filler}"
            )

    def unpack(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        """Split a batch of arrays or tensors into named quantities, as views in their shapes."""
        return unpack(self._table.fields, batch)

    def locate(self, index: int) -> Location:
        """The file, rank, step, row and run that a row came from."""
        position = int(self._positions(checks.integer("index", index, -(2**63))))
        part, rows, steps = self._table.origins(position, position + 1)
        run = self._catalog.runs[part.file.run]
        file, row = part.file.locate(rows.item(0))
        return Location(file.on_disk.path, file.first_rank, int(steps[0]), row, run)

    def select(
        self,
        *,
        columns: Sequence[str] | None = None,
        steps: int | slice | Iterable[int] | None = None,
        ranks: int | slice | Iterable[int] | None = None,
        computed_by: Literal["physics", "surrogate", "any"] | None = None,
        runs: str | Iterable[str] | None = None,
        where: Callable[[Batch], Any] | None = None,
        finite: bool = False,
    ) -> "Dataset":
        """A Dataset with only some columns or rows. Nothing is copied.

        Args:
            columns: Names of columns or quantities, in the order that you want. A side of which
                you name nothing is dropped.
            steps: A number, a range, a slice or a list.
            ranks: Likewise.
            computed_by: "physics", "surrogate" or "any", going by each row's predicate.
            runs: Names from `runs`.
            where: Gets blocks of this Dataset's rows, as `read` gives them, and returns a mask.
            finite: Drop the rows with NaN or infinity in a selected feature.
        """
        checks.choice("computed_by", computed_by, (None, "physics", "surrogate", "any"))
        if not (where is None or callable(where)):
            raise ArgumentTypeError(
                f"where must be a function, as in lambda rows: rows['material'] == 1, "
                f"not {type(where).__name__}"
            )
        wanted = None if columns is None else checks.distinct_names("columns", columns)
        pick_columns(self._table.fields, wanted, is_ams=False)  # refuse before any row is read
        tests: list[Filter] = [] if runs is None else [self._runs_filter(runs)]
        if ranks is not None:
            tests.append(filters.Ranks(filters.Numbers("ranks", ranks, 0)))
        if steps is not None:
            numbers, files = filters.Numbers("steps", steps, -1), self._catalog.files
            if files and -1 not in numbers and not self._catalog.schema.stepped:
                path = files[0].info.path
                raise ArgumentError(f"{path} and the others were recorded without steps")
            tests.append(filters.Steps(numbers))
        if computed_by in ("physics", "surrogate"):
            tests.append(filters.ComputedBy(computed_by == "surrogate"))
        selection = self._selection.then(Rows(tuple(tests), computed_by))
        if checks.flag("finite", finite):
            selection = selection.then(Where(None, wanted))
        if where is not None:
            selection = selection.then(Where(Test(where)))
        return Dataset(selection.then(Columns(wanted)) if wanted else selection)

    def _runs_filter(self, runs: Any) -> Filter:
        given = [runs] if isinstance(runs, str) or not isinstance(runs, Iterable) else list(runs)
        known = dict.fromkeys(self._catalog.runs.values())
        if unknown := [run for run in given if not isinstance(run, str) or run not in known]:
            raise UnknownNameError(
                f"there is no run {listing(unknown)}; there are {listing(known, 40)}"
            )
        wanted = set(given)
        return filters.Runs(
            frozenset(k for k, name in self._catalog.runs.items() if name in wanted)
        )

    def split(
        self,
        fraction: float,
        *,
        by: Literal["run", "step", "file", "row", "path", "folder"],
        seed: int = 0,
    ) -> tuple["Dataset", "Dataset"]:
        """Split into (train, held_out). A row keeps its side as the recording grows or moves.

        Args:
            fraction: The share to hold out. It is exact for steps and runs that are numbered
                consecutively. Otherwise each has this chance.
            by: The unit: "run", "step", "file" or "row". "path" and "folder" hold out runs too,
                and say what names those in nested folders.
            seed: Another one gives another split.
        """
        checks.choice("by", by, ("run", "step", "file", "row", "path", "folder"))
        share = checks.real("fraction", fraction)
        if not 0 < share < 1:
            raise ArgumentError(f"fraction must lie between 0 and 1, not {fraction}")
        if min(share, 1 - share) < 2**-32:
            raise ArgumentError(
                f"fraction must be at least 2**-32 away from 0 and 1, not {fraction}"
            )
        if by in ("step", "row") and (self._table.axes > (1,) or self._catalog.schema.windowed):
            raise ArgumentError(
                f"windows cannot be split by {by!r}, since both sides would share steps. Split by "
                "'run', or select(steps=...) two stretches and take the windows of each"
            )
        files = self._table.stored_files
        if by == "row" and shares_cells(self._table):
            raise ArgumentError(
                "these patches overlap, so both sides would share cells: split by='step', or "
                "split before you take them"
            )
        if by != "step" and (repeat := next(repeats.find(files), None)):
            raise DataError(
                f"{repeat.description}, so the same rows could fall on both sides. Split one of "
                "them alone, or use by='step'"
            )
        twice = (own for own in files if own.has_repeats if by == "row" or own.section.has_copies)
        if by != "step" and (file := next(twice, None)):
            raise DataError(
                f"{file.on_disk.path} was converted from data that held rows twice, so they "
                "could fall on both sides. Split before you convert, or use by='step'"
            )
        if by in ("run", "path"):
            check_split_keys(self._catalog.runs, by)
        seed, depth = checks.integer("seed", seed, 0, 2**64 - 1), self._selection.splits
        train, held_out = (
            Dataset(self._selection.then(Rows((filters.Split(share, by, seed, depth, side),))))
            for side in (False, True)
        )
        runs = [files_by_run(side).keys() for side in (train, held_out)]
        if len(self) and not (len(train) and len(held_out)):
            keys = {filters.run_key(part.file.run, by) for part in self._table.parts}
            if by in filters.BY_RUN and len(keys) < len(every := [*runs[0], *runs[1]]):
                raise ArgumentError(
                    f"split({share}, by={by!r}) left one side empty. A run's side goes by the name "
                    f"that it stores, or else by its own folder's, and {len(every):,} runs share "
                    f"{listing(sorted(keys))}. Hold some out by name, as with "
                    f"select(runs={every[:1]}), or record each with its own run="
                )
            warn(
                f"split({share}, by={by!r}) left one side empty: there are too few {by}s for "
                "that fraction. Use another fraction or seed, or split by something finer"
                + ". Files of one base name count as one, so for a campaign use by='run'"
                * (by == "file")
            )
        elif by == "file" and len(runs[0] | runs[1]) > 1 and runs[0] & runs[1]:
            warn(
                f"split(by='file') put {len(runs[0] & runs[1]):,} runs on both sides, since it "
                "parts the ranks of each. To hold out whole runs, use by='run'"
            )
        return train, held_out

    def windows(self, length: int, *, spacing: int = 1) -> "Dataset":
        """A Dataset whose rows hold `length` recorded steps, `spacing` apart, on a new axis.

        A window never crosses a step that was selected or split away. Unless it is of whole fields
        or of frames, it stays within one file and one size of the job.
        """
        length = checks.integer("length", length, 1)
        spacing = checks.integer("spacing", spacing, 1)
        result = Dataset(self._selection.then(Windows(Window(length, spacing))))
        if len(self) and not len(result):
            warn(
                f"there are no windows: no file has {(length - 1) * spacing + 1:,} selected steps "
                "in a row. Take shorter ones, skip steps with spacing=, and split by 'run'"
            )
        return result

    def region(self, block: Any) -> "Dataset":
        """A Dataset of a part of the grid, or of a coarser one: `np.s_[100:200, ::2]`."""
        return Dataset(self._selection.then(Region(block)))

    def patches(
        self, shape: int | Sequence[int], stride: int | Sequence[int] | None = None
    ) -> "Dataset":
        """A Dataset with a row for each patch of each row, in C order.

        Patches begin `stride` cells apart, and by default do not overlap. Cells at the far edges
        that fill no patch are left out.
        """
        return Dataset(self._selection.then(Patches(shape, stride)))

    def frames(self, key: str | None = None, *, allow_missing_ranks: bool = False) -> "Dataset":
        """A Dataset with a row for each step of each run, which has its points from all ranks.

        A batch has the points end to end, and their offsets in `ptr`. With `key`, an extra that
        numbers the points, they are sorted by it, and `windows` pairs them by it. A rank
        without a file is an error, unless `allow_missing_ranks` says that it had no points.
        """
        if not (key is None or isinstance(key, str)):
            raise ArgumentTypeError(f"key must be the name of an extra, not {key!r}")
        allowed = checks.flag("allow_missing_ranks", allow_missing_ranks)
        return Dataset(self._selection.then(Frames(key, allowed)))

    def with_fields(self, *wanted: str) -> "Dataset":
        """A Dataset with further fields, like extras, that tell where each row came from.

        Each is "step", "rank", "run" (the position in `runs`), or a numeric attribute of the run.
        """
        return Dataset(self._selection.then(WithFields(checks.distinct_names("names", wanted))))

    def refresh(self) -> "Dataset":
        """A new Dataset of the same source and selection, with what was committed since."""
        return Dataset(self._selection.refreshed())

    def stats(
        self,
        *,
        weighted: bool = False,
        comm: Any = None,
        executor: Any = None,
        progress: Progress | None = None,
        by_channel: bool | None = None,
        transforms: Mapping[str, str | tuple[str, float]] | None = None,
        residuals: Mapping[str, str] | None = None,
        differences: bool = False,
    ) -> Stats:
        """Compute the statistics of each column, in one streaming pass.

        Args:
            weighted: Weigh rows by `weight`, to estimate the statistics before sampling.
            comm: Share the work among MPI ranks. All must call, and all get the result.
            executor: Share it through a `concurrent.futures` executor.
            progress: Called with (done, total).
            by_channel: Pool all axes after the first of a row. By default, only a grid's.
            transforms: "log", "asinh" or "boxcox" by column or quantity, or (name, parameter).
            residuals: Maps an output to the input from which it is learnt as a difference.
            differences: On windows, describe the change from step to step.
        """
        require_labels(self, "statistics")
        weighted = checks.flag("weighted", weighted)
        pooled = None if by_channel is None else checks.flag("by_channel", by_channel)
        table = with_weights(self) if weighted else self._table
        options = transforms, residuals, differences
        return summarize(table, weighted, pooled, comm, executor, progress, options)

    def to_pandas(self) -> Any:
        """A DataFrame with a column for each column, step and rank. Units are in its `attrs`."""
        return export.to_pandas(describe(self), self._table)

    def to_arrow(self) -> Any:
        """A pyarrow Table of the columns, step and rank, with units in the fields' metadata."""
        return export.to_arrow(describe(self), self._table)

    def to_xarray(self) -> Any:
        """An xarray Dataset along `row`, with step and rank as coordinates."""
        return export.to_xarray(describe(self), self._table)

    def to_dask(self) -> dict[str, Any]:
        """Each field as a lazy Dask array."""
        return export.to_dask(self._table)

    def __repr__(self) -> str:
        domain = f" {self.domain_name!r}" if self.domain_name else ""
        files = f"{len(self.files):,} file{'s' * (len(self.files) != 1)}"
        stored = sum(file.info.rows for file in self._catalog.files)
        is_as_stored = {part.file for part in self._table.parts} <= {*self._catalog.files}
        selected = f", selected from {stored:,}" * (stored != len(self) and is_as_stored)
        what = "windows" if self._table.window else "frames" if self._table.is_ragged else "rows"
        lines = [f"<Dataset{domain}: {len(self):,} {what} in {files}{selected}"]
        for name, field in self._table.fields.items():
            quantities = [quantity.name for quantity in field.quantities]
            columns = f": {listing(quantities, 8)}" if quantities else ""
            lines.append(f"  {name!r} {field.dtype} {self._table.axes + field.shape}{columns}")
        return "\n".join(lines) + ">"


def table_of(data: Dataset) -> Table:
    """The table under a Dataset. Raises if `data` is no Dataset."""
    if not isinstance(data, Dataset):
        advice = (
            "Indexing reads the rows. To choose some and keep a Dataset, use data.select(where=...)"
            ", with a function that gets a batch and returns its mask, or data.split(...)"
            if isinstance(data, Mapping)
            else "Make one with amsrecord.open(source)"
        )
        raise ArgumentTypeError(f"expected a Dataset, not a {type(data).__name__}. {advice}")
    return data._table


def files_by_run(data: Dataset) -> dict[str, list[FileInfo]]:
    """The files that contribute rows, by the name of their run."""
    return labels.files_by_run(data._table, data._catalog.runs)


def with_weights(data: Dataset) -> Table:
    """A Dataset's table with the stored weights, even if `fields=` or `select` left them out."""
    table, stored = table_of(data), data._catalog.schema.fields.get(names.WEIGHT)
    if stored is None and any(names.WEIGHTS in f.info.arrays for f in data._catalog.files):
        stored = WEIGHT
    is_ours = stored is not None and stored.is_optional
    return table.of({**table.fields, names.WEIGHT: stored}) if stored and is_ours else table


def describe(data: Dataset) -> export.Description:
    files = [part.info for part in data._table.parts]
    stepped = any(file.has_steps for file in files)
    ranks, runs = frozenset(f.rank for f in files), frozenset(f.schema.run for f in files)
    schema = dataclasses.replace(
        data._catalog.schema,
        fields=data._table.fields,
        stepped=stepped,
        keep_bits=fewest_bits(data._table.stored_files),
    )
    return export.Description(schema, ranks, runs, data._table.axes)


def sources_of(data: Dataset) -> tuple[Sequence[Path], Sequence[Path]]:
    """The sources that the user named, and every file that they led to."""
    return data._catalog.named, data._catalog.looked_at


def selection_of(data: Dataset) -> Selection:
    return data._selection


def is_physics(data: Dataset) -> bool:
    return data._selection.computed_by == "physics"


def require_labels(data: Dataset, user: str) -> None:
    """Raise if a surrogate's predictions could reach `user` as labels, without being asked for."""
    if data._catalog.has_predicate and data._selection.computed_by is None:
        raise ArgumentError(
            f"this data has a predicate, so some outputs may be a surrogate's predictions. Before "
            f"it goes to {user}, say which rows you mean: data.select(computed_by='physics') "
            "(--computed-by physics), or 'surrogate' or 'any'"
        )


def uncertain_steps(data: Dataset) -> Ranges:
    """The steps that may lack a rank's rows. Frames have left them out already."""
    parts = [] if data._table.is_ragged else data._table.parts
    return Coverage(parts, jobs_by_key(data._catalog)).uncertain_steps()

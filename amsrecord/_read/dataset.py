"""`open`, and the Dataset that it returns."""

import dataclasses
import operator
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from amsrecord import _checks
from amsrecord._checks import Array, listing
from amsrecord._format import names
from amsrecord._format.fields import WEIGHT
from amsrecord._hdf5.values import check_fits
from amsrecord._read import export, filters
from amsrecord._read.catalog import Catalog, Request, load_catalog
from amsrecord._read.columns import is_column, pick_columns, unpack
from amsrecord._read.filters import Filter
from amsrecord._read.sources import Source, Sources
from amsrecord._read.stats import Stats
from amsrecord._read.summarize import summarize
from amsrecord._read.table import Batch, Progress, Table
from amsrecord._read.view import View
from amsrecord.errors import (
    ArgumentError,
    ArgumentTypeError,
    BoundsError,
    warn,
)


@dataclasses.dataclass(frozen=True)
class Location:
    """Where a row is stored. `step` is -1, and `rank` None, where the file does not say."""

    path: Path
    rank: int | None
    step: int
    row: int


@dataclasses.dataclass(frozen=True)
class _Selection:
    filters: tuple[Filter, ...] = ()
    columns: tuple[str, ...] | None = None
    computed_by: str | None = None


def open(
    source: Source,
    *,
    domain_name: str | None = None,
    fields: Sequence[str] | None = None,
    skip_unreadable: bool = False,
) -> "Dataset":
    """A snapshot of the committed rows of one or many files.

    Args:
        source: A file, a directory, a glob, a Caffe-style list of files, or a sequence of these.
        domain_name: Take only the files of this domain.
        fields: The datasets or fields to read; by default, all.
        skip_unreadable: Leave out, with a warning, the files that cannot be read.
    """
    wanted = None if fields is None else _names("fields", fields)
    skip = _checks.flag("skip_unreadable", skip_unreadable)
    request = Request(Sources(source), domain_name, wanted, skip)
    return Dataset(request, load_catalog(request))


class Dataset:
    """Named fields that share axis 0, over any number of files. `amsrecord.open` makes one.

    It holds paths, not handles: it pickles, survives a fork, and never blocks a writer.
    """

    def __init__(
        self,
        request: Request,
        catalog: Catalog,
        selection: _Selection | None = None,
        views: list[View] | None = None,
    ):
        self._request, self._catalog = request, catalog
        self._selection = selection = selection or _Selection()
        if views is None:
            views = [View.of(file, selection.filters) for file in catalog.files]
        is_ams = catalog.schema.layout.is_ams
        self._table = Table(
            views, pick_columns(catalog.schema.fields, selection.columns, is_ams=is_ams)
        )

    def __len__(self) -> int:
        return self._table.rows

    @property
    def files(self) -> tuple[Path, ...]:
        """Those that contribute rows."""
        return tuple(view.snapshot.path for view in self._table.views)

    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(self._table.fields)

    @property
    def domain_name(self) -> str | None:
        return self._catalog.schema.domain_name

    @property
    def input_names(self) -> tuple[str, ...]:
        return self._names_in(names.INPUTS)

    @property
    def output_names(self) -> tuple[str, ...]:
        return self._names_in(names.OUTPUTS)

    @property
    def units(self) -> dict[str, str]:
        """Of the columns that have one."""
        return dataclasses.replace(self._catalog.schema, fields=self._table.fields).units

    def _names_in(self, side: str) -> tuple[str, ...]:
        return self._table.fields[side].columns if side in self._table.fields else ()

    def __getitem__(self, key: Any) -> Batch:
        """One row, a slice, a boolean mask, or indices in any order."""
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
        return {name: values[0] for name, values in row.items()}

    def __getitems__(self, indices: Sequence[int]) -> list[Batch]:
        """Lets torch's DataLoader fetch a batch in one read."""
        batch = self[indices]
        return [{name: batch[name][row] for name in batch} for row in range(len(indices))]

    def _bound(self, bound: Any) -> int | None:
        if bound is not None and abs(_checks.integer("a slice", bound, -(2**63))) > len(self):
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
        """A range of rows. `dtype` converts the floating-point fields."""
        rows = range(len(self))[self._bound(start) : self._bound(stop)]
        table = self._table.as_type(None if dtype is None else _checks.dtype(dtype))
        return table.read(rows.start, rows.start + len(rows))

    def column(self, name: str) -> Array:
        """One named quantity or column, in its own shape, or one whole field."""
        fields = self._table.fields
        if name in fields and not is_column(fields, name):
            return Table(self._table.views, {name: fields[name]}).read(0, len(self))[name]
        picked = pick_columns(fields, (name,), is_ams=False)
        return np.asarray(unpack(picked, Table(self._table.views, picked).read(0, len(self)))[name])

    def unpack(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        """A batch's quantities by name, as views in their own shapes. It takes tensors too."""
        return unpack(self._table.fields, batch)

    def locate(self, index: int) -> Location:
        position = int(self._positions(_checks.integer("index", index, -(2**63))))
        view, rows, steps = self._table.origins(position, position + 1)
        return Location(view.snapshot.path, view.snapshot.rank, int(steps[0]), int(rows[0]))

    def select(
        self,
        *,
        columns: Sequence[str] | None = None,
        steps: int | slice | Iterable[int] | None = None,
        ranks: int | slice | Iterable[int] | None = None,
        computed_by: Literal["physics", "surrogate", "any"] | None = None,
    ) -> "Dataset":
        """Some columns or rows, without copying any."""
        _checks.choice("computed_by", computed_by, (None, "physics", "surrogate", "any"))
        selection = self._selection
        if columns is not None:
            selection = dataclasses.replace(selection, columns=_names("columns", columns))
            pick_columns(self._table.fields, selection.columns, is_ams=False)
        added: list[Filter] = []
        if ranks is not None:
            added.append(filters.Ranks(filters.Numbers.parse("ranks", ranks, 0)))
        if steps is not None:
            wanted = filters.Numbers.parse("steps", steps, -1)
            files = self._catalog.files
            if files and -1 not in wanted.members and not self._catalog.schema.stepped:
                raise ArgumentError(
                    f"{files[0].snapshot.path} and the others were recorded without steps"
                )
            added.append(filters.Steps(wanted))
        if computed_by is not None:
            selection = dataclasses.replace(selection, computed_by=computed_by)
            if computed_by != "any":
                added.append(filters.ComputedBy(computed_by == "surrogate"))
        return self._narrowed(selection, added)

    def split(
        self, fraction: float, *, by: Literal["step", "file", "row"], seed: int = 0
    ) -> tuple["Dataset", "Dataset"]:
        """(train, held_out), with about `fraction` of the steps, files or rows held out.

        A row keeps its side as the recording grows or its directory moves.
        """
        _checks.choice("by", by, ("step", "file", "row"))
        share = _checks.real("fraction", fraction)
        if not 0 < share < 1:
            raise ArgumentError(f"fraction must lie between 0 and 1, not {fraction}")
        depth = sum(isinstance(test, filters.Split) for test in self._selection.filters)
        seed = _checks.integer("seed", seed, 0, 2**64 - 1)
        train, held_out = (
            self._narrowed(self._selection, [filters.Split(share, by, seed, depth, side)])
            for side in (False, True)
        )
        if len(self) and not (len(train) and len(held_out)):
            warn(
                f"split({share}, by={by!r}) left one side empty: there are too few {by}s for "
                "that fraction. Use another fraction or seed, or split by something finer"
                + ". Files of one base name count as one"
                * (by == "file")
            )
        return train, held_out

    def _narrowed(self, selection: _Selection, added: list[Filter]) -> "Dataset":
        selection = dataclasses.replace(selection, filters=(*selection.filters, *added))
        views = self._table.views
        if added:
            views = [View.of(view.file, (*view.filters, *added)) for view in views]
        return Dataset(self._request, self._catalog, selection, views)

    def refresh(self) -> "Dataset":
        """A new snapshot of the same source and selection, with what was committed since."""
        return Dataset(self._request, load_catalog(self._request), self._selection)

    def stats(
        self,
        *,
        weighted: bool = False,
        comm: Any = None,
        executor: Any = None,
        progress: Progress | None = None,
        by_channel: bool | None = None,
    ) -> Stats:
        """Statistics of each column, in one streaming pass.

        Args:
            weighted: Weigh rows by `weight`, to estimate the statistics before sampling.
            comm: Share the work among MPI ranks. All must call, and all get the result.
            executor: Share it through a `concurrent.futures` executor.
            progress: Called with (done, total).
            by_channel: Pool all axes after the first of a row. By default, only a grid's.
        """
        weighted = _checks.flag("weighted", weighted)
        pooled = None if by_channel is None else _checks.flag("by_channel", by_channel)
        table = with_weights(self) if weighted else self._table
        return summarize(table, weighted, pooled, comm, executor, progress)

    def to_pandas(self) -> Any:
        """A DataFrame with a column for each column, step and rank. Units are in its `attrs`."""
        return export.to_pandas(describe(self), self._table)

    def to_arrow(self) -> Any:
        """The same as a pyarrow Table, with units in the fields' metadata."""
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
        stored = sum(file.snapshot.rows for file in self._catalog.files)
        selected = f", selected from {stored:,}" * (stored != len(self))
        lines = [f"<Dataset{domain}: {len(self):,} rows in {files}{selected}"]
        for name, field in self._table.fields.items():
            quantities = [quantity.name for quantity in field.quantities]
            columns = f": {listing(quantities, 8)}" if quantities else ""
            lines.append(f"  {name!r} {field.dtype} {field.shape}{columns}")
        return "\n".join(lines) + ">"


def table_of(data: Dataset) -> Table:
    """For the rest of the package."""
    if not isinstance(data, Dataset):
        raise ArgumentTypeError(f"expected a Dataset, from amsrecord.open(), not {data!r}")
    return data._table


def with_weights(data: Dataset) -> Table:
    """With the stored weights, even if `fields=` or `select` left them out."""
    table, stored = table_of(data), data._catalog.schema.fields.get(names.WEIGHT)
    if stored is None and any(names.WEIGHTS in f.snapshot.arrays for f in data._catalog.files):
        stored = WEIGHT
    return Table(table.views, {**table.fields, names.WEIGHT: stored}) if stored else table


def describe(data: Dataset) -> export.Description:
    files = [view.snapshot for view in data._table.views]
    stepped = any(file.has_steps for file in files)
    ranks, runs = frozenset(f.rank for f in files), frozenset(f.schema.run for f in files)
    schema = dataclasses.replace(data._catalog.schema, fields=data._table.fields, stepped=stepped)
    return export.Description(schema, ranks, runs)


def sources_of(data: Dataset) -> tuple[list[Path], Sequence[Path]]:
    """What was named, and every file that it led to."""
    return data._request.sources.named, data._catalog.looked_at


def is_physics(data: Dataset) -> bool:
    return data._selection.computed_by == "physics"


def require_labels(data: Dataset, user: str) -> None:
    """A surrogate's predictions must not become training labels unasked."""
    has_predicate = any(file.snapshot.has_predicate for file in data._catalog.files)
    if has_predicate and data._selection.computed_by is None:
        raise ArgumentError(
            f"this data has a predicate, so some outputs may be a surrogate's predictions. Before "
            f"it goes to {user}, say which rows you mean: data.select(computed_by='physics') "
            "(--computed-by physics), or 'surrogate' or 'any'"
        )


def _names(what: str, given: Any) -> tuple[str, ...]:
    items = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    if not all(isinstance(item, str) for item in items):
        raise ArgumentTypeError(f"{what} must be a list of names, not {given!r}")
    if not items or len(set(items)) != len(items):
        raise ArgumentError(f"{what} must hold at least one name, and none twice, not {items}")
    return tuple(items)

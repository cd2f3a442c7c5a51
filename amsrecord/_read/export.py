"""A Dataset in the containers of other libraries."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from amsrecord import _checks
from amsrecord._checks import Array
from amsrecord._format.names import MOST_COLUMNS
from amsrecord._read.catalog import Field
from amsrecord._read.table import Batch, Table
from amsrecord.errors import ArgumentError

_BLOCKS_A_CHUNK = 16


@dataclasses.dataclass(frozen=True)
class Description:
    fields: dict[str, Field]
    domain_name: str | None
    units: dict[str, str]
    steps: bool  # whether any row has one
    ranks: frozenset[int | None]


class Loaded(NamedTuple):
    batch: Batch
    steps: Array
    ranks: Array


def nothing(about: Description) -> Loaded:
    return Loaded(Table([], about.fields).empty(0), np.empty(0, np.int64), np.empty(0, np.int64))


def load(table: Table) -> Loaded:
    batch = table.read(0, table.rows)
    steps, ranks = np.empty((2, table.rows), np.int64)
    for start, stop in table.blocks():
        view, _, steps[start:stop] = table.origins(start, stop)
        ranks[start:stop] = -1 if view.part.rank is None else view.part.rank
    return Loaded(batch, steps, ranks)


def _variables(about: Description, loaded: Loaded, *, flat: bool) -> tuple[Batch, Batch]:
    """Named columns and other fields; and the rows' steps and ranks. No name comes twice."""
    taken = {name for field in about.fields.values() for name in field.names}

    def free(name: str) -> str:
        while name in taken:
            name = f"_{name}"
        taken.add(name)
        return name

    def split(name: str, field: Field) -> Iterator[tuple[str, Array]]:
        values, width = loaded.batch[name], math.prod(field.shape)
        if field.names:
            yield from zip(field.names, values.T)
        elif not flat or width == 1:
            yield free(name), values.reshape(-1) if flat else values
        elif width > MOST_COLUMNS:
            raise ArgumentError(f"{name!r} would take {width:,} columns: use to_xarray() or HDF5")
        else:
            for index, column in enumerate(values.reshape(-1, width).T):
                yield free(f"{name}_{index}"), column

    variables = dict(item for name, field in about.fields.items() for item in split(name, field))
    origins = {free("step"): loaded.steps} if about.steps else {}
    if about.ranks - {None}:
        origins[free("rank")] = loaded.ranks
    return variables, origins


def to_pandas(about: Description, table: Table) -> Any:
    pandas = _checks.extra("pandas", "pandas")
    variables, origins = _variables(about, load(table), flat=True)
    frame = pandas.DataFrame({**variables, **origins})
    frame.attrs.update(domain_name=about.domain_name, units=about.units)
    return frame


def to_arrow(about: Description, table: Table) -> Any:
    _checks.extra("pyarrow", "arrow")  # before the data is read
    return arrow_table(about, load(table))


def arrow_table(about: Description, loaded: Loaded) -> Any:
    arrow = _checks.extra("pyarrow", "arrow")
    variables, origins = _variables(about, loaded, flat=True)
    sides = {name: side for side, field in about.fields.items() for name in field.names}
    fields, arrays = [], []
    for name, values in {**variables, **origins}.items():
        kind = arrow.string() if values.dtype.hasobject else arrow.from_numpy_dtype(values.dtype)
        notes = {"units": about.units.get(name), "field": sides.get(name)}
        fields.append(arrow.field(name, kind, metadata={k: v for k, v in notes.items() if v}))
        arrays.append(arrow.array(values, kind))
    metadata = {"domain_name": about.domain_name} if about.domain_name else None
    return arrow.Table.from_arrays(arrays, schema=arrow.schema(fields, metadata))


def to_xarray(about: Description, table: Table) -> Any:
    xarray = _checks.extra("xarray", "xarray")
    variables, origins = _variables(about, load(table), flat=False)
    row = "_row" if "row" in variables else "row"
    return xarray.Dataset(
        {
            name: (
                (row, *(f"{name}_axis{axis}" for axis in range(1, values.ndim))),
                values,
                {"units": about.units[name]} if name in about.units else {},
            )
            for name, values in variables.items()
        },
        coords={name: (row, values) for name, values in origins.items()},
        attrs={"domain_name": about.domain_name} if about.domain_name else {},
    )


def to_dask(table: Table) -> dict[str, Any]:
    array, dask = _checks.extra("dask.array", "dask"), _checks.extra("dask", "dask")
    result = {}
    for name, field in table.fields.items():
        chunks = []
        for view in table.views:
            one = Table([view], {name: field})  # a task carries only its own file
            for start, stop in one.blocks(scale=_BLOCKS_A_CHUNK):
                read = dask.delayed(functools.partial(_read_field, one, name, start, stop))()
                chunks.append(array.from_delayed(read, (stop - start, *field.shape), field.dtype))
        empty = [] if chunks else [array.from_array(table.empty(0)[name], chunks=-1)]
        result[name] = array.concatenate(chunks + empty)
    return result


def _read_field(table: Table, name: str, start: int, stop: int) -> Array:
    return table.read(start, stop)[name]

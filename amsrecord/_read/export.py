"""A Dataset in the containers of other libraries."""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from amsrecord import _checks
from amsrecord._checks import Array
from amsrecord._format.fields import Field
from amsrecord._format.names import MOST_COLUMNS
from amsrecord._format.schema import Schema
from amsrecord._read.table import Batch, Table
from amsrecord.errors import ArgumentError

_BLOCKS_A_CHUNK = 16


class Description(NamedTuple):
    schema: Schema
    ranks: frozenset[int | None]


class Loaded(NamedTuple):
    batch: Batch
    steps: Array
    ranks: Array


def origins(table: Table, start: int, stop: int) -> tuple[Array, Array]:
    """The steps and ranks of a block."""
    view, _, steps = table.origins(start, stop)
    return steps, np.full(len(steps), -1 if view.snapshot.rank is None else view.snapshot.rank)


def load(table: Table) -> Loaded:
    batch, found = table.read(0, table.rows), np.empty((2, table.rows), np.int64)
    for start, stop in table.blocks():
        found[:, start:stop] = origins(table, start, stop)
    return Loaded(batch, *found)


def _variables(about: Description, loaded: Loaded, *, flat: bool) -> tuple[Batch, Batch]:
    """Named columns and other fields; and the rows' steps and ranks. No name comes twice."""
    taken = {name for field in about.schema.fields.values() for name in field.columns}

    def free(name: str) -> str:
        while name in taken:
            name = f"_{name}"
        taken.add(name)
        return name

    def split(name: str, field: Field) -> Iterator[tuple[str, Array]]:
        values, width = loaded.batch[name], math.prod(field.shape)
        if field.columns:
            yield from zip(field.columns, values.T)
        elif not flat or width == 1:
            yield free(name), values.reshape(-1) if flat else values
        elif width > MOST_COLUMNS:
            raise ArgumentError(f"{name!r} would take {width:,} columns: use to_xarray() or HDF5")
        else:
            for index, column in enumerate(values.reshape(-1, width).T):
                yield free(f"{name}_{index}"), column

    variables = dict(
        item for name, field in about.schema.fields.items() for item in split(name, field)
    )
    places = {free("step"): loaded.steps} if about.schema.stepped else {}
    if about.ranks - {None}:
        places[free("rank")] = loaded.ranks
    return variables, places


def to_pandas(about: Description, table: Table) -> Any:
    pandas = _checks.extra("pandas", "pandas")
    variables, places = _variables(about, load(table), flat=True)
    frame = pandas.DataFrame({**variables, **places})
    frame.attrs.update(domain_name=about.schema.domain_name, units=about.schema.units)
    return frame


def to_arrow(about: Description, table: Table) -> Any:
    _checks.extra("pyarrow", "arrow")  # before the data is read
    return arrow_table(about, load(table))


def arrow_table(about: Description, loaded: Loaded) -> Any:
    arrow = _checks.extra("pyarrow", "arrow")
    variables, places = _variables(about, loaded, flat=True)
    sides = {name: side for side, field in about.schema.fields.items() for name in field.columns}
    fields, arrays, units = [], [], about.schema.units
    for name, values in {**variables, **places}.items():
        kind = arrow.string() if values.dtype.hasobject else arrow.from_numpy_dtype(values.dtype)
        notes = {"units": units.get(name), "field": sides.get(name)}
        fields.append(arrow.field(name, kind, metadata={k: v for k, v in notes.items() if v}))
        arrays.append(arrow.array(values, kind))
    metadata = {"domain_name": about.schema.domain_name} if about.schema.domain_name else None
    return arrow.Table.from_arrays(arrays, schema=arrow.schema(fields, metadata))


def to_xarray(about: Description, table: Table) -> Any:
    xarray = _checks.extra("xarray", "xarray")
    variables, places = _variables(about, load(table), flat=False)
    row, units = "_row" if "row" in variables else "row", about.schema.units
    return xarray.Dataset(
        {
            name: (
                (row, *(f"{name}_axis{axis}" for axis in range(1, values.ndim))),
                values,
                {"units": units[name]} if name in units else {},
            )
            for name, values in variables.items()
        },
        coords={name: (row, values) for name, values in places.items()},
        attrs={"domain_name": about.schema.domain_name} if about.schema.domain_name else {},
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

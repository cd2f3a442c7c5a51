"""The layouts that `convert` writes. Each takes blocks of rows, with their steps and ranks."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from amsrecord import _checks
from amsrecord._checks import Array, listing
from amsrecord._format import names, steps
from amsrecord._format.schema import STEP_ARRAYS, ArraySpec, Labels, default_chunk_rows
from amsrecord._hdf5.drafts import drafting, drafting_path
from amsrecord._hdf5.rawfile import reporting
from amsrecord._hdf5.values import convert
from amsrecord._read import export
from amsrecord._read.catalog import Field
from amsrecord._read.export import Description
from amsrecord._read.table import Batch
from amsrecord._record.hyperslab import HyperslabEngine
from amsrecord.errors import ArgumentError, warn

_CAFFE = {names.INPUTS: "data", names.OUTPUTS: "label"}
_CHUNK_BYTES = 2**19


class Block(NamedTuple):
    batch: Batch
    steps: Array
    rank: int | None


class _Target(NamedTuple):
    """A dataset, and the field or the column of a field that fills it."""

    spec: ArraySpec
    field: str
    column: int | None = None


def write_parquet(
    path: Path, about: Description, blocks: Iterable[Block], compression: str | None, replace: bool
) -> None:
    parquet = _checks.extra("pyarrow.parquet", "arrow")
    schema = export.arrow_table(about, export.nothing(about)).schema
    with (
        drafting_path(path, replace=replace) as draft,
        reporting("write", path),
        open(draft, "xb") as sink,
        parquet.ParquetWriter(sink, schema, compression=compression or "none") as writer,
    ):
        for batch, row_steps, rank in blocks:
            ranks = np.full(len(row_steps), -1 if rank is None else rank)
            writer.write_table(export.arrow_table(about, export.Loaded(batch, row_steps, ranks)))


def write_hdf5(
    path: Path,
    layout: str,
    about: Description,
    blocks: Iterable[Block],
    compression: str | None,
    replace: bool,
) -> None:
    targets = _targets(layout, about, compression)
    specs = {name: target.spec for name, target in targets.items()}
    rows = 0
    with drafting(path, replace=replace) as draft:
        engine = HyperslabEngine.create(draft)
        try:
            engine.extend(_labels(about), {**specs, **(STEP_ARRAYS if about.steps else {})}, {})
            for batch, row_steps, _ in blocks:
                arrays = {name: _values(target, batch, name) for name, target in targets.items()}
                if about.steps:
                    arrays[names.STEPS] = steps.entries_of(row_steps, rows)
                engine.append(arrays)
                rows += len(row_steps)
        finally:
            engine.release()
    if layout == "caffe" and any(rows * math.prod(s.row_shape) >= 2**31 for s in specs.values()):
        warn(f"{path} has more than 2^31 values in a dataset, which Caffe cannot load")


def _values(target: _Target, batch: Batch, name: str) -> Array:
    values = batch[target.field]
    if target.column is not None:
        values = values.reshape(len(values), -1)[:, target.column]
    return convert(values.reshape(-1, *target.spec.row_shape), target.spec.dtype, repr(name))


def _labels(about: Description) -> Labels:
    given, units = {}, {}
    for side in names.SIDES:
        columns = about.fields[side].names if side in about.fields else ()
        if columns != names.columns(side, len(columns)):
            given[side] = columns
        if about.units.keys() & set(columns):
            units[side] = tuple(about.units.get(column, "") for column in columns)
    rank = next(iter(about.ranks)) if len(about.ranks) == 1 else None
    return Labels(about.domain_name, rank, given, units)


def _targets(layout: str, about: Description, compression: str | None) -> dict[str, _Target]:
    fields = dict(about.fields)
    if text := [name for name, field in fields.items() if field.dtype.hasobject]:
        raise ArgumentError(f"the {layout} layout cannot hold the text in {listing(text)}")

    def spec(field: Field) -> ArraySpec:
        dtype = np.dtype(np.uint8) if field.dtype == bool else field.dtype
        rows = min(max(1, _CHUNK_BYTES // max(1, field.row_bytes)), 4096)
        return ArraySpec(dtype, rows, field.shape, compression)

    if layout == "caffe":
        return {
            _CAFFE.get(name, name): _Target(spec(field), name) for name, field in fields.items()
        }
    sources = {side: side if side in fields else _CAFFE[side] for side in names.SIDES}
    extras = {names.PREDICATE: names.PREDICATE, names.WEIGHT: names.WEIGHTS}
    if fields.keys() - extras.keys() != set(sources.values()):
        raise ArgumentError(
            f"the {layout} layout needs inputs and outputs (or Caffe's data and label) and "
            f"nothing else, but the data has {listing(fields)}: select the columns of both"
        )
    widths = {side: math.prod(fields[source].shape) for side, source in sources.items()}
    dtype = np.result_type(np.float32, *(fields[source].dtype for source in sources.values()))
    chunk_rows = default_chunk_rows(sum(widths.values()) * dtype.itemsize, compression)
    column = ArraySpec(dtype, chunk_rows, (), compression)
    if layout == "columns" and sum(widths.values()) > names.MOST_COLUMNS:
        raise ArgumentError(f"{sum(widths.values()):,} columns are too many: use the packed layout")
    targets = {}
    for side, source in sources.items():
        if layout == "columns":
            for index, name in enumerate(names.columns(side, widths[side])):
                targets[name] = _Target(column, source, index)
        else:
            shape = (layout == "tensors" and fields[source].shape) or (widths[side],)
            targets[names.WHOLE_SIDES[layout][side]] = _Target(spec(Field(shape, dtype)), source)
    for field, name in extras.items():
        if field in fields:
            kind = np.dtype(np.uint8 if field == names.PREDICATE else np.float64)
            targets[name] = _Target(column._replace(dtype=kind), field)
    return targets

"""The files that `convert` writes, from blocks of rows."""

import dataclasses
import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from amsrecord._base import checks
from amsrecord._base.checks import Array, DType, listing
from amsrecord._base.ranges import Ranges, merge, where
from amsrecord._dataset import export
from amsrecord._dataset.export import Description, Loaded
from amsrecord._dataset.table import Table, Window
from amsrecord._files.userattrs import as_json
from amsrecord._hdf5.values import cast, storable
from amsrecord._io.drafts import drafting
from amsrecord._io.rawfile import reporting
from amsrecord._maintain.sectioning import Sectioning
from amsrecord._schema import names, steps
from amsrecord._schema.columns import flat_rows
from amsrecord._schema.fields import PREDICATE, WEIGHT, Field, Role
from amsrecord._schema.layouts import CAFFE, Layout
from amsrecord._store.commits import Commit
from amsrecord._store.engine import Additions
from amsrecord._store.wholefiles import write_new
from amsrecord.errors import ArgumentError

# With each block, a mask of the rows that lack an extra, if there are any.
Blocks = Iterable[tuple[Loaded, dict[str, Array]]]


class Target(NamedTuple):
    path: Path
    replace: bool
    compression: str | None
    about: Description
    attrs: dict[str, Array]
    dtype: DType | None  # as the caller asked


def write_parquet(target: Target, blocks: Blocks) -> None:
    parquet, about = checks.extra("pyarrow.parquet", "arrow"), target.about
    schema = export.arrow_table(
        about,
        export.load(
            about, Table([], about.schema.fields, Window(about.axes[0], 1) if about.axes else None)
        ),
    ).schema
    if target.attrs:
        attrs = json.dumps(as_json(target.attrs))
        schema = schema.with_metadata({**(schema.metadata or {}), "attrs": attrs})
    if about.schema.keep_bits:
        bits = str(about.schema.keep_bits)
        schema = schema.with_metadata({**(schema.metadata or {}), "keep_bits": bits})
    with (
        drafting(target.path, replace=target.replace) as draft,
        reporting("write", target.path),
        open(draft.fd, "wb", closefd=False) as sink,
        parquet.ParquetWriter(sink, schema, compression=target.compression or "none") as writer,
    ):
        for block, _ in blocks:
            writer.write_table(export.arrow_table(about, block))


def write_hdf5(
    target: Target,
    layout: Layout,
    blocks: Blocks,
    sectioning: Sectioning | None,
    *,
    states_alone: bool,
) -> None:
    about = target.about
    becomes = _fields(layout, dict(about.schema.fields), about.axes, states_alone, target.dtype)
    if target.compression and (empty := [k for k, field in becomes.items() if 0 in field.shape]):
        raise ArgumentError(f"{listing(empty)} has no values, which gzip refuses: leave out either")
    (rank, *other_ranks), (run, *other_runs) = about.ranks, about.runs
    fields = {field.name: field for field in becomes.values()}
    schema = dataclasses.replace(
        about.schema, layout=layout, fields=fields, run=None if other_runs else run
    )
    attrs = {key: storable(value, key) for key, value in target.attrs.items()}
    if rank is not None and not other_ranks:
        attrs[names.RANK] = np.array(rank, np.int64)
    missing: dict[str, Ranges] = {}

    def commits() -> Iterator[Commit]:
        rows = 0
        for (batch, row_steps, *_), lacking in blocks:
            count = len(row_steps)
            if layout.flat:
                batch = {
                    k: flat_rows(about.schema.fields[k], about.axes, v) for k, v in batch.items()
                }
            values = {
                field.name: cast(batch[name].reshape(count, *field.shape), field.dtype, repr(name))
                for name, field in becomes.items()
            }
            for name, mask in lacking.items():
                own = missing.setdefault(name, [])
                own[-1:] = merge([*own[-1:], *where(mask, rows)])
            yield Commit(
                count, values, steps.entries_of(row_steps, rows) if schema.stepped else None
            )
            rows += count

    if target.compression:
        attrs = {**attrs, names.BY_CHUNK: np.array(1, np.int32)}
    additions = Additions(schema, schema.arrays(None, target.compression), attrs)
    sections = (lambda: (sectioning.sections(), sectioning.values)) if sectioning else None
    write_new(target.path, additions, commits(), target.replace, missing, sections)


def _fields(
    layout: Layout,
    fields: dict[str, Field],
    window: tuple[int, ...],
    states_alone: bool,
    dtype: DType | None,
) -> dict[str, Field]:
    """Map each field of the data to the field that stores it in `layout`."""
    if text := [name for name, field in fields.items() if field.dtype.hasobject]:
        raise ArgumentError(f"the {layout.name} layout cannot hold the text in {listing(text)}")
    # With a window's axis in front, the columns are no longer the first axis, and lose their names.
    framed = {
        k: Field(k, f.dtype, window + f.shape, role=f.role if f.is_extra else Role.FEATURE)
        if window
        else f
        for k, f in fields.items()
    }
    if not layout.is_ams:
        paths = [path for field in fields.values() for path in layout.datasets(field)]
        if len({*paths, names.DOMAIN, names.GROUP}) < len(paths) + 2:
            raise ArgumentError(
                f"the {layout.name} layout would give two datasets of {listing(paths)} one name, "
                f"or one of its own: leave out that extra with {names.BY_NAME}"
            )
        return framed
    sides = names.SIDES[:1] if states_alone else names.SIDES
    sources = {side: side if side in fields else CAFFE.paths[side] for side in sides}
    ours = [name for name, field in fields.items() if field.is_optional]
    own = {field.name: field for field in (PREDICATE, WEIGHT) if field.name in ours}
    own |= {name: field for name, field in framed.items() if field.is_extra}
    if fields.keys() - own.keys() != set(sources.values()):
        if fields.keys() > set(sources.values()):
            advice = f"Open just those, with fields={list(sources.values())} (--fields), or use"
        elif any(field.columns for field in fields.values()):
            advice = "Select columns of both, or use"
        else:
            advice = "Append them to a Recorder as its inputs and outputs, or use"
        held = listing(name for name in fields if name not in ours)
        raise ArgumentError(
            f"the {layout.name} layout needs inputs and outputs (or Caffe's data and label) and "
            f"nothing else, but the data has {held}. {advice} layout='caffe' "
            "(--layout caffe) or 'parquet', which take any fields"
        )
    width = sum(math.prod(framed[source].shape) for source in sources.values())
    if layout.by_column and width > names.MOST_COLUMNS:
        raise ArgumentError(
            f"{width:,} columns are more than the limit of {names.MOST_COLUMNS:,}: "
            "use layout='tensors' (--layout tensors), or the packed layout"
        )
    if dtype is None:
        dtype = np.result_type(np.float32, *(fields[source].dtype for source in sources.values()))
    becomes = {}
    for side, source in sources.items():
        flat = layout.flat or not framed[source].shape
        field = fields[source].flattened(window) if flat else framed[source]
        units = field.units or field.meaning.column_units
        units = units or (field.meaning.unit,) * field.shape[0] * bool(field.meaning.unit)
        becomes[source] = field._replace(
            name=side, dtype=dtype, units=units * (len(field.shape) == 1 or bool(field.columns))
        )
    return becomes | own

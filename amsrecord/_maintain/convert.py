"""Writing a Dataset to one file, in another layout."""

import contextlib
import dataclasses
import errno
import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from amsrecord import _checks
from amsrecord._checks import listing
from amsrecord._format import names, steps
from amsrecord._format.fields import PREDICATE, WEIGHT, Field
from amsrecord._format.layouts import AMS_LAYOUTS, CAFFE, Layout
from amsrecord._format.schema import COMPRESSIONS
from amsrecord._hdf5.values import cast
from amsrecord._io.drafts import clear_drafts, drafting, lock_if_present, make_directory
from amsrecord._io.rawfile import reporting
from amsrecord._read import export
from amsrecord._read.dataset import (
    Dataset,
    describe,
    is_physics,
    require_labels,
    sources_of,
    with_weights,
)
from amsrecord._read.export import Description, Loaded
from amsrecord._read.table import Progress, Table
from amsrecord._record.sampling.samplers import Sampler, Sampling, check_sampler
from amsrecord._store.engine import Additions
from amsrecord._store.rankfile import Commit
from amsrecord._store.wholefiles import write_new
from amsrecord.errors import ArgumentError, DataError, ExistingFileError, warn

# Parquet is no layout of HDF5.
LAYOUTS = {**{layout.name: layout for layout in (*AMS_LAYOUTS, CAFFE)}, "parquet": None}


def convert(
    data: Dataset,
    path: _checks.PathLike,
    *,
    layout: Literal["columns", "packed", "tensors", "caffe", "parquet"] = "columns",
    compression: Literal["gzip"] | None = None,
    dtype: DTypeLike | None = None,
    sample: Sampler | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> int:
    """Stream `data` into one new file, which appears whole or not at all. Returns its rows."""
    table = with_weights(data).as_type(
        None if dtype is None else _checks.dtype(dtype, floating=True)
    )
    _checks.choice("layout", layout, LAYOUTS)
    _checks.choice("compression", compression, COMPRESSIONS)
    target, chosen = _checks.path("path", path), LAYOUTS[layout]
    exists = _check_target(target, data, chosen, _checks.flag("overwrite", overwrite))
    if chosen and not chosen.by_column:
        require_labels(data, f"the {layout} layout, whose readers know no predicate")
    fields = dict(table.fields)
    if is_physics(data):
        fields.pop(names.PREDICATE, None)
    elif names.PREDICATE not in fields:
        require_labels(data, "a file without one")
    ranks = [view.snapshot.rank or 0 for view in table.views[:1]]
    source = Table(table.views, fields)
    sampling = Sampling(sampler, ranks) if (sampler := check_sampler(sample)) else None
    if sampling:
        fields[names.WEIGHT] = WEIGHT
    schema, all_ranks = describe(data)
    about = Description(dataclasses.replace(schema, fields=fields), all_ranks)
    nothing = DataError(f"there are no rows to write to {target}: select more")
    rows = 0

    def blocks() -> Iterator[Loaded]:
        nonlocal rows
        for start, stop in source.blocks(progress):
            block = Loaded(source.read(start, stop), *export.origins(source, start, stop))
            block = _thinned(block, sampling) if sampling else block
            rows += len(block.steps)
            if len(block.steps):
                yield block
        if not rows:
            raise nothing

    if not len(data):
        raise nothing
    make_directory(target.parent, sync=False)
    clear_drafts([target])
    with (lock_if_present(target) if exists else None) or contextlib.nullcontext():
        if chosen:
            _write_hdf5(target, chosen, about, blocks(), compression, exists)
        else:
            _write_parquet(target, about, blocks(), compression, exists)
    if chosen is CAFFE and any(rows * math.prod(field.shape) >= 2**31 for field in fields.values()):
        warn(f"{target} has more than 2^31 values in a dataset, which Caffe cannot load")
    return rows


def _thinned(block: Loaded, sampling: Sampling) -> Loaded:
    """Weights multiply, so a sample of a sample still stands for the whole run."""
    batch = block.batch
    inputs = batch.get(
        names.INPUTS, batch.get(CAFFE.paths[names.INPUTS], next(iter(batch.values())))
    )
    if inputs.dtype.hasobject:
        raise ArgumentError("sampling looks at the first field, which must not be text")
    kept, weights = sampling.draw(inputs.reshape(len(inputs), -1).T)
    batch = {name: values[kept] for name, values in batch.items()}
    batch[names.WEIGHT] = weights * np.ravel(batch.get(names.WEIGHT, 1))
    return Loaded(batch, block.steps[kept], block.ranks[kept])


def _check_target(target: Path, data: Dataset, layout: Layout | None, overwrite: bool) -> bool:
    named, files = sources_of(data)
    exists = os.path.lexists(target)
    if target.is_dir():
        raise ArgumentError(f"{target} is a directory: name the file to write")
    if target.exists() and any(
        path.exists() and target.samefile(path) for path in (*named, *files)
    ):
        raise ArgumentError(f"{target} is one of the sources: choose another path")
    if exists and not overwrite:
        message = "the file exists (pass overwrite=True, or --overwrite, to replace it)"
        raise ExistingFileError(errno.EEXIST, message, str(target))
    if layout and any(path.resolve() == target.parent.resolve() for path in named):
        warn(f"{target} lies beside its sources, so opening that directory gives the rows twice")
    return exists


def _write_parquet(
    path: Path, about: Description, blocks: Iterable[Loaded], compression: str | None, replace: bool
) -> None:
    parquet = _checks.extra("pyarrow.parquet", "arrow")
    schema = export.arrow_table(about, export.load(Table([], about.schema.fields))).schema
    with (
        drafting(path, replace=replace) as draft,
        reporting("write", path),
        open(draft.fd, "wb", closefd=False) as sink,
        parquet.ParquetWriter(sink, schema, compression=compression or "none") as writer,
    ):
        for block in blocks:
            writer.write_table(export.arrow_table(about, block))


def _write_hdf5(
    path: Path,
    layout: Layout,
    about: Description,
    blocks: Iterable[Loaded],
    compression: str | None,
    replace: bool,
) -> None:
    targets = _targets(layout, dict(about.schema.fields))
    fields = {field.name: field for field in targets.values()}
    schema = dataclasses.replace(about.schema, layout=layout, fields=fields)
    rank, *others = about.ranks
    attrs = {} if others or rank is None else {names.RANK: np.int64(rank)}

    def commits() -> Iterator[Commit]:
        rows = 0
        for batch, row_steps, _ in blocks:
            values = {
                field.name: cast(batch[source].reshape(-1, *field.shape), field.dtype, repr(source))
                for source, field in targets.items()
            }
            entries = steps.entries_of(row_steps, rows) if schema.stepped else None
            yield Commit(len(row_steps), values, entries)
            rows += len(row_steps)

    write_new(path, Additions(schema, schema.arrays(None, compression), attrs), commits(), replace)


def _targets(layout: Layout, fields: dict[str, Field]) -> dict[str, Field]:
    """What each field of the data becomes."""
    if text := [name for name, field in fields.items() if field.dtype.hasobject]:
        raise ArgumentError(f"the {layout.name} layout cannot hold the text in {listing(text)}")
    if not layout.is_ams:
        return fields
    sources = {side: side if side in fields else CAFFE.paths[side] for side in names.SIDES}
    own = {field.name: field for field in (PREDICATE, WEIGHT) if field.name in fields}
    if fields.keys() - own.keys() != set(sources.values()):
        raise ArgumentError(
            f"the {layout.name} layout needs inputs and outputs (or Caffe's data and label) and "
            f"nothing else, but the data has {listing(fields)}: select the columns of both"
        )
    width = sum(math.prod(fields[source].shape) for source in sources.values())
    if layout.by_column and width > names.MOST_COLUMNS:
        raise ArgumentError(f"{width:,} columns are too many: use the packed layout")
    dtype = np.result_type(np.float32, *(fields[source].dtype for source in sources.values()))
    targets = {}
    for side, source in sources.items():
        field = fields[source]
        shape = (math.prod(field.shape),) if layout.flat or not field.shape else field.shape
        targets[source] = field._replace(name=side, dtype=dtype, shape=shape)
    return targets | own

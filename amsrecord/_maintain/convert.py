"""Writing a Dataset to one file, in another layout."""

import contextlib
import dataclasses
import errno
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from amsrecord import _checks
from amsrecord._format import names
from amsrecord._format.schema import COMPRESSIONS
from amsrecord._hdf5.drafts import lock_if_present
from amsrecord._maintain.writers import Block, write_hdf5, write_parquet
from amsrecord._read.catalog import Field
from amsrecord._read.dataset import Dataset, describe, require_labels, with_weights
from amsrecord._read.table import Progress, Table
from amsrecord._record.claim import make_directory
from amsrecord._record.sampling.samplers import Sampler, Sampling, check_sampler
from amsrecord.errors import ArgumentError, DataError, ExistingFileError, warn

LAYOUTS = ("columns", "packed", "tensors", "caffe", "parquet")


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
    target = _checks.path("path", path)
    exists = _check_target(target, data, layout, _checks.flag("overwrite", overwrite))
    if layout not in ("columns", "parquet"):
        require_labels(data, f"the {layout} layout, whose readers know no predicate")
    fields = dict(table.fields)
    if data._selection.computed_by == "physics":
        fields.pop(names.PREDICATE, None)
    elif names.PREDICATE not in fields:
        require_labels(data, "a file without one")
    ranks = [view.part.rank or 0 for view in table.views[:1]]
    source = Table(table.views, fields)
    sampling = Sampling(sampler, ranks) if (sampler := check_sampler(sample)) else None
    if sampling:
        fields = {**fields, names.WEIGHT: Field((), np.dtype(np.float64))}
    about = dataclasses.replace(describe(data), fields=fields)
    rows = 0

    def blocks() -> Iterator[Block]:
        nonlocal rows
        for block in _blocks(source, progress):
            block = _thinned(block, sampling) if sampling else block
            rows += len(block.steps)
            if len(block.steps):
                yield block
        if not rows:
            raise DataError(f"there are no rows to write to {target}: select more")

    if not len(data):
        raise DataError(f"there are no rows to write to {target}: select more")
    make_directory(target.parent, sync=False)
    with (lock_if_present(target) if exists else None) or contextlib.nullcontext():
        if layout == "parquet":
            write_parquet(target, about, blocks(), compression, exists)
        else:
            write_hdf5(target, layout, about, blocks(), compression, exists)
    return rows


def _blocks(table: Table, progress: Progress | None) -> Iterator[Block]:
    for start, stop in table.blocks(progress):
        view, _, steps = table.origins(start, stop)
        yield Block(table.read(start, stop), steps, view.part.rank)


def _thinned(block: Block, sampling: Sampling) -> Block:
    """Weights multiply, so a sample of a sample still stands for the whole run."""
    batch = block.batch
    inputs = batch.get(names.INPUTS, batch.get("data", next(iter(batch.values()))))
    if inputs.dtype.hasobject:
        raise ArgumentError("sampling looks at the first field, which must not be text")
    kept, weights = sampling.draw(inputs.reshape(len(inputs), -1).T)
    batch = {name: values[kept] for name, values in batch.items()}
    batch[names.WEIGHT] = weights * np.ravel(batch.get(names.WEIGHT, 1))
    return Block(batch, block.steps[kept], block.rank)


def _check_target(target: Path, data: Dataset, layout: str, overwrite: bool) -> bool:
    sources = [*data._request.sources.named, *data._catalog.looked_at]
    exists = os.path.lexists(target)
    if target.is_dir():
        raise ArgumentError(f"{target} is a directory: name the file to write")
    if target.exists() and any(source.exists() and target.samefile(source) for source in sources):
        raise ArgumentError(f"{target} is one of the sources: choose another path")
    if exists and not overwrite:
        message = "the file exists (pass overwrite=True, or --overwrite, to replace it)"
        raise ExistingFileError(errno.EEXIST, message, str(target))
    if layout != "parquet" and data._request.sources.names_directory(target.parent):
        warn(f"{target} lies beside its sources, so opening that directory gives the rows twice")
    return exists

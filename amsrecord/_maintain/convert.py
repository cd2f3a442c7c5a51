"""Writing a Dataset to one file, or to a folder for The Well."""

import contextlib
import dataclasses
import errno
import itertools
import json
import math
import os
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from amsrecord._base import checks
from amsrecord._base.checks import Array, Batch, Progress, listing
from amsrecord._base.ranges import holds, merge
from amsrecord._dataset import export
from amsrecord._dataset.dataset import (
    Dataset,
    describe,
    is_physics,
    require_labels,
    selection_of,
    sources_of,
    uncertain_steps,
    with_weights,
)
from amsrecord._dataset.export import Loaded
from amsrecord._dataset.steps import has_partial_steps
from amsrecord._fetch.virtual import GatheredFile
from amsrecord._files.attributes import partial_step_marks
from amsrecord._foreign.other_formats import OTHER_SUFFIXES
from amsrecord._io.drafts import clear_drafts, make_directory
from amsrecord._io.writerlock import WriterLock
from amsrecord._maintain.ancestry import ancestry
from amsrecord._maintain.sectioning import Sectioning
from amsrecord._maintain.targets import Blocks, Target, write_hdf5, write_parquet
from amsrecord._maintain.well import WellOptions, write_well
from amsrecord._record.sampling.samplers import Sampler, Sampling, check_sampler
from amsrecord._schema import names
from amsrecord._schema.columns import free_name
from amsrecord._schema.fields import WEIGHT, Field, Role
from amsrecord._schema.layouts import AMS_LAYOUTS, CAFFE
from amsrecord._schema.rounding import check_keep_bits, round_in_place
from amsrecord._schema.schema import COMPRESSIONS
from amsrecord._sources.paths import HDF5_SUFFIXES
from amsrecord.errors import ArgumentError, DataError, ExistingFileError, warn

# Parquet and The Well's folders are written in their own ways, so they have no `Layout`.
LAYOUTS = {
    **{layout.name: layout for layout in (*AMS_LAYOUTS, CAFFE)},
    "parquet": None,
    "well": None,
}
_MOST_GAPS = 4000  # ranges of rows without an extra, as many as fit in its attribute
_PARQUET = (".parquet", ".pq", ".parq")


def convert(
    data: Dataset,
    path: checks.PathLike,
    *,
    layout: Literal["columns", "packed", "tensors", "caffe", "parquet", "well"] | None = None,
    compression: Literal["gzip"] | None = None,
    dtype: DTypeLike | None = None,
    sample: Sampler | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    keep_bits: int | None = None,
    coordinates: Mapping[str, Any] | None = None,
    boundaries: Mapping[str, str | tuple[str, str]] | None = None,
) -> int:
    """Stream `data` into one new file, which appears whole or not at all. Returns the row count.

    Args:
        data: The rows.
        path: The new file.
        layout: By default the source's, or Parquet for such a suffix. "well" makes a folder.
        compression: "gzip", or None.
        dtype: The type for floating-point fields.
        sample: A sampler, to keep only a share of the rows.
        overwrite: Replace a file that exists, unless it is one of the sources.
        progress: Called with (done, total).
        keep_bits: Round inputs and outputs to this many mantissa bits.
        coordinates: For The Well, the name of each axis of the grid, with its points: an array,
            (first, last), or the name of an attribute. By default, the cells' numbers.
        boundaries: For The Well, "periodic", "wall" or "open" for an axis, or for its two ends.
    """
    floats = None if dtype is None else checks.dtype(dtype, floating=True)
    table, target = with_weights(data).as_type(floats), checks.path("path", path)
    checks.choice("layout", layout, (None, *LAYOUTS))
    checks.choice("compression", compression, COMPRESSIONS)
    keep_bits, overwrite = check_keep_bits(keep_bits), checks.flag("overwrite", overwrite)
    nothing = DataError(f"there are no rows to write to {target}: select more")
    if layout == "well":
        if sample:
            raise ArgumentError("The Well's layout holds every step: leave out sample=")
        options = WellOptions(compression, keep_bits, coordinates, boundaries)
        if not len(data):
            raise nothing
        return write_well(data, table, target, options, progress, overwrite=overwrite)
    if coordinates is not None or boundaries is not None:
        raise ArgumentError("coordinates= and boundaries= are only for layout='well'")
    chosen = LAYOUTS[kind := layout or default_layout(data, target)]
    exists = _check_target(target, data, kind, overwrite)
    if chosen and not chosen.by_column and chosen is not selection_of(data).catalog.schema.layout:
        require_labels(data, f"the {kind} layout, whose readers know no predicate")
    fields = dict(table.fields)
    if chosen and chosen.is_ams:
        fields |= _partial_extras(data)
    has_predicate = names.PREDICATE in fields and fields[names.PREDICATE].is_optional
    if is_physics(data) and has_predicate:
        del fields[names.PREDICATE]
    elif not has_predicate:
        require_labels(data, "a file without one")
    if table.window and (sample or (chosen and chosen.is_ams and names.PREDICATE in fields)):
        raise ArgumentError(
            "a file has one weight and one predicate for each row, and a window has several: "
            "convert windows without sample=, and after select(computed_by='physics')"
        )
    firsts = [(part.info.rank or 0, part.file.run.stored or "") for part in table.parts[:1]]
    key = [number for rank, run in firsts for number in (rank, zlib.crc32(run.encode()))]
    source = table.of(fields)
    sampling = Sampling(sampler, key) if (sampler := check_sampler(sample)) else None
    is_users = names.WEIGHT in fields and not fields[names.WEIGHT].is_optional
    ours = (name for name, field in fields.items() if field.role is Role.WEIGHT)
    weight = next(ours, None) or free_name(names.WEIGHT, fields)
    if sampling:
        fields[weight] = WEIGHT._replace(name=weight)
    about = describe(data)
    merges_steps = (len(table.parts) > 1 and about.schema.stepped) or table.is_ragged
    thinned = bool(chosen) and (merges_steps or any(map(has_partial_steps, table.parts)))
    windowed = table.axes > (1,) or about.schema.windowed
    fewest = min(filter(None, (keep_bits, about.schema.keep_bits)), default=None)
    schema = dataclasses.replace(
        about.schema, fields=fields, thinned=thinned, keep_bits=fewest, windowed=windowed
    )
    about = about._replace(schema=schema)
    run_names = selection_of(data).catalog.runs
    runs = frozenset(run_names[part.file.run] for part in table.parts)
    if names_runs := not chosen and len(runs) > 1:  # also those that only their folders name
        about = about._replace(runs=runs)
    # Each column of a block costs some calls, so wide rows need larger blocks. But a sample's
    # draws depend on the blocks.
    by_column = bool(chosen and chosen.by_column and not sampling)
    rows, scale = 0, min(8, 1 + source.row_bytes // 1024) if by_column else 1

    files = table.stored_files
    stored = dict.fromkeys(name for file in files for name in file.missing)
    partial = [name for name in stored if any(file.missing.get(name, True) for file in files)]

    if not len(data):
        raise nothing
    sectioning = Sectioning(selection_of(data), is_sampled=bool(sampling))
    is_copy = sectioning.is_copy_as(target.name)
    has_sections = bool(chosen) and not is_copy

    def blocks() -> Blocks:
        nonlocal rows
        for start, stop in source.blocks(progress, scale):
            batch, part, places, steps = source.records(start, stop, by_column=by_column)
            if sampling:
                kept, batch = _sampled(batch, sampling, weight, gridded=bool(about.schema.grid))
                places, steps = places[kept], steps[kept]
            for name, field in fields.items():
                if keep_bits and field.takes_dtype and not field.is_optional:
                    round_in_place(batch[name], keep_bits)
            lacking = {}
            for extra in about.schema.extras:
                if isinstance(part.file, GatheredFile) or extra.name in part.labels:
                    if extra.name in partial:  # its members' marks do not count its rows
                        lacking[extra.name] = _is_filler(batch[extra.name], extra)
                elif gaps := part.info.lacking(extra):
                    spans = places[:, None] + np.array(part.offsets)
                    lacking[extra.name] = np.asarray(holds(gaps, spans).any(1))
            rows += len(steps)
            sectioning.note(start, places)
            if len(steps):
                run = run_names[part.file.run] if names_runs else None
                yield Loaded(batch, *export.origins(part, steps, run)), lacking
        if not rows:
            raise nothing

    make_directory(target.parent, sync=False)
    clear_drafts([target])
    with WriterLock(target) if exists else contextlib.nullcontext():
        attrs = dict(sectioning.attrs)
        if is_users and chosen:
            attrs[names.WEIGHTS_NAME] = np.array(weight)
        if chosen:
            attrs |= ancestry(table)
        if chosen and is_copy:
            attrs |= partial_step_marks((0, *pair) for pair in uncertain_steps(data))
        if chosen is CAFFE and not about.schema.layout.is_ams:
            roles = {CAFFE.datasets(field)[0]: field.is_extra for field in fields.values()}
            if any(roles.values()) or any("/" in name.strip("/") for name in roles):
                attrs[names.PLAIN_FIELDS] = np.array(json.dumps(roles), object)
        plan = Target(target, exists, compression, about, attrs, floats)
        if chosen:
            states_alone = all(len(part.info.schema.sides) == 1 for part in table.parts)
            states_alone &= about.schema.layout.is_ams
            sections = sectioning if has_sections else None
            write_hdf5(plan, chosen, blocks(), sections, states_alone=states_alone)
        else:
            write_parquet(plan, blocks())
    if sampling and is_users:
        warn(f"{target} keeps the data's own 'weight', so the sample's weights are in {weight!r}")
    if lacking := [name for name in partial if name not in fields]:
        warn(f"{target} lacks the extras {listing(lacking)}, which only some rows have")
    if file := next((file for file in files if file.left_out), None):
        warn(f"{target} lacks {listing(file.left_out)} of {file.path}, which are no fields")
    if left_out := sectioning.lost_attributes if has_sections else sectioning.left_out:
        warn(
            f"{target} lacks the attributes {listing(left_out)}: the files differ in them, "
            "or they are not numbers or text"
        )
    if chosen is CAFFE and any(rows * math.prod(field.shape) >= 2**31 for field in fields.values()):
        warn(f"{target} has more than 2^31 values in a dataset, which Caffe cannot load")
    return rows


def default_layout(data: Dataset, target: Path) -> str:
    """Parquet if the name says so, else the source's layout. Caffe's takes any plain datasets."""
    layout = selection_of(data).catalog.schema.layout
    if target.suffix.lower() in _PARQUET:
        return "parquet"
    return layout.name if layout.is_ams else CAFFE.name


def _partial_extras(data: Dataset) -> dict[str, Field]:
    """The extras that only some rows have, unless their gaps are too many to be marked."""
    selection, found = selection_of(data), {}
    files = [part.info for part in selection.table.parts]
    firsts = itertools.accumulate((file.rows for file in files), initial=0)
    placed = list(zip(firsts, files))
    for name, extra in selection.catalog.partial.items():
        gaps = ((at + a, at + b) for at, file in placed for a, b in file.lacking(extra))
        if len(merge(gaps)) <= _MOST_GAPS:
            found[name] = extra
    return found


def _is_filler(values: Array, extra: Field) -> Array:
    return np.asarray(
        ((values == extra.filler) | (values != values)).reshape(len(values), -1).all(1)
    )


def _sampled(
    batch: Batch, sampling: Sampling, weight: str, *, gridded: bool
) -> tuple[Array, Batch]:
    """Sample a batch. Returns the kept rows, and the batch of them with their weights.

    Weights multiply, so a sample of a sample still stands for the whole run.
    """
    first = next(
        name for name in (names.INPUTS, CAFFE.paths[names.INPUTS], *batch) if name in batch
    )
    if batch[first].dtype.hasobject:
        raise ArgumentError("sampling looks at the first field, which must not be text")
    kept, weights = sampling.draw(sampling.features(batch[first], gridded=gridded))
    batch = {name: values[kept] for name, values in batch.items()}
    batch[weight] = weights * np.ravel(batch.get(weight, 1))
    return kept, batch


def _check_suffix(target: Path, layout: str) -> None:
    """Raise if the file name's suffix promises another format than the one to be written."""
    suffix = target.suffix.lower()
    if suffix in _PARQUET and layout != "parquet":
        problem = f"but the layout is {layout}: set layout='parquet' (--layout parquet)"
    elif suffix in HDF5_SUFFIXES and layout == "parquet":
        problem = "but the layout is parquet: name it *.parquet"
    elif suffix[1:] in OTHER_SUFFIXES:
        problem = (
            "but only HDF5 (*.h5) and Parquet (*.parquet) are written. For other formats, go "
            "through data.to_pandas() or data.read()"
        )
    else:
        return
    raise ArgumentError(f"{target} ends in {target.suffix}, {problem}")


def _check_target(target: Path, data: Dataset, layout: str, overwrite: bool) -> bool:
    named, files = sources_of(data)
    exists = os.path.lexists(target)
    if target.is_dir():
        raise ArgumentError(f"{target} is a directory: name the file to write")
    if target.exists() and any(
        path.exists() and target.samefile(path) for path in (*named, *files)
    ):
        raise ArgumentError(f"{target} is one of the sources: choose another path")
    _check_suffix(target, layout)
    if exists and not overwrite:
        message = "the file exists (pass overwrite=True, or --overwrite, to replace it)"
        raise ExistingFileError(errno.EEXIST, message, str(target))
    return exists

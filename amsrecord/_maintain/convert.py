"""Writing a Dataset to one file, or to a folder for The Well."""

import contextlib
import errno
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from numpy.typing import DTypeLike

from amsrecord._base import checks
from amsrecord._base.checks import Progress
from amsrecord._dataset.dataset import (
    Dataset,
    selection_of,
    sources_of,
    with_weights,
)
from amsrecord._foreign.other_formats import OTHER_SUFFIXES
from amsrecord._io.drafts import clear_drafts, make_directory
from amsrecord._io.writerlock import WriterLock
from amsrecord._maintain.conversion import Conversion, no_rows
from amsrecord._maintain.targets import Target, write_hdf5, write_parquet
from amsrecord._maintain.well import WellOptions, write_well
from amsrecord._record.sampling.samplers import Sampler, check_sampler
from amsrecord._schema.layouts import AMS_LAYOUTS, CAFFE
from amsrecord._schema.rounding import check_keep_bits
from amsrecord._schema.schema import COMPRESSIONS
from amsrecord._sources.paths import HDF5_SUFFIXES
from amsrecord.errors import ArgumentError, ExistingFileError, warn

# Parquet and The Well's folders are written in their own ways, so they have no `Layout`.
LAYOUTS = {
    **{layout.name: layout for layout in (*AMS_LAYOUTS, CAFFE)},
    "parquet": None,
    "well": None,
}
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
    if not len(data):
        raise no_rows(target)
    if layout == "well":
        if sample:
            raise ArgumentError("The Well's layout holds every step: leave out sample=")
        options = WellOptions(compression, keep_bits, coordinates, boundaries)
        return write_well(data, table, target, options, progress, overwrite=overwrite)
    if coordinates is not None or boundaries is not None:
        raise ArgumentError("coordinates= and boundaries= are only for layout='well'")
    chosen = LAYOUTS[kind := layout or default_layout(data, target)]
    exists = _check_target(target, data, kind, overwrite)
    conversion = Conversion(data, table, target, chosen, check_sampler(sample), keep_bits)
    make_directory(target.parent, sync=False)
    clear_drafts([target])
    with WriterLock(target) if exists else contextlib.nullcontext():
        plan = Target(target, exists, compression, conversion.about, conversion.attrs(), floats)
        blocks = conversion.blocks(progress)
        if chosen:
            states_alone = conversion.has_states_alone
            write_hdf5(plan, chosen, blocks, conversion.sections, states_alone=states_alone)
        else:
            write_parquet(plan, blocks)
    for remark in conversion.remarks():
        warn(f"{target} {remark}")
    return conversion.rows


def default_layout(data: Dataset, target: Path) -> str:
    """Parquet if the name says so, else the source's layout. Caffe's takes any plain datasets."""
    layout = selection_of(data).catalog.schema.layout
    if target.suffix.lower() in _PARQUET:
        return "parquet"
    return layout.name if layout.is_ams else CAFFE.name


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

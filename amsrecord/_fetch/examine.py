"""Finding out what a file holds, even while it is being written."""

import contextlib
import functools
import hashlib
import math
from collections.abc import Sequence
from pathlib import Path

from amsrecord._base.ranges import Ranges
from amsrecord._fetch.reader import FileReader
from amsrecord._fetch.settle import settle
from amsrecord._files import lineage, unwritten
from amsrecord._files.changes import fingerprint_rows
from amsrecord._files.info import FileInfo
from amsrecord._files.live import DataFile, read_consistently
from amsrecord._files.metadata import FileMetadata
from amsrecord._files.sections import read_sections
from amsrecord._foreign import cf
from amsrecord._foreign.axes import Axes
from amsrecord._foreign.contents import list_contents
from amsrecord._foreign.other_formats import naming_other_formats
from amsrecord._hdf5 import access
from amsrecord._hdf5.metareader import MetaReader
from amsrecord._hdf5.readable import readable
from amsrecord._hdf5.root import opening_root
from amsrecord._io.rawfile import RawFile, Stamp
from amsrecord._schema import names
from amsrecord.errors import DataError


def read_info(
    path: Path,
    wanted: Sequence[str] | None,
    axes: Axes | None = None,
    *,
    thorough: bool = False,
    verify: bool = True,
) -> FileInfo:
    """Describe a file, with the `wanted` fields or else all. `thorough` checks whole trees."""
    examine = functools.partial(
        _examine, wanted=wanted, axes=axes, thorough=thorough, verify=verify
    )

    def read(raw: RawFile) -> tuple[FileInfo, object]:
        stamp = Stamp.of(raw.status)
        if not stamp.size:
            return FileInfo(path, stamp, rank=names.parse_file_name(path.name)[1]), None
        # Cached blocks were read at different times, and agree only if nothing was written since.
        info = None
        # Our parser can take damage for other contents. HDF5 then tells which it is.
        with contextlib.suppress(DataError):
            info = None if stamp.is_recent else examine(raw, is_quiet=True)
        if info is None or raw.stamp() != stamp:
            info = examine(raw, is_quiet=False)
        return info, (info.unwritten, info.lengths) if info.unwritten or info.ragged else None

    with naming_other_formats(path):
        return read_consistently(path, read)


def _examine(
    raw: RawFile,
    *,
    wanted: Sequence[str] | None,
    axes: Axes | None,
    thorough: bool,
    verify: bool,
    is_quiet: bool,
) -> FileInfo:
    source = MetaReader(raw, cached=is_quiet)
    with opening_root(raw, source, names.SEAL if verify and not thorough else None) as root:
        metadata = FileMetadata(root, wanted, Stamp.of(raw.status), axes)
        settle(metadata, source, verify=verify)
        info = metadata.info
        if sections := read_sections(metadata, verify=verify):
            info = info._replace(sections=sections)
        if info.ragged and FileMetadata(root, wanted, None, axes).info.lengths != info.lengths:
            info = info._replace(torn=True, ragged=False)  # commits are landing
        sources: set[Path] = set()
        for name in info.arrays.keys() - metadata.headers.keys():
            with readable(root.file, name, raw.path) as dataset:
                maps = dataset.virtual_sources() if dataset.is_virtual else ()
                sources.update(raw.path.parent / own.file_name for own in maps)
        if (covered := info.is_all_checked) and thorough:
            with FileReader(DataFile(info), raw) as reader:
                covered = not reader.verifier.unchecked
        holes, zeros = unwritten.find(metadata, thorough=thorough, covered=covered)
        if holes or info.ragged:
            info = _with_origin_of_faults(info, metadata, holes)
        if thorough and info.is_foreign:
            holes = unwritten.widened(metadata.file, holes, info.rows)
        if info.tile and info.rows and info.has_steps:
            index = metadata.index_entries(names.STEPS, 0, info.length(names.STEPS))
            info = info._replace(steps_digest=hashlib.sha256(index.data).digest())
        checksum, spot_check = fingerprint_rows(metadata, source, info.rows)
        left_out, hides_more = ((), False) if wanted or info.sections else _left_out(metadata)
        return info._replace(
            unwritten=holes,
            doubtful=zeros,
            left_out=left_out,
            hides_more=hides_more,
            ancestors=lineage.read_ancestors(metadata.attributes),
            former_key=metadata.attributes.own(names.FORMER_KEY, int),
            has_repeats=bool(metadata.attributes.own(names.REPEATED, int)),
            virtual_sources=tuple(sorted(sources)),
            values_checksum=checksum,
            spot_check=spot_check,
            is_quiet=is_quiet,
        )


def _with_origin_of_faults(
    info: FileInfo, metadata: FileMetadata, holes: dict[str, Ranges]
) -> FileInfo:
    """Set `is_foreign` and `fills` for a file that is ragged or has unwritten rows.

    A file counts as AMS's if its datasets are unlimited and have no fill value or netCDF
    dimensions.
    """
    layout = info.schema.layout
    if layout.is_ams and (layout.by_column or not metadata.is_anonymous):
        return info._replace(is_foreign=info.by_matlab)
    datasets = {name: metadata.file[name] for name in info.lengths}
    fills = {name: datasets[name].fillvalue for name in holes if cf.has_own_fill(datasets[name])}
    is_fixed = any(own.maxshape[0] is not None for own in datasets.values())
    is_netcdf = any(field.meaning.dimensions for field in info.schema.fields.values())
    is_foreign = not layout.is_ams or bool(fills) or is_fixed or is_netcdf
    return info._replace(is_foreign=is_foreign, fills=fills)


def _left_out(metadata: FileMetadata) -> tuple[tuple[str, ...], bool]:
    """Name the arrays that are not fields, but have as many rows as those or more values.

    Also returns whether any has more values.
    """
    info = metadata.info
    if not info.rows or not metadata.unread or (info.file_id and info.schema.layout.is_ams):
        return (), False
    size = info.rows * sum(math.prod(field.shape) for field in info.schema.fields.values())
    with access.passing_over_damage(info.path):  # damage to other arrays must not block the rows
        shapes = list_contents(metadata.file, skip=info.arrays).shapes
        larger = [name for name, shape in shapes.items() if math.prod(shape) > size]
        alike = [name for name, shape in shapes.items() if shape[0] == info.rows]
        return tuple(dict.fromkeys(larger + alike)), bool(larger) and not (
            info.schema.layout.is_ams or metadata.is_netcdf
        )
    return (), False

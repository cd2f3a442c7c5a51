"""The HDF5 file of saved statistics."""

import os
from collections.abc import Mapping
from typing import Any

import h5py
import numpy as np

from amsrecord._arrayfile.arrayfile import ArrayFile
from amsrecord._base import checks
from amsrecord._base.checks import Array, listing
from amsrecord._foreign.other_formats import OTHER_SUFFIXES
from amsrecord._hdf5.editor import edit_once
from amsrecord._hdf5.values import storable
from amsrecord._io.drafts import drafting
from amsrecord._schema import names
from amsrecord._stats.fieldstats import ARRAYS, FieldStats
from amsrecord._stats.transforms import DEFAULTS, Transform
from amsrecord.errors import DataError, Error, ExistingFileError, warn

_GROUP = f"{names.GROUP}/stats"  # a reader passes over a file that has only this
_VERSION = 3  # the newest; a file gets the lowest version whose readers would apply it correctly


def write_stats(path: checks.PathLike, fields: Mapping[str, FieldStats]) -> None:
    target = checks.path("path", path)
    exists = os.path.lexists(target)
    if exists and os.path.getsize(target) and not _holds_only_stats(target):
        raise ExistingFileError(f"{target} exists and is not saved statistics: choose another path")
    if target.suffix[1:].lower() in OTHER_SUFFIXES:
        warn(f"{target} will be an HDF5 file, whatever its suffix says: better name it *.h5")

    def write(file: h5py.File) -> None:
        pooled = any(field.pooled_axes for field in fields.values())
        coded = any(field.resolution is not None for field in fields.values())
        file.create_group(_GROUP).attrs["version"] = 3 if coded else 2 if pooled else 1
        for index, (name, field) in enumerate(fields.items()):
            group = file.create_group(f"{_GROUP}/{index}")  # a field's name can hold anything
            group.attrs["field"] = storable(name, "a field")
            _write_field(group, field)

    with drafting(target, replace=exists) as draft:
        edit_once(draft, write)


def read_stats(path: checks.PathLike) -> dict[str, FieldStats]:
    with ArrayFile(path) as file:
        if _GROUP not in file:
            raise DataError(f"{path} holds no saved statistics: write some with Stats.save")
        if (version := file.get_attr(_GROUP, "version")) not in range(1, _VERSION + 1):
            raise DataError(
                f"{path} has statistics of version {version}, and this release reads up to "
                f"version {_VERSION}: upgrade amsrecord"
            )
        groups = [f"{_GROUP}/{index}" for index in range(len(file.names(_GROUP)))]
        return {file.get_attr(group, "field"): _read_field(file, group) for group in groups}


def _write_field(group: h5py.Group, field: FieldStats) -> None:
    group.update({key: getattr(field, key) for key in ARRAYS})
    for key in ("names", "units", "residuals"):
        if texts := getattr(field, key):
            group[key] = storable(texts, f"the {key}")
    if any(field.directions):
        group["directions"] = field.directions
    group.attrs.update(is_feature=field.is_feature, dtype=field.dtype.name)
    if field.packing is not None:
        group.attrs["packing"] = storable(field.packing, "the packing")
    if field.pooled_axes:
        group.attrs["pooled_axes"] = field.pooled_axes
    if field.transforms:
        kinds, parameters = zip(*(own or ("", 0.0) for own in field.transforms))
        group.update(transforms=storable(kinds, "the transforms"), parameters=parameters)
    for key in ("resolution", "sample"):
        if getattr(field, key) is not None:
            group[key] = getattr(field, key)
    if field.states:
        _write_field(group.create_group("states"), field.states)


def _read_field(file: ArrayFile, group: str) -> FieldStats:
    def items(key: str) -> tuple[Any, ...]:
        path = f"{group}/{key}"
        return tuple(np.atleast_1d(file.read(path)).tolist()) if path in file else ()

    def array(key: str) -> Array | None:
        path = f"{group}/{key}"
        return file.read(path, shape=file.shape(path)) if path in file else None

    shape, attrs, kinds = file.shape(f"{group}/mean"), file.attrs(group), items("transforms")
    if unknown := set(kinds) - {"", *DEFAULTS}:
        raise DataError(
            f"the saved statistics have the transform {listing(unknown)}: upgrade amsrecord"
        )
    return FieldStats(
        **{key: file.read(f"{group}/{key}", shape=shape) for key in ARRAYS},
        names=items("names"),
        units=items("units"),
        directions=items("directions"),
        is_feature=file.get_attr(group, "is_feature"),
        packing=attrs.get("packing"),
        pooled_axes=attrs.get("pooled_axes", 0),
        dtype=checks.dtype(attrs.get("dtype", np.float64)),
        transforms=tuple(
            Transform(kind, parameter) if kind else None
            for kind, parameter in zip(kinds, items("parameters"))
        ),
        residuals=items("residuals"),
        states=_read_field(file, f"{group}/states") if f"{group}/states" in file else None,
        resolution=array("resolution"),
        sample=array("sample"),
    )


def _holds_only_stats(path: checks.PathLike) -> bool:
    try:
        with ArrayFile(path) as file:
            return file.names() == [names.GROUP] and _GROUP in file
    except Error:
        return False

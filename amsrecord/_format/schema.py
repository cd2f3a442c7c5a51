"""What a file says about its rows, and how that is written into a group."""

import dataclasses
import uuid
from collections.abc import Mapping
from typing import Any, NamedTuple

import h5py
import numpy as np

from amsrecord._checks import Array, DType
from amsrecord._format import names
from amsrecord._hdf5.values import storable

COMPRESSIONS = (None, "gzip")  # with any other filter, AMS's C++ writer loses rows


@dataclasses.dataclass(frozen=True)
class Labels:
    """The descriptive part of a file. AMS's own files hold at most the domain."""

    domain_name: str | None = None
    rank: int | None = None
    names: Mapping[str, tuple[str, ...]] = dataclasses.field(default_factory=dict)  # by side
    units: Mapping[str, tuple[str, ...]] = dataclasses.field(default_factory=dict)  # by side
    attrs: Mapping[str, Array] = dataclasses.field(default_factory=dict)


class ArraySpec(NamedTuple):
    """A chunked dataset that grows along axis 0."""

    dtype: DType
    chunk_rows: int
    row_shape: tuple[int, ...] = ()
    compression: str | None = None


STEP_ARRAYS = {
    names.STEPS: ArraySpec(np.dtype(np.int64), 1024, (3,)),
    names.ROLLBACKS: ArraySpec(np.dtype(np.int64), 64),
}


def default_chunk_rows(row_bytes: int, compression: str | None) -> int:
    """Long chunks write fast, but a file holds at least one of each column."""
    # A compressed chunk is rewritten by every commit until it is full, and read whole.
    rows = 4096 if compression else 16384
    while rows > 1024 and rows * row_bytes > 2 * 2**20:
        rows //= 2
    return rows


def create_array(file: h5py.File, spec: ArraySpec) -> h5py.Dataset:
    """An empty dataset that is not linked anywhere yet."""
    return file.create_dataset(
        None,
        (0, *spec.row_shape),
        spec.dtype,
        maxshape=(None, *spec.row_shape),
        chunks=(spec.chunk_rows, *spec.row_shape),
        compression=spec.compression,
        shuffle=spec.compression is not None,
        track_times=False,
        track_order=False,
    )


def write_labels(root: h5py.Group, labels: Labels) -> None:
    """Write what `labels` has, and mark the file as ours."""
    if labels.domain_name is not None and names.DOMAIN not in root:
        codes = np.frombuffer(labels.domain_name.encode("ascii"), np.int8)
        root.create_dataset(names.DOMAIN, data=codes, track_times=False, track_order=False)
    attributes: dict[str, Any] = dict(labels.attrs)
    if names.VERSION not in root.attrs:
        attributes[names.VERSION] = np.int32(names.FORMAT_VERSION)
        attributes[names.FILE_ID] = np.bytes_(uuid.uuid4().hex)
    if labels.rank is not None:
        attributes[names.RANK] = np.int64(labels.rank)
    for keys, texts in ((names.NAMES, labels.names), (names.UNITS, labels.units)):
        attributes.update({keys[side]: storable(texts[side], keys[side]) for side in texts})
    for key, value in attributes.items():
        root.attrs[key] = value

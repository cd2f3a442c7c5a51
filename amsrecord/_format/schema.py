"""What a file says about its rows, and how that is written into a group."""

import dataclasses
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import h5py
import numpy as np

from amsrecord._checks import Array
from amsrecord._format import names
from amsrecord._format.fields import STEP_FIELDS, Field
from amsrecord._format.layouts import EMPTY, Layout
from amsrecord._hdf5.values import storable

COMPRESSIONS = (None, "gzip")  # with any other filter, AMS's C++ writer loses rows

# Rows first, or else a list of columns.
Values = Mapping[str, Array | Sequence[Array]]


class StoredArray(NamedTuple):
    """A dataset that holds a field, or one column of it. `field.name` is its path."""

    field: Field
    chunk_rows: int = 0
    compression: str | None = None  # of one that is yet to be made
    address: int | None = None  # of the header, where the bytes can be read without HDF5


STEP_ARRAYS = {
    name: StoredArray(STEP_FIELDS[name], rows)
    for name, rows in ((names.STEPS, 1024), (names.ROLLBACKS, 64))
}


@dataclasses.dataclass(frozen=True)
class Schema:
    """The fields of a row, and where they lie. The ranks of one run have equal schemas."""

    layout: Layout = EMPTY
    fields: Mapping[str, Field] = dataclasses.field(default_factory=dict)
    domain_name: str | None = None
    stepped: bool = False

    @property
    def units(self) -> dict[str, str]:
        """Of the columns that have one."""
        pairs = (pair for field in self.fields.values() for pair in zip(field.columns, field.units))
        return {column: unit for column, unit in pairs if unit}

    def arrays(self, chunk_rows: int | None, compression: str | None) -> dict[str, StoredArray]:
        """The datasets of a new file, in the order in which they must be linked."""
        # Long chunks write fast, but a file holds at least one of each column. And a compressed
        # chunk is rewritten by every commit until it is full, and read whole.
        row_bytes = sum(field.row_bytes for field in self.fields.values() if field.shape)
        column_rows = 4096 if compression else 16384
        while column_rows > 1024 and column_rows * row_bytes > 2 * 2**20:
            column_rows //= 2
        arrays = {}
        for field in self.fields.values():
            for part in self.layout.parts(field):
                rows = min(2**19 // max(1, part.row_bytes), 4096) if part.shape else column_rows
                arrays[part.name] = StoredArray(part, chunk_rows or max(1, rows), compression)
        return {**arrays, **STEP_ARRAYS} if self.stepped else arrays


def create_array(file: h5py.File, array: StoredArray, fill: Any = None) -> h5py.Dataset:
    """An empty dataset that is not linked anywhere yet."""
    shape = array.field.shape
    return file.create_dataset(
        None,
        (0, *shape),
        array.field.dtype,
        maxshape=(None, *shape),
        chunks=(array.chunk_rows, *shape),
        compression=array.compression,
        shuffle=array.compression is not None,
        fillvalue=fill,
        track_times=False,
        track_order=False,
    )


def write_labels(root: h5py.Group, schema: Schema, attrs: Mapping[str, Any]) -> None:
    """Write the domain, names, units and `attrs`, and mark the file as ours."""
    if schema.domain_name is not None and names.DOMAIN not in root:
        codes = np.frombuffer(schema.domain_name.encode("ascii"), np.int8)
        root.create_dataset(names.DOMAIN, data=codes, track_times=False, track_order=False)
    attributes = dict(attrs)
    if names.VERSION not in root.attrs:
        attributes[names.VERSION] = np.int32(names.FORMAT_VERSION)
        attributes[names.FILE_ID] = new_identity()
    for side in (side for side in names.SIDES if side in schema.fields):
        field = schema.fields[side]
        texts = {names.NAMES[side]: field.columns * field.named, names.UNITS[side]: field.units}
        attributes.update({key: storable(text, key) for key, text in texts.items() if text})
    for key, value in attributes.items():
        root.attrs[key] = value


def new_identity() -> np.bytes_:
    return np.bytes_(uuid.uuid4().hex)

"""What a file says about its rows, and the datasets that they need."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import h5py

from amsrecord._base.checks import Array
from amsrecord._hdf5.structures import Gzip
from amsrecord._schema import names
from amsrecord._schema.checksums import Log, log_field
from amsrecord._schema.fields import STEP_FIELDS, Field, Shape
from amsrecord._schema.layouts import EMPTY, Layout
from amsrecord._schema.starts import START_FIELD

COMPRESSIONS = (None, "gzip")  # with any other filter, AMS's C++ writer loses rows
_LOG_CHUNK_BYTES = 2**13
_CHUNK_BYTES = 2**21
_COMPRESSED_BYTES = 2**20  # in one chunk of each dataset together, before compression
_COMPRESSED_SNAPSHOT_BYTES = 2**18  # fewer, since windows and overlapping patches multiply them

# By field, rows first. A side can also be a list of column groups, each (rows, columns, *grid).
Values = Mapping[str, Array | Sequence[Array]]


class StoredArray(NamedTuple):
    """A dataset that holds a field, or one column of it. `field.name` is its path."""

    field: Field
    chunk_rows: int = 0
    gzip: Gzip | None = None
    address: int | None = None  # of the header or a view's values, if HDF5 is not needed

    @property
    def is_plain(self) -> bool:
        """Whether each row can be read by itself, at an address."""
        return self.address is not None and self.gzip is None


STEP_ARRAYS = {
    name: StoredArray(STEP_FIELDS[name], rows)
    for name, rows in ((names.STEPS, 1024), (names.ROLLBACKS, 64))
}
START_ARRAY = StoredArray(START_FIELD, 64)


@dataclasses.dataclass(frozen=True)
class Schema:
    """The fields of a row, and where they lie. The ranks of one run have equal schemas."""

    layout: Layout = EMPTY
    fields: Mapping[str, Field] = dataclasses.field(default_factory=dict)
    domain_name: str | None = None
    stepped: bool = False
    run: str | None = None
    thinned: bool = False  # steps lack some of their rows, so row j is no longer one cell
    keep_bits: int | None = None  # the fewest mantissa bits that inputs and outputs were rounded to
    windowed: bool = False  # its rows are converted windows, so neighbours share steps

    @property
    def sides(self) -> list[Field]:
        return [self.fields[side] for side in names.SIDES if side in self.fields]

    @property
    def extras(self) -> list[Field]:
        return [field for field in self.fields.values() if field.is_extra]

    @property
    def grid(self) -> Shape:
        return next((field.grid for field in self.fields.values() if field.grid), ())

    def on_grid(self, grid: Shape) -> "Schema":
        fields = {name: field.on_grid(grid) for name, field in self.fields.items()}
        return dataclasses.replace(self, fields=fields)

    @property
    def version(self) -> int:
        """The lowest format version that can hold this: 2 for extras or for no outputs, else 1."""
        return 2 if self.layout.is_ams and (self.extras or len(self.sides) == 1) else 1

    @property
    def units(self) -> dict[str, str]:
        """The unit of each column that has one, by name."""
        fields = self.fields.values()
        pairs = (pair for own in fields for pair in zip(own.columns or [own.name], own.all_units))
        return {column: unit for column, unit in pairs if unit}

    def arrays(
        self, chunk_rows: int | None, compression: str | None, whole_grid: Shape = ()
    ) -> dict[str, StoredArray]:
        """The datasets of a new file, in the order in which they must be linked."""
        arrays, gzip = {}, Gzip() if compression else None
        whole = self.on_grid(whole_grid) if whole_grid else self
        chunk_rows = chunk_rows or (whole._compressed_rows() if compression else None)
        column_rows = self._column_rows(16384, 1024, _CHUNK_BYTES)
        for field in self.fields.values():
            for part in self.layout.parts(field):
                rows = min(_CHUNK_BYTES // max(1, part.row_bytes), column_rows)
                arrays[part.name] = StoredArray(part, chunk_rows or max(1, rows), gzip)
        arrays |= STEP_ARRAYS if self.stepped else {}
        return {**arrays, names.CHECKSUMS: log_array(arrays)} if self.layout.is_ams else arrays

    def _column_rows(self, rows: int, fewest: int, most_bytes: int) -> int:
        """Long chunks write fast, but a file holds at least one of each column."""
        row_bytes = sum(side.row_bytes for side in self.sides) if self.layout.by_column else 0
        while rows > fewest and rows * row_bytes > most_bytes:
            rows //= 2
        return rows

    def _compressed_rows(self) -> int:
        """All datasets have chunks of the same rows, and a Loader's buffer holds many of those."""
        is_single = all(side.dtype.itemsize <= 4 for side in self.sides)
        rows = self._column_rows(8192 if is_single else 4096, 512, _COMPRESSED_BYTES)
        together = [f for f in self.fields.values() if not (self.layout.by_column and f.columns)]
        most = _COMPRESSED_SNAPSHOT_BYTES if self.grid else _COMPRESSED_BYTES
        return max(1, min(rows, most // max(1, sum(field.row_bytes for field in together))))


def log_array(datasets: Iterable[str]) -> StoredArray:
    """The checksum log for a file with these datasets. It is never compressed."""
    field = log_field(len(Log.of(datasets, "").columns))
    return StoredArray(field, max(8, _LOG_CHUNK_BYTES // field.row_bytes))


def create_array(file: h5py.File, array: StoredArray, fill: Any = None) -> h5py.Dataset:
    """Create an empty dataset that is not linked anywhere yet."""
    shape = array.field.shape
    return file.create_dataset(
        None,
        (0, *shape),
        array.field.dtype,
        maxshape=(None, *shape),
        chunks=(array.chunk_rows, *shape),
        compression=array.gzip and "gzip",
        compression_opts=array.gzip and array.gzip.level,
        shuffle=bool(array.gzip and array.gzip.shuffle),
        fillvalue=fill,
        track_times=False,
        track_order=False,
    )

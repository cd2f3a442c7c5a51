"""A Recorder's options, checked, and what they add to a file."""

import dataclasses
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from amsrecord._base.checks import Array, listing
from amsrecord._files.info import FileInfo
from amsrecord._files.lineage import key_of
from amsrecord._files.seal import as_bytes
from amsrecord._hdf5 import values
from amsrecord._record.expected import Expected
from amsrecord._record.sampling.samplers import Sampler
from amsrecord._record.tiling import Halo
from amsrecord._schema import names
from amsrecord._schema.fields import PREDICATE, WEIGHT, Field
from amsrecord._schema.tiles import Tile
from amsrecord._store.engine import Additions
from amsrecord._store.rankfile import RankFile
from amsrecord.errors import ArgumentError, ArgumentTypeError, DataError

_LARGEST_GZIP_CHUNK = 2**26


def check_units(units: Any) -> dict[str, str]:
    units = {} if units is None else units
    if not isinstance(units, Mapping) or not all(
        isinstance(text, str) for pair in units.items() for text in pair
    ):
        raise ArgumentTypeError(
            f"units must map column names to text, as in {{'density': 'kg/m^3'}}, not {units!r}"
        )
    for name, unit in units.items():
        values.check_text(unit, f"the unit of {name!r}")
    return dict(units)


def check_attrs(attrs: Any) -> dict[str, Array]:
    attrs = {} if attrs is None else attrs
    if not isinstance(attrs, Mapping) or not all(isinstance(key, str) for key in attrs):
        raise ArgumentTypeError(f"attrs must be a mapping with str keys, not {attrs!r}")
    for key in attrs:
        values.check_key(key, "a key of attrs")
        if not key or not names.is_users(key):
            raise ArgumentError(f"the attribute name {key!r} is reserved: choose another")
    return {key: values.storable(value, f"attrs[{key!r}]").copy() for key, value in attrs.items()}


@dataclasses.dataclass(frozen=True)
class Options:
    domain_name: str
    rank: int
    run: str | None
    attrs: dict[str, Array]
    compression: str | None
    chunk_rows: int | None
    flush_interval: float
    sample: Sampler | None
    keep_bits: int | None
    tile: Tile | None
    halo: Halo | None

    @property
    def sample_key(self) -> tuple[int, int]:
        """The key that gives each rank of each run its own random draws."""
        attrs = sorted(
            (key, value.tolist() if values.fits_attribute(value) else zlib.crc32(as_bytes(value)))
            for key, value in self.attrs.items()
        )
        return self.rank, zlib.crc32(ascii((self.run, attrs)).encode())

    def check_against(self, found: FileInfo, attrs: Mapping[str, Any]) -> None:
        """Raise if a file's attributes or `keep_bits` differ from these options."""
        for key in attrs.keys() & self.attrs.keys():
            value, given = np.asarray(attrs[key]), self.attrs[key]
            if not np.array_equal(value, given, value.dtype.kind == given.dtype.kind == "f"):
                old, new = (
                    repr(own.tolist()) if own.size < 100 else f"an array of shape {own.shape}"
                    for own in (value, given)
                )
                raise DataError(
                    f"{found.path} has the attribute {key!r} = {old}, but "
                    f"this Recorder has {new if new != old else 'other values'}, and an attribute "
                    "holds for all rows. "
                    "The file is untouched. Give another job its own run=, or drop the file's "
                    f"{found.rows:,} rows with restart_step=0. A value that changes within a run "
                    "belongs in extras="
                )
        if found.arrays and found.schema.keep_bits != self.keep_bits:
            raise DataError(
                f"{found.path} has keep_bits={found.schema.keep_bits}, but this Recorder has "
                f"keep_bits={self.keep_bits}: match the file, or record under another prefix or "
                "directory"
            )

    def sides(self, expected: Expected, found: FileInfo) -> dict[str, Field]:
        """The sides' fields with shapes and units. Raises for unknown names or changed units."""
        sides = {name: side.with_shapes(expected.shapes) for name, side in expected.sides.items()}
        quantities = [(side, quantity) for side in sides.values() for quantity in side.quantities]
        known = [quantity.name for _, quantity in quantities]
        if unknown := expected.shapes.keys() - {*known, *expected.extras} if expected.fixed else ():
            raise ArgumentError(
                f"shapes names {listing(sorted(unknown))}, but the quantities are {listing(known)}"
            )
        if unknown := expected.units.keys() - {
            *known,
            *(c for s in sides.values() for c in s.columns),
        }:
            raise ArgumentError(
                f"units names {listing(sorted(unknown))}, but the columns are {listing(known)}"
            )
        given = {
            column: expected.units.get(column) or expected.units.get(quantity.name)
            for side, quantity in (quantities if expected.units else ())
            for column in side.columns[quantity.places]
        }
        for side in sides.values():
            stored = found.schema.fields.get(side.name, side).units or ("",) * len(side.columns)
            units = tuple(given.get(name) or unit for name, unit in zip(side.columns, stored))
            for name, old, new in zip(side.columns, stored, units):
                if old not in ("", new):
                    raise DataError(
                        f"{found.path} has {name!r} in {old!r}, but this Recorder has it in "
                        f"{new!r}: match the file, or record under another prefix or directory"
                    )
            dtype = expected.dtype or side.dtype
            sides[side.name] = side._replace(dtype=dtype, units=units * any(units))
        return {name: sides[name] for name in names.SIDES if name in sides}

    def additions(
        self, expected: Expected, file: RankFile, *, stepped: bool, mask: int | None = None
    ) -> Additions:
        """What the file needs for this run's rows. `mask` is the checksum of their `where`."""
        found, layout = file.resumed, expected.layout
        assert layout is not None
        fields = self.sides(expected, found)
        if expected.predicate:
            fields[names.PREDICATE] = PREDICATE
        if self.sample or names.WEIGHT in found.schema.fields:
            fields[names.WEIGHT] = WEIGHT
        stepped, run = stepped or found.schema.stepped, self.run or found.schema.run
        fields |= expected.extras
        schema = dataclasses.replace(
            found.schema,
            layout=layout,
            fields=fields,
            domain_name=self.domain_name,
            stepped=stepped,
            run=run,
            keep_bits=self.keep_bits,
        )
        compression = self.compression
        if found.arrays:  # what is added to a file is stored like the rest
            compression = "gzip" if any(array.gzip for array in found.arrays.values()) else None
        arrays = schema.arrays(self.chunk_rows, compression, self.tile.grid if self.tile else ())
        for name, (field, chunk_rows, _, _) in arrays.items():
            if chunk_rows * field.row_bytes >= 2**32 and name not in found.arrays:
                raise ArgumentError(
                    f"chunk_rows={chunk_rows} gives {name!r} chunks of 4 GiB or more, which HDF5 "
                    "cannot store: leave it out"
                )
            is_slow = compression and chunk_rows * field.row_bytes > _LARGEST_GZIP_CHUNK
            if is_slow and chunk_rows > 1 and name not in found.arrays:
                raise ArgumentError(
                    f"chunk_rows={chunk_rows} gives {name!r} compressed chunks of over 64 MiB, "
                    "and each is written and read whole: leave it out"
                )
        stored = file.stored_attributes(self.attrs)
        attrs = {key: value for key, value in self.attrs.items() if key not in stored}
        if found.file_id is None:
            attrs[names.RANK] = np.array(self.rank, np.int64)
            if found.rows:
                attrs[names.FORMER_KEY] = np.array(key_of(found.path, None), np.int64)
        if compression and not found.arrays:
            attrs[names.BY_CHUNK] = np.array(1, np.int32)
        if self.tile and not found.arrays:
            attrs[names.TILE] = np.array([*self.tile.grid, *self.tile.start], np.int64)
        if mask is not None:
            first = file.stored_attributes({names.FIRST_MASK: mask}).get(names.FIRST_MASK)
            if first is None:
                attrs[names.FIRST_MASK] = np.array(mask, np.int64)
            elif first != mask:
                schema = dataclasses.replace(schema, thinned=True)
        return Additions(schema, arrays, attrs)

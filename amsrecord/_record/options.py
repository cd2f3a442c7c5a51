"""A Recorder's options, checked, and what they add to a file."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from amsrecord._checks import Array, listing
from amsrecord._format import names
from amsrecord._format.fields import PREDICATE, WEIGHT, Field
from amsrecord._format.layouts import COLUMNS
from amsrecord._format.schema import Schema
from amsrecord._format.snapshot import Snapshot
from amsrecord._hdf5 import values
from amsrecord._record.expected import Expected
from amsrecord._record.sampling.samplers import Sampler
from amsrecord._store.engine import Additions
from amsrecord._store.rankfile import RankFile
from amsrecord.errors import ArgumentError, ArgumentTypeError, DataError, warn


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
        values.check_text(key, "a key of attrs")
        if not key or key in names.RESERVED_ATTRIBUTES or key.startswith(names.GROUP):
            raise ArgumentError(f"the attribute name {key!r} is reserved: choose another")
    return {key: values.storable(value, f"attrs[{key!r}]").copy() for key, value in attrs.items()}


@dataclasses.dataclass(frozen=True)
class Options:
    domain_name: str
    rank: int
    units: dict[str, str]
    attrs: dict[str, Array]
    compression: str | None
    chunk_rows: int | None
    flush_interval: float
    sample: Sampler | None

    def sides(self, expected: Expected, found: Snapshot) -> dict[str, Field]:
        """With their units. Raises if those contradict the file's."""
        known = [name for side in names.SIDES for name in expected.sides[side].columns]
        if unknown := self.units.keys() - set(known):
            raise ArgumentError(
                f"units names {listing(sorted(unknown))}, but the columns are {listing(known)}"
            )
        sides = {}
        for side in names.SIDES:
            field = expected.sides[side]
            stored = found.schema.fields.get(side, field).units or ("",) * len(field.columns)
            units = tuple(self.units.get(name) or unit for name, unit in zip(field.columns, stored))
            for name, old, new in zip(field.columns, stored, units):
                if old not in ("", new):
                    raise DataError(
                        f"{found.path} has {name!r} in {old!r}, but this Recorder has it in "
                        f"{new!r}: match the file, or record under another prefix or directory"
                    )
            sides[side] = field._replace(
                dtype=expected.dtype or field.dtype, units=units * any(units)
            )
        return sides

    def additions(self, expected: Expected, file: RankFile, *, stepped: bool) -> Additions:
        """All that the file must have for this run's rows."""
        found = file.snapshot
        fields = self.sides(expected, found)
        if expected.predicate:
            fields[names.PREDICATE] = PREDICATE
        if self.sample or names.WEIGHT in found.schema.fields:
            fields[names.WEIGHT] = WEIGHT
        schema = Schema(COLUMNS, fields, self.domain_name, stepped or found.schema.stepped)
        stored = file.stored_attributes(self.attrs)
        for key, value in stored.items():
            given = self.attrs[key]
            floats = given.dtype.kind == np.asarray(value).dtype.kind == "f"
            if not np.array_equal(value, given, equal_nan=floats):
                warn(f"{file.path} keeps its attribute {key!r} = {value!r}, not {given.tolist()!r}")
        attrs = {key: value for key, value in self.attrs.items() if key not in stored}
        if found.file_id is None:
            attrs[names.RANK] = np.array(self.rank, np.int64)
        compression = None if file.direct else self.compression
        return Additions(schema, schema.arrays(self.chunk_rows, compression), attrs)

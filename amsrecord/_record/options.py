"""A Recorder's options, checked, and what they add to a file."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from amsrecord._checks import Array, listing
from amsrecord._format import names
from amsrecord._format.schema import STEP_ARRAYS, ArraySpec, Labels, default_chunk_rows
from amsrecord._hdf5 import access, values
from amsrecord._record.columns import Columns
from amsrecord._record.rankfile import RankFile
from amsrecord._record.sampling.samplers import Sampler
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

    def unit_lists(self, columns: Columns, file: RankFile) -> dict[str, tuple[str, ...]]:
        """The units of each side that gains some. Raises if they contradict the file's."""
        labels = {side: columns.labels(side) for side in names.SIDES}
        known = [name for side in names.SIDES for name in labels[side]]
        if unknown := self.units.keys() - set(known):
            raise ArgumentError(
                f"units names {listing(sorted(unknown))}, but the columns are {listing(known)}"
            )
        lists = {}
        for side in names.SIDES:
            stored = file.survey.labels.units.get(side, ("",) * len(labels[side]))
            merged = tuple(self.units.get(name) or unit for name, unit in zip(labels[side], stored))
            for name, old, new in zip(labels[side], stored, merged):
                if old not in ("", new):
                    raise DataError(
                        f"{file.path} has {name!r} in {old!r}, but this Recorder has it in "
                        f"{new!r}: match the file, or record under another prefix or directory"
                    )
            if merged != stored:
                lists[side] = merged
        return lists

    def new_labels(self, columns: Columns, file: RankFile) -> Labels | None:
        """The labels that the file lacks, if there are any."""
        stored = file.survey.labels
        is_new = file.survey.layout == "empty"
        labels = Labels(
            self.domain_name,
            self.rank if stored.rank is None else None,
            {side: given for side, given in columns.names.items() if side not in stored.names},
            self.unit_lists(columns, file),
            self._new_attrs(file),
        )
        lacking = is_new or stored.domain_name is None or file.survey.file_id is None
        return labels if lacking or labels.names or labels.units or labels.attrs else None

    def _new_attrs(self, file: RankFile) -> dict[str, Array]:
        if not self.attrs or file.raw is None or not file.raw.size():
            return self.attrs
        with access.reading(file.raw) as opened:
            root = opened["/"]
            stored = {key: root.attrs[key] for key in self.attrs if key in root.attrs}
        for key, value in stored.items():
            given = self.attrs[key]
            floats = given.dtype.kind == np.asarray(value).dtype.kind == "f"
            if not np.array_equal(value, given, equal_nan=floats):
                warn(f"{file.path} keeps its attribute {key!r} = {value!r}, not {given.tolist()!r}")
        return {key: value for key, value in self.attrs.items() if key not in stored}

    def new_arrays(self, columns: Columns, file: RankFile, *, steps: bool) -> dict[str, ArraySpec]:
        """The arrays that the file lacks, in the order in which they must be linked."""
        assert columns.dtype is not None
        row_bytes = sum(columns.widths.values()) * columns.dtype.itemsize
        compression = None if file.direct else self.compression
        chunk_rows = self.chunk_rows or default_chunk_rows(row_bytes, compression)
        column = ArraySpec(columns.dtype, chunk_rows, compression=compression)
        arrays = {
            name: column
            for side in names.SIDES
            for name in names.columns(side, columns.widths[side])
        }
        if columns.predicate:
            arrays[names.PREDICATE] = column._replace(dtype=np.dtype(np.uint8))
        if self.sample:
            arrays[names.WEIGHTS] = column._replace(dtype=np.dtype(np.float64))
        if steps:
            arrays.update(STEP_ARRAYS)
        return {name: spec for name, spec in arrays.items() if name not in file.survey.arrays}

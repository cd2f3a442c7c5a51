"""One object for each way of laying fields out as datasets."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from amsrecord._checks import Array
from amsrecord._format import names
from amsrecord._format.fields import Field
from amsrecord._format.names import INPUTS, OUTPUTS, SIDES


@dataclasses.dataclass(frozen=True, eq=False)
class Layout:
    """Each field is one dataset, rows first."""

    name: str
    paths: Mapping[str, str]  # of the fields that are not stored under their own names
    is_ams: bool = False  # its fields are inputs and outputs, with a predicate and weights
    flat: bool = False  # a row of a side has one axis
    by_column = False

    def __reduce__(self) -> str:
        return self.name.upper()  # a copy is the module's own object, so that `is` works

    def find(self, members: Collection[str]) -> dict[str, tuple[str, ...]]:
        """The datasets of each side, if a root with these members has this layout."""
        found: dict[str, tuple[str, ...]] = {side: (self.paths[side],) for side in SIDES}
        return found if all(paths[0] in members for paths in found.values()) else {}

    def datasets(self, field: Field) -> tuple[str, ...]:
        return (self.paths.get(field.name, field.name),)

    def parts(self, field: Field) -> list[Field]:
        """A field's datasets, described. AMS's C++ appends zeros to HDF5's booleans."""
        dtype = np.dtype(np.uint8) if field.dtype == bool else field.dtype
        shape = () if self.by_column else field.shape
        return [Field(name, dtype, shape) for name in self.datasets(field)]

    def split(self, field: Field, rows: Any) -> Iterable[tuple[str, Array]]:
        """Rows first, or a list of columns, as the rows of each dataset."""
        block = rows if isinstance(rows, np.ndarray) else np.stack(rows, 1)
        return [(self.datasets(field)[0], block.view(np.uint8) if block.dtype == bool else block)]


class _Columns(Layout):
    """Each column of a side is a dataset."""

    by_column = True

    def find(self, members: Collection[str]) -> dict[str, tuple[str, ...]]:
        found = {side: names.columns(side, names.count_columns(side, members)) for side in SIDES}
        return found if any(found.values()) else {}

    def datasets(self, field: Field) -> tuple[str, ...]:
        return names.columns(field.name, field.shape[0]) if field.shape else super().datasets(field)

    def split(self, field: Field, rows: Any) -> Iterable[tuple[str, Array]]:
        if not field.shape:
            return super().split(field, rows)
        return zip(self.datasets(field), rows.T if isinstance(rows, np.ndarray) else rows)


_OURS = {names.WEIGHT: names.WEIGHTS}

COLUMNS = _Columns("columns", _OURS, is_ams=True, flat=True)
PACKED = Layout("packed", {INPUTS: "inputs", OUTPUTS: "outputs", **_OURS}, is_ams=True, flat=True)
TENSORS = Layout("tensors", {INPUTS: "input_data", OUTPUTS: "output_data", **_OURS}, is_ams=True)
CAFFE = Layout("caffe", {INPUTS: "data", OUTPUTS: "label"})  # which is read back as PLAIN
PLAIN = Layout("plain", {})  # any datasets that share their rows
EMPTY = Layout("empty", {})
AUXILIARY = Layout("auxiliary", {})  # saved statistics, and repair's side files

AMS_LAYOUTS = (COLUMNS, PACKED, TENSORS)

"""One object for each way of laying fields out as datasets."""

import dataclasses
from collections.abc import Collection, Mapping

import numpy as np

from amsrecord._schema import names
from amsrecord._schema.fields import Field
from amsrecord._schema.names import INPUTS, OUTPUTS, SIDES


@dataclasses.dataclass(frozen=True, eq=False)
class Layout:
    """A way to store fields as datasets. By default each field is one dataset, rows first."""

    name: str
    paths: Mapping[str, str]  # of the fields that are not stored under their own names
    is_ams: bool = False  # its fields are inputs and outputs, with a predicate and weights
    flat: bool = False  # a row of a side has one axis
    appendable: bool = False  # by AMS, and so by a Recorder
    by_column = False

    def __reduce__(self) -> str:
        return self.name.upper()  # a copy is the module's own object, so that `is` works

    def find(self, members: Collection[str]) -> dict[str, tuple[str, ...]]:
        """The datasets of each side that a root with these members has in this layout."""
        return {side: (self.paths[side],) for side in SIDES if self.paths[side] in members}

    def datasets(self, field: Field) -> tuple[str, ...]:
        if field.is_extra and self.is_ams:
            return (f"{names.EXTRAS}/{field.name}",)
        return (self.paths.get(field.name, field.name),)

    def parts(self, field: Field) -> list[Field]:
        """Describe each dataset of a field.

        Booleans are stored as bytes, since AMS's C++ writes zeros when it appends to h5py's.
        """
        as_bytes = field.dtype.kind == "b" and not (field.is_extra and self.is_ams)
        dtype = np.dtype(np.uint8) if as_bytes else field.dtype
        shape = () if self.by_column and field.name in SIDES else field.shape
        return [Field(name, dtype, shape) for name in self.datasets(field)]


class _Columns(Layout):
    """The layout in which each column of a side is a dataset."""

    by_column = True

    def find(self, members: Collection[str]) -> dict[str, tuple[str, ...]]:
        members = tuple(members)
        found = {side: names.columns(side, names.count_columns(side, members)) for side in SIDES}
        return {side: paths for side, paths in found.items() if paths}

    def datasets(self, field: Field) -> tuple[str, ...]:
        is_side = field.name in SIDES
        return names.columns(field.name, field.shape[0]) if is_side else super().datasets(field)


_OURS = {names.WEIGHT: names.WEIGHTS}

COLUMNS = _Columns("columns", _OURS, is_ams=True, flat=True, appendable=True)
PACKED = Layout("packed", {INPUTS: "inputs", OUTPUTS: "outputs", **_OURS}, is_ams=True, flat=True)
TENSORS = Layout(
    "tensors", {INPUTS: "input_data", OUTPUTS: "output_data", **_OURS}, is_ams=True, appendable=True
)
CAFFE = Layout("caffe", {INPUTS: "data", OUTPUTS: "label"})  # which is read back as PLAIN
PLAIN = Layout("plain", {})  # any datasets that share their rows
EMPTY = Layout("empty", {})
AUXILIARY = Layout("auxiliary", {})  # saved statistics, and repair's side files

AMS_LAYOUTS = (COLUMNS, PACKED, TENSORS)

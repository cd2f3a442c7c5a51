"""Sound HDF5 files that are not rows as they stand: what they hold, and how to read that."""

import math
from collections.abc import Mapping
from pathlib import Path

import h5py

from amsrecord._checks import listing
from amsrecord._format import cf, names
from amsrecord._format.fields import Shape
from amsrecord._format.snapshot import Snapshot
from amsrecord._hdf5 import values
from amsrecord.errors import DataError, OtherDataError, tolerating

_MOST_LOOKED_AT, _MOST_SHOWN = 1000, 12
REVERSED = (
    "MATLAB, Julia, R and Fortran store their axes reversed. If the rows are on the last one, save "
    "the transposes, or append ArrayFile(path).read(name).T of each to a Recorder"
)


def refusal(file: h5py.File, path: Path, problem: str) -> OtherDataError:
    shapes: dict[str, Shape] = {}
    tables: dict[str, tuple[str, ...]] = {}

    def look(name: str, item: object) -> bool | None:
        is_ours = name == names.DOMAIN or name.startswith(f"{names.GROUP}/")
        if isinstance(item, h5py.Dataset) and item.shape and not is_ours:
            with tolerating(DataError, TypeError):
                if item.id.get_type().get_class() == h5py.h5t.COMPOUND:
                    tables[name] = item.dtype.names or ()
                values.plain_type(item.id.get_type(), name)
                shapes.update({} if cf.is_bare_dimension(item) else {name: item.shape})
        return len(shapes) + len(tables) >= _MOST_LOOKED_AT or None

    file.visititems(look)
    parts = [problem, *([_name_some(shapes)] if shapes else [])]
    for name, members in list(tables.items())[:1]:
        parts.append(
            f"{name!r} is a table of compound type, with the members {listing(members)}: read it "
            f"as h5py.File(path)[{name!r}][:], and append its members to a Recorder"
        )
    return OtherDataError(". ".join(parts + ["It has no arrays of rows"] * (len(parts) == 1)))


def _name_some(shapes: Mapping[str, Shape]) -> str:
    sizes: dict[int, int] = {}
    for shape in shapes.values():
        sizes[shape[0]] = sizes.get(shape[0], 0) + math.prod(shape)
    rows = max(sizes, key=sizes.__getitem__)
    chosen = [name for name, shape in shapes.items() if shape[0] == rows][:_MOST_SHOWN]
    return f"Name datasets that share their rows with {names.BY_NAME}, as in fields={chosen}"


def _shapes(found: Snapshot) -> dict[str, Shape]:
    return {name: (rows, *found.arrays[name].field.shape) for name, rows in found.lengths.items()}


def looks_reversed(found: Snapshot) -> bool:
    """Whether the datasets agree on their last axis, and that looks more like the rows."""
    if found.file_id or found.schema.domain_name or not (found.ragged or found.by_matlab):
        return False
    shapes = _shapes(found).values()
    if len({shape[-1] for shape in shapes}) != 1 or min(map(len, shapes)) < 2:
        return False
    return all(shape[-1] > shape[0] for shape in shapes) or (found.by_matlab and found.ragged)


def without_rows(found: Snapshot) -> OtherDataError | None:
    """Datasets of different lengths are a fault only where the format promises one length."""
    if not found.ragged:
        return None
    shapes = _shapes(found)
    problem = f"{found.path} has datasets of different lengths ({found.describe_lengths()})"
    if looks_reversed(found):
        last = next(iter(shapes.values()))[-1]
        return OtherDataError(f"{problem}, but {last:,} on the last axis of each. {REVERSED}")
    caffes = {shapes[name][0] for name in ("data", "label") if name in shapes}
    if found.schema.layout.is_ams or len(caffes) > 1:
        return None
    return OtherDataError(f"{problem}. {_name_some(shapes)}")

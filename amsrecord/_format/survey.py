"""One look at a file: its layout, labels and arrays, and how many whole rows it has."""

import dataclasses
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from amsrecord._checks import DType, listing
from amsrecord._format import names
from amsrecord._format.schema import STEP_ARRAYS, Labels
from amsrecord._format.trailer import read_trailer
from amsrecord._hdf5 import access, values
from amsrecord._hdf5.rawfile import RawFile
from amsrecord._hdf5.structures import Header, Unsupported, read_header, read_superblock
from amsrecord.errors import ArgumentError, DataError

_LONGEST_DOMAIN = 2**16


class UnknownFieldError(ArgumentError, KeyError):
    __str__ = ArgumentError.__str__


class StoredArray(NamedTuple):
    shape: tuple[int, ...]
    dtype: DType
    header: Header | None  # None where only the HDF5 library can reach the data,
    obstacle: Unsupported | None = None  # and why


@dataclasses.dataclass(frozen=True)
class Survey:
    # "columns", "packed", "tensors" or "plain". Without fields: "empty", or "auxiliary" for
    # saved statistics and repair's side files.
    layout: str
    labels: Labels
    file_id: str | None
    fields: dict[str, tuple[str, ...]]  # the datasets of each field
    arrays: dict[str, StoredArray]  # those, and what is under /amsrecord
    attributes: Collection[str] = ()  # the keys at the root
    torn: bool = False  # uneven only because a commit of ours was cut short

    @property
    def lengths(self) -> dict[str, int]:
        """Of the datasets that hold a value for every row."""
        return {name: self.arrays[name].shape[0] for part in self.fields.values() for name in part}

    @property
    def rows(self) -> int:
        return min(self.lengths.values(), default=0)

    @property
    def ragged(self) -> bool:
        return not self.torn and len(set(self.lengths.values())) > 1

    def describe_lengths(self) -> str:
        groups: dict[int, list[str]] = {}
        for name, length in self.lengths.items():
            groups.setdefault(length, []).append(name)
        return "; ".join(f"{size} rows in {listing(group, 4)}" for size, group in groups.items())


NOTHING = Survey("empty", Labels(), None, {}, {})


def survey(raw: RawFile, fields: Sequence[str] | None = None) -> Survey:
    """`fields` names the datasets to take from a file that has none of AMS's layouts."""
    if raw.size() == 0:
        return NOTHING
    with access.reading(raw) as file:
        return survey_open(raw, file, fields)


def survey_open(raw: RawFile, file: h5py.File, fields: Sequence[str] | None = None) -> Survey:
    surveyor = _Surveyor(raw, file)
    layout, found = surveyor.layout(fields)
    arrays = {name: surveyor.describe(name) for part in found.values() for name in part}
    # Read last: while a commit lands, these then cover at least the rows seen above.
    arrays.update(surveyor.own_arrays())
    if layout == "plain" and surveyor.has_ams_predicate():  # naming datasets must not hide it
        arrays.setdefault(names.PREDICATE, surveyor.describe(names.PREDICATE))
    _check_shapes(raw.path, layout, found, arrays)
    stored_id = surveyor.attribute(names.FILE_ID)
    file_id = stored_id if isinstance(stored_id, str) else None
    labels = surveyor.labels(layout, found, arrays)
    result = Survey(layout, labels, file_id, found, arrays, surveyor.keys)
    if result.ragged and (trailer := read_trailer(raw)):
        torn = set(result.lengths.values()) == {trailer.low, trailer.high}
        return dataclasses.replace(result, torn=torn)
    return result


class _Surveyor:
    def __init__(self, raw: RawFile, file: h5py.File):
        self._raw, self._file, self._path = raw, file, raw.path
        self._root = file["/"]
        self.keys = set(self._root.attrs)
        self._check_version()
        self._members = access.members(self._root)
        self._addresses = dict(self._members)
        self._obstacle: Unsupported | None = None
        try:
            read_superblock(raw)
        except Unsupported as obstacle:
            self._obstacle = obstacle.with_traceback(None)

    def attribute(self, key: str) -> Any:
        if key not in self.keys:
            return None
        return values.read_attribute(self._root, key, f"{self._path}: attribute {key!r}")

    def _check_version(self) -> None:
        version = self.attribute(names.VERSION)
        if version is not None and not (type(version) is int and version == names.FORMAT_VERSION):
            raise DataError(
                f"{self._path} has amsrecord format version {version}, and this release reads "
                f"up to version {names.FORMAT_VERSION}: upgrade amsrecord"
            )

    def layout(self, fields: Sequence[str] | None) -> tuple[str, dict[str, tuple[str, ...]]]:
        for layout, found in self._ams_layouts():
            if names.PREDICATE in self._members:
                found[names.PREDICATE] = (names.PREDICATE,)
            if fields is None or set(fields) <= {*found, names.PREDICATE, names.WEIGHT}:
                if layout == "columns":
                    self._check_columns(found)
                return layout, found
        unknown = [name for name in fields or () if "/" not in name and name not in self._members]
        if unknown and self._ams_layouts():
            raise UnknownFieldError(
                f"{self._path} has no field {listing(unknown)}. Its fields are 'inputs' and "
                "'outputs'; pick columns by name with select(columns=...)"
            )
        if not self._members.keys() - {names.DOMAIN, names.GROUP}:
            return "auxiliary" if names.GROUP in self._members else "empty", {}
        if fields is None:
            fields = [name for name in self._members if self._is_field(name)]
            if not fields:
                raise DataError(
                    f"{self._path} has no arrays at its root, only {listing(self._members)}: "
                    "name the datasets to read with fields="
                )
        return "plain", {name: (name,) for name in fields}

    def has_ams_predicate(self) -> bool:
        return names.PREDICATE in self._members and bool(self._ams_layouts())

    def _ams_layouts(self) -> list[tuple[str, dict[str, tuple[str, ...]]]]:
        layouts: list[tuple[str, dict[str, tuple[str, ...]]]] = [
            (layout, {side: (name,) for side, name in sides.items()})
            for layout, sides in names.WHOLE_SIDES.items()
            if all(name in self._members for name in sides.values())
        ]
        columns = {
            side: names.columns(side, len(names.column_numbers(side, self._members)))
            for side in names.SIDES
        }
        return [("columns", columns), *layouts] if any(columns.values()) else layouts

    def _check_columns(self, found: dict[str, tuple[str, ...]]) -> None:
        for side in names.SIDES:
            for name in found[side] or names.columns(side, 1):
                if name not in self._members:
                    raise DataError(
                        f"{self._path} lacks the column {name!r}; it holds "
                        f"{listing(self._members)}. Read those by name with fields="
                    )

    def _is_field(self, name: str) -> bool:
        if name == names.DOMAIN:
            return False
        member = access.lookup(self._file, name, self._path)
        return isinstance(member, h5py.Dataset) and bool(member.shape)

    def describe(self, name: str) -> StoredArray:
        address = self._addresses.get(name)
        obstacle = self._obstacle
        if address is None:
            obstacle = Unsupported(f"{name!r} is a link")
        elif obstacle is None:
            try:
                header = read_header(self._raw, address)
                return StoredArray(header.shape, header.dtype, header)
            except Unsupported as error:
                obstacle = error.with_traceback(None)
        dataset = access.lookup_dataset(self._file, name, self._path)
        dtype = values.plain_type(dataset.id.get_type(), f"{self._path}: {name!r}")
        if not dataset.shape:
            raise DataError(f"{self._path}: {name!r} is a scalar, so it has no rows")
        return StoredArray(dataset.shape, dtype, None, obstacle)

    def own_arrays(self) -> dict[str, StoredArray]:
        if names.GROUP not in self._members:
            return {}
        group = access.lookup(self._file, names.GROUP, self._path)
        if not isinstance(group, h5py.Group):
            raise DataError(f"{self._path}: {names.GROUP!r} should be a group; rename it")
        for name, address in access.members(group).items():
            self._addresses[f"{names.GROUP}/{name}"] = address
        own = (names.STEPS, names.WEIGHTS, names.ROLLBACKS)
        return {name: self.describe(name) for name in own if name in self._addresses}

    def labels(
        self, layout: str, fields: dict[str, tuple[str, ...]], arrays: dict[str, StoredArray]
    ) -> Labels:
        rank = None
        texts: tuple[dict[str, tuple[str, ...]], ...] = ({}, {})
        if names.VERSION in self.keys:  # in other files, these keys may mean anything
            rank = self.attribute(names.RANK)
            for side in names.SIDES if fields and layout != "plain" else ():
                row_shape = arrays[fields[side][0]].shape[1:]
                width = len(fields[side]) * int(np.prod(row_shape))
                for found, keys in zip(texts, (names.NAMES, names.UNITS)):
                    if keys[side] in self.keys:
                        found[side] = self._texts(keys[side], width)
        return Labels(self._domain(), rank if type(rank) is int else None, texts[0], texts[1])

    def _texts(self, key: str, width: int) -> tuple[str, ...]:
        texts = tuple(np.asarray(self.attribute(key), object).reshape(-1))
        if len(texts) > width or not all(isinstance(text, str) for text in texts):
            raise DataError(
                f"{self._path}: attribute {key!r} should hold {width} texts, one for each "
                f"column, not {listing(texts)}. Correct or delete it with h5py"
            )
        # AMS adds columns when it resumes a file with more of them.
        side = next((side for side in names.SIDES if names.NAMES[side] == key), None)
        rest = names.columns(side, width) if side else ("",) * width
        return texts + rest[len(texts) :]

    def _domain(self) -> str | None:
        if names.DOMAIN not in self._members:
            return None
        what = f"{self._path}: {names.DOMAIN!r}"
        dataset = access.lookup_dataset(self._file, names.DOMAIN, self._path)
        dtype = values.plain_type(dataset.id.get_type(), what)
        if dataset.size is not None and dataset.nbytes <= _LONGEST_DOMAIN:
            stored = values.to_plain(dataset[()], dtype, what)
            if dtype == values.TEXT and stored.size == 1:
                return str(stored.item())
            if dtype.kind in "iu" and stored.ndim == 1:
                return stored.astype(np.uint8).tobytes().rstrip(b"\0").decode("utf-8", "replace")
        raise DataError(f"{what} should hold a short name as ASCII codes")


def _check_shapes(
    path: Path, layout: str, fields: dict[str, tuple[str, ...]], arrays: dict[str, StoredArray]
) -> None:
    for name, array in arrays.items():
        row_shape = array.shape[1:]
        if name in STEP_ARRAYS:
            spec = STEP_ARRAYS[name]
            sound = array.dtype == spec.dtype and row_shape == spec.row_shape
        elif name == names.WEIGHTS:
            sound = array.dtype.kind == "f" and not row_shape
        elif layout == "plain":
            continue
        else:
            is_column = layout == "columns" or name == names.PREDICATE
            sound = array.dtype != values.TEXT and not (is_column and row_shape)
        if not sound:
            raise DataError(
                f"{path}: {name!r} has shape {array.shape} and type {array.dtype}, which AMS's "
                f"{layout} layout does not allow. Read the datasets by name with fields="
            )

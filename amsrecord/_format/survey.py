"""One look at a file's metadata, which gives its snapshot."""

import math
from collections.abc import Sequence
from typing import Any

import h5py
import numpy as np

from amsrecord._checks import listing
from amsrecord._format import fields, names
from amsrecord._format.fields import STEP_FIELDS, Field, side_field
from amsrecord._format.layouts import AMS_LAYOUTS, AUXILIARY, EMPTY, PLAIN, Layout
from amsrecord._format.schema import Schema, StoredArray
from amsrecord._format.snapshot import Snapshot, Stamp
from amsrecord._format.trailer import read_trailer
from amsrecord._hdf5 import access, values
from amsrecord._hdf5.structures import ByteSource, Header, Unsupported, read_header, read_superblock
from amsrecord._io.rawfile import RawFile
from amsrecord.errors import DataError, UnknownFieldError

_LONGEST_DOMAIN = 2**16

_Datasets = dict[str, tuple[str, ...]]  # of each field


class Survey:
    """It lasts as long as `file` is open. `wanted` names the fields or datasets to take.

    `source` stands in for the bytes of `raw`, where `file` was opened on a mended view of them.
    """

    def __init__(
        self,
        raw: RawFile,
        file: h5py.File,
        wanted: Sequence[str] | None = None,
        source: ByteSource | None = None,
    ):
        self.file, self.source, self._path = file, source or raw, raw.path
        self.headers: dict[str, Header] = {}
        self.obstacles: list[Unsupported] = []  # why some datasets have no header above
        self._root = file["/"]
        self.keys = set(self._root.attrs)
        self._check_version()
        self._members = access.members(self._root)
        self._addresses = {**self._members, **self._own_members()}
        self._arrays: dict[str, StoredArray] = {}
        self._lengths: dict[str, int] = {}
        try:
            self.fanout = read_superblock(self.source).fanout
        except Unsupported as obstacle:
            self.fanout = 0
            self.obstacles.append(obstacle.with_traceback(None))
        self.snapshot = self._snapshot(Stamp.of(raw), *self._layout(wanted))

    def _snapshot(self, stamp: Stamp, layout: Layout, found: _Datasets) -> Snapshot:
        # The order matters while a writer is at work. A rollback that ends after the log is read
        # here will show in it later. And steps and weights, read last, cover the rows seen before.
        logged = self._describe(names.ROLLBACKS) if names.ROLLBACKS in self._addresses else 0
        last_rollback = 0
        if logged:
            with access.passing_over_damage(self._path):  # which is no reason to refuse the rows
                last_rollback = int(self.file[names.ROLLBACKS][logged - 1])
        lengths = {self._describe(path) for paths in found.values() for path in paths}
        for name in (names.STEPS, names.WEIGHTS):
            if name in self._addresses:
                self._describe(name)
        if names.PREDICATE in self._members.keys() - self._arrays and self._ams_layouts():
            self._describe(names.PREDICATE)  # naming the datasets must not hide it
        rows, note = min(lengths, default=0), len(lengths) > 1 and read_trailer(self.source)
        torn = bool(note and lengths == {note.low, note.high})
        stored_id = self.attribute(names.FILE_ID)
        file_id = stored_id if isinstance(stored_id, str) else None
        # In other programs' files, our keys may mean anything.
        rank = self.attribute(names.RANK) if names.VERSION in self.keys else None
        if type(rank) is not int:
            rank = None if file_id else names.parse_file_name(self._path.name)[1]
        stepped = names.STEPS in self._arrays
        return Snapshot(
            self._path,
            stamp,
            Schema(layout, self._fields(layout, found), self._domain(), stepped),
            self._arrays,
            rows,
            {name: length for name, length in self._lengths.items() if length != rows},
            file_id,
            rank,
            last_rollback,
            torn,
            ragged=len(lengths) > 1 and not torn,
        )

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

    def _own_members(self) -> dict[str, int | None]:
        if names.GROUP not in self._members:
            return {}
        group = access.lookup(self.file, names.GROUP, self._path)
        if not isinstance(group, h5py.Group):
            raise DataError(f"{self._path}: {names.GROUP!r} should be a group; rename it")
        return {f"{names.GROUP}/{name}": at for name, at in access.members(group).items()}

    def _ams_layouts(self) -> dict[Layout, _Datasets]:
        return {layout: found for layout in AMS_LAYOUTS if (found := layout.find(self._members))}

    def _layout(self, wanted: Sequence[str] | None) -> tuple[Layout, _Datasets]:
        layouts = self._ams_layouts()
        if layouts and set(wanted or ()) <= {*names.SIDES, names.PREDICATE, names.WEIGHT}:
            (layout, found), *others = layouts.items()
            for other, datasets in others:
                if all(self._is_field(paths[0]) for paths in datasets.values()):
                    raise self._two_layouts({layout: found, other: datasets})
            for side in names.SIDES:
                for name in found[side] or names.columns(side, 1):
                    if name not in self._members:
                        raise DataError(
                            f"{self._path} lacks the column {name!r}; it holds "
                            f"{listing(self._members)}. Read those by name with {names.BY_NAME}"
                        )
            if names.PREDICATE in self._members:
                found[names.PREDICATE] = (names.PREDICATE,)
            return layout, found
        unknown = [name for name in wanted or () if "/" not in name and name not in self._members]
        if unknown and layouts:
            raise UnknownFieldError(
                f"{self._path} has no field {listing(unknown)}. Its fields are 'inputs' and "
                "'outputs'; pick columns by name with select(columns=...)"
            )
        if not self._members.keys() - {names.DOMAIN, names.GROUP}:
            return AUXILIARY if names.GROUP in self._members else EMPTY, {}
        if not (wanted := wanted or [name for name in self._members if self._is_field(name)]):
            raise DataError(
                f"{self._path} has no arrays at its root, only {listing(self._members)}: "
                f"name the datasets to read with {names.BY_NAME}"
            )
        return PLAIN, {name: (name,) for name in wanted}

    def _two_layouts(self, layouts: dict[Layout, _Datasets]) -> DataError:
        ways = []
        for layout, found in layouts.items():
            # With the slash, the packed layout's names mean datasets, and no longer fields.
            paths = ["/" * (path in names.SIDES) + path for part in found.values() for path in part]
            ways.append(f"the {layout.name} layout, read by fields={paths}")
        return DataError(
            f"{self._path} holds rows in two layouts, as when two versions of AMS write to one "
            f"file: {', and '.join(ways)}. Open each by itself, with {names.BY_NAME}"
        )

    def _is_field(self, name: str) -> bool:
        member = name != names.DOMAIN and access.lookup(self.file, name, self._path)
        return isinstance(member, h5py.Dataset) and bool(member.shape)

    def _describe(self, name: str) -> int:
        """Note a dataset, and return its length."""
        address = self._addresses.get(name)
        try:
            if address is None or not self.fanout:
                raise Unsupported(f"{name!r} is a link")
            header = self.headers[name] = read_header(self.source, address)
            shape, dtype, chunk_rows = header.shape, header.dtype, header.chunk_rows
        except Unsupported as obstacle:
            self.obstacles.append(obstacle.with_traceback(None))
            dataset = access.lookup_dataset(self.file, name, self._path)
            dtype = values.plain_type(dataset.id.get_type(), f"{self._path}: {name!r}")
            shape, chunk_rows, address = dataset.shape, 0, None
            if not shape:
                raise DataError(f"{self._path}: {name!r} is a scalar, so it has no rows") from None
        field = Field(name, dtype, shape[1:])
        self._arrays[name], self._lengths[name] = (
            StoredArray(field, chunk_rows, None, address),
            shape[0],
        )
        if name == names.WEIGHTS:
            self._require(name, dtype.kind == "f" and not field.shape)
        self._require(name, field == STEP_FIELDS.get(name, field))
        return int(shape[0])

    def _require(self, name: str, sound: bool) -> None:
        if not sound:
            field = self._arrays[name].field
            raise DataError(
                f"{self._path}: {name!r} has shape {(self._lengths[name], *field.shape)} and type "
                f"{field.dtype}, which AMS's format does not allow. Read the datasets by name "
                f"with {names.BY_NAME}"
            )

    def _fields(self, layout: Layout, found: _Datasets) -> dict[str, Field]:
        if not layout.is_ams:
            return {name: self._arrays[name].field for name in found}
        described = {}
        for name, paths in found.items():
            parts = [self._arrays[path].field for path in paths]
            is_column = layout.by_column or name == names.PREDICATE
            for part in parts:
                self._require(part.name, not (part.dtype.hasobject or (is_column and part.shape)))
            described[name] = self._side(name, parts) if name in names.SIDES else fields.PREDICATE
        if names.WEIGHTS in self._arrays:
            described[names.WEIGHT] = fields.WEIGHT
        return described

    def _side(self, side: str, parts: list[Field]) -> Field:
        shape = parts[0].shape or (len(parts),)
        field = side_field(side, np.result_type(*{part.dtype for part in parts}), shape)
        given = self._texts(names.NAMES[side], math.prod(shape))
        units = self._texts(names.UNITS[side], math.prod(shape))
        # AMS adds columns when it resumes a file with more of them.
        if given and field.columns:
            field = field._replace(columns=given + field.columns[len(given) :], named=True)
        if any(units) and field.columns:
            field = field._replace(units=units + ("",) * (shape[0] - len(units)))
        return field

    def _texts(self, key: str, width: int) -> tuple[str, ...]:
        if key not in self.keys or names.VERSION not in self.keys:
            return ()
        texts = tuple(np.asarray(self.attribute(key), object).reshape(-1))
        if len(texts) > width or not all(isinstance(text, str) for text in texts):
            raise DataError(
                f"{self._path}: attribute {key!r} should hold {width} texts, one for each "
                f"column, not {listing(texts)}. Correct or delete it with h5py"
            )
        return texts

    def _domain(self) -> str | None:
        if names.DOMAIN not in self._members:
            return None
        what = f"{self._path}: {names.DOMAIN!r}"
        dataset = access.lookup_dataset(self.file, names.DOMAIN, self._path)
        dtype = values.plain_type(dataset.id.get_type(), what)
        if dataset.size is not None and dataset.nbytes <= _LONGEST_DOMAIN:
            stored = values.to_plain(dataset[()], dtype, what)
            if dtype == values.TEXT and stored.size == 1:
                return str(stored.item())
            if dtype.kind in "iu" and stored.ndim == 1:
                return stored.astype(np.uint8).tobytes().rstrip(b"\0").decode("utf-8", "replace")
        raise DataError(f"{what} should hold a short name as ASCII codes")

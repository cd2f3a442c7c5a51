"""Reading a file's metadata into a `FileInfo`."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import h5py
import numpy as np

from amsrecord._base.checks import Array, listing
from amsrecord._files.attributes import RootAttributes
from amsrecord._files.info import FileInfo
from amsrecord._files.seal import sealed_datasets
from amsrecord._files.trailer import read_trailer
from amsrecord._foreign import cf, contents, matlab, well
from amsrecord._foreign.axes import Axes, has_wildcard, match, sections, with_addresses
from amsrecord._hdf5 import access, chunktree, values
from amsrecord._hdf5.readable import readable
from amsrecord._hdf5.root import RootGroup
from amsrecord._hdf5.structures import (
    Damaged,
    Header,
    Superblock,
    Unsupported,
    read_headers,
)
from amsrecord._io.rawfile import Stamp
from amsrecord._schema import fields, names
from amsrecord._schema.checksums import Log
from amsrecord._schema.fields import STEP_FIELDS, Field, Meaning, Role
from amsrecord._schema.layouts import AMS_LAYOUTS, AUXILIARY, EMPTY, PLAIN, Layout
from amsrecord._schema.schema import Schema, StoredArray
from amsrecord._schema.sections import Section
from amsrecord._schema.starts import START_FIELD
from amsrecord.errors import DataError, OtherDataError, UnknownNameError

_Datasets = dict[str, tuple[str, ...]]  # of each field


class FileMetadata:
    """A file's parsed headers, root attributes and `info`, valid while `root` is open.

    `wanted` names the fields or datasets to describe, and `axes` those of another program's.
    """

    def __init__(
        self,
        root: RootGroup,
        wanted: Sequence[str] | None = None,
        stamp: Stamp | None = None,
        axes: Axes | None = None,
    ):
        self._root, self.source, self._path = root, root.source, root.raw.path
        self.headers: dict[str, Header] = {}
        self.obstacles: list[Unsupported] = []  # why some datasets have no header above
        self.attributes = RootAttributes(root)
        self._is_newer = (self.attributes.version or 0) > 1
        self._members, self._is_guess = root.members(), wanted is None
        own = self._own_members(names.GROUP, self._members)
        extras = self._own_members(names.EXTRAS, own) if self._is_newer else {}
        self._extras = {path.rpartition("/")[2]: path for path in sorted(extras)}
        self._addresses = {**self._members, **own, **extras}
        self._arrays: dict[str, StoredArray] = {}
        self._lengths: dict[str, int] = {}
        self._meanings: dict[str, Meaning] = {}
        self._plain_fields = self.attributes.plain_fields()
        self.superblock = root.superblock if isinstance(root.superblock, Superblock) else None
        self.obstacles += [root.superblock] if isinstance(root.superblock, Unsupported) else []
        self.fanout = self.superblock.fanout if self.superblock else 0
        stamp, self._axes = stamp or Stamp.of(root.raw.stat()), axes
        if axes is None and well.is_well(self.attributes.keys, self._members, wanted):
            self.info = self._with_views(stamp, well.sections(self.file, self._path, wanted))
        elif has_wildcard(wanted) or axes not in (None, Axes()):
            self.info = self._along_axes(stamp, wanted, axes or Axes())
        else:
            self.info = self._read_info(stamp, *self._layout(wanted))

    def _along_axes(self, stamp: Stamp, wanted: Sequence[str] | None, axes: Axes) -> FileInfo:
        is_recording = names.CHECKSUMS in self._addresses or not (wanted or self.is_anonymous)
        if is_recording and axes != Axes():
            raise OtherDataError(
                f"{self._path} has rows and steps of its own: open it without axes="
            )
        if wanted:
            groups = match(self.file, self._path, wanted)
        else:
            groups = {"": {name: name for name in self._arrays_at_root()}}
        paths: _Datasets = {path: (path,) for fields in groups.values() for path in fields.values()}
        info = self._read_info(stamp, PLAIN, paths)
        if axes == Axes() and "" in groups:
            return info
        shapes = {path: (info.length(path), *info.arrays[path].field.shape) for path in paths}
        return self._divided(info, sections(self._path, groups, shapes, axes))

    def _with_views(self, stamp: Stamp, found: tuple[Section, ...]) -> FileInfo:
        views = (view for section in found for view in section.views.values())
        paths: _Datasets = {view.dataset: (view.dataset,) for view in views}
        return self._divided(self._read_info(stamp, PLAIN, paths), found)

    def _divided(self, info: FileInfo, found: tuple[Section, ...]) -> FileInfo:
        stored = {k: own.field.dtype for k, own in info.arrays.items() if k not in info.encodings}
        located = with_addresses(self.file, found, stored)
        return info._replace(sections=located, ragged=False)

    @property
    def file(self) -> h5py.File:
        return self._root.file

    def index_entries(self, name: str, start: int, stop: int) -> Array:
        """Entries of the step index or of a log, as they are stored and not verified."""
        if (header := self.headers.get(name)) and header.chunk_rows and not header.gzip:
            return chunktree.read_rows(self.source, header, self.fanout, start, stop)
        with readable(self.file, name, self._path) as dataset:
            if (
                len(found := np.asarray(dataset[start:stop], self._arrays[name].field.dtype))
                < stop - start
            ):
                raise Damaged("a dataset has become shorter")
            return found

    def adopt(self, info: FileInfo) -> None:
        """Take `info` for what the file holds. Each header then shows the length that it gives."""
        self.info = info
        for name, header in self.headers.items():
            if header.shape[0] != info.length(name):
                self.headers[name] = header._replace(shape=(info.length(name), *header.shape[1:]))

    def _read_info(self, stamp: Stamp, layout: Layout, found: _Datasets) -> FileInfo:
        # The order matters while a writer is at work. A rollback that ends after the log is read
        # here will show in it later. And the companions, read last, cover the rows seen before.
        logged = self._describe([names.ROLLBACKS])[0] if names.ROLLBACKS in self._addresses else 0
        last_rollback = 0
        if logged:
            with access.passing_over_damage(self._path):  # a damaged log must not block the rows
                last_rollback = self.index_entries(names.ROLLBACKS, logged - 1, logged).item()
        has_log = names.CHECKSUMS in self._addresses and self.attributes.version
        before = read_trailer(self.source) if has_log else None
        sealed = sealed_datasets(self._members, self.attributes.seal) if has_log else []
        paths = [path for own in found.values() for path in own]
        # One read gets the lengths of the log and of the first column, which change together.
        self._describe([*dict.fromkeys([*paths, *sealed]), *[names.CHECKSUMS] * bool(has_log)])
        lengths = {self._lengths[path] for path in paths}
        companions = (names.STEPS, names.WEIGHTS, *self._extras.values(), names.STARTS)
        self._describe([name for name in companions if name in self._addresses])
        unnamed = names.PREDICATE in self._members and names.PREDICATE not in self._arrays
        if unnamed and self._ams_layouts():
            self._describe([names.PREDICATE])  # naming the datasets must not hide it
        rows = min(lengths, default=0)
        note = read_trailer(self.source) if len(lengths) > 1 or (has_log and not before) else None
        torn = bool(note and lengths == {note.low, note.high})
        ragged = len(lengths) > 1 and not torn
        stored = {name: self._lengths[path] for name, path in self._extras.items()}
        stored |= {name: rows for name, is_extra in self._plain_fields.items() if is_extra}
        file_id = self.attributes.own(names.FILE_ID, str)
        rank = self.attributes.own(names.RANK, int)
        if rank is None and file_id is None:
            rank = names.parse_file_name(self._path.name)[1]
        domain = None
        if names.DOMAIN in self._members:
            domain = self.attributes.domain(self._members[names.DOMAIN] if self.fanout else None)
        stepped, run = names.STEPS in self._arrays, self.attributes.own(names.RUN, str)
        thinned = bool(self.attributes.own(names.THINNED, int))
        keep_bits = self.attributes.own(names.KEEP_BITS, int)
        windowed = bool(self.attributes.own(names.WINDOWED, int))
        encodings = self._conventions(found)
        described = self._fields(layout, found)
        schema = Schema(layout, described, domain, stepped, run, thinned, keep_bits, windowed)
        return FileInfo(
            self._path,
            stamp,
            schema,
            self._arrays,
            rows,
            {name: length for name, length in self._lengths.items() if length != rows},
            file_id,
            rank,
            last_rollback,
            torn or (not ragged and max(stored.values(), default=0) > rows),
            ragged,
            {name: self.attributes.missing(name, length, rows) for name, length in stored.items()},
            self.superblock.root if self.superblock else 0,
            self.fanout,
            not self.superblock and self.source.read(0, 6) == matlab.SIGNATURE,
            encodings,
            self.attributes.has_users or names.LARGE_ATTRS in self._addresses,
            Log.of([*sealed, *self._extras.values()], file_id or "") if has_log else None,
            trailer.synced if (trailer := before or note) else None,
            self.attributes.tile(schema.grid),
            self.attributes.partial_steps(),
            bool(self.attributes.own(names.BY_CHUNK, int)),
        )

    def _conventions(self, found: _Datasets) -> dict[str, cf.Encoding]:
        """Read the datasets' CF attributes: keep their meanings, and return their encodings."""
        encodings = {}
        for path in (path for name in found if name != names.PREDICATE for path in found[name]):
            header, is_text = self.headers.get(path), self._arrays[path].field.dtype.hasobject
            if (header is None or header.has_attributes) and not is_text:
                dataset = access.lookup(self.file, path, self._path)
                encodings[path] = cf.encoding_of(dataset, in_netcdf=self.is_netcdf)
                self._meanings[path] = cf.meaning_of(dataset)
        return {path: encoding for path, encoding in encodings.items() if encoding}

    @property
    def is_netcdf(self) -> bool:
        return "_NCProperties" in self.attributes.keys

    @property
    def is_anonymous(self) -> bool:
        """Whether only the datasets' names suggest that AMS or amsrecord wrote the file."""
        return names.DOMAIN not in self._members and not self.attributes.version

    @property
    def unread(self) -> list[str]:
        """The members of the root that no field comes from."""
        known = {names.DOMAIN, names.GROUP}
        return [name for name in self._members if name not in self._arrays and name not in known]

    def _layout_error(self, problem: str) -> DataError:
        """The error for a file that uses AMS's dataset names for something else."""
        if self.is_anonymous and self._is_guess:
            return contents.refusal(self.file, problem)
        return DataError(f"{problem}. Read the datasets by name with {names.BY_NAME}")

    def _own_members(self, path: str, parent: Mapping[str, int | None]) -> dict[str, int | None]:
        found = self._root.members(path, parent[path]) if path in parent else {}
        return {f"{path}/{name}": address for name, address in found.items()}

    def _ams_layouts(self) -> dict[Layout, _Datasets]:
        """The AMS layouts that the file's datasets match.

        Before version 2, both sides must exist.
        """
        found = {layout: layout.find(self._members) for layout in AMS_LAYOUTS}
        needed = {names.INPUTS} if self._is_newer else set(names.SIDES)
        return {
            layout: sides
            for layout, sides in found.items()
            if needed <= sides.keys() or (layout.by_column and sides)
        }

    def _layout(self, wanted: Sequence[str] | None) -> tuple[Layout, _Datasets]:
        layouts = self._ams_layouts()
        # A `weight` at the root is the user's, unless the file has ours as well.
        is_users = names.WEIGHT in self._members and names.WEIGHTS not in self._addresses
        ours = set(names.FIELDS) - {names.WEIGHT if is_users else ""}
        others = [name for name in wanted or () if name not in ours]
        # Any other name may be an extra, of this file or of one that is read with it.
        by_path = [name for name in others if "/" in name or name in self._members]
        if layouts and set(by_path) <= self._extras.keys():
            (layout, found), *rivals = layouts.items()
            for rival, datasets in rivals:
                if all(self._is_field(paths[0]) for paths in datasets.values()):
                    raise self._two_layouts({layout: found, rival: datasets})
            for side in {names.INPUTS, *found} if self._is_newer else names.SIDES:
                for name in found.get(side) or names.columns(side, 1):
                    if name not in self._members:
                        held = listing(self._members)
                        raise self._layout_error(
                            f"{self._path} lacks the column {name!r}; it holds {held}"
                        )
            if self.is_anonymous and not layout.by_column:
                self._require_arrays([paths[0] for paths in found.values()])
            if names.PREDICATE in self._members:
                found[names.PREDICATE] = (names.PREDICATE,)
            return layout, found
        unknown = [name for name in wanted or () if "/" not in name and name not in self._members]
        if layouts and (sides := [name for name in unknown if name in names.SIDES]):
            paths = [path for side in sides for path in next(iter(layouts.values())).get(side, ())]
            raise UnknownNameError(
                f"{self._path}: {listing(by_path)} can be read only beside other datasets. In "
                f"the place of {listing(sides)}, name theirs: {listing(paths)}"
            )
        if unknown and layouts:
            raise unknown_fields(self._path, unknown, names.SIDES)
        if not self._members.keys() - {names.DOMAIN, names.GROUP}:
            return AUXILIARY if names.GROUP in self._members else EMPTY, {}
        return PLAIN, {
            name: (name,) for name in wanted or self._plain_fields or self._arrays_at_root()
        }

    def _require_arrays(self, paths: list[str]) -> None:
        for name, header in zip(paths, self._read_headers(paths)):
            if not (isinstance(header, Header) or self._is_array_of_values(name)):
                raise self._layout_error(f"{self._path}: {name!r} is no array of numbers")

    def _is_array_of_values(self, name: str) -> bool:
        if self._is_field(name):
            with contextlib.suppress(DataError):
                return bool(values.plain_type(self.file[name].id.get_type(), name).kind)
        return False

    def _arrays_at_root(self) -> list[str]:
        try:
            found = [name for name in self._members if self._is_field(name)]
            for name in found:
                values.plain_type(self.file[name].id.get_type(), f"{self._path}: {name!r}")
        except DataError as error:
            raise contents.refusal(self.file, str(error)) from None
        if self._axes:  # an array with too few axes, such as one of coordinates, has no rows
            found = [name for name in found if self._axes.of_array(self.file[name].ndim)]
        if self.is_netcdf and not (self._axes and (self._axes.last or "run" in self._axes)):
            found = cf.along_time({name: self.file[name] for name in found}) or found
        if not found:
            problem = f"{self._path} has no arrays at its root, only {listing(self._members)}"
            raise contents.refusal(self.file, problem)
        return found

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
        return name != names.DOMAIN and contents.is_field(
            access.lookup(self.file, name, self._path)
        )

    def _read_headers(self, paths: list[str]) -> list[Header | Unsupported]:
        addresses = [self._addresses.get(path) if self.fanout else None for path in paths]
        found = iter(read_headers(self.source, list(filter(None, addresses))))
        return [
            next(found) if address else Unsupported(f"{path!r} is a link")
            for path, address in zip(paths, addresses)
        ]

    def _describe(self, paths: list[str]) -> list[int]:
        """Record the type, shape and storage of these datasets, and return their lengths."""
        for name, header in zip(paths, self._read_headers(paths)):
            if isinstance(header, Header):
                self.headers[name], shape = header, header.shape
                field = Field(name, header.dtype, shape[1:])
                array = StoredArray(field, header.chunk_rows, header.gzip, header.address)
            else:
                if isinstance(header, Damaged):  # HDF5 can crash on such a header
                    raise header
                self.obstacles.append(header)
                dataset = access.lookup_dataset(self.file, name, self._path)
                dtype = values.plain_type(dataset.id.get_type(), f"{self._path}: {name!r}")
                if not (shape := dataset.shape):
                    raise DataError(f"{self._path}: {name!r} is a scalar, so it has no rows")
                array = StoredArray(field := Field(name, dtype, shape[1:]))
            self._arrays[name], self._lengths[name] = array, int(shape[0])
            if name == names.WEIGHTS:
                self._require(name, field.dtype.kind == "f" and not field.shape)
            elif name in STEP_FIELDS:
                self._require(name, field == STEP_FIELDS[name])
            elif name == names.STARTS:
                self._require(name, field == START_FIELD)
        return [self._lengths[name] for name in paths]

    def _require(self, name: str, sound: bool) -> None:
        if not sound:
            field = self._arrays[name].field
            raise self._layout_error(
                f"{self._path}: {name!r} has shape {(self._lengths[name], *field.shape)} and type "
                f"{field.dtype}, which AMS's format does not allow"
            )

    def _fields(self, layout: Layout, found: _Datasets) -> dict[str, Field]:
        if not layout.is_ams:
            return {name: self._plain_field(name) for name in found}
        described = {}
        for name, paths in found.items():
            parts = [self._arrays[path].field for path in paths]
            is_column = layout.by_column or name == names.PREDICATE
            for part in parts:
                if part.dtype.hasobject or (is_column and part.shape):
                    self._require(part.name, False)
            described[name] = fields.PREDICATE
            if name in names.SIDES:
                dtype = np.result_type(*{part.dtype for part in parts})
                side = self.attributes.side(name, dtype, parts[0].shape or (len(parts),))
                said = [self._meanings.get(path, Meaning()) for path in paths if self._meanings]
                if said and not layout.by_column:
                    side = side._replace(meaning=said[0])
                elif any(own.unit for own in said) and not side.units:
                    side = side._replace(units=tuple(own.unit for own in said))
                described[name] = side
        if names.WEIGHTS in self._arrays:
            described[names.WEIGHT] = fields.WEIGHT
        for name, path in self._extras.items():
            field = self._arrays[path].field
            self._require(path, not field.dtype.hasobject and name not in names.FIELDS)
            described[name] = field._replace(name=name, role=Role.EXTRA)
        return described

    def _plain_field(self, name: str) -> Field:
        field, header = self._arrays[name].field, self.headers.get(name)
        if (header is None or header.has_attributes) and (
            problem := contents.why_no_field(access.lookup(self.file, name, self._path))
        ):
            hidden = f"_nc4_non_coord_{name}"
            raise DataError(
                f"{self._path}: {name!r} is {problem}: "
                + (f"the variable is {hidden!r}" if hidden in self._members else "leave it out")
            )
        # `convert` leaves a sample's weights at the root of a Caffe file.
        weights = self.attributes.own(names.WEIGHTS_NAME, str) or names.WEIGHT
        roles = {weights: Role.WEIGHT} if self.attributes.version else {}
        roles[names.PREDICATE] = Role.PREDICATE
        is_number = not (field.shape or field.dtype.hasobject)
        role = roles.get(name, Role.FEATURE) if is_number else Role.FEATURE
        role = Role.EXTRA if self._plain_fields.get(name) else role
        is_new = names.SECTIONS_CRC in self.attributes.keys  # saved statistics know no other grids
        grid = self.attributes.own(names.GRID, np.ndarray) if is_new else None
        if grid is not None and field.shape[-len(grid) :] == tuple(grid):
            field = field._replace(grid_axes=len(grid))
        return field._replace(role=role, meaning=self._meanings.get(name, Meaning()))


def unknown_fields(path: Path, unknown: list[str], known: Iterable[str]) -> UnknownNameError:
    return UnknownNameError(
        f"{path} has no field {listing(unknown)}. Its fields are {listing(known)}; "
        "pick columns by name with select(columns=...)"
    )

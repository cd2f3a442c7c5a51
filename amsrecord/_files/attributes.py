"""The root attributes that describe a file's rows: domain, names, units, shapes, grid and run."""

import contextlib
import functools
import json
import math
import operator
import urllib.parse
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

import h5py
import numpy as np

from amsrecord._base.checks import Array, DType, listing
from amsrecord._base.ranges import Ranges, merge
from amsrecord._files.seal import ADVICE, changed_attributes
from amsrecord._hdf5 import access, values
from amsrecord._hdf5.remembered import remembered
from amsrecord._hdf5.root import RootGroup
from amsrecord._hdf5.structures import ByteSource, Unsupported, read_exactly, read_header
from amsrecord._io.rawfile import RawFile
from amsrecord._schema import names
from amsrecord._schema.fields import Field, Shape, side_field
from amsrecord._schema.schema import Schema
from amsrecord._schema.tiles import Tile
from amsrecord.errors import DataError, FileError

_LONGEST_DOMAIN = 2**16


def write_attributes(root: h5py.Group, schema: Schema, attrs: Mapping[str, Any]) -> str | None:
    """Write the schema's root attributes and `attrs`. Returns the file id, if it is a new one."""
    if schema.domain_name is not None and names.DOMAIN not in root:
        codes = np.frombuffer(schema.domain_name.encode("ascii"), np.int8)
        # `create_dataset` would take a twentieth of the whole start of a recording.
        plain = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        plain.set_obj_track_times(False)
        space, kind = h5py.h5s.create_simple(codes.shape), h5py.h5t.STD_I8LE
        h5py.h5d.create(root.id, names.DOMAIN.encode(), kind, space, plain).write(
            space, space, codes
        )
    stored = root.attrs
    attributes, version = dict(attrs), stored[names.VERSION] if names.VERSION in stored else 0  # noqa: SIM401
    if version < schema.version:
        attributes[names.VERSION] = np.int32(schema.version)
    if not version:
        attributes[names.FILE_ID] = new_identity()
    shapes = {name: shape for side in schema.sides for name, shape in side.shapes.items()}
    texts: dict[str, Any] = {names.RUN: schema.run, names.SHAPES: shapes and json.dumps(shapes)}
    for side in schema.sides:
        texts[names.NAMES[side.name]] = side.columns * side.named
        texts[names.UNITS[side.name]] = side.units
    attributes.update({key: values.storable(text, key) for key, text in texts.items() if text})
    if schema.grid:
        attributes[names.GRID] = np.array(schema.grid, np.int64)
    if schema.keep_bits:
        attributes[names.KEEP_BITS] = np.int32(schema.keep_bits)
    if schema.thinned:
        attributes[names.THINNED] = np.int32(1)
    if schema.windowed:
        attributes[names.WINDOWED] = np.int32(1)
    for key, value in attributes.items():
        # netCDF, and so xarray, cannot open a file that has an attribute with several axes.
        if not names.is_users(key) or (
            np.ndim(value) < 2 and values.fits_attribute(np.asarray(value))
        ):
            stored[key] = value
        else:
            root.create_dataset(names.large_attr(key), data=value, track_times=False)
    return None if version else attributes[names.FILE_ID].decode()


def new_identity() -> np.bytes_:
    return np.bytes_(uuid.uuid4().hex)


def missing_marks(missing: Mapping[str, Ranges]) -> dict[str, Array]:
    """The root attributes that tell which rows lack each extra."""
    return {names.MISSING + k: np.array(rows, np.int64).ravel() for k, rows in missing.items()}


def partial_step_marks(ranges: Iterable[tuple[int, int, int]]) -> dict[str, Array]:
    """The root attribute for `FileInfo.partial_steps`. Too many ranges become one."""
    marks = np.array([*ranges], np.int64).reshape(-1, 3)
    if not values.fits_attribute(marks):
        marks = np.array([marks[:, 0].max(), marks[:, 1].min(), marks[:, 2].max()])
    return {names.PARTIAL_STEPS: marks.ravel()} if len(marks) else {}


class RootAttributes:
    """Reads a file's root attributes.

    Our reserved keys count only in a file with a format version: elsewhere they may mean anything.
    """

    def __init__(self, root: RootGroup):
        self._root, self._path, self.keys = root, root.raw.path, root.attribute_keys()
        self._values: dict[str, Any] = {}
        self.version = self.attribute(names.VERSION)
        known = type(self.version) is int and 1 <= self.version <= names.FORMAT_VERSION
        if self.version is not None and not known:
            raise DataError(
                f"{self._path} has amsrecord format version {self.version}, and this release reads "
                f"up to version {names.FORMAT_VERSION}: upgrade amsrecord"
            )

    def attribute(self, key: str) -> Any:
        if key in self.keys and key not in self._values:
            self._values[key] = self._root.attribute(key)
        return self._values.get(key)

    @functools.cached_property
    def seal(self) -> Array | None:
        """The checksums of the metadata, or None if there are none that could be valid."""
        seal = self.attribute(names.SEAL)
        is_array = isinstance(seal, np.ndarray) and seal.dtype == np.uint32 and seal.ndim == 1
        return seal if is_array and len(seal) > 2 and len(seal) % 2 else None

    @property
    def has_users(self) -> bool:
        """Whether the user has set attributes, or the seal says that there were some."""
        seal = self.seal
        return any(map(names.is_users, self.keys)) or (seal is not None and len(seal) > 3)

    def own(self, key: str, kind: type) -> Any:
        value = self.attribute(key) if self.version else None
        return value if type(value) is kind else None

    def large(self) -> dict[str, Array]:
        """The user's attributes that are stored as datasets."""
        found = {}
        if self.version and names.LARGE_ATTRS in (file := self._root.file):
            for name in self._root.members(names.LARGE_ATTRS):
                dataset = access.lookup_dataset(file, f"{names.LARGE_ATTRS}/{name}", self._path)
                key = urllib.parse.unquote(name)
                found[key] = values.read_dataset(dataset, f"{self._path}: attribute {key!r}")
        return found

    def users(self, *, verify: bool) -> dict[str, Array | None]:
        """The user's attributes, with None for those of an unsupported type."""
        attrs = self._root.file.attrs
        found: dict[str, Array | None] = dict.fromkeys(filter(names.is_users, attrs))
        for key in found:
            with contextlib.suppress(DataError):
                dtype = values.plain_type(attrs.get_id(key).get_type(), key)
                found[key] = np.asarray(self.attribute(key), dtype)
        found |= self.large()
        seal = self.seal if verify else None
        for changed in () if seal is None else changed_attributes(seal, found):
            what = "one of them is missing" if changed is None else f"{changed!r} has changed"
            raise FileError(
                f"{self._path} is damaged in the attributes of all its rows: {what}. {ADVICE}"
            )
        return found

    def side(self, side: str, dtype: DType, shape: Shape) -> Field:
        grid = self.own(names.GRID, np.ndarray)
        if grid is not None and grid.tolist() != list(shape[1:]):
            raise self._faulty(names.GRID, f"the last axes of the {side}, {shape[1:]}")
        field = side_field(side, dtype, shape, gridded=grid is not None)
        width = len(field.columns) or math.prod(shape)
        given, units = (self._texts(keys[side], width) for keys in (names.NAMES, names.UNITS))
        # AMS adds columns when it resumes a file with more of them.
        if given and field.columns:
            field = field._replace(columns=given + field.columns[len(given) :], named=True)
        if any(units) and field.columns:
            field = field._replace(units=units + ("",) * (width - len(units)))
        return field.with_shapes(self._shapes()) if names.SHAPES in self.keys else field

    def tile(self, shape: Shape) -> Tile | None:
        """Where a grid of this shape lies in the whole one, if it is a tile."""
        if not shape or (stored := self.own(names.TILE, np.ndarray)) is None:
            return None
        if stored.dtype.kind == "i" and stored.shape == (2 * len(shape),):
            grid, start = map(tuple, stored.reshape(2, -1).tolist())
            stop = tuple(map(operator.add, start, shape))
            if min(start) >= 0 and all(map(operator.le, stop, grid)):
                return Tile(grid, start, stop)
        raise self._faulty(names.TILE, f"the whole grid, and the start of a tile of {shape} in it")

    def partial_steps(self) -> tuple[tuple[int, int, int], ...]:
        if (stored := self.own(names.PARTIAL_STEPS, np.ndarray)) is None:
            return ()
        if stored.dtype.kind != "i" or stored.size % 3:
            raise self._faulty(
                names.PARTIAL_STEPS, "a time, a first and an end step for each range"
            )
        return tuple(map(tuple, stored.reshape(-1, 3).tolist()))

    def _texts(self, key: str, width: int) -> tuple[str, ...]:
        if key not in self.keys or not self.version:
            return ()
        texts = tuple(np.asarray(self.attribute(key), object).reshape(-1))
        if len(texts) > width or not all(isinstance(text, str) for text in texts):
            raise self._faulty(key, f"{width} texts, one for each column, not {listing(texts)}")
        return texts

    def _shapes(self) -> dict[str, Shape]:
        with contextlib.suppress(ValueError, TypeError, AttributeError):
            stored = json.loads(self.attribute(names.SHAPES)).items()
            if all(type(size) is int and size > 0 for _, shape in stored for size in shape):
                return {name: tuple(shape) for name, shape in stored}
        raise self._faulty(names.SHAPES, 'JSON such as {"stress": [3, 3]}')

    def plain_fields(self) -> dict[str, bool]:
        """The datasets that a conversion lists as its fields, and whether each is an extra."""
        with contextlib.suppress(ValueError, AttributeError):
            stored = json.loads(self.own(names.PLAIN_FIELDS, str) or "{}")
            return {name: bool(is_extra) for name, is_extra in stored.items()}
        raise self._faulty(names.PLAIN_FIELDS, 'JSON such as {"u": false, "time": true}')

    def missing(self, extra: str, stored: int, rows: int) -> Ranges:
        """The ranges of rows that lack an extra whose dataset has the length `stored`."""
        key = names.MISSING + extra
        marked = np.asarray(self.attribute(key) if key in self.keys else np.empty((0, 2), int))
        if marked.dtype.kind != "i" or marked.size % 2 or marked.shape[1:] not in ((), (2,)):
            raise self._faulty(key, "pairs of row numbers")
        pairs = [*np.clip(marked, 0, rows).reshape(-1, 2).tolist(), (stored, rows)]
        return merge((start, stop) for start, stop in pairs if start < stop)

    def _faulty(self, key: str, wanted: str) -> DataError:
        then = ", and then open the file with verify=False" * (names.SEAL in self.keys)
        return DataError(
            f"{self._path}: attribute {key!r} should hold {wanted}. Restore the file. Or correct "
            f"or delete the attribute with h5py{then}"
        )

    def domain(self, address: int | None) -> str:
        """Read the domain name. `address` is its dataset's, if our parser may read that."""
        with contextlib.suppress(Unsupported):
            if address and (codes := _read_codes(self._root.source, address)) is not None:
                return _domain_of(codes)
        what = f"{self._path}: {names.DOMAIN!r}"
        dataset = access.lookup_dataset(self._root.file, names.DOMAIN, self._path)
        dtype = values.plain_type(dataset.id.get_type(), what)
        if dataset.size is not None and dataset.nbytes <= _LONGEST_DOMAIN:
            stored = values.to_plain(dataset[()], dtype, what)
            if dtype == values.TEXT and stored.size == 1:
                return str(stored.item())
            if dtype.kind in "iu" and stored.ndim == 1:
                return _domain_of(stored.astype(np.uint8).tobytes())
        raise DataError(f"{what} should hold a short name as ASCII codes")


def read_domain(raw: RawFile, file: h5py.File) -> str | None:
    return RootAttributes(RootGroup(raw, file)).domain(None) if names.DOMAIN in file else None


@remembered
def _read_codes(source: ByteSource, address: int) -> bytes | None:
    """The values of a short, contiguous dataset of bytes. None for any other."""
    header = read_header(source, address)
    is_short = len(header.shape) == 1 and header.shape[0] <= _LONGEST_DOMAIN
    if is_short and header.dtype.name in ("int8", "uint8") and not header.chunk_rows:
        return read_exactly(source, header.root, header.shape[0])
    return None


def _domain_of(codes: bytes) -> str:
    return codes.rstrip(b"\0").decode("utf-8", "replace")

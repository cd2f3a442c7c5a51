"""`ArrayFile`: checked reads and writes of any HDF5 file."""

import contextlib
import math
import os
import posixpath
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

import h5py
import numpy as np
from numpy.typing import DTypeLike

from amsrecord._arrayfile import records, slices
from amsrecord._base import checks
from amsrecord._base.checks import Array, DType, listing
from amsrecord._base.memory import check_fits
from amsrecord._foreign.other_formats import naming_other_formats
from amsrecord._hdf5 import access, values
from amsrecord._hdf5.editor import Editor, edit_once
from amsrecord._hdf5.readable import mapped_rows, readable
from amsrecord._io.drafts import Draft, lock_if_present
from amsrecord._io.locks import WriterFile
from amsrecord._io.rawfile import RawFile
from amsrecord.errors import ArgumentError, ArgumentTypeError, DataError, MissingNameError

T = TypeVar("T")

_DIMENSION_LINKS = ("DIMENSION_LIST", "REFERENCE_LIST")  # HDF5's own, and so netCDF-4's


class ArrayFile:
    """Arrays, text and attributes in an HDF5 file, with checks on everything that is loaded.

    Modes: "r" reads and takes no lock; "a" also writes, creating the file if need be; "x" creates
    it; "w" replaces it, unless another writer has it. Each write is in the file when it returns.
    """

    def __init__(self, path: checks.PathLike, mode: Literal["r", "a", "x", "w"] = "r"):
        checks.choice("mode", mode, ("r", "a", "x", "w"))
        self._path = checks.path("path", path)
        self._handles = contextlib.ExitStack()
        self._file: h5py.File | None = None
        self._pid = os.getpid()
        raw = None if mode == "r" else _open_to_write(self._path, mode)
        self._editor = None if raw is None else Editor(raw)
        self._finalizer = weakref.finalize(self, _close, self._handles, self._editor, raw)
        try:
            with self._reading():
                pass
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Release the file. The end of a `with` block does that too."""
        self._finalizer()

    def __enter__(self) -> "ArrayFile":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<ArrayFile {str(self._path)!r}{'' if self._finalizer.alive else ', closed'}>"

    def __contains__(self, name: str) -> bool:
        with self._reading() as file:
            return self._find(file, name) is not None

    def names(self, group: str = "/") -> list[str]:
        """The sorted names of a group's members."""
        with self._reading() as file:
            found = access.lookup(file, _name(group), self._path)
            if not isinstance(found, h5py.Group):
                raise DataError(f"{self._what(group)} is not a group")
            return sorted(access.members(found))

    def shape(self, name: str) -> tuple[int, ...]:
        """A dataset's shape, without reading it."""
        with self._reading() as file:
            return _shape(access.lookup_dataset(file, _name(name), self._path))

    def dtype(self, name: str) -> DType:
        """The NumPy type that `read` returns for a dataset: native, and `object` for text."""
        with self._reading() as file:
            dataset = access.lookup_dataset(file, _name(name), self._path)
            return values.plain_type(dataset.id.get_type(), self._what(name))

    def read(
        self,
        name: str,
        *,
        dtype: DTypeLike | None = None,
        ndim: int | tuple[int, int] | None = None,
        shape: Sequence[int | None] | None = None,
        offset: Sequence[int] | int | None = None,
        count: Sequence[int] | int | None = None,
        out: Array | None = None,
    ) -> Any:
        """Read a dataset as an array in native byte order. A single text is a `str`.

        Args:
            dtype: Convert to this; an error if a value would overflow or lose its fraction.
            ndim: The dataset must have this many axes, or (low, high).
            shape: The dataset must have this shape; None stands for any length.
            offset: Read a block that starts here, with one number for each axis.
            count: The size of that block.
            out: Read into this array, and return it.
        """
        what = self._what(name)
        with self._reading() as file, readable(file, _name(name), self._path) as dataset:
            stored = values.plain_type(dataset.id.get_type(), what)
            wanted = slices.result_type(stored, dtype, out)
            slices.check_shape(_shape(dataset), ndim, shape, what)
            if dataset.is_virtual and sum(b - a for a, b in mapped_rows(dataset)) < len(dataset):
                raise DataError(
                    f"{what} is virtual, and parts of it have no source. To read them as the fill "
                    "value, use h5py"
                )
            window, sizes = slices.locate(_shape(dataset), offset, count, out, what)
            item_bytes = max(dataset.id.get_type().get_size(), wanted.itemsize)
            check_fits(math.prod(sizes) * item_bytes, f"reading {what}")
            if not math.prod(sizes):
                found = np.empty(sizes, stored)
            elif out is not None and out.flags.c_contiguous and _same_number(out, dataset):
                dataset.read_direct(out, window)
                return out
            else:
                found = values.to_plain(dataset[window], stored, what)
            is_one_text = stored == values.TEXT and dataset.shape in (None, (), (1,))
        found = values.cast(found, wanted, what)
        if out is not None:
            out[...] = found
            return out
        return "".join(found.flat) if is_one_text else found

    def read_str(self, name: str) -> str:
        """Read a dataset that holds one string, of fixed or variable length."""
        if self.dtype(name) != values.TEXT or math.prod(self.shape(name)) > 1:
            raise self._not_one("text", name)
        return "".join(np.asarray(self.read(name), object).flat)

    def read_int(self, name: str) -> int:
        """Read a dataset that holds one integer, of any width."""
        if self.dtype(name).kind not in "biu" or math.prod(self.shape(name)) != 1:
            raise self._not_one("integer", name)
        return int(self.read(name).item())

    def write(
        self,
        name: str,
        value: Any,
        *,
        overwrite: bool = False,
        compression: Literal["gzip"] | None = None,
    ) -> None:
        """Write an array, a number or text. Parent groups are made."""
        checks.choice("compression", compression, (None, "gzip"))
        data = values.storable(value, self._what(name))
        if type(value) is int:  # as Caffe writes one
            data = data.reshape(1).astype(np.int32 if -(2**31) <= value < 2**31 else data.dtype)
        if not (data.ndim and data.size):
            compression = None
        parent, leaf = posixpath.split(_name(name).rstrip("/"))

        def change(file: h5py.File) -> None:
            present = self._find(file, name)
            if isinstance(present, h5py.Group):
                raise ArgumentError(f"{self._what(name)} is a group: choose another name")
            if present is not None and not overwrite:
                raise ArgumentError(f"{self._what(name)} exists: pass overwrite=True to replace it")
            group = self._require_group(file, parent)
            if present is not None:
                del group[leaf]
            if isinstance(value, str):
                _write_caffe_string(group, leaf, value)
            else:
                shuffle = compression is not None
                group.create_dataset(leaf, data=data, compression=compression, shuffle=shuffle)

        self._edit(change)

    def create_group(self, path: str) -> None:
        """Make a group and its parents, unless they exist."""
        self._edit(lambda file: self._require_group(file, _name(path)))

    def attrs(self, name: str) -> dict[str, Any]:
        """All attributes of a dataset or group ("/" is the root), but for links to dimensions."""
        keys = [key for key in self._keys(name) if key not in _DIMENSION_LINKS]
        return {key: self.get_attr(name, key) for key in keys}

    def get_attr(self, name: str, key: str) -> Any:
        """Read an attribute: a scalar as a Python value, anything else as an array."""
        with self._reading() as file:
            owner = access.lookup(file, _name(name), self._path)
            if _name(key) not in owner.attrs:
                raise MissingNameError(
                    f"{self._what(name)} has no attribute {key!r}; it has {listing(owner.attrs)}"
                )
            return values.read_attribute(owner.id, key, f"{self._what(name)}, attribute {key!r},")

    def set_attr(self, name: str, key: str, value: Any) -> None:
        """Set or replace an attribute of an existing dataset or group."""
        given = {_name(key): _attribute(value, key)}
        self._edit(lambda file: _set(access.lookup(file, _name(name), self._path), given))

    def set_record(self, name: str, instance: Any) -> None:
        """Store a dataclass's fields as attributes of `name`, a new group if it is missing."""
        given = {
            key: None if value is None else _attribute(value, key)
            for key, value in records.record_values(instance).items()
        }

        def change(file: h5py.File) -> None:
            owner = self._find(file, name)
            _set(self._require_group(file, name) if owner is None else owner, given)

        self._edit(change)

    def get_record(self, name: str, cls: type[T]) -> T:
        """Build a dataclass from attributes, checked against its annotations."""
        keys = self._keys(name)
        return records.build_record(
            cls, keys, lambda key: self.get_attr(name, key), self._what(name)
        )

    def _keys(self, name: str) -> list[str]:
        with self._reading() as file:
            return list(access.lookup(file, _name(name), self._path).attrs)

    def _what(self, name: str) -> str:
        return f"{self._path}: {name!r}"

    def _not_one(self, kind: str, name: str) -> DataError:
        found = "text" if self.dtype(name) == values.TEXT else self.dtype(name)
        return DataError(
            f"{self._what(name)} is {found} of shape {self.shape(name)}, not one {kind}: use read()"
        )

    def _find(self, file: h5py.File, name: str) -> Any:
        try:
            return access.lookup(file, _name(name), self._path)
        except MissingNameError:
            return None

    def _require_group(self, file: h5py.File, path: str) -> h5py.Group:
        group, place = file["/"], ""
        for part in filter(None, path.split("/")):
            place += f"/{part}"
            found = self._find(file, place)
            group = group.create_group(part) if found is None else found
            if not isinstance(group, h5py.Group):
                raise ArgumentError(f"{self._what(place)} is a dataset, so it cannot be a group")
        return group

    def _check_open(self) -> None:
        if not self._finalizer.alive:
            raise ArgumentError(f"{self._path} is closed: open it again")

    @contextlib.contextmanager
    def _reading(self) -> Iterator[h5py.File]:
        self._check_open()
        with naming_other_formats(self._path), access.translating(self._path):
            # A forked child shares the position of the parent's descriptor.
            if self._file is None or self._pid != os.getpid():
                self._handles.close()
                raw = self._handles.enter_context(RawFile(self._path))
                self._file = self._handles.enter_context(access.open_to_read(raw))
                self._pid = os.getpid()
            yield self._file

    def _edit(self, change: Callable[[h5py.File], object]) -> None:
        self._check_open()
        if self._editor is None:
            raise ArgumentError(f"{self._path} is open read-only: open it with mode='a' to write")
        self._file = None
        with access.translating(self._path):
            self._editor.edit(change)


def _close(handles: contextlib.ExitStack, editor: Editor | None, raw: RawFile | None) -> None:
    handles.close()
    if editor is not None and raw is not None:
        editor.close()
        raw.close()


def _open_to_write(path: Path, mode: str) -> WriterFile:
    present = None if mode == "x" else lock_if_present(path)
    if mode == "a" and present is not None and present.size():
        return present
    with present or contextlib.nullcontext(), Draft(path) as draft:
        edit_once(draft.file)
        draft.publish(replace=present is not None, sync=False)
    return draft.file


def _name(name: Any) -> str:
    if not isinstance(name, str):
        raise ArgumentTypeError(f"a name must be a str, not {name!r}")
    if not name or "\0" in name:
        raise ArgumentError(f"a name must not be empty or hold a NUL character: {name!r}")
    return name


def _shape(dataset: h5py.Dataset) -> tuple[int, ...]:
    return (0,) if dataset.shape is None else tuple(dataset.shape)


def _same_number(out: Array, dataset: h5py.Dataset) -> bool:
    return bool(out.dtype.kind in "iuf" and out.dtype == dataset.dtype)


def _attribute(value: Any, key: str) -> Array:
    values.check_key(key, "the key of an attribute")
    return values.storable_attribute(value, f"attribute {key!r}", "write it as a dataset")


def _set(owner: Any, given: Mapping[str, Array | None]) -> None:
    for key, data in given.items():
        if data is not None:
            owner.attrs[key] = data
        elif key in owner.attrs:
            del owner.attrs[key]


def _write_caffe_string(group: h5py.Group, name: str, text: str) -> None:
    """Write text as Caffe does: a scalar, fixed-length, NUL-terminated string."""
    data = np.array(text.encode() + b"\0")
    kind = h5py.h5t.C_S1.copy()
    kind.set_size(data.itemsize)
    kind.set_cset(h5py.h5t.CSET_ASCII if text.isascii() else h5py.h5t.CSET_UTF8)
    dataset = h5py.h5d.create(group.id, name.encode(), kind, h5py.h5s.create(h5py.h5s.SCALAR))
    dataset.write(h5py.h5s.ALL, h5py.h5s.ALL, data, mtype=kind)

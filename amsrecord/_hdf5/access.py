"""Opening and traversing untrusted HDF5 files with h5py."""

import contextlib
import errno
import os
import posixpath
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from amsrecord._base.checks import listing
from amsrecord._hdf5 import heaps
from amsrecord._hdf5.groups import by_name
from amsrecord._hdf5.structures import SIGNATURE, ByteSource, Unsupported
from amsrecord._io.rawfile import PAGE, RawFile
from amsrecord.errors import (
    DataError,
    Error,
    FileError,
    MissingNameError,
    file_error,
    is_damage,
    is_interruption,
)

_MOST_SOFT_LINKS = 16  # HDF5's own limit
_H5PY_ERRORS = (Unsupported, OSError, RuntimeError, LookupError, ValueError, OverflowError)


def is_hdf5(raw: RawFile) -> bool:
    """Whether the HDF5 signature is at byte 0, or after a user block of 512, 1024, ... bytes."""
    address = 0
    while found := raw.read(address, len(SIGNATURE)):
        if found == SIGNATURE:
            return True
        address = max(512, 2 * address)
    return False


def translated(error: Exception, path: Path) -> BaseException:
    """Convert any of h5py's errors on a bad file to one that names it.

    Others are returned as is.
    """
    cause: BaseException = error
    while isinstance(cause, SystemError) and cause.__cause__:
        cause = cause.__cause__  # h5py wraps an interrupt in one of its callbacks like this
    is_of_a_file = isinstance(error, _H5PY_ERRORS) and not isinstance(error, Error)
    if not is_of_a_file or is_interruption(error):
        return cause
    # EINVAL comes from a seek to a corrupt address, and so means damage.
    if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
        return file_error(error, "read", path)
    damage = FileError(f"{path} is damaged or is not an HDF5 file: {error}")
    damage.__cause__ = error
    return damage


@contextlib.contextmanager
def translating(path: Path) -> Iterator[None]:
    """Raise what h5py raises within the block as an error that names the file."""
    try:
        yield
    except Exception as error:
        if (own := translated(error, path)) is error:
            raise
        raise own from own.__cause__


@contextlib.contextmanager
def passing_over_damage(path: Path) -> Iterator[None]:
    try:
        with translating(path):
            yield
    except FileError as error:
        if not is_damage(error):
            raise


class _Stream:
    """A file as h5py reads it. HDF5 gets a global heap only once that has been checked."""

    def __init__(self, raw: RawFile, cache: ByteSource | None):
        self._raw, self._cache, self._position = raw, cache, 0
        self.read = raw.read  # h5py takes only what has this for a file, but never calls it

    def _size(self) -> int:
        """A cached file does not change, and a call here would hold up all threads' h5py."""
        return self._raw.status.st_size if self._cache else self._raw.size()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> None:
        self._position = offset + (self._size() if whence == os.SEEK_END else 0)

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> None:
        view, address = memoryview(buffer).cast("B"), self._position
        if address >= 2**62:
            count = 0
        elif self._cache and len(view) <= PAGE:
            data = self._cache.read(address, len(view))
            view[: (count := len(data))] = data
        else:
            count = self._raw.read_into(address, view)
        view[count:] = bytes(len(view) - count)  # as HDF5's own driver does past the end
        if view[: len(heaps.SIGNATURE)] == heaps.SIGNATURE:
            heaps.check_heap(self._cache or self._raw, address, self._size())


def open_to_read(raw: RawFile, cache: ByteSource | None = None) -> h5py.File:
    """Open a file read-only with h5py, through our own descriptor. Small reads go to `cache`.

    That takes no lock, so no writer is ever blocked. And HDF5 shares nothing with other handles
    on the file in this process, which would clash over settings and serve stale lengths.
    """
    return h5py.File(_Stream(raw, cache), "r", rdcc_nbytes=0)


@contextlib.contextmanager
def reading(raw: RawFile) -> Iterator[h5py.File]:
    with translating(raw.path), open_to_read(raw) as file:
        yield file


def members(group: h5py.Group) -> dict[str, int | None]:
    """Each name in a group, with the object's address if the link is a hard one."""
    found: dict[bytes, int | None] = {}

    def visit(name: bytes, link: Any) -> None:
        found[name] = link.u if link.type == h5py.h5l.TYPE_HARD else None

    # In any other order HDF5 first builds a table, and 1.14.2 frees invalid pointers if a read
    # fails meanwhile.
    group.id.links.iterate(visit, info=True, order=h5py.h5.ITER_NATIVE)
    return by_name(found)


def lookup(file: h5py.File, name: str, path: Path) -> Any:
    """The object at `name`, following soft links but never one that leaves the file."""
    node, place, hops = file, "/", 0
    pending = name.split("/")
    while pending:
        part = pending.pop(0)
        if part in ("", "."):
            continue
        if not isinstance(node, h5py.Group):
            raise MissingNameError(f"{path} has no {name!r}: {place!r} is not a group")
        key = part.encode("utf-8", "surrogateescape")
        if not node.id.links.exists(key):
            raise MissingNameError(
                f"{path} has no {name!r}; group {place!r} holds {listing(members(node), 40)}"
            )
        kind = node.id.links.get_info(key).type
        if kind == h5py.h5l.TYPE_HARD:
            node, place = node[key], posixpath.join(place, part)
        elif kind == h5py.h5l.TYPE_SOFT:
            hops += 1
            if hops > _MOST_SOFT_LINKS:
                raise DataError(f"{path}: {name!r} is a loop of soft links")
            target = node.id.links.get_val(key).decode("utf-8", "surrogateescape")
            if target.startswith("/"):
                node, place = file, "/"
            pending = target.split("/") + pending
        else:
            target = node.id.links.get_val(key)[0].decode("utf-8", "replace")
            raise DataError(
                f"{path}: {name!r} is an external link to {target!r}, which is not followed. "
                "If you trust that file, open it directly"
            )
    return node


def lookup_dataset(file: h5py.File, name: str, path: Path) -> h5py.Dataset:
    dataset = lookup(file, name, path)
    if not isinstance(dataset, h5py.Dataset):
        inside = f", which holds {listing(members(dataset))}" if hasattr(dataset, "keys") else ""
        raise DataError(f"{path}: {name!r} is not a dataset but a group or a type{inside}")
    plist = dataset.id.get_create_plist()
    if plist.get_external_count():
        target = plist.get_external(0)[0].decode("utf-8", "replace")
        raise DataError(
            f"{path}: {name!r} has external raw storage in {target!r}, which is not followed. "
            "If you trust the file, copy the data into it with h5repack"
        )
    return dataset


def append_rows(file: h5py.File, blocks: Mapping[str, Any]) -> None:
    for name, rows in blocks.items():
        dataset = file[name]
        start = len(dataset)
        dataset.resize(start + len(rows), axis=0)
        dataset[start:] = np.asarray(rows).reshape(len(rows), *dataset.shape[1:])

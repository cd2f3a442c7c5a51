"""What a file's root group holds, in few calls."""

import contextlib
from collections.abc import Collection, Iterator
from typing import Any

import h5py

from amsrecord._hdf5 import access, values
from amsrecord._hdf5.groups import Group, Links, read_group, read_links
from amsrecord._hdf5.metareader import MetaReader
from amsrecord._hdf5.structures import ByteSource, Superblock, Unsupported, read_superblock
from amsrecord._io.rawfile import RawFile
from amsrecord.errors import DataError


class RootGroup:
    """Reads the members and attributes of a file's root group.

    HDF5 makes dozens of small reads, under a global lock. So a file that is not changing is parsed
    here, and opened with h5py only for what the parser does not know. `vouching` is as for
    `read_group`. Where `file` was opened on an overlay, `source` is that overlay.
    """

    _group: Group | None = None

    def __init__(
        self,
        raw: RawFile,
        file: h5py.File | None = None,
        source: ByteSource | None = None,
        vouching: str | None = None,
    ):
        self.raw, self._file, self.source = raw, file, source or raw
        self._is_quiet = isinstance(source, MetaReader) and source.cached
        self._owns_file = file is None
        if not self._is_quiet:
            self._file = self.file  # first, so that nothing read later is older than its root
        self.superblock: Superblock | Unsupported
        try:
            self.superblock = read_superblock(self.source)
        except Unsupported as obstacle:
            self.superblock = obstacle.with_traceback(None)
        else:
            if self._is_quiet and self.superblock.eof <= raw.status.st_size:
                with contextlib.suppress(Unsupported):  # any real error shows in HDF5 then
                    self._group = read_group(self.source, self.superblock.root, vouching)

    @property
    def file(self) -> h5py.File:
        if self._file is None:
            self._file = access.open_to_read(self.raw, self.source if self._is_quiet else None)
        return self._file

    def members(self, path: str = "/", address: int | None = None) -> Links:
        """The links in a group. `address` is the group's, if its parent has a hard link to it."""
        if self._group and path == "/":
            return self._group.links
        if self._group and address:
            with contextlib.suppress(Unsupported):
                return read_links(self.source, address)
        group = access.lookup(self.file, path, self.raw.path)
        if not isinstance(group, h5py.Group):
            raise DataError(f"{self.raw.path}: {path!r} should be a group; rename it")
        return access.members(group)

    def attribute_keys(self) -> Collection[str]:
        if self._group:
            return self._group.attributes.keys()
        found: set[bytes] = set()
        h5py.h5a.iterate(self.file["/"].id, found.add, order=h5py.h5.ITER_NATIVE)
        return {key.decode("utf-8", "replace") for key in found}

    def attribute(self, key: str) -> Any:
        if self._group:
            try:
                return self._group.attributes[key].value(self.source)
            except Unsupported:
                pass
        root = h5py.h5g.open(self.file.id, b"/")
        return values.read_attribute(root, key, f"{self.raw.path}: attribute {key!r}")

    def close(self) -> None:
        if self._owns_file and self._file is not None:
            self._file.close()


@contextlib.contextmanager
def opening_root(
    raw: RawFile, source: MetaReader, vouching: str | None = None
) -> Iterator[RootGroup]:
    with (
        access.translating(raw.path),
        contextlib.closing(RootGroup(raw, None, source, vouching)) as root,
    ):
        yield root

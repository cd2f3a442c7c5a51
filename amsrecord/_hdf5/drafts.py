"""Files that appear whole or not at all: written under a hidden name, then put in place."""

import contextlib
import errno
import os
import secrets
from collections.abc import Iterator
from pathlib import Path

from amsrecord._hdf5.locks import WriterFile
from amsrecord._hdf5.rawfile import RawFile, reporting
from amsrecord.errors import MissingFileError

_NO_HARD_LINKS = {errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS, errno.EMLINK}


def hidden(path: Path, suffix: str) -> Path:
    """A name beside `path` that neither AMS nor our reader takes for data."""
    return path.with_name(f".{path.name}.{suffix}")


class Draft:
    """A locked new file that becomes `path` on `publish`, and is removed otherwise."""

    def __init__(self, path: Path, *, sole_writer: bool = False):
        self._path = path
        # A sole writer uses one fixed name, and so clears what a killed one left.
        self.name = hidden(path, "tmp") if sole_writer else _unique_name(path)
        self.remove_name()
        self.file = WriterFile(self.name, os.O_CREAT | os.O_EXCL, known_as=path)

    def publish(self, *, replace: bool, sync: bool) -> None:
        if sync:
            self.file.sync()
        _put_in_place(self.name, self._path, replace)
        self.remove_name()
        if sync:
            sync_directory(self._path.parent)

    def remove_name(self) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self.name)


@contextlib.contextmanager
def drafting(path: Path, *, replace: bool, sole_writer: bool = False) -> Iterator[WriterFile]:
    """Yield a new file, and publish it durably as `path` if the block succeeds."""
    draft = Draft(path, sole_writer=sole_writer)
    try:
        with draft.file:
            yield draft.file
            draft.publish(replace=replace, sync=True)
    finally:
        draft.remove_name()


@contextlib.contextmanager
def drafting_path(path: Path, *, replace: bool) -> Iterator[Path]:
    """The same for a writer that wants a name: yield one that does not exist yet."""
    name = _unique_name(path)
    try:
        yield name
        with RawFile(name, os.O_RDWR, known_as=path) as written:
            written.sync()
        _put_in_place(name, path, replace)
        sync_directory(path.parent)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(name)


def _unique_name(path: Path) -> Path:
    return hidden(path, f"{secrets.token_hex(4)}.tmp")


def _put_in_place(name: Path, path: Path, replace: bool) -> None:
    with reporting("create the file", path):
        if replace:
            os.replace(name, path)
            return
        try:
            os.link(name, path)  # unlike a rename, this never overwrites
        except OSError as error:
            if error.errno not in _NO_HARD_LINKS:
                raise
            if os.path.lexists(path):
                raise OSError(errno.EEXIST, os.strerror(errno.EEXIST)) from None
            os.rename(name, path)


def lock_if_present(path: Path) -> WriterFile | None:
    """Hold an existing file, so that it is not replaced under a live writer."""
    try:
        return WriterFile.at(path)
    except MissingFileError:
        return None


def sync_directory(directory: Path) -> None:
    if not hasattr(os, "O_DIRECTORY"):
        return
    with reporting("sync the directory", directory):
        fd = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
        try:
            os.fsync(fd)
        except OSError as error:
            if error.errno != errno.EINVAL:  # the file system does not sync directories
                raise
        finally:
            os.close(fd)

"""Files that appear whole or not at all: written under a hidden name, then put in place."""

import contextlib
import errno
import os
import secrets
from collections.abc import Iterator
from pathlib import Path

from amsrecord._hdf5.locks import WriterFile
from amsrecord._hdf5.rawfile import reporting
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
        self.name = hidden(path, "tmp" if sole_writer else f"{secrets.token_hex(4)}.tmp")
        self.remove_name()
        self.file = WriterFile(self.name, os.O_CREAT | os.O_EXCL, known_as=path)

    def publish(self, *, replace: bool, sync: bool) -> None:
        if sync:
            self.file.sync()
        with reporting("create the file", self._path):
            if replace:
                os.replace(self.name, self._path)
            else:
                self._link()
        self.remove_name()
        if sync:
            sync_directory(self._path.parent)

    def _link(self) -> None:
        try:
            os.link(self.name, self._path)  # unlike a rename, this never overwrites
        except OSError as error:
            if error.errno not in _NO_HARD_LINKS:
                raise
            if os.path.lexists(self._path):
                raise OSError(errno.EEXIST, os.strerror(errno.EEXIST)) from None
            os.rename(self.name, self._path)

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

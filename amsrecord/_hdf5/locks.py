"""The lock that keeps a second writer out and lets every reader in."""

import contextlib
import errno
import os
import struct
import weakref
from collections.abc import Iterator
from pathlib import Path

from amsrecord._hdf5.rawfile import RawFile
from amsrecord.errors import LockedError, file_error, warn

try:
    import fcntl
except ImportError:
    fcntl = None  # type: ignore[assignment]

_NO_LOCKS = {errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, 524}  # 524: the kernel's ENOTSUPP
_HELD = {errno.EAGAIN, errno.EACCES}
_WRITER_BYTE = 2**62  # past any data, in case locks are mandatory
_EDITING_BYTE = _WRITER_BYTE + 2

_writers: "weakref.WeakSet[WriterFile]" = weakref.WeakSet()
_unlocked_devices: set[int] = set()


class WriterFile(RawFile):
    """A file open for writing by this process alone. A forked child loses it."""

    locked = False

    def __init__(self, path: Path, flags: int = 0, *, known_as: Path | None = None):
        super().__init__(path, os.O_RDWR | flags, known_as=known_as)
        self._pid = os.getpid()
        try:
            self._lock()
        except BaseException:
            self.close()
            raise

    @classmethod
    def at(cls, path: Path, flags: int = 0, *, known_as: Path | None = None) -> "WriterFile":
        """Lock the file that `path` names, even if its last holder is just replacing it."""
        while True:
            file = cls(path, flags, known_as=known_as)
            if file.is_at(path):
                return file
            file.close()

    @property
    def inherited(self) -> bool:
        return self._pid != os.getpid()

    def _lock(self) -> None:
        status = self.stat()
        self._identity = (status.st_dev, status.st_ino)
        # Where the file system has no locks, this process at least knows its own files.
        if any(other.fd >= 0 and other._identity == self._identity for other in list(_writers)):
            raise _refusal(self.path)
        _writers.add(self)
        if hasattr(fcntl, "F_OFD_SETLK"):
            # The shared flock keeps HDF5's own writers out. It comes first because NFS
            # turns it into a byte lock, which would weaken the exclusive one.
            self._attempt(fcntl.flock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            self.locked = self._attempt(fcntl.fcntl, fcntl.F_OFD_SETLK, _byte(fcntl.F_WRLCK))
        elif fcntl is not None:
            self.locked = self._attempt(fcntl.flock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not self.locked and status.st_dev not in _unlocked_devices:
            _unlocked_devices.add(status.st_dev)
            warn(
                f"the file system of {self.path} has no locks, so a second writer cannot be "
                "refused: make sure that no two processes share a rank and a directory"
            )

    def _attempt(self, call: object, *arguments: object) -> bool:
        try:
            call(self.fd, *arguments)  # type: ignore[operator]
        except OSError as error:
            if error.errno in _HELD:
                raise _refusal(self.path) from None
            if error.errno not in _NO_LOCKS:
                raise file_error(error, "lock the file", self.path) from None
            return False
        return True

    def close(self) -> None:
        # A child that was just forked still shares the locks, so closing alone may not free them.
        if self.locked and self.fd >= 0 and not self.inherited:
            with contextlib.suppress(OSError):
                if hasattr(fcntl, "F_OFD_SETLK"):
                    fcntl.fcntl(self.fd, fcntl.F_OFD_SETLK, _byte(fcntl.F_UNLCK))
                fcntl.flock(self.fd, fcntl.LOCK_UN)
        super().close()


@contextlib.contextmanager
def editing(raw: RawFile) -> Iterator[None]:
    """Show readers that the file is inconsistent for a moment. They look, but never lock."""
    _try_byte(raw, "F_OFD_SETLK", "F_WRLCK", _EDITING_BYTE)
    try:
        yield
    finally:
        _try_byte(raw, "F_OFD_SETLK", "F_UNLCK", _EDITING_BYTE)


def is_being_edited(raw: RawFile) -> bool:
    return _is_held(raw, _EDITING_BYTE)


def refuse_if_written(path: Path) -> None:
    """Look for a writer without needing the right to write."""
    with RawFile(path) as raw:
        if _is_held(raw, _WRITER_BYTE):
            raise _refusal(path)


def _refusal(path: Path) -> LockedError:
    return LockedError(
        errno.EAGAIN,
        "the file is being recorded or written by another writer (close that one first, "
        "or give each writer its own rank, prefix or directory)",
        str(path),
    )


def _is_held(raw: RawFile, address: int) -> bool:
    found = _try_byte(raw, "F_OFD_GETLK", "F_RDLCK", address)
    return found is not None and struct.unpack_from("h", found)[0] != fcntl.F_UNLCK


def _try_byte(raw: RawFile, command: str, kind: str, address: int) -> bytes | None:
    with contextlib.suppress(OSError, AttributeError):  # where there are no such locks
        lock = _byte(getattr(fcntl, kind), address)
        return fcntl.fcntl(raw.fd, getattr(fcntl, command), lock)
    return None


def _byte(kind: int, address: int = _WRITER_BYTE) -> bytes:
    return struct.pack("hhqqi4x", kind, os.SEEK_SET, address, 1, 0)


def _drop_in_child() -> None:
    for file in list(_writers):
        file.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_drop_in_child)

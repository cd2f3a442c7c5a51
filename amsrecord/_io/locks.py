"""The lock that keeps a second writer out and lets every reader in."""

import contextlib
import errno
import os
import struct
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path

from amsrecord._io.durable import DurableFile
from amsrecord._io.rawfile import RawFile
from amsrecord.errors import LockedError, file_error, tolerating, warn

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


class WriterFile(DurableFile):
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
        status = self.status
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

    def _attempt(self, call: Callable[..., object], *arguments: object) -> bool:
        try:
            call(self.fd, *arguments)
        except OSError as error:
            if error.errno in _HELD:
                raise _refusal(self.path) from None
            if error.errno not in _NO_LOCKS:
                raise file_error(error, "lock the file", self.path) from None
            return False
        return True

    def close(self) -> None:
        try:
            # A child that was just forked still shares the locks, so closing may not free them.
            # NFS flushes before it locks or unlocks, so an error here can be that of a lost write.
            if self.locked and self.fd >= 0 and not self.inherited:
                self._set_byte(_WRITER_BYTE, held=False)
                self._attempt(fcntl.flock, fcntl.LOCK_UN)
        finally:
            super().close()

    @contextlib.contextmanager
    def editing(self) -> Iterator[None]:
        """Show readers that the file is inconsistent for a moment. They look, but never lock."""
        self._set_byte(_EDITING_BYTE, held=True)
        try:
            yield
        finally:
            self._set_byte(_EDITING_BYTE, held=False)

    def _set_byte(self, address: int, *, held: bool) -> None:
        if self.locked and hasattr(fcntl, "F_OFD_SETLK"):
            kind = fcntl.F_WRLCK if held else fcntl.F_UNLCK
            self._attempt(fcntl.fcntl, fcntl.F_OFD_SETLK, _byte(kind, address))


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
    # Where there are no such locks. Asking writes nothing, so no row depends on this error.
    with tolerating(OSError, AttributeError):
        found = fcntl.fcntl(raw.fd, fcntl.F_OFD_GETLK, _byte(fcntl.F_RDLCK, address))
        return bool(struct.unpack_from("h", found)[0] != fcntl.F_UNLCK)
    return False


def _byte(kind: int, address: int = _WRITER_BYTE) -> bytes:
    return struct.pack("hhqqi4x", kind, os.SEEK_SET, address, 1, 0)


def _drop_in_child() -> None:
    for file in list(_writers):
        file.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_drop_in_child)

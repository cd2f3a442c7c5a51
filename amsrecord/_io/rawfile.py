"""A file as bytes at addresses. Every write that the library makes goes through here."""

import contextlib
import ctypes
import errno
import functools
import os
import stat
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from pathlib import Path
from typing import Any, TypeVar

from amsrecord._io import pace
from amsrecord.errors import FileError, file_error, tolerating

try:
    import fcntl
except ImportError:
    fcntl = None  # type: ignore[assignment]

F = TypeVar("F", bound="RawFile")

PAGE = 4096  # a kill can cut a write at a multiple of this
SECTOR = 512  # a power loss keeps or drops this much as a whole

# O_NONBLOCK: opening a named pipe by mistake must not hang.
_ALWAYS = getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)
_KEEP_SIZE = 1
_NO_PREALLOCATION = {errno.EOPNOTSUPP, errno.ENOSYS, errno.EINVAL, errno.EINTR, errno.EPERM}


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


@contextlib.contextmanager
def reporting(action: str, path: Path) -> Iterator[None]:
    """Raise the system's errors as ours."""
    try:
        yield
    except OSError as error:
        raise file_error(error, action, path) from None


def _seek_and_write(fd: int, data: Any, address: int) -> int:
    os.lseek(fd, address, os.SEEK_SET)
    return os.write(fd, data)


@functools.cache
def _fallocate() -> Any:
    # Not os.posix_fallocate, which writes to every block where the file system cannot help.
    library = ctypes.CDLL(None, use_errno=True) if sys.platform == "linux" else None
    call = getattr(library, "fallocate64", None)
    if call is not None:
        call.argtypes = (ctypes.c_int, ctypes.c_int, ctypes.c_int64, ctypes.c_int64)
    return call


def sync(fd: int) -> None:
    if hasattr(fcntl, "F_FULLFSYNC"):  # macOS, whose fsync leaves the data in the disk's cache
        try:
            fcntl.fcntl(fd, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOTTY):
                raise
    os.fsync(fd)


def status_of(path: Path) -> os.stat_result | None:
    """In one call, without opening the file. None where opening it would tell what is wrong."""
    started = time.perf_counter()
    with tolerating(OSError, ValueError):  # it only looks
        status = os.stat(path)
        pace.note_call(time.perf_counter() - started)
        return status
    return None


class RawFile:
    """An open descriptor. `path` is the name that errors give, and `status` is from its opening."""

    fd = -1
    linked: os.stat_result | None = None  # on sshfs, each name of a file has its own inode

    def __init__(self, path: Path, flags: int = os.O_RDONLY, *, known_as: Path | None = None):
        self.path, started = known_as or path, time.perf_counter()
        try:
            self.fd = os.open(path, flags | _ALWAYS, 0o666)
        except OSError as error:
            action = "create the file" if flags & os.O_CREAT else "open the file"
            raise file_error(error, action, self.path) from None
        if flags == os.O_RDONLY:
            pace.note_call(time.perf_counter() - started)
        self.status = self.stat()
        if not stat.S_ISREG(self.status.st_mode):
            self.close()
            raise FileError(f"{self.path} is not a regular file")

    def stat(self) -> os.stat_result:
        try:
            return os.fstat(self.fd)
        except OSError as error:
            raise file_error(error, "examine the file", self.path) from None

    def size(self) -> int:
        return self.stat().st_size

    def is_at(self, path: Path) -> bool:
        """Whether `path` still names this file."""
        with reporting("examine the file", path):
            try:
                there = os.stat(path)
            except FileNotFoundError:
                return False
            return any(own and os.path.samestat(there, own) for own in (self.stat(), self.linked))

    def read(self, address: int, size: int) -> bytes:
        """Up to `size` bytes; fewer at the end of the file."""
        try:
            if hasattr(os, "pread"):
                return os.pread(self.fd, size, address)
            os.lseek(self.fd, address, os.SEEK_SET)
            return os.read(self.fd, size)
        except OSError as error:
            raise file_error(error, "read", self.path) from None

    def read_into(self, address: int, target: Any) -> int:
        """Fill a contiguous array of bytes, without a copy. Returns how many the file had."""
        if not hasattr(os, "preadv"):
            data = self.read(address, len(target))
            memoryview(target)[: len(data)] = data
            return len(data)
        done = 0
        try:
            while done < len(target) and (
                count := os.preadv(self.fd, [target[done:]], address + done)
            ):
                done += count
        except OSError as error:
            raise file_error(error, "read", self.path) from None
        return done

    def read_each(self, addresses: Sequence[int], targets: Sequence[Any]) -> int:
        """`read_into` for many, with no Python between the calls unless one falls short."""
        if hasattr(os, "preadv"):
            try:
                done = sum(map(os.preadv, repeat(self.fd), zip(targets), addresses))
            except OSError as error:
                raise file_error(error, "read", self.path) from None
            if done == sum(map(len, targets)):
                return done
        return sum(map(self.read_into, addresses, targets))

    def next_data(self, address: int) -> int:
        """Skips a hole, where the system can tell."""
        try:
            return os.lseek(self.fd, address, os.SEEK_DATA)
        except OSError as error:
            if error.errno not in (errno.ENXIO, errno.EINVAL):
                raise file_error(error, "read", self.path) from None
            return self.size() if error.errno == errno.ENXIO else address

    def read_all(self, addresses: Iterable[int], sizes: Iterable[int]) -> bytes:
        """Many ranges, one after the other."""
        if not hasattr(os, "pread"):
            return b"".join(map(self.read, addresses, sizes))
        try:
            return b"".join(map(os.pread, repeat(self.fd), sizes, addresses))
        except OSError as error:
            raise file_error(error, "read", self.path) from None

    def write(self, address: int, data: Any) -> None:
        """Write all of some bytes, or of a contiguous array."""
        size = len(data) if type(data) is bytes else data.nbytes
        try:
            while size:
                written = getattr(os, "pwrite", _seek_and_write)(self.fd, data, address)
                if written == size:
                    return
                if not written:
                    raise OSError(errno.EIO, "the system accepted no bytes")
                data = memoryview(data).cast("B")[written:]
                address, size = address + written, size - written
        except OSError as error:
            raise file_error(error, "write", self.path) from None

    def preallocate(self, address: int, size: int) -> None:
        """Blocks that are allocated in one go take large writes a quarter faster."""
        fallocate = _fallocate()
        failed = fallocate and fallocate(self.fd, _KEEP_SIZE, address, size)
        # NFS flushes before it allocates, so this too can be the report of a lost write.
        if failed and (code := ctypes.get_errno()) not in _NO_PREALLOCATION:
            raise file_error(OSError(code, os.strerror(code)), "write", self.path)

    def truncate(self, size: int) -> None:
        with reporting("resize the file", self.path):
            os.ftruncate(self.fd, size)

    def sync(self) -> None:
        with reporting("sync", self.path):
            sync(self.fd)

    def close(self) -> None:
        fd, self.fd = self.fd, -1
        if fd >= 0:
            try:
                os.close(fd)
            except OSError as error:  # NFS reports a full quota as late as this
                raise file_error(error, "close the file", self.path) from None

    def __enter__(self: F) -> F:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()

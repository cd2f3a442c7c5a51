"""Many small reads at once.

A system call for each value is five times slower than picking them from a mapping of the file.
But a process that touches a mapping dies of SIGBUS if the file was cut or the disk fails. So the
kernel does the picking, as a gathered write into a pipe, where such a fault is only an error.
"""

import contextlib
import ctypes
import functools
import mmap
import os
import sys
from typing import Any

import numpy as np

from amsrecord._checks import Array
from amsrecord._io.rawfile import RawFile
from amsrecord.errors import tolerating

_FEWEST = 64  # to be worth a mapping
_LARGEST_ITEM = 32  # so that a call's bytes fit the pipe
_A_CALL = 1024  # IOV_MAX
_NEAR_BYTES = 2**17  # on average; further apart, mapping pages costs more than it saves


def gather(raw: RawFile, addresses: Array, size: int) -> bytes:
    """`size` bytes from each address, one after the other; fewer at the end of the file."""
    pieces = []
    for group in np.array_split(addresses, -(-len(addresses) // (2 * _A_CALL))):
        data = b""
        near = len(group) >= _FEWEST and np.ptp(group) < len(group) * _NEAR_BYTES
        if near and size <= _LARGEST_ITEM and sys.platform == "linux":
            with tolerating(OSError, ValueError):  # it only reads, and pread then reports the cause
                data = _through_pipe(raw.fd, group, size)
        if len(data) != len(group) * size:
            data = raw.read_all(group.tolist(), [size] * len(group))
        pieces.append(data)
    return b"".join(pieces)


def _through_pipe(fd: int, addresses: Array, size: int) -> bytes:
    start = int(addresses.min()) // mmap.ALLOCATIONGRANULARITY * mmap.ALLOCATIONGRANULARITY
    length = int(addresses.max()) + size - start
    with contextlib.ExitStack() as held:
        mapping = held.enter_context(mmap.mmap(fd, length, access=mmap.ACCESS_READ, offset=start))
        mapping.madvise(mmap.MADV_RANDOM)  # no read-ahead from a cold disk
        outlet, inlet = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        held.callback(os.close, outlet)
        held.callback(os.close, inlet)
        vectors = np.full((len(addresses), 2), size, np.uintp)
        vectors[:, 0] = addresses - start + np.frombuffer(mapping, np.uint8).ctypes.data
        pieces = []
        for first in range(0, len(vectors), _A_CALL):
            some = vectors[first : first + _A_CALL]
            if _writev()(inlet, some.ctypes.data, len(some)) != len(some) * size:
                return b""
            pieces.append(os.read(outlet, len(some) * size))
        return b"".join(pieces)


@functools.cache
def _writev() -> Any:
    call = ctypes.CDLL(None).writev
    call.argtypes, call.restype = (ctypes.c_int, ctypes.c_void_p, ctypes.c_int), ctypes.c_ssize_t
    return call

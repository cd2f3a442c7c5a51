"""Two loops in C, if there was a compiler when the package was built.

Python gives up the GIL for each read and each CRC. Where those take microseconds, two threads spend
more time in handing it over than they gain. One call for all pieces needs no such handover.
"""

import ctypes
from pathlib import Path

import numpy as np

from amsrecord._base.checks import Array

try:
    _library: ctypes.CDLL | None = ctypes.CDLL(str(Path(__file__).with_name("libloops.so")))
except OSError:  # it was not built, or was built for other nodes
    _library = None

if _library:
    _NUMBER, _POINTER = ctypes.c_int64, ctypes.c_void_p
    _library.read_pieces.argtypes = (ctypes.c_int, _NUMBER, *[_POINTER] * 4)
    _library.read_pieces.restype = _NUMBER
    _library.crc_pieces.argtypes = (_POINTER, _NUMBER, _NUMBER, _POINTER, _NUMBER, _POINTER)
    _library.crc_pieces.restype = None


def are_compiled() -> bool:
    return _library is not None


def read_pieces(fd: int, addresses: Array, sizes: Array, out: Array, places: Array) -> bool:
    """Read byte ranges to their places in `out`, which count bytes from its first value.

    False means that a read failed or was short, or that nothing is compiled. Python's own reads
    then tell which.
    """
    if _library is None:
        return False
    span = sum((size - 1) * stride for size, stride in zip(out.shape, out.strides)) + out.itemsize
    addresses, sizes, places = (
        np.ascontiguousarray(a, np.int64) for a in (addresses, sizes, places)
    )
    assert len(addresses) == len(sizes) == len(places) and out.flags.writeable
    assert min(places.min(), sizes.min()) >= 0 and (places + sizes).max() <= span
    pointers = (own.ctypes.data for own in (addresses, sizes, out, places))
    return bool(_library.read_pieces(fd, len(sizes), *pointers) == len(sizes))


def crc_pieces(arrays: Array, bounds: list[int]) -> Array | None:
    """For each of `arrays`, the CRC-32 of its rows between each two bounds, if that is compiled."""
    if _library is None or not arrays[0].flags.c_contiguous:
        return None
    assert bounds == sorted(bounds) and bounds[0] >= 0
    offsets = np.minimum(bounds, arrays.shape[1], dtype=np.int64) * arrays[0, :1].nbytes
    crcs = np.empty((len(arrays), len(bounds) - 1), np.uint32)
    data = arrays.ctypes.data, len(arrays), arrays.strides[0]
    _library.crc_pieces(*data, offsets.ctypes.data, crcs.shape[1], crcs.ctypes.data)
    return crcs

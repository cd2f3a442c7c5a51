"""A few loops in C, if there was a compiler when the package was built.

Python gives up the GIL for each read and each CRC. Where those take microseconds, two threads spend
more time in handing it over than they gain. One call for all pieces needs no such handover.

Each function tells whether it has done the work. If not, its caller does that in Python.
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
    _library.read_pieces.argtypes = (ctypes.c_int, _POINTER, _NUMBER, _POINTER, _NUMBER)
    _library.crc_pieces.argtypes = (_POINTER, _NUMBER, _NUMBER, _POINTER, _NUMBER, _POINTER)
    _library.join_planes.argtypes = (_POINTER, _NUMBER, ctypes.c_int, _NUMBER, _POINTER)
    _library.join_columns.argtypes = (_POINTER, *[_NUMBER] * 4, _POINTER, _NUMBER)


def are_compiled() -> bool:
    return _library is not None


def read_pieces(fd: int, pieces: Array, out: Array) -> bool:
    """Read pieces into `out`. They are three rows: addresses, sizes, and places in its bytes.

    After a read that fails or is short, Python's own reads tell the cause.
    """
    if _library is None or not out.flags.writeable:
        return False
    room = sum((size - 1) * stride for size, stride in zip(out.shape, out.strides)) + out.itemsize
    pieces = np.ascontiguousarray(pieces, np.int64).reshape(3, -1)
    return bool(_library.read_pieces(fd, pieces.ctypes.data, len(pieces[0]), out.ctypes.data, room))


def crc_pieces(arrays: Array, bounds: list[int]) -> Array | None:
    """For each of `arrays`, the CRC-32 of its rows between each two bounds."""
    if _library is None or not (first := arrays[0]).flags.c_contiguous:
        return None
    assert bounds == sorted(bounds) and 0 <= bounds[0] <= bounds[-1] <= len(first)
    row_bytes, crcs = first[:1].nbytes, np.empty((len(arrays), len(bounds) - 1), np.uint32)
    offsets = np.array([bound * row_bytes for bound in bounds], np.int64)
    data = arrays.ctypes.data, len(arrays), arrays.strides[0]
    _library.crc_pieces(*data, offsets.ctypes.data, crcs.shape[1], crcs.ctypes.data)
    return crcs


def join_planes(planes: Array, out: Array) -> bool:
    """Turn bytes of the shape (chunks, width, values) into `out`, (chunks, values, width)."""
    if _library is None or not (planes.flags.c_contiguous and out.flags.carray):
        return False
    assert planes.nbytes == planes.size == out.nbytes
    _library.join_planes(planes.ctypes.data, *planes.shape, out.ctypes.data)
    return True


def join_columns(rows: Array, out: Array) -> bool:
    """`out[:] = rows`, where each column of `rows` is contiguous, and each row of `out`."""
    width = rows.itemsize
    is_plain = rows.dtype == out.dtype and rows.dtype.kind in "iuf" and width in (4, 8)
    if _library is None or not (is_plain and rows.strides[0] == out.strides[1] == width):
        return False
    assert rows.shape == out.shape and out.flags.writeable
    columns = rows.ctypes.data, rows.shape[1], rows.strides[1], width, len(rows)
    _library.join_columns(*columns, out.ctypes.data, out.strides[0])
    return True

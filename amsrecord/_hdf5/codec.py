"""HDF5's shuffle and deflate filters, several times faster than the library's own.

Shuffling turns a chunk into planes: the first byte of every value, then the second, and so on.
"""

import bisect
import struct
from collections.abc import Callable

import numpy as np

from amsrecord._base import loops
from amsrecord._base.checks import Array
from amsrecord._hdf5.structures import Damaged, Header

try:
    from isal import isal_zlib as zlib
except ImportError:  # it has no wheel for some processors
    import zlib  # type: ignore[no-redef]

crc32: Callable[..., int] = zlib.crc32  # of contiguous bytes, and from a given value on

_STREAM_HEAD = b"\x78\x01"
_STORED_HEAD = struct.Struct("<xHH")  # of a deflate block: its length, and that inverted
_MOST_STORED = 2**16 - 1
_SAMPLE_PAIRS = 2048
_NOISY_SHARE = 0.92  # of distinct pairs in a sample; deflate would then save a tenth at most


def pack(chunk: Array, header: Header) -> bytes:
    """Shuffle and compress one whole chunk into a zlib stream.

    The low bytes of most floats are noise. Those planes are stored in the stream as they are, which
    is far faster to write and to read.
    """
    assert header.gzip is not None
    width = header.dtype.itemsize if header.gzip.shuffle else 1
    planes = np.ascontiguousarray(np.ravel(chunk).view(np.uint8).reshape(-1, width).T)
    # The noisy planes are the lowest ones, so bisect for the first that is not.
    noisy = _is_noise(planes[0]) and bisect.bisect(planes, False, 1, key=lambda p: not _is_noise(p))
    data, cut = planes.reshape(-1).data, noisy * planes.shape[1]
    parts: list[bytes | memoryview] = [_STREAM_HEAD]
    for start in range(0, cut, _MOST_STORED):
        block = data[start : min(start + _MOST_STORED, cut)]
        parts += _STORED_HEAD.pack(len(block), len(block) ^ 0xFFFF), block
    parts += zlib.compress(data[cut:], 1)[2:-4], zlib.adler32(data).to_bytes(4, "big")
    return b"".join(parts)


def _is_noise(plane: Array) -> bool:
    """Whether a plane is too random to compress, judged by how few pairs of bytes recur."""
    pairs = plane[: len(plane) // 2 * 2].view(np.uint16)
    if len(pairs) < _SAMPLE_PAIRS // 4:
        return False
    sample = pairs[:: -(-len(pairs) // _SAMPLE_PAIRS)].astype(np.uint32)  # which sorts far faster
    sample.sort()
    return bool(np.count_nonzero(sample[1:] != sample[:-1]) > _NOISY_SHARE * len(sample))


def unpack(data: bytes | memoryview, mask: int, header: Header) -> Array:
    """Decompress a chunk into planes, as (bytes in a value, values). `mask` is its filter mask."""
    assert header.gzip is not None
    size, width, shuffle = header.chunk_bytes, header.dtype.itemsize, header.gzip.shuffle
    if not mask >> shuffle & 1:
        stream = zlib.decompressobj()
        try:
            data = stream.decompress(data, size + 1)  # bounded, whatever the stream claims
        except zlib.error:  # type: ignore[misc]
            data = b""
        data = data if stream.eof else b""  # only its end holds the checksum
    if len(data) != size:
        raise Damaged("a compressed chunk fails its check")
    found = np.frombuffer(data, np.uint8)
    return found.reshape(width, -1) if shuffle and not mask & 1 else found.reshape(-1, width).T


def join_planes(planes: Array, out: Array) -> None:
    """Undo the shuffle of some chunks' planes, into a contiguous array."""
    count, width, values = planes.shape
    target = out.reshape(-1).view(np.uint8).reshape(count, values, width)
    if not loops.join_planes(planes, target):
        for index in range(width):
            target[:, :, index] = planes[:, index]

"""Reading many byte ranges of a file in few system calls.

On a slow disk, pieces that lie close are read together with what is between them. On a local one,
small pieces are picked from a mapping, up to twenty times faster than by a call for each. But a
process that touches a mapping dies of SIGBUS if the file was cut or the disk fails. So the kernel
does the picking, as a gathered write into our own memory, where such a fault is only an error.
"""

import ctypes
import functools
import mmap
import os
import sys
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from amsrecord._base import loops
from amsrecord._base.checks import Array
from amsrecord._io.rawfile import PAGE, RawFile
from amsrecord.errors import is_interruption

Numbers = Sequence[int] | Array

_FAULT_BYTES = 2**16  # the kernel maps this much around each page that is touched
_MOST_MAPPED_BYTES = 2**23  # mapped pages count as this process's memory
_FEWEST_PIECES = 64  # with fewer, one call for each is as fast
_FEWEST_IN_C = 8  # pieces; for fewer, the call costs more than it saves
_IOV_MAX = 1024
_SLOW_GAP = 2**16  # with many requests in flight, a slow call costs about as much as these bytes
_LONGEST_JOIN = 2**20


def gather(raw: RawFile, addresses: Numbers, sizes: Numbers, out: Array) -> bool:
    """Read byte ranges end to end into `out`. Returns False if the file ends too soon."""
    slow, count = raw.few_calls, len(addresses)
    is_small = len(out) < 2 * PAGE * count
    if (slow and count > 1) or (is_small and count >= _FEWEST_PIECES):
        addresses, sizes = np.asarray(addresses), np.asarray(sizes)
        if not slow and _is_dense(addresses):
            try:
                if _from_mapping(raw.fd, addresses, sizes, out):
                    return True
            except (OSError, ValueError) as error:  # it only reads, and pread reports the cause
                if is_interruption(error):
                    raise
        gap = _SLOW_GAP if slow else PAGE
        if slow or np.ptp(addresses) < gap * count:
            return _read_coalesced(raw, addresses, _parts(out, sizes.tolist()), gap)
    if count >= _FEWEST_IN_C:
        pieces = np.array([addresses, sizes, np.cumsum(sizes) - sizes])
        if loops.read_pieces(raw.fd, pieces, out):
            return True
    if isinstance(addresses, np.ndarray):
        addresses, sizes = addresses.tolist(), np.asarray(sizes).tolist()
    if is_small:
        data = raw.read_all(addresses, sizes)
        out.data[: len(data)] = data
        return len(data) == len(out)
    return raw.read_each(addresses, _parts(out, sizes)) == len(out)


def scatter(raw: RawFile, addresses: Numbers, sizes: Numbers, out: Array, places: Numbers) -> bool:
    """Read pieces of the same sizes to the same places in each row of `out`, which are bytes.

    Returns False if the file ends too soon.
    """
    addresses, sizes, places = map(np.asarray, (addresses, sizes, places))
    if len(addresses) >= _FEWEST_IN_C and not raw.few_calls:
        offsets = np.add.outer(np.arange(len(out)) * out.strides[0], places).ravel()
        if loops.read_pieces(raw.fd, np.array([addresses, np.tile(sizes, len(out)), offsets]), out):
            return True
    spans = [*map(slice, places.tolist(), (places + sizes).tolist())]
    targets = [row[span] for row in (own.data for own in out) for span in spans]
    if raw.few_calls:
        return _read_coalesced(raw, addresses, targets, _SLOW_GAP)
    return raw.read_each(addresses.tolist(), targets) == len(out) * int(sizes.sum())


def _parts(out: Array, sizes: Numbers) -> list[memoryview]:
    whole = out.data
    return [whole[end - size : end] for end, size in zip(accumulate(sizes), sizes)]


def _read_coalesced(raw: RawFile, addresses: Array, targets: list[memoryview], gap: int) -> bool:
    order = np.argsort(addresses, kind="stable")
    starts, targets = addresses[order], [*map(targets.__getitem__, order.tolist())]
    ends = np.maximum.accumulate(starts + np.fromiter(map(len, targets), np.int64, len(targets)))
    apart = (starts[1:] - ends[:-1] > gap) | (np.diff((starts - starts[0]) // _LONGEST_JOIN) > 0)
    for low, high in pairwise([0, *(np.flatnonzero(apart) + 1).tolist(), len(starts)]):
        first, length = starts.item(low), ends.item(high - 1) - starts.item(low)
        data = targets[low] if high - low == 1 else np.empty(length, np.uint8).data
        if raw.read_into(first, data) != length:
            return False
        for start, target in zip((starts[low:high] - first).tolist(), targets[low:high]):
            if target is not data:
                target[:] = data[start : start + len(target)]
    return True


def _is_dense(addresses: Array) -> bool:
    """Whether a page fault, which costs more than a read, serves several pieces."""
    if np.ptp(addresses) < _FAULT_BYTES * len(addresses) // 2:
        return True
    return bool(np.count_nonzero(np.diff(addresses // _FAULT_BYTES)) < len(addresses) // 2)


def _from_mapping(fd: int, addresses: Array, sizes: Array, out: Array) -> bool:
    if (copy := _gathered_copy()) is None:
        return False
    start = int(addresses.min()) // mmap.ALLOCATIONGRANULARITY * mmap.ALLOCATIONGRANULARITY
    length = int((addresses + sizes).max()) - start
    with mmap.mmap(fd, length, access=mmap.ACCESS_READ, offset=start) as mapping:
        if length > 4 * PAGE * len(addresses):
            mapping.madvise(mmap.MADV_RANDOM)  # no read-ahead from a cold disk
        pieces = np.empty((len(addresses), 2), np.int64)
        pieces[:, 0] = addresses + (np.frombuffer(mapping, np.uint8).ctypes.data - start)
        pieces[:, 1] = sizes
        firsts = range(0, len(pieces), _IOV_MAX)
        lengths = np.add.reduceat(sizes, firsts).tolist()
        assert sum(lengths) == out.nbytes  # or the kernel would write past the end of `out`
        target = (ctypes.c_size_t * 2)(out.ctypes.data, 0)
        pid, table = os.getpid(), pieces.ctypes.data
        spans = np.maximum.reduceat(addresses, firsts) - np.minimum.reduceat(addresses, firsts)
        fills = np.diff(spans.cumsum() // _MOST_MAPPED_BYTES, prepend=0) > 0
        for first, size, is_full in zip(firsts, lengths, fills.tolist()):
            target[:] = [target[0] + target[1], size]
            count = min(_IOV_MAX, len(pieces) - first)
            if copy(pid, table + pieces.strides[0] * first, count, target, 1, 0) != size:
                return False
            if is_full:
                mapping.madvise(mmap.MADV_DONTNEED)
    return True


@functools.cache
def _gathered_copy() -> Any:
    library = ctypes.CDLL(None) if sys.platform == "linux" and sys.maxsize > 2**32 else None
    call = getattr(library, "process_vm_writev", None)
    if call is not None:
        vector = ctypes.c_void_p, ctypes.c_ulong
        call.argtypes = (ctypes.c_int, *vector, *vector, ctypes.c_ulong)
        call.restype = ctypes.c_ssize_t
    return call

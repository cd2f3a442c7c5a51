"""Global heaps, where texts of variable length lie.

A heap has no checksum, and HDF5 loops for ever if a wrong size leads it to an object of no size. So
each is checked here before HDF5 sees it.
"""

import struct
from collections.abc import Iterator

from amsrecord._hdf5.remembered import remembered
from amsrecord._hdf5.structures import ByteSource, Damaged, Unsupported, read_exactly

SIGNATURE = b"GCOL\x01\0\0\0"
TEXT = struct.Struct("<IQI")  # a text's length, the address of its heap, and its number there

_HEAD = struct.Struct("<H6xQ")  # an object's number and size; the heap's own size lies alike
_LARGEST_HEAP = 2**20  # that `read_texts` takes


def check_heap(source: ByteSource, address: int, end: int) -> None:
    """Raise `Damaged` unless the objects of the heap at `address` fill it, and it ends by `end`."""
    for _ in _objects(source, address, end):
        pass


@remembered
def read_texts(source: ByteSource, references: bytes) -> list[bytes]:
    heaps: dict[int, dict[int, bytes]] = {}
    found = []
    for length, address, number in TEXT.iter_unpack(references):
        if address not in heaps and read_exactly(source, address, len(SIGNATURE)) == SIGNATURE:
            heaps[address] = dict(_objects(source, address, address + _LARGEST_HEAP))
        if (text := heaps.get(address, {}).get(number)) is None or len(text) != length:
            raise Unsupported("a text is not in its heap")
        found.append(text)
    return found


def _objects(source: ByteSource, address: int, end: int) -> Iterator[tuple[int, bytes]]:
    _, size = _HEAD.unpack(read_exactly(source, address, _HEAD.size))
    damage = Damaged(f"the texts at byte {address}, such as names and units, are garbled")
    if size > end - address:
        raise damage
    data, at = read_exactly(source, address, size), _HEAD.size
    while at + _HEAD.size <= size:
        number, length = _HEAD.unpack_from(data, at)
        # Object 0 is the free space, whose size includes its head.
        step = _HEAD.size + -(-length // 8) * 8 if number else length
        if not _HEAD.size <= step <= size - at:
            raise damage
        if number:
            yield number, data[at + _HEAD.size : at + _HEAD.size + length]
        at += step

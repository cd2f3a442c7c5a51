"""The links or attributes of an object that has too many for its header.

HDF5 keeps their messages in a fractal heap, and lists them in a version 2 B-tree. This reads the
sizes that recordings reach: a tree of two levels, and a heap of one.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from amsrecord._hdf5.structures import ByteSource, Unsupported, read_exactly

_TREE = struct.Struct("<5sBIHH2xQH8x4x")  # signature, type, node and record size, depth, root
_HEAP = struct.Struct("<5s2xHB100xHQQH2xQH4x")  # signature, filters, flags, and its table
_HASH_FIRST = 5  # the type of tree that lists links; its records start with a hash
_LARGEST_BLOCK = 2**16
_HAS_CHECKSUMS = 2


class Block(NamedTuple):
    """Bytes, and the checksum that they should have."""

    data: bytes
    checksum: bytes

    @classmethod
    def ending_in_checksum(cls, data: bytes) -> "Block":
        return cls(data[:-4], data[-4:])


def read_messages(source: ByteSource, heap: int, tree: int, blocks: list[Block]) -> list[bytes]:
    """The messages that `tree` lists in `heap`. All that is read is added to `blocks`."""
    offset_bytes, contents = _read_heap(source, heap, blocks)
    found = []
    for identity in _identities(source, tree, blocks):
        start = int.from_bytes(identity[1 : 1 + offset_bytes], "little")
        size = int.from_bytes(identity[1 + offset_bytes :], "little")
        if identity[0] or start + size > len(contents):
            raise Unsupported("a link or an attribute is very large or very small")
        found.append(contents[start : start + size])
    return found


def _read(source: ByteSource, address: int, size: int, signature: bytes) -> bytes:
    data = read_exactly(source, address, size) if size <= _LARGEST_BLOCK else b""
    if not data.startswith(signature + b"\0"):
        raise Unsupported(f"byte {address} holds no {signature.decode()} of a known kind")
    return data


def _identities(source: ByteSource, address: int, blocks: list[Block]) -> Iterator[bytes]:
    """The place in the heap of each record of a tree."""
    blocks.append(Block.ending_in_checksum(data := _read(source, address, _TREE.size, b"BTHD")))
    _, kind, node_bytes, size, depth, root, count = _TREE.unpack(data)
    if depth > 1 or size < 11 or node_bytes // size > 255:
        raise Unsupported("an object has very many links or attributes")
    nodes = [(root, count, depth)] * bool(count)
    for at, records, is_inner in nodes:
        end = 6 + records * size
        children = 9 * (records + 1) * is_inner
        data = _read(source, at, end + children + 4, b"BTIN" if is_inner else b"BTLF")
        blocks.append(Block.ending_in_checksum(data))
        nodes += [(child, own, 0) for child, own in struct.iter_unpack("<QB", data[end:-4])]
        for start in range(6, end, size):
            if kind != _HASH_FIRST and data[start + 8]:
                raise Unsupported("an attribute is shared")
            yield data[start + 4 : start + 11] if kind == _HASH_FIRST else data[start : start + 8]


def _read_heap(source: ByteSource, address: int, blocks: list[Block]) -> tuple[int, bytes]:
    """How many bytes an offset into a heap takes, and the heap's blocks end to end."""
    blocks.append(Block.ending_in_checksum(data := _read(source, address, _HEAP.size, b"FRHP")))
    _, filters, flags, width, first, largest, bits, root, rows = _HEAP.unpack(data)
    sizes = [first << max(0, row - 1) for row in range(min(rows, 16) or 1)]
    if filters or not flags & _HAS_CHECKSUMS or sizes[-1] > largest or rows > 8 or width > 8:
        raise Unsupported("a heap is filtered, or very large")
    head, children = 13 + (offset_bytes := -(-bits // 8)), [root]
    if rows:
        data = _read(source, root, head + 8 * rows * width + 4, b"FHIB")
        blocks.append(Block.ending_in_checksum(data))
        children = [child for (child,) in struct.iter_unpack("<Q", data[head:-4])]
    while children and children[-1] >= 2**62:
        children.pop()
    parts = []
    for index, child in enumerate(children):
        size = sizes[index // width]
        parts.append(data := _read(source, child, size, b"FHDB") if child < 2**62 else bytes(size))
        if child < 2**62:
            blocks.append(Block(data[:head] + bytes(4) + data[head + 4 :], data[head : head + 4]))
    return offset_bytes, b"".join(parts)

"""A group's links and attributes, parsed from bytes in a fraction of the time that HDF5 takes.

Anything unusual raises `Unsupported`, and is then left to HDF5.
"""

import functools
import math
import struct
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from amsrecord._base.checks import DType
from amsrecord._hdf5 import dense, heaps
from amsrecord._hdf5.dense import Block
from amsrecord._hdf5.lookup3 import lookup3
from amsrecord._hdf5.remembered import remembered
from amsrecord._hdf5.structures import (
    DATATYPES,
    U64,
    UNDEFINED,
    ByteSource,
    Damaged,
    Message,
    Unsupported,
    read_exactly,
    read_messages,
)

Shape = tuple[int, ...]
Links = Mapping[str, int | None]  # each name, with the object's address if the link is a hard one

_LINK_INFO, _LINK, _ATTRIBUTE, _CONTINUATION, _SYMBOL_TABLE, _ATTRIBUTE_INFO = 2, 6, 12, 16, 17, 21
_IGNORED = {0, 10, 13, _CONTINUATION, 18, 22}  # also padding, hints, a comment, a time, a count
_PAIR, _SIZES = struct.Struct("<QQ"), struct.Struct("<BBHHH")
_MESSAGE = struct.Struct("<BHB")  # type, size, flags
_FIXED_TEXT, _VARIABLE = 0x13, 0x19  # classes of types, in their first version
_SHARED = 2  # a flag of messages
_SOFT = 2  # a kind of entry in a symbol table
_LARGEST_BLOCK, _MOST_BLOCKS = 2**20, 1024
_MALFORMED = (struct.error, IndexError, ValueError)


class Attribute(NamedTuple):
    dtype: DType | None  # as stored; opaque for texts of variable length
    shape: Shape
    data: bytes

    def value(self, source: ByteSource) -> Any:
        """A Python scalar, or else an array, as `values.read_attribute` gives it."""
        dtype, count = self.dtype, math.prod(self.shape)
        if dtype is None or dtype.kind == "b" or not 0 < count * dtype.itemsize <= len(self.data):
            raise Unsupported("an attribute is neither numbers nor texts")
        found = np.frombuffer(self.data, dtype, count)
        if dtype.kind not in "SV":
            return found.reshape(self.shape).copy() if self.shape else found.item()
        texts = found.tolist() if dtype.kind == "S" else heaps.read_texts(source, found.tobytes())
        try:
            texts = [text.partition(b"\0")[0].decode() for text in texts]
        except UnicodeError:
            raise Unsupported("an attribute is not UTF-8") from None
        return texts[0] if self.shape in ((), (1,)) else np.array(texts, object).reshape(self.shape)


class Group(NamedTuple):
    links: Links
    attributes: Mapping[str, Attribute]


def read_group(source: ByteSource, address: int, vouching: str | None = None) -> Group:
    """Parse the group at `address`.

    HDF5's checksums are slow to compute here. Those of the header and the attributes are skipped if
    the attribute `vouching` is there, which the caller must then verify.
    """
    blocks, compact, attributes = list[Block](), list[bytes](), list[bytes]()
    links: Links | None = None
    try:
        for kind, flags, _, body in _messages(source, address, blocks):
            if kind in _IGNORED:
                continue
            if flags & _SHARED:
                raise Unsupported("a group has a shared message")
            if kind in (_LINK, _ATTRIBUTE):
                (compact if kind == _LINK else attributes).append(body)
            elif kind == _SYMBOL_TABLE:
                links = _symbol_table(source, *_PAIR.unpack_from(body))
            elif kind == _LINK_INFO:
                heap, tree = _PAIR.unpack_from(body, 10 if body[1] & 1 else 2)
                links = {} if heap == UNDEFINED else _dense_links(source, heap, tree)
            elif kind == _ATTRIBUTE_INFO:
                heap, tree = _PAIR.unpack_from(body, 4 if body[1] & 1 else 2)
                if heap != UNDEFINED:
                    attributes += dense.read_messages(source, heap, tree, blocks)
            else:
                raise Unsupported(f"a group has a header message of type {kind}")
        if links is None or (links and compact):
            raise Unsupported("an object is no group")
        group = Group(links or _links(tuple(compact)), dict(map(_attribute, attributes)))
    except _MALFORMED:
        raise Damaged("a group's header is garbled") from None
    if vouching not in group.attributes:
        _verify(blocks)
    return group


@remembered
def read_links(source: ByteSource, address: int) -> Links:
    return read_group(source, address).links


def _verify(blocks: Iterable[Block]) -> None:
    if not all(map(_is_sound, blocks)):
        raise Damaged("a group's metadata does not match its checksum")


@functools.lru_cache(16)
def _is_sound(block: Block) -> bool:
    return lookup3(block.data) == int.from_bytes(block.checksum, "little")


def _messages(source: ByteSource, address: int, blocks: list[Block]) -> list[Message]:
    """The messages of an object header of either version. `blocks` gets those of version 2."""
    head = read_exactly(source, address, 34)
    if not head.startswith(b"OHDR\2"):
        return read_messages(source, address)[2]
    flags, found = head[5], []
    size_at = 6 + 16 * bool(flags & 0x20) + 4 * bool(flags & 0x10)  # after times and limits
    start, prefix = size_at + (1 << (flags & 3)), 6 if flags & 4 else 4
    places = [(address, start + int.from_bytes(head[size_at:start], "little") + 4)]
    for place, size in places:
        if size > _LARGEST_BLOCK or len(places) > _MOST_BLOCKS:
            raise Unsupported("an object header is implausibly large")
        blocks.append(Block.ending_in_checksum(data := read_exactly(source, place, size)))
        at, start = start, len(b"OCHK")
        while at + prefix <= size - 4:
            kind, length, own_flags = _MESSAGE.unpack_from(data, at)
            at += prefix + length
            body = data[at - length : at]
            if at > size - 4:
                raise Damaged("a header message runs past its block")
            if kind == _CONTINUATION:
                places.append(_PAIR.unpack_from(body))
            found.append((kind, own_flags, 0, body))
    return found


@remembered
def _dense_links(source: ByteSource, heap: int, tree: int) -> Links:
    blocks: list[Block] = []
    messages = dense.read_messages(source, heap, tree, blocks)
    _verify(blocks)
    return _links(tuple(messages))


@functools.lru_cache(4)
def _links(messages: tuple[bytes, ...]) -> Links:
    found: dict[bytes, int | None] = {}
    for body in messages:
        version, flags = body[:2]
        is_hard = not (flags & 8 and body[2])
        at = 2 + bool(flags & 8) + 8 * bool(flags & 4) + bool(flags & 16)  # type, order, encoding
        start = at + (1 << (flags & 3))
        end = start + int.from_bytes(body[at:start], "little")
        if version != 1 or not start < end < len(body) or body[start:end] in found:
            raise Damaged("a link is garbled")
        found[body[start:end]] = U64.unpack_from(body, end)[0] if is_hard else None
    return by_name(found)


@remembered
def _symbol_table(source: ByteSource, tree: int, heap: int) -> Links:
    """The links of a group in the earliest format, if its tree has one node."""
    signature, size, _, start = struct.unpack("<5s3x3Q", read_exactly(source, heap, 32))
    kind, count = struct.unpack("<6sH", read_exactly(source, tree, 8))
    if signature != b"HEAP\0" or kind != b"TREE\0\0" or size > _LARGEST_BLOCK or count > 64:
        raise Unsupported("a group has very many links")
    texts, found = read_exactly(source, start, size), dict[bytes, int | None]()
    for (child,) in struct.iter_unpack("<8xQ", read_exactly(source, tree + 24, 16 * count)):
        signature, entries = struct.unpack("<5sxH", read_exactly(source, child, 8))
        if signature != b"SNOD\1" or entries > 64:
            raise Unsupported("a group has very many links")
        data = read_exactly(source, child + 8, 40 * entries)
        for offset, address, cached in struct.iter_unpack("<QQI20x", data):
            if (name := texts[offset : texts.index(0, offset)]) in found or not address:
                raise Damaged("a link is garbled")
            found[name] = None if cached == _SOFT else address
    return by_name(found)


def by_name(links: Mapping[bytes, int | None]) -> dict[str, int | None]:
    if b"" in links:  # older versions of HDF5 let that pass
        raise Damaged("a link has no name")
    return {name.decode("utf-8", "surrogateescape"): links[name] for name in sorted(links)}


def _attribute(body: bytes) -> tuple[str, Attribute]:
    version, flags, *sizes = _SIZES.unpack_from(body)
    if version == 1:
        sizes = [-(-size // 8) * 8 for size in sizes]
    end = _SIZES.size + (version == 3) + sum(sizes)
    if not 1 <= version <= 3 or (version > 1 and flags) or end > len(body):
        raise Unsupported("an attribute has a shared type, or an unknown form")
    key, kind, shape = _describe(body[end - sum(sizes) : end], *sizes[:2])
    return key, Attribute(kind, shape, body[end:])


@functools.lru_cache(64)
def _describe(data: bytes, name_size: int, type_size: int) -> tuple[str, DType | None, Shape]:
    """An attribute's key, type and shape. The type is None unless it is a plain number or text."""
    key = data[: data.index(0)].decode("utf-8", "replace")
    encoded, space = data[name_size : name_size + type_size], data[name_size + type_size :]
    kind, bits, size = struct.unpack_from("<BB2xI", encoded)
    dtype = DATATYPES.get(encoded + bytes(-len(encoded) % 8))
    if kind == _FIXED_TEXT and bits & 0xF < 2 and 0 < size < 2**16:  # padded with zeros
        dtype = np.dtype(f"S{size}")
    elif kind == _VARIABLE and bits & 0xF == 1 and size == heaps.TEXT.size:
        dtype = np.dtype(f"V{size}")
    version, rank = space[:2]
    if version not in (1, 2) or (version == 2 and space[3] > 1) or rank > 32:
        return key, None, ()
    return key, dtype, struct.unpack_from(f"<{rank}Q", space, 8 if version == 1 else 4)

"""The superblock and dataset headers of HDF5's earliest format, parsed from bytes.

Field names and offsets follow the HDF5 File Format Specification, version 3.0.
"""

import math
import struct
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from amsrecord._base.checks import DType

SIGNATURE = b"\x89HDF\r\n\x1a\n"
UNDEFINED = 2**64 - 1
U64 = struct.Struct("<Q")

Message = tuple[int, int, int, bytes]  # of an object header: its type, flags, address and body

_PREFIX = struct.Struct("<BxHII4x")  # version, messages, hard links, size of the first block
_MESSAGE = struct.Struct("<HHB3x")  # type, size, flags
_DATASPACE, _DATATYPE, _LAYOUT, _FILTERS, _CONTINUATION = 1, 3, 8, 11, 16
_PARSED = {_DATASPACE, _DATATYPE, _LAYOUT, _FILTERS}
_DEFLATE, _SHUFFLE = 1, 2
_IGNORED = {0, 4, 5, 12, 13, 14, 18, 21}  # padding, fill value, attributes, comment, times
_ATTRIBUTES = {12, 21}
_SHARED = 0x02
_LARGEST_BLOCK = 2**20
_MOST_BLOCKS = 1024
_NEAR_BYTES = 4096
_MOST_TEMPLATES = 64


class Unsupported(Exception):
    """Possibly valid HDF5, but not of the one plain kind that this module knows."""


class Damaged(Unsupported):
    """Structures that contradict each other."""


class ByteSource(Protocol):
    def read(self, address: int, size: int) -> bytes: ...


def read_exactly(source: ByteSource, address: int, size: int) -> bytes:
    data = source.read(address, size) if address < 2**62 else b""
    if len(data) != size:
        raise Damaged(f"a structure at byte {address} runs past the end of the file")
    return data


class Excerpt(NamedTuple):
    """A byte source that serves one range from memory, and the rest from `source`."""

    source: ByteSource
    start: int
    data: bytes

    def read(self, address: int, size: int) -> bytes:
        if 0 <= (at := address - self.start) <= len(self.data) - size:
            return self.data[at : at + size]
        return self.source.read(address, size)


class Superblock(NamedTuple):
    eof: int
    eof_at: int  # followed by the driver block's address and the root group's entry
    fanout: int  # entries in a node of a chunk tree
    root: int  # the address of the root group's header

    @property
    def root_at(self) -> int:
        return self.eof_at + 24


def read_superblock(source: ByteSource) -> Superblock:
    data = source.read(0, 100)
    if len(data) < 100 or data[:8] != SIGNATURE:
        raise Unsupported("it has a user block")
    version = data[8]
    if version > 1:
        raise Unsupported(f"it has a version {version} superblock")
    if data[13:15] != b"\x08\x08":
        raise Unsupported("its addresses are not 8 bytes long")
    start = 28 if version else 24
    base, extension, eof, driver, _, root = struct.unpack_from("<6Q", data, start)
    if base != 0 or extension != UNDEFINED or driver != UNDEFINED:
        raise Unsupported("it has a base address, a superblock extension or a driver block")
    half = struct.unpack_from("<H", data, 24)[0] if version else 32
    if not 0 < half < 2**15:
        raise Damaged(f"its chunk trees have {2 * half} entries a node")
    return Superblock(eof, start + 16, 2 * half, root)


class Gzip(NamedTuple):
    """HDF5's deflate filter, with or without its shuffle filter before it."""

    shuffle: bool = True
    level: int = 4  # for other writers: ours has only one

    @property
    def raw_mask(self) -> int:
        """The filter mask of a chunk that skips every filter."""
        return 3 if self.shuffle else 1


class Header(NamedTuple):
    """The object header of a little-endian dataset, contiguous or in chunks of whole rows."""

    address: int
    end: int  # of the first block
    links: int
    dtype: DType
    shape: tuple[int, ...]
    unlimited: bool
    chunk_rows: int  # 0 if contiguous
    root: int  # of the chunk tree, or the address of contiguous data
    extent_at: int
    root_at: int
    gzip: Gzip | None
    has_attributes: bool = False
    level_at: int = 0  # where the level of gzip is stored

    @property
    def chunk_bytes(self) -> int:
        return self.chunk_rows * self.row_bytes

    @property
    def row_bytes(self) -> int:
        return self.dtype.itemsize * math.prod(self.shape[1:])


def group_alike(headers: Mapping[str, Header]) -> list[dict[str, Header]]:
    """Sort datasets into groups whose chunks have the same shape, type and filters."""
    groups: dict[Hashable, dict[str, Header]] = {}
    for name, header in headers.items():
        kind = header.chunk_rows, header.dtype, header.shape[1:], header.gzip
        groups.setdefault(kind, {})[name] = header
    return list(groups.values())


def _datatype_messages() -> dict[bytes, DType]:
    """The one encoding that HDF5 gives each native number type, padded as in a header."""
    known: dict[bytes, DType] = {}
    for size in (1, 2, 4, 8):
        for kind, signed in (("u", 0), ("i", 8)):
            body = struct.pack("<BB2xIHH4x", 0x10, signed, size, 0, 8 * size)
            known[body] = np.dtype(f"<{kind}{size}")
    for size, exponent, mantissa in ((2, 5, 10), (4, 8, 23), (8, 11, 52)):
        start = struct.pack("<BBBxIHH", 0x11, 0x20, 8 * size - 1, size, 0, 8 * size)
        rest = struct.pack("<4BI4x", mantissa, exponent, 0, mantissa, 2 ** (exponent - 1) - 1)
        known[start + rest] = np.dtype(f"<f{size}")
    # h5py's booleans: an enumeration of two members, on int8.
    base = struct.pack("<BB2xIHH", 0x10, 8, 1, 0, 8)
    members = struct.pack("<8s8s2B2x", b"FALSE", b"TRUE", 0, 1)
    known[struct.pack("<BHxI", 0x18, 2, 1) + base + members] = np.dtype(bool)
    return known


DATATYPES = _datatype_messages()


def read_header(source: ByteSource, address: int) -> Header:
    links, end, messages = read_messages(source, address)
    found: dict[int, tuple[int, bytes]] = {}
    for kind, flags, at, body in messages:
        if kind in _IGNORED or kind == _CONTINUATION:
            continue
        if kind not in _PARSED or flags & _SHARED or kind in found:
            raise Unsupported(f"a dataset has a header message of type {kind}")
        found[kind] = (at, body)
    filters = found.pop(_FILTERS, None)
    if len(found) != 3:
        raise Unsupported("an object header is not that of a plain dataset")
    dtype = DATATYPES.get(found[_DATATYPE][1])
    if dtype is None or not dtype.isnative:
        raise Unsupported("a dataset's type is not a plain little-endian number")
    try:
        shape, limits, extent_at = _dataspace(*found[_DATASPACE])
        chunk_rows, root, root_at = _layout(*found[_LAYOUT], shape, limits, dtype)
        gzip, level_at = _gzip(*filters, dtype, chunk_rows) if filters else (None, 0)
    except struct.error:
        raise Damaged("a header message is cut short") from None
    rest = root, extent_at, root_at, gzip, any(kind in _ATTRIBUTES for kind, *_ in messages)
    unlimited = limits[0] == UNDEFINED
    return Header(address, end, links, dtype, shape, unlimited, chunk_rows, *rest, level_at)


def read_headers(source: ByteSource, addresses: Sequence[int]) -> list[Header | Unsupported]:
    """Parse the dataset headers at these addresses, giving the exception for any that fails.

    Neighbours are read in one call. Most differ only in length and root from the one before, or
    from the one at the same address in an earlier file, and are not parsed again.
    """
    low, high = min(addresses, default=0), max(addresses, default=0)
    if len(addresses) > 1 and high - low < _NEAR_BYTES * len(addresses) and high < 2**62:
        source = Excerpt(source, low, source.read(low, high - low + _NEAR_BYTES // 8))
    found: list[Header | Unsupported] = []
    template = None
    for address in addresses:
        template = _templates.get(address) or template
        try:
            if not (header := template and address < 2**62 and template.like(source, address)):
                header = read_header(source, address)
                if template := _Template.of(source, header):
                    if len(_templates) >= _MOST_TEMPLATES:
                        _templates.clear()
                    _templates[address] = template
            found.append(header)
        except Unsupported as obstacle:
            found.append(obstacle.with_traceback(None))
    return found


class _Template(NamedTuple):
    header: Header
    layout: struct.Struct  # bytes, the length, bytes, the root, bytes
    fixed: tuple[bytes, ...]

    @classmethod
    def of(cls, source: ByteSource, header: Header) -> "_Template | None":
        start, extent, root, end = header.address, header.extent_at, header.root_at, header.end
        if not (header.unlimited and header.chunk_rows and start < extent < root < end):
            return None
        if any(kind == _CONTINUATION for kind, *_ in read_messages(source, start)[2]):
            return None  # what follows its first block could differ
        layout = struct.Struct(f"<{extent - start}sQ{root - extent - 8}sQ{end - root - 8}s")
        return cls(header, layout, layout.unpack(read_exactly(source, start, layout.size))[::2])

    def like(self, source: ByteSource, address: int) -> Header | None:
        """The header at `address` if it differs from this only in length and root, or else None."""
        own, layout, fixed = self
        data = source.read(address, layout.size)
        parts = layout.unpack(data) if len(data) == layout.size else ()
        if parts[::2] != fixed or parts[1] > 2**62:
            return None
        start, end, links, dtype, shape, _, rows, _, extent_at, root_at, gzip, has, level_at = own
        by = address - start
        shape, level_at = (parts[1], *shape[1:]), level_at and level_at + by
        places = parts[3], extent_at + by, root_at + by
        return Header(
            address, end + by, links, dtype, shape, True, rows, *places, gzip, has, level_at
        )


_templates: dict[int, _Template] = {}


def read_messages(source: ByteSource, address: int) -> tuple[int, int, list[Message]]:
    """An object's links, its first block's end, and its messages."""
    version, count, links, size = _PREFIX.unpack(read_exactly(source, address, _PREFIX.size))
    if version != 1:
        raise Unsupported("a dataset has a newer kind of object header")
    blocks, found = [(address + _PREFIX.size, size)], []
    for start, size in blocks:
        if size > _LARGEST_BLOCK or len(blocks) > _MOST_BLOCKS:
            raise Unsupported("an object header is implausibly large")
        data = read_exactly(source, start, size)
        at = 0
        while at + _MESSAGE.size <= size:
            kind, length, flags = _MESSAGE.unpack_from(data, at)
            at += _MESSAGE.size
            if length % 8 or at + length > size or (kind == _CONTINUATION and length < 16):
                raise Damaged("a header message runs past its block")
            if kind == _CONTINUATION:
                blocks.append(struct.unpack_from("<QQ", data, at))
            found.append((kind, flags, start + at, data[at : at + length]))
            at += length
    if len(found) != count:
        raise Unsupported("an object header is not that of a plain dataset")
    return links, sum(blocks[0]), found


def _dataspace(at: int, body: bytes) -> tuple[tuple[int, ...], tuple[int, ...], int]:
    version, rank, flags = struct.unpack_from("<3B", body)
    if version not in (1, 2) or not 0 < rank <= 32 or flags > 1:
        raise Unsupported("a dataset has no rows, or an unknown kind of dataspace")
    offset = 8 if version == 1 else 4
    sizes = struct.unpack_from(f"<{rank * (1 + flags)}Q", body, offset)
    shape, limits = sizes[:rank], sizes[-rank:]
    if any(size > min(limit, 2**62) for size, limit in zip(shape, limits)):
        raise Damaged("a dataset is larger than its own limit")
    return shape, limits, at + offset


def _layout(
    at: int, body: bytes, shape: tuple[int, ...], limits: tuple[int, ...], dtype: DType
) -> tuple[int, int, int]:
    version, kind, rank = struct.unpack_from("<3B", body)
    if version == 3 and kind == 1:
        address, size = struct.unpack_from("<QQ", body, 2)
        if size != math.prod(shape) * dtype.itemsize:
            raise Damaged("a dataset's storage does not match its shape")
        return 0, address, at + 2
    if version != 3 or kind != 2:
        raise Unsupported("a dataset has another storage layout")
    root, *chunk = struct.unpack_from(f"<Q{len(shape) + 1}I", body, 3)
    if rank != len(shape) + 1 or chunk[-1] != dtype.itemsize or not 0 < math.prod(chunk) < 2**32:
        raise Damaged("a dataset's chunks do not match its shape and type")
    if any(own > limit for own, limit in zip(chunk[1:-1], limits[1:]) if limit):
        raise Damaged("a dataset's chunks are larger than it can ever be")
    if tuple(chunk[1:-1]) != shape[1:]:
        raise Unsupported("a dataset's chunks do not hold whole rows")
    return chunk[0], root, at + 3


def _gzip(start: int, body: bytes, dtype: DType, chunk_rows: int) -> tuple[Gzip, int]:
    """Parse a filter pipeline message. Returns the filters, and the address of gzip's level."""
    version, count = struct.unpack_from("<2B", body)
    at, filters = 8, []
    for _ in range(count if version == 1 else 0):
        code, name_bytes, _, values = struct.unpack_from("<4H", body, at)
        at += 8 + name_bytes
        filters.append((code, *struct.unpack_from(f"<{values}I", body, at)))
        at += 4 * (values + values % 2)
    *before, (code, *levels) = filters or [(0,)]
    known = code == _DEFLATE and len(levels) == 1 and levels[0] <= 9
    if not (known and chunk_rows and before in ([], [(_SHUFFLE, dtype.itemsize)])):
        raise Unsupported("a dataset has filters other than shuffle and deflate")
    return Gzip(bool(before), levels[0]), start + at - 8

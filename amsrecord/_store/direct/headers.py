"""The block of dataset headers. Writing it is the commit."""

from collections.abc import Iterable, Mapping
from itertools import pairwise

from amsrecord._format import names
from amsrecord._hdf5.structures import U64, Header, read_exactly
from amsrecord._io.rawfile import PAGE, SECTOR, RawFile

HEADER_BYTES = 272  # what HDF5 gives a new dataset; `is_block` checks all that depends on it


def block_order(arrays: Iterable[str]) -> list[str]:
    """The order of headers in which no torn write can go unnoticed.

    Extents lie two to a sector. The step index and the weights each share theirs with a column,
    so if the columns agree with each other, these agree with them too.
    """
    present = list(arrays)
    special = (names.ROLLBACKS, names.STEPS, names.WEIGHTS, names.PREDICATE)
    first, second, *rest = (name for name in present if name not in special)
    if names.STEPS in present:
        order = [names.ROLLBACKS, names.STEPS, first, names.WEIGHTS, second]
    else:
        order = [names.ROLLBACKS, names.WEIGHTS, first, second]
    return [name for name in (*order, names.PREDICATE, *rest) if name in present]


def block_start(after: int, order: list[str]) -> int:
    """Where a block goes: at a page, except for the rollback log, which commits on its own."""
    page = (after + HEADER_BYTES) // PAGE * PAGE + PAGE
    # The 8 keeps the root addresses, which are not aligned, from straddling sectors.
    return page + 8 - (HEADER_BYTES if order[0] == names.ROLLBACKS else 0)


def is_block(headers: Mapping[str, Header]) -> bool:
    """Whether the headers lie as `block_order` and `block_start` put them."""
    ordered = [headers[name] for name in block_order(headers)]
    if any(before.end != after.address for before, after in pairwise(ordered)):
        return False
    for header in ordered:
        for field in (header.extent_at, header.root_at):
            if not header.address < field < header.end or field // SECTOR != (field + 7) // SECTOR:
                return False
    sectors = {name: header.extent_at // SECTOR for name, header in headers.items()}
    own = {sectors.pop(name, None) for name in (names.STEPS, names.WEIGHTS)} - {None}
    sectors.pop(names.ROLLBACKS, None)
    first = next(header for header in ordered if header is not headers.get(names.ROLLBACKS))
    return own <= set(sectors.values()) and first.address % PAGE < HEADER_BYTES


class HeaderBlock:
    """An image of the block, from the first extent to the last."""

    def __init__(self, raw: RawFile, headers: Mapping[str, Header]):
        self._raw = raw
        self._start = min(header.extent_at for header in headers.values())
        end = max(header.end for header in headers.values())
        self._image = bytearray(read_exactly(raw, self._start, end - self._start))
        self._extents = {name: header.extent_at - self._start for name, header in headers.items()}
        pages = {h.extent_at // PAGE for name, h in headers.items() if name != names.ROLLBACKS}
        self.in_one_page = len(pages) == 1

    def mirror(self, address: int, data: bytes) -> None:
        """Follow a write that went to the block by itself."""
        self._image[address - self._start : address - self._start + len(data)] = data

    def commit(self, lengths: Mapping[str, int]) -> None:
        image, extents, pack_into = self._image, self._extents, U64.pack_into
        offsets = [extents[name] for name in lengths]
        for offset, length in zip(offsets, lengths.values()):
            pack_into(image, offset, length)
        low = min(offsets)
        self._raw.write(self._start + low, bytes(image[low : max(offsets) + 8]))

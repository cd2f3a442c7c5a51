"""Reading a file's metadata in few system calls."""

import collections
from collections.abc import Collection

from amsrecord._io.rawfile import PAGE, RawFile

BLOCK_BYTES = 2**16
_MOST_BLOCKS = 32


class MetaReader(RawFile):
    """A view of an open file, whose small reads go through a block cache if `cached`.

    The cache is correct only while nothing writes to the file.
    """

    def __init__(self, raw: RawFile, *, cached: bool):
        self._raw, self.cached = raw, cached
        self.fd, self.path, self.status = raw.fd, raw.path, raw.status
        self._size = raw.status.st_size
        self._blocks: collections.deque[tuple[int, bytes]] = collections.deque(maxlen=_MOST_BLOCKS)

    def read(self, address: int, size: int) -> bytes:
        if not self.cached:
            return self._raw.read(address, size)
        if (end := address + size) > self._size:
            end = self._size
        for start, data in self._blocks:
            if start <= address and end <= start + len(data):
                return data[address - start : end - start]
        if end <= address:
            return b""
        start = address // PAGE * PAGE
        data = self._raw.read(start, max(end - start, BLOCK_BYTES))
        if len(data) <= 32 * BLOCK_BYTES:
            self._blocks.appendleft((start, data))
        return data[address - start : end - start]

    def read_all(self, addresses: Collection[int], sizes: Collection[int]) -> bytes:
        return b"".join(map(self.read, addresses, sizes))

    def close(self) -> None:
        """Do nothing, since the descriptor is the file's."""

    def find(self, wanted: bytes, *starts: int) -> int | None:
        """The address of these bytes, if they lie in the block at one of these addresses."""
        for start in starts:
            if (place := self.read(start, BLOCK_BYTES).find(wanted)) >= 0:
                return start + place
        return None

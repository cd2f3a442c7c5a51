"""Coalescing writes. On a loaded file system each call costs milliseconds, whatever its size."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol

from amsrecord._io.rawfile import PAGE, DurableFile

Write = tuple[int, bytes]

_FEWEST_WRITES = 8  # joining fewer does not pay for reading the bytes between them
_MOST_BYTES = 2**22
_SLOW_GAP = 2**16  # on a slow disk, these bytes cost less than a call


class RowWriter(Protocol):
    def write_rows(self, address: int, data: Any) -> None: ...


def _groups(writes: Iterable[tuple[int, Any]], gap: int, most: int) -> Iterator[list[Write]]:
    """Group writes of bytes that rise in steps of less than `gap`, into at most `most` bytes."""
    group: list[Write] = []
    end = 0
    for address, data in writes:
        if group and not (0 <= address - end < gap and address + len(data) - group[0][0] <= most):
            yield group
            group = []
        group.append((address, data))
        end = address + len(data)
    if group:
        yield group


def _joined(group: list[Write], raw: DurableFile | None) -> memoryview:
    """One write for a group, with the file's bytes in the gaps, or without `raw` with zeros."""
    start = group[0][0]
    image = memoryview(bytearray(group[-1][0] + len(group[-1][1]) - start))
    if raw:
        raw.read_into(start, image)
    for address, data in group:
        image[address - start : address - start + len(data)] = data
    return image


def write_all(raw: DurableFile, writes: Sequence[Write]) -> None:
    """Make the writes in any order, joining close ones by rewriting the bytes between them."""
    few, gap = len(writes) < _FEWEST_WRITES, _SLOW_GAP if raw.few_calls else PAGE
    for group in [[*writes]] if few else _groups(sorted(writes), gap, _MOST_BYTES):
        if len(group) >= _FEWEST_WRITES:
            group = [(group[0][0], bytes(_joined(group, raw)))]
        for address, data in group:
            raw.write(address, data)


class Joiner:
    """Holds a commit's rows until `flush`, which writes those that lie close in one call.

    Nothing lies between them in the `unused` space. Elsewhere, those bytes are written again.
    """

    def __init__(self, raw: DurableFile, unused: range):
        self._raw, self._unused = raw, unused
        self._writes: list[tuple[int, memoryview]] = []

    def write_rows(self, address: int, data: Any) -> None:
        self._writes.append((address, memoryview(data).cast("B")))

    def flush(self) -> None:
        writes, self._writes = sorted(self._writes, key=lambda write: write[0]), []
        for group in _groups(writes, _SLOW_GAP, _MOST_BYTES):
            is_unused = group[0][0] in self._unused and group[-1][0] in self._unused
            if len(group) >= (2 if is_unused else _FEWEST_WRITES):
                self._raw.write_rows(group[0][0], _joined(group, None if is_unused else self._raw))
                continue
            for address, data in group:
                self._raw.write_rows(address, data)

"""The rows of one file that pass a Dataset's filters."""

import dataclasses
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from amsrecord._checks import Array
from amsrecord._format.snapshot import Snapshot
from amsrecord._hdf5.values import check_fits
from amsrecord._read.cachedfile import CachedFile
from amsrecord._read.filters import Filter
from amsrecord._read.reader import FileReader, as_array, visit
from amsrecord._read.stored import Rows

_BLOCK = 8192
_BLOCKS_AT_ONCE = 32


@dataclasses.dataclass(frozen=True)
class View:
    """Only a count for each block of rows is kept. Which rows they are is worked out again."""

    file: CachedFile
    count: int
    filters: tuple[Filter, ...] = ()
    before: Array | None = None  # kept rows before each block, and in all

    @property
    def snapshot(self) -> Snapshot:
        return self.file.snapshot

    @classmethod
    def of(cls, file: CachedFile, filters: Sequence[Filter]) -> "View":
        by_row, total = [], file.snapshot.rows
        for test in filters:
            verdict = test.keeps_file(file.snapshot)
            if verdict is None:
                by_row.append(test)
            elif not verdict:
                return cls(file, 0)
        if not by_row:
            return cls(file, total)
        check_fits(total // _BLOCK * 1024, f"selecting from the rows of {file.snapshot.path}")

        def count(reader: FileReader) -> Array:
            counts = [np.zeros(1, np.int64)]
            for start in range(0, total, _BLOCK * _BLOCKS_AT_ONCE):
                rows = range(start, min(start + _BLOCK * _BLOCKS_AT_ONCE, total))
                mask = _mask(reader, by_row, rows)
                counts.append(np.add.reduceat(mask, range(0, len(mask), _BLOCK), dtype=np.int64))
            return np.concatenate(counts).cumsum()

        before = visit(file, count)
        kept = int(before[-1])
        return cls(file, kept) if kept == total else cls(file, kept, tuple(by_row), before)

    def file_rows(self, reader: FileReader, places: Rows) -> Rows:
        """From places among the kept rows to rows of the file."""
        if self.before is None:
            return places
        if isinstance(places, range):
            first, last = self.before.searchsorted([places[0], places[-1]], "right") - 1
            start, kept = int(first) * _BLOCK, int(self.before[last + 1] - self.before[first])
            if kept == (last + 1 - first) * _BLOCK:
                start += places.start - int(self.before[first])
                return range(start, start + len(places))
        wanted = as_array(places)
        blocks = self.before.searchsorted(wanted, "right") - 1
        breaks = (np.diff(blocks) > 1) | (np.diff(blocks // _BLOCKS_AT_ONCE) > 0)
        edges = [0, *(np.flatnonzero(breaks) + 1).tolist(), len(wanted)]
        found = np.empty(len(wanted), np.int64)
        for low, high in pairwise(edges):
            start = int(blocks[low]) * _BLOCK
            rows = range(start, min((int(blocks[high - 1]) + 1) * _BLOCK, self.snapshot.rows))
            kept_rows = np.flatnonzero(_mask(reader, self.filters, rows)) + start
            found[low:high] = kept_rows[wanted[low:high] - self.before[blocks[low]]]
        if isinstance(places, range) and found[-1] - found[0] == len(found) - 1:
            return range(int(found[0]), int(found[-1]) + 1)
        return found


def _mask(reader: FileReader, filters: Sequence[Filter], rows: range) -> Array:
    mask = np.ones(len(rows), bool)
    for test in filters:
        mask &= test.mask(reader, rows, mask)
    return mask

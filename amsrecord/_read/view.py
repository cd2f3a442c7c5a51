"""The rows of one file that pass a Dataset's filters."""

import dataclasses
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np

from amsrecord._checks import Array
from amsrecord._format.fields import Field
from amsrecord._format.snapshot import Snapshot
from amsrecord._hdf5.values import check_fits
from amsrecord._read.cachedfile import CachedFile
from amsrecord._read.filters import Bits, Filter
from amsrecord._read.reader import FileReader, visit
from amsrecord._read.runs import Rows, as_array

_BLOCK = 8192
_BLOCKS_AT_ONCE = 32


@dataclasses.dataclass(frozen=True)
class View:
    """Only a count for each block of rows is kept. Which rows they are is worked out again."""

    file: CachedFile
    count: int
    filters: tuple[Filter, ...] = ()
    before: Array | None = None  # kept rows before each block, and in all
    stride: int = 0  # in a table of windows, the rows from one of their steps to the next
    gap: int = 0  # and by how much the numbers of its recorded steps rise, once that is known
    # In a joined table: which Dataset it is from, and where it stores the table's columns.
    place: tuple[int, ...] = ()
    maps: Mapping[str, tuple[int, ...]] = dataclasses.field(default_factory=dict)

    @property
    def snapshot(self) -> Snapshot:
        return self.file.snapshot

    @property
    def key(self) -> Hashable:
        """By this it is known again after a refresh."""
        return self.place, self.snapshot.path, self.stride, tuple(self.maps.items())

    def narrowed(self, filters: Sequence[Filter], earlier: "View | None" = None) -> "View":
        """`earlier` is the result from before the file grew, whose counts still hold."""
        verdicts = [(test, test.keeps_file(self.file)) for test in filters]
        if any(verdict is not None and not verdict for _, verdict in verdicts):
            return View(self.file, 0)
        added = [test for test, verdict in verdicts if verdict is None]
        decided = earlier.snapshot.rows if earlier else 0
        return self._counted((*self.filters, *added), earlier, decided) if added else self

    def within(self, bits: Bits, earlier: "View | None" = None, decided: int = 0) -> "View":
        """`bits` keep none but this view's rows, so they take the place of its filters.

        Before the row `decided`, they keep the same as `earlier`.
        """
        return self._counted((bits,), earlier, decided)

    def _counted(self, filters: tuple[Filter, ...], earlier: "View | None", decided: int) -> "View":
        total = self.snapshot.rows
        check_fits(total // _BLOCK * 1024, f"selecting from the rows of {self.snapshot.path}")
        known = np.zeros(1, np.int64)
        if earlier and earlier.before is not None:
            known = earlier.before[: decided // _BLOCK + 1]
        elif earlier and earlier.count:
            known = np.arange(0, decided + 1, _BLOCK, dtype=np.int64)

        def count(reader: FileReader) -> Array:
            counts = [known[-1:]]
            for rows in _stretches((len(known) - 1) * _BLOCK, total):
                mask = _mask(reader, filters, rows)
                counts.append(np.add.reduceat(mask, range(0, len(mask), _BLOCK), dtype=np.int64))
            return np.append(known[:-1], np.concatenate(counts).cumsum())

        before = visit(self.file, count)
        kept = int(before[-1])
        if kept == total:
            return dataclasses.replace(self, count=kept, filters=(), before=None)
        return dataclasses.replace(self, count=kept, filters=filters, before=before)

    def bits(self, start: int = 0) -> Bits:
        """From a row on that is a multiple of 8. No earlier one is set."""

        def pack(reader: FileReader) -> Bits:
            bits = Bits.none(self.snapshot.rows)
            for rows in _stretches(start, self.snapshot.rows):
                packed = np.packbits(_mask(reader, self.filters, rows))
                bits.packed[rows.start // 8 :][: len(packed)] = packed
            return bits

        return visit(self.file, pack)

    def count_before(self, row: int) -> int:
        """How many kept rows lie before one of the file."""
        if self.before is None:
            return row
        rest = range(row // _BLOCK * _BLOCK, row)
        own = visit(self.file, lambda reader: _mask(reader, self.filters, rest)) if rest else 0
        return int(self.before[row // _BLOCK] + np.sum(own))

    def joined(self, index: int, maps: Mapping[str, tuple[int, ...]]) -> "View":
        """As part of Dataset `index`, where `maps` tell its place of each of the new columns."""
        stored = {name: _through(self.maps.get(name), places) for name, places in maps.items()}
        return dataclasses.replace(self, place=(index, *self.place), maps={**self.maps, **stored})

    def stored(self, field: Field) -> Field:
        """With the picks that hold for this file."""
        if field.name not in self.maps:
            return field
        return field._replace(picks=_through(self.maps[field.name], field.picks))

    def file_rows(self, reader: FileReader, places: Rows) -> Rows:
        """From places among the kept rows to rows of the file."""
        if self.before is None:
            return places
        first, end = self.before.searchsorted([places[0], places[-1]], "right").tolist()
        earlier = self.before.item(first - 1)
        if self.before.item(end) - earlier == (end - first + 1) * _BLOCK:  # these blocks keep all
            shift = (first - 1) * _BLOCK - earlier
            if isinstance(places, range):
                return range(places.start + shift, places.stop + shift)
            return np.asarray(as_array(places) + shift)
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


def _stretches(first: int, stop: int) -> Iterator[range]:
    size = _BLOCK * _BLOCKS_AT_ONCE
    return (range(start, min(start + size, stop)) for start in range(first, stop, size))


def _through(outer: tuple[int, ...] | None, inner: tuple[int, ...] | None) -> tuple[int, ...]:
    """One choice of columns after another. None stands for all, in their order."""
    return tuple(outer[place] for place in inner) if outer and inner else outer or inner or ()

"""One visit to a file: open it, read from a snapshot's rows, and check that they were its rows."""

import bisect
import contextlib
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import h5py
import numpy as np

from amsrecord._checks import Array
from amsrecord._format import names, steps
from amsrecord._format.steps import START, STEP, STOP
from amsrecord._hdf5 import access, values
from amsrecord._hdf5.chunktree import Holes
from amsrecord._hdf5.locks import is_being_edited
from amsrecord._hdf5.rawfile import RawFile
from amsrecord._hdf5.readable import readable
from amsrecord._read.arrays import LibraryArray, RawArray, Rows
from amsrecord._read.part import ATTEMPTS, Part, StaleError, Stamp, pause, was_disturbed
from amsrecord.errors import DataError, Error, FileError, warn

T = TypeVar("T")

_WINDOW_BYTES = 2**19  # columns are interleaved this much at a time, within the cache
_FEW_ENTRIES = 1024


class PartReader:
    def __init__(self, part: Part, raw: RawFile, handles: contextlib.ExitStack):
        self.part = part
        self.holed: set[str] = set()
        self.opened: dict[str, LibraryArray] = {}
        self._raw = raw
        self._handles = handles
        self._file: h5py.File | None = None

    def read(self, name: str, rows: Rows) -> Array:
        """Rows of a dataset, perhaps read-only."""
        array = self._array(name)
        try:
            return array.read(self._raw, rows)
        except Holes:
            self.holed.add(name)
            return self._through_library(name).read(self._raw, rows)

    def _array(self, name: str) -> RawArray | LibraryArray:
        part = self.part
        array: RawArray | LibraryArray | None = part.cache.get(name) or self.opened.get(name)
        if array is not None:
            return array
        slot = part.slots[name]
        if slot.address is not None and all(slot.row_shape):
            rows = part.own_lengths.get(name, part.rows)
            try:
                array = RawArray(self._raw, slot.address, rows, map_chunks=part.map_chunks)
            except Holes:
                self.holed.add(name)
            else:
                if part.map_chunks:
                    part.cache[name] = array
                return array
        return self._through_library(name)

    def _through_library(self, name: str) -> LibraryArray:
        if name not in self.opened:
            if self._file is None:
                self._file = self._handles.enter_context(access.open_to_read(self._raw))
            dataset = self._handles.enter_context(readable(self._file, name, self.part.path))
            self.opened[name] = LibraryArray(dataset, f"{self.part.path}: {name!r}")
        return self.opened[name]

    def fill(self, field: str, columns: Sequence[int] | None, rows: Rows, out: Array) -> None:
        """Read a field, or some of its columns, into `out`."""
        part = self.part
        is_ours = part.layout != "plain" or field not in part.fields
        if is_ours and field in (names.PREDICATE, names.WEIGHT):
            out[:] = self.predicate(rows) if field == names.PREDICATE else self._weights(rows)
            return
        datasets = part.fields[field]
        by_column = part.layout == "columns"
        if by_column and columns is not None:
            datasets = tuple(datasets[column] for column in columns)
        window = max(_WINDOW_BYTES // max(1, out[:1].nbytes), 1024 if by_column else 1)
        if part.slots[datasets[0]].address is None:  # a chunk is decompressed whole
            chunk_rows = self._through_library(datasets[0]).chunk_rows
            window = chunk_rows * max(1, 8 * window // chunk_rows)
        for start in range(0, len(rows), window):
            some, target = rows[start : start + window], out[start : start + window]
            for index, found in enumerate(self._read_each(datasets, some)):
                if columns is not None and not by_column:
                    found = found.reshape(len(found), -1)[:, columns]
                if found.dtype != out.dtype:
                    found = values.convert(found, out.dtype, f"{part.path}: {datasets[index]!r}")
                if by_column:
                    target[:, index] = found
                else:
                    target[:] = found.reshape(target.shape)

    def _read_each(self, datasets: tuple[str, ...], rows: Rows) -> Iterable[Array]:
        """Columns that are stored alike, as is usual, are read together."""
        cache = self.part.cache
        if datasets not in cache and len(datasets) > 1:
            arrays = [cache.get(name) for name in datasets]
            if arrays[0] is not None and all(map(arrays[0].is_like, arrays)):
                cache[datasets] = arrays
        alike = cache.get(datasets)
        if alike is None or not isinstance(rows, range):
            return (self.read(name, rows) for name in datasets)
        together: Array = alike[0].spans_of(self._raw, alike, rows.start, rows.stop)
        return together.reshape(len(datasets), -1)

    def predicate(self, rows: Rows) -> Array:
        """A file without predicates holds only physics."""
        if not self.part.has_predicate:
            return np.zeros(len(rows), bool)
        return np.asarray(self.read(names.PREDICATE, rows) != 0)

    def _weights(self, rows: Rows) -> Array:
        weights = np.ones(len(rows))
        stored = bisect.bisect_left(rows, self.part.own_lengths.get(names.WEIGHTS, 0))
        if stored:
            weights[:stored] = self.read(names.WEIGHTS, rows[:stored])
        return weights

    def entries(self, start: int, stop: int) -> Array:
        """The step index's entries for a range of rows, cut to it."""
        low, high = 0, self.part.own_lengths.get(names.STEPS, 0)
        if high > _FEW_ENTRIES:

            def first_row(entry: int) -> int:
                return int(self.read(names.STEPS, range(entry, entry + 1))[0, START])

            low = max(0, bisect.bisect_right(range(high), start, key=first_row) - 1)
            high = bisect.bisect_left(range(high), stop, low, key=first_row)
        if low == high:
            return np.empty((0, 3), np.int64)
        found = steps.check_entries(self.read(names.STEPS, range(low, high)), self.part.path)
        found = found[(found[:, STOP] > start) & (found[:, START] < stop)]
        found[:1, START] = np.maximum(found[:1, START], start)
        found[-1:, STOP] = np.minimum(found[-1:, STOP], stop)
        return found

    def step_range(self) -> tuple[int, int] | None:
        """The lowest and highest step. This checks the whole index."""
        found: list[int] = []
        for start, stop in steps.pages(self.part.own_lengths.get(names.STEPS, 0)):
            entries = steps.check_entries(
                self.read(names.STEPS, range(start, stop)), self.part.path
            )
            own = entries[entries[:, START] < self.part.rows, STEP]
            found += [int(own.min()), int(own.max())] if len(own) else []
        return (min(found), max(found)) if found else None

    def steps(self, rows: Rows) -> Array:
        return steps.steps_of(self.entries(int(rows[0]), int(rows[-1]) + 1), as_array(rows))


def as_array(rows: Rows) -> Array:
    return np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows


def visit(part: Part, action: Callable[[PartReader], T]) -> T:
    """Run `action`, more than once if a commit gets in its way.

    Bytes at known addresses never change under a commit. But the hyperslab engine rewrites
    compressed chunks and index nodes, so what h5py read from a changing file must be confirmed.
    """
    previous = None
    for attempt in range(ATTEMPTS):
        with RawFile(part.path) as raw, contextlib.ExitStack() as handles:
            before = Stamp.of(raw)
            edited = before != part.verified and is_being_edited(raw)
            reader = PartReader(part, raw, handles)
            try:
                with access.translating(part.path):
                    result = action(reader)
                part.verify(raw, Stamp.of(raw))
            except (FileError, DataError):
                part.cache.clear()
                if not (edited or is_being_edited(raw)):
                    _explain(part, raw)
                if attempt == ATTEMPTS - 1 or not (edited or was_disturbed(raw, before)):
                    raise
            else:
                checksums = [array.checksum for array in reader.opened.values()]
                if not checksums or not (edited or was_disturbed(raw, before)):
                    break
                if edited or is_being_edited(raw):
                    previous = None
                elif checksums == previous:
                    break
                else:
                    previous = checksums
        pause(attempt)
    else:
        raise FileError(f"{part.path} keeps changing while it is read: try again")
    if reader.holed and not part.reported_holes:
        part.reported_holes = True
        warn(
            f"{part.path}: some rows of {sorted(reader.holed)} were never written, and "
            "read as zeros"
        )
    return result


def _explain(part: Part, raw: RawFile) -> None:
    """A read that failed because the file was replaced or rolled back should say so."""
    try:
        part.verify(raw, Stamp.of(raw))
    except StaleError as error:
        raise error from None
    except Error:
        pass

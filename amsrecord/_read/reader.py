"""One visit to a file: open it, read from a snapshot's rows, and check that they were its rows."""

import bisect
import contextlib
import os
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import TypeVar

import h5py
import numpy as np

from amsrecord._checks import Array
from amsrecord._format import names, steps
from amsrecord._format.fields import Field
from amsrecord._format.live import steadily
from amsrecord._format.ranges import without
from amsrecord._format.steps import START, STEP, STOP
from amsrecord._hdf5 import access, values
from amsrecord._hdf5.chunktree import Holes
from amsrecord._hdf5.readable import readable
from amsrecord._io.rawfile import RawFile
from amsrecord._read.cachedfile import CachedFile
from amsrecord._read.compressed import CompressedRows
from amsrecord._read.stored import LibraryArray, RawArray, Rows
from amsrecord.errors import DataError, FileError, tolerating, warn

T = TypeVar("T")
_Direct = RawArray | CompressedRows

_WINDOW_BYTES = 2**19  # columns are interleaved this much at a time, within the cache
_FEW_ENTRIES = 1024
_CAN_READ_INTO = hasattr(os, "preadv")


class FileReader:
    def __init__(self, file: CachedFile, raw: RawFile, handles: contextlib.ExitStack):
        self._cached, self.snapshot = file, file.snapshot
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

    def _array(self, name: str) -> _Direct | LibraryArray:
        cached = self._cached
        array: _Direct | LibraryArray | None = cached.arrays.get(name) or self.opened.get(name)
        if array is not None:
            return array
        field, _, gzip, address = self.snapshot.arrays[name]
        if address is not None and all(field.shape):
            is_index = name == names.STEPS
            rows = min(self.snapshot.length(name), 2**63 if is_index else self.snapshot.rows)
            try:
                raw, mapped = self._raw, cached.map_chunks
                if gzip:
                    array = CompressedRows(raw, self.snapshot, name, rows, map_chunks=mapped)
                else:
                    array = RawArray(raw, address, rows, map_chunks=mapped)
            except Holes:
                self.holed.add(name)
            else:
                if cached.map_chunks:
                    cached.arrays[name] = array
                return array
        return self._through_library(name)

    def _through_library(self, name: str) -> LibraryArray:
        if name not in self.opened:
            if self._file is None:
                self._file = self._handles.enter_context(access.open_to_read(self._raw))
            dataset = self._handles.enter_context(readable(self._file, name, self.snapshot.path))
            self.opened[name] = LibraryArray(dataset, f"{self.snapshot.path}: {name!r}")
        return self.opened[name]

    def fill(self, field: Field, rows: Rows, out: Array) -> None:
        """Read a field, or the columns that it picks, into `out`."""
        schema = self.snapshot.schema
        is_ours = schema.layout.is_ams or field.name not in schema.fields
        if field.is_extra:
            self._fill_extra(field, rows, out)
        elif is_ours and field.name in (names.PREDICATE, names.WEIGHT):
            out[:] = self.predicate(rows) if field.name == names.PREDICATE else self._weights(rows)
        else:
            self._fill_stored(schema.fields[field.name], field.picks, rows, out)

    def fill_each(self, field: Field, rows: list[int], outs: list[Array]) -> None:
        """Fill each contiguous array with the rows from its own first one on."""
        is_whole = field.picks is None and field.shape and not field.is_extra
        if is_whole and (array := self._as_stored(field.name, outs[0])):
            with contextlib.suppress(Holes):
                for row, out in zip(rows, outs):
                    array.read_into(self._raw, row, out)
                return
        for row, out in zip(rows, outs):
            self.fill(field, range(row, row + len(out)), out)

    def _as_stored(self, name: str, out: Array) -> RawArray | None:
        """A field's one dataset, if its bytes can go into `out` as they are."""
        layout, field = self.snapshot.schema.layout, self.snapshot.schema.fields[name]
        if (
            not _CAN_READ_INTO
            or out.dtype != field.dtype
            or (layout.by_column and not field.is_extra)
        ):
            return None
        array = self._array(layout.datasets(field)[0])
        return array if isinstance(array, RawArray) else None

    def _fill_extra(self, field: Field, rows: Rows, out: Array) -> None:
        gaps = self.snapshot.lacking(field.name)
        if gaps:
            out[:] = field.absent
        for span in without(gaps, self.snapshot.rows):
            low, high = (bisect.bisect_left(rows, edge) for edge in span)
            if low < high:
                stored = self.snapshot.schema.fields[field.name]
                self._fill_stored(stored, None, rows[low:high], out[low:high])

    def _fill_stored(
        self, field: Field, picks: Sequence[int] | None, rows: Rows, out: Array
    ) -> None:
        layout = self.snapshot.schema.layout
        datasets = layout.datasets(field)
        by_column = layout.by_column and not field.is_extra
        whole = isinstance(rows, range) and picks is None and out.flags.c_contiguous
        if whole and (array := self._as_stored(field.name, out)):
            with contextlib.suppress(Holes):
                array.read_into(self._raw, int(rows[0]), out)
                return
        if by_column and picks is not None:
            datasets = tuple(datasets[column] for column in picks)
        row_bytes = max(1, out[:1].nbytes if by_column else field.row_bytes)
        window = max(_WINDOW_BYTES // row_bytes, 1024 if by_column else 1)
        edges = [*range(0, len(rows), window), len(rows)]
        if not (stored := self.snapshot.arrays[datasets[0]]).is_plain:
            chunk_rows = stored.chunk_rows or self._through_library(datasets[0]).chunk_rows
            window *= 1 if stored.gzip or window == 1 else 8  # each call of h5py's is slow
            edges = _between_chunks(rows, window, chunk_rows)
        for start, stop in pairwise(edges):
            some, target = rows[start:stop], out[start:stop]
            for index, found in enumerate(self._read_each(datasets, some)):
                if picks is not None and not by_column:
                    found = found.reshape(len(found), *field.shape)[:, picks]
                if found.dtype != out.dtype:
                    found = values.cast(found, out.dtype, f"{self._raw.path}: {datasets[index]!r}")
                if by_column:
                    target[:, index] = found
                else:
                    target[:] = found.reshape(target.shape)

    def fill_spans(self, field: Field, spans: list[range], out: Array) -> bool:
        """Read equal spans into `out`, (rows, spans, columns), if that can be done in one go."""
        schema = self.snapshot.schema
        if not (schema.layout.by_column and field.columns) or out.nbytes > 2 * _WINDOW_BYTES:
            return False
        datasets = schema.layout.datasets(schema.fields[field.name])
        alike = self._alike(
            tuple(datasets[pick] for pick in field.picks) if field.picks else datasets
        )
        if alike is None or alike[0].dtype != out.dtype or out.dtype == bool:
            return False
        found = alike[0].spans_of(self._raw, alike, spans)
        np.positive(
            found.reshape(out.T.shape), out.T
        )  # a copy whose inner loop runs along the rows
        return True

    def _alike(self, datasets: tuple[str, ...]) -> list[RawArray] | None:
        """Columns that are stored alike, as is usual, are read together."""
        cache = self._cached.arrays
        if datasets not in cache:
            arrays = [cache.get(name) for name in datasets]
            if isinstance(arrays[0], RawArray) and all(map(arrays[0].is_like, arrays)):
                cache[datasets] = arrays
        return cache.get(datasets)

    def _read_each(self, datasets: tuple[str, ...], rows: Rows) -> Iterable[Array]:
        if len(datasets) > 1 and isinstance(rows, range) and (alike := self._alike(datasets)):
            return alike[0].spans_of(self._raw, alike, [rows]).reshape(len(datasets), -1)
        return (self.read(name, rows) for name in datasets)

    def predicate(self, rows: Rows) -> Array:
        """A file without predicates holds only physics."""
        if not self.snapshot.has_predicate:
            return np.zeros(len(rows), bool)
        return np.asarray(self.read(names.PREDICATE, rows) != 0)

    def _weights(self, rows: Rows) -> Array:
        weights = np.ones(len(rows))
        stored = bisect.bisect_left(rows, self.snapshot.length(names.WEIGHTS))
        if stored:
            weights[:stored] = self.read(names.WEIGHTS, rows[:stored])
        return weights

    def entries(self, start: int, stop: int) -> Array:
        """The step index's entries for a range of rows, cut to it."""
        low, high = 0, self.snapshot.length(names.STEPS)
        if high > _FEW_ENTRIES:

            def first_row(entry: int) -> int:
                return int(self.read(names.STEPS, range(entry, entry + 1))[0, START])

            low = max(0, bisect.bisect_right(range(high), start, key=first_row) - 1)
            high = bisect.bisect_left(range(high), stop, low, key=first_row)
        if low == high:
            return np.empty((0, 3), np.int64)
        found = steps.check_entries(self.read(names.STEPS, range(low, high)), self.snapshot.path)
        found = found[(found[:, STOP] > start) & (found[:, START] < stop)]
        found[:1, START] = np.maximum(found[:1, START], start)
        found[-1:, STOP] = np.minimum(found[-1:, STOP], stop)
        return found

    def steps(self, rows: Rows) -> Array:
        return steps.steps_of(self.entries(int(rows[0]), int(rows[-1]) + 1), as_array(rows))


def _between_chunks(rows: Rows, window: int, chunk_rows: int) -> list[int]:
    """Places that cut `rows` into windows, but no chunk in two: each is unpacked whole."""
    edges = [0]
    while edges[-1] + window < len(rows):
        end = (int(rows[edges[-1] + window - 1]) // chunk_rows + 1) * chunk_rows
        edges.append(bisect.bisect_left(rows, end, edges[-1]))
    return edges if edges[-1] == len(rows) else [*edges, len(rows)]


def as_array(rows: Rows) -> Array:
    return np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows


def visit(file: CachedFile, action: Callable[[FileReader], T]) -> T:
    """Run `action`, more than once if a commit gets in its way.

    Bytes at known addresses never change under a commit. But the hyperslab engine rewrites
    filtered chunks and index nodes, so what h5py read from a changing file must be confirmed.
    """

    def look(raw: RawFile) -> tuple[tuple[T, set[str]], object]:
        with contextlib.ExitStack() as handles:
            reader = FileReader(file, raw, handles)
            try:
                with access.translating(raw.path):
                    result = action(reader)
            except (FileError, DataError):
                file.arrays.clear()
                with tolerating(FileError):  # a failed read, of which the first error tells
                    file.verify(raw)  # if the file was replaced or rolled back, say so
                raise
            file.verify(raw)
        return (result, reader.holed), [array.checksum for array in reader.opened.values()]

    path = file.snapshot.path
    result, holed = steadily(path, look, file.verified)
    if holed and not file.reported_holes:
        file.reported_holes = True
        warn(f"{path}: some rows of {sorted(holed)} were never written, and read as zeros")
    return result


def step_range(file: CachedFile) -> tuple[int, int] | None:
    """The lowest and highest step. This checks the whole index."""
    snapshot = file.snapshot

    def find(reader: FileReader) -> tuple[int, int] | None:
        found: list[int] = []
        for start, stop in steps.pages(snapshot.length(names.STEPS)):
            entries = steps.check_entries(
                reader.read(names.STEPS, range(start, stop)), snapshot.path
            )
            own = entries[entries[:, START] < snapshot.rows, STEP]
            found += [int(own.min()), int(own.max())] if len(own) else []
        return (min(found), max(found)) if found else None

    return visit(file, find) if snapshot.has_steps else None

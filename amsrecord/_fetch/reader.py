"""Reading segments of one file into a batch. Every read goes through `FileReader.fill_all`."""

import bisect
import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import h5py
import numpy as np

from amsrecord._base import loops
from amsrecord._base.checks import Array, Batch, DType, listing
from amsrecord._base.ranges import Ranges
from amsrecord._fetch.arrays import Arrays, ContiguousArrays, GzipArrays, LibraryArrays, PlainArrays
from amsrecord._fetch.segments import Segments, expand
from amsrecord._files import unwritten
from amsrecord._files.live import DataFile
from amsrecord._files.verify import Verifier
from amsrecord._hdf5 import access, values
from amsrecord._hdf5.chunktree import MissingChunks
from amsrecord._hdf5.readable import readable
from amsrecord._io.rawfile import RawFile
from amsrecord._schema import names, steps
from amsrecord._schema.checksums import MOST_UNPACKED_BYTES
from amsrecord._schema.fields import PREDICATE, STEP_FIELDS, Field, Role
from amsrecord._schema.steps import START
from amsrecord.errors import DataError, FileError, is_damage

_TILE_BYTES = 2**20  # rows are rearranged a tile at a time, so that they stay in the cache
_UNPACKED_BYTES = 2**21  # of compressed chunks at a time
_FEWEST_TILE_ROWS = 1000  # or each column's read would be short
_LONG_BYTES = 2**10  # from this size, a segment is read straight into the batch
_VERIFIED_BYTES = 2**16  # of a segment in one dataset, which then holds whole entries of the log
_LONG_ROWS, _LONG_COPY_BYTES = 128, 2**16  # from either, a segment is copied by slice, not by index
_FEW_COLUMNS, _COLUMNS_AT_ONCE = 8, 64
_FEWEST_IN_C = 2**13  # values; for fewer, the call costs more than it saves
_FEW_SEGMENTS = 4
_FEW_ENTRIES = 1024


class _Location(NamedTuple):
    """Where a file stores a field."""

    datasets: tuple[str, ...]
    by_column: bool  # whether each of those is one column
    picks: list[int] | None  # if not, the wanted columns of the one dataset; None for all
    stored_shape: tuple[int, ...]  # of a row, as it is read
    lacking: Array  # the starts and stops of the ranges of rows that have no value
    unpacked_rows: int  # at a time; 0 without gzip


class FileReader:
    """Reads the rows that a file had when its Dataset was opened. `visit` makes one."""

    def __init__(self, file: DataFile, raw: RawFile):
        self.info, self._accept_holes, self._raw = file.info, file.accept_holes, raw
        self._cache = file.cache if file.keep_addresses else {}
        self.through_library: dict[object, LibraryArrays] = {}
        self._handles: contextlib.ExitStack | None = None
        self._file: h5py.File | None = None

    def fill_all(self, fields: Sequence[Field], segments: Segments, out: Batch) -> None:
        """Read segments of some fields, and put each at its place in `out`."""
        locations = [*map(self._locate, fields)]
        for field, location in zip(fields, locations):
            self._fill_field(field, location, segments, out[field.name])
        for location in locations:  # only now, since the extras share one checksum
            self.verify(location.datasets, segments)

    def _fill_field(
        self, field: Field, location: _Location, segments: Segments, out: Array
    ) -> None:
        groups = segments.between(location.lacking) if len(location.lacking) else [(0, segments)]
        for edges_before, some in groups:
            if edges_before % 2:
                out[expand(some.places, some.counts, some.step)] = field.filler
                continue
            try:
                self._fill_stored(field, location, some, out)
            except Exception as error:
                self.verify(location.datasets, segments)  # a mismatch tells more of the cause
                own = access.translated(error, self.info.path)
                if own is error or not is_damage(own):
                    raise
                low, high = some.starts.min(), (some.starts + some.counts).max() - 1
                raise FileError(
                    f"{self.info.path} is damaged: some of rows {low} to {high} of "
                    f"{listing(location.datasets, 4)} cannot be read: {error}"
                ) from error

    def can_read_blocks(self, field: Field, rows: Array) -> bool:
        """Whether parts of these rows can be read alone. A checksum needs its whole row, once."""
        datasets = self._locate(field).datasets
        is_plain = isinstance(self._direct(datasets), PlainArrays)
        if not (is_plain and field.columns) or self.info.unwritten:
            return False
        verifier = self._verifier_for(datasets)
        return verifier is None or verifier.has_checked(datasets, rows)

    def read_block(self, field: Field, row: int, block: Sequence[slice]) -> Array:
        """Read a block of the grid in one row, if `can_read_blocks` allows."""
        datasets, _, picks, shape, *_ = self._locate(field)
        arrays = self._direct(datasets)
        assert isinstance(arrays, PlainArrays)
        *outer, last = (range(size)[own] for size, own in zip(shape[1:], block))
        lines = np.ix_(picks or range(shape[0]), *outer, last[:1])
        starts = np.asarray(np.ravel_multi_index(lines, shape))
        found = arrays.read_lines(self._raw, row, starts.ravel(), last[-1] + 1 - last[0])
        found = found.reshape(*starts.shape[:-1], -1)[..., :: last.step]
        return values.cast(found, field.dtype, f"{self.info.path}: {field.name!r}")

    def _fill_stored(self, field: Field, location: _Location, some: Segments, out: Array) -> None:
        try:
            self._fill(self._arrays(location.datasets, out.dtype), field, location, some, out)
        except MissingChunks as missing:
            self._refuse_unknown_holes([location.datasets[tree] for tree in missing.trees])
            self._fill(self._library(location.datasets, out.dtype), field, location, some, out)

    @property
    def verifier(self) -> Verifier:
        verifier: Verifier | None = self._cache.get(Verifier)
        if verifier is None:
            # Another thread may be making one too, and both must use the same.
            verifier = self._cache.setdefault(Verifier, Verifier(self.info, self.stored))
        return verifier

    def _verifier_for(self, datasets: tuple[str, ...]) -> Verifier | None:
        """The file's verifier, or None if nothing is left to check in these datasets."""
        if self.info.log and self.info.verifies and not self.verifier.is_done(datasets):
            return self.verifier
        return None

    def _offer(self, location: _Location, segments: Segments, found: Array, places: Array) -> None:
        """Verify long segments as they lie in `found`, so that only their ends are read twice."""
        is_long = segments.rows * found.strides[1] >= _VERIFIED_BYTES * len(segments)
        if is_long and (verifier := self._verifier_for(location.datasets)):
            stops = segments.starts + segments.counts
            verifier.offer(location.datasets, segments.starts, stops, found, places)

    def verify(self, datasets: tuple[str, ...], segments: Segments) -> None:
        """Raise unless these rows of one field's datasets match their checksums."""
        if verifier := self._verifier_for(datasets):
            starts, stops = segments.starts, segments.starts + segments.counts
            is_cheap = not (self._raw.few_calls or self.info.unpacked_rows(datasets[0]))
            if len(segments) > _FEW_SEGMENTS and is_cheap:
                verifier.look_ahead(
                    self.stored, datasets, starts.item(0), segments.stop, len(starts)
                )
            for mismatch in verifier.mismatches(self.stored, datasets, starts, stops):
                raise mismatch.error(self.info)

    def stored(self, datasets: tuple[str, ...], ranges: Ranges) -> Sequence[Array] | Array:
        """Some rows of each of some datasets, as they are stored and not verified."""
        if len(datasets) == 1 or self._direct(datasets):
            return self._arrays(datasets, None).read(self._raw, Segments.of_ranges(ranges))
        return [self.stored((name,), ranges)[0] for name in datasets]

    def _fill(
        self, arrays: Arrays, field: Field, location: _Location, segments: Segments, out: Array
    ) -> None:
        stored = out.T if location.by_column else out[None]  # as (datasets, rows, ...)
        is_long = segments.rows * stored.strides[1] >= _LONG_BYTES * len(segments)
        as_stored = stored[0].flags.c_contiguous and location.picks is None and segments.step == 1
        if is_long and as_stored and isinstance(arrays, PlainArrays) and arrays.dtype == out.dtype:
            arrays.read_to_places(self._raw, segments, stored)
            self._offer(location, segments, stored, segments.places)
            return
        for tile, found in self._read_tiles(arrays, location, segments, out.itemsize):
            if location.picks:
                found = found.reshape(1, tile.rows, *location.stored_shape)[:, :, location.picks]
            if field.role is Role.PREDICATE and out.dtype == bool:
                found = found != 0
            elif found.dtype != out.dtype:
                found = values.cast(found, out.dtype, f"{self.info.path}: {field.name!r}")
            _place(
                found.T if location.by_column else found.reshape(tile.rows, *out.shape[1:]),
                tile,
                out,
            )

    def _read_tiles(
        self, arrays: Arrays, location: _Location, segments: Segments, itemsize: int
    ) -> Iterator[tuple[Segments, Array]]:
        """Read segments a few at a time, so that their rows are still in the cache when placed."""
        row_bytes = max(1, math.prod(location.stored_shape) * itemsize)
        if isinstance(arrays, GzipArrays):
            size = location.unpacked_rows
            firsts = segments.chunks(size)[:: max(1, _UNPACKED_BYTES // (size * row_bytes))] * size
            for _, tile in segments.between(firsts):
                if size * row_bytes > MOST_UNPACKED_BYTES:
                    yield tile, arrays.read(self._raw, tile)
                else:
                    yield tile, self._unpack(arrays, location.datasets, tile, size)
            return
        size = max(_TILE_BYTES // row_bytes, _FEWEST_TILE_ROWS if location.by_column else 1)
        if isinstance(arrays, LibraryArrays) and size > 1:
            size *= 8  # each call of h5py's is slow
        for tile in segments.split(size, arrays.chunk_rows):
            found = arrays.read(self._raw, tile)
            if not isinstance(arrays, LibraryArrays):  # which may have decoded them
                self._offer(location, tile, found, tile.counts.cumsum() - tile.counts)
            yield tile, found

    def _unpack(
        self, arrays: GzipArrays, datasets: tuple[str, ...], tile: Segments, size: int
    ) -> Array:
        """Read rows of compressed chunks. If need be, verify all of those chunks meanwhile."""
        if not (verifier := self._verifier_for(datasets)):
            return arrays.read(self._raw, tile)
        firsts = tile.chunks(size) * size
        counts = np.minimum(size, arrays.rows - firsts)
        whole = Segments(firsts, counts, counts.cumsum() - counts)
        found = arrays.read(self._raw, whole)
        verifier.offer(datasets, firsts, firsts + counts, found, whole.places)
        if np.array_equal(tile.starts, firsts) and np.array_equal(tile.counts, counts):
            return found
        starts = (
            tile.starts + (whole.places - firsts)[firsts.searchsorted(tile.starts, "right") - 1]
        )
        return np.asarray(found.take(expand(starts, tile.counts), 1))

    def _locate(self, field: Field) -> _Location:
        if (location := self._cache.get(key := (field.name, field.role, field.columns))) is None:
            location = self._cache[key] = self._find(field)
        return location

    def _find(self, field: Field) -> _Location:
        schema = self.info.schema
        stored = schema.fields.get(field.name, field)
        datasets, picks = schema.layout.datasets(stored), stored.places_of(field.columns)
        if field.role is Role.WEIGHT and field.name not in schema.fields:
            datasets = (names.WEIGHTS,)
        if by_column := schema.layout.by_column and field.name in names.SIDES:
            datasets, picks = tuple(datasets[pick] for pick in picks or range(len(datasets))), None
        lacking = np.array(self.info.lacking(field), np.int64).ravel()
        shape = field.shape if by_column else stored.shape
        unpacked = self.info.unpacked_rows(datasets[0])
        return _Location(datasets, by_column, picks, shape, lacking, unpacked)

    def _arrays(self, datasets: tuple[str, ...], dtype: DType | None) -> Arrays:
        return self._direct(datasets) or self._library(datasets, dtype)

    def _direct(self, datasets: tuple[str, ...]) -> Arrays | None:
        """A reader that needs no h5py, if the datasets are stored alike, in a known way."""
        if view := self.info.section.views.get(datasets[0]):
            dtype = self.info.arrays[datasets[0]].field.dtype
            return ContiguousArrays(view, dtype) if view.address else None
        if datasets not in self._cache:
            info, first = self.info, self.info.arrays[datasets[0]]
            stored = [info.arrays[name] for name in datasets]
            kinds = {(*own.field[1:3], own.chunk_rows, own.gzip) for own in stored}
            is_direct = len(kinds) == 1 and all(
                [*first.field.shape, *(own.address for own in stored)]
            )
            is_index = datasets[0] in names.INDEXES
            rows = min(info.length(datasets[0]), 2**63 if is_index else info.rows)
            kind = GzipArrays if first.gzip else PlainArrays
            arrays = kind(self._raw, info, datasets, rows) if is_direct else None
            self._cache[datasets] = arrays
            return arrays
        return self._cache.get(datasets)

    def _library(self, datasets: tuple[str, ...], dtype: DType | None) -> LibraryArrays:
        if (key := (datasets, dtype)) not in self.through_library:
            handles = self._handles = self._handles or contextlib.ExitStack()
            if self._file is None:
                self._file = handles.enter_context(access.open_to_read(self._raw))
            file, path = self._file, self._raw.path
            views = self.info.section.views
            opened = {
                name: handles.enter_context(
                    readable(file, views[name].dataset if views else name, path)
                )
                for name in datasets
            }
            self.through_library[key] = LibraryArrays(self.info, opened, dtype)
        return self.through_library[key]

    def _refuse_unknown_holes(self, datasets: list[str]) -> None:
        """Raise if rows were never written, unless `open` saw them or was told to fill them."""
        for name in datasets:
            if not (self._accept_holes or name in self.info.unwritten):
                problem = f"{self.info.path}: some rows of {name!r} were never written"
                raise DataError(f"{problem}. {unwritten.ADVICE}") from None

    def __enter__(self) -> "FileReader":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._handles:
            self._handles.close()

    def read(self, field: Field, start: int, stop: int) -> Array:
        """Read a range of rows of a field, of the step index or of the rollback log."""
        out = np.empty((stop - start, *field.shape), field.dtype)
        self.fill_all([field], Segments.of_range(start, stop), {field.name: out})
        return out

    def predicate(self, start: int, stop: int) -> Array:
        """For each of a range of rows, whether a surrogate computed it."""
        return self.read(PREDICATE, start, stop)

    def entries(self, start: int, stop: int) -> Array:
        """The step index's entries for a range of rows, cut to that range."""
        if (section := self.info.section).views:  # each row is a step
            rows = np.arange(start, stop if section.stepped else start)
            return steps.entries_of(section.first_step + rows * section.step_gap, start)
        low, high = 0, self.info.length(names.STEPS)
        if high > _FEW_ENTRIES and stop - start < self.info.rows:

            def first_row(entry: int) -> int:
                return int(self.read(STEP_FIELDS[names.STEPS], entry, entry + 1)[0, START])

            low = max(0, bisect.bisect_right(range(high), start, key=first_row) - 1)
            high = bisect.bisect_left(range(high), stop, low, key=first_row)
        found = self.index(low, high) if low < high else np.empty((0, 3), np.int64)
        return steps.entries_within(found, start, stop)

    def index(self, start: int, stop: int) -> Array:
        """Read and check a range of the step index's entries."""
        return steps.check_entries(self.read(STEP_FIELDS[names.STEPS], start, stop), self.info.path)


def _place(rows: Array, segments: Segments, out: Array) -> None:
    """Copy the segments' rows, which lie one after the other, to their places in `out`."""
    places, counts, step = segments.places, segments.counts, segments.step
    is_long = len(rows) >= _LONG_ROWS * len(segments) * (1 if rows.flags.c_contiguous else 4)
    if segments.fills_one_range:
        copy_rows(rows, out[places.item(0) : places.item(0) + len(rows)])
    elif is_long or rows.nbytes >= _LONG_COPY_BYTES * len(segments):
        for place, count, end in zip(places.tolist(), counts.tolist(), counts.cumsum().tolist()):
            copy_rows(rows[end - count : end], out[place : place + count * step : step])
    elif out.flags.c_contiguous and out.size and not out.dtype.hasobject:
        # NumPy moves a row several times faster as one item than as an array.
        whole = np.dtype((np.void, out.strides[0]))
        together = (
            rows if rows.flags.c_contiguous else copy_rows(rows, np.empty(rows.shape, rows.dtype))
        )
        source, target = (own.reshape(-1).view(whole) for own in (together, out))
        target.put(expand(places, counts, step), source)
    else:
        out[expand(places, counts, step)] = rows


def copy_rows(rows: Array, out: Array) -> Array:
    """`out[:] = rows`, but several times faster where it turns columns into rows."""
    if rows.ndim != 2 or rows.flags.c_contiguous or out.strides[0] == out.itemsize:
        out[:] = rows
    elif rows.size >= _FEWEST_IN_C and loops.join_columns(rows, out):
        return out
    elif rows.shape[1] <= _FEW_COLUMNS and out.dtype.kind in "iuf":
        np.positive(rows.T, out.T)  # a copy whose inner loop runs along the rows
    else:
        for start in range(0, rows.shape[1], _COLUMNS_AT_ONCE):
            out[:, start : start + _COLUMNS_AT_ONCE] = rows[:, start : start + _COLUMNS_AT_ONCE]
    return out

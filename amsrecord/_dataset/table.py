"""Tables: pure maps from positions to segments of files, and the one way to read them."""

import dataclasses
import enum
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from amsrecord._base.checks import Array, Batch, DType, Progress
from amsrecord._base.memory import check_fits
from amsrecord._base.threads import parallel_map, thread_count
from amsrecord._dataset.rowsets import AllRows, RowSet
from amsrecord._fetch.segments import Segments, expand
from amsrecord._fetch.virtual import Reader, visit_any
from amsrecord._files.info import FileInfo
from amsrecord._files.live import DataFile
from amsrecord._schema.fields import Field, Role
from amsrecord._schema.steps import steps_of

_LARGE_ROW_BYTES = 2**18  # a copy of such a row costs more than a visit to its file
_HUGE_ROW_BYTES = 2**22  # and such a row is taken to have compressed chunks of its own
_BLOCK_BYTES = 2**22
_TASK_BYTES = 2**23
_MOST_BLOCK_ROWS = 2**17
_WORTH_A_THREAD = 2**18  # bytes in a task, on average


class Origin(enum.Enum):
    """A label that differs within a run."""

    STEP = "step"
    RANK = "rank"


Labels = Mapping[str, Origin | Array]  # the values of the fields that no file stores


@dataclasses.dataclass(frozen=True)
class Part:
    """The rows that one file gives to a table."""

    file: DataFile
    kept: RowSet
    count: int  # its positions; fewer than `kept` has if it stands for an earlier state
    history: int = 0  # the same for parts that the same operations made, also after a refresh
    joined: tuple[int, tuple[int, ...]] = (0, ())  # see `Table.index_in_concat`
    stretch: int = 0  # a file gives a part for each size that its job has had
    labels: Labels = dataclasses.field(default_factory=dict)

    @classmethod
    def whole(cls, file: DataFile) -> "Part":
        return cls(file, AllRows(file.info.rows), file.info.rows)

    @property
    def info(self) -> FileInfo:
        return self.file.info

    @property
    def offsets(self) -> range:
        """The offsets of the file's rows that make up one row of the table."""
        return range(1)

    @functools.cached_property
    def chunk_edges(self) -> Array | None:
        """The positions at which compressed chunks begin, and its count. None without gzip.

        A window counts for the chunk of its first row.
        """
        if not (rows := self.file.chunk_starts()):
            return None
        edges = np.array([0, *map(self.kept.count_before, rows[1:]), self.count])
        return np.unique(np.minimum(edges, self.count))

    def continues(self, before: "Part | None") -> bool:
        """Whether this is a later stretch of the same file, and not that file once more."""
        return bool(before and before.info.path == self.info.path and before.stretch < self.stretch)

    def segments(self, positions: Segments) -> Segments:
        """The file's rows at these positions."""
        return self.kept.select(positions)

    def first_rows(self, start: int, stop: int) -> Array:
        """For each of a range of positions, its row in the file, or its window's first row."""
        found = self.kept.select(Segments.of_range(start, stop))
        return expand(found.starts, found.counts)


@dataclasses.dataclass(frozen=True, kw_only=True)
class WindowPart(Part):
    """The windows that one file gives to a table. `kept` has their first rows.

    All steps that matter have equally many rows, so a window's other rows follow at a fixed stride.
    """

    length: int
    spacing: int
    step_rows: int
    step_gap: int  # by how much the numbers of recorded steps rise; 0 if no two follow each other

    @property
    def offsets(self) -> range:
        stride = self.step_rows * self.spacing
        return range(0, self.length * stride, stride)

    def segments(self, positions: Segments) -> Segments:
        """The file's rows for these windows, placed as if windows and steps were one axis."""
        firsts, length = self.kept.select(positions), self.length
        if self.offsets.step == 1:  # each window is one range of the file
            starts, places = (expand(own, firsts.counts) for own in (firsts.starts, firsts.places))
            return Segments.of_unsorted(starts, np.full(len(starts), length), places * length)
        starts = np.array(self.offsets)[:, None] + firsts.starts
        places = np.arange(length)[:, None] + firsts.places * length
        counts = np.tile(firsts.counts, length)
        return Segments.of_unsorted(starts.ravel(), counts, places.ravel(), length)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _StepPart(Part):
    """One step of each of a file's windows."""

    offset: int

    def segments(self, positions: Segments) -> Segments:
        return self.kept.select(positions).shifted(self.offset)


Records = tuple[Batch, Part, Array, Array]  # values; and their part, rows in its file, and steps


class Window(NamedTuple):
    length: int
    spacing: int


class Table:
    """Some fields of some parts, one part after the other. Each part has at least one row.

    With a `window`, the parts are windows, and each field has an axis of steps after that of rows.
    """

    is_ragged = False

    def __init__(
        self,
        parts: Sequence[Part],
        fields: Mapping[str, Field],
        window: Window | None = None,
        depth: int = 0,
    ):
        self.parts, self.fields, self.window, self._depth = parts, dict(fields), window, depth
        self.axes = (window.length,) if window else ()
        self.row_bytes = max(1, math.prod(self.axes) * sum(f.row_bytes for f in fields.values()))

    @classmethod
    def concat(cls, tables: Sequence["Table"], fields: Mapping[str, Field]) -> "Table":
        """Join tables. The first one's parts are reused, so that appending in a loop is fast."""
        depth, parts = tables[0]._depth + 1, list(tables[0].parts)
        for index, table in enumerate(tables[1:], 1):
            for part in table.parts:
                joined = depth, (index, *table.index_in_concat(part))
                parts.append(dataclasses.replace(part, joined=joined))
        return cls(parts, fields, next((own.window for own in tables if own.fields), None), depth)

    def index_in_concat(self, part: Part) -> tuple[int, ...]:
        """Which argument of each `concat` a part came from, the last call first.

        A part notes this only when it is not in the first argument. The calls since then gave 0.
        """
        depth, indices = part.joined
        return (0,) * (self._depth - depth) + indices

    def over(self, parts: Sequence[Part], window: Window | None = None) -> "Table":
        """A table with the same fields, over other parts."""
        kept = [part for part in parts if part.count]
        return type(self)(kept, self.fields, window or self.window, self._depth)

    def of(self, fields: Mapping[str, Field]) -> "Table":
        """A table with other fields, over the same parts."""
        return type(self)(self.parts, fields, self.window, self._depth)

    @functools.cached_property
    def by_step(self) -> list["Table"]:
        """For each step of the windows, a table of its rows. Without windows, this table alone."""
        if not self.window:
            return [self]
        each = (
            [
                _StepPart(own.file, own.kept, own.count, labels=own.labels, offset=n)
                for n in own.offsets
            ]
            for own in self.parts
        )
        return [Table(parts, self.fields) for parts in zip(*each)]

    def as_type(self, dtype: DType | None) -> "Table":
        """A table that reads floating-point fields as `dtype`. Integers and extras stay exact."""
        if dtype is None:
            return self
        fields = self.fields.items()
        return self.of({k: f._replace(dtype=dtype) if f.takes_dtype else f for k, f in fields})

    @functools.cached_property
    def starts(self) -> Array:
        """The first position of each part, and at the end the number of rows."""
        return np.cumsum([0, *(part.count for part in self.parts)])

    @functools.cached_property
    def rows(self) -> int:
        return int(self.starts[-1])

    @functools.cached_property
    def slow_disk(self) -> bool:
        return any(part.file.slow_disk for part in self.parts)

    @functools.cached_property
    def stored_files(self) -> list[FileInfo]:
        """The files on disk that give rows. One that was named twice comes twice."""
        found, before = [], None
        for part in self.parts:
            if not part.continues(before):
                found += [member.info for member in part.file.members]
            before = part
        return found

    @functools.cached_property
    def is_plain(self) -> bool:
        """Whether every row is stored uncompressed, and can be read without its neighbours."""
        kinds = {id(info.arrays): info.arrays for info in self.stored_files}
        return all(array.is_plain for arrays in kinds.values() for array in arrays.values())

    @functools.cached_property
    def has_large_rows(self) -> bool:
        """Whether each row is contiguous on disk and large enough to be worth a read of its own."""
        in_one = all(part.offsets.step == 1 for part in self.parts)
        size = self.row_bytes // (1 if in_one else math.prod(self.axes))
        return size >= _HUGE_ROW_BYTES or (size >= _LARGE_ROW_BYTES and self.is_plain)

    @functools.cached_property
    def stored_by_column(self) -> set[str]:
        """The fields that are quickest to read into arrays whose columns are contiguous."""
        by_column = not self.window and all(own.info.schema.layout.by_column for own in self.parts)
        return {name for name, field in self.fields.items() if field.columns and by_column}

    @functools.cached_property
    def fields_with_any_units(self) -> dict[str, Field]:
        """The fields, including the units that only some of the files state."""
        schemas = {id(info.schema): info.schema for info in self.stored_files}
        known = {name: unit for own in schemas.values() for name, unit in own.units.items()}
        fields = dict(self.fields)
        for name, field in self.fields.items() if known else ():
            if any(units := tuple(known.get(column, "") for column in field.columns)):
                fields[name] = field._replace(units=units)
            elif name in known and not field.columns:
                fields[name] = field._replace(meaning=field.meaning._replace(unit=known[name]))
        return fields

    @property
    def block_bytes(self) -> int:
        """The most memory that one of its `blocks` takes."""
        return max(_BLOCK_BYTES, self.row_bytes)

    @property
    def block_rows(self) -> int:
        return min(self.block_bytes // self.row_bytes, _MOST_BLOCK_ROWS)

    def blocks(self, progress: Progress | None = None, scale: int = 1) -> Iterator[tuple[int, int]]:
        """Ranges of positions, each within one file and small enough to hold in memory."""
        size = scale * self.block_rows
        for low, end in pairwise(self.starts.tolist()):
            for start in range(low, end, size):
                yield start, (stop := min(start + size, end))
                if progress:
                    progress(stop, self.rows)

    def end_of_chunk(self, position: int) -> int:
        """The first position from this one on that does not lie within a compressed chunk."""
        index = int(self.starts.searchsorted(position, "right")) - 1
        if (
            self.is_plain
            or position >= self.rows
            or (edges := self.parts[index].chunk_edges) is None
        ):
            return position
        first = self.starts.item(index)
        return int(first + edges[edges.searchsorted(position - first)])

    @functools.cached_property
    def shuffled_chunks(self) -> Array | None:
        """Where each compressed chunk begins, and the end, if all files are shuffled by those."""
        found = []
        for part, first in zip(self.parts, self.starts.tolist()):
            if not part.info.shuffles_by_chunk or part.chunk_edges is None:
                return None
            found.append(part.chunk_edges[:-1] + first)
        return np.concatenate([*found, [self.rows]])

    def count_samples(self, start: int, stop: int) -> int:
        """The most rows that a range has, if each step of a window and each point counts as one."""
        return (stop - start) * math.prod(self.axes)

    def empty(self, rows: int) -> Batch:
        """A batch of this many rows, yet to be filled."""
        if rows * self.row_bytes > _BLOCK_BYTES:
            check_fits(rows * self.row_bytes, f"reading {rows:,} rows")
        fields = self.fields.items()
        return {name: np.empty((rows, *self.axes, *f.shape), f.dtype) for name, f in fields}

    def read(self, start: int, stop: int) -> Batch:
        """Read a range of rows."""
        return self.fetch(Segments.of_range(start, stop), self.empty(stop - start))

    def take(self, positions: Array) -> Batch:
        """Read rows by position, in any order and with repeats."""
        out, order = self.empty(len(positions)), positions.argsort(kind="stable")
        return self.fetch(Segments(positions[order], np.ones_like(order), order), out)

    def fetch(self, positions: Segments, out: Batch, labels: Labels | None = None) -> Batch:
        """Read the rows at some positions into their places in `out`, for each field in it.

        `labels` are for all parts, beside their own.
        """
        if not positions.rows:
            return out
        targets = out
        if self.window:
            shapes = {name: (len(own) * own.shape[1], *own.shape[2:]) for name, own in out.items()}
            targets = {name: own.reshape(shapes[name]) for name, own in out.items()}

        def run(task: tuple[Part, Segments]) -> None:
            part, segments = task[0], task[0].segments(task[1])

            own = {**part.labels, **labels} if labels else part.labels

            def fill(reader: Reader) -> None:
                reader.fill_all(
                    [self.fields[k] for k in targets if k not in own], segments, targets
                )
                for name in own.keys() & targets.keys() if own else ():
                    _fill_label(reader, own[name], segments, targets[name])

            visit_any(part.file, fill)

        row_bytes = max(1, math.prod(self.axes) * sum(self.fields[k].row_bytes for k in out))
        tasks = self._plan(positions, row_bytes)
        is_long = positions.rows * row_bytes > _WORTH_A_THREAD * max(8, len(tasks))
        if len(tasks) > 1 and (is_long or self.slow_disk):
            threads = thread_count(self.slow_disk, releases_gil=is_long)
            list(parallel_map(run, tasks, threads, self.row_bytes))
        else:
            for task in tasks:
                run(task)
        return out

    def _plan(self, positions: Segments, row_bytes: int) -> list[tuple[Part, Segments]]:
        """Share positions out into tasks, each of which is one visit to a file."""
        size = max(1, min(_TASK_BYTES // row_bytes, 2 * _MOST_BLOCK_ROWS))
        if self.slow_disk and self.is_plain:  # many tasks at once hide the waits
            size = max(1, min(size, max(positions.rows // 32, size // 64)))
        tasks = []
        for index, own in positions.between(self.starts):
            file = (part := self.parts[index - 1]).file
            own = own.shifted(-self.starts.item(index - 1))
            rows = size * len(file.members)  # each costs a visit, for only its share of the bytes
            if own.rows > rows and (edges := part.chunk_edges) is not None:
                every = max(1, rows * (len(edges) - 1) // part.count)
                shares = [share for _, share in own.between(edges[::every])]
            else:
                shares = own.split(rows, file.rows_together)
            tasks += [(part, share) for share in shares]
        return tasks

    def origins(self, start: int, stop: int) -> tuple[Part, Array, Array]:
        """For a range of positions within one part: that part, and their rows and steps."""
        index = int(self.starts.searchsorted(start, "right")) - 1
        part, first = self.parts[index], self.starts.item(index)
        rows = part.first_rows(start - first, stop - first)
        entries = visit_any(
            part.file, lambda reader: reader.entries(rows.item(0), rows.item(-1) + 1)
        )
        return part, rows, steps_of(entries, rows)

    def records(self, start: int, stop: int, *, by_column: bool = False) -> Records:
        """Read a range of positions within one part, as a file would store them."""
        batch = self.empty(stop - start)
        for name in self.stored_by_column if by_column else ():  # so nothing is transposed
            batch[name] = batch[name].reshape(batch[name].shape[::-1]).T
        return self.fetch(Segments.of_range(start, stop), batch), *self.origins(start, stop)

    def join(self, batches: Sequence[Batch]) -> Batch:
        if len(batches) == 1:
            return batches[0]
        return {name: np.concatenate([own[name] for own in batches]) for name in batches[0]}

    def pick(self, batch: Batch, rows: slice) -> Batch:
        """A copy of some rows of a batch."""
        return {name: values[rows].copy() for name, values in batch.items()}

    def count_surrogate(self, batch: Batch) -> int:
        """How many rows of a batch a surrogate computed."""
        flags = (name for name, field in self.fields.items() if field.role is Role.PREDICATE)
        return sum(int(np.count_nonzero(batch[name])) for name in flags)


def _fill_label(reader: Reader, label: Origin | Array, segments: Segments, out: Array) -> None:
    value: Array | int | None = reader.info.rank if isinstance(label, Origin) else label
    if label is Origin.STEP:
        entries = reader.entries(segments.starts.item(0), segments.stop)
        value = steps_of(entries, expand(segments.starts, segments.counts))
    out[expand(segments.places, segments.counts, segments.step)] = value

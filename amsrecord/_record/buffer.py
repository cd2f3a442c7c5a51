"""Where appended rows wait for their commit."""

import bisect
import math
import mmap
import operator
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from amsrecord._base.checks import Array, DType
from amsrecord._record.arguments import for_all_rows
from amsrecord._schema import names
from amsrecord._schema.fields import Field
from amsrecord._schema.rounding import round_in_place
from amsrecord._schema.schema import Schema, Values
from amsrecord._store.commits import Commit
from amsrecord._store.rankfile import RankFile

_BYTES = 4 * 2**20
_MOST_BYTES = 32 * 2**20
_MOST_ROWS = 2**16
_FEWEST_ROWS = 2**15  # so that the write of a column is worth its system call
_FEW_ROWS = 128  # beyond this, a memoryview is too slow for strided columns
_NUMBERS = {np.dtype(np.float64): (float, np.float64), np.dtype(np.int64): (int, np.int64)}

# What the arguments of an append raise where they are not in a `Form`.
_MISFITS = (TypeError, ValueError, KeyError, OverflowError, NotImplementedError)


def row_bytes(schema: Schema) -> int:
    return sum(field.row_bytes for field in schema.fields.values())


def commit_rows(schema: Schema) -> int:
    """How many rows make a commit worth its system calls."""
    size = sum(field.row_bytes for field in (*schema.sides, *schema.extras))
    wide = min(_FEWEST_ROWS, _MOST_BYTES // size) if schema.layout.by_column else 0
    return min(max(_BYTES // size, wide), _MOST_ROWS)


class Form:
    """The containers, types and shapes of an append that `check_append` has accepted.

    A simulation passes the same form every time, and the check would cost more than a small append.
    So arguments in a known form are not checked again. Only an append that needs no conversion has
    a form: for any other, this raises `ValueError`.
    """

    def __init__(self, arguments: tuple[Any, ...], schema: Schema, arrays: dict[str, Array]):
        inputs, outputs, predicate, _ = arguments
        self._inputs_type, self._outputs_type = type(inputs), type(outputs)
        self._has_predicate = predicate is not None
        # For each value: its field, and its part of the buffer in the value's own shape.
        self._fields: list[Field] = []
        self._targets: list[Array] = []
        sides = zip(schema.sides, (inputs, outputs))
        found = [self._learn_side(side, given, arrays[side.name]) for side, given in sides]
        found.append((0, lambda _: ()))  # for states alone, which have no outputs
        self._sides = (*found[0], *found[1])
        self._extras = [field.name for field in schema.extras]
        for name in [names.PREDICATE] * (predicate is not None) + self._extras:
            self._fields.append(schema.fields[name])
            self._targets.append(arrays[name])
        values = self.values_of(arguments)
        self._types = [*map(type, values)]
        self._has_rows = [np.ndim(v) == own.ndim for v, own in zip(values, self._targets)]
        self._leader = self._has_rows.index(True) if any(self._has_rows) else None
        if not self.rows_of(values):
            raise ValueError("the append needs a conversion")
        is_columns = all(self._has_rows) and all(
            own.strides == (own.itemsize,) for own in self._targets
        )
        self._memory = [target.data for target in self._targets if is_columns]

    def _learn_side(
        self, side: Field, given: Any, array: Array
    ) -> tuple[int, Callable[[Any], Any]]:
        """Record a side's targets. Returns its length (0 for an array) and an unpack function."""
        if type(given) is np.ndarray:
            self._fields.append(side)
            self._targets.append(array[:, 0] if given.ndim == 1 else array)
            return 0, lambda table: (table,)
        quantities = side.quantities
        if type(given) not in (dict, list, tuple) or len(given) != len(quantities):
            raise ValueError("the append needs a conversion")
        for own in quantities:  # splitting an axis never copies
            self._fields.append(side)
            self._targets.append(
                array[:, own.places].reshape(len(array), *own.shape, *array.shape[2:])
            )
        if type(given) is not dict:
            return len(given), tuple
        pick = operator.itemgetter(*(quantity.name for quantity in quantities))
        return len(given), pick if len(given) > 1 else lambda mapping: (pick(mapping),)

    def values_of(self, arguments: tuple[Any, ...]) -> list[Any]:
        """The arrays and numbers in (inputs, outputs, predicate, extras), in the file's order."""
        inputs, outputs, predicate, extras = arguments
        if type(inputs) is not self._inputs_type or type(outputs) is not self._outputs_type:
            raise TypeError("other containers")
        length, unpack, other_length, unpack_other = self._sides
        if (length and len(inputs) != length) or (other_length and len(outputs) != other_length):
            raise ValueError("other columns")
        values = [*unpack(inputs), *unpack_other(outputs)]
        if self._has_predicate or predicate is not None:
            values.append(predicate)
        if self._extras or extras is not None:
            if type(extras) is not dict or len(extras) != len(self._extras):
                raise ValueError("other extras")
            values += map(extras.__getitem__, self._extras)
        return values

    def rows_of(self, values: list[Any]) -> int:
        """How many rows the values have, or 0 if one of them has another type or shape."""
        if len(values) != len(self._targets):
            return 0
        rows = 1 if self._leader is None else len(values[self._leader])
        for value, target, has_rows in zip(values, self._targets, self._has_rows):
            if type(value) is np.ndarray:
                shape = (rows, *target.shape[1:]) if has_rows else target.shape[1:]
                if value.shape != shape or value.dtype != target.dtype:
                    return 0
            elif has_rows or target.ndim > 1 or type(value) not in _NUMBERS.get(target.dtype, ()):
                return 0
        return rows

    def copy(self, values: list[Any], start: int, room: int) -> int:
        """Copy values of this form into the buffer from place `start` on, if they fit into `room`.

        Returns their rows, or 0 if they were not copied.
        """
        if self._memory and [*map(type, values)] == self._types:
            rows = len(values[0])
            if rows <= room and (rows <= _FEW_ROWS or values[0].flags.contiguous):
                # A memoryview takes only values of its own type and shape, and checks that quickly.
                places = slice(start, start + rows)
                for memory, value in zip(self._memory, values):
                    memory[places] = value
                return rows
        if (rows := self.rows_of(values)) > room:
            return 0
        for target, value in zip(self._targets, values) if rows else ():
            target[start : start + rows] = value
        return rows

    def borrow(self, values: list[Any], rows: int) -> dict[str, Any]:
        """Values of this form by field, as `check_append` would give them. Nothing is copied."""
        found: dict[str, Any] = {}
        for value, field, target, has_rows in zip(
            values, self._fields, self._targets, self._has_rows
        ):
            array = value if has_rows else for_all_rows(np.asarray(value, target.dtype)[None], rows)
            if field.name in names.SIDES:
                found.setdefault(field.name, []).append(array.reshape(rows, -1, *field.shape[1:]))
            else:
                found[field.name] = array
        return found


class Buffer:
    """Memory for `capacity` rows, laid out as in the file. The caller tracks how many it holds.

    `copy_usual` takes appends of up to `largest` rows, and fills it up to `limit`. A `lazy` one
    takes memory only as far as it is filled.
    """

    first = 0  # the row of the file that goes into its first place
    previous: "Buffer | None" = None  # in the background, the one with the rows before that
    _form: Form | None = None

    def __init__(self, schema: Schema, capacity: int, largest: int, *, lazy: bool = False):
        empty: Callable[..., Array] = _lazily_empty if lazy else np.empty
        self._schema, self.capacity, self.limit, self.largest = schema, capacity, capacity, largest
        self._arrays: dict[str, Array] = {}  # rows first
        for name, field in schema.fields.items():
            if schema.layout.by_column and name in names.SIDES:
                # The padding keeps the columns out of each other's cache sets.
                self._arrays[name] = empty((field.shape[0], capacity + 16), field.dtype).T
            else:
                self._arrays[name] = empty((capacity, *field.shape), field.dtype)
        if names.WEIGHT in self._arrays:
            self._arrays[names.WEIGHT][:] = 1  # a Recorder samples every append, or none

    def learn(self, arguments: tuple[Any, ...]) -> None:
        """Remember the form of (inputs, outputs, predicate, extras), which passed the check."""
        try:
            self._form = Form(arguments, self._schema, self._arrays)
        except _MISFITS:
            self._form = None

    def copy_usual(self, row: int, arguments: tuple[Any, ...], most: int) -> int:
        """Copy an append of the known form and of up to `most` rows. Returns its rows, or 0."""
        if form := self._form:
            room = self.limit - (start := row - self.first)
            try:
                return form.copy(form.values_of(arguments), start, most if most < room else room)
            except _MISFITS:
                pass
        return 0

    def borrow_usual(self, arguments: tuple[Any, ...]) -> tuple[int, dict[str, Any]] | None:
        """The rows and the values of an append of the known form, or else None."""
        if form := self._form:
            try:
                if rows := form.rows_of(values := form.values_of(arguments)):
                    return rows, form.borrow(values, rows)
            except _MISFITS:
                pass
        return None

    def put(self, start: int, stop: int, values: Values) -> None:
        """Copy values in, as these rows of the file."""
        start, stop = start - self.first, stop - self.first
        for name, rows in values.items():
            target, place = self._arrays[name][start:stop], 0
            if isinstance(rows, np.ndarray):
                target[...] = rows
                continue
            for columns in rows:
                target[:, place : (place := place + columns.shape[1])] = columns

    def rows(self, start: int, stop: int) -> dict[str, Array]:
        """Views of these rows of the file, which a later `put` overwrites."""
        own = slice(start - self.first, stop - self.first)
        return {name: array[own] for name, array in self._arrays.items()}


def _lazily_empty(shape: tuple[int, ...], dtype: DType) -> Array:
    """`np.empty` without huge pages, so that memory becomes resident only as it is filled."""
    memory = mmap.mmap(-1, math.prod(shape) * dtype.itemsize, mmap.MAP_PRIVATE)
    return np.frombuffer(memory, dtype).reshape(shape)


class Backlog:
    """The rows that a Recorder has kept, and how to commit those that are not yet in its file.

    An exception can strike between any two lines, so one line decides: an append is kept once
    `rows` counts it. The rows from `stored` to `rows` are in `buffer`, or in its `previous`.
    """

    def __init__(self, file: RankFile, interval: float, keep_bits: int | None):
        self.file, self.interval, self.keep_bits = file, interval, keep_bits
        self.rows = self.stored = file.rows
        self.buffer: Buffer | None = None  # from the Recorder's first rows until it is closed
        # (first row, step) of each step, back to the last stored one. One that starts at `rows` is
        # left from an append that failed.
        self.steps: list[tuple[int, int]] = []
        self.commit_due = time.monotonic() + interval
        self.due = 0.0  # the time from which an append must go through its policy's `keep`
        self.unsettled = False  # a commit has failed, so the policy's `catch_up` must come next

    def commit_buffered(self, end: int) -> None:
        """Commit the buffered rows up to `end`."""
        while (buffer := self.buffer) and self.stored < end:
            stop = end
            if self.stored < buffer.first and buffer.previous:
                stop, buffer = min(end, buffer.first), buffer.previous
            values = buffer.rows(self.stored, stop)
            for side in values.keys() & names.SIDES if self.keep_bits else ():
                round_in_place(values[side], self.keep_bits or 0)
            self.commit(stop - self.stored, values)
        self.file.recover()  # rows can be in the file, and still lack their sync
        self.file.sync_if_due()

    def commit(self, count: int, values: Values) -> None:
        """Commit the rows that follow the stored ones, with the entries of their steps."""
        first, end = self.stored, self.stored + count
        steps = self.steps[: bisect.bisect_left(self.steps, (end,))]
        entries = np.array([*_entries(steps, first, end)], np.int64) if steps else None
        if self.file.lost and entries is not None:
            entries[:, 1:] -= self.file.lost
        self.file.commit(Commit(count, values, entries))
        self.count_stored()
        del self.steps[: max(0, len(steps) - 1)]
        self.commit_due = time.monotonic() + self.interval
        self.file.sync_if_due()

    def count_stored(self) -> None:
        """Update `stored` from the file. After a failure, that tells if the commit landed."""
        self.file.count()
        self.stored = self.file.rows + self.file.lost


def _entries(steps: list[tuple[int, int]], first: int, end: int) -> Iterator[tuple[int, int, int]]:
    """The step index's entries for the rows from `first` to `end`."""
    stops = [start for start, _ in steps[1:]] + [end]
    for (start, step), stop in zip(steps, stops):
        if stop > first:
            yield step, max(start, first), stop

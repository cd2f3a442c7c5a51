"""When rows are buffered and when they are committed."""

import time
from typing import Any

import numpy as np

from amsrecord import _checks
from amsrecord._checks import Array
from amsrecord._format import names
from amsrecord._format.schema import Labels
from amsrecord._record.batch import Batch, Shortcut, check_batch
from amsrecord._record.buffer import Buffer
from amsrecord._record.columns import Columns, resume
from amsrecord._record.options import Options
from amsrecord._record.rankfile import RankFile
from amsrecord._record.sampling.samplers import Sampling
from amsrecord.errors import ArgumentError


class Appender:
    """An exception can strike between any two lines, so each change has one deciding line.

    An append is kept once `rows` counts it. Rows from `committed` to `rows` are in the buffer.
    After a commit that did not end, `settle` asks the file whether it landed.
    """

    def __init__(self, file: RankFile, columns: Columns, options: Options):
        self.file = file
        self.closed: str | None = None  # why, as the end of a sentence
        self.rows = self.committed = file.rows
        self._columns = columns
        self._options = options
        self._shortcut: Shortcut | None = None
        self._sampling: Sampling | None = None
        self._unsettled = False
        self._due = time.monotonic() + options.flush_interval
        self._stepped: bool | None = None
        # (first row, step) of each run of rows, back to the last committed one. A run that
        # starts at `rows` is left from a failed append.
        self._runs: list[tuple[int, int]] = []
        self._idle_step = -1  # of the last append without rows

    @property
    def last_step(self) -> int | None:
        runs = [step for start, step in self._runs[-2:] if start < self.rows]
        stored = self.file.history.last_step
        step = max([self._idle_step, *runs, -1 if stored is None else stored])
        return None if step < 0 else step

    def append(self, inputs: Any, outputs: Any, predicate: Any, step: Any, where: Any) -> None:
        if self.closed:
            raise ArgumentError(f"the Recorder of {self.file.path} {self.closed}: open a new one")
        if self._unsettled:
            self.settle()
        runs, start = self._runs, self.rows
        if runs and runs[-1][0] >= start:
            runs.pop()
        plainly_next = type(step) is int and runs and self._idle_step <= runs[-1][1] <= step < 2**62
        if not plainly_next and (step is not None or self._stepped):
            step = self._check_step(step)

        count = 0
        if self._shortcut and where is None:
            count = self._buffer.try_put(start - self.committed, inputs, outputs, predicate)
        if not count:
            count = self._put(self._check(inputs, outputs, predicate, step, where), step)
            if not count:
                return
        if step is not None and not (runs and runs[-1][1] == step):
            runs.append((start, step))
        if time.monotonic() >= self._due:
            self._commit(self._buffer.head(start + count - self.committed))
        else:
            self.rows = start + count

    def _check(self, inputs: Any, outputs: Any, predicate: Any, step: Any, where: Any) -> Batch:
        shortcut = self._shortcut
        batch = shortcut.match(inputs, outputs, predicate) if shortcut and where is None else None
        columns = self._columns
        if batch is None:
            batch, columns = check_batch(inputs, outputs, predicate, where, columns)
        if batch.rows and self._options.sample:
            if self._sampling is None:
                # A run that resumes a file must not repeat the draws of the run before.
                key = (self._options.rank, self.rows, step or 0)
                self._sampling = Sampling(self._options.sample, key)
            kept, weights = self._sampling.draw(batch.inputs)
            batch = batch.take(kept)._replace(weights=weights)
        if batch.rows and shortcut is None:
            self._start(columns, stepped=step is not None)
        return batch

    def _put(self, batch: Batch, step: int | None) -> int:
        """Copy a batch into the buffer and return its rows, or deal with it otherwise."""
        if not batch.rows:
            self._idle(step)
            return 0
        if batch.rows > self._buffer.largest:
            self.flush()
            if step is not None:
                self._runs.append((self.rows, step))
            self._commit(batch)
            return 0
        if self.rows + batch.rows - self.committed > self._buffer.capacity:
            self.flush()
        self._buffer.put(self.rows - self.committed, batch)
        return batch.rows

    def _idle(self, step: int | None) -> None:
        if time.monotonic() >= self._due:
            self.flush()
        self._stepped = step is not None
        if step is not None:
            self._idle_step = step

    def _check_step(self, step: Any) -> int:
        if self._stepped not in (None, step is not None):
            raise ArgumentError(
                f"earlier appends had {'a' if self._stepped else 'no'} step: "
                "give step= in every append of a run, or in none"
            )
        number = _checks.integer("step", step)
        last = self.last_step
        own = self._runs or self._idle_step >= 0
        if last is not None and (number < last or (number == last and not own)):
            raise ArgumentError(
                f"step {number} does not come after step {last}, the last one given for "
                f"{self.file.path}. "
                f"To restart from a checkpoint, open the Recorder with restart_step={number}, "
                "which drops the rows from that step on"
            )
        return number

    def _start(self, columns: Columns, *, stepped: bool) -> None:
        """Make the file fit for the first rows of this run."""
        file, options = self.file, self._options
        file.recover()
        resume(
            columns, options.domain_name, file.survey, file.path
        )  # a failed start may have made it
        labels = options.new_labels(columns, file)
        arrays = options.new_arrays(columns, file, steps=stepped)
        if labels or arrays:
            file.extend(labels or Labels(), arrays)
        file.fill_weights()
        self._names = [name for side in names.SIDES for name in file.survey.fields[side]]
        self._weighted = names.WEIGHTS in file.survey.arrays
        self._buffer = Buffer(columns, weights=self._weighted)
        self._columns = columns
        self._stepped = stepped
        self._shortcut = Shortcut(columns)

    def flush(self) -> None:
        self.settle()
        if self.rows > self.committed:
            self._commit(self._buffer.head(self.rows - self.committed))

    def _commit(self, batch: Batch) -> None:
        """Commit the rows that follow the committed ones."""
        end = self.committed + batch.rows
        blocks = dict(zip(self._names, [*batch.inputs, *batch.outputs]))
        if batch.predicate is not None:
            blocks[names.PREDICATE] = batch.predicate.view(np.uint8)
        if self._weighted:
            blocks[names.WEIGHTS] = np.ones(batch.rows) if batch.weights is None else batch.weights
        if self._runs:
            blocks[names.STEPS] = self._entries(end)
        self._unsettled = True
        self.file.commit(blocks, batch.rows)
        self.settle()
        del self._runs[: -2 if self._runs and self._runs[-1][0] >= end else -1]
        self._due = time.monotonic() + self._options.flush_interval

    def _entries(self, end: int) -> Array:
        runs, first = self._runs, self.committed
        stops = [start for start, _ in runs[1:]] + [end]
        entries = [
            (step, max(start, first), min(stop, end))
            for (start, step), stop in zip(runs, stops)
            if stop > first and start < end
        ]
        return np.array(entries, np.int64)

    def settle(self) -> None:
        if self._unsettled:
            self.file.recover()
            self.committed = self.file.rows
            self.rows = max(self.rows, self.committed)
            self._unsettled = False

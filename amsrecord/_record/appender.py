"""The one path of an append: check it, sample it, note its step, and hand it to the policy."""

import contextlib
import dataclasses
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from amsrecord._base import checks
from amsrecord._record.background import Background
from amsrecord._record.buffer import Backlog
from amsrecord._record.checking import Append, Checked, check_append, take
from amsrecord._record.expected import Expected, resume
from amsrecord._record.options import Options
from amsrecord._record.policy import Foreground, Policy
from amsrecord._record.sampling.samplers import Sampling
from amsrecord._record.tiling import Halo
from amsrecord._schema import names
from amsrecord._schema.steps import NO_STEP
from amsrecord._store.engine import Additions
from amsrecord._store.idle import log_idle_job, log_start_in
from amsrecord._store.rankfile import RankFile
from amsrecord.errors import ArgumentError, DataError, FileError, add_way_out, warn

_ANOTHER_JOB = "If this is another job, as of a sweep, give it a name of its own with run="
_MOST_IDLE_SECONDS = 60
_FEW_SAMPLED_ROWS = 128  # up to here, sampling a copy in the buffer is quicker than the originals


class Appender:
    """Does the work of a Recorder's calls, which must come one at a time."""

    # In a restart, the rank's file with the other `store_predicate`.
    other_file: Path | None = None
    # Without one, the rank's file of another tile, and the last step there.
    earlier_file: tuple[Path, int] | None = None

    def __init__(self, file: RankFile, expected: Expected, options: Options, *, background: bool):
        self.file, self._expected, self._options = file, expected, options
        self.rank, self._halo = options.rank, options.halo
        self._ends_early = False  # by an exception, or without `close`
        self._idle_due = 0.0  # when a step without rows is next noted in the file
        self.closed: str | None = None  # why, as the end of a sentence
        self.backlog = Backlog(file, options.flush_interval, options.keep_bits)
        self.policy: Policy = (Background if background else Foreground)(self.backlog)
        self._sampling: Sampling | None = None
        self._stepped: bool | None = None  # whether this Recorder's appends have steps
        self._empty_step = -1  # of the last append without rows
        # once set, only an accepted append starts a planned restart
        self._has_tried = False
        self._first_masks: tuple[int, set[int]] | None = None  # a step, and its masks' checksums

    @property
    def last_step(self) -> int | None:
        own = [step for start, step in self.backlog.steps[-2:] if start < self.backlog.rows]
        stored = self.file.last_step
        step = max([self._empty_step, *own, -1 if stored is None else stored])
        return None if step < 0 else step

    def append(self, given: tuple[tuple[Any, ...], Any, Any]) -> None:
        """Check and keep one append: ((inputs, outputs, predicate, extras), step, where)."""
        arguments, step, where = given
        if self.closed:
            raise ArgumentError(f"the Recorder of {self.file.path} {self.closed}: open a new one")
        backlog = self.backlog
        if backlog.unsettled:
            self.policy.catch_up()
        self._has_tried = True
        steps, start, buffer = backlog.steps, backlog.rows, backlog.buffer
        if steps and steps[-1][0] >= start:
            steps.pop()
        is_next = type(step) is int and steps and self._empty_step <= steps[-1][1] <= step < 2**62
        if not is_next and (step is not None or self._stepped):
            step = self._check_step(step)
        if self._halo:
            arguments = self._without_halo(self._halo, arguments, step)

        count, values = 0, None  # the values stay None if the rows are already in the buffer
        if buffer and where is None:
            most = min(buffer.largest, _FEW_SAMPLED_ROWS) if self._sampling else buffer.largest
            count = buffer.copy_usual(start, arguments, most)
        if not count or self._sampling:
            count, values = self._rows_to_keep(count, arguments, step, where)
        if count and step is not None:
            if steps and steps[-1][1] == step:
                self.file.repeats_steps = True
            else:
                steps.append((start, step))
                if step == self._empty_step:
                    self.file.repeats_steps = True
        if not count:
            self._keep_nothing(step)
        elif values is not None:
            self.policy.put(count, values)
        elif time.monotonic() >= backlog.due:
            self.policy.keep(start + count)
        else:
            backlog.rows = start + count

    def _without_halo(self, halo: Halo, arguments: tuple[Any, ...], step: Any) -> tuple[Any, ...]:
        if step is None and self._options.tile:
            raise ArgumentError("tiles are joined by their steps: give step= in every append")
        inputs, outputs, *others = arguments
        return halo.cut_off(inputs, names.INPUTS), halo.cut_off(outputs, names.OUTPUTS), *others

    def _rows_to_keep(
        self, copied: int, arguments: tuple[Any, ...], step: int | None, where: Any
    ) -> tuple[int, Checked]:
        """Check and sample an append, and make the file ready. `copied` rows are in the buffer."""
        buffer, start, known = self.backlog.buffer, self.backlog.rows, None
        if buffer and copied:
            known = copied, buffer.rows(start, start + copied)
        elif buffer and where is None:
            known = buffer.borrow_usual(arguments)
        count, values, expected, mask = (
            Append(*known, self._expected)
            if known
            else check_append(arguments, where, self._expected, stepped=step is not None)
        )
        if count and self._options.sample:
            if self._sampling is None:
                # A Recorder that resumes a file must not repeat the draws of the one before.
                key = (*self._options.sample_key, start, step or 0)
                self._sampling = Sampling(self._options.sample, key)
            features = self._sampling.features(values[names.INPUTS], gridded=bool(expected.grid))
            if names.OUTPUTS in values:
                self._sampling.stir(values[names.OUTPUTS])
            kept, weights = self._sampling.draw(features)
            count = len(kept)
            values = {**take(values, kept), names.WEIGHT: weights} if count else {}
        mask = None if step is None or self._sampling else mask
        if count and buffer is None:
            self._start(expected, mask, stepped=step is not None)
        if self.backlog.buffer and not known and where is None:
            self.backlog.buffer.learn(arguments)
        if count and mask is not None and step is not None:
            self._note_mask(mask, step)
        return count, values

    def _note_mask(self, checksum: int, step: int) -> None:
        """Mark the file as thinned once `where` keeps other cells, so no window pairs them up."""
        first, masks = self._first_masks = self._first_masks or (step, set())
        if step == first:
            masks.add(checksum)
        elif checksum not in masks and not self.file.info.schema.thinned:
            with self.policy.turn():
                self.policy.flush()
                schema = dataclasses.replace(self.file.info.schema, thinned=True)
                self.file.extend(Additions(schema))

    def _restart(self) -> None:
        if self.file.has_planned_restart:
            with self.policy.turn():
                self.file.restart()

    def _keep_nothing(self, step: int | None) -> None:
        """Handle an append without rows: note its step, and commit if that is due."""
        self._restart()
        self._log_start()
        self.policy.keep(self.backlog.rows)
        self._stepped = step is not None
        if step is not None:
            self._empty_step = step
            if (now := time.monotonic()) >= self._idle_due:
                self._idle_due = now + min(self.backlog.interval, _MOST_IDLE_SECONDS)
                self._note_idle()

    def _note_idle(self) -> None:
        """Tell readers that the last steps have no rows, and are not merely uncommitted."""
        if self._empty_step == self.last_step and self.backlog.stored == self.backlog.rows:
            with self.policy.turn():
                self.file.note_idle(self._empty_step)

    def _log_start(self) -> None:
        """Log the start before any row. Without a file, a restart goes into the other one."""
        if not self.file.is_started and self.backlog.buffer is None:
            with self.policy.turn():
                self.file.log_start()
                if self.other_file and self.file.start and not self.file.is_started:
                    log_start_in(self.other_file, self.file.start, self.file.fsync)
                self.other_file = None

    def _log_start_of_idle_job(self) -> None:
        """A restart whose ranks have no file at all must still replace the steps of others."""
        file, start = self.file, self.file.start
        is_idle = self.rank == 0 and not file.is_started and self.backlog.buffer is None
        if is_idle and start and start.restart_step != NO_STEP:
            log_idle_job(file.path, start, file.fsync)

    def _check_step(self, step: Any) -> int:
        if self._stepped not in (None, step is not None):
            raise ArgumentError(
                f"earlier appends had {'a' if self._stepped else 'no'} step: "
                "give step= in every append of a run, or in none"
            )
        number = checks.integer("step", step)
        if self.earlier_file and number <= self.earlier_file[1]:
            path, earlier = self.earlier_file
            raise ArgumentError(
                f"step {number} does not come after step {earlier}, the last one in {path}, "
                f"which has another tile. {_ANOTHER_JOB}. Only to restart this run from a "
                f"checkpoint, open the Recorder with restart_step={number}"
            )
        last = self.last_step
        own = self.backlog.steps or self._empty_step >= 0
        if last is not None and (number < last or (number == last and not own)):
            problem = f"step {number} does not come after step {last}, the last one given for "
            problem += f"{self.file.path}. "
            problem += "Steps must not decrease" if own else _ANOTHER_JOB
            with self.policy.turn():
                self.policy.flush()
                count = self.file.rows_from(number)
            if count is not None:
                problem += (
                    f". Only to restart this run from a checkpoint, open the Recorder with "
                    f"restart_step={number}, which drops its {count:,} rows from that step on"
                )
            raise ArgumentError(problem)
        return number

    def _start(self, expected: Expected, mask: int | None, *, stepped: bool) -> None:
        """Prepare the file and a buffer for this Recorder's first rows."""
        file, options = self.file, self._options
        file.recover()  # a failed start may have made the file
        merged = resume(expected, options.domain_name, options.run, file.resumed)
        additions = options.additions(merged, file, stepped=stepped, mask=mask)
        self._restart()  # only now that the rows are known to fit
        buffer = self.policy.start(additions)
        buffer.first, self._expected, self._stepped = self.backlog.rows, expected, stepped
        self.backlog.buffer = buffer

    def flush(self) -> None:
        if not self.closed:
            with self.policy.turn():
                if not self._has_tried:
                    self._restart()
                self.policy.flush()
                if self.file.fsync is not False:
                    self.file.sync()
                self._note_idle()
                self.file.check_present()

    def close(self) -> None:
        if self.closed:
            return
        with self.policy.turn():
            if self._has_tried and self.file.has_planned_restart:
                self.file.cancel_restart()
                self.backlog.rows = self.backlog.stored = self.file.rows
            self._restart()
            if self.other_file and not self._has_tried:
                self._log_start()
            if self._stepped is not None or not self._has_tried:
                self._log_start_of_idle_job()
            self.policy.flush()
            try:
                self.file.finish(self._empty_step, finished=not self._ends_early)
            except FileError as error:
                advice = "All rows are committed: to leave the file as it is, drop the Recorder"
                add_way_out(error, advice)
                raise
            with self._releasing():
                self.file.check_present()

    def abandon(self) -> None:
        """Close, and turn a failure into a warning, since no caller is left to catch an error."""
        if not self.closed:
            self.end_early()
            self.policy.abandon(self._close_or_warn)

    def _close_or_warn(self) -> None:
        try:
            self.close()
        except (OSError, DataError) as error:
            lost = 0 if self.closed else self.backlog.rows - self.file.lost - self.file.committed
            what = f"{lost:,} rows were never committed, and are lost" if lost else "close() failed"
            with self._releasing():
                try:
                    warn(f"{what}: {error}")
                finally:
                    self.file.remove_if_empty()

    def end_early(self) -> None:
        """Note that the program did not end as planned. A restart needs an accepted append then."""
        self._has_tried = self._ends_early = True

    @contextlib.contextmanager
    def _releasing(self) -> Iterator[None]:
        try:
            self.closed, self.backlog.buffer, self._sampling = "is closed", None, None
            self.policy.stop()
            yield
        finally:
            self.file.close()

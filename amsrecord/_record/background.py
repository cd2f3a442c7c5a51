"""The policy by which a thread commits, while the caller only checks and copies."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from amsrecord._base.threads import holds_h5py_lock
from amsrecord._record.buffer import Backlog, Buffer, commit_rows, row_bytes
from amsrecord._record.policy import WATCH_SECONDS
from amsrecord._schema.schema import Schema
from amsrecord._store.engine import Additions
from amsrecord.errors import ArgumentError, ignoring_os_errors, warn

# Two buffers must fit into 64 MiB with what a commit needs, which malloc keeps for both threads.
_BUFFER_BYTES = 20 * 2**20
_LEAN_BUFFER_BYTES = 12 * 2**20  # for commits that need as much again, as with gzip
_MOST_STEPS = 2**13  # in the backlog; each takes far more memory than a narrow row
_TICK_SECONDS = 0.02
_PATIENCE_SECONDS = 5


class _InsideH5py(ArgumentError):
    pass


class Background:
    """The policy that commits in a thread, from two buffers that take turns.

    The buffers start small, and are filled further while the disk is behind.

    B1. The caller alone moves `rows`, after it has copied them. It never touches an earlier row.
    B2. Only the holder of `_turn` uses the file and moves `stored`. That is the thread; or else
        the caller, who never waits for the thread to do something, but takes the turn and does it.
    B3. The caller goes back to the previous buffer only when all its rows are stored.
    B4. After a failure the thread rests, until the error was raised and a later append has come.
        So each failure is raised once, and none can arise while the caller deals with it.

    The thread is a daemon and uses plain locks, for the reasons in `_base/threads.py`.
    """

    def __init__(self, backlog: Backlog):
        self._backlog, self._file = backlog, backlog.file
        self._turn, self._wakeup = threading.RLock(), threading.Lock()
        self._wakeup.acquire()
        self._additions: Additions | None = None  # that the file has yet to get
        self._schema, self._lean = Schema(), False
        self._capacity = self._commit_rows = 0  # in rows: a buffer's size, and its limit's step
        self._wanted = 0  # the row up to which a commit is requested; always an append's end
        self._failure: BaseException | None = None
        self._watch_due = time.monotonic() + WATCH_SECONDS
        self._gone = self._stopped = False
        self._close: Callable[[], None] | None = None  # left by `abandon` for the thread
        self._thread = threading.Thread(target=self._work, name="amsrecord-commits", daemon=True)
        self._thread.start()

    # The caller's side.

    def start(self, additions: Additions) -> Buffer:
        schema = self._schema = additions.schema
        self._lean = not self._file.direct or any(own.gzip for own in additions.arrays.values())
        size = _LEAN_BUFFER_BYTES if self._lean else _BUFFER_BYTES
        self._capacity = max(1, size // row_bytes(schema))
        self._commit_rows = min(commit_rows(schema), self._capacity // 6 + 1)
        self._additions = additions
        return self._new_buffer(0)

    def _new_buffer(self, count: int) -> Buffer:
        capacity = max(count, self._capacity)
        buffer = Buffer(self._schema, capacity, capacity, lazy=True)
        buffer.limit = self._commit_rows
        return buffer

    def put(self, count: int, values: dict[str, Any]) -> None:
        backlog, buffer = self._backlog, self._backlog.buffer
        assert buffer is not None
        held = backlog.rows - buffer.first
        if overflows := held + count > buffer.limit:
            if backlog.stored < buffer.first and held + count <= buffer.capacity:
                buffer.limit = min(held + count + self._commit_rows, buffer.capacity)
            elif held or count > buffer.capacity:
                buffer, self._wanted = self._switch(buffer, count), backlog.rows
        buffer.put(backlog.rows, end := backlog.rows + count, values)
        self.keep(end)
        if overflows and count > self._commit_rows // 2:  # it is worth a commit by itself
            self._wanted = end
            self._wake()

    def _switch(self, old: Buffer, count: int) -> Buffer:
        """Go on in the other buffer, which must first be free (B3)."""
        # A large append leaves no room for a second, where its commit takes as much again.
        size = max(count, old.capacity) * row_bytes(self._schema)
        alone, rows = self._lean and size > _LEAN_BUFFER_BYTES, self._backlog.rows
        self._wait_for(rows if alone else old.first)
        new, old.previous = old if alone else old.previous, None
        if new is None or count > new.capacity or count <= self._capacity < new.capacity:
            new = self._new_buffer(count)
        new.first, new.limit, new.previous = rows, self._commit_rows, None if alone else old
        self._backlog.buffer = new
        return new

    def _wait_for(self, row: int) -> None:
        if self._backlog.stored < row:
            with self.turn():
                self._raise_failure()
                self._commit_to(row)

    def keep(self, end: int) -> None:
        """Keep the buffered rows up to `end`, and wake the thread unless its timer will do."""
        backlog = self._backlog
        if len(backlog.steps) > _MOST_STEPS:
            self._wait_for(backlog.rows)
        elif len(backlog.steps) > _MOST_STEPS // 4:
            self._wanted = backlog.rows
        if self._gone:
            self._file.check_present()
        backlog.due = time.monotonic() + _TICK_SECONDS if backlog.interval else 0
        backlog.rows = end
        if not backlog.interval or self._wanted > backlog.stored or self._additions is not None:
            self._wake()

    def _wake(self) -> None:
        if self._wakeup.locked():
            with contextlib.suppress(RuntimeError):  # a signal handler has just released it
                self._wakeup.release()

    def settle(self) -> None:
        """Do nothing: whoever held the turn has already updated the counts."""

    def catch_up(self) -> None:
        self._backlog.unsettled, self._backlog.due = False, 0
        self._raise_failure()

    def _raise_failure(self) -> None:
        if (failure := self._failure) is not None:
            self._backlog.unsettled, self._failure = True, None
            raise failure

    def flush(self) -> None:
        """Commit all rows, and only then raise an earlier failure of the thread.

        A signal handler that calls this gets no second chance.
        """
        with self.turn():
            failure, self._failure = self._failure, None
            self._commit_to(self._backlog.rows)
            if failure is not None:
                raise failure

    def abandon(self, close: Callable[[], None]) -> None:
        """Call `close` now if that is safe, or else have the thread call it.

        The garbage collector can get here from anywhere, even from the middle of the thread's turn.
        """
        if threading.current_thread() is not self._thread:
            with contextlib.suppress(_InsideH5py), self.turn():
                self._close_and_warn(close)
        self._close = close  # if this call could not close, the thread will
        self._wake()

    def _close_and_warn(self, close: Callable[[], None]) -> None:
        failure, self._failure = self._failure, None
        try:
            close()
        finally:
            if failure is not None:
                warn(f"a commit in the background had failed: {failure}")

    def stop(self) -> None:
        self._stopped = True
        self._wake()

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        # A signal handler can run inside a call of h5py's, for whose end the thread may be waiting.
        held: list[bool] = []
        try:
            while True not in held:
                if held and holds_h5py_lock():
                    raise _InsideH5py(
                        f"the thread that writes {self._file.path} may need h5py, and this call "
                        "interrupts one of h5py's: make it again after that has returned. "
                        "No row is lost"
                    )
                # One call takes the lock and notes that, so no interrupt can come between the two.
                held.extend(map(self._turn.acquire, [True], [_PATIENCE_SECONDS]))
            yield
        except OSError:
            self._backlog.unsettled = True  # B4
            raise
        finally:
            if True in held:
                self._turn.release()

    # For the holder of the turn.

    def _commit_to(self, end: int) -> None:
        backlog = self._backlog
        try:
            backlog.count_stored()
            if self._additions is not None and backlog.buffer is not None:
                self._file.extend(self._additions)
                self._additions, self._file.raw.few_calls = None, True
            backlog.commit_buffered(end)
        except BaseException:
            backlog.unsettled = True  # B4
            with ignoring_os_errors():  # it only reads, and the next commit starts with it again
                backlog.count_stored()
            raise

    # The thread.

    def _work(self) -> None:
        backlog = self._backlog
        while not self._stopped:
            due = backlog.commit_due if backlog.interval else math.inf
            self._wakeup.acquire(timeout=min(max(due - time.monotonic(), 0.001), WATCH_SECONDS))
            with self._turn:
                if self._stopped:
                    return
                if self._close:
                    self._close_and_warn(self._close)
                    return
                now, end = time.monotonic(), self._wanted
                if now >= backlog.commit_due:
                    backlog.commit_due, end = now + backlog.interval, backlog.rows
                if not (self._failure or backlog.unsettled):
                    self._serve(now, end)

    def _serve(self, now: float, end: int) -> None:
        try:
            self._commit_to(end)
            if now >= self._watch_due:
                self._watch_due, self._gone = now + WATCH_SECONDS, self._file.is_gone
        except BaseException as error:
            self._failure, self._backlog.unsettled = error, True

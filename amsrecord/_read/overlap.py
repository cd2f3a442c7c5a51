"""Several reads in flight: many where the disk is slow, and two where a second core is free.

An executor does not serve here, for the reasons in `_hdf5/shield.py`. And the caller must work too:
if it holds h5py's lock, as inside `visititems`, it is the only one who can.
"""

import collections
import os
import queue
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any, Generic, TypeVar

import h5py

from amsrecord._io import pace
from amsrecord.errors import tolerating

K = TypeVar("K")
T = TypeVar("T")

_MOST_THREADS = 16
_MOST_BYTES = 2**26  # in all the tasks that have begun and whose results are not taken

_thread = threading.local()  # `busy` while it is in a task, whose own reads then take turns


class _Task(Generic[K, T]):
    def __init__(self, function: Callable[[K], T], item: K):
        self._function, self._item = function, item
        self.running, self.pending = threading.RLock(), True
        self.results: list[T] = []
        self.errors: list[BaseException] = []

    def run(self, kept: type[BaseException]) -> None:
        """When it returns, the task has ended, here or in another thread."""
        with self.running:
            if self.pending:
                self.pending, busy = False, getattr(_thread, "busy", False)
                try:
                    _thread.busy = True
                    self.results.append(self._function(self._item))
                except kept as error:
                    self.errors.append(error)
                finally:
                    _thread.busy = busy


def overlapped(
    function: Callable[[K], T],
    items: Iterable[K],
    *,
    item_bytes: int = 0,
    compute: bool = True,
    waits: bool = True,
) -> Generator[T, None, None]:
    """`map`, whose results and first error come in the same order. No task outlives it.

    `item_bytes` is the memory that a task holds. Without `compute`, the tasks mostly hold the GIL,
    so a second core is no help. Without `waits`, they leave the disk alone.
    """
    if getattr(_thread, "busy", False) or sys.is_finalizing():
        yield from map(function, items)
        return
    most = max(1, _MOST_BYTES // max(1, item_bytes))
    local = 2 if compute and _cores() > 1 else 1
    waiting: queue.SimpleQueue[_Task[K, T] | None] = queue.SimpleQueue()
    tasks: collections.deque[_Task[K, T]] = collections.deque()
    threads = 0
    try:
        for item in items:
            width = min(_MOST_THREADS if waits and pace.is_slow() else local, most)
            if width == 1 and not tasks:
                yield function(item)
                continue
            tasks.append(_Task(function, item))
            waiting.put(tasks[-1])
            while threads < min(width, len(tasks)) - 1:
                threads += 1
                with tolerating(RuntimeError):  # no more threads, so fewer do the work
                    name = "amsrecord-read"
                    threading.Thread(None, _work, name, (waiting,), daemon=True).start()
            while len(tasks) >= min(2 * width, most):
                yield _first_result(tasks, waiting)
        while tasks:
            yield _first_result(tasks, waiting)
    finally:
        for task in tasks:
            task.pending = False
        for _ in range(threads):
            waiting.put(None)
        for task in tasks:
            task.run(Exception)


def _first_result(tasks: "collections.deque[_Task[K, T]]", waiting: Any) -> T:
    first = tasks[0]
    while not (first.results or first.errors):
        try:
            task = waiting.get_nowait()
        except queue.Empty:
            task = first
        task.run(Exception)
    tasks.popleft()
    if first.errors:
        raise first.errors.pop()
    return first.results.pop()


def _work(waiting: Any) -> None:
    h5py.h5p.create(h5py.h5p.DATASET_XFER)  # waits for h5py's lock
    while task := waiting.get():
        task.run(BaseException)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_all(tasks: Sequence[Callable[[], None]], **options: Any) -> None:
    if len(tasks) == 1:
        tasks[0]()
        return
    for _ in overlapped(lambda task: task(), tasks, **options):
        pass

"""Loading the next piece of an epoch in a thread, where that pays."""

import os
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

from amsrecord._hdf5.shield import shielded
from amsrecord.errors import tolerating

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")


class ReadAhead(Generic[K, T]):
    """Holds one piece, while a thread may load the next. A piece serves `uses` calls of `get`."""

    def __init__(self, uses: int):
        self._uses = uses
        self._held: tuple[K, T] | None = None
        self._coming: tuple[K, Future[T]] | None = None
        self._pool: ThreadPoolExecutor | None = None
        self._pid = os.getpid()
        self._calls = 0
        self._away = self._left = self._load_seconds = 0.0  # away: time spent between calls

    def get(self, key: K, following: K | None, load: Callable[[K], T]) -> T:
        self._forget_if_forked()
        now = time.perf_counter()
        self._calls, self._away = self._calls + 1, self._away + now - (self._left or now)
        if self._held is None or self._held[0] != key:
            self._held = None
            if self._coming is not None and self._coming[0] == key:
                self._held, self._coming = (key, self._coming[1].result()), None
            else:
                self.close()
                self._held = key, load(key)
                self._load_seconds = time.perf_counter() - now
        # Threads lose time in handing over the GIL, so there must be work to overlap with.
        pays = self._away / (self._calls + 4) * self._uses > self._load_seconds / 2
        if pays and self._coming is None and following is not None:
            self._start(following, load)
        self._left = time.perf_counter()
        return self._held[1]

    def _forget_if_forked(self) -> None:
        """A child has no thread, and would wait for it for ever."""
        if self._pool is not None and self._pid != os.getpid():
            self._pool = self._coming = None

    def _start(self, key: K, load: Callable[[K], T]) -> None:
        if self._pool is not None:
            self._coming = key, self._pool.submit(load, key)
            return
        self._pid = os.getpid()
        pool = self._pool = ThreadPoolExecutor(1, "amsrecord-loader")
        # An interrupt while a thread starts could leave it stuck, and the process unable to exit.
        self._coming = key, shielded(lambda: pool.submit(load, key))

    def close(self) -> None:
        """End the thread, if there is one."""
        self._forget_if_forked()
        if self._pool is not None:
            # The garbage collector can run this in that very thread, which cannot wait for itself.
            with tolerating(RuntimeError):
                self._pool.shutdown()
            self._pool = self._coming = None

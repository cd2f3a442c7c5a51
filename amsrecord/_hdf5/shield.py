"""Keeping signal handlers out of the HDF5 library.

HDF5 calls back into Python for every write to an overlay, and Python runs signal handlers
there. HDF5 does not survive a failed write, so a KeyboardInterrupt must not strike inside one.
Handlers run in the main thread alone: the work goes to another.

An executor does not serve here. It refuses work at exit, when Recorders close. And an interrupt
inside `Thread.start` or a `Future` can leave their lock held, and the thread stuck for good.
Python would wait for that thread at exit, so ours is a daemon, and uses only plain locks.
"""

import os
import sys
import threading
import time
from collections.abc import Callable
from typing import TypeVar

import h5py

from amsrecord.errors import tolerating

T = TypeVar("T")

_PATIENCE = 0.25  # seconds, for h5py's global lock
_FORK_PATIENCE = 10

_working: list[int] = []  # the other threads that are inside `shielded`


def shielded(work: Callable[[], T]) -> T:
    """Run `work` whole or not at all. An interrupt is raised once it has ended."""
    if sys.is_finalizing():
        return work()
    if threading.get_ident() != threading.main_thread().ident:
        try:
            _working.append(threading.get_ident())
            return work()
        finally:
            _working.remove(threading.get_ident())
    results: list[T] = []
    errors: list[BaseException] = []
    running, ended = threading.Lock(), threading.Lock()
    ended.acquire()
    wanted = True

    def run() -> None:
        h5py.h5p.create(h5py.h5p.DATASET_XFER)  # waits for h5py's lock
        with running:
            try:
                results.extend([work()] if wanted else [])
            except BaseException as error:
                errors.append(error)
        ended.release()

    try:
        with tolerating(RuntimeError):  # no new threads, as at exit since Python 3.12
            threading.Thread(target=run, name="amsrecord-hdf5", daemon=True).start()
            ended.acquire(timeout=_PATIENCE)
        with running:
            wanted = False
    except BaseException:
        wanted = False
        with running:
            raise
    if errors:
        raise errors.pop()
    # If the thread never got h5py's lock, this one has it: a handler or a finaliser called us.
    return results[0] if results else work()


def _wait_for_others() -> None:
    """A child would inherit their open overlays, and crash when HDF5 closes them at its exit."""
    deadline = time.monotonic() + _FORK_PATIENCE
    while set(_working) - {threading.get_ident()} and time.monotonic() < deadline:
        time.sleep(0.001)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_wait_for_others, after_in_child=_working.clear)

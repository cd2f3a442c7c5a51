"""Keeping signal handlers out of the HDF5 library.

HDF5 calls back into Python for every write to an overlay, and Python runs signal handlers
there. HDF5 does not survive a failed write, so a KeyboardInterrupt must not strike inside one.
Handlers run in the main thread alone: the work goes to another.
"""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from h5py._objects import phil

T = TypeVar("T")


def shielded(work: Callable[[], T]) -> T:
    """Run `work` whole or not at all. An interrupt is raised once it has ended."""
    in_main = threading.current_thread() is threading.main_thread()
    # Called from within h5py, by a handler or a finaliser, a thread would wait for its lock.
    if not in_main or sys.is_finalizing() or phil._is_owned():
        return work()
    outcome: Future[T] = Future()
    running = threading.Lock()
    wanted = True

    def run() -> None:
        with running:
            if wanted:
                try:
                    outcome.set_result(work())
                except BaseException as error:
                    outcome.set_exception(error)

    thread = threading.Thread(target=run, name="amsrecord-hdf5")
    try:
        try:
            thread.start()
        except RuntimeError:  # no new threads, as at exit since Python 3.12
            run()
        else:
            thread.join()
    except BaseException:
        wanted = False
        with running:
            raise
    return outcome.result()

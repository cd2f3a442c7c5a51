"""One call at a time, among threads and signal handlers."""

import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import TypeVar

T = TypeVar("T")


class CallLock:
    """Threads wait for their turn. A signal handler cannot: it runs inside the call before it."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.RLock()
        self._busy = False
        self._put_off: list[Callable[[], None]] = []

    def run(self, action: Callable[[T], None], argument: T, nested: Callable[[], None]) -> None:
        """Call `action`, or `nested` if this thread is in the middle of another one."""
        with self._lock:
            if self._busy and self._is_nested():
                nested()
                return
            try:
                self._busy = True
                action(argument)
            finally:
                self._busy = False
                while self._put_off:
                    self._busy = True
                    self._put_off.pop(0)()
                    self._busy = False

    def run_or_put_off(self, action: Callable[[], None]) -> None:
        self.run(lambda _: action(), None, lambda: self._put_off.append(action))

    def _is_nested(self) -> bool:
        # An interrupt can leave `_busy` set; the stack cannot be wrong.
        frame: FrameType | None = sys._getframe(2)
        while frame is not None:
            if frame.f_code is CallLock.run.__code__ and frame.f_locals["self"] is self:
                return True
            frame = frame.f_back
        return False

"""Whether file calls are slow, judged by the latest ones. On a network they take milliseconds."""

import collections

_SLOW_SECONDS = 250e-6

_latest: collections.deque[float] = collections.deque(maxlen=8)


def note_call(seconds: float) -> None:
    _latest.append(seconds)


def is_slow() -> bool:
    """The quickest call counts, since any one may have waited for a core."""
    return min(_latest.copy(), default=0) > _SLOW_SECONDS

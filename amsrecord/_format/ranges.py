"""Sets of rows, as sorted ranges of (start, stop) that lie apart."""

from collections.abc import Iterable

Ranges = list[tuple[int, int]]


def merge(ranges: Iterable[tuple[int, int]]) -> Ranges:
    merged: Ranges = []
    for start, stop in sorted(ranges):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(stop, merged[-1][1]))
        else:
            merged.append((start, stop))
    return merged


def without(ranges: Iterable[tuple[int, int]], stop: int) -> Ranges:
    """The other rows before `stop`."""
    edges = [0, *(min(edge, stop) for pair in merge(ranges) for edge in pair), stop]
    return [(low, high) for low, high in zip(edges[::2], edges[1::2]) if low < high]

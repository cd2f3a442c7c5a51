"""Not parsing the same bytes again. The files of a job agree in most of their metadata."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, Concatenate, ParamSpec, TypeVar

from amsrecord._hdf5.structures import ByteSource

P = ParamSpec("P")
T = TypeVar("T")

_MOST_RESULTS, _MOST_BYTES = 32, 2**17  # for each parser, and of what one result was parsed from


class _Noting:
    """A byte source that notes what is read from it."""

    def __init__(self, source: ByteSource):
        self._source, self.reads = source, list[tuple[int, int, bytes]]()

    def read(self, address: int, size: int) -> bytes:
        self.reads.append((address, size, data := self._source.read(address, size)))
        return data


def remembered(
    parse: Callable[Concatenate[ByteSource, P], T],
) -> Callable[Concatenate[ByteSource, P], T]:
    """Reuse an earlier result of `parse` wherever a source has all the bytes that it came from.

    So `parse` must depend on its arguments alone, and nobody may change what it returns.
    """
    known: dict[Hashable, tuple[list[tuple[int, int, bytes]], T]] = {}

    @functools.wraps(parse)
    def parse_once(source: ByteSource, /, *arguments: Any, **options: Any) -> T:
        if earlier := known.get(key := (*arguments, *options.items())):
            for address, size, data in earlier[0]:
                if source.read(address, size) != data:
                    break
            else:
                return earlier[1]
        result = parse(noting := _Noting(source), *arguments, **options)
        if len(known) >= _MOST_RESULTS:
            known.clear()
        if sum(size for _, size, _ in noting.reads) <= _MOST_BYTES:
            known[key] = noting.reads, result
        return result

    return parse_once

"""Reading parts of compressed chunks so that each chunk is unpacked once."""

from typing import NamedTuple

import numpy as np

from amsrecord._base.checks import Array, Batch
from amsrecord._dataset.table import Table
from amsrecord._fetch.segments import Segments


class _Rows(NamedTuple):
    start: int
    stop: int
    values: Batch

    def part(self, start: int, stop: int) -> "_Rows":
        own = slice(start - self.start, stop - self.start)
        return _Rows(start, stop, {name: values[own] for name, values in self.values.items()})

    def moved_to(self, start: int) -> "_Rows":
        return _Rows(start, start + self.stop - self.start, self.values)


class ChunkReader:
    """Reads ranges that each lie in one chunk, and holds the chunk's other rows for later.

    `edges` are the positions at which the table's chunks begin. A stream's pool ends within a
    chunk, and so does the stream itself. So at most two remnants are held for each stream.
    """

    def __init__(self, table: Table, edges: Array, streams: int):
        self._table, self._edges, self._most = table, edges, 2 * streams
        self._remnants: dict[int, _Rows] = {}  # by their start

    def read(self, starts: Array, stops: Array) -> list[Batch]:
        """The rows of each range, as views. All chunks that they need are read together."""
        chunks, held = self._edges.searchsorted(starts, "right") - 1, self._remnants
        ranges = [*zip(starts.tolist(), stops.tolist())]
        sources = [held.pop(start, None) for start, _ in ranges]
        sources = [
            own if own and own.stop >= stop else None for own, (_, stop) in zip(sources, ranges)
        ]
        lacking = np.unique(chunks[[own is None for own in sources]])
        whole = Segments.of_ranges([*zip(self._edges[lacking], self._edges[lacking + 1])])
        batch = self._table.fetch(whole, self._table.empty(whole.rows))
        fresh = {
            chunk: _Rows(0, whole.rows, batch).part(place, place + count).moved_to(start)
            for chunk, (start, count, place) in zip(lacking.tolist(), whole.each())
        }
        found = []
        for source, chunk, (start, stop) in zip(sources, chunks.tolist(), ranges):
            source = source or fresh[chunk]
            found.append(source.part(start, stop).values)
            for first, end in ((source.start, start), (stop, source.stop)):
                if first < end:
                    own = source.part(first, end)
                    held[first] = own._replace(values=self._table.pick(own.values, slice(None)))
        for start in [*held][: -self._most]:  # a worker that skips rounds never comes for its own
            del held[start]
        return found

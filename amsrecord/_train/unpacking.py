"""Reading parts of compressed chunks so that each chunk is unpacked once."""

from amsrecord._base.checks import Array, Batch
from amsrecord._dataset.table import Table


class ChunkReader:
    """Reads ranges that each lie in one chunk, and holds the chunk's other rows for later.

    `edges` are the positions at which the table's chunks begin. A stream's pool ends within a
    chunk, and so does the stream itself. So at most two remnants are held for each stream.
    """

    def __init__(self, table: Table, edges: Array):
        self._table, self._edges = table, edges
        self._remnants: dict[int, tuple[int, Batch]] = {}  # by first position, with their end

    def read(self, start: int, stop: int) -> Batch:
        low, (high, rows) = start, self._remnants.pop(start, (start, {}))
        if high < stop:
            chunk = int(self._edges.searchsorted(start, "right"))
            low, high = self._edges[chunk - 1 : chunk + 1].tolist()
            rows = self._table.read(low, high)
        for first, end in ((low, start), (stop, high)):
            if first < end:
                self._remnants[first] = end, self._table.pick(rows, slice(first - low, end - low))
        return {name: values[start - low : stop - low] for name, values in rows.items()}

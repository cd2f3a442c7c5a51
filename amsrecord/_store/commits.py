"""From a commit's values to the blocks of its datasets, with their checksums."""

from typing import Any, NamedTuple

import numpy as np

from amsrecord._base.checks import Array
from amsrecord._files.info import FileInfo
from amsrecord._schema import names
from amsrecord._schema.checksums import Mark, NewEntries
from amsrecord._schema.schema import Values
from amsrecord._store.engine import Block, Pieces

_MANY_BYTES = 2**16  # in a side, from which one call for all its checksums is quicker


class Commit(NamedTuple):
    """Rows for the end of a file.

    The arrays are borrowed: they must not change until `RankFile.commit` returns or raises, and
    the store holds none of them afterwards.
    """

    rows: int
    values: Values  # of every field of the schema
    entries: Array | None = None  # for the step index


class Splitter:
    """Turns the commits to one file into blocks. `tip` follows the end of its checksum log."""

    def __init__(self, info: FileInfo):
        layout, self._log, self.tip = info.schema.layout, info.log, info.tip
        # For each field: its datasets, whether each is a column, and whether booleans become bytes.
        self._fields = {
            name: (
                layout.datasets(field),
                layout.by_column and name in names.SIDES,
                field.dtype.kind == "b" and layout.parts(field)[0].dtype.kind != "b",
            )
            for name, field in info.schema.fields.items()
        }
        self._entry_rows = info.entry_rows

    def blocks(self, commit: Commit) -> dict[str, Block]:
        """A commit's rows by dataset. One that only fills in a companion gets no checksums."""
        blocks: dict[str, Any] = {}
        tables = []
        for name, rows in commit.values.items():
            paths, by_column, as_bytes = self._fields[name]
            arrays = [rows] if isinstance(rows, np.ndarray) else rows
            if by_column:
                blocks.update(zip(paths, (column for array in arrays for column in array.T)))
                if len(arrays) == 1 and arrays[0].nbytes > _MANY_BYTES:
                    tables.append((paths, arrays[0].T))
            elif len(arrays) > 1:
                blocks[paths[0]] = Pieces(arrays).joined_if_small()
            else:
                blocks[paths[0]] = arrays[0].view(np.uint8) if as_bytes else arrays[0]
        if commit.entries is not None:
            blocks[names.STEPS] = commit.entries
        if self.tip and commit.rows:
            old = self.tip.mark
            end = Mark(old.rows + commit.rows, old.steps + len(blocks.get(names.STEPS, ())))
            blocks[names.CHECKSUMS] = entries = self.entries(end, blocks)
            for paths, columns in tables:
                if columns[0].flags.c_contiguous:
                    entries.cover_columns(paths, columns)
        return blocks

    def entries(self, end: Mark, blocks: dict[str, Any] | None) -> NewEntries:
        """The log's entries from its tip to `end`. Without `blocks`, the rows get no checksums."""
        assert self._log and self.tip
        size = 0 if blocks is None else self._entry_rows
        return NewEntries(self._log, self.tip, size, end, blocks or {})

    def follow(self, blocks: dict[str, Block]) -> None:
        """Move on past blocks that are committed."""
        if isinstance(entries := blocks.get(names.CHECKSUMS), NewEntries):
            self.tip = entries.tip

"""Cutting a read into tiles that stay within the cache, and turning columns into rows."""

import numpy as np

from amsrecord._checks import Array
from amsrecord._io.gather import FAULT_BYTES
from amsrecord._read.runs import Rows, place_of

TILE_BYTES = 2**20
_MAPPED_BYTES = 2**23  # of the file under a tile: mapped pages count as this process's memory
_FEWEST_ROWS = 1000  # or each column's piece would be short; no power of 2, which caches hate
_FEW_COLUMNS, _COLUMNS_AT_ONCE = 8, 64


def rows_in(row_bytes: int, *, by_column: bool) -> int:
    rows = TILE_BYTES // max(row_bytes, 1)
    return max(rows - 24, _FEWEST_ROWS) if by_column else max(rows, 1)


def cut(rows: Rows, size: int, chunk_rows: int, row_bytes: int = 0, columns: int = 1) -> list[int]:
    """Places that cut `rows` into tiles of `size`, but no chunk in two.

    With `row_bytes`, rows that may be picked from a mapping are also kept close together.
    """
    reach, edges = 0, [0]
    if row_bytes and not isinstance(rows, range):
        is_dense = int(rows[-1] - rows[0]) * row_bytes < FAULT_BYTES * len(rows) * columns
        reach = is_dense * max(_MAPPED_BYTES // row_bytes, _FEWEST_ROWS)
    while (start := edges[-1]) < len(rows):
        stop = min(start + size, len(rows))
        if reach:
            stop = min(stop, place_of(rows, rows[start] + reach))
        if chunk_rows > 1:
            stop = place_of(rows, (rows[stop - 1] // chunk_rows + 1) * chunk_rows)
        edges.append(stop)
    return edges


def interleave(columns: Array, out: Array) -> None:
    """`out[:] = columns.T`, in the order that is fastest for the width."""
    if out.strides[0] == out.itemsize:
        out[:] = columns.T
        return
    if len(columns) <= _FEW_COLUMNS and out.dtype != bool:
        np.positive(columns, out.T)  # a copy whose inner loop runs along the rows
        return
    for start in range(0, len(columns), _COLUMNS_AT_ONCE):
        out[:, start : start + _COLUMNS_AT_ONCE] = columns[start : start + _COLUMNS_AT_ONCE].T

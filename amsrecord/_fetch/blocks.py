"""Reading blocks of a grid from the tiles that they touch."""

import bisect
import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from amsrecord._base.checks import Array, Batch
from amsrecord._base.threads import parallel_map, thread_count
from amsrecord._fetch.reader import FileReader
from amsrecord._fetch.segments import Segments
from amsrecord._fetch.visit import visit
from amsrecord._files.live import DataFile
from amsrecord._schema.fields import Field, Role, Shape
from amsrecord._schema.tiles import Tile
from amsrecord.errors import DataError

_READ_BYTES = 2**20  # of whole rows at a time, which stay in the cache while blocks are cut out
_WORTH_A_THREAD = 2**23  # bytes from a tile; with fewer, handing over the GIL costs more
_LARGE_ROW_BYTES = 2**14  # a smaller row is read whole, however little of it is wanted
_ONE_ENTRY_BYTES = 2**16  # such a row has a checksum of its own
_LARGE_PIECE_BYTES = 2**12  # from this size, a copy of each piece is quicker than one of all


class Decomposition:
    """Files whose tiles cover a grid once."""

    def __init__(self, files: Sequence[DataFile], tiles: Sequence[Tile] = ()):
        self.files = files
        tiles = tiles or [file.info.tile or Tile.whole(file.info.schema.grid) for file in files]
        self.starts = np.array([tile.start for tile in tiles])
        self.stops = np.array([tile.stop for tile in tiles])


class Blocks(NamedTuple):
    """Blocks of one shape in a grid."""

    origins: Array  # (blocks, axes)
    shape: Shape
    stride: Shape  # between their cells


class Wanted(NamedTuple):
    """For each of some blocks to read: its row, its number among the `Blocks`, and its place."""

    rows: Array
    blocks: Array
    places: Array


class _Piece(NamedTuple):
    """What one tile has of one block."""

    source: Any  # its index in a row of the tile
    target: Any  # and in the block
    rows: Array  # sorted
    places: Array
    cells: int


def fill_blocks(
    tiles: Decomposition,
    shifts: Array,
    blocks: Blocks,
    wanted: Wanted,
    fields: Sequence[Field],
    out: Batch,
) -> None:
    """Put blocks at their places in `out`. A tile has a row at that row plus its shift."""
    on_grid = [field for field in fields if field.grid]
    others = [field for field in fields if not field.grid]

    def read(task: tuple[int, list[_Piece]]) -> tuple[DataFile, list[_Piece], Array, Batch]:
        file, shift, pieces = tiles.files[task[0]], shifts.item(task[0]), task[1]
        grid = tuple((tiles.stops[task[0]] - tiles.starts[task[0]]).tolist())
        distinct = np.array(sorted({row for piece in pieces for row in piece.rows.tolist()}))

        def fill(reader: FileReader) -> Batch:
            for field in (own.on_grid(grid) for own in on_grid):
                groups = _groups(distinct, max(1, _READ_BYTES // field.row_bytes), file, shift)
                _fill_pieces(reader, field, pieces, groups, shift, out[field.name])
            return _whole_rows(reader, others, distinct + shift)

        return file, pieces, distinct, visit(file, fill)

    tasks = _pieces_by_tile(tiles, blocks, wanted).items()
    is_set = np.zeros(len(out[others[0].name]) if others else 0, bool)
    size = len(wanted.rows) * sum(field.row_bytes for field in on_grid)
    is_long = size > _WORTH_A_THREAD * len(tasks)
    threads = thread_count(tiles.files[0].slow_disk, releases_gil=is_long) if len(tasks) > 1 else 1
    for file, pieces, rows, found in parallel_map(read, tasks, threads, _READ_BYTES):
        if others:
            places = np.concatenate([piece.places for piece in pieces])
            picks = rows.searchsorted(np.concatenate([piece.rows for piece in pieces]))
            for field in others:
                values = found[field.name][picks]
                _merge(file, field, values, places, is_set[places], out[field.name])
            is_set[places] = True


def _pieces_by_tile(
    tiles: Decomposition, blocks: Blocks, wanted: Wanted
) -> dict[int, list[_Piece]]:
    found: dict[int, list[_Piece]] = {}
    order = np.lexsort((wanted.rows, wanted.blocks))
    rows, places, stride = wanted.rows[order], wanted.places[order], np.array(blocks.stride)
    numbers, firsts = np.unique(wanted.blocks[order], return_index=True)
    edges, size = [*firsts.tolist(), len(rows)], max(1, 2**16 // len(tiles.files))
    for first in range(0, len(numbers), size):
        origins = blocks.origins[numbers[first : first + size], None]
        low = np.maximum(-((origins - tiles.starts) // stride), 0)
        high = np.minimum(-((origins - tiles.stops) // stride), blocks.shape)
        block, tile = touched = (low < high).all(2).nonzero()
        low, high = low[touched], high[touched]
        start = origins[block, 0] + low * stride - tiles.starts[tile]
        stop, cells = start + (high - low - 1) * stride + 1, (high - low).prod(1)
        columns = (block + first, tile, start, stop, low, high, cells)
        for index, own, a, b, c, d, count in zip(*(column.tolist() for column in columns)):
            some = slice(edges[index], edges[index + 1])
            source, target = (..., *map(slice, a, b, blocks.stride)), (..., *map(slice, c, d))
            found.setdefault(own, []).append(
                _Piece(source, target, rows[some], places[some], count)
            )
    return found


def _fill_pieces(
    reader: FileReader,
    field: Field,
    pieces: list[_Piece],
    groups: list[Array],
    shift: int,
    out: Array,
) -> None:
    """Read whole rows and cut the pieces out, unless those are the smaller part of large rows."""
    rows = np.concatenate(groups)
    cells = sum(piece.cells * len(piece.rows) for piece in pieces)
    is_sparse = 3 * cells < 2 * len(rows) * math.prod(field.grid)
    if (
        is_sparse
        and field.row_bytes >= _LARGE_ROW_BYTES
        and reader.can_read_blocks(field, rows + shift)
    ):
        for piece in pieces:
            for row, place in zip(piece.rows.tolist(), piece.places.tolist()):
                out[(place, *piece.target)] = reader.read_block(
                    field, row + shift, piece.source[1:]
                )
        return
    for some in groups:
        found = _whole_rows(reader, [field], some + shift)[field.name]
        where = dict(zip(some.tolist(), range(len(some))))
        for source, target, own, places, count in pieces:
            if len(some) < len(rows):
                within = slice(own.searchsorted(some[0]), own.searchsorted(some[-1], "right"))
                own, places = own[within], places[within]
            if len(own) > 1 and count * len(field.columns) * out.itemsize < _LARGE_PIECE_BYTES:
                out[(places, *target)] = found[(some.searchsorted(own), *source)]
                continue
            for row, place in zip(own.tolist(), places.tolist()):
                out[(place, *target)] = found[(where[row], *source)]


def _groups(rows: Array, size: int, file: DataFile, shift: int) -> list[Array]:
    """Split a tile's sorted rows into groups of about `size`, no two of which share a chunk."""
    cuts = list(range(size, len(rows), size))
    if cuts and (starts := file.chunk_starts()):
        firsts = [starts[bisect.bisect_right(starts, rows.item(cut) + shift) - 1] for cut in cuts]
        cuts = rows.searchsorted(np.subtract(firsts, shift)).tolist()
    return [rows[low:high] for low, high in pairwise([0, *cuts, len(rows)]) if low < high]


def _whole_rows(reader: FileReader, fields: Sequence[Field], rows: Array) -> Batch:
    """Read some sorted, distinct rows."""
    found = {field.name: np.empty((len(rows), *field.shape), field.dtype) for field in fields}
    if rows.item(-1) - rows.item(0) < len(rows):
        segments = Segments.of_range(rows.item(0), rows.item(-1) + 1)
    else:
        segments = Segments(rows, np.ones_like(rows), np.arange(len(rows)))
        is_large = any(field.row_bytes >= _ONE_ENTRY_BYTES for field in fields)
        segments = segments if is_large else segments.merged()
    reader.fill_all(fields, segments, found)
    return found


def _merge(
    file: DataFile, field: Field, values: Array, places: Array, is_set: Array, out: Array
) -> None:
    """Combine a tile's values of a field that is not on the grid with those of earlier tiles."""
    if field.role is Role.PREDICATE:  # a row is a surrogate's if any part of it is
        values = values | (out[places] & is_set)
    elif not np.array_equal(out[places[is_set]], values[is_set], values.dtype.kind == "f"):
        sides = [side.name for side in file.info.schema.sides]
        raise DataError(
            f"{file.info.path} has other values of the extra {field.name!r} than another tile of "
            f"the same step, and a whole field has only one. Leave it out, with fields={sides}"
        )
    out[places] = values

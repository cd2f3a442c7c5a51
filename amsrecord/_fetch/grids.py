"""Virtual files on a grid: whole fields that are joined from tiles, and blocks cut out of any."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from amsrecord._base.checks import Array, Batch
from amsrecord._fetch.blocks import Blocks, Decomposition, Wanted, fill_blocks
from amsrecord._fetch.segments import Segments, expand
from amsrecord._fetch.virtual import GatheredFile, VirtualFile, visit_any
from amsrecord._files.info import FileInfo
from amsrecord._files.live import DataFile
from amsrecord._schema import names
from amsrecord._schema.fields import Field, Shape
from amsrecord._schema.steps import START, entries_of
from amsrecord._schema.tiles import Tile


class Stretch(NamedTuple):
    """Consecutive whole fields that the same tiles make up."""

    first_row: int
    tiles: Decomposition
    shifts: Array  # for each tile, from a row of the whole to its own


class JoinedFile(GatheredFile):
    """The whole fields of one run. `steps` has the step of each."""

    def __init__(self, members: Sequence[DataFile], steps: Array, stretches: Sequence[Stretch]):
        super().__init__(members, entries_of(steps, 0), steps)
        self.stretches = stretches
        # The first stretch decides, so that a restart leaves a begun epoch its order.
        if stretches and all(own.info.shuffles_by_chunk for own in stretches[0].tiles.files):
            self.info = self.info._replace(shuffles_by_chunk=True)

    def fill_all(self, fields: Sequence[Field], segments: Segments, out: Batch) -> None:
        grid = self.info.schema.grid
        whole = Blocks(np.zeros((1, len(grid)), np.int64), grid, (1,) * len(grid))
        _fill(self.stretches, whole, fields, segments, out)

    def locate(self, row: int) -> tuple[FileInfo, int]:
        _, tiles, shifts = [own for own in self.stretches if own.first_row <= row][-1]
        return tiles.files[0].info, row + shifts.item(0)

    def chunk_starts(self) -> Sequence[int]:
        """Those of the first tile. Tiles that began together have the same."""
        found: list[int] = []
        ends = [*(own.first_row for own in self.stretches[1:]), self.info.rows]
        for (first, tiles, shifts), end in zip(self.stretches, ends):
            if not (starts := tiles.files[0].chunk_starts()) and not found:
                return ()
            # After a restart without gzip, each row can be read alone.
            rows = [start - shifts.item(0) for start in starts] or range(first, end)
            found += first, *(row for row in rows if first < row < end)
        return found


class CutFile(VirtualFile):
    """A row for each of some blocks in each row of another file."""

    def __init__(self, base: DataFile, blocks: Blocks, grids: Mapping[str, Shape], overlap: bool):
        """`grids` has the grid of each field that is cut."""
        count, info = len(blocks.origins), base.info
        missing = {
            name: [(start * count, stop * count) for start, stop in ranges]
            for name, ranges in info.missing.items()
        }
        info = info._replace(
            rows=info.rows * count,
            other_lengths={names.STEPS: info.length(names.STEPS)},
            missing=missing,
            stretches=tuple((row * count, source * count) for row, source in info.stretches),
            has_repeats=info.has_repeats or overlap,
        )
        super().__init__(base.members, info)
        self.overlap = overlap
        self._grids: Mapping[str, Shape] = base._grids if isinstance(base, CutFile) else grids
        if isinstance(base, CutFile):  # blocks of blocks are blocks of the same file
            outer, self.overlap, base = base._blocks, overlap or base.overlap, base._base
            origins = outer.origins[:, None] + blocks.origins * outer.stride
            stride = tuple(np.multiply(outer.stride, blocks.stride).tolist())
            blocks = Blocks(origins.reshape(-1, len(stride)), blocks.shape, stride)
        self._base: DataFile = base
        self._blocks: Blocks = blocks
        self.rows_together = len(blocks.origins)
        whole = Tile.whole(next(iter(self._grids.values())))
        self._stretches = (
            base.stretches
            if isinstance(base, JoinedFile)
            else [Stretch(0, Decomposition([base], [whole]), np.zeros(1, np.int64))]
        )

    @property
    def patches_key(self) -> Hashable:
        """Equal for files that are cut alike. None if each snapshot stays one row."""
        origins, shape, stride = self._blocks
        return (origins.tobytes(), shape, stride) if len(origins) > 1 else None

    def fill_all(self, fields: Sequence[Field], segments: Segments, out: Batch) -> None:
        cut = [own._replace(grid_axes=len(self._grids.get(own.name, ()))) for own in fields]
        _fill(self._stretches, self._blocks, cut, segments, out)

    def entries(self, start: int, stop: int) -> Array:
        count = self.rows_together
        found = visit_any(self._base, lambda base: base.entries(start // count, -(-stop // count)))
        found[:, START:] = np.clip(found[:, START:] * count, start, stop)
        return found

    def locate(self, row: int) -> tuple[FileInfo, int]:
        return self._base.locate(row // self.rows_together)

    def chunk_starts(self) -> Sequence[int]:
        return [row * self.rows_together for row in self._base.chunk_starts()]

    def grew_into(self, now: DataFile) -> bool:
        return isinstance(now, CutFile) and self._base.grew_into(now._base)


def _fill(
    stretches: Sequence[Stretch],
    blocks: Blocks,
    fields: Sequence[Field],
    segments: Segments,
    out: Batch,
) -> None:
    count = len(blocks.origins)
    edges = np.array([stretch.first_row * count for stretch in stretches])
    for index, own in segments.between(edges) if fields else ():
        rows, numbers = np.divmod(expand(own.starts, own.counts), count)
        wanted = Wanted(rows, numbers, expand(own.places, own.counts, own.step))
        _, tiles, shifts = stretches[index - 1]
        fill_blocks(tiles, shifts, blocks, wanted, fields, out)

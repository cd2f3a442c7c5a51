"""The checksum log: an entry for each range of rows, which commits with them.

An entry is a row of uint32. Its last number is a CRC of the others and of the entry before, back to
the file's identity. So no entry counts in another place or file. docs/format.md has the layout.
"""

import struct
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from amsrecord._base import loops
from amsrecord._base.checks import Array
from amsrecord._hdf5.codec import crc32
from amsrecord._schema import names
from amsrecord._schema.fields import Field

# Places in an entry. The first two each start a number of 64 bits.
END_ROW, END_STEP, FLAGS, STEPS, WEIGHTS, EXTRAS, COLUMNS = 0, 2, 4, 5, 6, 7, 8
ENDS_COMMIT, UNCHECKED = 1, 2  # flags; another program wrote the rows of an unchecked entry

_MOST_ROWS, _MOST_BYTES = 4096, 2**16  # of an entry, in any one dataset
MOST_UNPACKED_BYTES = 2**24  # of all columns together
_FEWEST_IN_C = 8  # CRCs
_FEWEST_COMPRESSED_ROWS = 256  # or short chunks would make the log long


class Mark(NamedTuple):
    """A moment in a file's life: how many rows, entries of the step index and checksums it had."""

    rows: int = 0
    steps: int = 0
    entries: int = 0


class Log(NamedTuple):
    """What a file's checksums cover."""

    columns: tuple[str, ...]  # the datasets of the inputs, the outputs and the predicate
    extras: tuple[str, ...]  # their datasets, sorted
    seed: int

    @classmethod
    def of(cls, datasets: Iterable[str], file_id: str) -> "Log":
        """Describe the log of a file. Among its `datasets`, the columns come in their order."""
        paths = list(datasets)
        columns = tuple(path for path in paths if not path.startswith(f"{names.GROUP}/"))
        extras = sorted(path for path in paths if path.startswith(f"{names.EXTRAS}/"))
        return cls(columns, tuple(extras), crc32(file_id.encode()))


def log_field(columns: int) -> Field:
    """The dataset of the log, in a file with this many columns."""
    return Field(names.CHECKSUMS, np.dtype(np.uint32), (COLUMNS + columns + 1,))


def entry_rows(fields: Sequence[Field], compressed_rows: int = 0) -> int:
    """The most rows that one entry covers in these datasets. Entries end at its multiples.

    A compressed chunk is read whole, so an entry covers whole chunks of `compressed_rows`, unless
    those are too large to hold.
    """
    fitting = _MOST_BYTES // max(1, *(field.row_bytes for field in fields))
    rows = min(_MOST_ROWS, 1 << max(0, fitting.bit_length() - 1))
    if 0 < compressed_rows * sum(field.row_bytes for field in fields) <= MOST_UNPACKED_BYTES:
        return compressed_rows * -(-min(rows, _FEWEST_COMPRESSED_ROWS) // compressed_rows)
    return rows


def ends(entries: Array, place: int) -> Array:
    """Each entry's end row, or its end in the step index."""
    return np.ascontiguousarray(entries[:, place : place + 2]).view(np.int64)[:, 0]


def are_sound(entries: Array, before: int) -> Array:
    """For each of some consecutive entries, whether its own CRC is right.

    `before` is the CRC of the entry before them, or else the log's seed.
    """
    stored = entries[:, -1].tolist()
    return np.asarray(np.equal([*map(crc32, entries[:, :-1], [before, *stored])], stored))


class Tip(NamedTuple):
    """Where a log ends."""

    mark: Mark
    crc: int  # of its last entry, or else its seed

    @classmethod
    def at(cls, entry: Array, count: int) -> "Tip":
        """After `entry`, which is the last of `count`."""
        rows, steps = entry[:FLAGS].view(np.int64).tolist()
        return cls(Mark(rows, steps, count), int(entry[-1]))


class NewEntries:
    """The entries for one commit. As an array, they are the block that it adds to the log.

    An engine may pass each other block through `cover` as it writes it, while that is in the cache.
    With `size` 0, the one entry says that the rows have no checksums.
    """

    def __init__(self, log: Log, tip: Tip, size: int, end: Mark, blocks: Mapping[str, Array]):
        self._log, self._tip, self._end, self._pending = log, tip, end, dict(blocks)
        start, self._flags = tip.mark.rows, 0 if size else UNCHECKED
        self._ends = [
            *(range(start - start % size + size, end.rows, size) if size else ()),
            end.rows,
        ]
        self._bounds = [0, *(stop - start for stop in self._ends)]
        self._crcs: dict[str, list[int]] = {}
        self._array: Array | None = None
        self.nbytes = 4 * (COLUMNS + len(log.columns) + 1) * len(self)

    def __len__(self) -> int:
        return len(self._ends)

    def cover_columns(self, datasets: Sequence[str], columns: Array) -> None:
        """Take the checksums of several datasets' blocks at once. Each must be contiguous."""
        self._crcs.update(zip(datasets, of_pieces(columns, self._bounds).tolist()))

    def cover(self, name: str) -> Array:
        """Take the checksums of a dataset's block, and return that as contiguous arrays."""
        block: Array = self._pending.pop(name)
        if name in self._crcs:
            return block
        if isinstance(block, np.ndarray):
            block = np.ascontiguousarray(block)
        if name == names.STEPS:
            self._crcs[name] = [0] * (len(self) - 1) + [crc32(block)]
        elif len(self._ends) == 1 and isinstance(block, np.ndarray):
            self._crcs[name] = [crc32(block)]
        elif isinstance(block, np.ndarray):
            self.cover_columns([name], block[None])
        else:
            self._crcs[name] = [
                _crc_of_all(block[start:stop]) for start, stop in pairwise(self._bounds)
            ]
        return block

    def __array__(self, *_: object, **__: object) -> Array:
        if self._array is None:
            for name in list(self._pending):
                self.cover(name)
            crcs, steps, crc = self._crcs, self._tip.mark.steps, self._tip.crc
            none, data = [0] * len(self), bytearray()
            extras = [*map(of_extras, zip(*(crcs.get(name, ()) for name in self._log.extras)))]
            others = [crcs.get(names.STEPS, none), crcs.get(names.WEIGHTS, none), extras or none]
            columns = [crcs.get(name, none) for name in self._log.columns]
            layout = f"<2Q{COLUMNS - FLAGS + len(columns)}I"
            for end, own in zip(self._ends, zip(*others, *columns)):
                is_last = end == self._end.rows
                flags = self._flags | ENDS_COMMIT * is_last
                entry = struct.pack(layout, end, self._end.steps if is_last else steps, flags, *own)
                data += entry + (crc := crc32(entry, crc)).to_bytes(4, "little")
            entries = np.frombuffer(data, np.uint32).reshape(len(self), -1)
            self._array = entries
        return self._array

    @property
    def tip(self) -> Tip:
        """Where the log ends with these entries."""
        mark = Mark(self._end.rows, self._end.steps, self._tip.mark.entries + len(self))
        return Tip(mark, self.__array__().item(-1))


def of_pieces(datasets: Sequence[Array] | Array, bounds: list[int]) -> Array:
    """For each dataset's rows, the CRC of those between each two bounds."""
    is_many = isinstance(datasets, np.ndarray) and len(datasets) * len(bounds) > _FEWEST_IN_C
    if is_many and (crcs := loops.crc_pieces(np.asarray(datasets), bounds)) is not None:
        return crcs
    spans = [*map(slice, bounds, bounds[1:])]
    return np.array([[crc32(rows[span]) for span in spans] for rows in datasets], np.uint32)


def of_extras(crcs: Iterable[int]) -> int:
    """One checksum from those of all extras."""
    return crc32(np.array([*crcs], "<u4"))


def _crc_of_all(arrays: Iterable[Array]) -> int:
    crc = 0
    for array in arrays:
        crc = crc32(np.ascontiguousarray(array), crc)
    return crc

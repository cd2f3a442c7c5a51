"""What a file held at one moment, as a plain value."""

import dataclasses
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from amsrecord._checks import listing
from amsrecord._format import names
from amsrecord._format.ranges import Ranges
from amsrecord._format.schema import Schema, StoredArray

# A file changed this recently can change again with the same time. Lustre keeps whole seconds.
_CLOCK_TICK_NS, _COARSE_TICK_NS = 20_000_000, 2_020_000_000


class Stamp(NamedTuple):
    inode: int = 0
    size: int = 0
    modified: int = 0
    changed: int = 0

    @classmethod
    def of(cls, status: os.stat_result) -> "Stamp":
        return cls(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    @property
    def is_fresh(self) -> bool:
        tick = _CLOCK_TICK_NS if self.changed % 10**9 else _COARSE_TICK_NS
        return abs(time.time_ns() - self.changed) < tick


class Proof(NamedTuple):
    """A few bytes that no commit changes, and that any loss of a snapshot's rows would.

    They are the root's address, the identity, the rollback log's length, and the last values with
    the pointers to them. And no column may have become shorter.
    """

    addresses: tuple[int, ...]
    sizes: tuple[int, ...]
    checksum: int
    lengths_at: int
    lengths: str  # their format for `struct`


@dataclasses.dataclass(frozen=True)
class Snapshot:
    """With only a path, it is that of a file that holds nothing."""

    path: Path
    stamp: Stamp = dataclasses.field(default_factory=Stamp)
    schema: Schema = dataclasses.field(default_factory=Schema)
    arrays: Mapping[str, StoredArray] = dataclasses.field(default_factory=dict)
    rows: int = 0  # that every field has
    other_lengths: Mapping[str, int] = dataclasses.field(default_factory=dict)  # than `rows`
    file_id: str | None = None
    rank: int | None = None
    last_rollback: int = 0  # the last entry of the log
    torn: bool = False  # uneven, but only because a commit of ours was cut short
    ragged: bool = False  # uneven for another reason
    missing: Mapping[str, Ranges] = dataclasses.field(default_factory=dict)  # rows, by extra
    root: int = 0  # the address of the root group, which changes with new metadata
    fanout: int = 0  # of the chunk trees
    # Only `take_snapshot` looks for the rest.
    unwritten: Mapping[str, Ranges] = dataclasses.field(default_factory=dict)  # by dataset
    doubtful: Mapping[str, int] = dataclasses.field(default_factory=dict)  # leading zeros
    anchor: int | None = None  # a checksum of some values
    proof: Proof | None = None
    settled: bool = False  # any later change of the file will change its stamp

    def length(self, name: str) -> int:
        return self.other_lengths.get(name, self.rows) if name in self.arrays else 0

    @property
    def lengths(self) -> dict[str, int]:
        """Of the datasets that must hold a value for every row."""
        layout, fields = self.schema.layout, self.schema.fields.values()
        lengths: dict[str, int] = {}
        for paths in map(layout.datasets, fields):
            if not names.is_companion(paths[0]):
                lengths.update(dict.fromkeys(paths, self.rows))
        return lengths | {k: length for k, length in self.other_lengths.items() if k in lengths}

    def describe_lengths(self) -> str:
        groups: dict[int, list[str]] = {}
        for name, length in self.lengths.items():
            groups.setdefault(length, []).append(name)
        return "; ".join(f"{size} rows in {listing(group, 4)}" for size, group in groups.items())

    def lacking(self, extra: str) -> Ranges:
        """The rows that have no value of an extra."""
        return self.missing.get(extra, [(0, self.rows)] if self.rows else [])

    @property
    def has_steps(self) -> bool:
        return bool(self.length(names.STEPS))

    @property
    def has_predicate(self) -> bool:
        """Whether or not it is among the fields that are read."""
        array = self.arrays.get(names.PREDICATE)
        return array is not None and not array.field.shape and not array.field.dtype.hasobject

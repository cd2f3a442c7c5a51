"""What a file held at one moment, as a plain value."""

import dataclasses
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from amsrecord._checks import listing
from amsrecord._format import names
from amsrecord._format.ranges import Ranges
from amsrecord._format.schema import Schema, StoredArray
from amsrecord._io.rawfile import RawFile

_CLOCK_TICK_NS = 20_000_000  # a file changed this recently can change again with the same time


class Stamp(NamedTuple):
    inode: int = 0
    size: int = 0
    modified: int = 0
    changed: int = 0

    @classmethod
    def of(cls, raw: RawFile) -> "Stamp":
        status = raw.stat()
        return cls(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    @property
    def is_fresh(self) -> bool:
        return abs(time.time_ns() - self.changed) < _CLOCK_TICK_NS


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
    # Only `take_snapshot` looks for the rest.
    unwritten: Mapping[str, Ranges] = dataclasses.field(default_factory=dict)  # by dataset
    doubtful: Mapping[str, int] = dataclasses.field(default_factory=dict)  # leading zeros
    anchor: int | None = None  # a checksum of the first and last values
    settled: bool = False  # any later change of the file will change its stamp

    def length(self, name: str) -> int:
        return self.other_lengths.get(name, self.rows) if name in self.arrays else 0

    @property
    def lengths(self) -> dict[str, int]:
        """Of the datasets that must hold a value for every row."""
        layout, fields = self.schema.layout, self.schema.fields.values()
        paths = (path for field in fields for path in layout.datasets(field))
        return {path: self.length(path) for path in paths if not names.is_companion(path)}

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

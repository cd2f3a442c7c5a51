"""What a file held at one moment, as a plain value."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from amsrecord._base.checks import listing
from amsrecord._base.ranges import Ranges, merge, without
from amsrecord._files.lineage import Ancestor
from amsrecord._foreign.cf import Encoding
from amsrecord._io.rawfile import Stamp
from amsrecord._schema import names
from amsrecord._schema.checksums import Log, Mark, Tip, entry_rows
from amsrecord._schema.fields import Coordinate, Field, Role
from amsrecord._schema.schema import Schema, StoredArray
from amsrecord._schema.sections import Section
from amsrecord._schema.starts import Start
from amsrecord._schema.tiles import Tile

if TYPE_CHECKING:
    from amsrecord._files.live import DataFile

_NO_SECTION = Section("", 0)


class RunId(NamedTuple):
    """Identifies a run: the files in one folder that store the same run name, or none."""

    folder: Path = Path()  # with its links resolved
    stored: str | None = None
    path: str = ""  # of the folder below the sources, if it stores no name


class SpotCheck(NamedTuple):
    """A few places in a file that show, in two reads, that it still has the rows that it had.

    No commit changes their bytes, and any loss of those rows would. They are the root's address,
    the identity, the rollback log's length, and the last values with the pointers to them. Besides,
    no column may have become shorter.
    """

    addresses: tuple[int, ...]
    sizes: tuple[int, ...]
    checksum: int
    lengths_at: int
    lengths: str  # their format for `struct`


class Inside(NamedTuple):
    """Where a section lies in its file."""

    file: "DataFile"  # which its sections share, with what it has read and verified
    first_row: int
    section: Section


class FileInfo(NamedTuple):
    """What a file held at one moment. With only a path, it describes a file that holds nothing."""

    path: Path
    stamp: Stamp = Stamp()
    schema: Schema = Schema()
    arrays: Mapping[str, StoredArray] = {}
    rows: int = 0  # the number that every field has
    other_lengths: Mapping[str, int] = {}  # those not equal to `rows`
    file_id: str | None = None
    rank: int | None = None
    last_rollback: int = 0  # the last entry of the log
    torn: bool = False  # lengths differ, but only because a commit of ours was cut short
    ragged: bool = False  # lengths differ for another reason
    missing: Mapping[str, Ranges] = {}  # rows, by extra
    root: int = 0  # the address of the root group, which changes with new metadata
    fanout: int = 0  # of the chunk trees
    by_matlab: bool = False
    encodings: Mapping[str, Encoding] = {}  # by dataset
    has_attrs: bool = False  # whether the user has set root attributes
    log: Log | None = None  # in a file with checksums
    synced: Mark | None = None  # if such a file was not closed, how much of it is surely on disk
    tile: Tile | None = None  # if its grid is a block of a larger one
    # Steps that lack rows: the time of the last start that this holds for, the first and the end.
    partial_steps: tuple[tuple[int, int, int], ...] = ()
    shuffles_by_chunk: bool = False  # see `Geometry.of_chunks`; older files keep their order
    starts: tuple[Start, ...] = ()
    tip: Tip | None = None  # the end of its log, as far as that counts
    verifies: bool = True  # whether reads compare values with their checksums
    decodes: bool = False  # whether the encodings are applied
    # Only `read_info` looks for the rest.
    unwritten: Mapping[str, Ranges] = {}  # by dataset
    doubtful: Mapping[str, int] = {}  # leading zeros
    fills: Mapping[str, Any] = {}  # explicit fill values
    is_foreign: bool = False  # its faults are not those that AMS or a Recorder can leave
    left_out: tuple[str, ...] = ()  # arrays that may go with the rows, but are no fields
    hides_more: bool = False  # one of `left_out` has more values than all the fields
    ancestors: tuple[Ancestor, ...] = ()
    former_key: int | None = None  # by which it was known before a Recorder gave it an identity
    has_repeats: bool = False  # it was converted from data that held some rows twice
    virtual_sources: tuple[Path, ...] = ()
    uncounted: int = 0  # rows after the last whole commit
    steps_digest: bytes | None = None  # of a tile's step index, so that like ones are read once
    values_checksum: int | None = None  # of a few values, to recognize the file later
    spot_check: SpotCheck | None = None
    is_quiet: bool = False  # any later change of the file will change its stamp
    sections: tuple[Section, ...] = ()
    # If this describes a section, its path goes on below that of its file.
    inside: Inside | None = None
    stretches: tuple[tuple[int, int], ...] = ()  # see `Section`

    @property
    def on_disk(self) -> "FileInfo":
        """The file of a section, or else this one."""
        return self.inside.file.info if self.inside else self

    @property
    def section(self) -> Section:
        """What a section's file says of it. For any other file, the defaults."""
        return self.inside.section if self.inside else _NO_SECTION

    @property
    def first_rank(self) -> int | None:
        """Its rank. For converted whole fields, which have none, that of their first tile."""
        return self.section.first_rank if self.rank is None else self.rank

    def length(self, name: str) -> int:
        return self.other_lengths.get(name, self.rows) if name in self.arrays else 0

    @property
    def lengths(self) -> dict[str, int]:
        """The lengths of the datasets that must hold a value for every row."""
        layout, fields = self.schema.layout, self.schema.fields.values()
        lengths: dict[str, int] = {}
        for paths in map(layout.datasets, fields):
            if not names.is_companion(paths[0]):
                lengths.update(dict.fromkeys(paths, self.rows))
        return lengths | {k: length for k, length in self.other_lengths.items() if k in lengths}

    @property
    def is_all_checked(self) -> bool:
        """Whether the checksum log reaches every row of every column, so that none was skipped."""
        if not (self.log and self.tip and self.tip.mark.rows == self.rows and not self.ragged):
            return False
        return self.lengths.keys() <= {*self.log.columns} and bool(self.verifies or self.synced)

    @property
    def entry_rows(self) -> int:
        """The rows in a whole entry that a commit adds to the checksum log; 0 without a log."""
        if not (self.log and self.log.columns):
            return 0
        columns = [self.arrays[name] for name in self.log.columns]
        compressed = columns[0].chunk_rows if columns[0].gzip else 0
        return entry_rows([own.field for own in columns], compressed)

    def unpacked_rows(self, name: str) -> int:
        """How many rows of a dataset are unpacked and verified together; 0 without gzip."""
        if not ((array := self.arrays.get(name)) and array.gzip):
            return 0
        rows = self.entry_rows
        return array.chunk_rows if rows % array.chunk_rows else max(array.chunk_rows, rows)

    def is_recorded(self, name: str) -> bool:
        """Whether a dataset is a column of AMS's or goes with those, in a file with checksums."""
        is_column = self.schema.layout.is_ams or bool(self.log and name in self.log.columns)
        return is_column or name.startswith(f"{names.GROUP}/")

    def cut(self, mark: Mark) -> "FileInfo":
        """The file as it was at an earlier moment. No dataset gets longer."""
        limits = {names.STEPS: mark.steps, names.CHECKSUMS: mark.entries}
        limits |= dict.fromkeys(names.EVENT_LOGS, 2**63)
        lengths = {name: self.length(name) for name in self.arrays}
        for name in filter(self.is_recorded, self.arrays):
            lengths[name] = min(lengths[name], limits.get(name, mark.rows))
        # Other datasets, which `fields=` can name, keep their rows.
        is_ours = any(map(self.is_recorded, self.lengths)) or not self.lengths
        rows = mark.rows if is_ours else self.rows
        missing = {
            name: [(start, min(stop, mark.rows)) for start, stop in ranges if start < mark.rows]
            for name, ranges in self.missing.items()
        }
        return self._replace(
            rows=rows,
            other_lengths={name: own for name, own in lengths.items() if own != rows},
            missing=missing,
            torn=any(length != self.length(name) for name, length in lengths.items()),
            ragged=False,
            uncounted=max(self.lengths.values(), default=rows) - rows,
        )

    def describe_lengths(self) -> str:
        groups: dict[int, list[str]] = {}
        for name, length in self.lengths.items():
            groups.setdefault(length, []).append(name)
        return "; ".join(f"{size} rows in {listing(group, 4)}" for size, group in groups.items())

    @property
    def unsound_rows(self) -> int:
        """The number of rows that are missing or unwritten in at least one dataset."""
        holes = [hole for ranges in self.unwritten.values() for hole in ranges]
        whole = sum(stop - start for start, stop in without(holes, self.rows))
        return max(self.lengths.values(), default=0) - whole

    @property
    def is_sparse(self) -> bool:
        """Whether there are unwritten rows, and all read as an explicit fill value."""
        return bool(self.unwritten) and self.unwritten.keys() <= self.fills.keys()

    @property
    def false_rows(self) -> Ranges:
        """The rows in which a value that was never written reads as a number, and not as NaN."""

        def reads_as_nan(name: str) -> bool:
            fill = np.array([self.fills.get(name, 0)])
            if self.decodes and name in self.encodings and name in self.fills:
                is_float = self.arrays[name].field.dtype.kind == "f"
                fill = self.encodings[name].decode(fill, name) if is_float else fill
            return fill.dtype.kind == "f" and bool(np.isnan(fill))

        holed = (name for name in self.unwritten if not reads_as_nan(name))
        return merge(hole for name in holed for hole in self.unwritten[name])

    def describe_left_out(self) -> str:
        return f"{listing(self.left_out, 4)} in it are not among the fields"

    @property
    def left_out_advice(self) -> str:
        return f"To read any of them, name it as a field, as in fields={list(self.left_out[:1])}"

    @property
    def is_damaged(self) -> bool:
        return self.ragged or bool(self.unwritten and not self.is_sparse)

    @property
    def repair_advice(self) -> str:
        if self.is_sparse and not self.ragged:
            return "That is as meant if its program writes only what differs from the fill value"
        if self.is_foreign or (count := self.unsound_rows) == max(self.lengths.values()):
            return "Write the file again with the program that made it"
        return f"`amsrecord repair` can cut {count:,} rows out of it, into a side file"

    @property
    def encoding_doubt(self) -> str | None:
        """The reason why the file's CF encodings are not applied by default, or None."""
        doubts = (f"{name!r} {own.doubt}" for name, own in self.encodings.items() if own.doubt)
        return next(doubts, None)

    def undecoded(self) -> "FileInfo":
        """A copy that ignores the CF conventions, and keeps only its coordinates' directions."""
        fields = dict(self.schema.fields)
        for name, field in fields.items():
            plain = (Coordinate(0, way, 0) if way else None for way in field.meaning.directions)
            packing = "".join(own.packing for own in self._encodings_of(field))
            meaning = field.meaning._replace(
                coordinates=(*plain,), packing=packing or field.meaning.packing
            )
            fields[name] = field._replace(meaning=meaning)
        return self._replace(schema=dataclasses.replace(self.schema, fields=fields))

    def decoding(self) -> "FileInfo":
        """A copy with the types of the decoded values. Encoded datasets are read through h5py."""
        arrays, fields = dict(self.arrays), dict(self.schema.fields)
        for name, encoding in self.encodings.items():
            own = arrays[name].field
            dtype = encoding.decoded_type(f"{self.path}: {name!r}")
            arrays[name] = StoredArray(own._replace(dtype=dtype))
        for name, field in fields.items():
            if encodings := self._encodings_of(field):
                paths = self.schema.layout.datasets(field)
                dtype = np.result_type(*{arrays[path].field.dtype for path in paths})
                meaning = field.meaning._replace(
                    is_unpacked=any(own.packing for own in encodings),
                    marks=tuple(mark for own in encodings for mark in own.marks),
                )
                fields[name] = field._replace(dtype=dtype, meaning=meaning)
        schema = dataclasses.replace(self.schema, fields=fields)
        return self._replace(schema=schema, arrays=arrays, decodes=True)

    def _encodings_of(self, field: Field) -> list[Encoding]:
        paths = self.schema.layout.datasets(field) if self.encodings else ()
        return [self.encodings[path] for path in paths if path in self.encodings]

    def lacking(self, field: Field) -> Ranges:
        """The ranges of rows that have no stored value of an extra, weight or predicate."""
        if field.is_extra:
            return self.missing.get(field.name, [(0, self.rows)])
        if field.role is Role.WEIGHT and (
            self.schema.layout.is_ams or field.name not in self.arrays
        ):
            stored = self.length(names.WEIGHTS)
        else:
            stored = 0 if field.role is Role.PREDICATE and not self.has_predicate else self.rows
        return [(stored, self.rows)] if stored < self.rows else []

    @property
    def whole_schema(self) -> Schema:
        """The schema, on the whole grid if this is a tile."""
        return self.schema.on_grid(self.tile.grid) if self.tile else self.schema

    @property
    def has_steps(self) -> bool:
        return bool(self.length(names.STEPS))

    @property
    def has_predicate(self) -> bool:
        """Whether the file stores a predicate, even if that is not among the selected fields."""
        array = self.arrays.get(names.PREDICATE)
        return array is not None and not array.field.shape and not array.field.dtype.hasobject

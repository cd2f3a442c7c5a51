"""Opening a file, or a section of one, for as long as it takes to read something."""

import contextlib
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from amsrecord._base.checks import Array, Batch
from amsrecord._fetch.reader import FileReader
from amsrecord._fetch.segments import Segments
from amsrecord._files.live import DataFile, read_consistently
from amsrecord._files.verify import Verifier
from amsrecord._hdf5 import access
from amsrecord._io.rawfile import RawFile, Stamp
from amsrecord._schema import names, steps
from amsrecord._schema.fields import Field
from amsrecord._schema.steps import START, STEP
from amsrecord.errors import DataError, FileError

T = TypeVar("T")


class _SectionReader(FileReader):
    """Reads a section of a conversion: its file's rows, counted from the section's first."""

    def __init__(self, file: DataFile, whole: FileReader, first_row: int):
        self.info, self._whole, self._first = file.info, whole, first_row

    def fill_all(self, fields: Sequence[Field], segments: Segments, out: Batch) -> None:
        self._whole.fill_all(fields, segments.shifted(self._first), out)

    def can_read_blocks(self, field: Field, rows: Array) -> bool:
        return self._whole.can_read_blocks(field, rows + self._first)

    def read_block(self, field: Field, row: int, block: Sequence[slice]) -> Array:
        return self._whole.read_block(field, row + self._first, block)

    def entries(self, start: int, stop: int) -> Array:
        found = self._whole.entries(start + self._first, stop + self._first)
        return np.asarray(found - (0, self._first, self._first))


def visit(file: DataFile, action: Callable[[FileReader], T]) -> T:
    """Open a file, run `action` on its reader, and check that its rows were not replaced.

    Bytes at known addresses never change under a commit. But the hyperslab engine rewrites
    filtered chunks and index nodes. So if h5py read from a changing file, `action` runs again.
    """
    inside = file.info.inside
    stored = inside.file if inside else file
    shift = inside.first_row if inside and not inside.section.views else None

    def read(raw: RawFile) -> tuple[T, object]:
        raw.few_calls = file.slow_disk
        reader = FileReader(file if shift is None else stored, raw)
        if (stamp := Stamp.of(raw.status)) != stored.cache.get(Stamp, stored.info.stamp):
            stored.cache[Stamp] = stamp
            # A file that was closed, and has been written since, may have other values.
            if not stored.info.synced and (verifier := stored.cache.get(Verifier)):
                verifier.forget()
        try:
            result = action(reader if shift is None else _SectionReader(file, reader, shift))
        except Exception as error:
            own = access.translated(error, raw.path)
            if isinstance(own, FileError | DataError):
                stored.cache.clear()
                with contextlib.suppress(FileError):  # the first error says more
                    stored.check_unchanged(raw)  # if the file was replaced or rolled back, say so
            if own is error:
                raise
            raise own from own.__cause__
        finally:
            reader.close()
        stored.check_unchanged(raw)
        return result, [arrays.checksum for arrays in reader.through_library.values()]

    return read_consistently(stored.info.path, read)


def step_index(file: DataFile) -> Array:
    """All entries of a file's step index."""
    return visit(file, lambda reader: reader.entries(0, file.info.rows))


def step_range(file: DataFile) -> tuple[int, int] | None:
    """The lowest and the highest step of a file, or None. This checks its whole step index."""
    info = file.info

    def find(reader: FileReader) -> tuple[int, int] | None:
        found: list[int] = []
        for page in steps.pages(info.rows if info.inside else info.length(names.STEPS)):
            entries = reader.entries(*page) if info.inside else reader.index(*page)
            own = entries[entries[:, START] < info.rows, STEP]
            found += [int(own.min()), int(own.max())] if len(own) else []
        return (min(found), max(found)) if found else None

    return visit(file, find) if info.has_steps else None

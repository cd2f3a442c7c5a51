"""Virtual files, whose rows are made of other files' rows. Selections treat them as any file."""

import abc
import dataclasses
from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

import numpy as np

from amsrecord._base.checks import Array, Batch
from amsrecord._fetch.segments import Segments
from amsrecord._fetch.visit import visit
from amsrecord._files.info import FileInfo
from amsrecord._files.live import DataFile
from amsrecord._schema import names
from amsrecord._schema.fields import PREDICATE, Field
from amsrecord._schema.steps import entries_within
from amsrecord.errors import MissingFileError

T = TypeVar("T")


class Reader(Protocol):
    """What a selection needs of a file. `FileReader` has the descriptions."""

    info: FileInfo

    def fill_all(self, fields: Sequence[Field], segments: Segments, out: Batch) -> None: ...

    def entries(self, start: int, stop: int) -> Array: ...

    def predicate(self, start: int, stop: int) -> Array: ...


class VirtualFile(DataFile, abc.ABC):
    """A file that is its own `Reader`. Its `info` has the path and the identity of a member."""

    def __init__(self, members: Sequence[DataFile], info: FileInfo):
        slow_disk = any(member.slow_disk for member in members)
        super().__init__(info, members[0].run, slow_disk)
        self._members = members

    @property
    def members(self) -> Sequence[DataFile]:
        return self._members

    @abc.abstractmethod
    def fill_all(self, fields: Sequence[Field], segments: Segments, out: Batch) -> None: ...

    @abc.abstractmethod
    def entries(self, start: int, stop: int) -> Array: ...

    def predicate(self, start: int, stop: int) -> Array:
        out = {PREDICATE.name: np.empty(stop - start, bool)}
        self.fill_all([PREDICATE], Segments.of_range(start, stop), out)
        return out[PREDICATE.name]

    def chunk_starts(self) -> Sequence[int]:
        return ()

    def grew_into(self, now: DataFile) -> bool:
        try:
            return all(member.grew_into(member) for member in self.members)
        except MissingFileError:
            return False


class GatheredFile(VirtualFile):
    """A virtual file that gathers the rows of each step from several ranks' files.

    `index` is its step index, and `contents` has a number for each row that tells what it holds.
    """

    def __init__(self, members: Sequence[DataFile], index: Array, contents: Array):
        # Splits and saved Loader states go by this one, so a later restart must not change it.
        first = min((own.info for own in members), key=lambda own: (own.rank or 0, own.starts[:1]))
        kinds = {id(member.info.arrays): member.info.arrays for member in members}
        arrays = {name: array for own in kinds.values() for name, array in own.items()}
        info = FileInfo(
            first.path,
            first.stamp,
            dataclasses.replace(first.whole_schema, thinned=False),
            {name: arrays[name] for name in arrays.keys() - {names.WEIGHTS, *names.EVENT_LOGS}},
            len(contents),
            {names.STEPS: len(index)},
            first.file_id,
            missing={name: [] for member in members for name in member.info.missing},
            has_attrs=first.has_attrs,
            verifies=first.verifies,
        )
        super().__init__(members, info)
        self._index, self._contents = index, contents

    def entries(self, start: int, stop: int) -> Array:
        return entries_within(self._index, start, stop)

    def grew_into(self, now: DataFile) -> bool:
        return (
            isinstance(now, GatheredFile)
            and np.array_equal(self._index, now.entries(0, self.info.rows))
            and np.array_equal(self._contents, now._contents[: self.info.rows])
            and super().grew_into(now)
        )


def visit_any(file: DataFile, action: Callable[[Reader], T]) -> T:
    """`visit`, for a file that may be virtual."""
    return action(file) if isinstance(file, VirtualFile) else visit(file, action)

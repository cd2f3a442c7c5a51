"""One rank's file: creating it, resuming it, committing to it and rolling it back."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from amsrecord._checks import Array
from amsrecord._format import names
from amsrecord._format.schema import ArraySpec, Labels
from amsrecord._format.survey import NOTHING, Survey, survey
from amsrecord._format.unwritten import late_columns
from amsrecord._hdf5 import access
from amsrecord._hdf5.drafts import Draft
from amsrecord._hdf5.editor import start_file
from amsrecord._hdf5.rawfile import RawFile
from amsrecord._hdf5.shield import shielded
from amsrecord._hdf5.structures import Damaged, Unsupported
from amsrecord._record.claim import Claim
from amsrecord._record.direct.engine import DirectEngine
from amsrecord._record.engine import Engine
from amsrecord._record.history import History, read_history, rows_before
from amsrecord._record.hyperslab import HyperslabEngine
from amsrecord.errors import DataError, FileError, warn

_FILL_ROWS = 2**20


class RankFile:
    """All state comes from `load`, which serves to open the file and to recover from anything.

    While the file is being changed, `_engine` is None. It stays so if the change fails, and the
    next call then loads again.
    """

    def __init__(self, path: Path, *, direct: bool, sync: bool):
        self.path = path
        self.direct = direct
        self._sync = sync
        self._engine: Engine | None = None
        self._created = False
        self._uneven = False
        self.survey = NOTHING
        self.history = History({}, None, 0)
        self.rows = 0
        self._claim = Claim(path)

    @property
    def raw(self) -> RawFile | None:
        return self._claim.file

    def load(self) -> None:
        """Writes nothing. Raises `Unsupported` if the engine is direct and cannot be."""
        self._release_engine()
        raw = self.raw
        if raw is None:
            return
        try:
            found = self.survey = shielded(lambda: survey(raw))
        except FileError as error:
            if error.errno:
                raise
            raise FileError(f"{error}. Move it away, or record under another prefix") from None
        if found.layout == "empty":
            return
        _check_appendable(found, self.path)
        engine = shielded(lambda: self._build_engine(raw, found))
        self.history = shielded(lambda: read_history(raw, found))
        self._uneven = any(
            length != found.arrays[name].shape[0] for name, length in self.history.lengths.items()
        )
        self.rows = found.rows
        self._engine = engine

    def _build_engine(self, raw: RawFile, found: Survey) -> Engine:
        try:
            direct = DirectEngine(raw, found, self._sync)  # which checks the file either way
        except Damaged as damage:
            raise DataError(
                f"{self.path} is damaged, so nothing is appended to it: {damage}. "
                "Move it away, or record under another prefix"
            ) from None
        except Unsupported:
            if self.direct:
                raise
        return direct if self.direct else HyperslabEngine(raw, found, self._sync)

    def recover(self) -> None:
        if self._engine is None:
            with access.translating(self.path):
                self.load()

    def extend(self, labels: Labels, arrays: Mapping[str, ArraySpec]) -> None:
        """Add labels and empty arrays, creating the file if need be."""
        self.recover()
        if self._engine is None:
            self._create(labels, arrays)
        else:
            labels = dataclasses.replace(labels, attrs={**labels.attrs, **self._unwritten_marks()})
            self._change(lambda engine: engine.extend(labels, arrays, self.history.lengths))
        self._claim.drop_placeholder()

    def _unwritten_marks(self) -> dict[str, Array]:
        """New headers would erase the evidence that a column was added late, so it is noted."""
        assert self.raw is not None
        with access.reading(self.raw) as file:
            late = late_columns(self.raw, file, self.survey)
        return {names.UNWRITTEN + name: np.array(rows) for name, rows in late.items()}

    def _create(self, labels: Labels, arrays: Mapping[str, ArraySpec]) -> None:
        # A file without columns holds nothing but attributes, which the new one takes over.
        old, attributes = self.raw, {}
        if old is not None and old.size():
            with access.reading(old) as file:
                attributes = access.stored_attributes(file["/"])

        def build() -> None:
            draft = Draft(self.path, sole_writer=self._claim.exclusive)
            try:
                start_file(draft.file, attributes)
                kind = DirectEngine if self.direct else HyperslabEngine
                engine: Engine = kind(draft.file, NOTHING, False)
                engine.extend(labels, arrays, {})
                engine.release()
                draft.publish(replace=old is not None, sync=self._sync)
            finally:
                draft.remove_name()
                if draft.file.is_at(self.path):
                    self._claim.file, self._created = draft.file, old is None
                    if old is not None:
                        old.close()
                else:
                    draft.file.close()

        with access.translating(self.path):
            shielded(build)
        self.recover()

    def commit(self, blocks: Mapping[str, Array], rows: int) -> None:
        """Append to the named arrays; the columns gain `rows` rows."""
        engine = self._engine
        if engine is None or self._uneven or not engine.writable:
            engine = self._prepare()
        self._engine = None
        try:
            engine.append(blocks)
        except BaseException:
            engine.release()
            raise
        lengths = self.history.lengths
        for name, block in blocks.items():
            lengths[name] += len(block)
        self.rows += rows
        self._engine = engine

    def _prepare(self) -> Engine:
        self.recover()
        assert self._engine is not None
        if not self._engine.writable:
            self.extend(Labels(), {})
        self.even_out()
        assert self._engine is not None
        return self._engine

    def even_out(self) -> None:
        """Cut off what a torn commit left in some arrays."""
        if self._uneven and self._engine is not None:
            lengths, remnant = self.history.lengths, self.history.remnant
            if self._engine.writable:
                self._change(lambda engine: engine.shrink(lengths))
            else:
                self.extend(Labels(), {})
            if remnant is not None:
                self.commit({names.STEPS: remnant}, 0)
                self.load()

    def fill_weights(self) -> None:
        """Give weight 1 to the rows that were recorded without sampling."""
        while missing := self.rows - self.history.lengths.get(names.WEIGHTS, self.rows):
            self.commit({names.WEIGHTS: np.ones(min(missing, _FILL_ROWS))}, 0)

    def roll_back(self, step: int) -> None:
        raw = self.raw
        if raw is None:
            return

        def find() -> tuple[int, int]:
            return rows_before(raw, self.survey, self.history, step)

        shielded(find)  # refuse before anything is written
        self.even_out()
        rows, entries = shielded(find)
        if rows == self.rows:
            return
        # The log comes first: it tells live readers that their rows are gone.
        self.commit({names.ROLLBACKS: np.array([rows], np.int64)}, 0)
        lengths = {
            name: entries if name == names.STEPS else min(length, rows)
            for name, length in self.history.lengths.items()
            if name != names.ROLLBACKS
        }
        self._change(lambda engine: engine.shrink(lengths))

    def _change(self, change: Callable[[Engine], None]) -> None:
        engine, self._engine = self._engine, None
        assert engine is not None
        try:
            with access.translating(self.path):
                change(engine)
        finally:
            engine.release()
        self.recover()

    def warn_if_deleted(self) -> None:
        if self.raw is not None and not self.raw.stat().st_nlink:
            warn(f"{self.path} was deleted or replaced while it was recorded: its rows are lost")

    def close(self) -> None:
        """Tidy up and unlock. Whatever fails here, the committed rows are safe."""
        with contextlib.suppress(OSError):
            self.recover()
            if self._created and self.rows == 0 and self.raw and self.raw.is_at(self.path):
                os.unlink(self.path)  # one empty file crashes AMS's staging
            self.even_out()
            if self._engine is not None:
                self._engine.finish()
        self.release()

    def release(self) -> None:
        """Unlock, and leave the file as it is."""
        self._release_engine()
        self._claim.release()

    def _release_engine(self) -> None:
        engine, self._engine = self._engine, None
        if engine is not None:
            engine.release()


def _check_appendable(found: Survey, path: Path) -> None:
    if found.layout != "columns":
        raise DataError(
            f"{path} has the {found.layout} layout, and a Recorder appends only to AMS's "
            "columns layout: record under another prefix or directory"
        )
    if found.ragged:
        raise DataError(
            f"{path} is ragged ({found.describe_lengths()}), so new rows would not line up. "
            "Run `amsrecord repair` on it first"
        )
    for name, types in (
        (names.PREDICATE, ("uint8", "int8", "bool")),
        (names.WEIGHTS, ("float64",)),
    ):
        if name in found.arrays and found.arrays[name].dtype.name not in types:
            raise DataError(
                f"{path}: {name!r} should be {types[0]}, not {found.arrays[name].dtype}. "
                "Record under another prefix, or rewrite it with `amsrecord convert`"
            )
    if (names.STEPS in found.arrays) != (names.ROLLBACKS in found.arrays):
        raise DataError(
            f"{path} has only one of {names.STEPS!r} and {names.ROLLBACKS!r}. "
            "Delete the other with h5py to go on without the old rows' steps"
        )

"""One rank's file: creating it, resuming it, committing to it and rolling it back."""

import contextlib
import enum
import errno
import os
import stat
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from amsrecord._base.checks import Array
from amsrecord._base.threads import uninterrupted
from amsrecord._fetch.reader import FileReader
from amsrecord._fetch.settle import settle
from amsrecord._files import unwritten
from amsrecord._files.attributes import missing_marks
from amsrecord._files.info import FileInfo
from amsrecord._files.live import DataFile
from amsrecord._files.metadata import FileMetadata
from amsrecord._foreign.other_formats import naming_other_formats
from amsrecord._hdf5 import access
from amsrecord._hdf5.root import RootGroup
from amsrecord._hdf5.structures import Damaged, Unsupported
from amsrecord._io.drafts import Draft, sync_directory
from amsrecord._io.locks import WriterFile
from amsrecord._io.rawfile import reporting
from amsrecord._io.writerlock import WriterLock
from amsrecord._schema import names
from amsrecord._schema.checksums import Mark
from amsrecord._schema.layouts import EMPTY
from amsrecord._schema.schema import START_ARRAY, Schema, log_array
from amsrecord._schema.starts import Start, pack_starts
from amsrecord._schema.steps import NO_STEP
from amsrecord._store import copying
from amsrecord._store.appendable import IF_DAMAGED, check_appendable
from amsrecord._store.commits import Commit, Splitter
from amsrecord._store.creation import fill_draft
from amsrecord._store.direct.engine import DirectEngine
from amsrecord._store.direct.headers import HEADER_BYTES
from amsrecord._store.direct.verify import check_file
from amsrecord._store.engine import Additions, Block, Engine
from amsrecord._store.history import Cut, History, cut_before, cut_log, read_history
from amsrecord._store.hyperslab import HyperslabEngine, check_extendable
from amsrecord.errors import (
    DataError,
    FileError,
    LockedError,
    MissingFileError,
    add_way_out,
    is_damage,
)

_SYNC_SECONDS = 60
_FILL_BYTES = 2**23


class State(enum.Enum):
    ABSENT = "there is no file with arrays yet"
    READY = "memory, the file and, with fsync, the disk agree"
    UNSYNCED = "the file holds the last change, but its sync has not succeeded"
    FAILED = "a change began and did not end, so only the file knows what it holds"
    CLOSED = "the lock is given up"


class RankFile:
    """One rank's file, locked for writing, as a state machine.

    Any state but CLOSED leads back to READY or ABSENT, by `recover`:

        ABSENT, READY --change--> FAILED --it returns--> UNSYNCED --sync--> READY

    S1. The state is FAILED before the first write of a change, so no exception can skip it.
    S2. The engine exists only to serve READY. Out of FAILED, all is read from the file again.
    S3. `rows` is what the file shows. `committed` is what survives a kill, and `synced` what
        survives a crash: it moves only after a sync that followed every write since the last good
        one. Where every commit is synced, `committed` waits for that too.
    S4. No error of a write, a sync or a close is swallowed.
    S5. A restart that is only planned has dropped nothing, but `rows` and `last_step` already tell
        what it will leave.
    S6. `start` is logged after a restart has dropped the old rows, and before any new one.
    """

    _engine: Engine

    def __init__(self, path: Path, *, direct: bool, fsync: bool | None, start: Start | None = None):
        self.path, self.direct, self.fsync = path, direct, fsync
        self.start, self.is_started = start, start is None
        self.repeats_steps = False  # a step has taken several appends; the next commit logs that
        self._durable = bool(fsync)  # whether every commit is synced
        self._sync_due = time.monotonic() + _SYNC_SECONDS
        self.state = State.ABSENT
        self.info = FileInfo(path)  # as of the last `load`
        self.history = History({}, None, 0)
        self.rows = self.committed = self.synced = 0
        self.lost = 0  # committed rows that the file system has dropped since the file was opened
        self._crashed = False  # it was not closed, or a change failed; `_mend` has yet to run
        self.was_gone = False  # when `check_present` last looked
        self._created = False
        self._is_logging = False  # the file may have `start`, even if `is_started` is not yet set
        self._restart: tuple[int, Cut] | None = None  # the step of a planned restart
        self._afresh = False  # a new file is to take the place of this one
        self._seen = b""  # see `_check_alone`
        self._engines = contextlib.ExitStack()
        self._lock = WriterLock(path)

    @property
    def raw(self) -> WriterFile:
        assert self._lock.file is not None
        return self._lock.file

    @property
    def resumed(self) -> FileInfo:
        """The `FileInfo` that new rows must match. A fresh start keeps only the domain and run."""
        if not self._afresh:
            return self.info
        schema = self.info.schema
        return FileInfo(self.path, schema=Schema(domain_name=schema.domain_name, run=schema.run))

    @property
    def last_step(self) -> int | None:
        """The last step as of the last `load`, or the one that a planned restart will leave."""
        return self._restart[1].last_step if self._restart else self.history.last_step

    def _look(self, action: Callable[[FileMetadata], Any]) -> Any:
        def look() -> Any:
            with access.reading(self.raw) as file:
                metadata = FileMetadata(RootGroup(self.raw, file))
                settle(metadata, self.raw)
                return action(metadata)

        return uninterrupted(look) if self._lock.file and self.raw.size() else None

    def _read(self, action: Callable[[FileReader], Any]) -> Any:
        def read(metadata: FileMetadata) -> Any:
            with FileReader(DataFile(metadata.info), self.raw) as reader:
                return action(reader)

        return self._look(read)

    def load(self, *, minimal_growth: bool = False, trusted: bool = False) -> None:
        """Read the file and build its engine, without writing.

        Raises `Unsupported` if the direct engine was asked for and cannot handle the file. A file
        is `trusted` if this process has just made a whole change to it.
        """
        self._engines.close()
        try:
            with naming_other_formats(self.path):
                outcome = (
                    self._look(lambda own: self._adopt(own, minimal_growth, trusted))
                    or State.ABSENT
                )
        except FileError as error:
            if is_damage(error):
                add_way_out(error, IF_DAMAGED)
            raise
        if isinstance(outcome, Unsupported):
            raise outcome
        self.rows = self.committed = self._remaining(self.info.rows)
        on_disk = self.info.synced.rows if self.info.synced else self.rows
        self.synced = 0 if self.fsync is False else min(self.rows, max(on_disk, self.synced))
        self._seen, self.state = self._peek(), outcome

    def _remaining(self, rows: int) -> int:
        return min(rows, self._restart[1].rows) if self._restart else rows

    def _peek(self) -> bytes:
        """Read the bytes that any other writer would change.

        Returns none if locks exclude writers.
        """
        if self._lock.exclusive or not self.info.arrays:
            return b""
        column = self.info.arrays[next(iter(self.info.lengths))]
        return b"".join(self.raw.read(at, HEADER_BYTES) for at in (0, column.address or 0))

    def _check_alone(self) -> None:
        """Raise if another writer has changed the headers, on a file system without locks."""
        if self._seen and self._peek() != self._seen:
            message = (
                "another writer has changed the file, so nothing more is written to it (give each "
                "job its own run=, and each process its own rank)"
            )
            raise LockedError(errno.EAGAIN, message, str(self.path))

    def _adopt(
        self, metadata: FileMetadata, minimal_growth: bool, trusted: bool
    ) -> State | Unsupported:
        found = self._describe(metadata.info)
        if found.schema.layout is EMPTY:
            return State.ABSENT
        check_appendable(found)
        if names.SECTIONS_CRC in metadata.attributes.keys:
            raise DataError(
                f"{self.path} is a conversion that keeps its sources apart, so nothing is appended "
                "to it: record under another prefix. To go on with one rank, convert that rank's "
                "file alone, to this name"
            )
        if found.has_attrs and not trusted:
            metadata.attributes.users(verify=True)
        self._crashed = bool(found.synced) and not trusted
        try:
            checked = check_file(metadata)  # damage stops either engine
        except Damaged as damage:
            raise DataError(
                f"{self.path} is damaged, so nothing is appended to it: {damage}. {IF_DAMAGED}"
            ) from None
        except Unsupported as obstacle:
            if self.direct or self._crashed:
                return obstacle
        if self.direct or self._crashed:
            options = {"minimal_growth": minimal_growth, "crashed": self._crashed}
            self._engine = DirectEngine(self.raw, checked, list(found.lengths), **options)
        else:
            self._engine = HyperslabEngine(self.raw, check_extendable(metadata))
        self._engines.callback(self._engine.close)
        with FileReader(DataFile(found), self.raw) as reader:
            self.history = read_history(reader)
        lengths = self.history.lengths
        self._uneven = any(length != found.length(name) for name, length in lengths.items())
        return State.READY

    def count(self) -> None:
        """Update `rows` from the file after an interrupted commit. Writes nothing."""
        if self.state is State.FAILED:
            self._lock.reopen_if_failed()
            found = self._remaining(self._look(lambda metadata: metadata.info.rows) or 0)
            self.rows = max(found, self.rows)  # if rows were lost, `recover` will tell
        if not self._durable:
            self.committed = self.rows

    def recover(self) -> None:
        """Return to a state that takes commits. Raises, once, if committed rows were lost."""
        if self.state not in (State.FAILED, State.UNSYNCED):
            return
        self._lock.reopen_if_failed()
        if self._lock.file and self.fsync is not False:
            self.raw.redo()
            sync_directory(self.path.parent)  # it may be the file's creation that failed
        committed = self.committed
        self._reload(minimal_growth=True, trusted=False)
        if (lost := committed - self.rows) > 0:
            self.lost += lost
            message = (
                f"the file system failed, and has lost the last {lost:,} committed rows. The "
                f"{self.rows:,} before them are intact, and later appends will follow those. To "
                "record the lost steps again, restart from a checkpoint with restart_step="
            )
            raise FileError(errno.EIO, message, str(self.path))

    def _reload(self, *, minimal_growth: bool = False, trusted: bool = True) -> None:
        with access.translating(self.path):
            self.load(minimal_growth=minimal_growth, trusted=trusted)

    @contextlib.contextmanager
    def _carefully(self) -> Iterator[None]:
        """Sync between all steps of a rare change, unless `fsync` is False."""
        try:
            self.raw.durable = self.raw.syncs
            yield
        finally:
            self.raw.durable = self._durable

    def _change(self, change: Callable[[Engine], None], *, minimal_growth: bool = False) -> None:
        """Apply and sync a change that invalidates the engine, then reload the file."""
        self._check_alone()
        self.state = State.FAILED
        with access.translating(self.path), self._carefully():
            change(self._engine)
            self.raw.barrier()
        self._reload(minimal_growth=minimal_growth)

    def sync(self) -> None:
        """Put the committed rows on the disk, unless `fsync` is False, and mark them as final."""
        self._sync_due = time.monotonic() + _SYNC_SECONDS
        # Where each commit is synced, only the mark is behind.
        is_behind = (self.synced < self.rows or self._durable) and not (
            self._crashed or self._restart
        )
        if self.state is State.READY and is_behind:
            self._check_alone()
            self.state = State.UNSYNCED
            self.raw.barrier()
            self._engine.mark_synced()
            self.synced, self.state = self.rows if self.raw.syncs else 0, State.READY

    def sync_if_due(self) -> None:
        if time.monotonic() >= self._sync_due:
            self.sync()

    def commit(self, commit: Commit) -> None:
        """Append rows atomically. If this raises, `count` and `rows` tell whether they landed."""
        if self.state is not State.READY or self._is_untidy or not self._engine.writable:
            self._make_writable()
        if self.repeats_steps and self.start and not self.start.repeats_steps:
            self._check_alone()
            self._amend_start(repeats_steps=1)
        self._append(self._splitter.blocks(commit), commit.rows)

    def _describe(self, info: FileInfo) -> FileInfo:
        self.info, self._splitter = info, Splitter(info)
        # Where checksums cannot tell a whole commit from a part of one, only syncs can.
        is_covered = info.log and info.lengths.keys() <= {*info.log.columns}
        self._durable = bool(self.fsync) or (self.fsync is None and not is_covered)
        self.raw.syncs, self.raw.durable = self.fsync is not False, self._durable
        return info

    def _append(self, blocks: dict[str, Block], rows: int = 0) -> None:
        if self._seen:
            self._check_alone()
        self.state = State.FAILED
        self._engine.append(blocks)
        self.rows += rows
        self.state = State.UNSYNCED
        if self.raw.durable:
            self.raw.barrier()
            self.synced = self.rows
        self._splitter.follow(blocks)
        lengths = self.history.lengths
        for name, block in blocks.items():
            lengths[name] += len(block)
        self.committed, self._seen = self.rows, self._seen and self._peek()
        self.state = State.READY

    def _make_writable(self) -> None:
        self._mend()
        if not self._engine.writable:
            self._extend(Additions(self.info.schema))
        self.tidy()
        self._cover(None)

    def _mend(self) -> None:
        """After a failure or a crash, cut off all that follows the last whole commit."""
        self.recover()
        if self._crashed and isinstance(engine := self._engine, DirectEngine) and engine.writable:
            self._change(lambda _: engine.recover(), minimal_growth=True)

    def extend(self, additions: Additions) -> None:
        """Add what the file lacks, creating it if need be, and fill in what earlier rows lack."""
        self._mend()
        found, schema = self.resumed, additions.schema
        arrays = {name: new for name, new in additions.arrays.items() if name not in found.arrays}
        arrays.pop(names.CHECKSUMS, None)  # which an old file gets only along with other additions
        # The marks go first, so that no filler is ever taken for a value.
        marks = missing_marks({extra.name: found.lacking(extra) for extra in schema.extras})
        stored = self.stored_attributes(marks)
        marks = {
            k: v for k, v in marks.items() if v.tolist() != np.ravel(stored.get(k, [])).tolist()
        }
        if self._afresh or self.state is State.ABSENT:
            self._create(additions)
        elif additions.attrs or marks or schema != found.schema:
            self._extend(Additions(schema, arrays, {**additions.attrs, **marks}))
        self.log_start()
        for field in schema.fields.values():
            path, value = schema.layout.datasets(field)[0], field.filler if field.is_extra else 1.0
            while (
                names.is_companion(path) and (count := self.rows - self.history.lengths[path]) > 0
            ):
                shape = (min(count, _FILL_BYTES // field.row_bytes + 1), *field.shape)
                self._make_writable()
                with self._carefully():  # no checksum tells whether these have arrived
                    self.commit(Commit(0, {field.name: np.full(shape, value, field.dtype)}))

    def _extend(self, additions: Additions) -> None:
        marks = unwritten.marks(self._look(unwritten.late_columns)[0])
        additions = additions._replace(attrs={**additions.attrs, **marks})
        if not self.info.log:
            arrays = {**additions.arrays, names.CHECKSUMS: log_array(self.info.lengths)}
            additions = additions._replace(arrays=arrays)
        if not (self.is_started or names.STARTS in self.info.arrays):
            additions = additions._replace(arrays={**additions.arrays, names.STARTS: START_ARRAY})
        lengths, remnant = self.history.lengths, self.history.remnant
        self._change(lambda engine: engine.extend(additions, lengths))
        self._put_back(remnant)

    def _starts(self) -> tuple[Start, ...]:
        """The start log as it is with this start, whose time follows the last one's in any case."""
        assert self.start is not None
        if (logged := self.info.starts) and logged[-1].time == self.start.time and self._is_logging:
            return logged
        when = max(self.start.time, logged[-1].time + 1 if logged else 0)
        first_step = 0 if self.last_step is None else self.last_step + 1
        self.start = self.start._replace(time=when, first_step=first_step)
        self._is_logging = True
        return (*logged, self.start)

    def log_start(self) -> None:
        """Log `start`, unless that is done or there is no file yet. It can be called again."""
        if self.is_started or not self.start:
            return
        self.recover()
        if self.state is State.ABSENT:
            return
        # An older file keeps its format, unless the start says something about other files.
        if self.start.size > 1 or self.start.restart_step != NO_STEP or self.info.log:
            self._make_writable()
            if names.STARTS not in self.info.arrays:
                self._extend(Additions(self.info.schema))
            *earlier, _ = starts = self._starts()
            if starts != self.info.starts:
                with self._carefully():
                    self._append({names.STARTS: pack_starts(starts[-1:], len(earlier))})
                self.info = self.info._replace(starts=starts)
        self.is_started = True

    def _amend_start(self, **changes: int) -> None:
        """Write the logged start again. To say how far it has come, its rows must be synced."""
        if self.start and self._is_logging and self.is_started and self.state is not State.ABSENT:
            noted = self.start._replace(**changes)
            if noted != self.start:
                place = self.history.lengths[names.STARTS] - 1
                self.state = State.FAILED
                self._engine.amend(names.STARTS, pack_starts([noted], place))
                self.start, self._seen = noted, self._seen and self._peek()

    def note_idle(self, step: int) -> None:
        """Note that no row is missing up to a step that had none, once a crash could lose none."""
        if self.state is State.READY and (self.synced == self.rows or self.fsync is False):
            self._check_alone()
            self._amend_start(idle_step=step)
            self.state = State.READY

    def _create(self, additions: Additions) -> None:
        lock, old, starts = self._lock, self._lock.file, self._starts()

        def build() -> tuple[FileInfo, DirectEngine] | None:
            made, published = None, False
            target = self.path.resolve() if self.path.is_symlink() and old else self.path
            with Draft(target, sole_writer=lock.exclusive, hold=lock.hold) as draft:
                try:
                    if old and old.status.st_uid == os.geteuid():
                        with reporting("set the permissions", self.path):
                            os.fchmod(draft.file.fd, stat.S_IMODE(old.status.st_mode))
                    draft.file.durable = bool(self.fsync)
                    made = fill_draft(draft.file, additions, starts, inherit, direct=self.direct)
                    draft.publish(replace=old is not None, sync=self.fsync is not False)
                    published = True  # even if someone deletes it at once
                finally:
                    published = published or draft.file.is_at(self.path)
                    if published:
                        self._lock.file, self._created = draft.file, old is None
                        self._afresh = False
                    if spare := old if published else draft.file:
                        spare.close()
            return made

        def inherit(new: Any) -> None:  # a file without arrays holds nothing but attributes
            if not self._afresh:
                self._look(lambda metadata: copying.copy_attributes(metadata.file["/"], new["/"]))

        self._check_alone()
        self.state = State.FAILED
        self._engines.close()
        with access.translating(self.path):
            made = uninterrupted(build)
        if made is None or old is not None:
            self._reload()
            return
        info, self._engine = made
        lengths = {name: info.length(name) for name in self._describe(info).arrays}
        self.history, self._uneven = History(lengths, None, 0), False
        self._seen, self.state = self._peek(), State.READY

    @property
    def _is_untidy(self) -> bool:
        tip = self._splitter.tip
        return self._crashed or self._uneven or bool(tip and tip.mark.rows < self.rows)

    def tidy(self) -> None:
        """Finish what a crash or another program left: a torn commit, or a rollback."""
        self._mend()
        if self.state is State.READY and self._uneven:
            lengths, remnant = self.history.lengths, self.history.remnant
            if self._engine.writable:
                self._change(lambda engine: engine.shrink(lengths))
                self._put_back(remnant)
            else:
                self._extend(Additions(self.info.schema))
        if (entry := self.info.last_rollback) < 0:
            self._change(lambda engine: engine.amend(names.ROLLBACKS, np.array([~entry], np.int64)))

    def _cover(self, blocks: dict[str, Any] | None) -> None:
        """Extend the checksum log to the end of the rows. `blocks` has their values, if known."""
        end = Mark(self.info.rows, self.info.length(names.STEPS))
        if (tip := self._splitter.tip) and (tip.mark.rows < end.rows or tip.mark.steps < end.steps):
            entries = self._splitter.entries(end, blocks)
            with self._carefully():
                self._append({names.CHECKSUMS: entries})

    def _put_back(self, remnant: Array | None) -> None:
        def append(engine: Engine) -> None:
            engine.append({names.STEPS: np.asarray(remnant)})
            self.raw.barrier()
            engine.mark_synced()  # since no checksum vouches for it

        if remnant is not None:
            self._change(append)

    def plan_restart(self, step: int) -> None:
        """Check that the file can go back to `step`, but leave that to `restart` (S5)."""
        if self.state is not State.ABSENT:
            self._restart = step, (cut := self._cut_before(step))
            self.rows = self.committed = cut.rows
            self._afresh = step == 0 and not cut.rows

    @property
    def has_planned_restart(self) -> bool:
        return self._restart is not None

    def restart(self) -> None:
        """Drop the rows of a planned restart. If this fails, it can be called again."""
        if self._restart:
            self.recover()
            self.roll_back(self._restart[0])
            self.log_start()
            self._restart = None

    def cancel_restart(self) -> None:
        self._restart, self._afresh = None, False
        self.recover()
        self.rows = self.committed = self.info.rows

    def _cut_before(self, step: int) -> Cut:
        cut: Cut = self._read(lambda reader: cut_before(reader, step))
        return cut or Cut(0, 0, None)

    def roll_back(self, step: int) -> None:
        """Drop the rows from `step` on.

        The log tells readers that their rows are gone. Its entry comes first, so that no kill
        can lose it. But a reader that opens the file just then would take that entry for history,
        and go on to read the next run's rows. So the entry is negative until the rows are gone.
        """
        if self.state is State.ABSENT:
            return
        self._mend()
        rows, entries, _ = cut = self._cut_before(step)
        if rows == self.info.rows:
            self.tidy()
            return
        self._make_writable()
        lengths = {name: min(length, rows) for name, length in self.history.lengths.items()}
        lengths[names.STEPS], rest = entries, None
        if self.info.log:
            lengths[names.CHECKSUMS], rest = self._read(lambda reader: cut_log(reader, cut))
        lengths = {name: own for name, own in lengths.items() if name not in names.EVENT_LOGS}
        with self._carefully():
            self._append({names.ROLLBACKS: np.array([~rows], np.int64)})
        self.committed = min(self.committed, rows)
        self._change(lambda engine: engine.shrink(lengths))
        self._change(lambda engine: engine.clear_log())
        self._cover(rest)
        self.tidy()

    def rows_from(self, step: int) -> int | None:
        """The number of rows that `roll_back(step)` would drop, or None if it would refuse."""
        with contextlib.suppress(DataError):
            return self.rows - self._cut_before(step).rows
        return None

    def stored_attributes(self, keys: Mapping[str, Any]) -> dict[str, Any]:
        def read(metadata: FileMetadata) -> dict[str, Any]:
            small, attrs = metadata.attributes.keys, metadata.file.attrs
            large = metadata.attributes.large() if any(map(names.is_users, keys)) else {}
            found = {key: attrs[key] for key in keys if key in small}
            return found | {key: large[key] for key in keys if key in large}

        return (self._look(read) if keys and not self._afresh else None) or {}

    @property
    def is_gone(self) -> bool:
        """Whether the path no longer names the file that is being written."""
        return self._lock.file is not None and not self.raw.is_at(self.path)

    def check_present(self) -> None:
        """Raise if the file is gone. NFS renames an open file that is deleted, so a move counts."""
        self.was_gone = self.is_gone
        if self.was_gone:
            message = (
                "the file was deleted, moved or replaced while it is recorded, as AMS's staging "
                "does. Unless it was only moved, its rows are lost: close this Recorder, and open "
                "a new one"
            )
            raise MissingFileError(errno.ENOENT, message, str(self.path))

    def remove_if_empty(self) -> bool:
        """Delete the file if we created it and it has no rows. Returns whether no file is left.

        One empty file crashes AMS's staging.
        """
        self.count()
        if self._created and self.state is not State.CLOSED and not (self.rows or self.is_gone):
            with reporting("remove the empty file", self.path):
                os.unlink(self.path)
            self.raw.close()
            self._lock.file, self.state = None, State.ABSENT
        return self._lock.file is None

    def finish(self, idle_step: int = NO_STEP, *, finished: bool = False) -> None:
        """Tidy the file and trim its slack, ready for closing. After a failure, call it again."""
        if self.remove_if_empty():
            return
        self.tidy()
        if self.state is State.READY:
            self._check_alone()
            self.state = State.FAILED
            self._engine.finish()
            self._amend_start(idle_step=idle_step, finished=int(finished and not self.lost))
            if self.raw.has_written:
                self.raw.barrier()
            self.synced = self.rows if self.raw.syncs else 0

    def close(self) -> None:
        """Unlock, and leave the file as it is."""
        self.state = State.CLOSED
        try:
            self._engines.close()
        finally:
            self._lock.release()

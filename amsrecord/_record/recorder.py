"""The Recorder: its options, its public calls, and its end."""

import atexit
import contextlib
import dataclasses
import math
import multiprocessing.util
import os
import threading
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from amsrecord._base import checks, ranks
from amsrecord._fetch.visit import step_range
from amsrecord._files.live import DataFile
from amsrecord._files.userattrs import read_attributes
from amsrecord._hdf5.structures import Unsupported
from amsrecord._io.drafts import make_directory
from amsrecord._record.appender import Appender
from amsrecord._record.expected import Expected, check_names, check_shape, check_shapes, resume
from amsrecord._record.options import Options, check_attrs, check_units
from amsrecord._record.sampling.samplers import Sampler, check_sampler
from amsrecord._record.tiling import Halo, check_tile, other_tiles_file
from amsrecord._schema import names
from amsrecord._schema.fields import Shape, expand, side_field
from amsrecord._schema.layouts import AMS_LAYOUTS
from amsrecord._schema.rounding import check_keep_bits
from amsrecord._schema.schema import COMPRESSIONS
from amsrecord._schema.starts import Start
from amsrecord._schema.steps import NO_STEP
from amsrecord._schema.tiles import Tile
from amsrecord._store.rankfile import RankFile
from amsrecord.errors import ArgumentError, DataError, warn

_MOST_CHUNK_ROWS = 2**28  # a chunk must stay under 4 GiB


class _CallLock:
    """Serializes calls. Other threads wait; a signal handler's call is refused or deferred."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock, self._busy = threading.RLock(), False
        self._deferred: list[Callable[[], None]] = []

    def run(self, action: Callable[[Any], None], argument: Any) -> bool:
        """Call `action` and return True, unless this thread is in the middle of another call."""
        with self._lock:
            if self._busy:
                return False
            try:
                self._busy = True
                action(argument)
                self._busy = False  # twice, since an interrupt can skip either line
            finally:
                self._busy = False
                while self._deferred:
                    self.run_or_defer(self._deferred.pop(0))
            return True

    def run_or_defer(self, action: Callable[[], None]) -> None:
        """Call `action` now, or else at the end of the call that it interrupts."""
        if not self.run(lambda _: action(), None):
            self._deferred.append(action)


_open: "weakref.WeakKeyDictionary[Appender, _CallLock]" = weakref.WeakKeyDictionary()


class Recorder:
    """Appends rows to this rank's file, `<directory>/<prefix>_<rank>.h5`.

    The file is created by the first append that has rows; an existing one is resumed. No call
    is collective. Use it in a `with` block, or call `close`.

    Args:
        directory: Where the file goes. It is created if it is missing.
        domain_name: What is being modelled, in printable ASCII.
        prefix: The start of the file name; `domain_name` by default.
        rank: This process's rank. By default it comes from MPI or from the launcher.
        size: The job's number of ranks, likewise.
        comm: A communicator that gives both.
        input_names: Column names, where appends do not bring their own.
        output_names: Likewise.
        units: Maps column names to units.
        attrs: Numbers, text or arrays of them, which hold for all rows.
        dtype: float32 or float64. Giving it allows narrowing; by default the first rows decide.
        store_predicate: Store for each row whether a surrogate produced its outputs.
        restart_step: Replace the job's rows of this step and later ones. 0 starts a new file.
        flush_interval: Seconds after which rows are committed; 0 for always, None for no timer.
        fsync: Put rows on the disk at `flush`, at `close` and once a minute; at every commit if
            True; never if False.
        compression: None or "gzip", for a new file.
        chunk_rows: Rows in each HDF5 chunk of a new file. By default 16,384, or 2 MiB of tensors,
            and fewer in a wide or compressed file.
        engine: "auto" and "direct" are kill-proof; "hyperslab" goes through h5py, and is not.
        sample: A `UniformSampler` or `CoverageSampler`, to keep only a share of the rows.
        shapes: The components of named vectors and tensors, as in {"stress": (3, 3)}.
        grid: The last axes of every input and output, which then belong to one row.
        tile: This rank's block of `grid`, with a slice or (start, stop) for each axis.
        halo: The ghost cells around it, which are not stored: a number, or for each axis a number
            or (low, high).
        layout: "columns" or "tensors". By default the file's; a new one has tensors with a grid or
            without outputs.
        run: One simulation of a campaign. Its files go to `<directory>/<run>/`.
        background: Have a thread commit, so that `append` only checks and copies.
        keep_bits: Round inputs and outputs to this many mantissa bits, so that they compress.
    """

    def __init__(
        self,
        directory: checks.PathLike,
        domain_name: str,
        *,
        prefix: str | None = None,
        rank: int | None = None,
        comm: Any = None,
        input_names: Sequence[str] | None = None,
        output_names: Sequence[str] | None = None,
        units: Mapping[str, str] | None = None,
        attrs: Mapping[str, Any] | None = None,
        dtype: DTypeLike | None = None,
        store_predicate: bool = False,
        restart_step: int | None = None,
        flush_interval: float | None = 1.0,
        fsync: bool | None = None,
        compression: Literal["gzip"] | None = None,
        chunk_rows: int | None = None,
        engine: Literal["auto", "direct", "hyperslab"] = "auto",
        sample: Sampler | None = None,
        shapes: Mapping[str, Sequence[int]] | None = None,
        grid: Sequence[int] | None = None,
        layout: Literal["columns", "tensors"] | None = None,
        run: str | None = None,
        background: bool = False,
        keep_bits: int | None = None,
        size: int | None = None,
        tile: Any = None,
        halo: Any = None,
    ):
        checks.choice("compression", compression, COMPRESSIONS)
        if chunk_rows is not None:
            chunk_rows = checks.integer("chunk_rows", chunk_rows, 1, _MOST_CHUNK_ROWS)
        if restart_step is not None:
            restart_step = checks.integer("restart_step", restart_step)
        rank, size = ranks.rank_and_size(rank, size, comm)
        whole = () if grid is None else check_shape(grid, "grid")
        block = check_tile(tile, whole)
        shape = block.shape if block else whole
        options = Options(
            names.check_domain(domain_name),
            rank,
            names.check_run(run),
            check_attrs(attrs),
            compression,
            chunk_rows,
            _check_interval(flush_interval),
            check_sampler(sample),
            check_keep_bits(keep_bits),
            block,
            Halo(0 if halo is None else halo, shape) if block or halo is not None else None,
        )
        if block and options.sample:
            raise ArgumentError(
                "each rank would sample other steps, and tiles join only where all have one: "
                "leave out sample=, and append every nth step"
            )
        background = checks.flag("background", background)
        expected = _expected(
            (input_names, output_names), dtype, store_predicate, shapes, shape, layout
        )
        expected = dataclasses.replace(expected, units=check_units(units))
        prefix = domain_name if prefix is None else prefix
        name = names.file_name(prefix, rank, predicate=expected.predicate)
        folder = checks.path("directory", directory) / (run or "")
        checks.choice("engine", engine, ("auto", "direct", "hyperslab"))
        fsync = None if fsync is None else checks.flag("fsync", fsync)
        make_directory(folder, sync=fsync is not False)

        first = None if restart_step == 0 else other_tiles_file(folder / name, whole, block)
        if first:
            options = dataclasses.replace(options, tile=(block := block or Tile.whole(whole)))
            options.check_against(first, read_attributes(first))
            on_tile = first._replace(schema=first.schema.on_grid(shape))
            expected = resume(expected, domain_name, run, on_tile)
            name = names.file_name(
                names.tile_prefix(prefix, block.start, block.stop),
                rank,
                predicate=expected.predicate,
            )
        start = _new_start(folder, rank, size, restart_step)
        file = RankFile(folder / name, direct=engine != "hyperslab", fsync=fsync, start=start)
        try:
            _load(file)
            if restart_step is not None:
                file.plan_restart(restart_step)
            if (stored := file.resumed.tile) and stored != (block or Tile.whole(whole)):
                raise DataError(
                    f"{file.path} has the tile {stored} of the grid {stored.grid}: give this "
                    "Recorder its grid= and tile=, or record under another prefix or directory"
                )
            expected = resume(expected, domain_name, run, file.resumed)
            options.check_against(file.resumed, file.stored_attributes(options.attrs))
            if sum(side.named for side in expected.sides.values()) == 2 - expected.states_alone:
                options.sides(expected, file.resumed)
            arrays = file.resumed.arrays.values()
            if compression and arrays and all(array.is_plain for array in arrays):
                warn(
                    f"{file.path} is not compressed, and stays so: record into another directory, "
                    "or make a compressed copy with `amsrecord convert`"
                )
            file.tidy()
            self._appender = Appender(file, expected, options, background=background)
            if restart_step is not None:
                other = names.file_name(prefix, rank, predicate=not expected.predicate)
                self._appender.other_file = folder / other
            elif first and not file.rows and (span := step_range(DataFile(first))):
                self._appender.earlier_file = first.path, span[1]
        except BaseException:
            file.close()
            raise
        self._rank = options.rank
        self._calls = _open[self._appender] = _CallLock()
        # It takes no lock, since no call can be under way. And unlike `__del__`, it keeps the
        # descriptor out of a cycle that the garbage collector would take apart in any order.
        self._finalizer = weakref.finalize(self, self._appender.abandon)
        self._finalizer.atexit = False

    def append(
        self,
        inputs: Any,
        outputs: Any = None,
        predicate: Any = None,
        *,
        step: int | None = None,
        where: Any = None,
        extras: Mapping[str, Any] | None = None,
    ) -> None:
        """Copy a batch of rows. If this raises, `rows` tells whether the batch was kept.

        Args:
            inputs: A mapping of names to arrays, a list of 1-D arrays, a (rows, features) array, a
                1-D array, or a DataFrame. A named array has the axes (rows..., components...,
                grid...).
            outputs: Likewise. Without them, states alone are kept.
            predicate: True for each row whose outputs came from a surrogate.
            step: The timestep. Give it always or never; it must not decrease.
            where: A boolean mask of the rows to keep.
            extras: Named values that are no features, such as the time or material numbers.
        """
        arguments = (inputs, outputs, predicate, extras), step, where
        if not self._calls.run(self._appender.append, arguments):
            raise ArgumentError(
                "append was called in the middle of another call, as from a signal handler: "
                "only flush() and close() may be"
            )

    def flush(self) -> None:
        """Commit every append so far, and sync unless `fsync` is False."""
        self._calls.run_or_defer(self._appender.flush)

    def close(self) -> None:
        """Commit and release the file. If a write fails, the Recorder stays open."""
        self._calls.run_or_defer(self._appender.close)
        if self._appender.closed:
            self._finalizer.detach()

    @property
    def path(self) -> Path:
        """The path of this rank's file, which may not exist yet."""
        return self._appender.file.path

    @property
    def rank(self) -> int:
        """The rank that was given or found."""
        return self._rank

    @property
    def engine(self) -> str:
        """The engine in use: "direct" or "hyperslab"."""
        return "direct" if self._appender.file.direct else "hyperslab"

    @property
    def rows(self) -> int:
        """The number of rows kept, committed or not, including those of earlier runs."""
        return self._settled().backlog.rows - self._appender.file.lost

    @property
    def committed_rows(self) -> int:
        """The number of rows that readers see and that survive a kill."""
        file = self._settled().file
        return 0 if file.was_gone else file.committed

    @property
    def synced_rows(self) -> int:
        """The number of rows that survive the death of this node, or a power loss."""
        file = self._settled().file
        return 0 if file.was_gone else file.synced

    @property
    def last_step(self) -> int | None:
        """The last step that was appended, or else the file's last step."""
        return self._settled().last_step

    def _settled(self) -> Appender:
        if not self._appender.closed:
            self._calls.run(lambda policy: policy.settle(), self._appender.policy)
        return self._appender

    def __enter__(self) -> "Recorder":
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type:
            self._appender.end_early()
        self.close()

    def __repr__(self) -> str:
        state = ", closed" if self._appender.closed else ""
        return f"<Recorder {str(self.path)!r}: {self._appender.backlog.rows:,} rows{state}>"

    def __reduce__(self) -> Any:
        raise ArgumentError("a Recorder cannot be pickled or copied: open one in each process")


def _check_interval(flush_interval: Any) -> float:
    seconds = math.inf if flush_interval is None else checks.real("flush_interval", flush_interval)
    if not seconds >= 0:
        raise ArgumentError(f"flush_interval must be None or at least 0 seconds, not {seconds}")
    return seconds


def _new_start(folder: Path, rank: int, size: int | None, restart_step: int | None) -> Start:
    """Describe this start. A rank's Recorders that are open together share its time."""
    start = Start(time.time_ns(), size or 0, NO_STEP if restart_step is None else restart_step)
    for appender in list(_open):
        other, place = appender.file.start, (appender.file.path.parent, appender.rank)
        if other and not appender.closed and place == (folder, rank) and other.kind == start.kind:
            return start._replace(time=other.time)
    return start


def _expected(
    given_names: tuple[Any, Any], dtype: Any, predicate: Any, shapes: Any, grid: Shape, layout: Any
) -> Expected:
    layouts = {known.name: known for known in AMS_LAYOUTS if known.appendable}
    checks.choice("layout", layout, (None, *layouts))
    shapes = check_shapes(shapes)
    if grid and layout and layouts[layout].flat:
        raise ArgumentError(
            "AMS's columns hold one number for each row: grid= needs layout='tensors'"
        )
    sides = {}
    for side, given in zip(names.SIDES, given_names):
        if given is not None:
            columns = expand(check_names(given, names.NAMES[side]), shapes)
            shape = (len(columns), *grid)
            sides[side] = side_field(side, np.dtype(float), shape, columns, gridded=True)
    chosen = None if dtype is None else checks.dtype(dtype, floating=True)
    predicate = checks.flag("store_predicate", predicate)
    return Expected(sides, chosen, dtype is not None, predicate, shapes, grid, layouts.get(layout))


def _load(file: RankFile) -> None:
    try:
        file.load()
    except Unsupported as obstacle:
        raise DataError(
            f"{file.path} cannot be appended to in a way that survives a kill, since {obstacle}. "
            "Copy it into another directory with `amsrecord convert`, and go on there. Or accept "
            "that a kill can damage it, with engine='hyperslab'"
        ) from None


@atexit.register
def _close_all() -> None:
    with contextlib.ExitStack() as closing:  # one failure must not stop the others
        for appender, calls in list(_open.items()):
            closing.callback(calls.run_or_defer, appender.abandon)


def _close_all_with_worker(_: object = None) -> None:
    """Close all Recorders when a multiprocessing worker ends, which skips `atexit`."""
    multiprocessing.util.Finalize(None, _close_all, exitpriority=0)


_close_all_with_worker()
# A worker starts without any finaliser.
multiprocessing.util.register_after_fork(Recorder, _close_all_with_worker)


def _disown_in_child() -> None:
    for appender, calls in list(_open.items()):
        appender.closed = "belongs to the parent of this forked process"
        calls.reset()  # another thread of the parent may have held it


os.register_at_fork(after_in_child=_disown_in_child)

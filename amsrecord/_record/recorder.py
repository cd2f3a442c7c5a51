"""The Recorder: its options, its public calls, and its end."""

import atexit
import contextlib
import math
import os
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from numpy.typing import DTypeLike

from amsrecord import _checks, _ranks
from amsrecord._format import names
from amsrecord._format.schema import COMPRESSIONS
from amsrecord._hdf5.structures import Unsupported
from amsrecord._record.appender import Appender
from amsrecord._record.claim import make_directory
from amsrecord._record.columns import Columns, check_names, resume
from amsrecord._record.options import Options, check_attrs, check_units
from amsrecord._record.rankfile import RankFile
from amsrecord._record.sampling.samplers import Sampler, check_sampler
from amsrecord._record.turns import Turns
from amsrecord.errors import ArgumentError, DataError, warn

_MOST_CHUNK_ROWS = 2**28  # a chunk must stay under 4 GiB
_open: "weakref.WeakSet[Recorder]" = weakref.WeakSet()


class Recorder:
    """Appends rows to this rank's file, `<directory>/<prefix>_<rank>.h5`.

    The file is created by the first append that has rows; an existing one is resumed. No call
    is collective. See docs/recording.md, and docs/durability.md for what survives a kill.

    Args:
        directory: Created if it is missing.
        domain_name: What is being modelled, in printable ASCII.
        prefix: Of the file name; `domain_name` by default.
        rank, comm: This process's rank, or a communicator. By default it is discovered.
        input_names, output_names: Column names, where appends do not bring their own.
        units: Maps column names to units.
        attrs: Numbers, text or arrays of them, stored as root attributes.
        dtype: float32 or float64. Giving it allows narrowing; by default the first rows decide.
        store_predicate: Store for each row whether a surrogate produced its outputs.
        restart_step: First drop the file's rows of this step and later ones.
        flush_interval: Seconds after which an append commits; 0 for always, None for no timer.
        fsync: Make each commit survive a power loss too.
        compression: None or "gzip". Compression needs the hyperslab engine.
        chunk_rows: Rows in each HDF5 chunk of a new file.
        engine: "direct" is kill-proof, "hyperslab" goes through h5py, "auto" prefers "direct".
        sample: A `UniformSampler` or `CoverageSampler`, to keep only a share of the rows.
    """

    def __init__(
        self,
        directory: _checks.PathLike,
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
        fsync: bool = False,
        compression: Literal["gzip"] | None = None,
        chunk_rows: int | None = None,
        engine: Literal["auto", "direct", "hyperslab"] = "auto",
        sample: Sampler | None = None,
    ):
        _checks.choice("compression", compression, COMPRESSIONS)
        if chunk_rows is not None:
            chunk_rows = _checks.integer("chunk_rows", chunk_rows, 1, _MOST_CHUNK_ROWS)
        if restart_step is not None:
            restart_step = _checks.integer("restart_step", restart_step)
        options = Options(
            names.check_domain(domain_name),
            _ranks.rank_of(rank, comm),
            check_units(units),
            check_attrs(attrs),
            compression,
            chunk_rows,
            _check_interval(flush_interval),
            check_sampler(sample),
        )
        columns = _wanted_columns(input_names, output_names, dtype, store_predicate)
        prefix = domain_name if prefix is None else prefix
        name = names.file_name(prefix, options.rank, predicate=columns.predicate)
        folder = _checks.path("directory", directory)
        direct = _may_be_direct(engine, compression)
        make_directory(folder, sync=_checks.flag("fsync", fsync))

        file = RankFile(folder / name, direct=direct, sync=fsync)
        try:
            _load(file, engine, compression)
            columns = resume(columns, domain_name, file.survey, file.path)
            columns.check_distinct()
            if len(columns.names) == len(names.SIDES):
                options.unit_lists(columns, file)
            if restart_step is not None:
                file.roll_back(restart_step)
                other = folder / names.file_name(
                    prefix, options.rank, predicate=not store_predicate
                )
                if other.exists():
                    warn(f"restart_step leaves {other} as it is: `amsrecord rollback` can cut it")
            file.even_out()
        except BaseException:
            file.release()
            raise
        self._rank = options.rank
        self._appender = Appender(file, columns, options)
        self._turns = Turns()
        _open.add(self)

    def append(
        self,
        inputs: Any,
        outputs: Any,
        predicate: Any = None,
        *,
        step: int | None = None,
        where: Any = None,
    ) -> None:
        """Copy a batch of rows. If this raises, `rows` tells whether the batch was kept.

        Args:
            inputs, outputs: Each a mapping of names to arrays, a list of 1-D arrays, a
                (rows, features) array, a 1-D array, or a DataFrame.
            predicate: True for each row whose outputs came from a surrogate.
            step: The timestep. Give it always or never; it must not decrease.
            where: A boolean mask of the rows to keep.
        """
        append = self._appender.append
        self._turns.run(append, _refuse_nested, inputs, outputs, predicate, step, where)

    def flush(self) -> None:
        """Commit every append so far."""
        self._turns.run_or_put_off(self._flush)

    def _flush(self) -> None:
        if not self._appender.closed:
            self._appender.flush()
            self._appender.file.warn_if_deleted()

    def close(self) -> None:
        """Commit and release the file. If the commit fails, the Recorder stays open."""
        self._turns.run_or_put_off(self._close)

    def _close(self) -> None:
        if not self._appender.closed:
            self._appender.flush()
            self._appender.closed = "is closed"
            try:
                self._appender.file.warn_if_deleted()
                self._appender.file.close()
            finally:
                self._appender.file.release()

    @property
    def path(self) -> Path:
        """The file, which may not exist yet."""
        return self._appender.file.path

    @property
    def rank(self) -> int:
        return self._rank

    @property
    def engine(self) -> str:
        """The engine in use: "direct" or "hyperslab"."""
        return "direct" if self._appender.file.direct else "hyperslab"

    @property
    def rows(self) -> int:
        """Rows kept, committed or not, those of earlier runs included."""
        return self._settled().rows

    @property
    def committed_rows(self) -> int:
        """Rows that readers see and that survive a kill."""
        return self._settled().committed

    @property
    def last_step(self) -> int | None:
        """The last step of this run, or else of the file."""
        return self._settled().last_step

    def _settled(self) -> Appender:
        if not self._appender.closed:
            self._turns.run(self._appender.settle, lambda: None)
        return self._appender

    def __enter__(self) -> "Recorder":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = ", closed" if self._appender.closed else ""
        return f"<Recorder {str(self.path)!r}: {self._appender.rows:,} rows{state}>"

    def __reduce__(self) -> Any:
        raise ArgumentError("a Recorder cannot be pickled or copied: open one in each process")

    def __del__(self) -> None:
        if hasattr(self, "_turns"):  # __init__ may have failed
            # No call can be under way. And a finaliser, run in any thread, must never wait.
            self._turns = Turns()
            self._close_for_good()

    def _close_for_good(self) -> None:
        try:
            self.close()
        except (OSError, DataError) as error:
            self._appender.closed = "is closed"
            with contextlib.suppress(OSError, DataError):
                self._appender.file.close()
            lost = self._appender.rows - self._appender.committed
            warn(f"{lost:,} rows were never committed, and are lost: {error}")


def _refuse_nested() -> None:
    raise ArgumentError(
        "append was called in the middle of another call, as from a signal handler: "
        "only flush() and close() may be"
    )


def _check_interval(flush_interval: Any) -> float:
    seconds = math.inf if flush_interval is None else _checks.real("flush_interval", flush_interval)
    if not seconds >= 0:
        raise ArgumentError(f"flush_interval must be None or at least 0 seconds, not {seconds}")
    return seconds


def _wanted_columns(input_names: Any, output_names: Any, dtype: Any, predicate: Any) -> Columns:
    given = {
        side: check_names(value, names.NAMES[side])
        for side, value in zip(names.SIDES, (input_names, output_names))
        if value is not None
    }
    return Columns(
        widths={side: len(value) for side, value in given.items()},
        names=given,
        dtype=None if dtype is None else _checks.dtype(dtype, floating=True),
        may_narrow=dtype is not None,
        predicate=_checks.flag("store_predicate", predicate),
    )


def _may_be_direct(engine: str, compression: str | None) -> bool:
    _checks.choice("engine", engine, ("auto", "direct", "hyperslab"))
    if engine == "direct" and (compression or not hasattr(os, "pwrite")):
        reason = "cannot compress" if compression else "needs os.pwrite, which this platform lacks"
        raise ArgumentError(f"the direct engine {reason}: use engine='auto'")
    return engine != "hyperslab" and hasattr(os, "pwrite")


def _load(file: RankFile, engine: str, compression: str | None) -> None:
    """Load the file with the best engine that can handle it."""
    try:
        file.load()
    except Unsupported as obstacle:
        problem = f"the direct engine cannot vouch for {file.path} ({obstacle})"
        if engine == "direct":
            raise DataError(f"{problem}: use engine='auto' or 'hyperslab'") from None
        file.direct = False
        file.load()
        if compression is None:
            warn(f"{problem}, so the hyperslab engine is used, which is not kill-proof")
    if compression and file.survey.layout == "empty":
        file.direct = False
    elif compression and all(array.header for array in file.survey.arrays.values()):
        warn(f"{file.path} is not compressed, and stays so: `amsrecord convert` can compress it")


@atexit.register
def _close_all() -> None:
    with contextlib.ExitStack() as closing:  # one failure must not stop the others
        for recorder in list(_open):
            closing.callback(recorder._close_for_good)


def _disown_in_child() -> None:
    for recorder in list(_open):
        recorder._appender.closed = "belongs to the parent of this forked process"
        recorder._turns = Turns()  # another thread of the parent may have held its lock


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_in_child)

"""What only `background=True` does. The other tests here run in both modes."""

import contextlib
import errno
import gc
import itertools
import os
import threading
import time
from unittest import mock

import h5py
import numpy as np
import pytest
from kinds import Kind
from support import assert_holds, contents, python, rows, run, steps_in

from amsrecord import AmsrecordWarning, Error, FileError, Recorder
from amsrecord._record import background
from amsrecord._record.buffer import Buffer


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


class Disk:
    """Its writes wait while `running` is clear, and fail while `full` is set."""

    def __init__(self, monkeypatch):
        self.running, self.full, self.failures, self.writers = threading.Event(), False, 0, set()
        self.running.set()
        pwrite = os.pwrite

        def write(*arguments):
            self.writers.add(threading.current_thread())
            assert self.running.wait(60)
            if self.full:
                self.failures += 1
                raise OSError(errno.ENOSPC, "No space left on device")
            return pwrite(*arguments)

        monkeypatch.setattr(os, "pwrite", write)


@pytest.fixture
def disk(monkeypatch):
    return Disk(monkeypatch)


@pytest.fixture
def small_buffers(monkeypatch):
    monkeypatch.setattr(background, "_BUFFER_BYTES", 2400)
    monkeypatch.setattr(background, "_LEAN_BUFFER_BYTES", 2400)
    monkeypatch.setattr(background, "commit_rows", lambda schema: 30)


def test_appends_copy_and_return_while_the_disk_hangs(tmp_path, disk):
    disk.running.clear()
    with Recorder(tmp_path, "gas", background=True, flush_interval=0) as rec:
        for step, (start, stop) in enumerate(itertools.pairwise([0, 5, 300_000, 300_005])):
            inputs, outputs = rows(start, stop)
            rec.append(inputs, outputs, step=step)
            inputs[:] = outputs[:] = -1
        assert (rec.rows, rec.committed_rows, rec.last_step) == (300_005, 0, 2)
        disk.running.set()
        eventually(lambda: rec.committed_rows == 300_005)
        assert threading.main_thread() not in disk.writers
        assert_holds(rec.path, 300_005)


def test_the_timer_commits_when_no_append_comes(tmp_path):
    with (
        Recorder(tmp_path, "gas", background=True, flush_interval=0.05) as timed,
        Recorder(tmp_path, "gas", background=True, flush_interval=None, rank=1) as untimed,
    ):
        for count in (3, 6):
            for rec in (timed, untimed):
                rec.append(*rows(rec.rows, count))
            eventually(lambda count=count: timed.committed_rows == count)
            assert_holds(timed.path, count)
        assert untimed.committed_rows == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "most"), [((3, 10_000), 64), ((100, 100), 64), ((3, 1_500_000), 64 + 2 * 35)]
)
@pytest.mark.parametrize("compression", [None, "gzip"])
def test_memory_is_bounded_since_appends_wait_for_the_disk(tmp_path, shape, most, compression):
    source = f"""
        import resource, threading
        values, running = np.random.default_rng(0).random({shape}), threading.Event()
        os.pwrite = lambda *arguments, real=os.pwrite: running.wait() and real(*arguments)
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        options = dict(background=True, compression={compression!r})
        with amsrecord.Recorder(sys.argv[1], "gas", **options) as rec:
            threading.Timer(0.5, running.set).start()
            for _ in range(18_000_000 // values.size):
                rec.append(list(values[:2]), list(values[2:]))
            assert running.is_set()
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
    """
    # Through a shell that forks, since a child starts with its parent's peak.
    assert (
        0
        < int(run(["sh", "-c", '"$@"; true', "sh", *python(source, tmp_path)]).stdout)
        < most * 1024
    )
    expected = np.resize(np.random.default_rng(0).random(shape)[2], 18_000_000 // shape[0])
    np.testing.assert_array_equal(contents(tmp_path / "gas_0.h5")["output_0"], expected)


@pytest.mark.slow
@pytest.mark.parametrize("compression", [None, "gzip"])
def test_any_sizes_keep_their_order_and_steps(tmp_path, small_buffers, compression):
    counts = np.random.default_rng(0).choice([0, 1, 7, 29, 31, 99, 100, 101, 450], 600)
    kind, options = Kind(extras=("i4",)), {"flush_interval": 0.001, "compression": compression}
    with Recorder(tmp_path, "gas", background=True, chunk_rows=64, **options) as rec:
        for step, count in enumerate(counts):
            kind.append(rec, rec.rows, rec.rows + count, step=step // 2)
    steps = np.repeat(np.arange(600) // 2, counts)
    np.testing.assert_array_equal(steps_in(kind.assert_holds(rec.path, len(steps))), steps)
    kind.assert_extras(rec.path, steps)


def test_more_steps_than_are_kept_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(background, "_MOST_STEPS", 8)
    monkeypatch.setattr(background, "_TICK_SECONDS", 0)
    with Recorder(tmp_path, "gas", background=True, flush_interval=None) as rec:
        for step in range(200):
            rec.append(*rows(step, step + 1), step=step)
            assert rec.committed_rows >= step - 9
    assert steps_in(assert_holds(rec.path, 200)).tolist() == list(range(200))


@pytest.mark.parametrize("first", [0, 3])
@pytest.mark.parametrize("call", ["append", "flush", "close"])
def test_a_failure_is_raised_once_by_the_next_call(tmp_path, disk, call, first):
    rec = Recorder(tmp_path, "gas", background=True, flush_interval=0)
    rec.append(*rows(0, first), step=0)
    rec.flush()
    disk.full = True
    rec.append(*rows(first, 6), step=1)
    eventually(lambda: rec._appender.policy._failure)
    assert (rec.rows, rec.committed_rows, disk.failures) == (6, first, 1)
    disk.full = False
    with pytest.raises(FileError, match="free some space"):
        rec.append(*rows(6, 9), step=2) if call == "append" else getattr(rec, call)()
    assert rec.rows == 6
    rec.append(*rows(6, 9), step=2)
    eventually(lambda: rec.committed_rows == 9)
    rec.close()
    steps = steps_in(assert_holds(rec.path, 9)).tolist()
    assert steps == [0] * first + [1] * (6 - first) + [2] * 3


def test_a_disk_that_stays_full_loses_and_doubles_nothing(tmp_path, disk, small_buffers):
    with Recorder(tmp_path, "gas", background=True) as rec:
        disk.full, refused = True, 0
        while refused < 30:
            try:
                rec.append(*rows(rec.rows, rec.rows + 20))
            except FileError:
                refused += 1
        assert 0 < rec.rows <= 200
        disk.full = False
        with contextlib.suppress(FileError):  # one that was under way
            rec.flush()
    assert_holds(rec.path, rec.rows)


def test_a_failure_that_nobody_was_told_of_is_a_warning_at_the_end(tmp_path, disk):
    rec = Recorder(tmp_path, "gas", background=True, flush_interval=0)
    disk.full = True
    rec.append(*rows(0, 3))
    appender = rec._appender.policy
    eventually(lambda: appender._failure)
    disk.full = False
    with pytest.warns(AmsrecordWarning, match="had failed"):
        del rec
    assert_holds(tmp_path / "gas_0.h5", 3)


@pytest.mark.slow
def test_a_recorder_that_is_collected_in_the_middle_of_its_own_commit(tmp_path, monkeypatch):
    dropped, pwrite = threading.Event(), os.pwrite

    def collecting(*arguments):
        assert dropped.wait(60)
        gc.collect()
        return pwrite(*arguments)

    monkeypatch.setattr(os, "pwrite", collecting)
    gc.disable()
    try:
        cycle = [Recorder(tmp_path, "gas", background=True, flush_interval=None)]
        cycle[0].append(*rows(0, 3))
        thread = cycle[0]._appender.policy._thread
        cycle.append(cycle)
        del cycle
        dropped.set()
        thread.join(60)
    finally:
        gc.enable()
    assert_holds(tmp_path / "gas_0.h5", 3)


def test_the_thread_ends_with_its_recorder(tmp_path):
    before = set(threading.enumerate())
    with Recorder(tmp_path, "gas", background=True) as rec:
        (thread,) = set(threading.enumerate()) - before
        rec.append(*rows(0, 3))
    thread.join(60)
    assert thread.daemon and not thread.is_alive()


def test_waiting_from_inside_h5py_is_an_error_and_no_deadlock(tmp_path, monkeypatch):
    monkeypatch.setattr(background, "_PATIENCE_SECONDS", 0.05)
    rec = Recorder(tmp_path, "gas", background=True)

    def inside(_):
        rec.append(*rows(0, 3))
        eventually(lambda: list(tmp_path.glob(".*.tmp")))  # the thread is making the file
        rec.flush()

    with h5py.File(tmp_path / "mesh", "w") as file, pytest.raises(Error, match="No row is lost"):
        file["x"] = 1
        file.visit(inside)
    rec.close()
    assert_holds(rec.path, 3)


@pytest.mark.slow
def test_a_deleted_file_fails_a_later_append(tmp_path):
    rec = Recorder(tmp_path, "gas", background=True)
    rec.append(*rows(0, 3))
    eventually(rec.path.exists)
    rec.path.unlink()
    for call in (lambda: eventually(lambda: rec.append(*rows(0, 1))), rec.close):
        with pytest.raises(FileNotFoundError, match="deleted"):
            call()


@pytest.mark.slow
def test_mpi_without_thread_support(tmp_path):
    source = """
        import mpi4py
        mpi4py.rc.thread_level = "single"
        from mpi4py import MPI
        rec = amsrecord.Recorder(sys.argv[1], "gas", background=True, flush_interval=0.01)
        for step in range(50):
            rec.append(*rows(step, step + 1), step=step)
            MPI.COMM_WORLD.Barrier()
        MPI.Finalize()
        rec.append(*rows(50, 51), step=50)
    """
    assert run(python(source, tmp_path, ranks=2)).stderr == ""
    for rank in range(2):
        assert_holds(tmp_path / f"gas_{rank}.h5", 51)


@pytest.mark.slow
def test_a_fork_while_the_thread_makes_the_file(tmp_path):
    source = """
        import time
        for rank in range(12):
            with amsrecord.Recorder(sys.argv[1], "gas", rank=rank, background=True) as rec:
                rec.append(*rows(0, 3))
                time.sleep(rank / 2000)
                if (child := os.fork()) == 0:
                    sys.exit()
                assert os.waitpid(child, 0)[1] == 0
    """
    run(python(source, tmp_path))
    assert_holds(tmp_path / "gas_11.h5", 3)


def test_an_interrupted_append_never_becomes_the_end_of_a_commit(tmp_path, small_buffers):
    with Recorder(tmp_path, "gas", background=True, flush_interval=None) as rec:
        with (
            mock.patch.object(Buffer, "put", side_effect=KeyboardInterrupt),
            pytest.raises(KeyboardInterrupt),
        ):
            rec.append(*rows(0, 40))
        for stop in (14, 28, 42):
            rec.append(*rows(rec.rows, stop))
        eventually(lambda: rec.committed_rows)
        assert rec.committed_rows % 14 == 0


def test_the_thread_rests_between_a_raised_failure_and_the_next_append(tmp_path, disk):
    with Recorder(tmp_path, "gas", background=True, flush_interval=0.001) as rec:
        disk.full = True
        rec.append(*rows(0, 3))
        eventually(lambda: rec._appender.policy._failure)
        with pytest.raises(FileError):
            rec.append(*rows(3, 6))
        for _ in range(3):  # the thread sets a new time whenever it wakes
            due = rec._appender.backlog.commit_due
            eventually(lambda due=due: rec._appender.backlog.commit_due != due)
        failures, disk.full = disk.failures, False
        assert failures == 1
        rec.append(*rows(3, 6))
    assert_holds(rec.path, 6)

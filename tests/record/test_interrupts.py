"""Exceptions and signal handlers, at every line."""

import gc
import itertools
import os
import signal
import subprocess
import sys
import time
import traceback
import tracemalloc

import h5py
import numpy as np
import pytest
from support import THOROUGH, assert_holds, contents, python, record, rows, run, steps_in

import amsrecord
from amsrecord import Recorder

pytestmark = pytest.mark.usefixtures("instant_syncs")

# To keep CI short, tests that differ only in an option take turns at the lines.
TURNS = 1 if THOROUGH else 4
PACKAGE = os.path.dirname(amsrecord.__file__)


def at_line(nth, intrusion, call):
    """Run `call`, with `intrusion` at the n-th new line of the package. Tells if it got there."""
    seen = set()

    def trace(frame, event, _):
        if not frame.f_code.co_filename.startswith(PACKAGE):
            return None
        place = (frame.f_code, frame.f_lineno, frame.f_back.f_lineno)
        if event == "line" and place not in seen:
            callers = {caller.f_code.co_name for caller, _ in traceback.walk_stack(frame)}
            if callers & {"__del__", "close_for_good"}:
                return None  # Python itself ignores exceptions in a finaliser
            seen.add(place)
            if len(seen) == nth + 1:
                intrusion()
        return trace

    sys.settrace(trace)
    try:
        call()
    finally:
        sys.settrace(None)
    return len(seen) > nth


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.slow
@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize("interval", [0, None])
def test_keyboard_interrupt_at_every_line(tmp_path, mode, interval, first):
    start = 0 if first else 3
    stride = (5 if first else 1) * TURNS  # creation is slow to repeat
    for nth in itertools.count((interval is None) * stride // 2, stride):
        rec = Recorder(tmp_path / str(nth), "gas", chunk_rows=2, flush_interval=interval, **mode)
        rec.append(*rows(0, start), step=0)

        def work(rec=rec):
            inputs, outputs = rows(start, 9)
            rec.append(list(inputs.T), list(outputs.T), step=1)
            rec.flush()

        try:
            reached = at_line(nth, interrupt, work)
            assert not reached, "the interrupt was swallowed"
        except KeyboardInterrupt:
            reached = True
        kept = rec.rows
        assert (kept, rec.last_step) in ((start, 0), (9, 1))
        rec.append(*rows(kept, 12), step=2)
        rec.close()
        steps = steps_in(assert_holds(rec.path, 12)).tolist()
        assert steps == [0] * start + [1] * (kept - start) + [2] * (12 - kept)
        if not reached:
            break
    assert nth > 30


@pytest.mark.slow
@pytest.mark.parametrize("background", [False, True])
@pytest.mark.parametrize("method", ["flush", "close", "close and exit"])
def test_a_handler_at_every_line(tmp_path, method, background):
    options = {"chunk_rows": 2, "flush_interval": None, "background": background}
    for nth in itertools.count(["flush", "close", "close and exit"].index(method) % TURNS, TURNS):
        rec = Recorder(tmp_path / str(nth), "gas", **options)
        rec.append(*rows(0, 3), step=0)

        def handler(rec=rec):
            assert rec.committed_rows <= rec.rows
            getattr(rec, method.split()[0])()
            if "exit" in method:
                sys.exit(1)

        def work(rec=rec):
            rec.append(*rows(3, 9), step=1)
            rec.flush()

        try:
            reached = at_line(nth, handler, work)
        except SystemExit:
            reached = True
        except ValueError as error:  # the handler came just before the append
            assert "closed" in str(error)
            reached = True
        if not reached:
            rec.close()  # or a later test's garbage collection would
            break
        assert rec.committed_rows == rec.rows in ((9,) if method == "flush" else (3, 9))
        assert steps_in(assert_holds(rec.path, rec.rows)).tolist() == [0] * 3 + [1] * (rec.rows - 3)
        if method != "flush":
            Recorder(rec.path.parent, "gas").close()  # it is unlocked
        rec.close()
    assert nth > 50


def test_a_handler_cannot_append_in_the_middle_of_a_call(tmp_path, monkeypatch):
    with Recorder(tmp_path, "gas") as rec:
        rec.append(*rows(0, 3))
        with monkeypatch.context() as patch, pytest.raises(ValueError, match="signal handler"):
            patch.setattr(os, "pwrite", lambda *_: rec.append(*rows(3, 4)))
            rec.flush()
    assert_holds(rec.path, 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{"engine": "hyperslab"}, {}, {"compression": "gzip", "background": True}]
)
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_real_signals(tmp_path, options, number):
    source = f"""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        rec = amsrecord.Recorder(sys.argv[1], "gas", flush_interval=0, chunk_rows=16, **{options})
        rec.append(*rows(0, 10))
        assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
        signal.signal(signal.SIGTERM, lambda *_: (rec.close(), sys.exit()))
        try:
            print(flush=True)
            while True:
                rec.append(*rows(rec.rows, rec.rows + 10))
        except KeyboardInterrupt:
            pass
        finally:
            print(rec.rows)
    """
    for index, delay in enumerate([0.011, 0.023, 0.037]):
        folder = tmp_path / str(index)
        with subprocess.Popen(python(source, folder), stdout=subprocess.PIPE, text=True) as child:
            child.stdout.readline()
            time.sleep(delay)
            child.send_signal(number)
            count = int(child.communicate(timeout=60)[0])
        assert child.returncode == 0
        assert_holds(folder / "gas_0.h5", count)


def test_an_exception_that_leaves_the_block_commits(tmp_path, mode):
    with pytest.raises(ZeroDivisionError), Recorder(tmp_path, "gas", **mode) as rec:
        rec.append(*rows(0, 3))
        raise ZeroDivisionError
    assert_holds(rec.path, 3)


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["", "del rec; os._exit(0)", "raise SystemExit"])
def test_a_recorder_that_is_never_closed_commits(tmp_path, mode, ending):
    source = f"""
        rec = amsrecord.Recorder(sys.argv[1], "gas", flush_interval=None, **{mode})
        rec.append(*rows(0, 3))
        {ending}
    """
    assert run(python(source, tmp_path)).stderr == ""
    assert len(contents(tmp_path / "gas_0.h5")["input_0"]) == 3


def test_an_interrupt_while_a_thread_starts_does_not_keep_the_process_alive(tmp_path):
    source = """
        import itertools, threading
        waiting = amsrecord.Recorder(sys.argv[1], "gas", flush_interval=None)
        waiting.append(*rows(0, 3))
        for nth in range(60):
            events = itertools.count()
            def trace(frame, event, _):
                if frame.f_code.co_filename == threading.__file__ and next(events) == nth:
                    raise KeyboardInterrupt
                return trace
            rec = amsrecord.Recorder(sys.argv[1], "other", rank=nth)
            sys.settrace(trace)
            try:
                rec.append(*rows(0, 3))
            except KeyboardInterrupt:
                print("interrupted")
            sys.settrace(None)
    """
    assert run(python(source, tmp_path)).stdout.count("interrupted") > 30
    assert_holds(tmp_path / "gas_0.h5", 3)


def test_recording_from_inside_h5py_does_not_wait_for_its_lock(tmp_path):
    with h5py.File(tmp_path / "mesh", "w") as file:
        file["x"] = 1
        file.visit(lambda _: record(tmp_path, 3))
    assert_holds(tmp_path / "gas_0.h5", 3)


class Preempted(Exception):
    pass


@pytest.mark.slow
@pytest.mark.parametrize("kind", [TimeoutError, Preempted])
def test_a_handlers_exception_passes_through_at_every_line(tmp_path, kind):
    record(tmp_path, 6, per_step=3)
    record(tmp_path, 6, per_step=3, rank=1, compression="gzip")
    rec = Recorder(tmp_path / ".more", "gas", flush_interval=None)
    rec.append(*rows(0, 1))
    error = kind("the caller's own")

    def handler():
        raise error.with_traceback(None)

    def work():
        amsrecord.open(tmp_path, skip_unreadable=True)[[1, 7]]
        rec.append([np.ones(1), np.ones(1)], [np.ones(1)])

    for nth in itertools.count(0, TURNS * (1 if kind is TimeoutError else 3)):
        try:
            assert not at_line(nth, handler, work), traceback.format_tb(error.__traceback__)
            break
        except kind as caught:
            assert caught is error
    rec.close()
    assert nth > 300


POOL = """
import multiprocessing, os, sys
import numpy as np

recorders = []

def work(number):
    import amsrecord
    if not recorders:
        options = dict(rank=os.getpid(), flush_interval=None, background=sys.argv[3] == "early")
        recorders.append(amsrecord.Recorder(sys.argv[1], "gas", **options))
    recorders[0].append(np.array([number]), np.zeros(1))

if sys.argv[3] == "early":
    import amsrecord
if __name__ == "__main__":
    pool = multiprocessing.get_context(sys.argv[2]).Pool(2)
    pool.map(work, range(20))
    pool.close()
    pool.join()
"""


@pytest.mark.slow
@pytest.mark.parametrize("imported", ["early", "late"])
@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_the_workers_of_a_pool_commit_when_they_end(tmp_path, method, imported):
    (script := tmp_path / "sweep.py").write_text(POOL)
    assert run([sys.executable, script, tmp_path, method, imported]).stderr == ""
    found = [contents(path)["input_0"] for path in tmp_path.glob("*.h5")]
    assert sorted(np.concatenate(found)) == list(range(20))


def test_closing_frees_the_buffer(tmp_path):
    closed = []
    tracemalloc.start()
    for rank in range(10):
        with Recorder(tmp_path, "gas", rank=rank, sample=amsrecord.CoverageSampler(0.9)) as rec:
            rec.append(*rows(0, 30, 8, 4))
        closed.append(rec)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 3 * 2**20  # less than one buffer


def test_a_recorder_in_a_reference_cycle_commits(tmp_path):
    rec = Recorder(tmp_path, "gas", flush_interval=None)
    gc.collect(0)  # so that the Recorder is older than its file, and is finalised after it
    rec.append(*rows(0, 3))
    cycle = [rec]
    cycle.append(cycle)
    del rec, cycle
    gc.collect(1), gc.collect()
    assert_holds(tmp_path / "gas_0.h5", 3)

"""Every kill, power loss and failed write of the C library, judged as Python's are."""

import errno
import itertools
import os
import random

import pytest
from compiled import FULL, NativeError, NativeRecorder, record_natively
from crashes import Disk, Fault, apply, kill_states, power_loss_states
from kinds import Kind
from languages import COMPILED, EVERY, MAKERS
from scenarios import SCENARIOS, Run
from support import assert_holds, contents, rows, steps_in

from amsrecord import Recorder

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("instant_syncs")]


OURS = [name for name, scenario in SCENARIOS.items() if not scenario.is_pythons]


def played(tmp_path, language, name, **options):
    recorder, maker = COMPILED[language], MAKERS[language]
    run = Run(tmp_path, SCENARIOS[name], recorder=recorder, maker=maker, **options)
    image = bytearray(run.before or b"")
    for entry in run.log:
        apply(image, entry)
    assert image == (tmp_path / run.path.name).read_bytes(), "a write escaped the log"
    return run


@pytest.mark.parametrize("name", OURS)
@pytest.mark.parametrize("language", COMPILED)
def test_every_kill(tmp_path, language, name):
    assert played(tmp_path, language, name).check_every_kill(EVERY[language]) > 8 // EVERY[language]


@pytest.mark.parametrize("name", OURS)
@pytest.mark.parametrize("language", COMPILED)
def test_power_loss_with_fsync(tmp_path, language, name):
    run = played(tmp_path, language, name, fsync=True)
    states = power_loss_states(run.before, run.log, random.Random(name), 3)
    for done, image in itertools.islice(states, 0, None, EVERY[language]):
        run.resume(run.judge(image, run.allowed(done), may_tear=True))


@pytest.mark.parametrize("name", ["second level", "18 columns", "rollback of extras"])
@pytest.mark.parametrize("killed", ["C", "Python"])
def test_each_goes_on_after_any_kill_of_the_other(tmp_path, name, killed):
    first, second = (COMPILED["C"], Recorder)[:: 1 if killed == "C" else -1]
    run = Run(tmp_path, SCENARIOS[name], recorder=first)
    for done, _, image in kill_states(run.before, run.log):
        run.resume(run.judge(image, run.allowed(done), may_tear=run.scenario.wide), second)
        if killed == "C":
            first(run.folder, "gas", **run.kind.options).close()


@pytest.mark.parametrize(
    ("options", "code", "lasting", "end"),
    [
        ({"flush_interval": 0}, errno.ENOSPC, True, 140),
        ({"flush_interval": None, "fsync": True}, errno.EIO, False, 140),
        ({"flush_interval": None, "chunk_rows": 4096}, errno.EDQUOT, True, 50_000),
    ],
)
def test_a_fault_at_every_write(tmp_path, options, code, lasting, end):
    for nth in itertools.count():
        rec = NativeRecorder(tmp_path / str(nth), "gas", **{"chunk_rows": 2, **options})
        with pytest.MonkeyPatch.context() as monkeypatch:
            fault = Fault(monkeypatch, nth, code, lasting)
            for step, stop in enumerate([10, end, None]):
                try:
                    rec.append(*rows(rec.rows, stop), step=step) if stop else rec.close()
                except NativeError as error:
                    assert (error.code == FULL) == lasting and str(rec.path.parent) in str(error)
                    if rec.path.exists():
                        stored = len(contents(rec.path)["input_0"])
                        assert stored == rec.committed_rows or "fsync" in options
                        assert_holds(rec.path, stored)
                    fault.lift()
                    rec.append(*rows(rec.rows, stop), step=step) if stop else rec.close()
        assert steps_in(assert_holds(rec.path, end)).tolist() == [0] * 10 + [1] * (end - 10)
        assert os.listdir(rec.path.parent) == ["gas_0.h5"]
        if not fault.struck:
            break
    assert nth > 15


@pytest.mark.parametrize("evict", [False, True])
@pytest.mark.parametrize("calls", [("fsync",), ("pwrite", "ftruncate")])
def test_rows_count_once_they_are_on_the_disk(tmp_path, calls, evict):
    for nth in itertools.count():
        path, failures = record_natively(tmp_path / str(nth), Kind(), 7, chunk_rows=2), 0
        rec = NativeRecorder(path.parent, "gas", fsync=True, flush_interval=0)
        with pytest.MonkeyPatch.context() as monkeypatch:
            disk = Disk(monkeypatch, path, nth, calls, evict=evict)
            for step, stop in enumerate([10, 140, None]):
                for _ in range(2):
                    try:
                        rec.append(*rows(rec.rows, stop), step=step) if stop else rec.close()
                    except NativeError:
                        failures += 1
                    assert len(contents(disk.after_power_loss())["input_0"]) >= rec.committed_rows
                assert rec.committed_rows == (stop or 140)
        assert failures == disk.struck
        assert (
            steps_in(assert_holds(disk.after_power_loss(), 140))[7:].tolist() == [0] * 3 + [1] * 130
        )
        if not disk.struck:
            break
    assert nth > 5


def test_short_writes(tmp_path, monkeypatch):
    pwrite = os.pwrite
    monkeypatch.setattr(os, "pwrite", lambda fd, data, at: pwrite(fd, data[:7], at))
    assert_holds(record_natively(tmp_path, Kind(), 300, 100, chunk_rows=64), 300)


def test_steps_are_kept_after_a_failed_first_append_without_one(tmp_path):
    record_natively(tmp_path, Kind(), 5)
    with NativeRecorder(tmp_path, "gas", flush_interval=0) as rec:
        with pytest.MonkeyPatch.context() as monkeypatch, pytest.raises(NativeError):
            Fault(monkeypatch, 0, errno.ENOSPC, True)
            rec.append(*rows(5, 8))
        rec.append(*rows(5, 8), step=3)
    assert steps_in(assert_holds(rec.path, 8)).tolist() == [-1] * 5 + [3] * 3

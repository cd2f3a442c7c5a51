"""When the C library syncs, and what it does after a lost node or a sync that failed."""

import ctypes
import dataclasses
import errno
import itertools
import os
import random

import pytest
from compiled import SYSTEM, NativeError, NativeRecorder, library, native, record_natively
from crashes import Disk, logging, lost_node_states
from kinds import Kind
from languages import COMPILED, EVERY, MAKERS
from stories import FLUSH, STORIES, Played
from support import THOROUGH, assert_holds, rows, steps_in

import amsrecord
from amsrecord import Recorder

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("instant_syncs")]

PYTHONS = {"compression", "background"}
OURS = {name: story for name, story in STORIES.items() if not story.options.keys() & PYTHONS}
SAMPLES = 200 if THOROUGH else 5


@pytest.mark.parametrize("name", OURS)
@pytest.mark.parametrize("language", COMPILED)
def test_every_state_of_a_lost_node_opens_and_goes_on(tmp_path, language, name):
    played = Played(tmp_path, OURS[name], COMPILED[language], MAKERS[language])
    assert played.judge_states(SAMPLES, every=EVERY[language]) > 8


@pytest.mark.parametrize("name", ["extras", "resumed after a kill", "rollback"])
@pytest.mark.parametrize("lost", ["C", "Python"])
def test_each_goes_on_after_the_others_node_is_lost(tmp_path, name, lost):
    first, second = (COMPILED["C"], Recorder)[:: 1 if lost == "C" else -1]
    played = Played(tmp_path, OURS[name], first)
    played.recorder = second
    played.judge_states(SAMPLES, seed=1)


def test_a_lost_node_during_a_rollback_into_the_middle_of_a_commit(tmp_path):
    before = record_natively(
        tmp_path, Kind(), 20, 5, chunk_rows=4, flush_interval=None
    ).read_bytes()
    with logging() as log:
        path = record_natively(tmp_path, Kind(), 5, 5, restart_step=2, flush_interval=0)
    for _, image in lost_node_states(before, log, random.Random(0), SAMPLES):
        path.write_bytes(image)
        count = len(amsrecord.open(path).read()["inputs"])
        assert count in (10, 15, 20)
        stored = assert_holds(record_natively(tmp_path, Kind(), 5, 5), count + 5)
        assert steps_in(stored).tolist() == [row // 5 for row in range(count + 5)]
        assert len(amsrecord.open(path).read()["inputs"]) == count + 5


def test_the_node_is_lost_again_during_the_repair(tmp_path):
    story = dataclasses.replace(OURS["growing tree"], calls=(250, FLUSH, 5, 5, 130))
    played, rng = Played(tmp_path, story, native(story.kind)), random.Random(0)
    states = [own for own in lost_node_states(None, played.log, rng, SAMPLES) if own[1]]
    for _, image in states[:: 1 if THOROUGH else 4]:
        played.path.write_bytes(image)
        with logging() as log, NativeRecorder(played.folder, "gas") as rec:
            count = rec.rows
        for _, again in lost_node_states(image, log, rng, 2):
            played.path.write_bytes(again)
            assert_holds(record_natively(played.folder, Kind(), 5), count + 5)


@pytest.mark.parametrize("recorder", [NativeRecorder, Recorder])
def test_what_a_crash_left_past_the_end_never_lies_in_new_space(tmp_path, recorder):
    path = record_natively(tmp_path, Kind(), 4, chunk_rows=4)
    path.write_bytes(path.read_bytes() + b"leftover" * 1000)
    with recorder(tmp_path, "gas", flush_interval=0) as rec:
        rec.append(*rows(4, 5))
        assert b"leftover" not in path.read_bytes()


@pytest.mark.parametrize(
    ("fsync", "synced"), [(None, [0, 5, 5, 7, 7]), (True, [5, 5, 6, 7, 8]), (False, [0] * 5)]
)
def test_when_rows_are_synced(tmp_path, fsync, synced):
    clock, found = ctypes.c_int.in_dll(library(), "spy_seconds_ahead"), []
    with (
        logging() as log,
        NativeRecorder(tmp_path / "a", "gas", fsync=fsync, flush_interval=0) as rec,
    ):
        for stop, seconds in [(5, 0), (None, 0), (6, 50), (7, 11), (8, 0)]:
            clock.value += seconds
            before, logged = rec.synced_rows, len(log)
            rec.append(*rows(rec.rows, stop)) if stop else rec.flush()
            assert stop == 5 or (("sync",) in log[logged:]) == (rec.synced_rows > before)
            found.append(rec.synced_rows)
    assert found == synced
    assert (log[-1] == ("sync",)) == (("sync directory",) in log) == (fsync is not False)


@pytest.mark.parametrize("evict", [False, True])
@pytest.mark.parametrize("calls", [("fsync",), ("pwrite", "ftruncate")])
def test_after_a_failure_only_what_is_on_the_disk_counts_as_synced(tmp_path, calls, evict):
    losses = 0
    for nth in itertools.count():
        path = record_natively(tmp_path / str(nth), Kind(), 7, 7, chunk_rows=2)
        rec, steps = NativeRecorder(path.parent, "gas", flush_interval=0), [0] * 7
        with pytest.MonkeyPatch.context() as monkeypatch:
            disk, errors = Disk(monkeypatch, path, nth, calls, evict=evict), []
            for step, count in enumerate([3, 0, 130, 1, None], 1):
                for _ in range(3):
                    before, synced = rec.rows, rec.synced_rows
                    try:
                        if count:
                            rec.append(*rows(before, before + count), step=step)
                        else:
                            rec.close() if count is None else rec.flush()
                        break
                    except NativeError as error:
                        errors.append(str(error))
                        assert error.code == SYSTEM
                        assert (rec.rows < before) == (
                            f"lost the last {before - rec.rows} " in errors[-1]
                        )
                    finally:
                        steps = (steps + [step] * rec.rows)[: rec.rows]
                        if rec.synced_rows > synced:
                            assert len(amsrecord.open(disk.after_power_loss())) >= rec.synced_rows
                assert count or rec.synced_rows == rec.rows
        lost = sum("has lost" in error for error in errors)
        assert len(errors) == disk.struck + lost and lost <= evict
        assert steps_in(assert_holds(disk.after_power_loss(), len(steps))).tolist() == steps
        losses += lost
        if not disk.struck:
            break
    assert nth > 5 and bool(losses) == evict


@pytest.mark.parametrize("recorder", [NativeRecorder, Recorder])
def test_writing_unsynced_rows_again_needs_no_space(tmp_path, monkeypatch, recorder):
    def without_space(fd, data, address):
        end = address + memoryview(data).nbytes
        if end > os.fstat(fd).st_size or os.lseek(fd, address, os.SEEK_HOLE) < end:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return pwrite(fd, data, address)

    pwrite = os.pwrite
    with recorder(tmp_path, "gas", flush_interval=0) as rec:
        rec.append(*rows(0, 5))
        monkeypatch.setattr(os, "pwrite", without_space)
        with pytest.raises(OSError, match="space"):
            rec.append(*rows(5, 200_000))
    assert_holds(rec.path, 5)


def test_buffered_rows_follow_those_that_were_not_lost(tmp_path, monkeypatch):
    path = record_natively(tmp_path, Kind(), 7, 7)
    with NativeRecorder(tmp_path, "gas", flush_interval=None) as rec:
        rec.append(*rows(0, 0), step=1)  # which logs the start
        Disk(monkeypatch, path, 0, ("fsync",), evict=True)
        rec.append(*rows(7, 10), step=1)
        with pytest.raises(NativeError, match="cannot sync"):
            rec.flush()
        rec.append(*rows(7, 12), step=2)
        with pytest.raises(NativeError, match="lost the last 3 committed rows.*restart_step"):
            rec.flush()
        assert (rec.rows, rec.committed_rows, rec.synced_rows) == (12, 7, 7)
    assert steps_in(assert_holds(path, 12)).tolist() == [0] * 7 + [2] * 5
    assert_holds(record_natively(tmp_path, Kind(), 7, 7, restart_step=1), 14)

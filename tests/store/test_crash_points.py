"""Stop the direct engine everywhere. Stock h5py judges each state, and again after a resume."""

import random
import shutil
import sys
from unittest.mock import ANY

import numpy as np
import pytest
from crashes import kill_states, logging, power_loss_states
from scenarios import GZIP, SCENARIOS, Run, Scenario
from support import (
    assert_holds,
    contents,
    record,
    steps_in,
)

import amsrecord
from amsrecord import Recorder
from amsrecord._io.rawfile import DurableFile
from amsrecord._store.direct.compressed import CompressedArray
from amsrecord._store.direct.engine import DirectEngine, HeaderBlock

pytestmark = pytest.mark.usefixtures("instant_syncs")


@pytest.mark.slow
@pytest.mark.parametrize("name", SCENARIOS)
def test_every_kill(tmp_path, name):
    assert Run(tmp_path, SCENARIOS[name]).check_every_kill() > 8


@pytest.mark.slow
def test_every_kill_on_a_file_that_ams_wrote(tmp_path, shared):
    def prepare(folder):
        return shutil.copyfile(shared / "ams/f64_0.h5", folder / "ideal_gas_0.h5")

    assert Run(tmp_path, Scenario((5, 600), prepare, (2, 2)), "ideal_gas").check_every_kill() > 20


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    ["second level", "rollback", "like AMS", "rollback of extras", "gzip", "gzip, rollback alone"],
)
def test_h5py_can_append_after_every_kill(tmp_path, name):
    run = Run(tmp_path, SCENARIOS[name])
    for done, _, image in kill_states(run.before, run.log):
        steps = run.judge(image, run.allowed(done), may_tear=False)
        if image is None:
            continue
        run.kind.append_like_ams(run.path, len(steps), len(steps) + 70)
        run.resume(steps + [-1] * 70)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["second level", "18 columns", "wide rollback", "gzip, after a kill"]
)
def test_a_second_crash_during_recovery(tmp_path, name):
    run = Run(tmp_path, SCENARIOS[name])
    states = list(kill_states(run.before, run.log))
    # Where recovery has work to do: torn commits, and trees with a sibling link half made.
    needy = []
    for done, _, image in states:
        steps = run.judge(image, run.allowed(done), may_tear=True)
        with logging() as log, Recorder(run.folder, "gas") as rec:
            opening = len(log)
            run.append(rec, 1, 500)
        if opening or "gzip" in name or ("write", ANY, b"\xff" * 8) in log:
            needy.append((image, steps, log))
    assert needy
    for image, steps, log in random.Random(0).sample(needy, min(2, len(needy))):
        longer = [commit for _, commit in run.commits if len(commit) > len(steps)]
        for index, (_, _, again) in enumerate(kill_states(image, log)):
            left = run.judge(again, [steps, [*steps, 500], *longer], may_tear=run.scenario.wide)
            assert left in (steps, [*steps, 500])
            if index % 4 == 0:
                run.resume(left)


@pytest.mark.slow
@pytest.mark.parametrize("name", SCENARIOS)
def test_power_loss_with_fsync(tmp_path, name):
    run = Run(tmp_path, SCENARIOS[name], fsync=True)
    for done, image in power_loss_states(run.before, run.log, random.Random(name), 3):
        run.resume(run.judge(image, run.allowed(done), may_tear=True))


def test_a_new_file_and_its_directories_are_synced(tmp_path, engine):
    with logging() as log:
        record(tmp_path / "a" / "b", 1, fsync=True, engine=engine)
    kinds = [entry[0] for entry in log]
    assert kinds[:2] == ["sync directory"] * 2
    link = kinds.index("link")
    assert kinds[link - 1 : link + 2] == ["sync", "link", "sync directory"]


def test_the_harness_catches_extents_written_before_links(tmp_path, monkeypatch):
    link, commit, held = DirectEngine._link, DirectEngine._write_lengths, []
    monkeypatch.setattr(DirectEngine, "_link", lambda self, plan, **_: held.append(plan))
    monkeypatch.setattr(
        DirectEngine,
        "_write_lengths",
        lambda self, lengths: (commit(self, lengths), link(self, held.pop())),
    )
    run = Run(tmp_path, SCENARIOS["creation"])
    monkeypatch.undo()
    assert_holds(tmp_path / "gas_0.h5", 14)  # without a crash, the order makes no difference
    with pytest.raises(AssertionError):
        run.check_every_kill()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("caller", "name"),
    [
        *((caller, "creation") for caller in ("link", "_write_lengths", "_append", "trim")),
        *((caller, "after h5py") for caller in ("reserve", "rebuild_metadata")),
        ("release", "gzip, resumed"),
    ],
)
def test_the_harness_catches_a_missing_sync(tmp_path, monkeypatch, caller, name):
    """`test_power_loss_with_fsync` fails once a single function has lost its syncs."""
    barrier = DurableFile.barrier

    def unless_from_caller(self):
        if sys._getframe(1).f_code.co_name != caller:
            barrier(self)

    monkeypatch.setattr(DurableFile, "barrier", unless_from_caller)
    with pytest.raises((AssertionError, OSError, RuntimeError, Warning)) as caught:
        test_power_loss_with_fsync(tmp_path, name)
    assert "judge" in [entry.name for entry in caught.traceback]


@pytest.mark.slow
@pytest.mark.parametrize("fsync", [False, True])
@pytest.mark.parametrize(("widths", "storage"), [((1, 1), {}), ((20, 1), {}), ((1, 1), GZIP)])
def test_weights_are_committed_with_their_rows(tmp_path, widths, storage, fsync):
    path = record(tmp_path, 6, per_step=6, widths=widths, chunk_rows=8, **storage)
    before = path.read_bytes()
    options = {"sample": amsrecord.UniformSampler(0.5), "flush_interval": 0, "fsync": fsync}
    with logging() as log:
        record(tmp_path, 24, start=12, per_step=12, widths=widths, **options)
    states = (
        power_loss_states(before, log, random.Random(0), 4) if fsync else kill_states(before, log)
    )
    for *_, image in states:
        path.write_bytes(image)
        seen = amsrecord.open(path, fields=["inputs", "weight"]).read()
        np.testing.assert_array_equal(seen["weight"], 1 + (seen["inputs"][:, 0] >= 12))
        stored = contents(record(tmp_path, 2, start=100, per_step=2, widths=widths))
        if "amsrecord/weight" in stored:
            assert stored["amsrecord/weight"].tolist() == [*seen["weight"], 1, 1]


@pytest.mark.parametrize("fsync", [False, True])
def test_a_lone_array_never_gets_ahead_of_its_steps_and_weights(tmp_path, fsync):
    options = {"sample": amsrecord.UniformSampler(0.5), "flush_interval": 0, "fsync": fsync}
    with logging() as log, Recorder(tmp_path, "gas", chunk_rows=8, **options) as rec:
        for step in range(3):
            rec.append(np.full(9, step), step=step)
    states = power_loss_states(None, log, random.Random(0), 8) if fsync else kill_states(None, log)
    for *_, image in states:
        if image is not None:
            rec.path.write_bytes(image)
            stored = contents(rec.path)
            count = len(stored["input_data"])
            assert stored["amsrecord/weight"][:count].tolist() == [2] * count
            assert steps_in(stored).tolist() == stored["input_data"].ravel().tolist()


@pytest.mark.slow
@pytest.mark.parametrize("fsync", [False, True])
def test_rows_larger_than_the_buffer(tmp_path, fsync):
    run = Run(
        tmp_path, Scenario((1, 1), None, (2, 1), grid=(500, 400), extras=("f8",)), fsync=fsync
    )
    states = (
        power_loss_states(None, run.log, random.Random(0), 1, 2**20)
        if fsync
        else kill_states(None, run.log, 2**20)
    )
    for done, *_, image in states:
        steps = run.judge(image, run.allowed(done), may_tear=fsync)
    assert steps == [100, 101]


@pytest.mark.slow
def test_the_harness_catches_columns_that_get_ahead_of_their_extras(tmp_path, monkeypatch):
    monkeypatch.setattr(
        HeaderBlock, "loose", property(lambda _: set(), lambda *_: None), raising=False
    )
    run = Run(tmp_path, SCENARIOS["many extras"], fsync=True)
    monkeypatch.undo()
    with pytest.raises(AssertionError):
        for done, image in power_loss_states(run.before, run.log, random.Random(0), 20):
            run.judge(image, run.allowed(done), may_tear=True)


@pytest.mark.slow
def test_the_harness_catches_a_slot_that_is_used_again_too_soon(tmp_path, monkeypatch):
    move = CompressedArray.move

    def with_one_slot(self, raw, address, plan):
        move(self, raw, address, plan)
        self._slots = (address, address)

    monkeypatch.setattr(CompressedArray, "move", with_one_slot)
    run = Run(tmp_path, Scenario((3, 3), options={"chunk_rows": 4, **GZIP}))
    monkeypatch.undo()
    assert_holds(tmp_path / "gas_0.h5", 6)
    with pytest.raises(AssertionError):
        run.check_every_kill()

"""Under default settings, every state that a lost node leaves must open, and a Recorder go on."""

import sys
import time

import numpy as np
import pytest
from crashes import Disk, logging
from kinds import Kind
from stories import STORIES, Played
from support import THOROUGH

import amsrecord
from amsrecord import Recorder
from amsrecord._io.rawfile import DurableFile
from amsrecord._store import rankfile

pytestmark = pytest.mark.usefixtures("instant_syncs")


@pytest.mark.slow
@pytest.mark.parametrize("name", STORIES)
def test_every_state_opens_and_goes_on(tmp_path, name):
    assert Played(tmp_path, STORIES[name]).judge_states(200 if THOROUGH else 5) > 5


def play_without(folder, story, monkeypatch, skipped=None):
    """Play a story without the syncs of one line. Also returns each function's lines that sync."""
    real, lines = DurableFile.sync, {}

    def sync(file):
        frame = sys._getframe(1)
        while frame.f_code.co_name in ("barrier", "link", "_link"):
            frame = frame.f_back
        lines.setdefault(frame.f_code.co_name, set()).add(frame.f_lineno)
        if (frame.f_code.co_name, frame.f_lineno) != skipped:
            real(file)

    folder.mkdir(parents=True)
    with monkeypatch.context() as patch:
        patch.setattr(DurableFile, "sync", sync)
        played = Played(folder, STORIES[story])
    return played, {name: sorted(own) for name, own in lines.items()}


# For each sync: its function, which of that one's syncs in the story it is, and the story.
SYNCS = {
    "before the file gets its name": ("publish", 0, "creation"),
    "before a larger end-of-file address": ("reserve", 0, "creation"),
    "after it": ("reserve", 1, "creation"),
    "in flush": ("sync", 0, "creation"),
    "before the trailer is cut off": ("trim", 0, "creation"),
    "before the file is truncated": ("trim", 1, "creation"),
    "before a new root": ("append", 0, "new root"),
    "before a slot is switched": ("append", 0, "gzip, whole chunks"),
    "after a slot is switched": ("append", 1, "gzip, whole chunks"),
    "before a chunk moves into a slot": ("make_room", 0, "gzip resumed"),
    "before its old place is used again": ("release", 0, "gzip resumed"),
    "before closing compresses a slot": ("close", 0, "gzip, flushed"),
    "before a rollback's lengths": ("_write_lengths", 0, "rollback"),
    "after a rollback's change": ("_change", 0, "gzip rollback"),
    "before new metadata": ("rebuild_metadata", 0, "new metadata"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SYNCS)
def test_the_model_fails_without_each_sync(tmp_path, monkeypatch, name):
    function, index, story = SYNCS[name]
    lines = play_without(tmp_path / "all", story, monkeypatch)[1][function]
    played, _ = play_without(tmp_path / "one", story, monkeypatch, (function, lines[index]))
    with pytest.raises((AssertionError, KeyError, amsrecord.Error, OSError)) as caught:
        played.judge_states(12)
    assert "judge" in [entry.name for entry in caught.traceback]


def test_a_usual_commit_has_no_sync(tmp_path):
    kind = Kind()
    with Recorder(tmp_path, "gas", flush_interval=0, chunk_rows=4) as rec:
        kind.append(rec, 0, 1)
        with logging() as log:
            for start in range(1, 200, 7):
                kind.append(rec, start, start + 7)
        assert ("sync",) not in log and (rec.committed_rows, rec.synced_rows) == (204, 0)


@pytest.mark.parametrize("background", [False, True])
def test_rows_are_synced_once_a_minute(tmp_path, monkeypatch, background):
    monkeypatch.setattr(rankfile, "_SYNC_SECONDS", 0)
    with Recorder(tmp_path, "gas", flush_interval=0.01, background=background) as rec:
        time.sleep(0.02)
        Kind().append(rec, 0, 5)
        deadline = time.monotonic() + 30
        while background and not rec.synced_rows and time.monotonic() < deadline:
            time.sleep(0.01)
        assert rec.synced_rows == 5


def test_with_fsync_false_nothing_is_synced(tmp_path):
    with logging() as log, Recorder(tmp_path, "gas", fsync=False) as rec:
        Kind().append(rec, 0, 5)
        rec.flush()
    assert not [entry for entry in log if "sync" in entry[0]] and rec.synced_rows == 0


def test_rows_that_another_program_adds_to_a_killed_file_stay(tmp_path):
    kind = Kind()
    with Recorder(tmp_path, "gas", flush_interval=0) as rec:
        kind.append(rec, 0, 5)
        killed = rec.path.read_bytes()
    rec.path.write_bytes(killed)
    kind.append_like_ams(rec.path, 5, 9)
    assert len(amsrecord.open(rec.path).read()["inputs"]) == 9
    with Recorder(tmp_path, "gas") as rec:
        kind.append(rec, 9, 12)
    kind.assert_holds(rec.path, 12)


@pytest.mark.parametrize("evict", [False, True], ids=["still cached", "dropped"])
@pytest.mark.parametrize("background", [False, True])
def test_a_failed_sync_never_counts_lost_rows_as_synced(tmp_path, monkeypatch, evict, background):
    kind = Kind()
    rec = Recorder(tmp_path, "gas", flush_interval=None, background=background)
    kind.append(rec, 0, 5, step=0)
    rec.flush()
    disk = Disk(monkeypatch, rec.path, 0, ["fsync"], evict=evict)
    kind.append(rec, 5, 9, step=1)
    with pytest.raises(OSError, match="cannot sync"):
        rec.flush()
    assert rec.synced_rows == 5
    if evict:
        with pytest.raises(OSError, match="has lost the last 4 committed rows"):
            rec.flush()
    kept = 5 if evict else 9
    assert rec.rows == kept
    kind.append(rec, kept, kept + 3, step=2)
    rec.flush()
    data = amsrecord.open(disk.after_power_loss())
    assert rec.synced_rows == len(data) == kept + 3 and data.locate(kept).step == 2
    np.testing.assert_array_equal(data.read()["inputs"], kind.sides(0, kept + 3)[0])
    rec.close()

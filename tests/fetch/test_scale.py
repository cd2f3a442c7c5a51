"""Wide rows, slow disks and growing files: the same rows, in few calls."""

import collections
import os
import threading
import time

import h5py
import numpy as np
import pytest
from support import record, rows

import amsrecord
from amsrecord import Loader, Recorder
from amsrecord._io import rawfile
from amsrecord._io.rawfile import Stamp


@pytest.fixture
def calls(monkeypatch, python_reads):
    counted = collections.Counter()
    for real in (os.open, os.close, os.stat, os.fstat, os.pread, os.preadv):
        name = real.__name__

        def counting(*given, name=name, real=real, **options):
            counted[name] += 1
            return real(*given, **options)

        monkeypatch.setattr(os, name, counting)
    return counted


@pytest.fixture(params=[False, True], ids=["local", "slow"])
def slow(request, monkeypatch):
    monkeypatch.setattr(rawfile, "_SLOW_SECONDS", 0 if request.param else 60)
    return request.param


def test_calls_to_open_and_to_refresh(tmp_path, calls):
    for rank in range(20):
        record(tmp_path, 50, per_step=10, rank=rank, widths=(8, 4))
    time.sleep(0.05)
    calls.clear()
    data = amsrecord.open(tmp_path).select(steps=slice(1, None))
    calls.clear()
    amsrecord.open(tmp_path)
    assert 20 < calls.total() <= 11 * 20  # three of them find the end of the checksum log
    calls.clear()
    assert len(data.refresh()) == 20 * 40 and 20 <= calls.total() <= 2 * 20


@pytest.mark.slow
@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("buffer_bytes", [2**17, 2**26])
def test_wide_rows_come_whole_and_in_few_calls(tmp_path, calls, slow, compression, buffer_bytes):
    for rank in range(2):
        options = {"start": 1500 * rank, "rank": rank, "compression": compression}
        record(tmp_path, 1500, widths=(90, 40), chunk_rows=700, **options)
    loader = Loader(amsrecord.open(tmp_path), 64, shuffle=True, buffer_bytes=buffer_bytes)
    calls.clear()
    found = np.concatenate([batch["inputs"] for batch in loader])
    assert calls.total() < 3000 * 130 / 50 and (np.diff(found[:, 0]) != 1).mean() > 0.9
    np.testing.assert_array_equal(found[found[:, 0].argsort()], rows(0, 3000, 90, 40)[0])


@pytest.mark.slow
def test_a_slow_disk_gives_the_same_answers(tmp_path, monkeypatch):
    for rank in range(6):
        record(tmp_path, 100_000, start=100_000 * rank, per_step=7000, rank=rank)

    def answers():
        data = amsrecord.open(tmp_path)
        late = data.select(steps=slice(3, None), where=lambda rows: rows["inputs"][:, 0] % 3 > 0)
        order = [batch["inputs"][::97].tolist() for batch in Loader(late, 4096, shuffle=True)]
        reports = amsrecord.info(tmp_path), amsrecord.check(tmp_path)
        return order, data[::997]["outputs"].tolist(), data.stats()["inputs"].std.tolist(), reports

    monkeypatch.setattr(rawfile, "_SLOW_SECONDS", 60)
    expected, started, start = answers(), [], threading.Thread.start
    monkeypatch.setattr(rawfile, "_SLOW_SECONDS", 0)
    monkeypatch.setattr(threading.Thread, "start", lambda self: started.append(start(self)))
    assert answers() == expected and len(started) > 20
    with h5py.File(tmp_path / ".other.h5", "w") as file:  # whose lock the threads cannot get
        file["x"] = 1
        assert file.visit(lambda _: len(amsrecord.open(tmp_path)[::50_000]["inputs"])) == 12


@pytest.mark.slow
def test_a_refresh_gives_what_opening_again_would(tmp_path, slow):
    asked = []

    def even(batch):
        asked.append(len(batch["inputs"]))
        return batch["inputs"][:, 0] % 2 == 0

    def selections():
        data = amsrecord.open(tmp_path)
        later = data.select(steps=slice(2, None))
        return [later.select(where=even), data.split(0.3, by="row")[0], later.windows(2)]

    record(tmp_path, 24_000, per_step=3000)
    held = selections()
    for first, count, options in [
        (24_000, 9000, {}),
        (0, 15_000, {"rank": 1}),
        (12_000, 30_000, {"restart_step": 4}),
    ]:
        record(tmp_path, count, start=first, per_step=3000, **options)
        asked.clear()
        held = [data.refresh() for data in held]
        assert sum(asked) <= count + 8 or "restart_step" in options
        for data, again in zip(held, selections()):
            np.testing.assert_array_equal(data.read()["inputs"], again.read()["inputs"])


def test_a_live_read_needs_no_survey_but_still_sees_a_rollback(tmp_path, monkeypatch):
    record(tmp_path, 20, per_step=5)
    with Recorder(tmp_path, "gas", flush_interval=0) as rec:
        rec.append(*rows(20, 25), step=4)
        data = amsrecord.open(tmp_path)
        rec.append(*rows(25, 30), step=5)
        with monkeypatch.context() as patch:
            patch.setattr(h5py, "File", None)
            np.testing.assert_array_equal(data.read()["inputs"], rows(0, 25)[0])
    record(tmp_path, 20, start=10, per_step=5, restart_step=2)
    with pytest.raises(amsrecord.DataError, match="rolled back"):
        data[0]


def test_times_in_whole_seconds_stay_fresh_for_two():
    second = time.time_ns() // 10**9 * 10**9 - 10**9
    assert Stamp(changed=second + 10**9).is_recent and not Stamp(changed=second + 1).is_recent


@pytest.mark.parametrize(
    "places", [[9000, 8000, 9000], [7383, 7384], [100, 20_000], [23_767, 8000], [40_999, 8000]]
)
def test_picked_rows_of_a_selection_with_long_whole_stretches(tmp_path, places):
    record(tmp_path, 60_000, per_step=1000)
    data = amsrecord.open(tmp_path).select(steps=slice(9, 50))
    np.testing.assert_array_equal(data[places]["inputs"], rows(9000, 50_000)[0][places])


@pytest.mark.parametrize("layout", ["tensors", "columns"])
def test_windows_over_steps_with_many_rows(tmp_path, layout):
    data = amsrecord.open(record(tmp_path, 6000, per_step=2000, layout=layout))
    for values, expected in zip(data.windows(2).read().values(), rows(0, 6000), strict=True):
        np.testing.assert_array_equal(values, np.stack([expected[:4000], expected[2000:]], 1))

import h5py
import numpy as np
import pytest
from crashes import kill_states, logging
from support import append_like_ams, assert_holds, contents, record, rows, steps_in, write_like_ams

import amsrecord
from amsrecord import AmsrecordWarning, DataError, Recorder


@pytest.mark.parametrize("options", [{}, {"engine": "hyperslab"}, {"compression": "gzip"}])
@pytest.mark.parametrize(("step", "left", "last"), [(0, 0, None), (3, 30, 2), (99, 100, 9)])
def test_restart_step_drops_that_step_and_later_ones(tmp_path, options, step, left, last):
    path = record(tmp_path, 100, per_step=10, chunk_rows=4, **options)
    with Recorder(tmp_path, "gas", restart_step=step, **options) as rec:
        assert (rec.rows, rec.last_step) == (left, last)
        assert assert_holds(path, left)["amsrecord/rollbacks"].tolist() == [left] * (left < 100)
        rec.append(*rows(left, 105), step=step)
    expected = [row // 10 for row in range(left)] + [step] * (105 - left)
    assert steps_in(assert_holds(path, 105)).tolist() == expected


def test_rows_recorded_again_take_the_space_of_the_dropped_ones(tmp_path):
    size = record(tmp_path, 50_000, per_step=1000, chunk_rows=512).stat().st_size
    path = record(tmp_path, 40_000, start=10_000, per_step=1000, restart_step=10)
    assert path.stat().st_size < size + 4096


def test_a_file_without_steps_cannot_be_rolled_back(tmp_path):
    path = record(tmp_path, 5)
    before = path.read_bytes()
    with pytest.raises(DataError, match="no step index"):
        Recorder(tmp_path, "gas", restart_step=0)
    assert path.read_bytes() == before


def test_rows_without_a_step_are_never_dropped(tmp_path):
    path = write_like_ams(tmp_path / "gas_0.h5", 10)
    record(tmp_path, 20, start=10, per_step=10)
    append_like_ams(path, 30, 40)
    with pytest.raises(DataError, match="rows without a step"):
        Recorder(tmp_path, "gas", restart_step=2)
    record(tmp_path, 20, start=40, per_step=10)
    with pytest.raises(DataError, match="rows without a step"):
        Recorder(tmp_path, "gas", restart_step=2)
    Recorder(tmp_path, "gas", restart_step=3).close()
    assert steps_in(assert_holds(path, 40)).tolist() == [-1] * 10 + [1] * 10 + [2] * 10 + [-1] * 10


def test_the_ranks_other_file_is_pointed_out(tmp_path):
    record(tmp_path, 20, per_step=10)
    with pytest.warns(AmsrecordWarning, match="leaves .*gas_0.h5"):
        Recorder(tmp_path, "gas", restart_step=1, store_predicate=True).close()


def test_a_file_deleted_under_its_recorder_is_reported(tmp_path):
    with pytest.warns(AmsrecordWarning, match="deleted"), Recorder(tmp_path, "gas") as rec:
        rec.append(*rows(0, 3))
        rec.path.unlink()


@pytest.mark.parametrize("interval", [0, 60, None])
@pytest.mark.parametrize("count", [0, 3, 50_000])
def test_a_deleted_file_is_reported_within_a_second_and_once(
    tmp_path, monkeypatch, interval, count
):
    now = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    with Recorder(tmp_path, "gas", flush_interval=interval) as rec:
        rec.append(*rows(0, 3))
        rec.path.unlink()
        now[0] = 1.1
        with pytest.warns(AmsrecordWarning, match="deleted.*staging"):
            rec.append(*rows(0, count))
        now[0] = 5
        rec.append(*rows(0, count))


def test_a_dataset_opened_during_a_rollback_never_reads_the_next_runs_rows(tmp_path):
    path = record(tmp_path, 400, per_step=100)
    before = path.read_bytes()
    with logging() as log:
        Recorder(tmp_path, "gas", restart_step=1).close()
    states = [image for _, torn, image in kill_states(before, log) if not torn]
    inputs, outputs = rows(100, 400)
    inputs[100:200] = 7  # the first and last values are the same as before
    stale = 0
    for index, opened in enumerate(states):
        for ended in states[index:]:  # by a kill, or as planned
            path.write_bytes(opened)
            data = amsrecord.open(path)
            assert len(data.read()["inputs"]) in (100, 400)
            path.write_bytes(ended)
            with Recorder(tmp_path, "gas") as rec:
                if rec.rows == 400:
                    continue
                rec.append(inputs, outputs, step=1)
            assert contents(path)["amsrecord/rollbacks"].tolist() == [100]
            if len(data) == 400:
                stale += 1
                with pytest.raises(DataError, match="rolled back"):
                    data.read()
            else:
                assert data.column("input_0").tolist() == list(range(100))
    assert stale


def grown(path, rows_more=3000):
    with h5py.File(path, "r+") as file:
        columns = [file[name] for name in file if "put_" in name]
        start = len(columns[0])
        for column in columns:
            column.resize((start + rows_more,))
        return set(np.concatenate([column[start:] for column in columns]).tolist())


@pytest.mark.parametrize("fill", [None, -9])
@pytest.mark.parametrize("how", ["restart", "rollback", "kill", "clean"])
def test_a_column_that_h5py_grows_in_a_closed_file_shows_the_fill_value(tmp_path, how, fill):
    path = tmp_path / "gas_0.h5"
    with h5py.File(path, "w") as file:
        for name in ("input_0", "input_1", "output_0"):
            file.create_dataset(name, (0,), "f8", maxshape=(None,), chunks=(16384,), fillvalue=fill)
    # Old trailers come to lie in the third chunks.
    record(tmp_path, 33_000, per_step=1000, flush_interval=0)
    if how == "restart":
        record(tmp_path, 10, start=5000, per_step=1000, restart_step=5)
    elif how == "rollback":
        amsrecord.rollback(tmp_path, 5, apply=True)
    elif how == "kill":
        before = path.read_bytes()
        with logging() as log:
            record(tmp_path, 1000, start=33_000, per_step=1000)
        path.write_bytes(next(image for done, _, image in kill_states(before, log) if done == 5))
        Recorder(tmp_path, "gas").close()
    assert grown(path, 50_000) == {fill or 0}


@pytest.mark.parametrize("options", [{}, {"compression": "gzip", "compression_opts": 9}])
def test_a_rollback_keeps_fill_values_filters_and_attributes(tmp_path, options):
    with h5py.File(path := tmp_path / "gas_0.h5", "w") as file:
        for name in ("input_0", "input_1", "output_0"):
            file.create_dataset(name, (0,), "f8", maxshape=(None,), fillvalue=-9, **options)
    record(tmp_path, 30, per_step=10, compression=options.get("compression"))
    owners = ("/", "input_1", "amsrecord", "amsrecord/steps")
    with h5py.File(path, "r+") as file:
        for owner in owners:
            file[owner].attrs["note"] = owner
        file["amsrecord/mine"] = [1, 2]
    amsrecord.rollback(path, 2, apply=True)
    assert assert_holds(path, 20)["amsrecord/mine"].tolist() == [1, 2]
    with h5py.File(path) as file:
        assert tuple(file[owner].attrs["note"] for owner in owners) == owners
        assert file["input_1"].fillvalue == -9
        assert file["input_1"].compression_opts == options.get("compression_opts")

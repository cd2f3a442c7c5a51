import pytest
from support import append_like_ams, assert_holds, record, rows, steps_in, write_like_ams

from amsrecord import AmsrecordWarning, DataError, Recorder


@pytest.mark.parametrize("options", [{}, {"engine": "hyperslab"}, {"compression": "gzip"}])
@pytest.mark.parametrize(("step", "left", "last"), [(0, 0, None), (3, 30, 2), (99, 100, 9)])
def test_restart_step_drops_that_step_and_later_ones(tmp_path, options, step, left, last):
    path = record(tmp_path, 100, per_step=10, chunk_rows=4, **options)
    with Recorder(tmp_path, "gas", restart_step=step, **options) as rec:
        assert (rec.rows, rec.last_step) == (left, last)
        assert_holds(path, left)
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

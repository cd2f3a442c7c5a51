"""The C library logs its starts as Python does."""

import contextlib
import functools
import itertools
import os

import h5py
import numpy as np
import pytest
from compiled import FOREIGN, NativeError, NativeRecorder, record_natively
from kinds import Kind
from support import assert_holds, record, rows

import amsrecord
from amsrecord import Recorder
from amsrecord._base import ranks
from amsrecord._schema.starts import unpack_starts

pytestmark = pytest.mark.slow
both = pytest.mark.parametrize(
    "recorder", [NativeRecorder, functools.partial(Recorder, rank=0)], ids=["C", "Python"]
)


def starts_in(path):
    """(size, restart step, first step, idle step, finished) of each start."""
    with h5py.File(path) as file:
        entries = file["amsrecord/starts"][:]
    assert len(unpack_starts(entries)) == len(entries)
    assert (entries[1:, 0] > entries[:-1, 0]).all()
    return [tuple(entry) for entry in entries[:, 1:6].tolist()]


@both
def test_each_start_is_logged(tmp_path, recorder):
    path = record_natively(tmp_path, Kind(), 20, 5, size=4)
    recorder(tmp_path, "gas").close()  # which is no start
    with recorder(tmp_path, "gas", restart_step=2, size=3) as rec:
        rec.append(*rows(10, 15), step=2)
        rec.append(*rows(0, 0), step=7)
        assert starts_in(path)[-1] == (3, 2, 2, -1, 0)
        rec.flush()
        assert starts_in(path)[-1] == (3, 2, 2, 7, 0)
    with recorder(tmp_path, "gas") as rec:
        rec.append(*rows(0, 0), step=9)
    recorder(tmp_path, "gas", restart_step=50).close()
    with recorder(tmp_path, "gas", restart_step=0) as rec:
        rec.append(*rows(0, 5), step=0)
    assert starts_in(path) == [
        (4, -1, 0, -1, 1),
        (3, 2, 2, 7, 1),
        (0, -1, 3, 9, 1),
        (0, 50, 3, -1, 1),
        (0, 0, 0, -1, 1),
    ]


@both
@pytest.mark.parametrize(("counts", "noted"), [([2], 0), ([2, 0], 0), ([2, 2], 1), ([0, 2], 1)])
def test_a_step_of_several_appends_is_noted(tmp_path, recorder, counts, noted):
    with recorder(tmp_path, "gas") as rec:
        for count in counts:
            rec.append(*rows(0, count), step=4)
        rec.flush()
        with h5py.File(rec.path) as file:
            assert unpack_starts(file["amsrecord/starts"][:])[0].repeats_steps == noted


@both
@pytest.mark.parametrize("count", [None, 0, 5])
def test_a_restart_without_a_file_is_logged_in_the_ranks_other_one(tmp_path, recorder, count):
    other = record_natively(tmp_path, Kind(), 20, 5)
    with recorder(tmp_path, "gas", restart_step=2, store_predicate=True) as rec:
        if count is not None:
            rec.append(*rows(0, count), [False] * count, step=2)
    assert_holds(other, 20)
    assert starts_in(other)[1:] == ([] if count else [(0, 2, 4, -1, 1)])
    assert starts_in(rec.path) == [(0, 2, 0, -1, 1)] if count else not rec.path.exists()


@both
@pytest.mark.parametrize("appends", [False, True])
@pytest.mark.parametrize(("step", "left"), [(0, 0), (2, 10)])
def test_a_restart_in_which_no_rank_has_a_file_still_counts(
    tmp_path, recorder, step, left, appends
):
    old = record(tmp_path, 20, per_step=5, rank=2, size=3)
    record(tmp_path, 7, per_step=7, rank=0, prefix="gas_2")  # another job's
    for rank in range(2):
        with recorder(tmp_path, "gas", rank=rank, size=2, restart_step=step) as rec:
            if appends:
                rec.append(*rows(0, 0), step=step)
    assert len(amsrecord.open(tmp_path)) == left + 7 and len(starts_in(old)) == 2
    assert amsrecord.check(tmp_path).ok
    record(tmp_path, 5, start=50, per_step=5, rank=1, size=2)
    assert amsrecord.repair(tmp_path, apply=True).ok and len(amsrecord.open(tmp_path)) == left + 12


@both
def test_such_a_restart_spares_a_job_of_unknown_size(tmp_path, recorder):
    before = (path := record(tmp_path, 20, per_step=5, rank=2)).read_bytes()
    recorder(tmp_path, "gas", rank=0, size=2, restart_step=0).close()
    assert path.read_bytes() == before


@both
def test_such_a_restart_that_fails_at_once_replaces_nothing(tmp_path, recorder):
    record(tmp_path, 20, per_step=5, rank=2, size=3)
    with (
        contextlib.suppress(Exception),
        recorder(tmp_path, "gas", rank=0, size=2, restart_step=0) as rec,
    ):
        rec.append(np.ones((3, 2)), np.ones((3, 1)), step=-5)
    assert len(amsrecord.open(tmp_path)) == 20


def test_a_damaged_start_is_refused(tmp_path):
    with h5py.File(record_natively(tmp_path, Kind(), 5), "r+") as file:
        file["amsrecord/starts"][0, 1] = 2
    with pytest.raises(NativeError, match="log of starts") as caught:
        NativeRecorder(tmp_path, "gas")
    assert caught.value.code == FOREIGN


LAUNCHERS = [
    ["", "RANK=1", "RANK=1 WORLD_SIZE=8", "RANK=0 WORLD_SIZE=1", "RANK=3 WORLD_SIZE=8"],
    ["", "TORCHELASTIC_RUN_ID=a"],
    ["", "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2"],
    ["", "PMI_RANK=1 PMI_SIZE=4", "PMIX_RANK=1", "PMI_RANK=0 PMI_SIZE=1", "PMI_RANK=x"],
    ["", "SLURM_PROCID=1", "SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=4", "PALS_RANKID=1"],
]


def test_the_size_is_found_as_in_python(tmp_path):
    wanted = []
    for settings in itertools.product(*LAUNCHERS):
        with pytest.MonkeyPatch.context() as patch:
            for setting in " ".join(settings).split():
                patch.setenv(*setting.split("="))
            path = record_natively(tmp_path, Kind(), 1, rank=1, fsync=False)
            wanted.append(ranks.rank_and_size(1, None, None)[1] or 0)
    assert [start[0] for start in starts_in(path)] == wanted and {*wanted} == {0, 2, 4, 8}
    with pytest.raises(NativeError, match="rank 2 is not below size = 2"):
        NativeRecorder(tmp_path, "gas", rank=2, size=2)
    assert os.listdir(tmp_path) == ["gas_1.h5"]

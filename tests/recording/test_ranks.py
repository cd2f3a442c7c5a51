import os
from types import SimpleNamespace

import pytest
from support import assert_holds, python, run

from amsrecord import Recorder


@pytest.mark.parametrize(
    ("environment", "rank"),
    [
        ({}, 0),
        ({"RANK": "3"}, 0),
        ({"RANK": "3", "WORLD_SIZE": "4", "OMPI_COMM_WORLD_RANK": "1"}, 3),
        ({"OMPI_COMM_WORLD_RANK": "1", "PMI_RANK": "2"}, 1),
        ({"PMI_RANK": "2", "SLURM_PROCID": "5", "SLURM_STEP_NUM_TASKS": "6"}, 2),
        ({"PMIX_RANK": "4"}, 4),
        ({"PALS_RANKID": "5"}, 5),
        ({"FLUX_TASK_RANK": "6"}, 6),
        ({"JSM_NAMESPACE_RANK": "7"}, 7),
        ({"SLURM_PROCID": "5"}, 0),
        ({"SLURM_PROCID": "5", "SLURM_STEP_NUM_TASKS": "6"}, 5),
    ],
)
def test_launcher_variables(tmp_path, monkeypatch, environment, rank):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    with Recorder(tmp_path, "gas") as rec:
        assert (rec.rank, rec.path.name) == (rank, f"gas_{rank}.h5")


def test_arguments_come_before_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("PMI_RANK", "two")
    comm = SimpleNamespace(Get_rank=lambda: 9)
    assert Recorder(tmp_path, "gas", comm=comm).rank == 9
    assert Recorder(tmp_path, "gas", rank=8).rank == 8
    with pytest.raises(ValueError, match="PMI_RANK='two'"):
        Recorder(tmp_path, "gas")
    with pytest.raises(ValueError, match="only one"):
        Recorder(tmp_path, "gas", rank=8, comm=comm)


@pytest.mark.parametrize("first_line", ["", "from mpi4py import MPI"])
def test_ranks_under_mpiexec_append_what_they_like(tmp_path, first_line):
    source = f"""
        {first_line}
        with amsrecord.Recorder(sys.argv[1], "gas") as rec:
            rec.append(*rows(0, 10 * rec.rank))
        assert ("mpi4py.MPI" in sys.modules) == {bool(first_line)}
    """
    run(python(source, tmp_path, ranks=3))
    assert sorted(os.listdir(tmp_path)) == ["gas_1.h5", "gas_2.h5"]
    assert_holds(tmp_path / "gas_2.h5", 20)


@pytest.mark.parametrize("comm", ["None", "MPI.COMM_WORLD"])
def test_the_wrong_mpiexec_is_refused(tmp_path, comm):
    source = f"""
        from mpi4py import MPI
        os.environ.update(OMPI_COMM_WORLD_RANK="0", OMPI_COMM_WORLD_SIZE="4")
        amsrecord.Recorder(sys.argv[1], "gas", comm={comm})
    """
    assert "COMM_WORLD has size 1" in run(python(source, tmp_path), check=False).stderr

"""Real jobs on two nodes of Slurm, each with its own client of GlusterFS."""

import os
import re
import shlex
from pathlib import Path

import compiled
import numpy as np
import pytest
from servers import wait_for
from support import BIN, ROOT, assert_holds, python
from writer import KINDS, judge

import amsrecord

HERE = Path(__file__).parent
# Each rank is another kind of writer, and logs its synced rows outside the file system under test.
JOB = f"""
    import time, compiled
    sys.path.insert(0, {str(HERE)!r})
    from writer import KINDS, simulate
    root, name, logs, library = sys.argv[1:]
    compiled.program = lambda *_, **__: library  # built already
    rank, turn = int(os.environ["SLURM_PROCID"]), int(os.environ.get("SLURM_RESTART_COUNT", 0))
    kind, log = [*KINDS][rank], open(f"{{logs}}/{{rank}}-{{turn}}", "w", buffering=1)

    def report(rec):
        print(rec.synced_rows, file=log)
        time.sleep(0.1)

    folder = os.path.join(root, os.environ["SLURMD_NODENAME"], name)
    simulate(folder, kind, 3000, report, **({{"rank": rank}} if kind[0] == "c" else {{}}))
"""


class Job:
    def __init__(self, slurm, cluster, name, *options):
        self.slurm, self.folder, self.logs = slurm, cluster / "b" / name, slurm.folder / name
        self.logs.mkdir()
        task = python(JOB, cluster.folder, name, self.logs, vars(compiled.library())["_name"])
        # Every requeue puts each rank on the other node.
        script = f"""#!/bin/sh
            order="a b"; [ $((SLURM_RESTART_COUNT % 2)) = 1 ] && order="b a"
            export SLURM_HOSTFILE={self.logs}/hosts
            for _ in $(seq {len(KINDS) // 2}); do printf '%s\\n' $order; done >$SLURM_HOSTFILE
            srun --distribution=arbitrary {shlex.join(task)}
        """
        shape = ["--nodes=2", f"--ntasks-per-node={len(KINDS) // 2}", f"--output={self.logs}/out"]
        self.id = slurm.command(
            "sbatch", "--parsable", *shape, *options, input=script
        ).stdout.strip()

    def synced(self, turn):
        """For each rank, what it reported after each step."""
        logs = (self.logs / f"{rank}-{turn}" for rank in range(len(KINDS)))
        return [[*map(int, log.read_text().split())] if log.exists() else [] for log in logs]

    def run(self, turn=0):
        def has_run():
            state = self.slurm.state(self.id)
            assert state in ("PENDING", "RUNNING"), (self.logs / "out").read_text()
            return min(map(len, self.synced(turn))) >= 30

        wait_for(has_run, "30 steps", 120)

    def wait(self, state):
        wait_for(lambda: self.slurm.state(self.id) == state, f"the state {state}", 150)

    def judge(self, counts, turn=0):
        for rank, (kind, synced) in enumerate(zip(KINDS, self.synced(turn))):
            judge(self.folder / f"gas_{rank}.h5", kind, synced[-1])
            counts.update({"files": 1, "synced rows": synced[-1]})


@pytest.mark.parametrize("end", ["CANCELLED", "TIMEOUT"])
def test_a_job_is_ended(slurm, glusterfs, end, counts):
    job = Job(slurm, glusterfs, end, "--time=10")
    job.run()
    if end == "CANCELLED":
        slurm.command("scancel", job.id)
    else:
        slurm.command("scontrol", "update", f"JobId={job.id}", "TimeLimit=1")
    job.wait(end)
    job.judge(counts)


def test_a_job_is_requeued_onto_nodes_that_wrote_before(slurm, glusterfs, counts):
    job = Job(slurm, glusterfs, "requeued")
    job.run()
    for turn in (1, 2):
        slurm.command("scontrol", "requeue", job.id)
        job.wait("PENDING")
        job.run(turn)
        for before, after in zip(job.synced(turn - 1), job.synced(turn)):
            assert after[0] >= before[-1]
            counts["resumes"] += 1
    slurm.command("scancel", job.id)
    job.wait("CANCELLED")
    job.judge(counts, turn=2)


def test_the_manuals_job_requeues_itself(slurm, glusterfs, counts):
    (folder := glusterfs / "a" / "manual").mkdir()
    page = (ROOT / "docs/cluster.md").read_text()
    for name, text in re.findall(r'^```\w+ title="(.*?)"\n(.*?)^```', page, re.S | re.M):
        slowed = text.replace("  # your solver's step", '; __import__("time").sleep(0.1)')
        (folder / name).write_text(slowed)
    before = set(Path("/dev/shm").glob("mpich_*"))
    options = [f"--chdir={folder}", f"--export=ALL,PATH={BIN}:{os.environ['PATH']}", "--nodes=1"]
    job = slurm.command("sbatch", "--parsable", "-wa", *options, folder / "job.sh").stdout.strip()
    wait_for((folder / "checkpoint.npz").exists, "a checkpoint", 120)
    slurm.command("scancel", "--batch", "--signal=USR1", job)
    wait_for(lambda: slurm.state(job) == "PENDING", "the job's return to the queue")
    for path in set(Path("/dev/shm").glob("mpich_*")) - before:  # as a cluster's epilog does
        path.unlink()
    wait_for(lambda: slurm.state(job) in ("COMPLETED", "FAILED"), "the second job's end", 60)
    assert slurm.state(job) == "COMPLETED", (folder / f"slurm-{job}.out").read_text()
    (run,) = amsrecord.info(folder / "run")["domains"][0]["runs"].values()
    assert [start["restart_step"] for start in run["starts"]] == [0, 50]
    energy = amsrecord.open(folder / "run").frames().read()["inputs"].reshape(200, 1000)
    np.testing.assert_allclose(energy / 1.01 ** np.arange(1, 201)[:, None], 1)
    counts["jobs"] += 1


def test_srun_without_pmi(slurm, tmp_path, counts):
    source = "from mpi4py import MPI; from support import record; record(sys.argv[1], 5)"
    task = ["--ntasks=2", "--nodes=1", *python(source, tmp_path)]
    assert "srun --mpi=pmi2" in slurm.command("srun", "--mpi=none", *task, check=False).stderr
    slurm.command("srun", "--mpi=pmi2", *task)
    for rank in range(2):
        assert_holds(tmp_path / f"gas_{rank}.h5", 5)
        counts["files"] += 1

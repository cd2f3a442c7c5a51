"""Record every timestep on every rank, with checkpoints: mpiexec -n 2 python mpi_timesteps.py

Stop it at any moment and run it again. It goes on from its checkpoint, and no step is doubled.
"""

import os
from pathlib import Path

import numpy as np
from mpi4py import MPI

import amsrecord

STEPS, CHECKPOINT_EVERY = 200, 50
comm = MPI.COMM_WORLD
marker = Path("run/checkpoint.txt")  # names the last checkpoint that all ranks finished


def state_file(step):
    return f"run/state_{comm.rank}_{step}.npy"


first = comm.bcast(int(marker.read_text()) if marker.exists() else 0)
mesh = (16, 16)
energy = np.load(state_file(first)) if first else np.full(mesh, 2.5 + comm.rank)
density = np.random.default_rng(comm.rank).uniform(0.5, 2, mesh)
units = {"density": "kg/m^3", "energy": "J/kg", "pressure": "Pa"}

with amsrecord.Recorder("run", "ideal_gas", comm=comm, units=units, restart_step=first) as rec:
    for step in range(first, STEPS):
        pressure = 0.4 * density * energy
        rec.append({"density": density, "energy": energy}, {"pressure": pressure}, step=step)
        mean_pressure = comm.allreduce(pressure.mean()) / comm.size
        energy = energy + 0.01 * (mean_pressure - pressure)

        if (step + 1) % CHECKPOINT_EVERY == 0:
            rec.flush()  # before the checkpoint, or a restart would skip uncommitted steps
            np.save(state_file(step + 1), energy)
            comm.barrier()
            if comm.rank == 0:
                marker.with_suffix(".new").write_text(str(step + 1))
                os.replace(marker.with_suffix(".new"), marker)
print(f"rank {rec.rank}: {rec.rows:,} rows in {rec.path}")

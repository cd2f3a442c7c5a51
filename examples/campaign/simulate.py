"""One job of a sweep: a spiral-forming reaction in py-pde, at one rate, from a random start.

seq 0 19 | xargs -P 2 -n 1 python examples/campaign/simulate.py campaign

In a Slurm job array, the job's number is $SLURM_ARRAY_TASK_ID.
"""

import argparse

import numpy as np
import pde

import amsrecord

SIZE, INTERVAL = 32, 0.5


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory")
    parser.add_argument("job", type=int)
    parser.add_argument("--steps", type=int, default=80)
    options = parser.parse_args()
    rng = np.random.default_rng(options.job)
    omega = rng.uniform(0.5, 1.5)

    # The lambda-omega system: each point oscillates at the rate omega, and diffusion couples them.
    growth = "(1 - u**2 - v**2)"
    turning = f"{omega} * (u**2 + v**2)"
    equation = pde.PDE(
        {
            "u": f"laplace(u) + {growth} * u + {turning} * v",
            "v": f"laplace(v) + {growth} * v - {turning} * u",
        }
    )
    grid = pde.UnitGrid([SIZE, SIZE], periodic=True)
    noise = [pde.ScalarField.random_normal(grid, std=4, rng=rng).smooth(2) for _ in "uv"]

    with amsrecord.Recorder(
        options.directory,
        "spirals",
        run=f"job{options.job}",
        attrs={"omega": omega},
        grid=(SIZE, SIZE),
        dtype="float32",
        restart_step=0,
    ) as rec:

        def record(state, time):
            fields = {"u": state[0].data, "v": state[1].data, "omega": omega}
            rec.append(fields, step=round(time / INTERVAL), extras={"time": float(time)})

        tracker = pde.CallbackTracker(record, INTERVAL)
        end = (options.steps - 1) * INTERVAL
        equation.solve(pde.FieldCollection(noise), end, dt=0.05, tracker=tracker, backend="numpy")
    print(f"{rec.path}: omega {omega:.2f}, {rec.rows} snapshots")


if __name__ == "__main__":
    main()

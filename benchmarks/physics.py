"""The data sets of the sampling benchmark: (steps, cells, inputs) and (steps, cells, outputs)."""

import tempfile
from pathlib import Path

import numpy as np

from amsrecord._demo import sod

CACHE = Path(tempfile.gettempdir()) / "amsrecord-bench-physics"


def ignition(mechanism, fuel, cells, steps, seconds, temperatures, seed):
    """Constant-volume cells. Inputs are temperature and mass fractions; outputs, their change."""
    path = CACHE / f"{mechanism}-{cells}-{steps}-{seed}.npy"
    if not path.exists():
        import cantera

        gas, rng = cantera.Solution(mechanism), np.random.default_rng(seed)
        states = np.empty((steps + 1, cells, 1 + gas.n_species))
        for cell in range(cells):
            gas.TP = rng.uniform(*temperatures), cantera.one_atm
            gas.set_equivalence_ratio(rng.uniform(0.5, 2), fuel, "O2:1, N2:3.76")
            reactor = cantera.IdealGasReactor(gas, clone=False)
            network = cantera.ReactorNet([reactor])
            for step in range(steps + 1):
                if step:
                    network.advance(step * seconds)
                states[step, cell] = reactor.T, *reactor.Y
        CACHE.mkdir(exist_ok=True)
        np.save(path, states)
    states = np.load(path)
    return states[:-1], np.diff(states, axis=0)


def hydrogen(test):
    return ignition("h2o2.yaml", "H2", 40 if test else 200, 1500, 1e-6, (950, 1400), int(test))


def methane(test):
    return ignition("gri30.yaml", "CH4", 15 if test else 100, 1500, 2e-6, (1400, 1800), int(test))


def shock_tube(test):
    """Even steps to train on; every tenth odd one to test."""
    tube = sod.ShockTube()
    calls = [tube.advance() for _ in range(sod.STEPS)]
    sides = (np.array([list(call[side].values()) for call in calls]) for side in (0, 1))
    return [
        side.transpose(0, 2, 1)[slice(1, None, 20) if test else slice(0, None, 2)] for side in sides
    ]


def featureless(test):
    """A smooth function of four uniform inputs: no state is rare."""
    x = np.random.default_rng(int(test)).random((20 if test else 300, 1000, 4))
    a, b, c, d = np.moveaxis(x, -1, 0)
    return x, np.stack([np.sin(3 * a) * b + c * c, np.exp(-a * d) + np.cos(4 * c) * b], -1)

"""The smallest useful recording: python smallest.py writes run/ideal_gas_0.h5."""

import numpy as np

import amsrecord

rng = np.random.default_rng(0)
with amsrecord.Recorder("run", "ideal_gas") as rec:
    for step in range(100):
        density, energy = rng.uniform(0.1, 3, (2, 1000))
        pressure = 0.4 * density * energy
        rec.append({"density": density, "energy": energy}, {"pressure": pressure}, step=step)
print(f"{rec.rows:,} rows in {rec.path}")

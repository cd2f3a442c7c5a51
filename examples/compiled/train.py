"""Learn the Riemann solver that shallow_water.f90 recorded. Usage: python train.py FOLDER"""

import sys

import torch

import amsrecord
from amsrecord.torch import Loader

torch.manual_seed(0)
train, held_out = amsrecord.open(sys.argv[1]).split(0.2, by="step")
stats = train.stats()
model = torch.nn.Sequential(torch.nn.Linear(4, 32), torch.nn.GELU(), torch.nn.Linear(32, 2))
optimizer = torch.optim.Adam(model.parameters(), 1e-2)
for batch in Loader(train, 256, shuffle=True, normalize=stats, dtype="float32"):
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(model(batch["inputs"]), batch["outputs"]).backward()
    optimizer.step()

rows = {name: torch.from_numpy(v).float() for name, v in stats.normalize(held_out.read()).items()}
error = (model(rows["inputs"]) - rows["outputs"]).square().mean().sqrt()
print(f"RMSE on held-out steps: {error:.3f} standard deviations")

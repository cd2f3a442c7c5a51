"""Train a surrogate on a recording of simulate.py, and judge it on held-out steps.

python train.py DIRECTORY MODEL
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from surrogate import Ensemble

import amsrecord
import amsrecord.torch


def fit(train, stats, epochs):
    torch.manual_seed(0)
    model = Ensemble(len(train.input_names))
    loader = amsrecord.torch.Loader(train, 256, shuffle=True, dtype="float32", normalize=stats)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, epochs * len(loader))
    for _ in range(epochs):
        for batch in loader:
            # Each member has its own error, or they would learn to cancel each other's.
            loss = (model(batch["inputs"]) - batch["outputs"]).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
    return model


def plot(truth, predicted, errors, data, path):
    figure = Figure(figsize=(8, 8), layout="constrained")
    for i, (axes, name) in enumerate(zip(figure.subplots(3, 3).flat, data.output_names)):
        axes.plot(truth[:, i], predicted[:, i], ".", markersize=2)
        axes.axline((0, 0), slope=1, color="black", linewidth=0.5)
        axes.set_title(f"{name} ({data.units[name]}), RMSE {errors[i]:.3f} std", size=9, pad=14)
        axes.ticklabel_format(scilimits=(-2, 3))
        axes.locator_params(nbins=4)
    figure.supxlabel("Cantera, on held-out steps")
    figure.supylabel("Surrogate")
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path)
    parser.add_argument("model", type=Path, help="directory for weights, statistics and plot")
    parser.add_argument("--epochs", type=int, default=60)
    args = parser.parse_args()

    data = amsrecord.open(args.directory).select(computed_by="physics")
    train, held_out = data.split(0.1, by="step")
    stats = train.stats()  # the held-out steps must not leak into the scaling
    model = fit(train, stats, args.epochs)

    truth = held_out.read(dtype="float32")
    scaled = stats.normalize(truth)
    with torch.no_grad():
        predicted = model(torch.from_numpy(scaled["inputs"])).mean(dim=0).numpy()
    errors = np.sqrt(np.mean((predicted - scaled["outputs"]) ** 2, axis=0))
    print(f"trained on {len(train):,} rows, held out {len(held_out):,}")
    print(f"held-out RMSE: {np.sqrt(np.mean(errors**2)):.4f} standard deviations")
    print(f"predicting the mean: {np.sqrt(np.mean(scaled['outputs'] ** 2)):.4f}")

    args.model.mkdir(parents=True, exist_ok=True)
    torch.save(model.state_dict(), args.model / "weights.pt")
    stats.save(args.model / "stats.h5")
    predicted = stats.denormalize({"outputs": predicted})["outputs"]
    plot(truth["outputs"], predicted, errors, data, args.model / "parity.png")


if __name__ == "__main__":
    main()

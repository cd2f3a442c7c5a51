"""Train a time stepper on a campaign, export it, and roll it out on the runs that it never saw.

python examples/campaign/train.py campaign stepper
"""

import argparse
from pathlib import Path

import torch
from matplotlib.figure import Figure
from torch import nn

import amsrecord
from amsrecord.torch import Denormalize, Loader, Normalize


class Stepper(nn.Module):
    """From (runs, channels, x, y) to the next snapshot, both in the simulation's units."""

    def __init__(self, stats):
        super().__init__()
        self.normalize, self.denormalize = Normalize(stats, "inputs"), Denormalize(stats, "inputs")
        periodic = {"padding": 1, "padding_mode": "circular"}
        self.net = nn.Sequential(
            *(nn.Conv2d(3, 24, 3, **periodic), nn.GELU()),
            *(nn.Conv2d(24, 24, 3, **periodic), nn.GELU()),
            *(nn.Conv2d(24, 24, 1), nn.GELU(), nn.Conv2d(24, 3, 1)),
        )
        self.register_buffer("evolves", torch.tensor([1.0, 1, 0])[:, None, None])  # omega stays

    def forward(self, state):
        normal = self.normalize(state)
        return self.denormalize(normal + self.evolves * self.net(normal))


def roll_out(model, state, steps):
    states = [state]
    for _ in range(steps):
        states.append(model(states[-1]))
    return torch.stack(states, 1)


def fit(train, epochs):
    torch.manual_seed(0)
    model = Stepper(train.stats())
    loader = Loader(train.windows(3), 8, shuffle=True)
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, epochs * len(loader))
    for _ in range(epochs):
        for batch in loader:
            truth = batch["inputs"]  # (windows, steps, channels, x, y)
            optimizer.zero_grad()
            nn.functional.mse_loss(roll_out(model, truth[:, 0], 2), truth).backward()
            optimizer.step()
            schedule.step()
    return model


def draw(truth, guess, title, path):
    steps = [(len(truth) - 1) * quarter // 4 for quarter in range(5)]
    figure = Figure(figsize=(10, 6), layout="constrained")
    panels = figure.subplots(3, len(steps), sharex=True, sharey=True)
    lines = {"py-pde": truth, "surrogate": guess, "difference": guess - truth}
    for line, (label, values) in zip(panels, lines.items()):
        for axes, step in zip(line, steps):
            image = axes.imshow(values[step], "RdBu_r", vmin=-1, vmax=1)
            axes.set(xticks=[], yticks=[], title=f"step {step}" if values is truth else "")
        line[0].set_ylabel(label)
    figure.colorbar(image, ax=panels, label="u", aspect=40)
    figure.suptitle(title)
    figure.savefig(path, dpi=80)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory")
    parser.add_argument("model", type=Path, help="directory for the exported model and the picture")
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--rollout", type=int, default=40, help="steps")
    options = parser.parse_args()

    train, held_out = amsrecord.open(options.directory).split(0.2, by="run")
    starts = held_out.select(steps=range(options.rollout + 1)).windows(options.rollout + 1)
    truth = torch.from_numpy(starts.read()["inputs"])  # one window for each run

    options.model.mkdir(parents=True, exist_ok=True)
    model = fit(train, options.epochs).eval()
    torch.export.save(
        torch.export.export(model, (truth[:, 0].clone(),)), options.model / "stepper.pt2"
    )
    deployed = torch.export.load(options.model / "stepper.pt2").module()  # it needs no amsrecord
    with torch.no_grad():
        guess = roll_out(deployed, truth[:, 0], options.rollout)

    wanted, found = (starts.unpack({"inputs": values}) for values in (truth, guess))
    unchanged = {name: values[:, :1] for name, values in wanted.items()}
    print(f"trained on {len(train.runs)} runs; rolled out on {', '.join(held_out.runs)}")
    for label, fields in (("the surrogate", found), ("no change", unchanged)):
        error = torch.stack([(fields[name] - wanted[name])[:, 1:] for name in "uv"])
        print(f"RMSE of {label}: {error.square().mean().sqrt():.3f}")
    run, attrs = next(iter(starts.runs.items()))
    title = f"The held-out run {run}, with omega = {attrs['omega']:.2f}"
    draw(wanted["u"][0], found["u"][0], title, options.model / "rollout.png")


if __name__ == "__main__":
    main()

"""A tiny ensemble that answers only where its members agree."""

import torch
from torch import nn

import amsrecord

MEMBERS, WIDTH = 3, 64

torch.set_num_threads(1)  # the ranks already fill the cores


class Ensemble(nn.Module):
    def __init__(self, columns):
        super().__init__()
        self.members = nn.ModuleList(
            nn.Sequential(
                nn.Linear(columns, WIDTH),
                nn.SiLU(),
                nn.Linear(WIDTH, WIDTH),
                nn.SiLU(),
                nn.Linear(WIDTH, columns),
            )
            for _ in range(MEMBERS)
        )

    def forward(self, inputs):
        return torch.stack([member(inputs) for member in self.members])


class Surrogate:
    def __init__(self, directory, tolerance):
        self.tolerance = tolerance
        self.stats = amsrecord.Stats.load(directory / "stats.h5")
        self.model = Ensemble(len(self.stats["inputs"].mean))
        self.model.load_state_dict(torch.load(directory / "weights.pt"))

    @torch.no_grad()
    def __call__(self, state):
        """Each cell's predicted change, and whether to trust it."""
        inputs = self.stats.normalize({"inputs": state})["inputs"]
        outputs = self.model(torch.from_numpy(inputs).float()).double().numpy()
        guesses = self.stats.denormalize({"outputs": outputs})["outputs"]
        change = guesses.mean(axis=0)
        # Relative to what the cell will hold, because traces of radicals decide when it
        # ignites. This also refuses a negative mass fraction.
        return change, (guesses.std(axis=0) < self.tolerance * (state + change)).all(axis=1)

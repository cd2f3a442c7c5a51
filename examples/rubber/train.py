"""Learn the stress of both materials from what simulate.py recorded.

python examples/rubber/train.py bar
"""

import argparse

import torch
from torch import nn

import amsrecord


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory")
    parser.add_argument("--epochs", type=int, default=30)
    options = parser.parse_args()
    torch.manual_seed(0)

    data = amsrecord.open(options.directory)
    train, held_out = data.split(0.2, by="step")
    stats = train.stats()
    # The extras come with each batch, neither normalised nor converted.
    common = {"dtype": "float32", "normalize": stats}
    loader = amsrecord.torch.Loader(train, 256, shuffle=True, **common)
    net = nn.Sequential(
        nn.Linear(11, 64), nn.SiLU(), nn.Linear(64, 64), nn.SiLU(), nn.Linear(64, 9)
    )

    def predict(batch):
        material = nn.functional.one_hot(batch["material"].long(), 2)
        return net(torch.cat([batch["inputs"], material], 1))

    optimizer = torch.optim.Adam(net.parameters())
    steps = options.epochs * len(loader)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=steps)
    for _ in range(options.epochs):
        for batch in loader:
            optimizer.zero_grad()
            nn.functional.mse_loss(predict(batch), batch["outputs"]).backward()
            optimizer.step()
            schedule.step()

    (batch,) = amsrecord.torch.Loader(held_out, len(held_out), **common)
    with torch.no_grad():
        guess = data.unpack(stats.denormalize({"outputs": predict(batch)}))["stress"]
    truth = torch.from_numpy(held_out.column("stress"))  # (rows, 3, 3), in MPa
    for number in (0, 1):
        own = batch["material"] == number
        error = (guess - truth)[own].norm() / truth[own].norm()
        print(f"material {number}: the stress of held-out steps is off by {error:.2%}")


if __name__ == "__main__":
    main()

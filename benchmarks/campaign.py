"""What `where` and `windows` cost, at two sizes."""

import pickle
import shutil
from functools import partial

import numpy as np
from harness import peak_mib, race, record_files, scratch, timed, verdict
from load import bytes_read

import amsrecord


def chosen(batch):
    return batch["inputs"][:, 0] < 0.5


def select(folder):
    return amsrecord.open(folder).select(where=chosen)


def where(folder):
    data = amsrecord.open(folder)
    seconds = race(
        {
            "where": partial(timed, select, folder),
            "pass": partial(timed, epoch, folder, 4096, None, False),
        },
        3,
    )
    print(f"  where: {seconds['where']:.2f} s; an unshuffled epoch: {seconds['pass']:.2f} s")
    before = bytes_read()
    selected = data.select(where=chosen)
    verdict("passes over the data", (bytes_read() - before) / (48 * len(data)), 1.01, at_most=True)
    bits = 8 * (len(pickle.dumps(selected)) - len(pickle.dumps(data))) / len(data)
    verdict("bits kept for each row", bits, 1.02, at_most=True, unit="")
    print(f"  memory: {peak_mib(select, folder):.0f} MiB")


def epoch(folder, batch_size, length, shuffle=True):
    """Returns the bytes delivered."""
    data = amsrecord.open(folder)
    loader = amsrecord.Loader(data.windows(length) if length else data, batch_size, shuffle=shuffle)
    return sum(values.nbytes for batch in loader for values in batch.values())


def windows(folder, batch_size):
    """The batches of both have the same bytes."""
    cases = {"plain": (folder, batch_size, None), "windows": (folder, batch_size // 4, 4)}
    seconds = race({name: partial(timed, epoch, *case) for name, case in cases.items()}, 5)
    speeds = {name: epoch(*case) / seconds[name] / 1e9 for name, case in cases.items()}
    for name, case in cases.items():
        print(f"  {name}: {speeds[name]:.2f} GB/s in {peak_mib(epoch, *case):.0f} MiB")
    verdict("windows(4) over the plain epoch", speeds["windows"] / speeds["plain"], 0.8)


def record_snapshots(folder, steps, size):
    snapshot = np.random.default_rng(0).random((1, 4, size, size), "f4")
    for run in range(8):
        with amsrecord.Recorder(folder, "bench", run=f"job{run}", grid=(size, size)) as rec:
            for step in range(steps):
                rec.append(snapshot, step=step)
    return folder


def main():
    with scratch(2) as root:
        for scale in (1, 10):
            print(f"8 files of {250_000 * scale:,} rows and 12 columns, in steps of 10,000")
            folder = record_files(root / "data", 8, 250_000 * scale, "float32")
            where(folder)
            windows(folder, 4096)
            shutil.rmtree(folder)
            for size, steps in ((32, 1000), (128, 64)):
                print(f"8 runs of {steps * scale:,} snapshots of 4 x {size} x {size}")
                windows(record_snapshots(folder, steps * scale, size), 32)
                shutil.rmtree(folder)


if __name__ == "__main__":
    main()

"""Shuffled batches, beside the usual ways of getting them."""

import os
import time
from pathlib import Path
from unittest import mock

import h5py
import numpy as np
from harness import peak_mib, race, record_files, scratch, timed, verdict
from read import FILES, ROWS, SIDES, h5py_rows

import amsrecord
from amsrecord._train.ahead import ReadAhead

BATCH = 4096


def epoch(folder, step=None, **options):
    for batch in amsrecord.Loader(amsrecord.open(folder), BATCH, shuffle=True, **options):
        if step:
            step(batch)


def load_file(path):
    with h5py.File(path, "r") as file:
        return [np.stack([file[name][:] for name in names], 1) for names in SIDES.values()]


def permute_and_take(arrays, rng):
    order = rng.permutation(len(arrays[0]))
    for start in range(0, len(order), BATCH):
        [array.take(order[start : start + BATCH], 0) for array in arrays]


def speed(folder):
    paths, rng = sorted(folder.iterdir()), np.random.default_rng(0)
    in_ram = [np.concatenate(parts) for parts in zip(*map(load_file, paths))]
    indices = rng.integers(0, FILES * ROWS, BATCH)
    seconds = race(
        {
            "amsrecord": lambda: timed(epoch, folder),
            "h5py row by row": lambda: timed(h5py_rows, paths, indices) * FILES * ROWS / BATCH,
            "Caffe's way": lambda: timed(
                lambda: [permute_and_take(load_file(p), rng) for p in paths]
            ),
            "all in RAM": lambda: timed(permute_and_take, in_ram, rng),
        }
    )
    print(
        "Million rows/s: "
        + ", ".join(f"{k} {FILES * ROWS / v / 1e6:.3f}" for k, v in seconds.items())
    )
    for name, target in [("h5py row by row", 500), ("Caffe's way", 1.2), ("all in RAM", 1.2)]:
        verdict(f"over {name}", seconds[name] / seconds["amsrecord"], target)


def evict(folder):
    for path in folder.iterdir():
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def other_conditions(folder):
    def cold():
        evict(folder)
        return timed(epoch, folder)

    print(f"cold cache: {FILES * ROWS / cold() / 1e6:.2f} million rows/s")

    def wait_for_device(batch):
        time.sleep(0.0005)

    def unthreaded():
        with mock.patch.object(ReadAhead, "_start"):
            return timed(epoch, folder, wait_for_device)

    seconds = race(
        {"with": lambda: timed(epoch, folder, wait_for_device), "without": unthreaded}, 3
    )
    print(f"With 0.5 ms steps: {seconds['with']:.2f} s, {seconds['without']:.2f} s unthreaded")


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


def sharded_reads(folder):
    data = amsrecord.open(folder)
    for size in (2, 6, 64):
        before = bytes_read()
        for rank in range(size):
            for _ in amsrecord.Loader(data, BATCH // size, shuffle=True, shard=(rank, size)):
                pass
        ratio = (bytes_read() - before) / (len(data) * 48)
        verdict(f"{size} ranks read, of the data", ratio, 2, at_most=True)


def quality(folder):
    for rank in range(64):
        with amsrecord.Recorder(folder, "bench", rank=rank) as rec:
            place = np.arange(100_000, dtype="f4") + rank * 100_000
            rec.append([place] * 8, [place] * 4)
    fewest, worst = 64, 0
    for seed in range(5):
        loader = amsrecord.Loader(amsrecord.open(folder), 1024, shuffle=True, seed=seed)
        places = [batch["inputs"][:, 0].copy() for batch in loader]
        fewest = min(fewest, *(len(np.unique(batch // 100_000)) for batch in places))
        worst = max(worst, abs(np.corrcoef(np.concatenate(places), np.arange(6_400_000))[0, 1]))
    print("64 files of 100,000 rows, worst of 5 seeds")
    verdict("files in a batch of 1,024", fewest, 56, unit="")
    verdict(
        "correlation of the two places, in thousandths", 1000 * worst, 50, at_most=True, unit=""
    )


def main():
    with scratch(2) as root:
        folder = record_files(root / "plain", FILES, ROWS, "float32")
        speed(folder)
        other_conditions(folder)
        sharded_reads(folder)
        verdict("memory", peak_mib(epoch, folder), 178, at_most=True, unit=" MiB")
        quality(root / "quality")
    with scratch(4) as root:
        large = record_files(root, FILES, 10 * ROWS, "float32")
        verdict(
            "memory at 10 times the size", peak_mib(epoch, large), 178, at_most=True, unit=" MiB"
        )


if __name__ == "__main__":
    main()

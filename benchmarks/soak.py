"""Kill a recording process again and again, and judge the file with plain h5py each time.

Usage: python benchmarks/soak.py [KILLS]
"""

import mmap
import os
import random
import signal
import sys
import time

import h5py
import numpy as np
from harness import scratch

import amsrecord

BATCH = 53
KILLS_A_FILE = 20


def values(start, stop, width):
    return np.arange(start, stop)[:, None] + np.arange(width) / 64


def record_until_killed(folder, width, committed):
    rec = amsrecord.Recorder(folder, "soak", flush_interval=0, chunk_rows=32)
    for _ in range(100_000):
        block = values(rec.rows, rec.rows + BATCH, width)
        rec.append(block[:, 1:], block[:, 0], step=rec.rows // BATCH)
        committed[0] = rec.committed_rows


def judge(path, width, committed):
    """Returns whether the last commit was torn."""
    if not path.exists():
        assert committed == 0
        return False
    with h5py.File(path, "r") as file:
        columns = [file["output_0"][:], *(file[f"input_{i}"][:] for i in range(width - 1))]
        index = file["amsrecord/steps"][:]
    lengths = {len(column) for column in columns}
    assert committed <= min(lengths) and all(length % BATCH == 0 for length in lengths)
    for column, expected in zip(columns, values(0, max(lengths), width).T):
        assert np.array_equal(column, expected[: len(column)])
    starts = np.arange(0, min(lengths), BATCH)
    assert np.array_equal(index[: len(starts)], np.c_[starts // BATCH, starts, starts + BATCH])
    return len(lengths) > 1


def main(kills):
    rng = random.Random(0)
    committed = np.frombuffer(mmap.mmap(-1, 8), np.int64)  # shared with the children
    for width in (12, 40):
        torn = rows = 0
        for _ in range(kills // 2 // KILLS_A_FILE):
            committed[0] = 0
            with scratch(1) as folder:
                for _ in range(KILLS_A_FILE):
                    before = committed[0]
                    if (child := os.fork()) == 0:
                        try:
                            record_until_killed(folder, width, committed)
                        finally:
                            os._exit(1)
                    if rng.random() < 0.8:  # the other kills strike while it opens or creates
                        deadline = time.monotonic() + 10
                        while committed[0] == before and time.monotonic() < deadline:
                            time.sleep(0.001)
                    time.sleep(rng.uniform(0, 0.03))
                    os.kill(child, signal.SIGKILL)
                    assert os.waitpid(child, 0)[1] == signal.SIGKILL, "the writer failed"
                    torn += judge(folder / "soak_0.h5", width, committed[0])
            rows += committed[0]
        print(f"{width} columns: {kills // 2} kills, {rows:,} rows, none lost, {torn} torn commits")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)

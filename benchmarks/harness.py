"""Timing and memory measurement that all benchmarks share."""

import contextlib
import multiprocessing
import os
import random
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import amsrecord

DOCS = Path(__file__).parent.parent / "docs"


@contextlib.contextmanager
def scratch(gibibytes):
    """A temporary directory under $TMPDIR, if there is room."""
    with tempfile.TemporaryDirectory(prefix="amsrecord-bench-") as name:
        if shutil.disk_usage(name).free < 2 * gibibytes * 2**30:
            raise SystemExit(f"{name} needs {2 * gibibytes} GiB free: set TMPDIR")
        yield Path(name)


def timed(function, *arguments):
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


def race(contenders, rounds=5):
    """The median of what each contender returns. They take turns, after a warm-up round."""
    results = {name: [] for name in contenders}
    order = list(contenders)
    for turn in range(rounds + 1):
        random.Random(turn).shuffle(order)
        for name in order:
            results[name].append(contenders[name]())
    return {name: statistics.median(values[1:]) for name, values in results.items()}


def verdict(what, value, target, *, at_most=False, unit="x"):
    met = value <= target if at_most else value >= target
    goal = f"{'at most' if at_most else 'at least'} {target}{unit}"
    print(f"  {what}: {value:,.2f}{unit} (target {goal}) {'met' if met else 'MISSED'}", flush=True)


def _status(key):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(key)) / 1024


def _measure(function, arguments):
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _status("VmRSS")
    function(*arguments)
    return _status("VmHWM") - before


def peak_mib(function, *arguments):
    """Peak resident memory above the imports, in a fresh process. Linux only."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_measure, (function, arguments))


def record_files(directory, files, rows, dtype="float64", **options):
    """`files` ranks of `rows` random rows each, in 8 + 4 columns and steps of 10,000 rows."""
    rng = np.random.default_rng(0)
    for rank in range(files):
        with amsrecord.Recorder(directory, "bench", rank=rank, **options) as rec:
            for step, start in enumerate(range(0, rows, 10_000)):
                block = rng.random((12, min(10_000, rows - start)), dtype)
                rec.append(list(block[:8]), list(block[8:]), step=step)
    os.sync()
    return directory

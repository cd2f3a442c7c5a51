"""Timing and memory measurement that all benchmarks share."""

import contextlib
import multiprocessing
import os
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from unittest import mock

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


def race(contenders, rounds=5, *, warm_up=True):
    """The median of what each contender returns. They take turns, after a warm-up round."""
    results = {name: [] for name in contenders}
    order = list(contenders)
    for turn in range(rounds + warm_up):
        random.Random(turn).shuffle(order)
        for name in order:
            results[name].append(contenders[name]())
    return {name: statistics.median(values[warm_up:]) for name, values in results.items()}


def verdict(what, value, target, *, at_most=False, unit="x"):
    met = value <= target if at_most else value >= target
    goal = f"{'at most' if at_most else 'at least'} {target}{unit}"
    print(f"  {what}: {value:,.2f}{unit} (target {goal}) {'met' if met else 'MISSED'}", flush=True)


def _status(key):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(key)) / 1024


def peak_here(function, *arguments):
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _status("VmRSS")
    function(*arguments)
    return _status("VmHWM") - before


def peak_mib(function, *arguments):
    """Peak resident memory above the imports, in a fresh process. Linux only."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(peak_here, (function, *arguments))


def on_slow_disk(root, function, *arguments, microseconds=2000):
    """Call it in a fresh process, in which each file call under `root` takes that much longer."""
    library = root / "slowfs.so"
    if not library.exists():
        source = Path(__file__).with_name("slowfs.c")
        flags = ["-O2", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"]
        subprocess.run(["cc", *flags, "-o", library, source, "-ldl"], check=True)
    settings = {"LD_PRELOAD": library, "SLOWFS_DIR": root, "SLOWFS_MICROSECONDS": microseconds}
    with (
        mock.patch.dict(os.environ, {key: str(value) for key, value in settings.items()}),
        multiprocessing.get_context("spawn").Pool(1) as pool,
    ):
        return pool.apply(function, arguments)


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

"""How long the simulation waits for its appends, on a local disk and on a simulated slow one."""

import shutil
import statistics
import time
from functools import partial

import numpy as np
from harness import on_slow_disk, peak_here, race, scratch, timed, verdict
from write import make_columns, open_adios

import amsrecord

STEP_SECONDS, STEPS = 0.01, 500


def in_numpy(work=np.ones(2**16)):  # noqa: B008
    """A step that lets go of the GIL, as compiled kernels do."""
    end = time.perf_counter() + STEP_SECONDS
    while time.perf_counter() < end:
        np.sqrt(work, out=work)


def in_python():
    end = time.perf_counter() + STEP_SECONDS
    while time.perf_counter() < end:
        pass


def open_ours(folder, columns, **options):
    rec, cut = amsrecord.Recorder(folder, "bench", fsync=False, **options), len(columns) * 2 // 3
    return partial(rec.append, columns[:cut], columns[cut:]), rec.close


WRITERS = {
    "background": partial(open_ours, background=True),
    "foreground": open_ours,
    "ADIOS2": open_adios,
    "ADIOS2, asynchronous": partial(open_adios, asynchronous=True),
}


def simulate(folder, name, width, rows, steps, work=in_numpy):
    """The seconds in each append, and in the whole loop."""
    folder.mkdir()
    append, close = WRITERS[name](folder, make_columns(width, rows))
    waits, started = [], time.perf_counter()
    for _ in range(steps):
        work()
        waits.append(timed(append))
    total = time.perf_counter() - started
    close()
    shutil.rmtree(folder)
    return waits, total


def share(root, *case):
    waits, total = on_slow_disk(root, simulate, root / "run", *case)
    return 100 * sum(waits) / total


def slow_disk(root):
    print(f"Percent of {STEPS} steps of 10 ms inside append, at 2 ms for each file call")
    for width, rows in [(12, 100), (12, 1000), (100, 100), (100, 1000)]:
        shares = race(
            {name: partial(share, root, name, width, rows, STEPS) for name in WRITERS},
            1,
            warm_up=False,
        )
        print(
            f"{rows:,} rows of {width} columns: "
            + ", ".join(f"{k} {v:.1f}" for k, v in shares.items())
        )
        verdict("in the background", shares["background"], 5, at_most=True, unit="%")
    for width, rows in [(12, 100), (100, 100), (100, 1000)]:
        held = share(root, "background", width, rows, STEPS, in_python)
        print(f"{rows:,} rows of {width} columns, in steps that hold the GIL: {held:.1f}")


def large_appends(root):
    def copy():
        columns, target, waits = make_columns(12, 100_000), np.ones((2, 12, 100_000)), []
        for step in range(40):
            in_numpy()
            waits.append(timed(lambda to=target[step % 2]: [*map(np.copyto, to, columns)]))
        return statistics.median(waits)

    def wait(name):
        return statistics.median(simulate(root / "run", name, 12, 100_000, 40)[0])

    times = race({"a copy": copy, **{name: partial(wait, name) for name in WRITERS}})
    print("ms for 100,000 rows: " + ", ".join(f"{k} {v * 1e3:.2f}" for k, v in times.items()))
    verdict("the wait over a copy", times["background"] / times["a copy"], 1.3, at_most=True)


def flood(folder, rows, options):
    append, close = open_ours(folder, make_columns(12, rows), background=True, **options)
    for _ in range(4_000_000 // rows):
        append()
    close()
    shutil.rmtree(folder)


def memory(root):
    print("Memory when appends outrun the slow disk")
    for rows in (1000, 500_000):
        for options in ({}, {"compression": "gzip", "keep_bits": 30}):
            size = rows * 96 / 2**20
            peak = on_slow_disk(root, peak_here, flood, root / "run", rows, options) - size
            what = f"appends of {size:.1f} MiB {options or ''}"
            verdict(what, peak, round(64 + 2 * size), at_most=True, unit=" MiB")


def main():
    with scratch(1) as root:
        large_appends(root)
        slow_disk(root)
        memory(root)


if __name__ == "__main__":
    main()

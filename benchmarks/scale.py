"""Reading at the size of a real job: wide rows, many files, a slow disk, and a live writer."""

import collections
import ctypes
import os
import subprocess
import sys
import time

import numpy as np
from harness import on_slow_disk, peak_mib, race, record_files, scratch, timed, verdict

import amsrecord

BYTES, FILES, BATCH = 2**28, 8, 4096
WIDTHS = (130, 400, 1000, 4096)

WRITER = """
import sys, time, numpy as np, amsrecord
with amsrecord.Recorder(sys.argv[1], "bench", rank=0, flush_interval=0) as rec:
    for step in range(rec.last_step + 1, 10**9):
        rec.append(np.ones((10, 8)), np.ones((10, 4)), step=step)
        time.sleep(0.001)
"""


def record_wide(folder, columns, size, files=FILES):
    block = np.random.default_rng(0).random((columns, 2**22 // columns), "float32")
    for rank in range(files):
        with amsrecord.Recorder(folder, "bench", rank=rank) as rec:
            while (left := size // files // 4 // columns - rec.rows) > 0:
                rec.append(list(block[columns // 3 :, :left]), list(block[: columns // 3, :left]))
    os.sync()
    return folder


def epoch(data, **options):
    collections.deque(amsrecord.Loader(data, BATCH, shuffle=True, **options), 0)


def open_and_epoch(folder, buffer_bytes=2**26):
    epoch(amsrecord.open(folder), buffer_bytes=buffer_bytes)


def wide_rows(size, rounds):
    print(f"A shuffled epoch of {size / 1e6:,.0f} MB, with its opening")
    for columns in WIDTHS:
        with scratch(3 * size / 2**30) as root:
            narrow, wide = (record_wide(root / str(n), n, size) for n in (12, columns))
            opened = {folder: amsrecord.open(folder) for folder in (narrow, wide)}
            amsrecord.convert(opened[wide], converted := root / "tensors.h5", layout="tensors")
            contenders = {
                "converted": lambda f=converted: timed(open_and_epoch, f),
                "12": lambda f=narrow: timed(open_and_epoch, f),
                "wide": lambda f=wide: timed(open_and_epoch, f),
                "12 again": lambda data=opened[narrow]: timed(epoch, data),
                "wide again": lambda data=opened[wide]: timed(epoch, data),
            }
            if size == BYTES:
                contenders["12 small"] = lambda f=narrow: timed(open_and_epoch, f, 2**20)
                contenders["wide small"] = lambda f=wide: timed(open_and_epoch, f, 2**20)
            seconds = race(contenders, rounds)
            print(f" {columns:,} columns: {seconds['wide']:.2f} s, and 12: {seconds['12']:.2f} s")
            verdict("against 12", seconds["wide"] / seconds["12"], 4, at_most=True)
            verdict("a later epoch", seconds["wide again"] / seconds["12 again"], 4, at_most=True)
            print(f"  converted to tensors: {seconds['converted'] / seconds['12']:.2f}x")
            for key in ("12", "wide") if size == BYTES else ():
                ratio = seconds[f"{key} small"] / seconds[key]
                verdict(f"{key}, a 1 MiB buffer against the default", ratio, 5, at_most=True)
            memory = peak_mib(open_and_epoch, wide) - BATCH * columns * 4 / 2**20
            verdict("memory beside the batch", memory, 178, at_most=True, unit=" MiB")


def converting(root):
    def convert(folder):
        return timed(lambda: amsrecord.convert(amsrecord.open(folder), out, overwrite=True))

    out, folders = root / "out.h5", {n: record_wide(root / str(n), n, BYTES) for n in (16, 2000)}
    seconds = race({n: lambda folder=folder: convert(folder) for n, folder in folders.items()}, 3)
    print(f"convert: {seconds[16]:.2f} s at 16 columns, {seconds[2000]:.2f} s at 2,000")
    verdict("2,000 against 16", seconds[2000] / seconds[16], 5, at_most=True)


def calls_a_file(folder):
    calls = ctypes.c_long.in_dll(ctypes.CDLL(None), "slowfs_calls")
    data = amsrecord.open(folder)
    opening = calls.value
    data.refresh()
    return opening / len(data.files), (calls.value - opening) / len(data.files)


def campaign(folder):
    started = time.perf_counter()
    data = amsrecord.open(folder)
    return {
        "open": time.perf_counter() - started,
        "refresh": timed(data.refresh),
        "first epoch": timed(epoch, data),
        "second epoch": timed(epoch, data),
        "stats": timed(data.stats),
        "info": timed(amsrecord.info, folder),
        "check": timed(amsrecord.check, folder),
    }


def open_only(folder):
    return timed(amsrecord.open, folder)


def one_epoch(folder):
    return timed(open_and_epoch, folder)


def slow_disk(root):
    folder = record_files(root / "thousand", 1000, 100, chunk_rows=1024)
    opening, refreshing = on_slow_disk(root, calls_a_file, folder, microseconds=0)
    print("At 2 ms a call")
    verdict("calls to open a file", opening, 10, at_most=True, unit="")
    verdict("calls to refresh an unchanged one", refreshing, 2, at_most=True, unit="")
    verdict(
        "opening 1,000 files", on_slow_disk(root, open_only, folder), 5, at_most=True, unit=" s"
    )
    folder = record_files(root / "epoch", FILES, 500_000, "float32")
    verdict("an epoch of 192 MB", on_slow_disk(root, one_epoch, folder), 5, at_most=True, unit=" s")


def ten_thousand(root):
    folder = root / "run"
    print(f"10,000 files of 1,000 rows, recorded in {timed(make_many, folder):.0f} s")
    for name, delay in (("local", 0), ("at 2 ms a call", 2000)):
        seconds = on_slow_disk(root, campaign, folder, microseconds=delay)
        print(f"  {name}: " + ", ".join(f"{key} {value:.2f} s" for key, value in seconds.items()))
    print(f"  open takes {peak_mib(open_only, folder):.0f} MiB", flush=True)
    print(f"  with an epoch, {peak_mib(open_and_epoch, folder):.0f} MiB")


def make_many(folder):
    record_files(folder, 10_000, 1000, "float32", chunk_rows=1024)


def beside_a_writer(root):
    def reads(data):
        return timed(lambda: [data[at : at + 100] for at in range(0, 20_000, 100)]) / 200

    def follow(data):
        time.sleep(0.01)
        started = time.perf_counter()
        data[0] = data[0].refresh()
        data[0][-10:]
        return time.perf_counter() - started

    quiet = amsrecord.open(record_files(root / "quiet", 1, 100_000))
    folders = [record_files(root / str(rows), 1, rows) for rows in (10**5, 10**7)]
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, folder]) for folder in folders]
    try:
        time.sleep(3)
        short, long = ([amsrecord.open(f).select(steps=slice(1, None))] for f in folders)
        live = amsrecord.open(folders[0])
        seconds = race({"quiet": lambda: reads(quiet), "live": lambda: reads(live)}, 15)
        seconds |= race({"short": lambda: follow(short), "long": lambda: follow(long)}, 99)
    finally:
        for writer in writers:
            writer.kill()
            writer.wait()
    print("Beside a writer: " + ", ".join(f"{k} {v * 1e3:.2f} ms" for k, v in seconds.items()))
    verdict("a live read against a quiet one", seconds["live"] / seconds["quiet"], 2, at_most=True)
    ratio = seconds["long"] / seconds["short"]
    verdict("refresh and the newest rows, at 100 times the length", ratio, 1.5, at_most=True)


def main(wanted):
    for part in (beside_a_writer, slow_disk, converting, ten_thousand):
        if not wanted or part.__name__ in wanted:
            with scratch(2) as root:
                part(root)
    for name, size, rounds in (("wide_rows", BYTES, 3), ("ten_times", 10 * BYTES, 1)):
        if not wanted or name in wanted:
            wide_rows(size, rounds)


if __name__ == "__main__":
    main(sys.argv[1:])

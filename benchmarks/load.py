"""Shuffled batches, beside the usual ways of getting them."""

import os
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from unittest import mock

import h5py
import lance
import numpy as np
import pyarrow
import tensorstore
from harness import peak_mib, race, record_files, scratch, timed, verdict
from isal.isal_zlib import crc32
from read import FILES, ROWS, SIDES, h5py_rows

import amsrecord
from amsrecord._base import loops
from amsrecord._fetch.reader import copy_rows
from amsrecord._io import gather
from amsrecord._train import feeds
from amsrecord._train.feeds import ReadAhead

BATCH = 4096
BLOCK, BLOCKS = 32_000, 44  # rows that a peer reads at a time, and how many of those fill a buffer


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


def block_shuffle(read_blocks, rng):
    """As our Loader: random blocks fill a buffer of 64 MiB, whose rows are then permuted."""
    starts = rng.permutation(np.arange(0, FILES * ROWS, BLOCK)).tolist()
    for at in range(0, len(starts), BLOCKS):
        permute_and_take([read_blocks(sorted(starts[at : at + BLOCKS]))], rng)


def peers(root, table, rng):
    """Each holds the rows whole and uncompressed, in its own format, as is best for it."""
    np.save(root / "rows.npy", table)
    spec = {"driver": "zarr3", "kvstore": {"driver": "file", "path": str(root / "zarr")}}
    layout = tensorstore.ChunkLayout(chunk_shape=(BLOCK, table.shape[1]))
    stored = tensorstore.open(
        spec, create=True, dtype=table.dtype, shape=table.shape, chunk_layout=layout
    )
    stored.result().write(table).result()
    rows = pyarrow.FixedSizeListArray.from_arrays(table.reshape(-1), table.shape[1])
    lance.write_dataset(pyarrow.table({"rows": rows}), root / "lance", max_rows_per_file=len(table))
    os.sync()

    def by_tensorstore():
        store = tensorstore.open(spec).result()

        def read(starts):
            reads = [store[start : start + BLOCK].read() for start in starts]
            return np.concatenate([future.result() for future in reads])

        block_shuffle(read, rng)

    def by_lance():
        dataset = lance.dataset(root / "lance")

        def block(start):
            chunks = dataset.to_table(offset=start, limit=BLOCK)["rows"].chunks
            return [chunk.flatten().to_numpy().reshape(len(chunk), -1) for chunk in chunks]

        with ThreadPoolExecutor(2) as pool:
            block_shuffle(lambda s: np.concatenate([*chain(*pool.map(block, s))]), rng)

    def by_map():
        mapped = np.load(root / "rows.npy", mmap_mode="r")
        block_shuffle(lambda s: np.concatenate([mapped[at : at + BLOCK] for at in s]), rng)

    return {
        "TensorStore": lambda: timed(by_tensorstore),
        "Lance": lambda: timed(by_lance),
        "a memory map, by blocks": lambda: timed(by_map),
        "a memory map, by rows": lambda: timed(
            lambda: permute_and_take([np.asarray(np.load(root / "rows.npy", mmap_mode="r"))], rng)
        ),
    }


def bare_loop(paths, rng):
    """What no reader of checksummed columns can avoid, on two threads and with no metadata.

    It reads as many bytes as an epoch, in pieces of a block's size, from anywhere in the files.
    """
    streams, block, lanes = 64, 5440, BATCH // 64
    order, fds = rng.permutation(pool := 4 * block), [os.open(path, os.O_RDONLY) for path in paths]
    sides = [np.empty((streams, pool, len(names)), "f4") for names in SIDES.values()]

    def fill(stream):
        for rows in (side[stream] for side in sides):
            pieces = rows.reshape(-1, block)
            addresses = np.random.randint(0, 40 * ROWS, len(pieces)).tolist()
            for piece, address in zip(pieces, addresses):
                os.preadv(fds[stream % FILES], [piece], address)
            crc32(pieces)
            copy_rows(pieces.reshape(-1, pool).T, np.empty_like(rows)).take(order, 0, rows, "clip")

    with ThreadPoolExecutor(2) as threads:
        for first in range(0, FILES * ROWS, streams * pool):
            count = min(streams, -(-(FILES * ROWS - first) // pool))
            list(threads.map(fill, range(count)))
            for start in range(0, pool, lanes):
                [side[:count, start : start + lanes].copy() for side in sides]
    list(map(os.close, fds))


def speed(folder):
    paths, rng = sorted(folder.iterdir()), np.random.default_rng(0)
    in_ram = [np.concatenate(parts) for parts in zip(*map(load_file, paths))]
    indices = rng.integers(0, FILES * ROWS, BATCH)
    loader = amsrecord.Loader(amsrecord.open(folder), BATCH, shuffle=True)

    def uncompiled():
        with mock.patch.object(loops, "_library", None):
            return timed(epoch, folder)

    seconds = race(
        {
            "amsrecord": lambda: timed(epoch, folder),
            "a later epoch": lambda: timed(deque, loader, 0),
            "built without a compiler": uncompiled,
            "the bare loop": lambda: timed(bare_loop, paths, rng),
            "h5py row by row": lambda: timed(h5py_rows, paths, indices) * FILES * ROWS / BATCH,
            "Caffe's way": lambda: timed(
                lambda: [permute_and_take(load_file(p), rng) for p in paths]
            ),
            "all in RAM": lambda: timed(permute_and_take, in_ram, rng),
            **peers(folder.parent, np.hstack(in_ram), rng),
        }
    )
    print(
        "Million rows/s: "
        + ", ".join(f"{k} {FILES * ROWS / v / 1e6:.3f}" for k, v in seconds.items())
    )
    targets = {"h5py row by row": 500, "a memory map, by blocks": 1.5, "TensorStore": 1.3}
    for name, target in targets.items():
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
        with mock.patch.object(feeds, "ReadAhead", lambda _: ReadAhead(0)):  # so it never pays
            return timed(epoch, folder, wait_for_device)

    seconds = race(
        {"with": lambda: timed(epoch, folder, wait_for_device), "without": unthreaded}, 3
    )
    print(f"With 0.5 ms steps: {seconds['with']:.2f} s, {seconds['without']:.2f} s unthreaded")


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


@mock.patch.object(gather, "_gathered_copy", lambda: None)  # the kernel counts no mapped bytes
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

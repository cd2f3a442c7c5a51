"""gzip beside h5py's, and what `keep_bits` does to the bytes and to a trained model.

Usage: python benchmarks/compress.py [speed]
"""

import os
import shutil
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import h5py
import numpy as np
import physics
import pyarrow.parquet
import tensorstore
from harness import peak_mib, race, record_files, scratch, timed, verdict
from isal.isal_zlib import crc32, decompress
from load import BATCH, epoch, permute_and_take
from sample import mlp, scorer, trees

import amsrecord
from amsrecord._fetch.reader import copy_rows
from amsrecord._hdf5.codec import join_planes

APPEND_ROWS = 10_000
MODELS = {"trees": trees, "MLP": mlp}


def ours(folder, columns):
    with amsrecord.Recorder(folder, "bench", fsync=False, compression="gzip") as rec:
        for start in range(0, columns.shape[1], APPEND_ROWS):
            block = list(columns[:, start : start + APPEND_ROWS])
            rec.append(block[: len(block) // 2], block[len(block) // 2 :])


def with_h5py(folder, columns):
    """Its chunk cache holds the last chunks, so that each is compressed once."""
    options = {"maxshape": (None,), "chunks": (16384,), "compression": "gzip", "shuffle": True}
    with h5py.File(folder / "h5py.h5", "w") as file:
        sets = [file.create_dataset(f"c{i}", (0,), "f8", **options) for i in range(len(columns))]
        for start in range(0, columns.shape[1], APPEND_ROWS):
            for dataset, column in zip(sets, columns[:, start : start + APPEND_ROWS]):
                dataset.resize((start + len(column),))
                dataset[start:] = column


def bytes_in(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


def writing(root, name, columns):
    sizes = {}

    def run(writer):
        (folder := root / "run").mkdir()
        seconds = timed(writer, folder, columns)
        sizes[writer] = bytes_in(folder)
        shutil.rmtree(folder)
        return seconds

    seconds = race({writer: partial(run, writer) for writer in (ours, with_h5py)}, 3)
    speed, ratio = columns.nbytes / seconds[ours] / 1e6, columns.nbytes / sizes[ours]
    print(f"{name}: {speed:.0f} MB/s, {ratio:.2f} times smaller")
    verdict("speed over h5py's", seconds[with_h5py] / seconds[ours], 4)
    verdict("size over h5py's", sizes[ours] / sizes[with_h5py], 1.2, at_most=True)


def peers(folder, table):
    """Shuffled epochs from Zarr and Parquet, each with gzip and with zstd, on both cores.

    Their blocks are their chunks, of about the bytes of ours, and fill a buffer of 64 MiB.
    """
    block = 2 ** int(np.log2(2**20 / table[0].nbytes))
    starts, rng = np.arange(0, len(table), block), np.random.default_rng(0)

    def shuffled(read_blocks):
        order = rng.permutation(starts)
        for some in np.array_split(order, -(-table.nbytes // 2**26)):
            permute_and_take([np.concatenate(read_blocks(sorted(some.tolist())))], rng)

    def from_zarr(spec):
        store = tensorstore.open(spec).result()
        blocks = (store[at : min(at + block, len(table))] for at in starts.tolist())
        views = dict(zip(starts.tolist(), blocks))
        shuffled(lambda some: [own.result() for own in [views[at].read() for at in some]])

    def from_parquet(path):
        file = pyarrow.parquet.ParquetFile(path)

        def read(some):
            batches = file.read_row_groups([at // block for at in some]).to_batches(block)
            return [own.to_tensor(row_major=True).to_numpy() for own in batches]

        shuffled(read)

    found = {}
    for codec, blosc in {"gzip": "zlib", "zstd": "zstd"}.items():
        spec = {"driver": "zarr3", "kvstore": f"file://{folder}/{codec}.zarr"}
        packing = {"cname": blosc, "clevel": 1, "shuffle": "shuffle"}
        codecs = [
            {"name": "transpose", "configuration": {"order": [1, 0]}},
            {"name": "bytes"},
            {"name": "blosc", "configuration": packing},
        ]
        chunks = tensorstore.ChunkLayout(chunk_shape=(block, table.shape[1]))
        options = {"dtype": table.dtype, "shape": table.shape, "chunk_layout": chunks}
        made = tensorstore.open(spec | {"metadata": {"codecs": codecs}}, create=True, **options)
        made.result().write(table).result()
        pyarrow.parquet.write_table(
            pyarrow.table({str(index): column for index, column in enumerate(table.T)}),
            path := folder / f"{codec}.parquet",
            row_group_size=block,
            compression=codec,
            compression_level=1,
            use_dictionary=False,
            use_byte_stream_split=True,
        )
        found[f"Zarr with {codec}"] = partial(timed, from_zarr, spec)
        found[f"Parquet with {codec}"] = partial(timed, from_parquet, path)
    return found


def bare_loop(folder, dtype):
    """What no reader of these files can avoid, on two threads and with the chunks' places known."""
    blocks = []
    for path in folder.iterdir():
        with h5py.File(path) as file:
            sets = [own for name, own in file.items() if name.startswith(("input_", "output_"))]
            rows = sets[0].chunks[0]
            for index in range(sets[0].id.get_num_chunks()):
                blocks.append((path, [own.id.get_chunk_info(index) for own in sets]))
    rng = np.random.default_rng(0)
    blocks, order = [blocks[own] for own in rng.permutation(len(blocks))], rng.permutation(rows)

    def unpack(block):
        with open(block[0], "rb", buffering=0) as file:
            packed = [os.pread(file.fileno(), own.size, own.byte_offset) for own in block[1]]
        columns = np.empty((len(packed), rows), dtype)
        planes = b"".join([decompress(own, bufsize=columns[0].nbytes + 1) for own in packed])
        join_planes(np.frombuffer(planes, "u1").reshape(len(columns), -1, rows), columns)
        crc32(columns)
        return copy_rows(columns.T, np.empty(columns.T.shape, dtype)).take(order, 0)

    def run():
        with ThreadPoolExecutor(2) as threads:
            for first in range(0, len(blocks), 64):
                pools = list(threads.map(unpack, blocks[first : first + 64]))
                for start in range(0, rows, BATCH // 64):
                    np.concatenate([own[start : start + BATCH // 64] for own in pools])

    return partial(timed, run)


def loading(name, plain, compressed):
    table = np.hstack([*amsrecord.open(plain).read().values()])
    (folder := plain.with_suffix(".peers")).mkdir()
    others = peers(folder, table)
    ours = {"plain": partial(timed, epoch, plain), "gzip": partial(timed, epoch, compressed)}
    seconds = race({"the bare loop": bare_loop(compressed, table.dtype)} | ours | others, 7)
    speeds = ", ".join(f"{kind} {len(table) / own / 1e6:.2f}" for kind, own in seconds.items())
    print(f"A shuffled epoch of {name}, in million rows/s: {speeds}")
    for kind, target in ({"plain": 0.3} | dict.fromkeys(others, 1)).items():
        verdict(f"over {kind}", seconds[kind] / seconds["gzip"], target)
    print(f"  memory: {peak_mib(epoch, compressed):.0f} MiB")


def record_ignition(folder, x, y, **options):
    with amsrecord.Recorder(folder, "bench", fsync=False, **options) as rec:
        for step in range(len(x)):
            rec.append(x[step], y[step])
    return folder


def rounding(root, x, y):
    score = scorer(physics.hydrogen)
    print("Hydrogen ignition: bytes for each row, and RMSE on exact held-out cells")
    for bits in (None, 16, 12, 8):
        options = {"compression": "gzip", "keep_bits": bits}
        whole = bytes_in(record_ignition(root / f"all{bits}", x, y, **options)) / x[..., 0].size
        found = {"sample's bytes": [], **{name: [] for name in MODELS}}
        for seed in range(3):
            sample = amsrecord.CoverageSampler(0.01, seed=seed)
            folder = record_ignition(root / f"{bits}-{seed}", x, y, sample=sample, **options)
            batch = amsrecord.open(folder).read()
            found["sample's bytes"].append(bytes_in(folder) / len(batch["inputs"]))
            for name, model in MODELS.items():
                found[name].append(score(model, batch, seed)[1])
        medians = ", ".join(f"{k} {statistics.median(v):.3f}" for k, v in found.items())
        print(f"  keep_bits={bits}: the whole run's bytes {whole:.1f}, {medians}", flush=True)


def main():
    x, y = physics.hydrogen(test=False)
    columns = np.concatenate([x, y], 2).reshape(-1, 22).T.copy()
    with scratch(1) as root:
        writing(root, "Hydrogen ignition", columns)
        writing(root, "Noise", np.random.default_rng(0).random((12, 500_000)))
        kinds = {"plain": {}, "gzip": {"compression": "gzip"}}
        loading(
            "Noise", *(record_files(root / k, 8, 500_000, "float32", **o) for k, o in kinds.items())
        )
        for rank in range(4):
            for kind, options in kinds.items():
                record_ignition(root / f"ignition-{kind}", x, y, rank=rank, **options)
        loading("Hydrogen ignition", *(root / f"ignition-{kind}" for kind in kinds))
        if "speed" not in sys.argv:
            rounding(root, x, y)


if __name__ == "__main__":
    main()

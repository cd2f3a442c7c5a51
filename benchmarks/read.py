"""Reading, beside plain h5py."""

import h5py
import numpy as np
from harness import peak_mib, race, record_files, scratch, timed, verdict

import amsrecord

FILES, ROWS = 8, 1_000_000
SIDES = {"inputs": [f"input_{i}" for i in range(8)], "outputs": [f"output_{i}" for i in range(4)]}


def h5py_whole(paths):
    out = {side: np.empty((FILES * ROWS, len(names))) for side, names in SIDES.items()}
    for index, path in enumerate(paths):
        with h5py.File(path, "r", rdcc_nbytes=0) as file:
            for side, names in SIDES.items():
                target = out[side][index * ROWS : (index + 1) * ROWS]
                np.stack([file[name][:] for name in names], 1, out=target)
    return out


def h5py_rows(paths, indices, cache=0):
    files = [h5py.File(path, "r", rdcc_nbytes=cache) for path in paths]  # fastest with no cache
    columns = [[file[name] for names in SIDES.values() for name in names] for file in files]
    rows = [[column[i % ROWS] for column in columns[i // ROWS]] for i in indices.tolist()]
    for file in files:
        file.close()
    return np.array(rows)


def h5py_shapes(paths):
    for path in paths:
        with h5py.File(path, "r") as file:
            [file[name].shape for names in SIDES.values() for name in names]


def duel(title, ours, theirs):
    times = race({"ours": lambda: timed(ours), "h5py": lambda: timed(theirs)})
    print(f"{title}: amsrecord {times['ours']:.3f} s, h5py {times['h5py']:.3f} s")
    return times["h5py"] / times["ours"]


def analyse(folder):
    train, _ = amsrecord.open(folder).select(steps=slice(1, None)).split(0.1, by="row")
    train.stats()


def reading(folder, label):
    paths = sorted(folder.iterdir())
    data = amsrecord.open(folder)
    indices = np.random.default_rng(0).integers(0, len(data), 10_000)
    assert np.array_equal(np.hstack(list(data[indices].values())), h5py_rows(paths, indices))
    ratio = duel(
        f"Whole read, {label}", lambda: amsrecord.open(folder).read(), lambda: h5py_whole(paths)
    )
    verdict("speed over h5py", ratio, 1)
    ratio = duel(
        f"10,000 random rows, {label}", lambda: data[indices], lambda: h5py_rows(paths, indices)
    )
    verdict("speed over h5py", ratio, 20)
    print(f"  h5py with its default chunk cache: {timed(h5py_rows, paths, indices, None):.3f} s")


def opening(root):
    for count in (200, 2000):
        folder = root / f"many{count}"
        paths = list(record_files(folder, count, 100, chunk_rows=128).iterdir())
        ratio = duel(
            f"Opening {count:,} files",
            lambda folder=folder: amsrecord.open(folder),
            lambda paths=paths: h5py_shapes(paths),
        )
        verdict("speed over h5py", ratio, 2)


def main():
    with scratch(2) as root:
        reading(record_files(root / "ours", FILES, ROWS), "our chunks")
        reading(record_files(root / "ams", FILES, ROWS, chunk_rows=1024), "1,024-row chunks")
        opening(root)
        print(
            f"stats() of {FILES * ROWS:,} rows: {timed(amsrecord.open(root / 'ours').stats):.2f} s"
        )
        verdict(
            "select, split and stats",
            peak_mib(analyse, root / "ours"),
            200,
            at_most=True,
            unit=" MiB",
        )
    with scratch(8) as root:
        large = record_files(root, FILES, 10 * ROWS)
        verdict(
            "the same at 10 times the size",
            peak_mib(analyse, large),
            200,
            at_most=True,
            unit=" MiB",
        )


if __name__ == "__main__":
    main()

"""Appending, from construction through close, beside the peers. Writes docs/write-speed.png."""

import functools
import os
import shutil
import time

import numpy as np
from harness import DOCS, peak_mib, race, scratch, timed, verdict
from isal.isal_zlib import crc32

import amsrecord


def ours(folder, columns, appends, form="lists", **options):
    cut = len(columns) * 2 // 3
    inputs, outputs = columns[:cut], columns[cut:]
    if form == "mappings":
        inputs = {f"x{i}": column for i, column in enumerate(inputs)}
        outputs = {f"y{i}": column for i, column in enumerate(outputs)}
    elif form == "2-D":
        inputs, outputs = np.stack(inputs, 1), np.stack(outputs, 1)
    with amsrecord.Recorder(folder, "bench", **{"fsync": False, **options}) as rec:
        for step in range(appends):
            rec.append(inputs, outputs, step=step if form == "mappings" else None)


def h5py_loop(folder, columns, appends, commit=False):
    import h5py

    rows = len(columns[0])
    with h5py.File(folder / "h5py.h5", "w") as file:
        sets = [
            file.create_dataset(f"c{i}", (0,), "f8", maxshape=(None,), chunks=(16384,))
            for i in range(len(columns))
        ]
        for start in range(0, appends * rows, rows):
            for dataset, column in zip(sets, columns):
                dataset.resize((start + rows,))
                dataset[start:] = column
            if commit:
                file.flush()


def pytables(folder, columns, appends, commit=False):
    import tables

    with tables.open_file(folder / "tables.h5", "w") as file:
        arrays = [
            file.create_earray("/", f"c{i}", tables.Float64Atom(), (0,), chunkshape=(16384,))
            for i in range(len(columns))
        ]
        for _ in range(appends):
            for array, column in zip(arrays, columns):
                array.append(column)
            if commit:
                file.flush()


def open_adios(folder, columns, asynchronous=False):
    """What appends, and what closes."""
    from adios2 import bindings  # the thin layer: faster than adios2.Stream

    library = bindings.ADIOS()
    io = library.DeclareIO("bench")
    io.SetEngine("BP5")
    io.SetParameter("StatsLevel", "0")
    io.SetParameter("AsyncWrite", str(asynchronous))
    variables = [
        io.DefineVariable(
            f"c{i}", column, [*column.shape], [0] * column.ndim, [*column.shape], True
        )
        for i, column in enumerate(columns)
    ]
    engine = io.Open(str(folder / "adios.bp"), bindings.Mode.Write)

    def append(_alive=library):
        engine.BeginStep()
        for variable, column in zip(variables, columns):
            engine.Put(variable, column)
        engine.EndStep()

    return append, engine.Close


def adios(folder, columns, appends, commit=False):
    append, close = open_adios(folder, columns)
    for _ in range(appends):
        append()
    close()


def arrow(folder, columns, appends, commit=False):
    import pyarrow as pa

    schema = pa.schema([(f"c{i}", pa.float64()) for i in range(len(columns))])
    buffered = None if commit or columns[0].nbytes > 2**16 else 2**20
    with (
        pa.output_stream(str(folder / "arrow.ipc"), buffer_size=buffered) as sink,
        pa.ipc.new_stream(sink, schema) as writer,
    ):
        for _ in range(appends):
            writer.write_batch(pa.RecordBatch.from_arrays(columns, schema=schema))


def plain_write(folder, columns, appends, commit=False):
    with open(folder / "plain.bin", "wb", buffering=2**20) as file:
        for _ in range(appends):
            for column in columns:
                file.write(column)
            if commit:
                file.flush()


def bare_loop(folder, columns, appends, commit=False):
    """What no writer of checksummed columns can avoid. Short ones must first be put together."""
    rows = len(columns[0])
    together = 1 if commit else max(1, 16384 // rows)
    buffer, place = np.empty((len(columns), together * rows)), 0
    targets = [column.data for column in buffer]
    with open(folder / "bare.bin", "wb", buffering=0) as file:
        for count in range(1, appends + 1):
            for target, column in zip(targets, columns) if together > 1 else ():
                target[place : place + rows] = column
            if (place := count % together * rows) == 0:
                os.posix_fallocate(file.fileno(), file.tell(), buffer.nbytes)
                for column in buffer if together > 1 else columns:
                    crc32(column)
                    file.write(column)


PEERS = {"h5py": h5py_loop, "PyTables": pytables, "ADIOS2": adios, "Arrow": arrow}


def make_columns(width, rows):
    rng = np.random.default_rng(0)
    return [rng.random(rows) for _ in range(width)]


def compare(root, rows, appends, *, width=12, commit=False):
    """Microseconds per append."""
    columns = make_columns(width, rows)

    def run(writer, count):
        folder = root / "run"
        folder.mkdir()
        seconds = timed(writer, folder, columns, count)
        shutil.rmtree(folder)
        return seconds / count * 1e6

    options = {"flush_interval": 0} if commit else {}
    writers = {
        "amsrecord": functools.partial(ours, **options),
        "mappings": functools.partial(ours, form="mappings", **options),
        "2-D": functools.partial(ours, form="2-D", **options),
        "write()": functools.partial(plain_write, commit=commit),
        "bare": functools.partial(bare_loop, commit=commit),
        **{name: functools.partial(peer, commit=commit) for name, peer in PEERS.items()},
    }
    # h5py needs milliseconds for each append, so it gets fewer of them. So does PyTables.
    counts = dict.fromkeys(writers, appends) | {"h5py": min(appends, 3600 // width)}
    counts["PyTables"] = min(appends, 10_000)
    times = race({name: functools.partial(run, writers[name], counts[name]) for name in writers}, 7)
    label = f"{rows:,} rows" + (", committed" * commit) + (f", {width} columns" * (width != 12))
    print(f"{label} (µs per append)\n  " + ", ".join(f"{k} {v:,.1f}" for k, v in times.items()))
    verdict(
        "mappings with step= over lists", times["mappings"] / times["amsrecord"], 1.5, at_most=True
    )
    print(f"  over the bare loop's speed: {lead(times, ['bare']):.2f}x")
    return label, times


def lead(times, names):
    return min(times[name] for name in names) / times["amsrecord"]


def starting(root):
    def run(width):
        seconds = timed(ours, root / "start", make_columns(width, 10), 1)
        shutil.rmtree(root / "start")
        return seconds * 1e3

    for width, time_ in race({w: functools.partial(run, w) for w in (12, 110)}, 50).items():
        print(f"Creating and closing a file of {width} columns: {time_:.1f} ms")


def steady_run(folder, width, rows, appends, options):
    ours(folder, make_columns(width, rows), appends, "mappings", **options)
    shutil.rmtree(folder)


def memory(root):
    print("Memory above the imports, and time, at N and 10 N appends of 100 rows")
    for width, appends, options, target in [
        (12, 10_000, {}, 32),
        (1000, 100, {}, 128),
        (12, 3000, {"engine": "hyperslab"}, None),
        (12, 1000, {"compression": "gzip"}, None),
    ]:
        for count in (appends, 10 * appends):
            arguments = (root / "memory", width, 100, count, options)
            peak = peak_mib(steady_run, *arguments)
            each = timed(steady_run, *arguments) / count * 1e6
            what = f"{width} columns {options or ''} x {count:,}, {each:,.0f} µs each"
            if target:
                verdict(what, peak, target, at_most=True, unit=" MiB")
            else:
                print(f"  {what}: {peak:.1f} MiB")
    ours(root / "small", make_columns(12, 100), 1)
    size = os.path.getsize(root / "small/bench_0.h5") / 2**20
    verdict("a file of 100 rows and 12 columns", size, 4, at_most=True, unit=" MiB")


def chart(results):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 2.6), layout="constrained")
    shown = ["amsrecord", *PEERS, "write()"]
    for axes, (label, times) in zip(figure.subplots(1, len(results), sharey=True), results):
        values = [times[name] for name in shown]
        bars = axes.barh(shown, values, color=["#d1495b", *["#8d99ae"] * len(PEERS), "#dfe3ea"])
        axes.bar_label(bars, [f"{value:,.0f}" for value in values], padding=2, fontsize=8)
        axes.set(title=label, xscale="log", xlabel="µs per append", ylim=(5.6, -0.6))
        axes.set_xlim(10 ** np.floor(np.log10(min(values))), 4 * max(values))
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "write-speed.png", dpi=100)


def main():
    started = time.perf_counter()
    with scratch(1) as root:
        small = compare(root, 16, 50_000)
        verdict("lead over the fastest peer", lead(small[1], PEERS), 8)
        medium = compare(root, 1000, 3000)
        verdict("lead over the fastest peer", lead(medium[1], PEERS), 2)
        large = compare(root, 100_000, 50)
        verdict("lead over the fastest peer", lead(large[1], PEERS), 1)
        committed = compare(root, 100, 10_000, commit=True)
        verdict("against ADIOS2", lead(committed[1], ["ADIOS2"]), 1)
        wide = compare(root, 1000, 300, width=110)
        verdict("against Arrow", lead(wide[1], ["Arrow"]), 1.2)
        starting(root)
        memory(root)
    chart([small, medium, large, committed])
    print(f"took {time.perf_counter() - started:.0f} s")


if __name__ == "__main__":
    main()

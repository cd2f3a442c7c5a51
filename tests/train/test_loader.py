import json
import os
import shutil
import threading
import time
from itertools import islice

import h5py
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support import record

import amsrecord
from amsrecord import Error, Loader
from amsrecord._io import gather
from amsrecord._train.loader import cursor_of


def ids(batch):
    """The real rows of a batch, having checked that their fields stayed together."""
    np.testing.assert_array_equal(batch["inputs"][:, 0], -batch["outputs"][:, 0])
    return batch["inputs"][batch.get("mask", slice(None)), 0].astype(int).tolist()


def epoch(loader, most=None):
    return [ids(batch) for batch in islice(loader, most)]


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    folder, start = tmp_path_factory.mktemp("uneven"), 0
    for rank, count in enumerate([1, 130, 3, 66]):
        options = {"compression": "gzip" if rank == 2 else None, "chunk_rows": 16}
        record(folder, count, start=start, per_step=7, rank=rank, **options)
        start += count
    data = amsrecord.open(folder)
    return [data, data.split(0.3, by="row")[1], data.select(ranks=[0, 2]), data.select(ranks=0)]


SETTINGS = {
    "which": st.integers(0, 3),
    "batch_size": st.integers(1, 40),
    "size": st.integers(1, 5),
    "options": st.fixed_dictionaries(
        {
            "shuffle": st.booleans(),
            "seed": st.integers(0, 3),
            "buffer_bytes": st.sampled_from([1, 2000, 2**20]),
        }
    ),
}


@pytest.mark.slow
@settings(max_examples=60)
@given(**SETTINGS, remainder=st.sampled_from(["keep", "drop", "pad"]), workers=st.integers(1, 3))
def test_shards(datasets, which, batch_size, size, options, remainder, workers):
    data = datasets[which]
    assume(remainder != "drop" or len(data) >= size * batch_size)
    loaders = [
        Loader(data, batch_size, shard=(rank, size), remainder=remainder, **options)
        for rank in range(size)
    ]
    shards = [list(loader) for loader in loaders]
    assert list(map(len, shards)) == list(map(len, loaders))
    seen = [row for shard in shards for batch in shard for row in ids(batch)]
    assert len(seen) == len(set(seen))
    assert set(seen) <= set(ids(data.read()))
    dropped = len(data) % (size * batch_size) if remainder == "drop" else 0
    assert len(seen) == len(data) - dropped
    if remainder != "keep":
        assert len(set(map(len, shards))) == 1
        assert all(len(batch["inputs"]) == batch_size for shard in shards for batch in shard)
    if not options["shuffle"] and shards[-1]:
        assert ids(shards[-1][0]) == ids(data.read())[(size - 1) * batch_size : size * batch_size]
    for worker in range(workers):
        own = cursor_of(loaders[-1]).batches.from_position(0, 0, worker, workers)
        assert epoch(own) == epoch(shards[-1][worker::workers])


@pytest.mark.slow
@settings(max_examples=40)
@given(**SETTINGS, repeat=st.booleans(), first_epoch=st.integers(0, 2), drawn=st.data())
def test_resuming_on_other_ranks(
    datasets, which, batch_size, size, options, repeat, first_epoch, drawn
):
    data, options = datasets[which], {**options, "repeat": repeat}
    options["remainder"] = None if repeat else "pad"
    batch_size = batch_size if len(data) > 4 else min(batch_size, 3)
    alone = Loader(data, batch_size * size, **options)
    alone.set_epoch(first_epoch)
    states, batches = [alone.state_dict()], []
    for batch in islice(alone, 12):
        batches.append(ids(batch))
        states.append(alone.state_dict())
    at = drawn.draw(st.integers(0, len(batches)))
    shards = []
    for rank in range(size):
        loader = Loader(data, batch_size, shard=(rank, size), **options)
        loader.load_state_dict(states[at])
        shards.append(epoch(loader, 12 - at))
    dealt = repeat and not options["shuffle"]
    joined = [np.ravel(parts, "F").tolist() if dealt else sum(parts, []) for parts in zip(*shards)]  # noqa: RUF017
    assert joined == batches[at:]


@pytest.mark.parametrize("options", [{}, {"shuffle": True, "buffer_bytes": 1500}])
def test_resuming_at_every_position(datasets, options):
    loader = Loader(datasets[0], 16, **options)
    first, second = epoch(loader), epoch(loader)
    assert (first != second) == bool(options)
    for position in range(len(first) + 1):
        stopped = Loader(datasets[0], 16, **options)
        epoch(stopped, position)
        resumed = Loader(datasets[0], 16, **options)
        resumed.load_state_dict(json.loads(json.dumps(stopped.state_dict())))
        resumed.set_epoch(resumed.epoch)  # as training loops do
        assert (epoch(resumed), epoch(resumed), resumed.epoch) == (first[position:], second, 2)


def test_a_shuffled_endless_stream_runs_through_whole_epochs(datasets):
    stream = np.concatenate(
        epoch(Loader(datasets[0], 48, shuffle=True, repeat=True, buffer_bytes=3000), 13)
    )
    epochs = stream[:600].reshape(3, 200)
    np.testing.assert_array_equal(np.sort(epochs), [range(200)] * 3)
    assert len({tuple(order) for order in epochs}) == 3


def test_a_pass_left_early_counts_as_an_epoch_and_seeds_do_not_overlap(datasets):
    loader = Loader(datasets[0], 16, shuffle=True)
    next(iter(loader))
    later = epoch(loader)
    loader.set_epoch(1)
    assert epoch(loader) == later != epoch(Loader(datasets[0], 16, shuffle=True, seed=1))
    assert len(later) == 13


def test_a_state_from_elsewhere_is_refused_with_both_values(datasets, tmp_path):
    data = amsrecord.open(record(tmp_path / "a", 50))
    state = Loader(data, 8, shuffle=True).state_dict()
    moved = amsrecord.open(shutil.copytree(tmp_path / "a", tmp_path / "b"))
    Loader(moved, 8, shuffle=True).load_state_dict(state)
    other = amsrecord.open(record(tmp_path / "c", 50, start=1))
    for loader, changes, message in [
        (Loader(other, 8, shuffle=True), {}, "fingerprint is '50 rows.*but '50 rows"),
        (Loader(data, 4, shuffle=True), {}, "global_batch_size is 8 in the state, but 4"),
        (Loader(data, 8, shuffle=True, seed=5), {}, "seed is 0 in the state, but 5"),
        (Loader(data, 8, shuffle=True, buffer_bytes=99), {}, "buffer_bytes"),
        (Loader(data, 8), {}, "shuffle is True"),
        (Loader(data, 8, shuffle=True), {"version": 2}, "upgrade"),
        (Loader(data, 8, shuffle=True), {"rows_consumed": 3}, "number of batches"),
    ]:
        with pytest.raises(ValueError, match=message):
            loader.load_state_dict({**state, **changes})


@pytest.fixture(scope="module")
def long_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    for rank in range(64):
        record(folder, 10_000, start=rank * 10_000, rank=rank, dtype="f4")
    return amsrecord.open(folder)


@pytest.mark.slow
def test_shuffle_quality(long_run):
    batches = epoch(Loader(long_run, 1024, shuffle=True, buffer_bytes=2**22))
    assert min(len({row // 10_000 for row in batch}) for batch in batches) >= 56
    order = np.concatenate(batches)
    np.testing.assert_array_equal(np.sort(order), np.arange(640_000))
    assert abs(np.corrcoef(order, np.arange(640_000))[0, 1]) < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("buffer_bytes", [2**20, 2**26])
@pytest.mark.parametrize("size", [2, 6, 64])
def test_ranks_together_read_the_data_about_once(
    long_run, monkeypatch, python_reads, size, buffer_bytes
):
    sizes, read, readv = [], os.pread, os.preadv
    monkeypatch.setattr(os, "pread", lambda fd, n, at: sizes.append(n) or read(fd, n, at))
    monkeypatch.setattr(os, "preadv", lambda *given: sizes.append(n := readv(*given)) or n)
    monkeypatch.setattr(gather, "_gathered_copy", lambda: None)  # so that each byte is counted
    for rank in range(size):
        list(
            Loader(
                long_run, 6144 // size, shuffle=True, shard=(rank, size), buffer_bytes=buffer_bytes
            )
        )
    assert 0.9 < sum(sizes) / (640_000 * 12) < 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "number", "expected"),
    [
        (0, 0, [243458, 307169, 627474, 152786, 405244]),
        (1, 0, [539803, 572710, 572552, 367532, 202569]),
        (1099511627776, 3, [339563, 94911, 438666, 84467, 286180]),
    ],
)
def test_the_order_is_pinned(long_run, seed, number, expected):
    loader = Loader(long_run, 100, shuffle=True, seed=seed, buffer_bytes=2**20)
    loader.set_epoch(number)
    order = np.concatenate(epoch(loader))
    assert order[[0, 1, 2, 300_000, -1]].tolist() == expected


@pytest.mark.parametrize("repeat", [False, True])
def test_reading_ahead_changes_nothing(datasets, repeat):
    options = {"shuffle": True, "buffer_bytes": 1500, "repeat": repeat}
    slowly = [time.sleep(0.01) or ids(b) for b in islice(Loader(datasets[0], 16, **options), 30)]
    assert slowly == epoch(Loader(datasets[0], 16, **options), 30)


@pytest.mark.slow
def test_a_loop_left_early_leaves_nothing_behind(long_run):
    before = (threading.active_count(), os.listdir("/proc/self/fd"))
    for _ in Loader(long_run, 256, shuffle=True, buffer_bytes=2**20):
        if threading.active_count() > before[0]:
            break
        time.sleep(0.01)  # a training step, which makes reading ahead worth a thread
    else:
        pytest.fail("no thread was started")
    assert (threading.active_count(), os.listdir("/proc/self/fd")) == before


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_file_that_vanishes_is_named(tmp_path, shuffle):
    paths = [record(tmp_path, 2000, rank=rank) for rank in range(2)]
    batches = iter(Loader(amsrecord.open(tmp_path), 10, shuffle=shuffle, buffer_bytes=2000))
    next(batches)
    paths[1].unlink()
    with pytest.raises(FileNotFoundError, match="gas_1.h5"):
        list(batches)


def test_n_d_fields_labels_dtype_and_normalize(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["data"] = np.arange(30.0)[:, None, None] + np.zeros((2, 3)) + 1e9
        file["label"] = np.arange(30) + 2**60
    data = amsrecord.open(tmp_path)
    batches = list(Loader(data, 8, shuffle=True, dtype="f4", normalize=data.stats()))
    images, labels = (np.concatenate([batch[name] for batch in batches]) for name in data.fields)
    assert (images.shape, images.dtype) == ((30, 2, 3), "f4")
    np.testing.assert_allclose(images[:, 1, 2], (labels - 2**60 - 14.5) / np.arange(30).std(), 1e-6)
    labels = batches[0]["label"]  # a batch keeps no buffer alive
    assert labels.base is None or labels.base.nbytes == labels.nbytes


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 0},
        {"batch_size": 2.5},
        {"shard": (2, 2)},
        {"shard": "yes"},
        {"remainder": "wrap"},
        {"remainder": "drop", "repeat": True},
        {"seed": -1},
        {"dtype": "i4"},
        {"normalize": True},
        {"buffer_bytes": 0},
        {"data": "run"},
    ],
)
def test_bad_arguments(datasets, options):
    with pytest.raises(Error):
        Loader(**{"data": datasets[0], "batch_size": 4, **options})


def test_statistics_of_other_columns_are_refused(datasets):
    swapped = datasets[0].select(columns=["input_1", "input_0", "output_0"])
    with pytest.raises(ValueError, match="same columns"):
        Loader(swapped, 4, normalize=datasets[0].stats())


def test_surrogate_rows_need_a_decision(tmp_path):
    path = record(tmp_path, 9, store_predicate=True)
    for data in (amsrecord.open(path), amsrecord.open(path, fields=["inputs", "outputs"])):
        with pytest.raises(ValueError, match="computed_by"):
            Loader(data, 4)
        assert epoch(Loader(data.select(computed_by="physics"), 9)) == [[1, 2, 4, 5, 7, 8]]


def test_naming_datasets_does_not_hide_the_predicate(tmp_path):
    data = amsrecord.open(record(tmp_path, 6, store_predicate=True), fields=["input_0"])
    with pytest.raises(ValueError, match="computed_by"):
        Loader(data, 4)
    assert data.select(computed_by="physics").column("input_0").tolist() == [1, 2, 4, 5]
    with pytest.raises(KeyError, match="select"):
        amsrecord.open(tmp_path, fields=["density"])


def test_sharding_is_never_guessed(datasets, monkeypatch):
    monkeypatch.setenv("PMI_RANK", "1")
    with pytest.raises(ValueError, match="size"):
        Loader(datasets[0], 10, shard="auto")
    monkeypatch.setenv("PMI_SIZE", "2")
    assert len(Loader(datasets[0], 10)) == 20
    assert epoch(Loader(datasets[0], 10, shard="auto"))[0] == list(range(10, 20))
    with pytest.raises(ValueError, match="no batch"):
        Loader(datasets[0], 101, shard="auto")


@pytest.fixture(params=["Caffe's files", "built alike"])
def caffe(request, tmp_path):
    if request.param == "Caffe's files":
        return amsrecord.open(request.getfixturevalue("shared") / "caffe/sample_data_list.txt")
    for index, options in enumerate([{}, {"compression": "gzip", "dtype": "u1"}]):
        with h5py.File(tmp_path / f"{index}.h5", "w") as file:
            file["data"] = np.arange(2400, dtype="f4").reshape(10, 8, 6, 5) + 2400 * index
            for name, first in [("label", 1), ("label2", 2)]:
                file.create_dataset(
                    name, data=np.arange(10, dtype="f4")[:, None] + first, **options
                )
    return amsrecord.open(tmp_path)


def test_the_batches_that_caffe_expects(caffe):
    for k, batch in enumerate(islice(Loader(caffe, 5, repeat=True), 10)):
        np.testing.assert_array_equal(batch["data"].ravel(), 1200 * (k % 4) + np.arange(1200))
        assert batch["label"].ravel().tolist() == [1 + 5 * (k % 2) + i for i in range(5)]
        np.testing.assert_array_equal(batch["label2"], batch["label"] + 1)
    for rank in range(8):
        batch = next(iter(Loader(caffe, 5, repeat=True, shard=(rank, 8))))
        assert batch["label"].ravel().tolist() == [1 + (rank + 8 * i) % 10 for i in range(5)]

"""Epochs of gzip files, which are shuffled by their chunks."""

import collections
import json
import time
import tracemalloc
from itertools import islice

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import record

import amsrecord
from amsrecord import Loader
from amsrecord._dataset.dataset import table_of
from amsrecord._files.seal import write_seal
from amsrecord._hdf5 import codec
from amsrecord._train.unpacking import ChunkReader

CHUNK, ROW_BYTES = 256, 24
GZIP = {"compression": "gzip", "chunk_rows": CHUNK, "fsync": False}
SHORT_CHUNKS = GZIP | {"chunk_rows": 3}
SHUFFLED = {"shuffle": True, "buffer_bytes": 20 * CHUNK * ROW_BYTES}
QUIET_SECONDS = 0.03  # the last chunk of a file that has just changed is read twice
COUNTS = (9000, 100, 7000)


def record_ranks(folder, **options):
    for rank, count in enumerate(COUNTS):
        record(folder, count, start=sum(COUNTS[:rank]), per_step=1000, rank=rank, **options)
    time.sleep(QUIET_SECONDS)
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return record_ranks(tmp_path_factory.mktemp("gzip"), **GZIP)


@pytest.fixture
def unpacked(monkeypatch):
    """How often each compressed chunk has been unpacked."""
    counts, unpack = collections.Counter(), codec.unpack

    def counting(data, *others):
        counts.update([bytes(data)])
        return unpack(data, *others)

    monkeypatch.setattr(codec, "unpack", counting)
    return counts


def ids(batches):
    found = []
    for batch in batches:
        np.testing.assert_array_equal(batch["inputs"][:, 0], -batch["outputs"][:, 0])
        found += batch["inputs"][:, 0].astype(int).tolist()
    return found


SELECTIONS = {
    "all": lambda data: data,
    "split by row": lambda data: data.split(0.2, by="row")[0],
    "split by step": lambda data: data.split(0.3, by="step")[0],
}


@pytest.mark.parametrize(
    "options", [SHUFFLED, {"buffer_bytes": 9999}], ids=["shuffled", "in order"]
)
@pytest.mark.parametrize("selection", SELECTIONS)
def test_the_first_epoch_unpacks_each_chunk_once(folder, unpacked, selection, options):
    wanted = ids([SELECTIONS[selection](amsrecord.open(folder)).read()])
    data = SELECTIONS[selection](amsrecord.open(folder))
    unpacked.clear()
    found = ids(Loader(data, 100, **options))
    assert sorted(found) == wanted and (found == wanted) != ("shuffle" in options)
    assert set(unpacked.values()) == {1}


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"layout": "tensors"}], ids=["columns", "tensors"])
def test_so_does_one_of_wide_rows_in_default_chunks(tmp_path, unpacked, options):
    record(tmp_path, 25_000, widths=(100, 10), compression="gzip", fsync=False, **options)
    time.sleep(QUIET_SECONDS)
    unpacked.clear()
    found = ids(Loader(amsrecord.open(tmp_path), 512, shuffle=True, buffer_bytes=17 * 2**20))
    assert sorted(found) == list(range(25_000)) and set(unpacked.values()) == {1}


def test_so_does_one_with_extras_and_weights(tmp_path, unpacked):
    rng, sample = np.random.default_rng(0), amsrecord.CoverageSampler(0.5, seed=0)
    with amsrecord.Recorder(tmp_path, "gas", sample=sample, **GZIP) as rec:
        for step in range(30):
            x, y, a, b = rng.normal(size=(4, 1000))
            rec.append(x, y, step=step, extras={"a": a, "b": b})
    time.sleep(QUIET_SECONDS)
    data = amsrecord.open(tmp_path)
    unpacked.clear()
    batches = list(Loader(data, 100, shuffle=True, buffer_bytes=20 * CHUNK * 40))
    assert {"a", "b", "weight"} < batches[0].keys() and set(unpacked.values()) == {1}


@pytest.mark.parametrize("name", ["a", "b"])
def test_a_changed_extra_is_found_as_it_is_unpacked(tmp_path, name):
    with amsrecord.Recorder(tmp_path, "gas", **GZIP) as rec:
        rec.append(np.arange(1000.0), extras={"a": np.ones(1000), "b": np.zeros(1000)})
    with h5py.File(rec.path, "r+") as file:
        file[f"amsrecord/extras/{name}"][300] = 7
    with pytest.raises(amsrecord.FileError, match="rows 256 to 511"):
        amsrecord.open(tmp_path).read()


def record_stripes(folder, size, steps, **options):
    for rank in range(size):
        job = {"rank": rank, "size": size, "restart_step": steps.start, "grid": (64, 64)}
        tile = np.s_[64 * rank // size : 64 * (rank + 1) // size, :]
        with amsrecord.Recorder(folder, "flow", tile=tile, **job, **options) as rec:
            for step in steps:
                rec.append({"u": np.random.default_rng(step).random((64, 64))[tile]}, step=step)
    time.sleep(QUIET_SECONDS)
    return folder


@pytest.fixture(scope="module")
def tiled(tmp_path_factory):
    """Whole fields in chunks of 3, from a job that restarted on other tiles within a chunk."""
    folder = record_stripes(tmp_path_factory.mktemp("tiles"), 2, range(250), **SHORT_CHUNKS)
    return record_stripes(folder, 4, range(200, 400), **SHORT_CHUNKS)


VIEWS = {
    "whole fields": (lambda data: data, 1),
    "patches": (lambda data: data.patches((32, 16)), 1),
    "windows": (lambda data: data.windows(3), 2),  # those of one chunk reach into the next
}


@pytest.mark.slow
@pytest.mark.parametrize("view", VIEWS)
def test_tiles_are_shuffled_by_their_chunks(tiled, unpacked, view):
    make, most = VIEWS[view]
    wanted, data = make(amsrecord.open(tiled)).read()["inputs"], make(amsrecord.open(tiled))
    loader = Loader(data, 16, shuffle=True, buffer_bytes=wanted.nbytes // 2)
    assert "chunks" in loader.state_dict()
    unpacked.clear()
    found = np.concatenate([batch["inputs"] for batch in loader])
    assert sorted(map(bytes, found)) == sorted(map(bytes, wanted)) and (found != wanted).any()
    assert max(unpacked.values()) == most


@pytest.mark.slow
def test_an_epoch_of_tiles_ends_as_it_began_after_a_restart_without_gzip(tmp_path):
    data = amsrecord.open(record_stripes(tmp_path, 2, range(200), **SHORT_CHUNKS))
    options = {"shuffle": True, "buffer_bytes": 2**22}
    wanted = [bytes(batch["inputs"]) for batch in Loader(data, 8, **options)]
    list(islice(first := Loader(data, 8, **options), 5))
    assert "chunks" in first.state_dict()
    record_stripes(tmp_path, 4, range(200, 210), fsync=False)
    (loader := Loader(data.refresh(), 8, **options)).load_state_dict(first.state_dict())
    assert [bytes(batch["inputs"]) for batch in loader] == wanted[5:]
    assert len({bytes(row) for batch in loader for row in batch["inputs"]}) == 210


def test_ranks_share_only_the_chunks_in_which_their_streams_begin(folder, unpacked):
    for rank in range(4):
        ids(Loader(amsrecord.open(folder), 32, shard=(rank, 4), **SHUFFLED))
    assert max(unpacked.values()) <= 2
    assert sum(count == 2 for count in unpacked.values()) <= 3 * 3  # for each of three columns


def test_a_batch_mixes_many_chunks(folder):
    for batch in Loader(amsrecord.open(folder), 256, remainder="drop", **SHUFFLED):
        assert len({row // CHUNK for row in ids([batch])}) >= 12


@pytest.mark.slow
@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    st.integers(20, 150), st.integers(1, 5), st.integers(0, 9), st.integers(1, 20), st.booleans()
)
def test_any_ranks_resume_with_the_same_global_batches(folder, batch, size, seed, done, repeat):
    data, options = amsrecord.open(folder), {"seed": seed, "repeat": repeat, **SHUFFLED}
    count = len(data) // (batch * size) + 5 * repeat
    wanted = ids(islice(Loader(data, batch * size, **options), count))
    assert len(set(wanted[: len(data)])) == min(len(data), len(wanted))
    ids(islice(first := Loader(data, batch * size, **options), done))
    shares = []
    for rank in range(size):
        loader = Loader(data, batch, shard=(rank, size), **options)
        loader.load_state_dict(json.loads(json.dumps(first.state_dict())))
        shares.append(islice(loader, count - done))
    assert ids(own for step in zip(*shares) for own in step) == wanted[done * batch * size :]


def test_files_from_before_keep_their_order_and_their_states(tmp_path):
    plain = amsrecord.open(record_ranks(tmp_path / "plain", fsync=False))
    for path in record_ranks(tmp_path / "old", **GZIP).iterdir():
        with h5py.File(path, "r+") as file:
            del file.attrs["amsrecord_by_chunk"]
            write_seal(file["/"], "gas")
    states, orders = [], []
    for data in (plain, amsrecord.open(tmp_path / "old")):
        orders.append(ids(islice(loader := Loader(data, 100, **SHUFFLED), 70)))
        states.append({**loader.state_dict(), "files": None})
    assert orders[0] == orders[1] and states[0] == states[1]


@pytest.mark.parametrize("repeat", [False, True])
def test_an_epoch_that_began_on_plain_files_ends_on_compressed_ones(tmp_path, folder, repeat):
    plain, options = amsrecord.open(record_ranks(tmp_path, fsync=False)), {"repeat": repeat}
    loader, seen = Loader(plain, 100, **SHUFFLED, **options), []
    for count in (50, 50, 61):
        seen += ids(islice(loader, count))
        state, loader = (
            loader.state_dict(),
            Loader(amsrecord.open(folder), 100, **SHUFFLED, **options),
        )
        loader.load_state_dict(state)
    assert seen == ids(Loader(plain, 100, **SHUFFLED))


def test_an_epoch_that_was_shuffled_by_other_chunks_is_refused(tmp_path, folder):
    ids(islice(first := Loader(amsrecord.open(folder), 100, **SHUFFLED), 3))
    for name, options in {"plain": {"fsync": False}, "other": GZIP | {"chunk_rows": 300}}.items():
        loader = Loader(amsrecord.open(record_ranks(tmp_path / name, **options)), 100, **SHUFFLED)
        with pytest.raises(ValueError, match="shuffled by compressed chunks"):
            loader.load_state_dict(first.state_dict())


def test_an_epoch_ends_as_it_began_after_the_files_have_grown(tmp_path):
    data = amsrecord.open(record_ranks(tmp_path, **GZIP))
    wanted = ids(Loader(data, 100, **SHUFFLED))
    seen = ids(islice(first := Loader(data, 100, **SHUFFLED), 30))
    record(tmp_path, 1000, start=20_000, per_step=1000, **GZIP)
    record(tmp_path, 1000, start=30_000, per_step=1000, rank=3)
    loader = Loader(data.refresh(), 100, **SHUFFLED)
    loader.load_state_dict(first.state_dict())
    assert seen + ids(loader) == wanted
    assert len(set(ids(loader))) == len(wanted) + 2000


@pytest.mark.slow
def test_persistent_workers_that_missed_a_state_of_another_order_are_refused(tmp_path, folder):
    torch = pytest.importorskip("torch")
    plain = amsrecord.open(record_ranks(tmp_path, fsync=False))
    ids(islice(first := Loader(plain, 100, **SHUFFLED), 30))
    loader = amsrecord.torch.Loader(amsrecord.open(folder), 100, **SHUFFLED)
    passes = torch.utils.data.DataLoader(loader, None, num_workers=2, persistent_workers=True)
    next(iter(passes))
    loader.load_state_dict(first.state_dict())
    with pytest.raises(ValueError, match="new DataLoader"):
        list(passes)


def peak_bytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_narrow_field_does_not_make_a_wide_one_read_far_ahead(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_dataset("label", data=np.arange(500), chunks=(500,), compression="gzip")
        file.create_dataset("x", data=np.zeros((500, 8192)), chunks=(1, 8192), compression="gzip")
    loader = Loader(amsrecord.open(path), 4, buffer_bytes=2**20)
    assert peak_bytes(lambda: next(iter(loader))) < 8 * 2**20


@pytest.mark.slow
def test_one_row_of_huge_chunks_does_not_unpack_all_columns_at_once(tmp_path):
    data = amsrecord.open(record(tmp_path, 10, widths=(40, 1), **GZIP | {"chunk_rows": 2**19}))
    assert peak_bytes(lambda: data[0]) < 48 * 2**20


def test_damage_in_a_narrow_fields_chunk_spares_the_other_rows(tmp_path):
    with amsrecord.Recorder(tmp_path, "gas", layout="tensors", **SHORT_CHUNKS) as rec:
        rec.append(np.arange(60.0).reshape(30, 2), np.zeros((30, 8192)))
    with h5py.File(rec.path) as file, open(rec.path, "r+b") as raw:
        raw.seek(file["input_data"].id.get_chunk_info(0).byte_offset + 4)
        raw.write(b"\xff\x00\xff")
    data = amsrecord.open(tmp_path)
    assert data[3:]["inputs"][0].tolist() == [6, 7]
    with pytest.raises(amsrecord.FileError, match="rows 0 to 2"):
        data[0]


def test_a_reader_that_skips_rounds_holds_no_more_remnants(folder):
    table = table_of(amsrecord.open(folder))
    reader = ChunkReader(table, edges := table.shuffled_chunks, streams=2)
    for start in edges[:30]:
        (piece,) = reader.read(np.array([start + 1]), np.array([start + 3]))
        assert ids([piece]) == [start + 1, start + 2] and len(reader._remnants) <= 4

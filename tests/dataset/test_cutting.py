"""Regions, patches and labels, in any order with other selections, against NumPy."""

import itertools
import pickle

import numpy as np
import pytest
from jobs import decompose, field, record_tiles
from support import advises, record, write_arrays

import amsrecord
from amsrecord._io.rawfile import RawFile

GRID, STEPS = (48, 40), 9


@pytest.fixture(scope="module", params=["tiles", "one file", "gzip"])
def campaign(request, tmp_path_factory):
    """Two runs, which restart on other tiles. Their fields differ by 1/16."""
    folder, rng = tmp_path_factory.mktemp("campaign"), np.random.default_rng(0)
    for run in range(2):
        options = {"run": f"job{run}", "attrs": {"nu": run + 0.5}, "attempt": run}
        if request.param == "one file":
            record_tiles(folder, GRID, [None], range(STEPS), **options)
            continue
        options["compression"] = "gzip" if request.param == "gzip" else None
        record_tiles(folder, GRID, decompose(GRID, (2, 1), rng), range(6), **options)
        tiles = decompose(GRID, (2, 3), rng)
        record_tiles(folder, GRID, tiles, range(4, STEPS), restart_step=4, **options)
    return folder


class Model:
    """Values as (rows, window, channels, *grid), with each row's run, steps and block."""

    def __init__(self):
        pairs = list(itertools.product(range(2), range(STEPS)))
        self.values = np.array([[field(step, GRID, run)] for run, step in pairs])
        self.runs, self.steps = np.array(pairs).T
        self.blocks = np.zeros(len(pairs), int)
        self.windowed = False

    def keep(self, rows):
        for name in ("values", "runs", "steps", "blocks"):
            setattr(self, name, getattr(self, name)[rows])

    def all_steps(self):
        return self.steps[:, None] + np.arange(self.values.shape[1])


def region(rng, data, model):
    block = []
    for size in model.values.shape[3:]:
        start = int(rng.integers(size))
        block.append(
            slice(start, int(rng.integers(start, size)) + 1, int(rng.choice([1, 1, 2, 3])))
        )
    model.values = model.values[(..., *block)]
    return data.region(tuple(block))


def patches(rng, data, model):
    grid = model.values.shape[3:]
    shape = [int(rng.integers(size // 3, size)) + 1 for size in grid]
    stride = (
        [int(rng.integers(size // 3, size)) + 1 for size in grid] if rng.random() < 0.5 else None
    )
    view = np.lib.stride_tricks.sliding_window_view(model.values, shape, (3, 4))
    view = view[:, :, :, :: (stride or shape)[0], :: (stride or shape)[1]]
    count, rows = view.shape[3] * view.shape[4], len(view)
    model.keep(np.arange(rows).repeat(count))
    model.values = np.moveaxis(view, (3, 4), (1, 2)).reshape(rows * count, *view.shape[1:3], *shape)
    model.blocks = model.blocks * count + np.tile(np.arange(count), rows)
    return data.patches(shape, stride)


def steps(rng, data, model):
    wanted = np.flatnonzero(rng.random(STEPS) < 0.85)
    model.keep(np.isin(model.all_steps(), wanted).all(1))
    return data.select(steps=wanted.tolist())


def where(rng, data, model):
    def passes(values):
        return values.reshape(len(values), -1)[:, 0] // 1 % 7 != 3

    model.keep(passes(model.values) if len(model.values) else [])
    return data.select(where=lambda rows: passes(rows["inputs"]))


def split(rng, data, model):
    if len(set(model.runs)) < 2:
        return data
    side = data.split(0.5, by="run")[0]
    model.keep(model.runs == int(next(iter(side.runs))[3:]))
    return side


def windows(rng, data, model):
    if model.windowed:
        return data
    keys = {key: row for row, key in enumerate(zip(model.runs, model.blocks, model.steps))}
    pairs = [(row, keys[r, b, s + 1]) for (r, b, s), row in keys.items() if (r, b, s + 1) in keys]
    if not pairs:
        return data
    values = model.values[np.array(pairs), 0]
    model.keep([first for first, _ in pairs])
    model.values, model.windowed = values, True
    return data.windows(2)


def refresh(rng, data, model):
    return data.refresh()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_compositions(campaign, seed, tmp_path):
    rng, model = np.random.default_rng(seed), Model()
    data = amsrecord.open(campaign).with_fields("nu")
    for index in rng.integers(0, 9, 5):
        operation = [region, region, patches, patches, steps, where, split, windows, refresh][index]
        data = operation(rng, data, model) if len(data) else data
    data = pickle.loads(pickle.dumps(data.with_fields("step")))
    wanted = model.values if model.windowed else model.values[:, 0]
    assert len(data) == len(wanted) and data.steps.tolist() == sorted(set(model.steps))
    if not len(data):
        return
    picks = rng.integers(0, len(data), 7)
    for key in (picks, slice(None), picks):  # the last finds its rows verified
        batch = data[key]
        np.testing.assert_array_equal(batch["inputs"], wanted[key])
        for name, values in (("step", model.all_steps()), ("t", model.all_steps() / 2)):
            np.testing.assert_array_equal(batch[name].ravel(), values[key].ravel())
        assert (model.runs[key] + 0.5 == batch["nu"].T).all()
    np.testing.assert_array_equal(data.column("p"), wanted[..., 0, :, :])
    np.testing.assert_allclose(data.stats()["inputs"].mean, model.values.mean((0, 1, 3, 4)))

    def epoch(shard, size, state=None):
        loader = amsrecord.Loader(data, size, shuffle=True, shard=shard, remainder="keep")
        loader.load_state_dict(state or loader.state_dict())
        return [(batch["inputs"], loader.state_dict()) for batch in loader]

    whole = epoch((0, 1), 4)
    order = np.concatenate([values for values, _ in whole])
    assert sorted(row.tobytes() for row in order) == sorted(row.tobytes() for row in wanted)
    for rank in range(4):
        rest = [values[0] for values, _ in epoch((rank, 4), 1, whole[0][1])]
        assert [row.tobytes() for row in rest] == [row.tobytes() for row in order[4 + rank :: 4]]
    if len(data.runs) == 1:
        amsrecord.convert(data, tmp_path / "copy.h5", layout="tensors")
        copy = amsrecord.open(tmp_path / "copy.h5").read()
        np.testing.assert_array_equal(copy["inputs"], wanted)
        np.testing.assert_array_equal(copy["step"], data.column("step"))


@pytest.fixture
def bytes_read(monkeypatch, python_reads):
    sizes = []
    for real in (RawFile.read_all, RawFile.read_each, RawFile.read_into):

        def counting(self, *given, real=real):
            result = real(self, *given)
            sizes.append(result if isinstance(result, int) else len(result))
            return result

        monkeypatch.setattr(RawFile, real.__name__, counting)
    return sizes


def test_only_what_is_touched_is_read(tmp_path, bytes_read):
    grid = (128, 128)
    record_tiles(tmp_path, grid, decompose(grid, (2, 1)), range(40))
    data, snapshot = amsrecord.open(tmp_path, fields=["inputs"]), field(0, grid).nbytes
    for most in (0.55, 0.03):  # a tile is verified whole, but once
        bytes_read.clear()
        assert data.region(np.s_[3:9, 10:90]).read()["inputs"].shape == (40, 3, 6, 80)
        assert 0 < sum(bytes_read) < most * 40 * snapshot
    bytes_read.clear()
    patched = amsrecord.open(tmp_path, fields=["inputs"]).patches(32)
    for _ in amsrecord.Loader(patched, 16, shuffle=True, buffer_bytes=10 * snapshot):
        pass
    assert 40 * snapshot <= sum(bytes_read) < 1.5 * 40 * snapshot


def test_a_loader_of_patches_resumes_after_a_restart(tmp_path):
    record_tiles(tmp_path, GRID, decompose(GRID, (2, 2)), range(10))
    data = amsrecord.open(tmp_path).patches(20)
    batches = iter(loader := amsrecord.Loader(data, 8, shuffle=True))
    next(batches)
    state, rest = loader.state_dict(), [batch["inputs"] for batch in batches]
    record_tiles(tmp_path, GRID, decompose(GRID, (3, 1)), range(10, 14), restart_step=10)
    (loader := amsrecord.Loader(data.refresh(), 8, shuffle=True)).load_state_dict(state)
    np.testing.assert_array_equal([batch["inputs"] for batch in loader], rest)
    assert len(loader) == 14 * 4 // 8
    record_tiles(tmp_path, GRID, decompose(GRID, (3, 1)), range(9, 14), restart_step=9)
    with pytest.raises(ValueError, match="rolled back"):
        amsrecord.Loader(data.refresh(), 8, shuffle=True).load_state_dict(state)


def test_blocks_of_a_volume(tmp_path):
    grid = (20, 18, 16)
    record_tiles(tmp_path, grid, decompose(grid, (2, 1, 1)), range(2))
    data, wanted = amsrecord.open(tmp_path), field(1, grid)
    for block in (np.s_[3:4], np.s_[..., -3:], np.s_[8:12, ::5, 1::4], np.s_[:, 2:3, :]):
        whole = np.index_exp[:] + (block if isinstance(block, tuple) else (block,))
        np.testing.assert_array_equal(data.region(block)[1]["inputs"], wanted[whole])
    picked = data.select(columns=["v[1]", "p"]).patches(4)[2 * 80 - 1]["inputs"]
    np.testing.assert_array_equal(picked, wanted[[2, 0], 16:, 12:16, 12:])
    assert data.patches(4).locate(80).step == data.patches(4).locate(80).row == 1


@pytest.mark.slow
def test_refusals(campaign, tmp_path):
    data = amsrecord.open(campaign)
    for call in (
        lambda: data.region(np.s_[:49]),
        lambda: data.region(np.s_[5:5]),
        lambda: data.region(np.s_[::-1]),
        lambda: data.patches((49, 2)),
        lambda: data.patches((2, 2, 2)),
        lambda: data.patches(2, 0),
        lambda: data.with_fields("t"),
        lambda: data.with_fields("p"),
        lambda: data.with_fields("gamma"),
        data.with_fields,
    ):
        with pytest.raises(ValueError):
            call()
    with advises("np.s_[5:6, :]"):
        data.region(np.s_[5, :])
    with advises("these patches overlap", "by='step'"):
        data.patches(8, 4).region(np.s_[:6]).split(0.5, by="row")
    assert all(
        map(len, data.patches(8, 4).split(0.5, by="step") + data.patches(8).split(0.5, by="row"))
    )
    with advises("record its snapshots with grid="):
        amsrecord.open(record(tmp_path, 3)).patches(2)
    assert data.region(np.s_[5:6, :])[0]["inputs"].shape == (3, 1, 40)


def test_labels_of_plain_rows(tmp_path):
    for run, rank in itertools.product(range(2), range(2)):
        attrs = {"nu": run, "b": [run, 0.5], "code": "x"}
        record(tmp_path, 4, per_step=2, rank=rank, run=f"job{run}", attrs=attrs)
    data = amsrecord.open(tmp_path)
    labelled = data.with_fields("step", "rank", "run", "nu", "b").select(columns=["input_0"])
    for index, row in enumerate(labelled.__getitems__(range(16))):
        place = data.locate(index)
        assert [row["step"], row["rank"], f"job{row['run']}"] == [place.step, place.rank, place.run]
        assert (row["nu"], row["b"].tolist()) == (row["run"], [row["run"], 0.5])
    (batch,) = amsrecord.Loader(labelled, 16, normalize=labelled.stats(), dtype="float32")
    assert batch["b"].dtype == float and batch["b"][-1].tolist() == [1, 0.5]
    apart = [data.select(runs=run).with_fields("run") for run in ("job1", "job0")]
    assert amsrecord.concat(apart).column("run").tolist() == [0] * 8 + [1] * 8
    with pytest.raises(amsrecord.DataError, match="is text"):
        data.with_fields("code")
    other = amsrecord.open(write_arrays(tmp_path / "other.h5", x=np.ones(3), y=np.ones(3)))
    assert other.with_fields("run").select(columns=["x"]).fields == ("x", "run")
    with pytest.raises(amsrecord.DataError, match="no step"):
        other.with_fields("step")


def test_patches_of_two_cuts_are_not_split_by_row(tmp_path):
    with amsrecord.Recorder(tmp_path, "flow", grid=(8, 8)) as rec:
        for step in range(10):
            rec.append({"u": np.arange(64.0).reshape(8, 8) + 64 * step}, step=step)
    data = amsrecord.open(tmp_path)
    patches = data.patches(4)
    for other in (data.region(np.s_[1:, 1:]).patches(4), data.region(np.s_[:4, :4])):
        with pytest.raises(ValueError, match="share cells"):
            amsrecord.concat([patches, other]).split(0.3, by="row")
    train, held_out = amsrecord.concat([patches, data.patches(4)]).split(0.3, by="row")
    assert not np.intersect1d(train.column("u"), held_out.column("u")).size

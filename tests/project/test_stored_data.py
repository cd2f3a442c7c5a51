"""Stored data keeps opening. Never regenerate these fixtures: a new format adds its own."""

import json
import pickle
import shutil

import numpy as np
import pytest
from support import ROOT, assert_holds, record, rows

import amsrecord

V1 = ROOT / "tests/fixtures/v1"


@pytest.mark.parametrize(
    ("name", "count", "widths", "last_step", "options"),
    [
        ("plain_0.h5", 100, (2, 1), -1, {"dtype": "f4"}),
        ("full_3.debug.h5", 100, (2, 1), 9, {"rank": 3, "store_predicate": True}),
        ("gzip_0.h5", 100, (2, 1), 9, {"compression": "gzip"}),
        ("torn_0.h5", 4, (16, 1), 0, {}),
    ],
)
def test_recordings_open_and_resume(tmp_path, name, count, widths, last_step, options):
    data = amsrecord.open(V1 / name)
    np.testing.assert_array_equal(data.read()["inputs"], rows(0, count, *widths)[0])
    assert (data.domain_name, data.locate(-1).step) == ("gas", last_step)
    path = shutil.copyfile(V1 / name, tmp_path / name)
    record(tmp_path, 20, start=count, widths=widths, prefix=name.split("_")[0], **options)
    assert_holds(path, count + 20, widths)


def test_labels_predicates_and_weights():
    data = amsrecord.open(V1 / "full_3.debug.h5")
    assert (data.input_names, data.units) == (("density", "energy"), {"pressure": "Pa"})
    assert data.column("predicate").tolist() == [row % 3 == 0 for row in range(100)]
    assert amsrecord.open(V1 / "sampled_0.h5").column("weight").tolist() == [2] * 49


def test_statistics():
    stats = amsrecord.Stats.load(V1 / "stats.h5")
    assert stats["inputs"].names == ("density", "energy")
    assert stats["inputs"].mean.tolist() == [49.5, 49.5625]
    normal = stats.normalize({"outputs": np.zeros((1, 1))})["outputs"]
    assert normal.item() == pytest.approx(49.5 / np.arange(100).std())


def test_a_loader_state():
    saved = json.loads((V1 / "loader.json").read_text())
    data = amsrecord.open(V1 / "gzip_0.h5")
    loader = amsrecord.Loader(data, 8, shuffle=True, seed=7, buffer_bytes=1000)
    loader.load_state_dict(saved["state"])
    assert [batch["inputs"][:, 0].tolist() for batch in loader] == saved["remaining"]


def test_pickled_statistics():
    stats = pickle.loads((V1 / "stats.pickle").read_bytes())
    assert stats["inputs"].names == ("density", "energy")
    assert stats.denormalize({"inputs": np.zeros((1, 2))})["inputs"].tolist() == [[49.5, 49.5625]]


@pytest.mark.parametrize("name", ["plain_0.h5", "full_3.debug.h5"])
def test_recordings_that_lost_their_end_and_with_it_their_index_are_repaired(tmp_path, name):
    (path := tmp_path / name).write_bytes((V1 / name).read_bytes()[:-4096])
    assert amsrecord.repair(path, apply=True).ok
    assert_holds(path, 100)

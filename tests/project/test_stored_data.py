"""Stored data keeps opening. Never regenerate these fixtures: a new format adds its own."""

import gzip
import json
import shutil

import numpy as np
import pytest
from jobs import decompose, field, record_tiles
from kinds import LATER, write_fixture
from support import ROOT, assert_holds, python, record, rows, run

import amsrecord

FIXTURES = ROOT / "tests/fixtures"
V1, V3 = FIXTURES / "v1", FIXTURES / "v3"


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


@pytest.mark.parametrize("name", ["plain_0.h5", "full_3.debug.h5"])
def test_recordings_that_lost_their_end_and_with_it_their_index_are_repaired(tmp_path, name):
    (path := tmp_path / name).write_bytes((V1 / name).read_bytes()[:-4096])
    assert amsrecord.repair(path, apply=True).ok
    assert_holds(path, 100)


@pytest.mark.parametrize("name", LATER)
def test_tensors_extras_and_runs_open_and_resume(tmp_path, name):
    kind, options = LATER[name]
    data = amsrecord.open(FIXTURES / name)
    batch, steps = data.read(), [row // 5 for row in range(10)]
    expected = dict(zip(("inputs", "outputs"), kind.sides(0, 10))) | kind.extra_values(0, 10)
    assert batch.keys() == expected.keys()
    for key, values in expected.items():
        np.testing.assert_array_equal(batch[key], values, strict=True)
    (tmp_path / options.get("run", "")).mkdir(exist_ok=True)
    shutil.copyfile(FIXTURES / name, tmp_path / options.get("run", "") / "gas_0.h5")
    with amsrecord.Recorder(tmp_path, "gas", **kind.options, **options) as rec:
        kind.append(rec, 10, 13, step=2)
    kind.assert_holds(rec.path, 13)
    kind.assert_extras(rec.path, [*steps, 2, 2, 2])


def test_stored_shapes_runs_and_missing_extras():
    assert amsrecord.open(V1 / "shapes_0.h5").column("strain")[3].tolist() == [
        [3, 3.0625],
        [3.125, 3.1875],
    ]
    assert list(amsrecord.info(V1 / "run_0.h5")["domains"][0]["runs"]) == ["job7"]
    data = amsrecord.open(FIXTURES / "v2/missing_0.h5", fields=["inputs", "e00"])
    assert data.column("e00").tolist() == [-1, -1, -1, 4, 5]


def test_checksums(tmp_path):
    data = amsrecord.open(FIXTURES / "v3/extras_0.h5")
    assert (data.input_names, data.units) == (("a", "b"), {"a": "m"})
    assert amsrecord.info(data.files)["domains"][0]["runs"]["v3"]["attrs"]["eos"] == "ideal"
    image = data.files[0].read_bytes().replace(np.float64(7.0625).tobytes(), bytes(8))
    (path := tmp_path / "gas_0.h5").write_bytes(
        image.replace(np.float64(7.0625).tobytes(), bytes(8))
    )
    with pytest.raises(amsrecord.FileError, match="rows 0 to 9 of 'input_1'"):
        amsrecord.open(path).read()


def test_a_file_with_checksums_that_was_not_closed(tmp_path):
    """It was sampled, rolled back, and flushed after 15 rows. The fixture is packed."""
    path = tmp_path / "gas_0.debug.h5"
    path.write_bytes(gzip.decompress((FIXTURES / "v3/killed_0.debug.h5.gz").read_bytes()))
    batch = amsrecord.open(path).read()
    np.testing.assert_array_equal(batch["inputs"], rows(0, 20)[0])
    assert batch["weight"].tolist() == [1] * 20
    assert batch["predicate"].tolist() == [row % 3 == 0 for row in range(20)]
    options = {"store_predicate": True, "sample": amsrecord.UniformSampler(1.0)}
    assert_holds(record(tmp_path, 5, start=20, per_step=5, **options), 25)


@pytest.fixture
def jobs(tmp_path):
    """A flow on tiles and some particles, each run on three ranks and restarted on two."""
    run(["tar", "xf", FIXTURES / "v3/jobs.tar.gz"], cwd=tmp_path)
    return tmp_path


def test_tiles_and_starts_open_and_resume(jobs):
    grid = (6, 4)
    expected = [field(step, grid, attempt) for step, attempt in enumerate([0, 0, 0, 1, 1, 1])]
    np.testing.assert_array_equal(amsrecord.open(jobs / "flow").column("inputs"), expected)
    record_tiles(jobs / "flow", grid, decompose(grid, (3, 1)), [5], attempt=2, restart_step=5)
    expected[5] = field(5, grid, 2)
    np.testing.assert_array_equal(amsrecord.open(jobs / "flow").column("inputs"), expected)


def test_a_loader_state_on_compressed_chunks():
    saved = json.loads((V3 / "loader.json").read_text())
    data = amsrecord.open(V3 / "by_chunk_0.h5")
    loader = amsrecord.Loader(data, 8, shuffle=True, seed=7, buffer_bytes=2**16)
    loader.load_state_dict(saved["state"])
    assert [batch["inputs"][:, 0].tolist() for batch in loader] == saved["remaining"]


def test_the_order_and_the_split_of_patches(jobs):
    def corners(batch):
        return batch["inputs"][:, 0, 0, 0].astype(int).tolist()

    patches = amsrecord.open(jobs / "flow").patches((3, 2))
    first = next(iter(amsrecord.Loader(patches, 24, shuffle=True, seed=7)))
    assert corners(first)[:6] == [20014, 0, 30000, 10012, 2, 10000]
    held_out = patches.split(0.3, by="row")[1]
    assert corners(held_out.read()) == [12, 14, 20000, 20002, 30012, 40002, 40012, 50002]


def test_frames_and_a_large_attribute(jobs):
    data = amsrecord.open(jobs / "dust")
    batch = data.frames("id").read()
    assert batch["ptr"].tolist() == [0, 4, 7, 11]
    assert batch["id"].tolist() == [0, 1, 2, 3, 0, 1, 2, 0, 1, 2, 3]
    (attrs,) = data.runs.values()
    np.testing.assert_array_equal(attrs["edges"], np.arange(20_000).reshape(-1, 2) % 7)


def test_statistics_by_channel():
    stats = amsrecord.Stats.load(FIXTURES / "v2/stats.h5")
    normal = stats.normalize({"outputs": np.full((1, 1, 7, 7), -4.5)})["outputs"]
    assert (stats["outputs"].pooled_axes, abs(normal).max()) == (2, pytest.approx(0, abs=1e-6))


@pytest.mark.slow
def test_the_first_release_reads_format_1_and_refuses_later_ones(tmp_path):
    if run(
        ["git", "archive", "-o", tmp_path / "old.tar", "43419f8"], cwd=ROOT, check=False
    ).returncode:
        pytest.skip("this is no clone with the history")
    run(["tar", "xf", "old.tar", "amsrecord"], cwd=tmp_path)
    for name, (kind, options) in LATER.items():  # today's code writes them all in format 3
        write_fixture(tmp_path / "now" / name, kind, options)
    source = """
        import pytest, shutil
        from kinds import LATER
        assert amsrecord.__file__.startswith(os.getcwd())
        for folder in sys.argv[1:]:
            for name, (kind, _) in LATER.items():
                path = shutil.copyfile(f"{folder}/{name}", "gas_0.h5")
                version = "3" if folder.endswith("now") else name[1]
                if version == "1":
                    batch = amsrecord.open(path).read()
                    for side, values in zip(("inputs", "outputs"), kind.sides(0, 10)):
                        np.testing.assert_array_equal(batch[side], values)
                    amsrecord.rollback(path, 1, apply=True)
                    kind.assert_holds(path, 5)
                    continue
                for call in (
                    amsrecord.open,
                    lambda _: amsrecord.Recorder(".", "gas"),
                    lambda to: amsrecord.rollback(to, 0, apply=True),
                ):
                    with pytest.raises(amsrecord.DataError, match=f"version {version}"):
                        call(path)
                assert not amsrecord.repair(path, apply=True).ok
                kind.assert_holds(path, 10)
        with pytest.raises(amsrecord.DataError, match="version 2"):
            amsrecord.Stats.load(sys.argv[1] + "/v2/stats.h5")
        with pytest.raises(amsrecord.DataError, match="version 3"):
            amsrecord.Stats.load(sys.argv[1] + "/v3/stats_residuals.h5")
    """
    run(python(source, FIXTURES, tmp_path / "now"), cwd=tmp_path)


def test_a_compressed_and_rounded_file_that_a_kill_left(tmp_path):
    """Its last chunks are raw. The fixture is packed, since it is mostly slack."""
    path = tmp_path / "gas_0.h5"
    path.write_bytes(gzip.decompress((V1 / "gzip_killed_0.h5.gz").read_bytes()))
    np.testing.assert_array_equal(amsrecord.open(path).read()["inputs"], rows(0, 10)[0])
    assert_holds(record(tmp_path, 20, start=10, keep_bits=20), 30)

"""Sources and files whose rows would be lost, repeated or mislabelled if they were just read."""

import ast
import os
import re
import shutil

import h5py
import numpy as np
import pytest
from support import advises, append_like_ams, record, rows, write_arrays, write_like_ams

import amsrecord
from amsrecord import AmsrecordWarning, DataError, Recorder

pytestmark = pytest.mark.usefixtures("here")


def ids(data):
    return data.read()["inputs"][:, 0].astype(int).tolist()


def held_out(source, by="run"):
    return set(ids(amsrecord.open(source).split(0.25, by=by)[1]))


@pytest.mark.slow
def test_a_runs_side_depends_on_neither_the_other_sources_nor_the_way(tmp_path):
    for number in range(20):
        record(f"top/campaign/job{number}", 1, start=number)
    record("elsewhere/other0", 1, start=100)
    os.symlink(tmp_path / "top/campaign/job3", "latest")
    sides = held_out("top/campaign")
    assert sides == {2, 7, 9, 15, 17}  # as in version 1.1
    others = [f"top/campaign/job{number}" for number in range(20) if number != 3]
    for source in ("top", "top/*/job*/*.h5", ["top/campaign", "elsewhere"], [*others, "latest"]):
        with advises("and always open the same source. Or split by='folder' to"):
            held_out(source)
        assert held_out(source, "folder") - {100} == sides
    os.rename("top/campaign", "moved")
    assert held_out("moved") == sides


def test_folders_that_share_their_own_name_split_as_in_version_1_1():
    for number in range(8):
        record(f"sweep/case{number}/output", 1, start=number)
    assert held_out("sweep") == held_out("sweep/*/output/*.h5") == {1, 6}
    data = amsrecord.open("sweep")
    with advises("Hold some out by name, as with", "select(runs=['case0/output'])"):
        data.split(0.5, by="folder")
    assert ids(data.select(runs=["case0/output"])) == [0]


@pytest.mark.slow
def test_nested_runs_change_sides_only_on_request():
    for number in range(20):
        record(f"deep/c{number % 2}/r{number}", 1, start=number)
    record("other/r0", 1, start=100)
    with advises("Split by='path' to go by the paths below the", "'c0/r0'"):
        held_out("deep")
    assert held_out("deep", "path") == {19, 13}  # as in version 1.1
    assert held_out("deep", "folder") == held_out("deep/c0") | held_out("deep/c1")
    parts = [amsrecord.open(source) for source in ("deep", "deep/c0")]
    with advises("it could fall on both sides: split by='folder'"):
        amsrecord.concat(parts).split(0.25, by="path")
    train, held = amsrecord.concat(parts).split(0.25, by="folder")
    assert not set(ids(train)) & set(ids(held))


def test_runs_of_one_name_with_attrs_of_their_own_are_two():
    record("a", 1, run="job0", attrs={"nu": 1})
    record("b", 1, run="job0", attrs={"Re": 2})
    assert amsrecord.open([*"ab"]).runs == {"a/job0": {"nu": 1}, "b/job0": {"Re": 2}}


@pytest.mark.parametrize("source", ["top", "top/*", "top/*/", "top/*/*.h5"])
def test_a_link_to_a_run_that_is_gone(source):
    record("top/a", 3)
    os.symlink("purged", "top/b")
    os.symlink("purged", "top/a/mesh")
    with advises("top/b is a link to purged"):
        amsrecord.open(source)
    os.remove("top/b")
    assert len(amsrecord.open(source)) == 3


@pytest.mark.parametrize("joined", [False, True])
@pytest.mark.parametrize("stored", [False, True])
def test_runs_of_one_name_with_other_attrs_are_two(joined, stored):
    for nu, top in enumerate("ab", 1):
        place = {"directory": top, "run": "job0"} if stored else {"directory": f"{top}/job0"}
        record(count=2, start=10 * nu, attrs={"nu": nu}, **place)
    data = amsrecord.concat(map(amsrecord.open, "ab")) if joined else amsrecord.open([*"ab"])
    assert data.runs == {"a/job0": {"nu": 1}, "b/job0": {"nu": 2}}
    assert ids(data.select(runs="b/job0").refresh()) == [20, 21]
    assert data.locate(0).run == "a/job0"


def test_a_run_has_the_attrs_on_which_its_files_agree():
    record("node0", 1, run="job", rank=0, attrs={"nu": 1, "only_here": 5})
    record("node1", 1, run="job", rank=1, attrs={"nu": 1})
    assert amsrecord.open(["node0", "node1"]).runs == {"job": {"nu": 1, "only_here": 5}}
    record("node0", 1, run="job", rank=2, attrs={"nu": 2})
    assert amsrecord.open("node0").runs == {"job": {"only_here": 5}}
    assert amsrecord.info("node0")["domains"][0]["runs"]["job"]["attrs"] == {"only_here": 5}


def test_a_conversions_root_has_only_the_attrs_of_all_its_runs():
    record("sweep", 1, run="a", attrs={"nu": 1, "code": "x"})
    record("sweep", 1, run="b", attrs={"code": "x"})
    amsrecord.convert(amsrecord.open("sweep"), "all.h5")
    with h5py.File("all.h5") as file:
        assert (file.attrs["code"], "nu" in file.attrs) == ("x", False)


@pytest.mark.parametrize("below", ["job{}", "sweep/job{}/output"])
def test_a_stray_file_beside_the_runs(below):
    record("top", 10, start=1000)
    for number in range(30):
        os.makedirs(f"top/{number}_logs")
    for number in range(5):
        record(f"top/{below.format(number)}", 100, start=100 * number)
    for call in (amsrecord.info, amsrecord.check, lambda top: amsrecord.rollback(top, 0)):
        with pytest.raises(DataError, match="has data of its own"):
            call("top")
    with advises("'gas_0.h5'", f"'{below.format(0)}/gas_0.h5'") as said:
        amsrecord.open("top")
    here, folders = re.search("open '(.*)' for the first, or '(.*)' for", said[0]).groups()
    assert ids(amsrecord.open(here)) == list(range(1000, 1010))
    assert ids(amsrecord.open(folders)) == list(range(500))


def test_checkpoints_and_other_domains_hide_no_run():
    record("run", 10)
    os.mkdir("run/checkpoints")
    write_arrays("run/checkpoints/state_1.h5", u=np.ones(3))
    assert len(amsrecord.open("run")) == 10
    record("run/job0", 7, domain="solid")
    assert len(amsrecord.open("run", domain_name="solid")) == 7
    assert len(amsrecord.open("run", domain_name="gas")) == 10


def converted(source, target, **selection):
    amsrecord.convert(amsrecord.open(source).select(**selection), target)


def converted_twice(source, target):
    converted(source, "between.h5")
    converted("between.h5", target)


@pytest.mark.slow
@pytest.mark.parametrize("by_ams", [False, True])
@pytest.mark.parametrize("make", [shutil.copy, os.link, os.symlink, converted, converted_twice])
def test_rows_that_would_come_twice(tmp_path, make, by_ams):
    record("run", 7, start=100, rank=0)
    path = write_like_ams(tmp_path / "run/gas_1.h5", 10) if by_ams else record("run", 10, rank=1)
    make(path, "run/more.h5")
    with advises("To repeat rows on purpose, name both in a list", "gas_1.h5", "more.h5"):
        amsrecord.open("run")
    assert [f.kind for f in amsrecord.check("run").findings if f.severity == "error"] == [
        "same_rows"
    ]
    assert len(amsrecord.open("run/gas_*")) == 17
    listed = amsrecord.open([path, "run/more.h5"])
    joined = amsrecord.concat([amsrecord.open(path), amsrecord.open("run/more.h5")])
    for data in (listed, joined):
        assert ids(data) == [*range(10)] * 2
        with advises("them alone, or use by='step'"):
            data.split(0.5, by="row")


def test_a_repeated_source_splits_by_step_without_a_leak():
    shutil.copy(path := record("run", 40, per_step=4), "copy.h5")
    train, held = amsrecord.open([path, "copy.h5"]).split(0.5, by="step")
    assert len(train) == len(held) == 40 and not set(ids(train)) & set(ids(held))
    assert len(amsrecord.open(["run", "run"])) == 80
    with advises("found by two of the sources"):
        amsrecord.open(["run", path])


def test_a_conversion_of_several_files_is_known_beside_any():
    for rank in range(3):
        record("run", 5, rank=rank)
    converted("run", "all.h5")
    with advises("all.h5 was made from", "gas_2.h5"):
        amsrecord.open(["run/*2.h5", "all.h5"])


def test_conversions_of_one_source_go_together_unless_they_overlap():
    record("run", 40, per_step=4)
    converted("run", "parts/a.h5", steps=range(5))
    converted("run", "parts/b.h5", steps=range(5, 10))
    assert ids(amsrecord.open("parts")) == list(range(40))
    converted("run", "parts/c.h5", steps=range(4, 6))
    with advises("made from one stretch of rows"):
        amsrecord.open("parts")


@pytest.mark.slow
@pytest.mark.parametrize("count", [60, 30_000])  # the second has more ranges than are stored
@pytest.mark.parametrize("by", ["step", "row", "computed_by"])
def test_conversions_of_interleaved_rows_go_together(by, count):
    data = amsrecord.open(record("run", count, per_step=count // 20, store_predicate=True))
    sides = [data.select(computed_by=who) for who in ("physics", "surrogate")]
    for name, side in zip("ab", sides if by == "computed_by" else data.split(0.3, by=by)):
        amsrecord.convert(side, f"parts/{name}.h5")
    assert sorted(ids(amsrecord.open("parts"))) == list(range(count))
    assert amsrecord.check("parts").ok
    amsrecord.convert(data.select(steps=17, computed_by="physics"), "parts/c.h5")
    with advises("made from one stretch of rows"):
        amsrecord.open("parts")


def test_a_conversion_that_holds_rows_twice_splits_only_by_step():
    data = amsrecord.open(record("run", 40, per_step=4))
    amsrecord.convert(amsrecord.concat([data, data]), "twice.h5")
    converted("twice.h5", "again.h5")
    for twice in map(amsrecord.open, ("twice.h5", "again.h5")):
        with advises("Split before you convert, or use by='step'"):
            twice.split(0.3, by="row")
        train, held = twice.split(0.3, by="step")
        assert len(train) + len(held) == 80 and not set(ids(train)) & set(ids(held))
    amsrecord.convert(amsrecord.concat(data.split(0.5, by="row")), "once.h5")
    assert all(amsrecord.open("once.h5").split(0.5, by="row"))


@pytest.mark.parametrize("make", [shutil.copy, converted])
def test_a_backup_beside_a_file_of_ams_that_was_resumed(tmp_path, make):
    make(write_like_ams(tmp_path / "gas_0.h5", 10), "backup.h5")
    record(".", 5, start=10)
    with advises("so rows would come twice", "gas_0.h5", "backup.h5"):
        amsrecord.open(".")


def as_version_1_1_converted(source, path):
    """Without sections, and so also without the seal that names them."""
    converted(source, path)
    with h5py.File(path, "r+") as file:
        del file["amsrecord/sections"], file["amsrecord/checksums"]
        del file.attrs["amsrecord_sections"], file.attrs["amsrecord_seal"]
        file.attrs["amsrecord_format"] = 1
    return amsrecord.open(path)


def test_an_old_conversion_of_several_ranks_has_none():
    for rank in range(2):
        record("run", 2, start=2 * rank, rank=rank)
    with advises("convert those again"):
        as_version_1_1_converted("run", "old.h5").select(ranks=1)
    converted("run", "all.h5")
    assert ids(amsrecord.open("all.h5").select(ranks=1)) == [2, 3]


def test_a_backup_beside_the_repaired_file():
    path = record("run", 10)
    shutil.copy(path, "run/backup.h5")
    append_like_ams(path, 10, 20, (1, 1))
    amsrecord.repair(path, apply=True)
    with advises("gas_0.h5 was made from", "backup.h5"):
        amsrecord.open("run")


def test_ranks_of_ams_may_have_equal_bytes(tmp_path):
    shutil.copy(write_like_ams(tmp_path / "gas_0.h5", 5), "gas_1.h5")
    assert len(amsrecord.open(".")) == 10
    for rank in range(2):
        record(".", 1, rank=rank)
        assert len(amsrecord.open(".")) == 11 + rank


@pytest.mark.parametrize(
    "lines",
    [
        ["job1/gas_0.h5", "job2/gas_0.h5", "job3/gas_0.h5"],
        ["/gone/job1/gas_0.h5", "/gone/job2/gas_0.h5"],
        ["gas_0.h5", "job1/gas_0.h5"],
        ["present/gas_0.h5"],
        ["job1/gas_0.h5"],
        ["/gone/train/gas_0.h5"],
    ],
)
def test_entries_of_a_list_never_stand_for_another_file(tmp_path, lines):
    record(".", 5)
    os.mkdir("present")
    (tmp_path / "list.txt").write_text("\n".join(lines))
    with pytest.raises(FileNotFoundError, match="cannot find the file"):
        amsrecord.open("list.txt")


def test_a_list_that_moved_with_its_files(tmp_path):
    for number in (1, 2):
        record(f"set/job{number}", 1, start=number)
    (tmp_path / "set/list.txt").write_text("/gone/set/job2/gas_0.h5\n/gone/set/job1/gas_0.h5\n")
    assert ids(amsrecord.open("set/list.txt")) == [2, 1]


def test_a_file_without_names_beside_named_ones():
    record("run", 2, input_names=["a", "b"], output_names=["c"])
    record("run", 2, start=2, rank=1)
    with advises("read them by position, with fields=", "gas_1.h5 has no names") as said:
        amsrecord.open("run")
    data = amsrecord.open("run", fields=ast.literal_eval(said[0].rpartition("=")[2]))
    assert data.column("input_0").tolist() == [0, 1, 2, 3]


def test_a_file_without_units_does_not_take_those_of_the_others():
    paths = [record("run", 2, rank=n, units=u) for n, u in enumerate([{"input_0": "K"}, {}])]
    assert amsrecord.open("run").units == amsrecord.concat(map(amsrecord.open, paths)).units == {}


def test_a_unit_that_only_some_files_state_still_counts():
    paths = [record(u, 4, units={"input_1": u} if u != "none" else {}) for u in ("K", "none", "C")]
    partly, celsius = amsrecord.open(paths[:2]), amsrecord.open(paths[2])
    for some in (partly, amsrecord.concat(map(amsrecord.open, paths[:2]))):
        with advises("different units of 'input_1'"):
            amsrecord.concat([some, celsius])
        for data, other in ((some, celsius), (celsius, some)):
            with advises("the statistics have 'input_1' in"):
                amsrecord.Loader(data, 2, normalize=other.stats())


def test_the_caffe_layout_keeps_the_units_of_columns():
    for unit in "KC":
        data = amsrecord.open(record(unit, 4, units={"input_1": unit}))
        amsrecord.convert(data, f"{unit}.h5", layout="caffe")
    with advises("its columns' units are ('', 'K') and ('', 'C')"):
        amsrecord.open(["K.h5", "C.h5"])
    amsrecord.convert(amsrecord.open("K.h5"), "back.h5", layout="columns")
    assert amsrecord.open("back.h5").units == {"input_1": "K"}


def test_statistics_in_other_units():
    kelvin, celsius = (amsrecord.open(record(u, 4, units={"input_1": u})) for u in ("K", "degC"))
    kelvin.stats().save("stats.h5")
    stats, columns = amsrecord.Stats.load("stats.h5"), ["input_1", "output_0"]
    for data, own in [(celsius, stats), (celsius.select(columns=columns), stats.select(columns))]:
        with advises("have 'input_1' in 'K', but the data in 'degC'"):
            amsrecord.Loader(data, 2, normalize=own)


def test_an_extra_that_some_rows_lack_is_a_field_only_on_request():
    record("run", 3)
    with Recorder("run", "gas") as rec:
        rec.append(*rows(3, 5), extras={"material": 7})
    data, (about,) = amsrecord.open("run"), amsrecord.info("run")["domains"]
    assert data.fields == tuple(about["fields"]) == ("inputs", "outputs")
    assert (about["extras"], about["lacking_extras"]) == ([], {"material": 3})
    with advises("request: open with fields=", "['inputs', 'outputs', 'material']"):
        data.column("material")
    asked = amsrecord.open("run", fields=["inputs", "outputs", "material"])
    assert asked.column("material").tolist() == [-1, -1, -1, 7, 7]
    with advises("lacks the extras 'material'"):
        amsrecord.convert(data, "all.h5", layout="caffe")


def test_rows_that_ams_never_wrote_are_left_out(tmp_path):
    path = write_like_ams(tmp_path / "gas_0.h5", 50, (1, 1), chunk=16)
    append_like_ams(path, 50, 80, (2, 1))
    with pytest.warns(AmsrecordWarning, match="rows 0 to 49 of 'input_1'.*left out"):
        data = amsrecord.open(path)
    (batch,) = amsrecord.Loader(data, 100, shuffle=True)
    np.testing.assert_array_equal(np.sort(batch["inputs"], 0), rows(50, 80)[0])
    assert ids(amsrecord.open(path, unwritten="drop")) == list(range(50, 80))
    assert not amsrecord.open(path, unwritten="fill")[:50]["inputs"][:, 1].any()


@pytest.mark.parametrize("fill", [None, 0, -9])
@pytest.mark.parametrize("count", [100, 20_000])  # the second is found only while reading
def test_rows_that_another_program_never_wrote_are_refused(count, fill):
    values = np.arange(1.0, count + 1)
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("x", (count,), "f8", chunks=(10,), fillvalue=fill)
        file["x"][:20], file["x"][70:] = values[:20], values[70:]
    with advises("Pass unwritten='drop' (--unwritten drop) to leave", "x.h5", "'x'"):
        list(amsrecord.Loader(amsrecord.open("x.h5"), 1000, shuffle=True))
    assert amsrecord.open("x.h5", unwritten="drop").column("x").tolist() == [
        *values[:20],
        *values[70:],
    ]
    values[20:70] = fill or 0
    np.testing.assert_array_equal(amsrecord.open("x.h5", unwritten="fill").column("x"), values)


@pytest.mark.parametrize("written", [slice(0, 50), slice(70, 90)])
def test_unwritten_rows_in_the_chunk_beside_a_gap_go_too(written):
    values = np.arange(400.0).reshape(200, 2)
    with h5py.File("x.h5", "w") as file:
        file["index"] = np.arange(200)
        for name, rows_in_chunk in (("x", 64), ("y", 32)):
            dataset = file.create_dataset(name, (200, 2), "f8", chunks=(rows_in_chunk, 2))
            dataset[written] = values[written]
    data = amsrecord.open("x.h5", unwritten="drop")
    np.testing.assert_array_equal(data.column("x"), values[written])


def test_a_virtual_dataset_with_a_gap():
    write_arrays("part.h5", x=np.ones((2, 2)))
    layout = h5py.VirtualLayout((5, 2), "f8")
    layout[:2] = h5py.VirtualSource("part.h5", "x", (2, 2))
    layout[3:, :1] = h5py.VirtualSource("part.h5", "x", (2, 2))[:, :1]
    with h5py.File("all.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    with advises("rows 2 to 4 of 'x' were never written"):
        amsrecord.open("all.h5")
    assert amsrecord.open("all.h5", unwritten="drop").column("x").tolist() == [[1, 1]] * 2
    with amsrecord.ArrayFile("all.h5") as file, advises("parts of it have no source"):
        file.read("x")


def test_a_surrogates_rows_count_only_on_request():
    data = amsrecord.open(record("run", 9, store_predicate=True), fields=["inputs"])
    torch = pytest.importorskip("torch")
    for use in (lambda own: own.stats(), lambda own: list(torch.utils.data.DataLoader(own))):
        with advises("data.select(computed_by='physics')"):
            use(data)
    physics = data.select(computed_by="physics")
    assert physics.stats()["inputs"].mean[0] == np.mean([1, 2, 4, 5, 7, 8])
    assert len(list(torch.utils.data.DataLoader(physics))) == 6


@pytest.mark.parametrize("dtype", ["int32", "uint8", bool])
def test_only_floating_point_types_are_taken(dtype):
    data = amsrecord.open(record("run", 50, sample=amsrecord.UniformSampler(0.4)))
    with advises("dtype='float32', or convert a single field"):
        data.read(dtype=dtype)
    assert set(data.read(dtype="float32")["weight"]) == {2.5}


def test_statistics_of_no_rows_normalise_nothing():
    data = amsrecord.open(record("run", 4, per_step=2))
    with advises("are of no finite value"):
        data.select(steps=9).stats().normalize(data[:2])


def test_windows_over_runs_that_recorded_at_different_paces():
    for run, gap in (("often", 1), ("seldom", 100)):
        with Recorder("sweep", "gas", run=run) as rec:
            for step in range(0, 4 * gap, gap):
                rec.append(np.array([step]), step=step)
    data = amsrecord.open("sweep")
    with advises("with select(runs=", "['often']", "every 1,", "every 100,"):
        data.windows(2)
    often, seldom = (data.select(runs=[run]).windows(2) for run in data.runs)
    assert often.read()["inputs"][..., 0].tolist() == [[0, 1], [1, 2], [2, 3]]
    with advises("their windows would span different times"):
        amsrecord.concat([often, seldom])


def test_a_conversion_pairs_no_steps_of_two_files_and_shares_none_between_sides():
    record("run", 8, per_step=2, prefix="first")
    record("run", 8, start=8, per_step=2, prefix="second")
    converted("run", "merged.h5")
    with advises("by version 1.1 from several files"):
        as_version_1_1_converted("run", "old.h5").windows(2)
    assert len(amsrecord.open("merged.h5").windows(2)) == 12
    amsrecord.convert(amsrecord.open("run").windows(2), "windows.h5")
    with advises("both sides would share steps"):
        amsrecord.open("windows.h5").split(0.5, by="step")


def test_matlabs_text_is_no_field():
    with h5py.File(write_arrays("m.mat", x=np.ones((3, 1)), name=np.uint16([[97]] * 3)), "r+") as f:
        f["name"].attrs["MATLAB_class"] = np.bytes_("char")
    assert amsrecord.open("m.mat").fields == ("x",)
    with advises("'name' is MATLAB's text"):
        amsrecord.open("m.mat", fields=["name"])

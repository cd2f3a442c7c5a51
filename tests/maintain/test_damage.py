"""Damage at rest gives the right values or an error, and `check` and `repair` agree with reads."""

import json
import os
import re
import shutil
import sys

import damage
import following
import h5py
import numpy as np
import pytest
from click.testing import CliRunner
from damage import LABELS, MAKERS, ROWS, plain, recorded
from kinds import Kind
from support import (
    ROOT,
    THOROUGH,
    advises,
    append_like_ams,
    assert_holds,
    contents,
    needing_a_copy,
    python,
    record,
    rows,
    run,
    steps_in,
    without_checksums,
)

import amsrecord
from amsrecord import FileError, Recorder
from amsrecord._cli import main


def finding(report, kind):
    (found,) = (own for own in report.findings if own.kind == kind)
    following.given(found.advice)
    return found


def put(path, address, data):
    with path.open("r+b") as file:
        file.seek(address)
        file.write(data)


def spoil(path, name, row):
    """Change the first bytes of one row of an uncompressed dataset."""
    with h5py.File(path) as file:
        dataset = file[name]
        chunk, offset = divmod(row, dataset.chunks[0])
        address = dataset.id.get_chunk_info(chunk).byte_offset + offset * dataset[0].nbytes
    put(path, address, b"\x55")


def set_length(path, name, length):
    with h5py.File(path) as file:
        address = h5py.h5o.get_info(file[name].id).addr + 32
        assert path.read_bytes()[address:][:8] == len(file[name]).to_bytes(8, "little")
    put(path, address, length.to_bytes(8, "little"))


@pytest.mark.slow
@pytest.mark.parametrize("kind", MAKERS)
def test_every_page_zeroed_and_bits_flipped(tmp_path, kind):
    command = [sys.executable, damage.__file__, tmp_path, kind, 40 if THOROUGH else 1, 0]
    verdicts = json.loads(run(command).stdout)
    assert verdicts.keys() <= set(damage.GOOD), verdicts
    assert verdicts["beyond repair"] and (kind == "format 1" or verdicts["repaired"])


@pytest.mark.slow
def test_no_size_in_the_heap_of_texts_hangs_hdf5(tmp_path):
    source = """
        import signal, time
        from pathlib import Path
        signal.alarm(100)
        image, path = Path(sys.argv[1]).read_bytes(), Path(sys.argv[2])
        def names():
            with amsrecord.ArrayFile(path) as file:
                return file.get_attr("/", "input_names")
        for cut in (0, 1):
            at = image.index(b"GCOL") + 24  # the first text's size, which now leads into zeros
            garbled = image[:at] + (2048).to_bytes(8, "little") + image[at + 8 :]
            path.write_bytes(garbled[: len(image) - cut])
            for pause in (0, 0.03):
                time.sleep(pause)
                for call in (lambda: amsrecord.open(path), names):
                    try:
                        call()
                        print("it was read")
                    except amsrecord.FileError as error:
                        assert path.name in str(error) and (cut or "garbled" in str(error)), error
            assert not amsrecord.repair(path).ok
    """
    for old in (ROOT / "tests/fixtures/v1/full_3.debug.h5", recorded(tmp_path, **LABELS)):
        assert not run(python(source, old, tmp_path / "copy.h5")).stdout


def test_check_lists_every_damaged_range_and_repair_keeps_the_rest(tmp_path):
    path = recorded(tmp_path, Kind(extras=("i8",)))
    for name, row in [("input_1", 3), ("output_0", 70), ("amsrecord/extras/e00", 40)]:
        spoil(path, name, row)
    spoil(path, "amsrecord/steps", 5)
    data = amsrecord.open(path)
    assert data[16:32]["inputs"].tolist() == rows(16, 32)[0].tolist()
    with advises("rows 0 to 15 of 'input_1'", "see what `amsrecord repair` can save"):
        data[5]
    found = finding(amsrecord.check(path), "unreadable")
    assert found.rows == 48 and re.findall(r"rows (\d+) to (\d+) of '(\S+)'", found.message) == [
        ("0", "15", "input_1"),
        ("5", "5", "amsrecord/steps"),
        ("32", "47", "amsrecord/extras/e00"),
        ("64", "79", "output_0"),
    ]
    assert amsrecord.repair(path, apply=True).findings[0].rows == 32
    kept, numbers = plain(path), [*range(16, 64), *range(80, 96)]
    assert kept["outputs"] == [[-row] for row in numbers]
    assert kept["step"] == [row // 16 if row < 80 else -1 for row in numbers]
    assert kept["e00"] == [None if row // 16 == 2 else row + 1 for row in numbers]
    side = contents(f"{path}.cut")  # which has the doubtful values too
    assert side["amsrecord/cut/input_1/rows"].tolist() == [[0, 16], [64, 80]]
    assert [own.kind for own in amsrecord.check(path).findings] == ["missing_extras"]


@pytest.mark.parametrize("name", ["input_1", "amsrecord/extras/e00", "amsrecord/steps"])
def test_a_length_that_lost_a_bit_is_refused_and_put_back(tmp_path, name):
    before = contents(path := recorded(tmp_path, Kind(extras=("i8",))))
    set_length(path, name, len(before[name]) & len(before[name]) - 1)
    with pytest.raises(FileError, match=f"rows .* of '{name}' are missing"):
        amsrecord.open(path)
    assert amsrecord.repair(path, apply=True).findings[0].rows == 0
    np.testing.assert_array_equal(contents(path)[name], before[name])
    assert amsrecord.check(path).findings == ()


@pytest.mark.parametrize("length", [89, 120, 88 + 2**40])
def test_the_length_of_a_lone_column(tmp_path, length):
    alone, pair = MAKERS["one column"](tmp_path / "a"), recorded(tmp_path / "b", count=88)
    for path, fields in ((alone, None), (pair, ["input_0"])):
        set_length(path, "input_0", length)
        with pytest.raises(FileError, match=f"rows 88 to {length - 1} are zeros"):
            amsrecord.open(path, fields=fields)
        assert amsrecord.repair(path, apply=True).ok
        assert contents(path)["input_0"].tolist() == list(range(88))
    with h5py.File(alone, "r+") as file:
        file["input_0"].resize((200,))
        file["input_0"][199] = 1
    assert len(amsrecord.open(alone, unwritten="fill")) == 200


def test_a_damaged_log_is_found_though_no_read_needs_it(tmp_path):
    set_length(path := recorded(tmp_path), "amsrecord/checksums", 6 + 2**50)
    assert amsrecord.open(path).read()["inputs"].tolist() == rows(0, ROWS)[0].tolist()
    assert not amsrecord.check(path).ok
    assert amsrecord.repair(path, apply=True).findings[0].rows == 0
    assert_holds(record(tmp_path, 16, start=ROWS, per_step=16), ROWS + 16)


def test_rows_without_checksums_are_counted_and_repair_gives_them_none(tmp_path):
    append_like_ams(path := recorded(tmp_path), ROWS, 112)
    record(tmp_path, 16, start=112, per_step=16)
    append_like_ams(path, 128, 133)
    spoil(path, "input_0", 0)
    assert "confirms 21 of the kept rows" in amsrecord.repair(path, apply=True).findings[0].message
    with h5py.File(path) as file:
        log = file["amsrecord/checksums"][:]
    assert log[log[:, 4] & 2 > 0, 0].tolist() == [96, 117]
    without_checksums(record(tmp_path, 7, start=200, rank=1))
    assert finding(report := amsrecord.check(tmp_path), "no_checksums").rows == 28 and report.ok
    amsrecord.convert(amsrecord.open(tmp_path), tmp_path / "new/all.h5")
    assert amsrecord.check(tmp_path / "new").findings == ()


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_a_file_that_was_not_closed_and_is_damaged(tmp_path, compression):
    options = {"chunk_rows": 4, "flush_interval": 0, "compression": compression}
    with Recorder(tmp_path / "live", "gas", **options) as rec:
        for step in range(4):
            rec.append(*rows(8 * step, 8 * step + 8), step=step)
            if step == 1:
                rec.flush()
        path = shutil.copyfile(rec.path, tmp_path / "gas_0.h5")
    with h5py.File(path) as file:
        synced, last = (file["input_1"].id.get_chunk_info(i).byte_offset for i in (0, 7))
    put(path, last, bytes(16))  # the crash took the last commit
    assert [own.kind for own in amsrecord.check(path).findings] == ["torn_commit"]
    put(path, synced, bytes(16))
    assert not amsrecord.check(path).ok
    assert amsrecord.repair(path, apply=True).ok
    first = 4 if compression else 8
    assert contents(path)["input_1"].tolist() == rows(first, 24)[0][:, 1].tolist()
    assert amsrecord.check(path).ok


@pytest.mark.parametrize("change", ["value", "name", "attribute", "no attribute"])
def test_a_change_on_purpose_is_read_without_verifying_and_converted(tmp_path, change):
    with h5py.File(path := recorded(tmp_path / "a", **LABELS), "r+") as file:
        if change == "value":
            file["input_0"][:] = 7
        elif change == "name":
            file.attrs["input_names"] = ["rho", "u"]
        elif change == "attribute":
            file.attrs["nu"] = 2.0
        else:
            del file.attrs["nu"], file.attrs["eos"]
    before = path.read_bytes()
    assert not amsrecord.check(path).ok and not amsrecord.repair(path, apply=True).ok
    assert len(amsrecord.info(path)["unreadable"]) == (change != "value")  # it reads no values
    assert path.read_bytes() == before
    with advises("If it was changed on purpose, open it with verify=False (--no-verify)"):
        amsrecord.convert(amsrecord.open(path), tmp_path / "copy.h5")
    done = CliRunner().invoke(main, ["convert", str(path), str(tmp_path / "b.h5"), "--no-verify"])
    assert done.exit_code == 0, done.output
    amsrecord.convert(amsrecord.open(path, verify=False), copy := tmp_path / "copy.h5")
    assert amsrecord.check(copy).ok and plain(copy) == plain(path)
    with h5py.File(path) as old, h5py.File(copy) as new:
        for key in ("input_names", "nu"):
            np.testing.assert_array_equal(new.attrs.get(key), old.attrs.get(key))


def test_an_attribute_that_makes_no_sense(tmp_path):
    with h5py.File(path := recorded(tmp_path, **LABELS), "r+") as file:
        file.attrs["input_names"] = ["a", "b", "c"]
    with advises("delete the attribute with h5py, and then open the file with verify=False"):
        amsrecord.open(path)
    with h5py.File(path, "r+") as file:
        del file.attrs["input_names"]
    assert len(amsrecord.open(path, verify=False).read()["inputs"]) == ROWS


@pytest.mark.parametrize("checksums", [True, False])
def test_a_step_index_that_makes_no_sense(tmp_path, checksums):
    path = recorded(tmp_path)
    with h5py.File(path if checksums else without_checksums(path), "r+") as file:
        file["amsrecord/steps"].resize(7, axis=0)
    with advises("have `amsrecord repair` keep the rows without those steps"):
        amsrecord.open(path).select(steps=1)
    assert amsrecord.repair(path, apply=True).ok and amsrecord.check(path).ok
    steps = steps_in(assert_holds(path, ROWS)).tolist()
    assert steps == [row // 16 if checksums else -1 for row in range(ROWS)]


def test_a_step_index_without_its_log_of_rollbacks(tmp_path):
    with h5py.File(path := without_checksums(recorded(tmp_path / "a")), "r+") as file:
        del file["amsrecord/rollbacks"]
    with advises("has only one of", "`amsrecord convert`"):
        Recorder(path.parent, "gas")
    amsrecord.convert(amsrecord.open(path), tmp_path / "gas_0.h5")
    assert_holds(record(tmp_path, 16, start=ROWS, per_step=16), ROWS + 16)


def test_check_makes_the_tests_of_a_recorder(tmp_path):
    with h5py.File(path := without_checksums(recorded(tmp_path / "a"))) as file:
        address = file["input_1"].id.get_chunk_info(1).byte_offset
    moved = (np.int64(own).tobytes() for own in (address, address + 8))  # it shifts by a row
    path.write_bytes(path.read_bytes().replace(*moved))
    assert "overlap" in amsrecord.check(path).findings[0].message
    assert not amsrecord.repair(path, apply=True).ok
    path = needing_a_copy(recorded(tmp_path / "b"))
    finding(amsrecord.check(path), "not_appendable")
    amsrecord.convert(amsrecord.open(path), tmp_path / "gas_0.h5")
    assert_holds(record(tmp_path, 16, start=ROWS, per_step=16), ROWS + 16)


def test_a_rollback_by_copy_gives_damaged_rows_no_new_checksums(tmp_path):
    spoil(path := needing_a_copy(recorded(tmp_path)), "input_0", 20)
    with pytest.raises(FileError, match="rows 16 to 31"):
        amsrecord.rollback(path, 2, apply=True)
    amsrecord.rollback(path, 1, apply=True)
    assert_holds(path, 16)


def test_errors_in_a_file_without_checksums_name_the_rows(tmp_path):
    data = amsrecord.open(path := without_checksums(recorded(tmp_path)))
    path.write_bytes(path.read_bytes().replace(b"TREE\x01", b"TRAP\x01"))
    with pytest.raises(FileError, match="gas_0.h5 is damaged.* rows 40 to 49 of 'input_0'"):
        data[40:50]


@pytest.mark.parametrize("kind", ["labels", "gzip", "not closed"])
def test_short_reads_are_no_damage(tmp_path, monkeypatch, python_reads, kind):
    truth = plain(path := MAKERS[kind](tmp_path))
    pread, preadv = os.pread, os.preadv
    monkeypatch.setattr(os, "pread", lambda fd, size, at: pread(fd, -(-size // 2), at))
    monkeypatch.setattr(
        os, "preadv", lambda fd, to, at: preadv(fd, [to[0][: -(-len(to[0]) // 2)]], at)
    )
    data = amsrecord.open(path)
    assert data.read()["inputs"].tolist() == truth["inputs"]
    assert data[::7]["outputs"].tolist() == truth["outputs"][::7]
    assert amsrecord.check(path).findings == amsrecord.repair(path).findings == ()
    Recorder(tmp_path, "gas").close()


def test_other_datasets_of_a_file_that_was_not_closed_keep_their_rows(tmp_path):
    with h5py.File(recorded(tmp_path), "r+") as file:
        file["mesh"] = np.arange(500)
    with Recorder(tmp_path, "gas") as rec:
        rec.append(*rows(ROWS, 100), step=9)
        rec.flush()
        assert amsrecord.open(tmp_path, fields=["mesh"]).column("mesh").tolist() == [*range(500)]


def test_a_restart_after_the_last_step_leaves_a_gap_that_no_window_spans(tmp_path):
    record(tmp_path, 80, per_step=2)
    assert amsrecord.check(tmp_path).findings == ()
    record(tmp_path, 20, start=100, per_step=2, restart_step=50)
    gap = finding(amsrecord.check(tmp_path), "step_gap")
    assert gap.step == 39 and "step 50 follows step 39" in gap.message
    data = amsrecord.open(tmp_path)
    windows = data.windows(2).column("input_0")
    assert len(windows) == 2 * (39 + 9) and (windows[:, 1] - windows[:, 0] == 2).all()
    assert "select(steps=slice(50, None))" in gap.advice
    assert len(data.select(steps=slice(50, None)).windows(2)) == 18


def killed_copy(folder, **options):
    """A file of ten commits of ten rows, of which three were flushed, as a kill leaves it."""
    with amsrecord.Recorder(folder / "live", "gas", flush_interval=0, **options) as rec:
        for step in range(10):
            rec.append(*rows(10 * step, 10 * step + 10), step=step)
            if step == 2 or options:
                rec.flush()
        return shutil.copyfile(rec.path, folder / rec.path.name)


def change_value(path, value):
    image, old = path.read_bytes(), np.float64(value).tobytes()
    assert image.count(old) == 1
    path.write_bytes(image.replace(old, np.float64(1e9).tobytes()))


def test_rows_after_unsynced_damage_are_counted_and_saved(tmp_path):
    change_value(path := killed_copy(tmp_path), 45.0625)
    assert "60 later ones" in finding(amsrecord.check(path), "torn_commit").message
    with pytest.warns(amsrecord.AmsrecordWarning, match="last 60 rows are left out"):
        assert len(amsrecord.open(path, verify=False)) == 40
    assert amsrecord.repair(path, apply=True).findings[0].rows == 60
    with h5py.File(f"{path}.cut") as side:
        assert side["amsrecord/cut/input_0/values"][:].tolist() == list(range(40, 100))


def test_flushed_rows_are_final_where_every_commit_is_synced(tmp_path):
    change_value(path := killed_copy(tmp_path, fsync=True), 95.0625)
    with pytest.raises(amsrecord.FileError, match="rows 90 to 99"):
        amsrecord.open(path).read()


def test_damage_at_the_cut_stops_a_rollback_before_any_change(tmp_path):
    paths = [record(tmp_path, 100, per_step=10, rank=rank) for rank in range(3)]
    change_value(paths[1], 75.0625)
    assert "skip" not in finding(amsrecord.check(tmp_path), "unreadable").advice
    record(tmp_path, 10, start=100, per_step=10, rank=1)
    with advises("so nothing was rolled back. First cut the damage out"):
        amsrecord.rollback(tmp_path, 5, apply=True)
    assert len(amsrecord.open(paths[0])) == 100
    amsrecord.repair(tmp_path, apply=True)
    amsrecord.rollback(tmp_path, 5, apply=True)
    assert len(amsrecord.open(tmp_path)) == 100


def test_a_recorder_refuses_an_attribute_that_was_edited(tmp_path):
    with h5py.File(record(tmp_path, 3, attrs={"g": 1.4}), "r+") as file:
        file.attrs.modify("g", 1.5)
    with pytest.raises(amsrecord.FileError, match="'g' has changed"):
        record(tmp_path, 3, attrs={"g": 1.5})

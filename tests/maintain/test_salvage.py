"""Repair saves every row that is still whole, and cuts no good one."""

import errno
import os
import re
import shutil
import signal

import h5py
import numpy as np
import pytest
from kinds import Kind
from support import (
    H5DUMP,
    append_like_ams,
    assert_holds,
    contents,
    needing_a_copy,
    python,
    record,
    rows,
    run,
    steps_in,
    table,
    without_checksums,
    write_like_ams,
)

import amsrecord
from amsrecord._io.drafts import drafting


def chunks_of(path, name):
    with h5py.File(path) as file:
        found = map(file[name].id.get_chunk_info, range(file[name].id.get_num_chunks()))
        return [(chunk.chunk_offset[0], chunk.byte_offset, chunk.size) for chunk in found]


def first_leaf(path, name):
    image = path.read_bytes()
    entry = bytes(20) + chunks_of(path, name)[0][1].to_bytes(8, "little")
    return re.search(b"TREE\x01\x00.{22,30}" + re.escape(entry), image, re.DOTALL).start()


def assert_holds_rows(path, wanted):
    stored = contents(path)
    for side, values in zip(("input", "output"), rows(0, max(wanted) + 1)):
        np.testing.assert_array_equal(table(stored, side), values[wanted])
    return stored


MAKERS = {
    "one commit": lambda to: record(to, 16_384),
    "few rows": lambda to: record(to, 100),
    "many commits": lambda to: record(to, 5120, per_step=512, chunk_rows=512, flush_interval=0),
    "like AMS": lambda to: write_like_ams(to / "gas_0.h5", 5000),
    "newest format": lambda to: write_like_ams(to / "gas_0.h5", 5000, libver="latest"),
}


@pytest.mark.slow
@pytest.mark.parametrize("cut", [1, 4096, 6001])
@pytest.mark.parametrize("maker", MAKERS)
def test_a_file_that_lost_its_end(tmp_path, maker, cut):
    path = MAKERS[maker](tmp_path)
    size, before = path.stat().st_size - cut, contents(path)
    whole = np.ones(len(before["input_0"]), bool)
    for name in ("input_0", "input_1", "output_0"):
        for row, address, length in chunks_of(path, name):
            whole[row + max(0, size - address) // 8 : row + length // 8] = False
    os.truncate(path, size)
    assert "repair" in amsrecord.check(path).findings[0].advice
    assert amsrecord.repair(path).findings[0].rows == (~whole).sum()
    assert path.stat().st_size == size
    assert amsrecord.repair(path, apply=True).ok
    stored = assert_holds_rows(path, np.flatnonzero(whole))
    np.testing.assert_array_equal(steps_in(stored), steps_in(before)[whole])
    assert amsrecord.check(tmp_path).ok


@pytest.mark.parametrize("checksums", [True, False])
@pytest.mark.parametrize("damage", ["gzip chunk", "node"])
def test_damage_in_the_middle(tmp_path, damage, checksums):
    compression = "gzip" if damage == "gzip chunk" else None
    options = {"chunk_rows": 10, "compression": compression, "flush_interval": 0}
    path = record(tmp_path, 1000, per_step=50, **options)
    image = bytearray((path if checksums else without_checksums(path)).read_bytes())
    if compression:
        at, lost = chunks_of(path, "input_1")[3][1] + 10, range(30, 40)
    else:
        at, lost = first_leaf(path, "input_0"), range(650 if checksums else 640)  # a whole commit
    image[at : at + 4] = b"junk"
    path.write_bytes(image)
    assert amsrecord.repair(path, apply=True).findings[0].rows == len(lost)
    kept = [row for row in range(1000) if row not in lost]
    assert steps_in(assert_holds_rows(path, kept)).tolist() == [row // 50 for row in kept]
    side = contents(f"{path}.cut")
    assert side["amsrecord/cut/output_0/values"].tolist() == [-row for row in lost]


def test_rows_whose_step_index_is_lost_are_kept_and_never_taken_for_earlier_steps(tmp_path):
    path = record(tmp_path, 100, per_step=10)
    image = bytearray(path.read_bytes())
    node = first_leaf(path, "amsrecord/steps")
    image[node : node + 4] = b"junk"
    path.write_bytes(image)
    assert "lose their step" in amsrecord.repair(path, apply=True).findings[0].message
    assert steps_in(assert_holds(path, 100)).tolist() == [-1] * 100
    with pytest.raises(amsrecord.DataError, match="no step index"):
        amsrecord.rollback(path, 3)


def test_rows_whose_extra_is_cut_off_are_kept_without_it(tmp_path):
    kind = Kind(extras=("i8",))
    with amsrecord.Recorder(tmp_path, "gas") as rec:
        kind.append(rec, 0, 100, step=0)
    os.truncate(rec.path, chunks_of(rec.path, "amsrecord/extras/e00")[0][1] + 8 * 60)
    assert "'e00'" in amsrecord.repair(rec.path, apply=True).findings[0].message
    assert steps_in(kind.assert_holds(rec.path, 100)).tolist() == [0] * 100
    kind.assert_extras(rec.path, [0] * 60 + [-1] * 40)


def test_a_cut_through_other_data_is_left_alone(tmp_path):
    with h5py.File(path := record(tmp_path, 100), "r+") as file:
        file["mesh"] = np.ones(5000)
    os.truncate(path, path.stat().st_size - 4096)
    before = path.read_bytes()
    assert not amsrecord.repair(path, apply=True).ok
    assert path.read_bytes() == before


@pytest.mark.parametrize("checksums", [True, False])
def test_no_row_is_given_up_for_an_error_of_the_disk(
    tmp_path, monkeypatch, python_reads, checksums
):
    path = record(tmp_path, 100, compression="gzip")
    before = (path if checksums else without_checksums(path)).read_bytes()
    bad = chunks_of(path, "input_1")[0][1]

    for real in (os.pread, os.preadv):

        def read(fd, what, address, real=real):
            if address == bad:
                raise OSError(errno.EIO, "Input/output error")
            return real(fd, what, address)

        monkeypatch.setattr(os, real.__name__, read)
    with pytest.raises(OSError, match="Input/output"):
        amsrecord.repair(path, apply=True)
    assert path.read_bytes() == before


@pytest.mark.slow
@pytest.mark.skipif(not H5DUMP, reason="hdf5-tools is not installed")
@pytest.mark.parametrize("flags", [[], ["-l", "CHUNK=700"], ["-l", "CHUNK=50"]])
@pytest.mark.parametrize("widths", [(3, 6), (3, 2), (9, 1), (12, 12)])
@pytest.mark.parametrize("ours", [True, False])
def test_real_zeros_in_a_repacked_file_are_never_cut(tmp_path, ours, widths, flags):
    path = tmp_path / "gas_0.h5"
    if ours:
        without_checksums(record(tmp_path, 1000, widths=widths))
    else:
        write_like_ams(path, 1000, widths)
    with h5py.File(path, "r+") as file:
        for name in set(file) - {"domain_name", "input_0", "output_0"}:
            file[name][:600] = 0
    run([shutil.which("h5repack"), *flags, path, copy := tmp_path / "copy.h5"])
    before = copy.read_bytes()
    assert len(amsrecord.open(copy)) == 1000  # with no warning
    assert amsrecord.check(copy).ok
    assert amsrecord.repair(copy, apply=True).findings == ()
    assert copy.read_bytes() == before


def test_a_weak_trace_is_a_note(tmp_path):
    with h5py.File(path := write_like_ams(tmp_path / "gas_0.h5", 3000), "r+") as file:
        values = np.arange(3000.0) * (np.arange(3000) > 2000)  # AMS would store no chunk of zeros
        file.create_dataset("output_1", data=values, chunks=(1024,), maxshape=(None,))
    report = amsrecord.check(path)
    assert (report.ok, report.findings[0].kind) == (True, "leading_zeros")
    assert amsrecord.repair(path).findings == ()


def test_real_zeros_of_one_late_column_are_told_by_the_others(tmp_path):
    append_like_ams(path := write_like_ams(tmp_path / "gas_0.h5", 30), 30, 50, (4, 1))
    with h5py.File(path, "r+") as file:
        file["input_2"][30:40] = 0
    assert amsrecord.repair(path).findings[0].rows == 30


def test_a_rollback_by_copy_keeps_the_mark_of_unwritten_rows(tmp_path):
    path = write_like_ams(tmp_path / "gas_0.h5", 30)
    append_like_ams(path, 30, 40, (3, 1))
    record(tmp_path, 20, start=40, per_step=10, widths=(3, 1))
    with h5py.File(path, "r+") as file:
        file["alias"] = file["input_0"]  # which the direct engine cannot take
    amsrecord.rollback(path, 5, apply=True)
    assert amsrecord.check(path).findings[0].kind == "never_written"


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.parametrize(
    "command",
    [
        "convert run all.h5",
        "convert run all --layout parquet",
        "repair run --apply",
        "rollback run --step 1 --apply",
    ],
)
def test_a_killed_command_leaves_no_draft_for_good(tmp_path, command, number):
    path = needing_a_copy(record(tmp_path / "run", 30, per_step=10))
    if "repair" in command:
        with h5py.File(path, "r+") as file:
            file["input_1"].resize((20,))
    source = """
        from amsrecord._cli import main
        if number := int(sys.argv[1]):
            os.fsync = lambda fd: os.kill(os.getpid(), number)
        main(sys.argv[2:])
    """
    assert run(python(source, int(number), *command.split()), cwd=tmp_path, check=False).returncode
    assert bool(list(tmp_path.rglob(".*"))) == (number == signal.SIGKILL)
    run(python(source, 0, *command.split()), cwd=tmp_path)
    assert list(tmp_path.rglob(".*")) == []


def test_a_live_draft_is_not_cleared(tmp_path):
    data = amsrecord.open(record(tmp_path / "run", 3))
    with drafting(tmp_path / "all.h5", replace=True) as draft:
        draft.write(0, b"mine")
        amsrecord.convert(data, tmp_path / "all.h5")
    assert (tmp_path / "all.h5").read_bytes() == b"mine"

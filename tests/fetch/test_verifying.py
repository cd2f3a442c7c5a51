"""Rows are verified as they are read, whichever way they come, and only once."""

import os

import h5py
import numpy as np
import pytest
from support import record

import amsrecord
from amsrecord import Loader

ROWS = 600_000
READS = {
    "all": lambda data: data.read(),
    "as float32": lambda data: data.read(dtype="float32"),
    "a column": lambda data: data.column("input_1"),
    "a short range": lambda data: data[299_990:300_001],
    "rows beside it": lambda data: data[[5, 300_001]],
    "shuffled": lambda data: list(Loader(data, 4096, shuffle=True)),
}


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["columns", "tensors"])
@pytest.mark.parametrize("row", [299_008, 300_000, 303_103])  # an entry's first, and its last
def test_one_changed_value_stops_every_read(tmp_path, layout, row):
    path = record(tmp_path, ROWS, layout=layout, fsync=False)
    with h5py.File(path, "r+") as file:
        file["input_1" if layout == "columns" else "input_data"][row] += 1
    for read in READS.values():
        with pytest.raises(
            OSError, match=r"rows 299008 to 303103 of 'input_(1|data)' do not match"
        ):
            read(amsrecord.open(path))
        read(amsrecord.open(path, verify=False))
    assert len(amsrecord.open(path)[:299_008]["inputs"]) == 299_008


def test_a_whole_read_takes_little_more_than_the_file(tmp_path, monkeypatch, python_reads):
    data, preadv, sizes = amsrecord.open(record(tmp_path, ROWS, fsync=False)), os.preadv, []

    def counting(*given):
        sizes.append(size := preadv(*given))
        return size

    monkeypatch.setattr(os, "preadv", counting)
    # One core: two threads may both verify a range that they share, so their total varies.
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0})
    data.read()
    first, sizes[:] = np.sum(sizes), []
    data.read()
    assert np.sum(sizes) == 24 * ROWS < first < 1.15 * 24 * ROWS


def test_an_edit_after_the_first_read_is_found(tmp_path):
    path = record(tmp_path, 100)
    data = amsrecord.open(path)
    data.read()
    with h5py.File(path, "r+") as file:
        file["input_0"][5] = -1
    with pytest.raises(amsrecord.FileError, match="rows 0 to 99"):
        data[5]


def test_a_large_row_is_verified_as_it_is_read(tmp_path, monkeypatch, python_reads):
    with amsrecord.Recorder(tmp_path, "gas", grid=(256, 256)) as rec:
        rec.append(np.ones((3, 1, 256, 256)))
    data, preadv, sizes = amsrecord.open(tmp_path), os.preadv, []
    monkeypatch.setattr(os, "preadv", lambda *given: sizes.append(n := preadv(*given)) or n)
    row = data[1]["inputs"]
    assert row.nbytes <= sum(sizes) < 1.1 * row.nbytes

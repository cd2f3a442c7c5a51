"""The compiled loops give what Python's do, and nothing needs them."""

import os
import zlib
from itertools import pairwise

import numpy as np
import pytest
from support import record, rows

import amsrecord
from amsrecord._base import loops
from amsrecord._fetch.reader import copy_rows
from amsrecord._schema.checksums import of_pieces


@pytest.fixture(params=["compiled", "not compiled"])
def build(request, monkeypatch):
    if request.param == "not compiled":
        monkeypatch.setattr(loops, "_library", None)
    elif not (loops.are_compiled() or os.environ.get("AMSRECORD_REQUIRE_COMPILERS")):
        pytest.skip("the package was built without a compiler")
    assert loops.are_compiled() == (request.param == "compiled")


@pytest.mark.parametrize("shape", [(3, 5000), (1, 900, 7), (4, 40, 2, 3)])
def test_checksums_are_zlibs(build, shape):
    arrays = np.random.default_rng(0).random(shape)[:, 3:-2]
    bounds = [1, 2, 2, 5, 11, 12, 13, 30, arrays.shape[1]]
    wanted = [[zlib.crc32(own[a:b]) for a, b in pairwise(bounds)] for own in arrays]
    assert of_pieces(arrays, bounds).tolist() == wanted


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f4", "i8"])
@pytest.mark.parametrize("columns", [3, 4, 13])
def test_columns_become_rows_among_others(build, dtype, columns):
    stored = np.random.default_rng(0).integers(1, 999, (columns, 3100)).astype(dtype)
    out = np.zeros((3001, columns + 2), dtype)
    copy_rows(stored[:, 5:3005].T, out[:-1, 1:-1])
    np.testing.assert_array_equal(out, np.pad(stored[:, 5:3005].T, [(0, 1), (1, 1)]))


@pytest.mark.slow
@pytest.mark.parametrize("compression", [None, "gzip"])
def test_a_recording_is_written_and_shuffled(build, tmp_path, compression):
    count = 600_000
    record(tmp_path, count, per_step=10_000, fsync=False, compression=compression)
    batches = list(amsrecord.Loader(amsrecord.open(tmp_path), 4096, shuffle=True))
    inputs, outputs = (np.concatenate([own[side] for own in batches]) for side in batches[0])
    order = inputs[:, 0].argsort()
    np.testing.assert_array_equal(np.hstack([inputs, outputs])[order], np.hstack(rows(0, count)))


def test_a_file_that_is_cut_under_a_dataset_gives_an_error(build, tmp_path):
    path = record(tmp_path, 100_000, chunk_rows=2048, fsync=False)
    (data := amsrecord.open(path)).read()
    os.truncate(path, path.stat().st_size * 3 // 4)
    with pytest.raises(amsrecord.Error, match=path.name):
        data.read()

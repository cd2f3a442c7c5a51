import errno
import itertools
import os

import numpy as np
import pytest
from crashes import Fault
from kinds import Kind
from support import assert_holds, contents, python, record, rows, run, steps_in, write_like_ams

from amsrecord import AmsrecordWarning, Error, Recorder

pytestmark = pytest.mark.usefixtures("instant_syncs")

KINDS = {
    "columns": (Kind(), 10, 140),
    "tensors and extras": (Kind((2, 1), (30, 20), ("i4", "?"), named=True), 10, 14),
    "rows larger than the buffer": (Kind((2, 1), (500, 400), ("f8",), named=True), 1, 2),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options", "code", "lasting", "like_ams"),
    [
        ("columns", {"flush_interval": 0}, errno.ENOSPC, True, False),
        ("columns", {"flush_interval": 0, "fsync": True}, errno.EIO, False, False),
        ("columns", {"flush_interval": None}, errno.EDQUOT, True, True),
        ("columns", {"flush_interval": 0, "engine": "hyperslab"}, errno.ENOSPC, False, False),
        (
            "columns",
            {"flush_interval": 0, "compression": "gzip", "fsync": True},
            errno.EIO,
            False,
            False,
        ),
        ("columns", {"flush_interval": 0, "compression": "gzip"}, errno.ENOSPC, True, False),
        ("columns", {"flush_interval": 0, "background": True}, errno.ENOSPC, True, False),
        (
            "tensors and extras",
            {"background": True, "compression": "gzip", "fsync": True},
            errno.EIO,
            False,
            False,
        ),
        ("tensors and extras", {"flush_interval": 0}, errno.ENOSPC, True, False),
        ("tensors and extras", {"flush_interval": None, "fsync": True}, errno.EIO, False, False),
        ("rows larger than the buffer", {"flush_interval": None}, errno.EDQUOT, True, False),
    ],
)
def test_a_fault_at_every_write(tmp_path, name, options, code, lasting, like_ams):
    kind, middle, end = KINDS[name]
    for nth in itertools.count():
        folder = tmp_path / str(nth)
        folder.mkdir()
        first = 7 * like_ams
        if like_ams:
            write_like_ams(folder / "gas_0.h5", first, chunk=2)
        rec = Recorder(
            folder,
            "gas",
            chunk_rows=3 if "compression" in options else 2,
            **kind.options,
            **options,
        )
        with pytest.MonkeyPatch.context() as monkeypatch:
            fault = Fault(monkeypatch, nth, code, lasting)

            def attempt(call, *arguments, rec=rec, fault=fault, **keywords):
                committed = rec.committed_rows
                try:
                    call(*arguments, **keywords)
                except OSError as error:
                    assert isinstance(error, Error)
                    assert error.errno == code
                    assert str(rec.path.parent) in str(error)
                    assert rec.committed_rows >= committed
                    if rec.path.exists():
                        stored = len(contents(rec.path)[kind.first])
                        unsynced = options.get("fsync") and stored == rec.rows
                        assert stored == rec.committed_rows or unsynced
                        kind.assert_holds(rec.path, stored)
                    fault.lift()

            for step, (start, stop) in enumerate([(first, middle), (middle, end)]):
                attempt(kind.append, rec, start, stop, step=step)
                assert rec.rows in (start, stop)
                if rec.rows == start:
                    assert rec.last_step != step
                    kind.append(rec, start, stop, step=step)
                if options.get("background"):
                    attempt(rec.flush)
            attempt(rec.close)
            rec.close()
        steps = steps_in(kind.assert_holds(rec.path, end)).tolist()
        assert steps == [-1] * first + [0] * (middle - first) + [1] * (end - middle)
        kind.assert_extras(rec.path, steps)
        assert os.listdir(folder) == ["gas_0.h5"]
        rec.path.unlink()
        if not fault.struck:
            break
    assert nth > 8


@pytest.mark.parametrize("most", [1, 1000])
def test_short_writes(tmp_path, monkeypatch, engine, most):
    pwrite = os.pwrite
    monkeypatch.setattr(
        os, "pwrite", lambda fd, data, at: pwrite(fd, bytes(memoryview(data))[:most], at)
    )
    assert_holds(record(tmp_path, 300, per_step=100, chunk_rows=64, engine=engine), 300)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"engine": "hyperslab"}, {"compression": "gzip"}])
def test_a_real_file_size_limit(tmp_path, options):
    source = f"""
        import resource
        from support import assert_holds
        hard = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
        rec = amsrecord.Recorder(sys.argv[1], "gas", flush_interval=0, chunk_rows=256, **{options})
        for limit in (2000, 100_001, 200_000):
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, hard))
            try:
                while True:
                    rec.append(*rows(rec.rows, rec.rows + 500))
            except OSError as error:
                assert "gas_0.h5" in str(error) and rec.rows == rec.committed_rows
            if rec.rows:
                assert_holds(rec.path, rec.rows)
        print(rec.rows)
    """
    done = run(python(source, tmp_path))
    assert done.stderr == ""
    assert int(done.stdout) * 24 > 0.75 * 200_000  # the slack is not what hits the limit
    assert_holds(tmp_path / "gas_0.h5", int(done.stdout))


def test_retries_on_a_full_disk_waste_no_space(tmp_path, monkeypatch):
    clean = record(tmp_path / "clean", 200, per_step=100, chunk_rows=8, flush_interval=0)
    pwrite = os.pwrite

    def no_room_for_rows(fd, data, address):
        if hasattr(data, "dtype"):
            raise OSError(errno.ENOSPC, "No space left on device")
        return pwrite(fd, data, address)

    with Recorder(tmp_path, "gas", chunk_rows=8, flush_interval=0) as rec:
        rec.append(*rows(0, 100), step=0)
        monkeypatch.setattr(os, "pwrite", no_room_for_rows)
        for _ in range(5):
            with pytest.raises(OSError, match="free some space"):
                rec.append(*rows(100, 200), step=1)
        monkeypatch.undo()
        rec.append(*rows(100, 200), step=1)
    assert rec.path.stat().st_size == clean.stat().st_size


def test_rows_that_can_never_be_committed_are_reported_and_leave_no_empty_file(
    tmp_path, monkeypatch
):
    rec = Recorder(tmp_path, "gas", flush_interval=None)
    rec.append(*rows(0, 3))
    assert len(contents(rec.path)["input_0"]) == 0
    Fault(monkeypatch, 0, errno.ENOSPC, True)
    with pytest.warns(AmsrecordWarning, match="3 rows were never committed"):
        del rec
    assert os.listdir(tmp_path) == []


def test_a_compressed_file_at_its_size_limit_closes(tmp_path):
    source = """
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**21, 2**21))
        with amsrecord.Recorder(sys.argv[1], "gas", flush_interval=0, compression="gzip") as rec:
            try:
                while True:
                    rec.append(np.random.default_rng(rec.rows).random((500, 11)), np.ones(500))
            except OSError:
                print(rec.rows)
    """
    count = int(run(python(source, tmp_path)).stdout)
    Recorder(tmp_path, "gas").close()
    expected = [np.random.default_rng(row).random((500, 11))[:, 10] for row in range(0, count, 500)]
    np.testing.assert_array_equal(contents(tmp_path / "gas_0.h5")["input_10"], np.ravel(expected))
    assert 10_000 * 70 < (tmp_path / "gas_0.h5").stat().st_size < count * 90

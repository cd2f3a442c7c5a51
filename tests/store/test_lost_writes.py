"""Failures that take earlier writes with them. A model of the disk is the judge."""

import errno
import fcntl
import itertools
import os

import pytest
from crashes import Disk
from support import assert_holds, contents, record, rows, steps_in, write_like_ams

from amsrecord import AmsrecordWarning, FileError, Recorder
from amsrecord._io import rawfile

pytestmark = pytest.mark.usefixtures("instant_syncs")

STARTS = {
    "ours": (lambda folder: record(folder, 7, per_step=7, chunk_rows=2), {}),
    "like AMS": (lambda folder: write_like_ams(folder / "gas_0.h5", 7, chunk=2), {}),
    "gzip": (
        lambda folder: record(folder, 7, per_step=7, chunk_rows=16, compression="gzip"),
        {},
    ),
    "hyperslab": (
        lambda folder: record(folder, 7, per_step=7, chunk_rows=16),
        {"engine": "hyperslab"},
    ),
    "background": (
        lambda folder: record(folder, 7, per_step=7, chunk_rows=2),
        {"background": True},
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("evict", [False, True])
@pytest.mark.parametrize("calls", [("fsync",), ("pwrite", "ftruncate")])
@pytest.mark.parametrize("start", STARTS)
def test_rows_count_once_they_are_on_the_disk(tmp_path, start, calls, evict):
    make, options = STARTS[start]
    for nth in itertools.count():
        (folder := tmp_path / str(nth)).mkdir()
        path, failures = make(folder), []
        rec = Recorder(folder, "gas", fsync=True, flush_interval=None, **options)
        with pytest.MonkeyPatch.context() as monkeypatch:
            disk = Disk(monkeypatch, path, nth, calls, evict=evict)

            def attempt(call, rec=rec, disk=disk, failures=failures):
                try:
                    call()
                except FileError as error:
                    failures.append(error.errno)
                    if rec.engine == "direct":  # the other promises nothing in mid-commit
                        survivor = contents(disk.after_power_loss())
                        assert len(survivor["input_0"]) >= rec.committed_rows
                    call()

            for step, stop in [(1, 10), (2, 140)]:
                attempt(lambda r=rec, s=step, n=stop: r.append(*rows(r.rows, n), step=s))
                attempt(rec.flush)
                assert rec.committed_rows == stop
                assert_holds(disk.after_power_loss(), stop)
            attempt(rec.close)
        assert failures == [errno.EIO] * disk.struck
        steps = steps_in(assert_holds(disk.after_power_loss(), 140))
        assert steps[7:].tolist() == [1] * 3 + [2] * 130
        if not disk.struck:
            break
    assert nth > 5


def test_a_large_append_whose_last_sync_fails_is_kept_but_not_yet_committed(tmp_path):
    for nth in itertools.count():
        path = record(folder := tmp_path / str(nth), 3)
        inputs, outputs = rows(3, 50_000)
        with Recorder(folder, "gas", fsync=True) as rec, pytest.MonkeyPatch.context() as patch:
            disk = Disk(patch, path, nth, ["fsync"], evict=True)
            with pytest.raises(FileError):
                rec.append(inputs, outputs)
            inputs[:] = outputs[:] = 0  # the Recorder has only borrowed them
            assert rec.committed_rows == 3
            if rec.rows > 3:
                rec.flush()
                assert rec.committed_rows == 50_000
                assert_holds(disk.after_power_loss(), 50_000)
                return


def test_every_failure_of_a_sync_is_raised(tmp_path, monkeypatch, mode):
    rec = Recorder(tmp_path, "gas", fsync=True, flush_interval=None, **mode)
    rec.append(*rows(0, 3))
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", failing(errno.EIO))
        for call in (rec.flush, rec.flush, rec.close, rec.close):
            with pytest.raises(FileError, match="cannot sync"):
                call()
            assert (rec.rows, rec.committed_rows) == (3, 0)
    rec.close()
    assert_holds(rec.path, 3)


def failing(code):
    def call(*_):
        raise OSError(code, os.strerror(code))

    return call


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"engine": "hyperslab"}])
def test_a_late_error_is_raised_from_whichever_call_gets_it(tmp_path, options):
    """NFS reports a full quota once, on a later write, lock or close."""
    for nth in itertools.count():
        rec = Recorder(tmp_path / str(nth), "gas", flush_interval=0, **options)
        rec.append(*rows(0, 1000))
        calls, inode = itertools.count(), rec.path.stat().st_ino

        def late(real, nth=nth, calls=calls, inode=inode):
            def call(fd, *arguments):
                if os.fstat(fd).st_ino == inode and next(calls) == nth:
                    if real.__name__ == "close":
                        real(fd)
                    failing(errno.EDQUOT)()
                return real(fd, *arguments)

            return call

        with pytest.MonkeyPatch.context() as patch:
            for module, names in ((os, "pwrite ftruncate close"), (fcntl, "fcntl flock")):
                for name in names.split():
                    patch.setattr(module, name, late(getattr(module, name)))
            try:
                rec.append(*rows(1000, 40_000))
                rec.close()
            except FileError as error:
                assert "network file system" in str(error)
            else:
                assert next(calls) <= nth, "the error was swallowed"
                break
        rec.close()
        assert_holds(rec.path, rec.rows)
    assert nth > 5


def test_a_late_error_from_the_preallocation_is_raised(tmp_path, monkeypatch):
    monkeypatch.setattr(rawfile, "_fallocate", lambda: lambda *_: -1)
    monkeypatch.setattr("ctypes.get_errno", lambda: errno.EDQUOT)
    with Recorder(tmp_path, "gas") as rec:
        with pytest.raises(FileError, match="quota"):
            rec.append(*rows(0, 50_000))
        rec.append(*rows(0, 50_000))  # the next try does without
    assert_holds(rec.path, 50_000)


def test_a_failure_while_the_garbage_collector_closes_is_a_warning(tmp_path, monkeypatch):
    rec = Recorder(tmp_path, "gas", flush_interval=0)
    rec.append(*rows(0, 3))
    with monkeypatch.context() as patch, pytest.warns(AmsrecordWarning, match="close.. failed"):
        patch.setattr(os, "ftruncate", failing(errno.EDQUOT))
        del rec
    assert_holds(record(tmp_path, 2, start=3), 5)

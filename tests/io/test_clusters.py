"""Imitations of what real cluster file systems do. tests/cluster has the real ones."""

import errno
import os
import shutil
import threading

import h5py
import pytest
from compiled import NativeRecorder
from support import (
    append_like_ams,
    assert_holds,
    needing_a_copy,
    python,
    record,
    rows,
    run,
    write_like_ams,
)

import amsrecord
from amsrecord import LockedError, Recorder
from amsrecord._maintain import repair as repairing
from amsrecord._maintain import rollback as rolling_back
from amsrecord._sources import paths

both = pytest.mark.parametrize("kind", [Recorder, NativeRecorder])


class Quota:
    """As on MooseFS, a descriptor that has met the quota fails for good."""

    is_full = False

    def __init__(self, monkeypatch):
        for name in ("pwrite", "ftruncate", "fsync"):
            monkeypatch.setattr(os, name, self.wrap(getattr(os, name)))

    def wrap(self, real):
        def call(fd, *arguments):
            # The mark is a flag of the open file, so that a reused number does not inherit it.
            if self.is_full and not os.path.isdir(fd):
                os.set_blocking(fd, True)
            if os.get_blocking(fd) and not os.path.isdir(fd):
                raise OSError(errno.EDQUOT, os.strerror(errno.EDQUOT))
            return real(fd, *arguments)

        return call


@pytest.mark.slow
@both
@pytest.mark.parametrize("options", [{}, {"fsync": True}, {"fsync": False}])
@pytest.mark.parametrize("first", [0, 5])
def test_calling_again_works_once_the_quota_is_freed(tmp_path, monkeypatch, kind, options, first):
    with kind(tmp_path, "gas", flush_interval=0, **options) as rec:
        rec.append(*rows(0, first))
        quota = Quota(monkeypatch)
        quota.is_full = True
        for _ in range(2):
            with pytest.raises(OSError, match="quota"):
                rec.append(*rows(first, 9))
        assert rec.path.exists() == bool(first)
        quota.is_full = False
        rec.append(*rows(first, 9))
        assert_is_locked(rec.path)
    assert_holds(rec.path, 9)
    assert os.listdir(tmp_path) == ["gas_0.h5"]


def assert_is_locked(path):
    with pytest.raises(BlockingIOError):
        h5py.File(path, "r+")
    with pytest.raises(LockedError):
        amsrecord.rollback(path, 0)


def test_a_recorder_that_started_on_a_full_quota_goes_on(tmp_path, monkeypatch):
    path, quota, real = record(tmp_path, 5), Quota(monkeypatch), os.open

    def create_nothing(name, flags, *rest):
        if quota.is_full and flags & os.O_CREAT:
            raise OSError(errno.EDQUOT, os.strerror(errno.EDQUOT))
        return real(name, flags, *rest)

    monkeypatch.setattr(os, "open", create_nothing)
    quota.is_full = True
    with Recorder(tmp_path, "gas", flush_interval=0) as rec:
        for _ in range(2):
            with pytest.raises(OSError, match="quota"):
                rec.append(*rows(5, 9))
            assert rec.rows == 5
        quota.is_full = False
        rec.append(*rows(5, 9))
        assert_is_locked(path)
    assert_holds(path, 9)


@both
def test_a_resume_reads_past_the_cache(tmp_path, monkeypatch, kind):
    """The stale bytes are put in the file itself, until the cache is dropped."""
    with kind(tmp_path, "gas") as rec:
        rec.append(*rows(0, 5))
    stale = rec.path.read_bytes()
    with kind(tmp_path, "gas") as rec:
        rec.append(*rows(5, 9))
    on_server, calls = rec.path.read_bytes(), []
    rec.path.write_bytes(stale)
    monkeypatch.setattr(os, "fchown", lambda *_: calls.append("the size is fresh"))
    monkeypatch.setattr(os, "posix_fadvise", lambda *_: calls and rec.path.write_bytes(on_server))
    with kind(tmp_path, "gas") as rec:
        assert rec.rows == 9


@pytest.mark.parametrize("kinds", [(Recorder, NativeRecorder), (NativeRecorder, Recorder)])
def test_each_language_names_a_holder_of_the_other(tmp_path, kinds):
    with NativeRecorder(folder := tmp_path / "Ada's run", "gas") as rec:
        rec.append(*rows(0, 5))
    holder = f"process {os.getpid()} on {os.uname().nodename}, and the file was last written at 20"
    with pytest.raises(OSError, match="replaced"), kinds[0](folder, "gas"):
        with pytest.raises(OSError, match=holder) as caught:
            kinds[1](folder, "gas")
        run(["sh", "-c", str(caught.value).split("`")[1]])
        with kinds[1](folder, "gas") as rec:
            rec.append(*rows(5, 9))
    assert_holds(rec.path, 9)


def test_a_reader_with_stale_pages_finds_no_damage(tmp_path, monkeypatch):
    path = record(tmp_path, 5000)
    on_server, some = path.read_bytes(), rows(4000, 4100)[0][:, 0].tobytes()
    path.write_bytes(on_server.replace(some, bytes(len(some))))
    monkeypatch.setattr("amsrecord._io.rawfile.Stamp.is_recent", False)  # the server's clock is off
    with pytest.raises(OSError, match="damaged"):
        amsrecord.open(path).read()

    def drop(*_):
        stamp = path.stat()
        path.write_bytes(on_server)
        os.utime(path, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))

    monkeypatch.setattr(os, "posix_fadvise", drop)
    assert amsrecord.open(path).read()["inputs"].tolist() == rows(0, 5000)[0].tolist()


@pytest.mark.slow
@both
@pytest.mark.parametrize("code", [errno.EEXIST, errno.ENOENT, errno.ESTALE])
def test_a_directory_that_another_node_has_half_made(tmp_path, monkeypatch, kind, code):
    failures, real = [OSError(code, os.strerror(code))] * 4, os.mkdir

    def mkdir(path, *rest):
        if failures and os.fsdecode(path) == str(tmp_path / "run"):
            raise failures.pop()
        real(path, *rest)

    monkeypatch.setattr(os, "mkdir", mkdir)
    if hasattr(tmp_path, "_accessor"):  # Python 3.10 holds on to the real one
        monkeypatch.setattr(tmp_path._accessor, "mkdir", mkdir)
    with kind(tmp_path / "run", "gas") as rec:
        rec.append(*rows(0, 5))
    assert not failures
    with pytest.raises(OSError, match="File exists|Not a directory"):
        kind(rec.path, "gas")


@both
def test_a_new_directory_that_takes_no_file_yet(tmp_path, kind):
    """The link makes the creation of the lock file fail with ENOENT, until it is removed."""
    kind(tmp_path, "gas").close()  # so that the library is built
    (lock := tmp_path / ".gas_0.h5.lock").symlink_to("nowhere/lock")
    threading.Timer(0.1, lock.unlink).start()
    with kind(tmp_path, "gas") as rec:
        rec.append(*rows(0, 5))
    assert_holds(rec.path, 5)


def test_open_while_the_directory_is_created(tmp_path, monkeypatch):
    def look_and_then_create(named, real=paths._are_folders):
        found = real(named)
        (tmp_path / "run").mkdir(exist_ok=True)
        return found

    monkeypatch.setattr(paths, "_are_folders", look_and_then_create)
    with pytest.raises(FileNotFoundError):
        amsrecord.open(tmp_path / "run")


def ragged(folder):
    with h5py.File(path := write_like_ams(folder / "gas_0.h5", 10), "r+") as file:
        file["input_0"].resize((12,))
    return path


def killed(folder):
    source = "(rec := amsrecord.Recorder(sys.argv[1], 'gas')).append(*rows(0, 10)); rec.flush()"
    run(python(f"{source}; os._exit(0)", folder))
    return folder / "gas_0.h5"


def stepped(folder):
    return record(folder, 10, per_step=5)


@pytest.mark.parametrize(
    ("make", "arguments", "moment"),
    [
        (ragged, (), "clear_drafts"),
        (ragged, (), "rewrite"),
        (killed, (), "clear_drafts"),
        (stepped, (1,), "clear_drafts"),
        (lambda folder: needing_a_copy(stepped(folder)), (1,), "rewrite"),
    ],
)
def test_a_file_that_another_node_writes_is_left_alone(
    tmp_path, monkeypatch, make, arguments, moment
):
    """On GPFS, that node's flock is not seen here."""
    module = rolling_back if arguments else repairing
    path, real, written = make(tmp_path), getattr(module, moment), []
    os.utime(path, (1, 1))

    def append_first(*given):
        other = shutil.copy(path, tmp_path / ".other")
        append_like_ams(other, 10, 20, (1, 1) if make is ragged else (2, 1))
        written.append(other.read_bytes())
        path.write_bytes(written[0])
        other.unlink()
        return real(*given)

    monkeypatch.setattr(module, moment, append_first)
    with pytest.raises(LockedError, match="changed while it was examined"):
        (amsrecord.rollback if arguments else amsrecord.repair)(path, *arguments, apply=True)
    assert path.read_bytes() == written[0]
    assert os.listdir(tmp_path) == ["gas_0.h5"]

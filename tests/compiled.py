"""Building native/, and a stand-in for `Recorder` that calls it.

The linker sends the library's calls that change a file to spy.c, and that to Python's `os`. So the
harness that watches and fails Python's writes sees the C library's too.
"""

import ctypes
import errno
import fcntl
import functools
import hashlib
import os
import shutil
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, run

NATIVE, HERE = ROOT / "native", ROOT / "tests/native"
SOURCES = sorted(path for path in NATIVE.glob("*/*.c") if path.parent.name != "model")
INCLUDES = [f"-I{NATIVE / folder}" for folder in (".", "core", "bindings")]
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror"]
FORTRAN_FLAGS = ["-std=f2003", "-Wall", "-Wextra", "-Werror", "-fcheck=bounds,pointer"]
SANITIZERS = ["-g", "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
ARGUMENT, MISMATCH, FOREIGN, LOCKED, FULL, SYSTEM, MEMORY = range(1, 8)
WATCHED = ("pwrite64", "ftruncate64", "fsync", "link", "flock", "fcntl64", "clock_gettime")
WATCHED += ("mkdir", "fchown", "posix_fadvise64")
COUNTS = ("rows", "committed_rows", "synced_rows", "last_step")
PREFIXES = {"C": "amsrecord", "C++": "cpp", "Fortran": "fortran"}  # of the calls in `library()`


def tool(name):
    """CI sets the variable, so that it skips nothing."""
    if not (found := shutil.which(name)):
        assert not os.environ.get("AMSRECORD_REQUIRE_COMPILERS"), f"{name} is missing"
        pytest.skip(f"{name} is not installed")
    return found


@functools.cache
def _builds():
    """The folder for builds of the present sources, which all test processes share."""
    files = [*NATIVE.rglob("*.*"), *HERE.glob("*.[cfF]*")]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(files))).hexdigest()
    folder = ROOT / ".pytest_cache/native" / digest[:16]
    for old in set(folder.parent.glob("*")) - {folder}:
        shutil.rmtree(old, ignore_errors=True)
    return folder


def built(*command):
    """The folder in which a compiler's command has run, once for all tests."""
    folder = _builds() / hashlib.sha256(repr(command).encode()).hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            run([tool(command[0]), *command[1:]], cwd=folder)
            (folder / "done").touch()
    return folder


def objects(*flags, compiler="gcc"):
    command = [compiler, "-std=c99", "-fPIC", *INCLUDES, *WARNINGS, *flags, "-c", *SOURCES]
    return sorted(built(*command).glob("*.o"))


def module(*flags, compiler="gfortran"):
    """What a Fortran program's command needs for the module."""
    folder = built(compiler, "-fPIC", *flags, "-c", NATIVE / "bindings/amsrecord.f90")
    return [f"-I{folder}", folder / "amsrecord.o"]


def program(source, *flags, wrapped=(), compiler="gcc", library=None):
    """A source of tests/native, linked with the library."""
    wraps = [f"-Wl,--wrap={name}" for name in wrapped]
    library = library or objects(*(SANITIZERS if SANITIZERS[2] in flags else ["-O2"]))
    warnings = [] if source.endswith("90") else WARNINGS
    command = [compiler, *INCLUDES, *warnings, *flags, *wraps, HERE / source, *library, "-lm"]
    return built(*command) / "a.out"


class Options(ctypes.Structure):
    _fields_ = (
        *((name, c_size_t) for name in ("inputs", "outputs")),
        *(
            (f"{side}_{what}", POINTER(c_char_p))
            for what in ("names", "units")
            for side in ("input", "output")
        ),
        *((name, c_char_p) for name in ("prefix", "run")),
        ("grid", c_size_t * 6),
        ("chunk_rows", c_size_t),
        ("restart_step", c_int64),
        ("flush_interval", c_double),
        *((name, c_int) for name in ("float32", "predicate", "layout", "fsync")),
        ("size", c_int64),
        *((name, c_size_t * 6) for name in ("tile_start", "tile_count", "halo_low", "halo_high")),
        ("sample", c_char_p),
        ("sample_fraction", c_double),
        ("sample_seed", ctypes.c_uint64),
    )


@CFUNCTYPE(c_int64, c_int, c_int, c_void_p, c_void_p, c_int64, c_int64)
def _through_python(call, fd, first, second, size, address):
    try:
        if call == 0:
            return os.pwrite(fd, ctypes.string_at(first, size), address)
        if call == 1:
            os.ftruncate(fd, size)
        elif call == 2:
            os.fsync(fd)
        elif call == 3:
            os.link(ctypes.string_at(first), ctypes.string_at(second))
        elif call == 4:
            os.mkdir(ctypes.string_at(first), size)
        elif call == 5:
            os.fchown(fd, size, address)
        else:
            os.posix_fadvise(fd, address, 0, size)
    except OSError as error:
        return -error.errno
    return 0


@functools.cache
def library():
    """The C library, with drivers that reach it through the C++ class and the Fortran module."""
    include, fortran = module(*FORTRAN_FLAGS)
    long_lines = ["-Wall", "-ffree-line-length-none"]  # which its macros make
    drivers = [
        built("g++", *INCLUDES, *WARNINGS, "-fPIC", "-c", HERE / "driver.cpp"),
        built("gfortran", include, *long_lines, "-Werror", "-fPIC", "-c", HERE / "driver.F90"),
    ]
    parts = [*(own / "driver.o" for own in drivers), fortran, *objects("-O2")]
    parts += ["-lstdc++", "-lgfortran"]
    path = program("spy.c", "-shared", "-fPIC", wrapped=WATCHED, library=parts)
    found = ctypes.CDLL(str(path), use_errno=True)
    found.spy_on(_through_python)
    found.amsrecord_defaults.restype = Options
    found.amsrecord_error.restype = c_char_p
    for prefix in PREFIXES.values():
        getattr(found, f"{prefix}_path").restype = c_char_p
        for name in COUNTS:
            getattr(found, f"{prefix}_{name}").restype = c_int64
    return found


class NativeError(OSError):
    def __init__(self, code):
        super().__init__(errno.EIO, library().amsrecord_error().decode(errors="replace"))
        self.code = code


def call(name, *arguments, prefix="amsrecord"):
    if code := getattr(library(), f"{prefix}_{name}")(*arguments):
        raise NativeError(code)


def encoded(text):
    return text.encode() if isinstance(text, str) else text


def address(array):
    return None if array is None else c_void_p(array.ctypes.data)


class NativeRecorder:
    """A mapping goes in as a pointer for each column, and an array as a table."""

    engine, prefix = "direct", "amsrecord"

    def __init__(self, directory, domain, *, widths=(2, 1), rank=0, store_predicate=False, **given):
        options = library().amsrecord_defaults()
        options.inputs, options.outputs = (*widths, 0)[:2]
        options.predicate = store_predicate
        assert not any(given.pop("shapes", {}).values())  # in C, a scalar needs no declaration
        for key, value in given.items():
            if key == "layout":
                value = ["auto", "columns", "tensors"].index(value)
            elif key == "fsync":
                value = [None, True, False].index(value)
            elif key == "grid" or key.startswith(("tile", "halo")):
                value = (c_size_t * 6)(*value)
            elif key.endswith(("names", "units")):
                value = (c_char_p * len(value))(*map(encoded, value))
            assert hasattr(options, key)
            setattr(options, key, -1 if value is None else encoded(value))
        self.handle = c_void_p()
        arguments = (os.fsencode(directory), encoded(domain), c_int64(rank), ctypes.byref(options))
        call("open", ctypes.byref(self.handle), *arguments, prefix=self.prefix)
        self.path = Path(os.fsdecode(self._ask("path")))
        self._final, self._syncs = None, given.get("fsync") is not False

    def append(self, inputs, outputs=None, predicate=None, *, step=None, where=None, extras=None):
        assert extras is None
        flags = [None if f is None else np.ascontiguousarray(f, bool) for f in (predicate, where)]
        if isinstance(inputs, dict):
            sides = [[*map(np.ascontiguousarray, (s or {}).values())] for s in (inputs, outputs)]
            first, name = sides[0][0], "append_where"
            arguments = [(c_void_p * len(s))(*map(address, s)) if s else None for s in sides]
        else:
            sides = [None if s is None else np.ascontiguousarray(s) for s in (inputs, outputs)]
            first, name, arguments = sides[0], "append_table", []
            for side in sides:
                arguments += address(side), c_size_t(0 if side is None else side[:1].nbytes)
        head = self.handle, c_int64(-1 if step is None else step), c_size_t(len(first))
        call(f"{name}_f{8 * first.itemsize}", *head, *arguments, *map(address, flags))

    def _call(self, name, *arguments):
        call(name, self.handle, *arguments, prefix=self.prefix)

    def _ask(self, name):
        return getattr(library(), f"{self.prefix}_{name}")(self.handle)

    def flush(self):
        self._call("flush")

    def close(self):
        if self._final is None:
            counts = dict.fromkeys(("rows", "committed_rows"), self.rows) | {
                "synced_rows": self.rows * self._syncs,
                "last_step": self._count("last_step"),
            }
            if self.prefix == "amsrecord":
                self._ask("clear_refusals")  # each was raised
            self._call("close")
            self._final = counts

    def abandon(self):
        counts = {name: self._count(name) for name in COUNTS}
        if not self._final:
            self._ask("abandon")
        self._final = counts

    def _count(self, name):
        return self._final[name] if self._final else self._ask(name)

    rows = property(lambda self: self._count("rows"))
    committed_rows = property(lambda self: self._count("committed_rows"))
    synced_rows = property(lambda self: self._count("synced_rows"))
    last_step = property(
        lambda self: None if self._count("last_step") < 0 else self._count("last_step")
    )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.close()
        finally:
            self.abandon()  # after a close that failed


def native(kind):
    return functools.partial(NativeRecorder, widths=kind.widths)


def record_natively(folder, kind, count, per_step=None, **options):
    with native(kind)(folder, "gas", **kind.options, **options) as rec:
        for start in range(rec.rows, end := rec.rows + count, per_step or count):
            stop = min(start + (per_step or count), end)
            flags = np.arange(start, stop) % 3 == 0 if options.get("store_predicate") else None
            kind.append(rec, start, stop, flags, step=per_step and start // per_step)
    return rec.path

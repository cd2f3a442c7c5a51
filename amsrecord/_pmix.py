"""The size of a job under PMIx, which no variable holds: only the launcher's server knows it."""

import ctypes
import os
import re
from pathlib import Path

from amsrecord.errors import tolerating

_KNOWN = "AMSRECORD_PMIX_SIZE"  # for children, which must not connect as their parent's rank
_WHOLE_JOB, _UINT32 = 2**32 - 2, 14  # PMIX_RANK_WILDCARD and PMIX_UINT32


class _Process(ctypes.Structure):
    _fields_ = (("namespace", ctypes.c_char * 256), ("rank", ctypes.c_uint32))


class _Value(ctypes.Structure):
    _fields_ = (("type", ctypes.c_uint16), ("_", ctypes.c_uint32), ("number", ctypes.c_uint32))


def job_size() -> int | None:
    if not (job := os.environ.get("PMIX_NAMESPACE")):
        return None
    known, _, size = os.environ.get(_KNOWN, "").rpartition(" ")
    if known == job:
        return int(size)
    with tolerating(OSError):  # no library, and so no answer
        if found := _ask(ctypes.CDLL(_launchers_library() or "libpmix.so.2")):
            os.environ[_KNOWN] = f"{job} {found}"
            return found
    return None


def _launchers_library() -> str | None:
    """It is seldom on the search path, and only this one is sure to match the server."""
    pid = os.getpid()
    with tolerating(OSError):
        while pid > 1:
            if found := re.search(r"/.*/libpmix\.so\S*", Path(f"/proc/{pid}/maps").read_text()):
                return found[0]
            pid = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
    return None


def _ask(pmix: ctypes.CDLL) -> int | None:
    job, value, none = _Process(), ctypes.POINTER(_Value)(), (None, ctypes.c_size_t(0))
    if pmix.PMIx_Init(ctypes.byref(job), *none):
        return None
    try:
        job.rank = _WHOLE_JOB
        failed = pmix.PMIx_Get(ctypes.byref(job), b"pmix.job.size", *none, ctypes.byref(value))
        return None if failed or value[0].type != _UINT32 else int(value[0].number)
    finally:
        pmix.PMIx_Finalize(*none)

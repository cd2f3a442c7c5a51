"""Exceptions and warnings. Each error is also the builtin that a caller would expect."""

import errno
import os
import sys
import warnings
from types import FrameType

__all__ = ["AmsrecordWarning", "DataError", "Error", "FileError", "LockedError"]


class Error(Exception):
    """The base of every error that amsrecord raises."""


class DataError(Error, ValueError):
    """What a file holds is faulty, unsupported, or not what was asked for."""


class FileError(Error, OSError):
    """A file cannot be opened, read or written."""


class LockedError(FileError):
    """Another writer holds the file."""


class AmsrecordWarning(UserWarning):
    """The category of every warning that amsrecord gives."""


# The rest are caught as `Error` or as their builtin; their names are not public.


class ArgumentError(Error, ValueError):
    pass


class ArgumentTypeError(Error, TypeError):
    pass


class BoundsError(ArgumentError, IndexError):
    pass


class MissingNameError(Error, KeyError):
    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would show the message's repr


class MissingExtraError(Error, ImportError):
    pass


class TooLargeError(DataError, MemoryError):
    pass


class MissingFileError(FileError, FileNotFoundError):
    pass


class ExistingFileError(FileError, FileExistsError):
    pass


class ForbiddenFileError(FileError, PermissionError):
    pass


_NO_ROOM = "free some space and call again; committed rows are intact"
_BY_ERRNO: dict[int | None, tuple[type[FileError], str]] = {
    errno.ENOENT: (MissingFileError, "check the path"),
    errno.EEXIST: (ExistingFileError, "remove it or choose another path"),
    errno.EACCES: (ForbiddenFileError, "check the permissions"),
    errno.EPERM: (ForbiddenFileError, "check the permissions"),
    errno.EROFS: (FileError, "choose a writable place"),
    errno.ENOSPC: (FileError, _NO_ROOM),
    errno.EDQUOT: (FileError, _NO_ROOM),
    errno.EFBIG: (FileError, "raise the file size limit and call again"),
}


def file_error(cause: OSError, action: str, path: str | os.PathLike[str]) -> FileError:
    """The system's error as ours, naming the file and keeping `errno`."""
    if isinstance(cause, FileError):
        return cause
    kind, advice = _BY_ERRNO.get(cause.errno, (FileError, ""))
    message = f"cannot {action}: {cause.strerror or cause}" + (f" ({advice})" if advice else "")
    return kind(cause.errno, message, os.fspath(path))


def warn(message: str) -> None:
    """Warn at the first caller outside this package."""
    package = os.path.dirname(__file__) + os.sep
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, AmsrecordWarning, stacklevel=level)

"""From what a user names (files, directories, globs, lists) to HDF5 files."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

from amsrecord import _checks
from amsrecord._format import names
from amsrecord._hdf5 import access
from amsrecord._io.rawfile import RawFile, reporting
from amsrecord.errors import (
    ArgumentTypeError,
    DataError,
    Error,
    FileError,
    MissingFileError,
    tolerating,
    warn,
)

Source: TypeAlias = _checks.PathLike | Iterable[_checks.PathLike]

# Files with these suffixes are reported if they are not HDF5; others are passed over.
_HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5")
_FOLDERS_TO_TRY = 8
_LARGEST_LIST = 2**26
_UNICODE = [
    "utf-8",
    "utf-8-sig",
    *(f"utf-{n}{end}" for n in (16, 32) for end in ("", "-le", "-be")),
]
_QUOTES = ('""', "''", "“”")


class Sources:
    """What was named, pinned to the working directory of that moment."""

    def __init__(self, source: Source):
        items: list[Any]
        if isinstance(source, str | bytes | os.PathLike):
            items = [source]
        elif isinstance(source, Iterable):
            items = list(source)
        else:
            raise ArgumentTypeError(
                f"source must be a file, a directory, a glob or a list of these, not {source!r}"
            )
        if not items:
            raise MissingFileError("the source is an empty sequence: name at least one file")
        self._cwd = Path.cwd()
        self.named = [_checks.path("source", item) for item in items]
        if isinstance(source, set | frozenset):
            self.named.sort(key=natural_key)

    def files(self, *, skip_missing: bool = False) -> list[Path]:
        groups = [self._expand(path, skip_missing) for path in self.named]
        found = [file for group in groups for file in group]
        # A list may repeat a file on purpose. A directory beside one of its files is a slip.
        listed = {
            file for path, group in zip(self.named, groups) if path.is_dir() for file in group
        }
        if twice := [path for path in self.named if path in listed]:
            warn(f"{twice[0]} is named, and so is its directory: its rows come twice")
        if not found:
            named = _checks.listing(map(str, self.named))
            raise MissingFileError(f"no HDF5 files in {named}: name a file, directory or list")
        return found

    def folder_names(self, files: Iterable[Path]) -> dict[Path, str]:
        """For the folder of each file, its path below the source: the name of its run."""
        folders = {file.parent: os.path.abspath(file.parent) for file in files}
        tops = (next(filter(os.path.isdir, (path, *path.parents))) for path in self.named)
        top = os.path.commonpath([*map(os.path.abspath, tops), *folders.values()])
        return {
            folder: os.path.basename(top) if whole == top else os.path.relpath(whole, top)
            for folder, whole in folders.items()
        }

    def _expand(self, path: Path, skip_missing: bool) -> list[Path]:
        if os.path.isdir(path):
            return _search(path, set())
        if os.path.lexists(path):
            return [path] if _is_data(path) else list(self._listed(path, skip_missing))
        # The working directory's own name is no pattern.
        base = self._cwd if path.is_relative_to(self._cwd) else Path(path.anchor)
        pattern = str(path.relative_to(base))
        matches = [base / match for match in glob.glob(pattern, root_dir=base, recursive=True)]
        if not matches:
            problem = "matches no file" if glob.escape(pattern) != pattern else "does not exist"
            _missing(f"{path} {problem}: check the path", skip_missing)
        if "**" not in pattern:
            folders = [match for match in matches if match.is_dir()]
            matches += [file for folder in folders for file in self._expand(folder, skip_missing)]
        return _hdf5_among(matches)

    def _listed(self, path: Path, skip_missing: bool) -> Iterator[Path]:
        by_base_name = 0
        for number, line in enumerate(_read_list(path).splitlines(), 1):
            if not line.strip() or line.lstrip().startswith("#"):
                continue
            place = f"{path}, line {number}"
            spellings = _spellings(line)
            tried = [[folder / text for folder in (path.parent, self._cwd)] for text in spellings]
            hits = next(filter(None, map(_existing, tried)), [])
            if len(hits) > 1 and not hits[0].samefile(hits[1]):
                raise DataError(
                    f"{place}: {line.strip()!r} could be {hits[0]} or {hits[1]}. "
                    "Use an absolute path, or run from another directory"
                )
            if not hits:
                tried.append([path.parent / Path(spellings[-1]).name])
                hits = _existing(tried[-1])
                by_base_name += len(hits)
            if not hits:
                paths = dict.fromkeys(str(option) for options in tried for option in options)
                _missing(
                    f"{place}: cannot find the file {line.strip()!r}; tried {', '.join(paths)}. "
                    "A list has one path on each line",
                    skip_missing,
                )
            yield from hits[:1]
        if by_base_name:
            warn(
                f"{path}: {by_base_name} listed paths do not exist, so the files of the same "
                "base name beside the list are used"
            )


def natural_key(path: Path) -> tuple[list[Any], str]:
    parts = re.split(r"([0-9]+)", str(path))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], str(path)


def _search(directory: Path, seen: set[Path]) -> list[Path]:
    """A directory's files. If none of them is data, it is a campaign: those of the ones below."""
    seen.add(directory.resolve())
    with reporting("list the directory", directory):
        entries = [entry for entry in os.scandir(directory) if entry.name[0] != "."]
        folders = [Path(entry) for entry in entries if entry.is_dir()]
        files = _hdf5_among(Path(entry) for entry in entries if not entry.is_dir())
    if not folders or not all(map(_is_auxiliary, files)):
        if run := next(filter(_holds_run, folders[:_FOLDERS_TO_TRY]), None):
            warn(
                f"{directory} has data of its own, so the runs below it, such as {run.name!r}, are "
                f"left out. To read those, move {files[0].name!r} and its like out of it"
            )
        return files
    # A link such as `latest` yields to the run's own name.
    for folder in sorted(folders, key=lambda folder: (folder.is_symlink(), natural_key(folder))):
        files += [] if folder.resolve() in seen else _search(folder, seen)
    return sorted(files, key=natural_key)


def _holds_run(folder: Path) -> bool:
    for name in glob.glob("*_*.h5", root_dir=folder)[:1]:
        # Only a warning depends on it.
        with tolerating(Error), RawFile(folder / name) as raw, access.reading(raw) as file:
            return names.RUN in file.attrs
    return False


def _is_auxiliary(path: Path) -> bool:
    with tolerating(Error), RawFile(path) as raw, access.reading(raw) as file:
        return [*access.members(file["/"])] == [names.GROUP]
    return False  # whoever reads it will say what is wrong


def _hdf5_among(paths: Iterable[Path]) -> list[Path]:
    def wanted(path: Path) -> bool:
        if path.suffix.lower() in _HDF5_SUFFIXES:
            return not path.is_dir()
        try:
            return path.is_file() and _is_data(path)
        except FileError:  # a recording ends in .h5, and so never gets here
            return False

    return sorted(filter(wanted, paths), key=natural_key)


def _is_data(path: Path) -> bool:
    if path.suffix.lower() in _HDF5_SUFFIXES:
        return True
    with RawFile(path) as raw:
        return access.is_hdf5(raw)


def _existing(paths: list[Path]) -> list[Path]:
    return [path for path in paths if os.path.isfile(path)]


def _missing(message: str, skip: bool) -> None:
    if not skip:
        raise MissingFileError(message)
    warn(f"skipped: {message}")


def _read_list(path: Path) -> str:
    import chardet  # which takes a while, and only lists need it

    with RawFile(path) as raw:
        data = raw.read(0, min(raw.size(), _LARGEST_LIST) + 1)
    found = chardet.detect(data, include_encodings=_UNICODE, no_match_encoding="utf-8")
    try:  # other bytes stay as they are, which is how the system spells a file's name
        text = data.decode(found["encoding"] or "utf-8", "surrogateescape")
    except UnicodeError:
        text = "\0"
    if len(data) > _LARGEST_LIST or "\0" in text:
        raise DataError(f"{path} is neither an HDF5 file nor a text list of files (up to 64 MiB)")
    return text.replace("\ufeff", "").replace("\x1a", "")


def _spellings(line: str) -> list[str]:
    """The line as it stands, and then without what people add to a path."""
    bare = re.sub(r"\s+#.*", "", line).strip().rstrip(",;").strip()
    if bare[:1] + bare[-1:] in _QUOTES:
        bare = bare[1:-1]
    quoted = line.strip()[1:-1] if line.strip()[0] + line.strip()[-1] in _QUOTES else bare
    options = [line.strip(), quoted, bare, bare.replace("\\", "/")]
    return list(dict.fromkeys(os.path.expanduser(option) for option in options))

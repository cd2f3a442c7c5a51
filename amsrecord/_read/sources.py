"""From what a user names (files, directories, globs, lists) to the paths of HDF5 files."""

import collections
import functools
import glob
import itertools
import os
import re
import stat
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from amsrecord import _checks
from amsrecord._format import names
from amsrecord._hdf5 import access
from amsrecord._hdf5.lookalikes import lookalike
from amsrecord._io.rawfile import RawFile, reporting, status_of
from amsrecord._read.filelists import listed
from amsrecord._read.overlap import overlapped
from amsrecord.errors import (
    ArgumentTypeError,
    Error,
    FileError,
    MissingFileError,
    tolerating,
    warn,
)

Source: TypeAlias = _checks.PathLike | Iterable[_checks.PathLike]

# Files with these suffixes are reported if they are not HDF5; others are passed over.
HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5")
_PACKED = (".gz", ".bz2", ".xz", ".zst", ".zip")
_FOLDERS_TO_TRY = 8
_DIGITS = re.compile(r"([0-9]+)")


class Found(NamedTuple):
    """What the sources lead to."""

    paths: list[Path]
    tops: set[Path]  # the directory in which the search for each source began
    repeated: set[Path]  # by a directory or a glob, and so hardly on purpose

    def folder_names(self) -> dict[Path, str]:
        """For the folder of each file, its path below the sources: the name of its run."""
        folders = {folder: os.path.abspath(folder) for folder in {p.parent for p in self.paths}}
        top = os.path.commonpath([*map(os.path.abspath, self.tops), *folders.values()])
        return {
            folder: os.path.basename(top) if whole == top else os.path.relpath(whole, top)
            for folder, whole in folders.items()
        }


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
        self._cwd = None
        with tolerating(FileNotFoundError):  # a deleted one matters only to relative paths
            self._cwd = Path.cwd()
        self.named = [_checks.path("source", item) for item in items]
        if isinstance(source, set | frozenset):
            self.named.sort(key=natural_key)

    def find(self, *, skip_missing: bool = False, by_domain: bool = False) -> Found:
        """With `by_domain`, files that name no domain do not hide the runs below them."""
        missing = functools.partial(_missing, skip=skip_missing)
        found, searched = Found([], set(), set()), set()
        search = functools.partial(_search, by_domain=by_domain)
        paths: list[Path] | None
        for path, is_folder in zip(self.named, _are_folders(self.named)):
            if is_folder:
                top, paths = path, search(_list(path), set())
                searched.update(paths)
            elif is_folder is not None or os.path.lexists(path):
                top = path.parent
                paths = [path] if _is_data(path) else list(listed(path, self._cwd, missing))
            else:
                top = next(filter(os.path.isdir, path.parents))
                if (paths := _matching(top, path.relative_to(top).parts, search)) is None:
                    is_pattern = glob.has_magic(str(path.relative_to(top)))
                    problem = "matches no file" if is_pattern else "does not exist"
                    missing(f"{path} {problem}: check the path")
                searched.update(paths or ())
            found.tops.add(top)
            found.paths.extend(paths or ())
        counts = collections.Counter(found.paths)
        found.repeated.update(path for path in searched if counts[path] > 1)
        if not found.paths:
            named = _checks.listing(map(str, self.named))
            inside = self.named[0] / "*" if os.path.isdir(self.named[0]) else self.named[0]
            others = itertools.islice(glob.iglob(str(inside)), _FOLDERS_TO_TRY)
            other = next(filter(None, (lookalike(Path(name)) for name in others)), None)
            raise MissingFileError(
                f"no HDF5 files in {named}: {other or 'name a file, directory or list'}"
            )
        return found


def natural_key(path: Path) -> tuple[list[Any], str]:
    parts: list[Any] = _DIGITS.split(str(path))
    parts[1::2] = map(int, parts[1::2])
    return parts, str(path)


def _are_folders(paths: Sequence[Path]) -> list[bool | None]:
    """None for what is not there."""
    found = overlapped(status_of, paths, compute=False)
    return [status and stat.S_ISDIR(status.st_mode) for status in found]


def _matching(
    top: Path, pattern: Sequence[str], search: Callable[..., list[Path]]
) -> list[Path] | None:
    """None if nothing matches. A name that exists is no pattern, even with brackets in it."""

    def step(folder: Path, part: str) -> list[Path]:
        if not set(part) & set("*?") and os.path.lexists(folder / part):
            return [folder / part]
        return [folder / name for name in glob.glob(part, root_dir=folder, recursive=True)]

    matches = [top]
    for index, part in enumerate(pattern, 1):
        deep = part == "**" and index < len(pattern)  # which also stands for no folder at all
        look = functools.partial(step, part=part + os.sep * deep)
        matches = matches * deep + [
            p for own in overlapped(look, matches, compute=False) for p in own
        ]
    kinds = _are_folders(matches)
    paths = _hdf5_among([path for path, is_folder in zip(matches, kinds) if not is_folder])
    if not any("**" in part for part in pattern):
        folders = [path for path, is_folder in zip(matches, kinds) if is_folder]
        for listing in overlapped(_list, folders, compute=False):
            paths += search(listing, set())
    return sorted(paths, key=natural_key) if matches else None


class _Listing(NamedTuple):
    directory: Path
    identity: object
    files: list[Path]
    folders: list[Path]  # a link such as `latest` comes last, and so yields to the run's own name


def _list(directory: Path) -> _Listing:
    with reporting("list the directory", directory):
        status = status_of(directory) or os.stat(directory)
        entries = [entry for entry in os.scandir(directory) if entry.name[0] != "."]
        links = {directory / entry.name: entry.is_symlink() for entry in entries if entry.is_dir()}
        files = _hdf5_among([directory / entry.name for entry in entries if not entry.is_dir()])
    folders = sorted(links, key=lambda folder: (links[folder], natural_key(folder)))
    return _Listing(
        directory, (status.st_dev, status.st_ino or directory.resolve()), files, folders
    )


def _search(listing: _Listing, seen: set[object], *, by_domain: bool) -> list[Path]:
    """A directory's files. If none of them is data, it is a campaign: those of the ones below."""
    directory, identity, files, folders = listing
    seen.add(identity)
    if not folders or not all(_is_auxiliary(file, by_domain) for file in files):
        if run := next(filter(_holds_run, folders[:_FOLDERS_TO_TRY]), None):
            warn(
                f"{directory} has data of its own, so the runs below it, such as {run.name!r}, are "
                f"left out. To read those, move {files[0].name!r} and its like out of it"
            )
        return files
    for below in overlapped(_list, folders, compute=False):
        files += [] if below.identity in seen else _search(below, seen, by_domain=by_domain)
    return sorted(files, key=natural_key)


def _holds_run(folder: Path) -> bool:
    for name in glob.glob("*_*.h5", root_dir=folder)[:1]:
        # Only a warning depends on it.
        with tolerating(Error), RawFile(folder / name) as raw, access.reading(raw) as file:
            return names.RUN in file.attrs
    return False


def _is_auxiliary(path: Path, by_domain: bool) -> bool:
    with tolerating(Error), RawFile(path) as raw, access.reading(raw) as file:
        members = access.members(file["/"])
        return [*members] == [names.GROUP] or (by_domain and names.DOMAIN not in members)
    return False  # whoever reads it will say what is wrong


def _hdf5_among(paths: list[Path]) -> list[Path]:
    """With those that share the suffix of one, so that none of a set is left out in silence."""

    def is_data(path: Path) -> bool:
        with tolerating(FileError):  # a recording ends in .h5, and so never gets here
            return os.path.isfile(path) and _is_data(path)
        return False

    unsure = [path for path in paths if path.suffix.lower() not in HDF5_SUFFIXES]
    found = {p for p, verdict in zip(unsure, overlapped(is_data, unsure, compute=False)) if verdict}
    suffixes = {path.suffix.lower() for path in found if path.suffix[1:2].isalpha()}
    suffixes.update(HDF5_SUFFIXES)
    for path in (path for path in unsure if path.suffix.lower() in _PACKED and path not in found):
        if (inner := path.with_suffix("")).suffix.lower() in suffixes and inner not in paths:
            warn(f"{path} is compressed as a whole, and so left out: unpack it")
    return sorted((p for p in paths if p.suffix.lower() in suffixes or p in found), key=natural_key)


def _is_data(path: Path) -> bool:
    if path.suffix.lower() in HDF5_SUFFIXES:
        return True
    with RawFile(path) as raw:
        return access.is_hdf5(raw)


def _missing(message: str, *, skip: bool) -> None:
    if not skip:
        raise MissingFileError(message)
    warn(f"skipped: {message}")

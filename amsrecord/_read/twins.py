"""Files of one source that hold the same rows, or that only their names tell apart."""

import os
import re
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path

from amsrecord._checks import listing
from amsrecord._format.snapshot import Snapshot
from amsrecord._read.sources import Found
from amsrecord.errors import warn

# What file managers, browsers and people add to the name of a copy.
_COPY_MARK = re.compile(
    r"(?i)^copy of |( ?\([0-9]+\)|[ _.-]+(copy|backup|bak|old|orig)( ?[0-9]+)?)(?=\.[^.]*$|$)|~$"
)
_STAGED = re.compile(r"(.+?)_[0-9a-f]{32}(?![0-9a-f])")  # AMS's staging: the domain and a UUID
_RANKED = re.compile(r"(.+)_[0-9]+\.h5$")
TWICE_ADVICE = "Unless that is meant, name only one of them, with a glob or a list"


def identity(file: Snapshot) -> Hashable:
    """Equal for the names of one file. Only the identifier outlasts a commit between two looks."""
    return (file.stamp.inode, file.file_id or file.stamp) if file.stamp.inode else file.path


def repeats(found: Found, files: Sequence[Snapshot]) -> Iterator[tuple[Snapshot, str]]:
    """Each file whose rows are also another's. A list may repeat a path on purpose."""
    by_path = {file.path: file for file in files if file.rows}
    by_id: dict[str | None, Snapshot] = {f.file_id: f for f in by_path.values() if f.file_id}
    first: dict[Hashable, Snapshot] = {}
    for path, file in by_path.items():
        if path in found.repeated:
            yield file, f"{path} is found by two of the sources"
        elif (other := first.setdefault(identity(file), file)) is not file:
            yield file, f"{path} and {other.path} are one file"
        elif (other := _original(file, first, by_path)) is not file:
            yield file, f"{path} and {other.path} are copies of one file"
        if file.source_id in by_id:
            yield file, f"{path} was converted from {by_id[file.source_id].path}"
        for source in file.virtual_sources:
            if (source := Path(os.path.normpath(source))) in by_path:
                yield file, f"{path} is a virtual view of {source}"
                break


def _original(
    file: Snapshot, first: dict[Hashable, Snapshot], by_path: dict[Path, Snapshot]
) -> Snapshot:
    if file.file_id:
        return first.setdefault(file.file_id, file)
    name = _COPY_MARK.sub("", file.path.name)
    other = by_path.get(file.path.parent / name, file) if name != file.path.name else file
    return other if other.schema == file.schema else file


def mixed_domains(files: Sequence[Snapshot]) -> str | None:
    """AMS's staging keeps the domain only in a file's name."""
    named: dict[str, Path] = {}
    for file in files:
        if file.rows and file.schema.layout.is_ams:
            stored, name = file.schema.domain_name, file.path.name
            match = None if stored else _STAGED.match(name) or _RANKED.match(name)
            named.setdefault(stored or (match[1] if match else ""), file.path)
    named.pop("", None)
    stored_ones = {file.schema.domain_name for file in files} - {None}
    staged = any(_STAGED.match(path.name) for path in named.values())
    if len(named) < 2 or named.keys() <= stored_ones or (stored_ones and not staged):
        return None
    return (
        f"some files store no domain, and the names suggest {len(named)}: {listing(named)}, as in "
        f"{listing((path.name for path in named.values()), 2)}"
    )


DOMAINS_ADVICE = "They are read as one. To take one alone, open a glob that matches its names"


def warn_of_twins(found: Found, files: Sequence[Snapshot]) -> None:
    if twice := list(repeats(found, files)):
        more = f", and {len(twice) - 1:,} more files are like it" * (len(twice) > 1)
        rows = sum(file.rows for file, _ in twice)
        warn(f"{twice[0][1]}{more}, so up to {rows:,} rows come twice. {TWICE_ADVICE}")
    if mixed := mixed_domains(files):
        warn(f"{mixed}. {DOMAINS_ADVICE}")

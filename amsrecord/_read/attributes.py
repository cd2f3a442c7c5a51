"""The users' root attributes, which are read only when they are asked for."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from amsrecord._checks import Array, listing
from amsrecord._format.labels import Labels
from amsrecord._format.live import steadily
from amsrecord._format.snapshot import Snapshot, Stamp
from amsrecord._hdf5.metareader import MetaReader
from amsrecord._hdf5.root import looking_at
from amsrecord._io.rawfile import RawFile
from amsrecord._read.cachedfile import CachedFile
from amsrecord.errors import warn


def read_attributes(file: Snapshot) -> dict[str, Array | None]:
    """None stands for a type that is not supported."""

    def look(raw: RawFile) -> tuple[dict[str, Array | None], None]:
        with looking_at(raw, MetaReader(raw, cached=not Stamp.of(raw.status).is_fresh)) as root:
            return Labels(root).users(), None

    return steadily(file.path, look)


def common_attributes(files: Iterable[Snapshot]) -> tuple[dict[str, Array], list[str]]:
    """Those on which the files that have them agree, and the keys of the others."""
    found: dict[str, Array | None] = {}
    for file in files:
        for key, value in read_attributes(file).items():
            first = found.setdefault(key, value)
            if first is not None and (value is None or not _equal(first, value)):
                found[key] = None
    agreed = {key: value for key, value in found.items() if value is not None}
    return agreed, [key for key in found if key not in agreed]


def run_attributes(files: Iterable[CachedFile]) -> dict[str, dict[str, Any]]:
    """Those of each run's first file."""
    firsts: dict[str, dict[Path, Snapshot]] = {}
    for file in files:
        firsts.setdefault(file.run, {}).setdefault(file.snapshot.path.parent, file.snapshot)
    found = {}
    for run, folders in firsts.items():
        first, *others = folders.values()
        own = common_attributes([first])[0]
        if others and (differing := own.keys() & common_attributes(folders.values())[1]):
            warn(
                f"the run {run!r} lies in {listing(map(str, folders))}, which differ in "
                f"{listing(sorted(differing))}. They count as one run, with the first one's attrs: "
                "to tell them apart, select from each before you join them"
            )
        found[run] = {key: value if value.ndim else value.item() for key, value in own.items()}
    return found


def _equal(first: Array, second: Array) -> bool:
    floats = first.dtype.kind == second.dtype.kind == "f"
    return first.dtype.hasobject == second.dtype.hasobject and np.array_equal(first, second, floats)


def as_json(attributes: dict[str, Array]) -> dict[str, Any]:
    """JSON has no NaN or infinity, which become null."""
    return {
        key: np.where(np.isfinite(value), value.astype(float).astype(object), None).tolist()  # type: ignore[call-overload]
        if value.dtype.kind == "f"
        else value.tolist()
        for key, value in attributes.items()
    }

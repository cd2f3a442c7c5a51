"""A file's copy with only some of its rows, which then takes its place in one rename."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from amsrecord._checks import Array
from amsrecord._format import names, steps
from amsrecord._format.schema import Labels, write_labels
from amsrecord._format.steps import START, STOP
from amsrecord._format.survey import Survey
from amsrecord._format.unwritten import Ranges
from amsrecord._hdf5 import access
from amsrecord._hdf5.drafts import drafting
from amsrecord._hdf5.editor import Editor
from amsrecord._hdf5.rawfile import RawFile, reporting

_BLOCK_BYTES = 2**23


def without(ranges: Ranges, start: int, stop: int) -> Ranges:
    """What is left of the rows from `start` to `stop`. `ranges` are sorted and apart."""
    edges = [start, *(min(max(edge, start), stop) for pair in ranges for edge in pair), stop]
    return [(low, high) for low, high in zip(edges[::2], edges[1::2]) if low < high]


def save_rows(raw: RawFile, rows: dict[str, Ranges], path: Path) -> None:
    """Write these rows of each dataset to a new side file, with the ranges that they came from."""
    with (
        access.reading(raw) as old,
        drafting(path, replace=False) as draft,
        Editor(draft) as editor,
    ):
        for name, ranges in rows.items():
            target = f"{names.GROUP}/cut/{name}"
            _copy(editor, old[name], f"{target}/values", _blocks(old[name], ranges))
            editor.edit(lambda new: new.create_dataset(f"{target}/rows", data=ranges))  # noqa: B023


def rewrite(raw: RawFile, survey: Survey, kept: Ranges) -> None:
    """`raw` must be locked. Steps and weights follow their rows, and other objects are copied."""
    with (
        access.reading(raw) as old,
        drafting(raw.path.resolve(), replace=True, sole_writer=True) as draft,
        Editor(draft) as editor,
    ):
        with reporting("set the permissions", raw.path):
            os.fchmod(draft.fd, stat.S_IMODE(raw.stat().st_mode))
        editor.edit(lambda new: _copy_others(old, new, survey))
        for name in survey.arrays:
            if name == names.STEPS:
                blocks = _entries(old[name], kept)
            else:
                blocks = _blocks(old[name], [] if name == names.ROLLBACKS else kept)
            _copy(editor, old[name], name, blocks)


def _copy_others(old: h5py.File, new: h5py.File, survey: Survey) -> None:
    stale = (names.VERSION, names.FILE_ID, names.UNWRITTEN)  # it is another file to a reader
    attributes = access.stored_attributes(old["/"])
    access.restore_attributes(
        new["/"], {key: value for key, value in attributes.items() if not key.startswith(stale)}
    )
    if survey.file_id is not None:
        write_labels(new["/"], Labels())
    for group in ("", f"{names.GROUP}/"):
        for name, address in (
            access.members(old[group or "/"]).items() if (group or "/") in old else ()
        ):
            if group + name in (*survey.arrays, names.GROUP):
                continue
            if address is None:
                new[group + name] = old.get(group + name, getlink=True)
            else:
                old.copy(group + name, new, group + name)


def _copy(editor: Editor, model: h5py.Dataset, name: str, blocks: Iterator[Array]) -> None:
    def create(new: h5py.File) -> None:
        compression = "gzip" if model.compression else None
        dataset = new.create_dataset(
            name,
            (0, *model.shape[1:]),
            model.dtype,
            maxshape=(None, *model.shape[1:]),
            chunks=model.chunks or True,
            compression=compression,
            shuffle=compression is not None,
        )
        access.restore_attributes(dataset, access.stored_attributes(model))

    editor.edit(create)
    for block in blocks:
        editor.edit(lambda new: access.append_rows(new[name], block))  # noqa: B023


def _blocks(dataset: h5py.Dataset, ranges: Ranges) -> Iterator[Array]:
    size = max(1, _BLOCK_BYTES * len(dataset) // max(1, dataset.nbytes))
    for start, stop in ranges:
        for first in range(start, min(stop, len(dataset)), size):
            yield dataset[first : min(first + size, stop)]


def _entries(index: h5py.Dataset, kept: Ranges) -> Iterator[Array]:
    """The step index, with each row number moved down by the rows dropped before it."""
    starts, stops = np.array([(0, 0), *kept], np.int64).T
    before = np.cumsum(stops - starts) - (stops - starts)
    for start, stop in steps.pages(len(index)):
        entries = index[start:stop]
        rows = entries[:, [START, STOP]]
        run = starts.searchsorted(rows, "right") - 1
        entries[:, [START, STOP]] = before[run] + np.minimum(rows, stops[run]) - starts[run]
        yield entries[entries[:, START] < entries[:, STOP]]

"""Files that are written in one go, and appear whole: conversions, copies and side files."""

import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from pathlib import Path

import h5py
import numpy as np

from amsrecord._checks import Array
from amsrecord._format import names
from amsrecord._format.labels import missing_marks, new_identity
from amsrecord._format.ranges import Ranges, without
from amsrecord._format.steps import START, STOP
from amsrecord._format.survey import Survey
from amsrecord._hdf5 import access
from amsrecord._hdf5.editor import Editor
from amsrecord._io.drafts import drafting
from amsrecord._io.rawfile import reporting
from amsrecord._store import metadata
from amsrecord._store.engine import Additions
from amsrecord._store.hyperslab import HyperslabEngine
from amsrecord._store.rankfile import Commit

_BLOCK_BYTES = 2**23


def write_new(
    path: Path,
    additions: Additions,
    commits: Iterable[Commit],
    replace: bool,
    missing: Mapping[str, Ranges],
) -> None:
    """`missing` gives the rows that lack each extra, and may be filled as the commits come."""
    with (
        drafting(path, replace=replace) as draft,
        closing(HyperslabEngine(draft, [])) as engine,
    ):
        engine.extend(additions, {})
        for commit in commits:
            engine.append(commit.blocks(additions.schema))
        if marks := missing_marks({name: rows for name, rows in missing.items() if rows}):
            engine.extend(Additions(additions.schema, {}, marks), {})


def save_rows(old: h5py.File, rows: Mapping[str, Ranges], path: Path) -> None:
    """Write these rows of each dataset to a new side file, with the ranges that they came from."""

    def create(new: h5py.File) -> None:
        for name, ranges in rows.items():
            new[f"{names.GROUP}/cut/{name}/values"] = _create_like(new, old[name])
            new[f"{names.GROUP}/cut/{name}/rows"] = ranges
        new.require_group(names.GROUP)  # by which a reader passes over the file

    with drafting(path, replace=False) as draft, closing(Editor(draft)) as editor:
        editor.edit(create)
        for name, ranges in rows.items():
            _append(editor, f"{names.GROUP}/cut/{name}/values", _blocks(old[name], ranges))


def rewrite(survey: Survey, kept: Ranges, lost_entries: Ranges, attrs: Mapping[str, int]) -> None:
    """Put a copy with only the `kept` rows in the place of a file, which must be locked."""
    old, found = survey.file, survey.snapshot

    def create(new: h5py.File) -> None:
        arrays = {name: _create_like(new, old[name]) for name in found.arrays}
        metadata.copy_metadata(old, new["/"], arrays)
        for key in (key for key in survey.labels.keys if key.startswith(names.UNWRITTEN)):
            del new.attrs[key]
        new.attrs.update(attrs)
        for name, rows in found.missing.items():
            entries = _moved(np.array([(0, *pair) for pair in rows], np.int64).reshape(-1, 3), kept)
            new.attrs.update(missing_marks({name: entries[:, START:].tolist()}))
        if found.file_id is not None:  # to a reader, it is another file
            new.attrs[names.FILE_ID] = new_identity()

    target = found.path.resolve()
    with (
        drafting(target, replace=True, sole_writer=True) as draft,
        closing(Editor(draft)) as editor,
    ):
        with reporting("set the permissions", target):
            os.fchmod(draft.fd, stat.S_IMODE(target.stat().st_mode))
        editor.edit(create)
        for name in found.arrays.keys() - {names.STEPS, names.ROLLBACKS}:
            _append(editor, name, _blocks(old[name], kept))
        if found.has_steps:
            entries = _blocks(old[names.STEPS], without(lost_entries, found.length(names.STEPS)))
            _append(editor, names.STEPS, (_moved(block, kept) for block in entries))


def _create_like(file: h5py.File, model: h5py.Dataset) -> h5py.Dataset:
    """Any compression becomes gzip, which AMS can append to."""
    return file.create_dataset(
        None,
        (0, *model.shape[1:]),
        model.dtype,
        maxshape=(None, *model.shape[1:]),
        chunks=model.chunks or True,
        compression=model.compression and "gzip",
        compression_opts=model.compression_opts if model.compression == "gzip" else None,
        shuffle=bool(model.compression),
        fletcher32=model.fletcher32,
        fillvalue=metadata.fill_value(model.id),
    )


def _append(editor: Editor, name: str, blocks: Iterable[Array]) -> None:
    for block in blocks:
        editor.edit(lambda new: access.append_rows(new, {name: block}))  # noqa: B023


def _blocks(dataset: h5py.Dataset, ranges: Ranges) -> Iterator[Array]:
    size = max(1, _BLOCK_BYTES * len(dataset) // max(1, dataset.nbytes))
    for start, stop in ranges:
        for first in range(start, min(stop, len(dataset)), size):
            yield dataset[first : min(first + size, stop)]


def _moved(entries: Array, kept: Ranges) -> Array:
    """Entries of the step index, with each row number moved down by the rows dropped before it."""
    starts, stops = np.array([(0, 0), *kept], np.int64).T
    before = np.cumsum(stops - starts) - (stops - starts)
    rows = entries[:, [START, STOP]]
    run = starts.searchsorted(rows, "right") - 1
    entries[:, [START, STOP]] = before[run] + np.minimum(rows, stops[run]) - starts[run]
    return np.asarray(entries[entries[:, START] < entries[:, STOP]])

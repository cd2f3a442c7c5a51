"""Filling the draft of a rank's new file."""

import contextlib
from collections.abc import Callable, Sequence

import h5py

from amsrecord._files.info import FileInfo
from amsrecord._hdf5.editor import edit_once
from amsrecord._io.locks import WriterFile
from amsrecord._schema import names
from amsrecord._schema.schema import START_ARRAY
from amsrecord._schema.starts import Start, pack_starts
from amsrecord._store.direct.create import create
from amsrecord._store.direct.engine import DirectEngine
from amsrecord._store.engine import Additions
from amsrecord._store.hyperslab import HyperslabEngine


def fill_draft(
    draft: WriterFile,
    additions: Additions,
    starts: Sequence[Start],
    prepare: Callable[[h5py.File], object],
    *,
    direct: bool,
) -> tuple[FileInfo, DirectEngine] | None:
    """Write empty arrays and the start log. With `direct`, returns what is needed to go on.

    The starts go in before the file has its name, so they cost no sync, and no kill loses them.
    """
    additions = additions._replace(arrays={**additions.arrays, names.STARTS: START_ARRAY})
    if not direct:
        edit_once(draft, prepare)
        with contextlib.closing(HyperslabEngine(draft, [])) as library:
            library.extend(additions, {})
            library.append({names.STARTS: pack_starts(starts)})
        return None
    info, checked = create(draft, additions, prepare)
    engine = DirectEngine(draft, checked, list(info.lengths))
    engine.append({names.STARTS: pack_starts(starts)})
    lengths = {names.STARTS: len(starts)}
    return info._replace(other_lengths=lengths, starts=tuple(starts)), engine

"""The engine that goes through h5py: it extends each dataset and writes the hyperslab."""

from collections.abc import Mapping

import h5py

from amsrecord._checks import Array
from amsrecord._format.schema import ArraySpec, Labels, create_array, write_labels
from amsrecord._format.survey import NOTHING, Survey
from amsrecord._hdf5 import access
from amsrecord._hdf5.editor import Editor, start_file
from amsrecord._hdf5.filters import require_filters
from amsrecord._hdf5.rawfile import RawFile
from amsrecord.errors import DataError


class HyperslabEngine:
    writable = True

    def __init__(self, raw: RawFile, survey: Survey, sync: bool):
        self._path = raw.path
        self._editor = Editor(raw, sync=sync)
        self._headers: list[int] = []
        with access.reading(raw) as file:
            for name in survey.arrays:
                dataset = access.lookup_dataset(file, name, raw.path)
                if dataset.chunks is None or dataset.maxshape[0] is not None:
                    raise DataError(
                        f"{raw.path}: {name!r} has a fixed size, so it cannot be appended to. "
                        "Record under another prefix, or rewrite it with `amsrecord convert`"
                    )
                require_filters(dataset, f"{raw.path}: {name!r}")
                self._headers.append(h5py.h5o.get_info(dataset.id).addr + file.userblock_size)

    @classmethod
    def create(cls, raw: RawFile) -> "HyperslabEngine":
        """On a new, empty file."""
        start_file(raw)
        return cls(raw, NOTHING, False)

    def extend(
        self, labels: Labels, arrays: Mapping[str, ArraySpec], lengths: Mapping[str, int]
    ) -> None:
        def change(file: h5py.File) -> None:
            _resize(file, lengths)
            write_labels(file["/"], labels)
            for name, spec in arrays.items():
                file[name] = create_array(file, spec)

        with access.translating(self._path):
            self._editor.edit(change)

    def append(self, blocks: Mapping[str, Array]) -> None:
        def change(file: h5py.File) -> None:
            for name, block in blocks.items():
                access.append_rows(file[name], block)

        # With the lengths last, most points at which a kill can strike are harmless.
        with access.translating(self._path):
            self._editor.edit(change, last=self._headers)

    def shrink(self, lengths: Mapping[str, int]) -> None:
        with access.translating(self._path):
            self._editor.edit(lambda file: _resize(file, lengths))

    def finish(self) -> None:
        pass

    def release(self) -> None:
        self._editor.close()


def _resize(file: h5py.File, lengths: Mapping[str, int]) -> None:
    for name, length in lengths.items():
        file[name].resize(length, axis=0)

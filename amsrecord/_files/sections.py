"""A conversion's table of sections, and the `FileInfo` of each section of any file."""

import dataclasses
import itertools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import h5py
import numpy as np

from amsrecord._base.checks import Array
from amsrecord._base.ranges import Ranges
from amsrecord._files import seal
from amsrecord._files.info import FileInfo, Inside
from amsrecord._files.live import DataFile
from amsrecord._files.metadata import FileMetadata
from amsrecord._hdf5 import access, values
from amsrecord._hdf5.codec import crc32
from amsrecord._schema import names
from amsrecord._schema.fields import Field, Role
from amsrecord._schema.schema import STEP_ARRAYS, StoredArray
from amsrecord._schema.sections import Section, pack_sections, unpack_sections
from amsrecord._schema.steps import NEVER
from amsrecord._schema.views import View
from amsrecord.errors import FileError


def write_sections(
    file: h5py.File, sections: Sequence[Section], attribute_values: Sequence[Array] = ()
) -> None:
    """Store a table of sections, in the place of any that the file has."""
    for number, value in enumerate(attribute_values):
        name = f"{names.SECTION_ATTRS}/{number}"
        file.create_dataset(name, data=values.storable(value, name), track_times=False)
    data = pack_sections(sections)
    if names.SECTION_TABLE in file:
        del file[names.SECTION_TABLE]
    file.create_dataset(names.SECTION_TABLE, data=np.frombuffer(data, np.uint8), track_times=False)
    file.attrs[names.SECTIONS_CRC] = np.int64(crc32(data))


def read_sections(metadata: FileMetadata, *, verify: bool) -> tuple[Section, ...]:
    """A conversion's sections. Without `verify`, a damaged table counts as none."""
    if (crc := metadata.attributes.own(names.SECTIONS_CRC, int)) is None:
        return ()
    path = metadata.info.path
    with access.passing_over_damage(path):
        if names.SECTION_TABLE in metadata.file:
            table = access.lookup_dataset(metadata.file, names.SECTION_TABLE, path)
            if crc32(data := values.read_dataset(table, str(path)).tobytes()) == crc:
                return unpack_sections(data)
    if verify:
        raise FileError(
            f"{path} is damaged: the table that gives all its rows their runs and ranks does not "
            "match its checksum. Restore it, or read the rows without those, with verify=False "
            "(--no-verify)"
        )
    return ()


def sections_of(file: DataFile) -> list[FileInfo]:
    """Describe each section of a file as a file. One without sections gives itself."""
    info, found = file.info, []
    if not info.sections:
        return [info]
    kinds: dict[Hashable, FileInfo] = {}
    for number, (first, section) in enumerate(_placed(info)):
        run = section.run.stored if section.run else info.schema.run
        shapes = (*(view.shape for view in section.views.values()),)
        key = run, section.stepped, section.thinned, section.weighted, shapes
        if section.views or key not in kinds:
            kinds[key] = _kind(info, section, run, kinds.get(key))
        own: dict[str, Any] = {}
        if info.unwritten or any(info.missing.values()):
            own = _lacks(info, first, section)
        found.append(
            kinds[key]._replace(
                path=info.path / section.path,
                rows=section.rows,
                file_id=info.file_id and f"{info.file_id}/{number}",
                rank=section.rank,
                has_attrs=bool(info.has_attrs or section.attrs or section.parameters),
                # What a repair has cut counts for every start.
                partial_steps=section.partial_steps
                + tuple((NEVER, low, end) for _, low, end in info.partial_steps),
                starts=section.starts,
                inside=Inside(file, first, section),
                stretches=section.stretches,
                **own,
            )
        )
    return found


def _placed(info: FileInfo) -> Iterator[tuple[int, Section]]:
    """Each section with its first row. A conversion may have been cut, or AMS may have added."""
    firsts = [0, *itertools.accumulate(section.rows for section in info.sections)]
    is_conversion = not info.sections[0].views
    for first, section in zip(firsts, info.sections):
        if is_conversion and first + section.rows > info.rows:
            rows = max(0, info.rows - first)
            stretches = tuple(own for own in section.stretches if own[0] < rows)
            section = section._replace(rows=rows, stretches=stretches, thinned=True)
        yield first, section
    if is_conversion and info.rows > firsts[-1]:
        yield firsts[-1], Section(info.path.name, info.rows - firsts[-1])


def _kind(info: FileInfo, section: Section, run: str | None, like: FileInfo | None) -> FileInfo:
    """What sections with the same fields and flags share. `like` is an earlier result for one."""
    fields, arrays = info.schema.fields, dict(info.arrays)
    changes: dict[str, Any] = {}
    if views := section.views:
        fields = {name: _field(info, name, view) for name, view in views.items()}
        arrays = {name: StoredArray(fields[name], address=views[name].address) for name in views}
        arrays[names.STEPS] = STEP_ARRAYS[names.STEPS]._replace(address=0)  # which is never read
        changes = {
            "other_lengths": {},
            "log": None,
            "missing": {name: [] for name, view in views.items() if view.is_extra},
            "encodings": _by_field(info.encodings, views),
            "fills": _by_field(info.fills, views),
        }
    for name, is_kept in ((names.STEPS, section.stepped), (names.WEIGHTS, section.weighted)):
        if not is_kept:
            arrays.pop(name, None)
    flags = {"run": run, "stepped": section.stepped, "thinned": section.thinned}
    schema = dataclasses.replace(info.schema, fields=fields, **flags)  # type: ignore[arg-type]
    if like and (like.schema, like.arrays) == (schema, arrays):
        schema, changes["arrays"] = like.schema, like.arrays
    return info._replace(**{"arrays": arrays, **changes}, schema=schema, sections=())


def _field(info: FileInfo, name: str, view: View) -> Field:
    field = info.schema.fields[view.dataset]
    if view.axes != ("row", *["other"] * len(field.shape)):  # these describe the stored axes
        field = field._replace(meaning=field.meaning._replace(dimensions=(), coordinates=()))
    role = Role.EXTRA if view.is_extra else Role.FEATURE
    return field._replace(name=name, shape=view.shape, grid_axes=view.grid_axes, role=role)


def _by_field(by_dataset: Mapping[str, Any], views: Mapping[str, View]) -> dict[str, Any]:
    return {k: by_dataset[view.dataset] for k, view in views.items() if view.dataset in by_dataset}


def _lacks(info: FileInfo, first: int, section: Section) -> dict[str, Mapping[str, Ranges]]:
    """A section's rows that were never written, or that lack an extra."""

    def within(ranges: Ranges) -> Ranges:
        pairs = np.clip(np.array(ranges, np.int64).reshape(-1, 2) - first, 0, section.rows)
        return [(start, stop) for start, stop in pairs[pairs[:, 0] < pairs[:, 1]].tolist()]

    def in_view(view: View) -> Ranges:
        holes, axis = info.unwritten.get(view.dataset, []), view.axes[0]
        if isinstance(axis, int):
            holes = [hole for hole in holes if hole[0] <= axis < hole[1]]
        return holes if axis == "row" else [(0, section.rows)] * bool(holes)

    if section.views:
        unwritten = {name: in_view(view) for name, view in section.views.items()}
        return {"unwritten": {name: own for name, own in unwritten.items() if own}}
    return {
        "unwritten": {k: own for k, ranges in info.unwritten.items() if (own := within(ranges))},
        "missing": {name: within(ranges) for name, ranges in info.missing.items()},
    }


def section_attributes(
    file: h5py.File, info: FileInfo, of_root: Mapping[str, Array | None]
) -> dict[str, Array | None]:
    """A section's own attributes, and those of its file's root that it shares."""
    attrs, path = info.section.attrs, info.on_disk.path
    found = {key: of_root[key] for key in of_root if key not in attrs} | {**info.section.parameters}
    for key, (number, crc) in (item for item in attrs.items() if item[1]):
        dataset = access.lookup_dataset(file, f"{names.SECTION_ATTRS}/{number}", path)
        found[key] = value = values.read_dataset(dataset, f"{info.path}: attribute {key!r}")
        if info.verifies and seal.attribute_checksum(value) != crc:
            raise FileError(
                f"{info.path} is damaged in the attributes of all its rows: {key!r} has changed. "
                f"{seal.ADVICE}"
            )
    return found

"""Which rows of a damaged file are still whole.

HDF5 refuses a file that was cut short. So that is opened twice, as if it went on with zeros and
as if it went on with ones: whatever reads the same from both lies before the cut.
"""

import contextlib
import dataclasses
import itertools
import pickle
import posixpath
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import pairwise
from pathlib import Path

import h5py
import numpy as np

from amsrecord._base.checks import Array
from amsrecord._base.ranges import Ranges, common, merge, total, where, without
from amsrecord._fetch.reader import FileReader
from amsrecord._fetch.settle import check_seal, first_false_row, read_starts, settle, shortfalls
from amsrecord._files import unwritten
from amsrecord._files.info import FileInfo
from amsrecord._files.live import DataFile
from amsrecord._files.metadata import FileMetadata
from amsrecord._files.verify import Verifier
from amsrecord._hdf5 import access, chunktree
from amsrecord._hdf5.overlay import Overlay
from amsrecord._hdf5.readable import require_filters
from amsrecord._hdf5.root import RootGroup
from amsrecord._hdf5.structures import UNDEFINED
from amsrecord._hdf5.values import to_plain
from amsrecord._io.rawfile import PAGE, RawFile
from amsrecord._schema import names, steps
from amsrecord._schema.starts import Start
from amsrecord._store.direct.tree import Plan, Tree
from amsrecord.errors import DataError

_BLOCK_BYTES = 2**23


@dataclasses.dataclass
class Salvage:
    """A file, with what is left of it. The ranges of rows go by dataset."""

    metadata: FileMetadata
    reader: FileReader | None = None  # without one, h5py reads the rows
    unreadable: dict[str, Ranges] = dataclasses.field(default_factory=dict)  # or never written
    wrong: dict[str, Ranges] = dataclasses.field(default_factory=dict)  # readable, but not trusted
    unchecked: Ranges = dataclasses.field(default_factory=list)  # no checksum confirms these rows
    is_log_sound: bool = True
    starts: tuple[Start, ...] = ()  # those that are sound

    @property
    def lost(self) -> dict[str, Ranges]:
        found = self.metadata.info.arrays
        lost = {n: merge([*self.unreadable.get(n, ()), *self.wrong.get(n, ())]) for n in found}
        return {name: ranges for name, ranges in lost.items() if ranges}

    def read(self, name: str, start: int, stop: int) -> Array:
        if self.reader:
            return np.asarray(self.reader.stored((name,), [(start, stop)])[0])
        dtype = self.metadata.info.arrays[name].field.dtype
        return to_plain(self.metadata.file[name][start:stop], dtype, name)


@contextlib.contextmanager
def salvaging(raw: RawFile) -> Iterator[Salvage]:
    """Read all of a file to find what is lost. Raises if what describes its rows is damaged."""
    with contextlib.ExitStack() as handles, access.translating(raw.path):
        files, overlays = [], []
        with access.passing_over_damage(raw.path):
            files.append(handles.enter_context(access.open_to_read(raw)))
        for padding in () if files else (b"\0", b"\xff"):
            overlays.append(Overlay(raw, raw.size(), padding))
            overlays[-1].truncate(2**62)
            files.append(handles.enter_context(h5py.File(overlays[-1], "r", rdcc_nbytes=0)))
        metadata = FileMetadata(RootGroup(raw, files[0], overlays[0] if overlays else None))
        salvage, arrays = Salvage(metadata), metadata.info.arrays
        check_seal(metadata)
        if metadata.info.log:  # a copy must not give changed attributes new checksums
            metadata.attributes.users(verify=True)
        for name in (name for name in arrays if not arrays[name].address):
            require_filters(files[0][name], f"{raw.path}: {name!r}")
        if overlays:
            with access.passing_over_damage(raw.path):
                _restore_trees(metadata, overlays)
            if _all_but_rows(files[0], arrays) != _all_but_rows(files[1], arrays):
                raise DataError(f"{raw.path} is cut off in the middle of more than its rows")
        is_cut, cut_off = bool(overlays), dict[str, Ranges]()
        if metadata.info.log and not is_cut:
            cut_off = _restore_lengths(metadata, raw)
        if arrays and not is_cut:  # HDF5 can crash on a damaged chunk tree, so it is kept out
            salvage.reader = handles.enter_context(_reader_of_all(metadata.info, raw))
        if metadata.info.log and not is_cut:
            _compare(salvage, cut_off, lambda name, rows: _probe(salvage, name, rows))
        else:
            _find_unreadable(salvage, raw, files)
            if metadata.info.log:
                _compare(salvage, salvage.unreadable, lambda *_: [])
        salvage.starts = read_starts(metadata)
        if not metadata.info.log:
            salvage.unchecked = without([], metadata.info.rows)
            _check_steps(salvage, 0)
        yield salvage


@contextlib.contextmanager
def uncounted_rows(raw: RawFile, first: int) -> Iterator[tuple[Salvage, dict[str, Ranges]]]:
    """What can be read of each dataset from the row on at which its last whole commit ends."""
    with access.reading(raw) as file:
        metadata = FileMetadata(RootGroup(raw, file))
        with _reader_of_all(info := metadata.info, raw) as reader:
            salvage, found = Salvage(metadata, reader), {}
            for name in info.arrays.keys() - {*names.INDEXES}:
                rows = without([(0, first)], info.length(name))
                found[name] = common(rows, without(_probe(salvage, name, rows), info.length(name)))
            yield salvage, {name: ranges for name, ranges in found.items() if ranges}


def _find_unreadable(salvage: Salvage, raw: RawFile, files: list[h5py.File]) -> None:
    """Find what was never written, is cut off, or fails its filter's check."""
    metadata, found = salvage.metadata, salvage.unreadable
    with access.passing_over_damage(raw.path):
        found.update(unwritten.find(metadata, thorough=True)[0])
    for name, array in metadata.info.arrays.items():
        known, is_whole = found.get(name, []), False
        with access.passing_over_damage(raw.path):
            known = merge([*known, *unwritten.holes(metadata, name, metadata.info.length(name))])
            is_whole = len(files) == 1 and array.is_plain  # only a filter notices other damage
        more: Iterable[tuple[int, int]] = ()
        if salvage.reader and array.address and not is_whole:
            more = _probe(salvage, name, without(known, metadata.info.length(name)))
        elif not is_whole:
            more = _unreadable(raw, [file[name] for file in files], known)
        found[name] = merge([*known, *more])


def _restore_lengths(metadata: FileMetadata, raw: RawFile) -> dict[str, Ranges]:
    """Give the datasets the lengths that the log has for them. Returns the rows that this adds."""
    settle(metadata, raw, verify=False)
    info = metadata.info
    if not info.tip:
        return {}
    if first_false_row(info, raw) is not None:
        info = info.cut(info.tip.mark)
    assert info.tip is not None
    short = shortfalls(info, raw, info.tip)
    lengths = {name: info.length(name) for name in info.arrays}
    lengths |= {name: stop for name, (_, stop) in short.items()}
    rows = min(lengths[name] for name in info.lengths)
    missing = {
        extra.name: metadata.attributes.missing(extra.name, lengths[path], rows)
        for extra in info.schema.extras
        for path in info.schema.layout.datasets(extra)
    }
    metadata.adopt(info._replace(rows=rows, other_lengths=lengths, missing=missing))
    return {name: [rows] for name, rows in short.items()}


def _reader_of_all(info: FileInfo, raw: RawFile) -> FileReader:
    """A reader that reaches the end of each dataset, and not only the rows that all have."""
    lengths = {name: info.length(name) for name in info.arrays}
    longest = info._replace(rows=max(lengths.values()), other_lengths=lengths)
    return FileReader(DataFile(longest), raw)


def _compare(
    salvage: Salvage, cut_off: Mapping[str, Ranges], probe: Callable[[str, Ranges], Ranges]
) -> None:
    """Compare all values with their checksums. `probe` tells which of some rows cannot be read.

    If a checksum fails, all its rows are wrong. But if some of them are `cut_off`, or in a chunk
    that fails gzip's own check, that explains it, and the others stay without a checksum.
    """
    metadata, info = salvage.metadata, salvage.metadata.info
    if lost_log := cut_off.get(names.CHECKSUMS):
        lengths = {**info.other_lengths, names.CHECKSUMS: lost_log[0][0]}
        info = info._replace(other_lengths=lengths)

    def read(datasets: tuple[str, ...], ranges: Ranges) -> list[Array]:
        return [np.concatenate([salvage.read(name, *own) for own in ranges]) for name in datasets]

    verifier = Verifier(info, read)
    salvage.is_log_sound, salvage.unchecked = bool(verifier.sound.all()), verifier.unchecked
    failed: dict[str, Ranges] = {name: [] for name in info.arrays}
    doubts, groups = {name: [*salvage.unchecked, (info.rows, 2**62)] for name in info.arrays}, []
    doubts[names.STEPS] = [(verifier.checked_steps, 2**62)]
    for datasets, start, stop in verifier.all_mismatches(read):
        groups.append((own := [name for name in datasets if name in failed], (start, stop)))
        for name in own:
            failed[name].append((start, stop))
    late: Mapping[str, int] = {}
    with access.passing_over_damage(info.path):
        late = unwritten.late_columns(metadata)[0]
    for name in failed.keys() - {names.CHECKSUMS, *names.EVENT_LOGS}:
        found = probe(name, common([*failed[name], *doubts[name]], [(0, info.length(name))]))
        gone = common(failed[name], cut_off.get(name, ()))
        known = [*salvage.unreadable.get(name, ()), *without([], late.get(name, 0))]
        salvage.unreadable[name] = merge([*known, *found, *gone])
    for own, rows in groups:
        causes = (
            salvage.unreadable[name] if info.arrays[name].gzip else cut_off.get(name, ())
            for name in own
        )
        if salvage.is_log_sound and any(common([rows], cause) for cause in causes):
            salvage.unchecked = merge([*salvage.unchecked, *[rows] * (names.STEPS not in own)])
            continue
        for name in own:
            salvage.wrong.setdefault(name, []).extend(common([rows], [(0, info.length(name))]))
    _check_steps(salvage, verifier.checked_steps)


def _probe(salvage: Salvage, name: str, rows: Ranges) -> Ranges:
    """Those of some rows of a dataset that cannot be read, found chunk by chunk."""
    metadata, info = salvage.metadata, salvage.metadata.info
    array, found = info.arrays[name], Ranges()
    with access.passing_over_damage(info.path):
        found = common(rows, unwritten.holes(metadata, name, rows[-1][1])) if rows else []
    size = array.chunk_rows or max(1, _BLOCK_BYTES // max(1, array.field.row_bytes))
    rows = common(rows, without(found, 2**62))
    _refuse_too_many(total(rows), size, info.path, info.stamp.size)
    for low, high in rows:
        for start, stop in pairwise([low, *range(low - low % size + size, high, size), high]):
            found.append((start, stop))
            with access.passing_over_damage(info.path):
                salvage.read(name, start, stop)
                found.pop()
    return found


def _check_steps(salvage: Salvage, first: int) -> None:
    """Give up the step index from `first` on, where it has no checksums, if it is faulty there."""
    info = salvage.metadata.info
    count, last = info.length(names.STEPS), np.empty((0, 3), np.int64)
    try:
        for low, high in without([(0, first), *salvage.lost.get(names.STEPS, ())], count):
            for start, stop in steps.pages(high - low):
                page = salvage.read(names.STEPS, low + start, low + stop)
                last = steps.check_entries(np.concatenate([last, page]), info.path)[-1:]
    except DataError:
        salvage.wrong.setdefault(names.STEPS, []).append((first, count))


def _refuse_too_many(rows: int, chunk_rows: int, path: Path, size: int) -> None:
    if rows > chunk_rows * size:
        raise DataError(f"{path} declares far more rows than it could hold")


def _unreadable(
    raw: RawFile, datasets: list[h5py.Dataset], known: Ranges
) -> Iterator[tuple[int, int]]:
    first, shape, chunks = datasets[0], datasets[0].shape, datasets[0].chunks
    size = chunks[0] if chunks else max(1, _BLOCK_BYTES * shape[0] // max(1, first.nbytes))
    _refuse_too_many(total(without(known, shape[0])), size, raw.path, raw.size())
    corners = list(
        itertools.product(*(range(0, n, c) for n, c in zip(shape[1:], (chunks or ())[1:])))
    )
    for low, high in without(known, shape[0]):
        for start in range(low // size * size, high, size):
            stop = min(start + size, shape[0])
            whole = np.zeros(stop - start, bool)
            with access.passing_over_damage(raw.path):
                for dataset, corner in itertools.product(datasets, corners if chunks else ()):
                    dataset.id.read_direct_chunk(
                        (start, *corner)
                    )  # a lost entry would read as zeros
                found = [
                    dataset[start:stop].reshape(stop - start, -1).view(np.uint8)
                    for dataset in datasets
                ]
                whole = (found[0] == found[-1]).all(1)
            yield from where(~whole, start)


def _restore_trees(metadata: FileMetadata, overlays: list[Overlay]) -> None:
    """Rebuild, in the overlays, the chunk trees of a truncated file that version 1.0 wrote.

    1.0 put a commit's nodes after its chunks, so a cut can take the whole index. If one commit made
    all the chunks, replaying it gives the root addresses in the headers, which confirms the result.
    """
    headers = sorted(
        (h for h in metadata.headers.values() if h.root != UNDEFINED), key=lambda h: h.root
    )
    if not (headers and metadata.info.file_id and all(h.chunk_rows for h in headers)):
        return
    if any(header.gzip for header in headers):
        return
    first, _ = chunktree.find_chunk(overlays[0], headers[0], metadata.fanout, 0)
    plan, chunks = Plan(first.address), []
    for header in headers:
        size = header.chunk_bytes
        count = min(-(-header.shape[0] // header.chunk_rows), overlays[0].base_size // size + 1)
        start = plan.allocate(count * size, PAGE if size % PAGE == 0 else 8)
        chunks.append(list(range(start, plan.used, size)))
    for header, addresses in zip(headers, chunks):
        tree = Tree(header, metadata.fanout, [])
        tree.grow(addresses, plan)
        if tree.root != header.root:
            return
    for overlay, (address, data) in itertools.product(overlays, plan.hidden):
        overlay.put(address, data)


def _all_but_rows(file: h5py.File, arrays: Collection[str]) -> bytes:
    pending: dict[int | None, str] = {None: ""}  # by address, since groups can hold each other
    found, seen = [], set()
    while pending:
        address, name = pending.popitem()
        seen.add(address)
        item = file[name or "/"]
        is_other = isinstance(item, h5py.Dataset) and name not in arrays
        found.append((name, dict(item.attrs), item[()] if is_other else getattr(item, "shape", 0)))
        members = access.members(item) if isinstance(item, h5py.Group) else {}
        pending |= {at: posixpath.join(name, key) for key, at in members.items() if at not in seen}
    return pickle.dumps(found)

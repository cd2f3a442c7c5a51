"""Deciding which rows of a file with checksums count: those up to its last whole commit."""

import numpy as np

from amsrecord._fetch.arrays import GzipArrays
from amsrecord._fetch.reader import FileReader
from amsrecord._files import seal
from amsrecord._files.info import FileInfo
from amsrecord._files.live import DataFile
from amsrecord._files.metadata import FileMetadata
from amsrecord._files.verify import ADVICE, Verifier
from amsrecord._hdf5 import access
from amsrecord._io.rawfile import RawFile, round_up
from amsrecord._schema import checksums, names
from amsrecord._schema.checksums import ENDS_COMMIT, EXTRAS, FLAGS, WEIGHTS, Mark, Tip
from amsrecord._schema.starts import START_FIELD, Start, unpack_starts
from amsrecord.errors import FileError

_SPARE = 4096  # entries, for columns that were cut short


def settle(metadata: FileMetadata, raw: RawFile, *, verify: bool = True) -> None:
    """Check the metadata, and cut it back to the last whole commit if the file was not closed.

    After a crash, each page that was written since the last sync can be old or new. So the commits
    since then count only as far as all their values match. Before that, a mismatch is damage.
    """
    info = metadata.info._replace(verifies=verify)
    if verify:
        check_seal(metadata)
    if log := info.log:
        info = _with_plausible_log(info)
        stored = Mark(info.rows, info.length(names.STEPS), info.length(names.CHECKSUMS))
        floor = info.synced or stored
        tip = _tip(metadata, min(floor.entries, stored.entries))
        if verify and tip and (short := shortfalls(info, raw, tip)):
            name, (start, stop) = next(iter(short.items()))
            problem = f"rows {start} to {stop - 1} of {name!r} are missing"
            raise FileError(f"{info.path} is damaged: {problem}. {ADVICE}")
        if info.synced and tip:
            tip = _last_whole_commit(metadata, info, raw, tip)
            # The first column's length changes with the log's, unless another program appends.
            if tip.mark.entries < stored.entries or info.length(log.columns[0]) <= max(
                tip.mark.rows, floor.rows
            ):
                info = info.cut(Mark(*map(max, floor, tip.mark)))
        info = info._replace(tip=tip, starts=read_starts(metadata))
        if verify and len(info.starts) < info.length(names.STARTS):
            problem = "its log of starts, which tells which of all its rows count, is not whole"
            raise FileError(f"{info.path} is damaged: {problem}. {ADVICE}")
        if verify and (row := first_false_row(info, raw)) is not None:
            problem = f"rows {row} to {info.rows - 1} are zeros without a checksum"
            raise FileError(f"{info.path} is damaged: {problem}. {ADVICE}")
    metadata.adopt(info)


def read_starts(metadata: FileMetadata) -> tuple[Start, ...]:
    """Those of a file's starts that can be read, and match their checksums."""
    info = metadata.info
    if count := min(info.length(names.STARTS), info.stamp.size // START_FIELD.row_bytes):
        with access.passing_over_damage(info.path):
            return unpack_starts(metadata.index_entries(names.STARTS, 0, count))
    return ()


def check_seal(metadata: FileMetadata) -> None:
    """Raise unless what describes the rows matches its checksum, in a file that has one."""
    info, attributes = metadata.info, metadata.attributes
    if not (info.log or attributes.version == 3 or names.SEAL in attributes.keys):
        return
    if info.log and attributes.seal is not None:
        paths = {*info.log.columns, *info.log.extras, *names.COMPANIONS} & info.arrays.keys()
        fields = (info.arrays[path].field for path in paths)
        found = seal.describe(
            fields, info.schema.domain_name, attributes.keys, attributes.attribute
        )
        if seal.holds(attributes.seal, found):
            return
    raise FileError(
        f"{info.path} is damaged: the names, shapes, types or attributes that describe all its "
        f"rows do not match their checksum. {seal.ADVICE}"
    )


def _with_plausible_log(info: FileInfo) -> FileInfo:
    """Keep a damaged length of the log from taking all memory. Each entry adds a row or a step."""
    assert info.log is not None
    most = max(map(info.length, info.log.columns), default=0) + info.length(names.STEPS) + _SPARE
    if info.length(names.CHECKSUMS) <= most:
        return info
    return info._replace(other_lengths={**info.other_lengths, names.CHECKSUMS: most})


def shortfalls(info: FileInfo, raw: RawFile, tip: Tip) -> dict[str, tuple[int, int]]:
    """For each dataset that is shorter than what is on the disk says, the rows that it lacks."""
    assert info.log is not None
    mark = tip.mark
    short = _lacks(info, info.synced or mark)
    weights = [names.WEIGHTS] * (names.WEIGHTS in info.arrays)
    for place, datasets in ((EXTRAS, info.log.extras), (WEIGHTS, weights)):
        for name in (name for name in datasets if info.length(name) < mark.rows):
            with access.passing_over_damage(info.path), FileReader(DataFile(info), raw) as reader:
                (last,) = reader.stored((names.CHECKSUMS,), [(mark.entries - 1, mark.entries)])
                if last[0, place]:  # else the last rows were recorded without it
                    short[name] = info.length(name), mark.rows
    return short


def _lacks(info: FileInfo, mark: Mark) -> dict[str, tuple[int, int]]:
    """The rows that the columns, the step index and the log lack of what they had at `mark`."""
    assert info.log is not None
    wanted = dict.fromkeys(info.log.columns, mark.rows)
    wanted |= {names.STEPS: mark.steps, names.CHECKSUMS: mark.entries}
    return {name: (info.length(name), n) for name, n in wanted.items() if info.length(name) < n}


def first_false_row(info: FileInfo, raw: RawFile) -> int | None:
    """Where the log ends, if a lone column goes on with only what a damaged length would add.

    No other column confirms its length. So it must have a value that is not zero in the rest of
    that chunk, or in its last row.
    """
    if not (info.log and info.tip and 0 < (start := info.tip.mark.rows) < info.rows):
        return None
    name, *others = info.lengths
    if others or name not in info.log.columns or info.last_rollback < 0:
        return None
    stop = min(info.rows, round_up(start, info.arrays[name].chunk_rows or 1))
    for low, high in ((start, stop), (info.rows - 1, info.rows)):
        with access.passing_over_damage(info.path), FileReader(DataFile(info), raw) as reader:
            if low < high and reader.stored((name,), [(low, high)])[0].any():
                return None
    return start


def _tip(metadata: FileMetadata, count: int) -> Tip | None:
    """The end of the log's first `count` entries. None if the last of them is damaged."""
    info = metadata.info
    assert info.log is not None
    if not count:
        return Tip(Mark(), info.log.seed)
    with access.passing_over_damage(info.path):
        entries = metadata.index_entries(names.CHECKSUMS, max(0, count - 2), count)
        if checksums.are_sound(entries, info.log.seed)[-1]:
            return Tip.at(entries[-1], count)
    return None


def _last_whole_commit(metadata: FileMetadata, info: FileInfo, raw: RawFile, tip: Tip) -> Tip:
    """The last commit after `tip` up to which everything is in the file."""

    def whole_up_to(start: Tip, count: int) -> Tip | None:
        """The last commit among the first `count` entries, or None if any of them fails."""
        if (end := _tip(metadata, count)) is None:
            return None
        then = info.cut(end.mark)
        with access.passing_over_damage(info.path), FileReader(DataFile(then), raw) as reader:
            verifier = Verifier(then, reader.stored, start)
            is_there = verifier.sound.all() and not _lacks(then, end.mark)
            if is_there and not any(verifier.all_mismatches(reader.stored)):
                ends = np.flatnonzero(verifier.entries[:, FLAGS] & ENDS_COMMIT)[-1:].tolist()
                found = (Tip.at(verifier.entries[at], start.mark.entries + at + 1) for at in ends)
                return None if _has_full_slot(then, raw, start.mark.rows) else next(found, start)
        return None

    # The search halves the entries, since a half written node can hide those before it too.
    low, high = tip.mark.entries, info.length(names.CHECKSUMS)
    count = high
    while low < high:
        if found := whole_up_to(tip, count):
            tip, low = found, count
        else:
            high = count - 1
        count = (low + high + 1) // 2
    return tip


def _has_full_slot(info: FileInfo, raw: RawFile, start: int) -> bool:
    """Whether a compressed chunk is full, but its entry still names the slot where it began.

    The slot's old bytes can match by chance, as for a constant, but it will be used again.
    """
    compressed = (name for name, array in info.arrays.items() if array.gzip and array.address)
    arrays = (GzipArrays(raw, info, [name], info.length(name)) for name in compressed)
    return any(own.has_full_slot(raw, start) for own in arrays)

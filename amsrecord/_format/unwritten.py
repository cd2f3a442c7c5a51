"""Rows that a file declares but that nobody wrote. HDF5 reads them as zeros."""

import math
from collections import Counter

import h5py
import numpy as np

from amsrecord._format import names
from amsrecord._format.survey import Survey
from amsrecord._hdf5 import chunktree
from amsrecord._hdf5.rawfile import RawFile
from amsrecord._hdf5.structures import UNDEFINED, Header, Unsupported, read_superblock

Ranges = list[tuple[int, int]]

_BLOCK_ROWS = 2**18


def unwritten_rows(
    raw: RawFile, file: h5py.File, survey: Survey, *, thorough: bool
) -> dict[str, Ranges]:
    """By dataset. Unless `thorough`, a large chunk tree is only looked at from its root."""
    found = {}
    rows, fanout = survey.rows, 0
    for name in survey.lengths if rows else ():
        header = survey.arrays[name].header
        if header is not None and not thorough:
            fanout = fanout or read_superblock(raw).fanout
            if _looks_whole(raw, header, fanout, rows):
                continue
        if ranges := _without_chunks(file[name], rows):
            found[name] = ranges
    for name, count in late_columns(raw, file, survey).items():
        found[name] = merge([(0, min(count, rows)), *found.get(name, ())])
    return found


def merge(ranges: Ranges) -> Ranges:
    merged: Ranges = []
    for start, stop in sorted(ranges):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(stop, merged[-1][1]))
        else:
            merged.append((start, stop))
    return merged


def describe(unwritten: dict[str, Ranges]) -> str:
    parts = [
        f"rows {ranges[0][0]} to {ranges[0][1] - 1}{' and others' * (len(ranges) > 1)} of {name!r}"
        for name, ranges in unwritten.items()
    ]
    more = f" and {len(parts) - 3} more datasets" if len(parts) > 3 else ""
    return f"{', '.join(parts[:3])}{more} were never written, and read as zeros or fill values"


def _looks_whole(raw: RawFile, header: Header, fanout: int, rows: int) -> bool:
    if header.root == UNDEFINED or not header.chunk_rows:
        return header.root != UNDEFINED
    root = chunktree.read_node(raw, header.root, len(header.shape), fanout)
    starts, last = root.entries["row"], (rows - 1) // header.chunk_rows
    if root.level == 0:
        return last < len(starts) and int(starts[last]) == last * header.chunk_rows
    return int(starts[0]) == 0 and int(root.bound["row"]) >= last * header.chunk_rows


def _without_chunks(dataset: h5py.Dataset, rows: int) -> Ranges:
    if dataset.is_virtual or not dataset.size:
        return []
    if dataset.chunks is None:
        return [] if dataset.id.get_storage_size() else [(0, rows)]
    starts: Counter[int] = Counter()
    if hasattr(dataset.id, "chunk_iter"):
        dataset.id.chunk_iter(lambda chunk: starts.update(chunk.chunk_offset[:1]))
    else:  # h5py on an HDF5 older than 1.12.3
        chunks = map(dataset.id.get_chunk_info, range(dataset.id.get_num_chunks()))
        starts.update(chunk.chunk_offset[0] for chunk in chunks)
    across = math.prod(
        -(-size // chunk) for size, chunk in zip(dataset.shape[1:], dataset.chunks[1:])
    )
    ranges, end = [], 0
    for start in [*sorted(row for row, count in starts.items() if count >= across), rows]:
        if end < min(start, rows):
            ranges.append((end, min(start, rows)))
        end = start + dataset.chunks[0]
    return ranges


def late_columns(raw: RawFile, file: h5py.File, survey: Survey) -> dict[str, int]:
    """Columns that AMS added when it resumed a file, and how many zeros each starts with.

    Within a chunk, HDF5 keeps no trace of what was written. But AMS makes all of a run's
    datasets before it writes any, so a header that lies after data is from a later run.
    """
    if survey.layout != "columns" or not survey.rows:
        return {}
    columns = [name for side in names.SIDES for name in survey.fields[side]]
    found = {
        name: int(file.attrs[names.UNWRITTEN + name])
        for name in columns
        if names.UNWRITTEN + name in survey.attributes
    }
    headers = {name: header for name in columns if (header := survey.arrays[name].header)}
    first = [headers.get(survey.fields[side][0]) for side in names.SIDES]
    if first[0] is None or first[1] is None or not first[0].chunk_rows:
        return found
    try:
        data = chunktree.find_chunk(raw, first[0], read_superblock(raw).fanout, 0)
    except Unsupported:
        return found
    if max(first[0].address, first[1].address) < data:
        for name, header in headers.items():
            if header.address > data and (zeros := _leading_zeros(file[name], survey.rows)):
                found[name] = zeros
    return found


def _leading_zeros(dataset: h5py.Dataset, rows: int) -> int:
    holes = _without_chunks(dataset, rows)
    start = holes[0][1] if holes and holes[0][0] == 0 else 0
    stop = next((first for first, _ in holes if first > start), rows)
    for block in range(start, stop, _BLOCK_ROWS):
        nonzero = np.flatnonzero(dataset[block : min(block + _BLOCK_ROWS, stop)])
        if len(nonzero):
            return block + int(nonzero[0])
    return stop

"""Telling whether a file that has changed still has the rows that it had."""

import struct
import sys
import zlib
from itertools import pairwise

import numpy as np

from amsrecord._files.info import FileInfo, SpotCheck
from amsrecord._files.metadata import FileMetadata
from amsrecord._hdf5 import chunktree
from amsrecord._hdf5.metareader import BLOCK_BYTES, MetaReader
from amsrecord._hdf5.root import opening_root
from amsrecord._hdf5.structures import U64, Unsupported, read_exactly
from amsrecord._io.gather import gather
from amsrecord._io.rawfile import RawFile, Stamp
from amsrecord._schema import names
from amsrecord.errors import DataError

_SAMPLE_BYTES = 256
_LONGEST_BLOCK = 2**21  # of headers


class StaleError(DataError):
    """The rows that a Dataset was opened on are gone."""


def check_unchanged(
    then: FileInfo, spot_check: SpotCheck | None, raw: RawFile, stamp: Stamp
) -> SpotCheck | None:
    """Raise `StaleError` unless the file still has the rows that `then` describes.

    A spot check that passes saves reading the metadata. Returns the spot check to use next time.
    """
    problem = None
    if stamp.inode != then.stamp.inode or not stamp.size:
        problem = "was replaced"
    elif then.file_id is None and then.values_checksum is None:
        problem = None if stamp[:3] == then.stamp[:3] else "was changed"
    elif spot_check is None or not _passes(spot_check, raw, then.rows):
        source = MetaReader(raw, cached=False)
        with opening_root(raw, source) as root:
            metadata = FileMetadata(root, list(then.schema.fields), stamp)
            if not (problem := _problem(then, metadata)):
                checksum, spot_check = fingerprint_rows(
                    metadata, source, then.rows, of_ours=bool(then.file_id)
                )
                problem = None if then.values_checksum in (None, checksum) else "was replaced"
    if problem:
        raise StaleError(
            f"{then.path} {problem} since this Dataset was opened, so its rows may be other "
            "ones now: call refresh() or open it again"
        )
    return spot_check


def _passes(spot_check: SpotCheck, raw: RawFile, rows: int) -> bool:
    found = np.empty(sum(spot_check.sizes), np.uint8)
    if (
        not gather(raw, spot_check.addresses, spot_check.sizes, found)
        or zlib.crc32(found.data) != spot_check.checksum
    ):
        return False
    block = raw.read(spot_check.lengths_at, size := struct.calcsize(spot_check.lengths))
    return len(block) == size and min(struct.unpack(spot_check.lengths, block)) >= rows


def _problem(then: FileInfo, metadata: FileMetadata) -> str | None:
    now = metadata.info
    if then.file_id not in (None, now.file_id) or now.lengths.keys() != then.lengths.keys():
        return "was replaced"
    # A negative entry stands for a rollback under way, and is written again at its end.
    seen = then.length(names.ROLLBACKS)
    first = seen - (then.last_rollback < 0)
    if now.length(names.ROLLBACKS) > first:
        for index, left in enumerate(metadata.file[names.ROLLBACKS][first:].tolist(), first):
            if max(left, ~left) < then.rows and (index >= seen or left >= 0):
                return "was rolled back"
    return "was rolled back or cut" if now.rows < then.rows else None


def fingerprint_rows(
    metadata: FileMetadata, source: MetaReader, rows: int, *, of_ours: bool | None = None
) -> tuple[int | None, SpotCheck | None]:
    """A checksum of a few values among a file's first `rows`, and a spot check of those rows."""
    found, headers = metadata.info, metadata.headers
    if not found.schema.layout.appendable or not rows:
        return None, None
    try:
        values, pointers = _sample_values(
            metadata, rows, bool(found.file_id) if of_ours is None else of_ours
        )
    except Unsupported:
        return None, None
    values_checksum = zlib.crc32(b"".join(data for _, data in values)) if values else None
    identity = (found.file_id or "").encode()
    if not identity or not metadata.superblock or found.last_rollback < 0 or metadata.obstacles:
        return values_checksum, None
    extents = sorted(headers[name].extent_at for name in found.lengths)
    gaps = [high - low - U64.size for low, high in pairwise(extents)]
    identity_at = source.find(identity, 0, found.root, max(0, extents[0] - BLOCK_BYTES))
    if identity_at is None or extents[-1] - extents[0] > _LONGEST_BLOCK or min(gaps, default=0) < 0:
        return values_checksum, None
    # These are the bytes that `metadata` was read from. The file may have changed since.
    places = [(metadata.superblock.root_at, U64.pack(found.root)), (identity_at, identity)]
    if log := headers.get(names.ROLLBACKS):
        places.append((log.extent_at, U64.pack(log.shape[0])))
    addresses, parts = zip(*places, *pointers, *values)
    lengths = sys.intern("<Q" + "".join([f"{gap}xQ" for gap in gaps]))
    checksum = zlib.crc32(b"".join(parts))
    return values_checksum, SpotCheck(
        addresses, tuple(map(len, parts)), checksum, extents[0], lengths
    )


def _sample_values(
    metadata: FileMetadata, rows: int, has_identity: bool
) -> tuple[list[tuple[int, bytes]], list[tuple[int, bytes]]]:
    """Sample the last values of the first and last dataset, and their chunk pointers.

    Both lists hold (address, bytes). A file without an id is recognized by this sample alone, so
    its first values are sampled too.
    """
    schema, values, pointers = metadata.info.schema, [], []
    sides = [schema.layout.datasets(side) for side in schema.sides]
    ends = {name: metadata.headers.get(name) for name in (sides[0][0], sides[-1][-1])}
    headers = {k: h for k, h in ends.items() if h and h.chunk_rows and not h.gzip}
    for header in headers.values() if len(headers) == len(ends) else ():
        last = (rows - 1) // header.chunk_rows * header.chunk_rows
        for start in (last,) if has_identity else sorted({0, last}):
            size = min(header.chunk_rows, rows - start) * header.row_bytes
            chunk, at = chunktree.find_chunk(metadata.source, header, metadata.fanout, start)
            pointers.append((at, U64.pack(chunk.address)))
            end = chunk.address + max(0, size - _SAMPLE_BYTES)
            for address in (end,) if has_identity else (chunk.address, end):
                data = read_exactly(metadata.source, address, min(size, _SAMPLE_BYTES))
                values.append((address, data))
    return values, pointers

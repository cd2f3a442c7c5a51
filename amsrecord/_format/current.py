"""Telling whether a file that has changed still holds a snapshot's rows."""

import struct
import sys
import zlib
from itertools import pairwise

import numpy as np

from amsrecord._format import names
from amsrecord._format.snapshot import Proof, Snapshot, Stamp
from amsrecord._format.survey import Survey
from amsrecord._hdf5 import chunktree
from amsrecord._hdf5.metareader import BLOCK_BYTES, MetaReader
from amsrecord._hdf5.root import looking_at
from amsrecord._hdf5.structures import U64, Unsupported, read_exactly
from amsrecord._io.gather import gather
from amsrecord._io.rawfile import RawFile
from amsrecord.errors import DataError

_ANCHOR_BYTES = 256
_LONGEST_BLOCK = 2**21  # of headers


class StaleError(DataError):
    """A snapshot's rows are gone."""


def check_current(then: Snapshot, proof: Proof | None, raw: RawFile, stamp: Stamp) -> Proof | None:
    """Raise unless the file still holds a snapshot's rows. Returns the proof for the next time."""
    problem = None
    if stamp.inode != then.stamp.inode or not stamp.size:
        problem = "was replaced"
    elif then.file_id is None and then.anchor is None:
        problem = None if stamp[:3] == then.stamp[:3] else "was changed"
    elif proof is None or not _holds(proof, raw, then.rows):
        source = MetaReader(raw, cached=False)
        with looking_at(raw, source) as root:
            survey = Survey(root, list(then.schema.fields), stamp)
            if not (problem := _problem(then, survey)):
                anchor, proof = evidence(survey, source, then.rows, of_ours=bool(then.file_id))
                problem = None if then.anchor in (None, anchor) else "was replaced"
    if problem:
        raise StaleError(
            f"{then.path} {problem} since this Dataset was opened, so its rows may be other "
            "ones now: call refresh() or open it again"
        )
    return proof


def _holds(proof: Proof, raw: RawFile, rows: int) -> bool:
    found = np.empty(sum(proof.sizes), np.uint8)
    if (
        not gather(raw, proof.addresses, proof.sizes, found)
        or zlib.crc32(found.data) != proof.checksum
    ):
        return False
    block = raw.read(proof.lengths_at, size := struct.calcsize(proof.lengths))
    return len(block) == size and min(struct.unpack(proof.lengths, block)) >= rows


def _problem(then: Snapshot, survey: Survey) -> str | None:
    now = survey.snapshot
    if then.file_id not in (None, now.file_id) or now.lengths.keys() != then.lengths.keys():
        return "was replaced"
    # A negative entry stands for a rollback under way, and is written again at its end.
    seen = then.length(names.ROLLBACKS)
    first = seen - (then.last_rollback < 0)
    if now.length(names.ROLLBACKS) > first:
        for index, left in enumerate(survey.file[names.ROLLBACKS][first:].tolist(), first):
            if max(left, ~left) < then.rows and (index >= seen or left >= 0):
                return "was rolled back"
    return "was rolled back or cut" if now.rows < then.rows else None


def evidence(
    survey: Survey, source: MetaReader, rows: int, *, of_ours: bool | None = None
) -> tuple[int | None, Proof | None]:
    """The anchor and the proof of a file's first rows."""
    found, headers = survey.snapshot, survey.headers
    if not found.schema.layout.appendable or not rows:
        return None, None
    try:
        values, pointers = _anchor(
            survey, rows, bool(found.file_id) if of_ours is None else of_ours
        )
    except Unsupported:
        return None, None
    anchor = zlib.crc32(b"".join(data for _, data in values)) if values else None
    identity = (found.file_id or "").encode()
    if not identity or not survey.superblock or found.last_rollback < 0 or survey.obstacles:
        return anchor, None
    extents = sorted(headers[name].extent_at for name in found.lengths)
    gaps = [high - low - U64.size for low, high in pairwise(extents)]
    identity_at = source.find(identity, 0, found.root, max(0, extents[0] - BLOCK_BYTES))
    if identity_at is None or extents[-1] - extents[0] > _LONGEST_BLOCK or min(gaps, default=0) < 0:
        return anchor, None
    # These are what the survey saw, and not what the file may have come to hold since.
    places = [(survey.superblock.root_at, U64.pack(found.root)), (identity_at, identity)]
    if log := headers.get(names.ROLLBACKS):
        places.append((log.extent_at, U64.pack(log.shape[0])))
    addresses, parts = zip(*places, *pointers, *values)
    lengths = sys.intern("<Q" + "".join([f"{gap}xQ" for gap in gaps]))
    checksum = zlib.crc32(b"".join(parts))
    return anchor, Proof(addresses, tuple(map(len, parts)), checksum, extents[0], lengths)


def _anchor(
    survey: Survey, rows: int, has_identity: bool
) -> tuple[list[tuple[int, bytes]], list[tuple[int, bytes]]]:
    """Some values of the first and the last column, and the pointers to them, with addresses.

    A file without an identity is known by these alone, and so gives its first values too.
    """
    schema, values, pointers = survey.snapshot.schema, [], []
    sides = [schema.layout.datasets(side) for side in schema.sides]
    for header in map(survey.headers.get, (sides[0][0], sides[-1][-1])):
        if header is None or header.gzip or not header.chunk_rows:
            return [], []
        last = (rows - 1) // header.chunk_rows * header.chunk_rows
        for start in (last,) if has_identity else sorted({0, last}):
            size = min(header.chunk_rows, rows - start) * header.row_bytes
            chunk, at = chunktree.find_entry(survey.source, header, survey.fanout, start)
            pointers.append((at, U64.pack(chunk.address)))
            end = chunk.address + max(0, size - _ANCHOR_BYTES)
            for address in (end,) if has_identity else (chunk.address, end):
                data = read_exactly(survey.source, address, min(size, _ANCHOR_BYTES))
                values.append((address, data))
    return values, pointers

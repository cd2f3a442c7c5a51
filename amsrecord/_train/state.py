"""A Loader's saved state: small JSON that every later release must accept."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from amsrecord._base import checks
from amsrecord._dataset.table import Table
from amsrecord._hdf5.values import TEXT
from amsrecord._train.growth import describe_files, earlier_table
from amsrecord._train.order import Geometry
from amsrecord.errors import ArgumentError, ArgumentTypeError

VERSION = 1
CHUNKS = "chunks"
_SAMPLED_ROWS = 64
_SAMPLED_BYTES = 2**22


def fingerprint(table: Table) -> str:
    """A digest of the rows in each file, the fields, and some rows' values. Paths play no part."""
    fields = sorted(
        (name, table.axes + field.shape, field.dtype.name) for name, field in table.fields.items()
    )
    digest = hashlib.sha256(json.dumps([table.starts.tolist(), fields]).encode())
    most = 2 if table.is_ragged else max(2, _SAMPLED_BYTES // table.row_bytes)
    count = min(table.rows, _SAMPLED_ROWS, most)
    places = [index * (table.rows - 1) // max(1, count - 1) for index in range(count)]
    for _, values in sorted(table.take(np.array(places, np.int64)).items()):
        if values.dtype == TEXT:
            digest.update(json.dumps(values.tolist()).encode())
        else:
            digest.update(values.astype(values.dtype.newbyteorder("<")).tobytes())
    return f"{table.rows} rows, {digest.hexdigest()[:16]}"


def identify(table: Table) -> dict[str, str]:
    return {"fingerprint": fingerprint(table), "files": describe_files(table)}


def describe_chunks(geometry: Geometry | None) -> dict[str, str]:
    """A digest of the compressed chunks, if the order depends on them."""
    if geometry is None or geometry.chunks is None:
        return {}
    return {CHUNKS: hashlib.sha256(geometry.chunks.astype("<i8").tobytes()).hexdigest()[:16]}


def has_same_chunks(state: Mapping[str, Any], geometry: Geometry | None) -> bool:
    """Whether a state's epoch had this order. Raises if it had one that cannot be made again."""
    chunks = describe_chunks(geometry).get(CHUNKS)
    if state.get(CHUNKS) not in (None, chunks):
        raise ArgumentError(
            "this state's epoch was shuffled by compressed chunks, and these files have others: "
            "end it on the files that it began on, or start a whole epoch with set_epoch()"
        )
    return bool(state.get(CHUNKS) == chunks)


def position(state: Any, settings: Mapping[str, Any], table: Table) -> tuple[int, int, Table]:
    """The epoch, the rows consumed, and that epoch's table: this one, or one that it grew from.

    It raises unless `state` was saved with these settings.
    """
    if not isinstance(state, Mapping) or "version" not in state:
        raise ArgumentTypeError(f"expected what Loader.state_dict() returned, not {state!r}")
    if state["version"] != VERSION:
        raise ArgumentError(
            f"the state has version {state['version']!r}, and this release reads up to "
            f"version {VERSION}: upgrade amsrecord"
        )
    differences = {
        key: f"{key} is {state.get(key)!r} in the state, but {value!r} here"
        for key, value in settings.items()
        if state.get(key) != value and key != "files"
    }
    if "fingerprint" in differences and "files" in state:
        earlier = earlier_table(table, state["files"])
        if isinstance(earlier, str):
            differences["fingerprint"] += f", and {earlier}"
        elif fingerprint(earlier) == state.get("fingerprint"):
            table = earlier
            del differences["fingerprint"]
    if differences:
        raise ArgumentError(
            f"this state is from other data or settings: {'; '.join(differences.values())}. "
            "Match them, or start a whole epoch with set_epoch()"
        )
    epoch, rows = checks.integer("the state's epoch", state.get("epoch")), table.rows
    consumed = checks.integer("the state's rows_consumed", state.get("rows_consumed"), 0, rows)
    if not settings["repeat"] and consumed % settings["global_batch_size"] and consumed != rows:
        raise ArgumentError(f"the state's rows_consumed, {consumed}, is not a number of batches")
    return epoch, consumed, table

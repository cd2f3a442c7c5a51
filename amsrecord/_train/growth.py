"""Finding the rows of an earlier snapshot in a recording that has grown since.

A selection decides on each row by itself, so a file's earlier rows are the first of today's.
"""

import base64
import binascii
import dataclasses
import hashlib
import zlib
from typing import Any

import numpy as np

from amsrecord._format import names
from amsrecord._read.reader import visit
from amsrecord._read.table import Table
from amsrecord._read.view import View
from amsrecord.errors import ArgumentError, tolerating

_MOST_BYTES = 2**28


def describe_files(table: Table) -> str:
    """For each file: its key, its selected rows, all its rows, and its finished rollbacks."""
    numbers = [
        (
            _key(view),
            view.count,
            view.snapshot.rows,
            _rollbacks(view) - (view.snapshot.last_rollback < 0),
        )
        for view in table.views
    ]
    return base64.b64encode(zlib.compress(np.array(numbers, "<i8").T.tobytes())).decode()


def _key(view: View) -> int:
    file = view.snapshot
    known_by = ascii((view.place, file.file_id or (file.schema.run, file.path.name)))
    return int.from_bytes(hashlib.sha256(known_by.encode()).digest()[:5], "little")


def _rollbacks(view: View) -> int:
    return view.snapshot.length(names.ROLLBACKS)


def earlier_table(table: Table, files: Any) -> Table | str:
    """The table that `files` describes, or else why this one has not grown from it."""
    numbers = None
    with tolerating(TypeError, ValueError, binascii.Error, zlib.error):
        data = zlib.decompressobj().decompress(base64.b64decode(files), _MOST_BYTES)
        numbers = np.frombuffer(data, "<i8").reshape(4, -1).T
    if numbers is None or (numbers < 0).any():
        raise ArgumentError("the state's 'files' is damaged: start a whole epoch with set_epoch()")
    views, present = [], iter(table.views)
    for index, (key, count, rows, rollbacks) in enumerate(numbers.tolist()):
        view = next((view for view in present if _key(view) == key), None)
        if view is None:
            return f"its file number {index} is missing, or was replaced"
        if view.count < count or _lowest_cut(view, rollbacks) < rows:
            return f"{view.snapshot.path} was rolled back, or fewer of its rows are selected"
        views.append(dataclasses.replace(view, count=count))
    return table.over(views)


def _lowest_cut(view: View, known: int) -> int:
    """The fewest rows that the file has had since it had `known` rollbacks."""
    later = range(known, _rollbacks(view))
    log = (
        visit(view.file, lambda reader: reader.read(names.ROLLBACKS, later).tolist())
        if later
        else []
    )
    return min([view.snapshot.rows, *(max(left, ~left) for left in log)])

"""Rows chosen by their values, in one pass. What remains of it is a bit for each row."""

import dataclasses
import pickle
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from amsrecord._checks import Array, listing
from amsrecord._format.live import StaleError
from amsrecord._io.rawfile import RawFile
from amsrecord._read.cachedfile import CachedFile
from amsrecord._read.columns import pick_columns
from amsrecord._read.filters import Bits
from amsrecord._read.selection import Selection, Step
from amsrecord._read.table import Batch, Table
from amsrecord._read.view import View
from amsrecord.errors import ArgumentError, ArgumentTypeError, UnknownNameError, tolerating


class _Verdicts(NamedTuple):
    file: CachedFile
    rows: int  # all before this one are decided
    bits: Bits


class _Fields(dict[str, Array]):
    def __missing__(self, key: str) -> Array:
        raise UnknownNameError(
            f"where= gets the fields {listing(self)}, and {key!r} is none of them. "
            "data.unpack(rows) gives columns by name, and select(steps=...) picks steps"
        )


class Test:
    """The user's function. Workers need only its verdicts, so it need not pickle."""

    def __init__(self, function: Callable[[Batch], Any]):
        self._function: Callable[[Batch], Any] | bytes | None = function

    def __getstate__(self) -> dict[str, bytes | None]:
        if not callable(self._function):
            return {"_function": self._function}
        try:
            return {"_function": pickle.dumps(self._function)}
        except Exception:  # whatever its own __reduce__ raises
            return {"_function": None}

    def __call__(self, rows: Batch) -> Array:
        if isinstance(self._function, bytes):  # only now: this process may not know its module
            with tolerating(AttributeError, ImportError):
                self._function = pickle.loads(self._function)
        if not callable(self._function):
            raise ArgumentError(
                "there are new rows, but this Dataset was pickled without its function for "
                "where=: refresh the original, or define the function at the top of a module"
            )
        count = len(next(iter(rows.values())))
        result = self._function(_Fields(rows))
        mask = np.asarray(result if hasattr(result, "shape") or isinstance(result, list) else None)
        if mask.dtype != bool or mask.shape != (count,):
            kind = ArgumentError if mask.dtype == bool else ArgumentTypeError
            found = (
                f"{mask.dtype} of shape {mask.shape}"
                if mask.dtype != object
                else repr(type(result).__name__)
            )
            raise kind(
                f"where= must return one boolean for each row, here bool of shape ({count},), but "
                f"returned {found}. Compare values, and reduce other axes with .any() or .all()"
            )
        return mask


def all_finite(rows: Batch) -> Array:
    masks = [np.isfinite(values).reshape(len(values), -1).all(1) for values in rows.values()]
    return np.asarray(np.logical_and.reduce(masks))


@dataclasses.dataclass(frozen=True)
class Where:
    """Without a test, it keeps the rows whose features, or these columns, are finite."""

    test: Test | None
    columns: tuple[str, ...] | None = None
    known: Mapping[Hashable, _Verdicts] = dataclasses.field(default_factory=dict)

    def apply(self, selection: Selection) -> tuple[Table, Step]:
        table = shown = selection.table
        if self.test is None:
            fields = pick_columns(table.fields, self.columns, is_ams=False)
            named = self.columns or ()
            shown = table.of(
                {
                    k: f
                    for k, f in fields.items()
                    if f.dtype.kind == "f" and (k in named or not f.is_extra)
                }
            )
            if not shown.fields:
                return table, self
        known: dict[Hashable, _Verdicts] = {}
        views = []
        for view in table.views:
            key = (view.place, view.snapshot.path, view.stride)
            if key not in known:
                known[key] = self._decide(shown.over([view]), view, self.known.get(key))
            views.append(view.within(known[key].bits))
        return table.over(views), dataclasses.replace(self, known=known)

    def _decide(self, table: Table, view: View, before: _Verdicts | None) -> _Verdicts:
        bits, first = Bits.none(view.snapshot.rows), 0
        if before is not None and _still_there(before):
            bits.packed[: len(before.bits.packed)] = before.bits.packed
            first = view.count_before(before.rows)
        for start, stop in table.blocks(first=first):
            rows, batch = table.read_with_rows(start, stop)
            bits.set(rows[(self.test or all_finite)(batch)])
        # A window is decided only once all its steps are there.
        reach = (table.window.length - 1) * view.stride if table.window else 0
        return _Verdicts(view.file, max(0, view.snapshot.rows - reach), bits)


def _still_there(verdicts: _Verdicts) -> bool:
    with tolerating(StaleError), RawFile(verdicts.file.snapshot.path) as raw:
        verdicts.file.verify(raw)
        return True
    return False

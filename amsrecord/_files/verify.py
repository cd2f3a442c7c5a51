"""Comparing a file's values with their checksums."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from amsrecord._base.checks import Array, listing
from amsrecord._base.ranges import Ranges, common, merge
from amsrecord._files.info import FileInfo
from amsrecord._hdf5 import access
from amsrecord._schema import checksums, names
from amsrecord._schema.checksums import COLUMNS, END_ROW, END_STEP, FLAGS, UNCHECKED, Tip
from amsrecord.errors import FileError

# Gets datasets and sorted ranges, and returns each dataset's rows as they are stored, end to end.
Read = Callable[[tuple[str, ...], Ranges], Sequence[Array] | Array]

ADVICE = (
    "Restore it, or see what `amsrecord repair` can save. If it was changed on purpose, open it "
    "with verify=False (--no-verify)"
)
_READ_BYTES = 2**22  # so that the values are still in the last cache for their CRC
_DENSE = 8  # entries for each wanted piece
_PAGE_ENTRIES = 16  # of the log; reading it in such parts finds what is left of a damaged one


class Mismatch(NamedTuple):
    """Rows of some datasets that cannot be read, or differ from their checksums."""

    datasets: tuple[str, ...]
    start: int
    stop: int

    def error(self, info: FileInfo) -> FileError:
        rows = f"rows {self.start} to {self.stop - 1} of {listing(self.datasets, 4)}"
        return FileError(f"{info.path} is damaged: {rows} do not match their checksums. {ADVICE}")


class Verifier:
    """Holds a file's checksums from `first` on, and remembers which rows have matched them."""

    def __init__(self, info: FileInfo, read: Read, first: Tip | None = None):
        assert info.log is not None
        self._info, self._log = info, info.log
        self._places = {name: COLUMNS + place for place, name in enumerate(self._log.columns)}
        self._places |= {names.STEPS: checksums.STEPS, names.WEIGHTS: checksums.WEIGHTS}
        self._places |= dict.fromkeys(self._log.extras, checksums.EXTRAS)
        mark, crc = first or (checksums.Mark(), self._log.seed)
        self.entries = self._read_log(read, mark.entries, info.length(names.CHECKSUMS))
        self.sound = checksums.are_sound(self.entries, crc)
        # A damaged entry cannot tell where it ends, nor where the next one starts.
        self._edges = {
            place: _edges(checksums.ends(self.entries, place), self.sound, start, stop)
            for place, start, stop in (
                (END_ROW, mark.rows, info.rows),
                (END_STEP, mark.steps, info.length(names.STEPS)),
            )
        }
        self._usable = self.sound & np.append(True, self.sound[:-1])
        self._unchecked = self._usable & (self.entries[:, FLAGS] & UNCHECKED > 0)
        self._pending: dict[tuple[str, ...], Array | None] = {}  # None once all have matched
        self._offered = np.zeros((len(self.entries), len(self._log.extras)), np.uint32)  # CRCs

    def _read_log(self, read: Read, start: int, stop: int) -> Array:
        """A range of the log, with zeros for what cannot be read."""
        entries = np.zeros((stop - start, *checksums.log_field(len(self._log.columns)).shape), "u4")
        for size in (max(1, stop - start), _PAGE_ENTRIES):
            failed = False
            for low in range(start, stop, size):
                found = self._try(read, (names.CHECKSUMS,), [(low, min(low + size, stop))])
                entries[low - start :][:size], failed = (
                    (0, True) if found is None else (found[0], failed)
                )
            if not failed:
                break
        return entries

    def _try(
        self, read: Read, datasets: tuple[str, ...], ranges: Ranges
    ) -> Sequence[Array] | Array | None:
        if all(ranges[-1][1] <= self._info.length(name) for name in datasets):
            with access.passing_over_damage(self._info.path):
                return read(datasets, ranges)
        return None

    @property
    def unchecked(self) -> Ranges:
        """The rows that have no checksums, because another program wrote them."""
        edges = self._edges[END_ROW]
        pairs = zip(edges[:-1][self._unchecked].tolist(), edges[1:][self._unchecked].tolist())
        return merge((a, b) for a, b in (*pairs, (int(edges[-1]), self._info.rows)) if a < b)

    @property
    def checked_steps(self) -> int:
        """How many entries of the step index the sound checksums reach."""
        return int(checksums.ends(self.entries, END_STEP)[self.sound].max(initial=0))

    def is_done(self, datasets: tuple[str, ...]) -> bool:
        return self._pending.get(self._together(datasets), ()) is None

    def _together(self, datasets: tuple[str, ...]) -> tuple[str, ...]:
        """The datasets that are checked along with these. One checksum covers all extras."""
        return self._log.extras if datasets[0] in self._log.extras else datasets

    def has_checked(self, datasets: tuple[str, ...], rows: Array) -> bool:
        """Whether all these rows have matched, or have no checksums."""
        edges = self._edges[END_ROW]
        pending = self._pending_of(datasets, edges)
        entries = edges[1:].searchsorted(rows, "right")
        return pending is None or not pending[entries[entries < len(pending)]].any()

    def forget(self) -> None:
        """Have all rows checked again."""
        self._pending, self._offered = {}, np.zeros_like(self._offered)

    def _pending_of(self, datasets: tuple[str, ...], edges: Array) -> Array | None:
        if (datasets := self._together(datasets)) not in self._pending:
            is_covered = not self._places.keys().isdisjoint(datasets)
            pending = (edges[1:] > edges[:-1]) & ~self._unchecked & is_covered
            self._pending.setdefault(datasets, pending)  # unless another thread was quicker
        return self._pending[datasets]

    def offer(
        self, datasets: tuple[str, ...], starts: Array, stops: Array, found: Array, at: Array
    ) -> None:
        """Check the entries within some ranges of rows, which lie `at` places in `found`.

        Those that match need not be read again. Any other is left to `mismatches`.
        """
        edges, places = self._edges[END_ROW], [self._places.get(name, 0) for name in datasets]
        if min(places) <= checksums.STEPS or (pending := self._pending_of(datasets, edges)) is None:
            return
        firsts, ends = edges.searchsorted(starts), edges.searchsorted(stops, "right") - 1
        for first, end, shift in zip(firsts.tolist(), ends.tolist(), (at - starts).tolist()):
            if first < end and pending[first:end].any():
                crcs = checksums.of_pieces(found, (edges[first : end + 1] + shift).tolist())
                if places == [checksums.EXTRAS]:
                    crcs = self._with_other_extras(datasets[0], slice(first, end), crcs[0])
                differ = np.not_equal(crcs, self.entries[first:end, places].T).any(0)
                pending[first:end] &= differ | ~self._usable[first:end]

    def _with_other_extras(self, name: str, entries: slice, crcs: Array) -> Array:
        """Some entries' checksums of all extras. They are right once the last one is offered."""
        self._offered[entries, self._log.extras.index(name)] = crcs
        return np.array([[*map(checksums.of_extras, self._offered[entries])]])

    def look_ahead(
        self, read: Read, datasets: tuple[str, ...], start: int, stop: int, pieces: int
    ) -> None:
        """Check a whole range in which many pieces are wanted, since long reads cost far less.

        Rows that do not match stay pending, and are an error only for whoever wants them.
        """
        first, end = self._edges[END_ROW].searchsorted((start, stop)).tolist()
        if end - first < _DENSE * pieces:
            list(self.mismatches(read, datasets, np.array([start]), np.array([stop])))

    def mismatches(
        self, read: Read, datasets: tuple[str, ...], starts: Array, stops: Array
    ) -> Iterator[Mismatch]:
        """Check ranges of rows of one field's datasets, unless they have matched before."""
        edges = self._edges[END_STEP if datasets == (names.STEPS,) else END_ROW]
        datasets = self._together(datasets)
        covered = tuple(name for name in datasets if name in self._places)
        if (pending := self._pending_of(datasets, edges)) is None:
            return
        firsts, ends = edges[1:].searchsorted(starts, "right"), edges[:-1].searchsorted(stops)
        if len(starts) == 1:
            todo = pending[firsts.item() : ends.item()].nonzero()[0] + firsts
        else:
            depth = np.bincount(firsts, minlength=len(edges)) - np.bincount(
                ends, minlength=len(edges)
            )
            todo = (pending & (depth.cumsum()[:-1] > 0)).nonzero()[0]
        if len(todo):
            row_bytes = sum(
                self._info.arrays[name].field.row_bytes
                for name in covered
                if name in self._info.arrays
            )
            before = np.append(0, (edges[todo + 1] - edges[todo]).cumsum()[:-1])
            reads = before // max(1, _READ_BYTES // max(1, row_bytes))
            for batch in np.split(todo, np.flatnonzero(np.diff(reads)) + 1):
                wrong = [*self._check(read, covered, batch, edges)]
                pending[batch] = bool(wrong)
                yield from wrong
        if not pending.any():
            self._pending[datasets] = None

    def _check(
        self, read: Read, datasets: tuple[str, ...], batch: Array, edges: Array
    ) -> Iterator[Mismatch]:
        """Check some entries with one read. If that finds a fault, check each part alone."""
        spans = [*zip(edges[batch].tolist(), edges[batch + 1].tolist())]
        usable = self._usable[batch].all()
        if usable and self._match(read, datasets, self.entries[batch], spans):
            return
        if len(batch) > 1:
            for one in batch[:, None]:
                yield from self._check(read, datasets, one, edges)
        elif usable and len(datasets) > 1 and datasets != self._log.extras:
            for name in datasets:
                yield from self._check(read, (name,), batch, edges)
        else:
            yield Mismatch(datasets, *spans[0])

    def _match(self, read: Read, datasets: tuple[str, ...], entries: Array, spans: Ranges) -> bool:
        places = [self._places[name] for name in datasets]
        if places[0] in (checksums.WEIGHTS, checksums.EXTRAS) and not entries[:, places[0]].any():
            # These rows were recorded without them. A later Recorder may have filled in weights.
            stored = common(spans, [(0, self._info.length(datasets[0]))])
            if places[0] == checksums.EXTRAS or not stored:
                return True
            found = self._try(read, datasets, stored)
            return found is not None and bool((found[0] == 1).all())
        if (found := self._try(read, datasets, merge(spans))) is None:
            return False
        crcs = checksums.of_pieces(found, [0, *accumulate(stop - start for start, stop in spans)])
        if places[0] == checksums.EXTRAS:
            crcs, places = np.array([[*map(checksums.of_extras, crcs.T)]]), places[:1]
        return bool((crcs == entries[:, places].T).all())

    def all_mismatches(self, read: Read) -> Iterator[Mismatch]:
        """Check every value of every dataset."""
        stops = {name: np.array([edges[-1]]) for name, edges in self._edges.items()}
        for datasets in filter(None, (self._log.columns, self._log.extras, (names.WEIGHTS,))):
            yield from self.mismatches(read, datasets, np.array([0]), stops[END_ROW])
        yield from self.mismatches(read, (names.STEPS,), np.array([0]), stops[END_STEP])


def _edges(ends: Array, sound: Array, start: int, stop: int) -> Array:
    """Where each entry starts, and where the last ends.

    A damaged entry reaches to the end of the next sound one.
    """
    known = np.where(sound, ends, max(stop, start, int(ends[sound].max(initial=0))))
    return np.append(start, np.minimum.accumulate(known[::-1])[::-1])

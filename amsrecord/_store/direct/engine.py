"""The commit protocol. docs/format.md describes it for readers of the file."""

from collections.abc import Mapping
from typing import Any, cast

from amsrecord._base.checks import Array
from amsrecord._base.threads import uninterrupted
from amsrecord._hdf5 import treecheck
from amsrecord._hdf5.structures import U64, Header, read_exactly
from amsrecord._io.joining import Joiner, write_all
from amsrecord._io.locks import WriterFile
from amsrecord._io.rawfile import PAGE, SECTOR, RawFile
from amsrecord._schema import names
from amsrecord._schema.checksums import Mark, NewEntries
from amsrecord._store.direct import rebuild
from amsrecord._store.direct.compressed import CompressedArray
from amsrecord._store.direct.growing import GrowingArray, PlainArray
from amsrecord._store.direct.slots import Slots
from amsrecord._store.direct.space import Space
from amsrecord._store.direct.tree import Plan, link
from amsrecord._store.direct.verify import CheckedFile
from amsrecord._store.engine import Additions, Block, Rows


class DirectEngine:
    """Appends rows to a file with ordered `pwrite` calls, without the HDF5 library.

    These hold between any two writes, and with `fsync=True` on the disk as well:

    I1. The file is at least as long as its superblock says, and all that is linked lies within.
    I2. Every row below an array's length is written, in a chunk that its tree leads to.
    I3. No byte of such a row changes, and no linked chunk or node moves. The exceptions are the
        last entry of an event log (`amend`), and a compressed array's last chunk (`slots.py`).
    I4. The columns' lengths change in one write of the header block. That is the commit.
    I5. Where that write can tear, the trailer first holds the old and the new number of rows. So a
        torn commit is told from damage, and its lower length is a valid commit.
    I6. The trailer's `used` covers all linked space but the slots, so none is given out again.
    I7. No committed row lacks its step, weight or extras. Where a torn write could do that to a
        loose companion (see `block_order`), it grows before the columns and shrinks after them.

    By default a commit has no sync, so a crash can keep any of the pages written since the last:

    I8. No such page costs a synced row by arriving alone. It only adds to a tree or to the lengths,
        and readers believe that as far as the checksums match. Any other write follows a sync.
    I9. The trailer is on the disk before any length that is not final, and says which ones are.

    `columns` are the arrays with a value for each row. After a failure, `minimal_growth` has the
    first commit take no more space than it needs, in case it was the slack that failed. If the file
    has `crashed`, `recover` must come first.
    """

    def __init__(
        self,
        raw: WriterFile,
        checked: CheckedFile,
        columns: list[str],
        *,
        minimal_growth: bool = False,
        crashed: bool = False,
    ):
        self._raw, self._minimal_growth = raw, minimal_growth
        self._columns, self._column = columns, columns[0]
        self._superblock, self.writable = checked.superblock, checked.writable
        fanout, arrays = checked.superblock.fanout, checked.arrays
        self._arrays = {
            name: (CompressedArray if array.header.gzip else PlainArray)(array, fanout)
            for name, array in arrays.items()
        }
        self._space = Space(raw, checked.superblock, checked.occupied, self._mark())
        compressed = [a for a in self._arrays.values() if isinstance(a, CompressedArray)]
        self._slots, self._has_slots = None, bool(compressed)
        self._clean = checked.is_new and not compressed  # its slack holds nothing but trailers
        self._is_durable = raw.durable  # as opposed to a rare change that is made with care
        self._pruning: Plan | None = None  # the trees in memory already look like its outcome
        if self.writable:
            self._pruning = Plan(0)
            for name, array in self._arrays.items():
                array.prune(arrays[name].levels, self._pruning, crashed)
            self._block = HeaderBlock(raw, {name: array.header for name, array in arrays.items()})
            self._slots = (
                Slots(raw, self._space, self._block.mirror, compressed) if compressed else None
            )

    def _mark(self) -> Mark | None:
        """The lengths as they are now, in a file with checksums."""
        if log := self._arrays.get(names.CHECKSUMS):
            steps = self._arrays.get(names.STEPS)
            return Mark(self._arrays[self._column].length, steps.length if steps else 0, log.length)
        return None

    def mark_synced(self) -> None:
        if self._space.has_trailer and (mark := self._mark()) and mark != self._space.synced:
            self._space.synced = mark
            self._space.note(self._space.used, mark.rows, mark.rows)

    def append(self, blocks: Mapping[str, Block]) -> None:
        raw, arrays, space = self._raw, self._arrays, self._space
        rows, lengths, full = arrays[self._column].length, {}, {}
        for name, block in blocks.items():
            length = lengths[name] = (array := arrays[name]).length + len(block)
            if length > array.capacity:
                full[name] = length
        if self._pruning:
            self._prune()
        if self._slots:
            size, opening = (
                self._pack(blocks, full),
                bool(blocks.keys() - {*names.EVENT_LOGS, names.CHECKSUMS}),
            )
            self._slots.make_room(size, rows, slack=not self._minimal_growth, opening=opening)
        at_risk = self._slots and any(map(self._moves_synced_rows, full))
        plan = self._plan(full)
        noted = bool(full) or raw.durable or not (self._block.in_one_page and space.is_ready)

        # Step 1: grow the file, and then its end-of-file address (I1).
        if noted:
            space.reserve(plan.used, rows, rows, slack=not self._minimal_growth)
        if not raw.is_dirty and (raw.durable or not self._slots):  # in a slot, it would cost syncs
            space.synced = self._mark()
        new = 0 if self._minimal_growth else plan.used - space.used
        # The first chunks are left sparse while they are mostly empty.
        if new and (space.used > 2 * new or 2 * sum(b.nbytes for b in blocks.values()) > new):
            raw.preallocate(space.used, new)
        # Step 2: write the rows, past the lengths, where no reader looks (I3).
        joiner = Joiner(raw, range(space.used, plan.used)) if raw.few_calls else None
        entries = blocks.get(names.CHECKSUMS)
        for name, block in blocks.items():
            if isinstance(entries, NewEntries) and block is not entries:
                block = entries.cover(name)
            arrays[name].write(joiner or raw, cast(Rows, block))
        if joiner:
            joiner.flush()
        # Step 3: write new nodes and unused slots, and the trailer (I5, I6).
        if plan.hidden:
            write_all(raw, plan.hidden)
        if noted:
            space.note(plan.used, rows, lengths.get(self._column, rows))
        # Step 4: link them, from the leaves up, and switch the chunks that filled (I2, C2).
        if at_risk or plan.replaces_root:
            raw.barrier()  # if such a write arrived alone, it would hide synced rows (I8)
        self._link(plan, ordered=raw.durable)
        if at_risk:
            raw.barrier()  # the slot that is free now will soon be used again (C3)
        # Step 5: write all lengths in one call (I4, I7).
        may_tear = self._is_durable or (len(self._columns) == 1 and not self._block.in_one_page)
        if may_tear and (loose := self._block.loose & lengths.keys()):
            self._write_lengths({name: lengths[name] for name in loose})
        self._write_lengths(lengths)
        self._minimal_growth = False

    def _moves_synced_rows(self, name: str) -> bool:
        """Whether an array's last chunk lies in a slot, and has rows that count as synced."""
        array, synced = self._arrays[name], self._space.synced
        if not (synced and isinstance(array, CompressedArray) and array.tail):
            return False
        return synced.rows > array.length - array.length % array.header.chunk_rows

    def _prune(self) -> None:
        if self._pruning and (self._pruning.links or self._pruning.roots):
            self._link(self._pruning, pruning=True)
            self._raw.barrier()
            write_all(
                self._raw, [own for array in self._arrays.values() for own in array.tree.wipe()]
            )
            self._raw.barrier()  # the next entries go where the cut ones were
        self._pruning = None
        if self._slots:
            self._slots.release()

    def _pack(self, blocks: Mapping[str, Block], lengths: Mapping[str, int]) -> int:
        """Compress what fills a chunk. Returns the most new space that the commit can take."""
        size = 8 * bool(lengths)
        for name, length in lengths.items():
            array = self._arrays[name]
            size += array.node_bytes(length)
            if isinstance(array, CompressedArray):
                size += array.pack(self._raw, cast(Rows, blocks[name]))
            else:
                size += blocks[name].nbytes + array.chunk_bytes + 2 * PAGE  # two alignments
        return size

    def _plan(self, lengths: Mapping[str, int]) -> Plan:
        """Allocate space for the arrays to reach `lengths`, and plan the writes to their trees.

        Nodes and steps go before the rows, so that a file whose end is cut off keeps them.
        """
        arrays, plan = self._arrays, Plan(self._space.used, self._space.holes)
        if lengths:
            nodes = plan.allocate(sum(arrays[name].node_bytes(lengths[name]) for name in lengths))
            order = sorted(lengths, key=lambda name: name != names.STEPS)
            addresses: dict[str, list[Any]] = {name: [] for name in order}
            if self._raw.few_calls:  # all part full chunks lie together, for the next commit
                for name in order:
                    if isinstance(array := arrays[name], PlainArray):
                        whole = lengths[name] - lengths[name] % array.header.chunk_rows
                        addresses[name] += array.allocate(whole, plan)
            for name in order:
                addresses[name] += arrays[name].allocate(lengths[name], plan)
            end, plan.used = plan.used, nodes
            for name, chunks in addresses.items():
                if chunks:
                    arrays[name].index(chunks, plan)
            plan.used = end
        return plan

    def _link(self, plan: Plan, *, pruning: bool = False, ordered: bool = True) -> None:
        if plan.links or plan.roots:
            link(self._raw, plan, pruning=pruning, ordered=ordered)
            for address, data in plan.roots:
                self._block.mirror(address, data)

    def _write_lengths(self, lengths: Mapping[str, int]) -> None:
        if self._raw.durable:
            self._raw.barrier()
        self._block.commit(lengths)
        for name, length in lengths.items():
            self._arrays[name].length = length

    def shrink(self, lengths: Mapping[str, int]) -> None:
        # Where a commit was torn, the trailer gets the two lengths that it already has.
        low, high = lengths[self._column], max(self._arrays[n].length for n in self._columns)
        if self._raw.durable or not self._block.in_one_page or self._space.synced:
            self._space.reserve(self._space.used, low, high)
            if self._space.synced:  # all that stays is on the disk, and no more may count as that
                self._raw.barrier()
                kept = (
                    lengths.get(name, 0) for name in (self._column, names.STEPS, names.CHECKSUMS)
                )
                self._space.synced = Mark(*kept)
            self._space.note(self._space.used, low, high)
            may_tear = self._is_durable or not self._block.in_one_page
            if may_tear and (loose := self._block.loose):
                self._write_lengths({name: lengths[name] for name in lengths.keys() - loose})
        self._write_lengths(lengths)

    def recover(self) -> None:
        """Leave a file that was not closed as if it had been, at the lengths that count."""
        self._write_lengths({name: array.length for name, array in self._arrays.items()})
        self._prune()
        self.clear_log()
        self._trim()

    def clear_log(self) -> None:
        if isinstance(log := self._arrays.get(names.CHECKSUMS), PlainArray):
            log.clear_room(self._raw, [(0, 2**63)])

    def amend(self, name: str, row: Array) -> None:
        array = self._arrays[name]
        chunk, skipped = divmod(array.length - 1, array.header.chunk_rows)
        address = int(self._entries(array)["child"][chunk])
        self._raw.write(address + skipped * row.nbytes, row.tobytes())

    def extend(self, additions: Additions, lengths: Mapping[str, int]) -> None:
        kept = {
            name: rebuild.Kept(
                array.current_header(), array.fill, lengths[name], self._entries(array)
            )
            for name, array in self._arrays.items()
        }
        uninterrupted(lambda: rebuild.rebuild_metadata(self._raw, kept, additions))

    def _entries(self, array: GrowingArray) -> Array:
        header = array.header._replace(root=array.tree.root)
        levels = treecheck.read_levels(self._raw, header, self._superblock.fanout)
        return treecheck.chunk_entries(levels, header, array.length, self._raw.size())

    def finish(self) -> None:
        if self.writable:
            self._prune()
            for array in self._arrays.values():
                if isinstance(array, PlainArray):
                    array.clear_room(
                        self._raw, self._space.trailers if self._clean else [(0, 2**63)]
                    )
        self._trim()

    def _trim(self) -> None:
        rows = self._arrays[self._column].length
        if not self._has_slots or (self._slots and self._slots.close(rows)):  # so no slot is linked
            self._space.trim()

    def close(self) -> None:
        pass


class HeaderBlock:
    """A copy of the bytes of all datasets' headers, so that one write can change all lengths."""

    def __init__(self, raw: RawFile, headers: Mapping[str, Header]):
        self._raw = raw
        self._start = min(header.extent_at for header in headers.values())
        end = max(header.end for header in headers.values())
        self._image = bytearray(read_exactly(raw, self._start, end - self._start))
        self._extents = {name: header.extent_at - self._start for name, header in headers.items()}
        of_commits = (name for name in headers if name not in names.EVENT_LOGS)
        sectors = {name: headers[name].extent_at // SECTOR for name in of_commits}
        self.in_one_page = len({sector * SECTOR // PAGE for sector in sectors.values()}) == 1
        of_columns = {sector for name, sector in sectors.items() if not names.is_companion(name)}
        self.loose = {name for name, sector in sectors.items() if sector not in of_columns}

    def mirror(self, address: int, data: bytes) -> None:
        """Update the copy after a direct write to the headers in the file."""
        if 0 <= address - self._start < len(self._image):
            self._image[address - self._start : address - self._start + len(data)] = data

    def commit(self, lengths: Mapping[str, int]) -> None:
        image, pack_into = self._image, U64.pack_into
        offsets = [*map(self._extents.__getitem__, lengths)]
        for offset, length in zip(offsets, lengths.values()):
            pack_into(image, offset, length)
        low = min(offsets)
        self._raw.write(self._start + low, bytes(image[low : max(offsets) + 8]))

"""Syncs that can be trusted after a failure."""

import functools

from amsrecord._io.rawfile import RawFile


class DurableFile(RawFile):
    """With `durable` set, it keeps each change until a sync has put it on the disk.

    Linux may drop the dirty pages when a sync fails, and report success the next time. NFS reports
    such a loss once, on any later call. So after a failure only `redo` makes a sync mean anything.
    """

    durable = False
    few_calls = False  # whether saving a call is worth a copy of its rows

    @functools.cached_property
    def _unsynced(self) -> list[tuple[int, bytes | None]]:  # None stands for a truncation
        return []

    # Rows are borrowed, and need not be kept: no length counts them before they are synced.
    write_rows = RawFile.write

    def write(self, address: int, data: bytes) -> None:
        RawFile.write(self, address, data)
        if self.durable:
            self._unsynced.append((address, data))

    def truncate(self, size: int) -> None:
        super().truncate(size)
        if self.durable:
            self._unsynced.append((size, None))

    def barrier(self) -> None:
        if self.durable:
            self.sync()
            self._unsynced.clear()

    def redo(self) -> None:
        """Make the changes since the last barrier again, and sync them."""
        for address, data in self._unsynced:
            RawFile.truncate(self, address) if data is None else RawFile.write(self, address, data)
        self.barrier()

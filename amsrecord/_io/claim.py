"""Becoming the one writer of a path, whether or not its file exists yet."""

import os
from pathlib import Path

from amsrecord._io.drafts import hidden, lock_if_present, remove_hidden
from amsrecord._io.locks import WriterFile


class Claim:
    """Locks the file, or until there is one, a hidden placeholder beside it.

    Making the placeholder also shows at once whether the directory can be written.
    """

    file: WriterFile | None = None
    _placeholder: WriterFile | None = None

    def __init__(self, path: Path):
        self._path = path
        self._name = hidden(path, "lock")
        self.file = lock_if_present(path)
        if self.file is None:
            self._placeholder = WriterFile.at(self._name, os.O_CREAT, known_as=path)
            try:
                self.file = lock_if_present(path)  # its writer may have just made it
            finally:
                if os.path.exists(path):
                    self.drop_placeholder()

    @property
    def exclusive(self) -> bool:
        """False where the file system has no locks."""
        return any(file.locked for file in (self.file, self._placeholder) if file)

    def drop_placeholder(self) -> None:
        if self._placeholder is not None:
            if self._placeholder.fd >= 0:
                remove_hidden(self._name)
            self._placeholder.close()
            self._placeholder = None

    def release(self) -> None:
        self.drop_placeholder()
        if self.file is not None:
            self.file.close()

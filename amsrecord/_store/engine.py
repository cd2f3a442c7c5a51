"""What both engines do: keep a set of named arrays that grow along axis 0."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from amsrecord._checks import Array
from amsrecord._format.layouts import Block
from amsrecord._format.schema import Schema, StoredArray


class Additions(NamedTuple):
    """What a file is to gain: the labels of a schema, empty arrays and root attributes."""

    schema: Schema
    arrays: Mapping[str, StoredArray] = {}
    attrs: Mapping[str, Any] = {}


class Engine(Protocol):
    """Built from the disk alone. After an exception, `extend` or `shrink`, build a new one.

    Each change is in the file when it returns. The sync that ends it is the caller's.
    """

    @property
    def writable(self) -> bool:
        """If not, `extend` must come first, even with nothing to add."""

    def extend(self, additions: Additions, lengths: Mapping[str, int]) -> None:
        """Add to the file, and cut the present arrays to `lengths`."""

    def append(self, blocks: Mapping[str, Block]) -> None:
        """Commit rows, in their arrays' types, to the named arrays: all of them or none."""

    def shrink(self, lengths: Mapping[str, int]) -> None:
        """Commit shorter lengths."""

    def amend(self, name: str, row: Array) -> None:
        """Write an array's last row again."""

    def finish(self) -> None:
        """Tidy the file after the last commit."""

    def close(self) -> None:
        """Let go, without writing."""

"""What both engines do: keep a set of named arrays that grow along axis 0."""

from collections.abc import Mapping
from typing import Protocol

from amsrecord._checks import Array
from amsrecord._format.schema import ArraySpec, Labels


class Engine(Protocol):
    """Built from the disk alone. After an exception, or `extend`, a new one must be built."""

    @property
    def writable(self) -> bool:
        """If not, `extend` must come first, even with nothing to add."""

    def extend(
        self, labels: Labels, arrays: Mapping[str, ArraySpec], lengths: Mapping[str, int]
    ) -> None:
        """Add labels and empty arrays, and cut the present arrays to `lengths`."""

    def append(self, blocks: Mapping[str, Array]) -> None:
        """Commit rows, in their arrays' types, to the named arrays: all of them or none."""

    def shrink(self, lengths: Mapping[str, int]) -> None:
        """Commit shorter lengths."""

    def finish(self) -> None:
        """Tidy the file after the last commit."""

    def release(self) -> None:
        """Let go, without writing."""

"""What `check`, `repair` and `rollback` return."""

import dataclasses
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Literal

from amsrecord._base.checks import Progress

DRY_RUN = "Nothing was changed: run it again with --apply, or apply=True."


@dataclasses.dataclass(frozen=True, kw_only=True)
class Finding:
    """One error or note.

    Attributes:
        kind: A word that stays the same in later releases, for programs.
        severity: "error" or "note".
        message: What was found.
        advice: What to do about it.
        path: The file. This and the following are None where they do not apply.
        rank: Its rank.
        column: The column.
        step: The step.
        rows: How many rows are affected.
    """

    kind: str
    severity: Literal["error", "note"]
    message: str
    advice: str
    path: Path | None = None
    rank: int | None = None
    column: str | None = None
    step: int | None = None
    rows: int | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Report:
    """What `check`, `repair` or `rollback` found or did.

    Attributes:
        findings: Each error and note.
        files: How many files were looked at.
    """

    findings: tuple[Finding, ...]
    files: int

    @property
    def ok(self) -> bool:
        """Whether no finding is an error."""
        return all(finding.severity != "error" for finding in self.findings)


def change_each(
    paths: Collection[Path], change: Callable[[Path], list[Finding]], progress: Progress | None
) -> tuple[Finding, ...]:
    findings = []
    for done, path in enumerate(paths, 1):
        findings += change(path)
        if progress:
            progress(done, len(paths))
    return tuple(findings)

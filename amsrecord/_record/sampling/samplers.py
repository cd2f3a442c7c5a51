"""The samplers that users pass, and one run of one."""

import dataclasses
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from amsrecord._base import checks
from amsrecord._base.checks import Array
from amsrecord._record.sampling.budget import Budget
from amsrecord._record.sampling.rarity import Rarity
from amsrecord.errors import ArgumentError, ArgumentTypeError

_MOST_COLUMNS = 128  # that are looked at; their tables take 16 MiB
_KEY_ROWS, _KEY_COLUMNS = 32, 4  # of each append, whose values enter its draws
_SLICE_VALUES = 2**17  # so that the passes over a slice stay within the cache


@dataclasses.dataclass(frozen=True)
class Sampler:
    """A sampler's settings. It holds no state, so one can serve many Recorders."""

    fraction: float
    seed: int = dataclasses.field(default=0, kw_only=True)

    def __post_init__(self) -> None:
        if not 0 < checks.real("fraction", self.fraction) <= 1:
            raise ArgumentError(f"fraction must be above 0 and at most 1, not {self.fraction}")
        checks.integer("seed", self.seed, 0, 2**64 - 1)


class UniformSampler(Sampler):
    """Keeps each row with the same chance.

    Attributes:
        fraction: The share to keep: above 0, and at most 1.
        seed: The same one keeps the same rows of the same appends.
    """


class CoverageSampler(Sampler):
    """Keeps a share of the rows, preferring inputs unlike those seen so far.

    Attributes:
        fraction: The share to keep: above 0, and at most 1.
        seed: The same one keeps the same rows of the same appends.
    """


def check_sampler(sample: Any) -> Sampler | None:
    if sample is None or isinstance(sample, UniformSampler | CoverageSampler):
        return sample
    raise ArgumentTypeError(
        f"sample must be UniformSampler(fraction) or CoverageSampler(fraction), not {sample!r}"
    )


class Sampling:
    """The state of one run's sampling. `key` makes its draws differ from other ranks' and runs'."""

    def __init__(self, sampler: Sampler, key: Sequence[int]):
        self._fraction = float(sampler.fraction)
        self._covers = isinstance(sampler, CoverageSampler) and sampler.fraction < 1
        self._bits = np.random.PCG64(np.random.SeedSequence(int(sampler.seed), spawn_key=key))
        self._random = np.random.Generator(self._bits)
        self._budget = Budget(self._fraction)
        self._rarity: tuple[int, Rarity] | None = None

    def features(
        self, inputs: Sequence[Array] | Array, *, gridded: bool
    ) -> Sequence[Array] | Array:
        """The columns that `draw` looks at, from an array of inputs or a list of column groups.

        No two snapshots are alike point by point, so a grid gives each channel's mean and spread.
        """
        groups = [inputs] if isinstance(inputs, np.ndarray) else inputs
        if not gridded:
            tables = [group.reshape(len(group), -1).T for group in groups]
            return tables[0] if len(tables) == 1 else [row for table in tables for row in table]
        channels = [group[:, place] for group in groups for place in range(group.shape[1])]
        axes = tuple(range(1, channels[0].ndim))
        if not self._covers:
            return [np.array([row.flat[0] for row in channel]) for channel in channels]
        channels = channels[:: -(-2 * len(channels) // _MOST_COLUMNS)]
        with np.errstate(all="ignore"):  # NaN and infinity are states like any other
            return [own for c in channels for own in (c.mean(axes, float), c.std(axes, float))]

    def stir(self, outputs: Sequence[Array] | Array) -> None:
        """Let the next draw depend on outputs too, which are rows first or in segments."""
        segments = [outputs] if isinstance(outputs, np.ndarray) else outputs
        stride, corner = -(-len(segments[0]) // _KEY_ROWS), (0,) * (segments[0].ndim - 2)
        ends = [segments[end][(slice(None, None, stride), end, *corner)] for end in (0, -1)]
        self._bits.advance(zlib.crc32(np.array(ends, "<f8").data) << 64)

    def draw(self, inputs: Sequence[Array] | Array) -> tuple[Array, Array]:
        """Sample rows by their feature columns.

        Returns the kept rows' indices and their weights.
        """
        rows = len(inputs[0])
        # Runs that have the same key, as in folders of their own, differ at least in their values.
        columns, stride = inputs[:: -(-len(inputs) // _KEY_COLUMNS)], -(-rows // _KEY_ROWS)
        values = np.array([column[::stride] for column in columns], "<f8")
        self._bits.advance(zlib.crc32(values.data) << 64)
        chances = self._coverage(inputs) if self._covers else np.broadcast_to(self._fraction, rows)
        kept = np.flatnonzero(self._random.random(rows) < chances)
        return kept, 1 / chances[kept]

    def _coverage(self, inputs: Sequence[Array] | Array) -> Array:
        columns = inputs[:: -(-len(inputs) // _MOST_COLUMNS)]
        if self._rarity is None or self._rarity[0] != len(columns):
            self._rarity = len(columns), Rarity(len(columns))
        rarity, size = self._rarity[1], _SLICE_VALUES // len(columns)
        scores = [
            rarity.observe(np.array([column[start : start + size] for column in columns], float))
            for start in range(0, len(columns[0]), size)
        ]
        return self._budget.chances(scores[0] if len(scores) == 1 else np.concatenate(scores))

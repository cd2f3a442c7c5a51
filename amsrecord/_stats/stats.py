"""The statistics of a Dataset, and normalising batches with them."""

import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from amsrecord._base import checks
from amsrecord._base.checks import listing
from amsrecord._schema import names
from amsrecord._schema.columns import pick_columns
from amsrecord._schema.fields import Field
from amsrecord._stats import affine
from amsrecord._stats.coding import Coding
from amsrecord._stats.fieldstats import ARRAYS, NEVER_SCALED, FieldStats, coding_of
from amsrecord._stats.saved import read_stats, write_stats
from amsrecord.errors import ArgumentError, ArgumentTypeError, MissingNameError

_PIECE_VALUES = 2**14
_PLAIN = Coding((), 0, "")


class Stats(Mapping[str, FieldStats]):
    """Maps each numeric field to its statistics. `Dataset.stats()` and `Stats.load()` make one."""

    def __init__(self, fields: Mapping[str, FieldStats]):
        self._fields = dict(fields)
        self._affine = {name: (f.shift, f.scale) for name, f in fields.items() if f.is_feature}
        self._of_nothing = {
            name for name, f in fields.items() if f.count.size and not f.count.any()
        }
        self._codings = {
            name: coding_of(fields, name)
            for name, f in fields.items()
            if f.transforms or f.residuals or f.states
        }
        self._bases = {coding.base for coding in self._codings.values() if coding.base}
        self._first_steps = {
            name: (f.states.shift, f.states.scale) for name, f in fields.items() if f.states
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        Stats.__init__(self, state["_fields"])  # older pickles lack some of what follows from them

    def __getitem__(self, field: str) -> FieldStats:
        if field not in self._fields:
            raise MissingNameError(
                f"no statistics of {field!r}; there are {listing(self._fields)}. "
                "Compute them on a Dataset that has it"
            )
        return self._fields[field]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        return f"<Stats of {listing(self._fields)}>"

    def select(self, columns: Sequence[str]) -> "Stats":
        """The statistics of only these columns, as `data.select(columns=columns)` would have."""
        wanted = checks.distinct_names("columns", columns)
        described = {name: _field_of(name, field) for name, field in self.items()}
        picked = pick_columns(described, wanted, is_ams=any(f.names for f in self.values()))
        fields = {name: self[name] for name in picked}
        for name, field in picked.items():
            if places := described[name].places_of(field.columns):
                fields[name] = _picked(self[name], field, places)
        inputs = fields[names.INPUTS].names if names.INPUTS in fields else ()
        for name, own in fields.items():
            for column, base in zip(own.names or [name], own.residuals):
                if base and base not in (inputs if own.names else fields):
                    raise ArgumentError(f"{column!r} is a residual of {base!r}: select that too")
        return Stats(fields)

    def normalize(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        """A new batch, with each feature at mean 0 and spread 1, for NumPy, torch or JAX."""
        return self._apply(batch, inverse=False)

    def denormalize(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        """The inverse of `normalize`. Residuals need the normalised inputs in the batch too."""
        return self._apply(batch, inverse=True)

    def _apply(self, batch: Mapping[str, Any], *, inverse: bool) -> dict[str, Any]:
        if not isinstance(batch, Mapping):
            raise ArgumentTypeError("a batch maps fields to arrays, as in {'outputs': values}")
        result, coded = dict(batch), {}
        for name, given in batch.items():
            values, is_float = affine.as_array(given)
            is_unknown = name not in self and (name in NEVER_SCALED or not is_float)
            if is_unknown or not self[name].is_feature:
                continue
            if name in self._of_nothing:
                raise ArgumentError(
                    f"the statistics of {name!r} are of no finite value: compute them on a "
                    "selection that has rows"
                )
            wanted, pooled = self[name].mean.shape, self[name].pooled_axes
            kept = tuple(values.shape)[: max(0, values.ndim - pooled)]
            if kept[max(0, len(kept) - len(wanted)) :] != wanted:
                row = wanted + ("any",) * pooled
                raise ArgumentError(
                    f"{name!r} has rows of shape {tuple(values.shape)[-len(row) :]}, but the "
                    f"statistics are of rows of shape {row}: compute them on the same columns"
                    + ", or if it has some of theirs, pick those with stats.select(columns)"
                    * bool(self[name].names)
                )
            if name in self._codings or name in self._bases:
                coded[name] = values
            else:
                result[name] = affine.apply(values, is_float, *self._affine[name], inverse=inverse)
        return result | self._apply_in_pieces(coded, inverse=inverse) if coded else result

    def _apply_in_pieces(self, batch: dict[str, Any], *, inverse: bool) -> dict[str, Any]:
        """Take long NumPy tables piece by piece, so that the temporaries stay in the cache."""
        if all(
            isinstance(v, np.ndarray) and v.ndim == 2 and self[k].names for k, v in batch.items()
        ):
            size = max(256, _PIECE_VALUES // sum(values.shape[1] for values in batch.values()))
            rows, *others = {len(values) for values in batch.values()}
            is_flat = not any(self._affine[name][0].ndim > 1 for name in batch)
            if rows > 2 * size and is_flat and not others:
                pieces = [
                    self._apply_codings({k: v[at : at + size] for k, v in batch.items()}, inverse)
                    for at in range(0, rows, size)
                ]
                return {name: np.concatenate([own[name] for own in pieces]) for name in batch}
        return self._apply_codings(batch, inverse)

    def _apply_codings(self, batch: dict[str, Any], inverse: bool) -> dict[str, Any]:
        result: dict[str, Any] = {}
        transformed: dict[str, Any] = {}
        for name in sorted(batch, key=lambda name: name not in self._bases):
            values, is_float = affine.as_array(batch[name])
            coding, wide = self._codings.get(name, _PLAIN), affine.widen(values)
            base = self._base(name, wide, transformed) if coding.base else None
            if inverse:
                transformed[name] = self._scale(name, wide, inverse=True)
                wide = coding.decode(transformed[name], base)
            else:
                transformed[name] = coding.encode(wide, base)
                wide = self._scale(name, transformed[name], inverse=False)
            result[name] = affine.narrow(wide, values, is_float)
        return result

    def _base(self, name: str, values: Any, transformed: Mapping[str, Any]) -> Any:
        """The transformed inputs that go with the residuals `values`."""
        coding = self._codings[name]
        if coding.base not in transformed:
            raise ArgumentError(
                f"{name!r} is learnt as a difference from {coding.base!r}, so the batch needs "
                f"{coding.base!r} too: as recorded to normalise, and normalised to denormalise"
            )
        base = transformed[coding.base]
        own, other = (tuple(coding.columns(each, 0, 1).shape) for each in (values, base))
        if own[max(0, len(own) - len(other)) :] != other:
            raise ArgumentError(
                f"{name!r} has shape {tuple(values.shape)} and {coding.base!r} has "
                f"{tuple(base.shape)}: give the same rows of both"
            )
        same = affine.space_of(base) is affine.space_of(values)
        return base if same else affine.widen(base, values)

    def _scale(self, name: str, values: Any, *, inverse: bool) -> Any:
        """Scale wide values. With differences, each step after the first stands for its change."""
        if name not in self._first_steps:
            return affine.apply(values, True, *self._affine[name], inverse=inverse)
        if values.ndim != 2 + self[name].mean.ndim + self[name].pooled_axes:
            raise ArgumentError(
                f"the statistics of {name!r} are of differences, so it needs the axes (windows, "
                f"steps) before those of a row, but its shape is {tuple(values.shape)}: take "
                "batches of data.windows(2) or longer"
            )
        space = affine.space_of(values)
        with np.errstate(all="ignore"):  # two infinite steps differ by NaN
            later = values[:, 1:] if inverse else values[:, 1:] - values[:, :-1]
            parts = [
                affine.apply(values[:, :1], True, *self._first_steps[name], inverse=inverse),
                affine.apply(later, True, *self._affine[name], inverse=inverse),
            ]
            joined = space.concatenate(parts, 1)
            return space.cumsum(joined, 1) if inverse else joined

    def save(self, path: checks.PathLike) -> None:
        """Write an HDF5 file. It replaces saved statistics, but no other file."""
        write_stats(path, self._fields)

    @classmethod
    def load(cls, path: checks.PathLike) -> "Stats":
        """Read what `save` wrote."""
        return cls(read_stats(path))


def _picked(stats: FieldStats, field: Field, places: list[int]) -> FieldStats:
    """The statistics of the columns at `places`, which `field` describes."""

    def entries(by_column: tuple[Any, ...]) -> tuple[Any, ...]:
        kept = tuple(by_column[place] for place in places if by_column)
        return kept if any(kept) else ()

    return dataclasses.replace(
        stats,
        names=field.columns,
        units=field.units,
        transforms=entries(stats.transforms),
        residuals=entries(stats.residuals),
        states=stats.states and _picked(stats.states, field, places),
        resolution=None if stats.resolution is None else stats.resolution[places],
        sample=None if stats.sample is None else stats.sample[:, places],
        **{key: getattr(stats, key)[places] for key in ARRAYS},
    )


def _field_of(name: str, field: FieldStats) -> Field:
    """Rebuild a `Field` from statistics. A last column such as "stress[2][2]" gives a shape."""
    matches = filter(None, (re.fullmatch(r"(.+?)((?:\[[0-9]+\])+)", own) for own in field.names))
    shapes = {m[1]: tuple(int(i) + 1 for i in re.findall("[0-9]+", m[2])) for m in matches}
    return Field(name, field.dtype, field.mean.shape, field.names, units=field.units).with_shapes(
        shapes
    )

"""What `Dataset.stats` is asked to describe: transforms, residuals and differences, by field."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from amsrecord._base import checks
from amsrecord._base.checks import Array, Batch, listing
from amsrecord._schema import names
from amsrecord._schema.fields import Field, Shape
from amsrecord._stats.affine import widen
from amsrecord._stats.coding import Coding
from amsrecord._stats.fieldstats import FieldStats, is_scaled, rounding
from amsrecord._stats.moments import Moments
from amsrecord._stats.sample import Sample, sample_size
from amsrecord._stats.stats import Stats
from amsrecord._stats.transforms import Transform
from amsrecord.errors import ArgumentError, ArgumentTypeError, DataError, UnknownNameError

# The pass keeps `Moments` under (field, VALUES) and (field, CHANGES), and one `Sample`.
Key = tuple[str, str]
VALUES, CHANGES, SAMPLE = "values", "changes", (names.INPUTS, "sample")


class _Named(NamedTuple):
    """The columns that a user's name stands for. A field without columns counts as one."""

    field: Field
    places: range
    shape: Shape  # of its values in one row


class Recipe:
    """Checks the options, turns blocks of rows into what is described, and makes the Stats."""

    def __init__(
        self,
        fields: Mapping[str, Field],
        samples: int,
        window: Shape,
        transforms: Any,
        residuals: Any,
        differences: Any,
    ):
        self._fields, self._rows = dict(fields), samples
        self._sample_size = sample_size(fields, samples)
        self._transforms: dict[str, list[Transform | None]] = {}
        self._residuals: dict[str, list[str]] = {}
        for name, given in _items("transforms", transforms, "{'pressure': 'log'}"):
            self._add_transform(name, Transform.of(name, given))
        for output, base in _items("residuals", residuals, "{'T_new': 'T'}"):
            self._add_residual(output, base)
        self._steps = self._window_length(window) if checks.flag("differences", differences) else 0
        inputs = fields[names.INPUTS].columns if names.INPUTS in fields else ()
        self._codings = {
            name: Coding.of(
                self._transforms.get(name, ()),
                self._residuals.get(name, ()),
                -len(fields[name].shape) if fields[name].columns else 0,
                inputs,
            )
            for name in {*self._transforms, *self._residuals}
        }
        for name, coding in self._codings.items():
            if coding.base in self._residuals:
                raise ArgumentError(
                    f"{name!r} cannot be a residual of {coding.base!r}, which is one itself: "
                    "map it to an input"
                )

    def _find(self, option: str, name: Any, *, not_in: str = "") -> list[_Named]:
        """The columns, quantities or features of that name. Both sides may have one."""
        found = []
        features = [f for f in self._fields.values() if is_scaled(f) and f.name != not_in]
        for field in features:
            own = {column: (place, ()) for place, column in enumerate(field.columns)}
            tensors = {tensor.name: (tensor.start, tensor.shape) for tensor in field.tensors}
            whole = {field.name: (0, field.shape[:1] if field.columns else ())}
            if isinstance(name, str) and (match := (whole | tensors | own).get(name)):
                start, shape = match
                rest = field.grid if field.columns else field.shape
                found.append(_Named(field, range(start, start + math.prod(shape)), shape + rest))
        if not found:
            there = [own for f in features for own in [q.name for q in f.quantities] or [f.name]]
            raise UnknownNameError(
                f"{option} names {name!r}, but it can only name {listing(there, 40)} there"
            )
        return found

    def _add_transform(self, name: str, transform: Transform) -> None:
        for field, places, _ in self._find("transforms", name):
            own = self._transforms.setdefault(field.name, [None] * len(_columns(field)))
            for place in places:
                if own[place]:
                    column = _columns(field)[place]
                    raise ArgumentError(f"transforms names {column!r} twice: leave one out")
                own[place] = transform

    def _add_residual(self, output: str, base: Any) -> None:
        new = self._find("residuals", output, not_in=names.INPUTS)[0]
        old = self._find("residuals", base, not_in=new.field.name)[0]
        what = f"{output!r} cannot be a residual of {base!r}"
        if new.shape != old.shape or bool(new.field.columns) != bool(old.field.columns):
            raise ArgumentError(
                f"{what}: their shapes are {new.shape} and {old.shape}. Map each output to an "
                "input of its own kind"
            )
        count = len(_columns(new.field))
        bases = self._residuals.setdefault(new.field.name, [""] * count)
        for place, source in zip(new.places, old.places):
            column = _columns(new.field)[place]
            if bases[place]:
                raise ArgumentError(f"residuals names {column!r} twice: leave one out")
            bases[place] = _columns(old.field)[source]
            units = _entry(new.field.all_units, place), _entry(old.field.all_units, source)
            if all(units) and units[0] != units[1]:
                raise ArgumentError(
                    f"{what}: they are in {units[0]!r} and {units[1]!r}. Record both in one unit"
                )
            wanted = _entry(self._transforms.get(old.field.name, ()), source)
            if _entry(self._transforms.get(new.field.name, ()), place) not in (None, wanted):
                raise ArgumentError(
                    f"{what} and have a transform of its own: give that to {base!r} alone"
                )
            if wanted:
                self._transforms.setdefault(new.field.name, [None] * count)[place] = wanted

    def _window_length(self, window: Shape) -> int:
        if window < (2,):
            raise ArgumentError(
                "differences are taken between the steps of a window, and this Dataset has no two "
                "steps in a row: compute them on data.windows(2)"
            )
        if self._residuals:
            raise ArgumentError("give residuals or differences, not both")
        return window[0]

    def sample(self, batch: Batch, start: int, stop: int) -> dict[Key, Sample]:
        """Pick from a block that stands for this range of all the rows."""
        if not self._sample_size:
            return {}
        return {SAMPLE: Sample.of(batch[names.INPUTS], start, stop, self._sample_size, self._rows)}

    def described(
        self, batch: Batch, weights: Array | None, path: Path
    ) -> Iterator[tuple[Key, Array, Array | None]]:
        """Yield what is to be described of a block of `path`, with its weights.

        Each step of a window is a row of `batch`. The batch is emptied, to save memory.
        """
        for name in sorted(self._codings, key=lambda name: (name in self._residuals, name)):
            batch[name] = self._encoded(name, batch, path)
        for name in list(batch):
            values = batch.pop(name)
            yield (name, VALUES), values, weights
            if self._steps and is_scaled(self._fields[name]):
                windows = widen(values).reshape(-1, self._steps, *values.shape[1:])
                with np.errstate(all="ignore"):  # the result is counted as NaN or infinite
                    changes = np.diff(windows, axis=1).reshape(-1, *values.shape[1:])
                later = None if weights is None else weights.reshape(-1, self._steps)[:, 1:].ravel()
                yield (name, CHANGES), changes, later

    def _encoded(self, name: str, batch: Batch, path: Path) -> Array:
        coding, values = self._codings[name], widen(batch[name])
        result: Array = coding.encode(values, batch.get(coding.base))
        for start, stop, transform, _ in coding.spans if np.isnan(result).any() else ():
            own = coding.columns(values, start, stop)
            if not transform:
                continue
            with np.errstate(all="ignore"):
                outside = np.isnan(transform.forward(np, own)) & ~np.isnan(own)
            if outside.any():
                index = np.unravel_index(np.where(outside, own, np.inf).argmin(), own.shape)
                column = _columns(self._fields[name])[start + (index[1] if coding.axis else 0)]
                raise DataError(
                    f"{path} has {own[index]:g} in {column!r}, but its transform "
                    f"{transform.name!r} takes only {transform.domain}. Use 'asinh', which takes "
                    "all, or ('log', floor) with a floor above any rounding errors, or leave those "
                    "rows out with select(where=...)"
                )
        return result

    def finish(
        self, summary: Mapping[Key, Any], describe: Callable[[str, Moments], FieldStats]
    ) -> Stats:
        """Make the Stats of a whole pass. `describe` gives a field's plain statistics."""
        found = {
            name: dataclasses.replace(
                describe(name, summary[name, VALUES]),
                transforms=tuple(self._transforms.get(name, ())),
                residuals=tuple(self._residuals.get(name, ())),
            )
            for name in self._fields
        }
        if self._sample_size and summary[SAMPLE].pieces:
            inputs = found[names.INPUTS]
            found[names.INPUTS] = dataclasses.replace(inputs, sample=summary[SAMPLE].rows)
        for name in self._codings:
            found[name] = dataclasses.replace(found[name], resolution=self._resolution(name, found))
        for name, states in found.items() if self._steps else ():
            if states.is_feature:
                # Data without rows has no changes, and then its blank moments serve.
                found[name] = dataclasses.replace(
                    describe(name, summary.get((name, CHANGES), summary[name, VALUES])),
                    transforms=states.transforms,
                    resolution=self._resolution(name, found),
                    states=states,
                )
        return Stats(found)

    def _resolution(self, name: str, found: Mapping[str, FieldStats]) -> Array:
        """The spread that rounding alone would give. A difference inherits that of its terms."""
        own, coding = found[name], self._codings.get(name)
        sizes = np.array(own.mean, ndmin=1)
        for start, stop, transform, first in coding.spans if coding else ():
            assert coding
            part = sizes[start:stop] if coding.axis else sizes
            if first >= 0:
                base = found[coding.base].mean
                part += base[first : first + stop - start] if coding.axis else base
            if transform:
                part[...] = np.vectorize(transform.magnitude, otypes=[float])(np.nan_to_num(part))
        return np.asarray(rounding(own.dtype) * np.abs(sizes)).reshape(own.mean.shape)


def _items(option: str, given: Any, example: str) -> list[tuple[str, Any]]:
    if given is not None and not isinstance(given, Mapping):
        raise ArgumentTypeError(f"{option} must be a dict such as {example}, not {given!r}")
    return list((given or {}).items())


def _columns(field: Field) -> tuple[str, ...]:
    return field.columns or (field.name,)


def _entry(by_column: Any, place: int) -> Any:
    """A column's entry in a list that is empty if no column has one."""
    return by_column[place] if by_column else None

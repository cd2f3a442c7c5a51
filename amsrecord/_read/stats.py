"""Statistics of a Dataset: using, saving and loading them."""

import dataclasses
import os
from collections.abc import Iterator, Mapping
from typing import Any

import h5py
import numpy as np

from amsrecord import _checks
from amsrecord._arrayfile.arrayfile import ArrayFile
from amsrecord._checks import Array, listing
from amsrecord._format import names
from amsrecord._hdf5.editor import edit_once
from amsrecord._hdf5.values import storable
from amsrecord._io.drafts import drafting
from amsrecord.errors import (
    ArgumentError,
    ArgumentTypeError,
    DataError,
    Error,
    ExistingFileError,
    MissingNameError,
)

NOT_FEATURES = (names.PREDICATE, names.WEIGHT, names.MASK)

_GROUP = f"{names.GROUP}/stats"  # a reader passes over a file that has only this
_VERSION = 2  # only where axes are pooled, which version 1 would apply to the wrong ones
_ARRAYS = ("count", "mean", "std", "min", "max", "nan", "inf")


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class FieldStats:
    """Arrays in the shape of one row, less its pooled axes.

    The first five are over the finite values, and NaN where a column has none. `std` divides by
    `count`.
    """

    count: Array
    mean: Array
    std: Array
    min: Array
    max: Array
    nan: Array
    inf: Array
    names: tuple[str, ...]  # of the columns of inputs and outputs
    is_feature: bool  # whether `normalize` changes it
    pooled_axes: int = 0  # a row's last axes, such as a grid, whose points count as samples

    @property
    def nonfinite(self) -> Array:
        return np.asarray(self.nan + self.inf)


class Stats(Mapping[str, FieldStats]):
    """Maps each numeric field to its statistics. `Dataset.stats()` and `Stats.load()` make one."""

    # Users pickle these into checkpoints: this module, both classes and `_fields` keep their names.
    def __setstate__(self, state: dict[str, Any]) -> None:
        Stats.__init__(self, state["_fields"])

    def __init__(self, fields: Mapping[str, FieldStats]):
        self._fields = dict(fields)
        # A constant column is only shifted.
        self._affine = {
            name: (np.nan_to_num(field.mean), np.where(field.std > 0, field.std, 1.0))
            for name, field in fields.items()
            if field.is_feature
        }

    def __getitem__(self, field: str) -> FieldStats:
        if field not in self._fields:
            raise MissingNameError(f"no statistics of {field!r}; there are {listing(self._fields)}")
        return self._fields[field]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        return f"<Stats of {listing(self._fields)}>"

    def normalize(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        """A new batch, with each feature at mean 0 and spread 1. It takes arrays or tensors."""
        return self._apply(batch, inverse=False)

    def denormalize(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        """The inverse of `normalize`, as for `{"outputs": prediction}`."""
        return self._apply(batch, inverse=True)

    def _apply(self, batch: Mapping[str, Any], *, inverse: bool) -> dict[str, Any]:
        if not isinstance(batch, Mapping):
            raise ArgumentTypeError("a batch maps fields to arrays, as in {'outputs': values}")
        result = dict(batch)
        for name, given in batch.items():
            is_tensor = hasattr(given, "is_floating_point")
            values: Any = given if is_tensor else np.asarray(given)
            is_float = values.is_floating_point() if is_tensor else values.dtype.kind == "f"
            if name in NOT_FEATURES or not (is_float or name in self) or not self[name].is_feature:
                continue
            mean, scale = self._affine[name]
            pooled = self[name].pooled_axes
            kept = tuple(values.shape)[: max(0, values.ndim - pooled)]
            if kept[max(0, len(kept) - mean.ndim) :] != mean.shape:
                raise ArgumentError(
                    f"{name!r} has shape {tuple(values.shape)}, but the statistics are of rows "
                    f"of shape {mean.shape + ('any',) * pooled}: compute them on the same columns"
                )
            mean, scale = (array.reshape(array.shape + (1,) * pooled) for array in (mean, scale))
            # In float64, or a large mean would swallow a float32 column's spread.
            if is_tensor:
                wide = values.double()
                mean, scale = wide.new_tensor(mean), wide.new_tensor(scale)
                changed = wide * scale + mean if inverse else (wide - mean) / scale
            else:  # in place, since a row can be large
                first, second = (np.multiply, np.add) if inverse else (np.subtract, np.divide)
                changed = np.asarray(first(values, scale if inverse else mean, dtype=np.float64))
                second(changed, mean if inverse else scale, out=changed)
            if is_float and values.itemsize >= 4:  # a narrower type could overflow
                changed = (
                    changed.to(values.dtype)
                    if is_tensor
                    else changed.astype(values.dtype, copy=False)
                )
            else:
                changed = changed.float() if is_tensor else changed.astype(np.float32)
            result[name] = changed
        return result

    def save(self, path: _checks.PathLike) -> None:
        """Write an HDF5 file. It replaces saved statistics, but no other file."""
        target = _checks.path("path", path)
        exists = os.path.lexists(target)
        if exists and os.path.getsize(target) and not _holds_only_stats(target):
            raise ExistingFileError(
                f"{target} exists and is not saved statistics: choose another path"
            )

        def write(file: h5py.File) -> None:
            pooled = any(field.pooled_axes for field in self._fields.values())
            file.create_group(_GROUP).attrs["version"] = _VERSION if pooled else 1
            for index, (name, field) in enumerate(self._fields.items()):
                group = file.create_group(f"{_GROUP}/{index}")  # a field's name can hold anything
                group.update({key: getattr(field, key) for key in _ARRAYS})
                if field.names:
                    group["names"] = storable(field.names, "the names")
                group.attrs.update(field=storable(name, "a field"), is_feature=field.is_feature)
                if field.pooled_axes:
                    group.attrs["pooled_axes"] = field.pooled_axes

        with drafting(target, replace=exists) as draft:
            edit_once(draft, write)

    @classmethod
    def load(cls, path: _checks.PathLike) -> "Stats":
        with ArrayFile(path) as file:
            if _GROUP not in file:
                raise DataError(f"{path} holds no saved statistics: write some with Stats.save")
            if (version := file.get_attr(_GROUP, "version")) not in (1, _VERSION):
                raise DataError(
                    f"{path} has statistics of version {version}, and this release reads up to "
                    f"version {_VERSION}: upgrade amsrecord"
                )
            fields = {}
            for index in range(len(file.names(_GROUP))):
                group = f"{_GROUP}/{index}"
                shape = file.shape(f"{group}/mean")
                columns = file.read(f"{group}/names") if f"{group}/names" in file else []
                fields[file.get_attr(group, "field")] = FieldStats(
                    **{key: file.read(f"{group}/{key}", shape=shape) for key in _ARRAYS},
                    names=tuple(np.atleast_1d(columns).tolist()),
                    is_feature=file.get_attr(group, "is_feature"),
                    pooled_axes=file.attrs(group).get("pooled_axes", 0),
                )
        return cls(fields)


def _holds_only_stats(path: _checks.PathLike) -> bool:
    try:
        with ArrayFile(path) as file:
            return file.names() == [names.GROUP] and _GROUP in file
    except Error:
        return False

"""Statistics of a Dataset: using, saving and loading them."""

import dataclasses
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import h5py
import numpy as np

from amsrecord._arrayfile.arrayfile import ArrayFile
from amsrecord._base import checks
from amsrecord._base.checks import Array, DType, listing
from amsrecord._foreign.other_formats import OTHER_SUFFIXES
from amsrecord._hdf5.editor import edit_once
from amsrecord._hdf5.values import storable
from amsrecord._io.drafts import drafting
from amsrecord._schema import names
from amsrecord._schema.columns import pick_columns
from amsrecord._schema.fields import Field
from amsrecord._stats import affine
from amsrecord._stats.coding import Coding
from amsrecord._stats.transforms import DEFAULTS, Transform
from amsrecord.errors import (
    ArgumentError,
    ArgumentTypeError,
    DataError,
    Error,
    ExistingFileError,
    MissingNameError,
    warn,
)

NEVER_SCALED = (names.PREDICATE, names.WEIGHT, names.MASK)  # even in other programs' files
_GROUP = f"{names.GROUP}/stats"  # a reader passes over a file that has only this
_VERSION = 3  # the newest; a file gets the lowest version whose readers would apply it correctly
_PIECE_VALUES = 2**14
_PLAIN = Coding((), 0, "")
_FLOAT64 = np.dtype(np.float64)
_ARRAYS = ("count", "mean", "std", "min", "max", "nan", "inf")


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class FieldStats:
    """One field's statistics, as arrays in the shape of a row without its pooled axes.

    They describe what is scaled: the values after transforms, residuals and differences.

    Attributes:
        count: How many values are finite. The next four are of those, or NaN if there are none.
        mean: Their mean.
        std: Their standard deviation, which divides by `count`.
        min: The smallest.
        max: The largest.
        nan: How many values are NaN.
        inf: How many are infinite.
        names: The columns, for inputs and outputs.
        is_feature: Whether `normalize` changes the field.
        pooled_axes: How many last axes of a row, such as a grid's, count as samples.
        dtype: The values' type. A spread within its rounding counts as none.
        units: Those of the columns, or the one of a field without columns. A Loader checks them.
        directions: For each axis, 1 if its coordinates rise, -1 if they fall, and 0 if that is not
            known. A Loader checks them.
        packing: The CF factors that the values lacked, as text; None if saved before 2.0.
        transforms: For each column, its (name, parameter) or None. Empty if no column has one.
        residuals: For each column, the input that it is a difference from, or "". Likewise.
        states: With `differences`, the statistics of the steps themselves.
        resolution: With any of those three, the `std` up to which a column is a constant.
        sample: Some rows of flat inputs, as they were recorded, for a Surrogate's gate.
    """

    count: Array
    mean: Array
    std: Array
    min: Array
    max: Array
    nan: Array
    inf: Array
    names: tuple[str, ...]
    is_feature: bool
    pooled_axes: int = 0
    dtype: DType = _FLOAT64
    units: tuple[str, ...] = ()
    directions: tuple[int, ...] = ()
    packing: str | None = ""
    transforms: tuple[Transform | None, ...] = ()
    residuals: tuple[str, ...] = ()
    states: "FieldStats | None" = None
    resolution: Array | None = None
    sample: Array | None = None

    @property
    def nonfinite(self) -> Array:
        """How many values are NaN or infinite."""
        return np.asarray(self.nan + self.inf)

    @property
    def shift(self) -> Array:
        """What `normalize` subtracts in `(values - shift) / scale`. It broadcasts against rows."""
        return self._for_rows(np.where(self.is_feature, np.nan_to_num(self.mean), 0.0))

    @property
    def scale(self) -> Array:
        """What `normalize` divides by: `std`, or 1 for a constant column, which is only shifted."""
        return self._for_rows(np.where(self.is_feature & varies(self), self.std, 1.0))

    def _for_rows(self, values: Array) -> Array:
        return values.reshape(values.shape + (1,) * self.pooled_axes)


def rounding(dtype: DType) -> float:
    """The spread, as a share of the mean, up to which a column is a constant.

    A float64 has usually been through much arithmetic. A float32 has mostly been rounded once.
    """
    return 2.0**-22 if dtype == np.float32 else 2.0**-40 if dtype.kind == "f" else 0.0


def resolution_of(field: FieldStats) -> Array:
    """The spread up to which each column is a constant."""
    if field.resolution is None:
        return np.asarray(rounding(field.dtype) * np.abs(field.mean))
    return field.resolution


def varies(field: FieldStats) -> Array:
    return np.asarray(field.std > resolution_of(field))


def is_scaled(field: Field) -> bool:
    return field.takes_dtype and field.is_feature and field.name not in NEVER_SCALED


def coding_of(stats: Mapping[str, FieldStats], name: str) -> Coding:
    field = stats[name]
    axis = -(field.mean.ndim + field.pooled_axes) if field.names else 0
    inputs = stats[names.INPUTS].names if names.INPUTS in stats else ()
    return Coding.of(field.transforms, field.residuals, axis, inputs)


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
        target = checks.path("path", path)
        exists = os.path.lexists(target)
        if exists and os.path.getsize(target) and not _holds_only_stats(target):
            raise ExistingFileError(
                f"{target} exists and is not saved statistics: choose another path"
            )
        if target.suffix[1:].lower() in OTHER_SUFFIXES:
            warn(f"{target} will be an HDF5 file, whatever its suffix says: better name it *.h5")

        def write(file: h5py.File) -> None:
            pooled = any(field.pooled_axes for field in self._fields.values())
            coded = any(field.resolution is not None for field in self._fields.values())
            file.create_group(_GROUP).attrs["version"] = 3 if coded else 2 if pooled else 1
            for index, (name, field) in enumerate(self._fields.items()):
                group = file.create_group(f"{_GROUP}/{index}")  # a field's name can hold anything
                group.attrs["field"] = storable(name, "a field")
                _write_field(group, field)

        with drafting(target, replace=exists) as draft:
            edit_once(draft, write)

    @classmethod
    def load(cls, path: checks.PathLike) -> "Stats":
        """Read what `save` wrote."""
        with ArrayFile(path) as file:
            if _GROUP not in file:
                raise DataError(f"{path} holds no saved statistics: write some with Stats.save")
            if (version := file.get_attr(_GROUP, "version")) not in range(1, _VERSION + 1):
                raise DataError(
                    f"{path} has statistics of version {version}, and this release reads up to "
                    f"version {_VERSION}: upgrade amsrecord"
                )
            groups = [f"{_GROUP}/{index}" for index in range(len(file.names(_GROUP)))]
            fields = {file.get_attr(group, "field"): _read_field(file, group) for group in groups}
        return cls(fields)


def _write_field(group: h5py.Group, field: FieldStats) -> None:
    group.update({key: getattr(field, key) for key in _ARRAYS})
    for key in ("names", "units", "residuals"):
        if texts := getattr(field, key):
            group[key] = storable(texts, f"the {key}")
    if any(field.directions):
        group["directions"] = field.directions
    group.attrs.update(is_feature=field.is_feature, dtype=field.dtype.name)
    if field.packing is not None:
        group.attrs["packing"] = storable(field.packing, "the packing")
    if field.pooled_axes:
        group.attrs["pooled_axes"] = field.pooled_axes
    if field.transforms:
        kinds, parameters = zip(*(own or ("", 0.0) for own in field.transforms))
        group.update(transforms=storable(kinds, "the transforms"), parameters=parameters)
    for key in ("resolution", "sample"):
        if getattr(field, key) is not None:
            group[key] = getattr(field, key)
    if field.states:
        _write_field(group.create_group("states"), field.states)


def _read_field(file: ArrayFile, group: str) -> FieldStats:
    def items(key: str) -> tuple[Any, ...]:
        path = f"{group}/{key}"
        return tuple(np.atleast_1d(file.read(path)).tolist()) if path in file else ()

    def array(key: str) -> Array | None:
        path = f"{group}/{key}"
        return file.read(path, shape=file.shape(path)) if path in file else None

    shape, attrs, kinds = file.shape(f"{group}/mean"), file.attrs(group), items("transforms")
    if unknown := set(kinds) - {"", *DEFAULTS}:
        raise DataError(
            f"the saved statistics have the transform {listing(unknown)}: upgrade amsrecord"
        )
    return FieldStats(
        **{key: file.read(f"{group}/{key}", shape=shape) for key in _ARRAYS},
        names=items("names"),
        units=items("units"),
        directions=items("directions"),
        is_feature=file.get_attr(group, "is_feature"),
        packing=attrs.get("packing"),
        pooled_axes=attrs.get("pooled_axes", 0),
        dtype=checks.dtype(attrs.get("dtype", _FLOAT64)),
        transforms=tuple(
            Transform(kind, parameter) if kind else None
            for kind, parameter in zip(kinds, items("parameters"))
        ),
        residuals=items("residuals"),
        states=_read_field(file, f"{group}/states") if f"{group}/states" in file else None,
        resolution=array("resolution"),
        sample=array("sample"),
    )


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
        **{key: getattr(stats, key)[places] for key in _ARRAYS},
    )


def check_applies(stats: FieldStats, field: Field) -> None:
    """Raise if statistics are of other columns, units or axes than a field's."""
    if stats.names != field.columns:
        advice = "compute them on the same columns, as with data.stats()"
        if field.columns and set(field.columns) <= set(stats.names):
            advice += ", or use stats.select(data.input_names + data.output_names)"
        raise ArgumentError(
            f"the statistics are of the columns {listing(stats.names)}, but the "
            f"data has {listing(field.columns)}: {advice}"
        )
    advice = "compute them on data of the same kind, with data.stats()"
    for column, known, unit in zip(field.columns or [field.name], stats.units, field.all_units):
        if known and unit and known != unit:
            raise ArgumentError(
                f"the statistics have {column!r} in {known!r}, but the data in {unit!r}: {advice}"
            )
    if _is_of_other_numbers(stats, field):
        raise ArgumentError(
            f"the statistics of {field.name!r} and the data are not decoded alike (before version "
            f"2.0, scale_factor and missing values were never applied): {advice}"
        )
    if any(known * own < 0 for known, own in zip(stats.directions, field.meaning.directions)):
        raise ArgumentError(
            f"the coordinates of {field.name!r} run in the opposite order to those of the "
            f"statistics: {advice}"
        )


def _field_of(name: str, field: FieldStats) -> Field:
    """Rebuild a `Field` from statistics. A last column such as "stress[2][2]" gives a shape."""
    matches = filter(None, (re.fullmatch(r"(.+?)((?:\[[0-9]+\])+)", own) for own in field.names))
    shapes = {m[1]: tuple(int(i) + 1 for i in re.findall("[0-9]+", m[2])) for m in matches}
    return Field(name, field.dtype, field.mean.shape, field.names, units=field.units).with_shapes(
        shapes
    )


def _holds_only_stats(path: checks.PathLike) -> bool:
    try:
        with ArrayFile(path) as file:
            return file.names() == [names.GROUP] and _GROUP in file
    except Error:
        return False


def _is_of_other_numbers(stats: FieldStats, field: Field) -> bool:
    """Whether one is of a file's stored numbers, and the other of what they stand for."""
    meaning = field.meaning
    stats = stats.states or stats
    if meaning.is_unpacked:
        return stats.packing != ""
    if stats.packing not in (None, meaning.packing):
        return True
    became_float = stats.packing is None and stats.dtype.kind != "f" and field.dtype.kind == "f"
    return bool(
        meaning.marks and (became_float or np.isin([stats.min, stats.max], meaning.marks).any())
    )

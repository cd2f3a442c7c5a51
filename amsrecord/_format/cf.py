"""The CF conventions, by which netCDF files scale their values and mark the missing ones."""

from collections.abc import Mapping
from typing import NamedTuple

import h5py
import numpy as np

from amsrecord._checks import Array, DType, listing
from amsrecord._hdf5 import values
from amsrecord.errors import DataError, tolerating

NETCDF_FILL = 1.875 * 2.0**122  # for floats of either width, where a variable names none
_NETCDF_FILLS = {
    **{"f4": NETCDF_FILL, "f8": NETCDF_FILL},
    **{"i2": 1 - 2**15, "i4": 1 - 2**31, "u2": 2**16 - 1, "u4": 2**32 - 1},
}
_NEUTRAL = {"scale_factor": 1, "add_offset": 0}
_MISSING = ("_FillValue", "missing_value")
_VALID = {"valid_range": 2, "valid_min": 1, "valid_max": 1}  # how many numbers each has
_BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable"


class Encoding(NamedTuple):
    """A dataset's attributes that change what its values mean. None is one that is no number."""

    attributes: dict[str, Array | None]
    is_unsigned: bool
    default_fill: float | None  # netCDF's, which no attribute announces

    def decoded_type(self, stored: DType, what: str) -> DType:
        factors = [self.attributes[key] for key in _NEUTRAL if key in self.attributes]
        sizes = dict.fromkeys(_NEUTRAL, 1) | _VALID
        if any(o is None or o.size != sizes.get(k, o.size) for k, o in self.attributes.items()):
            raise DataError(
                f"{what} has {listing(self.attributes)}, which are not the numbers that CF wants: "
                "open it without decode_cf, and apply them yourself"
            )
        return np.result_type(np.float32, stored, *(np.asarray(own).dtype for own in factors))

    def decode(self, stored: Array) -> Array:
        dtype, given = self.decoded_type(stored.dtype, ""), self.attributes
        unsigned = self.is_unsigned and stored.dtype.kind == "i"
        found = (stored.view(f"u{stored.itemsize}") if unsigned else stored).astype(dtype)
        for key in given.keys() & _MISSING:
            with np.errstate(all="ignore"):  # a float32 variable often has a float64 mark
                marks = np.asarray(given[key], stored.dtype if stored.dtype.kind == "f" else None)
            found[np.isin(stored, marks)] = np.nan
        if self.default_fill is not None:
            found[stored == self.default_fill] = np.nan
        for key in given.keys() & _VALID:
            limits = np.asarray(given[key], dtype).ravel()
            found[(found < limits[0]) & (key != "valid_max")] = np.nan
            found[(found > limits[-1]) & (key != "valid_min")] = np.nan
        if "scale_factor" in given:
            found *= np.asarray(given["scale_factor"], dtype).reshape(())
        if "add_offset" in given:
            found += np.asarray(given["add_offset"], dtype).reshape(())
        return found


def encoding_of(dataset: h5py.Dataset) -> Encoding | None:
    found: dict[str, Array | None] = {}
    for key in (key for key in (*_NEUTRAL, *_MISSING, *_VALID) if key in dataset.attrs):
        value = np.asarray("")
        with tolerating(DataError):
            value = values.to_plain(
                dataset.attrs[key],
                values.plain_type(dataset.attrs.get_id(key).get_type(), key),
                key,
            )
        if value.dtype.kind not in "iuf":
            found[key] = None
        elif not np.all(value == _NEUTRAL[key] if key in _NEUTRAL else value != value):
            found[key] = value
    is_unsigned = _text(dataset, "_Unsigned").lower() == "true"
    # Integers become floats only where an attribute asks for it.
    fill = _NETCDF_FILLS.get(dataset.dtype.str[1:]) if found or dataset.dtype.kind == "f" else None
    if "_FillValue" in dataset.attrs or not has_own_fill(dataset) or dataset.fillvalue != fill:
        fill = None
    return Encoding(found, is_unsigned, fill) if found or fill else None


def has_own_fill(dataset: h5py.Dataset) -> bool:
    return bool(
        dataset.id.get_create_plist().fill_value_defined() == h5py.h5d.FILL_VALUE_USER_DEFINED
    )


class Meaning(NamedTuple):
    """What files that are read as one must agree on. Empty where a dataset does not say."""

    units: str
    dimensions: tuple[str, ...]


def meaning_of(dataset: h5py.Dataset) -> Meaning:
    dimensions: tuple[str, ...] = (dataset.name,) * (_text(dataset, "CLASS") == "DIMENSION_SCALE")
    if "DIMENSION_LIST" in dataset.attrs:
        with tolerating(OSError, KeyError, TypeError, ValueError):  # only warnings depend on it
            links = dataset.attrs["DIMENSION_LIST"]
            dimensions = tuple(dataset.file[own[0]].name if len(own) else "" for own in links)
    names = tuple((name or "").rpartition("/")[2] for name in dimensions)
    return Meaning(_text(dataset, "units"), names)


def describe(encodings: Mapping[str, Encoding]) -> str | None:
    named = [name for name, own in encodings.items() if own.attributes]
    keys = dict.fromkeys(key for name in named for key in encodings[name].attributes)
    text = f"the values of {listing(named, 4)} are read as stored, without their {listing(keys)}"
    return text if named else None


def describe_fills(name: str) -> str:
    return f"{name!r} holds {NETCDF_FILL:.3g}, netCDF's mark of a missing value"


ADVICE = (
    "To apply them as the CF conventions do, as stored * scale_factor + add_offset with NaN for a "
    "fill value, pass decode_cf=True (--decode-cf). Some programs divide by scale_factor instead"
)


def is_stand_in(dataset: h5py.Dataset) -> bool:
    """For a netCDF dimension without coordinates; or MATLAB's empty array, which is a shape."""
    return _text(dataset, "NAME").startswith(_BARE_DIMENSION) or "MATLAB_empty" in dataset.attrs


def _text(dataset: h5py.Dataset, key: str) -> str:
    with tolerating(DataError):
        return str(values.read_attribute(dataset.id, key, key)) if key in dataset.attrs else ""
    return ""

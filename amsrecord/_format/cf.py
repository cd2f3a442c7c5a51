"""The CF conventions, by which netCDF files scale their values and mark the missing ones."""

from collections.abc import Mapping
from typing import NamedTuple

import h5py
import numpy as np

from amsrecord._checks import Array, DType, listing
from amsrecord._hdf5 import values
from amsrecord.errors import DataError, tolerating

_NEUTRAL = {"scale_factor": 1, "add_offset": 0}
_MISSING = ("_FillValue", "missing_value")
_BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable"


class Encoding(NamedTuple):
    """A dataset's attributes that change what its values mean. None is one that is no number."""

    attributes: dict[str, Array | None]
    is_unsigned: bool

    def decoded_type(self, stored: DType, what: str) -> DType:
        factors = [self.attributes[key] for key in _NEUTRAL if key in self.attributes]
        if any(own is None for own in self.attributes.values()) or any(
            np.asarray(factor).size != 1 for factor in factors
        ):
            raise DataError(
                f"{what} has {listing(self.attributes)}, which are not single numbers: "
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
        if "scale_factor" in given:
            found *= np.asarray(given["scale_factor"], dtype).reshape(())
        if "add_offset" in given:
            found += np.asarray(given["add_offset"], dtype).reshape(())
        return found


def encoding_of(dataset: h5py.Dataset) -> Encoding | None:
    found: dict[str, Array | None] = {}
    for key in (key for key in (*_NEUTRAL, *_MISSING) if key in dataset.attrs):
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
    return Encoding(found, is_unsigned) if found else None


def describe(encodings: Mapping[str, Encoding]) -> str:
    keys = dict.fromkeys(key for own in encodings.values() for key in own.attributes)
    return (
        f"the values of {listing(encodings, 4)} are read as stored, without their {listing(keys)}"
    )


ADVICE = (
    "To apply them as the CF conventions do, as stored * scale_factor + add_offset with NaN for a "
    "fill value, pass decode_cf=True (--decode-cf). Some programs divide by scale_factor instead"
)


def is_bare_dimension(dataset: h5py.Dataset) -> bool:
    """netCDF-4 stores a dimension without coordinates as a dataset that was never written."""
    return _text(dataset, "NAME").startswith(_BARE_DIMENSION)


def _text(dataset: h5py.Dataset, key: str) -> str:
    with tolerating(DataError):
        return str(values.read_attribute(dataset.id, key, key)) if key in dataset.attrs else ""
    return ""

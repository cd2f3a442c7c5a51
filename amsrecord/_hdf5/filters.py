"""Compression filters that HDF5 may lack."""

import contextlib
import importlib

import h5py

from amsrecord.errors import DataError

_REGISTERED = {
    4: "szip",
    305: "lzo",
    307: "bzip2",
    32001: "blosc",
    32004: "lz4",
    32008: "bitshuffle",
    32013: "zfp",
    32015: "zstd",
    32026: "blosc2",
}


def require_filters(dataset: h5py.Dataset, what: str) -> None:
    """Load `hdf5plugin` if the dataset needs it, or name the filter that is missing."""
    plist = dataset.id.get_create_plist()
    for index in range(plist.get_nfilters()):
        code, _, _, stored_name = plist.get_filter(index)
        if not _available(code):
            with contextlib.suppress(ImportError):
                importlib.import_module("hdf5plugin")
        if not _available(code):
            name = _REGISTERED.get(code) or stored_name.decode("utf-8", "replace")
            raise DataError(
                f"{what} needs the HDF5 filter {name!r} (number {code}), which is not available. "
                "hdf5plugin, the 'filters' extra, brings most filters; for others, set "
                "HDF5_PLUGIN_PATH or rewrite the file with the program that made it"
            )


def _available(code: int) -> bool:
    try:
        return bool(h5py.h5z.filter_avail(code))
    except (RuntimeError, OSError):  # some versions fail when there is no plugin directory
        return False

"""The seal: checksums of all that says how to read a file's values, in a root attribute.

It holds uint32: a CRC of the description and of the rest; how many datasets of inputs and of
outputs have checksums; and for each of a Recorder's `attrs`, a CRC of its key and one of its value.
"""

import functools
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import h5py
import numpy as np

from amsrecord._base.checks import Array, DType
from amsrecord._hdf5 import access, values
from amsrecord._hdf5.codec import crc32
from amsrecord._schema import names
from amsrecord._schema.fields import Field, Shape
from amsrecord._schema.layouts import AMS_LAYOUTS
from amsrecord._schema.schema import StoredArray

ADVICE = (
    "Restore it. If it was changed on purpose, open it with verify=False (--no-verify), and "
    "`amsrecord convert` it"
)


def as_bytes(value: Any) -> bytes:
    """An attribute's value as it is checksummed: texts end in a zero, and numbers take 8 bytes."""
    array = np.asarray(value)
    if array.dtype.kind in "OU":
        texts = array.ravel().tolist()
        return b"".join([text.encode("utf-8", "surrogateescape") + b"\0" for text in texts])
    return array.astype("<f8" if array.dtype.kind == "f" else "<i8").tobytes()


def attribute_checksum(value: Any) -> int:
    """The CRC of an attribute's key or value."""
    return crc32(as_bytes(value))


def sealed_datasets(members: Collection[str], seal: Array | None) -> list[str]:
    """The columns that have checksums. Without a seal, all do; AMS can add others later."""
    found = next(filter(None, (layout.find(members) for layout in AMS_LAYOUTS)), {})
    counts = [None, None] if seal is None else seal[1:3].tolist()
    sides = (found.get(side, ())[:count] for side, count in zip(names.SIDES, counts))
    return [path for side in sides for path in side] + [names.PREDICATE] * (
        names.PREDICATE in members
    )


def describe(
    datasets: Iterable[Field], domain: str | None, keys: Iterable[str], read: Callable[[str], Any]
) -> bytes:
    """The bytes that the seal's first CRC starts with. `read` gives the root attribute of a key."""
    own = sorted(key for key in keys if not names.is_users(key) and key != names.SEAL)
    texts = _describe_datasets(tuple([field[:3] for field in datasets]), domain)
    return texts + b"".join([key.encode() + b"\0" + as_bytes(read(key)) for key in own])


@functools.lru_cache(4)  # the files of a job have the same
def _describe_datasets(datasets: tuple[tuple[str, DType, Shape], ...], domain: str | None) -> bytes:
    lines = (" ".join([name, dtype.str[1:], *map(str, shape)]) for name, dtype, shape in datasets)
    return as_bytes(np.array([domain or "", *sorted(lines)], object))


def holds(seal: Array, description: bytes) -> bool:
    return bool(seal[0] == crc32(seal[1:], crc32(description)))


def changed_attributes(seal: Array, attrs: Mapping[str, Any]) -> list[str | None]:
    """The keys of the sealed ones that have another value now, and None for each that is gone."""
    keys = {attribute_checksum(key): key for key in attrs}
    pairs = ((keys.get(key), value) for key, value in seal[3:].reshape(-1, 2).tolist())
    return [
        key
        for key, crc in pairs
        if key is None or attrs[key] is None or attribute_checksum(attrs[key]) != crc
    ]


def write_seal(
    root: h5py.Group,
    domain: str | None,
    new_keys: Iterable[str] = (),
    known: Mapping[str, StoredArray] | None = None,
) -> None:
    """Seal a root that has a checksum log, once all its datasets and attributes are in place.

    The datasets that are `known` need not be opened.
    """
    if names.CHECKSUMS not in root:
        return

    def read(key: str) -> Any:
        if key in keys:
            return values.read_attribute(root.id, key, key)
        return values.read_dataset(root[names.large_attr(key)], key)

    def field_of(path: str) -> Field:
        if known and path in known:
            return known[path].field
        dataset = h5py.h5d.open(root.id, path.encode())
        return Field(path, values.plain_type(dataset.get_type(), path), dataset.shape[1:])

    root.attrs.modify(names.VERSION, np.int32(names.FORMAT_VERSION))
    keys = list(root.attrs)
    old = read(names.SEAL) if names.SEAL in keys else None
    columns = sealed_datasets(access.members(root), old)
    paths = [*columns, *filter(root.__contains__, names.COMPANIONS)]
    paths += [f"{names.EXTRAS}/{name}" for name in root.get(names.EXTRAS, ())]
    counts = [sum(path.startswith(side[:-1]) for path in columns) for side in names.SIDES]
    pairs = {} if old is None else dict(old[3:].reshape(-1, 2).tolist())
    for key in filter(names.is_users, new_keys):
        pairs[attribute_checksum(key)] = attribute_checksum(read(key))
    seal = np.array([0, *counts, *(number for pair in pairs.items() for number in pair)], "<u4")
    seal[0] = crc32(seal[1:], crc32(describe(map(field_of, paths), domain, keys, read)))
    root.attrs[names.SEAL] = seal

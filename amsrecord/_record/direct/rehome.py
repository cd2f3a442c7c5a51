"""Giving a file new metadata in one atomic step.

A new root group, a new block of headers and new chunk trees are built past the end of the file,
pointing at the rows where they are. One write to the superblock then switches over. This is how
a file gets its columns, how one that AMS wrote becomes safe to append to, and how a step index
is added: until that write, no byte that a reader looks at has changed.
"""

import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

import h5py

from amsrecord._checks import Array
from amsrecord._format import names
from amsrecord._format.schema import ArraySpec, Labels, create_array, write_labels
from amsrecord._hdf5 import access
from amsrecord._hdf5.editor import open_overlay
from amsrecord._hdf5.overlay import Overlay
from amsrecord._hdf5.rawfile import PAGE, RawFile
from amsrecord._hdf5.structures import U64, UNDEFINED, Unsupported, read_header, read_superblock
from amsrecord._record.direct import headers
from amsrecord._record.direct.tree import Plan, Tree

_ROOT = "/"


class Contents(NamedTuple):
    spec: ArraySpec
    length: int = 0
    chunks: Array | None = None


def read_attributes(file: h5py.File, arrays: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes of every object that gets a new header."""
    owners = [name for name in (_ROOT, names.GROUP, *arrays) if name in file]
    return {name: access.stored_attributes(file[name]) for name in owners}


def check_attributes(found: Mapping[str, Any]) -> None:
    for attributes in found.values():
        for key, (_, dtype) in attributes.items():
            if dtype.hasobject and h5py.check_string_dtype(dtype) is None:
                raise Unsupported(f"the attribute {key!r} may refer to other objects")


def rehome(raw: RawFile, labels: Labels, arrays: Mapping[str, Contents], sync: bool) -> None:
    """`arrays` come in the order in which they are to be linked."""
    superblock = read_superblock(raw)
    order = headers.block_order(arrays)
    start = headers.block_start(superblock.eof, order)
    # Read in a handle of their own: HDF5 would put new text into an old heap that it had loaded.
    with access.open_to_read(raw) as file:
        attributes = read_attributes(file, arrays)
    check_attributes(attributes)

    scratch = Overlay(raw, superblock.eof)
    scratch.put(superblock.eof_at, U64.pack(start))  # so that HDF5 allocates from there
    scratch.truncate(start)
    room = headers.HEADER_BYTES * len(order) + PAGE
    with open_overlay(scratch, meta_block_size=room) as file:
        datasets = {name: create_array(file, arrays[name].spec) for name in order}
        keeper = file.create_group(None)  # gives the new root the one link that it must have
        root = keeper.create_group("root", track_order=True)
        _populate(root, file, {name: datasets[name] for name in arrays}, attributes, labels)
        addresses = {name: h5py.h5o.get_info(datasets[name].id).addr for name in order}
        root_address = h5py.h5o.get_info(root.id).addr
        file.flush()
        # All that HDF5 changed in the old part is link counts, which must stay as they were.
        result = Overlay(raw, superblock.eof)
        result.put(start, scratch.read(start, read_superblock(scratch).eof - start))

    plan = Plan(result.size)
    made = {name: read_header(result, address) for name, address in addresses.items()}
    if not headers.is_block(made):
        raise Unsupported("this version of HDF5 lays out dataset headers in an unknown way")
    for name, header in made.items():
        _, length, chunks = arrays[name]
        tree = Tree(header, superblock.fanout, [])
        tree.grow([] if chunks is None else chunks.tolist(), plan)
        plan.hidden += [(header.root_at, U64.pack(tree.root)), (header.extent_at, U64.pack(length))]
    for address, data in plan.hidden:
        result.put(address, data)
    # The end of the file, no driver block, and the root's entry with nothing cached in it.
    switch = struct.pack("<4Q24x", plan.used, UNDEFINED, 0, root_address)
    result.put(superblock.eof_at, switch)
    _verify(result, arrays)

    raw.write(start, result.read(start, plan.used - start))
    if sync:
        raw.sync()
    raw.write(superblock.eof_at, switch)
    if sync:
        raw.sync()


def _populate(
    root: h5py.Group,
    old: h5py.File,
    datasets: Mapping[str, h5py.Dataset],
    attributes: Mapping[str, Any],
    labels: Labels,
) -> None:
    def carry_links(source: h5py.Group, target: h5py.Group, prefix: str) -> None:
        for name, address in access.members(source).items():
            if prefix + name not in (*datasets, names.GROUP):
                target[name] = source.get(name, getlink=address is None)

    carry_links(old["/"], root, "")
    access.restore_attributes(root, attributes[_ROOT])
    write_labels(root, labels)
    for name, dataset in datasets.items():
        root[name] = dataset
        access.restore_attributes(dataset, attributes.get(name, {}))
    if names.GROUP in attributes:
        group = root.require_group(names.GROUP)
        carry_links(old[names.GROUP], group, f"{names.GROUP}/")
        access.restore_attributes(group, attributes[names.GROUP])


def _verify(result: Overlay, arrays: Mapping[str, Contents]) -> None:
    """Have HDF5 read the outcome before the file is touched."""
    with h5py.File(result, "r") as file:
        access.stored_attributes(file["/"])
        for name, contents in arrays.items():
            if h5py.h5d.open(file.id, name.encode()).shape[0] != contents.length:
                raise Unsupported(f"{name!r} did not survive a trial of the new metadata")

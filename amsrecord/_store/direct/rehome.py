"""Giving a file new metadata in one atomic step.

A new root group, a new block of headers and new chunk trees are built past the end of the file,
pointing at the rows where they are. One write to the superblock then switches over. This is how
a file gets its columns, how one that AMS wrote becomes safe to append to, and how a step index
is added: until that write, no byte that a reader looks at has changed.
"""

import struct
from collections.abc import Mapping
from typing import NamedTuple

import h5py

from amsrecord._checks import Array
from amsrecord._format import names
from amsrecord._format.fields import Field
from amsrecord._format.schema import STEP_ARRAYS, StoredArray, create_array
from amsrecord._hdf5 import access
from amsrecord._hdf5.editor import open_overlay
from amsrecord._hdf5.overlay import Overlay
from amsrecord._hdf5.structures import (
    U64,
    UNDEFINED,
    Header,
    Unsupported,
    read_header,
    read_superblock,
)
from amsrecord._io.locks import WriterFile
from amsrecord._io.rawfile import PAGE
from amsrecord._store import metadata
from amsrecord._store.direct import headers
from amsrecord._store.direct.tree import Plan, Tree
from amsrecord._store.engine import Additions


class Kept(NamedTuple):
    """An array that the file has already."""

    header: Header
    fill: Array | None
    length: int
    chunks: Array


def rehome(raw: WriterFile, kept: Mapping[str, Kept], additions: Additions) -> None:
    arrays = {
        name: StoredArray(Field(name, header.dtype, header.shape[1:]), header.chunk_rows)
        for name, (header, *_) in kept.items()
    } | dict(additions.arrays)
    superblock = read_superblock(raw)
    order: list[str | None] = [*headers.block_order(arrays)]
    start = headers.block_start(superblock.eof, order[0])
    while True:
        result, made, root_address = _build(raw, start, order, arrays, kept, additions)
        # An integer's header has its root address elsewhere than a float's. A spacer moves it.
        crooked = next((name for name in order if name and headers.straddles(made[name])), None)
        if crooked is None or order[order.index(crooked) - 1] is None:
            break
        order.insert(order.index(crooked), None)
    if not headers.is_block(made):
        raise Unsupported("this version of HDF5 lays out dataset headers in an unknown way")
    plan = Plan(result.size)
    for name, (_, _, length, chunks) in kept.items():
        header, tree = made[name], Tree(made[name], superblock.fanout, [])
        tree.grow(chunks.tolist(), plan)
        plan.hidden += [(header.root_at, U64.pack(tree.root)), (header.extent_at, U64.pack(length))]
    for address, data in plan.hidden:
        result.put(address, data)
    # The end of the file, no driver block, and the root's entry with nothing cached in it.
    switch = struct.pack("<4Q24x", plan.used, UNDEFINED, 0, root_address)
    result.put(superblock.eof_at, switch)
    with h5py.File(result, "r") as trial:  # HDF5 reads the outcome before the file is touched
        metadata.check_movable(trial, ())
        for name in arrays:
            length = kept[name].length if name in kept else 0
            if h5py.h5d.open(trial.id, name.encode()).shape[0] != length:
                raise Unsupported(f"{name!r} did not survive a trial of the new metadata")

    raw.write(start, result.read(start, plan.used - start))
    raw.barrier()
    raw.write(superblock.eof_at, switch)


def _build(
    raw: WriterFile,
    start: int,
    order: list[str | None],
    arrays: Mapping[str, StoredArray],
    kept: Mapping[str, Kept],
    additions: Additions,
) -> tuple[Overlay, dict[str, Header], int]:
    """The file with new, empty headers in `order` and a new root; those; and the root's address."""
    superblock = read_superblock(raw)
    scratch = Overlay(raw, superblock.eof)
    scratch.put(superblock.eof_at, U64.pack(start))  # so that HDF5 allocates from there
    scratch.truncate(start)
    room = headers.HEADER_BYTES * len(order) + PAGE
    # `old` is a handle of its own: HDF5 would put new text into an old heap that it had loaded.
    with access.open_to_read(raw) as old, open_overlay(scratch, meta_block_size=room) as file:
        metadata.check_movable(old, kept)
        created = [
            create_array(file, arrays[name], kept[name].fill if name in kept else None)
            if name
            else create_array(file, STEP_ARRAYS[names.ROLLBACKS])
            for name in order
        ]
        datasets = dict(zip(order, created))
        keeper = file.create_group(None)  # gives the new root the one link that it must have
        root = keeper.create_group("root", track_order=True)
        metadata.copy_metadata(old, root, {name: datasets[name] for name in arrays}, additions)
        addresses = {name: h5py.h5o.get_info(datasets[name].id).addr for name in arrays}
        root_address = h5py.h5o.get_info(root.id).addr
        file.flush()
        # All that HDF5 changed in the old part is link counts, which must stay as they were.
        result = Overlay(raw, superblock.eof)
        result.put(start, scratch.read(start, read_superblock(scratch).eof - start))
    return result, {name: read_header(result, at) for name, at in addresses.items()}, root_address

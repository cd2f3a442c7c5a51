"""A new file, made in memory in one pass and written in one call."""

import functools
from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar

import h5py
import numpy as np

from amsrecord._base.checks import Array
from amsrecord._files.attributes import write_attributes
from amsrecord._files.info import FileInfo
from amsrecord._files.seal import write_seal
from amsrecord._hdf5.chunktree import entry_type
from amsrecord._hdf5.editor import open_overlay
from amsrecord._hdf5.overlay import Overlay
from amsrecord._hdf5.structures import U64, Header, Unsupported, read_headers, read_superblock
from amsrecord._io.rawfile import PAGE, RawFile
from amsrecord._schema import names
from amsrecord._schema.checksums import Log, Mark, Tip
from amsrecord._schema.schema import STEP_ARRAYS, StoredArray, create_array
from amsrecord._store.direct import headers
from amsrecord._store.direct.verify import CheckedArray, CheckedFile
from amsrecord._store.engine import Additions

T = TypeVar("T")
Order = list[str | None]  # None stands for a spacer


def create(
    raw: RawFile, additions: Additions, prepare: Callable[[h5py.File], object] = bool
) -> tuple[FileInfo, CheckedFile]:
    """Write a new HDF5 file into an empty one. Returns what reading and checking it would find.

    `prepare` can give the root more attributes first. `Unsupported` comes before any write.
    """
    arrays = additions.arrays

    def build(start: int, order: Order) -> tuple[Overlay, dict[str, int], str | None]:
        image = Overlay(None, 0)
        image.put(0, _empty_file())
        with allocating_from(image, start, order, arrays) as file:
            datasets = create_headers(file, order, arrays, {})
            prepare(file)
            identity = write_attributes(file["/"], additions.schema, additions.attrs)
            parents = h5py.h5p.create(h5py.h5p.LINK_CREATE)
            parents.set_create_intermediate_group(True)
            for name in arrays:
                parents.set_char_encoding(not name.isascii())
                h5py.h5o.link(datasets[name], file.id, name.encode(), parents)
            write_seal(file["/"], additions.schema.domain_name, additions.attrs, arrays)
            return image, addresses_of(datasets), identity

    image, made, identity = lay_out(arrays, len(_empty_file()), build)
    superblock = read_superblock(image)
    raw.write(0, image.read(0, superblock.eof))
    stored = {name: array._replace(address=made[name].address) for name, array in arrays.items()}
    missing: dict[str, list[tuple[int, int]]] = {e.name: [] for e in additions.schema.extras}
    log = Log.of(arrays, identity or "") if names.CHECKSUMS in arrays else None
    found = FileInfo(
        raw.path,
        schema=additions.schema,
        arrays=stored,
        file_id=identity,
        missing=missing,
        root=superblock.root,
        log=log,
        tip=log and Tip(Mark(), log.seed),
    )
    none = np.empty(0, entry_type(1))
    checked = {name: CheckedArray(made[name], [], none, None) for name in arrays}
    return found, CheckedFile(superblock, checked, superblock.eof, writable=True, is_new=True)


@functools.cache
def _empty_file() -> bytes:
    image = Overlay(None, 0)
    open_overlay(image).close()
    return image.read(0, image.size)


def lay_out(
    arrays: Mapping[str, StoredArray],
    after: int,
    build: Callable[[int, Order], tuple[Overlay, dict[str, int], T]],
) -> tuple[Overlay, dict[str, Header], T]:
    """Call `build` to make the header block, adding spacers until no field straddles a sector."""
    order: Order = [*headers.block_order(arrays)]
    start = headers.block_start(after, arrays)
    while True:
        image, addresses, result = build(start, order)
        made = _read_headers(image, addresses)
        # An integer's header has its root address elsewhere than a float's. A spacer moves it.
        straddling = next((name for name in order if name and headers.straddles(made[name])), None)
        if straddling is None or order[order.index(straddling) - 1] is None:
            break
        order.insert(order.index(straddling), None)
    if not headers.is_block(made):
        raise Unsupported("this version of HDF5 lays out dataset headers in an unknown way")
    return image, made, result


def _read_headers(image: Overlay, addresses: Mapping[str, int]) -> dict[str, Header]:
    made = {}
    for name, header in zip(addresses, read_headers(image, list(addresses.values()))):
        if isinstance(header, Unsupported):
            raise header
        made[name] = header
    return made


def allocating_from(
    image: Overlay, start: int, order: Order, arrays: Mapping[str, StoredArray]
) -> h5py.File:
    """Open `image` with h5py such that HDF5 puts new headers end to end from `start`."""
    image.put(read_superblock(image).eof_at, U64.pack(start))
    image.truncate(start)
    axes = sum(len(array.field.shape) for array in arrays.values())  # which can lengthen a header
    return open_overlay(image, meta_block_size=headers.HEADER_BYTES * len(order) + 32 * axes + PAGE)


def create_headers(
    file: h5py.File,
    order: Order,
    arrays: Mapping[str, StoredArray],
    fills: Mapping[str, Array | None],
) -> dict[str | int, h5py.h5d.DatasetID]:
    """Create empty, unlinked datasets in this order. Equal ones share settings, for speed."""
    created = []
    models: dict[Hashable, tuple[Any, ...]] = {}
    for name in order:
        array = arrays[name] if name else STEP_ARRAYS[names.ROLLBACKS]
        fill = fills.get(name or "")
        kind = (array.field.dtype, array.field.shape, *array[1:3], None if fill is None else name)
        if kind in models:
            created.append(h5py.h5d.create(file.id, None, *models[kind]))
        else:
            created.append(new := create_array(file, array, fill).id)
            models[kind] = new.get_type(), new.get_space(), new.get_create_plist()
    # Spacers are returned too, since HDF5 reuses their space as soon as they are closed.
    return {name or index: dataset for index, (name, dataset) in enumerate(zip(order, created))}


def addresses_of(datasets: Mapping[str | int, h5py.h5d.DatasetID]) -> dict[str, int]:
    return {k: h5py.h5o.get_info(v).addr for k, v in datasets.items() if isinstance(k, str)}

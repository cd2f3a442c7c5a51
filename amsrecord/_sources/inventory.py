"""What each file of a source is, for `open`, `info`, `check`, `repair` and `rollback` alike."""

import contextlib
import dataclasses
import errno
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from amsrecord._base import checks
from amsrecord._base.checks import Progress
from amsrecord._base.threads import parallel_map, thread_count
from amsrecord._fetch.examine import read_info
from amsrecord._files.attributes import read_domain
from amsrecord._files.info import FileInfo
from amsrecord._foreign import contents, matlab
from amsrecord._foreign.axes import Axes
from amsrecord._hdf5 import access
from amsrecord._io.locks import has_hdf5_writer
from amsrecord._io.rawfile import RawFile, Stamp, status_of
from amsrecord._schema.layouts import AUXILIARY
from amsrecord._sources import repeats
from amsrecord._sources.paths import Source, Sources
from amsrecord.errors import Error, LockedError, OtherDataError


@dataclasses.dataclass(frozen=True)
class Request:
    """The arguments of `open`."""

    sources: Sources
    domain_name: str | None = None
    fields: tuple[str, ...] | None = None
    skip_unreadable: bool = False
    decode_cf: bool | None = None
    unwritten: str | None = None
    verify: bool = True
    axes: Axes | None = None

    @classmethod
    def of(
        cls, source: Source, fields: Sequence[str] | None = None, axes: Any = None, **options: Any
    ) -> "Request":
        wanted = None if fields is None else checks.distinct_names("fields", fields)
        named = None if axes is None else Axes.of(axes)
        return cls(Sources(source), fields=wanted, axes=named, **options)


class Entry(NamedTuple):
    path: Path
    found: FileInfo | Error
    details: Any = None  # what `examine` returned, or the error that it raised
    parts: tuple[FileInfo, ...] = ()  # of a file with several lengths: the datasets of each
    is_alias: bool = False  # an earlier entry is the same file, under another name

    @property
    def is_other(self) -> bool:
        """Whether the file gives no rows without being faulty: it is locked, or has other data."""
        return isinstance(self.found, OtherDataError | LockedError)


class Inventory:
    def __init__(self, request: Request):
        self.request, skip = request, request.skip_unreadable
        self.found = request.sources.find(skip_missing=skip, domain_name=request.domain_name)
        self.other_domains: set[str | None] = set()  # those seen that were not asked for

    @property
    def has_whole_folders(self) -> bool:
        """Whether each source is a directory, so that no file of a job is left out."""
        return all(map(self.found.tops.__contains__, self.request.sources.named))

    def entries(
        self,
        progress: Progress | None = None,
        *,
        thorough: bool = False,
        earlier: Mapping[Path, FileInfo] | None = None,
        examine: Callable[[FileInfo], object] | None = None,
    ) -> Iterator[Entry]:
        """Yield an entry for each file, except statistics, side files and other domains' faults.

        Files are read in parallel, and one that is in `earlier` only if it has changed. `examine`
        is called on each file that has rows, and must return a few MiB at most.
        """

        def look(path: Path) -> Entry | None:
            found = earlier.get(path) if earlier else None
            status = status_of(path) if found and found.is_quiet else None
            if found and status and Stamp.of(status) == found.stamp:
                return Entry(path, found)
            entry = _allow_for_writer(self._look(path, thorough, examine))
            is_faulty = isinstance(entry.found, Error) or entry.found.ragged
            return None if is_faulty and self._is_of_other_domain(path) else entry

        paths, seen = list(dict.fromkeys(self.found.paths)), set[Hashable]()
        entries = parallel_map(look, paths, thread_count(self.found.slow_disk), 2**22 * thorough)
        for done, entry in enumerate(entries, 1):
            if entry and isinstance(entry.found, Error):
                yield entry
            elif entry and isinstance(found := entry.found, FileInfo):
                identity = repeats.identity(found)
                if found.schema.layout is not AUXILIARY:
                    yield entry._replace(is_alias=True) if identity in seen else entry
                seen.add(identity)
            if progress:
                progress(done, len(paths))

    def _look(
        self, path: Path, thorough: bool, examine: Callable[[FileInfo], object] | None
    ) -> Entry:
        request = self.request
        try:
            found = read_info(
                path,
                request.fields,
                request.axes,
                thorough=thorough or request.unwritten == "drop",
                verify=request.verify,
            )
            if request.decode_cf is False:
                found = found.undecoded()
            elif found.encodings and (request.decode_cf or not found.encoding_doubt):
                found = found.decoding()
        except Error as error:
            return Entry(path, error)
        if request.unwritten == "drop" and _stops_unevenly(found):
            found = found._replace(ragged=False, torn=True)
        if not found.sections and (other := _unclear_rows(found, is_told=bool(request.axes))):
            return Entry(path, other, parts=tuple(_by_length(found)))
        try:
            return Entry(path, found, examine(found) if examine and found.rows else None)
        except Error as error:
            return Entry(path, found, error)

    def _is_of_other_domain(self, path: Path) -> bool:
        if self.request.domain_name is not None:
            # If the domain cannot be read either, the file's first error is reported.
            with contextlib.suppress(Error), RawFile(path) as raw, access.reading(raw) as file:
                if (domain := read_domain(raw, file)) != self.request.domain_name:
                    self.other_domains.add(domain)
                    return True
        return False


def _unclear_rows(found: FileInfo, *, is_told: bool) -> OtherDataError | None:
    """The error for a sound file in which it is not clear what the rows are, or else None.

    Datasets of different lengths are a fault only where the format promises one length. `is_told`
    says that the user has named the axes.
    """
    if not (found.ragged or found.by_matlab or found.hides_more):
        return _mixed_dimensions(found)
    shapes = {name: (rows, *found.arrays[name].field.shape) for name, rows in found.lengths.items()}
    is_anonymous = shapes and not (found.file_id or found.schema.domain_name)
    is_open = is_anonymous and not is_told
    is_reversed = is_open and matlab.may_have_rows_last(shapes.values(), by_matlab=found.by_matlab)
    if is_reversed and not _stops_unevenly(found):
        ways = contents.list_readings(contents.readings([*shapes.values()], with_runs=False))
        advice = "Their rows lie on different axes: save them alike, or open them apart"
        return OtherDataError(
            f"{found.path} does not say which axis has the rows, and {matlab.REVERSED}. "
            f"{contents.held(shapes)}. "
            + (f"Say which with axes= (--axes): {ways}" if ways else advice)
        )
    if found.ragged:
        problem = f"{found.path} has datasets of different lengths ({found.describe_lengths()})"
        if _stops_unevenly(found):
            return OtherDataError(
                f"{problem}, along one dimension. To read the {found.rows:,} rows that all of "
                "them have, pass unwritten='drop' (--unwritten drop)"
            )
        is_caffe = len({shapes[name][0] for name in ("data", "label") if name in shapes}) > 1
        is_fault = found.schema.layout.is_ams or is_caffe
        return None if is_fault else OtherDataError(f"{problem}. {contents.advise(shapes)}")
    if found.hides_more:
        return OtherDataError(
            f"{found.path}: {found.describe_left_out()}, though they are the larger part. "
            f"{found.left_out_advice}; for the others, fields={list(found.schema.fields)}"
        )
    return _mixed_dimensions(found)


def _stops_unevenly(found: FileInfo) -> bool:
    """Whether netCDF variables end at different points of their unlimited dimension."""
    along = {field.meaning.dimensions[:1] for field in found.schema.fields.values()}
    return found.ragged and len(along) == 1 and any(along.pop())


def _mixed_dimensions(found: FileInfo) -> OtherDataError | None:
    """The error for equally long fields whose rows run along different dimensions, or else None."""
    along: dict[str, list[str]] = {}
    for name, field in found.schema.fields.items():
        if any(field.meaning.dimensions[:1]):
            along.setdefault(field.meaning.dimensions[0], []).append(name)
    if len(along) < 2:
        return None
    ways = "; ".join(f"fields={own} along {axis!r}" for axis, own in along.items())
    return OtherDataError(
        f"{found.path}: the rows of its datasets run along different dimensions. Open those of "
        f"one: {ways}"
    )


def _allow_for_writer(entry: Entry) -> Entry:
    """Excuse a file's faults while the HDF5 library writes it, since any state is normal then."""
    path, found, details, *_ = entry
    is_broken = isinstance(found, Error) or isinstance(details, Error) or bool(found.unwritten)
    is_ragged = isinstance(found, FileInfo) and found.ragged and found.schema.layout.is_ams
    if entry.is_other or not (is_broken or is_ragged) or not has_hdf5_writer(path):
        return entry
    if isinstance(found, FileInfo) and not is_broken:
        even = found._replace(ragged=False, torn=True, is_quiet=False)
        return entry._replace(found=even)
    message = "another program, such as AMS, is still writing it: try again once that has closed it"
    return Entry(path, LockedError(errno.EAGAIN, message, str(path)))


def _by_length(found: FileInfo) -> Iterator[FileInfo]:
    """Split a file's `FileInfo` into one for each length that its datasets have."""
    layout, groups = found.schema.layout, dict[int, dict[str, Any]]()
    for name, field in found.schema.fields.items():
        groups.setdefault(found.length(layout.datasets(field)[0]), {})[name] = field
    for rows, fields in groups.items():
        schema = dataclasses.replace(found.schema, fields=fields)
        yield found._replace(
            schema=schema,
            rows=rows,
            other_lengths={},
            ragged=False,
            values_checksum=None,
            spot_check=None,
        )

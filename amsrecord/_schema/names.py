"""The names of AMS's files, and of the datasets and attributes in them."""

import functools
import re
import urllib.parse
from collections.abc import Iterable

from amsrecord.errors import ArgumentError, ArgumentTypeError

FORMAT_VERSION = 3  # the highest; a file gets the lowest that can hold it
MOST_COLUMNS = 4096  # in the columns layout
MOST_NAMED_COLUMNS = 2**16  # of a side in the others
MOST_EXTRAS = 256
MOST_SIDE_BYTES = 2**30  # in a row's inputs, and again in its outputs

# Fields, as a Dataset gives them.
INPUTS, OUTPUTS, PREDICATE, WEIGHT, MASK = "inputs", "outputs", "predicate", "weight", "mask"
PTR = "ptr"  # in a batch of frames, where the points of each begin
SIDES = (INPUTS, OUTPUTS)
FIELDS = (*SIDES, PREDICATE, WEIGHT)  # of AMS's layouts, beside any extras

# Objects. AMS takes any root name that contains "input" or "output" for a column.
DOMAIN = "domain_name"
GROUP = "amsrecord"
STEPS, ROLLBACKS, WEIGHTS = f"{GROUP}/steps", f"{GROUP}/rollbacks", f"{GROUP}/weight"
EXTRAS, CHECKSUMS, STARTS = f"{GROUP}/extras", f"{GROUP}/checksums", f"{GROUP}/starts"
LARGE_ATTRS = f"{GROUP}/attrs"  # a dataset for each that HDF5 cannot store as an attribute
SECTIONS = f"{GROUP}/sections"  # of a conversion
SECTION_TABLE, SECTION_ATTRS = f"{SECTIONS}/table", f"{SECTIONS}/attrs"
EVENT_LOGS = (STARTS, ROLLBACKS)  # which are committed on their own, and never cut
INDEXES = (STEPS, CHECKSUMS, *EVENT_LOGS)  # the datasets whose entries are not rows
COMPANIONS = (WEIGHTS, *INDEXES)  # beside the extras

# Root attributes.
VERSION, FILE_ID, RANK = "amsrecord_format", "amsrecord_id", "rank"
NAMES = {INPUTS: "input_names", OUTPUTS: "output_names"}
UNITS = {INPUTS: "input_units", OUTPUTS: "output_units"}
SEAL = "amsrecord_seal"  # the checksums of the metadata
UNWRITTEN = "amsrecord_unwritten_"  # followed by a column's dataset
SHAPES, GRID, RUN = "amsrecord_shapes", "amsrecord_grid", "amsrecord_run"
TILE = "amsrecord_tile"  # the whole grid, and where in it this file's starts
THINNED, WINDOWED, KEEP_BITS = "amsrecord_thinned", "amsrecord_windowed", "amsrecord_keep_bits"
WEIGHTS_NAME = "amsrecord_weights"  # of a sample's weights, where `weight` is the user's
SOURCES = "amsrecord_sources"  # the files that a conversion or a repaired file was made from
SOURCE_ID = "amsrecord_source_id"  # what version 1.1 stored in its place: the first one's identity
FORMER_KEY = "amsrecord_former_key"  # by which a file was known before it got an identity
REPEATED = "amsrecord_repeated"  # a conversion that holds some rows more than once
PARTIAL_STEPS = "amsrecord_partial_steps"  # steps that lack rows, which make no frames
SECTIONS_CRC = "amsrecord_sections"  # the checksum of their table
PLAIN_FIELDS = "amsrecord_fields"  # of converted plain datasets: each, and whether it is an extra
WELL_STEPS = "amsrecord_steps"  # in The Well's layout, the first step and the gap to the next
BY_CHUNK = "amsrecord_by_chunk"  # a Loader shuffles its compressed chunks whole
FIRST_MASK = "amsrecord_first_mask"  # the checksum of the first `where`
MEANING = "amsrecord_meaning"  # of a converted dataset, and not of the root
MISSING = "amsrecord_missing_"  # followed by an extra
_RESERVED = (VERSION, FILE_ID, RANK, *NAMES.values(), *UNITS.values())

BY_NAME = "fields= (--fields)"  # for messages

_STEMS = {INPUTS: "input_", OUTPUTS: "output_"}
_COLUMN = {side: re.compile(stem + "(?:0|[1-9][0-9]{0,17})") for side, stem in _STEMS.items()}
_FILE = re.compile(r"(.*)_([0-9]{1,18})(?:\.debug)?\.h5", re.DOTALL)
_TILE_SUFFIX = re.compile(r"_[0-9]+-[0-9]+(\.[0-9]+-[0-9]+)*$")
_LONGEST_FILE_NAME = 240  # leaves room for the hidden names beside it


@functools.lru_cache(64)
def columns(side: str, count: int) -> tuple[str, ...]:
    """The datasets of one side, which are also the names of unnamed columns."""
    return tuple(f"{_STEMS[side]}{index}" for index in range(count))


@functools.lru_cache(8)  # the files of a job have the same
def count_columns(side: str, members: tuple[str, ...]) -> int:
    return sum(map(bool, map(_COLUMN[side].fullmatch, members)))


def is_users(key: str) -> bool:
    """Whether a root attribute's key is the user's, and not reserved."""
    return key not in _RESERVED and not key.startswith(GROUP)


def is_companion(path: str) -> bool:
    """Whether a dataset holds steps, weights or an extra, whose length does not count the rows."""
    return path in (STEPS, WEIGHTS, CHECKSUMS) or path.startswith(f"{EXTRAS}/")


def check_run(run: object) -> str | None:
    if not (run is None or isinstance(run, str)):
        raise ArgumentTypeError(f"run must be a str, such as f'job{{number}}', not {run!r}")
    if run is not None and (problem := _problem(run, run) or _blank_ends(run)):
        raise ArgumentError(
            f"run={run!r} {problem}: it must be one plain folder name, such as 'job7'. "
            "Put any other folders in the directory"
        )
    return run


def _blank_ends(name: str) -> str | None:
    return None if name == name.strip() else "starts or ends with a space"


def _problem(start: str, name: str) -> str | None:
    if "/" in start or "\\" in start:
        return "has a path separator"
    if not start or not start.isprintable():
        return "is empty or not printable"
    if start.startswith("."):
        return "starts with a dot, which would hide the file"
    return "is too long" if len(name.encode()) > _LONGEST_FILE_NAME else None


def check_domain(domain_name: object) -> str:
    if not isinstance(domain_name, str):
        raise ArgumentTypeError(f"domain_name must be a str, not {domain_name!r}")
    if not (domain_name and domain_name.isascii() and domain_name.isprintable()):
        raise ArgumentError(
            f"domain_name must be printable ASCII, such as 'ideal_gas', not {domain_name!r}"
        )
    return domain_name


def file_name(prefix: object, rank: int, *, predicate: bool) -> str:
    if not isinstance(prefix, str):
        raise ArgumentTypeError(f"prefix must be a str, not {prefix!r}")
    name = f"{prefix}_{rank}{'.debug' if predicate else ''}.h5"
    if not (problem := _problem(prefix, name)):
        return name
    raise ArgumentError(
        f"the file prefix {prefix!r} {problem}: pass a plain name as prefix= "
        "(it defaults to domain_name), and any folders in the directory"
    )


def tile_prefix(prefix: str, start: Iterable[int], stop: Iterable[int]) -> str:
    """The prefix of a further file, for a rank whose first file has another tile.

    The glob `<prefix>_*.h5` must find that file too.
    """
    return f"{prefix}_" + ".".join(f"{low}-{high}" for low, high in zip(start, stop))


def without_tile(prefix: str) -> str:
    return _TILE_SUFFIX.sub("", prefix)


def large_attr(key: str) -> str:
    """The dataset of a large attribute."""
    return f"{LARGE_ATTRS}/{urllib.parse.quote(key, safe='').replace('.', '%2E')}"


def parse_file_name(name: str) -> tuple[str, int | None]:
    """Split a file name into prefix and rank. Any other name is returned whole, with None."""
    match = _FILE.fullmatch(name)
    return (match[1], int(match[2])) if match else (name, None)

"""Every name in and of an AMS file."""

import functools
import re
from collections.abc import Iterable

from amsrecord.errors import ArgumentError, ArgumentTypeError

FORMAT_VERSION = 1
MOST_COLUMNS = 4096

# Fields, as a Dataset gives them.
INPUTS, OUTPUTS, PREDICATE, WEIGHT, MASK = "inputs", "outputs", "predicate", "weight", "mask"
SIDES = (INPUTS, OUTPUTS)

# Objects. AMS takes any root name that contains "input" or "output" for a column.
DOMAIN = "domain_name"
GROUP = "amsrecord"
STEPS, ROLLBACKS, WEIGHTS = f"{GROUP}/steps", f"{GROUP}/rollbacks", f"{GROUP}/weight"

# Root attributes.
VERSION, FILE_ID, RANK = "amsrecord_format", "amsrecord_id", "rank"
NAMES = {INPUTS: "input_names", OUTPUTS: "output_names"}
UNITS = {INPUTS: "input_units", OUTPUTS: "output_units"}
UNWRITTEN = "amsrecord_unwritten_"  # followed by a column's dataset
RESERVED_ATTRIBUTES = (VERSION, FILE_ID, RANK, *NAMES.values(), *UNITS.values())

BY_NAME = "fields= (--fields)"  # for messages

_STEMS = {INPUTS: "input_", OUTPUTS: "output_"}
_COLUMN = re.compile(r"(input_|output_)(0|[1-9][0-9]{0,17})")
_FILE = re.compile(r"(.*)_([0-9]{1,18})(?:\.debug)?\.h5", re.DOTALL)
_LONGEST_FILE_NAME = 240  # leaves room for the hidden names beside it


@functools.lru_cache(64)
def columns(side: str, count: int) -> tuple[str, ...]:
    """The datasets of one side, which are also the names of unnamed columns."""
    return tuple(f"{_STEMS[side]}{index}" for index in range(count))


def count_columns(side: str, members: Iterable[str]) -> int:
    return sum(match[1] == _STEMS[side] for match in map(_COLUMN.fullmatch, members) if match)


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
    if "/" in prefix or "\\" in prefix:
        problem = "has a path separator"
    elif not prefix or not prefix.isprintable():
        problem = "is empty or not printable"
    elif prefix.startswith("."):
        problem = "starts with a dot, which would hide the file"
    elif len(name.encode()) > _LONGEST_FILE_NAME:
        problem = "is too long"
    else:
        return name
    raise ArgumentError(
        f"the file prefix {prefix!r} {problem}: pass a plain name as prefix= "
        "(it defaults to domain_name), and any folders in the directory"
    )


def parse_file_name(name: str) -> tuple[str, int | None]:
    """The prefix and the rank."""
    match = _FILE.fullmatch(name)
    return (match[1], int(match[2])) if match else (name, None)

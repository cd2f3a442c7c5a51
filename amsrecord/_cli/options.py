"""The arguments that several commands share."""

import csv
import re
from collections.abc import Callable
from typing import Any, TypeVar

import click

import amsrecord

F = TypeVar("F", bound=Callable[..., Any])

source_argument = click.argument("source", nargs=-1, required=True, metavar="SOURCE...")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
apply_option = click.option("--apply", is_flag=True, help="Make the changes; else it is a dry run.")


def _numbers(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    if match := re.fullmatch(r"([0-9]*):([0-9]*)(?::([0-9]*))?", text.strip()):
        return slice(*(int(part) if part else None for part in match.groups()))
    if re.fullmatch(r"\s*-?[0-9]+\s*(,\s*-?[0-9]+\s*)*", text):
        return [int(part) for part in text.split(",")]
    raise click.BadParameter(f"{text!r} is neither a range such as 10:20 nor a list such as 1,5,9")


def _names(context: click.Context, option: click.Parameter, text: str | None) -> list[str] | None:
    return None if text is None else next(csv.reader([text], skipinitialspace=True))


def _runs(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> Any:
    return [run.strip() for text in texts for run in _names(context, option, text) or [""]] or None


def selection_options(command: F) -> F:
    """Their values go to `open_selection`."""
    options = [
        click.option("--domain", metavar="NAME", help="Only the files of this domain."),
        click.option("--fields", metavar="A,B", callback=_names, help="Only these datasets."),
        click.option("--columns", metavar="A,B", callback=_names, help="Only these columns."),
        click.option(
            "--steps",
            metavar="A:B",
            callback=_numbers,
            help="Only steps from A to before B, or a list such as 1,5,9.",
        ),
        click.option("--ranks", metavar="A:B", callback=_numbers, help="Only these ranks."),
        click.option(
            "--computed-by",
            type=click.Choice(["physics", "surrogate", "any"]),
            help="Only rows whose outputs came from there.",
        ),
        click.option("--skip-unreadable", is_flag=True, help="Leave out unreadable files."),
        click.option(
            "--runs", metavar="A,B", multiple=True, callback=_runs, help="Only these runs."
        ),
        click.option("--finite", is_flag=True, help="Only rows without NaN or infinity."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def open_selection(
    source: tuple[str, ...],
    *,
    domain: str | None,
    fields: list[str] | None,
    skip_unreadable: bool,
    **selection: Any,
) -> amsrecord.Dataset:
    data = amsrecord.open(
        source, domain_name=domain, fields=fields, skip_unreadable=skip_unreadable
    )
    return data.select(**selection)

"""The `amsrecord` command."""

import click

from amsrecord._cli.convert import convert, plot
from amsrecord._cli.demo import demo
from amsrecord._cli.inspect import info, stats
from amsrecord._cli.repair import check, repair, rollback
from amsrecord._cli.sources import sources
from amsrecord._cli.terminal import Commands


@click.group(
    cls=Commands,
    commands=[demo, info, stats, check, repair, rollback, convert, plot, sources],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="amsrecord")
def main() -> None:
    """Record, inspect and convert training data in AMS's HDF5 format.

    SOURCE is a file, a directory, a glob or a text list of files.
    Exit codes: 0 success, 1 a fault in the data, 2 a wrong call.

    \b
    Example:
      amsrecord demo run && amsrecord info run
    """

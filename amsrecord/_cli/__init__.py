"""The `amsrecord` command."""

import click

from amsrecord._cli.demo import demo
from amsrecord._cli.terminal import Commands


@click.group(
    cls=Commands, commands=[demo], context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="amsrecord")
def main() -> None:
    """Record, inspect and convert training data in AMS's HDF5 format.

    Exit codes: 0 success, 1 a fault in the data, 2 a wrong call.

    \b
    Example:
      amsrecord demo run
    """

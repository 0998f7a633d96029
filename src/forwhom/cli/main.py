"""The `forwhom` command. It imports the numerical libraries only once a command runs."""

import sys
import warnings
from typing import Annotated

import typer

import forwhom
from forwhom.cli import analyzing, simulating
from forwhom.errors import ForwhomError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # they would print local variables, and so patients' data
    rich_markup_mode=None,
)


for _command in (
    analyzing.demo,
    analyzing.analyze,
    analyzing.predict,
    simulating.power,
    simulating.simulate,
):
    app.command()(_command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"forwhom {forwhom.__version__}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """For whom a treatment works, and how sure to be."""


def main() -> None:
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    warnings.formatwarning = lambda message, *_, **__: f"Take care: {message}\n"
    try:
        app()
    except ForwhomError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)

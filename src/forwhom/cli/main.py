"""The `forwhom` command. It imports the numerical libraries only once a command runs."""

import atexit
import gc
import os
import sys
import warnings
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import forwhom
from forwhom.cli import analyzing, simulating, validating
from forwhom.cli.streams import unfailing_output
from forwhom.errors import ForwhomError

_OBJECTS_PER_COLLECTION = 100_000  # importing the libraries makes very many, and little garbage


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except (EOFError, BrokenPipeError) as error:  # Typer would exit without naming these
            raise ForwhomError(
                f"A file or a connection ended too soon: {error}. Check that the input is whole."
            ) from error
        except MemoryError as error:
            raise ForwhomError(
                "The memory ran out. Use fewer --jobs, fewer columns or a larger machine."
            ) from error


app = typer.Typer(
    cls=_Commands,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # they would print local variables, and so patients' data
    rich_markup_mode=None,
)


for _command in (
    analyzing.demo,
    analyzing.analyze,
    analyzing.predict,
    validating.validate,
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
    os.environ.pop("MPLBACKEND", None)  # we open no window, and a notebook's may not be installed
    warnings.formatwarning = lambda message, *_, **__: f"Take care: {message}\n"
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)  # so that the last collection does not look through the libraries
    with unfailing_output():
        try:
            app(windows_expand_args=False)  # lab_* names columns, not files
        except ForwhomError as error:
            print(f"Error: {error}", file=sys.stderr)
            sys.exit(2)

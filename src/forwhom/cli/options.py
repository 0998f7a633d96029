"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer


def option(kind: str, description: str) -> Any:
    return typer.Option(metavar=kind, help=description)


Out = Annotated[Path, option("DIR", "The folder for the results.")]
Seed = Annotated[int | None, option("N", "The seed; the same seed gives the same numbers.")]
Jobs = Annotated[int | None, option("N", "Cores to use; by default all.")]


def split(lists: list[str] | None) -> list[str]:
    return [name.strip() for names in lists or [] for name in names.split(",") if name.strip()]

"""Read the TOML files that users edit: studies and plans."""

import tomllib
from pathlib import Path
from typing import Any

from forwhom.errors import ForwhomError, suggest


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise ForwhomError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except ValueError as error:
        raise ForwhomError(f"{path.name} is not valid TOML in UTF-8: {error}.") from error


def require_keys(table: Any, known: Any, required: tuple[str, ...], place: str) -> None:
    if not isinstance(table, dict):
        raise ForwhomError(f"{place} must be a table of keys and values.")
    for key in table.keys() - set(known):
        raise ForwhomError(f"{place} has an unknown key {key!r}. {suggest(key, known)}")
    for key in set(required) - table.keys():
        raise ForwhomError(f"{place} needs the key {key!r}.")

"""A study's progress on disk: its settings, and one tally for each design."""

import json
import os
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from forwhom.errors import ForwhomError
from forwhom.simulation.tally import Tally

FORMAT = 1

_SETTINGS = "settings.json"
_PARTIAL = ".partial"


class Store:
    def __init__(self, out: Path | None) -> None:
        """Without a folder, progress lasts as long as this object."""
        if out is None:
            self._temporary = tempfile.TemporaryDirectory(prefix="forwhom-")
            out = Path(self._temporary.name)
        self.folder = out / "state"

    def open(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Begin with these settings, or check them against those begun with and return those."""
        path = self.folder / _SETTINGS
        if path.exists():
            begun = self._read(path, lambda: dict(json.loads(path.read_text())))
            self._require_same(begun, settings)
            return dict(begun)
        if self.folder.exists() and any(f.suffix != _PARTIAL for f in self.folder.iterdir()):
            raise ForwhomError(f"{self.folder} is not a study's. Choose another folder with --out.")
        content = json.dumps({"format": FORMAT} | settings, indent=1).encode()
        self._write(path, lambda file: file.write(content))
        return settings

    def load(self, position: int) -> Tally | None:
        path = self._tally_path(position)

        def read() -> Tally:
            with np.load(path) as stored:
                arrays = dict(stored)
            return Tally(
                int(arrays.pop("replicates")), messages=arrays.pop("messages").tolist(), **arrays
            )

        return self._read(path, read) if path.exists() else None

    def save(self, position: int, tally: Tally) -> None:
        content: Any = tally.arrays() | {"replicates": tally.replicates, "messages": tally.messages}
        self._write(self._tally_path(position), lambda file: np.savez(file, **content))

    def _tally_path(self, position: int) -> Path:
        return self.folder / f"design-{position + 1:04d}.npz"

    def _write(self, path: Path, write: Callable[[BinaryIO], object]) -> None:
        """A run killed at any moment leaves the old file or the new one."""
        partial = path.with_suffix(f".{os.getpid()}{_PARTIAL}")
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                write(file)
            partial.replace(path)
        except OSError as error:
            raise ForwhomError(f"Cannot write {path}: {error.strerror}.") from error

    def _read(self, path: Path, read: Callable[[], Any]) -> Any:
        try:
            return read()
        except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
            remedy = "Start again in another folder" if path.name == _SETTINGS else "Delete it"
            raise ForwhomError(f"{path} is damaged. {remedy}, and its work is redone.") from error

    def _require_same(self, begun: dict[str, Any], now: dict[str, Any]) -> None:
        if begun.get("format") != FORMAT:
            raise ForwhomError(
                f"{self.folder.parent} holds a study in format {begun.get('format')}, and this "
                f"forwhom reads format {FORMAT}. Upgrade forwhom."
            )
        if begun["seed"] != now["seed"]:
            change = f"the seed {begun['seed']}"
        elif list(begun["methods"]) != list(now["methods"]):
            change = f"the methods {', '.join(begun['methods'])}"
        elif changed := [m for m in now["methods"] if now["methods"][m] != begun["methods"][m]]:
            change = f"{changed[0]} defined as {begun['methods'][changed[0]]}"
        elif list(begun["designs"]) != list(now["designs"]):
            change = f"another set of {len(begun['designs'])} designs"
        elif changed := [
            d for d in now["designs"] if not _same(now["designs"][d], begun["designs"][d])
        ]:
            change = f"another definition of the design {changed[0]}"
        else:
            return
        raise ForwhomError(
            f"The settings have changed: the study in {self.folder.parent} was begun with "
            f"{change}. Restore them to resume it, or choose another folder with --out."
        )


def _same(design: dict[str, Any], other: dict[str, Any]) -> bool:
    """Probes may differ in their last digits between machines."""
    return design["options"] == other["options"] and np.allclose(
        design["probe"], other["probe"], 1e-9, 0
    )

"""A study's progress on disk: its settings, and one tally for each design."""

import io
import json
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from forwhom.errors import ForwhomError
from forwhom.simulation.tally import Tally
from forwhom.writing import write_whole

FORMAT = 1

_SETTINGS = "settings.json"


class Store:
    def __init__(self, out: Path | None) -> None:
        """Without a folder, progress lasts as long as this object."""
        self.lasting = out is not None
        if out is None:
            self._temporary = tempfile.TemporaryDirectory(prefix="forwhom-")
            out = Path(self._temporary.name)
        self.folder = out / "state"

    def open(self, settings: dict[str, Any]) -> tuple[int, str]:
        """Begin with these settings, or check them against those begun with.

        Gives the number of pilots and the kind of intervals, which is "sampling" if none is named.
        """
        path = self.folder / _SETTINGS
        if not path.exists():
            if any(self.folder.glob("[!.]*")):
                raise ForwhomError(f"{self.folder} is not a study's. Choose another with --out.")
            _write_durably(path, json.dumps({"format": FORMAT} | settings, indent=1).encode())
        with _reading(path):
            begun = json.loads(path.read_text())
            self._require_same(begun, settings)
            self.of_first_release = "intervals" not in begun
            return int(begun["pilot_replicates"]), begun.get("intervals", "sampling")

    def load(self, position: int) -> Tally | None:
        path = self._tally_path(position)
        if not path.exists():
            return None
        with _reading(path), path.open("rb") as file:
            arrays = dict(np.load(file))
            return Tally(
                int(arrays.pop("replicates")), messages=arrays.pop("messages").tolist(), **arrays
            )

    def save(self, position: int, tally: Tally) -> None:
        content: Any = tally.arrays() | {"replicates": tally.replicates, "messages": tally.messages}
        np.savez(packed := io.BytesIO(), **content)
        write = _write_durably if self.lasting else Path.write_bytes
        write(self._tally_path(position), packed.getvalue())

    def _tally_path(self, position: int) -> Path:
        return self.folder / f"design-{position + 1:04d}.npz"

    def _require_same(self, begun: dict[str, Any], now: dict[str, Any]) -> None:
        if begun["format"] != FORMAT:
            raise ForwhomError(
                f"{self.folder.parent} holds a study in format {begun['format']}, and this "
                f"forwhom reads format {FORMAT}. Upgrade forwhom."
            )
        if begun["seed"] != now["seed"]:
            change = f"the seed {begun['seed']}"
        elif begun.get("intervals", now["intervals"]) != now["intervals"]:
            change = f"{begun['intervals']} intervals"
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


def _write_durably(path: Path, content: bytes) -> None:
    write_whole(path, content, replaces=Path.is_file, private=False)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except ForwhomError:
        raise
    except (OSError, ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile) as error:
        remedy = "Start again in another folder" if path.name == _SETTINGS else "Delete it"
        raise ForwhomError(f"{path} is damaged. {remedy}, and its work is redone.") from error


def _same(design: dict[str, Any], other: dict[str, Any]) -> bool:
    """Probes may differ in their last digits between machines."""
    return design["options"] == other["options"] and np.allclose(
        design["probe"], other["probe"], 1e-9, 0
    )

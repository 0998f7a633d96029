"""grf's stored results, one JSON file a design, and how they are kept."""

import json
import re
from pathlib import Path

from validation import grf

FOLDER = Path(__file__).with_name("reference")


def _path(study, design):
    return FOLDER / study / (re.sub(r"\W+", "-", design) + ".json")


def load(study, design):
    return json.loads(_path(study, design).read_text())["results"]


def record(study, design, measure):
    """Store `measure()`, unless it is stored already: delete a file to record it again."""
    path = _path(study, design)
    if not path.exists():
        recording = {"grf": grf.version(), "results": measure()}
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(recording) + "\n")
        print("recorded", study, design, flush=True)

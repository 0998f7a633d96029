"""Imports run one way."""

import re
from pathlib import Path

import forwhom

LAYERS = ["data", "kernels", "estimators", "inference", "report", "simulation", "analysis", "cli"]


def test_no_layer_imports_from_one_above_it():
    root = Path(forwhom.__file__).parent
    assert {path.parent.name for path in root.glob("*/__init__.py")} == set(LAYERS)
    for path in root.rglob("*.py"):
        layer = path.relative_to(root).parts[0]
        allowed = LAYERS[: LAYERS.index(layer) + 1] if layer in LAYERS else ["data"]
        imported = set(re.findall(r"(?:from|import) forwhom\.(\w+)", path.read_text("utf-8")))
        upward = imported & set(LAYERS) - set(allowed)
        assert not upward or path.name == "__main__.py", f"{path} imports {upward}"

"""Score a file of new patients with a saved model."""

from pathlib import Path

import pandas as pd

from forwhom.data import columns
from forwhom.data.reading import as_frame
from forwhom.estimators.saving import load
from forwhom.report import formats
from forwhom.writing import write_whole


def predict_file(
    model: Path, file: Path, out: Path, table: str | None, id: str | None
) -> pd.DataFrame:
    """A row for each patient, in order, which is also written to `out`."""
    loaded, patients = load(model), as_frame(file, table)
    scored = loaded.effects(patients).assign(outside_range=loaded.outside_range(patients))
    if id is not None:
        scored.insert(0, id, columns.column(patients, id, "id").map(columns.label_of), True)
    content = formats.to_csv(scored).encode()

    def has_our_header(path: Path) -> bool:
        with path.open("rb") as earlier:
            return earlier.readline(1000).endswith(b"estimate,se,lower,upper,outside_range\n")

    write_whole(out, content, replaces=has_our_header)
    return pd.DataFrame(scored)

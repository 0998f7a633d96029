"""From a file to a checked Trial, beside the bare read of the same file."""

import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
import pyreadstat
import rdata

from benchmarks.timing import patients, seconds, show, trial

_SHAPES = [(400, 8), (20_000, 30)]
_FORMATS = {  # how each is written, and its usual reader
    "csv": (partial(pd.DataFrame.to_csv, index=False), pd.read_csv),
    "xlsx": (
        partial(pd.DataFrame.to_excel, index=False),
        partial(pd.read_excel, engine="calamine"),
    ),
    "parquet": (pd.DataFrame.to_parquet, pd.read_parquet),
    "dta": (pyreadstat.write_dta, pyreadstat.read_dta),
    "sav": (pyreadstat.write_sav, pyreadstat.read_sav),
    "xpt": (pyreadstat.write_xport, pyreadstat.read_xport),
    "rds": (lambda frame, path: rdata.write_rds(path, frame), rdata.read_rds),
}


def run():
    for n, p in _SHAPES:
        frame = patients(n, p)
        print(f"\nSeconds to a Trial of {n:,} × {p}")
        show("From a frame", seconds(partial(trial, frame)))
        with tempfile.TemporaryDirectory() as folder:
            for ending, (write, read) in _FORMATS.items():
                write(frame, path := Path(folder, f"trial.{ending}"))
                ours, bare = seconds(partial(trial, path)), seconds(partial(read, path))
                show(f"From {ending}", ours, "the bare read", bare)

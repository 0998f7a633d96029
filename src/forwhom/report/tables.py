"""A result's table as a reader sees it, and the tables that describe the patients and effects."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from forwhom.data.encoding import SMALLEST_GROUP
from forwhom.data.trial import Trial
from forwhom.report.formats import figure, interval, p_value
from forwhom.report.page import Exhibit

_PERCENTILES = np.array([5, 10, 25, 50, 75, 90, 95])


def readable(table: pd.DataFrame, headings: Mapping[str, str]) -> pd.DataFrame:
    """The columns in `headings`, as text. "interval" stands for `lower` and `upper`."""
    rows = table.to_dict("records")
    shown = {heading: [_cell(row, name) for row in rows] for name, heading in headings.items()}
    return pd.DataFrame(shown)


def exhibit_of(
    name: str, caption: str, svg: str | None, table: pd.DataFrame, headings: Any, **layout: Any
) -> Exhibit:
    data = table.reset_index() if any(table.index.names) else table
    return Exhibit(name, caption, svg, data, readable(data, headings), **layout)


def _cell(row: Mapping[object, object], name: str) -> str:
    if name == "interval":
        return interval(row)
    value = row[name]
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if not isinstance(value, float):
        return str(value)
    if name.startswith("n_") and math.isfinite(value):
        return f"{value:,.0f}"
    if name.startswith("p_"):
        return p_value(value)
    se = row.get("se")
    return figure(value, se if name in ("estimate", "se") and isinstance(se, float) else None)


def analysis_set(trial: Trial) -> pd.DataFrame:
    analyzed, lost = np.bincount(trial.arm), np.array(trial.missing_outcomes)
    table = pd.DataFrame(
        {
            "arm": trial.arms,
            "role": ["control"] + ["treated"] * (len(trial.arms) - 1),
            "rows": analyzed + lost,
            "excluded": lost,
            "analyzed": analyzed,
        }
    )
    if trial.missing_arms:
        no_arm = ["(no arm)", "", trial.missing_arms, trial.missing_arms, 0]
        table = pd.concat([table, pd.DataFrame([no_arm], columns=table.columns)])
    return table


def effect_percentiles(effects: pd.DataFrame) -> pd.DataFrame:
    """Means over the patients nearest each percentile, so that no row is any one patient's."""
    ordered = effects.reset_index(drop=True).sort_values("estimate", kind="stable")
    size = max(SMALLEST_GROUP, len(effects) // 50)
    starts = (_PERCENTILES / 100 * len(effects) - size / 2).clip(0, len(effects) - size).astype(int)
    # Windows that overlap could be subtracted from each other.
    apart = np.diff(starts, prepend=-size) >= size
    rows = [ordered.iloc[start : start + size].mean() for start in starts[apart]]
    return pd.DataFrame(rows, pd.Index(_PERCENTILES[apart], name="percentile")).reset_index()

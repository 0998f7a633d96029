"""Drawings of a study's summary. A method keeps its colour and marker in every figure."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from forwhom import plotting
from forwhom.report import formats
from forwhom.results import LEVEL

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

METRIC_NAMES = {
    "bias": "Bias",
    "abs_bias": "Absolute bias",
    "rmse": "RMSE",
    "coverage": "Coverage of 95% intervals",
    "se": "Model-based standard error",
    "width": "Interval width",
    "empirical_se": "Empirical standard error",
    "qini": "Qini coefficient",
    "rejection": "Share of intervals that exclude zero",
    "test_rejection": "Share of trials in which the test rejects",
}
IDEAL = {"bias": 0.0, "coverage": 0.95, "test_rejection": LEVEL}


def styles(summary: pd.DataFrame) -> dict[str, dict[str, Any]]:
    colours, markers = plotting.PALETTE, "os^DvPX"
    return {
        method: {
            "color": colours[n % len(colours)],
            "marker": markers[n % len(markers)],
            "markersize": 4,
            "label": plotting.plain(method),
        }
        for n, method in enumerate(summary["method"].unique())
    }


def draw_by_scenario(ax: "Axes", summary: pd.DataFrame, labels: list[str], metric: str) -> None:
    """A row for each design and a mark for each method, with two Monte Carlo errors each way."""
    varying = [name for name in labels if summary[name].nunique(dropna=False) > 1] or labels
    names = [
        ", ".join(f"{name} = {value}" for name, value in row.items() if not pd.isna(value))
        for row in summary[varying].to_dict("records")
    ]
    row, scenarios = pd.factorize(np.array(names))
    by_method = styles(summary)
    for number, (method, style) in enumerate(by_method.items()):
        own = (summary["method"] == method).to_numpy()
        offset = 0.7 * ((number + 0.5) / len(by_method) - 0.5)
        reach = 2 * summary[f"{metric}_mcse"][own]
        ax.errorbar(summary[metric][own], row[own] + offset, xerr=reach, linestyle="", **style)
    if metric in IDEAL:
        ax.axvline(IDEAL[metric], color=plotting.GREY, linewidth=0.8, linestyle=":")
    ax.set_yticks(range(len(scenarios)), [plotting.plain(name, 50) for name in scenarios])
    ax.set_ylim(len(scenarios) - 0.5, -0.5)
    ax.set_xlabel(METRIC_NAMES[metric])
    plotting.legend(ax)


def facets(
    summary: pd.DataFrame,
    by_method: dict[str, dict[str, Any]],
    metric: str,
    band: str,
    rows: str | None,
    columns: str,
    *,
    share_y: Any = True,
) -> str:
    """An SVG of a metric against n, with a panel for each row and column label, and ± `band`."""
    row_values: Sequence[Any] = sorted(summary[rows].unique()) if rows else [None]
    column_values, sizes = sorted(summary[columns].unique()), sorted(summary["n"].unique())

    def draw(canvas: "Figure") -> None:
        shape = (len(row_values), len(column_values))
        grid = canvas.subplots(*shape, sharex=True, sharey=share_y, squeeze=False)
        for axes, row in zip(grid, row_values, strict=True):
            in_row = summary[summary[rows] == row] if rows else summary
            for ax, column in zip(axes, column_values, strict=True):
                plotting.styled(ax).tick_params(labelsize=7.5)
                _draw_against_n(
                    ax, in_row[in_row[columns] == column], sizes, by_method, metric, band
                )
            axes[0].set_ylabel(f"{rows} = {row}" if rows else "", fontsize=9)
        for ax, column in zip(grid[0], column_values, strict=True):
            ax.set_title(f"{columns} = {column}", fontsize=9)
        canvas.supxlabel("Patients (n)", fontsize=10)
        canvas.supylabel(METRIC_NAMES[metric], fontsize=10)
        shared_legend(canvas, {m: by_method[m] for m in summary["method"].unique()})

    return formats.to_svg(draw, 1.5 + 1.25 * len(row_values))


def shared_legend(canvas: "Figure", by_method: dict[str, dict[str, Any]]) -> None:
    from matplotlib.lines import Line2D

    handles = [Line2D([], [], **style) for style in by_method.values()]
    canvas.legend(handles=handles, loc="outside upper center", ncols=4, frameon=False, fontsize=9)


def _draw_against_n(
    ax: "Axes",
    cell: pd.DataFrame,
    sizes: list[int],
    by_method: dict[str, dict[str, Any]],
    metric: str,
    band: str,
) -> None:
    if metric in IDEAL:
        ax.axhline(IDEAL[metric], color=plotting.GREY, linewidth=0.8, linestyle=":")
    for method, line in cell.sort_values("n").groupby("method", sort=False):
        style, x = by_method[str(method)], np.searchsorted(sizes, line["n"])
        low, high = line[metric] - line[band], line[metric] + line[band]
        if metric == "coverage":
            low, high = low.clip(0, 1), high.clip(0, 1)
        ax.fill_between(x, low, high, color=style["color"], alpha=0.14, linewidth=0)
        ax.plot(x, line[metric], linewidth=1.2, **style)
    ax.set_xticks(range(len(sizes)), [str(size) for size in sizes])
    ax.set_xlim(-0.3, len(sizes) - 0.7)

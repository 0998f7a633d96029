"""The commands that analyze a trial."""

import shutil
import sys
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import forwhom
from forwhom.cli.options import Jobs, Out, Seed, option, split
from forwhom.errors import ForwhomError

_OF_THE_ANALYSIS = {
    "target": "target",
    "trust_replicates": "trust_replicates",
    "seed": "random_state",
}
_LISTS = ("covariates", "adjust", "subgroups", "strata", "categorical", "missing")

Trust = Annotated[
    int | None, option("R", "The trust check's effort, by default up to 200; 0 skips it.")
]


def demo(
    trust_replicates: Trust = None,
    out: Out = Path("forwhom-demo"),
    seed: Seed = None,
    jobs: Jobs = None,
) -> None:
    """Analyze a simulated blood-pressure trial whose modifier is known."""
    from forwhom.analysis.demo import NOTE, demo_trial

    options = {"note": NOTE, "trust_replicates": trust_replicates, "random_state": seed}
    _run(lambda: (demo_trial(), options), out, jobs)


def analyze(
    file: Annotated[
        Path, typer.Argument(help="Text, Excel, Parquet, SAS, Stata, SPSS or R; or plan.toml.")
    ],
    outcome: Annotated[
        str | None, option("COL", "Numbers, levels, or the time to an event.")
    ] = None,
    treatment: Annotated[str | None, option("COL", "The arm of each patient.")] = None,
    covariates: Annotated[
        list[str] | None,
        option("A,B,C*", "Baseline columns or globs, with no spaces. Omit to list candidates."),
    ] = None,
    adjust: Annotated[
        list[str] | None, option("A,B", "Baseline columns to adjust for, but not as modifiers.")
    ] = None,
    subgroups: Annotated[
        list[str] | None, option("A,B", "Covariates whose subgroup analysis was planned.")
    ] = None,
    label: Annotated[
        str | None, option("TEXT", "What to call the outcome, with its units.")
    ] = None,
    control: Annotated[
        str | None, option("LEVEL", "The control arm, unless it is 0, no, placebo or control.")
    ] = None,
    positive: Annotated[
        list[str] | None, option("LEVELS", "What counts as the event, unless 0/1 or no/yes.")
    ] = None,
    negative: Annotated[
        list[str] | None, option("LEVELS", "What does not, where there are more than two.")
    ] = None,
    event: Annotated[str | None, option("COL", "For a time to an event: 1 is an event.")] = None,
    censored: Annotated[str | None, option("COL", "Or this column: 1 is censored.")] = None,
    horizon: Annotated[float | None, option("T", "The time up to which to compare.")] = None,
    estimand: Annotated[
        Literal["rmst", "survival"] | None,
        typer.Option(help="Restricted mean survival (the default), or survival at the horizon."),
    ] = None,
    better: Annotated[
        Literal["higher", "lower"] | None,
        typer.Option(help="Which direction of the outcome helps. A treatment rule needs it."),
    ] = None,
    randomized: Annotated[
        bool, typer.Option("--randomized", help="Every patient had the same chance of each arm.")
    ] = False,
    strata: Annotated[
        list[str] | None, option("A,B", "Randomization was within these columns' combinations.")
    ] = None,
    propensity: Annotated[
        str | None,
        option("P|COL", "The known chance of treatment. Without it or --randomized, estimated."),
    ] = None,
    target: Annotated[
        Literal["all", "treated", "control", "overlap"] | None,
        typer.Option(help="The population of the average effect; by default all."),
    ] = None,
    cluster: Annotated[str | None, option("COL", "Groups of patients that are alike.")] = None,
    weights: Annotated[str | None, option("COL", "Sampling weights.")] = None,
    id: Annotated[str | None, option("COL", "The patient's identifier, for effects.csv.")] = None,
    table: Annotated[str | None, option("NAME", "The sheet or R object in the file.")] = None,
    join: Annotated[Path | None, option("FILE", "A second file, matched on --id.")] = None,
    join_table: Annotated[str | None, option("NAME", "The sheet or R object in that.")] = None,
    where: Annotated[
        str | None, option("EXPR", "Only some rows, such as \"etype == 2 and site != 'X'\".")
    ] = None,
    categorical: Annotated[
        list[str] | None, option("A,B", "Covariates whose numbers are categories.")
    ] = None,
    missing: Annotated[
        list[str] | None,
        option("CODE,COL=CODE", "Codes that mean missing, in all columns or one."),
    ] = None,
    trust_replicates: Trust = None,
    out: Out = Path("forwhom-results"),
    seed: Seed = None,
    jobs: Jobs = None,
) -> None:
    """Estimate a treatment's effect, test whether it varies, and write a report."""
    given = {
        k: v
        for k, v in locals().items()
        if k not in ("file", "out", "jobs") and v not in (None, [])
    }
    if file.suffix.lower() == ".toml":
        if flags := [name for name, value in given.items() if value is not False]:
            raise ForwhomError(f"A plan holds its own options: set {flags[0]} in {file.name}.")
        from forwhom.analysis.plan import read_plan

        _run(lambda: read_plan(file), out, jobs)
        return
    if outcome is None or treatment is None:
        raise ForwhomError(
            "Name the columns of the outcome and the arms with --outcome and --treatment."
        )
    options = {
        keyword: given.pop(flag) for flag, keyword in _OF_THE_ANALYSIS.items() if flag in given
    }
    given |= {name: split(given[name]) for name in _LISTS if name in given}
    given["propensity"] = _number_or_name(propensity)
    _run(lambda: (forwhom.Trial(file, **given), options), out, jobs)


def predict(
    model: Annotated[Path, typer.Argument(help="A model.forwhom that analyze or save wrote.")],
    file: Annotated[Path, typer.Argument(help="New patients, with the trial's covariates.")],
    out: Annotated[Path, option("FILE.csv", "For a row per patient, in order.")],
    table: Annotated[str | None, option("NAME", "The sheet or R object in the file.")] = None,
    id: Annotated[str | None, option("COL", "A column to copy beside each effect.")] = None,
) -> None:
    """Give new patients' effects, and flag those outside the trial's range."""
    from forwhom.analysis.prediction import predict_file

    scored = predict_file(model, file, out, table, id)
    print(f"Effects for {len(scored):,} patients: {out}")
    if outside := (scored["outside_range"] != "").sum():
        print(f"{outside:,} have a value or a gap that the trial never had: see outside_range.")


def _run(
    read: Callable[[], tuple["forwhom.Trial", dict[str, Any]]], out: Path, jobs: int | None
) -> None:
    from forwhom.analysis.job import MAIN_FILES
    from forwhom.cli.display import showing_progress
    from forwhom.report.folder import require_writable

    require_writable(out, MAIN_FILES)
    trial, options = read()
    print(trial, end="\n\n", file=sys.stderr)
    with showing_progress():
        analysis = forwhom.analyze(trial, n_jobs=jobs, **options)
        analysis.save(out)
    width = min(shutil.get_terminal_size().columns, 100)
    for paragraph in repr(analysis).split("\n\n"):
        print(textwrap.fill(paragraph, width), end="\n\n")
    print(f"Report: {out / 'report.html'}")


def _number_or_name(text: str | None) -> float | str | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text

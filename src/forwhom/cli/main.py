"""The `forwhom` command. It imports the numerical libraries only once a command runs."""

import shutil
import sys
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import forwhom
from forwhom.errors import ForwhomError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # they would print local variables, and so patients' data
    rich_markup_mode=None,
)


_NOT_OF_THE_TRIAL = ("file", "target", "out", "seed", "jobs")
_LISTS = ("covariates", "adjust", "subgroups", "strata", "categorical", "missing")


def _option(kind: str, description: str) -> Any:
    return typer.Option(metavar=kind, help=description)


Out = Annotated[Path, _option("DIR", "The folder for the results.")]
Seed = Annotated[int | None, _option("N", "The seed; the same seed gives the same numbers.")]
Jobs = Annotated[int | None, _option("N", "Cores to use; by default all.")]


def _show_version(asked: bool) -> None:
    if asked:
        print(f"forwhom {forwhom.__version__}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """For whom a treatment works, and how sure to be."""


@app.command()
def demo(out: Out = Path("forwhom-demo"), seed: Seed = None, jobs: Jobs = None) -> None:
    """Analyze a simulated blood-pressure trial whose modifier is known."""
    from forwhom.analysis.demo import NOTE, demo_trial

    _run(demo_trial, out, note=NOTE, random_state=seed, n_jobs=jobs)


@app.command()
def analyze(
    file: Annotated[Path, typer.Argument(help="Text, Excel, Parquet, SAS, Stata, SPSS or R.")],
    outcome: Annotated[str, _option("COL", "Numbers, levels, or the time to an event.")],
    treatment: Annotated[str, _option("COL", "The arm of each patient.")],
    covariates: Annotated[
        list[str] | None,
        _option("A,B,C*", "Baseline columns or globs, with no spaces. Omit to list candidates."),
    ] = None,
    adjust: Annotated[
        list[str] | None, _option("A,B", "Baseline columns to adjust for, but not as modifiers.")
    ] = None,
    subgroups: Annotated[
        list[str] | None, _option("A,B", "Covariates whose subgroup analysis was planned.")
    ] = None,
    control: Annotated[
        str | None, _option("LEVEL", "The control arm, unless it is 0, no, placebo or control.")
    ] = None,
    positive: Annotated[
        list[str] | None, _option("LEVELS", "What counts as the event, unless 0/1 or no/yes.")
    ] = None,
    negative: Annotated[
        list[str] | None, _option("LEVELS", "What does not, where there are more than two.")
    ] = None,
    event: Annotated[str | None, _option("COL", "For a time to an event: 1 is an event.")] = None,
    censored: Annotated[str | None, _option("COL", "Or this column: 1 is censored.")] = None,
    horizon: Annotated[float | None, _option("T", "The time up to which to compare.")] = None,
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
        list[str] | None, _option("A,B", "Randomization was within these columns' combinations.")
    ] = None,
    propensity: Annotated[
        str | None,
        _option("P|COL", "The known chance of treatment. Without it or --randomized, estimated."),
    ] = None,
    target: Annotated[
        Literal["all", "treated", "control", "overlap"],
        typer.Option(help="The population of the average effect."),
    ] = "all",
    cluster: Annotated[str | None, _option("COL", "Groups of patients that are alike.")] = None,
    weights: Annotated[str | None, _option("COL", "Sampling weights.")] = None,
    id: Annotated[str | None, _option("COL", "The patient's identifier, for effects.csv.")] = None,
    table: Annotated[str | None, _option("NAME", "The sheet or R object in the file.")] = None,
    join: Annotated[Path | None, _option("FILE", "A second file, matched on --id.")] = None,
    join_table: Annotated[str | None, _option("NAME", "The sheet or R object in that.")] = None,
    where: Annotated[
        str | None, _option("EXPR", "Only some rows, such as \"etype == 2 and site != 'X'\".")
    ] = None,
    categorical: Annotated[
        list[str] | None, _option("A,B", "Covariates whose numbers are categories.")
    ] = None,
    missing: Annotated[
        list[str] | None,
        _option("CODE,COL=CODE", "Codes that mean missing, in all columns or one."),
    ] = None,
    out: Out = Path("forwhom-results"),
    seed: Seed = None,
    jobs: Jobs = None,
) -> None:
    """Estimate a treatment's effect, test whether it varies, and write a report."""

    options = {name: value for name, value in locals().items() if name not in _NOT_OF_THE_TRIAL}
    options |= {name: _split(options[name]) for name in _LISTS}
    options |= {
        "propensity": _number_or_name(propensity),
        "positive": positive or None,
        "negative": negative or None,
    }
    _run(lambda: forwhom.Trial(file, **options), out, target=target, random_state=seed, n_jobs=jobs)


@app.command()
def simulate(
    study: Annotated[
        str, typer.Argument(help="thesis, gong, benchmark, or a TOML file that defines a study.")
    ],
    replicates: Annotated[
        int | None, _option("R", "For each design; by default the paper's or the file's number.")
    ] = None,
    methods: Annotated[
        list[str] | None, _option("A,B", "Run these on every design, such as linear,forest.")
    ] = None,
    where: Annotated[
        str | None, _option("EXPR", "Only some designs, such as \"n <= 1000 and form == 'sum'\".")
    ] = None,
    scheduler: Annotated[str | None, _option("ADDRESS", "Run on this Dask scheduler.")] = None,
    out: Annotated[
        Path | None, _option("DIR", "For progress and results. Rerun to resume or to extend.")
    ] = None,
    seed: Seed = None,
    jobs: Jobs = None,
) -> None:
    """Rerun a paper's simulation study, or run your own."""
    from forwhom.cli.display import showing_progress
    from forwhom.simulation.study_file import find_study

    found = find_study(study).adjusted(replicates=replicates, seed=seed)
    found = found.where(where) if where else found
    found = found.with_methods(_split(methods)) if methods else found
    out = out or Path(f"forwhom-{Path(study).stem}")
    with showing_progress():
        result = found.run(out, n_jobs=jobs, scheduler=scheduler)
    print(result)
    if len(failures := result.failures()):
        print(f"\nThe first failure, of {failures['method'][0]}: {failures['message'][0]}")
    print(f"\nReport: {out / 'report.html'}")


def _run(read: Callable[[], "forwhom.Trial"], out: Path, **options: Any) -> None:
    from forwhom.analysis.job import MAIN_FILES
    from forwhom.cli.display import showing_progress
    from forwhom.report.folder import require_writable

    require_writable(out, MAIN_FILES)
    trial = read()
    print(trial, end="\n\n", file=sys.stderr)
    with showing_progress():
        analysis = forwhom.analyze(trial, **options)
        analysis.save(out)
    width = min(shutil.get_terminal_size().columns, 100)
    for paragraph in repr(analysis).split("\n\n"):
        print(textwrap.fill(paragraph, width), end="\n\n")
    print(f"Report: {out / 'report.html'}")


def _split(lists: list[str] | None) -> list[str]:
    return [name.strip() for names in lists or [] for name in names.split(",") if name.strip()]


def _number_or_name(text: str | None) -> float | str | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


def main() -> None:
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app()
    except ForwhomError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)

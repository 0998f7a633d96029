"""The commands that analyze a trial."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import typer

import forwhom
from forwhom.cli.options import Jobs, Out, Seed, option, with_flags
from forwhom.cli.saving import keep, prepare
from forwhom.errors import ForwhomError
from forwhom.options import FLAGS, Mark, Target

_FOR_WORKERS = (
    *("forwhom.analysis.job", "fontTools.subset", "PIL.PngImagePlugin"),
    *(f"matplotlib.backends.backend_{kind}" for kind in ("pdf", "svg", "agg")),
)

Trust = Annotated[
    int | None, option("R", "The trust check's effort, by default up to 200; 0 skips it.")
]


def demo(
    trial: Annotated[
        Literal["pressure", "survival"],
        typer.Argument(help="Blood pressure, with a modifier; or survival, with one hazard ratio."),
    ] = "pressure",
    trust_replicates: Trust = None,
    out: Out = Path("forwhom-demo"),
    seed: Seed = None,
    jobs: Jobs = None,
) -> None:
    """Analyze a simulated trial whose truth is known."""
    from forwhom.analysis.demo import DEMOS

    chosen = DEMOS[trial]
    options = {"note": chosen.note, "trust_replicates": trust_replicates, "random_state": seed}
    _run(lambda: (chosen.trial(), options), out, jobs)


@with_flags(FLAGS)
def analyze(
    file: Annotated[
        Path, typer.Argument(help="Text, Excel, Parquet, SAS, Stata, SPSS or R; or plan.toml.")
    ],
    *,
    target: Annotated[
        str | None,
        option(
            "|".join([*get_args(Target), "FILE"]),
            "The population that effects describe, or a file of other patients; by default all.",
        ),
    ] = None,
    level: Annotated[float | None, option("P", "Of every interval; by default 0.95.")] = None,
    trust_replicates: Trust = None,
    out: Out = Path("forwhom-results"),
    seed: Seed = None,
    jobs: Jobs = None,
    **flags: Any,
) -> None:
    """Estimate a treatment's effect, test whether it varies, and write a report."""
    own = {"target": target, "level": level, "trust_replicates": trust_replicates, "seed": seed}
    own = {name: value for name, value in own.items() if value is not None}
    if file.suffix.lower() == ".toml":
        for name in flags | own:
            raise ForwhomError(f"A plan holds its own options: set {name} in {file.name}.")
        from forwhom.analysis.plan import read_plan

        return _run(lambda: read_plan(file), out, jobs)
    if not flags.keys() >= {"outcome", "treatment"}:
        raise ForwhomError(
            "Name the columns of the outcome and the arms with --outcome and --treatment."
        )
    own["random_state"] = own.pop("seed", None)
    return _run(lambda: (forwhom.Trial(file, **flags), own), out, jobs)


def predict(
    model: Annotated[Path, typer.Argument(help="A model.forwhom that analyze or save wrote.")],
    file: Annotated[Path, typer.Argument(help="New patients, with the trial's covariates.")],
    out: Annotated[Path, option("FILE.csv", "For a row per patient, in order.")],
    table: Annotated[str | None, option("NAME", "The sheet or R object in the file.")] = None,
    id: Annotated[str | None, option("COL", "A column to copy beside each effect.")] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add each covariate's part in each effect.")
    ] = False,
    background: Annotated[
        Path | None, option("FILE", "Explain against these patients, not the new ones.")
    ] = None,
    encoding: Annotated[str | None, option("NAME", FLAGS["encoding"].help)] = None,
    decimal: Annotated[Mark | None, option(None, FLAGS["decimal"].help)] = None,
) -> None:
    """Give new patients' effects, and flag those outside the trial's range."""
    from forwhom.analysis.prediction import predict_file
    from forwhom.cli.display import showing_progress

    with showing_progress():
        scored = predict_file(
            model, file, out, table, id, explain, background, encoding=encoding, decimal=decimal
        )
    print(f"Effects for {len(scored):,} patients: {out}")
    if outside := (scored["outside_range"] != "").sum():
        print(f"{outside:,} have a value or a gap that the trial never had: see outside_range.")


def _run(
    read: Callable[[], tuple[forwhom.Trial, dict[str, Any]]], out: Path, jobs: int | None
) -> None:
    from forwhom import processes

    with processes.kept(jobs, *_FOR_WORKERS):  # first, so that they start while this one imports
        from forwhom.analysis.job import MAIN_FILES
        from forwhom.cli.display import print_paragraphs, showing_progress

        prepare(out, MAIN_FILES)
        trial, options = read()
        print(trial, end="\n\n", file=sys.stderr)
        with showing_progress():
            analysis = forwhom.analyze(trial, n_jobs=jobs, **options)
            keep(analysis.save, out)
    print_paragraphs(repr(analysis).split("\n\n"))
    print(f"Report: {out / 'report.html'}")

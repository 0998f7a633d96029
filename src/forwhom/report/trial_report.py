"""Assemble the report on a whole trial."""

from collections.abc import Sequence

import forwhom
from forwhom.data.trial import Trial
from forwhom.errors import quote
from forwhom.inference.findings import Findings
from forwhom.report.page import Exhibit, Page, Part, Section
from forwhom.report.sections import sections
from forwhom.report.tables import analysis_set, readable
from forwhom.report.verdict import verdict


def trial_page(
    trial: Trial, contrasts: Sequence[Findings], warnings: list[str], seed: int, note: str | None
) -> Page:
    several = len(contrasts) > 1
    parts = [Part(None, [_analysis_set(trial)])]
    for number, findings in enumerate(contrasts, 1):
        heading = f"{findings.trial.arm_label(1)} against {findings.trial.arm_label(0)}"
        prefix = f"contrast-{number}-"
        parts.append(
            Part(heading, sections(findings), prefix) if several else Part(None, sections(findings))
        )
    parts.append(Part("For the whole trial" if several else None, [_methods(trial, seed)]))
    treated = ", ".join(trial.arm_label(code) for code in range(1, len(trial.arms)))
    return Page(
        title="For whom does the treatment work?",
        subtitle=f"Arms: {treated} against {trial.arm_label(0)}. Outcome: {trial.outcome_name}.",
        summaries=[verdict(findings) for findings in contrasts],
        parts=parts,
        warnings=warnings,
        banner=note,
    )


def _analysis_set(trial: Trial) -> Section:
    roles = [f"The arms are in {trial.treatment_name!r} and the outcome is {trial.outcome_name!r}"]
    if trial.binary:
        roles.append(f"{trial.event!r} counts as the event")
    if trial.better:
        roles.append(f"{trial.better} is better")
    if trial.clustered:
        roles.append(f"patients are in {trial.n_units:,} clusters of {trial.cluster_name!r}")
    if trial.weighted:
        roles.append(f"they are weighted by {trial.weights_name!r}")
    covariates = (
        f"The covariates are {quote(trial.covariates, 60)}. Patients with missing covariates are "
        "kept. The results hold only if all covariates were measured before treatment."
    )
    table = analysis_set(trial)
    shown = readable(table, {name: name.capitalize() for name in table.columns})
    caption = "Rows are excluded only for having no outcome or no arm."
    exhibit = Exhibit("analysis-set", caption, None, table, shown, text_columns=2)
    return Section("Who was analyzed", ["; ".join(roles) + ".", covariates], [exhibit])


def _methods(trial: Trial, seed: int) -> Section:
    return Section(
        "Methods",
        [
            "Average, subgroup and held-out effects are means of cross-fitted doubly robust "
            "scores. Expected outcomes came from a sparse additive model with a regression forest "
            "on its residuals; the chance of treatment was "
            + (
                "known from the design. "
                if trial.known_allocation
                else "estimated in the same way. "
            )
            + ("Folds and standard errors kept clusters whole. " if trial.clustered else "")
            + "The global test is a weighted harmonic mean of score tests, calibrated by random "
            "sign flips. Covariates were tested by maximum score tests with Westfall and Young's "
            "adjustment, and subgroup interactions with Holm's. Per-patient effects are posterior "
            "means and central intervals of a Bayesian sum of lines, curves, steps and their "
            "products, from four reversible-jump chains. Rankings and rules were "
            "judged on five sequential folds. All effects are differences, treated minus control.",
            f"forwhom {forwhom.__version__}, seed {seed}.",
        ],
    )

"""The trust check in the report: its section, and what it adds to the verdict."""

import math
from collections.abc import Iterator

import pandas as pd
from scipy import special

from forwhom.analysis.findings import Findings
from forwhom.report.page import Exhibit, Section, drawn
from forwhom.report.pictures import Picture
from forwhom.report.style import Style
from forwhom.report.tables import readable
from forwhom.results import critical_value
from forwhom.simulation.reliability import POWER, TrustCheck
from forwhom.simulation.tally import UNUSUAL

_SUBGROUP = 1 / 3  # of the patients, as in the trust check
_LOW_COVERAGE, _LOW_FOR_THE_UNUSUAL = 0.9, 0.8


def trust_sections(trust: TrustCheck | None, style: Style) -> Iterator[Section]:
    if trust is None:
        return
    text = [
        "Known effects were planted in simulated trials with these patients' covariates, this "
        "design and this much noise, and the methods were run again. Brackets hold Monte Carlo "
        "errors. Other shapes of effect may be harder than these.",
        f"With one effect for all, the global test {false_alarms(trust)}",
    ]
    if trust.copy_size:
        text.append(
            f"To save time, each simulated trial had {trust.copy_size:,} of the patients. Effects "
            "and errors are scaled to the precision of the whole trial."
        )
    caption = (
        "How large a variation the test can find. One much smaller than in the table would usually "
        "be missed. The subgroup is the top third of a covariate, where it has that many values."
    ) + style.unit_note
    data = trust.detectable.reset_index()
    headings = {"effect": "Planted effect", "sd": "SD found 4 times in 5"}
    sizes = data.assign(**style.factor * data.filter(regex="^(sd|difference)"))
    shown = readable(_capitalized(sizes), headings | {"difference": "Subgroup minus the rest"})
    picture = style.drawn(trust.plot, "x") if len(data) else None
    power = Exhibit("detectable", caption, picture, data, shown)
    coverage = accuracy_exhibit(trust.table, drawn(trust.plot_coverage, 3), trust.planted_sd, style)
    yield Section("Can we trust this?", text, [power, coverage] if len(data) else [coverage])


def false_alarms(trust: TrustCheck) -> str:
    return (
        f"raised a false alarm in {trust.false_positives:.1%} ({trust.false_positives_mcse:.1%}) "
        f"of {trust.null_trials:,} simulated trials. Its level allows {100 * trust.alpha:.3g}%."
    )


def _capitalized(data: pd.DataFrame) -> pd.DataFrame:
    return data.assign(effect=data["effect"].map(str.capitalize)) if "effect" in data else data


def accuracy_exhibit(
    table: pd.DataFrame,
    picture: Picture | None,
    planted_sd: float | None = None,
    style: Style | None = None,
) -> Exhibit:
    data = table.reset_index()
    headings = {"effect": "Planted effect"} if "effect" in data else {}
    headings |= {"method": "Method", "replicates": "Trials"}
    headings |= {
        "coverage": "Coverage",
        "unusual_coverage": "Of the unusual",
        "rmse": "Typical error",
    }
    headings |= {"failures": "Failed fits"} if data["failures"].any() else {}
    sizes = data.filter(regex="^(rmse|width)(_mcse)?$") * (style.factor if style else 1)
    shown = readable(_capitalized(data.assign(**sizes)), headings | {"width": "Interval width"})
    caption = (
        "Intervals should hold the truth for 95% of patients: a coverage of 0.95. The unusual are "
        f"the {UNUSUAL:.0%} whose true effect is furthest from the average."
    )
    if planted_sd is not None and style is not None:
        caption += (
            f" The effects that vary have an SD of {style.amount(planted_sd)}, near the edge of "
            "what can be found, where intervals do worst. This report's numbers are the Bayesian "
            "model's."
        )
    labels = 2 if "effect" in data else 1
    return Exhibit(
        "accuracy", caption, picture, data, shown, text_columns=labels, folded=picture is not None
    )


def what_could_be_missed(findings: Findings, style: Style) -> str:
    trust, said = findings.trust, "The effect is not proved equal for all."
    gap = None if trust is None else trust.detectable["difference"].dropna().get("subgroup")
    if gap is not None:
        return (
            f"{said} A trial like this one finds, four times in five, a large subgroup whose "
            f"effect differs from the rest's by {style.amount(gap)}; less could be missed."
        )
    reach = critical_value(1 - findings.alpha / findings.n_contrasts) + special.ndtri(POWER)
    least = reach * findings.own_average.se / math.sqrt(_SUBGROUP * (1 - _SUBGROUP))
    if not 0 < least < math.inf:
        return f"{said} Differences could have been missed."
    return (
        f"{said} Even if a third of the patients differed from the rest by {style.amount(least)}, "
        "this trial could well have missed it."
    )


def how_far_to_trust(trust: TrustCheck | None) -> str:
    advice = "Read each patient's number with its interval"
    rows = None if trust is None else trust.table.xs("Bayesian", level="method")
    if rows is None or (coverage := rows["coverage"].dropna()).empty:
        return f"{advice}, which is right on average over patients and no promise for each one."
    low, high = f"{coverage.min():.0%}", f"{coverage.max():.0%}"
    caution = ", so take them as too narrow" if coverage.min() < _LOW_COVERAGE else ""
    sentence = (
        f"{advice}. In {rows['replicates'].sum()} simulations of this trial, those held the truth "
        f"for {low if low == high else f'{low} to {high}'} of patients{caution}."
    )
    if (unusual := rows["unusual_coverage"].dropna()).empty:
        return sentence
    low_for_them = unusual.mean() < _LOW_FOR_THE_UNUSUAL
    caution = ": a few patients may differ more than their intervals say" if low_for_them else ""
    return (
        f"{sentence} Of the {UNUSUAL:.0%} whose effect was furthest from the average, they held it "
        f"for {unusual.mean():.0%}{caution}."
    )

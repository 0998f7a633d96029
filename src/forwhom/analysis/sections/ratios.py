"""The appendix on an outcome's ratios."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from forwhom.analysis.findings import Findings
from forwhom.analysis.sections.subgroups import subgroup_exhibits, subgroup_notes
from forwhom.analysis.sections.trust import false_alarms
from forwhom.outcomes.outcome import named
from forwhom.report.formats import p_clause
from forwhom.report.page import Section, drawn
from forwhom.report.style import Style
from forwhom.report.tables import exhibit_of


def ratio_sections(findings: Findings, style: Style) -> Iterator[Section]:
    """The tests of every ratio, and the exhibits of the one that the verdict speaks of."""
    if (leading := findings.leading_ratio) is None:
        return
    rows = [
        {"scale": named(scale).capitalize(), "p_constant": each.p_heterogeneity}
        | {"modifiers": ", ".join(map(style.name, each.importance.modifiers)) or "none"}
        | each.average_effect.interval()
        for scale, each in findings.ratios.items()
    ]
    headings = {"scale": "", "ratio": "Overall", "p_constant": "Same for all? p"}
    caption = (
        "A constant ratio says that the treatment acts alike in all; the difference says who gains "
        "most. The overall ratios are marginal: they compare the arms as wholes. Each test asks "
        "whether one ratio holds for every kind of patient."
    )
    table = pd.DataFrame(rows)
    exhibits = [exhibit_of("ratios", caption, None, table, headings | {"modifiers": "Varies with"})]
    exhibits += subgroup_exhibits(findings, leading.scale, style)
    stem, text = leading.scale.replace("_", "-"), []
    for number, curve in enumerate(leading.curves if leading.heterogeneous else [], 1):
        name, values = style.name(curve.table.index.name), curve.table.rename_axis("value")
        caption = f"The {named(leading.scale)} along {name}, among patients of like prognosis."
        headings = {"value": name, "ratio": "Ratio"}
        plot = drawn(replace(curve, table=curve.table.rename_axis(name)).plot)
        exhibits.append(
            exhibit_of(f"{stem}-{number}", caption, plot, values, headings, folded=True)
        )
    if (p := leading.average_effect.p_proportional) is not None:
        text.append(f"The test that the {named(leading.scale)} holds throughout has {p_clause(p)}.")
    if (trust := leading.trust) is not None:
        text.append(f"With one {named(leading.scale)} for all, its test {false_alarms(trust)}")
    yield Section("As ratios", text + subgroup_notes(leading, style), exhibits)

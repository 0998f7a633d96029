"""How far the patients who left would have to differ for the conclusion to change."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import scipy

from forwhom.errors import ForwhomError
from forwhom.figures import arms as figures
from forwhom.figures.plotting import Axes
from forwhom.inference.estimand import Estimand
from forwhom.inference.estimate import Estimate
from forwhom.inference.sample import modelled_rows
from forwhom.inference.scores import Scores, scores
from forwhom.outcomes.continuous import Continuous
from forwhom.results import TableResult, alpha_of
from forwhom.trial.trial import Trial

_SHIFTS = 11


@dataclass(frozen=True, repr=False)
class TippingPoint(TableResult):
    """A row for each shift of the unseen treated patients' outcomes, with the effect under it.

    `shift` is where the interval first reaches zero, or 0 if it holds zero already. `sd` is that
    of the outcomes that were seen, and `share` the part of the treated arm that was not.
    """

    table: pd.DataFrame
    shift: float
    sd: float
    share: float
    label: str

    @property
    def title(self) -> str:
        if not self.shift:
            return "The interval holds zero with no shift"
        return f"The interval reaches zero if the treated who left are shifted by {self.shift:.3g}"

    def plot(self, ax: Axes | None = None) -> Axes:
        return figures.tipping(ax, self.table, self.shift, self.label)


def tipping_point(
    trial: Trial | Scores, *, level: float = 0.95, random_state: int | None = None
) -> TippingPoint:
    """The average effect if the treated who left differ from those like them who stayed.

    Their outcomes at the endpoint are shifted from what their baseline and earlier visits
    predict, toward no effect. Controls who left are not shifted. It is the delta adjustment of a
    pattern-mixture model, and serves a number at a single visit too.

    Example:
        >>> fw.tipping_point(trial).shift
    """
    scored = scores(trial, random_state=random_state)
    trial, treated = scored.trial, scored.trial.treatment
    left = np.isnan(trial.y) * treated
    if not isinstance(trial.outcome, Continuous) or not trial.weights @ left:
        raise ForwhomError(
            "A tipping point needs visits or a number as the outcome, and treated patients who "
            "lack it at the endpoint."
        )
    inverse = treated / scored.nuisance.propensity[:, trial.pair[1]]
    share, effect = (
        Estimate.mean(left, trial.weights * inverse, trial.unit),
        Estimand(scored).estimate,
    )

    def shifted(shift: float) -> Estimate:
        value, influence = (
            effect.value + shift * share.value,
            effect.influence + shift * share.influence,
        )
        return replace(effect, value=value, influence=influence)

    def beyond(shift: float) -> float:
        return shifted(shift).interval(level).p_value - alpha_of(level)

    undoing = -effect.value.item() / share.value.item()
    shift = scipy.optimize.brentq(beyond, 0, undoing, rtol=1e-10) if beyond(0) < 0 else 0.0
    sd = float(np.nanstd(trial.y[modelled_rows(trial)]))
    grid = _round_steps(max(1.25 * abs(shift), sd)) * (np.sign(undoing) or 1) + 0.0
    table = pd.concat([shifted(each).to_frame(level) for each in grid])
    table = table.set_axis(pd.Index(grid, name="shift"))
    return TippingPoint(table, shift, sd, share.value.item(), trial.effect_label)


def _round_steps(reach: float) -> np.ndarray:
    return float(f"{reach / (_SHIFTS - 3):.1g}") * np.arange(_SHIFTS)

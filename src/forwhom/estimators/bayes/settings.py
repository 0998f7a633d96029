"""The constants of fitting and predicting. Those of the prior are in `kernels/bayes/settings`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SamplingSettings:
    chains: int = 4  # as Vehtari et al. (2021) advise
    warm_up: int = 50  # sweeps: enough for most trials, and a doubling gives the rest more
    draws: int = 100  # kept of each chain: ten lie beyond each end of a 95% interval
    probes: int = 50  # patients whose effects the diagnostics follow
    # Chains double while R-hat exceeds `settled`, and then on while it exceeds `acceptable`. At
    # 1.1, the chains' disagreement leaves the pooled mean with 3% more error.
    settled: float = 1.1
    doublings_to_settle: int = 2
    acceptable: float = 1.2
    most_doublings: int = 4
    doubled_rows: int = 80_000  # each doubling counts the rows twice, up to this, to bound the time
    indices: int = 2  # one starts in the baseline, and one in the effect
    fewest_for_an_index: int = 3  # covariates; products of factors serve for fewer

    @property
    def sweeps(self) -> int:
        return self.warm_up + self.draws


@dataclass(frozen=True)
class ViewSettings:
    """Chosen so that a mistyped or far value moves no estimate much, and a long tail is kept."""

    margin: float = 0.15  # of a column's range, which a new patient's value may go beyond
    fence: float = 1.5  # values stop this many times the distance from the median past the outer 1%
    skewed: float = 0.96  # a column correlated less with its normal scores is offered both ways
    furthest: float = 20.0  # SDs outside the range, after which intervals stop widening


@dataclass(frozen=True)
class CorrectionSettings:
    least_propensity: float = 0.05  # if estimated: the level at which overlap is called poor
    # Prior SD of the change in the effect for each unit of the noise's SD. Tuned on the
    # benchmark's skewed outcomes.
    slope_sd: float = 0.7
    # Prior SD of a group's own difference, in standard errors of the average effect: the average
    # effect itself, in a trial with 90% power.
    group_sd: float = 3.2


@dataclass(frozen=True)
class DiscrepancySettings:
    """Tuned on the `strength` study with another seed, for the least coverage at a given width.

    Sizes are SDs between patients, in standard errors of the average effect.
    """

    # A term of a set form is normal about this size, since the model itself would find a large one.
    size: float = 1.85
    size_sd: float = 1.5
    grid_size: float = 5.0  # just past what the global test finds, which the model may still miss
    gridded: float = 0.4  # the chance that the discrepancy is a grid, and no term
    # Of a discrepancy against none. They bear on the estimate, and hardly on the interval.
    prior_odds: float = 1.0
    # The columns that the model has found an effect in get up to this share of the search: half
    # of it where that effect's variance is `found`.
    heredity: float = 0.5
    found: float = 2.0
    candidates: int = 6000  # among 16 covariates, each product of two lines comes up 8 times
    paired: float = 0.7  # the share that have two factors, of which there are far more
    # The chances of a line, step, hinge, parabola and bump, higher for those with more forms;
    # and in a pair, of two lines and of two steps.
    kinds: tuple[float, ...] = (0.2, 0.35, 0.15, 0.1, 0.2)
    paired_kinds: tuple[float, ...] = (0.25, 0.75)
    grids: int = 600
    alone: float = 0.7  # the share of them that are of one covariate
    # The share of a covariate's patients over which a grid's correlation falls to 1/e, for one
    # covariate and for two.
    reach: tuple[float, ...] = (0.15, 0.3)
    least_noise: float = 0.25  # of the typical, so that no patient counts as more than 16


@dataclass(frozen=True)
class HurdleSettings:
    least_share: float = 0.4  # at the lowest value; a judgement of "often", not tuned
    # Of the rest, at any one value. Beyond it the outcome is a count, whose zero is not special:
    # on the benchmark's counts, two parts have 1.15 times the RMSE of one.
    most_tied: float = 0.2
    fewest_above: int = 10  # in each arm, to learn the amount from


SAMPLING, VIEWS, HURDLE = SamplingSettings(), ViewSettings(), HurdleSettings()
CORRECTION, DISCREPANCY = CorrectionSettings(), DiscrepancySettings()

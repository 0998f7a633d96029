"""The constants of the Bayesian model's prior, likelihood and proposals.

They are named tuples because Numba can read those as constants. "Tuned" means chosen for RMSE
and coverage on the `benchmark` study and about 20 of the thesis's scenarios, with another seed
than the published runs. Pairs are (baseline, effect).
"""

from typing import NamedTuple


class PriorSettings(NamedTuple):
    # The chance of k terms goes as (k + 1) ** -sparsity * decay ** k, and that of none is
    # multiplied by `none`. Tuned; a constant effect has a chance of 44%.
    sparsity: tuple[float, ...] = (0.5, 0.3)
    decay: float = 0.95
    none: tuple[float, ...] = (1.0, 7.0)
    # A coefficient is Student's t, with the fewest degrees of freedom that have a variance. Its
    # scale is half-normal, with this mean square in outcome SDs squared (tuned).
    freedom: float = 3.0
    scale_shape: float = 0.5
    scale_mean: tuple[float, ...] = (0.09, 0.03)
    # Of the level, the average effect and the propensity's line: three outcome SDs, so vague.
    fixed_variance: float = 9.0
    # Pseudo-counts, tuned but for the exponential's. A few terms in use outweigh them.
    growing: float = 0.6
    stopping: float = 2.4
    kind_counts: tuple[float, ...] = (1.3, 0.6, 0.2, 0.2, 0.12, 0.3)
    coding_counts: tuple[float, ...] = (0.0, 1.0, 0.4, 0.4)
    source_counts: tuple[tuple[float, ...], ...] = ((1.0, 1.0, 0.2), (1.0, 0.7, 1.0))
    concentration: float = 2.0
    # A covariate of many values can act in more ways than one of two, and is this much likelier.
    many_valued: float = 2.5
    # Each index's share of the chance that all covariates have together: about one's of a dozen.
    index_share: float = 0.08
    # The SD of a loading that is not zero: eight independent columns give an index an SD of one.
    loading_sd: float = 0.35
    # The share of loadings not zero is uniform up to this many columns, and thinner beyond.
    usual_loadings: float = 25.0
    # No term moves a trial's patient by more than this many coefficients.
    furthest: float = 3.0
    # Of a term's range in the trial, which a new patient may go beyond.
    margin: float = 0.25


class NoiseSettings(NamedTuple):
    # Of the noise, as a share of the outcome's: far below any trial's, and above rounding error.
    least_variance: float = 1e-5
    # SDs at which a residual is cut: normal noise loses almost nothing.
    outlying: float = 3.0
    # Times the arm's precision; a run of equal outcomes must not pass for certainty.
    most_precise: float = 10.0
    # Of each split being in use, so that about one is. A multiplier is gamma with this shape and
    # rate, so that most lie within a factor of two.
    split_chance: float = 0.15
    split_shape: float = 4.0
    # A cluster shift's SD is half-Cauchy about the root of this, an intraclass correlation of 0.1.
    cluster_variance: float = 0.1


class ProposalSettings(NamedTuple):
    """These set how fast the chains mix, and not what they converge to."""

    jumps: int = 26  # in a sweep, plus so many for each factor in use, up to a limit
    jumps_per_factor: float = 2.6
    most_jumps: int = 400
    index_moves: tuple[int, ...] = (1, 3)  # in a sweep: if only the baseline uses it, or the effect
    attended: float = 0.3  # the share of proposals that follow the residuals and not the prior
    memory: float = 0.7  # of the attention, from one look at the residuals to the next
    sweeps_per_look: int = 4


PRIOR, NOISE, PROPOSALS = PriorSettings(), NoiseSettings(), ProposalSettings()

"""The constants behind the tests, curves and rules, and how each was chosen."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    # For Monte Carlo error: the global test's p-value varies under twofold between seeds.
    test_flips: int = 1000
    tail_flips: int = 30  # past the last of these, the p-value follows the statistic's known tail
    # A simulated trial gets the whole test only if a rough one, with these flips, puts its p-value
    # between these multiples of the level. Its noise makes more false rejections than misses.
    first_flips: int = 128
    doubt: tuple[float, ...] = (0.1, 3.0)
    importance_flips: int = 3999
    most_bundles: int = 256  # beyond this, units flip in bundles, which costs little accuracy
    band_draws: int = 4000
    half_samples: int = 200  # as in grf
    permutation_trees: int = 300
    permutation_rows: int = 10_000  # a tree of four levels needs no more,
    permutation_units: int = 100  # if they span this many clusters
    trees_per_covariate: int = 10  # how often each is a candidate at a root, at the least

    # For power on the shapes of validation/power.py; the level holds whatever they are.
    most_paired: int = 16  # covariates
    importance_shares: tuple[float, ...] = (0.55, 0.2, 0.25)  # of lines, the bend and steps
    steps: int = 13  # evenly from the 10th to the 90th percentile
    furthest_score: float = 2.5  # normal scores stop here, so that no patient dominates a shape

    # By validation/error_rates.py: with rare events, a band covers 91% at 0 and 98% at 1.
    curve_floor: float = 0.8  # the share of the model's standard error that a curve's keeps

    # By convention.
    most_values_as_levels: int = 5
    large_for_knots: int = 1000  # patients, from which a curve has five knots and not four

    # By judgement, so that a constant effect seldom gets a rule; its value is tested regardless.
    rule_bands: int = 10
    most_questions: int = 400
    smallest_leaf: int = 20
    caution: tuple[float, ...] = (2.0, float("inf"), 3.0)  # as in rule_search.Caution
    leaf_cost: float = 9.0  # the z² that a further leaf of an effect tree must bring

    # For the share of the oracle's gain on the three-arm shapes of validation/decisions.py.
    arm_bands: int = 30
    unsmoothed: float = 0.15  # the part of a score's residual that the search sees
    arm_caution: tuple[float, ...] = (1.0, 1.0, 3.0)


SETTINGS = Settings()

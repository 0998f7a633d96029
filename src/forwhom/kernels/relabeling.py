"""What sets the kinds of forest apart: a node's responses, its constraints and its summary.

`observations` is (rows, 3): weight, outcome and treatment, the last two centered.
"""

import math
from typing import NamedTuple

import numpy as np

from forwhom.arrays import Floats, Integers
from forwhom.kernels import lanes
from forwhom.kernels.compiling import helper
from forwhom.kernels.lanes import Lanes
from forwhom.kernels.layout import Rules

# Lanes of a label, and so of a histogram slot. Responses sum to zero over the node. A child's
# size, which alpha and the imbalance penalty bound, is SPREAD - SHIFT**2 / MASS: its treatment
# variation under the stabilized rule, and its row count under the plain one.
RESPONSE, MASS, LOW, HIGH, SHIFT, SPREAD = range(6)

_ROUNDING = 1e-12


class Node(NamedTuple):
    splittable: bool
    total: Lanes  # the sum of the labels
    least: Lanes  # what each child needs, lane by lane
    least_gain: float  # anything smaller is rounding error


@helper
def _sum_moments(observations: Floats, rows: Integers) -> tuple[float, float, float, float, float]:
    weight = outcome = treatment = product = square = 0.0
    for row in rows:
        g, y, w = observations[row, 0], observations[row, 1], observations[row, 2]
        weight += g
        outcome += g * y
        treatment += g * w
        product += g * w * y
        square += g * w * w
    return weight, outcome, treatment, product, square


@helper
def summarize_leaf(observations: Floats, rows: Integers) -> Lanes:
    """A leaf's moments, or zeros if it abstains."""
    weight, outcome, treatment, product, square = _sum_moments(observations, rows)
    votes = weight > 1e-16
    share = votes / max(len(rows), 1)
    return lanes.pack(
        (weight * share, outcome * share, treatment * share, product * share, square * share, votes)
    )


@helper
def relabel(observations: Floats, rows: Integers, rules: Rules, labels: Floats) -> Node:
    """Write the label of the node's i-th row to labels[i]."""
    weight, outcome, treatment, product, square = _sum_moments(observations, rows)
    mean_outcome, mean_treatment = outcome / weight, treatment / weight
    variation = square - treatment * mean_treatment
    effect = (product - treatment * mean_outcome) / variation if rules.causal else 0.0

    lows = 0
    for position in range(len(rows)):
        row = rows[position]
        g, w = observations[row, 0], observations[row, 2] - mean_treatment
        residual = observations[row, 1] - mean_outcome
        response = w * (residual - effect * w) if rules.causal else residual
        if rules.stabilized:
            lows += w < 0
            label = lanes.pack((g * response, g, w < 0, w >= 0, g * w, g * w * w))
        else:
            label = lanes.pack((g * response, g, 1.0, 1.0, 0.0, 1.0))
        lanes.store(labels, position, label)

    count = len(rows)
    if rules.stabilized:
        needed, highs, size = rules.min_node_size, count - lows, variation
    else:
        needed, lows, highs, size = max(1, math.ceil(rules.alpha * count)), count, count, count
    identified = weight > 1e-16 and (variation >= 1e-10 or not rules.causal)
    return Node(
        identified and min(lows, highs) >= 2 * needed,
        lanes.pack((0.0, weight, lows, highs, 0.0, size)),
        lanes.pack((-np.inf, 1e-6 * weight, needed, needed, -np.inf, -np.inf)),
        _ROUNDING * weight * (mean_outcome**2 + effect**2),
    )

"""The value of a term for each patient, in training and in prediction alike."""

from typing import Any

import numpy as np

from forwhom.arrays import Floats
from forwhom.kernels.bayes.layout import BUMP, HINGE, KNOTS, LINE, STEP, Columns, Records
from forwhom.kernels.compiling import helper, routine

_ONE, _ZERO = np.float32(1), np.float32(0)
_FURTHEST = 3  # no term moves a trial's patient by more than this many coefficients
_MARGIN = 0.25  # of a term's range in the trial, which a new patient may go beyond


@routine
def quantile(knots: Floats, share: float) -> float:
    position = share * (KNOTS - 1)
    below = min(int(position), KNOTS - 2)
    return float(knots[below] + (position - below) * (knots[below + 1] - knots[below]))


@helper
def _lift(share: float) -> float:
    """Zero half of the time, as for a subgroup; otherwise about Cauchy, as for a multiplier."""
    beyond = max(abs(4 * share - 2) - 1, 0.0)
    return float(np.sign(share - 0.5) * np.tan(1.55 * beyond))


@helper
def _logistic(value: Any) -> Any:
    """Close to it, in arithmetic that vector units can do."""
    value = min(max(value * np.float32(1 / 32), -_ONE), _ONE)
    rising, falling = _ONE + value, _ONE - value
    for _ in range(4):
        rising, falling = rising * rising, falling * falling
    return rising / (rising + falling)


@routine
def multiply_out(columns: Columns, factors: Records, order: int, product: Floats) -> None:
    for row in range(len(product)):
        product[row] = 1
    for position in range(order):
        factor = factors[position]
        x, knots = columns.values[factor.column], columns.quantiles[factor.column]
        lift = np.float32(_lift(factor.lift) if order > 1 else 0)
        at, slope = np.float32(quantile(knots, factor.place)), np.float32(factor.direction)
        kind = factor.kind
        if columns.two_valued[factor.column]:
            kind, at = LINE, knots[0] if factor.direction > 0 else knots[-1]
            slope /= knots[-1] - knots[0]
        elif kind == LINE:
            at = _ZERO
        if kind == LINE:
            for row in range(len(product)):
                product[row] *= slope * (x[row] - at) + lift
        elif kind == STEP:
            slope *= np.float32(150.0 ** (factor.width**2))
            for row in range(len(product)):
                product[row] *= _logistic(slope * (x[row] - at)) + lift
        elif kind == HINGE:
            for row in range(len(product)):
                product[row] *= max(slope * (x[row] - at), _ZERO) + lift
        elif kind == BUMP:
            slope = np.float32(0.3 * 6.0**factor.width)
            for row in range(len(product)):
                distance = slope * (x[row] - at)
                base = _ONE + distance * distance
                product[row] *= _ONE / (base * base) + lift
        else:
            for row in range(len(product)):
                product[row] *= (x[row] - at) * (x[row] - at) + lift


@routine
def standardize(term: Any, product: Floats) -> None:
    """Set the term's center, gain and limits from its product over the trial's patients."""
    first = low = high = product[0]
    total = squares = _ZERO
    for row in range(len(product)):
        total += product[row] - first
        squares += (product[row] - first) * (product[row] - first)
        low, high = min(low, product[row]), max(high, product[row])
    shift = total / len(product)
    term.center = first + shift
    spread = np.sqrt(np.maximum(squares / len(product) - shift * shift, 0.0))
    size = max(spread, max(high - term.center, term.center - low) / _FURTHEST)
    varies = 1e-4 * abs(term.center) + 1e-12 < size < 1e15
    term.gain = 1 / size if varies else 0
    term.low, term.high = low - _MARGIN * (high - low), high + _MARGIN * (high - low)

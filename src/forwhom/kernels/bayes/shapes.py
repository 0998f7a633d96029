"""The value of a term for each patient, in training and in prediction alike."""

from typing import Any

import numpy as np

from forwhom.arrays import Floats
from forwhom.kernels.bayes.layout import (
    BUMP,
    EXPONENTIAL,
    HINGE,
    KNOTS,
    LINE,
    STEP,
    Columns,
    Records,
)
from forwhom.kernels.bayes.settings import PRIOR
from forwhom.kernels.compiling import inline_routine, routine, signed

_ONE, _ZERO = np.float32(1), np.float32(0)
_STEEPEST = np.float32(7)  # exponent: twelve such factors still fit in single precision


@routine
def quantile(knots: Floats, share: float) -> float:
    position = share * (KNOTS - 1)
    below = min(int(position), KNOTS - 2)
    return float(knots[below] + (position - below) * (knots[below + 1] - knots[below]))


@inline_routine
def _lift(share: float) -> float:
    """Zero half of the time, as for a subgroup; otherwise about Cauchy, as for a multiplier."""
    beyond = max(abs(4 * share - 2) - 1, 0.0)
    return float(np.sign(share - 0.5) * np.tan(1.55 * beyond))


@inline_routine
def is_straight(columns: Columns, factor: Any) -> bool:
    return bool(columns.two_valued[factor.column] or factor.kind == LINE)


@inline_routine
def are_alike(columns: Columns, first: Any, second: Any, order: int) -> bool:
    """Whether either factor gives a term of this order the same values, or their negatives."""
    same_curve = (first.kind, first.place, first.width) == (second.kind, second.place, second.width)
    straight = is_straight(columns, first) and is_straight(columns, second)
    turned = first.direction != second.direction and not (straight and order == 1)
    lifted = order > 1 and _lift(first.lift) != _lift(second.lift)
    return bool(
        first.column == second.column and (straight or same_curve) and not (turned or lifted)
    )


@inline_routine
def _logistic(value: Any) -> Any:
    """Close to it, in arithmetic that vector units can do."""
    value = min(max(value * np.float32(1 / 32), -_ONE), _ONE)
    rising, falling = _ONE + value, _ONE - value
    for _ in range(4):
        rising, falling = rising * rising, falling * falling
    return rising / (rising + falling)


@inline_routine
def _exp(value: Any) -> Any:
    """Likewise, by Padé's approximant of its sixteenth root."""
    half = min(max(value, -_STEEPEST), _STEEPEST) * np.float32(1 / 32)
    even = _ONE + half * half * np.float32(1 / 3)
    root = (even + half) / (even - half)
    for _ in range(4):
        root *= root
    return root


@inline_routine
def first_index(columns: Columns) -> int:
    return signed(columns.starts[-1] - columns.indices)


@inline_routine
def _next_row(matrix: Floats, weights: Floats, start: int) -> tuple[Floats, Any, int]:
    """The first from `start` that has a weight, that weight, and where to go on from."""
    for source in range(start, len(weights)):
        if weights[source] != 0:
            return matrix[source], np.float32(weights[source]), source + 1
    return matrix[0], _ZERO, len(weights)


@routine
def combine(matrix: Floats, weights: Floats, total: Floats) -> None:
    """The weighted sum of the first rows, four at a time to save passes over memory."""
    for row in range(len(total)):
        total[row] = 0
    start = 0
    while start < len(weights):
        a, of_a, start = _next_row(matrix, weights, start)
        b, of_b, start = _next_row(matrix, weights, start)
        c, of_c, start = _next_row(matrix, weights, start)
        d, of_d, start = _next_row(matrix, weights, start)
        for row in range(len(total)):
            total[row] += of_a * a[row] + of_b * b[row] + of_c * c[row] + of_d * d[row]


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
            slope *= np.float32(150.0 ** (np.square(factor.width)))
            for row in range(len(product)):
                product[row] *= _logistic(slope * (x[row] - at)) + lift
        elif kind == EXPONENTIAL:
            slope *= np.float32(0.15 * 12.0**factor.place)
            for row in range(len(product)):
                product[row] *= _exp(slope * x[row]) + lift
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


@inline_routine
def _ordered(bits: Any) -> Any:
    """A float's bits as an integer in the same order, and back. Only integers' minima vectorize."""
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@routine
def standardize(term: Any, product: Floats) -> None:
    """Set the term's center, gain and limits from its product over the trial's patients."""
    first, bits = product[0], product.view(np.int32)
    least = most = _ordered(bits[0])
    total = squares = _ZERO
    for row in range(len(product)):
        total += product[row] - first
        squares += (product[row] - first) * (product[row] - first)
        key = _ordered(bits[row])
        least, most = min(least, key), max(most, key)
    low = np.int32(_ordered(least)).view(np.float32)
    high = np.int32(_ordered(most)).view(np.float32)
    shift = total / len(product)
    term.center = first + shift
    spread = np.sqrt(np.maximum(squares / len(product) - shift * shift, 0.0))
    size = max(spread, max(high - term.center, term.center - low) / PRIOR.furthest)
    varies = 1e-4 * abs(term.center) + 1e-12 < size < 1e15
    term.gain = 1 / size if varies else 0
    margin = PRIOR.margin * (high - low)
    term.low, term.high = low - margin, high + margin

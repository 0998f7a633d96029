"""Each draw's value for a block of patients."""

import numpy as np

from forwhom.arrays import Floats, Integers
from forwhom.kernels.bayes.layout import Columns, Draws
from forwhom.kernels.bayes.shapes import combine, first_index, multiply_out, quantile
from forwhom.kernels.compiling import kernel


@kernel
def add_terms(
    draws: Draws,
    columns: Columns,
    gaps: Integers,
    fillings: Floats,
    multipliers: Floats,
    product: Floats,
    sums: Floats,
) -> None:
    """Add the terms, times `multipliers` (outputs, codings), to sums (outputs, draws, rows).

    The cells in `gaps` (gaps, 2), a column and a row each, take another value in each draw: the
    column's quantile in `fillings` (draws, columns). `product` (rows) is scratch.
    """
    first_term = first_factor = 0
    for draw in range(len(draws.sizes)):
        for gap in range(len(gaps)):
            column, row = gaps[gap, 0], gaps[gap, 1]
            columns.values[column, row] = quantile(
                columns.quantiles[column], fillings[draw, column]
            )
        for number in range(columns.indices):
            index = columns.values[first_index(columns) + number]
            combine(columns.values, draws.loadings[draw, number], index)
        for slot in range(first_term, first_term + draws.sizes[draw]):
            term, multiplied = draws.terms[slot], False
            low, high, center = term.low, term.high, term.center
            for output in range(len(sums)):
                weight = np.float32(multipliers[output, term.coding] * term.coefficient * term.gain)
                if weight == 0:
                    continue
                if not multiplied:
                    multiply_out(columns, draws.factors[first_factor:], term.order, product)
                total, multiplied = sums[output, draw], True
                for row in range(len(product)):
                    total[row] += weight * (min(max(product[row], low), high) - center)
            first_factor += term.order
        first_term += draws.sizes[draw]

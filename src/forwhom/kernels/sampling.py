"""Draw each tree's rows, and copy them to where the tree can work on them in the cache."""

import numpy as np

from forwhom.arrays import Floats, Integers
from forwhom.kernels import lanes
from forwhom.kernels.compiling import helper
from forwhom.kernels.layout import Predictors, Rules, Scratch, Units
from forwhom.kernels.random import shuffle_front, start_stream


@helper
def _count_up(items: Integers) -> None:
    for item in range(len(items)):
        items[item] = item


@helper
def draw_units(rules: Rules, seed: int, tree: int, scratch: Scratch) -> None:
    """Put a tree's units at the front of `scratch.units`. Each group has its own random stream."""
    if tree % rules.group_size == 0:
        start_stream(scratch.random, seed, tree // rules.group_size)
        _count_up(scratch.units)
        _count_up(scratch.bundles)
        among, drawn = len(scratch.units), rules.group_units
    else:
        # When a tree takes its group's whole sample, only the honest split is left to draw.
        among = rules.group_units
        drawn = rules.growing_units if rules.tree_units == among else rules.tree_units
    shuffle_front(scratch.random, scratch.units[:among], drawn)


@helper
def gather_rows(
    units: Units, observations: Floats, rules: Rules, in_bag: Integers, scratch: Scratch
) -> tuple[int, int]:
    """Number the drawn units' rows, mark the units' bits, and count growing rows and all rows."""
    source, growing, count = scratch.source, 0, 0
    clustered = len(scratch.units) < len(units.rows)
    for position in range(rules.tree_units):
        unit = scratch.units[position]
        in_bag[unit >> np.uint32(3)] |= 1 << (unit & 7)
        if clustered:
            members = units.rows[units.starts[unit] : units.starts[unit + 1]]
            for member in range(len(members)):
                source[count + member] = members[member]
            if len(members) > units.most_rows:
                shuffle_front(scratch.random, source[count : count + len(members)], units.most_rows)
            count += min(len(members), units.most_rows)
        else:
            source[position] = units.rows[unit]
            count += 1
        growing = count if position < rules.growing_units else growing
    for row in range(count):
        scratch.order[row] = row
        lanes.store(scratch.observations, row, lanes.load(observations, source[row]))
    return growing, count


@helper
def reset_slots(predictors: Predictors, growing: int, scratch: Scratch) -> None:
    root_slots, slots = predictors.root_slots.view(np.uint64), scratch.slots.view(np.uint64)
    for row in range(growing):
        source = scratch.source[row]
        for word in range(slots.shape[1]):
            slots[row, word] = root_slots[source, word]

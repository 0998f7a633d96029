"""The arrays that describe a forest and its training, shared by the kernels and their callers."""

from typing import NamedTuple

from forwhom.arrays import Flags, Floats, Integers

# Lanes of a leaf: weighted means of 1, y, w, wy and ww over its rows, then 1 if it has a say.
WEIGHT, OUTCOME, TREATMENT, PRODUCT, SQUARE, VOTES = range(6)

NEVER_EXCEEDED = 0xFFFF  # the threshold of a leaf, which is its own left child


class Trees(NamedTuple):
    """Trees end to end. Node and leaf numbers count from the start of their own tree."""

    node_counts: Integers  # (trees)
    leaf_counts: Integers  # (trees)
    column: Integers  # (nodes) uint16
    threshold: Integers  # (nodes) uint16; a greater code goes right
    left_child: Integers  # (nodes) uint32; the right child is next to it
    leaf: Integers  # (nodes) uint32; set where the node is a leaf
    moments: Floats  # (leaves, lanes) float32
    in_bag: Integers  # (trees, units / 8) uint8, a bit for each unit


class Predictors(NamedTuple):
    """The coded covariates, and how to draw among them."""

    codes: Integers  # (rows, columns and their twins) uint16
    twin: Integers  # (columns) the column's copy in which missing values have the top code
    stepped: Flags  # (columns) whether a bin can hold several steps
    bundle_starts: Integers  # (bundles + 1) a candidate is one column from a bundle


class Units(NamedTuple):
    """What is sampled: clusters, or single rows."""

    starts: Integers  # (units + 1) into `rows`
    rows: Integers  # (rows) grouped by unit
    most_rows: int  # a unit contributes no more rows than this


class Rules(NamedTuple):
    """How trees are sampled and split."""

    causal: bool
    stabilized: bool
    pruned: bool
    group_size: int
    group_units: int
    tree_units: int
    growing_units: int
    min_node_size: int
    max_depth: int
    alpha: float
    imbalance_penalty: float
    candidate_counts: Integers  # a node draws its number of candidates uniformly from these


class Scratch(NamedTuple):
    """One thread's working memory."""

    random: Integers  # (1) uint64
    units: Integers  # (units)
    growing: Integers  # (rows)
    estimating: Integers  # (rows)
    bundles: Integers  # (bundles)
    candidates: Integers  # (bundles)
    labels: Floats  # (rows, lanes) each growing row's share of a histogram slot
    histograms: Floats  # ((batch + 1) * 64, lanes); all but the spare last are zero between uses
    pending: Integers  # (rows, 6) nodes that wait to be split

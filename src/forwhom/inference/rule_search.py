"""The best treatment rule of at most two questions, by exhaustive search."""

from typing import NamedTuple

import numpy as np

from forwhom.arrays import Flags, Floats
from forwhom.data.trial import Trial
from forwhom.inference.groups import cut_points, is_continuous, number

_BANDS = 10
_MOST_QUESTIONS = 400
_SMALLEST_LEAF = 20
_CAUTION = 2.0  # standard errors by which a group must beat the general choice


class Question(NamedTuple):
    """Is a column above a cut? A missing value answers no."""

    column: int
    cut: float
    yes: str
    no: str


class Leaf(NamedTuple):
    answers: tuple[tuple[Question, bool], ...]

    def members(self, X: Floats) -> Flags:
        members = np.ones(len(X), bool)
        for question, answer in self.answers:
            members &= (X[:, question.column] > question.cut) == answer
        return members

    def __str__(self) -> str:
        return " and ".join(q.yes if answer else q.no for q, answer in self.answers)


class Rule(NamedTuple):
    """One choice for everyone, reversed in the `exceptions`."""

    treat: bool
    exceptions: tuple[Leaf, ...]

    def treats(self, X: Floats) -> Flags:
        excepted = np.zeros(len(X), bool)
        for leaf in self.exceptions:
            excepted |= leaf.members(X)
        return ~excepted if self.treat else excepted


def questions_for(trial: Trial) -> list[Question]:
    """From the covariates alone, so that every fold may share them."""
    questions = []
    for name in trial.covariates:
        span = trial.encoding.columns_of(name)
        values = trial.X[:, span.start]
        gap = " or missing" if np.isnan(values).any() else ""
        if category := trial.encoding.categories.get(name):
            for column, level in enumerate(category.marked, span.start):
                questions.append(
                    Question(column, 0.5, f"{name} is {level}", f"{name} is not {level}{gap}")
                )
            continue
        if is_continuous(trial, name):
            cuts = cut_points(values, _BANDS)
        else:
            cuts = np.unique(values[~np.isnan(values)])[:-1]
        questions += [
            Question(span.start, cut, f"{name} > {number(cut)}", f"{name} ≤ {number(cut)}{gap}")
            for cut in cuts
        ]
    return questions


def search(X: Floats, benefits: Floats, questions: list[Question], depth: int) -> Rule:
    """The tree whose leaves gain most, less a margin for noise, over one choice for all."""
    treat = bool(benefits.sum() > 0)
    gains = -benefits if treat else benefits  # of making a patient an exception
    if not questions:
        return Rule(treat, ())
    columns, cuts = [q.column for q in questions], np.array([q.cut for q in questions])
    yes = X[:, columns] > cuts
    if len(questions) > _MOST_QUESTIONS:
        share = yes.mean(axis=0)
        strength = ((gains - gains.mean()) @ yes) ** 2 / np.maximum(share * (1 - share), 0.05)
        kept = np.sort(np.argsort(-strength)[:_MOST_QUESTIONS])
        yes, questions = yes[:, kept], [questions[position] for position in kept]

    # worth[first answer, second answer, first question, second question]. Asking the same
    # question twice stands for asking no second one.
    answers = yes.astype(float)
    sums, counts = _cells(answers, gains), _cells(answers, np.ones(len(gains)))
    noise = gains.std() * np.sqrt(counts.clip(0))
    worth = np.maximum(sums - _CAUTION * noise, 0)
    allowed = (counts >= max(_SMALLEST_LEAF, 0.05 * len(gains))) | (counts == 0)
    same = np.eye(len(questions), dtype=bool)
    branches = np.where(allowed.all(axis=1) & (same | (depth > 1)), worth.sum(axis=1), -np.inf)
    # Trimming a group that already gains must win by a standard error, and ties go to the simpler.
    gains_whole = np.diagonal(branches, axis1=1, axis2=2)[..., None] > 0
    branches -= ~same * (gains_whole + 1e-9) * np.hypot(noise[:, 0], noise[:, 1])
    first = int(branches.max(axis=2).sum(axis=0).argmax())
    leaves = []
    if np.isfinite(branches[:, first].max(axis=1)).all():
        for answer in (0, 1):
            second = int(branches[answer, first].argmax())
            for reply in np.flatnonzero(worth[answer, :, first, second] > 0):
                path = {questions[first]: bool(answer), questions[second]: bool(reply)}
                leaves.append(Leaf(tuple(path.items())))
    return Rule(treat, tuple(leaves))


def _cells(yes: Floats, values: Floats) -> Floats:
    """Sums of `values` for each pair of answers to each pair of questions."""
    both = (yes.T * values) @ yes
    each = np.diag(both)
    first_only, second_only = each[:, None] - both, each[None, :] - both
    neither = values.sum() - both - first_only - second_only
    return np.array([[neither, second_only], [first_only, both]])

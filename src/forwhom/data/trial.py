"""The one place where input is checked and encoded."""

import os
from collections.abc import Sequence
from numbers import Real
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from forwhom.arrays import Floats, Integers
from forwhom.data import audit, columns, roles
from forwhom.data.encoding import Encoding, as_matrix, require_finite_matrix
from forwhom.data.reading import as_frame, is_table
from forwhom.errors import ForwhomError, quote, require_between, require_choice

Direction = Literal["higher", "lower"]

_ROW_ARRAYS = ("X", "y", "arm", "weights", "unit", "propensity", "index")


class Trial:
    """A study's patients, checked and encoded. It cannot be changed once made.

    Rows without an outcome or an arm are excluded and counted. Missing covariates are kept.

    Args:
        data: A pandas or polars frame, or the path of a CSV or other delimited text file.
        outcome: The column of the outcome: numbers, or two levels.
        treatment: The column of the arms.
        covariates: Baseline columns, as names or globs.
        control: The control arm, unless that is plain (0/1, no/yes, placebo, control).
        positive: The level that is the event, for a binary outcome not coded 0/1 or no/yes.
        better: Whether a "higher" or a "lower" outcome helps the patient.
        randomized: Take the arms' observed shares as every patient's chance of treatment.
        propensity: That chance, as a number or a column. With neither, it is estimated.
        cluster: The column of groups whose patients are not independent.
        weights: The column of sampling weights.
        id: The column that identifies patients; it becomes the index of their effects.
        categorical: Covariates whose numbers are categories.

    Example:
        >>> fw.Trial(frame, outcome="sbp", treatment="arm", covariates=["age"], randomized=True)
    """

    X: Floats
    y: Floats
    arm: Integers  # into `arms`
    arms: tuple[str, ...]  # the control first
    weights: Floats  # with mean 1
    unit: Integers  # each row's cluster, or the row itself, numbered from 0
    propensity: Floats | None  # None if it must be estimated
    index: "pd.Index[Any]"
    path: Path | None  # the file that it was read from
    encoding: Encoding
    outcome_name: str
    treatment_name: str
    cluster_name: str | None
    weights_name: str | None
    event: str | None  # what a binary outcome's 1 stands for
    better: Direction | None
    randomized: bool
    missing_outcomes: tuple[int, ...]  # rows excluded, by arm
    missing_arms: int
    cache: dict[Any, Any]  # what is computed once per trial

    def __init__(
        self,
        data: Any,
        *,
        outcome: str,
        treatment: str,
        covariates: Sequence[str] | str | None = None,
        control: object = None,
        positive: object = None,
        better: Direction | None = None,
        randomized: bool = False,
        propensity: float | str | None = None,
        cluster: str | None = None,
        weights: str | None = None,
        id: str | None = None,
        categorical: Sequence[str] | str = (),
    ) -> None:
        frame = as_frame(data)
        named = {"outcome": outcome, "treatment": treatment, "cluster": cluster, "weights": weights}
        named |= {"id": id, "propensity": None if isinstance(propensity, Real) else propensity}  # type: ignore[dict-item]
        cells = {
            role: columns.column(frame, name, role)
            for role, name in named.items()
            if name is not None
        }
        names = _covariate_names(frame, covariates, cells)
        self._build(
            frame[frame.columns.intersection(names)],
            names,
            cells,
            control=control,
            positive=positive,
            better=better,
            randomized=randomized,
            propensity=propensity,
            categorical=categorical,
            path=Path(data) if isinstance(data, str | os.PathLike) else None,
        )

    @classmethod
    def from_arrays(
        cls,
        X: Any,
        y: Any,
        treatment: Any,
        *,
        covariates: Sequence[str] | None = None,
        control: object = None,
        positive: object = None,
        better: Direction | None = None,
        randomized: bool = False,
        propensity: Any = None,
        cluster: Any = None,
        weights: Any = None,
        id: Any = None,
        categorical: Sequence[str] | str = (),
    ) -> Self:
        """A trial from arrays, matched by position. `covariates` names the columns of X."""
        table = as_frame(X) if is_table(X) else as_matrix(X)
        if isinstance(table, pd.DataFrame):
            names = columns.expand(covariates or list(table.columns), list(table.columns), ())
        else:
            names = _array_names(table.shape[1], covariates)
        given = {"outcome": y, "treatment": treatment, "cluster": cluster, "weights": weights}
        given |= {"id": id, "propensity": None if isinstance(propensity, Real) else propensity}
        cells = {
            role: _as_series(values, role, len(table))
            for role, values in given.items()
            if values is not None
        }
        trial = cls.__new__(cls)
        trial._build(
            table,
            names,
            cells,
            control=control,
            positive=positive,
            better=better,
            randomized=randomized,
            propensity=propensity,
            categorical=categorical,
            named_by_user=covariates is not None or isinstance(table, pd.DataFrame),
        )
        return trial

    def _build(
        self,
        table: Any,
        names: list[str],
        cells: dict[str, "pd.Series[Any]"],
        *,
        control: object,
        positive: object,
        better: Direction | None,
        randomized: bool,
        propensity: object,
        categorical: Sequence[str] | str,
        named_by_user: bool = True,
        path: Path | None = None,
    ) -> None:
        require_choice("better", better, ("higher", "lower", None))
        require_choice("randomized", randomized, (True, False))
        arms = roles.read_arms(cells["treatment"], control)
        outcome = roles.read_outcome(cells["outcome"], positive)
        has_arm = arms.codes >= 0
        kept = has_arm & ~np.isnan(outcome.values)
        if not kept.all():
            cells = {role: values[kept] for role, values in cells.items()}
        count = int(kept.sum())

        if propensity is not None and len(arms.levels) > 2:
            raise ForwhomError(
                f"A propensity is the chance of one of two arms, but {cells['treatment'].name!r} "
                f"has {len(arms.levels)}. Use --randomized, or analyze two arms at a time."
            )
        chance = roles.read_propensity(cells["propensity"]) if "propensity" in cells else None
        if isinstance(propensity, Real):
            require_between("The propensity", propensity, 0, 1)
            chance = np.full(count, float(propensity))
        index = table.index[kept] if isinstance(table, pd.DataFrame) else _positions(kept)
        if "id" in cells:
            index = roles.read_identifiers(cells["id"], clustered="cluster" in cells)
        encoding, X = _encode(table[kept], names, categorical, named_by_user)
        lost = np.bincount(arms.codes[has_arm & ~kept], minlength=len(arms.levels))
        self._freeze(
            X=X,
            y=outcome.values[kept],
            arm=arms.codes[kept],
            arms=arms.levels,
            weights=roles.read_weights(cells["weights"]) if "weights" in cells else np.ones(count),
            unit=roles.read_clusters(cells["cluster"]) if "cluster" in cells else np.arange(count),
            propensity=chance,
            index=index,
            path=path,
            encoding=encoding,
            event=outcome.event,
            better=better,
            randomized=bool(randomized),
            missing_outcomes=tuple(lost.tolist()),
            missing_arms=int((~has_arm).sum()),
            **{
                f"{role}_name": cells[role].name if role in cells else None
                for role in ("outcome", "treatment", "cluster", "weights")
            },
        )
        audit.refuse_unusable(self)

    def _freeze(self, **fields: Any) -> None:
        if fields["cluster_name"] is None:
            fields["unit"] = np.arange(len(fields["y"]))
        else:
            fields["unit"] = np.unique(fields["unit"], return_inverse=True)[1]
        if fields["weights"].any():
            fields["weights"] = fields["weights"] / fields["weights"].mean()
        two_arms = len(fields["arms"]) == 2 and len(fields["y"]) > 0
        if fields["randomized"] and fields["propensity"] is None and two_arms:
            fields["propensity"] = np.full(len(fields["y"]), fields["arm"].mean())
        for values in fields.values():
            if isinstance(values, np.ndarray):
                values.flags.writeable = False
        vars(self).update(fields, cache={})

    def _derive(self, rows: Any, **changes: Any) -> Self:
        fields = vars(self) | changes
        for name in _ROW_ARRAYS:
            fields[name] = None if fields[name] is None else fields[name][rows]
        derived = type(self).__new__(type(self))
        derived._freeze(**fields)
        return derived

    def contrast(self, arm: object) -> Self:
        """The two-arm trial of `arm` against the control."""
        code = columns.Labels(self.arm, self.arms).find(arm)
        if not code:
            raise ForwhomError(
                f"{arm!r} is not a treated arm of {self.treatment_name!r}. The control is "
                f"{self.arms[0]!r}; choose from {quote(self.arms[1:], roles.MOST_ARMS)}."
            )
        if len(self.arms) == 2:
            return self
        if code not in self.cache:
            pair = self._derive(
                (self.arm == 0) | (self.arm == code),
                arm=(self.arm == code).astype(int),
                arms=(self.arms[0], self.arms[code]),
                missing_outcomes=(self.missing_outcomes[0], self.missing_outcomes[code]),
                missing_arms=0,
            )
            audit.refuse_unusable(pair)
            self.cache[code] = pair
        contrasted: Self = self.cache[code]
        return contrasted

    def subset(self, rows: Any) -> Self:
        """Some of the patients, by position or by mask, with the same encoding."""
        part = self._derive(rows, missing_outcomes=(0,) * len(self.arms), missing_arms=0)
        audit.refuse_unusable(part)
        return part

    def assuming_propensity(self, chance: float) -> Self:
        """The same patients with this propensity, right or wrong, as a simulation may want."""
        require_between("The propensity", chance, 0, 1)
        return self._derive(slice(None), propensity=np.full(len(self), chance))

    def patients(self) -> pd.DataFrame:
        """The covariates as a table, which any model takes as new patients."""
        values = {name: self.encoding.decode(self.X, name) for name in self.covariates}
        return pd.DataFrame(values, index=self.index)

    @property
    def effect_label(self) -> str:
        """What an effect is, for an axis or a heading."""
        measure = f"the risk of {self.event_label}" if self.binary else self.outcome_name
        return f"Effect on {measure} ({self.arm_label(1)} minus {self.arm_label(0)})"

    @property
    def event_label(self) -> str:
        return self.outcome_name if self.event == "1" else f"{self.outcome_name} = {self.event}"

    def arm_label(self, code: int) -> str:
        """An arm's level, with the column's name if the level says little by itself."""
        level = self.arms[code]
        terse = len(level) < 4 or level.lower() in ("true", "false")
        return f"{self.treatment_name} = {level}" if terse else level

    @property
    def covariates(self) -> tuple[str, ...]:
        return self.encoding.names

    @property
    def treatment(self) -> Floats:
        """1 for treated and 0 for control."""
        require_two_arms(self)
        return self.arm.astype(float)

    @property
    def binary(self) -> bool:
        return self.event is not None

    @property
    def known_allocation(self) -> bool:
        return self.randomized or self.propensity is not None

    @property
    def clustered(self) -> bool:
        return self.cluster_name is not None

    @property
    def weighted(self) -> bool:
        return self.weights_name is not None

    @property
    def n_units(self) -> int:
        return int(self.unit.max()) + 1

    @property
    def degrees_of_freedom(self) -> float:
        """Of Student's t for a per-patient interval: it is normal unless there are clusters."""
        return self.n_units - 1 if self.clustered else np.inf

    @property
    def n_excluded(self) -> int:
        return sum(self.missing_outcomes) + self.missing_arms

    @property
    def warnings(self) -> list[str]:
        return audit.concerns(self)

    def __len__(self) -> int:
        return len(self.y)

    def __setattr__(self, name: str, value: object = None) -> None:
        raise AttributeError("A Trial cannot be changed: make a new one.")

    __delattr__ = __setattr__

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"cache": {}}

    def __repr__(self) -> str:
        sizes = zip(self.arms, np.bincount(self.arm), strict=True)
        lines = [
            f"Trial of {len(self):,} patients, outcome {self.outcome_name!r}",
            "Arms, control first: " + ", ".join(f"{arm} ({size:,})" for arm, size in sizes),
            f"Covariates: {quote(self.covariates, 12)}",
            f"Propensity: {'known' if self.known_allocation else 'estimated'}",
        ]
        return "\n".join(lines + self.warnings)


def require_trial(trial: object) -> None:
    if not isinstance(trial, Trial):
        raise ForwhomError(
            f"Expected a Trial, not a {type(trial).__name__}. Make one with fw.Trial(data, ...) "
            "or fw.Trial.from_arrays(X, y, treatment)."
        )


def require_two_arms(trial: Trial) -> None:
    require_trial(trial)
    if len(trial.arms) > 2:
        raise ForwhomError(
            f"{trial.treatment_name!r} has {len(trial.arms)} arms, and an effect compares two. "
            f"Use trial.contrast({trial.arms[1]!r}) for one arm against the control."
        )


def _covariate_names(
    frame: pd.DataFrame, patterns: Sequence[str] | str | None, cells: dict[str, "pd.Series[Any]"]
) -> list[str]:
    role_of = {str(values.name): role for role, values in reversed(cells.items())}
    if cells["outcome"].name == cells["treatment"].name:
        raise ForwhomError(
            f"Column {cells['outcome'].name!r} is both the outcome and the treatment. Name two."
        )
    if patterns is None or not len(patterns):
        candidates = [name for name in frame.columns if name and name not in role_of]
        raise ForwhomError(
            "Name the baseline covariates with --covariates. None is taken unasked, since many "
            f"columns follow randomization. The candidates are {quote(candidates, 200)}."
        )
    names = columns.expand(patterns, list(frame.columns), list(role_of))
    for name in names:
        columns.column(frame, name, "covariates")
        if role_of.get(name) in ("outcome", "treatment", "id"):
            raise ForwhomError(
                f"Column {name!r} is the {role_of[name]}. Leave it out of the covariates."
            )
    return names


def _array_names(count: int, given: Sequence[str] | None) -> list[str]:
    names = [f"x{n + 1}" for n in range(count)] if given is None else [str(n) for n in given]
    if count == 0 or not len(names) == len(set(names)) == count:
        raise ForwhomError(
            f"X has {count} columns and {len(set(names))} distinct names. "
            "Give at least one covariate, and one name for each."
        )
    return names


def _as_series(values: Any, role: str, rows: int) -> "pd.Series[Any]":
    name = getattr(values, "name", None) or role
    array = as_matrix(values) if np.ndim(values) else np.empty((0, 1))
    if array.shape != (rows, 1):
        raise ForwhomError(
            f"The {role} has shape {np.shape(values)}, but X has {rows:,} rows. "
            "Give an array with one value per patient."
        )
    exact = np.asarray(values).reshape(rows) if role in ("id", "cluster") else array[:, 0]
    return pd.Series(exact, name=str(name))


def _positions(kept: Any) -> "pd.Index[Any]":
    return pd.RangeIndex(len(kept)) if kept.all() else pd.Index(np.flatnonzero(kept))


def _encode(
    table: Any, names: list[str], categorical: Sequence[str] | str, named_by_user: bool
) -> tuple[Encoding, Floats]:
    declared = columns.expand(categorical, names, ())
    if strays := [name for name in declared if name not in names]:
        raise ForwhomError(f"{quote(strays)} is declared categorical, but is not a covariate.")
    if not isinstance(table, pd.DataFrame):
        if table.dtype.kind == "f" and not declared:
            return Encoding(tuple(names), {}, named_by_user), require_finite_matrix(table, names)
        table = pd.DataFrame(table, columns=names)
    encoding, X = Encoding.learn(table, names, declared)
    return Encoding(encoding.names, encoding.categories, named_by_user), X

"""The one place where input is checked and encoded."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from forwhom.arrays import Floats, Integers
from forwhom.data import audit, columns, roles, sources
from forwhom.data.assembly import Options, assemble
from forwhom.data.concerns import concerns
from forwhom.data.encoding import Encoding
from forwhom.errors import ForwhomError, quote, require_between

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
        missing: Codes that mean missing, such as -99; "ldl=999" for one column.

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
    censoring_name: str | None  # a column of the source that suggests a censored outcome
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
        categorical: Sequence[str] | str | None = None,
        missing: Any = None,
    ) -> None:
        given = {"outcome": outcome, "treatment": treatment, "cluster": cluster, "id": id}
        source = sources.from_table(
            data, covariates, given | {"weights": weights, "propensity": propensity}
        )
        options = Options(control, positive, better, randomized, propensity, categorical, missing)
        self._freeze(**assemble(source, options))
        audit.refuse_unusable(self)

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
        categorical: Sequence[str] | str | None = None,
        missing: Any = None,
    ) -> Self:
        """A trial from arrays, matched by position. `covariates` names the columns of X."""
        given = {"outcome": y, "treatment": treatment, "cluster": cluster, "id": id}
        source = sources.from_arrays(
            X, covariates, given | {"weights": weights, "propensity": propensity}
        )
        options = Options(control, positive, better, randomized, propensity, categorical, missing)
        trial = cls.__new__(cls)
        trial._freeze(**assemble(source, options))
        audit.refuse_unusable(trial)
        return trial

    def _freeze(self, **fields: Any) -> None:
        if fields["cluster_name"] is None:
            fields["unit"] = np.arange(len(fields["y"]))
        else:
            fields["unit"] = np.unique(fields["unit"], return_inverse=True)[1]
        if fields["weights"].any():
            fields["weights"] = fields["weights"] / fields["weights"].mean()
            if fields["randomized"] and fields["propensity"] is None and len(fields["arms"]) == 2:
                # Weighted, as every mean is: weights may differ by arm, as for dropout.
                share = np.mean(fields["weights"] * fields["arm"])
                fields["propensity"] = np.full(len(fields["y"]), share)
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
        try:
            positions = np.arange(len(self))[np.asarray(rows)]
        except IndexError as error:
            raise ForwhomError(
                f"A subset is True or False for each patient, or positions: {error}."
            ) from error
        part = self._derive(positions, missing_outcomes=(0,) * len(self.arms), missing_arms=0)
        audit.refuse_unusable(part)
        return part

    def assuming_propensity(self, chance: float) -> Self:
        """The same patients with this propensity, right or wrong, as a simulation may want."""
        require_between("The propensity", chance, 0, 1)
        return self._derive(slice(None), propensity=np.full(len(self), chance))

    def redrawn(self, X: Floats, y: Floats, treatment: Integers) -> Self:
        """This design with other patients, whose numbers a simulation made and need no parsing."""
        event = "1" if ((y == 0) | (y == 1)).all() else None
        drawn = self._derive(slice(None), X=X, y=y, arm=treatment, propensity=None, event=event)
        audit.refuse_unusable(drawn)
        return drawn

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
        return concerns(self)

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

"""Read a source's cells into the fields of a Trial."""

import re
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from forwhom.arrays import Flags, Floats
from forwhom.data import columns, roles
from forwhom.data.encoding import Encoding, require_finite_matrix
from forwhom.data.missing_codes import MissingCodes
from forwhom.data.sources import Source
from forwhom.errors import ForwhomError, quote, require_between, require_choice

_TIME = re.compile(r"(.*[_. ])?(time|days|weeks|months|years|futime|aval|os|pfs)([_. ].*)?", re.I)
_CENSORING = re.compile(r"(.*[_. ])?(cens|censor|censored|cnsr|status|event)", re.I)


class Options(NamedTuple):
    control: object
    positive: object
    better: str | None
    randomized: bool
    propensity: object
    categorical: Any
    missing: Any


def assemble(source: Source, options: Options) -> dict[str, Any]:
    require_choice("better", options.better, ("higher", "lower", None))
    require_choice("randomized", options.randomized, (True, False))
    used = [*source.names, *(str(cells.name) for cells in source.cells.values())]
    codes = MissingCodes.parse(options.missing, used)
    cells = source.cells | {r: codes.blank(source.cells[r]) for r in ("outcome", "treatment")}
    arms = roles.read_arms(cells["treatment"], options.control, codes)
    outcome = roles.read_outcome(cells["outcome"], options.positive)
    codes.refuse_undeclared(outcome.values[:, None], [str(cells["outcome"].name)])

    has_arm = arms.codes >= 0
    kept = has_arm & ~np.isnan(outcome.values)
    count = int(kept.sum())
    if count < len(kept):
        cells = {role: values[kept] for role, values in cells.items()}
    encoding, X = _encode(source, kept, options.categorical, codes)
    lost = np.bincount(arms.codes[has_arm & ~kept], minlength=len(arms.levels))
    return {
        "X": X,
        "y": outcome.values[kept],
        "arm": arms.codes[kept],
        "arms": arms.levels,
        "weights": roles.read_weights(cells["weights"]) if "weights" in cells else np.ones(count),
        "unit": roles.read_clusters(cells["cluster"]) if "cluster" in cells else np.arange(count),
        "propensity": _stated_propensity(options.propensity, cells, len(arms.levels), count),
        "index": _index(source, cells, kept),
        "path": source.path,
        "encoding": encoding,
        "event": outcome.event,
        "better": options.better,
        "randomized": bool(options.randomized),
        "missing_outcomes": tuple(lost.tolist()),
        "missing_arms": int((~has_arm).sum()),
        "censoring_name": None if outcome.event else _censoring_column(source),
        **{
            f"{role}_name": cells[role].name if role in cells else None
            for role in ("outcome", "treatment", "cluster", "weights")
        },
    }


def _encode(
    source: Source, kept: Flags, categorical: Any, codes: MissingCodes
) -> tuple[Encoding, Floats]:
    table, names = source.table[kept], source.names
    declared = columns.expand(categorical, names, ())
    if strays := [name for name in declared if name not in names]:
        raise ForwhomError(f"{quote(strays)} is declared categorical, but is not a covariate.")
    if not isinstance(table, pd.DataFrame) and table.dtype.kind == "f" and not (declared or codes):
        encoding = Encoding(tuple(names), {}, codes, source.named_by_user)
        X = require_finite_matrix(table, names)
    else:
        frame = table if isinstance(table, pd.DataFrame) else pd.DataFrame(table, columns=names)
        encoding, X = Encoding.learn(frame, names, declared, codes, source.named_by_user)
    if len(X):
        codes.refuse_undeclared(X, [names[owner] for owner in encoding.owner])
    return encoding, X


def _stated_propensity(
    stated: object, cells: dict[str, "pd.Series[Any]"], arms: int, count: int
) -> Floats | None:
    if stated is not None and arms > 2:
        raise ForwhomError(
            f"A propensity is the chance of one of two arms, but {cells['treatment'].name!r} "
            f"has {arms}. Use --randomized, or analyze two arms at a time."
        )
    if isinstance(stated, Real):
        require_between("The propensity", stated, 0, 1)
        return np.full(count, float(stated))
    return None if stated is None else roles.read_propensity(cells["propensity"])


def _index(source: Source, cells: dict[str, "pd.Series[Any]"], kept: Flags) -> Any:
    if "id" in cells:
        return roles.read_identifiers(cells["id"], clustered="cluster" in cells)
    whole = (
        source.table.index if isinstance(source.table, pd.DataFrame) else pd.RangeIndex(len(kept))
    )
    return whole if kept.all() else whole[kept]


def _censoring_column(source: Source) -> str | None:
    """A column that suggests that the outcome is a censored time."""
    if not _TIME.fullmatch(str(source.cells["outcome"].name)):
        return None
    return next((name for name in source.other_columns if _CENSORING.fullmatch(name)), None)

"""Say when the arms have too little in common."""

import numpy as np

from forwhom.arrays import Floats

EXTREME = 0.05


def overlap_warning(propensity: Floats, target: str = "all") -> str | None:
    """A message if some patients of the target population have hardly any counterparts."""
    rarely_treated = (propensity <= EXTREME) & (target in ("all", "control"))
    nearly_always = (propensity >= 1 - EXTREME) & (target in ("all", "treated"))
    if count := np.count_nonzero(rarely_treated | nearly_always):
        return (
            f"Poor overlap: {count:,} of {len(propensity):,} patients have a chance of treatment "
            f"under {EXTREME:.0%} or over {1 - EXTREME:.0%}, so their effects rest on few "
            "comparable patients. The target 'overlap' averages over the patients who could "
            "have had either arm."
        )
    return None

"""What data and branches cost, in words."""

import math

from counterd.classifiers.core.costs import LIMITING, Cost, Costs
from counterd.classifiers.core.labels import Family, Label, belongs_to

_DATA, _BRANCH = "waiting for data costs", "mispredictions cost"
_STEP = 5  # per cent; a finer figure would claim too much


def in_a_range(cost: Cost) -> str:
    low = _STEP * math.floor(round(100 * cost.low) / _STEP)
    high = _STEP * max(1, math.ceil(round(100 * cost.high) / _STEP))
    return f"{low} to {high}%" if low else f"at most {high}%"


def both_costs(data: Cost, branch: Cost) -> str:
    return (
        f"by the samples, {_DATA} {in_a_range(data)} of its own code's time,"
        f" and {_BRANCH} {in_a_range(branch)}"
    )


def cost_of_limit(label: Label, costs: Costs) -> str | None:
    """None where the label rests on other evidence, which the samples do not bear out."""
    words, cost = (_BRANCH, costs.branch) if label == "branch" else (_DATA, costs.data)
    has_a_cost = label == "branch" or belongs_to(label, Family.CACHE, Family.MAIN_MEMORY)
    if has_a_cost and cost and cost.high >= LIMITING:
        if cost.low < _STEP / 100:
            return f"{words} about {cost.share:.0%} of its CPU time, and {in_a_range(cost)}"
        return f"{words} {in_a_range(cost)} of its CPU time"
    return None

"""`pwcet`: from a series of run times to the time that is exceeded with a given probability."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from counterd.base.errors import CounterdError
from counterd.base.words import plural
from counterd.inputs.tables.columns import locate, numbers
from counterd.inputs.tables.files import as_table
from counterd.studies.pwcet import applicability, maxima, peaks, view
from counterd.studies.pwcet.bounds import FittedTail, check_options
from counterd.studies.pwcet.pareto import Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FEWEST_RUNS = 20
MOST_RUNS = 20_000_000
_LONGEST_TIME = 1e100  # so that squares stay finite
_NO_SPREAD = 1e-12  # of the longest time


class WorstCase(FittedTail):
    """What `worst_case` found. Times are in the unit of the series."""

    def __repr__(self) -> str:
        return view.describe(self)

    def plot(self) -> "Figure":
        """A matplotlib figure of the trace and its exceedance curve."""
        return view.draw({"": self})


def worst_case(
    times: Any,
    probability: float | Sequence[float] = 1e-6,
    *,
    confidence: float = 0.975,
    threshold: float | None = None,
    block: int | None = None,
) -> WorstCase:
    """Bound the time that a run exceeds with the given probability, from times in run order.

    `times` is an array, a list, a Series, or a table of one column or its path. The threshold
    and the block size are chosen from the data unless given.

    >>> found = worst_case(np.random.default_rng(0).exponential(size=10_000), 1e-5)
    >>> bool(found.upper > -np.log(1e-5))
    True
    """
    probabilities = [float(one) for one in np.atleast_1d(probability)]
    check_options(probabilities, confidence)
    if block is not None and block < 1:
        raise CounterdError(f"a block of {block} runs is empty; give 1 or more")
    if threshold is not None and not 0 <= threshold < np.inf:
        raise CounterdError(f"the threshold is {threshold:g}; give a time")
    measured = _series(table := as_table(times))
    spread, tick = peaks.spread_ties(measured)
    if threshold is None:
        tail, excesses = peaks.choose(spread)
    else:
        tail, excesses = peaks.fit_above(measured, threshold)
    checks = applicability.check(measured, tail)
    return WorstCase(
        len(measured),
        float(np.median(measured)),
        float(measured.max()),
        confidence,
        *applicability.grade(checks, tail, measured),
        tests=checks,
        tail=tail,
        block_maxima=maxima.fit_blocks(measured, block) if block else maxima.choose(spread),
        drift_margin=applicability.drift_margin(measured, checks),
        timer_tick=tick or None,
        missing=len(table) - len(measured),
        probabilities=probabilities,
        times=measured,
        excesses=excesses,
    )


def worst_cases(
    series: Mapping[str, pd.DataFrame], fit: Callable[[pd.DataFrame], WorstCase]
) -> tuple[dict[str, WorstCase], dict[str, str]]:
    """The configurations that can be fitted, and why each of the others cannot."""
    cases, refused = {}, {}
    for name, times in series.items():
        try:
            cases[name] = fit(times)
        except CounterdError as error:
            refused[name] = f"{name}: {error}" if name else str(error)
    if not cases:
        first, *others = refused.values()
        more = f" (nor can {len(others)} other configurations be fitted; --by pools them)"
        raise CounterdError(first + more if others else first)
    return cases, refused


def _series(table: pd.DataFrame) -> Floats:
    if table.shape[1] > 1:
        raise CounterdError(f"the times have {table.shape[1]} columns; pass one of them")
    values = np.empty(0)
    if not table.empty:
        table = table.rename(columns={0: "the time"})
        values = numbers(table, table.columns[0], missing=True)
    if (wrong := (values < 0) | (values > _LONGEST_TIME)).any():
        row = int(wrong.argmax())
        raise CounterdError(f"{locate(table, row)}: {values[row]:g} is no time; remove the row")
    values = values[~np.isnan(values)]
    if len(values) > MOST_RUNS:
        raise CounterdError(f"{len(values):,} runs exceed the limit of {MOST_RUNS:,}; give fewer")
    if len(values) < FEWEST_RUNS:
        raise CounterdError(
            f"nothing to fit: {plural(len(values), 'run')}, where {FEWEST_RUNS} are the least; "
            "measure 1,000 or more"
        )
    if np.ptp(values) <= _NO_SPREAD * values.max():
        raise CounterdError(
            f"nothing to fit: all {len(values):,} runs took {values[0]:g}; use a finer timer"
        )
    return values

"""`pwcet`: from a series of run times to the time that is exceeded with a given probability."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from counterd.base.errors import CounterdError
from counterd.base.words import plural
from counterd.inputs.tables.columns import locate, numbers
from counterd.inputs.tables.files import as_table
from counterd.studies.benchmark_tables import CUT_SHORT
from counterd.studies.measurements import DISTURBED, marked
from counterd.studies.pwcet import applicability, maxima, peaks, view
from counterd.studies.pwcet.bounds import FittedTail, check_options
from counterd.studies.pwcet.pareto import Floats
from counterd.studies.pwcet.trace import Trace
from counterd.studies.pwcet.units import seconds_per_unit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FEWEST_RUNS = 20
MOST_RUNS = 20_000_000
_LONGEST_TIME = 1e100  # so that squares stay finite
_SLOW_QUANTILE = 0.9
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
    unit: str | None = None,
) -> WorstCase:
    """Bound the time that a run exceeds with the given probability, from times in run order.

    `times` is an array, a list, a Series, or a table of one column or its path. The threshold
    and the block size are chosen from the data unless given. `unit` is s, ms, us or ns, where the
    column's name does not end in it. A second column, `cut_short`, may mark the times that are
    only lower limits.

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
    table = as_table(times)
    column = table.drop(columns=[CUT_SHORT, DISTURBED], errors="ignore")
    values, is_cut = _times(column), marked(table, CUT_SHORT)
    is_known = ~np.isnan(values)
    finished = _checked(values[is_known & ~is_cut], int(is_cut.sum()))
    # A run that broke off early says nothing of the tail.
    counts = is_known & (~is_cut | (values >= np.quantile(finished, _SLOW_QUANTILE)))
    measured = values[counts]
    whole = Trace.fit(measured, confidence, threshold)
    half = measured[: len(measured) // 2]
    can_test = len(half) >= FEWEST_RUNS and _varies(half)
    checks = applicability.check(measured, whole.tail)
    unit_s = seconds_per_unit(column, unit)
    return WorstCase(
        len(measured),
        float(np.median(measured)),
        float(measured.max()),
        *applicability.grade(checks, whole.tail, measured),
        tests=checks,
        tail=whole.tail,
        block_maxima=(
            maxima.fit_blocks(measured, block)
            if block
            else maxima.choose(peaks.spread_ties(measured)[0])
        ),
        drift_margin=applicability.drift_margin(measured, checks),
        timer_tick=whole.tick or None,
        missing=int((~is_known & ~is_cut).sum()),
        cut_short=int(is_cut.sum()),
        disturbed=int(marked(table, DISTURBED).sum()),
        span_s=unit_s and float(measured.sum() * unit_s),
        probabilities=probabilities,
        times=measured,
        unfinished=values[counts & is_cut],
        whole=whole,
        first_half=Trace.fit(half, confidence) if can_test else None,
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


def _times(table: pd.DataFrame) -> Floats:
    if table.shape[1] > 1:
        raise CounterdError(f"the times have {table.shape[1]} columns; pass one of them")
    values = np.empty(0)
    if not table.empty:
        table = table.rename(columns={0: "the time"})
        values = numbers(table, table.columns[0], missing=True)
    if (wrong := (values < 0) | (values > _LONGEST_TIME)).any():
        row = int(wrong.argmax())
        raise CounterdError(f"{locate(table, row)}: {values[row]:g} is no time; remove the row")
    return values


def _varies(values: Floats) -> bool:
    return bool(np.ptp(values) > _NO_SPREAD * values.max())


def _checked(values: Floats, cut_short: int) -> Floats:
    if len(values) > MOST_RUNS:
        raise CounterdError(f"{len(values):,} runs exceed the limit of {MOST_RUNS:,}; give fewer")
    if len(values) < FEWEST_RUNS:
        others = f" (and {cut_short:,} that failed or were killed)" if cut_short else ""
        raise CounterdError(
            f"nothing to fit: {plural(len(values), 'run')}{others}, where {FEWEST_RUNS} are the "
            "least; measure 1,000 or more"
        )
    if not _varies(values):
        raise CounterdError(
            f"nothing to fit: all {len(values):,} runs took {values[0]:g}; use a finer timer"
        )
    return values

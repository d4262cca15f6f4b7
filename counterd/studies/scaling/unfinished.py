"""Runs that were cut short. Each took at least as long as it ran."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from counterd.base.words import plural
from counterd.studies.scaling.terms import Columns, Floats


def informative(
    columns: Columns, y: Floats, cut: NDArray[np.bool_], expected: Callable[[Columns], Floats]
) -> NDArray[np.bool_]:
    """The runs that finished, and the others that had already taken longer than was expected.

    That is the median of the finished runs with their settings, or else what `expected` gives.
    """
    finished = pd.Series(np.where(cut, np.nan, y))
    usual = finished.groupby(list(columns.values())).transform("median").to_numpy(copy=True)
    if (alone := np.isnan(usual)).any():
        usual[alone] = expected({name: values[alone] for name, values in columns.items()})
    return np.asarray(~cut | (y > usual))


def notes(columns: Columns, cut: NDArray[np.bool_], kept: NDArray[np.bool_]) -> list[str]:
    found = []
    if len(slow := np.flatnonzero(cut & kept)):
        where = ", ".join(f"{name} = {values[slow[-1]]:.10g}" for name, values in columns.items())
        found.append(
            f"{plural(len(slow), 'run')} failed or were killed after longer than expected, as at "
            f"{where}. They took at least that long and count so, and predictions near them may "
            "be too low."
        )
    if early := int((~kept).sum()):
        found.append(f"Left out: {plural(early, 'run')} that failed or were killed early.")
    return found

"""Numbers that stand for a failed run, and are no measurement."""

import math
import re

import numpy as np
from numpy.typing import NDArray

from counterd.studies.factors import Floats

_A_TIME = re.compile(r"time|elapsed|duration|latency|seconds|[\W_][mun]?s\W*$", re.IGNORECASE)
_A_DIFFERENCE = re.compile(r"diff|delta|change|gain|saved|log|wait|idle|lost", re.IGNORECASE)
_LEAST_ROUND_MARKER = 1e15
_MARKER_GAP = 1e6  # over the largest real value


def is_marker(value: float, name: str) -> bool:
    """A time that is not positive, or a huge power of ten such as Kernel Tuner's 1e20."""
    if value <= 0:
        return bool(_A_TIME.search(name)) and not _A_DIFFERENCE.search(name)
    return value >= _LEAST_ROUND_MARKER and math.log10(value).is_integer()


def markers_among(values: Floats, name: str) -> NDArray[np.bool_]:
    """With a whole table in view, a lone value far above all the others is one too."""
    distinct = np.unique(values[np.isfinite(values)])
    found = [value for value in distinct.tolist() if is_marker(value, name)]
    rest = np.setdiff1d(distinct, found)
    if len(rest) > 2 and rest[-1] > _MARKER_GAP * np.abs(rest[:-1]).max():
        found.append(rest[-1])
    return np.isin(values, found if len(rest) else [])

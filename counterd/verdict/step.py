"""A step adds one part to a judgement. Each module in `steps/` declares one, as `STEP`.

A new source of measurements needs only such a module. Its recorder's notes reach the verdict by
themselves, and its step adds metrics or changes the label.
"""

from collections.abc import Callable
from enum import IntEnum, auto
from typing import NamedTuple

from counterd.verdict.judgement import Judgement
from counterd.verdict.measurements import Measurements


class Stage(IntEnum):
    """Steps run in this order, and within a stage by their modules' names."""

    MEASURE = auto()  # may add metrics, and change the label
    EXPLAIN = auto()  # may rely on both being final
    ADVISE = auto()  # may rely on all of that


class Step(NamedTuple):
    stage: Stage
    apply: Callable[[Measurements, Judgement], Judgement]

"""The measured points of one series."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from counterd.studies.scaling.terms import Columns, Floats

FEW_POINTS = 12  # fewer cannot single out a law
RELATIVE_FROM = 2  # a response that spans more than this factor is fitted by relative error


@dataclass(frozen=True)
class Points:
    """Distinct settings of the variables, each with the median of its runs."""

    columns: Columns
    y: Floats
    unit: Floats  # what each point's error is divided by
    runs: Floats
    scatter: Floats  # sum of squares of a point's runs about their mean

    @classmethod
    def of(cls, columns: Columns, y: Floats) -> Self:
        settings, group, runs = np.unique(
            np.column_stack(list(columns.values())), axis=0, return_inverse=True, return_counts=True
        )
        group = group.ravel()
        ordered, starts = y[np.lexsort((y, group))], np.cumsum(runs) - runs
        middle = (ordered[starts + (runs - 1) // 2] + ordered[starts + runs // 2]) / 2
        scatter = np.bincount(group, (y - (np.bincount(group, y) / runs)[group]) ** 2)
        least = middle[middle > 0].min(initial=np.inf)
        relative = middle.min() >= 0 and middle.max() > RELATIVE_FROM * least
        unit = np.maximum(middle, least) if relative else np.ones(len(middle))
        named = dict(zip(columns, settings.T, strict=True))
        return cls(named, middle, unit, runs.astype(float), scatter.astype(float))

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: NDArray[np.bool_] | NDArray[np.intp]) -> Self:
        columns = {name: values[rows] for name, values in self.columns.items()}
        arrays = {name: getattr(self, name)[rows] for name in ("y", "unit", "runs", "scatter")}
        return replace(self, columns=columns, **arrays)

    def at_most(self, count: int) -> Self:
        if len(self) <= count:
            return self
        return self.take(np.sort(np.random.default_rng(0).permutation(len(self))[:count]))

    @cached_property
    def relative(self) -> bool:
        return bool((self.unit != 1).any())

    @cached_property
    def positive(self) -> bool:
        return bool(self.y.min() > 0)

    @property
    def is_one_line(self) -> bool:
        """Whether the named laws apply to the points as they stand."""
        first, *others = self.levels.values()
        return bool(not others and self.positive and first[0] > 0)

    @cached_property
    def levels(self) -> dict[str, Floats]:
        return {name: np.unique(values) for name, values in self.columns.items()}

    def on_log_scale(self, name: str, values: Floats) -> Floats:
        """A variable on the scale on which distances are judged: its logarithm, if it has one."""
        levels = self.levels[name]
        if levels[0] < 0 or len(levels) == 1:
            return values * 2 / (float(np.ptp(levels)) or 1)
        shift = 0 if levels[0] > 0 else levels[1]
        return np.asarray(np.log(np.maximum(values + shift, (levels[0] + shift) * 1e-9)))

    def places(self, columns: Columns) -> Floats:
        return np.column_stack([self.on_log_scale(name, columns[name]) for name in self.columns])

    @cached_property
    def tree(self) -> Any:
        from scipy.spatial import KDTree  # slow to import, and many models need none

        return KDTree(self.places(self.columns))

    @cached_property
    def run_variance(self) -> float | None:
        """How much runs at one point vary, in the unit of the errors; None without repeats."""
        repeats = (self.runs - 1).sum()
        return float((self.scatter / self.unit**2).sum() / repeats) if repeats else None

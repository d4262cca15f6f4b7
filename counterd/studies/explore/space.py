"""A space of configurations. It is only ever drawn from, never listed."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from counterd.base.errors import CounterdError
from counterd.inputs.expressions import Expression
from counterd.inputs.tables.columns import find_column, locate
from counterd.inputs.tables.files import as_table
from counterd.studies.factor_notation import make_factor
from counterd.studies.factors import Factor, Floats, Value

Configuration = dict[str, Value]
MAX_FACTORS = 200
MAX_DRAWN_VALUES = 8_000_000  # in one search for valid configurations


class Space:
    """Factors, and constraints on them such as `block_x * block_y <= 1024`."""

    def __init__(
        self, factors: Mapping[str, Any] | Sequence[Factor], constraints: Iterable[str] = ()
    ) -> None:
        """`factors` maps names to values: `"1..64"`, `"0.1..10.0:log"`, a range or a list."""
        if isinstance(factors, Mapping):
            factors = [make_factor(name, written) for name, written in factors.items()]
        constraints = [constraints] if isinstance(constraints, str) else constraints
        self.factors = tuple(factors)
        self.names = [factor.name for factor in factors]
        if not 0 < len(factors) <= MAX_FACTORS:
            raise CounterdError(f"the space has {len(factors)} factors; give 1 to {MAX_FACTORS}")
        if twice := [name for name, count in Counter(self.names).items() if count > 1]:
            raise CounterdError(f"two factors are named {twice[0]}; rename one")
        self.constraints = [Expression(text, self.names) for text in constraints]

    @property
    def size(self) -> float:
        """The number of configurations before constraints; infinite with a float factor."""
        return math.prod(float(factor.count) for factor in self.factors)

    def at(self, positions: Floats) -> Floats:
        return np.column_stack([f.at(p) for f, p in zip(self.factors, positions.T, strict=True)])

    def positions(self, points: Floats) -> Floats:
        return np.column_stack([f.position(c) for f, c in zip(self.factors, points.T, strict=True)])

    def valid(self, points: Floats) -> NDArray[np.bool_]:
        valid = np.ones(len(points), bool)
        if self.constraints:
            columns = {f.name: f.column(c) for f, c in zip(self.factors, points.T, strict=True)}
            for constraint in self.constraints:
                valid &= constraint.holds(columns)
        return valid

    def within(self, points: Floats) -> NDArray[np.bool_]:
        """Whether each point meets the constraints and lies between every factor's ends."""
        low, high = self.at(np.repeat([[0.0], [1.0]], len(self.factors), axis=1))
        return np.asarray(Space.valid(self, points) & ((low <= points) & (points <= high)).all(1))

    def point(self, configuration: Mapping[str, Any]) -> tuple[float, ...]:
        if missing := [name for name in self.names if name not in configuration]:
            raise CounterdError(f"the configuration lacks {', '.join(missing)}")
        return tuple(float(factor.code(configuration[factor.name])) for factor in self.factors)

    def holds(self, configuration: Mapping[str, Any]) -> bool:
        try:
            return bool(self.within(np.array([self.point(configuration)]))[0])
        except CounterdError:  # a category that the space lacks
            return False

    def draw(self, rng: np.random.Generator, count: int, taken: Floats | None = None) -> Floats:
        """Random valid points, all different and none of them `taken`. Fewer if they run out."""
        width = len(self.factors)
        taken = np.empty((0, width)) if taken is None else taken
        found = np.empty((0, width))
        # With forty draws for each configuration, none of a small space is missed.
        left, chunk = min(MAX_DRAWN_VALUES / width, 40 * self.size + 1000), 2 * count + 16
        while len(found) < count and left > 0:
            drawn = self.at(rng.random((chunk, width)))
            found = fresh(np.vstack([found, drawn[self.valid(drawn)]]), taken)
            left, chunk = left - chunk, min(4 * chunk, 500_000 // width)
        # Under tight constraints, random draws are rarely valid but neighbours of valid ones are.
        while len(found) < count and len(known := np.vstack([found, taken])):
            near = fresh(self.near(rng, known, 20_000), known)
            if not len(near):
                break
            found = np.vstack([found, near[: len(known)]])
        return found[:count]

    def near(self, rng: np.random.Generator, points: Floats, count: int) -> Floats:
        """Up to `count` valid points that differ from one of these in a few factors."""
        start = points[rng.integers(len(points), size=count)]
        reach = rng.choice([0.02, 0.1, 0.3, 1.0], size=(count, 1))
        moved = self.at(np.clip(self.positions(start) + reach * rng.normal(size=start.shape), 0, 1))
        chance = rng.choice([0.7, 0.7, 4.0], size=(count, 1)) / len(self.factors)
        changes = rng.random(start.shape) < chance
        changes[np.arange(count), rng.integers(len(self.factors), size=count)] = True
        near = np.where(changes, moved, start)
        return near[self.valid(near)]

    def configuration(self, point: Floats) -> Configuration:
        return {f.name: f.value(code) for f, code in zip(self.factors, point, strict=True)}

    def points(self, configurations: pd.DataFrame | Iterable[Mapping[str, Any]]) -> Floats:
        """The reverse of `configuration`, for many. Other columns are ignored."""
        if isinstance(configurations, pd.DataFrame | Mapping):
            table = as_table(configurations)
        else:
            table = pd.DataFrame(list(configurations), dtype=object)
        if not len(table):
            return np.empty((0, len(self.factors)))
        return np.column_stack([_codes(factor, table) for factor in self.factors])


def _codes(factor: Factor, table: pd.DataFrame) -> Floats:
    if factor.count == 1 and factor.name not in table.columns:
        return factor.at(np.zeros(len(table)))
    rows, distinct = pd.factorize(table[find_column(table, factor.name)], use_na_sentinel=False)
    codes = np.empty(len(distinct))
    for index, value in enumerate(distinct):
        try:
            codes[index] = factor.code("" if pd.isna(value) else value)
        except CounterdError as error:
            raise CounterdError(f"{locate(table, np.argmax(rows == index))}: {error}") from None
    return codes[rows]


def keys(points: Floats) -> NDArray[np.void]:
    """One comparable item a row."""
    rows = np.ascontiguousarray(points + 0.0)  # the sum turns -0.0 into 0.0
    return rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel()


def fresh(points: Floats, taken: Floats) -> Floats:
    """The points in their order, without repeats and without those taken."""
    first = np.unique(keys(np.vstack([taken, points])), return_index=True)[1] - len(taken)
    return points[np.sort(first[first >= 0])]

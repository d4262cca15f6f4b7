"""A measured table in the place of a program: its rows are the only configurations."""

import copy
import hashlib
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from counterd.base.errors import CounterdError
from counterd.base.words import plural
from counterd.inputs.tables.columns import find_column, numbers, numbers_among
from counterd.inputs.tables.files import as_table
from counterd.report.text import first_few
from counterd.studies.explore.markers import markers_among
from counterd.studies.explore.space import Space, fresh, keys
from counterd.studies.explore.study import LARGEST_VALUE
from counterd.studies.factors import Categorical, Factor, Floats, Levels

_ROW_NUMBERS = ("column_1", "Unnamed: 0")  # the column that pandas and R save without a name
_FEWEST_ROWS_WITH_SLIP, _ROWS_A_SLIP = 4, 1000


class Replay(Space):
    """A space that is also its own response function.

    The response is the last column unless named. An empty one, or a marker such as 1e20 or a time
    of 0, is a failed run. A configuration with several rows has their median.
    """

    def __init__(
        self, table: Any, response: str | None = None, constraints: Iterable[str] = ()
    ) -> None:
        table = as_table(table)
        if table.shape[1] < 2:
            raise CounterdError("a table to replay needs a column a factor, then the response")
        self.response = find_column(table, response) if response else str(table.columns[-1])
        if not response and np.isnan(numbers_among(table, self.response)[0]).all():
            raise CounterdError(
                f"the last column, {self.response}, holds no numbers; name the response"
            )
        values = numbers(table, self.response, missing=True)
        # A value that no model can take is left to fail by itself, with its own message.
        marks = markers_among(values, self.response) & (values < LARGEST_VALUE)
        self.notes = []
        if marks.any():
            written = first_few([f"{value:g}" for value in np.unique(values[marks])], 3)
            self.notes.append(
                f"Taken for failed runs: {plural(int(marks.sum()), 'row')} whose {self.response} "
                f"is {written}."
            )
        values = np.where(marks, np.nan, values)
        names = [name for name in table.columns if name != self.response]
        if len(names) > 1 and names[0] in _ROW_NUMBERS and table[names[0]].is_unique:
            del names[0]
        super().__init__([_factor(table, name) for name in names], constraints)
        points = self.points(table)
        allowed = super().valid(points)
        if not allowed.any():
            raise CounterdError("no row of the table meets the constraints; loosen them")
        points, values = points[allowed], values[allowed]
        self._keys, first, rows = np.unique(keys(points), return_index=True, return_inverse=True)
        self.rows = points[first]
        self.values: Floats = np.asarray(pd.Series(values).groupby(rows).median())

    @property
    def size(self) -> float:
        return len(self.rows)

    @property
    def identity(self) -> str:
        return hashlib.sha256(self.rows.tobytes() + self.values.tobytes()).hexdigest()

    def without(self, rows: NDArray[np.intp]) -> Self:
        """The same table less some of its configurations, by their places in `rows`."""
        rest = copy.copy(self)
        kept = np.delete(np.arange(len(self.rows)), rows)
        rest._keys, rest.rows, rest.values = self._keys[kept], self.rows[kept], self.values[kept]
        return rest

    def valid(self, points: Floats) -> NDArray[np.bool_]:
        return np.asarray(self._keys[self._find(points)] == keys(points))

    def draw(self, rng: np.random.Generator, count: int, taken: Floats | None = None) -> Floats:
        taken = self.rows[:0] if taken is None else taken
        rows = rng.choice(len(self.rows), min(count + len(taken), len(self.rows)), replace=False)
        return fresh(self.rows[rows], taken)[:count]

    def __call__(self, /, **configuration: Any) -> float:
        return self.lookup(configuration)

    def lookup(self, configuration: Mapping[str, Any]) -> float:
        point = np.array([self.point(configuration)])
        return float(self.values[self._find(point)[0]]) if self.valid(point)[0] else np.nan

    def _find(self, points: Floats) -> NDArray[np.intp]:
        return np.minimum(np.searchsorted(self._keys, keys(points)), len(self._keys) - 1)


def _factor(table: pd.DataFrame, name: str) -> Factor:
    values, is_text = numbers_among(table, name)[0], table[name].dtype.kind == "O"
    words = np.isnan(values).sum()
    if is_text and table[name].nunique() > len(np.unique(values)):  # such as 3.1 and 3.10
        words = len(table)
    # A stray word or gap among numbers is a slip, which `numbers` names, and not a category.
    if words <= (0 if len(table) < _FEWEST_ROWS_WITH_SLIP else max(1, len(table) // _ROWS_A_SLIP)):
        return Levels(name, np.unique(numbers(table, name)).tolist())
    return Categorical(name, sorted(table[name].astype(object).fillna("").unique(), key=str))

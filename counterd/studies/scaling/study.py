"""`model`: from a table to ranked performance models, advice and predictions."""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from counterd.base.errors import CounterdError
from counterd.base.words import plural
from counterd.inputs.expressions import Expression
from counterd.inputs.tables.columns import find_column, locate, numbers
from counterd.inputs.tables.files import as_table
from counterd.studies.benchmark_tables import CUT_SHORT
from counterd.studies.measurements import marked
from counterd.studies.runner.executor import Executor
from counterd.studies.scaling import unfinished, view
from counterd.studies.scaling.fitted import (
    FEWEST_POINTS,
    FittedModels,
    Model,
    Series,
    Summary,
    column_name,
    rows_by_group,
)
from counterd.studies.scaling.points import Points
from counterd.studies.scaling.terms import Columns, Factor, Floats, Term, design, own_term, quote

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_VARIABLES = 12
MOST_OWN_TERMS = 40
MOST_POINTS = 20_000
MOST_GROUPS = 1000
LARGEST = 1e100  # so that squares stay finite
_LARGEST_TERM = 1e150
_GROUPS_IN_A_TASK = 5
_KEPT_BYTES = 16 << 20
POINTS_PER_VARIABLE = 5  # with fewer, a search among shapes would only fit the noise


class Scaling(FittedModels):
    """What `model` found. `models` are ranked within each group, the best first."""

    def __repr__(self) -> str:
        return view.describe(self)

    def plot(self) -> "Figure":
        """A matplotlib figure of the measurements, the predictions and their intervals."""
        return view.draw(self)


def model(
    table: Any,
    y: str | int,
    x: str | int | Sequence[str | int],
    *,
    by: str | Sequence[str] = (),
    terms: str | Sequence[str] = (),
    only_terms: bool = False,
    models_only: bool = False,
    executor: Executor | None = None,
) -> Scaling:
    """Find formulas for the column `y` in the columns `x`, and rank them by AICc.

    `table` is a DataFrame, a path, or an array, whose columns go by number and are called `x0`,
    `x1`... in formulas. Each value of `by` gets its own models.
    `terms` join the generated ones; with `only_terms` they replace them, and the candidates are
    a constant plus each subset of `terms` (or of `x`). `models_only` stops predictions from being
    corrected by the measurements. A column `cut_short` marks values that are only lower limits.
    An `executor` fits many groups side by side.

    >>> found = model({"p": [1, 2, 4, 8, 16], "t": [65, 33, 17, 9, 5]}, "t", "p")
    >>> found.models[0].formula
    '1 + 64/p'
    """
    table = as_table(table).rename(columns=column_name)
    y = find_column(table, column_name(y))
    x, by = (list({find_column(table, name): 0 for name in _listed(part)}) for part in (x, by))
    terms = _listed(terms)
    if not 1 <= len(x) <= MOST_VARIABLES or len(terms) > MOST_OWN_TERMS:
        raise CounterdError(
            f"give 1 to {MOST_VARIABLES} variables, and {MOST_OWN_TERMS} terms at most"
        )
    if y in (*x, *by):
        raise CounterdError(f"{y} is the response, so it cannot be a variable as well")
    response = numbers(table, y, missing=True)
    measured = ~np.isnan(response)
    measured &= ~marked(table, CUT_SHORT) | table[[*x, *by]].notna().all(axis=1).to_numpy()
    skipped = list(table.attrs.get("notes", ()))
    if lost := int((~measured & marked(table, CUT_SHORT)).sum()):
        skipped.append(
            f"Left out: {plural(lost, 'run')} that failed or were killed, and lack a value."
        )
    if empty := int((~measured).sum()) - lost:
        skipped.append(f"{empty} rows have no {y} and are left out.")
    table, response = table[measured], response[measured]
    columns = {name: _variable(table, name) for name in x}
    for name, values in {y: response, **columns}.items():
        if values.any() and not 1 / LARGEST <= (size := np.abs(values).max()) <= LARGEST:
            raise CounterdError(
                f"{name} reaches {size:g}; give it in a unit that keeps it from 1e-100 to 1e100"
            )
    if len(groups := rows_by_group(table, by)) > MOST_GROUPS:
        raise CounterdError(
            f"{', '.join(by)} gives {len(groups):,} groups, over the limit of {MOST_GROUPS:,}; "
            "model part of the table, or make it a variable"
        )
    own = _own_terms(terms, columns, table)
    to_fit: list[_Group] = []
    is_cut = marked(table, CUT_SHORT)
    for group, all_rows in groups.items():
        rows, notes = _without_early_failures(columns, response, is_cut, all_rows)
        if not len(rows):
            skipped.append(f"No run of {group} finished.")
            continue
        points = Points.of(_rows_of(columns, rows), response[rows])
        if len(points) < FEWEST_POINTS:
            skipped += notes
            skipped.append(f"{group} has only {len(points)} of the {FEWEST_POINTS} points needed.")
            continue
        sparse = len(x) > 2 and len(points) < POINTS_PER_VARIABLE * len(x)
        if len(points) > MOST_POINTS:
            notes.append(f"Fitted on {MOST_POINTS:,} points drawn at random.")
        listed = own
        if (only_terms and not own) or (sparse and not only_terms):
            listed = list(dict.fromkeys([*(Term((Factor(quote(name)),)) for name in x), *own]))
        if sparse and not only_terms:
            notes.append(
                "Only straight lines were tried: curves need "
                f"{POINTS_PER_VARIABLE * len(x)} points for {len(x)} variables."
            )
        points = points.at_most(MOST_POINTS)
        to_fit.append(_Group(group, points, listed, only_terms or sparse, len(rows), notes))
    if not to_fit:
        raise CounterdError(
            f"a model needs {y} at {FEWEST_POINTS} or more different values of {', '.join(x)}"
            f"{' in one group' if by else ''}; measure more of them"
        )
    chunks = [to_fit[n : n + _GROUPS_IN_A_TASK] for n in range(0, len(to_fit), _GROUPS_IN_A_TASK)]
    models, summaries, series = list[Model](), [], {}
    # Once glibc has freed so large a block, it stops handing smaller ones back to the kernel.
    np.empty(_KEPT_BYTES, np.uint8)
    with threadpool_limits(1):  # the matrices are small, and each fork would start its own
        fitted = (executor or Executor()).map(partial(_fit, models_only=models_only), chunks)
        for one, summary in chain.from_iterable(fitted):
            series[summary.group] = one
            models += one.models(summary.group)
            summaries.append(summary)
    return Scaling(y, x, by, models, summaries, skipped, series)


class _Group(NamedTuple):
    name: str | None
    points: Points
    own: list[Term]
    is_plain: bool
    rows: int
    notes: list[str]


def _fit(groups: Sequence[_Group], *, models_only: bool) -> list[tuple[Series, Summary]]:
    return [
        (one := Series(points, own, is_plain, models_only), one.summary(name, rows, notes))
        for name, points, own, is_plain, rows, notes in groups
    ]


def _rows_of(columns: Columns, rows: NDArray[np.intp]) -> Columns:
    return {name: values[rows] for name, values in columns.items()}


def _without_early_failures(
    columns: Columns, y: Floats, is_cut: NDArray[np.bool_], rows: NDArray[np.intp]
) -> tuple[NDArray[np.intp], list[str]]:
    """The rows that say something of the response, and notes on those that were cut short."""
    cut, own, finished = is_cut[rows], _rows_of(columns, rows), rows[~is_cut[rows]]
    if not cut.any():
        return rows, []

    def expected(settings: Columns) -> Floats:
        points = Points.of(_rows_of(columns, finished), y[finished]) if len(finished) else None
        if not points or len(points) < FEWEST_POINTS:
            return np.full(len(next(iter(settings.values()))), np.inf)
        predicted = Series(points.at_most(MOST_POINTS), (), False, False).predict(settings)
        return np.array([one.value for one in predicted])

    kept = unfinished.informative(own, y[rows], cut, expected)
    return rows[kept], unfinished.notes(own, cut, kept)


def _listed(names: str | int | Sequence[str | int] | None) -> list[str]:
    if isinstance(names, str | int):
        return [column_name(names)]
    return [] if names is None else list(map(column_name, names))


def _variable(table: pd.DataFrame, name: str) -> NDArray[np.float64]:
    if len(table) and not table[name].astype(str).head(100).str.match(r"[-+.]?\d|True|False").any():
        raise CounterdError(f"{name} holds no numbers; to model each value apart, use --by {name}")
    return numbers(table, name)


def _own_terms(texts: Sequence[str], columns: Columns, table: pd.DataFrame) -> list[Term]:
    parsed = [Expression(text, columns) for text in texts]
    own = list(dict.fromkeys(own_term(one) for one in parsed if one.names))
    for term, values in zip(own, design(own, columns).T, strict=True):
        if (undefined := ~(np.abs(values) < _LARGEST_TERM)).any():
            raise CounterdError(
                f"{locate(table, int(undefined.argmax()))}: the term {term.text} is undefined or "
                "too large there; change the term or remove the row"
            )
    return own

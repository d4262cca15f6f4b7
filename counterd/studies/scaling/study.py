"""`model`: from a table to ranked performance models, advice and predictions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from counterd.base.errors import CounterdError
from counterd.inputs.expressions import Expression
from counterd.inputs.tables.columns import find_column, group_rows, locate, numbers
from counterd.inputs.tables.files import as_table
from counterd.studies.scaling import advice, forecast, misfit
from counterd.studies.scaling.forecast import Prediction
from counterd.studies.scaling.law import Law
from counterd.studies.scaling.points import Points
from counterd.studies.scaling.segments import Break
from counterd.studies.scaling.terms import Columns, Factor, Term, design, formula, own_term, quote

MOST_VARIABLES = 12
MOST_OWN_TERMS = 40
MOST_POINTS = 20_000
MOST_GROUPS = 1000
LARGEST = 1e100  # so that squares stay finite
FEWEST_POINTS = 3
POINTS_PER_VARIABLE = 5  # with fewer, a search among shapes would only fit the noise
CONFIDENCE = 0.95


@dataclass(frozen=True)
class Model:
    group: str | None
    formula: str
    aicc: float
    delta: float
    weight: float
    in_confidence_set: bool
    coefficients: dict[str, float]


@dataclass(frozen=True)
class Summary:
    """What is known of one series. Errors are shares of the response."""

    group: str | None
    rows: int
    points: int
    candidates: int
    fitted_by: str
    typical_error: float
    left_out_error: float
    extrapolation_error: float | None
    lack_of_fit: misfit.LackOfFit
    importance: dict[str, float]
    breaks: list[Break]
    drop: list[str]
    add: str | None
    measure_next: dict[str, float] | None
    warnings: list[str]


class Series:
    """One group's law."""

    def __init__(self, points: Points, own: Sequence[Term], plain: bool, models_only: bool) -> None:
        self._settings = own, plain, models_only
        self.own, self.law = own, Law.find(points, own, plain)
        self.lack_of_fit = misfit.lack_of_fit(self.law)
        self.corrected = not (
            plain or models_only or misfit.vouched_for(self.law, self.lack_of_fit)
        )

    def predict(self, columns: Columns) -> list[Prediction]:
        return forecast.predict(
            self.law, columns, correct=self.corrected, refuted=bool(self.lack_of_fit.found)
        )

    def models(self, group: str | None) -> Iterator[Model]:
        law, above = self.law, 0.0
        fits = law.fits if self._settings[1] else law.averaged
        for fit, weight in zip(fits, law.weights.tolist(), strict=False):
            values = fit.coefficients.tolist()
            named = dict(zip(map(advice.label, fit.terms), values, strict=True))
            text, delta = formula(fit.terms, values), max(fit.aicc - law.fits[0].aicc, 0)
            yield Model(group, text, fit.aicc, delta, weight, above < CONFIDENCE, named)
            above += weight

    def summary(self, group: str | None, rows: int, notes: list[str]) -> Summary:
        law = self.law
        weights = advice.importance(law, self.own)
        return Summary(
            group=group,
            rows=rows,
            points=len(law.points),
            candidates=len(law.fits),
            fitted_by="relative error" if law.points.relative else "absolute error",
            typical_error=law.typical_error,
            left_out_error=advice.left_out_error(law),
            extrapolation_error=self._extrapolation_error(),
            lack_of_fit=self.lack_of_fit,
            importance={advice.label(term): weight for term, weight in weights.items()},
            breaks=law.breaks,
            drop=advice.to_drop(law, self.own),
            add=advice.to_add(law, self.own),
            measure_next=advice.next_point(law),
            warnings=advice.warnings(law) + notes,
        )

    def _extrapolation_error(self) -> float | None:
        """Repeat everything without the first variable's largest values, and predict those."""
        points = self.law.points
        name, levels = next(iter(points.levels.items()))
        if len(levels) <= FEWEST_POINTS:
            return None
        known = points.columns[name] < levels[-max(1, len(levels) // 5)]
        held = points.take(~known).at_most(500)
        again = Series(points.take(known), *self._settings).predict(held.columns)
        return advice.relative_error(np.array([one.value for one in again]), held.y)


@dataclass(frozen=True, repr=False)
class Scaling:
    """What `model` found. `models` are ranked within each group, the best first."""

    y: str
    x: list[str]
    by: list[str]
    models: list[Model]
    groups: list[Summary]
    warnings: list[str]
    series: dict[str | None, Series]

    def __repr__(self) -> str:
        from counterd.studies.scaling.view import describe

        return describe(self)

    def predict(self, points: Any) -> list[Prediction]:
        """Predict each row of a DataFrame, or of a mapping from variables to their values."""
        table = as_table(points).rename(columns=_name)
        columns = {name: numbers(table, name) for name in self.x}
        found: dict[int, Prediction] = {}
        for group, rows in _groups(table, self.by).items():
            if group not in self.series:
                known = ", ".join(map(str, list(self.series)[:10]))
                raise CounterdError(
                    f"{locate(table, rows[0])}: there is no model of {group!r}; choose from {known}"
                )
            predicted = self.series[group].predict({k: v[rows] for k, v in columns.items()})
            found.update(zip(rows.tolist(), predicted, strict=True))
            for name, levels in self.series[group].law.points.levels.items():
                for row in rows[columns[name][rows] < 0] if levels[0] >= 0 else ():
                    if found[row].basis == forecast.NO_MODELS:
                        raise CounterdError(
                            f"{locate(table, row)}: {name} is negative, where neither the models "
                            "nor the measurements say anything; remove the point"
                        )
        for row, one in found.items():
            if not np.isfinite(one.value):
                raise CounterdError(
                    f"{locate(table, row)}: the models are undefined there (a logarithm of zero, "
                    "or a division by it); remove the point"
                )
        return [found[row] for row in range(len(table))]

    def plot(self) -> Any:
        """A matplotlib figure of the measurements, the predictions and their intervals."""
        from counterd.studies.scaling.view import draw

        return draw(self)


def model(
    table: Any,
    y: str | int,
    x: str | int | Sequence[str | int],
    *,
    by: str | Sequence[str] = (),
    terms: str | Sequence[str] = (),
    only_terms: bool = False,
    models_only: bool = False,
) -> Scaling:
    """Find formulas for the column `y` in the columns `x`, and rank them by AICc.

    `table` is a DataFrame, a path, or an array, whose columns go by number and are called `x0`,
    `x1`... in formulas. Each value of `by` gets its own models.
    `terms` join the generated ones; with `only_terms` they replace them, and the candidates are
    a constant plus each subset of `terms` (or of `x`). `models_only` stops predictions from being
    corrected by the measurements.

    >>> found = model({"p": [1, 2, 4, 8, 16], "t": [65, 33, 17, 9, 5]}, "t", "p")
    >>> found.models[0].formula
    '1 + 64/p'
    """
    table = as_table(table).rename(columns=_name)
    y = find_column(table, _name(y))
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
    skipped = (
        [f"{(~measured).sum()} rows have no {y} and are left out."] if not measured.all() else []
    )
    table, response = table[measured], response[measured]
    columns = {name: _variable(table, name) for name in x}
    for name, values in {y: response, **columns}.items():
        if values.any() and not 1 / LARGEST <= (size := np.abs(values).max()) <= LARGEST:
            raise CounterdError(
                f"{name} reaches {size:g}; give it in a unit that keeps it from 1e-100 to 1e100"
            )
    if len(groups := _groups(table, by)) > MOST_GROUPS:
        raise CounterdError(
            f"{', '.join(by)} gives {len(groups):,} groups, over the limit of {MOST_GROUPS:,}; "
            "model part of the table, or make it a variable"
        )
    own = _own_terms(terms, columns, table)
    models, summaries, series = list[Model](), [], {}
    for group, rows in groups.items():
        points = Points.of({name: values[rows] for name, values in columns.items()}, response[rows])
        if len(points) < FEWEST_POINTS:
            skipped.append(f"{group} has only {len(points)} of the {FEWEST_POINTS} points needed.")
            continue
        sparse = len(x) > 2 and len(points) < POINTS_PER_VARIABLE * len(x)
        notes = [f"Fitted on {MOST_POINTS:,} points drawn at random."] * (len(points) > MOST_POINTS)
        listed = own
        if (only_terms and not own) or (sparse and not only_terms):
            listed = list(dict.fromkeys([*(Term((Factor(quote(name)),)) for name in x), *own]))
        if sparse and not only_terms:
            notes.append(
                "Only straight lines were tried: curves need "
                f"{POINTS_PER_VARIABLE * len(x)} points for {len(x)} variables."
            )
        one = series[group] = Series(
            points.at_most(MOST_POINTS), listed, only_terms or sparse, models_only
        )
        models += one.models(group)
        summaries.append(one.summary(group, len(rows), notes))
    if not series:
        raise CounterdError(
            f"a model needs {y} at {FEWEST_POINTS} or more different values of {', '.join(x)}"
            f"{' in one group' if by else ''}; measure more of them"
        )
    return Scaling(y, x, by, models, summaries, skipped, series)


def _name(column: object) -> str:
    return f"x{column}" if isinstance(column, int | np.integer) else str(column)


def _listed(names: str | int | Sequence[str | int] | None) -> list[str]:
    if isinstance(names, str | int):
        return [_name(names)]
    return [] if names is None else list(map(_name, names))


def _variable(table: pd.DataFrame, name: str) -> NDArray[np.float64]:
    if len(table) and not table[name].astype(str).head(100).str.match(r"[-+.]?\d|True|False").any():
        raise CounterdError(f"{name} holds no numbers; to model each value apart, use --by {name}")
    return numbers(table, name)


def _own_terms(texts: Sequence[str], columns: Columns, table: pd.DataFrame) -> list[Term]:
    parsed = [Expression(text, columns) for text in texts]
    own = list(dict.fromkeys(own_term(one) for one in parsed if one.names))
    for term, values in zip(own, design(own, columns).T, strict=True):
        if (undefined := ~(np.abs(values) < 1e150)).any():
            raise CounterdError(
                f"{locate(table, int(undefined.argmax()))}: the term {term.text} is undefined or "
                "too large there; change the term or remove the row"
            )
    return own


def _groups(table: pd.DataFrame, by: Sequence[str]) -> dict[str | None, NDArray[np.intp]]:
    if not by:
        return {None: np.arange(len(table))} if len(table) else {}
    return dict(group_rows(table, by).items())

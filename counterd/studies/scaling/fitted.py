"""The models of each group of a table, and what they predict."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from counterd.base.errors import CounterdError
from counterd.inputs.tables.columns import group_rows, locate, numbers
from counterd.inputs.tables.files import as_table
from counterd.studies.scaling import advice, forecast, misfit
from counterd.studies.scaling.forecast import Prediction
from counterd.studies.scaling.law import Law
from counterd.studies.scaling.points import Points
from counterd.studies.scaling.rivals import NamedLaw, Rivals, find_rivals, named_laws
from counterd.studies.scaling.segments import Break
from counterd.studies.scaling.terms import Columns, Term, formula

FEWEST_POINTS = 3
CONFIDENCE = 0.95
_HELD_OUT_PART = 5  # the largest fifth of a variable's values tests extrapolation
_MOST_HELD_OUT = 100
_POINTS_TO_TRUST = 16  # on fewer, a formula that fits may still hide a cost that grows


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
    explains_nothing: bool  # a constant fits as well as any model
    laws: list[NamedLaw]  # for one positive variable
    rivals: Rivals | None


class Series:
    """One group's law."""

    def __init__(self, points: Points, own: Sequence[Term], plain: bool, models_only: bool) -> None:
        self._plain, self._models_only = plain, models_only
        self.own, self.law = own, Law.find(points, own, plain)
        self.lack_of_fit = misfit.lack_of_fit(self.law)
        self.corrected = not (
            plain or models_only or misfit.vouched_for(self.law, self.lack_of_fit)
        )
        is_borne_out = self.law.is_exact or bool(own) or len(points) >= _POINTS_TO_TRUST
        self._trust_beyond = plain or models_only or (is_borne_out and not self.corrected)

    def predict(self, columns: Columns) -> list[Prediction]:
        return forecast.predict(
            self.law, columns, correct=self.corrected, trust_beyond=self._trust_beyond
        )

    def models(self, group: str | None) -> Iterator[Model]:
        law, above = self.law, 0.0
        fits = law.fits if self._plain else law.averaged
        for fit, weight in zip(fits, law.weights.tolist(), strict=False):
            values = fit.coefficients.tolist()
            named = dict(zip(map(advice.label, fit.terms), values, strict=True))
            text, delta = formula(fit.terms, values), max(fit.aicc - law.fits[0].aicc, 0)
            yield Model(group, text, fit.aicc, delta, weight, above < CONFIDENCE, named)
            above += weight

    def summary(self, group: str | None, rows: int, notes: list[str]) -> Summary:
        law = self.law
        weights = advice.importance(law, self.own)
        laws, rivals, is_flat = list[NamedLaw](), None, misfit.explains_nothing(law)
        if is_flat:
            notes = [advice.nothing_shown(law), *notes]
        elif law.points.is_one_line and not self._trust_beyond:
            (name,) = law.points.columns
            evidence = forecast.line_evidence(law.points, name)
            laws, rivals = named_laws(evidence, name), find_rivals(evidence, name)
        next_point = advice.next_point(law) or (rivals.run if rivals else None)
        if rivals:
            notes = [rivals.sentence, *notes]
        elif next_point and not laws and not is_flat:
            notes = advice.rival_formulas(law, next_point) + notes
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
            measure_next=next_point,
            warnings=advice.warnings(law) + notes,
            explains_nothing=is_flat,
            laws=laws,
            rivals=rivals,
        )

    def _extrapolation_error(self) -> float | None:
        """Repeat everything without the first variable's largest values, and predict those."""
        points = self.law.points
        name, levels = next(iter(points.levels.items()))
        if len(levels) <= FEWEST_POINTS:
            return None
        known = points.columns[name] < levels[-max(1, len(levels) // _HELD_OUT_PART)]
        held = points.take(~known).at_most(_MOST_HELD_OUT)
        if points.is_one_line and not self._trust_beyond:  # the formulas have little say out there
            earlier = points.take(known)
            outlook = forecast.line_evidence(earlier, name).outlook(held.columns[name])
            return advice.relative_error(earlier.y[-1] * np.exp(outlook.change), held.y)
        again = Series(points.take(known), self.own, self._plain, self._models_only).predict(
            held.columns
        )
        return advice.relative_error(np.array([one.value for one in again]), held.y)


@dataclass(frozen=True, repr=False)
class FittedModels:
    """`models` are ranked within each group, the best first."""

    y: str
    x: list[str]
    by: list[str]
    models: list[Model]
    groups: list[Summary]
    warnings: list[str]
    series: dict[str | None, Series]

    def predict(self, points: Any) -> list[Prediction]:
        """Predict each row of a DataFrame, or of a mapping from variables to their values."""
        table = as_table(points).rename(columns=column_name)
        columns = {name: numbers(table, name) for name in self.x}
        found: dict[int, Prediction] = {}
        for group, rows in rows_by_group(table, self.by).items():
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


def column_name(column: object) -> str:
    return f"x{column}" if isinstance(column, int | np.integer) else str(column)


def rows_by_group(table: pd.DataFrame, by: Sequence[str]) -> dict[str | None, NDArray[np.intp]]:
    if not by:
        return {None: np.arange(len(table))} if len(table) else {}
    return dict(group_rows(table, by).items())

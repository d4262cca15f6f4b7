"""Performance models as text and as a plot."""

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from counterd.base.outputs import Output
from counterd.inputs.tables.columns import find_column, numbers
from counterd.report import text
from counterd.studies.scaling.fitted import (
    FEWEST_POINTS,
    FittedModels,
    Series,
    Summary,
    rows_by_group,
)
from counterd.studies.scaling.forecast import Prediction
from counterd.studies.scaling.terms import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

TOP = 5
MOST_PANELS = 12
MOST_LINES = 6
_MOST_TERMS, _MOST_DOTS = 8, 2000
_LOG_AXIS_SPAN = 8  # the largest value over the smallest


class Forecast(NamedTuple):
    """Predictions as a table, and the lines that say what made them."""

    header: list[str]
    rows: list[list[object]]
    notes: list[str]
    points: pd.DataFrame


def _share(value: float | None) -> str:
    return "unknown" if value is None or math.isnan(value) else f"{value:.1%}"


def _pieces(formula: str, group: Summary) -> list[str]:
    return re.split(r"(?<=\)) \+ (?=\()", formula) if group.breaks else [formula]


def lines(found: FittedModels, group: Summary) -> list[tuple[str, str | list[str]]]:
    models = [one for one in found.models if one.group == group.group]
    inside, lack = sum(one.in_confidence_set for one in models), group.lack_of_fit
    errors = [
        f"{_share(group.typical_error)} in the fit; "
        f"{_share(group.left_out_error)} at a point left out of it"
    ]
    if group.extrapolation_error is not None:
        errors[0] += f"; {_share(group.extrapolation_error)} at the largest {found.x[0]}, held out"
    verdict = {True: "yes", False: "none found", None: "cannot tell"}[lack.found]
    chance = "" if lack.p_value is None else f", p {lack.p_value:.2g}"
    steps = [f"drop {', '.join(group.drop)}, which the data do not support"] if group.drop else []
    if group.add:
        steps.append(f"add --term '{group.add}', which improves the fit")
    if group.measure_next:
        point = ", ".join(f"{name} = {value:.10g}" for name, value in group.measure_next.items())
        steps.append(f"measure at {point}, where the leading models differ most")
    leading = [pair for pair in group.importance.items() if pair[0] != "1"][:_MOST_TERMS]
    importance = [f"{term}: {weight:.2f}" for term, weight in leading]
    pieces = "\n+ ".join(_pieces(models[0].formula, group))
    return [
        ("Group", group.group or ""),
        ("Model", f"{found.y} = {pieces}".split("\n")),
        ("Warning", group.warnings),
        (
            "Support",
            f"weight {models[0].weight:.2f}; the 95% confidence set holds {inside} of "
            f"{group.candidates} candidates",
        ),
        ("Laws", " | ".join(f"{one.form} {one.weight:.2f}" for one in group.laws[:TOP])),
        ("Data", f"{group.rows:,} rows at {group.points:,} points, fitted by {group.fitted_by}"),
        ("Error", errors),
        ("Lack of fit", f"{verdict} ({lack.test}{chance})"),
        ("Importance", importance if group.breaks else " | ".join(importance)),
        ("Next", steps),
    ]


def ranking(found: FittedModels, group: Summary, top: int) -> tuple[list[str], list[list[str]]]:
    models = [one for one in found.models if one.group == group.group]
    best = _pieces(models[0].formula, group)

    def shown(formula: str) -> str:
        if not group.breaks:
            return f"{found.y} = {formula}"
        changed = [piece for piece in _pieces(formula, group) if piece not in best]
        return f"the same, but {' + '.join(changed)}" if changed else "the model above"

    rows = [
        [f"{one.aicc:.2f}", f"{one.delta:.2f}", f"{one.weight:.3f}", shown(one.formula)]
        for one in models[:top]
    ]
    if rest := models[top:]:
        weight = f"{sum(one.weight for one in rest):.3f}"
        rows.append(["-", "-", weight, f"and {len(rest)} more in the average (--top lists them)"])
    return ["AICc", "delta", "weight", "model"], rows


def describe(found: FittedModels, top: int = TOP) -> str:
    parts = []
    for group in found.groups:
        parts += [text.fields(lines(found, group)), text.table(*ranking(found, group, top))]
    if found.warnings:
        parts.append(text.fields([("Warning", found.warnings)]))
    return "\n\n".join(parts)


def predicted(
    found: FittedModels, points: pd.DataFrame, predictions: Sequence[Prediction]
) -> Forecast:
    names = [*found.by, *found.x]
    settings = points[[find_column(points, name) for name in names]].astype(object).to_numpy()
    bases = list(dict.fromkeys(one.basis for one in predictions))
    mixed = bases != ["models"]
    header = [*names, found.y, "90% low", "90% high", *(["models alone", "from"] if mixed else [])]
    rows: list[list[object]] = [
        [
            *(f"{cell:.10g}" if isinstance(cell, float) else cell for cell in setting),
            *(one.value, one.low, one.high),
            *([one.models, f"({bases.index(one.basis) + 1})"] if mixed else []),
            "beyond the measured range" if one.extrapolated else "",
        ]
        for setting, one in zip(settings, predictions, strict=True)
    ]
    notes = [f"({place}) {basis}" for place, basis in enumerate(bases, 1)]
    if not mixed:
        notes = ["These are the weighted average of the models above."]
    return Forecast([*header, ""], rows, notes, points)


def forecast_text(forecast: Forecast) -> str:
    return "\n".join([text.table(forecast.header, forecast.rows), *forecast.notes])


def document(found: FittedModels, predictions: Sequence[Prediction]) -> dict[str, object]:
    """As `counterd model --json` prints it."""
    warnings = [
        f"{each.group}: {warning}" if each.group else warning
        for each in found.groups
        for warning in each.warnings
    ]
    return {
        "models": found.models,
        "predictions": predictions,
        "groups": found.groups,
        "warnings": [*warnings, *found.warnings],
    }


def save_plot(found: FittedModels, top: int, forecast: Forecast | None, output: Output) -> None:
    from counterd.report.page import Page, save_figure

    def page() -> Page:
        made = Page(f"Models of {found.y}").figure(figure)
        for group in found.groups:
            pairs = lines(found, group)
            made.fields((k, v if isinstance(v, str) else " ".join(v)) for k, v in pairs if v)
            made.table(*ranking(found, group, top))
        if forecast:
            made.heading("Predictions").table(forecast.header, forecast.rows).items(forecast.notes)
        return made

    figure = draw(found, forecast.points if forecast else None)
    save_figure(figure, output, page)


def draw(found: FittedModels, asked: pd.DataFrame | None = None) -> "Figure":
    """The curves reach the points in `asked`."""
    from counterd.report import plots

    shown = list(found.series.items())[:MOST_PANELS]
    reached = {}
    if asked is not None:
        values = numbers(asked, found.x[0])
        reached = {group: values[rows] for group, rows in rows_by_group(asked, found.by).items()}
    columns = min(len(shown), 3)
    rows = math.ceil(len(shown) / columns)
    size = {"width": max(7.5, 4.4 * columns), "height": 0.9 + 3.4 * rows}
    with plots.figure(rows, columns, squeeze=False, **size) as (figure, grid):
        for axes, (group, series) in zip(grid.flat, shown, strict=False):
            _panel(axes, series, found.y, reached.get(group, np.empty(0)))
            axes.set_title(plots.shorten(group or "", 40))
        for axes in grid.flat[len(shown) :]:
            axes.set_visible(False)
        some = f" (the first {MOST_PANELS} groups)" if len(found.series) > MOST_PANELS else ""
        figure.suptitle(
            f"Measured (dots), predicted with its 90% band, best formula (dashed){some}"
        )
    return figure


def _panel(axes: "Axes", series: Series, y: str, asked: Floats) -> None:
    points = series.law.points
    name, *others = points.columns
    line = np.zeros(len(points), dtype=int)
    if others:
        rest = np.column_stack([points.columns[other] for other in others])
        line = np.unique(rest, axis=0, return_inverse=True)[1].ravel()
    full = np.flatnonzero(np.bincount(line) >= FEWEST_POINTS)
    if not len(full):
        _agreement(axes, series, y)
        return
    levels = points.levels[name]
    spans = levels[0] > 0 and levels[-1] >= _LOG_AXIS_SPAN * levels[0]
    end = 2 * levels[-1] if spans else levels[-1] + np.ptp(levels) / 4
    asked = np.unique(asked[asked > 0] if spans else asked)
    start, end = asked.min(initial=levels[0]), asked.max(initial=end)
    along = np.union1d((np.geomspace if spans else np.linspace)(start, end, 80), levels[:200])
    picks = np.unique(np.linspace(0, len(full) - 1, MOST_LINES).round().astype(int))
    for index, chosen in enumerate(full[picks]):
        own, colour = points.take(line == chosen).at_most(_MOST_DOTS), f"C{index}"
        fixed = {other: own.columns[other][0] for other in others}
        columns = {name: along} | {k: np.full(len(along), value) for k, value in fixed.items()}
        value, low, high = np.array([(p.value, p.low, p.high) for p in series.predict(columns)]).T
        label = ", ".join(f"{key} = {level:.10g}" for key, level in fixed.items())
        axes.plot(along, value, color=colour, label=label)
        axes.fill_between(along, low, high, color=colour, alpha=0.15, linewidth=0)
        axes.plot(along, series.law.each(columns)[0][0], "--", color=colour, linewidth=0.9)
        axes.plot(own.columns[name], own.y, "o", color=colour, markersize=3.5)
    axes.axvspan(levels[-1], end, color="grey", alpha=0.08, linewidth=0)
    for place in asked[:MOST_LINES]:
        axes.axvline(place, color="grey", linestyle=":", linewidth=1)
    axes.set(xlabel=f"{name} (grey: beyond the measured range)", ylabel=y)
    axes.set_xscale("log" if spans else "linear")
    axes.set_yscale("log" if spans and points.positive and points.relative else "linear")
    if others:
        axes.legend(fontsize=7)


def _agreement(axes: "Axes", series: Series, y: str) -> None:
    """For scattered points, through which no curve can be drawn."""
    points = series.law.points.at_most(_MOST_DOTS)
    axes.plot(series.law.average(points.columns)[0], points.y, "o", markersize=3)
    ends = [points.y.min(), points.y.max()]
    axes.plot(ends, ends, "--", color="grey", linewidth=0.9)
    scale = "log" if points.positive and points.relative else "linear"
    axes.set(xlabel=f"{y}, by the models", ylabel=f"{y}, measured", xscale=scale, yscale=scale)

"""An exploration in words, as a plot, and as a page."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from counterd.base.outputs import Output
from counterd.base.words import percent, plural
from counterd.report import text
from counterd.report.spreadsheet import save_csv
from counterd.studies.explore.findings import Curve
from counterd.studies.explore.model import Prediction
from counterd.studies.explore.outcome import BEST_SHOWN, LEAST_IMPORTANCE, Outcome
from counterd.studies.explore.space import Configuration
from counterd.studies.factors import Categorical, Floats, Levels, as_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Table = tuple[list[str], list[list[object]]]
Predicted = Sequence[tuple[Configuration, Prediction]]
FEW_RUNS = 30
_LARGEST_WRITTEN_OUT = 1e10
_MOST_BARS, _MOST_TICKS = 12, 12
_LEVEL_TICK_CHARACTERS = 24  # more of them are slanted
_LOG_AXIS_SPAN = 8  # the largest value over the smallest
_STOPS = {
    "budget": "the budget is spent",
    "time": "the time is up",
    "error": "the error is low enough",
    "exhausted": "no other configuration is left",
}
_LEFT_OUT = {"failed": "failed", "timeout": "timed out", "noisy": "noisy"}


def as_words(found: Outcome, predicted: Predicted = ()) -> str:
    parts = [_headline(found), text.fields(_fields(found))]
    for title, table in _tables(found, predicted):
        parts.append(f"\n{title}\n{text.table(*table)}")
    return "\n".join(parts)


def save_table(found: Outcome, output: Output) -> None:
    table = found.table()
    for factor in found.study.space.factors:
        if isinstance(factor, Categorical):
            table[factor.name] = table[factor.name].map(as_text)
    save_csv(table, output)


def save_plot(found: Outcome, output: Output, predicted: Predicted = ()) -> None:
    from counterd.report.page import Page, save_figure

    def page() -> Page:
        made = Page(f"Exploration of {found.response}", _headline(found))
        made.fields((name, "; ".join(lines)) for name, lines in _fields(found) if lines)
        made.figure(drawing, "Dots are runs; lines are the model, averaged over the other factors.")
        for title, table in _tables(found, predicted):
            made.heading(title).table(*table)
        return made

    drawing = draw(found)
    save_figure(drawing, output, page)


def _headline(found: Outcome) -> str:
    size = found.study.space.size
    count = (
        plural(size, "configuration")
        if size < _LARGEST_WRITTEN_OUT
        else f"{size:.2g} configurations"
    )
    space = "a continuous space" if math.isinf(size) else count
    stop = f"; {_STOPS[found.stopped]}" if found.stopped else ""
    before = " before constraints" if found.study.space.constraints and math.isfinite(size) else ""
    return text.printable(
        f"{found.response}: {plural(found.measured, 'run')} in {space}{before}{stop}"
    )


def _fields(found: Outcome) -> list[tuple[str, list[str]]]:
    shares = {name: share for name, share in found.importance.items() if share >= LEAST_IMPORTANCE}
    matter = " | ".join(f"{name} {percent(share)}" for name, share in shares.items())
    if found.model and found.explains_nothing:
        matter = (
            "Nothing that these runs can show: the model explains nothing, being no better than "
            "their mean. The best runs may be luck."
        )
    cliffs = [
        f"{cliff.factor} from {cliff.start} to {cliff.end}: {cliff.before:.3g} to {cliff.after:.3g}"
        for cliff in found.cliffs
    ]
    if found.curves and not cliffs:
        cliffs = ["none found along any one factor"]
    limits = [
        f"{region.label}{' where' if len(found.bottlenecks) > 1 else ','} {region.where}"
        f" ({percent(region.share)} of {plural(region.runs, 'run')})"
        for region in found.bottlenecks
    ]
    return [
        ("Error", list(_error(found))),
        ("Matters", [matter] if matter else []),
        ("Cliffs", cliffs),
        ("Limited by", limits),
        ("Left out", list(_left_out(found))),
        ("Note", [*_kept_noisy(found), *found.notes]),
    ]


def _error(found: Outcome) -> Iterator[str]:
    if not found.model:
        yield "too few runs gave a value to fit a model"
        return
    error = found.model.error
    yield (
        f"estimated {100 * error.relative:.3g}% on average ({100 * error.low:.3g} to "
        f"{100 * error.high:.3g}%), RMSE {error.rmse:.3g}, from runs that the model had not seen"
    )
    if sum(trial.blind for trial in found.study.fitted()) < FEW_RUNS:
        yield "few runs were chosen at random, so this estimate and the intervals are rough"


def _kept_noisy(found: Outcome) -> list[str]:
    noisy = sum(trial.state == "noisy" for trial in found.study.fitted())
    note = f"Most runs were noisy, so the model rests on those {noisy} too; try a quieter machine."
    return [note] if noisy else []


def _left_out(found: Outcome) -> Iterator[str]:
    for state, words in _LEFT_OUT.items():
        trials = [trial for trial in found.study.trials if trial.state == state]
        if trials and not (state == "noisy" and _kept_noisy(found)):
            why = f" ({trials[0].problem})" if trials[0].problem and state == "failed" else ""
            if state == "timeout":
                why = "; each took at least that long, so the model may be too low near them"
            where = " ".join(f"{n}={as_text(v)}" for n, v in trials[0].configuration.items())
            yield f"{len(trials)} {words}, such as {where}{why}"


def _tables(found: Outcome, predicted: Predicted) -> Iterator[tuple[str, Table]]:
    names, best = found.study.space.names, found.study.best(BEST_SHOWN)
    header = [*names, found.response]
    rows: list[list[object]] = [[*map(as_text, t.configuration.values()), t.value] for t in best]
    title = "Highest measured" if found.study.sign < 0 else "Lowest measured"
    yield title, _with_column((header, rows), "limited by", [trial.label for trial in best])
    if predicted:
        rows = [
            [*map(as_text, configuration.values()), one.value, one.low, one.high]
            for configuration, one in predicted
        ]
        notes = ["outside the space" if one.outside else "" for _, one in predicted]
        table = _with_column(([*header, "low", "high"], rows), "note", notes)
        yield "Predicted, with 90% intervals", table


def _with_column(table: Table, name: str, cells: Sequence[object]) -> Table:
    """One more column, unless it would be empty."""
    if not any(cells):
        return table
    header, rows = table
    return [*header, name], [[*row, cell] for row, cell in zip(rows, cells, strict=True)]


def draw(found: Outcome) -> "Figure":
    from counterd.report import plots

    panels = 2 + len(found.curves)
    columns = 2 if panels == 4 else min(panels, 3)
    rows = math.ceil(panels / columns)
    with plots.figure(rows, columns, width=11, height=3.1 * rows, squeeze=False) as (drawing, grid):
        shares, progress, *others = grid.ravel()
        leading = dict(list(found.importance.items())[:_MOST_BARS])
        shares.barh(range(len(leading)), [100 * share for share in leading.values()])
        shares.set_yticks(range(len(leading)), [plots.shorten(name) for name in leading])
        shares.set(title="What matters", xlabel="% of the variation")
        shares.invert_yaxis()
        _draw_progress(found, progress)
        for axes, curve in zip(others, found.curves, strict=False):
            _draw_curve(found, axes, curve)
        for axes in others[len(found.curves) :]:
            axes.remove()
        drawing.legend(*progress.get_legend_handles_labels(), loc="outside lower center", ncols=6)
    return drawing


def _draw_runs(found: Outcome, axes: "Axes", places: ArrayLike) -> None:
    from counterd.report.colours import MUTED, colours

    trials = found.study.trials
    values, x = np.array([trial.value for trial in trials]), np.array(places)
    labels = np.array([trial.label or "run" for trial in trials])
    names = list(map(str, np.unique(labels[np.isfinite(values)])))
    for name, colour in zip(names, colours(names), strict=True):
        own = labels == name
        axes.scatter(x[own], values[own], s=9, alpha=0.55, linewidths=0, color=colour, label=name)
    if len(lost := x[np.isnan(values)]):
        along_top = axes.get_xaxis_transform()
        axes.plot(lost, [0.98] * len(lost), "x", color=MUTED, transform=along_top, label="no value")
    if 0 < _LOG_AXIS_SPAN * np.nanmin(values) < np.nanmax(values):
        axes.set_yscale("log")
    axes.set_ylabel(found.response)


def _draw_progress(found: Outcome, axes: "Axes") -> None:
    from counterd.report.colours import INK

    sign, values = found.study.sign, np.array([trial.value for trial in found.study.trials])
    order = range(1, len(values) + 1)
    _draw_runs(found, axes, order)
    axes.step(order, sign * np.fmin.accumulate(sign * values), where="post", color=INK)
    axes.set(title="Best so far", xlabel="configuration")


def _draw_curve(found: Outcome, axes: "Axes", curve: Curve) -> None:
    from counterd.report.colours import INK, MUTED
    from counterd.report.plots import shorten

    space = found.study.space
    index = space.names.index(curve.factor)
    factor = space.factors[index]
    is_listed = isinstance(factor, Categorical | Levels) and factor.count <= _MOST_TICKS

    def place(codes: ArrayLike) -> Floats:
        values = np.asarray(codes, float)
        return factor.position(values) if is_listed else values

    _draw_runs(found, axes, place(found.study.history().points[:, index]))
    style = "D" if isinstance(factor, Categorical) else "-"
    axes.plot(place(curve.codes), curve.response, style, color=INK)
    for cliff in found.cliffs:
        if cliff.factor == curve.factor:
            axes.axvspan(*place([cliff.start, cliff.end]), color=MUTED, alpha=0.25, linewidth=0)
    if is_listed:
        names = [shorten(as_text(factor.value(code)), 12) for code in curve.codes]
        is_crowded = len("".join(names)) > _LEVEL_TICK_CHARACTERS
        axes.set_xticks(place(curve.codes), names, rotation=40 if is_crowded else 0)
    elif getattr(factor, "log", False):
        axes.set_xscale("log")
    axes.set_title(shorten(curve.factor))

"""An exploration in words, as a plot, and as a page."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from counterd.base.words import percent, plural
from counterd.report import text
from counterd.studies.explore.exploration import BEST_SHOWN, LEAST_IMPORTANCE, Exploration
from counterd.studies.explore.findings import Curve
from counterd.studies.explore.model import Prediction
from counterd.studies.explore.space import Configuration
from counterd.studies.factors import Categorical, Levels, as_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Table = tuple[list[str], list[list[object]]]
Predicted = Sequence[tuple[Configuration, Prediction]]
FEW_RUNS = 30
_STOPS = {
    "budget": "the budget is spent",
    "time": "the time is up",
    "error": "the error is low enough",
    "exhausted": "no other configuration is left",
}
_LEFT_OUT = {"failed": "failed", "timeout": "timed out", "noisy": "noisy"}


def as_words(found: Exploration, predicted: Predicted = ()) -> str:
    parts = [_headline(found), text.fields(_fields(found))]
    for title, table in _tables(found, predicted):
        parts.append(f"\n{title}\n{text.table(*table)}")
    return "\n".join(parts)


def save_table(found: Exploration, path: Path) -> None:
    from counterd.studies.export import study as export

    table = found.table().rename(columns=export.as_text)
    for factor, name in zip(found.study.space.factors, table.columns, strict=False):
        if isinstance(factor, Categorical):
            table[name] = table[name].map(as_text).map(export.as_text)
    table.to_csv(path, index=False)


def save_plot(found: Exploration, path: Path, predicted: Predicted = ()) -> None:
    from counterd.report import plots
    from counterd.report.page import Page

    page = Page(f"Exploration of {found.response}", _headline(found))
    page.fields((name, "; ".join(lines)) for name, lines in _fields(found) if lines)
    drawing = draw(found)
    page.figure(drawing, "Dots are runs; lines are the model, averaged over the other factors.")
    for title, table in _tables(found, predicted):
        page.heading(title).table(*table)
    plots.save(drawing, path, page)


def _headline(found: Exploration) -> str:
    size = found.study.space.size
    count = plural(size, "configuration") if size < 1e10 else f"{size:.2g} configurations"
    space = "a continuous space" if math.isinf(size) else count
    stop = f"; {_STOPS[found.stopped]}" if found.stopped else ""
    before = " before constraints" * bool(found.study.space.constraints and math.isfinite(size))
    return text.printable(
        f"{found.response}: {plural(found.measured, 'run')} in {space}{before}{stop}"
    )


def _fields(found: Exploration) -> list[tuple[str, list[str]]]:
    shares = {name: share for name, share in found.importance.items() if share >= LEAST_IMPORTANCE}
    matter = " | ".join(f"{name} {percent(share)}" for name, share in shares.items())
    cliffs = [
        f"{cliff.factor} from {cliff.start} to {cliff.end}: {cliff.before:.3g} to {cliff.after:.3g}"
        for cliff in found.cliffs
    ]
    limits = [
        f"{region.label}{' where' if len(found.bottlenecks) > 1 else ','} {region.where}"
        f" ({percent(region.share)} of {plural(region.runs, 'run')})"
        for region in found.bottlenecks
    ]
    return [
        ("Error", list(_error(found))),
        ("Matters", [matter] if matter else []),
        ("Cliffs", cliffs or ["none found along any one factor"] * bool(found.curves)),
        ("Limited by", limits),
        ("Left out", list(_left_out(found))),
    ]


def _error(found: Exploration) -> Iterator[str]:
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


def _left_out(found: Exploration) -> Iterator[str]:
    is_fitted = any(trial.state == "noisy" for trial in found.study.fitted())
    for state, words in _LEFT_OUT.items():
        trials = [trial for trial in found.study.trials if trial.state == state]
        if trials and state == "noisy" and is_fitted:
            yield f"not the {len(trials)} noisy ones, since most were; try a quieter machine"
        elif trials:
            why = f" ({trials[0].problem})" if trials[0].problem and state == "failed" else ""
            where = " ".join(f"{n}={as_text(v)}" for n, v in trials[0].configuration.items())
            yield f"{len(trials)} {words}, such as {where}{why}"


def _tables(found: Exploration, predicted: Predicted) -> Iterator[tuple[str, Table]]:
    names, best = found.study.space.names, found.study.best(BEST_SHOWN)
    labelled = any(trial.label for trial in best)
    rows: list[list[object]] = [
        [*map(as_text, trial.configuration.values()), trial.value, *[trial.label] * labelled]
        for trial in best
    ]
    title = "Highest measured" if found.study.sign < 0 else "Lowest measured"
    yield title, ([*names, found.response, *["limited by"] * labelled], rows)
    if predicted:
        outside = any(one.outside for _, one in predicted)
        rows = [
            [*map(as_text, configuration.values()), one.value, one.low, one.high]
            + ["outside the space" * one.outside] * outside
            for configuration, one in predicted
        ]
        header = [*names, found.response, "low", "high", *["note"] * outside]
        yield "Predicted, with 90% intervals", (header, rows)


def draw(found: Exploration) -> "Figure":
    from counterd.report import plots

    panels = 2 + len(found.curves)
    columns = 2 if panels == 4 else min(panels, 3)
    rows = math.ceil(panels / columns)
    with plots.figure(rows, columns, width=11, height=3.1 * rows, squeeze=False) as (drawing, grid):
        shares, progress, *others = grid.ravel()
        leading = dict(list(found.importance.items())[:12])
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


def _draw_runs(found: Exploration, axes: Any, places: Sequence[float]) -> None:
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
    if 0 < 8 * np.nanmin(values) < np.nanmax(values):
        axes.set_yscale("log")
    axes.set_ylabel(found.response)


def _draw_progress(found: Exploration, axes: Any) -> None:
    from counterd.report.colours import INK

    sign, values = found.study.sign, np.array([trial.value for trial in found.study.trials])
    order = range(1, len(values) + 1)
    _draw_runs(found, axes, order)
    axes.step(order, sign * np.fmin.accumulate(sign * values), where="post", color=INK)
    axes.set(title="Best so far", xlabel="configuration")


def _draw_curve(found: Exploration, axes: Any, curve: Curve) -> None:
    from counterd.report.colours import INK, MUTED
    from counterd.report.plots import shorten

    space = found.study.space
    index = space.names.index(curve.factor)
    factor = space.factors[index]
    is_listed = isinstance(factor, Categorical | Levels) and factor.count <= 12

    def place(codes: Any) -> Any:
        return factor.position(np.asarray(codes, float)) if is_listed else codes

    _draw_runs(found, axes, place(found.study.history().points[:, index]))
    style = "D" if isinstance(factor, Categorical) else "-"
    axes.plot(place(curve.codes), curve.response, style, color=INK)
    for cliff in found.cliffs:
        if cliff.factor == curve.factor:
            axes.axvspan(*place([cliff.start, cliff.end]), color=MUTED, alpha=0.25, linewidth=0)
    if is_listed:
        names = [shorten(as_text(factor.value(code)), 12) for code in curve.codes]
        axes.set_xticks(place(curve.codes), names, rotation=40 * (len("".join(names)) > 24))
    elif getattr(factor, "log", False):
        axes.set_xscale("log")
    axes.set_title(shorten(curve.factor))

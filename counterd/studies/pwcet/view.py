"""Worst-case bounds as text and as a plot."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from counterd.base.outputs import Output
from counterd.report import text
from counterd.studies.pwcet.bounds import FittedTail

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_CURVES = 10
_MOST_WARNINGS = 10
_LOG_AXIS_SPAN = 10  # the largest value over the smallest
_LEAST_WHOLE_ODDS, _MOST_WHOLE_ODDS = 100, 1e12


def unit_of(column: str) -> str:
    """The unit that a name such as `time_us` or `Time (ms)` ends in, with a space before it."""
    found = re.search(r"[\W_]([mun\N{MICRO SIGN}]?s|cycles)\W*$", column)
    return f" {found[1]}" if found else ""


def _time(value: float | None) -> str | None:
    return None if value is None else f"{value:.5g}"


def _odds(probability: float) -> str:
    odds = 1 / probability
    return f"{odds:,.0f}" if _LEAST_WHOLE_ODDS < odds <= _MOST_WHOLE_ODDS else f"{odds:.3g}"


def lines(found: FittedTail, unit: str = "") -> list[tuple[str, str | list[str]]]:
    tail, blocks, first = found.tail, found.block_maxima, found.bounds[0]
    bounds = [
        f"{one.upper:.5g}{unit} is exceeded by at most 1 run in {_odds(one.probability)} "
        f"({found.confidence * 100:g}% confidence)"
        for one in found.bounds
    ]
    checks = [
        f"{'pass' if one.passed else 'FAIL'}: {one.meaning} ({one.method} {one.statistic:.2f}"
        + (")" if one.p_value is None else f", p {one.p_value:.2g})")
        for one in found.tests.values()
    ]
    clusters = f" in {tail.peaks} clusters" if tail.peaks < tail.exceedances else ""
    guesses = [
        f"{first.estimate:.5g}{unit} from {tail.exceedances} runs{clusters} above "
        f"{tail.threshold:.5g} (scale {tail.scale:.4g}, shape {tail.shape:.3f})"
    ]
    if blocks:
        guesses.append(
            f"{first.block_maxima:.5g}{unit} from the maxima of {blocks.blocks} blocks of "
            f"{blocks.block} runs (shape {blocks.shape:.3f})"
        )
    drift = _time(float(f"{found.drift_margin:.3g}"))  # 1800, not 1.8e+03
    margin = f"{drift}{unit} of the bound is for the drift seen in the trace"
    return [
        ("Bound", bounds),
        ("Grade", f"{found.grade}. {found.explanation}"),
        (
            "Measured",
            f"{found.runs:,} runs; median {found.median:.5g}, slowest {found.largest:.5g}",
        ),
        ("Checks", checks),
        ("Margin", margin if found.drift_margin else ""),
        ("Best guess", guesses),
        ("Warning", found.warnings),
    ]


def describe(found: FittedTail, unit: str = "") -> str:
    return text.fields(lines(found, unit))


def comparison(cases: Mapping[str, FittedTail]) -> tuple[list[str], list[list[object]]]:
    """A header and rows, the lowest bound first."""
    ranked = sorted(cases.items(), key=lambda pair: pair[1].upper)
    best = ranked[0][1]
    header = ["configuration", "runs", "median", "slowest"]
    header += [f"bound at {probability:g}" for probability in best.probabilities]
    rows: list[list[object]] = [
        [
            name,
            one.runs,
            *map(_time, [one.median, one.largest, *(bound.upper for bound in one.bounds)]),
            f"{one.upper / best.upper:.2f}x",
            one.grade,
            ", ".join(key.replace("_", " ") for key, test in one.tests.items() if not test.passed),
        ]
        for name, one in ranked
    ]
    return [*header, "against best", "grade", "failed checks"], rows


def comparison_text(cases: Mapping[str, FittedTail], label: str) -> str:
    first = next(iter(cases.values()))
    shared = [note for note in first.warnings if all(note in c.warnings for c in cases.values())]
    own = [
        f"{name}: {note}" for name, c in cases.items() for note in c.warnings if note not in shared
    ]
    bounds = f"of {label}, at {first.confidence * 100:g}% confidence"
    notes = text.fields([("Bounds", bounds), ("Warning", [*shared, *own[:_MOST_WARNINGS]])])
    return f"{text.table(*comparison(cases))}\n\n{notes}"


def document(cases: Mapping[str, FittedTail], refused: Mapping[str, str]) -> dict[str, object]:
    """For `--json`. The fixed keys are the worst configuration's, so that a script is safe."""
    each = {name: {"name": name or None, **one.summary()} for name, one in cases.items()}
    worst = each[max(cases, key=lambda name: cases[name].upper)]
    if len(cases) + len(refused) == 1:
        return worst
    return worst | {"configurations": list(each.values()), "refused": refused}


def save_plot(cases: Mapping[str, FittedTail], label: str, output: Output) -> None:
    from counterd.report.page import Page, save_figure

    def page() -> Page:
        made = Page(f"Worst case of {label}").figure(figure).table(*comparison(cases))
        for name, one in cases.items():
            pairs = lines(one, unit_of(label))
            made.heading(name or "Details")
            made.fields((k, v if isinstance(v, str) else "; ".join(v)) for k, v in pairs if v)
        return made

    figure = draw(cases, label)
    save_figure(figure, output, page)


def draw(cases: Mapping[str, FittedTail], label: str = "time") -> "Figure":
    from counterd.report import plots

    with plots.figure(1, 2, width=11, height=4.2, width_ratios=[2, 3]) as (figure, (trace, curve)):
        for index, (name, one) in enumerate(list(cases.items())[:MOST_CURVES]):
            colour, ends = f"C{index}", np.unique(np.linspace(0, one.runs, 600)[:-1].astype(int))
            slowest = np.maximum.reduceat(one.times, ends)
            trace.plot(ends + 1, slowest, ".", color=colour, markersize=2.5)
            ranks = np.unique(np.geomspace(1, one.runs, 200).astype(int))
            curve.plot(one.descending[ranks - 1], ranks / one.runs, ".", color=colour, markersize=3)
            least = min(*one.probabilities, 1 / one.runs)
            bounds = [one.bound(p) for p in np.geomspace(0.1, least, 40).tolist()]
            chances = [bound.probability for bound in bounds]
            curve.plot([b.estimate for b in bounds], chances, "--", color=colour, linewidth=1)
            curve.plot([b.upper for b in bounds], chances, color=colour, label=plots.shorten(name))
            curve.plot([b.upper for b in one.bounds], one.probabilities, "o", color=colour)
        shown = f" (the first {MOST_CURVES})" if len(cases) > MOST_CURVES else ""
        trace.set(title=f"Slowest runs, in order{shown}", xlabel="run", ylabel=label)
        curve.set(title="Measured (dots), best guess (dashed) and bound", xlabel=label)
        curve.set(yscale="log", ylabel="chance that a run takes longer")
        for axis, scale in ((trace.yaxis, trace.set_yscale), (curve.xaxis, curve.set_xscale)):
            low, high = axis.get_data_interval()
            if 0 < _LOG_AXIS_SPAN * low < high:
                scale("log")
        if len(cases) > 1:
            curve.legend(loc="upper right")
    return figure

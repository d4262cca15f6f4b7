"""Worst-case bounds as text and as a plot."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from counterd.base.outputs import Output
from counterd.base.words import duration
from counterd.report import text
from counterd.studies.pwcet.bounds import Bound, FittedTail
from counterd.studies.pwcet.units import unit_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_CURVES = 10
_MOST_WARNINGS = 10
_LOG_AXIS_SPAN = 10  # the largest value over the smallest
_LEAST_WHOLE_ODDS, _MOST_WHOLE_ODDS = 100, 1e12


def _time(value: float | None) -> str | None:
    return None if value is None else f"{value:.5g}"


def _odds(probability: float) -> str:
    odds = 1 / probability
    return f"{odds:,.0f}" if _LEAST_WHOLE_ODDS < odds <= _MOST_WHOLE_ODDS else f"{odds:.3g}"


def _bound(one: Bound, unit: str) -> str:
    if one.upper is None:
        return f"None for 1 run in {_odds(one.probability)}: {one.declined}."
    odds = _odds(one.probability)
    return f"{one.upper:.5g}{unit} is exceeded by at most 1 run in {odds} (an estimate)"


def _back_test(found: FittedTail, unit: str) -> list[str]:
    shown = next((one for one in found.bounds if one.upper is not None), found.rarest_bound)
    if not shown or not (test := shown.back_test):
        return ["none: the first half of the runs is too short, or does not vary"] if shown else []
    told = [
        f"{'pass' if test.passed else 'FAIL'}: {test.exceeded:,} of the last {test.runs:,} runs "
        f"exceeded {test.bound:.5g}{unit}, the first half's bound at {shown.probability:g}"
    ]
    if found.widening > 1:
        told.append(
            f"every bound is {found.widening:.3g} times higher for what the first half missed"
        )
    return told


def lines(found: FittedTail, unit: str = "") -> list[tuple[str, str | list[str]]]:
    unit = f" {unit}" if unit else ""
    tail, blocks, first = found.tail, found.block_maxima, found.bounds[0]
    bounds = [_bound(one, unit) for one in found.bounds]
    if all(one.upper is None for one in found.bounds) and found.rarest_bound:
        bounds.append(f"What these runs do support: {_bound(found.rarest_bound, unit)}")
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
    margin = f"{drift}{unit} is added to the fitted tail for the drift seen in the trace"
    span = f"; {duration(found.span_s)} in all" if found.span_s else ""
    return [
        ("Bound", bounds),
        ("Grade", f"{found.grade}. {found.explanation}"),
        (
            "Measured",
            f"{found.runs:,} runs; median {found.median:.5g}{unit}, "
            f"slowest {found.largest:.5g}{unit}{span}",
        ),
        ("Later runs", _back_test(found, unit)),
        ("Checks", checks),
        ("Margin", margin if found.drift_margin else ""),
        ("Best guess", guesses),
        ("Warning", found.warnings),
    ]


def describe(found: FittedTail, unit: str = "") -> str:
    return text.fields(lines(found, unit))


def _severity(found: FittedTail) -> tuple[bool, float]:
    """Having no bound is worse than any bound."""
    return found.upper is None, found.upper or found.largest


def _compared_at(cases: Sequence[FittedTail]) -> list[float]:
    """The probabilities asked for; if none has a bound, first the rarest that all support."""
    supported = [one.rarest_bound.probability for one in cases if one.rarest_bound]
    if supported and all(one.upper is None for one in cases):
        return [max(supported), *cases[0].probabilities]
    return cases[0].probabilities


def comparison(cases: Mapping[str, FittedTail]) -> tuple[list[str], list[list[object]]]:
    """A header and rows, the lowest bound first."""
    header = ["configuration", "runs", "median", "slowest"]
    chances = _compared_at(list(cases.values()))
    uppers = {name: [one.bound(chance).upper for chance in chances] for name, one in cases.items()}
    header += [f"bound at {probability:g}" for probability in chances]
    ranked = sorted(cases.items(), key=lambda pair: uppers[pair[0]][0] or np.inf)
    best = uppers[ranked[0][0]][0]
    rows: list[list[object]] = [
        [
            name,
            one.runs,
            *map(_time, [one.median, one.largest, *uppers[name]]),
            f"{upper / best:.2f}x" if (upper := uppers[name][0]) and best else None,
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
    bounds = [f"of {label}; each is an estimate"]
    declined = {name: _bound(c.bounds[0], "") for name, c in cases.items() if c.upper is None}
    bounds += [f"{name}: {why}" for name, why in list(declined.items())[:_MOST_WARNINGS]]
    notes = text.fields([("Bounds", bounds), ("Warning", [*shared, *own[:_MOST_WARNINGS]])])
    return f"{text.table(*comparison(cases))}\n\n{notes}"


def document(cases: Mapping[str, FittedTail], refused: Mapping[str, str]) -> dict[str, object]:
    """For `--json`. The fixed keys are the worst configuration's, so that a script is safe."""
    each = {name: {"name": name or None, **one.summary()} for name, one in cases.items()}
    worst = each[max(cases, key=lambda name: _severity(cases[name]))]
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


def _uppers(bounds: Sequence[Bound]) -> list[float]:
    return [np.nan if one.upper is None else one.upper for one in bounds]


def draw(cases: Mapping[str, FittedTail], label: str = "time") -> "Figure":
    from counterd.report import plots

    with plots.figure(1, 2, width=11, height=4.2, width_ratios=[2, 3]) as (figure, (trace, curve)):
        for index, (name, one) in enumerate(list(cases.items())[:MOST_CURVES]):
            colour, ends = f"C{index}", np.unique(np.linspace(0, one.runs, 600)[:-1].astype(int))
            slowest = np.maximum.reduceat(one.times, ends)
            trace.plot(ends + 1, slowest, ".", color=colour, markersize=2.5)
            ranks = np.unique(np.geomspace(1, one.runs, 200).astype(int))
            curve.plot(
                one.whole.descending[ranks - 1], ranks / one.runs, ".", color=colour, markersize=3
            )
            given = [b.probability for b in (*one.bounds, one.rarest_bound) if b and b.upper]
            least = min([*given, 1 / one.runs])
            bounds = [one.bound(p) for p in np.geomspace(0.1, least, 40).tolist()]
            chances = [bound.probability for bound in bounds]
            curve.plot([b.estimate for b in bounds], chances, "--", color=colour, linewidth=1)
            curve.plot(_uppers(bounds), chances, color=colour, label=plots.shorten(name))
            curve.plot(_uppers(one.bounds), one.probabilities, "o", color=colour)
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

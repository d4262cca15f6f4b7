"""Slowdown matrices and plans, as text, as a table and as a page."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from counterd.base.file_kinds import CSV
from counterd.base.outputs import Output
from counterd.base.words import plural
from counterd.classifiers.interference.factors import Floats
from counterd.report.page import Page, save_figure
from counterd.report.spreadsheet import save_csv
from counterd.report.text import fields, first_few, table
from counterd.studies.interference.heat import draw_slowdowns, interval
from counterd.studies.interference.prediction import Pair, Prediction

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from counterd.studies.interference.measurement import Character
    from counterd.studies.interference.planning import Plan

Table = tuple[list[str], list[list[str]]]

_MOST_IN_MATRIX = 10
_FIGURES = ("slowdown", "low", "high")
_WORST_PAIRS = 15
_MOST_LINES = 40
_MOST_NAMED = 6
_WIDEST_HEADING = 100  # characters
_KEY = "Slowdown of each row's job beside each column's; 1.00 is none."
_MARKS = "Predictions are in brackets; in a large map, a dot marks a measurement."
_BRACKETS = "Figures in brackets are predicted; the others were measured."


def prediction_text(prediction: Prediction, jobs: Sequence["Character"] = ()) -> str:
    parts = [table(*_characters(jobs))] if jobs else []
    if len(prediction.jobs) <= _MOST_IN_MATRIX:
        parts.append(f"{_KEY} {_BRACKETS}\n{table(*_matrix(prediction))}")
    if _has_labels(prediction):
        parts.append(f"By {_kind_of_label(jobs)}:\n{table(*_labels(prediction))}")
    parts.append(f"The worst pairs (--json lists all):\n{table(*_worst(prediction))}")
    known = prediction.matrix.measured
    facts = [
        ("Measured", f"{known.sum():,} of {plural(known.size, 'pair')}"),
        ("Measure next", _beside(prediction.measure_next(3))),
        ("Note", prediction.notes),
    ]
    return "\n\n".join([*parts, fields(facts)])


def plan_text(plan: "Plan") -> str:
    by_id = {job.id: job for job in plan.jobs}
    rows = []
    for node, ids in enumerate(plan.nodes[:_MOST_LINES]):
        row = [str(node)]
        for job in map(by_id.__getitem__, ids):
            name = job.id if job.id == job.job else f"{job.job} #{job.id}"
            row += [name, interval(job.slowdown, job.low, job.high) if job.beside else "1.00"]
        rows.append(row + [""] * (5 - len(row)))
    worst = list(plan.apart.items())[:_MOST_NAMED]
    facts = [
        *_gain(plan),
        ("Keep apart", [f"{name} from {first_few(others, _MOST_NAMED)}" for name, others in worst]),
        ("Waiting", first_few(plan.waiting, _MOST_NAMED)),
        ("Measure next", _to_measure(plan)),
        ("Note", plan.notes),
    ]
    more = len(plan.nodes) - len(rows)
    rest = f"\nand {plural(more, 'more node')} (--json lists all)" if more else ""
    return (
        f"{table(['node', 'job', 'slowdown', 'with', 'slowdown'], rows)}{rest}\n\n{fields(facts)}"
    )


def _gain(plan: "Plan") -> list[tuple[str, str]]:
    planned, random, gain, low, high = plan.expected
    if low is None or high is None:
        return [("Gain", "No gain can be shown, as no pair was measured. The plan is a guess.")]
    reach = f"{100 * low:.1f} to {100 * high:.1f}"
    if not plan.gain_shown:
        return [("Gain", f"No gain can be shown over random partners ({reach} points).")]
    return [
        ("Expected", f"mean slowdown {planned:.3f}, against {random:.3f} with random partners"),
        ("Gain", f"{100 * gain:.1f} points ({reach})"),
    ]


def _to_measure(plan: "Plan") -> list[str]:
    if not plan.measure_next:
        return []
    return [
        f"{plural(plan.pairs_needed, 'more pair')} (--json lists all), so that each job is known "
        f"beside {plan.pairs_per_job}: that gives about 80% of a perfect plan's gain",
        f"first {_beside(plan.measure_next[:3])}",
    ]


def prediction_document(prediction: Prediction) -> dict[str, object]:
    """As `--json` prints it, but for the pairs."""
    names, *figures = _by_label(prediction)
    by_label = [
        {"victim": names[row], "corunner": names[column]}
        | {key: part[row, column] for key, part in zip(_FIGURES, figures, strict=True)}
        for row, column in np.ndindex(len(names), len(names))
    ]
    return {
        "labels": by_label,
        "measure_next": prediction.measure_next(),
        "notes": prediction.notes,
    }


def pair_lines(prediction: Prediction) -> Iterator[str]:
    """The pairs as JSON, one a line, a victim at a time. `json` is far slower on so many."""
    quoted = {name: json.dumps(name) for name in prediction.names}
    return (
        ",\n    ".join(
            f'{{"victim": {quoted[victim]}, "corunner": {quoted[corunner]}, '
            f'"slowdown": {slowdown:.4f}, "low": {low:.4f}, "high": {high:.4f}, '
            f'"measured": {"true" if measured else "false"}}}'
            for victim, corunner, slowdown, low, high, measured in block
        )
        for block in prediction.pairs_by_victim()
    )


def is_saved_prediction(path: Path) -> bool:
    header = f"{','.join(Pair._fields)}\n".encode()
    with path.open("rb") as file:
        return file.read(len(header)) == header


def save(output: Output, prediction: Prediction, jobs: Sequence["Character"] = ()) -> None:
    """A table of pairs, a heat map or a page, as the suffix says."""
    if output.kind is CSV:
        save_csv(pd.DataFrame(prediction.pairs, columns=list(Pair._fields)), output)
        return
    matrix = prediction.matrix
    heat_map = draw_slowdowns(
        prediction.names, matrix.slowdown, matrix.low, matrix.high, ~matrix.measured
    )
    save_figure(heat_map, output, lambda: _page(prediction, jobs, heat_map))


def _page(prediction: Prediction, jobs: Sequence["Character"], heat_map: "Figure") -> Page:
    from counterd.report import plots

    matrix = prediction.matrix
    page = Page(
        "Interference", f"{matrix.measured.sum():,} of {matrix.measured.size:,} pairs measured"
    )
    victim, corunner, figures, how = _worst(prediction)[1][0]
    page.summary(f"The worst pair is {victim} beside {corunner}: {figures}, {how}.", "neighbour")
    for note in prediction.notes:
        page.note(note)
    page.heading("By job").figure(heat_map, f"{_KEY} {_MARKS}").table(*_worst(prediction))
    if _has_labels(prediction):
        drawing = draw_slowdowns(*_by_label(prediction))
        kind = _kind_of_label(jobs)
        page.heading(f"By {kind}").figure(drawing, f"Geometric means over the jobs of each {kind}.")
    if jobs:
        with plots.figure() as (drawing, axes):
            _curves(axes, jobs)
        page.heading("Against the stressor").table(*_characters(jobs))
        page.figure(drawing, "Bars are 90% intervals. The control only keeps its CPUs busy.")
    return page


def _by_label(prediction: Prediction) -> tuple[list[str], Floats, Floats, Floats]:
    """The ends are the means of the pairs' own, as if all those erred together."""
    matrix = prediction.matrix
    middle, low, high = map(prediction.by_label, (matrix.slowdown, matrix.low, matrix.high))
    return list(middle.index), middle.to_numpy(), low.to_numpy(), high.to_numpy()


def _curves(axes: "Axes", jobs: Sequence["Character"]) -> None:
    from counterd.report.plots import shorten

    for index, job in enumerate(jobs):
        middle, low, high = np.array([ratio.figures for ratio in job.curve.values()]).T
        places = np.arange(len(middle)) + 0.25 * (index / len(jobs) - 0.5)
        bars = [middle - low, high - middle]
        axes.errorbar(places, middle, bars, marker="o", elinewidth=0.8, label=shorten(job.name))
    axes.set_xticks(range(len(jobs[0].curve)), list(jobs[0].curve))
    axes.set(xlabel="memory that the stressor rewrites", ylabel="slowdown")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _characters(jobs: Sequence["Character"]) -> Table:
    lower = list(jobs[0].curve)[:-1]
    rows = [
        [job.name, job.label, interval(*job.sensitivity.figures), interval(*job.pressure.figures)]
        + [f"{job.curve[level].slowdown:.2f}" for level in lower]
        for job in jobs
    ]
    return ["job", "label", "sensitivity", "pressure", *(f"at {level}" for level in lower)], rows


def _matrix(prediction: Prediction) -> Table:
    matrix, names = prediction.matrix, prediction.names
    # Commands make long headings, so those are numbered.
    short = max(map(len, names)) * len(names) <= _WIDEST_HEADING
    rows = [
        [name if short else f"#{row + 1} {name}"]
        + [
            f"{value:.2f}" if known else f"({value:.2f})"
            for value, known in zip(matrix.slowdown[row], matrix.measured[row], strict=True)
        ]
        for row, name in enumerate(names)
    ]
    return ["", *(names if short else [f"#{n + 1}" for n in range(len(names))])], rows


def _kind_of_label(jobs: Sequence["Character"]) -> str:
    return "group" if any(job.group for job in jobs) else "label"


def _has_labels(prediction: Prediction) -> bool:
    return any(job.label not in (None, "unknown") for job in prediction.jobs)


def _labels(prediction: Prediction) -> Table:
    names, *figures = _by_label(prediction)
    rows = [
        [name, *map(interval, *(part[row] for part in figures))] for row, name in enumerate(names)
    ]
    return ["", *names], rows


def _worst(prediction: Prediction) -> Table:
    matrix, names = prediction.matrix, prediction.names
    worst = np.argsort(-matrix.slowdown, axis=None, kind="stable")[:_WORST_PAIRS]
    rows = [
        [
            names[victim],
            names[corunner],
            interval(
                *(part[victim, corunner] for part in (matrix.slowdown, matrix.low, matrix.high))
            ),
            "measured" if matrix.measured[victim, corunner] else "predicted",
        ]
        for victim, corunner in zip(*np.divmod(worst, len(names)), strict=True)
    ]
    return ["victim", "neighbour", "slowdown (90%)", "basis"], rows


def _beside(pairs: Sequence[tuple[str, str]]) -> str:
    return "; ".join(f"{victim} beside {corunner}" for victim, corunner in pairs)

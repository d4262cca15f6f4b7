"""Slowdown matrices and plans, as text, as a table and as a page."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from counterd.base.file_kinds import CSV
from counterd.base.outputs import Output
from counterd.base.words import plural
from counterd.report.page import Page, save_figure
from counterd.report.spreadsheet import save_csv
from counterd.report.text import fields, first_few, table
from counterd.studies.interference.planning import Plan
from counterd.studies.interference.prediction import Pair, Prediction

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from counterd.studies.interference.measurement import Character

Table = tuple[list[str], list[list[str]]]

_MOST_IN_MATRIX = 10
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
        parts.append(f"By label:\n{table(*_labels(prediction))}")
    parts.append(f"The worst pairs (--json lists all):\n{table(*_worst(prediction))}")
    known = prediction.matrix.measured
    facts = [
        ("Measured", f"{known.sum():,} of {plural(known.size, 'pair')}"),
        ("Measure next", _beside(prediction.measure_next(3))),
        ("Note", prediction.notes),
    ]
    return "\n\n".join([*parts, fields(facts)])


def plan_text(plan: Plan) -> str:
    by_id = {job.id: job for job in plan.jobs}
    rows = []
    for node, ids in enumerate(plan.nodes[:_MOST_LINES]):
        row = [str(node)]
        for job in map(by_id.__getitem__, ids):
            name = job.id if job.id == job.job else f"{job.job} #{job.id}"
            row += [name, _interval(job.slowdown, job.low, job.high) if job.beside else "1.00"]
        rows.append(row + [""] * (5 - len(row)))
    planned, random, gain, low, high = plan.expected
    reach = f" ({100 * low:.1f} to {100 * high:.1f})" if low and high and low < high else ""
    worst = list(plan.apart.items())[:_MOST_NAMED]
    facts = [
        ("Expected", f"mean slowdown {planned:.3f}, against {random:.3f} with random partners"),
        ("Gain", f"{100 * gain:.1f} points{reach}"),
        ("Keep apart", [f"{name} from {first_few(others, _MOST_NAMED)}" for name, others in worst]),
        ("Waiting", first_few(plan.waiting, _MOST_NAMED)),
        ("Measure next", _beside(plan.measure_next[:3])),
        ("Note", plan.notes),
    ]
    more = len(plan.nodes) - len(rows)
    rest = f"\nand {plural(more, 'more node')} (--json lists all)" if more else ""
    return (
        f"{table(['node', 'job', 'slowdown', 'with', 'slowdown'], rows)}{rest}\n\n{fields(facts)}"
    )


def prediction_document(prediction: Prediction) -> dict[str, object]:
    """As `--json` prints it."""
    by_label = [
        {"victim": victim, "corunner": corunner, "slowdown": slowdown}
        for victim, row in prediction.by_label().iterrows()
        for corunner, slowdown in row.items()
    ]
    return {
        "pairs": prediction.pairs,
        "labels": by_label,
        "measure_next": prediction.measure_next(),
        "notes": prediction.notes,
    }


def is_saved_prediction(path: Path) -> bool:
    header = f"{','.join(Pair._fields)}\n".encode()
    with path.open("rb") as file:
        return file.read(len(header)) == header


def save(output: Output, prediction: Prediction, jobs: Sequence["Character"] = ()) -> None:
    """A table of pairs, a heat map or a page, as the suffix says."""
    if output.kind is CSV:
        save_csv(pd.DataFrame(prediction.pairs, columns=list(Pair._fields)), output)
        return
    from counterd.report import plots

    names, matrix = prediction.names, prediction.matrix
    with plots.figure(height=min(2.5 + 0.3 * len(names), 9)) as (heat_map, axes):
        _heat(axes, matrix.slowdown, names, ~matrix.measured)
    save_figure(heat_map, output, lambda: _page(prediction, jobs, heat_map))


def _page(prediction: Prediction, jobs: Sequence["Character"], heat_map: "Figure") -> Page:
    from counterd.report import plots

    matrix = prediction.matrix
    page = Page(
        "Interference", f"{matrix.measured.sum():,} of {matrix.measured.size:,} pairs measured"
    )
    victim, corunner, interval, how = _worst(prediction)[1][0]
    page.summary(f"The worst pair is {victim} beside {corunner}: {interval}, {how}.", "neighbour")
    for note in prediction.notes:
        page.note(note)
    page.heading("By job").figure(heat_map, f"{_KEY} {_MARKS}").table(*_worst(prediction))
    if _has_labels(prediction):
        labels = prediction.by_label()
        with plots.figure(width=6.5, height=2.2 + 0.3 * len(labels)) as (drawing, axes):
            _heat(axes, labels.to_numpy(), list(labels.index))
        page.heading("By label").figure(drawing, "Geometric means over the jobs of each label.")
    if jobs:
        with plots.figure() as (drawing, axes):
            _curves(axes, jobs)
        page.heading("Against the stressor").table(*_characters(jobs))
        page.figure(drawing, "Bars are 90% intervals. The control only keeps its CPUs busy.")
    return page


def _heat(
    axes: "Axes", values: "np.typing.ArrayLike", names: list[str], estimated: object = False
) -> None:
    from counterd.report.plots import heat_map

    heat_map(
        axes, values, names, names, legend="slowdown", centre=1, estimated=np.asarray(estimated)
    )
    axes.set(xlabel="neighbour", ylabel="victim")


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
        [job.name, job.label, _interval(*job.sensitivity.figures), _interval(*job.pressure.figures)]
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


def _has_labels(prediction: Prediction) -> bool:
    return any(job.label not in (None, "unknown") for job in prediction.jobs)


def _labels(prediction: Prediction) -> Table:
    labels = prediction.by_label()
    rows = [[str(name), *(f"{value:.2f}" for value in row)] for name, row in labels.iterrows()]
    return ["", *labels.columns], rows


def _worst(prediction: Prediction) -> Table:
    matrix, names = prediction.matrix, prediction.names
    worst = np.argsort(-matrix.slowdown, axis=None, kind="stable")[:_WORST_PAIRS]
    rows = [
        [
            names[victim],
            names[corunner],
            _interval(
                *(part[victim, corunner] for part in (matrix.slowdown, matrix.low, matrix.high))
            ),
            "measured" if matrix.measured[victim, corunner] else "predicted",
        ]
        for victim, corunner in zip(*np.divmod(worst, len(names)), strict=True)
    ]
    return ["victim", "neighbour", "slowdown (90%)", "basis"], rows


def _interval(middle: float, low: float, high: float) -> str:
    return f"{middle:.2f} ({low:.2f} to {high:.2f})"


def _beside(pairs: Sequence[tuple[str, str]]) -> str:
    return "; ".join(f"{victim} beside {corunner}" for victim, corunner in pairs)

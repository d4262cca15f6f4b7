"""The samplers' learning curves, as text and as a plot."""

import numpy as np

from counterd.base.outputs import Output
from counterd.base.words import plural
from counterd.report import text
from counterd.studies.explore.contest import BASELINE, Contest


def contest_text(found: Contest) -> str:
    return "\n\n".join([text.fields(_fields(found)), text.table(*_table(found))])


def save_contest(found: Contest, output: Output) -> None:
    from counterd.report import plots
    from counterd.report.colours import MUTED
    from counterd.report.page import Page, save_figure

    with plots.figure(height=4.6) as (drawing, axes):
        for curve in found.samplers:
            runs, *shares = np.array(curve.points).T
            score, low, high = 100 * np.array(shares)
            style = "o--" if curve.sampler == BASELINE else "o-"
            (line,) = axes.plot(runs, score, style, label=curve.sampler)
            axes.fill_between(runs, low, high, color=line.get_color(), alpha=0.1, linewidth=0)
        if found.error_of_mean:
            axes.axhline(100 * found.error_of_mean, color=MUTED, linestyle=":", label="a constant")
            axes.set_yscale("log")
        axes.set(xlabel="runs", ylabel=f"{_score(found)}, %")
        axes.set_title("Learning curves: the mean over the seeds, and their range")
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    page = Page(f"Samplers on {found.response}").fields(_fields(found))
    save_figure(drawing, output, lambda: page.figure(drawing).table(*_table(found)))


def _score(found: Contest) -> str:
    return "mean relative error" if found.tested else "distance from the table's best"


def _fields(found: Contest) -> list[tuple[str, str]]:
    winners = [curve.sampler for curve in found.samplers if curve.beats_random]
    result = "No sampler can be shown to beat random sampling; more --seeds may tell."
    if found.explains_nothing:
        result = "No sampler's model is better than a constant: the factors explain nothing."
    elif winners:
        result = (
            f"Better than random sampling, beyond the noise between seeds: {', '.join(winners)}."
        )
    where = f" on {plural(found.tested, 'row')} that no sampler saw" if found.tested else ""
    plain = f"; a constant scores {found.error_of_mean:.1%}" if found.error_of_mean else ""
    return [
        ("Result", result),
        ("Score", f"{_score(found)}{where}, over {plural(found.seeds, 'seed')}{plain}"),
    ]


def _table(found: Contest) -> tuple[list[str], list[list[str]]]:
    header = ["sampler", *(f"{point.runs} runs" for point in found.samplers[0].points), "range"]
    rows = [
        [
            curve.sampler,
            *(text.MISSING if np.isnan(p.score) else f"{p.score:.2%}" for p in curve.points),
            f"{curve.points[-1].low:.2%} to {curve.points[-1].high:.2%}",
        ]
        for curve in found.samplers
    ]
    return header, rows

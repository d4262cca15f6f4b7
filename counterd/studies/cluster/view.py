"""Groups of jobs as terminal text, as a map with a heat map, and as a page."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from counterd.base.outputs import Output
from counterd.base.words import plural
from counterd.classifiers.clusters.names import group_means
from counterd.report.text import fields
from counterd.report.traits import TRAIT_WORDS
from counterd.studies.cluster.study import Cluster, Clustering

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from counterd.report.page import Page

STABLE, DOUBTFUL = 0.85, 0.6  # after Hennig (2007), for the mean Jaccard overlap
_MOST_LISTED, _MOST_ON_PAGE, _MOST_NAMED_POINTS, _MOST_COLUMNS = 12, 500, 30, 16
_VISIBLE = 0.25
_MARKERS = "os^D"
_MOST_LARGE_DOTS, _MOST_IN_NOTE = 1000, 3
_NAME_SIZE = (0.08, 0.06)  # as shares of the map's width and height


def clustering_text(found: Clustering) -> str:
    lines: list[tuple[str, str | list[str]]] = [
        (
            f"Group {number}",
            [
                each.name,
                f"{plural(len(each.members), 'job')} | commonest label {each.label} | "
                + standing(each),
                listed(found, each.members, _MOST_LISTED),
            ],
        )
        for number, each in enumerate(found.clusters, 1)
    ]
    lines += [("Outliers", listed(found, found.outliers, _MOST_LISTED)), ("Note", found.remarks)]
    return f"{headline(found)}\n{fields(lines)}"


def save_clustering(found: Clustering, output: Output) -> None:
    """A page, or its figure alone, by the suffix."""
    from counterd.report.page import save_figure

    drawing = draw(found)
    save_figure(drawing, output, lambda: _page(found, drawing))


def _page(found: Clustering, drawing: Figure) -> Page:
    from counterd.report.page import Page

    page = Page("Groups of jobs").summary(f"{headline(found)}.")
    for remark in (*found.remarks, *(f"Skipped: {why}" for why in found.skipped[:_MOST_LISTED])):
        page.note(remark)
    page.table(
        ("Group", "What sets it apart", "Jobs", "Commonest label", "Stability"),
        [
            (number, each.name, len(each.members), each.label, standing(each))
            for number, each in enumerate(found.clusters, 1)
        ],
    )
    page.text(
        "Stability is how well a group comes together again when a third of the jobs are left "
        f"out. From {STABLE} it is stable; under {DOUBTFUL} it is doubtful."
    )
    page.figure(drawing, "On the map, jobs that behave alike lie close. Grey was not measured.")
    page.heading("Members").fields(
        (f"Group {number}", listed(found, each.members, _MOST_ON_PAGE))
        for number, each in enumerate(found.clusters, 1)
    )
    if found.outliers:
        page.heading("Outliers").text(listed(found, found.outliers, _MOST_ON_PAGE))
    page.heading("Metrics").text(f"Used: {', '.join(found.metrics)}.")
    page.items(f"{name} was dropped: it follows {twin}" for name, twin in found.redundant.items())
    return page


def headline(found: Clustering) -> str:
    jobs, groups = plural(len(found.coordinates), "job"), plural(len(found.clusters), "group")
    gradients = {each.gradient for each in found.clusters}
    if len(gradients) == 1 and None not in gradients:
        groups = f"one gradient, cut into {len(found.clusters)} parts"
    return f"{jobs} in {groups}, by {plural(len(found.metrics), 'metric')}"


def standing(each: Cluster) -> str:
    if each.gradient:
        return "only a cut of a gradient"
    if each.stability is None:
        return "too small to test" if each.profile else "not compared"
    word = "stable" if each.stability >= STABLE else "fairly stable"
    return f"{'doubtful' if each.stability < DOUBTFUL else word} ({each.stability:.2f})"


def _short_name(found: Clustering, member: str) -> str:
    """A job that shares its file is better known by its own name."""
    return f"{name} ({Path(member).name})" if (name := found.job_names.get(member)) else member


def listed(found: Clustering, members: list[str], most: int) -> str:
    more = f" and {len(members) - most:,} more (--json lists all)" if len(members) > most else ""
    return ", ".join(_short_name(found, member) for member in members[:most]) + more


def draw(found: Clustering) -> Figure:
    from counterd.report import plots

    values = found.coordinates.to_numpy()
    sizes = [len(each.members) for each in found.clusters]
    labels = np.repeat(np.arange(len(sizes)), sizes)
    means = group_means(values, labels.tolist())
    heights = (4.6, 1.9 + 0.28 * len(sizes))
    with plots.figure(2, height=sum(heights), height_ratios=heights) as (drawing, (top, bottom)):
        # A value that a job lacks is drawn at its group's mean, or else at that of all jobs.
        filled = np.where(np.isnan(values), means[labels], values)
        _draw_map(top, found, np.nan_to_num(filled - np.nanmean(values, axis=0)), labels)
        masked = np.ma.masked_invalid(means)
        gaps = (masked - masked.mean(axis=0)).filled(np.nan)
        reach = np.nan_to_num(np.abs(gaps)).max(axis=0)
        count = np.clip(np.sum(reach >= _VISIBLE), 3, _MOST_COLUMNS)
        shown = np.sort(np.argsort(-reach, kind="stable")[:count])
        plots.heat_map(
            bottom,
            gaps[:, shown].round(1) + 0.0,  # adding turns -0.0 into 0.0
            [f"Group {number + 1}" for number in range(len(sizes))],
            [TRAIT_WORDS[name].title for name in found.coordinates.columns[shown]],
            legend="above or below the groups' mean",
            centre=0,
            cell="{:.1f}",
        )
        bottom.set_title("What sets each group apart (1 is a clear difference)")
    return drawing


def _draw_map(axes: Axes, found: Clustering, centred: np.ndarray, labels: np.ndarray) -> None:
    from counterd.report.colours import INK, SERIES
    from counterd.report.plots import shorten

    padded = np.pad(centred, ((0, 0), (0, 1)))  # a map needs two directions
    variances, directions = np.linalg.eigh(padded.T @ padded)
    places = padded @ directions[:, [-1, -2]]
    dense = len(places) > _MOST_LARGE_DOTS
    measured = found.coordinates.notna().any(axis=1).to_numpy()
    for number, each in enumerate(found.clusters):
        if not each.profile:
            continue
        axes.scatter(
            places[labels == number, 0],
            places[labels == number, 1],
            s=8 if dense else 34,
            color=SERIES[number % len(SERIES)],
            marker=_MARKERS[number // len(SERIES) % len(_MARKERS)],
            linewidths=0,
            rasterized=dense,
            label=f"{number + 1}  {shorten(each.name, 56)}",
        )
    if found.outliers:
        odd = places[found.coordinates.index.isin(found.outliers)]
        axes.scatter(
            odd[:, 0], odd[:, 1], s=120, facecolors="none", edgecolors=INK, label="outlier"
        )
    if len(places) <= _MOST_NAMED_POINTS:
        names = (found.job_names.get(m) or Path(m).stem for m in found.coordinates.index[measured])
        _name_points(axes, places[measured], labels[measured], [shorten(n, 16) for n in names])
    shown = variances[-2:].sum() / variances.sum() if variances.sum() > 0 else 1.0
    axes.set(xticks=[], yticks=[], title=f"Map: it shows {shown:.0%} of the jobs' differences")
    axes.margins(0.12)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.01), ncols=2, fontsize=8.5)


def _name_points(axes: Axes, places: np.ndarray, labels: np.ndarray, names: list[str]) -> None:
    """Points that nearly coincide share one note, in which their groups take turns."""
    near = np.all(np.abs(places[:, None] - places) <= np.ptp(places, axis=0) * _NAME_SIZE, axis=2)
    first = near.argmax(axis=1)
    for leader in np.unique(first):
        points = np.flatnonzero(first == leader)
        turns = np.arange(len(points)) - np.searchsorted(labels[points], labels[points])
        together = list(dict.fromkeys(names[i] for i in points[np.argsort(turns, kind="stable")]))
        note = ", ".join(together[:_MOST_IN_NOTE]) + (", ..." if together[_MOST_IN_NOTE:] else "")
        axes.annotate(note, places[leader], xytext=(5, 4), textcoords="offset points", fontsize=8)

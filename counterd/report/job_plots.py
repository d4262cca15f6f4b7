"""The figures of a job's page: its timeline, its roofline, and the work of its ranks."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, MultipleLocator, PercentFormatter

from counterd.base.words import clock, size
from counterd.report import plots
from counterd.report.colours import FIXED, INK, MUTED, SERIES, colours
from counterd.report.wording.roofline import point_name, roof_name
from counterd.verdict.curves import Curve
from counterd.verdict.judgement import Judgement
from counterd.verdict.parts import Ranks
from counterd.verdict.roofline import Roofline

_Panel = tuple[float, Callable[[Axes], None]]  # its height in inches, and what draws it

_COUNTED = {
    "ipc": "instructions\na cycle",
    "dram_gb_s": "memory,\nGB/s",
    "fill_gb_s": "cache fills,\nGB/s",
    "gflops": "GFLOP/s",
}
_CPU_PARTS = {
    "cpus": ("running", FIXED["running"]),
    "user": ("its own code", FIXED["running"]),
    "kernel": ("the kernel", FIXED["kernel"]),
    "waiting": ("waiting for a CPU", FIXED["cpu_wait"]),
}
_CLOCK_STEPS_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 43200)
_LETTERS_ACROSS, _NOTABLE_BYTES_PER_S = 115, 1e5
_LUMINANCE, _DARK = (0.3, 0.6, 0.1), 0.56
_LONGEST_IN_SECONDS, _MOST_MARKS, _HOUR_S, _DAY_S = 120, 10, 3600, 86_400
_FARTHEST_LIMIT = 4  # times the peak
_MOST_NAMED_NODES, _MOST_SPACED_COLUMNS = 8, 128


def timeline(judgement: Judgement, curves: Mapping[str, Curve]) -> Figure:
    end_s = max(curve.edges[-1] for curve in curves.values())
    panels: list[_Panel] = []
    if judgement.phases:
        panels.append((0.3, partial(_phases, judgement, end_s)))
    if parts := {name: curves[name] for name in _CPU_PARTS if name in curves}:
        panels.append((1.2, partial(_cpus, parts)))
    if "others" in curves:
        panels.append((0.65, partial(_neighbours, judgement, curves["others"])))
    if gpus := {name: curve for name, curve in curves.items() if name.startswith("GPU")}:
        panels.append((0.7, partial(_lines, "GPU busy", gpus, PercentFormatter(1))))
    for name in filter(curves.__contains__, _COUNTED):
        panels.append((0.7, partial(_lines, _COUNTED[name], {name: curves[name]}, None)))
    if "memory" in curves:
        panels.append((0.65, partial(_memory, judgement, curves["memory"])))
    storage = {name: curves[name] for name in ("read", "written") if name in curves}
    if any(np.nanmean(curve.values) > _NOTABLE_BYTES_PER_S for curve in storage.values()):
        panels.append((0.65, partial(_storage, storage)))
    heights = [height for height, _ in panels]
    layout: dict[str, Any] = {"sharex": True, "squeeze": False, "height_ratios": heights}
    height = sum(heights) + 0.17 * len(panels) + 0.5
    with plots.figure(len(panels), width=9.4, height=height, **layout) as (figure, grid):
        for axes, (_, draw) in zip(grid[:, 0], panels, strict=True):
            draw(axes)
            axes.yaxis.label.set(rotation=0, ha="right", va="center")
            axes.yaxis.labelpad = 10
        _clock_axis(grid[-1, 0], end_s)
        figure.align_ylabels()
    return figure


def _phases(judgement: Judgement, end_s: float, axes: Axes) -> None:
    for phase in judgement.phases:
        width, colour = phase.end_s - phase.start_s, FIXED[phase.label]
        axes.barh(0, width, 1, phase.start_s, color=colour, edgecolor="white", linewidth=0.8)
        if len(phase.label) + 1 < _LETTERS_ACROSS * width / end_s:
            ink = "white" if np.dot(to_rgb(colour), _LUMINANCE) < _DARK else INK
            middle = phase.start_s + width / 2
            axes.text(middle, 0, phase.label, ha="center", va="center_baseline", color=ink)
    axes.set(ylim=(-0.5, 0.5), yticks=[], ylabel="limit")
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    axes.grid(visible=False)


def _cpus(parts: Mapping[str, Curve], axes: Axes) -> None:
    below = np.zeros(len(next(iter(parts.values())).values))
    for name, (edges, values) in parts.items():
        words, colour = _CPU_PARTS[name]
        above = below + np.nan_to_num(values)
        axes.stairs(above, edges, baseline=below, fill=True, color=colour, label=words, alpha=0.85)
        below = above
    axes.set(ylim=(0, 1.05 * max(1.0, below.max())), ylabel="CPUs")
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    _legend(axes)


def _neighbours(judgement: Judgement, others: Curve, axes: Axes) -> None:
    axes.stairs(others.values, others.edges, fill=True, color=FIXED["idle"], label="other work")
    for number, episode in enumerate(judgement.interference["when"]):
        span, label = (episode["start_s"], episode["end_s"]), None if number else "slowed by others"
        axes.axvspan(*span, ymin=0.86, color=FIXED["neighbour"], linewidth=0.5, label=label)
    axes.set(ylim=(0, 1.25 * max(1.0, np.nanmax(others.values))), ylabel="neighbours,\nCPUs")
    axes.yaxis.set_major_locator(MaxNLocator(2, integer=True))
    _legend(axes)


def _lines(
    title: str, curves: Mapping[str, Curve], ticks: PercentFormatter | None, axes: Axes
) -> None:
    for (name, (edges, values)), colour in zip(curves.items(), SERIES, strict=False):
        axes.stairs(values, edges, baseline=None, color=colour, label=name, linewidth=1.3)
        axes.stairs(values, edges, fill=True, color=colour, alpha=0.12)
    top = max(np.nanmax(curve.values) for curve in curves.values())
    axes.set(ylim=(0, 1.08 * (1 if ticks else top or 1)), ylabel=title)
    axes.yaxis.set_major_locator(MaxNLocator(3))
    if ticks:
        axes.yaxis.set_major_formatter(ticks)
    if len(curves) > 1:
        _legend(axes)


def _memory(judgement: Judgement, used: Curve, axes: Axes) -> None:
    """A limit far above the curve is only named, since drawing it would flatten the curve."""
    _lines("memory", {"_memory": used}, None, axes)  # a legend hides what begins with _
    killed, red = judgement.out_of_memory, FIXED["cpu_wait"]
    limit = (killed and killed.limit) or judgement.memory_limit
    if limit and (killed or limit < _FARTHEST_LIMIT * np.nanmax(used.values)):
        axes.axhline(limit, color=red, linewidth=1, linestyle="--", label=f"limit, {size(limit)}")
        axes.set_ylim(0, max(1.15 * limit, axes.get_ylim()[1]))
    elif limit:
        axes.plot([], [], " ", label=f"the limit, {size(limit)}, is far above")
    if killed:  # its moment is not recorded, but it comes when the job holds most
        fullest = len(used.values) - 1 - int(np.nanargmax(used.values[::-1]))
        place = used.edges[fullest + 1], limit or used.values[fullest]
        axes.plot(*place, "X", color=red, clip_on=False, label="killed for want of memory")
    if limit or killed:
        _legend(axes)
    _byte_ticks("", axes)


def _storage(curves: Mapping[str, Curve], axes: Axes) -> None:
    _lines("storage", curves, None, axes)
    _byte_ticks("/s", axes)


def _byte_ticks(per: str, axes: Axes) -> None:
    step = 2 ** np.floor(np.log2(axes.get_ylim()[1] / 1.5))
    axes.yaxis.set_major_locator(MultipleLocator(step))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda at, _: f"{size(at)}{per}" if at else "0"))


def _legend(axes: Axes) -> None:
    spacing = {"borderaxespad": 0, "borderpad": 0.1, "handlelength": 0.9, "columnspacing": 1.2}
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=8, fontsize=8.5, **spacing)


def _clock_axis(axes: Axes, end_s: float) -> None:
    axes.set_xlim(0, end_s)
    if end_s < _LONGEST_IN_SECONDS:
        axes.xaxis.set_major_formatter(FuncFormatter(lambda at, _: f"{at:g} s"))
        return
    days = _DAY_S * np.ceil(end_s / _MOST_MARKS / _DAY_S)
    step = next((step for step in _CLOCK_STEPS_S if end_s / step <= _MOST_MARKS), days)
    axes.xaxis.set_major_locator(MultipleLocator(step))
    axes.xaxis.set_major_formatter(
        FuncFormatter(lambda at, _: f"{at / _HOUR_S:g} h" if step >= _HOUR_S else clock(at))
    )


def roofline(found: Roofline) -> Figure:
    ridges = [roof.gflops / roof.gb_s for roof in found.roofs if roof.gflops and roof.gb_s]
    marks = [*ridges, *(point.intensity for point in found.points)]
    across = np.geomspace(min(marks) / 12, max(marks) * 12, 200)
    with plots.figure(width=9.4, height=3.4) as (figure, axes):
        for roof, style in zip(reversed(found.roofs), ("-", "--"), strict=False):
            limit = np.minimum(roof.gflops or np.inf, across * (roof.gb_s or np.inf))
            peaks = [(roof.gflops, "GFLOP/s"), (roof.gb_s, "GB/s")]
            said = ", ".join(f"{peak:,.0f} {unit}" for peak, unit in peaks if peak)
            axes.plot(across, limit, style, color=MUTED, label=f"{roof_name(roof)}: {said}")
        for point, colour in zip(found.points, SERIES, strict=False):
            name = plots.shorten(point_name(point).lstrip("_"))  # a legend hides what begins with _
            axes.plot(point.intensity, point.gflops, "o", color=colour, markersize=8, label=name)
        axes.set(xscale="log", yscale="log", xlabel="FLOPs a byte", ylabel="GFLOP/s")
        low, high = axes.get_ylim()
        axes.set(xlim=across[[0, -1]], ylim=(low / 3, high * 3))
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def rank_work(ranks: Ranks) -> Figure:
    members = ranks.members
    places = [number if each.rank is None else each.rank for number, each in enumerate(members)]
    work = np.array([np.nan if each.work_s is None else each.work_s for each in members])
    elapsed = np.array([each.elapsed_s or 0.0 for each in members])
    labels = np.array([each.label for each in members])
    with plots.figure(width=9.4, height=2.5) as (figure, axes):
        _columns(axes, places, elapsed, FIXED["unknown"], "waiting or asleep")
        for label in dict.fromkeys(labels.tolist()):
            heights = np.where(labels == label, work, np.nan)
            _columns(axes, places, heights, colours([label])[0], f"work ({label})")
        axes.axhline(np.nanmean(work), color=INK, linewidth=1, linestyle="--", label="mean work")
        axes.set(xlabel=ranks.kind, ylabel="seconds", ylim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(16, integer=True))
        if ranks.kind == "node" and len(members) <= _MOST_NAMED_NODES:
            axes.set_xticks(places, [plots.shorten(each.host or "", 14) for each in members])
        axes.grid(axis="x", visible=False)
        _legend(axes)
    return figure


def _columns(
    axes: Axes, places: Sequence[int], heights: np.ndarray, colour: str, name: str
) -> None:
    """As one shape, so that thousands of them stay small."""
    half = 0.4 if len(places) <= _MOST_SPACED_COLUMNS else 0.5
    across = np.add.outer(places, [-half, -half, half, half]).ravel()
    up = np.outer(np.nan_to_num(heights), [0, 1, 1, 0]).ravel()
    axes.fill(across, up, color=colour, linewidth=0, label=name)

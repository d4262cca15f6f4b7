"""Dwarf by device, as a table and as a plot."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from counterd.base.outputs import Output
from counterd.report.text import printable, table
from counterd.studies.dwarfs.catalogue import DWARFS, SIZES
from counterd.studies.dwarfs.study import DwarfRun

if TYPE_CHECKING:
    from matplotlib.figure import Figure

HEADER = ("Dwarf", "Kernel ms", "Transfer ms", "Build s", "Rate", "Verified", "Label")
_ROUNDS_TO_1000 = 999.5


def catalogue_entries() -> list[dict[str, object]]:
    return [
        {
            "dwarf": each.name,
            "pattern": each.pattern,
            **each._asdict(),
            "sizes": dict(zip(SIZES, each.sizes, strict=True)),
        }
        for each in DWARFS.values()
    ]


def catalogue_text() -> str:
    rows = [
        (
            each.name,
            each.pattern,
            each.problem,
            f"{each.sizes[0]:,} to {each.sizes[-1]:,} {each.counts}",
        )
        for each in DWARFS.values()
    ]
    return table(("Dwarf", "Pattern", "Problem", "Tiny to large"), rows)


def runs_text(runs: Sequence[DwarfRun]) -> str:
    return "\n".join(
        f"{printable(device)}, size {own[0].size}\n{table(HEADER, map(row, own))}\n"
        for device, own in by_device(runs).items()
    )


def by_device(runs: Sequence[DwarfRun]) -> dict[str, list[DwarfRun]]:
    groups: dict[str, list[DwarfRun]] = {}
    for run in runs:
        groups.setdefault(f"{run.device} ({run.address})", []).append(run)
    return groups


def row(run: DwarfRun) -> tuple[str | None, ...]:
    times = ((run.seconds, 1e3), (run.transfer_s, 1e3), (run.build_s, 1))
    numbers = (None if seconds is None else f"{seconds * scale:,.3f}" for seconds, scale in times)
    label = run.label
    if run.slowdown:
        label = f"{label or 'unknown'}; a neighbour slowed it {run.slowdown:.2g} times"
    return run.dwarf, *numbers, rate(run), "yes" if run.verified else "NO", label


def rate(run: DwarfRun) -> str | None:
    if not run.rate:
        return None
    value, prefix = run.rate, ""
    for larger in "kMGTP":
        if value >= _ROUNDS_TO_1000:
            value, prefix = value / 1000, larger
    return f"{value:.3g} {prefix}{run.unit}"


def save_plot(runs: Sequence[DwarfRun], output: Output) -> None:
    from counterd.report.page import Page, save_figure

    def page() -> Page:
        made = Page("The Berkeley dwarfs", f"Size {runs[0].size}").figure(figure)
        for device, own in by_device(runs).items():
            made.heading(device).table(HEADER, list(map(row, own)))
        return made

    figure = _draw(runs)
    save_figure(figure, output, page)


def _draw(runs: Sequence[DwarfRun]) -> "Figure":
    """One panel for each device: a bar for each dwarf's kernel time, in its label's colour."""
    from counterd.report import plots
    from counterd.report.colours import colours

    groups = by_device(runs)
    names = list(dict.fromkeys(run.dwarf for run in runs))
    times = [run.seconds * 1e3 for run in runs if run.verified and run.seconds] or [1.0]
    low, high = min(times) / 3, max(times)
    shape = {"width": 2.5 + 6 * len(groups), "height": 1.3 + 0.32 * len(names)}
    with plots.figure(1, len(groups), sharex=True, sharey=True, squeeze=False, **shape) as drawn:
        figure, (panels,) = drawn
        for axes, (device, own) in zip(panels, groups.items(), strict=True):
            bars = axes.barh(
                [names.index(run.dwarf) for run in own],
                [run.seconds * 1e3 if run.verified and run.seconds else low for run in own],
                color=[colours([run.label or "unknown"])[0] for run in own],
            )
            notes = [
                ", ".join(filter(None, [rate(run), run.label])) if run.verified else "failed"
                for run in own
            ]
            axes.bar_label(bars, notes, padding=4)
            axes.set(xscale="log", xlabel=f"Kernel time in ms, size {own[0].size}")
            axes.set_title(plots.shorten(device, 60))
            axes.grid(axis="y", visible=False)
        panels[0].set_xlim(low, high * (high / low) ** 0.6)  # room for the notes
        panels[0].set_yticks(range(len(names)), [DWARFS[name].pattern for name in names])
        panels[0].set_ylim(len(names) - 0.5, -0.5)
    return figure

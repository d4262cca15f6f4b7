"""The fleet view, as terminal text and as a page."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from counterd.base.paths import AnyPath
from counterd.base.words import duration, percent, plural
from counterd.report import text
from counterd.report.colours import colours
from counterd.report.page import Bar, Page, Tag
from counterd.report.pieces import add_skipped, add_table, cut_to, moment, share_bar
from counterd.report.write import check_page
from counterd.studies.fleet.pairs import Pair
from counterd.studies.fleet.summary import Fleet, Share

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHOWN, _FOLDED, _LONGEST_NAME = 10, 300, 40
_LEAST_HOURS, _ROUNDS_TO_10 = 0.0001, 9.95


class _Table(NamedTuple):
    heading: str
    header: list[str]
    rows: list[list[object]]
    most: int = _SHOWN


def fleet_text(fleet: Fleet) -> str:
    lines = [("Held", _held(fleet)), ("Unused", _unused(fleet)), ("Neighbours", _lost(fleet))]
    if not fleet.jobs:
        return _nothing(fleet)
    parts = [f"{_scope(fleet)}\n{text.fields([*lines, ('Note', fleet.notes)])}"]
    for heading, header, rows, most in _tables(fleet):
        cells = [[c.text if isinstance(c, Bar | Tag) else c for c in row] for row in rows[:most]]
        more = f"\nand {len(rows) - most:,} more (--json lists all)" if rows[most:] else ""
        parts.append(f"{heading}\n{text.table(header, cells)}{more}")
    return "\n\n".join(parts)


def write_fleet_report(fleet: Fleet, output: AnyPath) -> None:
    """Write the page of what `counterd.fleet` found."""
    page = check_page(output, fleet.sources)
    fleet_page(fleet).save(page)


def fleet_page(fleet: Fleet) -> Page:
    if not fleet.jobs:
        return add_skipped(Page("The fleet").summary(_nothing(fleet)), fleet.skipped)
    page = Page("The fleet", _scope(fleet))
    said = [f"The jobs held {_held(fleet)}."]
    if fleet.unused_share is not None:
        said.append(f"They left {percent(fleet.unused_share)} unused.")
    if fleet.slowed_jobs:
        said.append(f"Neighbours slowed {plural(fleet.slowed_jobs, 'job')}.")
    page.summary(" ".join(said), fleet.by_label[0].name)
    page.tiles(
        [
            ("Jobs", f"{fleet.jobs:,}"),
            ("Core-hours held", _hours(fleet.core_hours)),
            ("Core-hours unused", _hours(fleet.unused_core_hours)),
            ("Core-hours lost", _hours(fleet.lost_core_hours)),
            ("Jobs slowed", None if fleet.lost_hours is None else f"{fleet.slowed_jobs:,}"),
        ]
    )
    if fleet.load.times:
        page.figure(_load(fleet), alt="The cores held over time, by what limited their jobs")
    page.fields([("Note", fleet.notes)])
    for heading, header, rows, most in _tables(fleet):
        page.heading(heading).table(header, rows[:most])
        if rest := rows[most:]:
            page.folded(add_table(Page(f"{len(rest):,} more"), header, rest[:_FOLDED], len(rest)))
    return add_skipped(page, fleet.skipped)


def _scope(fleet: Fleet) -> str:
    hosts = f" on {plural(fleet.hosts, 'host')}" if fleet.hosts else ""
    span = " to ".join(moment(at or 0) for at in (fleet.since, fleet.until))
    return f"{plural(fleet.jobs, 'job')}{hosts}, from {span}"


def _nothing(fleet: Fleet) -> str:
    return f"No job ran in this period ({plural(fleet.files, 'file')} seen); widen --since."


def _held(fleet: Fleet) -> str:
    if not fleet.core_hours:
        return "no core-hours that were measured"
    top = fleet.by_label[0]
    share = percent((top.core_hours or 0) / fleet.core_hours)
    return f"{_hours(fleet.core_hours)} core-hours, {share} of them labelled {top.name}"


def _unused(fleet: Fleet) -> str:
    if fleet.unused_share is None:
        return "not known"
    return f"{_hours(fleet.unused_core_hours)} core-hours ({percent(fleet.unused_share)})"


def _lost(fleet: Fleet) -> str:
    if not fleet.slowed_jobs:
        return "not judged" if fleet.lost_hours is None else "no job is known to have been slowed"
    cost = f"{duration(3600 * (fleet.lost_hours or 0))}, or {_hours(fleet.lost_core_hours)}"
    return f"{plural(fleet.slowed_jobs, 'job')} lost {cost} core-hours"


def _tables(fleet: Fleet) -> list[_Table]:
    figures = ["jobs", "core-hours", "share", "unused", "lost"]
    idle = [each for each in fleet.by_application if each.unused_core_hours]
    idle.sort(key=lambda each: -(each.unused_core_hours or 0))

    def group(each: Share) -> list[object]:
        return [_name(each.name), *_figures(each, fleet), Tag(each.label)]

    tables = [
        _Table(
            "By label",
            ["label", *figures],
            [[Tag(each.label), *_figures(each, fleet)] for each in fleet.by_label],
            most=len(fleet.by_label),
        ),
        _Table("By user", ["user", *figures, "mostly"], list(map(group, fleet.by_user))),
        _Table(
            "By application",
            ["application", *figures, "mostly"],
            list(map(group, fleet.by_application)),
        ),
        _Table(
            "Cores left unused",
            ["application", "jobs", "unused core-hours", "of those held"],
            list(map(_idle_row, idle)),
        ),
        _Table(
            "Lost to neighbours",
            ["through", "jobs", "lost core-hours"],
            [
                [each.name, f"{each.jobs:,}", _hours(each.lost_core_hours)]
                for each in fleet.by_cause
            ],
        ),
        _Table(
            "Pairs to keep apart",
            ["slowed", "probably by", "through", "jobs", "slowdown", "lost core-hours"],
            list(map(_pair_row, fleet.pairs)),
        ),
    ]
    return [table for table in tables if table.rows]


def _idle_row(each: Share) -> list[object]:
    unused = _hours(each.unused_core_hours), share_bar(each.unused_share, "mixed")
    return [_name(each.name), f"{each.jobs:,}", *unused]


def _pair_row(pair: Pair) -> list[object]:
    figures = f"{pair.jobs:,}", f"{pair.slowdown:.2f}", _hours(pair.lost_core_hours)
    return [_name(pair.victim), _name(pair.culprit), pair.cause, *figures]


def _figures(share: Share, fleet: Fleet) -> Sequence[object]:
    part = share.core_hours and share.core_hours / (fleet.core_hours or 1)
    return [
        f"{share.jobs:,}",
        _hours(share.core_hours),
        share_bar(part, share.label),
        _hours(share.unused_core_hours),
        _hours(share.lost_core_hours),
    ]


def _name(name: str | None) -> str:
    return "(not known)" if name is None else cut_to(name, _LONGEST_NAME)


def _hours(hours: float | None) -> str | None:
    if hours is None:
        return None
    if 0 < hours < _LEAST_HOURS:
        return f"<{_LEAST_HOURS}"
    return f"{hours:,.0f}" if hours >= _ROUNDS_TO_10 else f"{hours:.2g}"


def _load(fleet: Fleet) -> "Figure":
    from matplotlib import dates

    from counterd.report import plots

    labels = [each.label for each in fleet.by_label]
    edges = [datetime.fromtimestamp(at) for at in fleet.load.times]
    layers = [[*fleet.load.cores[label], fleet.load.cores[label][-1]] for label in labels]
    with plots.figure(width=9.4, height=3.1) as (figure, axes):
        axes.stackplot(
            edges, layers, labels=labels, colors=colours(labels), step="post", linewidth=0
        )
        axes.set(ylabel="cores held")
        axes.margins(x=0)
        days = dates.ConciseDateFormatter(axes.xaxis.get_major_locator())  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_formatter(days)
        axes.legend(
            loc="upper left", bbox_to_anchor=(1, 1), reverse=True, fontsize=8.5, labelspacing=0.25
        )
    return figure

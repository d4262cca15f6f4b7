"""The fleet view, as terminal text and as a page."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from counterd.base.paths import AnyPath
from counterd.base.words import duration, percent, plural
from counterd.report import text
from counterd.report.colours import colours
from counterd.report.page import Bar, Page, Pick, Prose, Tag
from counterd.report.pieces import add_skipped, add_table, filled_columns, moment, share_bar
from counterd.report.write import check_page
from counterd.studies.fleet.figures import hours_text, name_text
from counterd.studies.fleet.job_browser import FILTERS, add_jobs
from counterd.studies.fleet.pairs import Pair
from counterd.studies.fleet.summary import Fleet, Share
from counterd.studies.fleet.worst import UNITS, JobRow, Saving, WorstUser

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FEW, _SHOWN, _FOLDED = 5, 10, 300
_UNUSED = ("unused", "unused GiB-h", "unused GPU-h")
_WHY = "reason and fix"


class _Table(NamedTuple):
    heading: str
    header: list[str]
    rows: list[list[object]]
    most: int = _SHOWN
    whole: int = 0  # how many rows there could be


def fleet_text(fleet: Fleet) -> str:
    lines = [("Held", _held(fleet)), ("Unused", _unused(fleet)), *_other_resources(fleet)]
    lines.append(("Neighbours", _lost(fleet)))
    if not fleet.jobs:
        return _nothing(fleet)
    parts = [f"{_scope(fleet)}\n{text.fields([*lines, ('Note', fleet.notes)])}"]
    for heading, header, rows, most, whole in _tables(fleet):
        cells = [
            [c.text if isinstance(c, Bar | Tag | Pick | Prose) else c for c in r]
            for r in rows[:most]
        ]
        more = f"\nand {whole - most:,} more (--json lists them)" if whole > most else ""
        parts.append(f"{heading}\n{_table_text(header, cells)}{more}")
    return "\n\n".join(parts)


def _table_text(header: list[str], rows: list[list[object]]) -> str:
    """Sentences go below their row."""
    if header[-1] != _WHY:
        return text.table(header, rows)
    top, *lines = text.table(header[:-1], [row[:-1] for row in rows]).split("\n")
    below = (text.fields([("", str(row[-1]))]) for row in rows)
    return "\n".join([top, *(f"{line}\n{why}" for line, why in zip(lines, below, strict=True))])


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
            ("Core-hours held", hours_text(fleet.core_hours)),
            ("Core-hours unused", hours_text(fleet.unused_core_hours)),
            ("Core-hours lost", hours_text(fleet.lost_core_hours)),
            ("Jobs slowed", None if fleet.lost_hours is None else f"{fleet.slowed_jobs:,}"),
        ]
    )
    if fleet.load.times:
        page.figure(_load(fleet), alt="The cores held over time, by what limited their jobs")
    page.fields([*_other_resources(fleet), ("Note", fleet.notes)])
    for heading, header, rows, most, whole in _tables(fleet):
        page.heading(heading).table(header, rows[:most])
        if whole > most:  # in one table, so that they sort together
            page.folded(add_table(Page(f"All {whole:,}"), header, rows[: most + _FOLDED], whole))
    return add_skipped(add_jobs(page, fleet.ledger), fleet.skipped)


def _scope(fleet: Fleet) -> str:
    hosts = f" on {plural(fleet.hosts, 'host')}" if fleet.hosts else ""
    span = " to ".join(moment(at or 0) for at in (fleet.since, fleet.until))
    return f"{plural(fleet.jobs, 'job')}{hosts}{_filters(fleet)}, from {span}"


def _filters(fleet: Fleet) -> str:
    said = " and ".join(f"{key} {' or '.join(names)}" for key, names in fleet.filters.items())
    return text.printable(said and f" with {said}")


def _nothing(fleet: Fleet) -> str:
    seen = plural(fleet.files, "file")
    if fleet.skipped:
        said = f"No job{_filters(fleet)} of this period is in what could be read ({seen} seen)."
        return " ".join([said, *(f"Note: {note}." for note in fleet.notes)])
    return f"No job{_filters(fleet)} ran in this period ({seen} seen); widen --since."


def _held(fleet: Fleet) -> str:
    if not fleet.core_hours:
        return "no core-hours that were measured"
    if (top := fleet.by_label[0]).name == "unknown":
        return f"{hours_text(fleet.core_hours)} core-hours"
    share = percent((top.core_hours or 0) / fleet.core_hours)
    return f"{hours_text(fleet.core_hours)} core-hours, {share} of them labelled {top.name}"


def _unused(fleet: Fleet) -> str:
    if fleet.unused_share is None:
        return "not known"
    return f"{hours_text(fleet.unused_core_hours)} core-hours ({percent(fleet.unused_share)})"


def _lost(fleet: Fleet) -> str:
    if not fleet.slowed_jobs:
        return "not judged" if fleet.lost_hours is None else "no job is known to have been slowed"
    cost = f"{duration(3600 * (fleet.lost_hours or 0))}, or {hours_text(fleet.lost_core_hours)}"
    return f"{plural(fleet.slowed_jobs, 'job')} lost {cost} core-hours"


def _other_resources(fleet: Fleet) -> list[tuple[str, str]]:
    amounts = (
        ("Memory", fleet.memory_gib_hours, fleet.unused_memory_gib_hours, UNITS["memory"]),
        ("GPUs", fleet.gpu_hours, fleet.unused_gpu_hours, UNITS["gpus"]),
    )
    return [
        (name, f"{hours_text(held)} {unit} held, {hours_text(unused) or 'none known to be'} unused")
        for name, held, unused, unit in amounts
        if held
    ]


def _actions(fleet: Fleet) -> list[_Table]:
    """The last cell of each row has the reason and the fix."""
    findings: list[list[object]] = [
        [
            Pick(each.id, "finding", each.id),
            *(f"{count:,}" for count in (each.jobs, each.users)),
            f"{hours_text(each.hours_at_most)} {each.unit}",
            _advice(each, f"Job {name_text(each.example)}: "),
        ]
        for each in fleet.findings
    ]
    users: list[list[object]] = [
        [
            _pick("user", each.name),
            f"{each.jobs:,}",
            each.finding,
            f"{hours_text(each.hours_at_most)} {each.unit}",
            _advice(each, f"Job {name_text(each.example)}: "),
        ]
        for each in fleet.worst_users
    ]
    jobs: list[list[object]] = [
        [
            job.job,
            name_text(job.name),
            job.user and _pick("user", job.user),
            *_unused_hours(job),
            _advice(job, closing=job.next_request and f"Next time: `{job.next_request}`"),
        ]
        for job in fleet.worst_jobs
    ]
    return [
        _Table("What would save most", ["finding", "jobs", "users", "at most", _WHY], findings),
        _Table("Users to talk to", ["user", "jobs", "mainly", "at most", _WHY], users, _FEW),
        _Table("The worst jobs", ["job", "name", "user", *_UNUSED, _WHY], jobs, _FEW),
    ]


def _advice(
    of: Saving | WorstUser | JobRow, opening: str = "", closing: str | None = None
) -> Prose:
    return Prose(opening + " ".join(filter(None, [of.reason, of.fix, closing])))


def _unused_hours(of: Share | JobRow) -> list[str | None]:
    amounts = of.unused_core_hours, of.unused_memory_gib_hours, of.unused_gpu_hours
    return list(map(hours_text, amounts))


def _pick(column: str, name: str | None) -> Pick | str:
    return Pick(name_text(name), column, name) if name else name_text(name)


def _tables(fleet: Fleet) -> list[_Table]:
    """Without the tables and the columns that hold nothing."""
    figures = ["jobs", "core-hours", "share", *_UNUSED, "lost"]
    idle = [each for each in fleet.by_application if each.unused_core_hours]
    idle.sort(key=lambda each: -(each.unused_core_hours or 0))
    has_labels = any(each.label != "unknown" for each in fleet.by_label)

    def groups(column: str, shares: list[Share]) -> _Table:
        rows = [
            [
                _pick(column, each.name) if column in FILTERS else name_text(each.name),
                *_figures(each, fleet),
                Tag(each.label) if has_labels else None,
            ]
            for each in shares[: _SHOWN + _FOLDED]
        ]
        is_known = any(each.name for each in shares)
        header = [column, *figures, "mostly"]
        return _Table(f"By {column}", header, rows if is_known else [], whole=len(shares))

    tables = [
        *_actions(fleet),
        _Table(
            "By label",
            ["label", *figures],
            [[Tag(each.label), *_figures(each, fleet)] for each in fleet.by_label if has_labels],
            most=len(fleet.by_label),
        ),
        groups("user", fleet.by_user),
        groups("account", fleet.by_account),
        groups("partition", fleet.by_partition),
        groups("state", fleet.by_state),
        groups("application", fleet.by_application),
        _Table(
            "Cores left unused",
            ["application", "jobs", "unused core-hours", "of those held"],
            list(map(_idle_row, idle)),
        ),
        _Table(
            "Lost to neighbours",
            ["through", "jobs", "lost core-hours"],
            [[s.name, f"{s.jobs:,}", hours_text(s.lost_core_hours)] for s in fleet.by_cause],
        ),
        _Table(
            "Pairs to keep apart",
            ["slowed", "probably by", "through", "jobs", "slowdown", "lost core-hours"],
            list(map(_pair_row, fleet.pairs)),
        ),
    ]
    return [
        _Table(heading, *filled_columns(header, rows), most, whole or len(rows))
        for heading, header, rows, most, whole in tables
        if rows
    ]


def _idle_row(each: Share) -> list[object]:
    unused = hours_text(each.unused_core_hours), share_bar(each.unused_share, "mixed")
    return [name_text(each.name), f"{each.jobs:,}", *unused]


def _pair_row(pair: Pair) -> list[object]:
    figures = f"{pair.jobs:,}", f"{pair.slowdown:.2f}", hours_text(pair.lost_core_hours)
    return [name_text(pair.victim), name_text(pair.culprit), pair.cause, *figures]


def _figures(share: Share, fleet: Fleet) -> Sequence[object]:
    part = share.core_hours and share.core_hours / (fleet.core_hours or 1)
    return [
        f"{share.jobs:,}",
        hours_text(share.core_hours),
        share_bar(part, share.label),
        *_unused_hours(share),
        hours_text(share.lost_core_hours),
    ]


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

"""The study of groups, as terminal text and as one page."""

import numpy as np

from counterd.base.outputs import Output
from counterd.report import text
from counterd.studies.cluster import view as clusters
from counterd.studies.groups.agreement import category_of
from counterd.studies.groups.study import GroupSlowdown, GroupStudy
from counterd.studies.interference.heat import draw_slowdowns, interval

Table = tuple[list[str], list[list[str]]]

_MOST_NAMED = 6
_KEY = (
    "Slowdown of each row's group beside each column's; 1.00 is none. An interval spans the 90% "
    "intervals of the pairs that ran. * marks a slowdown beyond chance."
)


def study_text(found: GroupStudy) -> str:
    answers = [
        ("Groups", f"{clusters.headline(found.clustering)}."),
        ("NASA", _agreement(found)),
        ("Slowdown", _worst(found)),
        ("Note", [*found.clustering.remarks, *found.notes]),
    ]
    parts = [text.fields(answers), text.table(*_groups(found))]
    if found.slowdowns:
        parts.append(f"{text.fields([('Key', _KEY)])}\n{text.table(*_slowdowns(found))}")
    return "\n\n".join(parts)


def save_study(found: GroupStudy, output: Output) -> None:
    from counterd.report.page import Page

    page = Page("Groups of jobs, and what they do to each other")
    page.summary(f"{clusters.headline(found.clustering)}. {_worst(found)}", "neighbour")
    for note in (*found.clustering.remarks, *found.notes):
        page.note(note)
    page.heading("The groups").table(*_groups(found))
    page.figure(clusters.draw(found.clustering), "On the map, jobs that behave alike lie close.")
    page.heading("Against NASA's categories").text(_agreement(found))
    header, rows = _categories(found)
    if rows:
        page.table(header, rows)
    else:
        page.text("No group was found to resemble one of them.")
    page.heading("Side by side").text(_KEY if found.slowdowns else _worst(found))
    if found.slowdowns:
        numbers = sorted({one.victim for one in found.slowdowns})
        figures = np.array([(one.slowdown, one.low, one.high) for one in found.slowdowns])
        names = [f"{n}: {', '.join(found.groups[n - 1].measured_by)}" for n in numbers]
        page.figure(draw_slowdowns(names, *figures.T.reshape(3, len(names), -1)))
        page.table(*_slowdowns(found))
    page.save(output)


def _groups(found: GroupStudy) -> Table:
    rows = [
        [
            str(group.number),
            group.name,
            clusters.standing(cluster),
            text.first_few(group.jobs, _MOST_NAMED),
            ", ".join(group.measured_by) or "none could run",
        ]
        for group, cluster in zip(found.groups, found.clustering.clusters, strict=True)
    ]
    return ["Group", "What sets it apart", "Stability", "Jobs", "Measured by"], rows


def _agreement(found: GroupStudy) -> str:
    if not (scored := found.agreement):
        return "No agreement is scored, as fewer than four of NPB's programs are among the jobs."
    figures = f"adjusted Rand index {scored.adjusted_rand:.2f}, p {scored.p_value:.2g}"
    if scored.beyond_chance:
        return f"The groups agree with NASA's categories more than chance would ({figures})."
    return f"No agreement with NASA's categories can be shown ({figures})."


def _categories(found: GroupStudy) -> Table:
    if found.agreement:
        by_group = sorted(found.agreement.groups.items(), key=lambda pair: pair[::-1])
        rows = [[str(number), kernel, category_of(kernel)] for kernel, number in by_group]
        return ["Group", "Program", "NASA's category"], rows
    rows = [
        [str(group.number), group.resembles, category_of(group.resembles)]
        for group in found.groups
        if group.resembles
    ]
    return ["Group", "Nearest program of NPB (an estimate)", "NASA's category of that"], rows


def _worst(found: GroupStudy) -> str:
    if not found.slowdowns:
        return "No slowdown was measured, as no job could be run here."
    if not (shown := [one for one in found.slowdowns if one.shown]):
        return "No group can be shown to slow another."
    worst = max(shown, key=lambda one: one.slowdown)
    figures = interval(worst.slowdown, worst.low, worst.high)
    pair = f"group {worst.victim} beside group {worst.neighbour}"
    return f"The largest slowdown beyond chance is that of {pair}: {figures}."


def _slowdowns(found: GroupStudy) -> Table:
    def cell(one: GroupSlowdown) -> str:
        return interval(one.slowdown, one.low, one.high) + (" *" if one.shown else "")

    numbers = sorted({one.victim for one in found.slowdowns})
    rows = [
        [f"Group {number}", *(cell(one) for one in found.slowdowns if one.victim == number)]
        for number in numbers
    ]
    return ["", *(f"beside {number}" for number in numbers)], rows

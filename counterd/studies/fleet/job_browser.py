"""The jobs on the fleet's page, which a reader can filter, sort and open."""

import numpy as np

from counterd.base.words import duration, plural
from counterd.report.page import Entry, Page
from counterd.report.pieces import moment
from counterd.studies.fleet.figures import hours_text, name_text
from counterd.studies.fleet.ledger import Ledger
from counterd.studies.fleet.worst import JobRow, Ranking, largest

_MOST_JOBS, _MOST_GROUPS, _FOR_EACH_GROUP = 1000, 300, 3
FILTERS = ("user", "account", "partition", "label", "finding")
_COLUMNS = ("job", "name", "user", "state", "label")
_HOURS = ("core-hours", "unused core-hours", "unused GiB-hours", "unused GPU-hours")


def add_jobs(page: Page, ledger: Ledger) -> Page:
    ranking = Ranking(ledger)
    jobs = ranking.rows(_listed(ledger, ranking))
    page.heading("Jobs")
    if len(jobs) < len(ledger):
        page.aside(
            f"{len(jobs):,} of {plural(len(ledger), 'job')}: those that waste most, in all and in"
            " each group. For others, narrow the report with `--user`, `--account` or `--since`."
        )
    columns = dict.fromkeys(_COLUMNS, False) | dict.fromkeys(_HOURS, True)
    return page.browser(columns, FILTERS, map(_entry, jobs))


def _listed(ledger: Ledger, ranking: Ranking) -> list[int]:
    """The most wasteful first, and then the largest."""
    held = np.nan_to_num(ledger.hours["cpus"].held)
    weights = np.where(ranking.waste, ranking.waste + held.max(), held)
    rows = set(largest(weights, _MOST_JOBS))
    order = (-weights).argsort(kind="stable")
    for name in FILTERS[:-1]:
        groups = ledger.texts[name]
        by_group = groups.codes[order].argsort(kind="stable")
        ends = np.bincount(groups.codes, minlength=len(groups.names)).cumsum().tolist()
        for code in largest(groups.sums(weights), _MOST_GROUPS):
            own = by_group[ends[code - 1] if code else 0 : ends[code]]
            rows.update(order[own[:_FOR_EACH_GROUP]].tolist())
    for savings in ledger.savings.values():
        rows.update(savings.jobs[largest(savings.hours, _FOR_EACH_GROUP)].tolist())
    return sorted(rows, key=lambda row: (-weights[row], row))


def _entry(job: JobRow) -> Entry:
    names = [job.job or job.path.rpartition("/")[2], job.name, job.user, job.state, job.label]
    hours = [
        job.core_hours,
        job.unused_core_hours,
        job.unused_memory_gib_hours,
        job.unused_gpu_hours,
    ]
    ran = [
        moment(job.started_at) if job.started_at else None,
        duration(job.elapsed_s),
        plural(job.cpus, "CPU") if job.cpus else None,
        job.account and f"account {job.account}",
        job.partition and f"partition {job.partition}",
    ]
    keys = {name: list(filter(None, [getattr(job, name)])) for name in FILTERS[:-1]}
    return Entry(
        [*names, *hours],
        [*(name and name_text(name) for name in names), *map(hours_text, hours)],
        keys | {"finding": [each.id for each in job.findings]},
        {
            "Ran": [", ".join(filter(None, ran))],
            "Fix": [each.in_full for each in job.findings],
            "Next time": [f"`{job.next_request}`"] if job.next_request else [],
            "From": [job.path],
            "More": [f"`counterd report --job {job.job}`"] if job.job else [],
        },
    )

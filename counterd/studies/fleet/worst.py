"""The jobs, users and findings that waste most, each with the reason and the fix."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from counterd.base.daemon.rules import Resource
from counterd.classifiers.findings.kinds import unused_cpus
from counterd.report.wording.findings import Finding, finding_in_words
from counterd.report.wording.request import options_of
from counterd.studies.fleet.ledger import Amounts, Ledger, Savings
from counterd.studies.fleet.records import JobRecord
from counterd.verdict.requests import as_array, cpus_needed

UNITS: dict[Resource, str] = {"cpus": "core-hours", "memory": "GiB-hours", "gpus": "GPU-hours"}
_WORTH: dict[Resource, float] = {"cpus": 1, "memory": 1 / 8, "gpus": 16}  # only for the order
_MOST_RANKED = 100


class JobRow(NamedTuple):
    """Hours are those within the period. None means not known."""

    job: str | None
    name: str
    user: str | None
    account: str | None
    partition: str | None
    state: str | None
    label: str
    path: str
    started_at: float | None
    elapsed_s: float
    cpus: float | None
    core_hours: float | None
    unused_core_hours: float | None
    unused_memory_gib_hours: float | None
    unused_gpu_hours: float | None
    finding: str | None  # the one that could save most
    reason: str | None
    fix: str | None
    next_request: str | None
    findings: list[Finding]


class WorstUser(NamedTuple):
    name: str | None
    jobs: int  # with a finding
    finding: str  # that could save most
    hours_at_most: float
    unit: str
    example: str  # the job that the reason is of
    reason: str | None
    fix: str | None


class Saving(NamedTuple):
    id: str
    jobs: int
    users: int
    hours_at_most: float
    unit: str
    example: str
    reason: str | None
    fix: str | None


class Ranking:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._ids = ledger, list(ledger.savings)
        self.waste, self._leading = np.zeros(len(ledger)), np.full(len(ledger), -1)
        # A job's findings may concern the same time, so only its largest counts.
        for number, savings in enumerate(ledger.savings.values()):
            is_larger = _worth(savings) > self.waste[savings.jobs]
            self.waste[savings.jobs[is_larger]] = _worth(savings)[is_larger]
            self._leading[savings.jobs[is_larger]] = number
        self._arrays: dict[str, list[int]] | None = None

    def worst_jobs(self) -> list[JobRow]:
        return self.rows(row for row in largest(self.waste, _MOST_RANKED) if self.waste[row])

    def worst_users(self) -> list[WorstUser]:
        users, every = self._ledger.texts["user"], list(self._ledger.savings.values())
        waste, counts = users.sums(self.waste), users.sums(self.waste > 0)
        worths = [np.bincount(users.codes[s.jobs], _worth(s), len(users.names)) for s in every]
        found = []
        for code in (code for code in largest(waste, _MOST_RANKED) if waste[code]):
            number = int(np.argmax([worth[code] for worth in worths]))
            savings, name = every[number], self._ids[number]
            are_own = users.codes[savings.jobs] == code
            own = savings._replace(jobs=savings.jobs[are_own], hours=savings.hours[are_own])
            found.append(
                WorstUser(users.names[code], int(counts[code]), name, *self._sum(name, own))
            )
        return found

    def findings(self) -> list[Saving]:
        users = self._ledger.texts["user"].codes
        ranked = sorted(self._ledger.savings.items(), key=lambda pair: -_worth(pair[1]).sum())
        return [
            Saving(name, len(each.jobs), len(np.unique(users[each.jobs])), *self._sum(name, each))
            for name, each in ranked
        ]

    def rows(self, rows: Iterable[int], finding: str | None = None) -> list[JobRow]:
        """Each with the reason of `finding`, or else of its largest."""
        return [self._row(row, finding) for row in rows]

    def _sum(self, name: str, savings: Savings) -> tuple[float, str, str, str | None, str | None]:
        job = self._row(int(savings.jobs[savings.hours.argmax()]), name)
        hours = float(savings.hours.sum())
        return hours, UNITS[savings.resource], job.job or job.name, job.reason, job.fix

    def _row(self, row: int, wanted: str | None) -> JobRow:
        job, hours = self._as_array(row), self._ledger.hours
        wanted = wanted or (self._ids[self._leading[row]] if self._leading[row] >= 0 else None)
        findings, request = job.findings, job.request
        if wanted == "unused-cpus" and all(each.id != wanted for each in findings):
            findings += _idle_cpus(job)
        leading = next((each for each in findings if each.id == wanted), None)
        amounts = hours["cpus"].held, *(each.unused for each in hours.values())
        held, cpus, memory, gpus = (None if np.isnan(a[row]) else float(a[row]) for a in amounts)
        return JobRow(
            **{name: getattr(job, name) for name in JobRow._fields if name in JobRecord._fields},
            started_at=job.start if job.is_dated else None,
            elapsed_s=job.held_s,
            cpus=job.cores,
            core_hours=held,
            unused_core_hours=cpus,
            unused_memory_gib_hours=memory,
            unused_gpu_hours=gpus,
            finding=wanted,
            reason=leading.text if leading else None,
            fix=leading.fix if leading else None,
            next_request=options_of(request.next, request.allocation.scheduler)
            if request and request.next
            else None,
            findings=findings,
        )

    def _as_array(self, row: int) -> JobRecord:
        """A task's request must do for the tasks of its array that needed most."""
        job, numbers = self._ledger.record(row), self._ledger.numbers
        if not (request := job.request) or not request.is_whole or "_" not in (job.job or ""):
            return job
        if self._arrays is None:
            self._arrays = _tasks_by_array(self._ledger.ids())
        users = self._ledger.texts["user"].codes
        tasks = np.array(self._arrays[request.allocation.array or ""] or [row])
        tasks = tasks[users[tasks] == users[row]]
        needs = (
            np.nan_to_num(numbers[name][tasks]) for name in ("cpus_used", "gib_used", "held_s")
        )
        others = (self._ledger.record(at).request for at in {tasks[n.argmax()] for n in needs})
        return job.judged_by(as_array([request, *filter(None, others)])[0])


def largest(amounts: Amounts, count: int) -> list[int]:
    """Their places, the largest first."""
    order = -np.nan_to_num(amounts)
    some = (
        np.sort(order.argpartition(count)[:count]) if len(order) > count else np.arange(len(order))
    )
    places: list[int] = some[order[some].argsort(kind="stable")].tolist()
    return places


def _worth(savings: Savings) -> Amounts:
    return savings.hours * _WORTH[savings.resource]


def _tasks_by_array(ids: Sequence[str | None]) -> dict[str, list[int]]:
    tasks = defaultdict(list)
    for row, name in enumerate(ids):
        if name and "_" in name:
            tasks[name.partition("_")[0]].append(row)
    return tasks


def _idle_cpus(job: JobRecord) -> list[Finding]:
    used = job.cpus_used or 0.0
    found = unused_cpus.idle(job.cores or 0, cpus_needed(used), used, min(1.0, used))
    return [finding_in_words(found._replace(id="unused-cpus"))] if found else []

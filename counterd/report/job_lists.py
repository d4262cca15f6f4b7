"""Many jobs of a scheduler in one table: a user's recent ones, or the tasks of an array."""

import time
from collections import Counter
from collections.abc import Sequence

from counterd.base.words import duration, percent, plural
from counterd.report.terminal import ending, verdict_text
from counterd.report.text import table
from counterd.report.verdict import Verdict
from counterd.report.wording.request import options_of
from counterd.verdict.requests import Efficiency

_MOST_TASKS = 20
_COLUMNS = ("job", "name", "started", "state", "time", "CPUs", "memory", "GPUs", "limit", "label")


def jobs_text(verdicts: Sequence[Verdict]) -> str:
    """CPUs, memory, GPUs and the time limit show as the share that was used."""
    return table([*_COLUMNS, "next time"], [[*_row(each), _next(each)] for each in verdicts])


def array_text(tasks: Sequence[Verdict]) -> str:
    """The longest tasks, and the whole verdict of the longest that was recorded."""
    longest = sorted(tasks, key=lambda task: -(task.elapsed_s or 0))
    states = ", ".join(f"{n:,} {state}" for state, n in Counter(map(_state, tasks)).most_common())
    shown = next((task for task in longest if task.label != "unknown"), longest[0])
    more = (
        f"\nand {len(tasks) - _MOST_TASKS:,} shorter (--json lists all)"
        if tasks[_MOST_TASKS:]
        else ""
    )
    rows = table(_COLUMNS, map(_row, longest[:_MOST_TASKS]))
    title = f"An array, with {plural(len(tasks), 'run')}: {states}"
    return f"{title}\n{rows}{more}\n\n{verdict_text(shown)}"


def _state(verdict: Verdict) -> str | None:
    state = verdict.request and verdict.request.allocation.state
    return state or (ending(verdict) or "ended" if verdict.finished else "RUNNING")


def _row(verdict: Verdict) -> list[object]:
    told = verdict.request.allocation if verdict.request else None
    shares = verdict.request.efficiency if verdict.request else Efficiency()
    if shares.cpus is None and verdict.cpus_used is not None and verdict.cpus_allotted:
        shares = shares._replace(cpus=verdict.cpus_used / verdict.cpus_allotted)
    started_at = told and told.started_at
    return [
        told and told.spoken_id,
        verdict.name[:24],
        time.strftime("%m-%d %H:%M", time.localtime(started_at)) if started_at else None,
        _state(verdict),
        None if verdict.elapsed_s is None else duration(verdict.elapsed_s),
        *(
            None if s is None else percent(s)
            for s in (shares.cpus, shares.memory, shares.gpus, shares.time)
        ),
        verdict.label,
    ]


def _next(verdict: Verdict) -> str:
    request = verdict.request
    return (
        options_of(request.next, request.allocation.scheduler) if request and request.next else ""
    )

"""What a job asked for against what it used, and what it should ask for next time."""

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Literal, NamedTuple

from counterd.classifiers.findings.kinds.unused_memory import enough_for
from counterd.store.allocation import FINAL_STATES, Accounted, Allocation
from counterd.store.rows import Ending

Outcome = Literal["running", "completed", "out-of-memory", "timeout", "cut-short"]
Source = Literal["daemon", "run", "sacct"]

_MIB, _HOUR_S = 2**20, 3600
CPU_MARGIN, _TIME_MARGIN = 1.1, 1.5
SPARE_CPU = 0.2  # of a CPU: a thread and its helpers do not need a second one
_AFTER_A_KILL = 2  # times the limit that was hit
_SQUEEZED_TIME_MARGIN = 2.0  # on as many CPUs as it used on average, a job takes at most double
_WORTH_LOWERING, _NEAR_LIMIT = 0.8, 0.9  # of what was asked for
SHORTEST_SAMPLED_S = 60  # Slurm looks at memory every 30 s, and so may miss a short job's
_IDLE_CPUS, _SLURMSTEPD_S = 0.01, 1.0  # a node that used no more was not touched
_LAUNCHER_CPUS = 0.05  # a command that used less has probably started its work elsewhere
_WORST_FIRST: tuple[Outcome, ...] = (
    "out-of-memory",
    "timeout",
    "cut-short",
    "running",
    "completed",
)


class Use(NamedTuple):
    """None means not measured."""

    time_s: float | None = None
    cpus: float | None = None  # busy, on average
    most_cpus: float | None = None  # wanted, in its busiest stretch
    memory: int | None = None  # the peak, in bytes, of all nodes
    node_memory: int | None = None  # of the fullest
    gpus: float | None = None  # busy, on average
    touched_gpus: int | None = None
    nodes: int | None = None  # on which it did anything


class Efficiency(NamedTuple):
    """The share of each amount that was used."""

    cpus: float | None = None
    memory: float | None = None
    gpus: float | None = None
    nodes: float | None = None
    time: float | None = None


class NextRequest(NamedTuple):
    """With a margin. None: nothing is known for or against what was asked."""

    nodes: int | None = None  # only if it changes, as with `tasks` and `gpus`
    tasks: int | None = None
    cpus_per_task: int | None = None
    gpus: int | None = None
    memory: int | None = None  # bytes, on each node
    time_s: int | None = None


class Request(NamedTuple):
    allocation: Allocation
    used: Use
    outcome: Outcome
    source: Source  # of `used`
    is_whole: bool = False  # or else `used` is that of some nodes or ranks, and nothing follows
    unrecorded_nodes: int = 0  # they count as unused
    efficiency: Efficiency = Efficiency()
    next: NextRequest | None = None
    array_tasks: int | None = None  # how many tasks `next` is for


def outcome_of(
    state: str | None, ended: Ending | None, code: int | None, finished: bool
) -> Outcome:
    if ended == "out-of-memory" or ended == "timeout":
        return ended
    if not finished and state not in FINAL_STATES:
        return "running"
    has_failed = code or ended not in ("exit", None) or state == "FAILED"
    return "cut-short" if has_failed else "completed"


def was_touched(cpu_seconds: float, elapsed_s: float) -> bool:
    """Of one node of a job."""
    return cpu_seconds > max(_SLURMSTEPD_S, _IDLE_CPUS * elapsed_s)


def accounted_use(allocation: Allocation, accounted: Accounted) -> Use:
    time_s, cpu_s = allocation.elapsed_s, accounted.cpu_seconds
    cpus = cpu_s / time_s if time_s and cpu_s is not None else None
    memory = accounted.memory, accounted.node_memory
    return Use(time_s, cpus, None, *memory, accounted.gpus, nodes=accounted.nodes)


def weighed(request: Request) -> Request:
    """With its efficiencies and its next request. `used` must be that of the whole job."""
    asked, used = request.allocation, request.used
    if request.source == "run" and (used.cpus or 0) < _LAUNCHER_CPUS:
        return request
    efficiency = Efficiency(
        _share(used.cpus, asked.cpus),
        _share(used.memory, asked.memory),
        _share(used.gpus, asked.gpus),
        _share(used.nodes, asked.nodes) if (asked.nodes or 1) > 1 else None,
        _share(used.time_s, asked.time_limit_s),
    )
    request = request._replace(is_whole=True, efficiency=efficiency)
    return request._replace(next=next_request([request]))


def of_parts(parts: Sequence[Request], hosts: Sequence[str | None], *, has_all: bool) -> Request:
    """The nodes or ranks of one job. With `has_all`, a node that is not here did nothing."""
    informed = sorted((part.allocation for part in parts), key=lambda each: each.count(None))
    allocation, uses = reduce(Allocation.completed_by, informed), [part.used for part in parts]
    time_s = max(use.time_s or 0.0 for use in uses)
    by_host: dict[str | None, list[Use]] = {}
    for host, use in zip(hosts, uses, strict=True):
        if use.cpus is not None:
            by_host.setdefault(host, []).append(use)
    uses = [use for own in by_host.values() for use in own]
    peaks = [_total(use.memory for use in own) for own in by_host.values()]
    cpu_s = [_seconds(own, "cpus") or 0.0 for own in by_host.values()]
    used = Use(
        time_s,
        _share(_seconds(uses, "cpus"), time_s),
        _total(use.most_cpus for use in uses),
        _whole(_total(peaks)),
        _whole(max(filter(None, peaks), default=None)),
        _share(_seconds(uses, "gpus"), time_s),
        _whole(_total(use.touched_gpus for use in uses)),
        # The busiest counts however little it did, unless that was nothing at all.
        max(sum(was_touched(s, time_s) for s in cpu_s), int(any(cpu_s))) if uses else None,
    )
    outcome = min((part.outcome for part in parts), key=_WORST_FIRST.index)
    request = Request(allocation, used, outcome, parts[0].source)
    lacking = max(0, (allocation.nodes or 0) - len(by_host))
    if len(by_host) < len(set(hosts)):  # a node whose work was missed is not unused
        return request
    if not has_all and (lacking or request.source == "run"):
        return request
    if lacking and outcome == "running":  # they may not have published yet
        return request
    return weighed(request._replace(unrecorded_nodes=lacking))


def with_accounting(recorded: Request, accounted: Request) -> Request:
    """The scheduler has the last word on the job; our records know better what it used."""
    allocation = accounted.allocation._replace(
        tasks=recorded.allocation.tasks or accounted.allocation.tasks,
        attempt=recorded.allocation.attempt or accounted.allocation.attempt,
    ).completed_by(recorded.allocation)
    own, theirs = recorded.used, accounted.used
    outcome = min(recorded.outcome, accounted.outcome, key=_WORST_FIRST.index)
    if accounted.outcome == "running":
        outcome = recorded.outcome
    elif recorded.outcome == "running":
        outcome = accounted.outcome
    if own.cpus is None or recorded.source == "run" or theirs.cpus is not None:
        time_s = theirs.time_s or own.time_s or 0.0
        own_s, their_s = (_seconds([use], "cpus") or 0.0 for use in (own, theirs))
        has_missed_work = was_touched(their_s - CPU_MARGIN * own_s, time_s)
        if own.cpus is None or recorded.source == "run" or has_missed_work:
            return weighed(accounted._replace(allocation=allocation, outcome=outcome))
        # The accounting bears out that nodes without a record did nothing.
        own = own._replace(time_s=time_s, cpus=_share(own_s, time_s))
        return weighed(Request(allocation, own, outcome, recorded.source))
    request = recorded._replace(allocation=allocation, outcome=outcome)
    return weighed(request) if recorded.is_whole else request


def as_array(tasks: Sequence[Request]) -> list[Request]:
    """All tasks share one request, which must do for the largest."""
    wanted = next_request([task for task in tasks if task.is_whole])
    return [task._replace(next=wanted, array_tasks=len(tasks)) for task in tasks]


def next_request(tasks: Sequence[Request]) -> NextRequest | None:
    """A run that failed or was cancelled does not show what a whole one needs."""
    outcomes = {task.outcome for task in tasks}
    telling = [task for task in tasks if task.outcome in ("completed", "timeout")]
    if not telling and "out-of-memory" not in outcomes:
        return None
    wanted = NextRequest()
    if "out-of-memory" not in outcomes and not any(task.unrecorded_nodes for task in telling):
        wanted = _processors(telling)
    is_squeezed = any(
        task.used.most_cpus is None and _has_fewer_cpus(wanted, task.allocation) for task in telling
    )
    wanted = wanted._replace(
        memory=_memory(tasks, telling, outcomes),
        time_s=_time(tasks, telling, outcomes, is_squeezed),
    )
    return None if wanted == NextRequest() else wanted


def cpus_needed(busy: float) -> int:
    return max(1, math.ceil(CPU_MARGIN * busy - SPARE_CPU))


def _processors(tasks: Sequence[Request]) -> NextRequest:
    asked, uses = tasks[0].allocation, [task.used for task in tasks]
    touched_gpus, touched_nodes = _most(u.touched_gpus for u in uses), _most(u.nodes for u in uses)
    wanted = NextRequest()
    if touched_gpus is not None and touched_gpus < (asked.gpus or 0):
        wanted = wanted._replace(gpus=int(touched_gpus))
    busy = _most(use.cpus if use.most_cpus is None else use.most_cpus for use in uses)
    if busy is None or not asked.cpus:
        return wanted
    nodes, cpus = asked.nodes or 1, asked.cpus
    count = asked.tasks or nodes
    if touched_nodes is not None and max(1, touched_nodes) < nodes:
        kept = max(1, int(touched_nodes))
        count, cpus = math.ceil(count * kept / nodes), math.ceil(cpus * kept / nodes)
        nodes, wanted = kept, wanted._replace(nodes=kept, tasks=count if asked.tasks else None)
    needed = cpus_needed(busy)
    takes_more = (_most(use.cpus for use in uses) or 0) > CPU_MARGIN * cpus + SPARE_CPU
    if needed > _WORTH_LOWERING * cpus and not takes_more:
        is_known = asked.tasks or cpus == nodes
        return wanted._replace(cpus_per_task=max(1, cpus // count) if is_known else None)
    if needed == 1 < count and nodes == 1:  # several tasks, of which only one was ever started
        return wanted._replace(tasks=1, cpus_per_task=1)
    return wanted._replace(cpus_per_task=math.ceil(needed / count))


def _has_fewer_cpus(wanted: NextRequest, asked: Allocation) -> bool:
    count = wanted.tasks or asked.tasks or asked.nodes or 1
    return bool(wanted.cpus_per_task and wanted.cpus_per_task * count < (asked.cpus or 0))


def _memory(
    tasks: Sequence[Request], telling: Sequence[Request], outcomes: set[Outcome]
) -> int | None:
    asked = _most(_share(t.allocation.memory, t.allocation.nodes or 1) for t in tasks)
    if "out-of-memory" in outcomes:
        return _whole(asked and math.ceil(_AFTER_A_KILL * asked / _MIB) * _MIB)
    measured = [
        t for t in telling if t.source != "sacct" or (t.used.time_s or 0) >= SHORTEST_SAMPLED_S
    ]
    peak = _most(task.used.node_memory for task in measured)
    if not peak or any(task.unrecorded_nodes for task in telling):
        return None
    return _settled(enough_for(peak), peak, asked, may_lower="timeout" not in outcomes)


def _time(
    tasks: Sequence[Request], telling: Sequence[Request], outcomes: set[Outcome], is_squeezed: bool
) -> int | None:
    asked = _most(task.allocation.time_limit_s for task in tasks)
    longest_s = _most(task.used.time_s for task in telling)
    if "timeout" in outcomes:
        return _whole_minutes(_AFTER_A_KILL * (asked or longest_s or 0)) or None
    if longest_s is None or "out-of-memory" in outcomes:
        return None
    needed = _whole_minutes((_SQUEEZED_TIME_MARGIN if is_squeezed else _TIME_MARGIN) * longest_s)
    if is_squeezed and asked and needed > asked:
        return needed
    return _settled(needed, longest_s, asked, may_lower=True)


def _whole_minutes(seconds: float) -> int:
    step = 5 * 60 if seconds < _HOUR_S else 15 * 60
    return math.ceil(seconds / step) * step


def _settled(needed: int, used: float, asked: float | None, *, may_lower: bool) -> int:
    """What was asked for stays, unless it is much too much or nearly ran out."""
    if not asked or used > _NEAR_LIMIT * asked or (may_lower and needed <= _WORTH_LOWERING * asked):
        return needed
    return round(asked)


def _share(used: float | None, asked: float | None) -> float | None:
    return used / asked if used is not None and asked else None


def _seconds(uses: Sequence[Use], of: Literal["cpus", "gpus"]) -> float | None:
    means = [use.cpus if of == "cpus" else use.gpus for use in uses]
    return _total(m and m * (use.time_s or 0) for m, use in zip(means, uses, strict=True))


def _total(values: Iterable[float | None]) -> float | None:
    """Known only if all are."""
    listed = list(values)
    return sum(filter(None, listed)) if listed and None not in listed else None


def _most(values: Iterable[float | None]) -> float | None:
    """Known only if all are."""
    listed = list(values)
    return max(value or 0 for value in listed) if listed and None not in listed else None


def _whole(value: float | None) -> int | None:
    return None if value is None else round(value)

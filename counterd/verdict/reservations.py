"""The findings on what a scheduler gave a job and the job left unused."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from counterd.classifiers.findings.detect import SHORTEST_S
from counterd.classifiers.findings.found import Found
from counterd.classifiers.findings.kinds import unused_cpus, unused_gpu, unused_memory
from counterd.verdict.judgement import Judgement
from counterd.verdict.requests import Request, cpus_needed


def with_unused(judgement: Judgement) -> Judgement:
    """The scheduler's word replaces what the job's cgroup suggested. Use it after each change."""
    if (request := judgement.request) is None:
        return judgement
    asked = request.allocation
    told = {"unused-cpus": asked.cpus, "unused-memory": asked.memory, "unused-gpu": asked.gpus}
    kept = [each for each in judgement.findings if not told.get(each.id) or each.form == "idle"]
    found = [*kept, *unused_in(request, {each.id for each in kept}, judgement.thread_variable)]
    return replace(judgement, findings=tuple(sorted(found, key=lambda each: -each.share)))


def unused_in(
    request: Request, others: Collection[str] = (), thread_variable: str | None = None
) -> Iterator[Found]:
    """`others` are the ids of its other findings, which may explain the same."""
    if not request.is_whole or (request.used.time_s or 0) < SHORTEST_S:
        return
    cpus = _cpus(request, thread_variable)
    for name, found in (("cpus", cpus), ("memory", _memory(request)), ("gpu", _gpus(request))):
        is_explained = name == "cpus" and any(each in others for each in unused_cpus.UNLESS)
        if found and not is_explained and f"unused-{name}" not in others:
            yield found._replace(id=f"unused-{name}")


def _cpus(request: Request, thread_variable: str | None) -> Found | None:
    asked, used, wanted = request.allocation, request.used, request.next
    if not asked.cpus or used.cpus is None or request.outcome in ("out-of-memory", "running"):
        return None
    if wanted and wanted.nodes and asked.nodes:
        figures = {"needed": wanted.nodes, "reserved": asked.nodes}
        form = "no-node" if used.nodes == 0 else "nodes"
        return Found(form, 1 - wanted.nodes / asked.nodes, figures=figures)
    needed = cpus_needed(used.cpus if used.most_cpus is None else used.most_cpus)
    tasks = (wanted and wanted.tasks) or asked.tasks or asked.nodes or 1
    if wanted and wanted.cpus_per_task and (tasks == 1 or request.array_tasks):
        needed = wanted.cpus_per_task * tasks
    found = unused_cpus.idle(asked.cpus, needed, used.cpus, min(1.0, used.cpus), thread_variable)
    has_tasks = (asked.tasks or asked.nodes or 1) > 1
    return found._replace(form="tasks", gain_at_most=None) if found and has_tasks else found


def _memory(request: Request) -> Found | None:
    asked, enough = request.allocation, request.next and request.next.memory
    if not (asked.memory and enough) or enough >= (on_node := asked.memory / (asked.nodes or 1)):
        return None
    return unused_memory.spare(request.used.node_memory, on_node, enough)


def _gpus(request: Request) -> Found | None:
    gpus, used = request.allocation.gpus, request.used
    if not gpus or request.outcome == "running":
        return None
    if used.touched_gpus is not None:
        return unused_gpu.untouched(gpus - used.touched_gpus)
    return None if used.gpus is None else unused_gpu.mostly_idle(1 - used.gpus / gpus)

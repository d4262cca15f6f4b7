"""What a job asked for, what it used, and what to ask for next time, in sentences.

All but `job_line` go into mail, so they hold no name or path.
"""

import time
from collections.abc import Iterator

from counterd.base.words import duration, percent, plural, size
from counterd.store.allocation import Allocation
from counterd.verdict.requests import NextRequest, Request

_MIB, _GIB = 2**20, 2**30
_OPTIONS = {
    "slurm": {
        "nodes": "--nodes={}",
        "tasks": "--ntasks={}",
        "cpus_per_task": "--cpus-per-task={}",
        "gpus": "--gpus={}",
        "memory": "--mem={}",
        "time_s": "--time={}",
    },
    "pbs": {
        "cpus_per_task": "-l ncpus={}",
        "gpus": "-l ngpus={}",
        "memory": "-l mem={}B",
        "time_s": "-l walltime={}",
    },
    "lsf": {"cpus_per_task": "-n {}", "memory": "-M {}B", "time_s": "-W {}"},
}


def request_sections(request: Request) -> dict[str, tuple[str, ...]]:
    sections: dict[str, tuple[str, ...]] = {
        "Job": (job_line(request.allocation),),
        "Asked for": tuple(use_lines(request)),
        "Next time": tuple(next_lines(request)),
    }
    if request.source == "sacct":
        sections["Verdict"] = ("Accounting does not tell what limits a job; `counterd run` does.",)
    return sections


def job_line(allocation: Allocation) -> str:
    started_at, attempt = allocation.started_at, allocation.attempt or 1
    parts = [
        allocation.spoken_id,
        f"attempt {attempt}" if attempt > 1 or allocation.state == "REQUEUED" else None,
        allocation.state,
        started_at and time.strftime("started %Y-%m-%d %H:%M", time.localtime(started_at)),
        allocation.account and f"account {allocation.account}",
        allocation.partition and f"partition {allocation.partition}",
        allocation.cluster and f"cluster {allocation.cluster}",
    ]
    return ", ".join(str(part) for part in parts if part)


def use_lines(request: Request) -> Iterator[str]:
    asked, shares = request.allocation, request.efficiency
    amounts = [
        (asked.cpus and plural(asked.cpus, "CPU"), shares.cpus),
        (asked.memory and size(asked.memory), shares.memory),
        (asked.gpus and plural(asked.gpus, "GPU"), shares.gpus),
        ((asked.nodes or 1) > 1 and f"{asked.nodes} nodes", shares.nodes),
        (asked.time_limit_s and duration(asked.time_limit_s), shares.time),
    ]
    if said := [f"{a}" if s is None else f"{a}, {percent(s)} used" for a, s in amounts if a]:
        yield " | ".join(said)
    if count := request.unrecorded_nodes:
        yield f"{plural(count, 'node')} left no record here, and so counted as unused"


def next_lines(request: Request) -> Iterator[str]:
    if request.next is None:
        return
    asked, wanted = request.allocation, request.next
    scope = ""
    if request.array_tasks:
        scope = f", for the largest of the array's {request.array_tasks:,} tasks"
    elif asked.array:
        scope = ", going by this task of the array alone"
    elif request.source == "run":
        scope = ", if this command is all that the job does"
    if options := options_of(wanted, asked.scheduler):
        yield f"`{options}`{scope}"
    if wanted.gpus == 0:
        yield "no GPU: it touched none"
    if (wanted.cpus_per_task or 1) > 1 and not asked.tasks and asked.scheduler == "slurm":
        yield "that is for one task on each node; with more, divide the CPUs among them"


def memory_option(memory: float) -> str:
    return f"{-(-memory // _MIB):.0f}M" if memory % _GIB else f"{memory // _GIB:.0f}G"


def options_of(wanted: NextRequest, scheduler: str) -> str:
    amounts: dict[str, object] = wanted._asdict()
    if memory := wanted.memory:
        amounts["memory"] = memory_option(memory)
    if wanted.time_s:
        hours, minutes = divmod(-(-wanted.time_s // 60), 60)
        amounts["time_s"] = f"{hours}:{minutes:02}" + ("" if scheduler == "lsf" else ":00")
    spellings = _OPTIONS.get(scheduler, _OPTIONS["slurm"])
    return " ".join(text.format(amounts[name]) for name, text in spellings.items() if amounts[name])

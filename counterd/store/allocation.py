"""What a scheduler gave a job, and how it says that the job ended."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from counterd.store.facts import Amount, Count, Fact
from counterd.store.rows import Ending, Seconds, UnixTime

if TYPE_CHECKING:
    from counterd.store.reader import Job

_MIB = 2**20
_MOST_DIGITS = 10
_YEAR_S = 365 * 86400  # Slurm puts the end of a job without a limit that far ahead
_INDEXED_ID = re.compile(r"(\d+)\[(\d{1,10})\].*")  # an array's task, in PBS and LSF
_ENDINGS: dict[str, Ending] = {
    "TIMEOUT": "timeout",
    "DEADLINE": "timeout",
    "OUT_OF_MEMORY": "out-of-memory",
    "CANCELLED": "cancelled",
    "PREEMPTED": "cancelled",
    "REQUEUED": "cancelled",
    "NODE_FAIL": "node-failure",
    "BOOT_FAIL": "node-failure",
}
FINAL_STATES = ("COMPLETED", "FAILED", *_ENDINGS)


class Allocation(NamedTuple):
    """Amounts are those of the whole job, on all its nodes. None means not known."""

    scheduler: str
    job: str  # an array's task has an id of its own
    cluster: str | None = None
    name: str | None = None
    account: str | None = None
    partition: str | None = None
    state: str | None = None  # in Slurm's words, such as COMPLETED or TIMEOUT
    array: str | None = None
    task: Count | None = None
    attempt: Count | None = None  # from 1
    started_at: UnixTime | None = None
    elapsed_s: Seconds | None = None
    nodes: Count | None = None
    tasks: Count | None = None
    cpus: Count | None = None
    cpus_per_node: Count | None = None  # the most on any
    memory: Count | None = None  # bytes
    gpus: Count | None = None
    time_limit_s: Seconds | None = None

    @property
    def spoken_id(self) -> str:
        """As users know it: `5_1` for a task of a Slurm array."""
        is_task = self.scheduler == "slurm" and self.array and self.task is not None
        return f"{self.array}_{self.task}" if is_task else self.job

    @property
    def ending(self) -> Ending | None:
        """None where the exit code tells."""
        return _ENDINGS.get(self.state or "")

    def true_exit_code(self, reported: int | None) -> int | None:
        """Slurm reports 0 for a job that it ended itself, and a signal that does not exist."""
        if self.ending or self.state == "RUNNING":
            return None
        return reported or None if self.state == "FAILED" else reported

    def completed_by(self, other: Self) -> Self:
        """With the other's values where this one has none."""
        pairs = zip(self, other, strict=True)
        values: list[Any] = [theirs if own is None else own for own, theirs in pairs]
        return type(self)(*values)

    def share_of_node(self, allowed_cpus: float | None) -> float | None:
        """Unless the site confines jobs to their cores, a job is allowed on more than it got."""
        on_others = (self.nodes or 1) - 1
        most = self.cpus_per_node or (self.cpus and max(1, self.cpus - on_others))
        return min(filter(None, (most, allowed_cpus)), default=None)


class Accounted(NamedTuple):
    """What the scheduler's accounting says that the job used."""

    cpu_seconds: Amount | None = None
    memory: Count | None = None  # of its largest step
    node_memory: Count | None = None  # on its fullest node
    gpus: Amount | None = None  # busy, on average
    nodes: Count | None = None  # the most that its steps can have touched


ALLOCATION = Fact[Allocation]("allocation")
ACCOUNTED = Fact[Accounted]("accounted")
GPUS_WATCHED = Fact[bool]("gpus_watched")  # so a GPU that the file does not name was not touched


def allocation_of(job: "Job") -> Allocation | None:
    """A record that the daemon has not finished has only what the hooks told."""
    if allocation := job.fact(ALLOCATION):
        return allocation
    if job.info.origin != "daemon":
        return None
    from counterd.store.identity import IDENTITY  # a job need not wait for `dataclasses`

    identity = job.fact(IDENTITY)
    if identity is None or identity.scheduler is None:
        return None
    return from_details(identity.scheduler, identity.job, identity.details)


def from_details(scheduler: str, job: str, details: Mapping[str, str]) -> Allocation:
    """`details` are those of `base/schedulers.py`, and whatever else a hook has told."""

    def number(key: str) -> int | None:
        text = details.get(key, "")
        return int(text) if text.isdecimal() and len(text) <= _MOST_DIGITS else None

    counts = re.findall(r"(\d{1,6})(?:\(x(\d{1,6})\))?", details.get("cpus_per_node", ""))
    nodes, start, restarts = number("nodes"), number("start"), number("restart")
    # Slurm has counted a requeue before it runs the epilog.
    restarts_at_end = number("restart_at_end")
    is_requeued = restarts is not None and (restarts_at_end or 0) > restarts
    restarts = restarts_at_end if restarts is None else restarts
    cpus = number("cpus") or sum(int(cpus) * int(times or 1) for cpus, times in counts) or None
    mebibytes = number("mib") or _times(number("mib_per_node"), nodes)
    gpus_here = number("gpus_per_node") or len(re.findall(r"[^,]+", details.get("gpus_here", "")))
    limit_s = number("time_limit_s") or (start and (number("deadline") or 0) - start)
    indexed = _INDEXED_ID.fullmatch(job)
    return Allocation(
        scheduler,
        job,
        cluster=details.get("cluster"),
        name=details.get("name"),
        account=details.get("account"),
        partition=details.get("partition"),
        state="REQUEUED" if is_requeued else details.get("state"),
        array=indexed[1] if indexed else details.get("array"),
        task=int(indexed[2]) if indexed else number("task"),
        attempt=None if restarts is None else restarts + 1,
        started_at=start,
        nodes=nodes,
        tasks=number("tasks"),
        cpus=cpus,
        cpus_per_node=max((int(cpus) for cpus, _ in counts), default=None),
        memory=_times(mebibytes or _times(number("mib_per_cpu"), cpus), _MIB),
        gpus=number("gpus") or _times(gpus_here, nodes or 1),
        time_limit_s=limit_s if limit_s and 0 < limit_s < _YEAR_S else None,
    )


def _times(amount: int | None, factor: int | None) -> int | None:
    return min(amount * factor, 2**62) if amount and factor else None

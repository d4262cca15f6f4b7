"""Completing a record with what the scheduler says of its job."""

from typing import NamedTuple

from counterd.base.errors import CounterdError
from counterd.service.squeue import Answer, ask_slurm
from counterd.store.allocation import ALLOCATION, GPUS_WATCHED, Allocation, from_details
from counterd.store.identity import IDENTITY, JobIdentity, user_name
from counterd.store.reader import Job
from counterd.store.rows import TickEnd, Usage, ending_of
from counterd.store.service import PART, Part
from counterd.store.writer import JobWriter

_MOST_NODES_THAT_ASK = 8  # of a wider job only the first does, to spare the controller
_CLOCKS_DIFFER_S = 5
_MISSED = "all of the job on this node: the daemon saw none of its processes"


class Known(NamedTuple):
    allocation: Allocation
    exit_code: int | None = None
    awaits_state: bool = False  # asking again will tell how it ended
    uid: int | None = None


class Scheduler:
    """One worker's questions. After a failure it asks no more, so that no verdict waits long."""

    def __init__(self, *, may_ask: bool) -> None:
        self._may_ask = may_ask
        self.has_asked = False
        self.problem: str | None = None

    def about(self, job: Job, identity: JobIdentity, *, asks: bool = True) -> Known | None:
        """None for a job of no scheduler."""
        if identity.scheduler is None:
            return None
        told = from_details(identity.scheduler, identity.job, identity.details)
        if earlier := job.fact(ALLOCATION):
            told = told.completed_by(earlier)
        answer = self._ask(identity, told) if asks else None
        if answer is None:
            return Known(told)
        latest = answer.allocation
        if told.state == "REQUEUED" or _is_of_later_attempt(answer, job, identity):
            has_counted = "restart" in identity.details or earlier
            attempt = told.attempt if has_counted else max(1, (latest.attempt or 1) - 1)
            latest = latest._replace(started_at=None, elapsed_s=None)
            requeued = told._replace(state="REQUEUED", attempt=attempt)
            return Known(requeued.completed_by(latest), uid=answer.uid)
        awaits_state = job.info.finished and latest.state is None and latest.elapsed_s is not None
        return Known(latest.completed_by(told), answer.exit_code, awaits_state, answer.uid)

    def _ask(self, identity: JobIdentity, told: Allocation) -> Answer | None:
        is_ours_to_ask = (
            (told.nodes or 1) <= _MOST_NODES_THAT_ASK
            or "is_first_node" in identity.details
            or identity.uid is None
        )
        is_slurms = identity.scheduler == "slurm" and identity.job.isdecimal()
        if self.problem or not (self._may_ask and is_slurms and is_ours_to_ask):
            return None
        self.has_asked = True
        try:
            return ask_slurm(identity.job)
        except (CounterdError, OSError) as error:
            self.problem = f"{error}; records lack what jobs asked for. See `counterd doctor`"
            return None


def is_worth_keeping(job: Job, identity: JobIdentity, known: Known | None) -> bool:
    """A node counts as untouched only if the daemon watched it from the job's start."""
    if identity.unseen != "untouched":
        return True
    start = known and known.allocation.started_at
    return bool(start and start >= (job.info.started_at or 0))


def complete(writer: JobWriter, identity: JobIdentity, known: Known, ended_at: float) -> None:
    allocation, info = known.allocation, writer.info
    if identity.uid is None and known.uid is not None:  # no hook was heard, no process seen
        identity.uid = known.uid
        writer.set_fact(IDENTITY, identity)
        writer.update(user=user_name(known.uid))
    writer.set_fact(ALLOCATION, allocation)
    writer.set_fact(
        PART, Part(f"{identity.scheduler} {identity.job}", "node", size=allocation.nodes)
    )
    writer.update(name=allocation.name or info.name)
    if info.finished:
        code = allocation.true_exit_code(
            info.exit_code if known.exit_code is None else known.exit_code
        )
        is_killed = info.ended == "out-of-memory"  # we see that even where Slurm does not
        writer.update(
            exit_code=code,
            ended=allocation.ending or (info.ended if is_killed else ending_of(code)),
        )
    if identity.unseen:
        writer.update(cpus=allocation.share_of_node(None))
    if identity.unseen == "missed":
        writer.note("daemon", "failed", _MISSED)
    elif identity.unseen and allocation.started_at:
        elapsed_s = allocation.elapsed_s or max(1.0, ended_at - allocation.started_at)
        writer.update(started_at=allocation.started_at, elapsed_s=elapsed_s, peak_memory=0)
        writer.append("ticks", [TickEnd(0, round(elapsed_s * 1e6))])
        writer.append("usage", [Usage(0, 0, 0, 0, 0, 0, 0, 0, memory_kb=0, threads=0)])
        writer.set_fact(GPUS_WATCHED, True)
        writer.note("daemon", "remark", "the job started nothing on this node")


def _is_of_later_attempt(answer: Answer, job: Job, identity: JobIdentity) -> bool:
    start, info = answer.allocation.started_at, job.info
    if answer.is_waiting or not (start and info.finished and not identity.unseen):
        return answer.is_waiting
    if "restart" in identity.details and identity.details["restart"].isdecimal():
        return (answer.allocation.attempt or 1) > int(identity.details["restart"]) + 1
    is_restarted = (answer.allocation.attempt or 1) > 1
    return (
        is_restarted and start > (info.started_at or 0) + (info.elapsed_s or 0) + _CLOCKS_DIFFER_S
    )

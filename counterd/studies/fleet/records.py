"""A job in a few plain values: all that the fleet view needs once its file is closed."""

import marshal
import re
from collections.abc import Iterable, Sequence
from sys import intern
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from counterd.inputs.sacct.table import AccountedJob
from counterd.report.judging import saved_verdict
from counterd.report.verdict import Verdict
from counterd.report.wording.findings import Finding, finding_in_words
from counterd.store.allocation import FINAL_STATES, Allocation
from counterd.store.facts import USE_STEPS
from counterd.store.queries.overlaps import neighbours_on_other_cpus
from counterd.store.reader import Job
from counterd.store.service import PART
from counterd.verdict.ranks import part_of_attempt
from counterd.verdict.requests import (
    Efficiency,
    NextRequest,
    Request,
    Use,
    accounted_use,
    outcome_of,
    weighed,
)
from counterd.verdict.reservations import unused_in
from counterd.verdict.use import saved_use

GIB = 2**30
UNNAMED = "(unnamed)"

_RECORDERS = ("run", "attach", "daemon")
_SERIAL_NUMBER = re.compile(r"(?<=\w)(?:[-_. #]+\d+)+$")
# What schedulers call a job that was given no name.
_SAYS_NOTHING = re.compile(r"job(_\w+)?|\d[\w.\[\]]*|sbatch|wrap|interactive|STDIN|(ba|z)?sh")
_LAUNCHERS = re.compile(r"slurm.*|srun|mpi(run|exec).*|hydra.*|orted|(ba|da|z|t?c)?sh|sed|pbs_.*")
_LONGEST_NAME = 200
_LARGEST_FLOAT16 = 65_504
_OF_VERDICT = (
    *("cpus_used", "cpus_allotted", "findings", "request"),
    *("hotspots", "processes"),  # which name an application
)


class JobRecord(NamedTuple):
    """One job, or one of its nodes or ranks. An archive's are all in memory, so they are packed."""

    path: str
    uuid: str
    whole: str  # equal in the ranks or nodes of one job
    name: str
    application: str
    user: str | None
    host: str | None  # None for another tool's file
    start: float
    end: float
    is_dated: bool  # False if its time is only that of its file
    finished: bool
    label: str
    cores: float | None  # held for this record alone
    cpus_used: float | None
    held_s: float  # from its start; a scheduler may hold a job's CPUs longer than it runs
    origin: str
    is_judged: bool = False  # whether neighbours could be judged
    cause: str | None = None
    slowdown: float = 1.0
    lost_s: float = 0.0
    lost_core_s: float = 0.0
    episodes: Sequence[Sequence[float]] = ()  # when it was slowed through `cause`, from its start
    apart: Sequence[str] = ()  # the uuids of neighbours that cannot have taken its CPUs
    use: bytes = b""
    job: str | None = None  # as the scheduler's users know it
    own_id: str | None = None  # an array's task has two
    cluster: str | None = None
    attempt: int | None = None
    account: str | None = None
    partition: str | None = None
    state: str | None = None
    lacks_parts: bool = False  # it is one node of several
    gib: float | None = None  # of memory, held for this record alone
    gib_used: float | None = None
    gpus: float | None = None
    gpus_used: float | None = None
    savings: Sequence[tuple[str, float]] = ()  # each finding, and the most time that it can save
    packed_findings: bytes = b""
    packed_request: bytes = b""

    @property
    def findings(self) -> list[Finding]:
        return [*map(Finding._make, marshal.loads(self.packed_findings))] if self.savings else []

    @property
    def request(self) -> Request | None:
        if not self.packed_request:
            return None
        allocation, used, *middle, efficiency, wanted, tasks = marshal.loads(self.packed_request)
        parts = Efficiency(*efficiency), wanted and NextRequest(*wanted), tasks
        return Request._make([Allocation(*allocation), Use(*used), *middle, *parts])

    @property
    def attempt_told(self) -> Allocation:
        """Only what tells it from other jobs with its id."""
        start = self.start if self.is_dated else None
        return Allocation(
            "", "", self.cluster, attempt=self.attempt, started_at=start, elapsed_s=self.held_s
        )

    def with_findings(self, findings: Sequence[Finding]) -> "JobRecord":
        savings = tuple(
            (intern(f.id), round(min(f.share, 1 - 1 / (f.gain_at_most or float("inf"))), 3))
            for f in findings
        )
        return self._replace(savings=savings, packed_findings=_packed(findings))

    def with_request(self, request: Request) -> "JobRecord":
        """A request that is whole, and that a scheduler told, also gives the amounts."""
        asked, used = request.allocation, request.used
        record = self._replace(
            job=asked.spoken_id,
            own_id=asked.job,
            cluster=asked.cluster,
            attempt=asked.attempt,
            account=asked.account,
            partition=asked.partition,
            state=asked.state,
            packed_request=_packed(request),
        )
        if request.source == "run":  # its job may run other commands beside it
            return record
        share = 1 if request.is_whole else 1 / (asked.nodes or 1)
        return record._replace(
            lacks_parts=not request.is_whole,
            held_s=used.time_s or self.held_s,
            cores=(request.is_whole and asked.cpus) or self.cores,
            cpus_used=used.cpus,
            gib=share * asked.memory / GIB if asked.memory else self.gib,
            gib_used=None if used.memory is None else used.memory / GIB,
            gpus=asked.gpus and share * asked.gpus,
            gpus_used=used.gpus,
        )

    def judged_by(self, request: Request) -> "JobRecord":
        """With a request that knows more than the one from which its findings came."""
        kept = [each for each in self.findings if not each.id.startswith("unused-") or each.file]
        unused = map(finding_in_words, unused_in(request, {each.id for each in kept}))
        return self.with_request(request).with_findings([*kept, *unused])


def distinct(records: Iterable[JobRecord]) -> list[JobRecord]:
    """Each job once. Of its copies, the one that saw most of it."""
    best: dict[str, JobRecord] = {}
    for record in records:
        twin = best.setdefault(record.uuid, record)
        if twin is not record and (record.finished, record.end) > (twin.finished, twin.end):
            best[record.uuid] = record
    return list(best.values())


def record_of(job: Job) -> JobRecord:
    verdict = saved_verdict(job, only=_OF_VERDICT)
    info, part, slowed = job.info, job.fact(PART), verdict.interference
    elapsed_s, used = info.elapsed_s or 0, verdict.cpus_used
    start = info.started_at if info.started_at else job.path.stat().st_mtime - elapsed_s
    cause = slowed["cause"] if slowed["detected"] else None
    episodes = [each for each in slowed.get("when", ()) if each["cause"] == cause]
    # Ranks are often allowed on the same CPUs, and another tool's file tells no allotment.
    is_recorded = info.origin in _RECORDERS
    holds_cores = is_recorded and not (part and part.kind == "rank")
    cores = (holds_cores and verdict.cpus_allotted) or None
    lost_s = (slowed["lost_s"] or 0.0) if cause else 0.0
    if part and verdict.request:
        part = part_of_attempt(part, verdict.request.allocation)
    limit = info.memory_limit if info.origin == "daemon" else None
    record = JobRecord(
        str(job.path),
        info.uuid,
        f"{part.of} {info.user}" if part else info.uuid,
        info.name[:_LONGEST_NAME].strip(),
        _application(job, verdict)[:_LONGEST_NAME],
        info.user,
        info.host if is_recorded and info.started_at else None,
        start,
        start + elapsed_s,
        bool(info.started_at),
        info.finished,
        verdict.label,
        cores,
        used,
        elapsed_s,
        info.origin,
        slowed["detected"] is not None,
        cause,
        (slowed["slowdown"] or 1.0) if cause else 1.0,
        lost_s,
        lost_s * (cores or used or 0.0),
        tuple((each["start_s"], each["end_s"]) for each in episodes),
        tuple(neighbours_on_other_cpus(job)) if cause == "cpu" else (),
        _packed_use(job) if is_recorded else b"",
        gib=limit and limit / GIB,
        gib_used=info.peak_memory and info.peak_memory / GIB,
    ).with_findings(verdict.findings)
    return record.with_request(verdict.request) if verdict.request else record


def record_of_accounted(job: AccountedJob, path: str, written_at: float) -> JobRecord:
    told, code = job.allocation, job.allocation.true_exit_code(job.exit_code)
    is_over, elapsed_s = told.state in (None, *FINAL_STATES), told.elapsed_s or 0.0
    start, name = told.started_at or written_at - elapsed_s, (told.name or "")[:_LONGEST_NAME]
    identity = f"{told.cluster} {told.job} {start}"
    record = JobRecord(
        *(path, identity, identity, name, application_named(name), job.user, None),
        *(start, start + elapsed_s, bool(told.started_at), is_over, "unknown"),
        *(None, None, elapsed_s, "sacct"),
    )
    outcome = outcome_of(told.state, told.ending, code, is_over)
    return record.judged_by(weighed(Request(told, accounted_use(told, job.used), outcome, "sacct")))


def application_named(name: str) -> str:
    """Of a scheduler's job."""
    name = _SERIAL_NUMBER.sub("", name[:_LONGEST_NAME])
    return UNNAMED if not name or _SAYS_NOTHING.fullmatch(name) else name


def _packed(values: Iterable[object]) -> bytes:
    """marshal takes only Python's own types, and so no named tuple."""
    return marshal.dumps([tuple(each) if isinstance(each, tuple) else each for each in values])


def _packed_use(job: Job) -> bytes:
    """Without its final zeros, as most jobs leave storage alone."""
    rates = np.array(saved_use(job), float).clip(0, _LARGEST_FLOAT16)
    return rates.astype("<f2").tobytes().rstrip(b"\0")


def unpack_use(records: Sequence[JobRecord]) -> NDArray[np.float16]:
    """For each record, its CPUs and then its storage, in each step."""
    packed = b"".join(record.use.ljust(4 * USE_STEPS, b"\0") for record in records)
    return np.frombuffer(packed, "<f2").reshape(-1, 2, USE_STEPS)


def _application(job: Job, verdict: Verdict) -> str:
    """Its name without a serial number or, where that says nothing, the program that it ran."""
    if job.info.origin not in ("daemon", "sacct"):
        return _SERIAL_NUMBER.sub("", job.info.name[:_LONGEST_NAME])
    if (name := application_named(job.info.name)) != UNNAMED:
        return name
    files = [spot.library for spot in verdict.hotspots]
    programs = [file for file in files if ".so" not in file and not file.startswith("[")]
    programs += [process.name for process in verdict.processes]
    return next((each for each in programs if not _LAUNCHERS.fullmatch(each)), UNNAMED)

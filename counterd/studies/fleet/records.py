"""A job in a few plain values: all that the fleet view needs once its file is closed."""

import base64
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from counterd.report.judging import saved_verdict
from counterd.report.verdict import Verdict
from counterd.store.facts import USE_STEPS
from counterd.store.queries.overlaps import neighbours_on_other_cpus
from counterd.store.reader import Job
from counterd.store.service import PART
from counterd.verdict.use import saved_use

_RECORDERS = ("run", "attach", "daemon")
_SERIAL_NUMBER = re.compile(r"(?<=\w)(?:[-_. #]+\d+)+$")
# What schedulers call a job that was given no name.
_SAYS_NOTHING = re.compile(r"job(_\w+)?|\d[\w.\[\]]*|sbatch|wrap|interactive|STDIN|(ba|z)?sh")
_LONGEST_NAME = 200
_LARGEST_FLOAT16 = 65_504


class JobRecord(NamedTuple):
    """One job on one node, or one rank. The fleet's index holds these as JSON."""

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
    is_judged: bool  # whether neighbours could be judged
    cause: str | None
    slowdown: float
    lost_s: float
    episodes: Sequence[Sequence[float]]  # when it was slowed through `cause`, from its start
    apart: Sequence[str]  # the uuids of neighbours that cannot have taken its CPUs
    use: str  # packed, since an archive's are all in memory


def distinct(records: Iterable[JobRecord]) -> list[JobRecord]:
    """Each job once. Of its copies, the one that saw most of it."""
    best: dict[str, JobRecord] = {}
    for record in records:
        twin = best.setdefault(record.uuid, record)
        if twin is not record and (record.finished, record.end) > (twin.finished, twin.end):
            best[record.uuid] = record
    return list(best.values())


def record_of(job: Job) -> JobRecord:
    verdict = saved_verdict(job)
    info, part, slowed = job.info, job.fact(PART), verdict.interference
    elapsed_s, used = info.elapsed_s or 0, verdict.cpus_used
    start = info.started_at if info.started_at else job.path.stat().st_mtime - elapsed_s
    cause = slowed["cause"] if slowed["detected"] else None
    episodes = [each for each in slowed.get("when", ()) if each["cause"] == cause]
    # Ranks are often allowed on the same CPUs, and another tool's file tells no allotment.
    is_recorded = info.origin in _RECORDERS
    holds_cores = is_recorded and info.cpus and not (part and part.kind == "rank")
    return JobRecord(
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
        info.cpus if holds_cores else None,
        used,
        slowed["detected"] is not None,
        cause,
        (slowed["slowdown"] or 1.0) if cause else 1.0,
        (slowed["lost_s"] or 0.0) if cause else 0.0,
        [(each["start_s"], each["end_s"]) for each in episodes],
        neighbours_on_other_cpus(job) if cause == "cpu" else [],
        _packed_use(job) if is_recorded else "",
    )


def _packed_use(job: Job) -> str:
    use = saved_use(job)
    rates = np.array([use.cpus, use.storage_mb_s], float).reshape(2, USE_STEPS)
    return base64.b64encode(rates.clip(0, _LARGEST_FLOAT16).astype("<f2").tobytes()).decode()


def unpack_use(records: Sequence[JobRecord]) -> NDArray[np.float16]:
    """For each record, its CPUs and then its storage, in each step."""
    packed = b"".join(base64.b64decode(record.use) for record in records)
    return np.frombuffer(packed, "<f2").reshape(-1, 2, USE_STEPS)


def _application(job: Job, verdict: Verdict) -> str:
    """Its name without a serial number or, where that says nothing, the program that it ran."""
    name = _SERIAL_NUMBER.sub("", job.info.name[:_LONGEST_NAME])
    if job.info.origin != "daemon" or not _SAYS_NOTHING.fullmatch(name):
        return name
    files = [spot.library for spot in verdict.hotspots]
    programs = [file for file in files if ".so" not in file and not file.startswith("[")]
    return programs[0] if programs else "(unnamed)"

"""A job in a few plain values: enough to count it and to blame it, with its file closed."""

import base64
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from counterd.report.judging import stored_verdict
from counterd.store.reader import Job, damaged
from counterd.verdict.use import STEPS, use_over_time

_RECORDERS = ("run", "attach", "daemon")
_SERIAL_NUMBER = re.compile(r"(?<=\w)(?:[-_. #]+\d+)+$")
# What schedulers call a job that was given no name.
_SAYS_NOTHING = re.compile(r"job(_\w+)?|\d[\w.\[\]]*|sbatch|wrap|interactive|STDIN|(ba|z)?sh")
_LONGEST_NAME, _YEAR_3000 = 200, 32_503_680_000
_LARGEST_HALF = 65_504
_APART = "SELECT neighbour FROM overlaps WHERE job = ?1 GROUP BY 1 HAVING max(shared_cpus) = 0"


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


def record_of(job: Job) -> JobRecord:
    try:
        return _record(job, stored_verdict(job))
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise damaged(job.path, error) from error


def distinct(records: Iterable[JobRecord]) -> list[JobRecord]:
    """Each job once. Of its copies, the one that saw most of it."""
    best: dict[str, JobRecord] = {}
    for record in records:
        twin = best.setdefault(record.uuid, record)
        if twin is not record and (record.finished, record.end) > (twin.finished, twin.end):
            best[record.uuid] = record
    return list(best.values())


def _record(job: Job, verdict: Mapping[str, Any]) -> JobRecord:
    info, part, slowed = job.info, job.facts.get("part"), verdict["interference"]
    elapsed_s, used = _amount(info.elapsed_s or 0), verdict["cpus_used"]
    start = _amount(info.started_at) if info.started_at else job.path.stat().st_mtime - elapsed_s
    cause = str(slowed["cause"]) if slowed["detected"] else None
    episodes = [each for each in slowed.get("when", ()) if each["cause"] == cause]
    # Ranks are often allowed on the same CPUs, and another tool's file tells no allotment.
    is_recorded = info.origin in _RECORDERS
    holds_cores = is_recorded and info.cpus and not (part and part["kind"] == "rank")
    return JobRecord(
        str(job.path),
        str(info.uuid),
        f"{part['of']} {info.user}" if part else str(info.uuid),
        info.name[:_LONGEST_NAME].strip(),
        _application(job, verdict)[:_LONGEST_NAME],
        None if info.user is None else str(info.user),
        str(info.host) if is_recorded and info.started_at else None,
        start,
        start + elapsed_s,
        bool(info.started_at),
        info.finished,
        str(verdict["label"]),
        _amount(info.cpus) if holds_cores else None,
        None if used is None else _amount(used),
        slowed["detected"] is not None,
        cause,
        _amount(slowed["slowdown"]) if cause else 1.0,
        _amount(slowed["lost_s"]) if cause else 0.0,
        [(_amount(each["start_s"]), _amount(each["end_s"])) for each in episodes],
        [str(uuid) for (uuid,) in job.query(_APART)] if cause == "cpu" else [],
        _packed_use(job) if is_recorded else "",
    )


def _packed_use(job: Job) -> str:
    use = job.facts.get("use") or use_over_time(job)
    rates = np.array([use["cpus"], use["storage_mb_s"]], float).reshape(2, STEPS)
    return base64.b64encode(rates.clip(0, _LARGEST_HALF).astype("<f2").tobytes()).decode()


def unpack_use(records: Sequence[JobRecord]) -> NDArray[np.float16]:
    """For each record, its CPUs and then its storage, in each step."""
    packed = b"".join(base64.b64decode(record.use) for record in records)
    return np.frombuffer(packed, "<f2").reshape(-1, 2, STEPS)


def _application(job: Job, verdict: Mapping[str, Any]) -> str:
    """Its name without a serial number or, where that says nothing, the program that it ran."""
    name = _SERIAL_NUMBER.sub("", job.info.name[:_LONGEST_NAME])
    if job.info.origin != "daemon" or not _SAYS_NOTHING.fullmatch(name):
        return name
    files = [str(spot["library"]) for spot in verdict["hotspots"]]
    programs = [file for file in files if ".so" not in file and not file.startswith("[")]
    return programs[0] if programs else "(unnamed)"


def _amount(value: Any) -> float:
    """SQLite enforces no types, and one wild number would spoil every total."""
    if not (math.isfinite(value) and 0 <= value < _YEAR_3000):
        raise ValueError(f"it holds the impossible number {value:g}")
    return float(value)

"""`sacct --json`, as the cells that its text would have. A job is read at a time."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from counterd.collectors.formats.result import FormatError
from counterd.inputs.sacct.layouts import STEP_NAMES, Cells

_JOBS_BEGIN = re.compile(r'"jobs"\s*:\s*\[')
_BETWEEN = re.compile(r"[\s,]*")
_LONGEST_JOB = 1 << 28
_JOBS_AT_ONCE = 1000
_COLUMNS = (
    *("jobid", "jobidraw", "jobname", "cluster", "user", "account", "partition", "state"),
    *("exitcode", "restarts", "start", "elapsedraw", "timelimitraw", "alloctres", "reqtres"),
    *("totalcpu", "ntasks", "nnodes", "maxrss", "tresusageintot"),
)


def is_document(text: str) -> bool:
    has_jobs = text.lstrip().startswith("{") and _JOBS_BEGIN.search(text)
    return bool(has_jobs and ('"derived_exit_code"' in text or '"Slurm' in text or "sacct" in text))


def read_cells(pieces: Iterable[str]) -> Iterator[Cells]:
    jobs = _jobs(iter(pieces))
    while rows := [row for job in islice(jobs, _JOBS_AT_ONCE) for row in _rows(job)]:
        yield {name: [row.get(name, "") for row in rows] for name in _COLUMNS}


def _jobs(pieces: Iterator[str]) -> Iterator[Any]:
    text, decoder = next(pieces, ""), json.JSONDecoder()
    at = found.end() if (found := _JOBS_BEGIN.search(text)) else len(text)
    while True:
        at = between.end() if (between := _BETWEEN.match(text, at)) else at
        if text[at : at + 1] == "]":
            return
        try:
            job, at = decoder.raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            # As much again, so that a job with many steps is not parsed many times.
            text, at = text[at:], 0
            more = [next(pieces, "")]
            while more[-1] and sum(map(len, more)) < len(text):
                more.append(next(pieces, ""))
            if not more[0] or len(text) > _LONGEST_JOB:
                raise FormatError("its JSON is cut short or damaged; save it again") from error
            text += "".join(more)
        else:
            yield job


def _rows(job: Any) -> Iterator[dict[str, str]]:
    raw_id, array = _text(job, "job_id"), _text(job, "array", "job_id")
    task = _text(job, "array", "task_id") or _text(job, "array", "task")
    name = f"{array}_{task}" if array.strip("0") and task else raw_id
    steps = _list(job, "steps")
    is_requeued = "REQUEUED" in _list(job, "state", "current")  # a flag, which follows PENDING
    # Before Slurm 23.02 a job's own total is zero.
    cpu_s = sum(map(_cpu_seconds, steps)) or _cpu_seconds(job)
    signal = _text(job, "exit_code", "signal", "id") or _text(
        job, "exit_code", "signal", "signal_id"
    )
    yield {
        "jobid": name,
        "jobidraw": raw_id,
        "jobname": _text(job, "name"),
        "cluster": _text(job, "cluster"),
        "user": _text(job, "user") or _text(job, "association", "user"),
        "account": _text(job, "account"),
        "partition": _text(job, "partition"),
        "state": "REQUEUED" if is_requeued else _text(job, "state", "current"),
        "exitcode": f"{_text(job, 'exit_code', 'return_code') or 0}:{signal or 0}",
        "restarts": _text(job, "restart_cnt"),
        "start": _text(job, "time", "start"),
        "elapsedraw": _text(job, "time", "elapsed"),
        "timelimitraw": _text(job, "time", "limit"),
        "alloctres": _resources(_list(job, "tres", "allocated")),
        "reqtres": _resources(_list(job, "tres", "requested")),
        "totalcpu": f"0:{cpu_s}",
    }
    for step in steps:
        title = _text(step, "step", "name")
        largest = _resources(_list(step, "tres", "requested", "max"))
        yield {
            "jobid": f"{name}.{title if title in STEP_NAMES else 0}",
            "ntasks": _text(step, "tasks", "count"),
            "nnodes": _text(step, "nodes", "count"),
            "maxrss": f",{largest}".partition(",mem=")[2].partition(",")[0],
            "tresusageintot": _resources(_list(step, "tres", "requested", "total")),
        }


def _cpu_seconds(entry: Any) -> float:
    parts = [
        (_find(entry, "time", mode, unit), scale)
        for mode in ("user", "system")
        for unit, scale in (("seconds", 1.0), ("microseconds", 1e-6))
    ]
    return sum(amount * scale for amount, scale in parts if isinstance(amount, int))


def _resources(entries: list[Any]) -> str:
    names = ("/".join(filter(None, (_text(e, "type"), _text(e, "name")))) for e in entries)
    return ",".join(f"{n}={_text(e, 'count')}" for n, e in zip(names, entries, strict=True))


def _find(entry: Any, *keys: str) -> Any:
    for key in keys:
        entry = entry.get(key) if isinstance(entry, dict) else None
    return entry


def _list(entry: Any, *keys: str) -> list[Any]:
    found = _find(entry, *keys)
    return found if isinstance(found, list) else []


def _text(entry: Any, *keys: str) -> str:
    """From Slurm 23.02 on, a number is `{set, infinite, number}` and a state is a list."""
    found = _find(entry, *keys)
    if isinstance(found, dict):
        found = found.get("number") if found.get("set") and not found.get("infinite") else None
    if isinstance(found, list):
        found = found[0] if found else None
    return "" if found is None else str(found)

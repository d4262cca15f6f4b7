"""The worker: a short-lived process of low priority that turns records into files and verdicts.

It reads one `Order` from stdin and writes a line of JSON for each thing that it has done. All that
is slow or can hang happens here: analysis, the shared file system, and walking the archive.
"""

import json
import os
import shutil
import signal
import sys
from pathlib import Path
from typing import Any

from counterd.base.errors import CounterdError, internal_error
from counterd.jobs import finish
from counterd.recording.environment import usable_cache
from counterd.report.judging import saved_verdict
from counterd.report.one_line import one_line
from counterd.report.verdict import Verdict
from counterd.service import archive
from counterd.service.batches import Order
from counterd.store.files import JobFile
from counterd.store.identity import IDENTITY
from counterd.store.reader import Job, read_jobs

_LONGEST_DELIVERY_S = 30


def work(order: Order) -> None:
    state = archive.State(Path(order.state_dir))
    shutil.rmtree(state.drafts, ignore_errors=True)
    if order.tidy:  # first, as it may free the room that the rest needs
        _tell(room=archive.expire(state, order.retention_days, order.retention_megabytes))
    jobs = {job.info.uuid: job for job in read_jobs(state.live)} if order.jobs else {}
    for uuid, task in order.jobs.items():
        try:
            result = _do(task, jobs[uuid], state, order) if uuid in jobs else {}
        except (CounterdError, OSError) as error:
            result = {"error": f"cannot write a job's file: {error}"}
        except Exception as error:  # one odd record must not hold up the others
            result = {"error": f"cannot read record {uuid}: {_cause(error)}"}
        _tell(uuid=uuid, task=task, **result)
    jobs.clear()  # an open reader keeps the daemon's log from being reused
    if order.publish_dir:
        signal.alarm(_LONGEST_DELIVERY_S)  # a hung server must not hold up the next verdicts
        try:
            archive.deliver(state, Path(order.publish_dir))
        except OSError as error:
            _tell(delivery=f"cannot publish to {order.publish_dir}: {error.strerror}")
        else:
            _tell(delivery=None)
        signal.alarm(0)
    if order.probe_cache:
        usable_cache()


def _do(task: str, job: Job, state: archive.State, order: Order) -> dict[str, Any]:
    if task == "label":
        return _summary(saved_verdict(job), None)
    identity = job.fact(IDENTITY)
    state.drafts.mkdir(exist_ok=True)
    place = archive.job_path(identity.uid or 0, identity.job, job.info) if identity else None
    draft = state.drafts / (place.name if place else job.info.uuid)
    result: dict[str, Any] = {}
    with JobFile.create(draft) as file:
        writer = file.merge(job)
        if identity:
            try:
                result = _summary(finish(writer, probes_cache=False), identity.job)
            except Exception as error:  # the record is worth keeping even if the rules fail on it
                result = {"unjudged": f"job {identity.job} has no verdict: {_cause(error)}"}
    result["bytes"] = draft.stat().st_size
    if task == "snapshot":
        return {**result, "path": str(draft)}
    if place is None:
        _move(draft, state.node / f"{archive.stem(job.info)}.sqlite")
        return result
    _move(draft, state.jobs / place)
    if order.publish_dir and job.info.finished:
        os.link(state.jobs / place, draft)
        _move(draft, state.outbox / place)
    return result


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, CounterdError) else internal_error(error)


def _move(draft: Path, path: Path) -> None:
    """The file is whole and closed already, and stays on its file system: a rename is enough."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft.rename(path)


def _summary(verdict: Verdict, job: str | None) -> dict[str, Any]:
    line = one_line(verdict, job)
    return {"job": job, "line": line, "label": verdict.label, "confidence": verdict.confidence}


def _tell(**result: object) -> None:
    os.write(1, json.dumps(result).encode() + b"\n")


if __name__ == "__main__":
    work(Order(**json.load(sys.stdin)))

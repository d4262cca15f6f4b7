"""The worker: a short-lived process of low priority that turns records into files and verdicts.

It reads one `Order` from stdin and writes a line of JSON for each thing that it has done. All that
is slow or can hang happens here: analysis, the scheduler, the shared file system, and walking the
archive.
"""

import json
import os
import shutil
import signal
import sys
import time
from pathlib import Path
from typing import Any

from counterd.base.errors import CounterdError, internal_error
from counterd.base.plain import plain
from counterd.jobs import finish
from counterd.recording.environment import usable_cache
from counterd.report.briefs import brief_of
from counterd.report.judging import saved_verdict
from counterd.report.one_line import one_line
from counterd.report.verdict import Verdict
from counterd.service import archive, publishing, retention
from counterd.service.batches import Order
from counterd.service.completing import Known, Scheduler, complete, is_worth_keeping
from counterd.store.allocation import ALLOCATION
from counterd.store.files import JobFile
from counterd.store.identity import IDENTITY
from counterd.store.reader import Job, read_jobs

_LONGEST_COPY_S = 15
_EPILOG_ENDS_S = 0.5  # after we have given it the verdict
_NO_ACCESS_LISTS = "{} has no access lists, so only the user counterd can read the files there"


def work(order: Order) -> None:
    state = archive.State(Path(order.state_dir))
    shutil.rmtree(state.drafts, ignore_errors=True)
    if order.tidy:  # first, as it may free the room that the rest needs
        _tell(**retention.expire(state, order.retention_days, order.retention_megabytes)._asdict())
    scheduler = Scheduler(may_ask=order.ask_slurm)
    unsettled = _do_all(list(order.jobs), state, order, scheduler)
    _deliver(state, order)
    if unsettled:  # this spares most jobs a second worker
        time.sleep(_EPILOG_ENDS_S)
        _do_all(unsettled, state, order, scheduler)
        _deliver(state, order)
    if scheduler.has_asked:
        _tell(scheduler=scheduler.problem)
    if order.probe_cache:
        usable_cache()


def _do_all(
    uuids: list[str], state: archive.State, order: Order, scheduler: Scheduler
) -> list[str]:
    """Returns those whose state the scheduler has yet to tell."""
    jobs = {job.info.uuid: job for job in read_jobs(state.live)} if uuids else {}
    unsettled = []
    for uuid in uuids:
        try:
            result = _do(jobs[uuid], state, order, scheduler) if uuid in jobs else {}
        except (CounterdError, OSError) as error:
            result = {"error": f"cannot write a job's file: {error}"}
        except Exception as error:  # one odd record must not hold up the others
            result = {"error": f"cannot read record {uuid}: {_cause(error)}"}
        _tell(uuid=uuid, task=order.jobs[uuid], **result)
        if result.get("awaits_state"):
            unsettled.append(uuid)
    return unsettled  # and with `jobs` goes its reader, which keeps the daemon's log from reuse


def _do(job: Job, state: archive.State, order: Order, scheduler: Scheduler) -> dict[str, Any]:
    task, identity = order.jobs[job.info.uuid], job.fact(IDENTITY)
    asks = task != "label" or (order.wants_allocations and not job.has(ALLOCATION))
    known = scheduler.about(job, identity, asks=asks) if identity else None
    if task == "label":
        return _result(saved_verdict(job), None, known if asks else None)
    if identity and not is_worth_keeping(job, identity, known):
        return {"job": identity.job}
    state.drafts.mkdir(exist_ok=True)
    draft, verdict = state.drafts / job.info.uuid, None
    result: dict[str, Any] = {}
    with JobFile.create(draft) as file:
        writer = file.merge(job)
        if identity and known:
            complete(writer, identity, known, time.time())
        if identity:
            try:
                verdict = finish(writer, probes_cache=False)
                result = _result(verdict, identity.job, known)
            except Exception as error:  # the record is worth keeping even if the rules fail on it
                result = {"unjudged": f"job {identity.job} has no verdict: {_cause(error)}"}
    result["bytes"] = draft.stat().st_size
    if identity is None:
        _move(draft, state.node / f"{archive.stem(job.info)}.sqlite")
        return result
    spoken_id = known.allocation.spoken_id if known else None
    place = archive.job_path(identity.uid or 0, identity.job, writer.info, spoken_id)
    if task != "publish":
        draft = draft.rename(draft.with_name(place.name))
        if task == "share":
            _queue(draft, state, place)
        return {**result, "path": str(draft)}
    state.jobs.mkdir(exist_ok=True)
    with publishing.opened(state.jobs) as root:
        publishing.announce_addition(root, place, publishing.Audience())
    _move(draft, state.jobs / place)
    awaits_state = bool(known and known.awaits_state) and job.info.uuid not in order.impatient
    if order.publish_dir and job.info.finished:
        if order.summary_user and verdict and verdict.request:
            draft.write_text(json.dumps(plain(brief_of(verdict, job.info.host))))
            _move(draft, archive.summary_path(state.outbox / place))
        if not awaits_state:
            _queue(state.jobs / place, state, place)
    return {**result, "awaits_state": awaits_state}


def _deliver(state: archive.State, order: Order) -> None:
    if not (order.publish_dir and order.delivers):
        return
    audience = publishing.Audience.named(order.staff_group, order.summary_user)
    # The alarm ends this process, since a hung server must not hold up the next verdicts.
    error, is_readable = publishing.deliver(
        state, Path(order.publish_dir), audience, lambda: signal.alarm(_LONGEST_COPY_S)
    )
    signal.alarm(0)
    unreadable = None if is_readable else _NO_ACCESS_LISTS.format(order.publish_dir)
    access = {} if is_readable is None else {"access": audience.problem or unreadable}
    _tell(delivery=error and f"cannot publish to {order.publish_dir}: {error.strerror}", **access)


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, CounterdError) else internal_error(error)


def _queue(file: Path, state: archive.State, place: Path) -> None:
    os.link(file, link := state.drafts / "link")
    _move(link, state.outbox / place)


def _move(draft: Path, path: Path) -> None:
    """The file is whole and closed already, and stays on its file system: a rename is enough."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft.rename(path)


def _result(verdict: Verdict, job: str | None, known: Known | None) -> dict[str, Any]:
    return {
        "job": job,
        "line": one_line(verdict, known.allocation.spoken_id if known else job),
        "label": verdict.label,
        "confidence": verdict.confidence,
        "allocation": plain(known and known.allocation),
    }


def _tell(**result: object) -> None:
    os.write(1, json.dumps(result).encode() + b"\n")


if __name__ == "__main__":
    work(Order(**json.load(sys.stdin)))

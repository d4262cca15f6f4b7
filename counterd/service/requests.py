"""What the daemon does for whom. The kernel says who asks; nothing in a request is believed."""

import os
import pwd
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

from counterd.base.daemon.client import MOST_FILES
from counterd.base.errors import CounterdError
from counterd.base.schedulers import LONGEST_TEXT
from counterd.base.words import duration
from counterd.service import archive
from counterd.service.job import LiveJob
from counterd.service.lending import Lending
from counterd.service.parts import DaemonParts
from counterd.service.previews import has_stale_label
from counterd.service.server import Call
from counterd.service.tracker import Announcement

_STATUS_PATIENCE_S, _SNAPSHOT_PATIENCE_S, _HOOK_PATIENCE_S = 3.0, 12.0, 15.0
_USUAL_PAUSE_S = 3600.0
_REQUESTS_PER_S, _REQUEST_BURST = 2.0, 60.0
_LENDING_WEIGHT = 0.1  # of a request: every rank of a job asks
_MOST_LINES, _MOST_LISTED = 256, 50

Value = TypeVar("Value")
Results = dict[str, dict[str, Any]]


class Requests:
    def __init__(self, daemon: DaemonParts) -> None:
        self._daemon, self._tracker = daemon, daemon.tracker
        self._waiting: dict[Call, tuple[set[str], Results, Callable[[Results], None]]] = {}
        self.lending = Lending(daemon.timers)
        self.staff_gid: int | None = None
        self._free_at: dict[int, float] = {}
        self._lines: dict[str, str | None] = {}  # of the latest jobs, for an epilog that comes late

    def handle(self, call: Call) -> None:
        steps = {
            "status": self._status,
            "pause": self._pause,
            "resume": self._pause,
            "lend": self._lend,
            "fetch": self._fetch,
            "list": self._list,
            "begin": self._hook,
            "end": self._hook,
        }
        step = steps.get(_field(call, "do", str) or "")
        if not call.is_admin:
            self._ration(call.uid, _LENDING_WEIGHT if step == self._lend else 1.0)
        if step is None:
            raise CounterdError("the daemon does not know that request; are the versions the same?")
        if self.staff_gid is not None and step in (self._status, self._fetch, self._list):
            call.reads_all = call.is_admin or call.is_in_group(self.staff_gid)
        step(call)

    def take(self, result: dict[str, Any]) -> None:
        """A result of the worker."""
        if result.get("is_written") and "job" in result:
            self._lines[result["job"]] = result.get("line")
            if len(self._lines) > _MOST_LINES:
                del self._lines[next(iter(self._lines))]
        for call, (awaited, results, _) in list(self._waiting.items()):
            if result["uuid"] in awaited and (result["task"] != "label" or _is_status(call)):
                results[result["uuid"]] = result
                if len(results) == len(awaited):
                    self._stop_waiting(call)

    def _ration(self, uid: int, weight: float) -> None:
        now = time.monotonic()
        self._free_at = {user: at for user, at in self._free_at.items() if at > now}
        free_at = self._free_at.get(uid, now) + weight / _REQUESTS_PER_S
        if free_at - now > _REQUEST_BURST / _REQUESTS_PER_S:
            raise CounterdError("too many requests; wait a few seconds")
        self._free_at[uid] = free_at

    def _visible(self, call: Call, name: str | None = None) -> list[LiveJob]:
        jobs = [
            j for j in self._tracker.jobs.values() if call.reads_all or j.identity.uid == call.uid
        ]
        if name is None:
            return jobs
        names = archive.spellings(name)
        return [
            job
            for job in jobs
            if job.identity.job.startswith(f"{name}.")
            or {job.identity.job, job.allocation.spoken_id, job.allocation.array}.intersection(
                names
            )
        ]

    def _wait(
        self, call: Call, uuids: Iterable[str], patience_s: float, then: Callable[[Results], None]
    ) -> None:
        """Answer when the worker has dealt with these jobs, or with what there is by then."""
        if awaited := set(uuids):
            self._waiting[call] = awaited, {}, then
            self._daemon.timers.enter(patience_s, 0, self._stop_waiting, (call,))
            self._daemon.batches.start()
        else:
            then({})

    def _stop_waiting(self, call: Call) -> None:
        if waiting := self._waiting.pop(call, None):
            call.attempt(lambda _: waiting[2](waiting[1]))

    def _status(self, call: Call) -> None:
        stale = list(filter(has_stale_label, self._visible(call)))
        for job in stale:
            job.judged_at_s = job.age_s
            self._daemon.batches.ask(job.writer.info.uuid, "label")

        def answer(_: Results) -> None:
            jobs, now = self._visible(call), time.monotonic()
            document = {
                "jobs": [_describe(job, now) for job in jobs],
                "other_jobs": len(self._tracker.jobs) - len(jobs),
                "paused_s": max(0.0, self._tracker.paused_until - now),
                "daemon": self._daemon.cost(),
                "lost_records": self._daemon.batches.lost_records,
                "problems": self._daemon.problems(for_admin=call.is_admin),
            }
            call.answer(document)

        self._wait(call, (job.writer.info.uuid for job in stale), _STATUS_PATIENCE_S, answer)

    def _pause(self, call: Call) -> None:
        longest_s = self._daemon.config.longest_pause_minutes * 60
        seconds = _field(call, "seconds", float) or min(_USUAL_PAUSE_S, longest_s)
        if not 0 < seconds <= longest_s:
            raise CounterdError(f"a pause on this node lasts at most {duration(longest_s)}")
        if call.request["do"] == "resume":
            seconds = 0.0
        name, whole_node = _field(call, "job", str), _field(call, "node", bool)
        jobs = [] if whole_node else self._visible(call, name)
        if name is None and (
            inside := [j for j in jobs if j.cgroup and call.pid in j.cgroup.pids()]
        ):
            jobs = inside
        elif name is None and call.is_admin:
            jobs, whole_node = [], True
        if whole_node and not call.is_admin:
            raise CounterdError("only root may pause or resume the node; name your job with --job")
        if not jobs and not whole_node:
            raise _no_such_job(name, "running ")
        until = time.monotonic() + seconds
        for job in jobs:
            job.identity.paused_until = until
            job.save_identity()
        self._daemon.pause(until, whole_node=bool(whole_node))
        held = [
            job.identity.job for job in jobs or self._visible(call) if job.is_paused and not seconds
        ]
        names = [job.identity.job for job in jobs]
        call.answer({"node": bool(whole_node), "jobs": names, "seconds": seconds, "held": held})

    def _lend(self, call: Call) -> None:
        """The counters of the job that the recorder is in, or that its `pid` is in."""
        own, followed = set(self._visible(call)), _field(call, "pid", int)
        lent = []
        for job in self._tracker.jobs.values():
            # A job that has only just begun may have no known owner yet.
            if job not in own and job.identity.uid is not None:
                continue
            pids = job.cgroup.pids() if job.cgroup else []
            if call.pid in pids or (followed in pids and job in own):
                self.lending.lend(job, call.pid)
                lent.append(job.identity.job)
        if lent:
            self._daemon.store.commit_if_due()
        call.answer({"jobs": lent})

    def _fetch(self, call: Call) -> None:
        name = _field(call, "job", str) or ""
        uuids = [job.writer.info.uuid for job in self._visible(call, name)]
        for uuid in uuids:
            self._daemon.batches.ask(uuid, "snapshot")
        uuids += [
            uuid
            for uuid, identity in self._daemon.closing.items()
            if identity.job in archive.spellings(name)
            and (call.reads_all or identity.uid == call.uid)
        ]

        def answer(results: Results) -> None:
            owner = None if call.reads_all else call.uid
            paths = archive.find_files(self._daemon.state.jobs, name, owner)
            paths += [Path(result["path"]) for result in results.values() if "path" in result]
            if not paths and uuids:
                raise CounterdError(f"job {name} is not ready yet; try again in a moment")
            if not paths:
                raise _no_such_job(name, "")
            with ExitStack() as stack:
                paths = paths[-MOST_FILES:]
                fds = [stack.enter_context(path.open("rb")).fileno() for path in paths]
                call.answer({"names": [path.name for path in paths]}, fds)

        self._wait(call, uuids, _SNAPSHOT_PATIENCE_S, answer)

    def _list(self, call: Call) -> None:
        """A user's latest jobs, as many as may be fetched at once."""
        uid = _field(call, "uid", int) if call.reads_all else call.uid
        since, state = _field(call, "since", float) or 0.0, self._daemon.state
        owners = archive.owner_folders(state.jobs, uid or 0)
        folders = [folder for owner in owners for folder in archive.changed_since(owner, since)]
        folders.sort(key=lambda folder: folder.stat().st_mtime)
        names = [unquote(folder.name.partition(".")[0]) for folder in folders]
        names += [job.identity.job for job in self._visible(call) if job.identity.uid == uid]
        call.answer({"jobs": list(dict.fromkeys(names))[-_MOST_LISTED:]})

    def _hook(self, call: Call) -> None:
        if not call.is_admin:
            raise CounterdError("hooks must run as root")
        scheduler, name = _field(call, "scheduler", str), _field(call, "job", str)
        if not scheduler or not name:
            raise CounterdError("the hook was given no job id")
        details = _field(call, "details", dict) or {}
        texts = {key: str(value)[:LONGEST_TEXT] for key, value in details.items()}
        told = Announcement(name, _uid(_field(call, "user", str)), texts)
        if call.request["do"] == "begin":
            self._lines.pop(name, None)
            self._tracker.announce(scheduler, told)
            return call.answer({})
        closing, code = self._daemon.closing, _field(call, "exit_code", int)
        has_record = name in self._lines or any(each.job == name for each in closing.values())
        self._tracker.end(scheduler, told, code, has_record=has_record)
        uuids = [uuid for uuid, identity in closing.items() if identity.job == name]
        patience_s = (_field(call, "deadline", float) or 0.0) - time.monotonic()
        return self._wait(
            call,
            uuids,
            min(patience_s, _HOOK_PATIENCE_S),
            lambda _: call.answer({"line": self._lines.get(name)}),
        )


def _is_status(call: Call) -> bool:
    return bool(call.request["do"] == "status")


def _field(call: Call, key: str, kind: type[Value]) -> Value | None:
    value = call.request.get(key)
    if value is not None and type(value) is not kind:
        raise CounterdError(f"the request's `{key}` is not valid")
    return value


def _no_such_job(name: str | None, state: str) -> CounterdError:
    """The same words whether the job is another user's or does not exist."""
    job = f"{state}job {name or ''}".strip()
    return CounterdError(f"you have no {job} on {os.uname().nodename}; see `counterd status`")


def _uid(user: str | None) -> int | None:
    if user and user.isdecimal():
        return int(user)
    with suppress(KeyError, ValueError):
        return pwd.getpwnam(user or "").pw_uid
    return None


def _describe(job: LiveJob, now: float) -> dict[str, object]:
    info = job.writer.info
    return {
        "id": job.identity.job,
        "name": info.name,
        "user": info.user,
        "state": "paused" if job.is_paused else "running" if job.cgroup else "ending",
        "elapsed_s": job.age_s,
        "cpus": job.allocation.share_of_node(info.cpus),
        "cpus_used": job.usage.cpus_used if job.usage and job.recording.position[0] else None,
        "label": job.label,
        "confidence": job.confidence,
        "paused_s": max(0.0, job.identity.paused_until - now),
    }

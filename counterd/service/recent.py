"""A user's recent jobs, from the shared folder, this node and sacct."""

import os
import pwd
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from counterd.base.daemon.client import ask
from counterd.base.daemon.config import Config, socket_of
from counterd.base.errors import CounterdError
from counterd.inputs.jobs import open_jobs
from counterd.inputs.sacct.query import has_sacct, save_period
from counterd.inputs.sacct.table import read_accounting
from counterd.report.briefs import Brief, by_attempt, whole_job
from counterd.report.judging import saved_verdict
from counterd.report.verdict import Verdict
from counterd.service import archive
from counterd.service.fetch import cannot_read, job_files, reads_all
from counterd.verdict.whole_jobs import joined

Warn = Callable[[str], None]


def recent_jobs(config: Config, user: str | None, since: float, warn: Warn) -> list[Verdict]:
    """The earliest first."""
    uid = _uid(user)
    if uid != os.geteuid() and not reads_all(config):
        raise CounterdError(
            "only root and the staff may list another user's jobs; leave out --user"
        )
    if config.publish_dir:
        briefs = _briefs(list(_files(config.publish_dir, uid, since, warn)), warn)
    else:
        briefs = list(_of_this_node(config, uid, since, warn))
    verdicts = [whole_job(nodes, has_all=bool(config.publish_dir)) for nodes in by_attempt(briefs)]
    if has_sacct():
        try:
            verdicts += _accounted(uid, since, warn)
        except CounterdError as error:
            warn(str(error))
    return sorted(filter(None, joined(verdicts)), key=_start)


def _uid(user: str | None) -> int:
    if user is None or user.isdecimal():
        return int(user or os.geteuid())
    try:
        return pwd.getpwnam(user).pw_uid
    except KeyError as error:
        raise CounterdError(f"there is no user {user}; give a name or a uid") from error


def _start(verdict: Verdict) -> float:
    return (verdict.request and verdict.request.allocation.started_at) or 0.0


def _files(root: Path, uid: int, since: float, warn: Warn) -> Iterator[Path]:
    try:
        for owner in archive.owner_folders(root, uid):
            for folder in archive.changed_since(owner, since):
                yield from folder.glob("[!.]*.db")
    except OSError as error:
        warn(cannot_read(root, error))


def _of_this_node(config: Config, uid: int, since: float, warn: Warn) -> Iterator[Brief]:
    """Its files are the daemon's own, which hands them out."""
    request = {"do": "list", "uid": uid, "since": since}
    try:
        names = ask(socket_of(config), request)["jobs"]
    except CounterdError:
        if not has_sacct():
            raise
        return
    for name in names:
        with suppress(CounterdError), job_files(name, config, warn, asks_sacct=False) as paths:
            yield from _briefs(paths, warn)


def _briefs(paths: list[Path], warn: Warn) -> list[Brief]:
    briefs = []
    for path in paths:
        try:
            briefs += [Brief(job.info.host, saved_verdict(job)) for job in open_jobs(path)]
        except CounterdError as error:
            warn(f"skipped: {error}")
    return briefs


def _accounted(uid: int, since: float, warn: Warn) -> list[Verdict]:
    with tempfile.TemporaryDirectory(prefix="counterd-") as folder:
        save_period(since, None, str(uid), path := Path(folder, "sacct"))
        table = read_accounting(path)
        if not (table and any(map(table.has_run, range(len(table))))):
            return []
        return [replace(brief.verdict, path="sacct") for brief in _briefs([path], warn)]

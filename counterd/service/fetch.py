"""Getting at the files of one's own jobs, and at their accounting."""

import grp
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from counterd.base.daemon.client import NoDaemonError, ask
from counterd.base.daemon.config import Config, socket_of
from counterd.base.daemon.places import WORK_FOLDER
from counterd.base.errors import CounterdError
from counterd.base.file_kinds import JOB_FILE
from counterd.base.outputs import check_output
from counterd.inputs.sacct.query import has_sacct, save_job
from counterd.inputs.sacct.table import read_accounting
from counterd.service.archive import State, find_files

_SLURM_ID = re.compile(r"\d+([_+]\d+)?")


@contextmanager
def job_files(
    job: str,
    config: Config,
    warn: Callable[[str], None],
    keep_in: Path | None = None,
    *,
    asks_sacct: bool = True,
) -> Iterator[list[Path]]:
    """A file for each node that has published the job, this node's, and sacct's output."""
    uid = None if reads_all(config) else os.geteuid()
    problems: list[str] = []  # the likeliest cause first
    with tempfile.TemporaryDirectory(prefix="counterd-") as name:
        folder = Path(name)
        shared = _published(job, config, uid, problems)
        unreadable = problems.copy()
        own = _of_this_node(job, config, uid, folder, problems)
        if not config.publish_dir:
            (folder / WORK_FOLDER).touch()
        fresher = {path.name for path in own}
        paths = [path for path in shared if path.name not in fresher] + own
        if keep_in and paths:
            keep_in.mkdir(parents=True, exist_ok=True)
            paths = [_copy(os.open(path, os.O_RDONLY), keep_in / path.name) for path in paths]
        if asks_sacct:
            paths += _accounted(job, uid, folder / "sacct", problems)
        if not paths:
            raise CounterdError(problems[0])
        for problem in unreadable:
            warn(problem)
        yield paths


def reads_all(config: Config) -> bool:
    """Root, the service's own user, and the staff."""
    with suppress(OSError):
        if config.publish_dir and config.publish_dir.stat().st_uid == os.geteuid():
            return True
    with suppress(KeyError):
        if config.staff_group:
            return (
                grp.getgrnam(config.staff_group).gr_gid in (os.getegid(), *os.getgroups())
                or not os.geteuid()
            )
    return not os.geteuid()


def cannot_read(folder: Path, error: OSError) -> str:
    way_out = "`counterd doctor` tells why"
    if isinstance(error, PermissionError) and not os.geteuid():
        way_out = (
            "where NFS squashes root, run this as the user counterd or as one of `staff_group`"
        )
    elif isinstance(error, PermissionError):
        way_out = "your admin can mend that with `counterd share`"
    return f"cannot read {error.filename or folder}: {error.strerror}; {way_out}"


def _published(job: str, config: Config, uid: int | None, problems: list[str]) -> list[Path]:
    if not config.publish_dir:
        return []
    try:
        config.publish_dir.stat()
        return find_files(config.publish_dir, job, uid)
    except OSError as error:
        problems.append(cannot_read(config.publish_dir, error))
        return []


def _of_this_node(
    job: str, config: Config, uid: int | None, folder: Path, problems: list[str]
) -> list[Path]:
    fds: list[int] = []
    try:
        names = ask(socket_of(config), {"do": "fetch", "job": job}, files=fds)["names"]
        return [_copy(fd, folder / name) for fd, name in zip(fds, names, strict=True)]
    except NoDaemonError as error:
        if config.publish_dir:
            later = "; a running job appears after a few minutes" if config.running_minutes else ""
            problems.append(f"you have no job {job} in {config.publish_dir}{later}")
        problems.append(f"you have no job {job} in sacct" if has_sacct() else str(error))
        with suppress(OSError):
            return find_files(State(config.state_dir).jobs, job, uid)
    except CounterdError as error:
        problems.append(str(error))
    return []


def _accounted(job: str, uid: int | None, path: Path, problems: list[str]) -> list[Path]:
    job = job.removeprefix("job_")
    if not (_SLURM_ID.fullmatch(job) and has_sacct()):
        return []
    try:
        save_job(job, None if uid is None else str(uid), path)
        table = read_accounting(path)
    except CounterdError as error:
        problems[:] = [f"{problem} ({error})" for problem in problems]
        return []
    if table and any(map(table.has_run, range(len(table)))):
        return [path]
    if table:
        problems.insert(0, f"job {job} has not started; it is {table.states[-1] or 'PENDING'}")
    return []


def _copy(fd: int, path: Path) -> Path:
    """SQLite opens files by name, and by name this one is not ours to open."""
    with os.fdopen(fd, "rb") as source, check_output(path, JOB_FILE, private=True).open() as copy:
        shutil.copyfileobj(source, copy)
    return path

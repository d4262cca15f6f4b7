"""Closed job files on disk, as `UID/JOB/JOB.HOST.START.*.db`: naming and finding them."""

import fnmatch
import os
import re
import time
import zlib
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from counterd.base.daemon.places import WORK_FOLDER
from counterd.store.rows import JobInfo

_LONGEST_NAME = 120


class State:
    """The layout of the state folder."""

    def __init__(self, folder: Path) -> None:
        self.jobs = folder / "jobs"
        self.node = folder / "node"
        self.work = work = folder / WORK_FOLDER
        self.live = work / "live.sqlite"  # every running job, so that a tick is one transaction
        self.outbox = work / "outbox"  # links to the files that `publish_dir` still lacks
        self.drafts = work / "drafts"
        self.lost = work / "lost"  # how many records were dropped unpublished
        self.lock = work / "lock"
        self.socket = folder / "socket"


def file_name(text: str) -> str:
    """One harmless path component for any text; different texts get different ones."""
    name = quote(os.fsencode(text), safe="")
    name = f"%2E{name[1:]}" if name.startswith(".") else name
    if len(name) > _LONGEST_NAME:
        name = f"{name[:_LONGEST_NAME]}-{zlib.crc32(name.encode()):08x}"
    return name or "%"


def job_path(uid: int, job: str, info: JobInfo, spoken_id: str | None = None) -> Path:
    """The folder of an array's task has both its ids, as in `12.5_1`."""
    folder = job if spoken_id in (None, job) else f"{job}.{spoken_id}"
    return Path(str(uid), file_name(folder), f"{file_name(job)}.{stem(info)}.db")


def summary_path(job_file: Path) -> Path:
    """Hidden, so that it is no JOB of its own."""
    return job_file.with_name(f".{job_file.stem}.json")


def stem(info: JobInfo) -> str:
    start = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(info.started_at))
    return f"{file_name(info.host or '')}.{start}.{info.uuid[:6]}"


def spellings(job: str) -> list[str]:
    """A job may be asked for by its cgroup's name too."""
    return [job, job.removeprefix("job_")] if job.startswith("job_") else [job]


def find_files(root: Path, job: str, uid: int | None, pattern: str = "[!.]*.db") -> list[Path]:
    """The files of one user's job, or with None of anybody's.

    `123` also finds `123.server`, and all tasks of the array 123.
    """
    names = [file_name(each.removesuffix("[]")) for each in spellings(job)]
    owners = owner_folders(root, uid)
    # Listing every user's folder is slow, and needed only for an array.
    owners = [o for o in owners if any(os.path.lexists(o / name) for name in names)] or owners
    return sorted(
        folder / name
        for owner in owners
        for folder in _job_folders(owner, names)
        for name in fnmatch.filter(os.listdir(folder), pattern)  # noqa: PTH208
    )


def owner_folders(root: Path, uid: int | None) -> list[Path]:
    if uid is None:
        return sorted(folder for folder in root.iterdir() if folder.name.isdecimal())
    # Opening a folder makes NFS forget that a name was not in it a moment ago.
    with suppress(OSError):
        os.close(os.open(root, os.O_RDONLY | os.O_DIRECTORY))
    return [root / str(uid)] if (root / str(uid)).exists() else []


def changed_since(owner: Path, since: float) -> list[Path]:
    """The folders of one user's jobs that got a file since then."""
    with os.scandir(owner) as entries:
        return [
            Path(entry) for entry in entries if entry.is_dir() and entry.stat().st_mtime >= since
        ]


def _job_folders(owner: Path, names: list[str]) -> list[Path]:
    ids = "|".join(map(re.escape, names))
    # `%5B` opens the index of a task in PBS and LSF.
    fits = re.compile(rf"({ids})((\.|%5B).*)?|\d+\.({ids})(_\d+)?").fullmatch
    folders = os.listdir(owner)  # noqa: PTH208
    found = set(filter(fits, folders))
    # Of a wide job, only the first node learns that it is an array's task.
    own_ids = {name.partition(".")[0] for name in found if "_" in name.partition(".")[2]}
    return [owner / name for name in found | own_ids.intersection(folders)]


def remove(path: Path, root: Path) -> None:
    """With the folders below `root` that are then empty."""
    path.unlink(missing_ok=True)
    with suppress(OSError):  # the first folder that is not empty ends it
        for folder in path.relative_to(root).parents[:-1]:
            (root / folder).rmdir()

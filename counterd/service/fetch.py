"""Getting at the files of one's own jobs."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from counterd.base.daemon.client import NoDaemonError, ask
from counterd.base.daemon.config import Config, socket_of
from counterd.base.errors import CounterdError
from counterd.base.file_kinds import JOB_FILE
from counterd.base.outputs import check_output
from counterd.service.archive import State, find_files


@contextmanager
def job_files(job: str, config: Config, keep_in: Path | None = None) -> Iterator[list[Path]]:
    """One for each node that has published the job, and this node's, finished or not."""
    uid = os.geteuid() or None
    shared: list[Path] = []
    with suppress(PermissionError):
        shared = find_files(config.publish_dir, job, uid) if config.publish_dir else []
    with tempfile.TemporaryDirectory(prefix="counterd-") as folder:
        fds: list[int] = []
        try:
            names = ask(socket_of(config), {"do": "fetch", "job": job}, files=fds)["names"]
            own = [_copy(fd, Path(folder, name)) for fd, name in zip(fds, names, strict=True)]
        except CounterdError as error:
            own = []
            if isinstance(error, NoDaemonError):
                with suppress(PermissionError):
                    own = find_files(State(config.state_dir).jobs, job, uid)
            if not shared and not own:
                raise
        published = {path.name for path in shared}
        paths = shared + [path for path in own if path.name not in published]
        if keep_in:
            keep_in.mkdir(parents=True, exist_ok=True)
            paths = [_copy(os.open(path, os.O_RDONLY), keep_in / path.name) for path in paths]
        yield paths


def _copy(fd: int, path: Path) -> Path:
    """SQLite opens files by name, and by name this one is not ours to open."""
    with os.fdopen(fd, "rb") as source, check_output(path, JOB_FILE, private=True).open() as copy:
        shutil.copyfileobj(source, copy)
    return path

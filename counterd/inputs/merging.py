"""Keeping other tools' output, and other job files, in one job file."""

import fcntl
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from counterd.base.errors import CounterdError
from counterd.inputs.jobs import Progress, open_jobs
from counterd.store.bulk import save_as_new
from counterd.store.files import JobFile
from counterd.store.format import check_header, is_sqlite
from counterd.store.reader import Job

AnyPath = str | os.PathLike[str]


class ImportedJob(NamedTuple):
    name: str
    origin: str
    source: Path
    added: bool  # False if the job file had it already


def open_all(
    paths: AnyPath | Iterable[AnyPath],
    skipped: Callable[[str], None] | None = None,
    progress: Progress | None = None,
) -> Iterator[Job]:
    """A file that was named must be readable. One that lies in a named folder may be skipped."""
    for path in as_paths(paths):
        yield from open_jobs([path], skipped=skipped if path.is_dir() else None, progress=progress)


def as_paths(paths: AnyPath | Iterable[AnyPath]) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))


def import_files(
    paths: AnyPath | Iterable[AnyPath],
    output: AnyPath,
    *,
    skipped: Callable[[str], None] | None = None,
    progress: Progress | None = None,
) -> list[ImportedJob]:
    """Add the jobs in `paths` to the job file `output`, which is made if there is none.

    `skipped` is told of each unreadable file in a folder; without it, such a file is an error.
    After an error the jobs before it are kept, and importing them again adds nothing.
    """
    sources, output = as_paths(paths), Path(output)
    if not output.parent.is_dir():
        raise CounterdError(f"there is no folder {output.parent}; make it first")
    if [source.resolve() for source in sources] == [output.resolve()] and is_sqlite(output):
        raise CounterdError(f"{output} is a job file already; name the one to add it to with -o")
    with _turn_in(output.resolve().parent):
        return _import(sources, output, skipped, progress)


@contextmanager
def _turn_in(folder: Path) -> Iterator[None]:
    """Imports take turns, since each replaces the file. A lock on that would go with it."""
    with ExitStack() as stack:
        with suppress(OSError):  # not every file system has locks
            stack.callback(os.close, fd := os.open(folder, os.O_RDONLY))
            fcntl.flock(fd, fcntl.LOCK_EX)
        yield


def _import(
    sources: list[Path],
    output: Path,
    skipped: Callable[[str], None] | None,
    progress: Progress | None,
) -> list[ImportedJob]:
    if output.exists() and output.stat().st_size:
        check_header(output)
    jobs = open_all(sources, skipped, progress)
    is_tools_file = len(sources) == 1 and not sources[0].is_dir() and not is_sqlite(sources[0])
    if is_tools_file and not output.exists():
        read = list(jobs)  # They fill one database in memory, which is the file to be.
        save_as_new(read[0].connection, output)
        return [ImportedJob(job.info.name, job.info.origin, job.path, True) for job in read]

    imported, store, present, place = [], None, set(), output.resolve()
    with ExitStack() as stack:
        for job in jobs:
            if job.path.resolve() == place:
                continue
            if store is None:
                store = stack.enter_context(JobFile.extend(output))
                present = {old.info.uuid for old in store.jobs() if old.info.finished}
            info = job.info
            imported.append(ImportedJob(info.name, info.origin, job.path, info.uuid not in present))
            store.merge(job)
            present.add(info.uuid)
    return imported

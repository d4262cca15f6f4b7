"""Keeping other tools' output, and other job files, in one job file."""

import fcntl
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from counterd.base.errors import CounterdError
from counterd.base.file_kinds import JOB_FILE
from counterd.base.outputs import check_output
from counterd.base.paths import AnyPath, as_paths
from counterd.inputs.jobs import InputFile, Progress, open_file, read_each
from counterd.store.copying import save_copy
from counterd.store.files import JobFile
from counterd.store.format import check_header, is_sqlite
from counterd.store.reader import Job


class ImportedJob(NamedTuple):
    name: str
    origin: str
    source: Path
    added: bool  # False if the job file had it already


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
    if [source.resolve() for source in sources] == [output.resolve()] and is_sqlite(output):
        raise CounterdError(f"{output} is a job file already; name the one to add it to with -o")
    # A job file may be among the sources, since adding to it replaces nothing.
    check_output(output, JOB_FILE, () if is_sqlite(output) else sources)
    with _turn_in(output.resolve().parent):
        return _import(sources, output, skipped, progress)


@contextmanager
def _turn_in(folder: Path) -> Iterator[None]:
    """Imports take turns. They lock the folder, because each one replaces the file."""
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

    def read(file: InputFile) -> list[Job]:
        jobs = open_file(Path(file.path), progress, quietly=not file.is_named)
        for job in jobs:
            job.check()
        return jobs

    jobs = read_each(sources, read, skipped=skipped, needs_named=True, leave_out=output)
    is_tools_file = len(sources) == 1 and not sources[0].is_dir() and not is_sqlite(sources[0])
    if is_tools_file and not output.exists():
        found = list(jobs)  # They fill one database in memory, which is the file to be.
        save_copy(found[0].connection, output)
        return [ImportedJob(job.info.name, job.info.origin, job.path, True) for job in found]

    imported, store, present = [], None, set()
    with ExitStack() as stack:
        for job in jobs:
            if store is None:
                store = stack.enter_context(JobFile.extend(output))
                present = {old.info.uuid for old in store.jobs() if old.info.finished}
            info = job.info
            imported.append(ImportedJob(info.name, info.origin, job.path, info.uuid not in present))
            store.hide_like(job.path)
            store.merge(job)
            present.add(info.uuid)
    return imported

"""Whatever a user names as JOB: job files, folders of them, and other tools' output."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from counterd.base.errors import CounterdError
from counterd.inputs.folders import paths_below
from counterd.store.format import is_sqlite
from counterd.store.reader import Job, read_jobs
from counterd.store.writer import Store

Progress = Callable[[int, int], None]


def open_jobs(
    paths: Iterable[Path],
    *,
    skipped: Callable[[str], None] | None = None,
    progress: Progress | None = None,
) -> Iterator[Job]:
    """One file at a time. With `skipped`, a damaged file is told to it, and the rest go on."""
    for path in paths:
        found = False
        for file in files_in(path):
            try:
                jobs = open_file(file, progress, quietly=file != path)
            except (CounterdError, OSError) as error:
                problem = f"{file}: {error.strerror}" if isinstance(error, OSError) else str(error)
                if skipped is None:
                    raise CounterdError(problem) from error
                skipped(problem)
            else:
                found |= bool(jobs)
                yield from jobs
        if path.is_dir() and not found:
            raise CounterdError(f"{path} holds no readable job file and no other tool's output")


def files_in(path: Path) -> list[Path]:
    """A file itself, or those below a folder but for hidden ones and SQLite's own."""
    if not path.exists():
        raise CounterdError(f"{path} does not exist; `counterd run -o FILE -- COMMAND` makes one")
    if not path.is_dir():
        return [path]
    return sorted(map(Path, paths_below(str(path))))


def open_file(path: Path, progress: Progress | None = None, *, quietly: bool = False) -> list[Job]:
    """`quietly`: a file of no known kind, as folders have them, gives no jobs and no error."""
    if path.suffix == ".db" or is_sqlite(path):
        jobs = read_jobs(path)
        if not jobs and not quietly:
            raise CounterdError(f"{path} holds no job yet")
        return jobs
    from counterd.inputs.importing.files import (  # job files need no parser
        UnknownFormat,
        import_file,
    )

    store = Store(path)
    try:
        import_file(path, store, progress)
    except UnknownFormat:
        if not quietly:
            raise
    return store.jobs()

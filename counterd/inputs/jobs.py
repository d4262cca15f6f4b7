"""The walker over JOB arguments: job files, folders of them, and other tools' output.

- Each file is read once, by whichever spelling or link comes first.
- A path that does not exist is an error, and so is finding no job at all.
- In a folder, hidden files and those of no known kind are passed over in silence. Beside
  job files so are other tools' times and stacks, which would count a run twice.
- A file that cannot be read is told to `skipped`. It is an error if there is no `skipped`, if
  it is all that was named, or if it was named and the caller needs every named file.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

from counterd.base.errors import CounterdError
from counterd.base.folders import Listing, list_folder, paths_below
from counterd.base.paths import AnyPath, as_paths
from counterd.store.format import is_sqlite
from counterd.store.reader import Job, read_jobs
from counterd.store.writer import Store

T = TypeVar("T")
Progress = Callable[[int, int], None]
Skipped = Callable[[str], None]


class InputFile(NamedTuple):
    path: str  # a Path takes longer to make than an archive's file takes to look up
    status: os.stat_result
    is_named: bool  # by the user, rather than found in a folder


def open_jobs(
    paths: AnyPath | Iterable[AnyPath],
    *,
    skipped: Skipped | None = None,
    progress: Progress | None = None,
    needs_named: bool = False,
    leave_out: Path | None = None,
) -> Iterator[Job]:
    """One file at a time. `progress` is told how far the parsing of a tool's file has come."""

    def read(file: InputFile) -> list[Job]:
        return open_file(Path(file.path), progress, quietly=not file.is_named)

    return read_each(paths, read, skipped=skipped, needs_named=needs_named, leave_out=leave_out)


def read_each(
    paths: AnyPath | Iterable[AnyPath],
    read: Callable[[InputFile], list[T]],
    *,
    skipped: Skipped | None = None,
    files_done: Progress = lambda *_: None,
    needs_named: bool = False,
    leave_out: Path | None = None,
) -> Iterator[T]:
    """What `read` makes of each file. `leave_out` is an output that may lie among the inputs."""
    named, report = as_paths(paths), skipped or _refuse
    files = list(find_files(named, report, leave_out=leave_out))
    has_found = False
    why = ""  # a caller that collects the problems cannot show them after an error
    for done, file in enumerate(files):
        files_done(done, len(files))
        try:
            found = read(file)
        except (CounterdError, OSError) as error:
            if not skipped or (file.is_named and (needs_named or len(files) == 1)):
                raise CounterdError(problem_with(file.path, error)) from error
            skipped(problem := problem_with(file.path, error))
            why = why or f"; {problem}"
        else:
            has_found |= bool(found)
            yield from found
    if len(named) == 1 and not has_found:
        raise CounterdError(
            f"{named[0]} holds no readable job file and no other tool's output{why}"
        )
    if named and not has_found:
        raise CounterdError(f"none of these files holds a job that can be read{why}")


def find_files(
    paths: Iterable[Path],
    skipped: Skipped,
    *,
    listing: Callable[[str], Listing] = list_folder,
    leave_out: Path | None = None,
) -> Iterator[InputFile]:
    """Each file once, a folder's in the order of their names. `listing` may be a cached one."""

    def unreadable(error: OSError) -> None:
        skipped(problem_with(error.filename, error))

    seen = {_identity(leave_out.stat())} if leave_out and leave_out.exists() else set()
    for path in paths:
        if not path.exists():
            is_an_id = str(path).replace("_", "").isdigit()
            raise CounterdError(
                f"{path} does not exist; for a scheduler's job, write `--job {path}`"
                if is_an_id
                else f"{path} does not exist; `counterd run -o FILE -- COMMAND` makes one"
            )
        is_named = not path.is_dir()
        names = [str(path)] if is_named else paths_below(str(path), unreadable, listing)
        for name in sorted(names, key=_folder_by_folder):
            try:
                status = os.stat(name)  # noqa: PTH116
            except OSError as error:
                unreadable(error)
                continue
            if (identity := _identity(status)) not in seen:
                seen.add(identity)
                yield InputFile(name, status, is_named)


def distinct_paths(paths: Iterable[AnyPath]) -> list[AnyPath]:
    """The first spelling of each, for a reader that keeps what the paths hold apart."""
    first: dict[object, AnyPath] = {}
    for path in paths:
        first.setdefault(_identity(Path(path).stat()) if Path(path).exists() else path, path)
    return list(first.values())


def open_file(
    path: Path,
    progress: Progress | None = None,
    *,
    quietly: bool = False,
    only_counts: bool = False,
) -> list[Job]:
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
        import_file(path, store, progress, in_folder=quietly)
    except UnknownFormat:
        if not quietly:
            raise
    return store.jobs()


def problem_with(path: AnyPath, error: CounterdError | OSError) -> str:
    return f"{os.fsdecode(path)}: {error.strerror}" if isinstance(error, OSError) else str(error)


def _refuse(problem: str) -> None:
    raise CounterdError(problem)


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _folder_by_folder(path: str) -> str:
    """Sorts as Path does, and faster: `a/b` comes before `a.db`."""
    return path.replace("/", "\0")

"""What each file of an archive holds, kept in the user's cache so that it is read only once."""

import gc
import marshal
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from operator import attrgetter
from pathlib import Path
from sys import intern
from typing import Any, NamedTuple, Self

from counterd.base.errors import CounterdError
from counterd.inputs.jobs import Progress, open_file, problem_with
from counterd.inputs.sacct.table import holds_accounting
from counterd.store.fleet_cache import CachedFile, FleetCache
from counterd.store.format import has_live_log
from counterd.store.versions import FORMAT_VERSION
from counterd.studies.fleet.records import JobRecord, distinct, record_of
from counterd.studies.fleet.walk import Walk
from counterd.studies.runner.executor import Executor
from counterd.verdict.judge import RULES_VERSION

_RECORD_VERSION = 5  # raise it when the tables or `JobRecord` change, or how one is made
_VERSION = (_RECORD_VERSION * 1000 + FORMAT_VERSION) * 1000 + RULES_VERSION
_MOST_FILES_IN_CHUNK, _FILES_WORTH_A_FORK = 500, 50
_AHEAD_BYTES = 128 << 10
_AT = JobRecord._fields.index
_RECURRING = [
    *map(_AT, ("name", "application", "user", "host", "label", "origin")),
    *map(_AT, ("cluster", "account", "partition", "state")),
]
_MOSTLY_EQUAL = [(_AT("whole"), _AT("uuid")), (_AT("own_id"), _AT("job"))]


class Contents(NamedTuple):
    records: list[JobRecord]  # each job once
    accounting: list[Path]  # sacct's output, which is too quickly read to be kept
    skipped: list[str]
    files: int
    files_read: int  # the others came from the index
    has_older: bool  # jobs from before the period were passed over


class _File(NamedTuple):
    path: str
    records: list[JobRecord]
    problem: str | None = None
    is_settled: bool = True  # False if reading it again might give something else
    is_accounting: bool = False


class Index:
    """Only a cache: without it, the same records come more slowly."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._cache = FleetCache(_VERSION, warn)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cache.close()

    def read(
        self, paths: Iterable[Path], since: float, executor: Executor, progress: Progress
    ) -> Contents:
        """The jobs in these files and folders, as they are now. Older ones may be left out."""
        records: list[JobRecord] = []
        skipped: list[str] = []
        accounting: list[Path] = []
        named = set(map(Path.resolve, paths))
        roots = sorted(path for path in named if named.isdisjoint(path.parents))
        with without_collection():
            walk = Walk(self._cache, since)
            unread = walk.stamps(roots, skipped.append)
            files = len(unread)
            keys = {os.fsencode(path): path for path in unread}
            for cached in self._cache.files(list(keys)):
                path = keys.pop(cached.path)
                found = _decode(path, cached) if unread[path] == cached.stamp else None
                if found is not None:
                    del unread[path]
                    records += found
                    if cached.problem:
                        skipped.append(os.fsdecode(cached.problem))
        for chunk in _read_in_chunks(sorted(unread), executor, progress):
            for file in chunk:
                file.records[:] = map(_compact, file.records)
                records += file.records
            skipped += [file.problem for file in chunk if file.problem]
            accounting += [Path(file.path) for file in chunk if file.is_accounting]
            self._cache.keep_files(_encode(f, unread[f.path]) for f in chunk if f.is_settled)
        with without_collection():
            records = distinct(sorted(records, key=attrgetter("path")))
        return Contents(records, accounting, sorted(skipped), files, len(unread), walk.has_older)


def no_job_in(paths: Sequence[Path], why: str) -> CounterdError:
    return CounterdError(f"no job can be read in {', '.join(map(str, paths[:3]))}: {why}")


def _read_in_chunks(
    paths: list[str], executor: Executor, progress: Progress
) -> Iterator[list[_File]]:
    """Chunks are small enough for every worker to get several."""
    least = 1 if executor.client else _FILES_WORTH_A_FORK
    size = max(least, min(_MOST_FILES_IN_CHUNK, len(paths) // (4 * executor.workers)))
    chunks = [paths[first : first + size] for first in range(0, len(paths), size)]
    for number, files in enumerate(executor.map(_read_files, chunks), 1):
        progress(min(number * size, len(paths)), len(paths))
        yield files


@contextmanager
def without_collection() -> Iterator[None]:
    """Pause the garbage collector, which would search many new objects for cycles in vain."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on and not gc.get_freeze_count():
            gc.freeze()  # and back, which makes them old without searching them
            gc.unfreeze()
        if was_on:
            gc.enable()


def _read_files(paths: Sequence[str]) -> list[_File]:
    # Asked for together, the files arrive from the disk while the first are being read.
    for path in (path for path in paths if path.endswith(".db")):
        with suppress(OSError), Path(path).open("rb", buffering=0) as file:
            os.posix_fadvise(file.fileno(), 0, _AHEAD_BYTES, os.POSIX_FADV_WILLNEED)
    return list(map(_read_file, paths))


def _read_file(name: str) -> _File:
    path = Path(name)
    if path.suffix != ".db" and holds_accounting(path):
        return _File(name, [], is_settled=False, is_accounting=True)
    try:
        records = list(map(record_of, open_file(path, quietly=True)))
    except CounterdError as error:
        return _File(name, [], str(error), not has_live_log(path))
    except OSError as error:
        return _File(name, [], problem_with(name, error), is_settled=False)
    # A running job grows in its file's log, which leaves the file's own stamp as it is.
    return _File(name, records, is_settled=not has_live_log(path))


def _encode(file: _File, stamp: int) -> CachedFile:
    """Of Python's formats, marshal is read fastest, and keeps what `_compact` has shared."""
    jobs = marshal.dumps([record[1:] for record in file.records])
    problem = os.fsencode(file.problem or "") or None
    return CachedFile(os.fsencode(file.path), stamp, problem, jobs, zlib.crc32(jobs))


def _decode(path: str, cached: CachedFile) -> list[JobRecord] | None:
    if isinstance(cached.jobs, bytes) and zlib.crc32(cached.jobs) == cached.checksum:
        try:
            return [JobRecord._make((path,) + values) for values in marshal.loads(cached.jobs)]  # noqa: RUF005
        except ValueError:  # a later Python wrote it
            return None
    return None


def _compact(record: JobRecord) -> JobRecord:
    """An archive's records are all in memory, so what they have in common is kept once."""
    values: list[Any] = [*record]
    for at in _RECURRING:
        values[at] = values[at] and intern(values[at])
    for at, twin in _MOSTLY_EQUAL:
        if values[at] == values[twin]:
            values[at] = values[twin]
    return JobRecord._make(values)

"""What each file of an archive holds, kept in the user's cache so that it is read only once."""

import gc
import json
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self

from counterd.base.errors import CounterdError
from counterd.base.folders import Listing, list_folder
from counterd.inputs.jobs import Progress, find_files, open_file, problem_with
from counterd.store.fleet_cache import CachedFile, CachedFolder, FleetCache
from counterd.store.format import has_live_log
from counterd.store.versions import FORMAT_VERSION
from counterd.studies.fleet.records import JobRecord, record_of
from counterd.studies.runner.executor import Executor
from counterd.verdict.judge import RULES_VERSION

_RECORD_VERSION = 2  # raise it when the tables or `JobRecord` change, or how one is made
_VERSION = (_RECORD_VERSION * 1000 + FORMAT_VERSION) * 1000 + RULES_VERSION
_MOST_FILES_IN_CHUNK = 500
_AHEAD_BYTES = 128 << 10
_CLOCK_STEP_S = 2  # of the coarsest file systems


class Contents(NamedTuple):
    records: list[JobRecord]
    skipped: list[str]
    files: int
    files_read: int  # the others came from the index


class _File(NamedTuple):
    path: str
    records: list[JobRecord]
    problem: str | None = None
    is_settled: bool = True  # False if reading it again might give something else


class Index:
    """Only a cache: without it, the same records come more slowly."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._cache = FleetCache(_VERSION, warn)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cache.close()

    def read(self, paths: Iterable[Path], executor: Executor, progress: Progress) -> Contents:
        """The jobs in these files and folders, as they are now."""
        records: list[JobRecord] = []
        skipped: list[str] = []
        named = set(map(Path.resolve, paths))
        roots = sorted(path for path in named if named.isdisjoint(path.parents))
        with without_collection():
            unread = self._stamps(roots, skipped)
            files, gone = len(unread), []
            for cached in (row for root in roots for row in self._cache.files_below(root)):
                path = os.fsdecode(cached.path)
                found = _decode(path, cached.jobs) if unread.get(path) == cached.stamp else None
                if found is None:
                    gone.append(cached.path)
                    continue
                del unread[path]
                records += found
                if cached.problem:
                    skipped.append(os.fsdecode(cached.problem))
        self._cache.forget_files(gone)
        for chunk in _read_in_chunks(sorted(unread), executor, progress):
            records += [record for file in chunk for record in file.records]
            skipped += [file.problem for file in chunk if file.problem]
            self._cache.keep_files(_encode(f, unread[f.path]) for f in chunk if f.is_settled)
        return Contents(records, sorted(skipped), files, len(unread))

    def _stamps(self, roots: list[Path], skipped: list[str]) -> dict[str, str]:
        """Of every file, by path. Listings are cached too: the daemon gives each job a folder."""
        known = {row.path: row for root in roots for row in self._cache.folders_below(root)}
        listed, settled_before = [], time.time() - _CLOCK_STEP_S

        def listing(folder: str) -> Listing:
            status = os.stat(key := os.fsencode(folder))  # noqa: PTH116
            if (row := known.get(key)) and row.stamp == _stamp(status):
                del known[key]
                return _names(row.files), _names(row.folders)
            found = list_folder(folder)
            if status.st_ctime < settled_before:  # or a further change might keep its stamp
                files, folders = (os.fsencode("/".join(names)) for names in found)
                listed.append(CachedFolder(key, _stamp(status), files, folders))
            return found

        found = find_files(roots, skipped.append, listing=listing)
        stamps = {file.path: _stamp(file.status) for file in found}
        self._cache.forget_folders(known)
        self._cache.keep_folders(listed)
        return stamps


def _read_in_chunks(
    paths: list[str], executor: Executor, progress: Progress
) -> Iterator[list[_File]]:
    """Chunks are small enough for every worker to get several."""
    size = max(1, min(_MOST_FILES_IN_CHUNK, len(paths) // (4 * executor.workers)))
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
        if was_on:
            gc.enable()


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _names(joined: bytes) -> Sequence[str]:
    return os.fsdecode(joined).split("/") if joined else ()


def _read_files(paths: Sequence[str]) -> list[_File]:
    # Asked for together, the files arrive from the disk while the first are being read.
    for path in (path for path in paths if path.endswith(".db")):
        with suppress(OSError), Path(path).open("rb", buffering=0) as file:
            os.posix_fadvise(file.fileno(), 0, _AHEAD_BYTES, os.POSIX_FADV_WILLNEED)
    return list(map(_read_file, paths))


def _read_file(name: str) -> _File:
    path = Path(name)
    try:
        records = list(map(record_of, open_file(path, quietly=True)))
    except CounterdError as error:
        return _File(name, [], str(error), not has_live_log(path))
    except OSError as error:
        return _File(name, [], problem_with(name, error), is_settled=False)
    # A running job grows in its file's log, which leaves the file's own stamp as it is.
    return _File(name, records, is_settled=not has_live_log(path))


def _encode(file: _File, stamp: str) -> CachedFile:
    jobs = json.dumps([record[1:] for record in file.records], separators=(",", ":"))
    return CachedFile(os.fsencode(file.path), stamp, os.fsencode(file.problem or "") or None, jobs)


def _decode(path: str, jobs: str) -> list[JobRecord] | None:
    try:
        return [JobRecord(path, *values) for values in json.loads(jobs)]
    except (TypeError, ValueError):
        return None

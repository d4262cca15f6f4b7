"""What each file of an archive holds, kept in the user's cache so that it is read only once."""

import gc
import json
import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

from counterd.base.errors import CounterdError
from counterd.base.paths import cache_folder
from counterd.inputs.folders import Listing, list_folder, paths_below
from counterd.inputs.jobs import Progress, files_in, open_file
from counterd.store.format import has_live_log
from counterd.store.versions import FORMAT_VERSION
from counterd.studies.fleet.records import JobRecord, record_of
from counterd.studies.runner.executor import Executor
from counterd.verdict.judge import RULES_VERSION

_RECORD_VERSION = 2  # raise it when the tables or `JobRecord` change, or how one is made
_VERSION = (_RECORD_VERSION * 1000 + FORMAT_VERSION) * 1000 + RULES_VERSION
_CHUNK, _WAIT_S, _AHEAD_BYTES = 500, 30, 128 << 10
_CLOCK_STEP_S = 2  # of the coarsest file systems
_SCHEMA = f"""
BEGIN IMMEDIATE;
DROP TABLE IF EXISTS files;
DROP TABLE IF EXISTS folders;
CREATE TABLE files (path BLOB PRIMARY KEY, stamp TEXT, problem BLOB, jobs TEXT);
CREATE TABLE folders (path BLOB PRIMARY KEY, stamp TEXT, files BLOB, folders BLOB) WITHOUT ROWID;
PRAGMA user_version = {_VERSION};
COMMIT;"""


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
    """Only a cache: if it is damaged it starts afresh, and if it cannot be kept it is not."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._path, self._warn = cache_folder() / "fleet.sqlite", warn
        self._database: sqlite3.Connection | None = None
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            try:
                self._open()
            except sqlite3.OperationalError:
                raise
            except sqlite3.DatabaseError:
                self._path.unlink()
                self._open()
        except (OSError, sqlite3.Error) as error:
            self._give_up(error)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._database:
            self._database.close()

    def read(self, paths: Iterable[Path], executor: Executor, progress: Progress) -> Contents:
        """The jobs in these files and folders, as they are now."""
        records: list[JobRecord] = []
        skipped: list[str] = []
        named = set(map(Path.resolve, paths))
        roots = sorted(path for path in named if named.isdisjoint(path.parents))
        with without_collection():
            new = {path: stamp for root in roots for path, stamp in self._stamps(root, skipped)}
            files, gone = len(new), []
            for root in roots:
                for key, stamp, problem, jobs in self._below("files", root):
                    path = os.fsdecode(key)
                    if new.get(path) == stamp and (found := _decode(path, jobs)) is not None:
                        del new[path]
                        records += found
                        skipped += [os.fsdecode(problem)] if problem else []
                    else:
                        gone.append((key,))
        self._write("DELETE FROM files WHERE path = ?", gone)
        for chunk in _read_in_chunks(sorted(new), executor, progress):
            records += [record for file in chunk for record in file.records]
            skipped += [file.problem for file in chunk if file.problem]
            rows = [_encode(file, new[file.path]) for file in chunk if file.is_settled]
            self._write("REPLACE INTO files VALUES (?, ?, ?, ?)", rows)
        return Contents(records, sorted(skipped), files, len(new))

    def _stamps(self, root: Path, skipped: list[str]) -> Iterator[tuple[str, str]]:
        """The daemon gives each job a folder, and listing one may take a read of the disk."""
        known = {row[0]: row for row in self._below("folders", root)}
        listed, settled_before = [], time.time() - _CLOCK_STEP_S

        def unreadable(error: OSError) -> None:
            skipped.append(f"{error.filename}: {error.strerror}")

        def listing(folder: str) -> Listing:
            status = os.stat(key := os.fsencode(folder))  # noqa: PTH116
            if (row := known.get(key)) and row[1] == _stamp(status):
                del known[key]
                return _names(row[2]), _names(row[3])
            found = list_folder(folder)
            if status.st_ctime < settled_before:  # or a further change might keep its stamp
                listed.append((key, _stamp(status), *(os.fsencode("/".join(n)) for n in found)))
            return found

        is_folder = root.is_dir()
        for file in paths_below(str(root), unreadable, listing) if is_folder else files_in(root):
            try:
                yield os.fspath(file), _stamp(os.stat(file))  # noqa: PTH116
            except OSError as error:
                unreadable(error)
        self._write("DELETE FROM folders WHERE path = ?", [(key,) for key in known])
        self._write("REPLACE INTO folders VALUES (?, ?, ?, ?)", listed)

    def _open(self) -> None:
        if not self._path.exists():
            self._path.touch(0o600)  # it names other users' jobs
        self.__exit__()
        self._database = sqlite3.connect(self._path, timeout=_WAIT_S)
        if self._database.execute("PRAGMA user_version").fetchone() != (_VERSION,):
            self._database.executescript(_SCHEMA)

    def _below(self, table: str, root: Path) -> Iterator[Any]:
        query = f"SELECT * FROM {table} WHERE path = ? OR path > ? AND path < ?"
        key = os.fsencode(root)
        ends = key.rstrip(b"/") + b"/", key.rstrip(b"/") + b"0"  # "0" follows "/"
        try:
            yield from self._database.execute(query, (key, *ends)) if self._database else ()
        except sqlite3.Error as error:
            self._give_up(error)

    def _write(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        try:
            if self._database:
                with self._database:
                    self._database.executemany(statement, rows)
        except sqlite3.Error as error:
            self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        self.__exit__()
        self._database = None
        if type(error) is sqlite3.DatabaseError:  # damage; its subclasses are other troubles
            self._path.unlink(missing_ok=True)
        self._warn(
            f"cannot keep the index {self._path} ({error}), so the next call reads every file"
            " again; XDG_CACHE_HOME names another place"
        )


def _read_in_chunks(
    paths: list[str], executor: Executor, progress: Progress
) -> Iterator[list[_File]]:
    """Chunks are small enough for every worker to get several."""
    size = max(1, min(_CHUNK, len(paths) // (4 * executor.workers)))
    chunks = [paths[first : first + size] for first in range(0, len(paths), size)]
    for number, files in enumerate(executor.map(_read_files, chunks), 1):
        progress(min(number * size, len(paths)), len(paths))
        yield files


@contextmanager
def without_collection() -> Iterator[None]:
    """Making many objects sets off search after search for cycles, of which these have none."""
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
        return _File(name, [], f"{name}: {error.strerror}", is_settled=False)
    # A running job grows in its file's log, which leaves the file's own stamp as it is.
    return _File(name, records, is_settled=not has_live_log(path))


def _encode(file: _File, stamp: str) -> tuple[bytes, str, bytes | None, str]:
    jobs = json.dumps([record[1:] for record in file.records], separators=(",", ":"))
    return os.fsencode(file.path), stamp, os.fsencode(file.problem or "") or None, jobs


def _decode(path: str, jobs: str) -> list[JobRecord] | None:
    try:
        return [JobRecord(path, *values) for values in json.loads(jobs)]
    except (TypeError, ValueError):
        return None

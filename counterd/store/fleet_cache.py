"""The database behind the fleet's index: what each file held, and what each folder listed."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from counterd.base.paths import cache_folder

_LOCK_WAIT_S, _PATHS_AT_ONCE = 30, 500
_BELOW = "path = ? OR path > ? AND path < ?"
_SCHEMA = """
PRAGMA page_size = 32768;
BEGIN IMMEDIATE;
DROP TABLE IF EXISTS files;
DROP TABLE IF EXISTS folders;
DROP TABLE IF EXISTS sealed;
CREATE TABLE files (path BLOB PRIMARY KEY, stamp INT, problem BLOB, jobs BLOB, checksum INT);
CREATE TABLE folders (path BLOB PRIMARY KEY, stamp INT, files BLOB, folders BLOB) WITHOUT ROWID;
CREATE TABLE sealed (path BLOB, day INTEGER, names BLOB, PRIMARY KEY (path, day));
PRAGMA user_version = {version:d};
COMMIT;"""


class CachedFile(NamedTuple):
    path: bytes
    stamp: int  # changes when the file does
    problem: bytes | None
    jobs: bytes
    checksum: int


class CachedFolder(NamedTuple):
    path: bytes
    stamp: int | None  # None: it must be listed again
    files: bytes  # names, joined by slashes
    folders: bytes


class FleetCache:
    """Starts afresh if it is damaged or of another version. If it cannot be kept, it is empty."""

    def __init__(self, version: int, warn: Callable[[str], None]) -> None:
        self._path: Path | None = None
        self._database: sqlite3.Connection | None = None
        self._warn = warn
        try:
            self._path = path = cache_folder() / "fleet.sqlite"
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                self._open(path, version)
            except sqlite3.OperationalError:
                raise
            except sqlite3.DatabaseError:
                path.unlink()
                self._open(path, version)
        except (OSError, sqlite3.Error) as error:
            self._give_up(error)

    def files(self, paths: Sequence[bytes]) -> Iterator[CachedFile]:
        return map(CachedFile._make, self._at("files", paths))

    def folders(self, paths: Sequence[bytes]) -> Iterator[CachedFolder]:
        return map(CachedFolder._make, self._at("folders", paths))

    def sealed(self, folder: bytes) -> dict[int, bytes]:
        """Its folders that will get no further file, by the day of their last."""
        return dict(self._read("SELECT day, names FROM sealed WHERE path = ?", [folder]))

    def keep_sealed(self, folder: bytes, days: Mapping[int, bytes]) -> None:
        self._write("REPLACE INTO sealed VALUES (?, ?, ?)", [(folder, *d) for d in days.items()])

    def forget_below(self, paths: Sequence[bytes]) -> None:
        """These files and folders, with all that they hold."""
        for table in ("files", "folders", "sealed"):
            self._write(f"DELETE FROM {table} WHERE {_BELOW}", map(_ends, paths))

    def keep_files(self, files: Iterable[CachedFile]) -> None:
        self._write("REPLACE INTO files VALUES (?, ?, ?, ?, ?)", files)

    def keep_folders(self, folders: Iterable[CachedFolder]) -> None:
        self._write("REPLACE INTO folders VALUES (?, ?, ?, ?)", folders)

    def close(self) -> None:
        if self._database:
            self._database.close()
        self._database = None

    def _open(self, path: Path, version: int) -> None:
        if not path.exists():
            path.touch(0o600)  # it names other users' jobs
        self.close()
        self._database = sqlite3.connect(path, timeout=_LOCK_WAIT_S)
        if self._database.execute("PRAGMA user_version").fetchone() != (version,):
            self._database.executescript(_SCHEMA.format(version=version))

    def _at(self, table: str, paths: Sequence[bytes]) -> Iterator[Any]:
        for first in range(0, len(paths), _PATHS_AT_ONCE):
            some = paths[first : first + _PATHS_AT_ONCE]
            marks = ",".join("?" * len(some))
            yield from self._read(f"SELECT * FROM {table} WHERE path IN ({marks})", some)

    def _read(self, query: str, values: Sequence[object]) -> list[Any]:
        try:
            return self._database.execute(query, values).fetchall() if self._database else []
        except sqlite3.Error as error:
            self._give_up(error)
            return []

    def _write(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        try:
            if self._database:
                with self._database:
                    self._database.executemany(statement, rows)
        except sqlite3.Error as error:
            self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        self.close()
        is_damage = type(error) is sqlite3.DatabaseError  # its subclasses are other troubles
        if self._path and is_damage:
            self._path.unlink(missing_ok=True)
        self._warn(
            f"cannot keep the index {self._path or 'of jobs'} ({error}), so the next call reads"
            " every file again; XDG_CACHE_HOME names another place"
        )


def _ends(folder: bytes) -> tuple[bytes, bytes, bytes]:
    return folder, folder.rstrip(b"/") + b"/", folder.rstrip(b"/") + b"0"  # "0" follows "/"

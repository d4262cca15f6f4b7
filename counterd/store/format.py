"""What makes a SQLite database a job file."""

import os
import sqlite3
import struct
from contextlib import suppress
from pathlib import Path

from counterd.base.errors import CounterdError
from counterd.base.file_kinds import JOB_APPLICATION_ID, SQLITE_MAGIC
from counterd.store.running import live_file
from counterd.store.versions import FIRST_VERSION, FORMAT_VERSION

APPLICATION_ID = int.from_bytes(JOB_APPLICATION_ID)
OLDEST_SQLITE = (3, 9)

# Magic, page size, journal mode, page count, user_version, application_id: sqlite.org/fileformat
_HEADER = struct.Struct(">16sHB9xI28xI4xI")
_WAL = 2


class StoreError(CounterdError):
    """A job file cannot be read or written."""


class DamagedError(StoreError):
    """A job file holds what no version of counterd writes."""


def damaged(path: Path, cause: Exception | str) -> DamagedError:
    return DamagedError(f"{path} is damaged ({cause}); copy it again from where it was recorded")


def cannot_write(path: Path, cause: Exception) -> StoreError:
    return StoreError(f"cannot write {path} ({cause}); check free space, quota and ulimit")


class Connection(sqlite3.Connection):
    """Closes when the last job that reads through it is dropped."""

    def __del__(self) -> None:
        with suppress(sqlite3.ProgrammingError):  # it never opened
            self.close()


def check_sqlite() -> None:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise StoreError(
            f"this Python has SQLite {sqlite3.sqlite_version}, and job files need"
            f" {'.'.join(map(str, OLDEST_SQLITE))} or later; install counterd in another Python,"
            " such as conda-forge's"
        )


def connect(target: str) -> Connection:
    check_sqlite()
    connection = sqlite3.connect(
        target, uri=True, isolation_level=None, check_same_thread=False, factory=Connection
    )
    connection.execute("PRAGMA trusted_schema = OFF")
    return connection


def create_schema(connection: Connection) -> None:
    scripts = sorted(Path(__file__).with_name("schema").glob("*.sql"))
    connection.executescript(
        f"BEGIN; PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION};"
        + "\n".join(script.read_text(encoding="utf-8") for script in scripts)
        + "\nCOMMIT;"
    )


def version_of(connection: Connection) -> int:
    """Unlike the file's header, this is right while a change is still in the log."""
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    return version


def check_version(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise StoreError(
            f"{path} has format {version} and this counterd reads up to {FORMAT_VERSION};"
            " upgrade counterd"
        )
    if version < FIRST_VERSION:
        raise damaged(path, f"there is no format {version}")


def is_sqlite(path: Path) -> bool:
    if not path.is_file():  # a pipe can be read only once
        return False
    with path.open("rb") as file:
        return file.read(len(SQLITE_MAGIC)) == SQLITE_MAGIC or live_file(path) is not None


def has_live_log(path: Path) -> bool:
    log = f"{path.resolve() if path.is_symlink() else path}-wal"
    return os.access(log, os.F_OK) or live_file(path) is not None


def check_header(path: Path) -> None:
    """Refuse all but a whole job file that this version understands."""
    with path.open("rb") as file:
        header, size = file.read(_HEADER.size), os.fstat(file.fileno()).st_size
    if not header:
        raise StoreError(f"{path} is empty; if its recording has just begun, try again in a moment")
    if not header.startswith(SQLITE_MAGIC):
        raise StoreError(f"{path} is not a job file; `counterd run -o FILE -- COMMAND` makes one")
    truncated = StoreError(f"{path} is cut short; copy it again from where it was recorded")
    if len(header) < _HEADER.size:
        raise truncated
    _, page_size, journal, pages, version, application = _HEADER.unpack(header)
    if application != APPLICATION_ID:
        raise StoreError(f"{path} is another program's SQLite database, not a job file")
    check_version(path, version)
    if size < page_size * pages and not (journal == _WAL and has_live_log(path)):
        raise truncated

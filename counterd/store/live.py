"""The daemon's database, which stays open for months and holds the jobs that are running."""

import sqlite3
import subprocess
import sys
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from counterd.base.errors import CounterdError, internal_error
from counterd.bootstrap import python_command
from counterd.store.files import JobFile
from counterd.store.format import (
    DamagedError,
    StoreError,
    cannot_write,
    check_header,
    check_version,
    connect,
    damaged,
    version_of,
)
from counterd.store.identity import IDENTITY, PAUSE
from counterd.store.layout import job_tables
from counterd.store.versions import FORMAT_VERSION

_LONGEST_LOG_BYTES = 4 << 20
_PAGE_BYTES = 4096  # a commit costs several system calls for each page


class UnusableError(StoreError):
    """The fault is in the file itself, and no amount of free space will mend it."""


def open_live(path: Path) -> JobFile:
    """Check what an earlier daemon left, and migrate it if that was an earlier version."""
    if path.exists() and path.stat().st_size and _checked_version(path) < FORMAT_VERSION:
        _migrate_in_subprocess(path)
    file = JobFile.extend(path)
    file.page_bytes = _PAGE_BYTES
    file.commit()  # opens it, or says why it cannot be written
    file.connection.execute(f"PRAGMA journal_size_limit = {_LONGEST_LOG_BYTES}")
    try:
        for job in file.jobs():  # what a daemon needs to take a job over
            _ = job.info, job.tick_ends, job.fact(IDENTITY), job.fact(PAUSE)
    except DamagedError as error:
        file.abandon()
        raise UnusableError(error) from error
    return file


def delete_jobs(file: JobFile, uuids: Iterable[str]) -> None:
    keys = [(uuid,) for uuid in uuids]
    with file.transaction() as connection:
        for table in job_tables():
            rows = f"{table} WHERE job = (SELECT id FROM jobs WHERE uuid = ?)"
            connection.executemany(f"DELETE FROM {rows}", keys)
        connection.executemany("DELETE FROM jobs WHERE uuid = ?", keys)


def _checked_version(path: Path) -> int:
    try:
        check_header(path)
        with closing(connect(f"{path.resolve().as_uri()}?mode=rw")) as connection:
            check_version(path, version := version_of(connection))
            findings = connection.execute("PRAGMA quick_check").fetchall()
    except sqlite3.OperationalError as error:
        raise cannot_write(path, error) from error
    except sqlite3.DatabaseError as error:
        raise UnusableError(damaged(path, error)) from error
    except StoreError as error:
        raise UnusableError(error) from error
    for (finding,) in findings:
        # SQLite 3.40 sees NULLs that are not there in tables whose key is not their first columns.
        if finding != "ok" and not finding.startswith("NULL value"):
            raise UnusableError(damaged(path, finding))
    return version


def _migrate_in_subprocess(path: Path) -> None:
    """A migration loads pandas, which would stay in the daemon's memory for good."""
    done = subprocess.run(
        python_command(__name__, str(path)),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        cause = done.stderr.strip() or f"it ended with status {done.returncode}"
        raise StoreError(f"cannot upgrade {path}, which stays as it was: {cause}")


def _migrate(path: Path) -> str | None:
    """Returns what went wrong."""
    try:
        file = JobFile.extend(path)
        file.commit()
        file.abandon()
    except (CounterdError, OSError) as error:
        return str(error)
    except Exception as error:
        return internal_error(error)
    return None


if __name__ == "__main__":
    sys.exit(_migrate(Path(sys.argv[1])))

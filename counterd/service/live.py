"""The database of running jobs. Only the daemon writes it; the worker reads it."""

import logging
import sqlite3
import time
from pathlib import Path

from counterd.store.files import JobFile, remove
from counterd.store.format import StoreError
from counterd.store.layout import job_tables
from counterd.store.reader import Job

_COMMIT_TIME_SHARE, _LONGEST_COMMIT_PERIOD_S = 0.0004, 9.0

log = logging.getLogger(__name__)


class LiveStore:
    def __init__(self, path: Path) -> None:
        self.problem: str | None = None
        self.left_over: list[Job] = []  # by the daemon before us
        self._next_commit = 0.0
        self._published: list[str] = []
        try:
            self._open(path)
        except (StoreError, sqlite3.DatabaseError) as error:
            if isinstance(error.__cause__ or error, sqlite3.OperationalError | OSError):
                raise  # a full disk, which is no fault of the file
            log.error("%s; it is set aside, and running jobs start new records", error)
            path.replace(path.with_suffix(".damaged"))
            remove(path)
            self._open(path)

    def _open(self, path: Path) -> None:
        self.file = JobFile.extend(path)
        # SQLite 3.40 sees NULLs that are not there in tables whose key is not their first columns.
        for (finding,) in self.file.connection.execute("PRAGMA quick_check").fetchall():
            if finding != "ok" and not finding.startswith("NULL value"):
                self.file.abandon()
                raise StoreError(f"{path} is damaged ({finding})")
        self.file.connection.execute(f"PRAGMA journal_size_limit = {1 << 22}")
        self.left_over = self.file.jobs()

    def forget(self, uuid: str) -> None:
        """At the next commit, drop a job that now has its own file."""
        self._published.append(uuid)

    def commit_if_due(self) -> bool:
        """After every tick on a quiet node, and less often as commits grow dearer."""
        return time.monotonic() >= self._next_commit and self.commit()

    def commit(self) -> bool:
        started = time.thread_time()
        try:
            self._delete_published()
            self.file.commit()
        except StoreError as error:
            if self.problem is None:
                log.error("%s; recording waits, and jobs are not affected", error)
            self.problem = str(error)
            return False
        if self.problem:
            log.info("%s can be written again", self.file.path)
        period_s = (time.thread_time() - started) / _COMMIT_TIME_SHARE
        self._next_commit = time.monotonic() + min(period_s, _LONGEST_COMMIT_PERIOD_S)
        self.problem = None
        return True

    def _delete_published(self) -> None:
        if self._published:
            uuids = [(uuid,) for uuid in self._published]
            with self.file.transaction() as connection:
                for table in job_tables():
                    rows = f"{table} WHERE job = (SELECT id FROM jobs WHERE uuid = ?)"
                    connection.executemany(f"DELETE FROM {rows}", uuids)
                connection.executemany("DELETE FROM jobs WHERE uuid = ?", uuids)
            self._published.clear()

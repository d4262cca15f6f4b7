"""The database of running jobs. Only the daemon writes it; the worker reads it."""

import logging
import time
from pathlib import Path

from counterd.store.files import remove
from counterd.store.format import StoreError
from counterd.store.live import UnusableError, delete_jobs, open_live
from counterd.store.reader import Job

LONGEST_COMMIT_PERIOD_S = 9.0
_COMMIT_TIME_SHARE = 0.0004

log = logging.getLogger(__name__)


class LiveStore:
    def __init__(self, path: Path) -> None:
        self.problem: str | None = None
        self._next_commit = 0.0
        self._published: list[str] = []
        try:
            self.file = open_live(path)
        except UnusableError as error:
            log.error("%s; it is set aside, and running jobs start new records", error)
            path.replace(path.with_suffix(".damaged"))
            remove(path)
            self.file = open_live(path)
        self.left_over: list[Job] = self.file.jobs()  # by the daemon before us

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
        self._next_commit = time.monotonic() + min(period_s, LONGEST_COMMIT_PERIOD_S)
        self.problem = None
        return True

    def _delete_published(self) -> None:
        if self._published:
            delete_jobs(self.file, self._published)
            self._published.clear()

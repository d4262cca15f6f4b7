"""The daemon's chores. APScheduler's thread says when one is due, and the loop's thread does it."""

import logging
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime

_CLOCK_STEP_S = 5.0

Chore = Callable[[], None]


class Housekeeping:
    """`chores` maps each to its period in seconds."""

    def __init__(self, chores: Mapping[Chore, float]) -> None:
        with _without_ssl():
            from apscheduler.executors.debug import DebugExecutor
            from apscheduler.schedulers.background import BackgroundScheduler
            from apscheduler.triggers.interval import IntervalTrigger

        logging.getLogger("apscheduler").setLevel(logging.ERROR)
        self._due = deque[Chore]()
        self._clock_offset = time.time() - time.monotonic()
        self._scheduler = BackgroundScheduler(
            timezone=UTC,
            executors={"default": DebugExecutor()},  # it runs a job in the scheduler's own thread
            job_defaults={"coalesce": True, "misfire_grace_time": None},
        )
        for chore, period_s in chores.items():
            trigger = IntervalTrigger(seconds=period_s, timezone=UTC)
            self._scheduler.add_job(self._due.append, trigger, args=[chore])
        self._scheduler.start()

    def run_due(self) -> None:
        offset, self._clock_offset = self._clock_offset, time.time() - time.monotonic()
        if abs(self._clock_offset - offset) > _CLOCK_STEP_S:
            # Its times are the wall clock's, so a step back would put every chore off as long.
            for job in self._scheduler.get_jobs():
                job.modify(next_run_time=datetime.now(UTC))
        for chore in dict.fromkeys([self._due.popleft() for _ in range(len(self._due))]):
            chore()

    def stop(self) -> None:
        self._scheduler.shutdown()


@contextmanager
def _without_ssl() -> Iterator[None]:
    """APScheduler imports asyncio, which loads 4 MB of OpenSSL if it can, and else does without."""
    if "ssl" in sys.modules:
        yield
        return
    sys.modules["ssl"] = None  # type: ignore[assignment]  # which makes importing it fail
    try:
        yield
    finally:
        del sys.modules["ssl"]

"""The one sampling loop: it reads each job's sources on a tick, and no failure stops the rest."""

import math
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import NamedTuple, TypeVar

from counterd.recording.budget import Budget
from counterd.recording.doorbell import Doorbell
from counterd.store.format import StoreError
from counterd.store.rows import TickEnd
from counterd.store.series import series_of
from counterd.store.writer import JobWriter

_FIRST_INTERVAL_S, _LAST_INTERVAL_S = 0.1, 1.0
_MOST_WAITING_ROWS = 20_000
_TICKS = series_of("ticks", TickEnd._fields)

Warn = Callable[[str], None]


class Parts(NamedTuple):
    """Consecutive ticks: the length of each, and the CPU time that the counters saw in it."""

    seconds: list[float]
    cpu_ns: list[int]


class Tick(NamedTuple):
    """An interval of a job, in seconds since it started.

    The daemon may read a source once for several ticks, its `parts`. `number` is then the last.
    """

    number: int
    start_s: float
    end_s: float
    parts: Parts | None = None


class Source:
    """One kind of measurement of one job. It is opened before the job starts."""

    name: str

    def poll(self) -> float:
        """Work between ticks, also called after each. Returns the seconds until it is due again."""
        return math.inf

    def read(self, tick: Tick, writer: JobWriter) -> None:
        """Append what happened during the tick."""
        raise NotImplementedError

    def close(self, writer: JobWriter) -> None:
        """Append what is left and release everything. Also called after a failure."""


Kind = TypeVar("Kind", bound=Source)


class Recording:
    """One job's sources and its place in a store."""

    def __init__(
        self,
        writer: JobWriter,
        warn: Warn,
        *,
        commit_period_s: float = 1.5,
        budget: Budget | None = None,
    ) -> None:
        self.budget = budget or Budget()
        self.writer, self.doorbell = writer, Doorbell()
        self.last_number = 0  # of the functions, sites, frames and stacks that sources have stored
        self.sources: dict[Source, float] = {}  # each with the time of its next poll
        self.next_poll = 0.0  # the earliest of those
        self._warn, self._warned = warn, set[str]()
        self._commit_period_s = commit_period_s
        self._next_commit = 0.0 if math.isfinite(commit_period_s) else math.inf
        self.start()

    def add(self, name: str, open_source: Callable[[], Source | None]) -> None:
        """Open a source. One that does not apply here says why in a note, and gives None."""
        try:
            source = open_source()
        except Exception as error:
            self.fail(name, error)
        else:
            if source is not None:
                self.sources[source] = self.next_poll = 0.0

    def find(self, kind: type[Kind]) -> Kind | None:
        """The source of that class, unless it failed or does not apply."""
        return next((source for source in self.sources if isinstance(source, kind)), None)

    def start(self, next_tick: int = 0, recorded_s: float = 0.0, gap_s: float = 0.0) -> None:
        """Start the clock. A resumed job gives what it has; its gap becomes a tick with no data."""
        self.origin = time.monotonic() - recorded_s - gap_s
        self._next_tick, self._last_end_s = next_tick, recorded_s
        if gap_s:
            self._advance(recorded_s + gap_s)

    @property
    def position(self) -> tuple[int, float]:
        """The next tick's number, and when the last one ended."""
        return self._next_tick, self._last_end_s

    def poll(self, now: float) -> float:
        """Poll the sources that are due, and return when the next one is."""
        for source, due in list(self.sources.items()):
            if due <= now:
                try:
                    self.sources[source] = now + source.poll()
                except Exception as error:
                    self._drop(source, error)
        self.next_poll = min(self.sources.values(), default=math.inf)
        return self.next_poll

    def sleep(self, seconds: float) -> None:
        """Less if the doorbell rings. A source that it rang for is then due."""
        for listener in self.doorbell.sleep(seconds):
            if isinstance(listener, Source) and listener in self.sources:
                self.sources[listener] = self.next_poll = 0.0

    def next_number(self) -> int:
        self.last_number += 1
        return self.last_number

    def tick(self, now: float) -> None:
        number, start_s = self.position
        self._advance(now - self.origin)
        self._read(list(self.sources), Tick(number, start_s, self._last_end_s), now)
        if now >= self._next_commit:
            self._next_commit = now + self._commit_period_s
            self.commit()

    def finish(self, now: float | None, **info: object) -> bool:
        """Take a last tick, unless `now` is None, and close. Returns whether all is stored."""
        if now is not None:
            self.tick(now)
        self.close_sources()
        self.writer.update(**{"elapsed_s": self._last_end_s, "finished": True, **info})
        return self.commit()

    def close_sources(self) -> None:
        for source in self.sources:
            try:
                source.close(self.writer)
            except Exception as error:
                self.fail(source.name, error)
        self.sources.clear()

    def commit(self) -> bool:
        try:
            self.writer.store.commit()
        except StoreError as error:
            self._warn_once("store", f"{error}. The job is not affected.")
            if self.sources and self.writer.waiting_rows > _MOST_WAITING_ROWS:
                self.writer.note("store", "failed", "the end of the job: its file could not grow")
                self.close_sources()
            return False
        return True

    def _advance(self, end_s: float) -> float:
        """End a tick, and return its length."""
        start_s = self._last_end_s
        self._last_end_s = end_s = max(end_s, start_s + 1e-6)
        self.writer.waiting(_TICKS).fromlist([self._next_tick, round(end_s * 1e6)])
        self._next_tick += 1
        return end_s - start_s

    def _read(self, sources: Iterable[Source], tick: Tick, now: float) -> None:
        for source in sources:
            try:
                source.read(tick, self.writer)
                self.sources[source] = self.next_poll = now
            except Exception as error:
                self._drop(source, error)

    def _drop(self, source: Source, error: Exception) -> None:
        del self.sources[source]
        self.doorbell.listen(source, ())
        self.fail(source.name, error)
        with suppress(Exception):
            source.close(self.writer)

    def fail(self, name: str, error: Exception) -> None:
        text = f"{name} failed at {self._last_end_s:.1f} s ({type(error).__name__}: {error})"
        self.writer.note(name, "failed", text)
        self._warn_once(name, f"{text}. The job is not affected.")

    def _warn_once(self, topic: str, message: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            self._warn(message)


def sample(
    recordings: Collection[Recording],
    wait: Callable[[float], bool],
    interval_s: Callable[[], float],
    after_tick: Callable[[], None] = lambda: None,
) -> None:
    """Tick until `wait`, which sleeps for at most the given seconds, returns False.

    `wait` and `after_tick` may add and remove recordings.
    """
    next_tick = time.monotonic() + interval_s()
    while True:
        now = time.monotonic()
        if now >= next_tick:
            for recording in list(recordings):
                if recording.sources:
                    recording.tick(time.monotonic())
            after_tick()
            interval = interval_s()
            # After a stall, such as Ctrl-Z, the missed ticks are one long one.
            next_tick = max(next_tick + interval, now + interval / 2)
        polls = [r.next_poll if now < r.next_poll else r.poll(now) for r in recordings]
        due = min([next_tick, *polls])
        if not wait(max(0.0, due - time.monotonic())):
            return


def growing_interval(age_s: float) -> float:
    """Short ticks show the phases of a short job; long ones keep a long job cheap."""
    return min(max(age_s / 20, _FIRST_INTERVAL_S), _LAST_INTERVAL_S)

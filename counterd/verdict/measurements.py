"""A job with the readings that several steps need, so that each is made once."""

from collections.abc import Sequence

from counterd.store.reader import Job
from counterd.verdict.counters import Counters
from counterd.verdict.parts import Phase
from counterd.verdict.places import Places
from counterd.verdict.timeline import Window, join, read_windows


class Measurements:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.windows = read_windows(job) or [Window(0, 0, 0.0, job.info.elapsed_s or 0.0)]
        self.whole = join(self.windows)
        self.counters = Counters(job)
        self._places: Places | None = None

    def places(self, phases: Sequence[Phase]) -> Places:
        """The phases must be final."""
        self._places = self._places or Places(self.job, self.windows, phases)
        return self._places

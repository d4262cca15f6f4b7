"""What the source of memory asks of either kind of job."""

from counterd.store.rows import MemorySizes


class Watch:
    def __init__(self) -> None:
        self.peak = 0  # bytes
        self.limit: int | None = None  # if the job turns out to be under another than was thought
        self.was_killed = False  # a process of it, for want of memory
        self.is_estimate = False

    def sizes(self) -> MemorySizes:
        """At a tick."""
        raise NotImplementedError

    def poll(self) -> float:
        """Between ticks. Returns the seconds until it is due again."""
        raise NotImplementedError

    def close(self) -> None:
        """Take a last reading, and release everything."""
        raise NotImplementedError

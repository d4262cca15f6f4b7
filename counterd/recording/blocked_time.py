"""A job's blocked time, added up by what held it."""

from collections import defaultdict
from collections.abc import Mapping

from counterd.collectors.blocking import UNBLOCKED, State
from counterd.store.writer import JobWriter


class BlockedTime:
    def __init__(self) -> None:
        self.seen_s = defaultdict[str, float](float)
        self.inferred_s = defaultdict[str, float](float)
        self.node_nfs_bytes = 0

    def store(self, writer: JobWriter) -> None:
        if self.inferred_s or self.seen_s.keys() - {"storage"}:
            from counterd.store.blocked import BLOCKED, Blocked  # few jobs need it

            writer.set_fact(BLOCKED, Blocked(self.seen_s, self.inferred_s, self.node_nfs_bytes))


def by_cause(stopped: float, looks: Mapping[State, float]) -> dict[State, float]:
    """Of a time in which no thread was ready, the blocked parts. `looks` weighs what was seen."""
    total = sum(weight for state, weight in looks.items() if state != "ready")
    return {
        state: stopped * weight / total
        for state, weight in looks.items()
        if state not in UNBLOCKED and stopped and weight
    }

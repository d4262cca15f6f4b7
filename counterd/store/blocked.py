"""What held a job while it was blocked, where that was more than plain storage."""

from typing import NamedTuple

from counterd.store.facts import Amount, Count, Fact


class Blocked(NamedTuple):
    """Seconds of `usage.disk_wait_us`, by file system, other `storage`, or `unknown`."""

    seen_s: dict[str, Amount]  # in its own threads
    inferred_s: dict[str, Amount]  # from what the node did meanwhile
    node_nfs_bytes: Count  # of all users, while it waited for NFS


BLOCKED = Fact[Blocked]("blocked")

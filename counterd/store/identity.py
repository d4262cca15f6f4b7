"""The daemon's own facts. A restarted or upgraded daemon reads them to carry on."""

import pwd
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from counterd.store.facts import Count, Fact


@dataclass
class JobIdentity:
    """Who a job is, and where its recording stands."""

    scheduler: str | None
    job: str
    cgroup: str  # its path within the hierarchy
    uid: Count | None = None  # None until known, and then only the admin sees the job
    details: dict[str, str] = field(default_factory=dict)  # from the hooks
    boot: str = field(kw_only=True)  # the kernel's boot id, within which the times below hold
    origin: float = 0.0  # this and `paused_until` are monotonic, so clock steps do not touch them
    paused_until: float = 0.0
    gaps: list[tuple[float, float]] = field(default_factory=list)
    borrowers: list[tuple[int, int]] = field(default_factory=list)  # pids, and when each started
    cpu_mask: str = ""  # in hexadecimal, once it has ended
    # Only its epilog told of it. It is untouched if no prolog ran here either.
    unseen: Literal["untouched", "missed"] | None = None
    lacks_start: bool = False  # it was running before the daemon came


class Pause(NamedTuple):
    """Of a whole node."""

    boot: str
    until: float  # monotonic


IDENTITY = Fact[JobIdentity]("service")
PAUSE = Fact[Pause]("pause")


def user_name(uid: int) -> str:
    with suppress(KeyError):
        return pwd.getpwuid(uid).pw_name
    return str(uid)

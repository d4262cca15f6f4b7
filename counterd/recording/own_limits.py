"""The job's limits bind us too, and reaching one of them must not end us before the job."""

import resource
import time
from contextlib import suppress

_LIFTED = (resource.RLIMIT_NOFILE, resource.RLIMIT_CPU, resource.RLIMIT_AS, resource.RLIMIT_DATA)
_CPU_TO_FINISH_S, _CPU_SHARE_TO_FINISH = 0.8, 0.2


def lift_limits() -> dict[int, tuple[int, int]]:
    """Raise our soft limits to the hard ones, and return what they were."""
    limits = {kind: resource.getrlimit(kind) for kind in _LIFTED}
    for kind, (_, hard) in limits.items():
        with suppress(ValueError, OSError):
            resource.setrlimit(kind, (hard, hard))
    return limits


def has_cpu_time_left() -> bool:
    """A process is killed at `ulimit -t`. Enough is kept to wait for the job and judge it."""
    limit_s = resource.getrlimit(resource.RLIMIT_CPU)[1]
    kept_s = max(_CPU_TO_FINISH_S, _CPU_SHARE_TO_FINISH * limit_s)
    return limit_s == resource.RLIM_INFINITY or time.process_time() < limit_s - kept_s

"""The job's limits bind us too, and reaching one of them must not end us before the job."""

import math
import mmap
import os
import resource
import time
from contextlib import suppress
from pathlib import Path

from counterd.collectors.memory.cgroup import folders_of_process, room_in, tightest_limit

_LIFTED = (resource.RLIMIT_NOFILE, resource.RLIMIT_CPU, resource.RLIMIT_AS, resource.RLIMIT_DATA)
_CPU_TO_FINISH_S, _CPU_SHARE_TO_FINISH = 0.8, 0.2
_OUR_MOST_BYTES, _BYTES_TO_CLOSE, _BYTES_TO_JUDGE = 64 << 20, 4 << 20, 24 << 20
_MOST_OOM_SCORE = 1000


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


def outlast(pid: int) -> mmap.mmap | None:
    """Arrange that a memory limit kills the job and not us. Returns memory to free at its end.

    The kernel kills the largest process, and only root could lower our own score. The job's files
    in memory outlive it, so its death may leave us no room to close the record.
    """
    if not (tightest := tightest_limit(folders_of_process(pid))):
        return None
    with suppress(OSError):
        score = Path(f"/proc/{pid}/oom_score_adj")  # in thousandths of the limit
        raised = int(score.read_text()) + math.ceil(_MOST_OOM_SCORE * _OUR_MOST_BYTES / tightest[1])
        score.write_text(str(min(raised, _MOST_OOM_SCORE)))
    with suppress(OSError):
        return mmap.mmap(-1, _BYTES_TO_CLOSE, mmap.MAP_PRIVATE | mmap.MAP_POPULATE)
    return None


def has_memory_to_judge() -> bool:
    tightest = tightest_limit(folders_of_process(os.getpid()))
    return tightest is None or room_in(tightest[0]) >= _BYTES_TO_JUDGE

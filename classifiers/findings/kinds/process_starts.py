"""Many processes that live hardly longer than it takes to start them."""

import re

from counterd.classifiers.findings.found import Found
from counterd.classifiers.findings.profile import Profile, is_most, main_place

_FEWEST, _FEW, _LONGEST_S = 20, 100, 0.25  # the last of the job's time for each
_START_S = 0.0015  # what even a small program takes to start, whatever the samples say
_STARTING = re.compile(r"importlib|^_dl_|^\[ld-|Py_Initialize|Py_Finalize|pymain_init")
_STARTER = re.compile(r"subprocess\.py|fork|posix_spawn|system$|popen|wait(4|pid)")
_POOL = re.compile(r"multiprocessing/(pool|popen_\w+)\.py|concurrent/futures/process\.py")
_LEAST_SHARE = 0.5
_LASTING, _NEARLY_ALL = 0.1, 0.75  # of its CPU time


def find(job: Profile) -> Found | None:
    if job.starts < _FEWEST or job.time.own > _LONGEST_S * job.starts:
        return None
    lasting = [sum(each) for each in job.thread_seconds if sum(each) > _LASTING * job.cpu_s]
    if job.starts < _FEW and len(lasting) > 1 and sum(lasting) > _NEARLY_ALL * job.cpu_s:
        return None  # a pool's few workers did the work
    starting = [s for s in job.spots if s.state == "user" and s.calls.any_function(_STARTING)]
    share = job.share(starting) + job.time.system / job.time.own
    share = max(share, _START_S * job.starts / max(job.time.own, job.cpu_s))
    if share < _LEAST_SHARE:
        return None
    starters = job.own_spots(lambda s: s.calls.any_function(_STARTER) or s.wait_kind == "child")
    waiting = [(n, calls.where) for calls, n in job.locked_out if calls.where]
    where = max(waiting, key=lambda each: each[0])[1] if waiting else main_place(starters)
    pools = job.own_spots(lambda s: s.calls.any_function(_POOL))
    form = "pool" if is_most(job.share(pools), job.share(starters)) else ""
    figures = {"starts": job.starts, "seconds": job.time.own / job.starts}
    return Found(form, min(1.0, share), where, None, figures)

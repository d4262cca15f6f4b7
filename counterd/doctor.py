"""What works on this machine, why the rest does not, and how to fix it."""

import os
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from counterd.base.paths import NoHomeError, cache_folder
from counterd.base.words import size
from counterd.collectors import machine, processes
from counterd.collectors.counters.selftest import check_pmu
from counterd.collectors.counters.tables import local_table
from counterd.collectors.gpu.checks import check_gpus
from counterd.collectors.mounts import is_local
from counterd.collectors.perf_event import Target
from counterd.collectors.samples.timer import Sample, Timer
from counterd.recording.environment import signal_standing, usable_cache
from counterd.store.files import JobFile
from counterd.store.format import StoreError
from counterd.store.reader import read_jobs
from counterd.store.rows import JobInfo

_TRIAL_S, _TRIAL_HZ = 0.03, 1000
_PARANOID = Path("/proc/sys/kernel/perf_event_paranoid")


class Check(NamedTuple):
    name: str
    state: str  # ok, or else unsupported, denied, busy, invalid, failed or unknown
    detail: str
    fix: str | None = None


def checks() -> list[Check]:
    """Each feature is tried for real: distributions backport, and containers filter."""
    return [
        _accounting(),
        *_perf_events(),
        _caches(),
        *(Check(*check) for check in check_gpus()),
        _storage(),
    ]


def _accounting() -> Check:
    pid = os.getpid()
    lacking = {
        "run-queue waits (CONFIG_SCHED_INFO)": processes.scheduling(pid, pid),
        "storage traffic (CONFIG_TASK_IO_ACCOUNTING)": processes.traffic(pid),
    }
    if names := " or ".join(name for name, found in lacking.items() if found is None):
        fix = "use a kernel built with those options, as distributions' are"
        return Check("accounting", "unsupported", f"CPU time and memory, but no {names}", fix)
    return Check("accounting", "ok", "CPU time, waits, storage traffic and memory")


def _perf_events() -> Iterator[Check]:
    pmu = check_pmu()
    yield _for_whom(_timer_samples(None if pmu.software else (pmu.reason, pmu.fix)))
    if pmu.state == "working":
        mode = "" if pmu.kernel else ", in user mode only"
        yield Check(
            "hardware counters", "ok", f"events for {local_table().name}{mode}", pmu.fix or None
        )
        yield _verification()
    else:
        state = {"absent": "unsupported", "implausible": "invalid"}.get(pmu.state, pmu.state)
        yield Check("hardware counters", state, pmu.reason, pmu.fix)


def _for_whom(check: Check) -> Check:
    """What works for root says little of the others."""
    level = int(_PARANOID.read_text()) if _PARANOID.exists() else 0
    if check.state != "ok" or os.geteuid() or level <= 2:
        return check
    return check._replace(
        detail=f"for root; at kernel.perf_event_paranoid={level}, Debian's and Ubuntu's kernels"
        " refuse samples and counters to users and to the service",
        fix="sysctl kernel.perf_event_paranoid=2",
    )


def _verification() -> Check:
    name, standing = "known counts", signal_standing()[0]
    if standing is None:
        detail = "the counters are not verified under this kernel and event table"
        return Check(name, "unknown", detail, "run `counterd doctor --verify` on an idle node")
    if standing.failed:
        detail = f"these count wrong, and feed no label: {', '.join(standing.failed)}"
        return Check(name, "failed", detail, "report it, with the file of `doctor --verify`")
    return Check(name, "ok", f"{len(standing.passed)} signals passed")


def _timer_samples(refusal: tuple[str, str] | None) -> Check:
    name = "timer samples"
    try:
        timer = Timer([Target(os.getpid(), cpu) for cpu in os.sched_getaffinity(0)], [_TRIAL_HZ])
    except OSError as error:
        fix = "raise `ulimit -n` and `ulimit -l`, or end your other profilers"
        state = "denied" if isinstance(error, PermissionError) else "unsupported"
        return Check(name, state, *(refusal or (f"they cannot be opened: {error.strerror}", fix)))
    end = time.thread_time() + _TRIAL_S
    while time.thread_time() < end:
        sum(range(10_000))
    samples = [record for record in timer.drain() if isinstance(record, Sample)]
    timer.close()
    if not samples:
        return Check(
            name, "invalid", "the timer opens but gives no samples", "run outside this sandbox"
        )
    if samples[0].state() is None:
        return Check(name, "ok", "hot functions, MPI and thread waits; only x86-64 code is decoded")
    return Check(
        name, "ok", "hot functions, and what they wait on: memory, cache, branches, locks, MPI"
    )


def _caches() -> Check:
    name, caches = "cache sizes", machine.data_caches()
    if len(caches) < 2:
        return Check(
            name,
            "unsupported",
            "the firmware gives none, so samples cannot find memory limits",
            "count with hardware counters instead",
        )
    advertised = ", ".join(f"L{cache.level} {size(cache.size)}" for cache in caches)
    if usable := usable_cache():
        return Check(name, "ok", f"{advertised}, of which about {size(usable)} is usable")
    if len(caches) < 3:
        return Check(name, "ok", advertised)
    try:
        fix = f"run `counterd doctor` once on an idle machine, with {cache_folder()} writable"
    except NoHomeError:
        fix = "set XDG_CACHE_HOME, and run `counterd doctor` once on an idle machine"
    return Check(
        name, "unknown", f"{advertised} as advertised; the usable part is not measured yet", fix
    )


def _storage() -> Check:
    if not os.access(".", os.W_OK):
        return Check(
            "job files", "denied", "this folder is read-only", "name another with `run -o`"
        )
    try:
        _write_and_read_back()
    except (StoreError, OSError) as error:
        problem, _, fix = str(error).rpartition("; ")
        if not problem:
            problem, fix = fix, "name another folder with `run -o`"
        return Check("job files", "failed", problem, fix)
    way = "written in place" if is_local(Path()) else "written on a local disk and copied here"
    return Check("job files", "ok", f"{way}, with SQLite {sqlite3.sqlite_version}")


def _write_and_read_back() -> None:
    with tempfile.TemporaryDirectory(prefix=".counterd-", dir=".") as folder:
        with JobFile.create(path := Path(folder, "trial.db")) as file:
            file.add_job(JobInfo("trial", "run"))
        for job in read_jobs(path):
            job.check()

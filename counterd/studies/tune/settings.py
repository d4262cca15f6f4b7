"""The settings that may help a job, each with what to expect of it before it is tried."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from counterd.classifiers.core.labels import LABELS, Family
from counterd.studies.tune.traits import Traits

OPENMP_THREADS = "OMP_NUM_THREADS"
TUNABLES = "GLIBC_TUNABLES"

_BLAS_THREADS = {
    "openblas": "OPENBLAS_NUM_THREADS",
    "mkl": "MKL_NUM_THREADS",
    "blis": "BLIS_NUM_THREADS",
}
_ASSUMED = frozenset({"openmp", "schedule", "openblas"})
_WAITING_FOR_DATA = (Family.CACHE, Family.MAIN_MEMORY)
_WORTH_HUGE_PAGES = 6 << 20
_KEEP_MEMORY = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TOP_PAD_": str(16 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(4 << 30),
}


class Setting(NamedTuple):
    knob: str  # a run has one setting of each at most
    words: str
    variables: tuple[tuple[str, str], ...]
    size: float  # of its usual effect on the logarithm of the time
    lean: float = 0.0  # from -1, where it should slow the job, to 1, where it should help
    beyond: "Setting | None" = None  # its effect adds to that of this smaller step
    needs_threads: bool = False  # of OpenMP


Choice = frozenset[Setting]


def settings_for(job: Traits, inherited: Mapping[str, str]) -> list[Setting]:
    """Those that would change something in this environment."""
    runtimes = _ASSUMED if job.runtimes is None else job.runtimes
    found = list(_memory(job, inherited))
    # Programs without OpenMP follow its variable too, such as GNU sort.
    is_threaded = job.threads > job.processes and runtimes.isdisjoint(_BLAS_THREADS)
    if "openmp" in runtimes or is_threaded:
        found += _threads("OpenMP", OPENMP_THREADS, job, inherited)
    for runtime, variable in _BLAS_THREADS.items():
        if runtime in runtimes:
            found += _threads("BLAS", variable, job, inherited)
    if job.cpus > 1 or "oversubscribed" in job.findings:
        found += _teamwork(job, runtimes, inherited)
    return [one for one in found if not environment([one], inherited).items() <= inherited.items()]


def environment(choice: Iterable[Setting], inherited: Mapping[str, str]) -> dict[str, str]:
    """The variables to export. The tunables that the user has set stay."""
    variables, tunables = dict[str, str](), list[str]()
    for name, value in sorted(pair for setting in choice for pair in setting.variables):
        if name == TUNABLES:
            tunables.append(value)
        else:
            variables[name] = value
    if tunables:
        parts = filter(None, [*inherited.get(TUNABLES, "").split(":"), *tunables])
        variables[TUNABLES] = ":".join({part.partition("=")[0]: part for part in parts}.values())
    return variables


def is_sensible(choice: Choice, inherited: Mapping[str, str]) -> bool:
    """One thread has nobody to wait for, or to share a loop with."""
    threads = {**inherited, **environment(choice, inherited)}.get(OPENMP_THREADS)
    return threads != "1" or not any(setting.needs_threads for setting in choice)


def _threads(
    library: str, variable: str, job: Traits, inherited: Mapping[str, str]
) -> Iterator[Setting]:
    """Two ladders, which lead down and up from the present number."""
    given = (inherited.get(variable) or inherited.get(OPENMP_THREADS, "")).partition(",")[0].strip()
    is_crowded = "oversubscribed" in job.findings
    present = job.cpus
    if given.isdecimal() and int(given):
        present = int(given)
    elif is_crowded and job.processes == 1:  # a runtime does not see a quota
        present = max(job.threads, job.cpus + 1)
    shares = (job.cpus, job.cores, job.cpus // job.processes, job.cores // 2, job.cores // 4, 1)
    counts = sorted(set(shares) - {0})
    for ladder in ([n for n in counts[::-1] if n < present], [n for n in counts if n > present]):
        last, before = None, present
        for count in ladder:
            if count > before:
                lean = 1.0 if count * job.processes <= job.cpus else -0.5
            elif before * job.processes > job.cpus and (is_crowded or before > job.cpus):
                lean = 1.0
            else:
                is_wasteful = before > job.cores or job.findings & {"false-sharing", "lock"}
                lean = 0.0 if is_wasteful or job.label in ("sync", "kernel") else -0.5
            size = 0.35 * math.sqrt(abs(math.log2(count / before)))
            words = f"{library} threads: {count}"
            yield (last := Setting(variable, words, ((variable, str(count)),), size, lean, last))
            before = count


def _teamwork(
    job: Traits, runtimes: frozenset[str], inherited: Mapping[str, str]
) -> Iterator[Setting]:
    is_crowded = "oversubscribed" in job.findings or job.threads > job.cpus
    if "openblas" in runtimes:
        sleep = (("OPENBLAS_THREAD_TIMEOUT", "4"),)
        yield Setting("blas-wait", "idle BLAS threads sleep", sleep, 0.2 if is_crowded else 0.04)
    if "openmp" not in runtimes:
        return

    def openmp(knob: str, words: str, size: float, lean: float, **variables: str) -> Setting:
        return Setting(knob, words, tuple(variables.items()), size, lean, needs_threads=True)

    is_passive = inherited.get("OMP_WAIT_POLICY", "").lower() == "passive"
    size, lean = (0.3, 1.0) if is_crowded else (0.06, -0.3)
    yield openmp("wait", "waiting threads sleep", size, lean, OMP_WAIT_POLICY="passive")
    if not is_crowded:
        size, lean = (0.3, 1.0) if is_passive else (0.04, 0.3)
        yield openmp("wait", "waiting threads spin", size, lean, OMP_WAIT_POLICY="active")
    is_bound = "OMP_PLACES" in inherited or "GOMP_CPU_AFFINITY" in inherited
    if inherited.get("OMP_PROC_BIND", str(is_bound)).lower() != "false":
        yield openmp("bind", "threads unbound", 0.2, float(is_crowded), OMP_PROC_BIND="false")
    if job.processes == 1:  # several would each bind to the same cores
        size = 0.08 if job.cores > 4 else 0.03
        for way in ("spread", "close") if job.cores > 2 else ("spread",):
            words = f"threads bound, {way}"
            yield openmp("bind", words, size, 0.3, OMP_PROC_BIND=way, OMP_PLACES="cores")
    if "schedule" in runtimes:
        is_uneven = "imbalance" in job.findings
        for way in ("static", "guided", "dynamic,16"):
            lean = 0.0 if not is_uneven else -0.5 if way == "static" else 1.0
            yield openmp("schedule", f"{way} schedule", 0.15, lean, OMP_SCHEDULE=way)


def _memory(job: Traits, inherited: Mapping[str, str]) -> Iterator[Setting]:
    busy = min(1.0, job.cpus_used)
    faulting = 0.02 + 0.6 * job.kernel_share * busy
    if job.can_ask_for_huge_pages and job.peak_memory > _WORTH_HUGE_PAGES:
        size = faulting + (0.1 if LABELS[job.label].family in _WAITING_FOR_DATA else 0.03)
        yield Setting("pages", "huge pages", ((TUNABLES, "glibc.malloc.hugetlb=1"),), size, 0.7)
    yield Setting("heap", "malloc keeps freed memory", tuple(_KEEP_MEMORY.items()), faulting, 0.7)
    cache = ((TUNABLES, "glibc.malloc.tcache_count=4096"),)
    size, lean = (0.1, 0.5) if "allocation" in job.findings else (0.015, 0.0)
    yield Setting("cache", "malloc caches more small blocks", cache, size, lean)
    if job.threads > job.processes and "MALLOC_ARENA_MAX" in inherited:
        arenas = (("MALLOC_ARENA_MAX", str(8 * job.cpus)),)
        yield Setting("arenas", "more arenas for malloc", arenas, 0.05 + size, 0.7)

"""What a first run shows of a job, as far as that bears on its settings."""

import contextlib
import math
import os
import re
from pathlib import Path
from typing import NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from counterd.classifiers.core.labels import Label
from counterd.classifiers.core.runtimes import is_thread_library, serves_any_code
from counterd.classifiers.findings.profile import is_most
from counterd.report.verdict import Verdict
from counterd.store.reader import Job
from counterd.store.stacks import ModuleRow
from counterd.studies.interference.subjects import cores_among
from counterd.studies.runner.cpu_use import CpuUse

# By the names of the functions that a module calls or holds.
_RUNTIMES = {
    "openmp": re.compile(rb"GOMP_parallel|__kmpc_fork_call"),
    "schedule": re.compile(rb"GOMP_\w*loop_\w*runtime|__kmpc_dispatch_init"),
    "openblas": re.compile(rb"openblas_set_num_threads"),
    "mkl": re.compile(rb"mkl_serv_"),
    "blis": re.compile(rb"bli_thread_"),
}
_HUGE_PAGES = Path("/sys/kernel/mm/transparent_hugepage/enabled")
_GLIBC_WITH_HUGE_PAGES = (2, 35)
_NEGLIGIBLE = 0.1  # of the time in which it runs; a first run also reads its files
_WORKING = 0.05  # of the CPU time


class Traits(NamedTuple):
    label: Label = "unknown"
    findings: frozenset[str] = frozenset()
    runtimes: frozenset[str] | None = None  # None: there were too few samples to tell
    cpus: int = 1  # that it may use, within its quota
    cores: int = 1
    cpus_used: float = 1.0
    threads: int = 1  # that worked
    processes: int = 1
    kernel_share: float = 0.0  # of its CPU time
    peak_memory: float = math.inf
    can_ask_for_huge_pages: bool = False
    only_computes: bool = False  # on one CPU at a time, and without waits


def traits_of(job: Job, verdict: Verdict, use: CpuUse | None) -> Traits:
    allowed = os.sched_getaffinity(0)
    cpus = min(len(allowed), math.ceil(verdict.cpus_allotted or len(allowed)))
    working = [thread for thread in verdict.threads if thread.share > _WORKING / cpus]
    paths = {module.path for module in job.rows("modules", ModuleRow)}
    runtimes = frozenset(name for path in paths for name in _runtimes_in(Path(path)))
    return Traits(
        verdict.label,
        frozenset(finding.id for finding in verdict.findings),
        runtimes if runtimes or (paths and verdict.hotspots) else None,
        cpus,
        min(cpus, len(cores_among(allowed))),
        verdict.cpus_used or 0.0,
        max(1, len(working)),
        max(1, len({thread.pid for thread in working})),
        use.system_s / (use.user_s + use.system_s) if use and use.system_s else 0.0,
        verdict.peak_memory or math.inf,
        _can_ask_for_huge_pages(),
        _only_computes(verdict, use),
    )


def _only_computes(verdict: Verdict, use: CpuUse | None) -> bool:
    time = verdict.time
    if not (verdict.was_examined and time.running and verdict.cpus_used and use):
        return False
    if not is_most(use.user_s + use.system_s, verdict.cpu_seconds or 0):
        return False  # its work is done by processes that it does not wait for
    waits = 1 - time.running - (time.cpu_wait or 0)
    return max(waits, verdict.cpus_used - time.running) < _NEGLIGIBLE * time.running


def _runtimes_in(path: Path) -> list[str]:
    if is_thread_library(path.name):  # it holds every function, whichever the job calls
        return [] if "tbb" in path.name else ["openmp"]
    with contextlib.suppress(OSError, ELFError):
        if path.is_file() and not serves_any_code(path.name):
            with ELFFile.load_from_path(str(path)) as elf:
                tables = map(elf.get_section_by_name, (".dynstr", ".strtab"))
                names = b"".join(table.data() for table in tables if table)
            return [name for name, pattern in _RUNTIMES.items() if pattern.search(names)]
    return []


def _can_ask_for_huge_pages() -> bool:
    """Where the kernel always or never gives them, asking changes nothing."""
    with contextlib.suppress(OSError, ValueError):
        version = re.findall(r"\d+", os.confstr("CS_GNU_LIBC_VERSION") or "")
        is_new = tuple(map(int, version)) >= _GLIBC_WITH_HUGE_PAGES
        return is_new and "[madvise]" in _HUGE_PAGES.read_text()
    return False

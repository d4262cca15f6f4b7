"""Whether the PMU works. Opening an event proves nothing, so it counts a known loop."""

import errno
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple

from counterd.collectors.counters.groups import OpenGroup
from counterd.collectors.counters.names import Event, Mode, encode, software_counter
from counterd.collectors.counters.sysfs import Devices, Pmu
from counterd.collectors.perf_event import Target

PmuState = Literal["working", "absent", "denied", "busy", "implausible"]
THIS_THREAD = Target(pid=0)
DENIED = (errno.EACCES, errno.EPERM)

_LOOP_TURNS = 5000
# One turn takes CPython some 100 instructions, and a tracer such as coverage.py many more.
_INSTRUCTIONS_PER_TURN = (10, 100_000)
_PLAUSIBLE_IPC = (0.01, 16)
# Long enough for the kernel to give us a turn beside another tool's events.
_PATIENCE_S = 0.03


class PmuStatus(NamedTuple):
    """`software`: task-clock and its kin can be counted. `kernel`: so can kernel mode."""

    state: PmuState
    software: bool
    kernel: bool
    reason: str = ""
    fix: str = ""


def check_pmu(root: Path = Path("/")) -> PmuStatus:
    refusal = _open_error("user")
    if refusal:
        return PmuStatus(*_why_refused(refusal, root))
    kernel = _open_error("all") is None
    cores = Devices(root).cores
    state: PmuState = "absent"
    reason = ""
    if cores:
        allowed = os.sched_getaffinity(0)
        pmu = max(cores, key=lambda core: len(allowed.intersection(core.cpus("cpus") or ())))
        with running_on(pmu):
            state, reason = _count_known_loop(pmu, hybrid=len(cores) > 1)
    if state == "working":
        fix = "" if kernel else "to count kernel mode too: sudo sysctl kernel.perf_event_paranoid=1"
        return PmuStatus(state, True, kernel, "" if kernel else "user mode only", fix)
    return PmuStatus(state, True, kernel, reason or _REASONS[state], _FIXES[state])


_REASONS = {
    "absent": "this machine has no hardware counters",
    "denied": "a security policy forbids hardware counters",
    "busy": "another tool holds the hardware counters",
}
_FIXES = {
    "absent": "in a virtual machine, pass the PMU through (QEMU: -cpu host,pmu=on; VMware: virtual "
    "CPU performance counters); in a cloud, choose an instance type that has one",
    "denied": "allow perf_event in the SELinux or AppArmor policy",
    "busy": "stop the other tool (perf, LIKWID, VTune, PCM); "
    "sudo sysctl kernel.nmi_watchdog=0 frees one more counter",
    "implausible": "update the hypervisor or switch its virtual PMU off; on bare metal, stop "
    "tools that program the counters directly (LIKWID, PCM)",
}


def _open_error(mode: Mode) -> OSError | None:
    try:
        clock = software_counter(Event("task-clock", "task-clock", mode))
        OpenGroup([clock], THIS_THREAD).close()
    except OSError as error:
        return error
    return None


def _why_refused(error: OSError, root: Path) -> tuple[PmuState, bool, bool, str, str]:
    level = None
    with suppress(OSError):
        level = int((root / "proc/sys/kernel/perf_event_paranoid").read_text())
    if level is None:
        reason = "this kernel has no perf_event interface"
        return "absent", False, False, reason, "use a kernel built with CONFIG_PERF_EVENTS"
    if level > 2 and error.errno in DENIED:
        # At 3, Debian's kernels accept CAP_SYS_ADMIN but not CAP_PERFMON.
        reason = f"kernel.perf_event_paranoid is {level}, which forbids counting"
        return "denied", False, False, reason, "sudo sysctl kernel.perf_event_paranoid=2"
    reason = f"perf_event_open is blocked ({error.strerror})"
    fix = (
        "allow the system call: docker run --cap-add PERFMON, or in a systemd unit "
        "SystemCallFilter=perf_event_open"
    )
    return "denied", False, False, reason, fix


def _count_known_loop(pmu: Pmu, *, hybrid: bool) -> tuple[PmuState, str]:
    # User mode only: otherwise a lack of permission would hide a missing PMU.
    events = [Event(name, name, "user") for name in ("cycles", "instructions")]
    try:
        group = OpenGroup([encode(event, pmu, hybrid=hybrid) for event in events], THIS_THREAD)
    except OSError as error:
        if error.errno in DENIED:
            return "denied", ""
        return "busy" if error.errno in (errno.EBUSY, errno.ENOSPC) else "absent", ""
    with group:
        group.switch(True)
        deadline = time.thread_time() + _PATIENCE_S
        while time.thread_time() < deadline:
            group.read()
            for _ in range(_LOOP_TURNS):
                pass
            enabled, running, cycles, instructions = group.read() or (0, 0, 0, 0)
            if running and running >= enabled / 2:
                return judge_loop(cycles, instructions)
    return "busy", ""


def judge_loop(cycles: int, instructions: int) -> tuple[PmuState, str]:
    fewest, most = (_LOOP_TURNS * count for count in _INSTRUCTIONS_PER_TURN)
    slowest, fastest = _PLAUSIBLE_IPC
    if fewest <= instructions <= most and slowest * cycles <= instructions <= fastest * cycles:
        return "working", ""
    return "implausible", (
        f"the hardware counters are wrong: {instructions:,} instructions and {cycles:,} cycles "
        f"for a loop of {_LOOP_TURNS:,} turns"
    )


@contextmanager
def running_on(pmu: Pmu) -> Iterator[None]:
    """Move this thread to the core type of a hybrid processor, if it may run there."""
    allowed = os.sched_getaffinity(0)
    chosen = allowed.intersection(pmu.cpus("cpus") or ()) or allowed
    if chosen == allowed:
        yield
        return
    os.sched_setaffinity(0, chosen)
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)

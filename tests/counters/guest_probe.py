"""Runs in the arm64 guest, whose emulated PMU counts instructions exactly. Prints JSON."""

import ctypes
import json
import mmap
import os
import struct
import tempfile
import time
from pathlib import Path

from counterd.collectors.counters.names import parse_events
from counterd.collectors.counters.plan import Plan
from counterd.collectors.counters.selftest import check_pmu
from counterd.collectors.counters.sysfs import Devices
from counterd.collectors.perf_event import INHERIT, TYPE_RAW, Attr, Target, open_event
from counterd.collectors.processes import thread_state
from counterd.recording.loop import Recording, sample
from counterd.recording.sources.counters import CounterSource
from counterd.report.wording.gaps import gap_sentence
from counterd.store.rows import JobInfo
from counterd.store.writer import Store
from counterd.verdict.counters import Counters
from tests.counters.stand_in import make_tree

PINNED = 1 << 2
TWELVE = ",".join(f"r{'0' * zeros}8:u" for zeros in range(12))  # INST_RETIRED, under twelve names


def spin(instructions):
    code = mmap.mmap(-1, 4096, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    code.write(struct.pack("<3I", 0xF1000400, 0x54FFFFE1, 0xD65F03C0))  # subs x0, 1; b.ne; ret
    address = ctypes.addressof(ctypes.c_char.from_buffer(code))
    ctypes.CFUNCTYPE(None, ctypes.c_long)(address)(instructions // 2)


def record(plan, instructions, cgroup=None, after_opening=lambda target: None):
    """Two children share the work, so that only inherited events see it."""
    gate, release = os.pipe()
    if not (pid := os.fork()):
        os.read(gate, 1)
        child = os.fork()
        spin(instructions // 2)
        if child:
            os.wait()
        os._exit(0)
    while thread_state(pid, pid) != "S":  # or its way to the gate would be counted
        time.sleep(0.01)
    target = Target(pid)
    if cgroup:
        cgroup.mkdir()
        (cgroup / "cgroup.procs").write_text(str(pid))
        target = Target(cpu=0, cgroup_fd=os.open(cgroup, os.O_RDONLY))
    writer = Store(Path("guest")).add_job(JobInfo("guest", "run"))
    recording = Recording(writer, print)
    recording.add("counters", lambda: CounterSource([target], plan=plan))
    after_opening(target)
    os.write(release, b"!")

    def wait(seconds):
        time.sleep(seconds)
        return not os.waitpid(pid, os.WNOHANG)[0]

    sample([recording], wait, lambda: 0.05)
    recording.finish(time.monotonic())
    counters = Counters(writer.job())
    query = "SELECT name, sum(running_ns) FROM events JOIN readings USING (job, grp)"
    return {
        "counts": counters.counts,
        "running": dict(writer.job().query(f"{query} WHERE job = ?1 GROUP BY name")),
        "groups": [len(group.counters) for group in plan.groups if group.role == "rotating"],
        "table": plan.table,
        "notes": list(map(gap_sentence, counters.gaps()))
        + [note.text for note in writer.job().notes],
    }


def occupy(count, target=None):
    """Another tool's events: pinned on the whole CPU, or inherited on the job itself."""
    attr = Attr(TYPE_RAW, 8, flags=INHERIT if target else PINNED)
    return [open_event(attr, target or Target(cpu=0)) for _ in range(count)]


def main():
    results = {"status": check_pmu()}
    results["exact"] = record(Plan(parse_events("instructions:u")), 200_000_000)
    twelve = Plan(parse_events(TWELVE))
    results["turns"] = record(twelve, 1_000_000_000)
    results["cgroup"] = record(twelve, 200_000_000, Path("/sys/fs/cgroup/job"))
    others = []
    results["never"] = record(twelve, 200_000_000, after_opening=lambda _: others.extend(occupy(3)))
    others += occupy(1)
    results["crowded"] = record(Plan(parse_events(TWELVE)), 400_000_000)
    others += occupy(2)
    results["busy"] = check_pmu()
    for fd in others:
        os.close(fd)
    results["free"] = record(Plan(parse_events(TWELVE), free_counters=2), 100_000_000)
    one = Plan(parse_events("r8:u,r08:u,r008:u,r0008:u"))
    results["kernel_multiplexed"] = record(one, 1_000_000_000, None, lambda job: occupy(6, job))
    stand_in = make_tree(Path(tempfile.mkdtemp()), "neoverse_v2", Devices().cores[0].type)
    results["table"] = record(Plan(root=stand_in), 200_000_000)
    os.setuid(65534)
    ctypes.CDLL(None).prctl(4, 1, 0, 0, 0)  # dumpable again, or its children could not be watched
    results["user_status"] = check_pmu()
    results["user"] = record(Plan(), 200_000_000)
    print(json.dumps(results))


if __name__ == "__main__":
    main()

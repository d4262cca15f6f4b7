"""Inside the guest: what the recorder holds and does for each kind of job, as an ordinary user."""

import os
import resource
import sqlite3
import struct
import subprocess
import sys
import time
from pathlib import Path

from counterd.collectors.perf_event import Attr, Target, open_event

TRACEPOINT, USER = 2, 1000
WARM_UP_S, MEASURED_S = 2.0, 1.0
FOR_EVER = "while True: sum(range(999))"
JOBS = {
    "one thread": FOR_EVER,
    "eight processes": f"import os\nos.fork(), os.fork(), os.fork()\n{FOR_EVER}",
    "short children": (
        "import os\nwhile True: os.wait() if os.fork() else os._exit(sum(range(300_000)) & 0)"
    ),
}


def as_user(locked_kb):
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (locked_kb << 10,) * 2)
    os.setuid(USER)


def watch(name, code, locked_kb):
    path = Path(f"/tmp/{name}-{locked_kb}.db")
    command = [sys.executable, "-m", "counterd", "run", "-qo", path, sys.executable, "-Sc", code]
    recorder = subprocess.Popen(command, preexec_fn=lambda: as_user(locked_kb), process_group=0)
    while not path.exists():
        time.sleep(0.05)
    time.sleep(WARM_UP_S)
    event = int(Path("/sys/kernel/tracing/events/raw_syscalls/sys_enter/id").read_text())
    calls = open_event(Attr(TRACEPOINT, event), Target(recorder.pid))
    descriptors = locked = 0
    for _ in range(10):
        time.sleep(MEASURED_S / 10)
        descriptors = max(descriptors, len(list(Path(f"/proc/{recorder.pid}/fd").iterdir())))
        maps = Path(f"/proc/{recorder.pid}/maps").read_text().splitlines()
        spans = [line.split()[0].split("-") for line in maps if "perf_event" in line]
        locked = max(locked, sum(int(end, 16) - int(start, 16) for start, end in spans))
    (count,) = struct.unpack("Q", os.read(calls, 8))
    os.killpg(recorder.pid, 15)
    recorder.wait()
    (samples,) = sqlite3.connect(path).execute("SELECT total(samples) FROM samples").fetchone()
    print(
        f"{name:16} ulimit -l {locked_kb:4}: {descriptors} descriptors, {locked >> 10} KiB locked,"
        f" {count / MEASURED_S:.0f} system calls a second, {samples:.0f} samples",
        flush=True,
    )


print(os.cpu_count(), "CPUs")
for name, code in JOBS.items():
    for locked_kb in (64, 8192) if name == "eight processes" else (64,):
        watch(name, code, locked_kb)

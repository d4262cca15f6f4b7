"""What `counterd run` costs a job, beside perf: slowdown, delay of the start, and memory.

Copies of one program, bare and recorded, take turns at short slices of the same work on one CPU.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.programs import build
from counterd.collectors import processes

TOOLS = {
    "bare": [],
    "counterd run": [
        Path(sys.executable).with_name("counterd"),
        "run",
        "-qo",
        "job.db",
        "--force",
        "--",
    ],
    "perf record": ["perf", "record", "-q", "-N", "-o", "perf.data", "--"],
    "perf stat -I": ["perf", "stat", "-I", "1000", "-o", "perf.txt", "--"],
}
WARM_UP_S = 1.5  # of each copy's time: the burst of samples that lets a short job be judged


def one_slice(job):
    job.stdin.write("\n")
    job.stdin.flush()
    return float(job.stdout.readline())


def slowdown(program, kind, seconds, folder):
    pinned = ["taskset", "-c", str(max(os.sched_getaffinity(0))), program, kind]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": folder}
    jobs = {name: subprocess.Popen([*prefix, *pinned], **pipes) for name, prefix in TOOLS.items()}

    def rounds(length_s):
        times = {name: [] for name in jobs}
        while sum(times["bare"]) < length_s:
            for name in random.sample(list(jobs), len(jobs)):
                times[name].append(one_slice(jobs[name]))
        return times

    early = rounds(WARM_UP_S / 2)
    rounds(WARM_UP_S / 2)
    before = {name: processes.status(job.pid).own_cpu_ns for name, job in jobs.items()}
    started, times = time.monotonic(), rounds(seconds)
    wall_s = time.monotonic() - started
    for name, job in list(jobs.items())[1:]:
        own = (processes.status(job.pid).own_cpu_ns - before[name]) / 1e9 / wall_s
        peak = processes.read(f"/proc/{job.pid}/status").partition(b"VmHWM:")[2].split()[0]
        print(
            f"{kind:8} {name:13} slowdown {excess(times[name], times['bare'])}"
            f" (first second {excess(early[name], early['bare'])});"
            f" the tool: {own:.2%} of a core, {int(peak) * 1024 / 1e6:.1f} MB"
        )
    for job in jobs.values():
        job.communicate()


def excess(recorded, bare):
    """The mean of the middle half of the pairs, with a 90% bootstrap interval."""

    def middle(values):
        quarter = len(values) // 4
        return statistics.fmean(sorted(values)[quarter : len(values) - quarter])

    ratios = [a / b - 1 for a, b in zip(recorded, bare, strict=True)]
    draws = sorted(middle(random.choices(ratios, k=len(ratios))) for _ in range(200))
    return f"{middle(ratios):+.2%} [{draws[10]:+.2%}, {draws[189]:+.2%}]"


def start_delay(folder):
    for name, prefix in TOOLS.items():
        delays = []
        for _ in range(9):
            started = time.time_ns()
            delays.append(
                int(subprocess.check_output([*prefix, "date", "+%s%N"], cwd=folder)) - started
            )
        print(f"start    {name:13} {statistics.median(delays) / 1e6:.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=["start", "compute", "switch", "fork"])
    parser.add_argument("--seconds", type=float, default=10, help="of work for each copy")
    arguments = parser.parse_args()
    print("targets: slowdown 0.5%, start 100 ms, memory 35 MB")
    with tempfile.TemporaryDirectory() as folder:
        program = build("slices", Path(folder, "slices"), "-O2")
        for kind in arguments.kinds:
            if kind == "start":
                start_delay(folder)
            else:
                slowdown(program, kind, arguments.seconds, folder)


if __name__ == "__main__":
    main()

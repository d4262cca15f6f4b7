"""What `counterd run` costs a job, beside perf: slowdown, delay of the start, and memory.

Each tool runs on the job's own CPU, so that its work delays the job. The tools take turns in random
order, and a run's first two seconds are left out. `perf record` samples at counterd's own rate.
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

import psutil

from benchmarks.programs import build
from counterd.collectors import processes

WARM_UP_S, YOUNG_S = 2, 30
KINDS = ["compute", "switch", "fork", "thread", "pipe", "queue", "make", "idle-threads"]
COUNTERD = [Path(sys.executable).with_name("counterd"), "run", "-qo", "job.db", "--force", "--"]
# Each CPU is listed many times, so that the recorder opens what it would on a node with 256.
ON_256_CPUS = [
    sys.executable,
    "-c",
    "from counterd.recording import timer_targets as t; real = t._allowed_cpus;"
    "t._allowed_cpus = lambda tids: (real(tids) * 256)[:256]; import counterd.__main__",
    *COUNTERD[1:],
]
TOOLS = {
    "bare": [],
    "counterd": COUNTERD,
    "256-cpus": ON_256_CPUS,
    "perf-record": ["perf", "record", "-q", "-N", "-F", "78", "-o", "perf.data", "--"],
    "perf-stat": ["perf", "stat", "-I", "1000", "-o", "perf.txt", "--"],
}
USUAL_TOOLS = ["counterd", "perf-record", "perf-stat"]


def one_run(prefix, job, folder):
    """The time of a piece of work in each second; the tool's share of a core and its memory."""
    pinned = ["taskset", "-c", str(max(os.sched_getaffinity(0))), *prefix, *job]
    with subprocess.Popen(pinned, cwd=folder, stdout=subprocess.PIPE) as process:
        times, used, resident = [], [], 0
        for line in process.stdout:
            times.append(float(line))
            used.append(processes.cpu_ns(process.pid) / 1e9)
            if len(times) == int(job[-1]) - 1:  # later the tool may be judging already
                resident = psutil.Process(process.pid).memory_info().rss
    return times, (used[-2] - used[WARM_UP_S - 1]) / (len(used) - 1 - WARM_UP_S), resident


def slowdown(kind, job, tools, rounds, folder):
    runs = {name: [] for name in tools}
    for _ in range(rounds):
        for name in random.sample(tools, len(tools)):
            runs[name].append(one_run(TOOLS[name], job, folder))
    for first, stop in ((WARM_UP_S, YOUNG_S), (YOUNG_S, sys.maxsize)):
        if first < int(job[-1]):
            means = {n: [statistics.fmean(run[0][first:stop]) for run in runs[n]] for n in tools}
            for name in tools[1:]:
                ratios = sorted(a / b - 1 for a, b in zip(means[name], means["bare"], strict=True))
                print(
                    f"{kind:12} {name:11} from {first:2} s: {statistics.median(ratios):+7.2%}"
                    f" [{ratios[0]:+.2%}, {ratios[-1]:+.2%}]; the tool:"
                    f" {statistics.median(run[1] for run in runs[name]):.2%} of a core,"
                    f" {max(run[2] for run in runs[name]) / 1e6:.0f} MB",
                    flush=True,
                )


def start_delay(tools, folder):
    """The job itself tells the time, since no clock outside it sees when it starts."""
    delays = {name: [] for name in tools}
    for name in tools * 15:
        started = time.time_ns()
        told = subprocess.check_output([*TOOLS[name], "date", "+%s%N"], cwd=folder)
        delays[name].append(int(told) - started)
    for name in tools:
        print(f"start        {name:11} {statistics.median(delays[name]) / 1e6:.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=["start", *KINDS])
    parser.add_argument("--seconds", type=int, default=8, help="of each run")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--tools", nargs="+", default=USUAL_TOOLS, choices=list(TOOLS)[1:])
    arguments = parser.parse_args()
    tools = ["bare", *arguments.tools]
    with tempfile.TemporaryDirectory() as folder:
        in_c = [build("steady", Path(folder, "steady"), "-O2", "-pthread")]
        in_python = [sys.executable, Path(__file__).with_name("programs") / "steady.py"]
        for kind in arguments.kinds:
            if kind == "start":
                start_delay(tools, folder)
            else:
                program = in_python if kind in ("queue", "make") else in_c
                job = [*program, kind, str(arguments.seconds)]
                slowdown(kind, job, tools, arguments.rounds, folder)


if __name__ == "__main__":
    main()

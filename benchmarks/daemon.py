"""What the daemon costs: beside `perf stat`, at its defaults, and over 1,000 short jobs."""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.node_rig import Rig, cpu_seconds, until
from benchmarks.programs import build
from counterd.store.reader import read_jobs

EVENTS = (
    "task-clock,page-faults,context-switches,cpu-migrations,cpu-clock,minor-faults,major-faults,"
    "alignment-faults,emulation-faults"
)
BUSY = ("chase 64", "triad 64", "horner 1", "sort 16")
WAKING = "while :; do sleep 0.2; done"
TARGETS = {"busy": 1, "waking": 0.5, "asleep": 0.5}  # of perf's CPU time


def peak_megabytes(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def core_shares(pids, seconds):
    before, started = list(map(cpu_seconds, pids)), time.monotonic()
    time.sleep(seconds)
    used = [cpu_seconds(pid) - old for pid, old in zip(pids, before, strict=True)]
    return [each / (time.monotonic() - started) for each in used]


def beside_perf(rig, kernels, seconds, kind, interval):
    command = {
        "busy": ("nice", "-n19", kernels, "horner", 1, 1e6),
        "waking": ("sh", "-c", WAKING),
        "asleep": ("cat",),
    }[kind]
    names = [f"job{number}" for number in range(64)]
    jobs = [rig.launch(name, *command) for name in names]
    rig.start(f'interval = {interval}\nevents = "{EVENTS}"\n[sampling]\nmode = "off"')
    groups = ",".join(f"{rig.name}/{name}" for name in names)
    every = f"-I{interval * 1000:.0f}"
    peer = ["perf", "stat", "-a", every, "-x,", "-e", EVENTS, "--for-each-cgroup", groups]
    with subprocess.Popen(
        ["prlimit", "--nofile=4096", *peer, "-o", rig.folder / "perf.csv"]
    ) as perf:
        try:
            time.sleep(10)
            ours, theirs = core_shares([rig.daemon.pid, perf.pid], seconds)
        finally:
            perf.terminate()
    assert all(job.poll() is None for job in jobs) and len(rig.ask("status")["jobs"]) == 64
    print(
        f"64 {kind} jobs, 9 events, {interval} s: {ours:.3%} of a core, perf {theirs:.3%};"
        f" ratio {ours / theirs:.2f} (target {TARGETS[kind]})"
        f" at a load of {os.getloadavg()[0]:.0f};"
        f" peak {peak_megabytes(rig.daemon.pid):.1f} MB (target 40)"
    )


def at_defaults(rig, kernels, seconds):
    rig.start()
    jobs = [
        rig.launch(f"job{n}", "nice", "-n19", kernels, *BUSY[n % 4].split(), 1e6) for n in range(8)
    ]
    (first,), (later,) = (core_shares([rig.daemon.pid], length) for length in (40, seconds))
    peak = peak_megabytes(rig.daemon.pid)
    for job in jobs:
        assert job.poll() is None
        job.kill()
    until(lambda: len(rig.files()) == 8)
    time.sleep(1)
    records = [read_jobs(path)[0] for path in rig.files()]
    query = "SELECT total(samples) FROM samples JOIN ticks USING (job, tick) WHERE job = ?1"
    late = sum(next(job.query(f"{query} AND end_us > 41e6"))[0] for job in records) / seconds
    print(
        f"8 busy jobs, defaults: {later:.3%} of a core (target 0.1%), with {late:.1f} samples a"
        f" second; their first 40 s cost {first * 40e3 / 8:.0f} ms each; peak {peak:.1f} MB"
        f" (target 40); worker {rig.ask('status')['daemon']['worker_cpu_seconds'] / 8 * 1e3:.0f} ms"
        f" a job; {sum(path.stat().st_size for path in rig.files()) / 8e3:.0f} kB a file"
    )
    print("  labels:", *(job.facts["verdict"]["label"] for job in records))


def many_sampled(rig, kernels):
    """The most memory: every job is young, and so sampled."""
    rig.start()
    for number in range(64):
        rig.launch(f"job{number}", "nice", "-n19", kernels, "sort", 1, 1e6)
    time.sleep(30)
    print(f"64 new busy jobs, defaults: peak {peak_megabytes(rig.daemon.pid):.1f} MB (target 40)")


def short_jobs(rig, count=1000):
    rig.start()
    for number in range(1, count + 1):
        rig.launch(f"job{number}", "sleep", 0.02).communicate()
        rig.remove(f"job{number}")
        if number % 250 == 0:
            files = -1
            while files < (files := len(rig.files())):  # until the worker has caught up
                time.sleep(3)
            cost = rig.ask("status")["daemon"]
            print(
                f"after {number} short jobs ({files} files):"
                f" {cost['descriptors']} descriptors,"
                f" {cost['resident_bytes'] / 1e6:.1f} MB; a job cost the daemon"
                f" {cost['cpu_seconds'] / number * 1e3:.1f} ms and the worker"
                f" {cost['worker_cpu_seconds'] / number * 1e3:.0f} ms (target: no growth)"
            )


def main():
    parts = ["busy", "waking", "asleep", "defaults", "sampled", "short"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--interval", type=float, default=0.1, help="beside perf, in seconds")
    arguments = parser.parse_args()
    for part in arguments.only or parts:
        with tempfile.TemporaryDirectory() as folder, Rig(folder) as rig:
            kernels = build("kernels", Path(folder, "kernels"), "-O2")
            if part == "short":
                short_jobs(rig)
            elif part == "sampled":
                many_sampled(rig, kernels)
            elif part == "defaults":
                at_defaults(rig, kernels, arguments.seconds)
            else:
                beside_perf(rig, kernels, arguments.seconds, part, arguments.interval)


if __name__ == "__main__":
    main()

"""Importing 100 MB of `perf stat -I` output, beside `pandas.read_csv` on the same file.

Both are timed as whole commands, and as calls in a process that has made its imports.
"""

import argparse
import random
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import time_command, time_statement

EVENTS = [
    *("cycles", "instructions", "branches", "branch-misses", "cache-references", "cache-misses"),
    *("L1-dcache-loads", "L1-dcache-load-misses", "LLC-loads", "LLC-load-misses"),
    *("dTLB-loads", "dTLB-load-misses"),
]


def csv_line(end, cpu, event, value, running):
    place = "" if cpu is None else f"CPU{cpu},"
    return f"{end:16.9f},{place}{value},,{event},{int(running * 1e6)},{running:.2f},1.234,M/sec\n"


def text_line(end, cpu, event, value, running):
    return f"{end:16.9f} {value:18,}      {event:32} #    1.234 M/sec{'':22}({running:.2f}%)\n"


def json_line(end, cpu, event, value, running):
    return (
        f'{{"interval" : {end:.9f}, "counter-value" : "{value}.000000", "unit" : "", '
        f'"event" : "{event}", "event-runtime" : {int(running * 1e6)}, '
        f'"pcnt-running" : {running:.2f}, "metric-value" : 1.234000, "metric-unit" : "M/sec"}}\n'
    )


def thread_csv_line(end, thread, event, value, running):
    return f"{end:16.9f},solver-{thread},{value},,{event},{int(running * 1e6)},{running:.2f},,\n"


def thread_text_line(end, thread, event, value, running):
    return f"{end:16.9f} {'solver':>16}-{thread:<7} {value:18,}      {event:32} ({running:.2f}%)\n"


def thread_json_line(end, thread, event, value, running):
    line = json_line(end, None, event, value, running)
    return line.replace('"counter-value"', f'"thread" : "solver-{thread}", "counter-value"')


THREAD_LINES = thread_csv_line, thread_text_line, thread_json_line
# The line, the events, the CPUs, and how pandas gets the nearest thing to a table out of it.
SHAPES = {
    "CSV, 12 events": (csv_line, 12, [None], "header=None"),
    "CSV, 4 events": (csv_line, 4, [None], "header=None"),
    "CSV, 8 events on 64 CPUs": (csv_line, 8, range(64), "header=None"),
    "text, 12 events": (text_line, 12, [None], r"header=None, sep=r'\s+', thousands=','"),
    "CSV, 8 events of 64 threads": (thread_csv_line, 8, range(990, 1054), "header=None"),
    "JSON, 12 events": (json_line, 12, [None], "header=None"),
}


def busy(threads, rng):
    """perf lists only the threads that counted, the busiest first."""
    return rng.sample(threads, rng.randint(len(threads) // 2, len(threads)))


def write(path, line, events, cpus, size):
    rng, end = random.Random(1), 0.0
    with path.open("w") as file:
        while file.tell() < size:
            for _ in range(max(1, 100 // len(cpus))):
                end += 0.1 + rng.random() / 1000
                file.writelines(
                    line(end, cpu, event, rng.randrange(10 ** (9 - i % 4)), rng.uniform(30, 70))
                    for i, event in enumerate(EVENTS[:events])
                    for cpu in (busy(cpus, rng) if line in THREAD_LINES else cpus)
                )


def measure(path, options, repeats):
    """The best of the rounds: our command, pandas's, our call, and pandas's."""
    output, rounds = path.with_name("jobs.db"), []
    setup = "import numpy; from counterd.inputs.merging import import_files"
    ours = f"import_files([{str(path)!r}], {str(output)!r})"
    theirs = f"pandas.read_csv({str(path)!r}, {options})"
    for _ in range(repeats):
        output.unlink(missing_ok=True)
        command = time_command([sys.executable, "-m", "counterd", "import", path, "-o", output])
        output.unlink()
        peer = time_command([sys.executable, "-c", f"import pandas; {theirs}"])
        calls = time_statement(ours, setup), time_statement(theirs, "import pandas")
        rounds.append((command.seconds, peer.seconds, *calls))
    return [min(column) for column in zip(*rounds, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=100)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", default="", help="part of a shape's name")
    options = parser.parse_args()
    print("Speed as a share of pandas.read_csv's.")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "perf.txt")
        for name, (line, events, cpus, peer_options) in SHAPES.items():
            if options.only in name:
                write(path, line, events, cpus, options.megabytes * 1e6)
                command, peer, call, peer_call = measure(path, peer_options, options.repeats)
                print(
                    f"{name:28} command {command:.2f} s, pandas {peer:.2f} s: {peer / command:.2f}"
                    f"   call {call:.2f} s, pandas {peer_call:.2f} s: {peer_call / call:.2f}",
                    flush=True,
                )


if __name__ == "__main__":
    main()

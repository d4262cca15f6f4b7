"""Each command, and its Python call, on a tiny, a usual and a tenfold input.

Prints CPU seconds with and without what it starts, and peak megabytes, under caps on both. A job is
a copy of one real recording. A study runs `true`, and is then resumed. hyperfine is the peer.
"""

import argparse
import os
import random
import re
import resource
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import uuid
from contextlib import closing
from pathlib import Path

import psutil

from benchmarks import importing
from benchmarks.classify import record

MOST_SECONDS, MOST_BYTES = 120, 4 << 30


def table(header, row):
    def write(path, n):
        rng = random.Random(1)
        rows = (",".join(map(str, row(i, n, rng))) for i in range(n))
        path.write_text("\n".join([header, *rows, ""]))

    return write


def jobs(path, n, command=None):
    path.mkdir()
    if not (one := path.with_name("one.db")).exists():
        record(one, 2)
    for i in range(n):
        with closing(sqlite3.connect(shutil.copy(one, path / f"{i}.db"))) as copy, copy:
            copy.execute("PRAGMA synchronous = OFF")
            update = "UPDATE jobs SET uuid = ?, command = coalesce(?, command)"
            copy.execute(update, [str(uuid.uuid4()), command])


def trivial_jobs(path, n):
    jobs(path, n, "true")


def threads(path, megabytes):
    importing.write(path, importing.thread_csv_line, 8, range(990, 1054), megabytes * 1e6)


def _scaling(i, _, rng):
    p = 2 ** (i % 6)
    return f"g{i // 18}", p, (100 / p + i // 18 % 7) * rng.gauss(1, 0.03)


def _configuration(i, _, rng):
    return i % 50, i // 50, (1 + i % 50) ** 0.5 * (9 + i // 50) * rng.gauss(1, 0.02)


def _pair(i, n, rng):
    victim, corunner = i // 4, rng.randrange(n // 4)
    return f"j{victim}", f"j{corunner}", 1 + victim % 5 * (corunner % 3) / 20 + rng.random() / 50


TIMES = table("time_us", lambda i, n, rng: [round(1000 + rng.expovariate(0.02), 2)])
SCALING = table("kernel,p,time", _scaling)
SPACE = table("x,y,time", _configuration)
PAIRS = table("victim,corunner,slowdown", _pair)
QUEUE = "queue.txt"
EXPLORE = "explore_space(counterd.Replay('in'), budget=100)"
PLAN = f"plan_interference(pairs='in', queue='{QUEUE}', nodes=250)"
# The maker of the input `in`, its tiny and usual sizes, the command, and the call.
CASES = [
    (jobs, 1, 200, "classify --json in", "classify_all('in')"),
    (jobs, 1, 200, "export in -o out.csv", "export('in', 'out.csv')"),
    (jobs, 1, 200, "import in -o out.db", "import_files(['in'], 'out.db')"),
    (jobs, 1, 20, "report in -o out.html", "write_report('in', 'out.html')"),
    (jobs, 1, 200, "report in --fleet -o out.html", "fleet('in')"),
    (jobs, 1, 20, "compare in one.db", "compare('in', 'one.db')"),
    (jobs, 8, 200, "cluster in", "cluster('in')"),
    (trivial_jobs, 8, 200, "study in --state out.db -o out.html", "study_groups('in')"),
    (jobs, 1, 5, "reference add mine in", "add_reference('mine', 'in')"),
    (jobs, 1, 300, "interference culprits in", None),
    (threads, 0.01, 10, "import in -o out.db", "load('in').counts"),
    (threads, 0.01, 10, "classify in", "classify('in')"),
    (TIMES, 200, 100_000, "pwcet in", "worst_case(counterd.read_table('in').time_us)"),
    (SCALING, 18, 360, "model in --y time --x p", "model('in', 'time', ['p'])"),
    (SCALING, 18, 1800, "model in --y time --x p --by kernel", None),
    (SPACE, 100, 2000, "explore --replay in --budget 100", EXPLORE),
    (PAIRS, 20, 200, "interference predict --pairs in", "predict_interference(pairs='in')"),
    (PAIRS, 20, 200, f"interference plan --pairs in --queue {QUEUE} --nodes 250", PLAN),
]
PEER = "hyperfine"
FACTORS = "--param a=1..1000 --param b=1..100 --budget N -o out.db"
SEARCH = "explore_space(counterd.Space(dict(a='1..1000', b='1..100')), {}, budget=N).to_dict()"
COMMAND = "counterd.Command(['true', '{a}', '{b}'], record=False)"
MEASURE = "measure_interference([f'true {i}' for i in range(N)], most_rounds=4)"
# N is the size, and JOBS stands for so many commands. What writes out.db runs a second time.
STUDIES = [
    (20, 1000, f"{PEER} --shell=none --runs N true", None),
    (20, 1000, "pwcet --runs N -o out.db -- true", None),
    (10, 100, f"explore --no-record {FACTORS} -- true {{a}} {{b}}", SEARCH.format(COMMAND)),
    (10, 100, f"explore --no-record --minimize {FACTORS} -- true {{a}} {{b}}", None),
    (10, 50, f"explore {FACTORS} -- true {{a}} {{b}}", None),
    (10, 100, None, SEARCH.format("lambda a, b: a**0.5 + b")),
    (3, 10, "tune --budget N -- true", "tune('true', N)"),
    (1, 3, "interference measure --state out.db --rounds 4 JOBS", MEASURE),
    (1, 5, "dwarfs run dense --size tiny --repeat N", None),
]


def _cap():
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS))
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))


def cost(words, folder):
    with tempfile.TemporaryFile("w+") as errors, tempfile.TemporaryDirectory() as home:
        environment = os.environ | {"XDG_DATA_HOME": home, "XDG_CACHE_HOME": home}
        options = {"cwd": folder, "env": environment, "stdout": subprocess.DEVNULL}
        process = subprocess.Popen(words, stderr=errors, preexec_fn=_cap, **options)
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        own = psutil.Process(process.pid).cpu_times()
        _, process.returncode, used = os.wait4(process.pid, 0)
        errors.seek(0)
        failure = f" FAILED: {errors.read().strip()[-90:]}" if process.returncode else ""
    seconds = f"{used.ru_utime + used.ru_stime:6.2f} ({own.user + own.system:.2f})"
    return f"{seconds} s {used.ru_maxrss / 1024:4.0f} MB{failure}"


def ways(command, call):
    """The words of each, by its text."""
    found = {command: [sys.executable, "-m", "counterd", *command.split()]} if command else {}
    if call:
        found[call] = [sys.executable, "-c", f"import counterd; counterd.{call}"]
    return {command: command.split()} if command and command.startswith(PEER) else found


def show(name, tiny, usual, costs):
    print(f"{name[:42]:42} {tiny:>4} {usual:>6}{' |'.join(costs)}", flush=True)


def first_cost(words, folder):
    for output in folder.glob("out.*"):
        output.unlink()
    return cost(words, folder)


def time_readers(only, scratch):
    for make, tiny, usual, command, call in CASES:
        if not re.search(only, command):
            continue
        folders = []
        for n in (tiny, usual, 10 * usual):
            first = [case[0] for case in CASES].index(make)
            folders.append(folder := scratch / f"{first}-{n}")
            if not folder.exists():
                folder.mkdir(parents=True)
                make(folder / "in", n)
                names = range(int(n) // 4 if make is PAIRS else 0)
                (folder / QUEUE).write_text("".join(f"j{i}\n" for i in names))
        for name, words in ways(command, call).items():
            show(name, tiny, usual, [first_cost(words, folder) for folder in folders])


def sized(words, n):
    commands = [f"true {i}" for i in range(n)]
    words = [re.sub(r"\bN\b", str(n), word) for word in words]
    return words[:-1] + commands if words[-1] == "JOBS" else words


def time_studies(only, scratch):
    for tiny, usual, command, call in STUDIES:
        for name, words in ways(command, call).items():
            if not re.search(only, name):
                continue
            folders = {n: scratch / f"study-{n}" for n in (tiny, usual, 10 * usual)}
            for folder in folders.values():
                folder.mkdir(parents=True, exist_ok=True)
            show(name, tiny, usual, [first_cost(sized(words, n), at) for n, at in folders.items()])
            if "out.db" in words:
                costs = [cost(sized(words, n), at) for n, at in folders.items()]
                show("  resumed", tiny, usual, costs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a pattern for part of a command")
    parser.add_argument("--folder", type=Path, help="keeps the inputs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for time_all in (time_readers, time_studies):
            time_all(options.only, options.folder or Path(scratch))


if __name__ == "__main__":
    main()

"""Stacks and lines beside perf and py-spy: completeness, agreement and cost."""

import argparse
import itertools
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import counterd
from benchmarks.programs import FOLDER, build
from counterd.store.reader import read_jobs
from counterd.verdict.stacks import timed_stacks

RUN = [Path(sys.executable).with_name("counterd"), "run", "-qo", "job.db", "--force"]
RECORD = ["perf", "record", "-q", "-N", "-e", "cpu-clock:u", "--call-graph", "dwarf"]
TEMPLATES = """#include <future>
#include <iostream>
#include <map>
#include <regex>
int main(int, char **v) { for (int i = 0; i < 30000; i++) { std::map<std::string, std::regex> m;
    m[v[0]] = std::regex("(a|b)+[c-z]*");
    std::cerr << (std::regex_match("abq", m[v[0]]) ? "" : "?"); } }"""
NUMPY = """import numpy as np, scipy.linalg
a = np.random.rand(900, 900)
for _ in range(12): scipy.linalg.solve(a @ a, a); np.fft.fft2(a); np.sort(a)"""
COUNT = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 3000000)"
APPLICATIONS = {
    "gzip": ["gzip", "-9kf", "words"],
    "xz": ["xz", "-1kf", "words"],
    "sort": ["sort", "-R", "-o", "sorted", "few"],
    "perl": ["perl", "-ne", "$n{$_}++ for /(..)/g", "words"],
    "g++": ["g++", "-O2", "-g", "templates.cpp", "-o", "templates"],
    "openssl": ["openssl", "speed", "-seconds", "1", "rsa2048"],
    "sqlite3": ["sqlite3", ":memory:", f"{COUNT} SELECT count(DISTINCT i * i % 999983) FROM n"],
    "numpy": [sys.executable, "-c", NUMPY],
    "pandas": [sys.executable, "-c", "import pandas as p; p.read_csv('words', sep=' ').nunique()"],
    "R": ["Rscript", "-e", "for (i in 1:12) m <- lm(y ~ x, list(x = runif(4e5), y = runif(4e5)))"],
    "node": ["node", "-e", "for (let i = 0; i < 2e6; i++) JSON.parse(JSON.stringify({i, a: [i]}))"],
}


def quietly(command):
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def completeness():
    chance = random.Random(0)
    lines = [f"{chance.getrandbits(30)} {chance.getrandbits(20):x}\n" for _ in range(2_000_000)]
    Path("words").write_text("".join(lines))
    Path("few").write_text("".join(lines[:400_000]))
    for name, command in APPLICATIONS.items():
        if shutil.which(command[0]):
            quietly([*RUN, "--", *command])
            stacks = timed_stacks(read_jobs(Path("job.db"))[0])
            sampled = [s for s in stacks if s.frames[-1].library]
            whole = sum(s.samples for s in sampled if not s.is_cut)
            count = sum(s.samples for s in sampled)
            print(f"{name:8} {whole / count:6.1%} of {count} stacks are complete", flush=True)


def perfs_lines(program):
    """Each sample goes to its innermost frame in the program."""
    quietly([*RECORD, "-F", "499", "-o", "perf.data", *RUN, program])
    script = ["perf", "script", "-F", "ip,dso", "--no-inline", "--comms", program.name]
    samples = subprocess.check_output(script, text=True).strip().split("\n\n")
    found = [re.search(rf"(\w+) \({program}\)", each) for each in samples]
    addresses = "\n".join(each[1] for each in found if each)
    places = subprocess.check_output(["addr2line", "-e", program], input=addresses, text=True)
    counts = Counter(map(int, re.findall(r"lines\.c:(\d+)", places)))
    return {line: count / len(found) for line, count in counts.items()}


def py_spys_lines(script):
    spy = ["py-spy", "record", "--nonblocking", "-r", "499", "-f", "raw", "-o", "spy.txt"]
    counts, output = Counter(), Path("spy.txt")
    output.unlink(missing_ok=True)
    with subprocess.Popen(
        [*RUN, "sh", "-c", 'echo $$; exec "$@"', "sh", sys.executable, script],
        stdout=subprocess.PIPE,
    ) as job:
        pid = job.stdout.readline().strip()
        time.sleep(0.05)
        subprocess.run([*spy, "-p", pid], capture_output=True)
    for stack, _, count in (row.rpartition(" ") for row in output.read_text().splitlines()):
        counts[int([0, *re.findall(r"lines\.py:(\d+)\)", stack)][-1])] += int(count)
    return {line: count / counts.total() for line, count in counts.items() if line}


def largest_gap(ours, theirs):
    return 100 * max(abs(ours.get(line, 0) - theirs.get(line, 0)) for line in ours | theirs)


def agreement(rounds):
    """Both tools watch the same run."""
    program = build("lines", Path("lines").resolve(), "-O2", "-g")
    peers = {"perf": (perfs_lines, program), "py-spy": (py_spys_lines, FOLDER / "lines.py")}
    for name, (measure, job) in peers.items():
        gaps = []
        for _ in range(rounds if shutil.which(name) else 0):
            theirs = measure(job)
            ours = {each.line: each.share for each in counterd.classify("job.db").lines}
            gaps.append(f"{largest_gap(ours, theirs):.1f}")
        print(f"largest gap of any line to {name}, in points: {', '.join(gaps)}", flush=True)


def size():
    program = build("lines", Path("lines").resolve(), "-O2", "-g")
    for rate in (100, 1000):
        quietly([*RUN, "--sample-rate", str(rate), program])
        quietly([*RECORD, "-F", str(rate), "-o", "perf.data", program])
        ours, theirs = (Path(name).stat().st_size for name in ("job.db", "perf.data"))
        print(f"at {rate} Hz: {ours / 1e3:.0f} kB, 1/{theirs / ours:.0f} of perf's")


def delay(programs):
    """From the job's end to the verdict's."""
    quietly(APPLICATIONS["g++"])
    usual = [["./templates"], [sys.executable, "-c", NUMPY]]
    for command in itertools.chain(usual, ([each] for each in programs)):
        script = '"$@" > /dev/null 2>&1; date +%s.%N'
        shown = [*RUN[:2], "-o", *RUN[3:], "sh", "-c", script, "sh", *command]
        ended = subprocess.run(shown, capture_output=True, check=True).stdout
        print(f"{Path(command[0]).name:12} verdict after {time.time() - float(ended):.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["complete", "agreement", "size", "delay"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--large", nargs="*", default=[], type=os.path.abspath, help="programs")
    arguments = parser.parse_args()
    parts = {
        "complete": completeness,
        "agreement": lambda: agreement(arguments.rounds),
        "size": size,
        "delay": lambda: delay(arguments.large),
    }
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("templates.cpp").write_text(TEMPLATES)
        for name in arguments.parts:
            parts[name]()


if __name__ == "__main__":
    main()

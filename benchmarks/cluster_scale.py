"""Time and memory of `counterd cluster` on many job files, one of them damaged.

python -m benchmarks.cluster_scale JOB.db... [--jobs 1000 10000]

The files are copies of those given, each with noise on the profile that it carries.
"""

import argparse
import contextlib
import json
import random
import shutil
import sqlite3
import sys
import tempfile
from pathlib import Path

from sklearn.metrics import adjusted_rand_score

from benchmarks.timing import time_command


def make_copies(originals, folder, first, stop):
    noise = random.Random(first)
    for number in range(first, stop):
        copy = shutil.copy(originals[number % len(originals)], folder / f"{number}.db")
        with contextlib.closing(sqlite3.connect(copy, isolation_level=None)) as file:
            file.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF")
            (text,) = file.execute("SELECT value FROM facts WHERE key = 'verdict'").fetchone()
            verdict = json.loads(text)
            profile = verdict["profile"]
            verdict["profile"] = {k: v * noise.lognormvariate(0, 0.07) for k, v in profile.items()}
            file.execute("UPDATE facts SET value = ? WHERE key = 'verdict'", [json.dumps(verdict)])


def measure(folder, kinds):
    command = [sys.executable, "-m", "counterd", "cluster", "--json", "-o", "groups.html", "jobs"]
    cost = time_command(command, cwd=folder)
    found = json.loads(cost.output)
    pairs = [
        (number, int(Path(member).stem) % kinds)
        for number, cluster in enumerate(found["clusters"])
        for member in cluster["members"]
    ]
    print(
        f"{len(pairs):,} jobs: {cost.seconds:.1f} s, {cost.megabytes:.0f} MB "
        "(target for 10,000: 30 s, 1 GB), "
        f"{len(found['clusters'])} groups from {kinds} programs, adjusted Rand index "
        f"{adjusted_rand_score(*zip(*pairs, strict=True)):.2f}, {len(found['skipped'])} skipped"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("originals", nargs="+", type=Path)
    parser.add_argument("--jobs", type=int, nargs="+", default=[1000, 10_000])
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, made = Path(scratch, "jobs"), 0
        folder.mkdir()
        (folder / "damaged.db").write_bytes(given.originals[0].read_bytes()[:5000])
        for count in sorted(given.jobs):
            make_copies(given.originals, folder, made, count)
            measure(scratch, len(given.originals))
            made = count


if __name__ == "__main__":
    main()

"""The size of job files beside perf's CSV, and the speed of `classify` on a usual job and a day's.

The day is a real recording of 86,400 ticks, taken a thousand times as fast. Its times are then
stretched to a busy second a tick, and its samples repeated up to the most that a day can leave.
"""

import sqlite3
import statistics
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks.timing import time_command

COUNTERD = [sys.executable, "-m", "counterd"]
DAY, RUNS = 86_400, 3
SERIES = ("usage", "readings", "samples", "footprints", "node")
WORK = """import json, re, time
end = time.monotonic() + {}
while time.monotonic() < end: re.findall("[0-9]+", json.dumps(sorted(map(str, range(9999)))))"""
STRETCH = """
UPDATE ticks SET end_us = (tick + 1) * 1000000;
UPDATE usage SET user_us = 980000 + abs(random()) % 9000, system_us = abs(random()) % 9000,
    cpu_wait_us = abs(random()) % 2000;
UPDATE jobs SET elapsed_s = (SELECT count(*) FROM ticks);
CREATE TEMP TABLE seen AS SELECT site, reach_kb FROM samples;
INSERT OR IGNORE INTO samples
SELECT job, tick, site, 1, reach_kb FROM ticks, (VALUES (0), (1), (2)) AS draw
JOIN seen ON seen.rowid = 1 + (tick * 3 + draw.column1) % (SELECT count(*) FROM seen);
CREATE TEMP TABLE called AS SELECT site, max(stack) AS stack FROM stack_samples GROUP BY site;
CREATE INDEX temp.called_site ON called (site);
DELETE FROM stack_samples;
INSERT INTO stack_samples
SELECT job, tick, stack, site, 0, samples FROM samples JOIN called USING (site);
"""


def record(path, seconds, *options):
    work = [sys.executable, "-c", WORK.format(seconds)]
    subprocess.run([*COUNTERD, "run", "-q", "-o", path, *options, "--", *work], check=True)


def stored_values(path):
    """Measured values alone: keys, and the clocks of counter groups, do not count."""
    keys = {"job", "tick", "grp", "site", "enabled_ns", "running_ns", "disk"}
    with closing(sqlite3.connect(path)) as database:
        return sum(
            database.execute(f"SELECT count([{column}]) FROM {table}").fetchone()[0]
            for table in SERIES
            for _, column, *_ in database.execute(f"PRAGMA table_info({table})").fetchall()
            if column not in keys
        )


def main():
    folder = Path(sys.argv[1] if sys.argv[1:] else tempfile.mkdtemp())
    usual, day, csv = folder / "usual.db", folder / "day.db", folder / "perf.csv"
    if not day.exists():
        record(usual, 5)
        record(day, DAY / 1000 * 1.4, "--interval", "0.001")
        subprocess.run(
            ["perf", "stat", "-x,", "-I100", "-o", csv, sys.executable, "-c", WORK.format(2)]
        )
        with closing(sqlite3.connect(day)) as database:
            for table in (*SERIES, "ticks", "disks", "stack_samples"):
                database.execute(f"DELETE FROM {table} WHERE tick >= {DAY}")
            database.executescript(f"{STRETCH} VACUUM;")
    counted = [line for line in csv.read_text().splitlines()[2:] if "<not" not in line]
    short, long = (path.stat().st_size / stored_values(path) for path in (usual, day))
    print(f"bytes a value: {short:.1f} for the usual job, {long:.1f} for the day;", end=" ")
    print(
        f"perf's CSV {statistics.mean(map(len, counted)) + 1:.0f};"
        f" a day is {day.stat().st_size / 1e6:.1f} MB"
    )
    pandas_s = time_command([sys.executable, "-c", "import pandas"], RUNS).seconds
    usual_s = time_command([*COUNTERD, "classify", usual], RUNS).seconds
    print(f"usual job: {usual_s:.2f} s, {usual_s / pandas_s:.2f} of importing pandas")
    seconds, megabytes, _ = time_command([*COUNTERD, "classify", day], RUNS)
    with closing(sqlite3.connect(day)) as database:
        (ticks,) = database.execute("SELECT count(*) FROM ticks").fetchone()
    print(f"{ticks:,} ticks: {seconds:.2f} s, {megabytes:.0f} MB")


if __name__ == "__main__":
    main()

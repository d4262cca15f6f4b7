"""The fleet view of 100,000 job files, the first time and the second.

The files are copies of real recordings, laid out as the daemon does. Each has its own identity,
user, host and time, and its clock stretched to an hour or more. In a tenth, half of the CPU time is
rewritten as a wait for a neighbour. All have a Slurm allocation. At the end, empty folders stand
for nine earlier weeks of as many jobs.

    python -m benchmarks.fleet [--files N] [--keep FOLDER]
"""

import argparse
import json
import os
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.programs import build
from benchmarks.timing import time_command
from counterd.base.daemon.places import REOPENED
from counterd.report.judging import store_verdict
from counterd.store.allocation import ALLOCATION, Allocation
from counterd.store.files import JobFile
from counterd.store.reader import read_jobs

COUNTERD = [sys.executable, "-m", "counterd"]
PROGRAMS = {"chase": 256, "triad": 256, "horner": 1, "naps": 1, "python": None}
STRETCH, HOSTS, USERS, DAYS = 3000, 125, 200, 7
SLOWED_SHARE = 0.1
QUIET = f"""
UPDATE ticks SET end_us = end_us * {STRETCH};
UPDATE usage SET user_us = (user_us + cpu_wait_us) * {STRETCH}, system_us = system_us * {STRETCH},
    cpu_wait_us = 0;
UPDATE node SET steal_us = 0, elsewhere_us = 0, recorder_us = 0, cpus = 1,
    busy_us = (SELECT user_us + system_us FROM usage WHERE usage.tick = node.tick);
UPDATE jobs SET elapsed_s = elapsed_s * {STRETCH}, origin = 'daemon';
DELETE FROM facts WHERE key IN ('verdict', 'earlier_runs');"""
SLOWED = "UPDATE usage SET cpu_wait_us = user_us / 2, user_us = user_us / 2;"
OWN_ALLOCATION = """UPDATE facts SET value = json_set(
    value, '$.request.allocation.job', ?, '$.request.allocation.account', ?
) WHERE key = 'verdict'"""
ASKED = Allocation("slurm", "0", "c", state="COMPLETED", nodes=1, tasks=1, cpus=2, memory=2**30)
EARLIER_WEEKS = 9


def templates(folder):
    """For each program, its quiet recording and its slowed one, in memory."""
    kernels, made = build("kernels", folder / "kernels", "-O2"), []
    for name, mebibytes in PROGRAMS.items():
        work = [kernels, name, str(mebibytes), "1"]
        work = work if mebibytes else [sys.executable, "-c", "sorted(map(str, range(4_000_000)))"]
        recording = folder / f"{name}.db"
        subprocess.run([*COUNTERD, "run", "-q", "-o", recording, "--", *work], check=True)
        made.append([rewritten(recording, script) for script in (QUIET, QUIET + SLOWED)])
    return made


def rewritten(recording, script):
    path = recording.with_suffix(".copy")
    with JobFile.create(path, overwrite=True) as file:
        writer = file.merge(*read_jobs(recording))
        file.connection.executescript(script)
        writer.set_fact(ALLOCATION, ASKED)
        store_verdict(writer)
    memory = sqlite3.connect(":memory:", isolation_level=None)
    memory.deserialize(path.read_bytes())
    return memory


def make(archive, files):
    chance, now = random.Random(0), time.time()
    with tempfile.TemporaryDirectory() as folder:
        made = templates(Path(folder))
    for number in range(files):
        application, user = int(chance.paretovariate(0.6)) % 300, chance.randrange(USERS)
        database = made[application % len(made)][1 if chance.random() < SLOWED_SHARE else 0]
        host, start = chance.randrange(HOSTS), now - 86_400 * chance.uniform(0.25, DAYS - 0.1)
        database.execute(
            "UPDATE jobs SET uuid = ?, name = ?, user = ?, host = ?, started_at = ?",
            (f"{number:032x}", f"app{application}", f"user{user}", f"node{host}", start),
        )
        database.execute(OWN_ALLOCATION, (str(number), f"group{user % 20}"))
        path = archive / str(1000 + user) / str(number) / f"{number}.node{host}.db"
        path.parent.mkdir(parents=True)
        path.write_bytes(database.serialize())
    for database in (each for pair in made for each in pair):
        database.close()


def add_earlier_weeks(archive, files):
    """Their files would never be looked at."""
    (archive / REOPENED).mkdir(exist_ok=True)
    for number in range(files, (1 + EARLIER_WEEKS) * files):
        (folder := archive / str(1000 + number % USERS) / str(number)).mkdir(exist_ok=True)
        os.utime(folder, (time.time() - 86_400 * (2 + DAYS * number / files),) * 2)


def forget_pages(archive):
    os.sync()
    for path in archive.glob("*/*/*.db"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def cost(command, cache):
    """Seconds, the peak megabytes of all its processes together, and what it printed."""
    environment, peak = {**os.environ, "XDG_CACHE_HOME": cache}, 0
    with ThreadPoolExecutor() as pool:
        timing = pool.submit(time_command, command, env=environment)
        while wait([timing], timeout=0.1).not_done:
            with suppress(psutil.Error):
                family = psutil.Process().children(recursive=True)
                own = [each for each in family if "pyperf" not in " ".join(each.cmdline())]
                peak = max(peak, sum(each.memory_info().rss for each in own))
    seconds, megabytes, output = timing.result()
    return seconds, max(peak / 1e6, megabytes), output


def report(archive, cache, what, target, *options):
    command = [*COUNTERD, "report", archive, "--since", f"{DAYS}d", "--json", *options]
    seconds, megabytes, output = cost(command, cache)
    found = json.loads(output)
    print(
        f"{what}: {seconds:.1f} s, {megabytes:.0f} MB (targets: {target} s, 1000 MB);"
        f" {found['files_read']:,} files read, {found['jobs']:,} jobs,"
        f" {found['slowed_jobs']:,} slowed, {len(found['pairs']):,} pairs",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--keep", type=Path, help="make the archive here, or reuse it")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        archive = options.keep or Path(cache, "archive")
        if not archive.exists():
            make(archive, options.files)
        forget_pages(archive)
        report(archive, cache, "first call, from the disk", 120)
        report(archive, cache, "second call", 5)
        report(archive, cache, "second call, with the page", 5, "-o", f"{cache}/fleet.html")
        seconds = cost(["find", archive, "-type", "f", "-printf", "%s %T@\n"], cache)[0]
        print(f"for scale, find lists each file's size and time in {seconds:.1f} s")
        report(archive, f"{cache}/other", "first call, two Dask workers", 120, "--workers", "2")
        add_earlier_weeks(archive, options.files)
        report(archive, cache, "with the earlier weeks, when it first meets them", 120)
        report(archive, cache, "with the earlier weeks, again", 5)


if __name__ == "__main__":
    main()

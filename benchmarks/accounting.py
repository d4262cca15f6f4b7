"""The fleet view of a million rows of sacct, beside pandas reading the same file.

The rows are made up, in the form of Slurm 22.05: once with steps, and once with jobs alone.

    python -m benchmarks.accounting [--rows N]
"""

import argparse
import json
import random
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.fleet import COUNTERD, cost
from counterd.inputs.sacct.table import FORMAT

PANDAS = "import sys, pandas; pandas.read_csv(sys.argv[1], sep='|', low_memory=False)"
STATES = ["COMPLETED"] * 16 + ["FAILED", "TIMEOUT", "CANCELLED by 1501", "OUT_OF_MEMORY"]


def clock(seconds):
    days, rest = divmod(int(seconds), 86_400)
    return (f"{days}-" if days else "") + time.strftime("%H:%M:%S", time.gmtime(rest))


def rows_of(number, chance, has_steps):
    user, state = int(chance.paretovariate(0.4)) % 900, chance.choice(STATES)
    cpus, gib, gpus = 2 ** chance.randrange(7), 2 ** chance.randrange(1, 8), user % 7 == 0
    nodes, elapsed_s = 1 + (cpus > 32), int(chance.lognormvariate(7, 1.5)) + 1
    start = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(1.76e9 + 30 * number))
    name = f"{number - number % 50}_{number % 50}" if number % 250 < 50 else number
    given = f"cpu={cpus},{'gres/gpu=1,' * gpus}mem={gib}G,node={nodes}"
    cpu, kib = clock(elapsed_s * cpus * chance.random()), int(gib * 2**20 * chance.random() ** 2)
    when = f"{state}|0:0|{start}|{elapsed_s}"
    yield (
        f"{name}|{number}|big|user{user}|group{user % 60}|part{user % 5}|{when}|1440|{cpus}"
        f"|{nodes}||{given}|{gib}G|{cpu}|||app{user % 200}-{number % 999}\n"
    )
    used = f"cpu={cpu},energy=0,fs/disk=37123,{'gres/gpuutil=9,' * gpus}mem={kib}K,pages=6,vmem=9G"
    for step in ("batch", "0") if has_steps else ():
        yield (
            f"{name}.{step}|{number}.{step}|big||group{user % 60}||{when}||{cpus}|{nodes}|{nodes}"
            f"|{given}||{cpu}|{kib}K|{used}|{step}\n"
        )


def make(path, rows, has_steps):
    chance = random.Random(0)
    with path.open("w") as file:
        file.write(FORMAT.replace(",", "|") + "\n")
        for number in range(1, 1 + (-(-rows // 3) if has_steps else rows)):
            file.writelines(rows_of(number, chance, has_steps))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "sacct.txt")
        for has_steps in (True, False):
            make(path, rows, has_steps)
            seconds, megabytes, output = cost(
                [*COUNTERD, "report", path, "--fleet", "--json"], folder
            )
            peer_s, peer_mb, _ = cost([sys.executable, "-c", PANDAS, path], folder)
            print(
                f"{json.loads(output)['jobs']:,} jobs in {rows:,} rows: {seconds:.1f} s,"
                f" {megabytes:.0f} MB (targets: 10 s, 1000 MB);"
                f" pandas only reads them in {peer_s:.1f} s, {peer_mb:.0f} MB"
            )


if __name__ == "__main__":
    main()

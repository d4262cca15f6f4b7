"""Time programs against their twins, and record them. Needs cc and an idle machine.

    python -m benchmarks.twins.measure FOLDER [SET...] [--minutes M] [--record-again]

It goes on where it stopped. --record-again keeps the timings, after a change to the recorder.
"""

import argparse
import json
import os
import sys
import time
from functools import partial
from pathlib import Path

from benchmarks.twins import compiled, library
from counterd.studies.calibration.twins import kernels
from counterd.studies.calibration.twins.bench import serve
from counterd.studies.calibration.twins.measuring import Bench

SETS = {
    "generated": partial(kernels.programs, 1, 384),
    "compiled": compiled.programs,
    "library": partial(library.programs, "fitted"),
    "unseen": partial(library.programs, "unseen"),
    "threaded": compiled.threaded,
}
RECORDED_S = 0.2


def measure(folder, name, deadline, record_again):
    folder.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-m", __spec__.name, "--serve", ".", name]
    with Bench(command, os.sched_getaffinity(0) if name == "threaded" else None) as bench:
        for program in SETS[name]():
            timings, job = (folder / f"{program.name}.{suffix}" for suffix in ("json", "db"))
            if time.monotonic() > deadline:
                return
            if not timings.exists():
                timings.write_text(json.dumps(bench.measure(program.name, job, RECORDED_S)))
            elif record_again or not job.exists():
                bench.measure(program.name, job, RECORDED_S, timed=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sets", nargs="*", default=list(SETS))
    parser.add_argument("--minutes", type=float, default=float("inf"))
    parser.add_argument("--record-again", action="store_true")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    deadline = time.monotonic() + 60 * given.minutes
    for name in given.sets:
        if given.serve:
            serve(SETS[name]())
        else:
            measure(given.folder / name, name, deadline, given.record_again)


if __name__ == "__main__":
    main()

"""Measure the dwarfs' timer-sample profiles, which ship as references for jobs on a CPU.

python -m benchmarks.dwarf_references
"""

import os
import tempfile
from pathlib import Path

from benchmarks.sampled_references import write
from counterd.classifiers.core.resemblance import SHIPPED, Reference
from counterd.collectors import machine
from counterd.report.judging import judge
from counterd.store.reader import read_jobs
from counterd.studies.dwarfs.catalogue import DWARFS
from counterd.studies.dwarfs.study import run_dwarfs

SIZE = "medium"


def main():
    os.environ["POCL_MAX_PTHREAD_COUNT"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "dwarfs.db")
        runs = run_dwarfs(size=SIZE, devices=["cpu"], repeats=20, output=path)
        assert all(run.verified and run.label for run in runs), runs
        references = [
            Reference(f"dwarf/{run.dwarf}", judge(job).profile, DWARFS[run.dwarf].problem, SIZE)
            for run, job in zip(runs, read_jobs(path), strict=True)
        ]
    source = (
        f"Timer samples of our dwarfs under PoCL on one thread of an"
        f" {machine.describe()['processor']}. Made by benchmarks/dwarf_references.py."
    )
    write(SHIPPED / "dwarfs.json", source, references)
    for run, reference in zip(runs, references, strict=True):
        print(f"{run.dwarf:13} {run.label:17} asleep {reference.profile['asleep']:.2f}")


if __name__ == "__main__":
    main()

"""Measure the timer-sample profiles that ship as references.

    python -m benchmarks.sampled_references [--classes A W] [--build FLAGS BIN_DIR]...

Without --build it profiles our own kernels. Profiles of other builds and classes are kept.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

from counterd.classifiers.core.resemblance import SHIPPED, pack, unpack
from counterd.collectors import machine
from counterd.npb.problems import KERNELS
from counterd.npb.programs import official_program
from counterd.studies.calibration.calibrate import reference_from
from counterd.studies.calibration.suite import official_run, own_run

FILE = SHIPPED / "npb_samples.json"


def write(path, source, references):
    """One reference a line, so that a change can be read."""
    packed = pack(references)
    lines = ",\n".join(json.dumps(entry, separators=(",", ":")) for entry in packed["references"])
    head = f'"source": {json.dumps(source)},\n"traits": {json.dumps(packed["traits"])}'
    path.write_text(f'{{{head},\n"references": [\n{lines}\n]}}\n')


def undisturbed(run):
    """These programs never sleep, so a run that did was stopped from outside."""
    for _ in range(3):
        if (found := reference_from(run)).profile["asleep"] < 0.1:
            return found
    raise SystemExit(f"{run.name} was disturbed three times; use an idle machine")


def measure(builds, classes):
    for size_class in classes:
        for kernel in KERNELS:
            if not builds:
                yield undisturbed(own_run(kernel, size_class, 1, at_least_s=2))
            for flags, folder in builds:
                program = official_program(Path(folder), kernel, size_class)
                found = undisturbed(official_run([str(program)], kernel, size_class, 1))
                yield replace(found, variant=f"{found.variant} {flags.strip()}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--classes", nargs="+", default=["A"])
    parser.add_argument("--build", nargs=2, action="append", default=[], metavar=("FLAGS", "DIR"))
    given = parser.parse_args()
    measured = list(measure(given.build, given.classes))
    earlier = unpack(json.loads(FILE.read_text())) if FILE.exists() else []
    merged = {(each.name, each.variant): each for each in [*earlier, *measured]}
    source = (
        f"Timer samples on one thread of an {machine.describe()['processor']}: our kernels, and "
        "the official NPB 3.4.1 OpenMP programs. Made by benchmarks/sampled_references.py."
    )
    write(FILE, source, [merged[key] for key in sorted(merged)])


if __name__ == "__main__":
    main()

"""How often official NPB runs are recognised, and how often other programs are.

    python -m benchmarks.recognition --calibrate BIN_DIR --test BIN_DIR... [--keep FOLDER]

Build the tested programs with flags that neither the calibration nor the shipped references have.
Except in the third figure, no run is compared with a reference of its own class. --keep holds the
recordings for the next time.
 --spreads also prints how much each feature varies, for `fingerprint.SPREADS`.
"""

import argparse
import json
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pandas as pd

from benchmarks.other_programs import other_programs
from counterd.classifiers.core.fingerprint import SPREADS, has_fingerprint
from counterd.classifiers.core.resemblance import pack, recognise, resemblances, shipped, unpack
from counterd.npb.problems import KERNELS
from counterd.npb.programs import official_program
from counterd.report.judging import judge
from counterd.studies.calibration.calibrate import official_runs, reference_from
from counterd.studies.runner.experiment import Experiment
from counterd.studies.runner.runs import Run

CPU_LIMITS_S = {"W": 3, "A": 3, "B": 6}


def npb_runs(folders):
    for number, folder in enumerate(folders):
        for kernel in KERNELS:
            for size_class, limit in CPU_LIMITS_S.items():
                if program := official_program(folder, kernel, size_class):
                    threads = 1 + number % 2
                    yield Run(
                        ["sh", "-c", f'ulimit -c 0; ulimit -t {limit}; "$0"', str(program)],
                        str(program),
                        {"kernel": kernel, "class": size_class},
                        env={"OMP_NUM_THREADS": str(threads)},
                    )


def calibration(bin_dir, file):
    if not file.exists():
        file.write_text(json.dumps(pack([reference_from(run) for run in official_runs(bin_dir)])))
    return unpack(json.loads(file.read_text()))


def answer(verdict, references):
    return recognise(verdict.profile, references, (spot.function for spot in verdict.hotspots))


def report(title, references, official, others):
    answers = []
    for run, verdict in official:
        usable = [each for each in references if run.params["class"] not in each.variant.split()]
        answers.append((run, answer(verdict, usable)))
    missed = [(run, name) for run, name in answers if name != f"npb/{run.params['kernel']}"]
    taken = [(run.name, name) for run, v in others if (name := answer(v, references))]
    print(
        f"{title}: {1 - len(missed) / len(answers):.1%} of {len(answers)} official runs "
        f"(target 95% or more; {sum(name is not None for _, name in missed)} taken for another), "
        f"{len(taken) / len(others):.1%} of {len(others)} other programs (target 2% or less)"
    )
    print("  missed:", dict(Counter(Path(run.name).stem for run, _ in missed)), "taken:", taken)


def print_spreads(official):
    usable = [
        (run.params["kernel"], profile) for run, profile in official if has_fingerprint(profile)
    ]
    table = pd.DataFrame([profile for _, profile in usable], [kernel for kernel, _ in usable])
    values = table[list(SPREADS)].apply(lambda c: c if c.name.startswith("code") else c**0.5)
    many, few = table.samples > 200, table.samples < 100
    gaps = values[few] - values[many].groupby(level=0).mean().loc[values[few].index]
    noise = (gaps**2).mul(table.samples[few].to_numpy(), axis=0).mean() ** 0.5
    spread = values[many].groupby(level=0).var().mean() ** 0.5
    print(pd.DataFrame({"spread": spread, "of one sample": noise}).round(3))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calibrate", type=Path, required=True)
    parser.add_argument("--test", type=Path, nargs="+", required=True)
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--spreads", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = given.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        calibrated = calibration(given.calibrate, folder / "calibration.json")
        programs = [Run(command, name) for name, command in other_programs(Path(scratch)).items()]
        with Experiment(folder / "runs.db") as runs:
            official, others = (
                [(run, judge(runs.job(runs.run(run)))) for run in some]
                for some in (npb_runs(given.test), programs)
            )
    everything = [*(replace(each, variant="") for each in shipped()), *calibrated]
    report("calibrated", [*shipped(), *calibrated], official, others)
    report("the calibration without the shipped references", calibrated, official, others)
    report("calibrated, with the shipped references of every class", everything, official, others)
    official = [(run, verdict.profile) for run, verdict in official]
    first = [resemblances(p, shipped())[0].name[4:] == run.params["kernel"] for run, p in official]
    print(f"uncalibrated, it resembles its own kernel most: {sum(first) / len(first):.1%}")
    if given.spreads:
        print_spreads(official)


if __name__ == "__main__":
    main()

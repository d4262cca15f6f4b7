"""Labels and costs against the truth that twins give, from what `measure` left in FOLDER.

    python -m benchmarks.twins.score FOLDER [--sets SET...] [--ship | --as-installed] [--misses]

Each program is judged by a model that saw nothing of its family. --ship writes the model that is
fitted on all but the unseen library code and the threaded programs. --as-installed fits nothing,
and scores the shipped model and that of `counterd calibrate`.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.twins.measure import SETS
from counterd.base.plain import plain
from counterd.classifiers.core import costs, limits, sampling
from counterd.classifiers.core.diagnosis import CONFIDENT
from counterd.classifiers.core.labels import Family, belongs_to
from counterd.collectors import machine
from counterd.store import calibrations
from counterd.store.facts import MACHINE
from counterd.store.reader import read_jobs
from counterd.studies.calibration.twins.fitting import example_of, fit
from counterd.studies.calibration.twins.measuring import share_lost
from counterd.verdict.machine import caches_of, calibrated_cost_model
from counterd.verdict.timeline import join, read_windows

FITTED = ("generated", "compiled", "library")
CAUSES = ("data", "branch", "sync")
CLEARLY_LOST, CLEARLY_NOT = 0.5, 0.25


class Case:
    def __init__(self, folder, part, program):
        self.part, self.name, self.family = part, program.name, program.family
        self.timings = json.loads((folder / part / f"{program.name}.json").read_text())
        job = read_jobs(folder / part / f"{program.name}.db")[0]
        self.example = example_of(program, self.timings, job)
        self.lost = {cause: share_lost(program, self.timings, cause) for cause in CAUSES}
        self.whole, self.caches = join(read_windows(job)), caches_of(job)
        self.processor = costs.kind_of_processor(job.fact(MACHINE).model)

    def clear_labels(self):
        large = {cause for cause, lost in self.lost.items() if (lost or 0) >= CLEARLY_LOST}
        is_small = None not in self.lost.values() and sum(self.lost.values()) <= CLEARLY_NOT
        return {"compute"} if is_small else large

    def judged(self, model):
        time, samples = self.whole.time, self.whole.samples
        found = limits.judge(time, samples, None, self.caches, self.whole.resident, model)
        is_data = belongs_to(found.label, Family.CACHE, Family.MAIN_MEMORY)
        label, clear = "data" if is_data else found.label, self.clear_labels()
        limiting = {cause for cause, lost in self.lost.items() if (lost or 0) >= costs.LIMITING}
        row = {"part": self.part, "name": self.name, "label": label, "confidence": found.confidence}
        row["right"] = float(label in clear) if clear else np.nan
        if None not in self.lost.values():
            row["holds"] = float(label in (limiting or {"compute"}))
        user_share = time.user_cpu_s / (time.user_cpu_s + time.system_cpu_s)
        for cause, cost in sampling.costs_of(samples, model, user_share)._asdict().items():
            if cost and (lost := self.lost[cause]) is not None:
                row |= {cause: lost, f"{cause} error": 100 * abs(cost.share - lost)}
                row[f"{cause} covered"] = 100.0 * (cost.low <= round(lost, 2) <= cost.high)
                if cause in self.timings:  # the others are 0 by construction, and easy
                    row[f"{cause} error, timed"] = row[f"{cause} error"]
                    row[f"{cause} covered, timed"] = row[f"{cause} covered"]
                    row[f"{cause} width"] = 100 * (cost.high - cost.low)
        return row


def summary(rows):
    clear = rows.dropna(subset="right")
    confident = clear[clear.confidence >= CONFIDENT]
    return pd.Series(
        {
            "programs": len(rows),
            "clear": len(clear),
            "right": 100 * clear.right.mean(),
            "confident": 100 * len(confident) / len(clear),
            "of those wrong": 100 - 100 * confident.right.mean(),
            **rows.filter(regex="error|covered|width").mean().sort_index(),
        }
    )


def report(title, rows, misses=False):
    table = pd.DataFrame(rows)
    parts = {part: summary(each) for part, each in table.groupby("part", sort=False)}
    if table.part.isin(FITTED).any():
        parts["fitted sets"] = summary(table[table.part.isin(FITTED)])
    print(f"\n{title}\n{pd.DataFrame(parts).round(1).to_string()}")
    if misses:
        wrong = table[table.right == 0]
        print(wrong[["part", "name", "label", "confidence", "data", "branch"]].round(2).to_string())
    return table


def report_installed(cases, misses):
    shipped = costs.shipped().applied_to(cases[0].processor)
    report("As shipped", [case.judged(shipped) for case in cases], misses)
    calibration = calibrations.load(str(machine.describe()["model"]))
    if calibration and (own := calibrated_cost_model(calibration)):
        report("After calibrate", [case.judged(own) for case in cases], misses)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", default=list(SETS))
    parser.add_argument("--ship", action="store_true")
    parser.add_argument("--misses", action="store_true")
    parser.add_argument("--as-installed", action="store_true")
    given = parser.parse_args()
    cases = [Case(given.folder, part, program) for part in given.sets for program in SETS[part]()]
    if given.as_installed:
        report_installed(cases, given.misses)
        return
    fitted, processor = [case for case in cases if case.part in FITTED], cases[0].processor
    whole = fit([case.example for case in fitted], processor)
    if given.ship:
        costs.PARAMETERS.write_text(json.dumps(plain(whole), indent=1) + "\n")
    models = {
        family: fit([case.example for case in fitted if case.family != family], processor)
        for family in {case.family for case in fitted}
    }
    rows = [case.judged(models[case.family] if case.part in FITTED else whole) for case in cases]
    table = report("Whole families left out", rows, given.misses)
    print("Targets: right 90, confident 50, wrong 3, errors 12 and 6, covered 85 to 95")
    bins = pd.cut(table.confidence, [0, 0.6, 0.7, 0.8, 0.9, 1])
    print(
        table.groupby(bins, observed=True).agg({"confidence": "mean", "holds": ["mean", "count"]})
    )
    # As `calibrate` does, from a model that lacks the generated kernels.
    prior = fit([case.example for case in fitted if case.part != "generated"], processor)
    local = fit(
        [case.example for case in fitted if case.part == "generated"][:160], processor, prior
    )
    report("Refitted on 160 kernels", [c.judged(local) for c in cases if c.part != "generated"])


if __name__ == "__main__":
    main()

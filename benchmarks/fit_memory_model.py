"""Fits the memory-bound model, and scores the counter labels with each data set left out in turn.

    COUNTERD_CORPUS=... python -m benchmarks.fit_memory_model [--write]

No event that defines a set's truth is among its signals. PolyBench's truth is the slowdown under
throttled DRAM, which is not a share of stalls, so it is scored but never fitted on.
"""

import argparse
import itertools
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score

from counterd.classifiers.core.counter_rules import classify_counters
from counterd.classifiers.core.diagnosis import CONFIDENT
from counterd.classifiers.core.labels import LABELS, Family, belongs_to
from counterd.classifiers.core.memory_model import PARAMETERS, MemoryModel
from counterd.classifiers.core.metrics import Processor, compute_metrics
from counterd.collectors.counters.tables import load_table

UNFITTED = "polybench-throttle"
MEMORY_LABELS = {label for label in LABELS if belongs_to(label, Family.MAIN_MEMORY, Family.CACHE)}
SHAPES = list(itertools.product([0.1, 0.15, 0.2, 0.25], [1, 2, 4], [0.5, 1, 2, 4]))


def wide(path):
    rows = pd.read_csv(path, dtype={"size": str}, keep_default_na=False)
    keys = ["machine", "workload", "size", "threads", "config"]
    return rows.pivot_table(index=keys, columns="event", values="value").reset_index()


def data_sets(data):
    """For each set: its rows, its processor's table, and each signal's column."""
    dacapo = wide(data / "counters/dacapo_zen4.csv")
    dacapo["slots"] = 6 * dacapo.CYCLES
    yield (
        *("zen4-dacapo", dacapo, "zen4"),
        {
            "cycles": dacapo.CYCLES,
            "instructions": dacapo.IPC * dacapo.CYCLES,
            "llc_misses": dacapo.LLCMPKI * dacapo.IPC * dacapo.CYCLES / 1000,
            "l1_misses": dacapo.DC_MISS,
            "slots": dacapo.slots,
            "frontend_slots": dacapo.FE_STALLS,
            "bad_speculation_slots": dacapo.BAD_SPECULATION * dacapo.slots,
            "sibling_slots": dacapo.SMT_CONTENTION * dacapo.slots,
        },
    )
    spec = pd.read_csv(data / "interference/spec_cache_ways.csv").query("ways == 11")
    yield (
        *("spec-ways", spec, "skylake"),
        {
            "cycles": 1000 / spec.ipc,
            "instructions": 1000,
            "llc_fills": spec.llcmpki,
            "l2_fills": spec.llcrpki,
            "execution_stalls": spec.stalls_total * 1000 / spec.ipc,
        },
    )
    rows = wide(data / "counters/npb_broadwell.csv")
    names = {"cycles": "cycles", "instructions": "instructions"}
    columns = names | {"llc_fills": "l3miss", "l2_fills": "l2miss"}
    yield "broadwell", rows, "broadwell", {signal: rows[c] for signal, c in columns.items()}
    rows = wide(data / "counters/npb_grace.csv")
    columns = {
        "cycles": "TOT_CYC",
        "instructions": "TOT_INS",
        "llc_fills": "L3_DCM",
        "l2_fills": "L2_TCM",
        "l1_misses": "L1_DCM",
        "branch_misses": "BR_MSP",
    }
    yield "grace", rows, "neoverse_v2", {signal: rows[f"PAPI_{c}"] for signal, c in columns.items()}
    rows = wide(data / "counters/npb_skylake.csv").query("size == 'A'")
    columns = {
        "cycles": "PAPI-TOT-CYC",
        "instructions": "PAPI-TOT-INS",
        "llc_misses": "OFFCORE-REQUESTS-L3-MISS-DEMAND-DATA-RD",
        "l2_misses": "L2-RQSTS-DEMAND-DATA-RD-MISS",
        "l2_fills": "OFFCORE-REQUESTS-ALL-DATA-RD",
    }
    yield "skylake-vtune", rows, "skylake", {signal: rows[c] for signal, c in columns.items()}
    rows = wide(data / "counters/polybench_throttled.csv").query("config == 'fast'")
    columns = names | {"llc_fills": "cache-misses"}
    yield UNFITTED, rows, "haswell", {signal: rows[c] for signal, c in columns.items()}


def load_cases(data):
    """The labels name a run by its workload and IPC."""
    labels, cases = pd.read_csv(data / "counters/memory_bound_labels.csv"), []
    for name, rows, table, columns in data_sets(data):
        signals, processor = pd.DataFrame(columns), Processor(load_table(table).width)
        ipc = signals.instructions / signals.cycles
        for label in labels[labels.dataset == name].itertuples():
            run = (ipc[rows.workload == label.workload] - label.ipc).abs().idxmin()
            measured = compute_metrics(signals.loc[run].dropna().to_dict(), processor)
            cases.append((name, measured, processor, label.memory_bound))
    return pd.DataFrame(cases, columns=["set", "measured", "processor", "truth"])


def fit(cases):
    """The shape with the least log loss, where each class of each set weighs the same."""
    weights = 1 / cases.groupby(["set", "truth"]).truth.transform("size").to_numpy()
    fits = []
    for shape in SHAPES:
        model = MemoryModel(*shape, threshold=0, slope=0)
        shares = np.array(
            [[model.share(c.measured.metrics, c.processor.width)] for c in cases.itertuples()]
        )
        curve = LogisticRegression(C=1000).fit(shares, cases.truth, sample_weight=weights)
        chances = curve.predict_proba(shares)[np.arange(len(cases)), cases.truth.astype(int)]
        slope = float(curve.coef_[0, 0])
        threshold = -float(curve.intercept_[0]) / slope
        model = model._replace(threshold=round(threshold, 3), slope=round(slope, 1))
        fits.append((-weights @ np.log(chances), model))
    return min(fits)[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="replace the shipped parameters")
    write = parser.parse_args().write
    cases = load_cases(Path(os.environ["COUNTERD_CORPUS"], "data"))
    fitted_on, scores = cases[cases.set != UNFITTED], {}
    for name, held in cases.groupby("set"):
        model = fit(fitted_on[fitted_on.set != name])
        found = [classify_counters(c.measured, c.processor, model=model) for c in held.itertuples()]
        said = np.array([diagnosis.label in MEMORY_LABELS for diagnosis in found])
        confident = np.array([diagnosis.confidence >= CONFIDENT for diagnosis in found])
        scores[name] = {
            "counterd": balanced_accuracy_score(held.truth, said),
            "IPC < 1": balanced_accuracy_score(
                held.truth, [m.metrics["ipc"] < 1 for m in held.measured]
            ),
            "runs": len(held),
            "confident": confident.sum(),
            "confident and wrong": (confident & (said != held.truth)).sum(),
        }
    table = pd.DataFrame(scores).T
    print(table.round(2).to_string())
    for title, rows in (("five sets", table.drop(UNFITTED)), ("with PolyBench", table)):
        means = rows.mean()
        print(f"{title}: {means.counterd:.3f} (IPC < 1: {means['IPC < 1']:.2f})")
    model = fit(fitted_on)
    print(model)
    if write:
        document = {
            "fitted_by": "python -m benchmarks.fit_memory_model --write",
            "fitted_on": fitted_on.groupby("set").size().to_dict(),
            "parameters": model._asdict(),
        }
        PARAMETERS.write_text(json.dumps(document, indent=2) + "\n")


if __name__ == "__main__":
    main()

"""How safe and how tight `pwcet`'s bounds are, and how long they take.

    COUNTERD_CORPUS=... python -m benchmarks.pwcet [--speed]

Windows of 100, 1,000 and 10,000 runs are bounded at 1e-2 to 1e-4. A bound is unsafe if it is below
the quantile of the runs after its window. Sources count equally, and each is scored with the
margins that do best on the others. pyextremes is timed if it can be imported.
"""

import importlib.util
import os
import sys
import tempfile
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import time_call, time_command
from counterd.inputs.tables.files import read_table
from counterd.studies.pwcet import support
from counterd.studies.pwcet.study import worst_case
from counterd.studies.pwcet.support import MARGINS, Margins

PROBABILITY = 1e-4
PEER = importlib.util.find_spec("pyextremes")
LENGTHS, PROBABILITIES = (100, 1000, 10_000), (1e-2, 1e-3, 1e-4)
WINDOWS_A_TRACE = {"gpu": 5, "dds": 5, "oracle": 30}
LEAST_LATER_EXCEEDANCES = 5
CANDIDATES = [
    Margins(*one)
    for one in product((1.02, 1.05), (0, 0.05, 0.1), (0.25, 0.5, 1), (0.003, 0.01), (0, 5))
]


def pyextremes_upper(times, resamples):
    """The top of its 95% interval, with the threshold at the 95th percentile."""
    from pyextremes import EVA

    series = pd.Series(times, pd.date_range("2000-01-01", periods=len(times), freq="s"))
    with warnings.catch_warnings(action="ignore"):
        analysis = EVA(series)
        analysis.get_extremes("POT", threshold=np.quantile(times, 0.95), r="1ms")
        analysis.fit_model()
        return analysis.get_return_value(1 / PROBABILITY, "1s", alpha=0.95, n_samples=resamples)[2]


def traces(data):
    """The source and the times of each trace. Each site of the MPI traces is a source."""
    for path in sorted([*data.glob("timing/*.csv.gz"), *data.glob("tails/*.csv.gz")]):
        table, words = pd.read_csv(path), path.name.split(".")[0].split("_")
        parts = table.groupby("payload_bytes") if "payload_bytes" in table else [(None, table)]
        for _, part in parts:
            yield words[2] if words[0] == "mpi" else words[0], part["time_us"].to_numpy(float)


def windows(data):
    for source, trace in traces(data):
        count = WINDOWS_A_TRACE.get(source, 20)
        for length, place in product(LENGTHS, range(count)):
            start = place * (2 * len(trace) // 3) // count
            if length <= len(trace) // 2:
                yield source, trace[start : start + length], trace[start + length :]


def bounds(found, probability):
    """By rule. NaN is declined."""
    fitted = max(found.whole.fitted_bound(probability), found.bound(probability).at_least)
    fitted += found.drift_margin
    rules = {"the fitted tail alone": fitted, "slowest x 1.2": 1.2 * found.largest}
    rules["as shipped"] = found.bound(probability).upper or np.nan
    for number, margins in enumerate(CANDIDATES):
        upper = max(fitted, found.whole.floor(probability, margins)) * found.widening
        declined = support.refusal(probability, found.extent, margins)
        rules[number] = np.nan if declined else upper
    return pd.Series(rules)


def by_source(ratios):
    sources = ratios.groupby(level=0)
    return pd.DataFrame(
        {
            "unsafe": sources.agg(lambda own: (own.dropna() < 1).mean()),
            "median": sources.median(),
            "declined": sources.agg(lambda own: own.isna().mean()),
        }
    )


def overall(scores):
    return scores.mean().to_dict() | {"median": np.exp(np.log(scores["median"]).mean())}


def worst_share_of_a_target(scores):
    total = overall(scores)
    shares = [total["unsafe"] / 0.06, total["median"] / 2, total["declined"] / 0.43]
    return max(*shares, scores["unsafe"].max() / 0.1) + total["unsafe"] + scores["unsafe"].max()


def safety(data):
    sources, rows, rare = [], [], []
    for source, window, later in windows(data):
        found = worst_case(window, unit="us")
        rare.append(found.upper is None or found.upper >= later.max())
        for probability in PROBABILITIES:
            if probability * len(later) >= LEAST_LATER_EXCEEDANCES:
                sources.append(source)
                rows.append(bounds(found, probability) / np.quantile(later, 1 - probability))
    ratios = pd.DataFrame(rows, sources)
    scores = {rule: by_source(ratios[rule]) for rule in ratios}
    left_out = {}
    for source in dict.fromkeys(sources):
        best = min(
            range(len(CANDIDATES)),
            key=lambda number: worst_share_of_a_target(scores[number].drop(source)),
        )
        left_out[source] = scores[best].loc[source]
        print(f"without {source}: {CANDIDATES[best]}")
    scores["each source left out"] = pd.DataFrame(left_out).T
    print(f"shipped: {MARGINS}; {len(ratios):,} cases")
    print("Targets: 6% unsafe and 10% on any source; median 2, and 1.10 on gpu; 43% declined")
    for rule, own in scores.items():
        if isinstance(rule, str):
            print(f"\n{rule}", own.T.assign(all=overall(own)).round(3), sep="\n")
    print(f"\nAt 1e-6, {sum(rare)} of {len(rare)} bounds hold or are declined")


def speed():
    times = np.random.default_rng(0).lognormal(3, 0.2, 1_000_000)
    ours = time_call(worst_case, times[:10_000], PROBABILITY)
    print(f"10,000 runs: {ours:.3f} s")
    if PEER:
        pyextremes_upper(times[:1000], 10)  # loads its modules
        theirs = time_call(pyextremes_upper, times[:10_000], 1000)
        print(f"pyextremes, 1,000 resamples: {theirs:.1f} s, {theirs / ours:.0f}x (target: 10x)")
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        np.savetxt(file.name, times, "%.4f", header="time_us", comments="")
        command = [sys.executable, "-m", "counterd", "pwcet", file.name]
        whole = time_command(command).seconds
        reading = time_call(read_table, file.name)
    print(
        f"A million runs, the whole command: {whole:.1f} s (target: 10); reading: {reading:.1f} s"
    )


if __name__ == "__main__":
    if "--speed" not in sys.argv and (corpus := os.environ.get("COUNTERD_CORPUS")):
        safety(Path(corpus, "data"))
    speed()

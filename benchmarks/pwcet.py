"""How safe and how tight `pwcet`'s bounds are, beside pyextremes, and how long they take.

    COUNTERD_CORPUS=... python -m benchmarks.pwcet [--speed]

The 1e-4 quantile of each whole trace is bounded from its first 1% and its first 10%, and then from
windows of those lengths that start later. pyextremes is scored if it can be imported.
"""

import importlib.util
import os
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import time_call, time_command
from counterd.inputs.tables.files import read_table
from counterd.studies.pwcet.study import worst_case

PROBABILITY = 1e-4
PEER = importlib.util.find_spec("pyextremes")


def pyextremes_upper(times, resamples):
    """The top of its 95% interval, with the threshold at the 95th percentile."""
    from pyextremes import EVA

    series = pd.Series(times, pd.date_range("2000-01-01", periods=len(times), freq="s"))
    with warnings.catch_warnings(action="ignore"):
        analysis = EVA(series)
        analysis.get_extremes("POT", threshold=np.quantile(times, 0.95), r="1ms")
        analysis.fit_model()
        return analysis.get_return_value(1 / PROBABILITY, "1s", alpha=0.95, n_samples=resamples)[2]


def safety(folder):
    rows = []
    for path in sorted(folder.glob("*.csv.gz")):
        trace = read_table(path).iloc[:, 0].to_numpy(float)
        truth, kind = np.quantile(trace, 1 - PROBABILITY), path.name[:3].upper()
        for length in (len(trace) // 100, len(trace) // 10):
            for start in range(0, len(trace), len(trace) // 5):
                times, where = trace[start : start + length], "later" if start else "first"
                rows.append((kind, where, "counterd", worst_case(times, PROBABILITY).upper / truth))
                if PEER and not start:
                    rows.append((kind, where, "pyextremes", pyextremes_upper(times, 100) / truth))
    ratios = pd.DataFrame(rows, columns=["traces", "windows", "method", "ratio"])
    table = ratios.groupby(["traces", "windows", "method"])["ratio"].agg(
        cases="size", unsafe=lambda ratio: (ratio < 1).mean(), median="median", largest="max"
    )
    print("Bound / truth (targets on the first windows: GPU 0.1 unsafe at 1.05; MPI 5 at most)")
    print(table.round(3))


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
        safety(Path(corpus, "data", "timing"))
    speed()

"""How honest `interference plan` is, on published matrices and on pure noise.

    COUNTERD_CORPUS=... python -m benchmarks.interference_plans

Every job is queued twice, and a share of the pairs is known. Sources count equally, and each is
scored with the allowance that does best on the others.
"""

import os
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from counterd.classifiers.interference.factors import Measured
from counterd.classifiers.interference.forecast import Profiles, forecast
from counterd.classifiers.interference.gain import UNMODELLED, expected_gain, pairs_to_measure
from counterd.classifiers.interference.placement import mean_slowdown, place, random_slowdown

ALLOWANCES = (0, 0.1, 0.2, 0.4)
SHARES = (0.2, 0.35, 0.5, 1)
SEEDS = 12  # for each source


def matrices(folder):
    def grid(table, column):
        own = table.pivot(index="victim", columns="corunner", values=column).dropna(how="all")
        own = own.loc[own.index, own.index]
        return own.fillna(own.T).to_numpy()

    npb = pd.read_csv(folder / "npb_pairs.csv").dropna(subset="slowdown_vs_quiet")
    gavel = pd.read_csv(folder / "gavel_gpu_pairs.csv").groupby("machine")
    spec = pd.read_csv(folder / "spechpc_pairs.csv")
    return {
        "NPB": [grid(npb, column) for column in ("slowdown_vs_quiet", "time_ratio")],
        "Gavel": [grid(table, "slowdown") for _, table in gavel],
        "SPEChpc": [np.nan_to_num(own := grid(spec, "time_ratio"), nan=np.nanmean(own))],
    }


def plan(values, known, seed):
    jobs = len(values)
    measured = Measured(*np.nonzero(known), values[known], np.zeros(known.sum()))
    matrix, kinds = forecast(Profiles.unknown(jobs), measured, seed), np.arange(2 * jobs) % jobs
    return matrix, kinds, place(matrix.slowdown[np.ix_(kinds, kinds)], jobs)


def true_gains(truth, kinds, placement):
    """The plan's, and a perfect plan's."""
    queued, nodes = truth[np.ix_(kinds, kinds)], len(truth)
    random = random_slowdown(queued, nodes)
    return [random - mean_slowdown(queued, one) for one in (placement, place(queued, nodes))]


def some_pairs(jobs, share, random):
    return random.permutation(jobs * jobs).reshape(jobs, jobs) < share * jobs * jobs


def intervals(source, values, truth, share, seed):
    matrix, kinds, placement = plan(
        values, some_pairs(len(values), share, np.random.default_rng(seed)), seed
    )
    gain, perfect = true_gains(truth, kinds, placement)
    for allowance in ALLOWANCES:
        found = expected_gain(matrix, kinds, placement, len(values), allowance)
        yield {
            "source": source,
            "allowance": allowance,
            "covered": found.low - 1e-9 <= gain <= found.high + 1e-9,
            "shown": found.is_shown,
            "width": (found.high - found.low) / (perfect or np.nan),
            "baseline": found.gain > 0,
        }


def noise(count, seed=0):
    random = np.random.default_rng(seed)
    for number in range(count):
        jobs, spread = random.choice([6, 8, 12, 24]), random.choice([0.02, 0.05, 0.15])
        values = 1.1 * random.lognormal(0, spread, (jobs, jobs))
        yield from intervals("noise", values, np.ones_like(values), SHARES[number % 4], number)


def as_asked(truth, seed):
    """Start from one pair a job, and measure once what the plan asks for."""
    known = some_pairs(len(truth), 1 / len(truth), np.random.default_rng(seed))
    matrix, kinds, placement = plan(truth, known, seed)
    shared = [(kinds[a], kinds[b]) for pair in placement.together for a, b in (pair, pair[::-1])]
    for pair in pairs_to_measure(matrix, np.arange(len(truth)), shared):
        known[pair] = True
    gain, perfect = true_gains(truth, *plan(truth, known, seed)[1:])
    return {"of the perfect gain": gain / perfect, "of the pairs": known.mean()}


def main(folder):
    sources, rows = matrices(folder), list(noise(200))
    for (source, own), share, seed in product(sources.items(), SHARES[:3], range(SEEDS)):
        rows += intervals(source, own[seed % len(own)], own[seed % len(own)], share, seed)
    how = {"covered": "mean", "shown": "mean", "width": "median", "baseline": "mean"}
    table = pd.DataFrame(rows).groupby(["allowance", "source"]).agg(how)
    print("Targets: covered 0.88; shown 0.5, and 0.05 on noise; width 1.5 times the perfect gain")
    print("The baseline claims a gain whenever the plan looks better than chance")
    print(f"shipped, {UNMODELLED}", table.loc[UNMODELLED].round(2), sep="\n")

    def least_that_holds(without):
        for allowance in ALLOWANCES:
            own = table.loc[allowance]
            if own.drop([without, "noise"]).covered.mean() >= 0.9 and own.shown["noise"] <= 0.04:
                break
        return allowance

    left_out = table.loc[[(least_that_holds(source), source) for source in sources]]
    print("each source left out", left_out.round(2), left_out.mean().round(2).to_dict(), sep="\n")
    asked = {
        source: pd.DataFrame(as_asked(own[seed % len(own)], seed) for seed in range(SEEDS)).mean()
        for source, own in sources.items()
    }
    print(
        "After measuring what the plan asks for (target: 0.8)",
        pd.DataFrame(asked).round(2),
        sep="\n",
    )


if __name__ == "__main__":
    main(Path(os.environ["COUNTERD_CORPUS"], "data", "interference"))

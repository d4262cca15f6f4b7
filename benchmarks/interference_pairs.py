"""Scores `interference predict` and `plan` on the NPB pairs that CSLab measured on ARIS."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor

from benchmarks.timing import time_call
from counterd.classifiers.interference.forecast import most_telling
from counterd.classifiers.interference.placement import (
    Placement,
    mean_slowdown,
    place,
    random_slowdown,
)
from counterd.studies.interference.planning import plan_interference
from counterd.studies.interference.prediction import predict_interference

ENDS = ["victim", "corunner"]
KNOWN = 0.2
BATCH = 16
SEEDS = range(100, 110)


def measurements(folder, column):
    pairs = pd.read_csv(folder / "npb_pairs.csv")[[*ENDS, column]].dropna()
    return pairs.rename(columns={column: "slowdown"})


def score(prediction, truth):
    """Each pair's relative error, and whether its interval covers it."""
    both = truth.merge(pd.DataFrame(prediction.pairs), on=ENDS, suffixes=("", "_predicted"))
    assert len(both) == len(truth) and not both.measured.any()
    error = (both.slowdown_predicted / both.slowdown - 1).abs()
    return pd.DataFrame({"error": error, "covered": both.slowdown.between(both.low, both.high)})


def benchmark_left_out(folder):
    solo = pd.read_csv(folder / "npb_solo.csv")
    pairs = measurements(folder, "slowdown_vs_quiet")
    pairs = pairs[pairs.victim.isin(solo.job) & pairs.corunner.isin(solo.job)]
    pairs = pairs[~pairs.corunner.str.startswith("ep")]  # beside EP is the reference
    counters = solo.set_index("job")[["ipc", "bw_per_node", "mpi_time", "dp_flops_per_node"]]
    inputs = np.hstack([counters.loc[pairs[end]] for end in ENDS])
    scores = []
    for benchmark in pairs.victim.str[:2].unique():
        out = (pairs.victim.str[:2] == benchmark) | (pairs.corunner.str[:2] == benchmark)
        known, truth = pairs.slowdown[~out], pairs.slowdown[out].to_numpy()
        forest = RandomForestRegressor(random_state=0).fit(inputs[~out], known)
        peers = {"mean": known.mean(), "forest": forest.predict(inputs[out])}
        errors = {name: abs(guess / truth - 1) for name, guess in peers.items()}
        scores.append(score(predict_interference(solo, pairs[~out]), pairs[out]).assign(**errors))
    result = pd.concat(scores).mean()
    print(
        f"a benchmark left out: error {result.error:.1%} (target 6.5%; "
        f"the mean {result['mean']:.1%},"
        f" random forest {result.forest:.1%}), covered {result.covered:.0%} (target 85-95%)"
    )
    blind = score(predict_interference(solo), pairs).mean()
    print(f"solo profiles alone: error {blind.error:.1%}, covered {blind.covered:.0%}")


def reveal(pairs, seed, choose=None):
    """A fifth of the rows: at random, or in batches as `choose` asks after a random start."""
    budget = round(KNOWN * len(pairs))
    known = pairs.sample(BATCH if choose else budget, random_state=seed)
    while len(known) < budget:
        wanted = pd.DataFrame(choose(known, len(known) / budget)[:BATCH], columns=ENDS)
        known = pd.concat([known, wanted.merge(pairs)])[:budget]
    return known


def by_uncertainty(pairs, known, seed):
    prediction = predict_interference(pairs=known, others=pairs.victim.unique(), seed=seed)
    names = prediction.names
    grid = pairs.pivot(index="victim", columns="corunner", values="slowdown").loc[names, names]
    chosen = most_telling(prediction.matrix, grid.notna().to_numpy(), BATCH)
    return [(names[victim], names[corunner]) for victim, corunner in chosen]


def fifth_of_the_pairs(folder):
    pairs = measurements(folder, "time_ratio")
    for way in ("adaptively", "at random"):
        scores = []
        for seed in SEEDS:

            def choose(known, _, seed=seed):
                return by_uncertainty(pairs, known, seed)

            known = reveal(pairs, seed, choose if way == "adaptively" else None)
            rest = pd.concat([pairs, known]).drop_duplicates(keep=False)
            prediction = predict_interference(pairs=known, others=pairs.victim.unique(), seed=seed)
            mean = (known.slowdown.mean() / rest.slowdown - 1).abs().to_numpy()
            scores.append(score(prediction, rest).assign(mean=mean))
        result = pd.concat(scores).mean()
        print(
            f"20% of time_ratio, {way}: error {result.error:.1%} (target 4.5%; the mean "
            f"{result['mean']:.1%}), covered {result.covered:.0%} (target 85-95%)"
        )


def share_of_gain(pairs, queue, seed, adaptive):
    def choose(known, spent):
        # Learn the matrix first, then check the pairs on which the plan rests.
        doubts = spent > 0.6 and plan_interference(pairs=known, queue=queue, seed=seed).measure_next
        return doubts or by_uncertainty(pairs, known, seed)

    known = reveal(pairs, seed, choose if adaptive else None)
    plan = plan_interference(pairs=known, queue=queue, seed=seed)
    position = {job.id: index for index, job in enumerate(plan.jobs)}
    planned = Placement([tuple(map(position.get, node)) for node in plan.nodes], [])
    grid = pairs.pivot(index="victim", columns="corunner", values="slowdown")
    truth, nodes = grid.loc[queue, queue].to_numpy(), len(plan.nodes)
    random, best = random_slowdown(truth, nodes), mean_slowdown(truth, place(truth, nodes))
    return (random - mean_slowdown(truth, planned)) / (random - best)


def plans(folder):
    names = measurements(folder, "slowdown_vs_quiet").victim.unique()  # every pair was measured
    for column in ("slowdown_vs_quiet", "time_ratio"):
        pairs = measurements(folder, column)
        pairs = pairs[pairs.victim.isin(names) & pairs.corunner.isin(names)]
        # Even seeds queue each job once; odd ones draw 100 jobs.
        queues = {
            seed: list(np.random.default_rng(seed).choice(names, 100) if seed % 2 else names)
            for seed in SEEDS
        }
        for way in ("as predict and plan ask", "at random"):
            shares = [share_of_gain(pairs, queues[s], s, way != "at random") for s in SEEDS]
            print(
                f"plan on {column}, 20% known, {way}: {np.mean(shares):.0%} of the gain "
                f"(target 80%; from {min(shares):.0%} to {max(shares):.0%})"
            )


def plan_speed():
    rng = np.random.default_rng(0)
    for kinds, jobs in ((30, 1000), (1000, 1000), (2000, 2000)):
        sensitivity, pressure = rng.random((2, kinds))
        victim, corunner = np.nonzero(rng.random((kinds, kinds)) < KNOWN)
        noise = rng.normal(0, 0.02, len(victim))
        slowdown = np.exp(0.5 * sensitivity[victim] * pressure[corunner] + noise)
        pairs = pd.DataFrame({"victim": victim, "corunner": corunner, "slowdown": slowdown})
        queue = [str(job % kinds) for job in range(jobs)]
        took = time_call(plan_interference, pairs=pairs, queue=queue)
        print(f"plan of {jobs} jobs of {kinds} kinds: {took:.1f} s (target 10 s for 1,000)")


if __name__ == "__main__":
    data = Path(os.environ["COUNTERD_CORPUS"], "data", "interference")
    plan_speed()
    benchmark_left_out(data)
    fifth_of_the_pairs(data)
    plans(data)

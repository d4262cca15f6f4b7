"""`counterd explore` beside HVS with boosting and Optuna, on the corpus's measured spaces.

python -m benchmarks.explore [accuracy] [minimize] [cost] [--seeds 5] [--cache FOLDER]
`minimize` needs Optuna. The cache keeps the peers' results, which never change.
"""

import argparse
import os
import sys
from pathlib import Path

import numpy as np
from scipy.stats import gmean

from benchmarks.explore_peers import ask_hvs, optuna_best
from benchmarks.timing import time_command
from counterd.inputs.tables.files import read_table
from counterd.report.text import table
from counterd.studies.explore.replay import Replay
from counterd.studies.explore.study import Study

SEARCH_BUDGETS = (25, 50, 100, 150)


def split(path):
    """The space that a sampler may see, and the test rows that it never does."""
    rows = read_table(path)
    order = np.random.default_rng(12345).permutation(len(rows))
    held = min(2000, len(rows) // 5)
    return Replay(rows.iloc[np.sort(order[held:])]), rows.iloc[order[:held]].dropna()


def cached(folder, name, compute):
    if folder is None:
        return compute()
    folder.mkdir(exist_ok=True)
    if not (path := folder / f"{name}.npy").exists():
        np.save(path, compute())
    return np.load(path)


def measure(study, budget):
    while len(study.trials) < budget:
        configuration = study.ask()
        study.tell(configuration, study.space.lookup(configuration))


def errors(predicted, truth):
    return np.mean(np.abs(predicted - truth) / truth), np.sqrt(np.mean((predicted - truth) ** 2))


def score_model(name, space, test, seed, given):
    truth, points = test.iloc[:, -1].to_numpy(), space.points(test)
    peer = cached(given.cache, f"{name}-hvs-{seed}", lambda: ask_hvs(space, 300, seed, points))
    study, scores = Study(space, sampler=given.sampler, seed=seed), []
    for budget in (150, 300):
        measure(study, budget)
        predicted = study.model().predict(test)
        value, low, high = np.array([(one.value, one.low, one.high) for one in predicted]).T
        scores += [*errors(value, truth), np.mean((low <= truth) & (truth <= high))]
    # The peer gets the better of ASK's tree count and all 3,000 trees.
    return (
        *np.min([errors(one, truth) for one in peer], axis=0),
        *scores,
        study.model().error.relative,
    )


def accuracy(spaces, given):
    rows = {}
    for name, (space, test) in spaces.items():
        scores = [score_model(name, space, test, seed, given) for seed in range(given.seeds)]
        peer, peer_rmse, half, _, half_cover, own, rmse, cover, estimate = np.mean(scores, axis=0)
        ratios = half / peer, own / peer, rmse / peer_rmse
        rows[name] = [peer, own, *ratios, half_cover, cover, estimate / own]
    rows["geometric mean"] = gmean(list(rows.values()))
    rows["without Storm"] = gmean([rows[name] for name in spaces if "storm" not in name])
    rows["target"] = [None, None, "<1", "<0.5 (0.6)", "<0.75", *["0.85-0.95"] * 2, None]
    header = ["space", "HVS error", "error", "150 runs/HVS", "error/HVS", "RMSE/HVS"]
    header += ["cover 150", "cover 300", "estimate/error"]
    print(table(header, [[name, *row] for name, row in rows.items()]))


def score_search(name, space, seed, given):
    most, at = max(SEARCH_BUDGETS), np.array(SEARCH_BUDGETS) - 1
    peer = cached(given.cache, f"{name}-optuna-{seed}", lambda: optuna_best(space, most, seed))
    study = Study(space, goal="minimize", seed=seed)
    measure(study, most)
    own = np.fmin.accumulate([trial.value for trial in study.trials])
    return np.column_stack([own[at], peer[at]]).ravel()


def minimize(spaces, given):
    rows = {}
    for name, (space, _) in spaces.items():
        scores = [score_search(name, space, seed, given) for seed in range(given.seeds)]
        rows[name] = np.mean(scores, axis=0) / np.nanmin(space.values)
    rows["geometric mean"] = gmean(list(rows.values()))
    header = [f"{who} {runs}" for runs in SEARCH_BUDGETS for who in ("ours", "Optuna")]
    print("Best found over the true best; target: at most Optuna's")
    print(table(["space", *header], [[name, *row] for name, row in rows.items()]))


def cost(paths):
    """The whole command: starting, reading the table, choosing, the last fit and the findings."""
    rows, replay = [], [sys.executable, "-m", "counterd", "explore", "--json", "--replay"]
    for options, target in (("300", "10 s"), ("300 --minimize", "10 s"), ("1500", "120 s, 500 MB")):
        for path in paths:
            spent = time_command([*replay, path, "--budget", *options.split()])
            rows.append([path.name, options, spent.seconds, spent.megabytes, target])
    print(table(["space", "budget", "s", "MB", "target"], rows))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["accuracy", "minimize", "cost"])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--sampler", default="auto")
    parser.add_argument("--spaces", nargs="+", default=[""], help="parts of their names")
    parser.add_argument("--cache", type=Path)
    given = parser.parse_args()
    every = sorted(Path(os.environ["COUNTERD_CORPUS"], "data/spaces").glob("*.csv.gz"))
    paths = [path for path in every if any(part in path.name for part in given.spaces)]
    for part in given.parts:
        if part == "cost":
            cost(paths)
        else:
            spaces = {path.name.removesuffix(".csv.gz"): split(path) for path in paths}
            {"accuracy": accuracy, "minimize": minimize}[part](spaces, given)


if __name__ == "__main__":
    main()

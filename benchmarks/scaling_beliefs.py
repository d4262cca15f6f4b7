"""Learns the priors of `model`'s named laws, and scores them with each source left out in turn.

    COUNTERD_CORPUS=... python -m benchmarks.scaling_beliefs

The known laws of `benchmarks.scaling` count as one more source. The last line is for `evidence.py`.
"""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize, special

from benchmarks.scaling import KNOWN_LAWS, SETS, known_series, report, score
from counterd.studies.scaling.evidence import NOISES, WANDERS, Beliefs, Evidence
from counterd.studies.scaling.families import FAMILIES

SHRINKAGE = 0.015
LEARNT_A_SOURCE = 60  # of each kind of task
DAMPINGS, SURPRISES = (0, 0.1, 0.15, 0.2), (0.5, 0.65, 0.8)
AIMED_COVERAGE = 0.88


class Task(NamedTuple):
    source: str
    kind: str
    evidence: Evidence
    target: np.ndarray
    change: float  # of the logarithm, from the last point known
    densities: np.ndarray  # of that change, by family and by noise and wander


def task(source, kind, x, y, target, truth):
    evidence, change = Evidence(x, np.log(y)), np.log(truth / y[-1])
    (mean,), (variance,) = evidence.parts(np.array([target]))
    densities = (1 + (change - mean) ** 2 / variance / 3) ** -2 / np.sqrt(variance) + 1e-3
    return Task(source, kind, evidence, np.array([target]), change, densities)


def tasks(folder):
    for source, file in SETS.items():
        table = pd.read_csv(folder / f"{file}.csv")
        for _, line in table.groupby([name for name in ("series", "size") if name in table]):
            times = line.groupby("p")["time"].median()
            x, y = times.index.to_numpy(float), times.to_numpy()
            if y.min() <= 0 or len(x) < 4:
                continue
            earlier = x[x <= x[-1] / 2][-1]
            for kind, top in (("2x", x[-1]), ("earlier", earlier)):
                if (known := x <= top / 2).sum() >= 3:
                    yield task(source, kind, x[known], y[known], top, times[top])
    for name in KNOWN_LAWS:
        for x, y in known_series(name, LEARNT_A_SOURCE):
            yield task("known", name, x[:-1], y[:-1], x[-1], y[-1])


def learn_priors(chosen):
    """The priors under which the outcomes were likeliest. Sources count equally."""
    kinds = pd.DataFrame([one[:2] for one in chosen], columns=["source", "kind"])
    alike = kinds.groupby(["source", "kind"])["kind"]
    every = np.maximum(1, alike.transform("size") // LEARNT_A_SOURCE)
    kinds = kinds[alike.cumcount() % every == 0]
    shares = 1 / kinds.groupby("source").kind.transform("size").to_numpy() / kinds.source.nunique()
    likelihoods = np.array([chosen[row].evidence.likelihoods for row in kinds.index])
    densities = np.array([chosen[row].densities for row in kinds.index])

    def beliefs(values):
        return Beliefs(
            *(
                tuple(part.tolist())
                for part in np.split(values, np.cumsum([len(FAMILIES), len(NOISES)]))
            )
        )

    def loss(values):
        weights = special.softmax(likelihoods + beliefs(values).priors, axis=(1, 2))
        density = (weights * densities).sum(axis=(1, 2))
        slope = np.tensordot(shares, weights * (1 - densities / density[:, None, None]), 1)
        by_noise = slope.sum(axis=0).reshape(len(NOISES), -1)
        gradient = np.r_[slope.sum(axis=1), by_noise.sum(axis=1), by_noise.sum(axis=0)]
        penalty = SHRINKAGE * values @ values
        return penalty - shares @ np.log(density), gradient + 2 * SHRINKAGE * values

    start = np.zeros(len(FAMILIES) + len(NOISES) + len(WANDERS))
    return beliefs(optimize.minimize(loss, start, jac=True, method="L-BFGS-B").x.round(2))


def scores(chosen, beliefs):
    rows = []
    for one in chosen:
        one.evidence.beliefs = beliefs
        change, below, above = np.ravel(one.evidence.outlook(one.target))
        miss = one.change - change
        rows.append(
            (one.source, 100 * abs(np.exp(-miss) - 1), -below <= miss <= above, below + above)
        )
    sources = pd.DataFrame(rows, columns=["source", "error", "covered", "span"]).groupby("source")
    table = sources.agg({"error": "median", "covered": "mean", "span": "median"})
    return table.assign(span=np.exp(table["span"]))


def overall(table):
    return np.exp(np.log(table).mean()).to_dict() | {"covered": table["covered"].mean()}


def learn(chosen):
    priors, twice = learn_priors(chosen), [one for one in chosen if one.kind == "2x"]

    def result(**settings):
        return overall(scores(twice, priors._replace(**settings)))

    damping = min(DAMPINGS, key=lambda one: result(damping=one)["error"])
    surprise = min(SURPRISES, key=lambda one: abs(result(surprise=one)["covered"] - AIMED_COVERAGE))
    return priors._replace(damping=damping, surprise=surprise)


if __name__ == "__main__":
    folder = Path(os.environ["COUNTERD_CORPUS"], "data", "scaling")
    every, left_out = list(tasks(folder)), {}
    for name, file in SETS.items():
        Evidence.beliefs = learn([one for one in every if one.source != name])
        left_out[name] = score(folder / f"{file}.csv", peer=None)
    report(left_out, peer=None)
    print(learn(every))

"""AMART: measure where a committee of boosted models disagrees, with the points kept apart."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.ensemble import GradientBoostingRegressor

from counterd.studies.explore.samplers.blind import latin
from counterd.studies.explore.samplers.history import History, seed_from
from counterd.studies.factors import Floats

MEMBERS = 20
CANDIDATES_A_POINT = 20
# ASK's boosting takes 3,000 small steps; the committee only ranks, so it takes few large ones.
BOOSTING = {
    "n_estimators": 30,
    "learning_rate": 0.25,
    "max_depth": 8,
    "max_leaf_nodes": 9,
    "min_samples_leaf": 3,
    "subsample": 0.5,
}


def amart(history: History, rng: np.random.Generator, count: int) -> Floats:
    candidates = latin(history, rng, CANDIDATES_A_POINT * count)
    if len(candidates) <= count:
        return candidates
    points, values = history.measured
    x, positions = history.space.positions(points), history.space.positions(candidates)
    members = (
        GradientBoostingRegressor(**BOOSTING, random_state=seed_from(rng)) for _ in range(MEMBERS)
    )
    votes = np.array([member.fit(x, values).predict(positions) for member in members])
    variation = votes.std(axis=0) / (np.abs(votes.mean(axis=0)) + 1e-300)
    ranked = np.argsort(-variation * history.success(rng, candidates), kind="stable")
    return candidates[ranked[widest_spacing(positions[ranked], count)]]


def widest_spacing(ranked: Floats, count: int) -> list[int]:
    """Take `count` points in order, as far apart as that number permits."""
    best, low, high = list(range(count)), 0.0, float(np.sqrt(ranked.shape[1]))
    for _ in range(12):
        spacing = (low + high) / 2
        chosen: list[int] = []
        free = np.ones(len(ranked), bool)
        while len(chosen) < count and free.any():
            chosen.append(int(free.argmax()))
            free &= cdist(ranked[chosen[-1:]], ranked)[0] >= spacing
        if len(chosen) == count:
            best, low = chosen, spacing
        else:
            high = spacing
    return best

"""Hierarchical Variance Sampling, as the Adaptive Sampling Kit defines it.

A pruned regression tree cuts the space into leaves, and each gets a share of the batch in
proportion to its size times an upper bound of its variance. A leaf's size here is its share of
the valid configurations, which is its volume where there are no constraints.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special
from sklearn.tree import DecisionTreeRegressor

from counterd.studies.explore.samplers.history import History, seed_from
from counterd.studies.explore.space import Space
from counterd.studies.factors import Categorical, Floats

TAIL = 0.05  # the top of a two-sided 90% interval
FOLDS = 10
CANDIDATES = 20_000
Indices = NDArray[np.intp]


def hvs(history: History, rng: np.random.Generator, count: int) -> Floats:
    return _sample(history, rng, count, variance_bound)


def hvs_relative(history: History, rng: np.random.Generator, count: int) -> Floats:
    return _sample(history, rng, count, relative_bound)


def variance_bound(values: Floats) -> float:
    degrees = len(values) - 1
    return float(values.var(ddof=1) * degrees / special.chdtri(degrees, 1 - TAIL))


def relative_bound(values: Floats) -> float:
    """The squared upper limit of the coefficient of variation, from the noncentral t law."""
    if not values.std() or not values.mean():
        return 0.0
    root, observed = np.sqrt(len(values)), values.std(ddof=1) / abs(values.mean())
    statistic = min(root / observed, 1e3)  # past this the limit is proportional to `observed`

    def excess(centre: float) -> float:
        return float(np.nan_to_num(special.nctdtr(len(values) - 1, centre, statistic))) - 1 + TAIL

    if excess(0) <= 0:  # the mean may be zero, so the limit is infinite
        return float(2 * observed) ** 2
    return float(observed * statistic / optimize.brentq(excess, 0, statistic)) ** 2


def shares(weights: Floats, count: int) -> Indices:
    """Round each share up, then take the surplus back from the smallest."""
    given: Indices = np.ceil(count * weights / weights.sum()).astype(np.intp)
    while given.sum() > count:
        given[np.where(given > 0, weights, np.inf).argmin()] -= 1
    return given


def point_weights(history: History, rng: np.random.Generator) -> Floats:
    """For each measured point, the weight that undoes the uneven sampling."""
    own, others = _leaves(history, rng, history.space.draw(rng, CANDIDATES))
    sizes = np.bincount(others, minlength=own.max() + 1) / len(others)
    return np.asarray(sizes[own] * len(own) / np.bincount(own)[own])


def _sample(
    history: History, rng: np.random.Generator, count: int, bound: Callable[[Floats], float]
) -> Floats:
    candidates = history.candidates(rng, max(CANDIDATES, 20 * count))
    if len(candidates) <= count:
        return candidates
    own, others = _leaves(history, rng, candidates)
    chance = history.success(rng, candidates)
    leaves, values = np.unique(own), history.measured[1]
    weights = np.array(
        [bound(values[own == leaf]) * chance[others == leaf].sum() for leaf in leaves]
    )
    order = np.argsort(rng.exponential(size=len(chance)) / (chance + 1e-9))
    chosen = np.zeros(len(candidates), bool)
    if weights.sum():
        for leaf, share in zip(leaves, shares(weights, count), strict=True):
            chosen[order[others[order] == leaf][:share]] = True
    chosen[order[~chosen[order]][: count - chosen.sum()]] = True  # for leaves that ran out
    return candidates[chosen]


def _leaves(history: History, rng: np.random.Generator, others: Floats) -> tuple[Indices, Indices]:
    """The leaves of the measured points and of others, in the tree that cross-validates best."""
    points, values = history.measured
    x, x_others = (_ordered(history.space, rows, points, values) for rows in (points, others))

    def grow(rows: Any, penalty: float = 0.0) -> Any:
        # The sizes are the defaults of R's rpart.
        options = {"min_samples_split": 20, "min_samples_leaf": 7, "random_state": seed}
        return DecisionTreeRegressor(ccp_alpha=penalty, **options).fit(x[rows], values[rows])

    seed, everything = seed_from(rng), slice(None)
    steps = np.maximum(grow(everything).cost_complexity_pruning_path(x, values).ccp_alphas, 0)
    penalties = np.append(np.sqrt(steps[:-1] * steps[1:]), 2 * steps[-1])
    errors, folds = np.zeros(len(penalties)), rng.permutation(len(x)) % FOLDS
    for fold in np.unique(folds):
        held = folds == fold
        predicted = _pruned_predictions(grow(~held), x[held], penalties)
        errors += ((predicted - values[held, None]) ** 2).sum(axis=0)
    tree = grow(everything, penalties[::-1][errors[::-1].argmin()])
    return tree.apply(x), tree.apply(x_others)


def _pruned_predictions(model: Any, x: Floats, penalties: Floats) -> Floats:
    """What the tree predicts when pruned with each penalty, without growing it again for each."""
    tree = model.tree_
    risk = tree.impurity * tree.n_node_samples / tree.n_node_samples[0]
    cost = risk[:, None] + penalties
    passes = model.decision_path(x).toarray().astype(bool)
    predicted = np.empty((len(x), len(penalties)))
    for node in reversed(range(tree.node_count)):  # children come after their parent
        left, right = tree.children_left[node], tree.children_right[node]
        split = cost[left] + cost[right] if left >= 0 else np.inf
        predicted[np.ix_(passes[:, node], cost[node] <= split)] = tree.value[node, 0, 0]
        cost[node] = np.minimum(cost[node], split)
    return predicted


def _ordered(space: Space, rows: Floats, points: Floats, values: Floats) -> Floats:
    """Categories in the order of their mean response, so that one cut can split any set of them."""
    x = space.positions(rows)
    for index, factor in enumerate(space.factors):
        if isinstance(factor, Categorical):
            codes, count = points[:, index].astype(np.intp), len(factor.values)
            sums = np.bincount(codes, values - values.mean(), count)
            means = sums / np.maximum(np.bincount(codes, minlength=count), 1)
            x[:, index] = means.argsort().argsort()[rows[:, index].astype(np.intp)]
    return x

"""Samplers guided by the Gaussian process."""

import numpy as np
from scipy import special

from counterd.studies.explore.features import features_of
from counterd.studies.explore.process import Process, squared_distances, tune
from counterd.studies.explore.samplers.history import History
from counterd.studies.explore.scale import choose_scale
from counterd.studies.explore.space import fresh
from counterd.studies.factors import Floats

TUNING_STEPS, SEARCH_STEPS = 30, 15
CANDIDATES = 1000
SURPRISE = 2.0  # how far the misses at a candidate's neighbours raise its weight
NEIGHBOURS = 3
MOST_OPEN = 300
# A search multiplies the variance by each in turn, or it would stay in the first valley it finds.
DOUBTS = (1, 6, 30)


class _Belief:
    """The process over some candidates, as it will be once the chosen ones are measured."""

    def __init__(
        self,
        history: History,
        rng: np.random.Generator,
        candidates: Floats,
        *,
        search: bool = False,
    ) -> None:
        features = features_of(history.space)
        order = rng.permutation(len(history.measured[1]))
        x, values = features(history.measured[0][order]), history.measured[1][order]
        self.scale = choose_scale(history.space, *history.measured)
        y = self.scale.forward(values)
        kernel = tune(features, x, y, SEARCH_STEPS if search else TUNING_STEPS, plain=search)[0]
        self.process = Process(kernel, x, y)
        # Running and failed configurations count as chosen, so that their surroundings are not
        # sampled for their uncertainty. Both come last, and are never offered.
        self.points = np.vstack([candidates, history.points[np.isnan(history.values)][-MOST_OPEN:]])
        self.x = features(self.points)
        self.mean, self.variance, self._explained = self.process.explain(self.x)
        self.noise = self.process.kernel.noise(self.x)
        self.success = history.success(rng, self.points) ** 2
        self._updates = np.empty((0, len(self.x)))
        self.taken = np.zeros(len(self.x), bool)
        for index in range(len(candidates), len(self.x)):
            self.take(index)

    def covariance(self, rows: slice | list[int]) -> Floats:
        prior = self.process.kernel.between(self.x[rows], self.x)
        known = self._explained[:, rows].T @ self._explained
        return np.asarray(prior - known - self._updates[:, rows].T @ self._updates)

    def take(self, index: int) -> Floats:
        """Choose a candidate. The covariance falls by the outer product of what this returns."""
        update = self.covariance([index])[0] / np.sqrt(self.variance[index] + self.noise[index])
        self._updates = np.vstack([self._updates, update])
        self.variance = np.maximum(self.variance - update**2, 0)
        self.taken[index] = True
        return np.asarray(update)

    def take_best(self, merit: Floats) -> tuple[int, Floats]:
        index = int(np.where(self.taken, -np.inf, merit).argmax())
        return index, self.take(index)


def process_variance(history: History, rng: np.random.Generator, count: int) -> Floats:
    """The points that most lower the process's mean variance, as TGP ranks them."""
    candidates = history.candidates(rng, max(CANDIDATES, 2 * count))
    if len(candidates) <= count:
        return candidates
    belief = _Belief(history, rng, candidates)
    return _lower_variance(belief, belief.success, count)


def surprise(history: History, rng: np.random.Generator, count: int) -> Floats:
    """The points that most lower the expected error, relative and absolute alike.

    The process's variance is trusted only so far: it counts for more near the points that the
    process itself gets wrong when they are left out.
    """
    candidates = history.candidates(rng, max(CANDIDATES, 2 * count))
    if len(candidates) <= count:
        return candidates
    belief = _Belief(history, rng, candidates)
    process = belief.process
    mean, variance = process.left_out()
    misses = (process.y - mean) ** 2 / variance + 1e-12
    distances = squared_distances(belief.x, process.x, process.kernel.weights[:-1].sum(axis=0))
    nearest = np.argpartition(distances, NEIGHBOURS, axis=1)[:, :NEIGHBOURS]
    relative = belief.success * (1 + SURPRISE * misses[nearest].mean(axis=1) / misses.mean())
    level = belief.scale.back(belief.mean) if belief.scale.log else np.ones(len(relative))
    absolute = relative * (level / level.max()) ** 2
    error = belief.variance + belief.noise
    weights = relative / (relative @ error + 1e-300) + absolute / (absolute @ error + 1e-300)
    return _lower_variance(belief, weights, count)


def _lower_variance(belief: _Belief, weights: Floats, count: int) -> Floats:
    covariance = belief.covariance(slice(None))
    lowered = weights @ covariance**2
    updates = np.zeros((count, len(weights)))
    chosen = []
    for turn in range(count):
        merit = belief.success * lowered / (belief.variance + belief.noise)
        index, update = belief.take_best(merit)
        chosen.append(index)
        # The weighted column sums of (C - uu')^2, without forming that matrix.
        weighted = weights * update
        product = covariance @ weighted - (updates[:turn] @ weighted) @ updates[:turn]
        lowered += update * (update * (weighted @ update) - 2 * product)
        updates[turn] = update
    return belief.points[chosen]


def improvement(history: History, rng: np.random.Generator, count: int) -> Floats:
    """The points with the highest expected improvement on the best so far."""
    points, values = history.measured
    leaders = points[np.argsort(history.sign * values, kind="stable")[: 3 + len(values) // 30]]
    near = history.space.near(rng, leaders, CANDIDATES)
    far = history.candidates(rng, max(CANDIDATES, 2 * count))
    candidates = fresh(np.vstack([near, far]), history.points)
    if len(candidates) <= count:
        return candidates
    belief = _Belief(history, rng, candidates, search=True)
    mean, best = history.sign * belief.mean, (history.sign * belief.process.y).min()
    chosen = []
    for turn in range(len(history.points), len(history.points) + count):
        doubt = DOUBTS[turn % len(DOUBTS)]
        deviation = np.sqrt(doubt * belief.variance + (belief.noise if doubt == 1 else 1e-12))
        lead = (best - mean) / deviation
        gain = deviation * (lead * special.ndtr(lead) + np.exp(-(lead**2) / 2) / np.sqrt(2 * np.pi))
        index = belief.take_best(gain * belief.success)[0]
        chosen.append(index)
        best = min(best, mean[index])
    return belief.points[chosen]

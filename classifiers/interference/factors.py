"""A Bayesian factor model of log slowdown, drawn from by Gibbs sampling.

    log slowdown(v, c) = a[v] + b[c] + s[v] . p[c] + twin * (v is c) + Student-t noise

`s` is how sensitive a job is to each of a few shared resources, and `p` how hard it presses on
them. A job's (a, s, b, p) is normal round a regression on its solo profile. The regression and
the covariance are learnt, so what a job does as a victim also tells of it as a neighbour.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

RESOURCES = 3
NOISE_DEGREES = 4
_SIDE = 1 + RESOURCES
_VICTIM, _CORUNNER = slice(0, _SIDE), slice(_SIDE, 2 * _SIDE)

# Priors, on the scale of log slowdown.
_SPREAD = np.tile([0.04, 0.22, 0.15, 0.11], 2)
_SPREAD_WEIGHT = 2
# A job that presses on a resource tends to depend on it.
_CORRELATION = np.eye(2 * _SIDE) + np.kron([[0, 1], [1, 0]], np.diag([0] + [0.8] * RESOURCES))
_NOISE, _NOISE_WEIGHT = 0.025, 4
_TWIN = 0.05
_LOADING = 0.5  # a fully sensitive job beside a fully pressing one: exp(0.5 ** 2) = 1.28
_INTERCEPT_PRECISION, _PROFILE_PRECISION = 0.1, 0.3

_PAIR_VISITS, _FEWEST_SWEEPS, _MOST_SWEEPS, _SWEEPS_PER_CHAIN = 4e6, 45, 900, 200


class Measured(NamedTuple):
    """Slowdowns of ordered pairs, each pair at most once. Jobs are numbered from 0."""

    victim: Indices
    corunner: Indices
    slowdown: Floats
    error: Floats  # standard error of the logarithm; 0 where it is not known


class Draws(NamedTuple):
    """In draw `d`, log slowdown(v, c) = victim[d, v] @ corunner[d, c] + twin[d] * (v == c)."""

    victim: Floats
    corunner: Floats
    twin: Floats
    noise: Floats  # its scale, by draw and victim


def draw(design: Floats, measured: Measured, rng: np.random.Generator) -> Draws:
    """`design` has a row for each job: its guessed sensitivity and pressure, then any features."""
    # Few pairs leave several explanations, which takes several chains; many leave one.
    sweeps = int(np.clip(_PAIR_VISITS / len(measured.victim), _FEWEST_SWEEPS, _MOST_SWEEPS))
    chains = max(1, sweeps // _SWEEPS_PER_CHAIN)
    states = []
    for _ in range(chains):
        chain = _Chain(design, measured, rng)
        states += [chain.sweep() for _ in range(sweeps // chains)][sweeps // chains // 3 :]
    traits, twin, noise = (np.array(part) for part in zip(*states, strict=True))
    a, s, b, p = np.split(traits, [1, _SIDE, _SIDE + 1], axis=2)
    one = np.ones_like(a)
    return Draws(np.dstack([a, one, s]), np.dstack([one, b, p]), twin, noise)


class _Grid:
    """Lays out one value for each measured pair as a sparse matrix of jobs by their partners."""

    def __init__(self, jobs: int, job: Indices, partner: Indices) -> None:
        self.counts, self._order = np.bincount(job, minlength=jobs), np.argsort(job, kind="stable")
        layout = np.zeros(len(job)), partner[self._order], np.r_[0, self.counts.cumsum()]
        self._matrix = csr_array(layout, shape=(jobs, jobs))

    def of(self, values: Floats) -> csr_array:
        """Valid until the next call."""
        self._matrix.data = values.take(self._order)
        return self._matrix


class _Chain:
    def __init__(self, design: Floats, measured: Measured, rng: np.random.Generator) -> None:
        self.rng, self.measured = rng, measured
        self.target = np.log(measured.slowdown)
        self.is_twin = measured.victim == measured.corunner
        jobs = len(design)
        self.by_victim = _Grid(jobs, measured.victim, measured.corunner)
        self.by_corunner = _Grid(jobs, measured.corunner, measured.victim)
        self.seen = np.isin(np.arange(jobs), [measured.victim, measured.corunner])

        self.design = np.column_stack([np.ones(jobs), design])
        self.prior = np.zeros((self.design.shape[1], 2 * _SIDE))
        self.prior[1, 1] = self.prior[2, _SIDE + 1] = _LOADING
        self.prior_precision = np.full((len(self.prior), 1), _PROFILE_PRECISION)
        self.prior_precision[0] = _INTERCEPT_PRECISION
        known = self.design[self.seen]
        self.slope_covariance = np.linalg.inv(known.T @ known + np.diagflat(self.prior_precision))
        self.slope_root = np.linalg.cholesky(self.slope_covariance)

        self.expected = self.design @ self.prior
        self.traits = self.expected + 0.1 * _SPREAD * rng.normal(size=self.expected.shape)
        self.precision = np.diag(_SPREAD**-2)
        self.twin, self.level, self.variances = 0.0, _NOISE**2, np.full(jobs, _NOISE**2)
        self.weight = 1 / (self.level + measured.error**2)

    def sweep(self) -> tuple[Floats, float, Floats]:
        self._draw_side(_VICTIM, _CORUNNER, self.by_victim, self.measured.corunner)
        self._draw_side(_CORUNNER, _VICTIM, self.by_corunner, self.measured.victim)
        self._draw_noise()
        self._draw_population()
        return self.traits.copy(), self.twin, np.sqrt(self.variances)

    def _draw_side(self, own: slice, other: slice, grid: _Grid, partner: Indices) -> None:
        """With the other side fixed, each job's half is a small linear regression."""
        inputs = self.traits[:, other].copy()
        target = self.target - inputs[:, 0].take(partner) - self.twin * self.is_twin
        inputs[:, 0] = 1
        squares = (inputs[:, :, None] * inputs[:, None, :]).reshape(len(inputs), -1)
        precision = (grid.of(self.weight) @ squares).reshape(-1, _SIDE, _SIDE)
        precision += self.precision[own, own]
        pull = (
            grid.of(self.weight * target) @ inputs
            + self.expected[:, own] @ self.precision[own, own]
            - (self.traits - self.expected)[:, other] @ self.precision[other, own]
        )
        jolt = np.linalg.cholesky(precision) @ self.rng.normal(size=(len(pull), _SIDE, 1))
        self.traits[:, own] = np.linalg.solve(precision, pull[..., None] + jolt)[..., 0]

    def _draw_noise(self) -> None:
        victim = self.traits[:, _VICTIM].take(self.measured.victim, axis=0)
        corunner = self.traits[:, _CORUNNER].take(self.measured.corunner, axis=0)
        product = np.einsum("ij,ij->i", victim[:, 1:], corunner[:, 1:])
        left = self.target - victim[:, 0] - corunner[:, 0] - product

        weight = self.weight * self.is_twin
        precision = weight.sum() + _TWIN**-2
        self.twin = self.rng.normal(weight @ left / precision, precision**-0.5)
        left -= self.twin * self.is_twin

        # Student's t is a normal whose precision is drawn for each pair.
        own = self.variances[self.measured.victim]
        variance = own + self.measured.error**2
        trust = self.rng.chisquare(NOISE_DEGREES + 1, len(left)) / (
            NOISE_DEGREES + left**2 / variance
        )
        # Some victims are more erratic than others, round a common level.
        unexplained = np.bincount(
            self.measured.victim, trust * left**2 * own / variance, len(self.variances)
        )
        counts = self.by_victim.counts
        degrees = _NOISE_WEIGHT + counts
        self.variances = (unexplained + _NOISE_WEIGHT * self.level) / self.rng.chisquare(degrees)
        rate = _NOISE_WEIGHT * (1 / self.variances[counts > 0]).sum() + 2 / _NOISE**2
        self.level = self.rng.chisquare(_NOISE_WEIGHT * np.count_nonzero(counts) + 2) / rate
        self.weight = trust / (self.variances[self.measured.victim] + self.measured.error**2)

    def _draw_population(self) -> None:
        """The regression on profiles and the covariance: a normal-inverse-Wishart update."""
        design, traits = self.design[self.seen], self.traits[self.seen]
        slopes = self.slope_covariance @ (self.prior_precision * self.prior + design.T @ traits)
        left, moved = traits - design @ slopes, slopes - self.prior
        scatter = left.T @ left + moved.T @ (self.prior_precision * moved)
        scatter += _SPREAD_WEIGHT * _CORRELATION * np.outer(_SPREAD, _SPREAD)
        width = 2 * _SIDE
        normal = self.rng.normal(size=(width + 1 + _SPREAD_WEIGHT + len(traits), width))
        root = normal @ np.linalg.inv(np.linalg.cholesky(scatter))
        self.precision = root.T @ root

        spread = np.linalg.cholesky(np.linalg.inv(self.precision)).T
        slopes += self.slope_root @ self.rng.normal(size=slopes.shape) @ spread
        self.expected = self.design @ slopes
        unseen = self.expected[~self.seen]
        self.traits[~self.seen] = unseen + self.rng.normal(size=unseen.shape) @ spread

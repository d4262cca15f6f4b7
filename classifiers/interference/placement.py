"""Place jobs on nodes, two at most on each, so that they lose least time in all."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import LinearConstraint, linear_sum_assignment, milp
from scipy.sparse import coo_array

from counterd.classifiers.interference.factors import Floats

_MOST_SOLVED_EXACTLY = 64

Pairs = list[tuple[int, int]]


class Placement(NamedTuple):
    together: Pairs
    alone: list[int]


def place(slowdown: Floats, nodes: int) -> Placement:
    """`slowdown[v, c]` is that of job `v` beside job `c`. There are at most 2 jobs for a node."""
    jobs = len(slowdown)
    # An empty half of a node is a partner that costs nothing.
    cost = np.zeros((2 * min(nodes, jobs),) * 2)
    cost[:jobs, :jobs] = slowdown + slowdown.T - 2
    # A pair that seems to run faster together is no reason to leave a node empty.
    cost[jobs:, jobs:] = 1 + 2 * np.ptp(cost)
    pairs = sorted((min(pair), max(pair)) for pair in _match(cost))
    together = [(first, second) for first, second in pairs if second < jobs]
    return Placement(together, [first for first, second in pairs if first < jobs <= second])


def mean_slowdown(slowdown: Floats, placement: Placement) -> float:
    lost = sum(slowdown[a, b] + slowdown[b, a] - 2 for a, b in placement.together)
    return 1 + float(lost) / len(slowdown)


def random_slowdown(slowdown: Floats, nodes: int) -> float:
    """The mean slowdown to expect when as many jobs share as must, with partners drawn by lot."""
    jobs = len(slowdown)
    if nodes >= jobs:
        return 1.0
    shared = float(slowdown.sum() - slowdown.trace()) / (jobs * (jobs - 1))
    return 1 + (shared - 1) * 2 * (jobs - nodes) / jobs


def _match(cost: Floats) -> Pairs:
    """A perfect matching of least cost; of a large graph, very nearly.

    The assignment problem is the matching's linear relaxation. Its even cycles split into pairs
    at no loss, and each odd cycle leaves one vertex over, for a much smaller problem.
    """
    if len(cost) <= _MOST_SOLVED_EXACTLY:
        return _match_exactly(cost)
    successor = dict(enumerate(linear_sum_assignment(cost + np.diag([np.inf] * len(cost)))[1]))
    pairs: Pairs = []
    left: list[int] = []
    while successor:
        cycle = [next(iter(successor))]
        while (following := int(successor.pop(cycle[-1]))) != cycle[0]:
            cycle.append(following)
        if len(cycle) % 2:
            mildest = int(cost[cycle].sum(axis=1).argmin())
            left.append(cycle[mildest])
            cycle = cycle[mildest + 1 :] + cycle[:mildest]
        pairs += zip(cycle[::2], cycle[1::2], strict=True)
    return pairs + [(left[a], left[b]) for a, b in _match(cost[np.ix_(left, left)])]


def _match_exactly(cost: Floats) -> Pairs:
    if not len(cost):
        return []
    first, second = np.triu_indices(len(cost), 1)
    edges = np.arange(len(first))
    touches = coo_array((np.ones(2 * len(edges)), (np.r_[first, second], np.r_[edges, edges])))
    solution = milp(cost[first, second], constraints=LinearConstraint(touches, 1, 1), integrality=1)
    taken = solution.x.round().astype(bool)
    return list(zip(first[taken].tolist(), second[taken].tolist(), strict=True))

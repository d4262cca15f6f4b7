"""How far groups of NPB's programs agree with NASA's categories."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from counterd.npb.problems import KERNELS

_FEWEST_PROGRAMS = 4
_SHUFFLES = 5000
_SIGNIFICANT = 0.05


class Agreement(NamedTuple):
    adjusted_rand: float  # 1: the same partition; 0: what chance gives
    p_value: float  # the share of shuffled categories that agree as well
    beyond_chance: bool
    groups: dict[str, int]  # of each program: the one that holds most of its runs, from 1


def category_of(kernel: str) -> str:
    """Each of NASA's five kernels stands for a kind of its own."""
    if kernel not in KERNELS:
        return "unstructured"
    about = KERNELS[kernel]
    return f"kernel: {about.stresses}" if about.category == "kernel" else about.category


def agreement(runs: Mapping[str, Sequence[int]]) -> Agreement | None:
    """`runs` holds the group of each run of each program. Too few programs give None."""
    if len(runs) < _FEWEST_PROGRAMS:
        return None
    groups = {kernel: Counter(own).most_common(1)[0][0] for kernel, own in runs.items()}
    first, second = np.triu_indices(len(groups), 1)
    numbers = np.array(list(groups.values()))
    together = numbers[first] == numbers[second]
    categories = np.unique(list(map(category_of, groups)), return_inverse=True)[1]
    alike = categories[first] == categories[second]
    shuffled = np.random.default_rng(0).permuted(np.tile(categories, (_SHUFFLES, 1)), axis=1)
    by_chance = (together & (shuffled[:, first] == shuffled[:, second])).sum(axis=1)
    both, expected = (together & alike).sum(), together.sum() * alike.mean()
    most = (together.sum() + alike.sum()) / 2
    index = (both - expected) / (most - expected) if most > expected else 1.0
    p_value = float((by_chance >= both).mean())
    return Agreement(float(index), p_value, p_value < _SIGNIFICANT, groups)

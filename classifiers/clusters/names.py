"""Plain names for groups, from what sets each apart."""

import warnings
from collections import Counter
from collections.abc import Sequence

import numpy as np

from counterd.classifiers.clusters.gaussians import Floats

CLEAR, FEWEST_PHRASES, MOST_PHRASES = 0.5, 2, 4
LEAST_PRESENT = 0.5
LACK_WEIGHT = 0.6  # what a group has says more than what it lacks


def group_means(values: Floats, labels: Sequence[int]) -> Floats:
    """By group and column; NaN where under half of the group has a value."""
    members = (np.arange(max(labels) + 1)[:, None] == np.asarray(labels)).astype(float)
    counts = members @ ~np.isnan(values)
    means = members @ np.nan_to_num(values) / np.maximum(counts, 1)
    return np.where(counts >= LEAST_PRESENT * members.sum(axis=1, keepdims=True), means, np.nan)


def contrasts(means: Floats) -> Floats:
    """Each group's mean less that of a typical other group. A rare group counts as any other."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of empty columns
        others = [np.nanmedian(np.delete(means, group, 0), axis=0) for group in range(len(means))]
    return np.asarray(means - others)


def name_groups(means: Floats, words: Sequence[tuple[str, str]]) -> list[str]:
    """`means` are in units of a clear difference; `words` say much and little of each column.

    A name is empty if nothing sets its group apart.
    """
    gaps = np.nan_to_num(contrasts(means))
    weights = np.where(gaps > 0, gaps, -LACK_WEIGHT * gaps)
    phrases = []
    for gap, weight in zip(gaps, weights, strict=True):
        chosen = [c for c in np.argsort(-weight, kind="stable") if abs(gap[c]) >= CLEAR]
        phrases.append(list(dict.fromkeys(words[c][int(gap[c] < 0)] for c in chosen)))
    lengths = [FEWEST_PHRASES] * len(phrases)
    for _ in range(MOST_PHRASES - FEWEST_PHRASES):
        starts = [frozenset(each[:n]) for each, n in zip(phrases, lengths, strict=True)]
        uses = Counter(starts)
        lengths = [n + (uses[start] > 1) for start, n in zip(starts, lengths, strict=True)]
    return [", ".join(each[:n]) for each, n in zip(phrases, lengths, strict=True)]

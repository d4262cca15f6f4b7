"""Least squares on many subsets of terms at once, and Akaike's criterion."""

import math
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from counterd.studies.scaling.points import Points
from counterd.studies.scaling.terms import Floats, Term, design

EXACT = 1e-12  # of the response's sum of squares; smaller residuals are rounding
COLLINEAR = 1e-9
Subsets = NDArray[np.intp]  # one row a subset, one column a member


class Candidate(NamedTuple):
    terms: tuple[Term, ...]
    rss: float


def aicc(rss: float, points: int, coefficients: int) -> float:
    """AICc with the full Gaussian likelihood; the error variance counts as a parameter."""
    k = coefficients + 1
    # With two spare points the correction is infinite, and four points would allow no line.
    correction = 2 * k * (k + 1) / max(points - k - 1, 1)
    return float(points * (math.log(2 * math.pi * rss / points) + 1) + 2 * k + correction)


class Regression:
    """The response against a list of terms, as inner products of columns of length 1."""

    def __init__(self, points: Points, terms: Sequence[Term], matrix: Floats | None = None) -> None:
        with np.errstate(all="ignore"):
            matrix = (design(terms, points.columns) if matrix is None else matrix).T / points.unit
            lengths = np.sqrt(np.einsum("ij,ij->i", matrix, matrix))
        usable = np.isfinite(lengths) & (lengths > 0)
        self.terms = list(compress(terms, usable.tolist()))
        self.lengths = lengths[usable]
        matrix = matrix[usable] / self.lengths[:, None]
        y = points.y / points.unit
        self.gram, self.moments, self.total = matrix @ matrix.T, matrix @ y, float(y @ y)
        self.floor = max(self.total * EXACT, 1e-300)

    def solve(self, subsets: Subsets) -> tuple[Floats, Floats, Floats]:
        """Each subset's inverse Gram matrix, coefficients and residual sum of squares."""
        gram = self.gram[subsets[:, :, None], subsets[:, None, :]]
        gram += 1e-15 * np.eye(subsets.shape[1])  # rounding can let in two collinear terms
        moments = self.moments[subsets]
        coefficients = np.linalg.solve(gram, moments[:, :, None])[:, :, 0]
        rss = np.maximum(self.total - (coefficients * moments).sum(axis=1), self.floor)
        return np.linalg.inv(gram).astype(float), coefficients, rss

    def best(
        self, largest: int, width: int, *, signed: bool, start: Sequence[int] = (), swaps: int = 2
    ) -> list[Candidate]:
        """The `width` best subsets of each size that hold `start`, by beam search.

        With no more than `width` subsets of any size, that is all of them. Unless `signed`, no
        coefficient may be negative.
        """
        beams = [np.array([start], dtype=np.intp)]
        for size in range(len(start) + 1, largest + 1):
            # Terms that are poor alone, such as the constant, may be the best in a pair.
            firsts = np.arange(min(width, len(self.terms)))[:, None]
            parents = _distinct(beams[-1], firsts) if size == 2 and not start else beams[-1]
            beam = self._grow(parents, width, signed)
            if not len(beam):
                break
            for _ in range(swaps if size > 2 and not start else 0):
                leaders = beam[: width // 4]
                beam = self._grow(_less_one(leaders), width, signed)
                if np.array_equal(leaders, beam[: width // 4]):
                    break
            beams.append(beam)
        found: list[Candidate] = []
        pruned = np.empty((0, beams[-1].shape[1]), dtype=np.intp)
        for beam in beams[::-1] if start else beams[:0:-1]:
            # A good subset less its weakest term may beat all that were grown to that size.
            beam = beam if start else _distinct(beam, pruned)
            _, coefficients, rss = self.solve(beam)
            order = np.argsort(rss, kind="stable")
            order = order[signed | (coefficients[order].min(axis=1) > 0)][:width]
            pruned = _less_one(beam[order[:4]])
            for subset, value in zip(beam[order].tolist(), rss[order].tolist(), strict=True):
                found.append(Candidate(tuple(map(self.terms.__getitem__, subset)), value))
        return sorted(found, key=lambda one: len(one.terms))

    def _grow(self, parents: Subsets, width: int, signed: bool) -> Subsets:
        """The best subsets that are a parent and one more term."""
        inverse, coefficients, rss = self.solve(parents)
        cross = self.gram[parents]
        projection = inverse @ cross
        left = 1 - np.einsum("pkt,pkt->pt", cross, projection)
        # The nearer a parent is to singular, the more of `left` is rounding.
        rounding = 1e-15 * np.abs(inverse.diagonal(0, 1, 2)).sum(axis=1, keepdims=True)
        allowed = left > np.maximum(COLLINEAR, rounding)
        allowed[np.arange(len(parents))[:, None], parents] = False
        added = self.moments - (coefficients[:, None] @ cross)[:, 0]
        added /= np.maximum(left, COLLINEAR, out=left)
        if not signed:
            projection *= added[:, None]
            allowed &= (added > 0) & (projection < coefficients[:, :, None]).all(axis=1)
        places = np.flatnonzero(allowed)
        after = np.maximum((rss[:, None] - added**2 * left).take(places), self.floor)
        most = width * (parents.shape[1] + 1)  # a subset arises once from each of its parents
        if len(after) > most:
            near = np.flatnonzero(after <= np.partition(after, most)[most])
            places, after = places[near], after[near]
        parent, term = np.divmod(places[after.argsort(kind="stable")[:most]], len(self.terms))
        subsets = np.concatenate([parents[parent], term[:, None]], axis=1)
        subsets.sort()
        distinct = list(dict.fromkeys(map(tuple, subsets.tolist())))[:width]
        return np.array(distinct, np.intp).reshape(-1, subsets.shape[1])


def _distinct(*parts: Subsets) -> Subsets:
    # np.unique along an axis is slow on so few rows.
    rows: Subsets = np.concatenate(parts)
    if not rows.size:
        return rows[:1]
    rows = rows[np.lexsort(rows.T[::-1])]
    repeats = (rows[1:] == rows[:-1]).all(axis=1)
    return rows.compress(np.concatenate([[True], ~repeats]), axis=0)


def _less_one(subsets: Subsets) -> Subsets:
    return _distinct(*(subsets[:, kept] for kept in ~np.eye(subsets.shape[1], dtype=bool)))

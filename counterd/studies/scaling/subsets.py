"""Least squares on many subsets of terms at once, and Akaike's criterion."""

import math
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from counterd.studies.scaling.points import Points
from counterd.studies.scaling.terms import Floats, Term, design

EXACT = 1e-12  # of the response's sum of squares; smaller residuals are rounding
COLLINEAR = 1e-9
_NARROW, _SWAPS = 8, 2
_POINTS_TO_MIRROR = 100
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
        # Given one array twice, NumPy works out half and mirrors it: slower, on few points.
        self.gram = matrix @ (matrix.copy() if len(y) < _POINTS_TO_MIRROR else matrix).T
        self.moments, self.total = matrix @ y, float(y @ y)
        self.floor = max(self.total * EXACT, 1e-300)

    def solve(self, subsets: Subsets) -> tuple[Floats, Floats, Floats]:
        """Each subset's inverse Gram matrix, coefficients and residual sum of squares."""
        gram = self.gram[subsets[:, :, None], subsets[:, None, :]]
        count, size = subsets.shape
        identity, moments = np.eye(size), self.moments[subsets]
        gram += 1e-15 * identity  # rounding can let in two collinear terms
        sides = np.empty((count, size, size + 1))
        sides[:, :, :-1], sides[:, :, -1] = identity, moments
        solved = np.asarray(np.linalg.solve(gram, sides), float)
        inverse, coefficients = solved[:, :, :-1], solved[:, :, -1]
        rss = np.maximum(self.total - (coefficients * moments).sum(axis=1), self.floor)
        return inverse, coefficients, rss

    def best(
        self,
        largest: int,
        width: int,
        *,
        signed: bool,
        start: Sequence[int] = (),
        least_gain: float = 0,
    ) -> list[Candidate]:
        """The `width` best subsets of each size that hold `start`, by beam search.

        With no more than `width` subsets of any size, that is all of them. Unless `signed`, no
        coefficient may be negative. Growth ends once two more terms have divided the squared
        error by less than `least_gain`.
        """
        beams, errors = [np.array([start], dtype=np.intp)], [math.inf] * 2
        for beam, error in self._beams(beams[0], largest, width, signed, 0 if start else _SWAPS):
            beams.append(beam)
            errors.append(error)
            if errors[-3] < least_gain * error:
                break
        found: list[Candidate] = []
        pruned = np.empty((0, beams[-1].shape[1]), dtype=np.intp)
        for beam in beams[::-1] if start else beams[:0:-1]:
            # A good subset less its weakest term may beat all that were grown to that size.
            beam = beam if start else _distinct(beam, pruned)
            _, coefficients, rss = self.solve(beam)
            order = np.argsort(rss, kind="stable")
            order = order[signed | (coefficients[order].min(axis=1) > 0)][:width]
            pruned = _less_one(beam[order[:4]])
            members = (map(self.terms.__getitem__, place) for place in beam[order].T.tolist())
            found += map(Candidate, zip(*members, strict=True), rss[order].tolist())
        return sorted(found, key=lambda one: len(one.terms))

    def rough_error(self, largest: int, *, signed: bool, swaps: int = 1) -> float:
        """The least squared error that a narrow search finds."""
        beams = self._beams(np.empty((1, 0), np.intp), largest, _NARROW, signed, swaps)
        return min((error for _, error in beams), default=self.total)

    def _beams(
        self, beam: Subsets, largest: int, width: int, signed: bool, swaps: int
    ) -> Iterator[tuple[Subsets, float]]:
        """For each larger size, the best subsets and their least squared error."""
        first = beam.shape[1] + 1
        for size in range(first, largest + 1):
            if (first, size) == (1, 2):  # terms that are poor alone may be the best in a pair
                beam = _distinct(beam, np.arange(min(width, len(self.terms)))[:, None])
            beam, error = self._grow(beam, width, signed)
            if not len(beam):
                return
            for _ in range(swaps if size > 2 else 0):
                leaders = beam[: width // 4]
                beam, error = self._grow(_less_one(leaders), width, signed)
                if np.array_equal(leaders, beam[: width // 4]):
                    break
            yield beam, error

    def _grow(self, parents: Subsets, width: int, signed: bool) -> tuple[Subsets, float]:
        """The best subsets that are a parent and one more term."""
        inverse, coefficients, rss = self.solve(parents)
        cross = self.gram[parents]
        projection = inverse @ cross
        left = 1 - np.einsum("pkt,pkt->pt", cross, projection)
        # The nearer a parent is to singular, the more of `left` is rounding.
        rounding = 1e-15 * np.abs(inverse.diagonal(0, 1, 2)).sum(axis=1, keepdims=True)
        allowed = left > np.maximum(COLLINEAR, rounding)
        allowed[np.arange(len(parents))[:, None], parents] = False
        added = self.moments - np.einsum("pk,pkt->pt", coefficients, cross)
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
        beam = np.array(distinct, np.intp).reshape(-1, subsets.shape[1])
        return beam, float(after.min(initial=math.inf))


def residuals(points: Points, terms: Sequence[Term]) -> tuple[Floats, Floats]:
    """The errors that the terms leave, and an orthonormal basis of the terms."""
    basis = np.linalg.qr(design(terms, points.columns) / points.unit[:, None])[0]
    y = points.y / points.unit
    return y - basis @ (basis.T @ y), basis


def least_errors(points: Points, matrix: Floats, parts: NDArray[np.bool_], signed: bool) -> Floats:
    """On each part of the points, the least squared error of any one or two columns.

    A part is a row of `parts`. It takes two columns only if it has four points.
    """
    with np.errstate(all="ignore"):
        y = parts * (points.y / points.unit)
        rows = np.where(parts[:, None], matrix.T / points.unit, 0)
        rows /= np.linalg.norm(rows, axis=2, keepdims=True)
        gram, first = rows @ rows.swapaxes(1, 2), rows @ y[:, :, None]
        left = 1 - gram**2
        second = (first.swapaxes(1, 2) - gram * first) / left
        is_pair = (left > COLLINEAR) & (parts.sum(axis=1) > 3)[:, None, None]
        second = np.where(is_pair, second, 0)
        allowed = signed | ((second >= 0) & (first > gram * second))
        explained = np.where(allowed, first**2 + second**2 * left, 0)
    total = (y**2).sum(axis=1)
    return np.asarray(np.maximum(total - np.nan_to_num(explained).max(axis=(1, 2)), total * EXACT))


def _distinct(*parts: Subsets) -> Subsets:
    # np.unique along an axis is slow on so few rows.
    rows: Subsets = np.concatenate(parts)
    if not rows.size:
        return rows[:1]
    rows = rows[np.lexsort(rows.T[::-1])]
    repeats = (rows[1:] == rows[:-1]).all(axis=1)
    return rows.compress(np.concatenate([[True], ~repeats]), axis=0)


def _less_one(subsets: Subsets) -> Subsets:
    size = subsets.shape[1]
    others = np.nonzero(~np.eye(size, dtype=bool))[1]
    return _distinct(subsets[:, others].reshape(len(subsets) * size, size - 1))

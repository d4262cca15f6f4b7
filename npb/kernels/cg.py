"""CG: the smallest eigenvalue of a random sparse matrix, by inverse iteration."""

import math

import numpy as np
from scipy import sparse

from counterd.npb.kernels.jit import Floats, Integers, compiled, internal
from counterd.npb.kernels.random import draw, skip
from counterd.npb.kernels.team import Member, Team, barrier, share
from counterd.npb.problems import CG
from counterd.npb.reference_values import agrees

ITERATIONS = 25
Matrix = tuple[Integers, Integers, Floats]  # compressed rows: starts, columns, values


@compiled
def draw_vectors(places: Integers, values: Floats, state: int, span: int) -> None:
    """Fill each row with one sparse vector. Its last entry is the diagonal, or a zero."""
    n, entries = places.shape[0], places.shape[1] - 1
    for i in range(n):
        places[i, entries], values[i, entries] = i, 0.5
        kept = 0
        while kept < entries:
            state, value = draw(state)
            state, where = draw(state)
            place = int(span * where)
            fresh = place < n
            for earlier in range(kept):
                fresh &= places[i, earlier] != place
            if fresh:
                if place == i:
                    value, values[i, entries] = 0.5, 0.0
                places[i, kept], values[i, kept] = place, value
                kept += 1


def build_matrix(n: int, entries: int, shift: float, team: Team) -> Matrix:
    places, values = np.empty((n, entries + 1), np.int32), np.empty((n, entries + 1))
    draw_vectors(places, values, skip(1), 1 << (n - 1).bit_length())
    values *= 0.1 ** (np.arange(n)[:, None] / (2 * n))
    starts = np.arange(0, places.size + 1, entries + 1, dtype=np.int32)
    vectors = sparse.csr_array((values.ravel(), places.ravel(), starts), shape=(n, n))
    matrix = vectors.T.tocsr() @ vectors
    matrix.sort_indices()
    matrix.setdiag(matrix.diagonal() + 0.1 - shift)
    # Unsigned indices spare the test for negative ones.
    columns, data = team.zeros(matrix.nnz, np.uint32), team.zeros(matrix.nnz)
    columns[:], data[:] = matrix.indices, matrix.data
    return matrix.indptr.astype(np.uint32), columns, data


@internal
def multiply(member: Member, matrix: Matrix, vector: Floats, product: Floats) -> None:
    starts, columns, values = matrix
    first, last = share(member, len(vector))
    barrier(member)
    for row in range(first, last):
        total = 0.0
        for entry in range(starts[row], starts[row + 1]):
            total += values[entry] * vector[columns[entry]]
        product[row - first] = total


@internal
def dot(member: Member, left: Floats, right: Floats, partial: Floats) -> float:
    """The scalar product of two vectors, of which each member gives its part."""
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    partial[member.rank] = total
    barrier(member)
    total = 0.0
    for rank in range(member.size):
        total += partial[rank]
    barrier(member)
    return total


@internal
def combine(target: Floats, own: float, other: float, vector: Floats) -> None:
    for i in range(len(target)):
        target[i] = own * target[i] + other * vector[i]


@compiled
def iterate(
    member: Member, matrix: Matrix, vectors: Floats, steps: int, partial: Floats, result: Floats
) -> None:
    first, last = share(member, vectors.shape[1])
    whole_z, whole_p = vectors[0], vectors[1]
    z, p = whole_z[first:last], whole_p[first:last]
    x, q, r = vectors[2][first:last], vectors[3][first:last], vectors[4][first:last]
    for _ in range(steps):
        for i in range(len(x)):
            z[i], r[i], p[i] = 0.0, x[i], x[i]
        rho = dot(member, r, r, partial)
        for _ in range(ITERATIONS):
            multiply(member, matrix, whole_p, q)
            alpha = rho / dot(member, p, q, partial)
            combine(z, 1.0, alpha, p)
            combine(r, 1.0, -alpha, q)
            before, rho = rho, dot(member, r, r, partial)
            combine(p, rho / before, 1.0, r)
        multiply(member, matrix, whole_z, r)
        combine(r, -1.0, 1.0, x)
        residual, overlap = dot(member, r, r, partial), dot(member, x, z, partial)
        combine(x, 0.0, 1 / math.sqrt(dot(member, z, z, partial)), z)
        if member.rank == 0:
            result[0], result[1] = overlap, math.sqrt(residual)


class Benchmark:
    def __init__(self, size_class: str, team: Team) -> None:
        self.size_class, self.team = size_class, team
        n, entries, self.steps, self.shift = CG[size_class]
        self.matrix = build_matrix(n, entries, self.shift, team)
        self.vectors, self.result = np.ones((5, n)), np.zeros(2)
        self.iterate(1)

    def iterate(self, steps: int) -> None:
        partial = np.zeros(self.team.size)
        self.team.run(iterate, self.matrix, self.vectors, steps, partial, self.result)

    def reset(self) -> None:
        self.vectors.fill(1)

    def run(self) -> None:
        self.iterate(self.steps)

    def verify(self) -> bool:
        return agrees("cg", self.size_class, [self.shift + 1 / self.result[0]])

"""A small job with two characters: it multiplies matrices, then gathers from a large table."""

import time

import numpy as np


def repeat(work, seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        work()


random = np.random.default_rng(0)
matrix = random.random((500, 500))
repeat(lambda: matrix @ matrix, 1)

table = np.ones(1 << 26)
wanted = random.integers(0, len(table), 1 << 20)
repeat(lambda: table[wanted], 4)

"""The benchmarks' one random sequence: x <- 5^13 x mod 2^46."""

import numpy as np

from counterd.npb.kernels.jit import Floats, compiled, inlined

SEED = 314159265
MULTIPLIER = 5**13
MODULUS = 2**46


def skip(places: int, seed: int = SEED) -> int:
    """The state after `places` numbers."""
    return seed * pow(MULTIPLIER, places, MODULUS) % MODULUS


@inlined
def draw(state: int) -> tuple[int, float]:
    """The next state, and its number between 0 and 1."""
    # Unsigned, because only that kind of product is defined to wrap.
    following = np.int64(np.uint64(state) * np.uint64(MULTIPLIER)) & (MODULUS - 1)
    return int(following), float(following / MODULUS)


@compiled
def fill(numbers: Floats, state: int) -> int:
    """Write the numbers that follow `state`, and return the state after them."""
    for i in range(len(numbers)):
        state, numbers[i] = draw(state)
    return state

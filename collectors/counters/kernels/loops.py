"""What the loops of every architecture share."""

from typing import NamedTuple

UNROLLED = 64
JUMPS, JUMP_BYTES = 4096, 64  # more code than a first-level cache holds
# With an odd increment these visit every value of a power of two, in no order that can be learnt.
SHORT_MULTIPLIER, LONG_MULTIPLIER = 1664525, 6364136223846793005


class Loop(NamedTuple):
    """The C function `position = f(turns, buffer, mask, position)`, and what one turn does."""

    code: bytes
    instructions: float
    operations: float  # of the kind that the loop is named after
    flops: int = 0  # of one operation

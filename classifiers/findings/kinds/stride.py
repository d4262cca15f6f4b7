"""Loops that step through a large array along its slow dimension."""

from counterd.classifiers.findings.found import Found, found_in
from counterd.classifiers.findings.profile import Profile, Spot

_LONG_STRIDE = 512  # bytes
_VECTORS_OF_A_BLOCK = 8  # so many operations on vectors use whole cache lines


def find(job: Profile) -> Found | None:
    def jumps(spot: Spot) -> bool:
        stride = spot.instruction.stride
        is_far = stride is not None and not 0 < stride < _LONG_STRIDE
        is_blocked = spot.instruction.vectors >= _VECTORS_OF_A_BLOCK
        return is_far and not is_blocked and spot.instruction.reach > job.private_cache

    spots = job.own_spots(
        lambda s: s.state == "user" and jumps(s) and "blas" not in (s.calls.library or "")
    )
    if not spots:
        return None
    stride = max(spots, key=lambda spot: spot.seconds).instruction.stride
    return found_in(job, spots, "" if stride else "rows", stride=stride or 0)

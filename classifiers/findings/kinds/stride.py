"""Loops that step through a large array along its slow dimension."""

from counterd.classifiers.findings.found import Found, found_in
from counterd.classifiers.findings.profile import Profile, Spot

_LONG_STRIDE = 512  # bytes


def find(job: Profile) -> Found | None:
    def jumps(spot: Spot) -> bool:
        return (
            spot.instruction.stride >= _LONG_STRIDE and spot.instruction.reach > job.private_cache
        )

    spots = job.own_spots(
        lambda s: s.state == "user" and jumps(s) and "blas" not in (s.calls.library or "")
    )
    if not spots:
        return None
    stride = max(spots, key=lambda spot: spot.seconds).instruction.stride
    return found_in(job, spots, "", stride=stride)

"""Floating-point loops over arrays that use no vectors, or narrow ones."""

from counterd.classifiers.findings.found import Found, found_in
from counterd.classifiers.findings.profile import Profile

UNLESS = ("unoptimised", "stride", "false-sharing", "lock")

_LEAST_SHARE = 0.4
_WIDE_ENOUGH = 256  # compilers choose no more, even where there is more


def find(job: Profile) -> Found | None:
    if job.label != "compute" or not job.vector_bits:
        return None
    native = job.own_spots(lambda s: s.calls.is_own_native and s.state == "user")
    # A loop that carries a value on, is full of tests, or looks its data up is scalar by nature.
    loops = [s for s in native if s.instruction.is_plain and not s.instruction.lookups]
    wide = min(_WIDE_ENOUGH, job.vector_bits)
    is_built_wide = any(spot.instruction.vector_bits >= wide for spot in native)
    scalar = [spot for spot in loops if spot.instruction.scalars > spot.instruction.vectors]
    narrow = [
        spot
        for spot in loops
        if spot.instruction.vectors >= max(1, spot.instruction.scalars) and not is_built_wide
    ]
    form = "scalar" if job.share(scalar) >= job.share(narrow) else "narrow"
    found = found_in(job, scalar + narrow, form, least=_LEAST_SHARE, bits=job.vector_bits)
    return found and found._replace(gain_at_most=None)  # such forecasts are far off

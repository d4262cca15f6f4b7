"""Code that was compiled without optimisation, and so keeps every value on the stack."""

from counterd.classifiers.findings.found import Found, found_in
from counterd.classifiers.findings.profile import Profile, Spot

# Of the instructions around a sample. Rust's debug builds go by the stack pointer.
_LOCALS, _SPILLS = 0.08, 0.35
_MOST_SAMPLES, _LEAST_SHARE = 0.7, 0.25


def find(job: Profile) -> Found | None:
    native = job.own_spots(lambda s: s.calls.is_own_native and s.state == "user")
    plain = [spot for spot in native if _on_the_stack(spot)]
    if job.share(plain) < _MOST_SAMPLES * job.share(native):
        return None
    if sum(spot.seconds * (_on_the_stack(spot) - _LOCALS) for spot in plain) < 0:
        return None  # their mean is too low
    found = found_in(job, native, "", least=_LEAST_SHARE)
    return found and found._replace(gain_at_most=None)


def _on_the_stack(spot: Spot) -> float:
    is_rust = spot.calls.where and (spot.calls.where.file or "").endswith(".rs")
    spills = spot.instruction.spills
    return spills if is_rust and spills >= _SPILLS else spot.instruction.locals

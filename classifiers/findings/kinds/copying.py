"""Time that goes to copying data, as when an array grows by one element at a time."""

import re

from counterd.classifiers.core.runtimes import interpreter_of
from counterd.classifiers.findings.found import Found, found_in, gain
from counterd.classifiers.findings.kinds.interpreter import in_a_builtin
from counterd.classifiers.findings.profile import Profile, Spot, Where, most_of

_COPY = re.compile(
    r"mem(cpy|move)|^ins1$|list_ass_slice|list_concat|^do_c(_dflt)?$|^copy(Vector|Matrix)"
)
_GROWING = re.compile(r"numpy/.*:(append|[hv]stack|insert)|[cC]oncat")
_LEAST_SHARE, _LEAST_IN_R = 0.3, 0.5
_LARGE_BYTES, _SPOTS_OF_A_LOOP = 1 << 16, 8


def find(job: Profile) -> Found | None:
    copies = job.own_spots(lambda s: s.calls.ends_in(_COPY) or _is_copy_loop(s))
    lines = {spot.calls.where for spot in copies if spot.state == "user"}
    lines = {each for each in lines if _mostly_copies(job, each, copies)}
    # A fresh copy's pages are faulted in as it is written.
    spots = job.own_spots(lambda s: s.calls.where in lines and s.state != "waiting")
    if job.fills_new_memory(spots):  # as when a file is read into an array
        spots = []
    grows = most_of((spot for spot in copies if spot.calls.any_function(_GROWING)), copies)
    return found_in(job, spots, "growing" if grows else "", least=_LEAST_SHARE) or _in_r(job)


def _mostly_copies(job: Profile, where: Where | None, copies: list[Spot]) -> bool:
    def at_line(spots: list[Spot]) -> list[Spot]:
        return [spot for spot in spots if spot.calls.where == where and spot.state == "user"]

    return most_of(at_line(copies), at_line(list(job.spots)))


def _is_copy_loop(spot: Spot) -> bool:
    """Python's lists are copied by loops that a stripped interpreter does not name."""
    return spot.calls.is_python and spot.calls.any_function(_GROWING) and spot.state == "user"


def _in_r(job: Profile) -> Found | None:
    """R has no lines here and few names. Its copies are loops that stream through memory."""
    in_r = [spot for spot in job.spots if interpreter_of(spot.calls.library or "") == "R"]
    moving = [
        spot
        for spot in in_r
        if spot.calls.ends_in(_COPY)
        or (
            spot.instruction.reach > _LARGE_BYTES
            and not in_a_builtin(spot.calls)
            and not spot.instruction.scalars
            and not spot.instruction.vectors
        )
    ]
    hottest = sorted(moving, key=lambda spot: spot.seconds)[-_SPOTS_OF_A_LOOP:]
    found = found_in(job, moving, "R", least=_LEAST_IN_R) if most_of(hottest, in_r) else None
    return found and found._replace(gain_at_most=gain(job, job.share(in_r)))

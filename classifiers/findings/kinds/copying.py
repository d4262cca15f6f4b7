"""Time that goes to copying data, as when an array grows by one element at a time."""

import math
import re
from collections import defaultdict

from counterd.classifiers.core.runtimes import interpreter_of
from counterd.classifiers.findings.found import Found, found_in, gain
from counterd.classifiers.findings.kinds.interpreter import in_a_builtin, in_rs_evaluator
from counterd.classifiers.findings.profile import Profile, Spot, Where, most_of

_COPY = re.compile(
    r"mem(cpy|move)|^ins1$|list_ass_slice|list_concat|^do_c(_dflt)?$|^copy(Vector|Matrix)"
    r"|^Rf_(lazy_)?duplicate$|^SET_VECTOR_ELT$"
)
_GROWING = re.compile(r"numpy/.*:(append|[hv]stack|insert)|[cC]oncat")
_LEAST_SHARE, _LEAST_IN_R = 0.3, 0.5
_OF_THE_HEAP, _LEAST_FRESH = 0.25, 0.3  # of the peak memory; of a routine's time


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
    """R has no lines here and few names, but one stack is mostly one of its routines."""
    in_r = [spot for spot in job.spots if interpreter_of(spot.calls.library or "") == "R"]
    routines = defaultdict[tuple[str, ...], list[Spot]](list)
    for spot in in_r:
        routines[spot.calls.functions].append(spot)
    moving = [spot for spot in in_r if spot.calls.ends_in(_COPY)]
    busiest = max(routines.values(), key=job.share, default=[])
    fresh = job.share(spot for spot in busiest if _moves_fresh(job, spot))
    computing = job.share(spot for spot in busiest if spot.instruction.kind == "float")
    if fresh > max(2 * computing, _LEAST_FRESH * job.share(busiest)):
        moving = max(moving, busiest, key=job.share)
    found = found_in(job, moving, "R", least=_LEAST_IN_R)
    return found and found._replace(gain_at_most=gain(job, job.share(in_r)))


def _moves_fresh(job: Profile, spot: Spot) -> bool:
    """A vector that is rebuilt on each turn lies all over the heap. One that is read stays put."""
    each = spot.instruction
    return (
        each.reach > _OF_THE_HEAP * (job.peak_memory or math.inf)
        and not (each.scalars or each.vectors)
        and not (in_a_builtin(spot.calls) or in_rs_evaluator(spot.calls))
    )

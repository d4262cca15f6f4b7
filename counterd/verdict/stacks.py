"""A job's stacks with their times and causes, for flame graphs."""

from collections import Counter, defaultdict
from functools import cache
from typing import NamedTuple

from counterd.classifiers.core.labels import Family, Label, belongs_to
from counterd.classifiers.core.sampling import LEAST_SAMPLES
from counterd.store.queries.stacks import stacks_by_step
from counterd.store.reader import Job
from counterd.store.stacks import UNTIMED
from counterd.verdict.call_tree import KERNEL, CallTree, Frame
from counterd.verdict.host import judge_host
from counterd.verdict.measurements import Measurements
from counterd.verdict.named import named
from counterd.verdict.places import Place


class TimedStack(NamedTuple):
    frames: tuple[Frame, ...]  # outermost first, from the program's name on
    phase: int  # of the verdict's phases
    seconds: float  # of wall time; or, where the job has no times, the samples again
    samples: int
    cause: Label
    is_cut: bool


def timed_stacks(job: Job) -> list[TimedStack]:
    """Time in the kernel and in waits ends in a frame of its own, such as `[waiting: file]`."""
    if job.has(UNTIMED):
        return _untimed(job)
    measured = Measurements(named(job))
    phases = judge_host(measured).phases
    places = measured.places(phases)

    @cache
    def running_label(place: Place, phase: int) -> Label:
        label = places.label(place) if place.samples >= LEAST_SAMPLES else phases[phase].label
        if belongs_to(label, Family.OUTSIDE_OWN_CODE):
            return places.running_label(place)
        return label

    seconds = defaultdict[tuple[int, tuple[Frame, ...], int, Label], float](float)
    samples = Counter[object]()
    for pool in places.pools:
        hits = pool.hits()
        for piece in pool.pieces:
            cause: Label
            waits_for = hits[piece.site].code.waits_for if piece.site in hits else None
            if piece.wait:
                last: tuple[Frame, ...] = (
                    Frame(f"[waiting: {places.waits[piece.wait].kind}]", None),
                )
                cause = places.wait_label(piece.wait)
            elif piece.state == "kernel":
                last, cause = (KERNEL,), "kernel"
            elif waits_for in ("sync", "communication"):
                last, cause = (), "sync" if waits_for == "sync" else "communication"
            else:
                place = places.place_at(places.frame_of(piece.stack))
                last, cause = (), running_label(place, pool.phase)
            seconds[key := (piece.stack, last, pool.phase, cause)] += piece.seconds
            samples[key] += piece.samples
    tree = places.tree
    return [
        TimedStack(
            (*tree.frames(stack), *last),
            phase,
            each_s,
            samples[stack, last, phase, cause],
            cause,
            tree.chains[stack].is_cut,
        )
        for (stack, last, phase, cause), each_s in seconds.items()
    ]


def _untimed(job: Job) -> list[TimedStack]:
    tree = CallTree(job)
    return [
        TimedStack(tree.frames(row.stack), 0, row.samples, row.samples, "unknown", is_cut=False)
        for row in stacks_by_step(job, 1)
    ]

"""What a job resembles and what it is, by the shipped references, its machine's and the user's."""

from dataclasses import replace
from typing import NamedTuple

from counterd.classifiers.core import families, gpu_dwarfs
from counterd.classifiers.core.resemblance import (
    PATTERNS,
    Resemblance,
    closeness,
    recognise,
    resemblances,
    shipped,
)
from counterd.store.facts import MACHINE
from counterd.store.reader import Job
from counterd.store.references import own_references
from counterd.verdict.judgement import Assessment, Judgement
from counterd.verdict.machine import calibrated_references
from counterd.verdict.parts import KernelSummary
from counterd.verdict.statements import Likeness

LISTED = 3


class Match(NamedTuple):
    recognised: str | None
    resembles: tuple[Resemblance, ...]
    likeness: Likeness


def add_resemblance(job: Job, judgement: Judgement) -> Judgement:
    found = match_of(job, judgement)
    return replace(
        judgement, recognised=found.recognised, resembles=found.resembles, likeness=found.likeness
    )


def match_of(job: Job, judgement: Assessment) -> Match:
    if judgement.gpu and judgement.gpu.kernels and (dwarfs := _dwarfs(judgement.gpu.kernels[0])):
        return Match(judgement.recognised, dwarfs, Likeness.BY_GPU_KERNEL)
    calibrated = calibrated_references(job)
    own = own_references()
    references = [*shipped(), *calibrated, *own]
    ranked = resemblances(judgement.profile, references)
    # A Python package may run the same algorithm as a benchmark, but it is not that benchmark.
    is_a_package = any(".cpython-" in spot.library for spot in judgement.hotspots[:1])
    recognised = recognise(judgement.profile, references, (s.function for s in judgement.hotspots))
    if is_a_package and recognised not in {each.name for each in own}:
        recognised = None
    kin = families.REFERENCES[judgement.family] if judgement.family else ()
    nearest_kin = next((each.name for each in ranked if each.name in kin), None)
    # These two stay in the list, even where its data makes it behave otherwise.
    listed = tuple(
        each if each.name in (recognised, *kin) else each.in_doubt()
        for n, each in enumerate(ranked)
        if n < LISTED or each.name in (recognised, nearest_kin)
    )
    likeness = Likeness.UNCALIBRATED if job.has(MACHINE) else Likeness.IMPORTED
    return Match(recognised, listed, Likeness.CALIBRATED if calibrated else likeness)


def _dwarfs(kernel: KernelSummary) -> tuple[Resemblance, ...]:
    """Empty unless the kernel was profiled. The user's own runs of a dwarf replace ours."""
    own = [
        (name, each.profile)
        for each in own_references()
        if (name := each.name.removeprefix(PATTERNS)) in gpu_dwarfs.DWARF_TITLES
        and "occupancy" in each.profile
    ]
    measured = {name for name, _ in own}
    ours = [(name, shares) for name, shares in gpu_dwarfs.shipped() if name not in measured]
    return tuple(
        Resemblance(
            PATTERNS + name,
            distance,
            closeness(distance, gpu_dwarfs.DISTANCES),
            gpu_dwarfs.DWARF_TITLES[name],
            "gpu",
        )
        for name, distance in gpu_dwarfs.nearest(kernel.signals, [*own, *ours])[:LISTED]
    )

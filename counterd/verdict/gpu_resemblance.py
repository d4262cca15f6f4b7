"""The dwarfs that a job's main GPU kernel is nearest to."""

from dataclasses import replace

from counterd.classifiers.core import gpu_dwarfs
from counterd.classifiers.core.resemblance import Resemblance
from counterd.store.references import own_references
from counterd.studies.dwarfs.catalogue import DWARFS
from counterd.verdict.gpu import short_name
from counterd.verdict.judgement import Verdict

_LISTED = 3
_CLOSENESS = ((0.08, "close"), (0.16, "somewhat like"), (float("inf"), "far"))
_CAUTION = "a resemblance only: counters name an unseen program's dwarf less than half of the time"


def with_nearest_dwarfs(verdict: Verdict) -> Verdict:
    """Unchanged unless kernels were profiled. The user's own runs of a dwarf replace ours."""
    if not verdict.gpu or not verdict.gpu.kernels:
        return verdict
    kernel = verdict.gpu.kernels[0]
    own = [
        (name, each.profile)
        for each in own_references()
        if (name := each.name.removeprefix("dwarf/")) in DWARFS and "occupancy" in each.profile
    ]
    references = [*own, *(each for each in gpu_dwarfs.shipped() if each[0] not in dict(own))]
    nearest = [
        Resemblance(
            f"dwarf/{name}",
            distance,
            next(words for limit, words in _CLOSENESS if distance < limit),
            DWARFS[name].pattern,
            "gpu",
        )
        for name, distance in gpu_dwarfs.nearest(kernel.signals, references)[:_LISTED]
    ]
    if not nearest:
        return verdict
    listed = " | ".join(f"{each.title}, at {each.distance:.2f}" for each in nearest)
    sections = {**verdict.sections, "Resembles": (f"{short_name(kernel.name)}: {listed}", _CAUTION)}
    return replace(verdict, resembles=tuple(nearest), sections=sections)

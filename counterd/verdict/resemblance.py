"""What a job resembles and what it is, by the shipped references, its machine's and the user's."""

from dataclasses import replace

from counterd.classifiers.core.resemblance import Resemblance, recognise, resemblances, shipped
from counterd.store.reader import Job
from counterd.store.references import own_references
from counterd.verdict.gpu_resemblance import with_nearest_dwarfs
from counterd.verdict.judgement import Verdict
from counterd.verdict.profile import calibrated_references

LISTED = 3
_UNCALIBRATED = "less precise: run `counterd calibrate` once before recording"
_IMPORTED = "rough: an imported file has no calibration, and counters differ between machines"
_BARELY = "too little was measured to tell the references apart"


def add_resemblance(job: Job, verdict: Verdict) -> Verdict:
    if verdict.gpu and (verdict := with_nearest_dwarfs(verdict)).resembles:
        return verdict
    calibrated = calibrated_references(job)
    references = [*shipped(), *calibrated, *own_references()]
    ranked = resemblances(verdict.profile, references)
    recognised = recognise(verdict.profile, references)
    # The reference that it is stays in the list, even where its data makes it behave otherwise.
    listed = [each for n, each in enumerate(ranked) if n < LISTED or each.name == recognised]
    sections = dict(verdict.sections)
    if recognised:
        sections["Recognised"] = tuple(_named(each) for each in listed if each.name == recognised)
    if listed and listed[0].basis == "accounting":
        sections["Resembles"] = (f"no reference in particular: {_BARELY}",)
    elif listed:
        lines = [" | ".join(f"{_named(each)}: {each.closeness}" for each in listed[:LISTED])]
        if not calibrated:
            lines.append(_UNCALIBRATED if "machine" in job.facts else _IMPORTED)
        sections["Resembles"] = tuple(lines)
    return replace(verdict, recognised=recognised, resembles=tuple(listed), sections=sections)


def _named(each: Resemblance) -> str:
    return f"{each.name} ({each.title})" if each.title else each.name

"""What a job resembles, in sentences."""

from counterd.classifiers.core.families import REFERENCES, Family
from counterd.classifiers.core.resemblance import Resemblance
from counterd.report.wording.gpu import short_name
from counterd.verdict.judgement import Assessment
from counterd.verdict.resemblance import LISTED
from counterd.verdict.statements import Likeness

_FAMILIES: dict[Family, str] = {
    "stencil": "a stencil",
    "sparse": "a sparse matrix product",
    "fft": "a Fourier transform",
    "n-body": "an n-body calculation",
    "dense": "dense linear algebra",
    "sort": "a sort",
}
_NONE = "no reference closely enough to say so"
_BARELY = "no reference in particular: too little was measured to tell the references apart"
_CAUTIONS: dict[Likeness, tuple[str, ...]] = {
    Likeness.CALIBRATED: (),
    Likeness.UNCALIBRATED: ("less precise: run `counterd calibrate` once before recording",),
    Likeness.IMPORTED: (
        "rough: an imported file has no calibration, and counters differ between machines",
    ),
    Likeness.BY_GPU_KERNEL: (
        "a resemblance only: counters name an unseen program's dwarf less than half of the time",
    ),
}


def resemblance_sections(
    judgement: Assessment, likeness: Likeness | None
) -> dict[str, tuple[str, ...]]:
    sections = {"Recognised": _recognised_lines(judgement)} if judgement.recognised else {}
    if judgement.resembles and likeness:
        sections["Resembles"] = _resemblance_lines(judgement, likeness)
    return sections


def _recognised_lines(judgement: Assessment) -> tuple[str, ...]:
    return tuple(_named(each) for each in judgement.resembles if each.name == judgement.recognised)


def _resemblance_lines(judgement: Assessment, likeness: Likeness) -> tuple[str, ...]:
    nearest = judgement.resembles[:LISTED]
    if likeness is Likeness.BY_GPU_KERNEL and judgement.gpu:
        listed = " | ".join(f"{each.title}, at {each.distance:.2f}" for each in nearest)
        return f"{short_name(judgement.gpu.kernels[0].name)}: {listed}", *_CAUTIONS[likeness]
    if family := judgement.family:
        kin = [_named(each) for each in judgement.resembles if each.name in REFERENCES[family]]
        return (", like ".join([_FAMILIES[family], *kin[:1]]),)
    if nearest[0].basis == "accounting":
        return (_BARELY,)
    return () if judgement.recognised else (_NONE, *_CAUTIONS[likeness])


def _named(each: Resemblance) -> str:
    return f"{each.name} ({each.title})" if each.title else each.name

"""A job's profile: the traits and the fingerprint by which it is compared with others."""

from dataclasses import replace

from counterd.classifiers.core import families, limits
from counterd.classifiers.core.fingerprint import fingerprint
from counterd.classifiers.core.labels import Family, belongs_to
from counterd.classifiers.core.resemblance import OFFICIAL, Reference
from counterd.classifiers.core.runtimes import waiting_for
from counterd.classifiers.core.sampling import LEAST_SAMPLES
from counterd.classifiers.core.tally import WAITING_CAUSES
from counterd.classifiers.core.traits import TRAITS, ranks
from counterd.store.queries.samples import NamedSpot, decoded_spots
from counterd.store.reader import Job
from counterd.verdict.judgement import Judgement
from counterd.verdict.machine import calibrated_references
from counterd.verdict.measurements import Measurements
from counterd.verdict.step import Stage, Step
from counterd.verdict.timeline import Window

_FEWEST_OFFICIAL = 6
_ACCESS_TRAITS = {"streaming": "strided", "scattered": "irregular", "cached": "cache"}


def add_profile(measured: Measurements, judgement: Judgement) -> Judgement:
    job = measured.job
    profile = {n: v for n, v in judgement.metrics.items() if n in TRAITS and v is not None}
    profile |= ranks(profile, [each.profile for each in _suite(calibrated_references(job))])
    if measured.whole.time.own:
        spots = own_spots(job)
        profile |= _recorded_traits(spots, measured.whole)
        is_own_code = not belongs_to(judgement.label, Family.OUTSIDE_OWN_CODE, Family.GPU)
        if is_own_code and (found := family_features(spots, measured.whole)):
            judgement = replace(judgement, family=families.family_of(found))
    elif not profile and judgement.cpus_used is not None:
        profile["asleep"] = max(0.0, 1 - judgement.cpus_used)
    if belongs_to(judgement.label, Family.GPU):
        gpu = [name for name, trait in TRAITS.items() if trait.basis == "gpu"]
        profile |= {name: float(name == judgement.label.replace("-", "_")) for name in gpu}
    return replace(judgement, profile={n: float(f"{value:.4g}") for n, value in profile.items()})


STEP = Step(Stage.EXPLAIN, add_profile)


def family_features(spots: list[NamedSpot], whole: Window) -> dict[str, float]:
    """Empty with too few samples."""
    loops = [(each.spot, each.loop) for each in spots if each.loop]
    if not loops or whole.samples.samples * (1 - whole.samples.waiting_share) < LEAST_SAMPLES:
        return {}
    return families.features(loops, whole.samples.symptom_shares())


def _recorded_traits(spots: list[NamedSpot], whole: Window) -> dict[str, float]:
    samples = whole.samples
    shares = limits.own_shares(whole.time, samples)
    traits = {"asleep": shares["idle"], "io": shares["io"], "kernel": shares["kernel"]}
    if samples.samples:
        traits |= {cause: shares["user"] * samples.share(cause) for cause in WAITING_CAUSES}
    if code := fingerprint([each.spot for each in spots]):
        # Of its own work: time spent waiting for other threads is a trait apart.
        working = 1 - samples.waiting_share or 1
        traits |= code | {n: samples.share(cause) / working for n, cause in _ACCESS_TRAITS.items()}
    return traits


def _suite(references: list[Reference]) -> list[Reference]:
    """Each benchmark once, in its largest class: the official ones, if there are enough."""
    official = {each.name: each for each in references if each.variant.startswith(OFFICIAL)}
    own = [each for each in references if not each.variant.startswith(OFFICIAL)]
    return list(official.values()) if len(official) >= _FEWEST_OFFICIAL else own


def own_spots(job: Job) -> list[NamedSpot]:
    spots = decoded_spots(job)
    return [each for each in spots if not waiting_for(each.spot.library, *each[:2])]

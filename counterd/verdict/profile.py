"""A job's profile: the traits and the fingerprint by which it is compared with others."""

from contextlib import suppress

from counterd.classifiers.core import limits
from counterd.classifiers.core.fingerprint import Spot, fingerprint
from counterd.classifiers.core.resemblance import Reference, unpack
from counterd.classifiers.core.tally import waiting_for
from counterd.classifiers.core.traits import TRAITS, ranks
from counterd.store.reader import Job
from counterd.verdict.judgement import Verdict
from counterd.verdict.timeline import Window

OFFICIAL = "official"  # how the variant of an official NPB program's profile begins
_FEWEST_OFFICIAL = 6

# Each sample stands for its share of its tick's CPU time.
_SPOTS = """
WITH weights AS (
    SELECT tick, max(coalesce(user_us, 1), 1) * 1.0 / sum(samples) AS weight
    FROM samples LEFT JOIN usage USING (job, tick) WHERE job = ?1 GROUP BY tick
), times AS (
    SELECT job, site, sum(samples * weight) AS time, sum(samples * weight * weight) AS squares
    FROM samples JOIN weights USING (tick) WHERE job = ?1 GROUP BY site
)
SELECT name, caller, time, squares, library, place, kind, pattern, near_total, near_move,
       near_integer, near_float, near_divide, near_branch, near_load, near_store
FROM times JOIN sites USING (job, site) JOIN functions USING (job, function)
WHERE near_total > 0 AND kind != 'sync'"""


def profile_of(job: Job, whole: Window, verdict: Verdict) -> dict[str, float]:
    """`whole` is the job as one window."""
    profile = {n: v for n, v in verdict.metrics.items() if n in TRAITS and v is not None}
    profile |= ranks(profile, [each.profile for each in _suite(calibrated_references(job))])
    if whole.time.own:
        shares = limits.own_shares(whole.time, whole.samples)
        profile |= {"asleep": shares["idle"], "io": shares["io"], "kernel": shares["kernel"]}
        if whole.samples.samples:
            profile |= {
                c: shares["user"] * whole.samples.share(c) for c in ("sync", "communication")
            }
        if code := fingerprint(_own_spots(job)):
            # Of its own work: time spent waiting for other threads is a trait apart.
            working = 1 - whole.samples.share("sync", "communication") or 1
            causes = {"streaming": "strided", "scattered": "irregular", "cached": "cache"}
            profile |= code | {n: whole.samples.share(c) / working for n, c in causes.items()}
    elif not profile and verdict.cpus_used is not None:
        profile["asleep"] = max(0.0, 1 - verdict.cpus_used)
    if verdict.label.startswith("gpu-"):
        gpu = [name for name, trait in TRAITS.items() if trait.basis == "gpu"]
        profile |= {name: float(name == verdict.label.replace("-", "_")) for name in gpu}
    return {name: float(f"{value:.4g}") for name, value in profile.items()}


def calibrated_references(job: Job) -> list[Reference]:
    """The NPB profiles of the job's machine, if the job carries them."""
    with suppress(ValueError):
        return unpack(job.facts.get("calibration", {}))
    return []


def _suite(references: list[Reference]) -> list[Reference]:
    """Each benchmark once, in its largest class: the official ones, if there are enough."""
    official = {each.name: each for each in references if each.variant.startswith(OFFICIAL)}
    own = [each for each in references if not each.variant.startswith(OFFICIAL)]
    return list(official.values()) if len(official) >= _FEWEST_OFFICIAL else own


def _own_spots(job: Job) -> list[Spot]:
    spots = ((name, caller, Spot._make(rest)) for name, caller, *rest in job.query(_SPOTS))
    return [spot for name, caller, spot in spots if not waiting_for(spot.library, name, caller)]

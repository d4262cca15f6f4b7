"""What to change: the inefficiencies that the job's evidence shows."""

from dataclasses import replace

from counterd.classifiers.core.labels import LABELS
from counterd.classifiers.core.sampling import LEAST_SAMPLES
from counterd.classifiers.findings.detect import findings_of, is_too_short
from counterd.classifiers.findings.found import NOTABLE
from counterd.classifiers.findings.profile import Profile
from counterd.classifiers.findings.sharing import fewer_threads
from counterd.store.facts import MACHINE
from counterd.store.service import PART
from counterd.verdict.judgement import Judgement
from counterd.verdict.measurements import Measurements
from counterd.verdict.parts import Vectors
from counterd.verdict.profiles import profile_of
from counterd.verdict.statements import AvoidNeighbour, FewerThreads, UsualFor
from counterd.verdict.step import Stage, Step

_ONE_THREAD = 1.2  # CPUs while it runs
_NOTABLE_FLOATS, _NOTABLE_MPI = 0.1, 0.25  # of the job's time


def add_findings(measured: Measurements, judgement: Judgement) -> Judgement:
    if judgement.cpus_allotted == 1:
        judgement = _without_trying_threads(judgement)
    if is_too_short(measured.whole.time):
        return judgement
    profile = _with_reservations(profile_of(measured, judgement), measured, judgement)
    if profile.cpu_s < _ONE_THREAD * profile.running_s:
        judgement = _without_trying_threads(judgement)
    is_examined = sum(spot.samples for spot in profile.spots) >= LEAST_SAMPLES
    if _hides_ranks(measured, judgement):
        is_examined = False
        judgement = replace(judgement, measure_next=(UsualFor("communication"),))
    findings = tuple(findings_of(profile))
    if AvoidNeighbour("cpu") in judgement.advice and (fewer := fewer_threads(profile, findings)):
        advice = (*judgement.advice, FewerThreads(profile.spinning, *fewer))
        judgement = _without_trying_threads(replace(judgement, advice=advice))
    return replace(
        judgement,
        findings=findings,
        was_examined=is_examined,
        vectors=_vectors(profile),
        thread_variable=profile.thread_variable(NOTABLE),
    )


def _without_trying_threads(judgement: Judgement) -> Judgement:
    unfit = UsualFor(judgement.label) if LABELS[judgement.label].measures_threads else None
    return replace(judgement, measure_next=tuple(s for s in judgement.measure_next if s != unfit))


def _hides_ranks(measured: Measurements, judgement: Judgement) -> bool:
    """A record of the launcher shows that ranks wait, but not for which of them."""
    in_mpi = sum(call.share for call in judgement.mpi_calls)
    return in_mpi >= _NOTABLE_MPI and measured.job.fact(PART) is None


def _with_reservations(profile: Profile, measured: Measurements, judgement: Judgement) -> Profile:
    """A job that may use the whole machine, as on a laptop, has reserved nothing."""
    machine, cpus, limit = (
        measured.job.fact(MACHINE),
        judgement.cpus_allotted,
        judgement.memory_limit,
    )
    time = profile.time
    wanted = [
        (each.time.user_cpu_s + each.time.system_cpu_s) / each.time.own
        for each in measured.windows
        if each.time.own
    ]
    mean = (time.user_cpu_s + time.system_cpu_s) / time.own
    return profile._replace(
        cpus_reserved=cpus if machine and cpus and cpus < (machine.cpus or 0) else None,
        cpus_wanted=max(mean, sorted(wanted)[len(wanted) * 4 // 5]),
        memory_reserved=limit
        if machine and limit and limit < machine.memory and judgement.ended == "exit"
        else None,
    )


def _vectors(profile: Profile) -> Vectors | None:
    running = [(spot.seconds, spot.instruction) for spot in profile.spots if spot.state == "user"]
    floats = [(seconds, each) for seconds, each in running if each.scalars or each.vectors]
    if (total_s := sum(seconds for seconds, _ in floats)) < _NOTABLE_FLOATS * profile.time.own:
        return None
    by_width: dict[int, float] = {}
    for seconds, each in floats:
        bits = each.vector_bits if each.vectors >= each.scalars else 0
        by_width[bits] = by_width.get(bits, 0.0) + seconds
    scalar_s = by_width.pop(0, 0.0)
    used = max(by_width, key=by_width.__getitem__, default=None)
    return Vectors(scalar_s / total_s, used, profile.vector_bits)


STEP = Step(Stage.ADVISE, add_findings)

"""What timer samples say of a program's own code. docs/labels.md gives the rules in words."""

import math

from counterd.classifiers.core import costs, evidence
from counterd.classifiers.core.costs import Cost, CostModel, Costs, Outcome
from counterd.classifiers.core.diagnosis import GUESS, SUREST, Diagnosis, ramp
from counterd.classifiers.core.evidence import Caches, Evidence, Observation
from counterd.classifiers.core.labels import Label
from counterd.classifiers.core.tally import DATA_CAUSES, Tally

LEAST_SAMPLES = 30

# Shares of samples in waits for other threads or ranks.
_WAITING_SHARE, _SURELY_WAITING, _WAITING_WORTH_TELLING = 0.35, 0.7, 0.15
_WORST_DEVIATION = 0.5  # of a share, from one sample
_MOSTLY_UNDECODED, _MOSTLY_GUESSED = 0.5, 0.5
_CLEAR_PATTERN, _PATTERN_WORTH_TELLING = 0.15, 0.25  # how far the scattered part is from a half
_FEWEST_WAITING_SAMPLES, _WAITING_DEVIATION = 4, 0.7
_NO_LABEL_LIKELY = 0.4  # a probability
_LEVEL_GUESSED = 0.8  # what remains of a probability where the level of memory is a guess
_FOREIGN_DOUBT = 0.2  # what it loses on another maker's processor


def judge(samples: Tally, caches: Caches | None, model: CostModel | None = None) -> Diagnosis:
    """Without a `model`, by the one that ships."""
    if samples.samples < LEAST_SAMPLES and not is_waiting(samples):
        return Diagnosis("unknown", 0.0, "sampling", (evidence.TooFewSamples(samples.samples),))
    is_in_mpi = samples.share("communication") >= samples.share("sync")
    peers: Label = "communication" if is_in_mpi else "sync"
    share = samples.share(peers)
    waiting = (evidence.ShareOfSamples(peers, share),)
    if share >= _WAITING_SHARE or samples.samples < LEAST_SAMPLES:
        least = share - _WORST_DEVIATION / math.sqrt(samples.samples)
        return Diagnosis(peers, ramp(least, _WAITING_SHARE, _SURELY_WAITING), "sampling", waiting)
    besides = waiting if share > _WAITING_WORTH_TELLING else ()
    if caches is None or samples.share("undecoded") > _MOSTLY_UNDECODED:
        return Diagnosis("unknown", 0.0, "sampling", (Observation.CODE_NOT_DECODED, *besides))
    model = model or costs.shipped()
    found = _by_costs(samples, caches, *_outcomes(samples, model))
    found = found._replace(evidence=(*found.evidence, *besides)).at_most(SUREST)
    if model.strangeness:
        reasons = (*found.evidence, Observation.FOREIGN_PROCESSOR)
        confidence = (1 - _FOREIGN_DOUBT * model.strangeness) * found.confidence
        return found._replace(confidence=confidence, evidence=reasons)
    return found


def costs_of(samples: Tally, model: CostModel, user_share: float) -> Costs:
    """Of CPU time, of which the samples stand for `user_share`."""
    if samples.samples < LEAST_SAMPLES or samples.share("undecoded") > _MOSTLY_UNDECODED:
        return Costs()
    return Costs(*(_cost(outcome, user_share) for outcome in _outcomes(samples, model)))


def _outcomes(samples: Tally, model: CostModel) -> list[Outcome]:
    shares = samples.symptom_shares()
    return [model.estimate(cause, shares, samples.samples) for cause in (model.data, model.branch)]


def _cost(outcome: Outcome, scale: float = 1.0) -> Cost:
    return Cost(*(round(scale * each, 2) for each in (outcome.share, outcome.low, outcome.high)))


def _by_costs(samples: Tally, caches: Caches, data: Outcome, branch: Outcome) -> Diagnosis:
    neither = (1 - data.limits) * (1 - branch.limits)
    likeliest = max(neither, data.limits, branch.limits)
    estimates = evidence.EstimatedCosts(_cost(data), _cost(branch))
    if likeliest < _NO_LABEL_LIKELY:
        return Diagnosis("mixed", GUESS, "sampling", (estimates,))
    if likeliest == neither:
        return Diagnosis("compute", neither, "sampling", (estimates,))
    if likeliest == branch.limits:
        landing = evidence.ShareOfSamples("branch", samples.share("landing"))
        return Diagnosis("branch", likeliest, "sampling", (landing, estimates))
    label, waits = _kind_of_wait(samples, caches)
    if samples.share("level_guessed") > _MOSTLY_GUESSED * samples.share(*DATA_CAUSES):
        likeliest *= _LEVEL_GUESSED
    return Diagnosis(label, likeliest, "sampling", (*waits, estimates))


def is_waiting(samples: Tally) -> bool:
    """Whether it is mostly in locks or MPI. Threads that wait in the kernel give few samples."""
    error = _WAITING_DEVIATION / math.sqrt(samples.samples or 1)
    calls_to_wait = samples.time["waiting_calls"] >= samples.time["other_calls"]
    return (
        calls_to_wait
        and samples.samples >= _FEWEST_WAITING_SAMPLES
        and samples.waiting_share - error > _WAITING_SHARE
    )


def _kind_of_wait(samples: Tally, caches: Caches) -> tuple[Label, tuple[Evidence, ...]]:
    """Scattered accesses wait for memory's latency, and sequential ones for its bandwidth."""
    scattered, memory = samples.share("irregular"), samples.share("irregular", "strided")
    if (cache := samples.share("cache")) > memory:
        return "cache", (evidence.CacheWaits(cache, samples.reach("cache"), caches),)
    if not memory:
        return "memory", ()
    least = _PATTERN_WORTH_TELLING * memory
    reach = samples.reach("irregular", "strided")
    # Data beyond the caches pushes the rest out too.
    waits = evidence.MemoryWaits(
        memory + cache, reach, caches, scattered > least, memory - scattered > least
    )
    lead = scattered / memory - 0.5
    if abs(lead) <= _CLEAR_PATTERN:
        return "memory", (waits,)
    return "memory-latency" if lead > 0 else "memory-bandwidth", (waits,)

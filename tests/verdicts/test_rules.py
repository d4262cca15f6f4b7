import pytest
from hypothesis import given
from hypothesis import strategies as st

from counterd.classifiers.core import costs, limits, sampling
from counterd.classifiers.core.changes import change_points
from counterd.classifiers.core.diagnosis import CONFIDENT, Diagnosis
from counterd.classifiers.core.evidence import Caches
from counterd.classifiers.core.tally import Code, Hit, Peers, tally

MIB = 1 << 20
CACHES = Caches(private=MIB, last=16 * MIB, probed=True)
BUSY = limits.split_time(10, 10, 0, 0, 0, 0, 0)
WORK = Code("app", "work", None, kind="float")
LOAD = WORK._replace(kind="move", pattern="irregular", turn_cycles=4, is_chained=True)
STREAM = LOAD._replace(pattern="strided", turn_bytes=192, turn_cycles=3, is_chained=False)


def verdict(
    *hits, time=BUSY, counted=None, caches=CACHES, footprint=0, resident=4096 * MIB, model=None
):
    samples = tally(list(hits), 1e7, caches, footprint, resident)
    return limits.judge(time, samples, counted, caches, resident, model)


@pytest.mark.parametrize(
    ("hits", "label"),
    [
        ([Hit(LOAD, 500, MIB / 2)], "compute"),
        ([Hit(LOAD, 500, 4 * MIB)], "cache"),
        ([Hit(LOAD, 500, 500 * MIB)], "memory-latency"),
        ([Hit(STREAM, 500, 500 * MIB)], "memory-bandwidth"),
        ([Hit(LOAD, 250, 500 * MIB), Hit(STREAM, 250, 500 * MIB)], "memory"),
        ([Hit(Code("libmpi.so.40", None, None), 500)], "communication"),
        ([Hit(Code("libc.so.6", "memcpy", "mca_btl_vader.so"), 500)], "communication"),
        ([Hit(Code("libgomp.so.1", None, None), 500)], "sync"),
        ([Hit(Code("app", "work", None), 500)], "unknown"),
        ([Hit(LOAD, 20, 500 * MIB)], "unknown"),
    ],
)
def test_samples_give_the_label(hits, label):
    assert verdict(*hits).label == label


def test_several_arrays_together_can_exceed_the_cache():
    assert verdict(Hit(STREAM, 500, 10 * MIB), footprint=60 * MIB).label == "memory-bandwidth"


def test_no_access_reaches_beyond_the_jobs_memory():
    assert verdict(Hit(LOAD, 500, 500 * MIB), resident=4 * MIB).label == "cache"


def test_a_guess_is_never_confident():
    unprobed = CACHES._replace(probed=False)
    assert verdict(Hit(LOAD, 500, 8 * MIB), caches=unprobed).confidence < CONFIDENT
    assert verdict(Hit(LOAD, 500, 500 * MIB, reach_is_bound=True)).confidence < CONFIDENT
    assert verdict(Hit(LOAD, 500, 500 * MIB)).confidence >= CONFIDENT


def test_only_a_branch_with_samples_on_both_sides_is_mispredicted():
    head = Code("app", "work", None, place=10, kind="integer", jumps_from=90)
    assert verdict(Hit(head, 500)).label == "compute"
    assert (
        verdict(Hit(head, 250), Hit(head._replace(jumps_from=None, falls_from=90), 250)).label
        == "branch"
    )


def test_a_stream_that_the_arithmetic_holds_back_does_not_wait_for_memory():
    slow = STREAM._replace(turn_bytes=16, turn_cycles=4)
    assert verdict(Hit(slow, 500, 500 * MIB)).label == "compute"


@pytest.mark.parametrize(
    ("peers", "spins", "label"),
    [
        (Peers.ACTIVE, False, "sync"),
        (Peers.ASLEEP, True, "sync"),
        (Peers.ASLEEP, False, "compute"),
        (Peers.NONE, True, "compute"),
    ],
)
def test_one_thread_cannot_wait_for_another(peers, spins, label):
    atomic = WORK._replace(kind="sync", spins=spins, peers=peers)
    lock = atomic._replace(library="libc.so.6", function="pthread_mutex_lock", kind="move")
    assert verdict(Hit(atomic, 500)).label == verdict(Hit(lock, 500)).label == label


def test_a_foreign_processor_and_few_samples_lower_confidence_and_widen_ranges():
    known, foreign = costs.shipped(), costs.shipped().applied_to("GenuineIntel-6-85-4")
    hits = Hit(LOAD, 850, 500 * MIB), Hit(WORK, 150)
    assert verdict(*hits, model=foreign).confidence < CONFIDENT <= verdict(*hits).confidence
    akin, same = (known.applied_to(f"AuthenticAMD-{family}-1-1") for family in (25, 26))
    first, second, third = (verdict(*hits, model=each).confidence for each in (foreign, akin, same))
    assert first < second < third == verdict(*hits).confidence

    def width(model, every):
        few = [hit._replace(samples=hit.samples // every) for hit in hits]
        found = sampling.costs_of(tally(few, 1e7, CACHES, 0, 1e10), model, 1).data
        return found.high - found.low

    assert width(known, 1) < min(width(foreign, 1), width(known, 25))


@given(st.integers(30, 5000), st.integers(0, 5000), st.floats(1, 1e12), st.floats(0, 1))
def test_a_cost_lies_in_its_range_and_within_the_time_in_its_own_code(loads, rest, reach, user):
    samples = tally([Hit(LOAD, loads, reach), Hit(WORK, rest)], 1e7, CACHES, 0, 1e12)
    for cost in sampling.costs_of(samples, costs.shipped(), user):
        assert 0 <= cost.low <= cost.share <= cost.high <= user + 0.005


def test_too_few_samples_or_undecoded_code_give_no_costs():
    for hit in Hit(LOAD, 20, 500 * MIB), Hit(Code("app", "work", None), 500):
        samples = tally([hit], 1e7, CACHES, 0, 1e12)
        assert sampling.costs_of(samples, costs.shipped(), 1) == (None, None)


def test_spinning_outranks_counters_and_disagreement_costs_confidence():
    counted = Diagnosis("compute", 0.95, "counters", ())
    assert verdict(Hit(WORK._replace(kind="sync"), 500), counted=counted).label == "sync"
    assert verdict(Hit(LOAD, 500, 500 * MIB), counted=counted).confidence < CONFIDENT


def test_a_neighbour_does_not_change_the_label():
    crowded = limits.split_time(10, 1, 0, 9, 0, 0, 0)
    assert verdict(Hit(WORK, 500), time=crowded)[:2] == verdict(Hit(WORK, 500))[:2]


@given(st.floats(1e-6, 1e4), *[st.floats(0, 1e5)] * 6)
def test_the_parts_of_a_tick_add_up_and_always_get_a_diagnosis(wall, a, b, c, d, e, f):
    time = limits.split_time(wall, a, b, c, d, e, f)
    assert min(time) >= -1e-9
    assert time.own + time.cpu_wait == pytest.approx(wall)
    found = verdict(time=time)
    assert found.evidence
    assert 0 <= found.confidence <= 1


@given(st.lists(st.integers(2, 20), min_size=1, max_size=6), st.randoms(use_true_random=False))
def test_steps_are_found_and_noise_is_not(lengths, random):
    points = [
        [part % 2 * 0.8 + random.uniform(0, 0.15)]
        for part, n in enumerate(lengths)
        for _ in range(n)
    ]
    starts = [sum(lengths[:part]) for part in range(len(lengths))]
    assert change_points(points, [40] * len(points), 40) == starts

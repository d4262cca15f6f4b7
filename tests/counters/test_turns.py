"""The choice of groups and the estimates under it, as plain numbers."""

import random
from collections import Counter
from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from counterd.classifiers.core.multiplexing import (
    NINETY_PERCENT,
    Stretch,
    fill_gaps,
    total_deviation,
)
from counterd.collectors.counters.tables import load_table
from counterd.recording.rotation import Rotation
from tests.counters.stand_in import PROCESSORS


def rotation_of(key):
    table = load_table(key)
    always, *topics = table.topics.values()
    return Rotation(table, always, topics), always, topics


@pytest.mark.parametrize("key", PROCESSORS)
@given(seed=st.integers(0, 99))
@settings(max_examples=5)
def test_whatever_is_counted_every_group_keeps_most_of_an_equal_share(key, seed):
    (rotation, always, groups), noise = rotation_of(key), random.Random(seed)
    for _ in range(5):
        counts = {g: [noise.expovariate(5) for _ in names] for g, names in enumerate(groups)}
        rotation.advance([noise.uniform(0.5, 2) for _ in always], counts)
        turns = Counter(rotation.copies[copy] for copy in rotation.on)
        assert len(turns) == len(groups)
        assert 1 / turns.total() >= 0.6 / len(groups)


def test_totals_are_unbiased_and_intervals_cover_under_an_uneven_schedule():
    errors, covered, by_time = [], [], []
    for seed in range(80):
        noise = random.Random(seed)
        # The event is frequent and erratic in the first half, where it has more of the turns.
        truth, stretches = 0, []
        for tick in range(60):
            turns = [noise.uniform(0, 20) if tick < 30 else 1.0 for _ in range(28)]
            seen = turns[:: 4 if tick < 30 else 7]
            truth += sum(turns)
            stretches.append(Stretch(len(turns), len(seen), fmean(seen)))
        errors.append(sum(fill_gaps(stretches)) / truth - 1)
        covered.append(abs(errors[-1]) * truth <= NINETY_PERCENT * total_deviation(stretches))
        counted = sum(each.counted for each in stretches)
        by_time.append(sum(s.rate * s.counted for s in stretches) * 60 * 28 / counted / truth - 1)
    assert abs(fmean(errors)) < 0.02 < abs(fmean(by_time))
    assert 0.8 <= fmean(covered) <= 0.98


@given(st.lists(st.tuples(st.floats(0, 9), st.booleans()), max_size=30))
def test_a_steady_rate_is_recovered_exactly(ticks):
    stretches = [Stretch(clock, clock, 3.0) if seen else Stretch(clock) for clock, seen in ticks]
    if any(stretch.counted for stretch in stretches):
        assert sum(fill_gaps(stretches)) == pytest.approx(3 * sum(clock for clock, _ in ticks))
    else:
        assert fill_gaps(stretches) is None


def test_a_sliver_of_a_turn_does_not_speak_for_its_tick():
    stretches = [Stretch(100, 8, 3.0), Stretch(100, 0.1, 0.0), Stretch(100, 8, 3.0)]
    assert sum(fill_gaps(stretches)) == pytest.approx(900)
    assert sum(fill_gaps([Stretch(100, 0.1, 3.0)])) == pytest.approx(300)

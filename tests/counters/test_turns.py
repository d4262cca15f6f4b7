"""The choice of groups and the estimates under it, as plain numbers."""

import random
from collections import Counter
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from counterd.classifiers.core.multiplexing import (
    NINETY_PERCENT,
    Stretch,
    fill_gaps,
    total_deviation,
)
from counterd.recording import turns


def play(rates, relevance, ipc=lambda tick: 1.0):
    """`rates[tick][group]` are the true counts of ticks of one cycle."""
    search, schedule = turns.new_search(len(relevance)), []
    for tick, truth in enumerate(rates):
        search, order = turns.choose(search, relevance)
        search = turns.observe(search, 1.0, 1.0, ipc(tick), {g: [truth[g]] for g in order})
        schedule.append(order)
    return schedule


@given(st.lists(st.floats(1, 100), min_size=2, max_size=12), st.integers(0, 9))
def test_every_group_keeps_its_least_share(relevance, seed):
    noise = random.Random(seed)
    rates = [[noise.expovariate(1) ** g for g in range(len(relevance))] for _ in range(210)]
    taken = Counter(order[0] for order in play(rates, relevance)[10:])
    least = 200 * turns.LEAST_SHARE / len(relevance)
    assert min(taken[group] for group in range(len(relevance))) >= least - 3


def test_turns_go_to_what_varies_and_to_what_matters():
    noise = random.Random(1)
    rates = [[1.0, noise.expovariate(1), 1.0, 1.0] for _ in range(400)]
    taken = Counter(order[0] for order in play(rates, [1, 1, 4, 1]))
    assert taken[1] > 2 * taken[0]
    assert taken[2] > 1.5 * taken[0]


def test_a_change_of_phase_starts_the_search_again():
    schedule = play([[1.0] * 5] * 60, [1] * 5, ipc=lambda tick: 2.0 if tick < 40 else 0.5)
    assert set(schedule[0]) == set(schedule[41]) == set(range(5))
    assert {len(order) for order in schedule[10:41] + schedule[44:]} == {1}


def test_a_job_that_never_settles_is_not_searched_for_ever():
    noise = random.Random(2)
    schedule = play([[1.0] * 3] * 2000, [1] * 3, ipc=lambda _: 4.0 if noise.random() < 0.05 else 1)
    assert fmean(len(order) > 1 for order in schedule) < 0.07


def test_totals_are_unbiased_and_intervals_cover_under_an_uneven_schedule():
    errors, covered, by_time = [], [], []
    for seed in range(80):
        noise = random.Random(seed)
        # The first group is busy and erratic for the first half, so it gets more turns there.
        rates = [[noise.uniform(0, 20) if t < 100 else 1.0, 1.0, 1.0, 1.0] for t in range(200)]
        truth = sum(rate[0] for rate in rates)
        stretches = [
            Stretch(1.0, order.count(0) / len(order), rate[0] * (0 in order))
            for order, rate in zip(play(rates, [1] * 4), rates, strict=True)
        ]
        errors.append(sum(fill_gaps(stretches)) / truth - 1)
        covered.append(abs(errors[-1]) * truth <= NINETY_PERCENT * total_deviation(stretches))
        counted = sum(each.counted for each in stretches)
        by_time.append(sum(s.rate * s.counted for s in stretches) * 200 / counted / truth - 1)
    assert abs(fmean(errors)) < 0.02 < abs(fmean(by_time))
    assert 0.8 <= fmean(covered) <= 0.98


@given(st.lists(st.tuples(st.floats(0, 9), st.booleans()), max_size=30))
def test_a_steady_rate_is_recovered_exactly(ticks):
    stretches = [Stretch(clock, clock, 3.0) if seen else Stretch(clock) for clock, seen in ticks]
    if any(stretch.counted for stretch in stretches):
        assert sum(fill_gaps(stretches)) == pytest.approx(3 * sum(clock for clock, _ in ticks))
    else:
        assert fill_gaps(stretches) is None

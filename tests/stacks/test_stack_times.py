"""Samples divide the time that accounting gives, whatever their rate."""

from collections import Counter

from counterd.classifiers.core.limits import Time
from counterd.store.queries.stacks import StackStep
from counterd.verdict import stack_times
from counterd.verdict.timeline import Window


def test_dense_early_samples_take_no_time_from_sparse_later_ones():
    windows = [Window(n, n + 1, n, n + 1, Time(user=0.6, system=0.4)) for n in range(5, 10)]
    samples = [StackStep(5, 1, 1, 0, 400), *(StackStep(n, 2, 1, 0, 8) for n in range(6, 10))]
    seconds = Counter()
    for piece in stack_times._divide_user(stack_times.Pool(0, 5, windows, []), samples):
        seconds[piece.stack] += piece.seconds
    assert seconds == {1: 0.6, 2: 2.4}

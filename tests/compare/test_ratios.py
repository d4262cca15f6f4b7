import random

import pytest

from counterd.classifiers.ratios import Mean, Ratio, beyond_noise, ratio


def runs(rng, count, mean, spread):
    return Mean.of([mean * rng.lognormvariate(-(spread**2) / 2, spread) for _ in range(count)])


@pytest.mark.parametrize(
    ("counts", "spreads"),
    [((3, 3), (0.05, 0.05)), ((5, 20), (0.1, 0.01)), ((10, 10), (0.3, 0.3)), ((5, 1), (0.1, 0.1))],
)
def test_intervals_cover_nine_in_ten(counts, spreads):
    rng = random.Random(1)
    found = [
        ratio(runs(rng, counts[0], 2, spreads[0]), runs(rng, counts[1], 3, spreads[1]))
        for _ in range(1000)
    ]
    assert 870 <= sum(each.low <= 1.5 <= each.high for each in found) <= 935


def test_many_unchanged_quantities_seldom_show_a_change():
    rng = random.Random(2)

    def unchanged():
        return ratio(runs(rng, 5, 1, 0.1), runs(rng, 5, 1, 0.1))

    assert sum(any(beyond_noise([unchanged() for _ in range(20)])) for _ in range(100)) <= 15


def test_what_cannot_be_known_is_not_given():
    assert ratio(Mean.of([2]), Mean.of([3])) == Ratio(1.5)
    assert ratio(Mean.of([0, 0]), Mean.of([3, 4])) == Ratio(None)
    exact = [ratio(Mean.of([2, 2]), Mean.of([n, n])) for n in (2, 3)]
    assert beyond_noise([Ratio(1.5), *exact]) == [None, False, True]

import math

import numpy as np
import pytest

from counterd.base.errors import CounterdError
from counterd.inputs.tables.files import read_table
from counterd.studies.explore import findings, process
from counterd.studies.explore.exploration import Exploration, explore_space
from counterd.studies.explore.features import Features
from counterd.studies.explore.replay import Replay
from counterd.studies.explore.space import Space
from counterd.studies.explore.study import Study, Trial

SPACE = Space({"size": "1..1000", "threads": "1..16", "how": "a,b,c", "idle": "0.0..1.0"})


def timing(size, threads, how, idle):
    noise = np.random.default_rng([size, threads]).normal(0, 0.03)
    return (
        (3 if size > 600 else 1) * (1 + 2 / threads) * (1.3 if how == "b" else 1) * math.exp(noise)
    )


def score(model, configurations, truth):
    predicted = model.predict(configurations)
    value, low, high = np.array([(one.value, one.low, one.high) for one in predicted]).T
    return np.mean(np.abs(value / truth - 1)), np.mean((low <= truth) & (truth <= high))


@pytest.fixture(scope="module")
def found():
    return explore_space(SPACE, timing, budget=120)


def test_the_error_and_the_intervals_hold_on_fresh_points(found):
    fresh = Study(SPACE, sampler="random", seed=9).ask_many(500)
    error, coverage = score(found.model, fresh, np.array([timing(**one) for one in fresh]))
    assert error < 0.07
    assert found.model.error.relative == pytest.approx(error, rel=0.5)
    assert 0.8 < coverage < 0.98


def test_the_factors_that_matter_and_the_cliff_are_found(found):
    assert list(found.importance) == ["size", "threads", "how", "idle"]
    (cliff,) = found.cliffs
    assert cliff.factor == "size"
    assert 500 < cliff.start <= 600 < cliff.end < 700
    assert cliff.after / cliff.before == pytest.approx(3, rel=0.25)


def test_a_power_law_is_no_cliff():
    space = Space({"n": "1..1000", "threads": "1..32"})
    assert not explore_space(space, lambda n, threads: n**2 / threads, budget=40).cliffs


def test_a_point_outside_the_space_is_flagged(found):
    inside = {"size": 5, "threads": 1, "how": "a", "idle": 0}
    assert [one.outside for one in found.predict([inside, {**inside, "size": 5000}])] == [
        False,
        True,
    ]


def test_it_stops_at_an_error_that_it_has_reached():
    space = Space({"x": "0.0..1.0", "y": "0.0..1.0"})
    found = explore_space(space, lambda x, y: 1 + x + y * y, error=0.02, budget=200)
    assert (found.stopped, found.measured < 200) == ("error", True)
    assert found.predict([{"x": 0.5, "y": 0.5}])[0].value == pytest.approx(1.75, rel=0.02)


@pytest.mark.parametrize("response", [lambda x: 0.0, lambda x: 7.0, lambda x: x - 10.0])
def test_responses_that_have_no_logarithm_or_no_spread(response):
    found = explore_space(Space({"x": "1..50"}), response, budget=15)
    assert found.predict([{"x": 25}])[0].value == pytest.approx(response(25), abs=0.1)
    assert math.isfinite(found.to_dict()["error"].relative)


def test_noisy_and_failed_runs_stay_out_of_the_fit():
    study = Study(Space({"x": "1..20"}))
    study.tell({"x": 1}, None)
    study.tell({"x": 10}, 500.0, noisy=True)
    with pytest.raises(CounterdError, match="a model needs"):
        study.model()
    for x in (3, 6, 9, 12, 15):
        study.tell({"x": x}, 10 + x)
    assert Exploration(study).predict([{"x": 10}])[0].value == pytest.approx(20, rel=0.1)


def test_more_points_than_a_process_holds(monkeypatch):
    monkeypatch.setattr("counterd.studies.explore.process.MOST_HELD", 30)
    monkeypatch.setattr("counterd.studies.explore.model.MOST_HELD", 30)
    found = explore_space(Space({"x": "1.0..9.0"}), lambda x: x * x, budget=60)
    assert found.predict([{"x": 5}])[0].value == pytest.approx(25, rel=0.02)


def test_the_gradient_is_that_of_the_loss():
    rng, features = np.random.default_rng(0), Features(SPACE)
    posterior = process._Posterior(features, features(SPACE.draw(rng, 70)), rng.normal(size=70))
    at, *directions = rng.normal(0, 0.5, (6, len(posterior.mean)))
    for step in 1e-5 * np.array(directions):
        change = (posterior(at + step)[0] - posterior(at - step)[0]) / 2
        assert posterior(at)[1] @ step == pytest.approx(change, rel=1e-4)


def test_regions_say_where_the_bottleneck_changes():
    def trial(n, how):
        label = "compute" if n <= 8 else "io" if how == "c" else "memory"
        return Trial({"n": n, "how": how}, "ok", 1.0, label)

    space = Space({"n": "1..20", "how": "a,b,c"})
    regions = findings.regions(space, [trial(n, how) for n in range(1, 21) for how in "abc"])
    assert [(region.where, region.label) for region in regions] == [
        ("n <= 8", "compute"),
        ("n > 8 and how != c", "memory"),
        ("n > 8 and how == c", "io"),
    ]


def test_a_measured_space_is_modelled_from_a_hundred_runs(corpus):
    rows = read_table(corpus / "data/spaces/cpu_hsmgp.csv.gz").sample(frac=1, random_state=0)
    found = explore_space(Replay(rows.iloc[500:]), budget=100)
    assert score(found.model, rows.iloc[:500], rows.iloc[:500, -1].to_numpy())[0] < 0.05

import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

from counterd.studies.explore.samplers import committee, hvs
from counterd.studies.explore.samplers.catalogue import SAMPLERS
from counterd.studies.explore.space import Space
from counterd.studies.explore.study import Study


def run(study, function, budget):
    while len(study.trials) < budget and (configuration := study.ask()):
        study.tell(configuration, function(**configuration))
    return [trial.configuration for trial in study.trials]


@pytest.mark.parametrize(
    ("sampler", "goal"), [*((s, "model") for s in SAMPLERS), ("auto", "minimize")]
)
def test_every_sampler_exhausts_a_space_with_no_repeat_and_no_forbidden_point(sampler, goal):
    space = Space({"n": "1..12", "m": [1, 2, 4], "how": "a,b,c", "fixed": [7]}, ["n != m"])

    def response(n, m, how, fixed):
        return None if n == 12 else n * m + ord(how)

    asked = run(Study(space, sampler=sampler, goal=goal), response, 1000)
    assert len({tuple(one.values()) for one in asked}) == len(asked) == 99
    assert all(one["n"] != one["m"] for one in asked)


def test_a_seed_repeats_and_another_differs():
    space = Space({"x": "0.0..1.0", "n": "1..999"})
    first, again, other = (run(Study(space, seed=s), lambda x, n: x + n, 40) for s in (1, 1, 2))
    assert first == again != other


def test_a_latin_hypercube_fills_every_stratum_and_extends():
    study = Study(Space({"x": "0.0..1.0", "y": "0.0..1.0"}), sampler="latin")
    asked = study.ask_many(10) + study.ask_many(10)
    for name in "xy":
        assert sorted(int(20 * one[name]) for one in asked) == list(range(20))


@pytest.mark.parametrize(("count", "multiplier"), [(7, 3.669), (20, 1.878), (100, 1.285)])
def test_the_variance_bound_is_asks(count, multiplier):
    values = np.arange(count, dtype=float)
    assert hvs.variance_bound(values) / values.var(ddof=1) == pytest.approx(multiplier, abs=1e-3)


def test_the_relative_bound_holds_95_times_in_100():
    samples = np.random.default_rng(0).normal(10, 3, (1000, 8))
    assert np.mean([hvs.relative_bound(one) >= 0.3**2 for one in samples]) == pytest.approx(
        0.95, abs=0.02
    )


def test_shares_round_up_and_the_smallest_pay():
    assert hvs.shares(np.array([0.55, 0.33, 0.11, 0.01]), 10).tolist() == [6, 4, 0, 0]


def test_pruning_at_once_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    x, y, penalties = rng.random((200, 2)), rng.random(200), np.array([0, 5e-4, 1e-3, 1.0])

    def grow(penalty):
        return DecisionTreeRegressor(min_samples_leaf=7, ccp_alpha=penalty, random_state=0).fit(
            x, y
        )

    expected = np.column_stack([grow(penalty).predict(x) for penalty in penalties])
    assert hvs._pruned_predictions(grow(0), x, penalties) == pytest.approx(expected)


@pytest.mark.parametrize("sampler", ["hvs", "hvs-relative", "auto", "gp"])
def test_runs_go_where_the_response_is_irregular(sampler):
    def response(x, y):
        return 1.0 if x < 0.7 else 3 + np.sin(60 * x * y)

    asked = run(Study(Space({"x": "0.0..1.0", "y": "0.0..1.0"}), sampler=sampler), response, 100)
    assert np.mean([one["x"] > 0.65 for one in asked[50:]]) > 0.55


def test_the_committee_keeps_its_points_apart():
    assert committee.widest_spacing(np.array([[0.0], [0.01], [0.5], [0.52], [1.0]]), 3) == [0, 2, 4]


def test_failures_are_learnt_from():
    space = Space({"x": "0.0..1.0", "y": "0.0..1.0"})
    asked = run(Study(space), lambda x, y: None if x > 0.5 else 1 + x * y, 80)
    assert np.mean([one["x"] > 0.5 for one in asked[30:]]) < 0.3


@pytest.mark.parametrize(("goal", "sign"), [("minimize", 1), ("maximize", -1)])
def test_the_best_of_a_million_is_found(goal, sign):
    study = Study(Space({"a": "1..1000", "b": "1..1000"}), goal=goal)
    run(study, lambda a, b: sign * (1e4 + (a - 300) ** 2 + (b - 800) ** 2), 35)
    assert list(study.best()[0].configuration.values()) == pytest.approx([300, 800], abs=15)

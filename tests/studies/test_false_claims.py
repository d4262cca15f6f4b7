"""Each study on pure noise and on known laws, with the rate of its false claims."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks import interference_plans, scaling
from counterd import Replay, Space, Study, compare, compare_samplers, model, worst_case
from counterd.classifiers.clusters.gradients import gradients
from counterd.classifiers.clusters.mixture import MixtureGroups
from counterd.classifiers.interference.gain import UNMODELLED
from counterd.studies.explore.exploration import Exploration
from counterd.studies.groups.agreement import agreement
from counterd.studies.interference.trials import beyond_chance, summarise


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_compare_seldom_fails_on_noise_and_catches_a_slowdown(job_file, random):
    def fails(number, factor):
        a, b = ([("s", t, 0) for t in f * random.lognormal(0, 0.03, 5)] for f in (1, factor))
        files = job_file(f"a{number}{factor}.db", a), job_file(f"b{number}{factor}.db", b)
        return bool(compare(*files).regressions(5))

    assert np.mean([fails(number, 1) for number in range(20)]) <= 0.05
    assert all(fails(number, 1.15) for number in range(10))


@pytest.mark.parametrize(
    "law",
    [stats.norm(10, 0.1), stats.lognorm(0.5), stats.pareto(3)],
    ids=["normal", "log", "pareto"],
)
def test_bounds_on_known_laws_are_seldom_unsafe(law, random):
    found = [worst_case(law.rvs(runs, random), [1e-2, 1e-3, 1e-4]) for runs in [100, 1000] * 10]
    ratios = np.array([b.upper / law.isf(b.probability) for one in found for b in one.bounds])
    assert np.mean(ratios < 1) <= 0.06 and np.median(ratios) < 4
    assert np.mean([one.widening > 1 for one in found]) <= 0.1


def test_a_bound_is_declined_until_the_runs_that_it_asks_for_are_there(random):
    times = pd.Series(random.gamma(50, 0.04, 20_000), name="time_us")
    for runs, probability in ((100, 1e-3), (100, 1e-2), (600, 1e-5)):
        (bound,) = worst_case(times[:runs], probability).bounds
        assert bound.upper is None and f"{bound.more_runs:,} more runs" in bound.declined
        assert worst_case(times[: round(1.02 * (runs + bound.more_runs))], probability).upper
    assert worst_case(times[:1000], 1e-2).upper and worst_case(times[:100], 1e-4, unit="ms").upper


def test_no_bound_at_one_in_a_million_from_a_thousand_runs(counterd, tmp_path, random):
    np.savetxt(tmp_path / "t.csv", random.gamma(9, size=1000), header="time_ms", comments="")
    found = counterd("pwcet t.csv --json")
    assert (found["bounds"][0]["upper"], found["confidence"]) == (None, None)
    said = counterd("pwcet t.csv")
    assert "999,000 more runs" in said and "1 run in 10,000 " in said and "confidence" not in said


def test_a_bound_that_fails_on_the_later_runs_is_widened(random):
    times = random.normal(10, 0.1, 2000)
    times[1000::20] *= 3
    found = worst_case(times, 1e-2)
    assert not found.bounds[0].back_test.passed and found.upper > 2 * times.max()
    assert "FAIL: 50 of the last 1,000" in repr(found)


def test_bounds_on_published_traces(corpus):
    from benchmarks import pwcet

    ratios = {}
    for source, window, later in list(pwcet.windows(corpus / "data"))[::23]:
        for bound in worst_case(window, [1e-2, 1e-3], unit="us").bounds:
            ratio = (bound.upper or np.nan) / np.quantile(later, 1 - bound.probability)
            ratios.setdefault(source, []).append(ratio)
    scores = pwcet.by_source(pd.concat({name: pd.Series(own) for name, own in ratios.items()}))
    total = pwcet.overall(scores)
    assert total["unsafe"] <= 0.06 and total["median"] <= 2 and total["declined"] < 0.43
    assert scores.loc["gpu", "median"] <= 1.1 and not scores.loc["gpu", "declined"]


@pytest.mark.parametrize("points", [4, 6, 12])
def test_model_finds_no_law_in_noise(points, random):
    p = 2.0 ** np.arange(points)
    found = [model({"p": p, "t": random.lognormal(0, 0.1, points)}, "t", "p") for _ in range(60)]
    assert np.mean([not one.groups[0].explains_nothing for one in found]) <= 0.05
    assert "No dependence on p" in repr(next(f for f in found if f.groups[0].explains_nothing))
    law = model({"p": p, "t": 100 / p * random.lognormal(0, 0.03, points)}, "t", "p")
    assert not law.groups[0].explains_nothing


def test_repeats_show_a_rough_law_and_none_in_noise(random):
    n = np.repeat(2.0 ** np.arange(5), 20)
    rough = np.repeat([9, 20, 32, 62, 170], 20) * np.tile(np.linspace(0.7, 1.3, 20), 5)
    assert (
        not model({"n": n, "t": rough * np.repeat([1.3, 1, 0.75, 1.3, 1], 20)}, "t", "n")
        .groups[0]
        .explains_nothing
    )
    found = [model({"n": n, "t": random.lognormal(0, 0.3, 100)}, "t", "n") for _ in range(40)]
    assert np.mean([not one.groups[0].explains_nothing for one in found]) <= 0.05


def test_forecasts_of_known_laws():
    errors, covered = np.transpose([scaling.score_known(law, 20, 2) for law in scaling.KNOWN_LAWS])
    assert stats.gmean(errors) <= 0.12 and covered.min() >= 0.85


def test_no_law_gets_all_the_weight_on_few_points():
    for name in scaling.KNOWN_LAWS:
        for x, y in scaling.known_series(name, 4):
            found = model({"x": x[:6], "y": y[:6]}, "y", "x")
            assert found.models[0].weight < 0.95 and found.groups[0].laws[0].weight < 0.95


def test_hidden_communication_is_inside_the_interval(counterd, cases, tmp_path):
    line, table = "model --y time --x p --at p=128", cases / "communication.csv"
    found = counterd(f"{line} --json", table)
    assert found["predictions"][0]["low"] < 13.6 < found["predictions"][0]["high"]
    assert found["groups"][0]["rivals"]["run"] == {"p": 32}
    assert "cannot tell a/p" in found["warnings"][0]


def test_the_plot_of_a_model_reaches_the_points_asked_for(cases):
    from counterd.studies.scaling.view import draw

    found = model(cases / "communication.csv", "time", "p")
    assert draw(found, pd.DataFrame({"p": [128]})).axes[0].lines[0].get_xdata().max() == 128


def test_an_exponential_is_found(counterd, cases):
    found = counterd("model --y time --x n --at n=20 --json", cases / "exponential.csv")
    assert found["predictions"][0]["value"] == pytest.approx(1019, rel=0.04)
    assert "^n" in found["models"][0]["formula"] and not found["groups"][0]["drop"]


def explored(response, runs, seed):
    study = Study(Space({"x": "1..30", "y": "1..20"}), sampler="random", seed=seed)
    for configuration in study.ask_many(runs):
        study.tell(configuration, response(**configuration))
    return Exploration(study)


def test_explore_explains_no_noise_and_every_law(random):
    noise = [explored(lambda x, y: random.lognormal(0, 0.2), 30, seed) for seed in range(20)]
    assert np.mean([not one.explains_nothing for one in noise]) <= 0.05
    laws = [explored(lambda x, y: x * random.lognormal(0, 0.2), 20, seed) for seed in range(3)]
    assert not any(one.explains_nothing for one in laws)


def test_nothing_matters_in_a_space_of_noise(counterd, cases):
    found = counterd("explore --json --replay", cases / "noise-space.csv")
    assert found["explains_nothing"] and not any(found["importance"].values())


def test_markers_are_failed_runs(counterd, cases):
    found = counterd("explore --json --budget 40 --replay", cases / "failure-marker.csv")
    assert found["error"]["relative"] < 0.02 and not found["cliffs"] and found["states"]["failed"]
    found = counterd("explore --json --minimize --budget 60 --replay", cases / "zero-time.csv")
    assert found["best"][0]["configuration"] == {"block": 256, "unroll": 4}
    assert "16 rows whose time is 0" in found["notes"][0]
    assert Replay({"x": [1, 2, 3], "errors": [0, 1, 2]})(x=1) == 0
    line = r"explore --json --param n=0..3 --no-record --pattern time=(\S+) -- echo time={n}"
    assert counterd(line)["states"] == {"ok": 3, "failed": 1}


def test_noisy_runs_that_were_kept_are_not_called_left_out():
    from counterd.studies.explore.view import as_words

    study = Study(Space({"x": "1..7"}))
    for x in range(1, 8):
        study.tell({"x": x}, x, noisy=True)
    said = as_words(Exploration(study))
    assert "rests on those 7 too" in said and "Left out" not in said


def test_samplers_are_compared_in_one_call(counterd, cases, tmp_path):
    line = "explore --json --compare-samplers --sampler latin --seeds 1 --budget 24 --plot c.html"
    found = counterd(line, "--replay", cases / "failure-marker.csv")
    assert {curve["sampler"] for curve in found["samplers"]} == {"latin", "random"}
    for curve in found["samplers"]:
        assert [point["runs"] for point in curve["points"]] == [3, 6, 12, 18, 24]
        assert curve["points"][-1]["score"] < min(
            curve["points"][0]["score"], found["error_of_mean"]
        )
    assert not found["explains_nothing"] and "<img" in (tmp_path / "c.html").read_text()


def test_no_sampler_wins_on_noise(cases):
    found = compare_samplers(Replay(cases / "noise-space.csv"), ["latin"], budget=16, seeds=2)
    assert found.explains_nothing and not any(curve.beats_random for curve in found.samplers)


def shipped(rows):
    return pd.DataFrame(rows).query(f"allowance == {UNMODELLED}")


def test_noise_seldom_passes_for_a_gain():
    assert shipped(interference_plans.noise(20, seed=1)).shown.mean() <= 0.05


@pytest.mark.parametrize("kind", ["heavy jobs", "two resources"])
def test_a_real_gain_is_shown_and_covered(kind, random):
    rows = []
    for seed in range(3):
        load, side = random.random(12), np.arange(12) % 2
        clash = np.outer(load, load) if kind == "heavy jobs" else np.equal.outer(side, side) / 2
        truth = np.exp(0.6 * clash)
        values = truth * random.lognormal(0, 0.02, truth.shape)
        rows += interference_plans.intervals(kind, values, truth, 0.6, seed)
    scores = shipped(rows)
    assert scores.shown.all() and scores.covered.mean() >= 0.75 and scores.width.median() <= 1.5


def test_no_gain_is_promised_from_noise(counterd, cases):
    said = counterd("interference plan --pairs", cases / "noise-pairs.csv")
    assert "No gain can be shown" in said and "Expected" not in said


def test_a_plan_asks_for_enough_pairs_of_each_job(counterd, cases, tmp_path):
    known = pd.read_csv(cases / "noise-pairs.csv")[::13]
    known.to_csv(tmp_path / "few.csv", index=False)
    plan = counterd("interference plan --pairs few.csv --json")
    asked = pd.DataFrame(plan["measure_next"], columns=["victim", "corunner"])
    both = pd.concat([known, asked])[["victim", "corunner"]]
    assert len(asked) == plan["pairs_needed"] < 100 and not both.duplicated().any()
    assert min(both[role].value_counts().min() for role in both) >= plan["pairs_per_job"] == 7
    assert f"{len(asked)} more pairs" in counterd("interference plan --pairs few.csv")


def test_noise_seldom_passes_for_a_slowdown(random):
    def any_shown(effect):
        logs = random.normal(0, 0.02, (25, 6))
        logs[0] += effect
        return any(beyond_chance(summarise(own.tolist(), 0.03), len(logs)) for own in logs)

    assert np.mean([any_shown(0) for _ in range(200)]) <= 0.06
    assert np.mean([any_shown(0.2) for _ in range(20)]) >= 0.9


def test_gradients_are_told_from_groups(random):
    def claims_groups(values):
        labels = MixtureGroups(min_scale=1, n_resamples=0).fit_predict(values)
        return labels.max() + 1 - sum(len(cuts) - 1 for cuts in gradients(values, labels)) > 1

    def along(places):
        return np.outer(places, [1, -0.5, 0.2]) + random.normal(0, 0.2, (len(places), 3))

    assert np.mean([claims_groups(along(random.uniform(0, 4, 60))) for _ in range(30)]) <= 0.1
    assert np.mean([claims_groups(random.normal(size=(60, 3))) for _ in range(20)]) <= 0.05
    assert all(claims_groups(along(random.choice([0, 2, 4], 60))) for _ in range(10))


def test_a_continuum_is_one_gradient(counterd, cases):
    said = counterd("cluster", cases / "continuum.csv")
    assert "in one gradient" in said and "stable" not in said


def test_chance_seldom_agrees_with_nasa(random):
    kernels = ["bt", "sp", "lu", "ep", "cg", "mg", "ft", "is"]
    found = [agreement({k: [random.integers(4)] for k in kernels}) for _ in range(100)]
    assert np.mean([one.beyond_chance for one in found]) <= 0.05
    perfect = agreement({k: [max(number, 2)] for number, k in enumerate(kernels)})
    assert perfect.beyond_chance and perfect.adjusted_rand == 1

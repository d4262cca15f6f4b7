from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.optimize import lsq_linear

from counterd.base.errors import CounterdError
from counterd.inputs.expressions import Expression
from counterd.inputs.tables.files import read_table
from counterd.studies.runner.forks import Forks
from counterd.studies.scaling.points import Points
from counterd.studies.scaling.study import model
from counterd.studies.scaling.subsets import least_errors

DOUBLINGS = 2.0 ** np.arange(20)


def measured(law, noise=0.0, repeats=1, seed=0, **levels):
    table = pd.DataFrame(list(product(*levels.values())) * repeats, columns=list(levels))
    errors = np.random.default_rng(seed).lognormal(0, noise, len(table))
    return table.assign(t=Expression(law, levels).evaluate(table) * errors)


def test_hald_cement_table(corpus):
    folder = corpus / "data" / "scaling"
    found = model(read_table(folder / "reference_hald_cement.csv"), "y", ["x1", "x2", "x3", "x4"])
    expected = pd.read_csv(folder / "reference_hald_expected.csv")
    assert [one.aicc for one in found.models] == pytest.approx(list(expected["aicc"]), abs=1e-3)
    assert [one.weight for one in found.models] == pytest.approx(list(expected["weight"]), abs=1e-4)
    assert list(found.models[0].coefficients) == ["1", "x1", "x2"]
    importance = [found.groups[0].importance[f"x{i}"] for i in range(1, 5)]
    assert importance == pytest.approx([0.992, 0.811, 0.208, 0.318], abs=1e-3)


def test_aicc_and_intervals_agree_with_statsmodels():
    table = measured("3 + 2*p", 0.05, p=range(1, 30))
    found = model(table, "t", "p", only_terms=True)
    fit = sm.WLS(table["t"], sm.add_constant(table["p"]), weights=table["t"] ** -2).fit()
    assert found.models[0].aicc == pytest.approx(-2 * fit.llf + 6 + 24 / (len(table) - 4))
    (ours,) = found.predict({"p": [40]})
    theirs = fit.get_prediction([1, 40], weights=ours.value**-2).conf_int(obs=True, alpha=0.1)
    assert [ours.low, ours.high] == pytest.approx(theirs[0], rel=0.01)


@pytest.mark.parametrize(
    ("law", "levels"),
    [
        ("2 + 100/p", {"p": DOUBLINGS[:4]}),
        ("5 + 0.1*p*log2(p)", {"p": DOUBLINGS[2:7]}),
        ("0.05*p + 100/p", {"p": DOUBLINGS[:8]}),
        ("100 - 2*p", {"p": range(1, 40, 3)}),
        ("1 + 0.01*m", {"m": [0, 1, 10, 100, 1000]}),
        ("3 + 2*log2(p) + 0.01*n^2/p", {"n": DOUBLINGS[4:10], "p": DOUBLINGS[:6]}),
        ("200 - 3*p - 0.5*n", {"n": range(10, 60, 10), "p": range(1, 7)}),
        ("2 + 3*a*b/c", dict.fromkeys("abc", DOUBLINGS[:5])),
    ],
)
def test_exact_laws_are_recovered(law, levels):
    found = model(measured(law, **levels), "t", list(levels))
    assert found.models[0].formula == law
    assert not found.groups[0].breaks


def test_listed_models_make_the_predictions():
    found = model(measured("100/p + 0.05*p", 0.03, repeats=3, p=DOUBLINGS[:8]), "t", "p")
    points = {"p": np.array([12.0, 512])}
    by_hand = sum(m.weight * Expression(m.formula, "p").evaluate(points) for m in found.models)
    inside, beyond = predictions = found.predict(points)
    assert [one.models for one in predictions] == pytest.approx(by_hand, rel=5e-3)
    assert (inside.value, inside.basis) == (pytest.approx(inside.models), "models")
    assert "named laws" in beyond.basis
    assert beyond.extrapolated and not inside.extrapolated


def test_a_correction_is_declared_and_can_be_refused():
    table = {"p": [2, 4, 8, 16], "t": [80, 41, 25, 19]}
    (corrected,) = model(table, "t", "p").predict({"p": [32]})
    (plain,) = model(table, "t", "p", models_only=True).predict({"p": [32]})
    assert "trend" in corrected.basis and plain.basis == "models"
    assert corrected.value != pytest.approx(plain.value) and corrected.models == plain.models


def test_intervals_cover_new_runs():
    hits, new = [], measured("2 + 100/p", 0.05, repeats=20, seed=99, p=[3, 50, 256])
    for seed in range(25):
        table = measured("2 + 100/p", 0.05, repeats=3, seed=seed, p=DOUBLINGS[:8])
        found = pd.DataFrame(model(table, "t", "p").predict(new))
        hits += list(new["t"].between(found["low"], found["high"]))
    assert 0.8 < np.mean(hits) < 0.99


def test_a_falling_line_never_predicts_a_negative_time():
    (far,) = model(measured("100 - 2*p", 0.01, p=range(1, 40, 3)), "t", "p").predict({"p": [500]})
    assert far.models < 0 < far.low < far.value < far.high
    assert "measurements alone" in far.basis


def test_cache_cliffs_are_segmented():
    found = model(measured("1 + 3*(n > 100) + 20*(n > 10000)", 0.02, n=DOUBLINGS), "t", "n")
    assert found.groups[0].breaks == [("n", 64, 128), ("n", 8192, 16384)]
    values = Expression(found.models[0].formula, "n").evaluate({"n": np.array([9, 999, 99999])})
    assert values == pytest.approx([1, 4, 24], rel=0.05)
    (in_the_gap,) = found.predict({"n": [100]})
    assert in_the_gap.low < 1 and in_the_gap.high > 4


@pytest.mark.parametrize("law", ["n*(1 + 3*(n > 20))", "1 + (n > 20)", "n*(1 + 2*(n > 5))"])
def test_a_cliff_among_few_points_is_not_passed_over(law):
    found = model(measured(law, 0.01, n=DOUBLINGS[:6]), "t", "n")
    assert any("cache cliff" in warning for warning in found.groups[0].warnings)


@pytest.mark.parametrize("law", ["100/p + 3", "5 + p", "p^2 + 10"])
@pytest.mark.parametrize("last", [8, 20, 35])
def test_a_small_step_in_a_long_line_is_found(law, last):
    table = measured(f"({law}) * (1 + 0.3*(p > {last}))", 0.02, p=np.arange(1.0, 41))
    assert model(table, "t", "p").groups[0].breaks == [("p", last, last + 1)]


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_the_sides_of_all_breaks_are_fitted_at_once_as_scipy_fits_each(seed, signed):
    random, x = np.random.default_rng(seed), np.arange(12.0)
    points = Points.of({"x": x}, random.uniform(1, 9, len(x)))
    matrix = np.column_stack([x**0, x, 2 * x, x > 8, random.normal(size=(len(x), 3))])
    parts = x < np.arange(3, 12)[:, None]
    expected = [
        min(
            2 * lsq_linear(weighted[:, columns], y, (-np.inf if signed else 0, np.inf), "bvls").cost
            for columns in combinations(range(matrix.shape[1]), 2 if len(y) > 3 else 1)
        )
        for rows in parts
        for weighted, y in [((matrix / points.unit[:, None])[rows], (points.y / points.unit)[rows])]
    ]
    assert least_errors(points, matrix, parts, signed) == pytest.approx(expected)


def test_groups_fitted_side_by_side_are_as_fitted_in_turn():
    table = pd.concat(
        measured("8/p + 1", 0.03, seed=n, p=DOUBLINGS[:5]).assign(app=f"a{n}") for n in range(12)
    )
    alone, forked = (model(table, "t", "p", by="app", executor=each) for each in (None, Forks()))
    assert (alone.models, alone.groups) == (forked.models, forked.groups)
    assert alone.predict({"p": [64], "app": ["a11"]}) == forked.predict({"p": [64], "app": ["a11"]})


def test_noise_is_not_taken_for_a_cliff():
    tables = [measured("5 + n", 0.05, seed=seed, n=DOUBLINGS[:14]) for seed in range(10)]
    assert not any(model(table, "t", "n").groups[0].warnings for table in tables)


def test_variables_that_move_together():
    table = measured("2 + log2(p)", 0.01, p=DOUBLINGS[:12]).eval("n = 1000 * p")
    found = model(table, "t", ["p", "n"], terms=["p", "2*p"])
    assert found.predict({"p": [4096], "n": [4096e3]})[0].value == pytest.approx(14, rel=0.05)


def test_advice_on_terms():
    table = measured("4*ceil(log2(p)) + 0.01*p*m", 0.02, p=range(2, 14), m=DOUBLINGS[:12])
    short = model(table, "t", ["p", "m"], terms="p*m", only_terms=True).groups[0]
    assert short.lack_of_fit.found and short.add == "ceil(log2(p))"
    long = model(table, "t", ["p", "m"], terms=["p*m", short.add, "m + p^3"]).groups[0]
    assert "(m + p^3)" in long.drop and long.add is None and not long.lack_of_fit.found


def test_the_next_point_is_new():
    group = model(measured("9 + p", 0.1, p=[2, 4, 8, 16, 32]), "t", "p").groups[0]
    assert group.measure_next == {"p": 64}


def test_groups_predict_in_the_order_of_the_points():
    parts = {"a": "8/p", "b": "3*p"}
    table = pd.concat(measured(law, p=DOUBLINGS[:5]).assign(app=k) for k, law in parts.items())
    table.loc[99] = {"p": 1, "t": 1, "app": "short"}
    found = model(table, "t", "p", by="app")
    points = {"App": ["b", "a", "b"], "P": [32, 32, 3]}
    assert [one.value for one in found.predict(points)] == pytest.approx([96, 0.25, 9])
    assert "short has only 1" in found.warnings[0]
    with pytest.raises(CounterdError, match="no model of 'c'"):
        found.predict({"app": ["c"], "p": [1]})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": "app"}, "use --by app"),
        ({"x": "t"}, "is the response"),
        ({"x": "two"}, "3 or more different values"),
        ({"x": "p", "terms": "log2(p)"}, "row 0: the term log2\\(p\\) is undefined"),
    ],
)
def test_refusals(options, message):
    table = {"p": [0, 1, 2, 3], "two": [1, 1, 2, 2], "app": list("abcd"), "t": [1, 2, 3, 4]}
    with pytest.raises(CounterdError, match=message):
        model(table, "t", **options)


def test_an_array_has_numbered_columns():
    p = 2.0 ** np.arange(6)
    found = model(np.column_stack([p, 1 + 64 / p]), y=1, x=0)
    assert found.models[0].formula == "1 + 64/x0"
    assert found.predict([64])[0].value == pytest.approx(2)
    assert found.predict({"x0": 64})[0].value == pytest.approx(2)


def test_terms_that_are_nearly_alike_can_be_fitted():
    a = np.arange(1.0, 100)
    terms = [f"a^{1 + step / 10}" for step in range(40)]
    y = a**2 * np.random.default_rng(0).normal(1, 0.02, len(a))
    found = model({"a": a, "y": y}, "y", "a", terms=terms, only_terms=True)
    assert found.predict({"a": 50})[0].value == pytest.approx(2500, rel=0.03)


@pytest.mark.parametrize(("x", "y"), [(1, 1e-200), (1e200, 1), (1e-200, 1)])
def test_sizes_whose_squares_are_no_floats_are_refused(x, y):
    with pytest.raises(CounterdError, match="give it in a unit"):
        model({"p": x * np.arange(1, 8), "t": y * np.arange(1, 8)}, "t", "p")


def test_too_many_groups_are_refused():
    rows = np.arange(3003)
    with pytest.raises(CounterdError, match="1,001 groups"):
        model({"g": rows // 3, "p": rows % 3, "t": rows}, "t", "p", by="g")

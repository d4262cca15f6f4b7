import numpy as np
import pytest
from scipy import signal, special, stats

from counterd.base.errors import CounterdError
from counterd.inputs.tables.files import read_table
from counterd.studies.pwcet import maxima, pareto
from counterd.studies.pwcet.study import worst_case


def trace(law, runs, seed=0, memory=0.0):
    """Runs with exactly this distribution, each correlated with the last by `memory`."""
    noise = np.random.default_rng(seed).normal(size=runs + 50)
    return law.ppf(special.ndtr(signal.lfilter([(1 - memory**2) ** 0.5], [1, -memory], noise)[50:]))


def test_coles_rainfall(corpus):
    rain = read_table(corpus / "data" / "timing" / "reference_rain.csv")
    found = worst_case(rain, 1 / 36_500, threshold=30)
    tail = found.tail
    assert tail.peaks == 152
    assert (tail.scale, tail.shape) == pytest.approx((7.4423, 0.1843), abs=3e-3)
    assert tail.log_likelihood == pytest.approx(-485.0937, abs=1e-4)
    assert found.bounds[0].estimate == pytest.approx(106.3, abs=0.05)


def test_coles_port_pirie(corpus):
    levels = read_table(corpus / "data" / "timing" / "reference_portpirie.csv")["sea_level_m"]
    found = worst_case(levels, [0.1, 0.01], block=1)
    fit = found.block_maxima
    assert (fit.location, fit.scale, fit.shape) == pytest.approx((3.8747, 0.198, -0.0501), abs=2e-4)
    assert fit.log_likelihood == pytest.approx(4.339058, abs=1e-5)
    assert [one.block_maxima for one in found.bounds] == pytest.approx([4.296, 4.688], abs=1e-3)


@pytest.mark.parametrize("shape", [-0.3, 0, 0.6])
def test_fits_agree_with_scipy(shape):
    sample = trace(stats.genpareto(shape, scale=3), 300)
    theirs, _, scale = stats.genpareto.fit(sample, floc=0)
    assert np.ravel(pareto.fit(sample[None])) == pytest.approx([scale, theirs], abs=2e-3)
    sample = trace(stats.genextreme(-shape, 10, 2), 200)
    ours = maxima.fit_blocks(sample, 1)
    theirs = stats.genextreme.fit(sample, -shape, loc=10, scale=2)
    assert (-ours.shape, ours.location, ours.scale) == pytest.approx(theirs, abs=2e-3)


@pytest.mark.parametrize(
    ("shape", "memory", "tick"),
    [(-0.2, 0, 0), (0, 0, 0), (0.3, 0, 0), (0.1, 0.8, 0), (0.1, 0, 1)],
    ids=["bounded", "exponential", "heavy", "dependent", "tied"],
)
def test_bounds_cover_known_tails(shape, memory, tick):
    law, ratios = stats.genpareto(shape, loc=10), []
    for seed in range(25):
        times = trace(law, 2000, seed, memory)
        found = worst_case(times.round() if tick else times, 1e-4, block=50)
        ratios.append(found.upper / law.isf(1e-4))
    assert np.mean(np.array(ratios) >= 1) >= 0.9
    assert np.median(ratios) < 4


def test_independent_runs_pass_and_get_no_margin():
    found = [worst_case(trace(stats.gamma(3), 3000, seed)) for seed in range(10)]
    good = [one for one in found if one.grade == "good"]
    assert len(good) >= 6 and not any(one.drift_margin for one in good)


def test_each_check_fails_on_its_own_fault():
    times = trace(stats.expon(10), 5000)
    drifting = worst_case(times + np.linspace(0, 3, 5000))
    assert not drifting.tests["stationarity"].passed and 2 < drifting.drift_margin < 6
    clustered = worst_case(np.repeat(times[:1250], 4) + times / 1000)
    assert not clustered.tests["independence"].passed
    assert not clustered.tests["extremal_independence"].passed
    assert clustered.tail.peaks < clustered.tail.exceedances / 2
    lumpy = worst_case(np.where(times > 14, times + 100, times), threshold=12)
    assert not lumpy.tests["goodness_of_fit"].passed and lumpy.grade == "poor"


@pytest.mark.parametrize(
    "times",
    [
        trace(stats.lognorm(1), 20),
        trace(stats.pareto(0.7), 3000),
        np.r_[1000, trace(stats.norm(10), 999)],
        np.tile([5.0, 5, 5, 6], 100),
        np.r_[np.full(999, 5.0), 6],
        np.minimum(trace(stats.expon(), 1000), 1),
        np.arange(1000.0),
    ],
    ids=["short", "wild", "cold start", "two values", "one odd run", "capped", "ramp"],
)
def test_awkward_traces_get_ordered_bounds(times):
    bounds = worst_case(times, np.geomspace(0.5, 1e-9, 30)).bounds
    bounds = [one for one in bounds if one.upper is not None]
    uppers = [one.upper for one in bounds]
    assert np.isfinite(uppers).all() and uppers == sorted(uppers) and uppers[-1] >= times.max()
    assert all(one.estimate <= one.upper for one in bounds)


def test_a_lone_slow_run_is_named():
    found = worst_case(np.r_[trace(stats.norm(10), 999), 1000], 1e-4)
    assert found.upper >= 1000 and "(number 1000)" in " ".join(found.warnings)


def test_the_unit_does_not_matter():
    times = trace(stats.gamma(3), 1000)
    expected = pytest.approx(worst_case(times, 1e-4).upper * 1e-9, rel=1e-4)
    assert worst_case(times * 1e-9, 1e-4).upper == expected


@pytest.mark.parametrize(
    ("times", "options", "message"),
    [
        ([], {}, "0 runs"),
        ([1, 2, 3], {}, "3 runs, where 20"),
        ([7] * 50, {}, "all 50 runs took 7"),
        ([1, -2], {}, "row 1: -2 is no time"),
        (range(50), {"threshold": 45}, "only 4 of 50 runs"),
        (range(50), {"probability": 0.999}, "the chance that one run exceeds"),
    ],
)
def test_refusals_give_the_counts(times, options, message):
    with pytest.raises(CounterdError, match=message):
        worst_case(times, **options)


@pytest.mark.parametrize("period", [4, 10, 50])
def test_periodic_slow_runs_are_not_independent(period):
    times = 10 + np.random.default_rng(1).exponential(size=5000)
    times[::period] += 8
    assert not worst_case(times).tests["independence"].passed


def test_a_trace_cut_off_by_a_timeout_is_graded_poor():
    found = worst_case(np.random.default_rng(1).exponential(size=2000).clip(max=2))
    assert found.grade == "poor"
    assert "tie for the slowest" in found.explanation


def test_runs_without_a_time_are_counted():
    times = np.random.default_rng(1).exponential(size=600)
    times[:7] = np.nan
    assert "7 rows with no time" in worst_case(times).warnings[0]


def test_durations_and_paths_give_the_same_bound(tmp_path):
    times = np.random.default_rng(1).exponential(size=600)
    np.savetxt(tmp_path / "t.csv", times)
    expected = pytest.approx(worst_case(times, 1e-4).upper, rel=1e-3)
    assert worst_case((times * 1e9).astype("timedelta64[ns]"), 1e-4).upper == expected
    assert worst_case(tmp_path / "t.csv", 1e-4).upper == expected

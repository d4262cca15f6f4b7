import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.utils.estimator_checks import parametrize_with_checks

from counterd.classifiers.clusters.mixture import MixtureGroups
from counterd.classifiers.clusters.redundancy import CorrelationFilter


def planted(groups, each, columns=8, noise=0.3, seed=0):
    random = np.random.default_rng(seed)
    truth = np.repeat(np.arange(groups), each)
    centres = random.normal(0, 3, (groups, columns))
    return centres[truth] + random.normal(0, noise, (len(truth), columns)), truth


@parametrize_with_checks([CorrelationFilter(), MixtureGroups(max_groups=4, n_resamples=1)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("groups", "each"), [(2, 2), (3, 3), (5, 4), (4, 200), (12, 30)])
def test_planted_groups_are_found_and_are_stable(groups, each):
    values, truth = planted(groups, each)
    model = MixtureGroups().fit(values)
    assert adjusted_rand_score(truth, model.labels_) == 1
    assert model.stability_.min() > 0.85
    assert not model.outliers_.any()


def test_jobs_that_lack_metrics_are_grouped_by_the_rest():
    values, truth = planted(4, 50)
    values[::2, 4:] = np.nan
    values[np.random.default_rng(1).random(values.shape) < 0.05] = np.nan
    model = MixtureGroups().fit(values)
    assert model.n_groups_ == 4
    assert adjusted_rand_score(truth, model.labels_) > 0.97


@pytest.mark.parametrize("rows", [1, 2, 5, 300])
def test_noise_below_the_least_scale_is_one_group(rows):
    values = np.random.default_rng(0).normal(5, 0.1, (rows, 6))
    assert MixtureGroups(min_scale=1).fit(values).n_groups_ == 1


def test_groups_cut_from_a_continuum_are_less_stable():
    angle = np.random.default_rng(0).uniform(0, 2 * np.pi, 300)
    model = MixtureGroups().fit(np.c_[np.cos(angle), np.sin(angle)])
    assert model.n_groups_ > 1
    assert model.stability_.mean() < 0.85


def test_a_stray_row_is_the_only_outlier():
    values, _ = planted(3, 30)
    values[7] += 8
    assert np.flatnonzero(MixtureGroups().fit(values).outliers_).tolist() == [7]


def test_bic_agrees_with_scikit_learn_where_nothing_is_missing():
    values, _ = planted(3, 300, columns=3)
    values[:300] *= 3
    model = MixtureGroups(min_spread=1e-3, n_resamples=0).fit(values)
    scaled = (values - model.centre_) / model.scale_
    peer = GaussianMixture(3, covariance_type="diag", random_state=0).fit(scaled)
    assert model.n_groups_ == 3
    assert model.bic_[3] == pytest.approx(peer.bic(scaled), abs=5)


def test_a_redundant_metric_stays_where_its_twin_is_missing():
    x = np.arange(20.0)
    early, late = np.where(x < 14, x, np.nan), np.where(x > 6, x, np.nan)
    empty = np.full(20, np.nan)
    assert CorrelationFilter().fit(np.c_[early, late, empty]).stands_for_.tolist() == [0, 1, -1]
    assert CorrelationFilter().fit(np.c_[early, late, -x]).stands_for_.tolist() == [2, 2, 2]

"""Steps against their plain definitions, and their invariances."""

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

import diffstate as ds
from diffstate import stats
from diffstate.stats.deviance_moments import MomentTable
from diffstate.stats.distributions import t_quantile, trigamma
from diffstate.stats.lowess import Curve
from diffstate.stats.nb_glm import unit_deviance
from diffstate.stats.search import maximise


@pytest.mark.parametrize("dispersion", [0.001, 0.06, 0.7, 5.0])
def test_deviance_moments_equal_sums_over_the_distribution(dispersion):
    means = np.array([[0.003, 0.37, 1.1, 7.7, 93.0, 1234.0]])
    y, size = np.arange(200_000.0)[:, None], 1 / dispersion
    probability = scipy.stats.nbinom.pmf(y, size, size / (size + means))
    deviance = 2 * (special.xlogy(y, y / means) - (y + size) * np.log((y + size) / (means + size)))
    first = (probability * deviance).sum(axis=0)
    variance = (probability * deviance**2).sum(axis=0) - first**2
    scale, df = MomentTable(dispersion)(np.log(means), np.full_like(means, dispersion))
    assert_allclose(scale[0], 2 * first / variance, rtol=2e-3)
    assert_allclose(df[0], 2 * first**2 / variance, rtol=2e-3)
    assert_allclose(unit_deviance(y[:300], means, dispersion), deviance[:300], atol=1e-8)


@given(st.integers(0, 999), st.sampled_from([0.0, 0.05, 3.0, 50.0]), st.floats(-2, 12))
def test_glm_converges_to_a_zero_score_even_with_outliers_and_empty_groups(seed, dispersion, level):
    rng = np.random.default_rng(seed)
    design = np.column_stack([np.eye(4)[np.arange(12) % 4], np.arange(12) < 6, rng.normal(size=12)])
    counts = rng.poisson(np.exp(level + rng.normal(0, 1, (12, 30)))).astype(float)
    counts[:6, :5], counts[0, 5:10] = 0, 1e6
    offset = rng.normal(0, 1, (12, 1))
    fit = stats.fit_nb(counts, stats.Layout.of(design), offset, dispersion)
    mean = np.exp(fit.log_mean)
    assert fit.converged.all()
    assert (np.abs(design.T @ ((counts - mean) / (1 + dispersion * mean))) < 1e-4).all()


@given(st.integers(0, 999))
def test_tmm_follows_the_samples_and_ignores_gene_order(seed):
    rng = np.random.default_rng(seed)
    counts = rng.negative_binomial(3, 0.1, (5, 200)).astype(float)
    samples, genes = rng.permutation(5), rng.permutation(200)
    assert_allclose(stats.tmm_factors(counts[samples][:, genes]), stats.tmm_factors(counts)[samples], rtol=1e-12)


def test_fdr_skips_missing_p_values():
    assert_allclose(stats.benjamini_hochberg(np.array([0.04, np.nan, 0.01])), [0.04, np.nan, 0.02])


def test_special_functions():
    x = np.geomspace(1e-3, 1e6, 50)
    assert_allclose(trigamma(x), special.polygamma(1, x), rtol=1e-9)
    df = np.array([0.7, 2.0, 3.3, 17.0, 1e4, np.inf])
    assert_allclose(t_quantile(0.975, df), scipy.stats.t.ppf(0.975, df), rtol=1e-8)


@given(st.floats(-0.5, 1.5))
def test_maximise_finds_a_peak_or_the_nearest_end(peak):
    assert abs(maximise(lambda x: -(abs(x - peak) ** 1.5), 0, 1, 1e-6) - np.clip(peak, 0, 1)) < 3e-6


def test_shrinkage_is_close_to_the_best_possible_and_spares_clear_effects():
    rng = np.random.default_rng(0)
    truth, se = rng.normal(0, 2, 8000) * (rng.random(8000) < 0.1), rng.uniform(0.1, 1.5, 8000)
    estimate = truth + rng.normal(0, se)
    changed, same = (
        0.1 * scipy.stats.norm.pdf(estimate, 0, np.hypot(2, se)),
        0.9 * scipy.stats.norm.pdf(estimate, 0, se),
    )
    oracle = estimate * 4 / (4 + se**2) * changed / (changed + same)
    shrunk = stats.shrink_estimates(estimate, se)
    assert np.mean((shrunk - truth) ** 2) < 1.05 * np.mean((oracle - truth) ** 2)
    assert ((shrunk / estimate >= 0) & (shrunk / estimate <= 1)).all()
    assert (shrunk / estimate)[np.abs(estimate) > 15 * se].min() > 0.95


@pytest.mark.parametrize(
    ("contrast", "message"), [([0, 0], "all zero"), ([1, 0], "against zero"), ([1, -1, 0], "3 entries")]
)
def test_meaningless_contrasts_are_refused(contrast, message):
    design = np.eye(2)[[0, 0, 1, 1]]
    with pytest.raises(ds.InputError, match=message):
        stats.Hypothesis.of(stats.Layout.of(design), design, contrast)


@pytest.mark.parametrize("knots", [[0.0, 1], [0, 0.001, 0.002, 0.5, 0.5, 3], [2.0, 2], [1.0]])
def test_a_curve_interpolates_as_numpy_does(knots):
    rng, x = np.random.default_rng(0), np.array(knots)
    y, at = rng.normal(size=len(x)), np.concatenate([rng.uniform(-1, 4, 2000), x, [-np.inf, np.inf]])
    np.testing.assert_allclose(Curve(x, y)(at[:, None])[:, 0], np.interp(at, x, y), rtol=1e-12, atol=1e-15)

"""Each step against what R returned for the same simulated data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr

from diffstate import stats
from diffstate.stats import deseq2
from diffstate.stats.bandwidth import sheather_jones
from diffstate.stats.good_turing import good_turing_proportions
from diffstate.stats.local_polynomial import local_polynomial
from diffstate.stats.lowess import lowess, weighted_lowess
from diffstate.stats.splines import natural_spline, spline_knots
from tests.helpers import log_p_error, recorded

FULL_CASES = ["three_groups", "covariate", "two_v_two"]
CASES = [*FULL_CASES, "paired"]


def unpack(case):
    r = recorded(case)
    return r, r["counts"], stats.Layout.of(r["design"]), r["counts"].sum(axis=1) * r["tmm"]


@pytest.mark.parametrize("case", CASES)
def test_filter_and_normalisation(case):
    r, counts, layout, sizes = unpack(case)
    assert (stats.expressed_genes(counts, np.bincount(r["group"].astype(int)).min()) == r["keep"]).all()
    assert (stats.expressed_genes(counts, 1 / layout.leverage().max()) == r["keep_by_design"]).all()
    assert_allclose(good_turing_proportions(counts[0]), r["good_turing"], rtol=1e-7)
    assert_allclose(stats.tmm_factors(counts), r["tmm"], rtol=1e-8)
    assert_allclose(stats.median_ratio_sizes(counts), r["size_factors"], rtol=1e-8)
    assert_allclose(stats.average_log_cpm(counts, sizes), r["abundance"], atol=1e-6)


@pytest.mark.parametrize("case", CASES)
def test_voom_and_sample_weights(case):
    r, counts, layout, sizes = unpack(case)
    assert_allclose(stats.voom_weights(counts, sizes, layout).weights[:, :20], r["voom_weights"], rtol=1e-6)
    weights = stats.voom_with_quality_weights(counts, sizes, layout, np.arange(len(counts)))[1]
    assert_allclose(weights, r["sample_weights"], rtol=1e-6)


@pytest.mark.parametrize("case", FULL_CASES)
def test_dispersions(case):
    r, counts, layout, sizes = unpack(case)
    assert_allclose(stats.common_dispersion(counts, layout, sizes), r["common_dispersion"], rtol=2e-3)
    assert_allclose(stats.dispersion_curves(counts, layout, sizes).trended(), r["trended"], rtol=1e-4)
    assert_allclose(stats.fit_tagwise(counts, layout, sizes).dispersion, r["tagwise"], rtol=1e-4)
    assert_allclose(stats.fit_quasi_likelihood(counts, layout, sizes).scale, r["ql_scale"], rtol=2e-3)
    genes = deseq2.gene_dispersions(counts, layout, r["size_factors"])
    assert_allclose(deseq2.shrunken_dispersions(genes, layout.df_residual), r["deseq2_dispersions"], rtol=0.05)


@pytest.mark.parametrize("case", CASES)
def test_group_bcv(case):
    r = recorded(case)
    ours = [stats.common_bcv(r["counts"][r["group"] == group]) for group in np.unique(r["group"])]
    assert_allclose(ours, r["bcv"], atol=1e-3)


@pytest.mark.parametrize("case", CASES)
def test_quasi_likelihood_with_a_dispersion_per_observation(case):
    r, counts, layout, sizes = unpack(case)
    dispersion = np.outer(0.02 * (1 + r["group"]), 1 + np.arange(1, counts.shape[1] + 1) % 3)
    hypothesis = stats.Hypothesis.of(layout, r["design"], np.eye(layout.rank)[1])
    tests = stats.fit_quasi_likelihood(counts, layout, sizes, dispersion).test(hypothesis)
    assert log_p_error(tests.p_value, r["ql_by_observation"]["p_value"]).max() < 0.01
    assert_allclose(tests.log2fc, r["ql_by_observation"]["log2fc"], atol=0.01)


def test_smoothers():
    r = recorded("scatter")
    x, y, w = r["x"], r["y"], r["w"]
    assert_allclose(lowess(x, y, 0.3)(x), r["lowess"], atol=1e-7)
    assert_allclose(weighted_lowess(x, y, w, 0.4)(x), r["weighted_lowess"], atol=1e-7)
    assert_allclose(local_polynomial(x, y[None], 0.3, 0)(x)[0], r["locfit_constant"], atol=1e-7)
    assert_allclose(local_polynomial(x, y[None], 0.7, 2, w)(x)[0], r["locfit_quadratic"], atol=1e-6)
    assert_allclose(sheather_jones(x), r["sheather_jones"], rtol=0.02)  # R solves only to a tenth of its lower bound
    basis = np.hstack([np.ones((len(x), 1)), natural_spline(x, spline_knots(x, 4))])
    assert_allclose(basis @ np.linalg.lstsq(basis, y)[0], r["spline"], atol=1e-7)
    assert_allclose(stats.benjamini_hochberg(ndtr(3 * y)), r["fdr"], rtol=1e-7)


@pytest.mark.parametrize(
    ("name", "tolerance"),
    # R finds the likelihood's peak only to 1e-4 of its range.
    [
        ("moment_prior", 1e-7),
        ("robust_moment_prior", 1e-5),
        ("likelihood_prior", 1e-3),
        ("robust_likelihood_prior", 1e-3),
    ],
)
def test_priors(name, tolerance):
    r = recorded("scatter")
    assert_allclose(getattr(stats, name)(r["s2"], r["df"], r["x"]).posterior(r["s2"], r["df"]), r[name], rtol=tolerance)

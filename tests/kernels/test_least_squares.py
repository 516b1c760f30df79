import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from diffstate.stats import Hypothesis, Layout, fit_linear
from diffstate.stats.linear import Information, predict


def random_problem(seed, n_blocks, n_covariates):
    rng = np.random.default_rng(seed)
    n = 2 * n_blocks + n_covariates + 3
    design = np.hstack([np.eye(n_blocks)[np.arange(n) % n_blocks], rng.normal(50, 3, (n, n_covariates))])
    return design, rng.normal(size=(n, 5)), rng.gamma(2, 1, (n, 5))


@given(st.integers(0, 999), st.integers(1, 6), st.integers(0, 4))
def test_fit_leverage_and_determinant_equal_dense_algebra(seed, n_blocks, n_covariates):
    design, values, weights = random_problem(seed, n_blocks, n_covariates)
    layout = Layout.of(design)
    information = Information(layout, weights)
    fitted, determinants = predict(layout, information.solve(weights * values)), []
    for gene, (y, w) in enumerate(zip(values.T, weights.T, strict=True)):
        hat = design @ np.linalg.solve(design.T * w @ design, design.T * w)
        np.testing.assert_allclose(fitted[:, gene], hat @ y, atol=1e-9)
        np.testing.assert_allclose(information.leverage()[:, gene], np.diag(hat), atol=1e-9)
        determinants.append(np.linalg.slogdet(design.T * w @ design)[1])
    assert np.ptp(information.log_determinant() - determinants) < 1e-8


@given(st.integers(0, 999), st.integers(2, 6), st.integers(0, 4))
def test_contrast_variance_and_null_model_equal_dense_algebra(seed, n_blocks, n_covariates):
    design, values, weights = random_problem(seed, n_blocks, n_covariates)
    contrast = np.zeros(design.shape[1])
    contrast[:2], contrast[n_blocks:] = (1, -1), 0.5
    layout = Layout.of(design)
    hypothesis = Hypothesis.of(layout, design, contrast)
    fit, null = fit_linear(values, layout, weights, (hypothesis,)), fit_linear(values, hypothesis.null, weights)
    for gene, (y, w) in enumerate(zip(values.T, weights.T, strict=True)):
        inverse = np.linalg.inv(design.T * w @ design)
        estimate, variance = contrast @ inverse @ design.T @ (w * y), contrast @ inverse @ contrast
        np.testing.assert_allclose(hypothesis.vector @ fit.coefficients[:, gene], estimate, atol=1e-8)
        np.testing.assert_allclose(fit.unscaled_variances[0, gene], variance, rtol=1e-8)
        np.testing.assert_allclose(
            (null.residual_squares - fit.residual_squares)[gene], estimate**2 / variance, atol=1e-8
        )


def test_rank_drops_where_weights_are_zero():
    design, _, weights = random_problem(0, 3, 2)
    weights[design[:, 0] == 1, 0] = 0
    weights[4:, 1] = 0
    expected = [np.linalg.matrix_rank(design[w > 0]) for w in weights.T]
    assert Information(Layout.of(design), weights).rank().tolist() == expected == [4, 4, 5, 5, 5]


def test_donors_of_a_paired_design_stay_out_of_the_dense_system():
    design = np.hstack([np.ones((400, 1)), np.eye(200)[np.arange(400) // 2][:, 1:], np.arange(400)[:, None] % 2])
    layout = Layout.of(design)
    assert (layout.n_blocks, layout.covariates.shape[1]) == (200, 1)
    assert Hypothesis.of(layout, design, np.eye(201)[-1]).null.covariates.shape[1] == 0

"""Mixed models against lmerTest, pbkrtest and limma, and their parts against plain formulas."""

import numpy as np
import pytest
from scipy import sparse, stats

from diffstate.stats import Hypothesis, Layout
from diffstate.stats.block_correlation import consensus_correlation, correlated_tests
from diffstate.stats.cell_likelihood import CellLikelihood
from diffstate.stats.dream import moderated_mixed_tests
from diffstate.stats.minimise import minimise
from diffstate.stats.mixed import MixedDesign, MixedModel, Moments
from diffstate.stats.mixed_tests import kenward_roger
from diffstate.stats.partition import variance_shares
from diffstate.stats.random_effects import RandomEffect, replicate_df
from tests.helpers import log_p_error, recorded

R = recorded("repeated")
DONOR, POOL, TIME = R["donor"].astype(int), R["pool"].astype(int), R["time"]
X = np.column_stack([np.ones(len(TIME)), TIME, DONOR % 2])
LAYOUT = Layout.of(X)
BY_TIME, BY_GROUP, BOTH = (Hypothesis.of(LAYOUT, X, c) for c in ([0, 1, 0], [0, 0, 1], np.eye(3)[1:]))
donors, pools, sites = (RandomEffect.intercept("", codes) for codes in (DONOR, POOL, DONOR // 2))
EFFECTS = {
    "intercept": [donors],
    "crossed": [donors, pools],
    "nested": [sites, donors],
    "slope": [RandomEffect("", donors.level, X[:, :2])],
    "uncorrelated": [donors, RandomEffect("", donors.level, X[:, 1:2]), pools],
}


def columns(tests):
    return np.column_stack([tests.log2fc, tests.se, tests.df, tests.p_value])


@pytest.mark.parametrize("name", EFFECTS)
def test_satterthwaite_equals_lmertest(name):
    found = moderated_mixed_tests(R["values"], R["weights"], EFFECTS[name], [BY_TIME, BY_GROUP], moderate=False)
    np.testing.assert_allclose(np.hstack([columns(t) for t in found]), R[name]["satterthwaite"], rtol=5e-3, atol=1e-4)


@pytest.mark.parametrize("name", EFFECTS)
def test_kenward_roger_equals_pbkrtest(name):
    fit = MixedModel(MixedDesign(LAYOUT, EFFECTS[name]), Moments.of(R["values"], np.ones_like(R["values"]))).fit()
    one, both = (own.tests(h) for own, h in zip(kenward_roger(fit, [BY_GROUP, BOTH]), [BY_GROUP, BOTH], strict=True))
    ours = np.column_stack([columns(one), both.df, both.stat, both.p_value])
    np.testing.assert_allclose(ours, R[name]["kenward_roger"], rtol=0.01, atol=2e-4)


def test_variance_shares_equal_lme4():
    shares = variance_shares(R["values"], np.ones_like(R["values"]), [X[:, 1:2]], [donors, pools])
    np.testing.assert_allclose(shares.T, R["shares"], atol=2e-4)


def test_block_correlation_equals_limma():
    assert consensus_correlation(R["values"], R["weights"], LAYOUT, DONOR) == pytest.approx(R["correlation"], abs=2e-3)
    (tests,) = correlated_tests(R["values"], R["weights"], DONOR, float(R["correlation"]), [BY_GROUP])
    assert log_p_error(tests.p_value, R["blocked"]).max() < 1e-6


@pytest.mark.parametrize("effects", [*EFFECTS.values(), [donors, RandomEffect("", pools.level, X[:, :2])]])
def test_elimination_equals_dense_algebra(effects):
    design, y, w = MixedDesign(LAYOUT, effects), R["values"][:, :1], R["weights"][:, :1]
    theta = np.random.default_rng(0).normal(size=(len(design.covariances), 1))
    covariance = np.diag(1 / w[:, 0])
    for effect, factor in zip(effects, design.covariances.factors(theta), strict=True):
        z = effect.matrix() @ np.kron(np.eye(effect.n_levels), factor[0])
        covariance += z @ z.T
    x, precision = LAYOUT.matrix(), np.linalg.inv(covariance)
    residual = y - x @ np.linalg.solve(x.T @ precision @ x, x.T @ precision @ y)
    ours = MixedModel(design, Moments.of(y, w)).at(theta, np.arange(1))
    assert ours.squares[0] == pytest.approx((residual.T @ precision @ residual).item())
    assert ours.log_det_random[0] == pytest.approx(np.linalg.slogdet(covariance)[1] + np.log(w).sum())
    assert ours.log_det_fixed[0] == pytest.approx(np.linalg.slogdet(x.T @ precision @ x)[1])


def test_collapsed_likelihood_follows_the_sum_over_cells():
    rng = np.random.default_rng(0)
    sample, sizes = np.repeat([0, 1], 60), rng.lognormal(0, 0.5, 120)
    counts = rng.poisson(rng.gamma(2, np.outer(sizes, [0.2, 3, 150])))
    likelihood = CellLikelihood(sparse.csc_array(counts * 1.0), sample, sizes, np.empty((120, 0)), True, False, 0.0)

    def both(log_rate, alpha):
        log_rate = np.log([0.4, 6, 300]) + np.array(log_rate)[:, None]
        plain = stats.nbinom.logpmf(counts, np.exp(log_rate)[sample] * sizes[:, None] / alpha, 1 / (1 + alpha)).sum(
            axis=0
        )
        return np.array(
            [plain, likelihood.curves(np.full((1, 3), np.arcsinh(alpha**0.5)), np.arange(3)).value(log_rate)]
        )

    plain, ours = both([0.3, -0.2], 2.0) - both([0.0, 0.1], 0.5)
    np.testing.assert_allclose(ours, plain, rtol=1e-3)


def test_minimise_leaves_a_ridge_and_reports_what_has_no_minimum():
    def objective(point, genes):
        return np.choose(genes, [(point[0] ** 2 - 1) ** 2, (point[0] - 3) ** 2, -point[0], np.nan * point[0]])

    best = minimise(objective, np.zeros((1, 1, 4)))
    np.testing.assert_allclose(np.abs(best.point[0, :2]), [1, 3], atol=1e-4)
    assert best.covariance[1, 0, 0] == pytest.approx(1)
    assert best.converged.tolist() == [True, True, False, False]


def test_a_comparison_between_donors_rests_on_the_donors():
    assert replicate_df(BY_GROUP, [donors]) == 14 - 2
    assert replicate_df(BY_TIME, [donors]) == len(TIME) - 14 - 1
    assert replicate_df(BY_TIME, EFFECTS["slope"]) <= 13

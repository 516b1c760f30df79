"""Priors that outlying variances do not distort, and that trust such genes less (Phipson et al. 2016)."""

import numpy as np
from scipy import special

from diffstate.arrays import Floats, Numbers
from diffstate.stats.distributions import f_tail
from diffstate.stats.ebayes import Prior, likelihood_prior, moment_prior
from diffstate.stats.fdr import benjamini_hochberg
from diffstate.stats.lowess import lowess
from diffstate.stats.search import bisect

_TAILS = np.array([0.05, 0.1])
_LARGEST_DF = 1e7
_SMALLEST_TAIL = 1e-300


def robust_moment_prior(variances: Floats, df: Numbers, covariate: Floats | None = None) -> Prior:
    """Match the mean and variance of the log variances after winsorising them."""
    n = len(variances)
    df = np.broadcast_to(df, n)
    plain, usable = moment_prior(variances, df, covariate), df > 0
    typical = np.median(variances[usable]) if usable.sum() >= 1 / _TAILS.max() else 0.0
    if typical <= 0:
        return plain
    top_df = float(df.max())
    floored = np.maximum(variances, 1e-12 * typical)
    fewer = usable & (df < top_df)
    ratio = _same_quantile(floored[fewer] / plain.variance[fewer], df[fewer], top_df, plain.df[0])
    floored[fewer] = ratio * plain.variance[fewer]
    logs = np.log(floored)
    trend = np.zeros(n) if covariate is None else lowess(covariate[usable], logs[usable], 0.4)(covariate)
    residuals = (logs - trend)[usable]
    winsorised = np.clip(residuals, *np.quantile(residuals, [_TAILS[0], 1 - _TAILS[1]]))

    def excess(log_df: float) -> float:
        return winsorised.var(ddof=1) - _winsorised_moments(top_df, np.exp(log_df))[1]

    if excess(np.log(_LARGEST_DF)) <= 0:
        prior_df = np.inf
    elif np.isinf(plain.df[0]):
        return plain
    else:
        prior_df = np.exp(bisect(excess, np.log(plain.df[0]), np.log(_LARGEST_DF), 1e-8))
    scale = np.exp(trend + winsorised.mean() - _winsorised_moments(top_df, min(prior_df, _LARGEST_DF))[0])
    prior = Prior.of(n, scale, prior_df)
    ratio = (floored / scale)[usable]
    prior.df[usable] = _discounted_df(ratio, np.full(len(ratio), top_df), f_tail(ratio, top_df, prior_df), prior_df)
    return prior


def robust_likelihood_prior(variances: Floats, df: Floats, covariate: Floats | None = None) -> Prior:
    """Refit `likelihood_prior` with less weight on variances that are significantly far out in a tail."""
    plain = likelihood_prior(variances, df, covariate)
    if plain.df[0] == 0:
        return plain
    ratio, usable_df = variances / plain.variance, np.where(df < 0.01, 1.0, df)
    upper = f_tail(ratio, usable_df, plain.df)
    fdr = benjamini_hochberg(2 * np.minimum(upper, 1 - upper))
    if fdr.min() > 0.3:
        return plain
    refit = likelihood_prior(variances, df, covariate, np.where(fdr > 0.3, 1.0, fdr) * (df >= 0.01))
    return Prior(refit.variance, _discounted_df(ratio, usable_df, upper, refit.df[0]))


def _same_quantile(ratio: Floats, df: Floats, new_df: float, prior_df: float) -> Floats:
    """Move F statistics to another numerator df, working in whichever tail is the smaller."""
    prior_df = min(prior_df, _LARGEST_DF)
    lower, upper = special.fdtr(df, prior_df, ratio), np.maximum(f_tail(ratio, df, prior_df), _SMALLEST_TAIL)
    from_upper = 1 / special.fdtri(prior_df, new_df, np.minimum(upper, 0.5))
    return np.where(lower < upper, special.fdtri(new_df, prior_df, lower), from_upper)


def _winsorised_moments(df: float, prior_df: float) -> tuple[float, float]:
    """The mean and variance of winsorised log F, by quadrature over its probability scale."""
    nodes, weights = np.polynomial.legendre.leggauss(32)
    inside = 1 - _TAILS.sum()
    probabilities = np.concatenate([_TAILS[0] + inside * (nodes + 1) / 2, [_TAILS[0], 1 - _TAILS[1]]])
    mass = np.concatenate([inside * weights / 2, _TAILS])
    logs = np.log(special.fdtri(df, prior_df, probabilities))
    return mass @ logs, mass @ (logs - mass @ logs) ** 2


def _discounted_df(ratio: Floats, df: Floats, tail: Floats, prior_df: float) -> Floats:
    """Prior df per gene: lower as the upper `tail` of its variance ratio is more surprising for its rank."""
    n = len(ratio)
    tail = np.maximum(tail, _SMALLEST_TAIL)
    expected_tail = (np.argsort(np.argsort(-ratio)) + 0.5) / n
    ordinary = np.minimum(tail / expected_tail, 1)
    if ordinary.min() == 1:
        return np.full(n, prior_df)
    order = np.argsort(tail)
    if np.isinf(prior_df):
        ranked = np.where(ordinary < 1, ordinary * df.sum(), np.inf)[order]
    else:
        # Outliers get roughly the prior df under which the most extreme of them would be the median.
        worst = order[0]
        outlier_df = prior_df * np.log(0.5) / np.log(tail[worst])
        outlier_df *= np.log(0.5) / np.log(f_tail(ratio[worst], df[worst], outlier_df))
        ranked = (ordinary * prior_df + (1 - ordinary) * outlier_df)[order]
        running = np.cumsum(ranked) / np.arange(1, n + 1)
        ranked[: running.argmin() + 1] = running.min()
    discounted = np.empty(n)
    discounted[order] = np.maximum.accumulate(ranked)
    return discounted

"""Empirical Bayes for gene-wise variances: a scaled inverse χ² prior, estimated from all genes."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from diffstate.arrays import Floats, Numbers
from diffstate.stats.distributions import log_chi2_bias, trigamma
from diffstate.stats.lowess import adaptive_span, weighted_lowess
from diffstate.stats.search import bisect, maximise
from diffstate.stats.splines import natural_spline, spline_knots


@dataclass(frozen=True)
class Prior:
    """The variance that each gene is expected to have, and the degrees of freedom that this is worth."""

    variance: Floats
    df: Floats

    @classmethod
    def of(cls, n_genes: int, variance: Numbers, df: Numbers) -> "Prior":
        return cls(np.full(n_genes, variance, np.float64), np.full(n_genes, df, np.float64))

    def capped(self, most_df: float) -> "Prior":
        return Prior(self.variance, np.minimum(self.df, most_df))

    def posterior(self, variances: Floats, df: Numbers) -> Floats:
        """Each gene's variance, moderated."""
        total = df + self.df
        return self.variance + (variances - self.variance) * df / np.where(total > 0, total, 1)


def moment_prior(variances: Floats, df: Numbers, covariate: Floats | None = None) -> Prior:
    """Match the mean and variance of the log variances (Smyth 2004), along a spline in `covariate`."""
    n = len(variances)
    usable = np.broadcast_to(np.asarray(df) > 0, n)
    if usable.sum() < 3:
        return Prior.of(n, variances, 0.0)
    df = df if np.ndim(df) == 0 else np.asarray(df)[usable]
    floored = np.maximum(variances[usable], 1e-5 * (np.median(variances[usable]) or 1.0))
    logs = np.log(floored) + log_chi2_bias(df)
    basis = np.ones((n, 1))
    if covariate is not None and (distinct := len(np.unique(covariate[usable]))) > 1:
        spline_df = min(1 + (len(logs) >= 6) + (len(logs) >= 30), distinct - 1)
        basis = np.hstack([basis, natural_spline(covariate, spline_knots(covariate[usable], spline_df))])
    coefficients, _, rank, _ = np.linalg.lstsq(basis[usable], logs, rcond=None)
    trend = basis @ coefficients
    excess = ((logs - trend[usable]) ** 2).sum() / (len(logs) - rank) - trigamma(np.divide(df, 2)).mean()
    if excess <= 0:
        return Prior.of(n, floored.mean() if basis.shape[1] == 1 else np.exp(trend), np.inf)
    prior_df = 2 * np.exp(bisect(lambda v: float(excess - trigamma(np.exp(v))), -10, 25, 1e-10))
    return Prior.of(n, np.exp(trend - log_chi2_bias(prior_df)), prior_df)


def likelihood_prior(
    variances: Floats, df: Floats, covariate: Floats | None = None, weights: Floats | None = None
) -> Prior:
    """For df that differ by gene (Chen et al. 2025): a weighted trend, then prior df by maximum likelihood."""
    n = len(variances)
    weights = np.where(df < 0.01, 0.0, 1.0 if weights is None else weights)
    informative = (variances > 0) & (weights > 0)
    if informative.sum() < 3:
        return Prior.of(n, variances, 0.0)
    half = np.where(df < 0.01, 1.0, df) / 2
    floored = np.maximum(variances, 1e-12 * np.median(variances[informative]))
    logs = np.log(floored) + log_chi2_bias(2 * half)
    precision = weights / trigamma(half)
    if covariate is None:
        trend = np.full(n, np.average(logs, weights=precision))
    else:
        relative = np.clip(precision / (np.quantile(precision, 0.75) or precision.max()), 1e-8, 100)
        trend = weighted_lowess(covariate, logs, relative, adaptive_span(n, 500, 0.3))(covariate)
    squares = half * floored / np.exp(trend)

    def log_likelihood(share: float) -> float:
        prior_half = share / (1 - share)
        scale = prior_half * np.exp(-log_chi2_bias(2 * prior_half))
        total = half + prior_half
        terms = gammaln(total) - gammaln(prior_half) - total * np.log1p(squares / scale) - half * np.log(scale)
        return float(weights @ terms)

    share = maximise(log_likelihood, 0.5, 0.9998, 4e-5)
    prior_df = 2 * share / (1 - share)
    return Prior.of(n, np.exp(trend - log_chi2_bias(prior_df)), prior_df)

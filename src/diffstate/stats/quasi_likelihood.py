"""Quasi-dispersions: how much more or less each gene varies than the negative binomial model says."""

import numpy as np

from diffstate.arrays import Floats, Numbers
from diffstate.stats.blocks import by_gene_blocks
from diffstate.stats.deviance_moments import MomentTable
from diffstate.stats.dispersion import common_dispersion
from diffstate.stats.ebayes import Prior, likelihood_prior, moment_prior
from diffstate.stats.layout import Layout
from diffstate.stats.linear import Information
from diffstate.stats.lowess import adaptive_span, lowess
from diffstate.stats.nb_glm import GlmFit, average_log_cpm, fisher_weights, fit_nb, fitted_zero, unit_deviance
from diffstate.stats.nb_tests import NbModel
from diffstate.stats.robust_ebayes import robust_likelihood_prior, robust_moment_prior


def fit_quasi_likelihood(
    counts: Floats,
    layout: Layout,
    library_sizes: Floats,
    dispersion: Numbers | None = None,
    *,
    robust: bool = False,
    abundance: Floats | None = None,
) -> NbModel:
    """Bias-adjusted quasi-likelihood (Chen et al. 2025), as in edgeR 4.

    Parameters
    ----------
    dispersion
        A scalar, a vector over genes, a samples x 1 column, or a value for each observation. By default, the
        common dispersion of the most abundant genes.
    abundance
        The genes' `average_log_cpm`, if it is at hand.
    """
    abundance = average_log_cpm(counts, library_sizes) if abundance is None else abundance
    dispersion = top_dispersion(counts, layout, library_sizes, abundance) if dispersion is None else dispersion
    offset = np.log(library_sizes)[:, None]
    fit = fit_nb(counts, layout, offset, dispersion)
    # Technical variance may exceed Poisson's. Two rounds find by what factor, from the top of the trend.
    inflation = 1.0
    for _ in range(2):
        variances, df = adjusted_variances(counts, layout, fit, dispersion, inflation)
        previous, inflation = inflation, _typical_variance(variances, df, abundance)
        if inflation == previous:
            break
    working = np.divide(dispersion, inflation)
    if inflation > 1:
        fit = fit_nb(counts, layout, offset, working, fit)
    if inflation > 1 or previous > 1:
        variances, df = adjusted_variances(counts, layout, fit, dispersion, inflation)
    prior = (robust_likelihood_prior if robust else likelihood_prior)(variances, df, abundance)
    return moderated(NbModel(counts, layout, library_sizes, working, fit), variances, df, prior)


def top_dispersion(counts: Floats, layout: Layout, library_sizes: Floats, abundance: Floats) -> float:
    """The common dispersion of the most abundant genes, in which Poisson noise matters least."""
    share = adaptive_span(len(abundance) * np.sqrt(layout.df_residual), 20, 0.02)
    top = np.argsort(-abundance, kind="stable")[: int(np.ceil(share * len(abundance)))]
    return common_dispersion(counts[:, top], layout, library_sizes)


def adjusted_variances(
    counts: Floats, layout: Layout, fit: GlmFit, dispersion: Numbers, inflation: float = 1.0
) -> tuple[Floats, Floats]:
    """Each gene's quasi-dispersion and its df, from unit deviances that are rescaled to behave like χ²."""
    moments = MomentTable(dispersion)

    def adjust(y: Floats, log_mean: Floats, phi: Floats) -> tuple[Floats, ...]:
        scale, df = moments(log_mean - np.log(inflation), phi)
        mean = np.exp(log_mean)
        phi /= inflation
        free = 1 - Information(layout, fisher_weights(mean, phi)).leverage()
        residual = free >= 1e-4
        return (unit_deviance(y, mean, phi) * scale).sum(axis=0, where=residual), (free * df).sum(0, where=residual)

    deviance, df = by_gene_blocks(adjust, counts, fit.log_mean, dispersion)
    return deviance / np.where(df < 1e-4, np.inf, df), df


def _typical_variance(variances: Floats, df: Floats, abundance: Floats) -> float:
    usable = df > 1e-8
    if usable.sum() < 2:
        return 1.0
    trend = lowess(abundance[usable], np.sqrt(np.sqrt(variances[usable])), 0.5)(abundance[usable])
    return max(1.0, float(np.quantile(trend, 0.9))) ** 4


def plain_variances(model: NbModel, abundance: Floats, *, robust: bool = False) -> tuple[Floats, Floats, Prior]:
    """Mean residual deviances as in edgeR 3, their df less the exact zeros (Lun and Smyth 2017), and their prior."""

    def residual_df(y: Floats, log_mean: Floats) -> tuple[Floats]:
        counted = 1.0 - fitted_zero(y, np.exp(log_mean))
        return (counted.sum(axis=0) - Information(model.layout, counted).rank(),)

    (df,) = by_gene_blocks(residual_df, model.counts, model.fit.log_mean)
    variances = model.fit.deviance / np.where(df > 0, df, np.inf)
    return variances, df, (robust_moment_prior if robust else moment_prior)(variances, df, abundance)


def moderated(model: NbModel, variances: Floats, df: Floats, prior: Prior) -> NbModel:
    """The model with each gene's posterior quasi-dispersion."""
    total_df = np.clip(df + prior.df, 1e-2, model.layout.df_residual * len(df))
    scale = np.maximum(prior.posterior(variances, df), 1e-12)
    return NbModel(model.counts, model.layout, model.library_sizes, model.dispersion, model.fit, scale, total_df)

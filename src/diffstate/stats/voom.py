"""Precision weights for log-counts (Law et al. 2014), by sample (Liu et al. 2015) and group (You et al. 2023)."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from diffstate.arrays import Floats, Ints
from diffstate.kernels.sample_weights import update_log_variances
from diffstate.stats.blocks import by_gene_blocks
from diffstate.stats.layout import Layout
from diffstate.stats.linear import fit_linear, predict
from diffstate.stats.lowess import Curve, lowess

_SPAN = 0.5
_PRIOR_GENES = 10.0


@dataclass(frozen=True)
class Voom:
    """log2 CPM and weights, as samples x genes, and the trend of √(standard deviation) on log2 count."""

    values: Floats
    weights: Floats
    trend: Curve


def mean_variance_trend(log_count: Floats, variance: Floats) -> Curve:
    """√(standard deviation) on the genes' mean log2 count."""
    trend = lowess(log_count, np.sqrt(np.sqrt(variance)), _SPAN)
    # A line fitted at the edge of very few genes can reach zero, which would be infinite precision.
    return Curve(trend.x, np.maximum(trend.y, 1e-3))


def voom_weights(counts: Floats, library_sizes: Floats, layout: Layout, sample_weights: Floats | None = None) -> Voom:
    """Weigh each observation by the variance that genes with its fitted count have.

    `sample_weights` are used in the fit that the trend comes from; they are not part of the weights returned.
    """
    log_millions = np.log2((library_sizes[:, None] + 1) / 1e6)
    values = np.log2(counts + 0.5)
    values -= log_millions
    fit = fit_linear(values, layout, 1.0 if sample_weights is None else sample_weights[:, None])
    seen = counts.any(axis=0)
    log_count = values.mean(axis=0) + log_millions.mean()
    trend = mean_variance_trend(log_count[seen], fit.residual_squares[seen] / layout.df_residual)

    def weigh(_: Floats, coefficients: Floats) -> tuple[Floats]:
        sd = trend(predict(layout, coefficients[: layout.rank]) + log_millions) ** 2
        return (1 / sd**2,)

    return Voom(values, by_gene_blocks(weigh, values, fit.coefficients)[0], trend)


def variance_weights(voomed: Voom, layout: Layout, groups: Ints) -> Floats:
    """A weight for each sample, equal within `groups` (codes from 0), with a geometric mean of 1.

    The genes update the weights one after another, so the result depends slightly on their order.
    """
    log_variances = np.zeros(groups.max() + 1)
    if layout.df_residual >= 2 and len(log_variances) > 1:
        by_gene = np.ascontiguousarray(voomed.values.T), np.ascontiguousarray(voomed.weights.T)
        prior = _PRIOR_GENES * np.bincount(groups)
        update_log_variances(layout.block, layout.covariates, *by_gene, groups, prior, log_variances)
    return np.exp(-log_variances[groups])


def voom_with_quality_weights(
    counts: Floats, library_sizes: Floats, layout: Layout, groups: Ints
) -> tuple[Voom, Floats]:
    """Alternate twice between the trend and the weights of `groups`; return their product and the latter."""
    codes, sample_weights = Layout.one_way(groups).block, None
    for _ in range(2):
        voomed = voom_weights(counts, library_sizes, layout, sample_weights)
        sample_weights = variance_weights(voomed, layout, codes)
    assert sample_weights is not None
    return Voom(voomed.values, voomed.weights * sample_weights[:, None], voomed.trend), sample_weights


def voom_within(counts: Floats, library_sizes: Floats, layout: Layout) -> Voom:
    """voom on one group alone."""
    return voom_weights(counts, library_sizes, within_layout(layout))


def within_layout(layout: Layout) -> Layout:
    """Where the design leaves a group no residual, its samples get one common mean."""
    return layout if layout.df_residual else Layout.one_way(0 * layout.block)


def voom_by_group(
    counts: Floats, library_sizes: Floats, layout: Layout, groups: Ints, overall: Collection[int] = ()
) -> tuple[Floats, Floats]:
    """log2 CPM and weights, from a trend per group. The groups in `overall` use that of all samples."""
    values, weights = np.empty_like(counts), np.empty_like(counts)
    if len(overall):
        pooled = voom_weights(counts, library_sizes, layout)
        values, weights = pooled.values, pooled.weights
    for group in np.setdiff1d(groups, list(overall)):
        samples = np.flatnonzero(groups == group)
        own = voom_within(counts[samples], library_sizes[samples], layout.subset(samples))
        values[samples], weights[samples] = own.values, own.weights
    return values, weights

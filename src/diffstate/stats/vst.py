"""Variance-stabilising models of single cells' counts. Counts are cells x genes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from diffstate.arrays import Floats, Ints, Mask
from diffstate.errors import InputError
from diffstate.stats.bandwidth import robust_spread, sheather_jones
from diffstate.stats.blocks import by_gene_blocks
from diffstate.stats.deseq2 import DispersionTrend, gene_dispersions
from diffstate.stats.dispersion import Likelihood
from diffstate.stats.layout import Layout
from diffstate.stats.nb_glm import first_guess, newton
from diffstate.stats.search import spline_peak

FEWEST_GENES = 20

_MOST_GENES = 2000
_FEWEST_CELLS = 5
_OUTLIER_MADS = 10
_SMOOTHING = 3 * 0.3706506  # three bandwidths, each the width at which a normal kernel has its quartiles at ±1/4
_LOG_DISPERSIONS = np.arange(-8.0, 9, 1.25)


@dataclass(frozen=True)
class DepthModel:
    """Per gene: log mean = intercept + slope x (log depth - centre), and a dispersion."""

    centre: float
    intercept: Floats
    slope: Floats
    dispersion: Floats

    def residuals(self, counts: Floats, log_depth: Floats, genes: slice = slice(None)) -> Floats:
        """Pearson residuals, written over `counts`."""
        mean = np.multiply.outer(log_depth - self.centre, self.slope[genes])
        mean += self.intercept[genes]
        np.exp(mean, out=mean)
        counts -= mean
        mean *= 1 + mean * self.dispersion[genes]
        counts /= np.sqrt(mean, out=mean)
        return counts


def training_genes(log_means: Floats, n_expressing: Floats) -> Ints:
    """Up to 2,000 of the genes seen in five cells, spread as evenly as possible over the range of means."""
    genes = np.flatnonzero(n_expressing >= _FEWEST_CELLS)
    if len(genes) <= _MOST_GENES:
        return genes
    genes = genes[np.argsort(log_means[genes], kind="stable")]
    x = log_means[genes]
    grid = np.linspace(x[0], x[-1], 128)
    width = 1.06 * robust_spread(x) * len(x) ** -0.2 or 1.0
    rarity = 1 / np.interp(x, grid, np.exp(-(((grid[:, None] - x) / width) ** 2) / 2).sum(axis=1))
    # The shares that drawing without replacement gives, taken systematically.
    rate = 1.0
    for _ in range(100):
        rate *= _MOST_GENES / -np.expm1(-rate * rarity).sum()
    taken = np.floor(np.cumsum(-np.expm1(-rate * rarity)) + 0.5)
    return np.sort(genes[np.diff(taken, prepend=0) > 0])


def fit_depth_model(counts: Floats, log_depth: Floats, log_means: Floats, all_log_means: Floats) -> DepthModel:
    """Regularised negative binomial regression (Hafemeister and Satija 2019).

    Each training gene gets a Poisson regression on log depth and then a dispersion. These are smoothed over
    the log10 geometric means, and read off for all genes. A gene without counts gets residuals of zero.
    """
    centre, spread = log_depth.mean(), log_depth.std()
    layout = Layout(np.zeros(len(counts), np.int64), ((log_depth - centre) / spread)[:, None])
    offset = (log_depth - centre)[:, None]

    def fit(y: Floats) -> tuple[Floats, Floats]:
        coefficients = first_guess(y, layout, offset)
        log_mean, _ = newton(y, layout, offset, np.zeros_like(y), coefficients)
        likelihood, mean = Likelihood(y, layout), np.exp(log_mean)
        return coefficients, np.array([likelihood.plain(phi, mean) for phi in np.exp(_LOG_DISPERSIONS)])

    coefficients, curves = by_gene_blocks(fit, counts)
    dispersion = np.exp(spline_peak(_LOG_DISPERSIONS, curves)) * (curves.argmax(axis=0) > 0)
    slope = 1 + coefficients[1] / spread
    parameters = np.stack([np.log10(1 + 10**log_means * dispersion), coefficients[0] - slope * centre, slope])
    typical = ~_outliers(parameters, log_means)
    x = log_means[typical]
    grid = np.linspace(x.min(), x.max(), 1024)
    distance = np.abs(x[:, None] - grid) / (_SMOOTHING * sheather_jones(x))
    weights = np.exp(-(np.minimum(distance, 30) ** 2) / 2)
    smooth = parameters[:, typical] @ weights / weights.sum(axis=0)
    excess, intercept, slope = (np.interp(all_log_means, grid, curve) for curve in smooth)
    seen = np.isfinite(all_log_means)
    dispersion = (10**excess - 1) / 10 ** np.where(seen, all_log_means, 0)
    return DepthModel(centre, np.where(seen, intercept + slope * centre, -200), slope, dispersion)


def _outliers(parameters: Floats, x: Floats) -> Mask:
    """Genes with a parameter far from that of their neighbours, in both of two staggered binnings."""
    position = (x - x.min()) / (np.ptp(x) * sheather_jones(x) / 2)
    scores = np.zeros((2, *parameters.shape))
    for score, bins in zip(scores, (np.floor(position), np.floor(position + 0.5)), strict=True):
        for members in (bins == index for index in np.unique(bins)):
            distance = np.abs(parameters[:, members] - np.median(parameters[:, members], axis=1, keepdims=True))
            score[:, members] = distance / (1.4826 * np.median(distance, axis=1, keepdims=True) + 1e-16)
    # Where most genes are Poisson, the spread of their dispersions is zero and says nothing.
    scores[:, 0] *= scores[:, 0] < 1e9
    return (scores.min(axis=0) > _OUTLIER_MADS).any(axis=0)


def fit_stabiliser(counts: Floats, sizes: Floats, largest: float) -> Callable[[Floats], Floats]:
    """The function of normalised counts up to `largest` that has constant variance under DESeq2's trend.

    It is the integral of 1 / standard deviation, scaled to approach log2 for large counts.
    """
    genes = gene_dispersions(counts, Layout.one_way(np.zeros(len(counts))), sizes)
    if (genes.estimate > 1e-6).sum() < 3:
        raise InputError("The cells vary no more than Poisson counts, so no trend can be fitted. Use 'logcounts'.")
    trend = DispersionTrend(genes)
    if trend.line is not None:
        limit, extra = trend.line
        origin = np.log2((1 + extra) / (4 * limit))
        return lambda q: origin + np.arcsinh(np.sqrt(q * (limit / (1 + extra)))) * (2 / np.log(2))
    # On the scale of √count the integrand is finite at zero.
    roots = np.sinh(np.linspace(0, np.arcsinh(np.sqrt(largest)), 4000))
    middle = ((roots[1:] + roots[:-1]) / 2) ** 2
    dispersion = trend(np.clip(middle, genes.mean.min(), genes.mean.max()))
    integral = np.append(0, np.cumsum(2 * np.diff(roots) / np.sqrt(dispersion * middle + (1 / sizes).mean())))
    anchors = np.quantile(genes.mean, [0.95, 0.999])
    low, high = np.interp(np.sqrt(anchors), roots, integral)
    scaled = np.log2(anchors[0]) + (integral - low) * np.log2(anchors[1] / anchors[0]) / (high - low)
    return lambda q: np.interp(np.sqrt(q), roots, scaled)

"""Negative binomial dispersions by Cox-Reid adjusted profile likelihood (McCarthy, Chen and Smyth 2012)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from diffstate.arrays import Floats, Mask
from diffstate.errors import Untestable
from diffstate.stats.blocks import by_gene_blocks
from diffstate.stats.layout import Layout
from diffstate.stats.linear import Information, predict
from diffstate.stats.local_polynomial import local_polynomial
from diffstate.stats.nb_glm import average_log_cpm, first_guess, fisher_weights, fitted_zero, newton, unit_deviance
from diffstate.stats.search import maximise, spline_peak

_FEWEST_COUNTS = 5
_LOG2_GRID = np.log2(0.1) + np.arange(-10.0, 11)


class Likelihood:
    """The log-likelihood of a block of genes at one dispersion for all of them.

    It leaves out the sum of count x log mean and the factorials, which do not depend on the dispersion.
    """

    def __init__(self, counts: Floats, layout: Layout) -> None:
        self.counts, self.layout = counts, layout
        # Counts repeat, so the log-gamma function is needed for far fewer values than there are observations.
        self._index = counts.astype(np.int64)
        if self._index.max() < counts.size / 4 and (self._index == counts).all():
            self._distinct = np.arange(self._index.max() + 1.0)
        else:
            self._distinct, self._index = np.unique(counts, return_inverse=True)

    def plain(self, dispersion: float, mean: Floats) -> Floats:
        size = 1 / dispersion
        rising = gammaln(self._distinct + size) - gammaln(size) + self._distinct * np.log(dispersion)
        logs = np.log1p(mean * dispersion)
        return rising.take(self._index).sum(axis=0) - np.einsum("ig,ig->g", self.counts, logs) - size * logs.sum(axis=0)

    def adjusted(self, dispersion: float, mean: Floats) -> Floats:
        """With the Cox-Reid penalty for having fitted the means."""
        information = Information(self.layout, fisher_weights(mean, dispersion))
        return self.plain(dispersion, mean) - information.log_determinant() / 2


class _Profile:
    """The adjusted likelihood with the means refitted at each dispersion, starting from the last fit."""

    def __init__(self, counts: Floats, layout: Layout, offset: Floats) -> None:
        self._likelihood, self._offset = Likelihood(counts, layout), offset
        self._coefficients = first_guess(counts, layout, offset)

    def __call__(self, dispersion: float) -> Floats:
        counts, layout = self._likelihood.counts, self._likelihood.layout
        log_mean, _ = newton(counts, layout, self._offset, np.full_like(counts, dispersion), self._coefficients)
        mean = np.exp(log_mean)
        mean[fitted_zero(counts, mean)] = 0
        return self._likelihood.adjusted(dispersion, mean) + np.einsum("ig,ig->g", counts, log_mean)


def _informative(counts: Floats) -> Mask:
    enough = counts.sum(axis=0) >= _FEWEST_COUNTS
    if not enough.any():
        raise Untestable(f"No gene has the {_FEWEST_COUNTS} counts that are needed to estimate a dispersion.")
    return enough


def common_dispersion(counts: Floats, layout: Layout, library_sizes: Floats) -> float:
    """The one dispersion, up to 4, that suits all genes best. Its square root is the common BCV."""
    profile = _Profile(counts.compress(_informative(counts), axis=1), layout, np.log(library_sizes)[:, None])
    return maximise(lambda root: float(profile(root**4).sum()), 0.0, 4**0.25, 1e-4) ** 4


@dataclass(frozen=True)
class DispersionCurves:
    """Each gene's adjusted profile likelihood on a grid, and its average over genes of similar abundance."""

    abundance: Floats
    informative: Mask
    own: Floats
    shared: Floats

    def trended(self) -> Floats:
        """The dispersion expected at each gene's abundance."""
        trend = np.exp2(spline_peak(_LOG2_GRID, self.shared))
        dispersions = np.full(len(self.abundance), trend[self.abundance[self.informative].argmin()])
        dispersions[self.informative] = trend
        return dispersions

    def tagwise(self, prior_genes: Floats) -> Floats:
        """Each gene's own dispersion, with the trend counting as much as `prior_genes` such genes."""
        dispersions = self.trended()
        posterior = self.own + np.minimum(prior_genes, 1e6) * self.shared
        dispersions[self.informative] = np.exp2(spline_peak(_LOG2_GRID, posterior))
        return dispersions


def _overshoot_as_edger(counts: Floats, layout: Layout, sizes: Floats, likelihood: Floats) -> None:
    """Give `likelihood`, at the smallest dispersion of the grid, the values that edgeR 3 ends up with.

    There edgeR judges steps by a series for the deviance, which turns negative when the first step from a common
    mean overshoots far enough; it then stops. Through the spline, a few such genes move the trend of all.
    """
    dispersion = np.exp2(_LOG2_GRID[0])
    weight = fisher_weights(sizes, dispersion)
    mean = sizes * (weight / sizes * counts).sum(axis=0) / weight.sum()
    step = Information(layout, fisher_weights(mean, dispersion)).solve((counts - mean) / (1 + dispersion * mean))
    mean *= np.exp(np.clip(predict(layout, step), -100, 100))
    series = unit_deviance(counts, mean, 0.0) - (counts - mean) ** 2 * dispersion * (1 - dispersion * counts)
    if (stopped := series.sum(axis=0) < 0).any():
        y, mean = counts.compress(stopped, axis=1), mean.compress(stopped, axis=1)
        likelihood[stopped] = Likelihood(y, layout).adjusted(dispersion, mean) + (y * np.log(mean)).sum(axis=0)


def dispersion_curves(counts: Floats, layout: Layout, library_sizes: Floats) -> DispersionCurves:
    """The likelihoods behind edgeR's `estimateDisp`."""
    informative = _informative(counts)

    def curves(y: Floats) -> tuple[Floats]:
        profile = _Profile(y, layout, np.log(library_sizes)[:, None])
        own = np.array([profile(dispersion) for dispersion in np.exp2(_LOG2_GRID)])
        if layout.covariates.size:
            _overshoot_as_edger(y, layout, library_sizes[:, None], own[0])
        return (own,)

    (own,) = by_gene_blocks(curves, counts[:, informative])
    own -= own.max(axis=0)
    common = np.exp2(spline_peak(_LOG2_GRID, own.sum(axis=1, keepdims=True))[0])
    abundance = average_log_cpm(counts, library_sizes, common)
    span = min(1.0, 0.25 + 0.75 * np.sqrt(50 / informative.sum()))
    smooth = local_polynomial(abundance[informative], own, span, degree=0)
    return DispersionCurves(abundance, informative, own, smooth(abundance[informative]))

"""Likelihood-ratio and quasi-likelihood tests of a fitted negative binomial model."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from diffstate.arrays import Array, Floats, Numbers
from diffstate.stats.blocks import by_gene_blocks
from diffstate.stats.distributions import t_tail, t_to_z
from diffstate.stats.inference import GeneTests, joint_test
from diffstate.stats.layout import Hypothesis, Layout
from diffstate.stats.linear import Information
from diffstate.stats.nb_glm import GlmFit, fisher_weights, fit_nb, newton
from diffstate.stats.normalise import with_prior_count

_PRIOR_COUNT = 0.125
_NULL_WIDTH = 1.470402  # standard errors of the null interval that edgeR's threshold test averages over


@dataclass(frozen=True)
class NbModel:
    """A fit, and what is needed to test it.

    The variance of a count is `scale` (μ + `dispersion` μ²), with `scale` known to `df` degrees of freedom.
    The defaults give the likelihood-ratio test.
    """

    counts: Floats
    layout: Layout
    library_sizes: Floats
    dispersion: Numbers
    fit: GlmFit
    scale: Numbers = 1.0
    df: Numbers = np.inf

    def test(self, hypothesis: Hypothesis, lfc_threshold: float = 0.0) -> GeneTests:
        """Compare deviances with and without the hypothesis, or with a fold change at the threshold."""
        if hypothesis.joint:
            gain, converged = self._gain(hypothesis)
            return replace(joint_test(gain / hypothesis.df, hypothesis, self.df), converged=converged)
        log2fc, se = self._estimate(hypothesis)
        if lfc_threshold:
            stat, p_value, converged = self._threshold_test(hypothesis, lfc_threshold * np.log(2))
        else:
            gain, converged = self._gain(hypothesis)
            stat = np.sqrt(gain)
            p_value = 2 * t_tail(stat, self.df)
        return GeneTests(log2fc, se, np.copysign(stat, log2fc), np.full(len(se), self.df), p_value, converged)

    def _gain(self, hypothesis: Hypothesis, log_fold: float = 0.0) -> tuple[Floats, Array]:
        """The scaled deviance that is lost by fixing the hypothesis's combination at `log_fold`."""
        offset = np.log(self.library_sizes) + log_fold * hypothesis.direction
        null = fit_nb(self.counts, hypothesis.null, offset[:, None], self.dispersion)
        return np.maximum(null.deviance - self.fit.deviance, 0) / self.scale, null.converged & self.fit.converged

    @cached_property
    def _padded_fit(self) -> tuple[Floats, ...]:
        """Coefficients and weights with a small prior count, which keeps fold changes finite."""

        def refit(counts: Floats, dispersion: Floats, start: Floats) -> tuple[Floats, ...]:
            y, sizes = with_prior_count(counts, self.library_sizes, _PRIOR_COUNT)
            coefficients, k = start[: self.layout.rank], self.layout.n_blocks
            coefficients[:k] = np.maximum(coefficients[:k], np.log(_PRIOR_COUNT / sizes.mean()))
            log_mean, _ = newton(y, self.layout, np.log(sizes)[:, None], dispersion, coefficients)
            return coefficients, fisher_weights(np.exp(log_mean), dispersion)

        return by_gene_blocks(refit, self.counts, self.dispersion, self.fit.coefficients)

    def _estimate(self, hypothesis: Hypothesis) -> tuple[Floats, Floats]:
        coefficients, weights = self._padded_fit
        (variance,) = by_gene_blocks(lambda w: (Information(self.layout, w).variance(hypothesis.vector),), weights)
        return hypothesis.vector @ coefficients / np.log(2), np.sqrt(variance * self.scale) / np.log(2)

    def _threshold_test(self, hypothesis: Hypothesis, threshold: float) -> tuple[Floats, Floats, Array]:
        """The two-sided tail area, averaged over true effects just inside the threshold, as edgeR's `glmTreat`."""
        (above, first), (below, second) = (
            self._gain(hypothesis, threshold),
            self._gain(hypothesis, -threshold),
        )
        near, far = np.sqrt(np.minimum(above, below)), np.sqrt(np.maximum(above, below))
        outside = np.abs(hypothesis.vector @ self.fit.coefficients) > threshold
        z_near, z_far = t_to_z(np.where(outside, near, -near), self.df), t_to_z(far, self.df)
        width = np.minimum((z_far - z_near), _NULL_WIDTH)
        p_value = _mean_tail(z_near, width) + _mean_tail(z_far - width, width)
        return near * outside, np.minimum(p_value, 1), first & second


def _mean_tail(start: Floats, width: Floats) -> Floats:
    """The mean of P(Z > z) for z from `start` to `start + width`."""

    def integral(z: Floats) -> Floats:
        return np.exp(-z * z / 2) / np.sqrt(2 * np.pi) - z * ndtr(-z)

    wide = width > 1e-6
    return np.where(wide, (integral(start) - integral(start + width)) / np.where(wide, width, 1), ndtr(-start))

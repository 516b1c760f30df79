"""DESeq2's model (Love, Huber and Anders 2014): dispersions shrunk towards a trend, and Wald tests."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from diffstate.arrays import Array, Floats
from diffstate.stats.blocks import by_gene_blocks
from diffstate.stats.dispersion import Likelihood
from diffstate.stats.distributions import trigamma
from diffstate.stats.inference import GeneTests, joint_test, wald_test
from diffstate.stats.layout import Hypothesis, Layout
from diffstate.stats.linear import Information, predict
from diffstate.stats.local_polynomial import local_polynomial
from diffstate.stats.nb_glm import first_guess, fisher_weights, nb_derivatives, newton, unit_deviance
from diffstate.stats.search import spline_peak, spline_value

_SMALLEST_MEAN = 0.5
_SMALLEST_DISPERSION = 1e-8
_MEASURABLE_DISPERSION = 1e-6
_SMALLEST_PRIOR_VARIANCE = 0.25
_OUTLIER_SDS = 2


@dataclass(frozen=True)
class GeneDispersions:
    """Each gene's mean normalised count, its likelihood on a grid of log dispersions, and its own estimate."""

    mean: Floats
    grid: Floats
    curves: Floats
    estimate: Floats


def deseq2_tests(
    counts: Floats,
    layout: Layout,
    sizes: Floats,
    hypotheses: Sequence[Hypothesis],
    lfc_threshold: float = 0.0,
) -> list[GeneTests]:
    """Wald tests, and likelihood-ratio tests of joint hypotheses. `sizes` has a geometric mean near 1."""
    dispersion = shrunken_dispersions(gene_dispersions(counts, layout, sizes), layout.df_residual)
    offset = np.log(sizes)[:, None]

    def fit(model: Layout, vectors: list[Floats]) -> tuple[Array, ...]:
        def one_block(y: Floats, phi: Floats) -> tuple[Array, ...]:
            coefficients, mean, converged = _floored_fit(y, model, offset, phi)
            information = Information(model, fisher_weights(np.maximum(mean, _SMALLEST_MEAN), phi))
            variances = np.array([information.variance(vector) for vector in vectors]).reshape(-1, y.shape[1])
            return coefficients, variances, unit_deviance(y, mean, phi).sum(axis=0), converged

        return by_gene_blocks(one_block, counts, dispersion)

    coefficients, variances, deviance, converged = fit(layout, [h.vector for h in hypotheses])

    def test(hypothesis: Hypothesis, variance: Floats) -> GeneTests:
        if hypothesis.joint:
            *_, null_deviance, null_converged = fit(hypothesis.null, [])
            joint = joint_test((null_deviance - deviance) / hypothesis.df, hypothesis, np.inf)
            return replace(joint, converged=converged & null_converged)
        log2fc, se = hypothesis.vector @ coefficients / np.log(2), np.sqrt(variance) / np.log(2)
        wald = wald_test(log2fc, se, np.inf, lfc_threshold)
        return replace(wald, p_value=2 * special.ndtr(-np.abs(wald.stat)), converged=converged)

    return [test(*pair) for pair in zip(hypotheses, variances, strict=True)]


def gene_dispersions(counts: Floats, layout: Layout, sizes: Floats) -> GeneDispersions:
    """Maximise each gene's adjusted likelihood, at means that were fitted with a moment estimate."""
    largest, sizes = max(10, len(counts)), sizes[:, None]
    grid = np.arange(np.log(largest) + 0.7, np.log(_SMALLEST_DISPERSION) - 0.7, -0.7)[::-1]

    def profile(y: Floats) -> tuple[Floats, ...]:
        normalised = y / sizes
        linear = predict(layout, Information(layout, np.ones_like(y)).solve(normalised))
        floored, mean = np.maximum(linear, 1), normalised.mean(axis=0)
        within = (((normalised - floored) ** 2 - floored) / floored**2).sum(axis=0) / layout.df_residual
        overall = (normalised.var(axis=0, ddof=1) - mean * (1 / sizes).mean()) / mean**2
        rough = np.clip(np.minimum(within, overall), _SMALLEST_DISPERSION, largest)
        if layout.covariates.size:
            fitted = _floored_fit(y, layout, np.log(sizes), np.tile(rough, (len(y), 1)))[1]
        else:
            fitted = linear * sizes
        likelihood, fitted = Likelihood(y, layout), np.maximum(fitted, _SMALLEST_MEAN)
        return mean, rough, np.array([likelihood.adjusted(phi, fitted) for phi in np.exp(grid)])

    mean, rough, curves = by_gene_blocks(profile, counts)
    estimate = np.clip(np.exp(spline_peak(grid, curves)), _SMALLEST_DISPERSION, largest)
    # DESeq2 keeps the moment estimate if it is at the lower bound, or if the peak is barely higher.
    start, peak = (spline_value(grid, curves, np.log(at)) for at in (rough, estimate))
    improved = (rough > _SMALLEST_DISPERSION) & (peak >= start + 1e-6 * np.abs(start))
    return GeneDispersions(mean, grid, curves, np.where(improved, estimate, rough))


def shrunken_dispersions(genes: GeneDispersions, df: int) -> Floats:
    """Posterior modes under a log-normal prior around the trend. Genes far above it keep their own."""
    measurable = genes.estimate > _MEASURABLE_DISPERSION
    if not measurable.any():
        return genes.estimate
    log_trend = np.log(DispersionTrend(genes)(genes.mean))
    residuals = np.log(genes.estimate) - log_trend
    spread = 1.4826 * np.median(np.abs(residuals[measurable] - np.median(residuals[measurable])))
    excess = spread**2 - trigamma(df / 2) if df > 3 else _excess_variance(residuals[measurable], df)
    posterior = genes.curves - (genes.grid[:, None] - log_trend) ** 2 / (2 * max(excess, _SMALLEST_PRIOR_VARIANCE))
    shrunken = np.clip(np.exp(spline_peak(genes.grid, posterior)), _SMALLEST_DISPERSION, np.exp(genes.grid[-2]))
    return np.where(residuals > _OUTLIER_SDS * spread, genes.estimate, shrunken)


class DispersionTrend:
    """Dispersion as a function of the mean: a + b / mean (`line`) or, where that fails, a local regression."""

    def __init__(self, genes: GeneDispersions) -> None:
        measurable = genes.estimate > _MEASURABLE_DISPERSION
        self._mean, self._estimate = genes.mean[measurable], genes.estimate[measurable]
        self.line = _parametric_trend(self._mean, self._estimate)

    def __call__(self, mean: Floats) -> Floats:
        if self.line is not None:
            return self.line[0] + self.line[1] / mean
        local = local_polynomial(np.log(self._mean), np.log(self._estimate)[None], 0.7, 2, self._mean)
        return np.exp(np.clip(local(np.log(mean))[0], np.log(_SMALLEST_DISPERSION), 20))


def _parametric_trend(mean: Floats, dispersion: Floats) -> Floats | None:
    """(a, b) by gamma regression without the far outliers; None unless both settle above zero."""
    basis, line = np.stack([np.ones_like(mean), 1 / mean], axis=1), np.array([0.1, 1.0])
    for _ in range(11):
        ratio, previous = dispersion / (basis @ line), line
        near = (ratio > 1e-4) & (ratio < 15)
        x, y = basis[near], dispersion[near]
        for _ in range(25):
            weighted = x / (x @ line)[:, None] ** 2
            step = np.linalg.lstsq(weighted.T @ x, weighted.T @ y, rcond=None)[0] - line
            while (x @ (line + step) <= 0).any():
                step /= 2
            line = line + step
            if (np.abs(step) < 1e-6 * np.abs(line)).all():
                break
        if (line <= 0).any():
            return None
        if (np.log(line / previous) ** 2).sum() < 1e-6:
            return line
    return None


def _excess_variance(residuals: Floats, df: int) -> float:
    """With few df: the normal variance that, added to log χ², is closest to the residuals' histogram."""
    edges, variances = np.arange(-20, 21) / 2, np.linspace(0, 8, 401)
    observed = np.histogram(residuals, edges)[0] / len(residuals)
    nodes, weights = np.polynomial.hermite_e.hermegauss(24)
    shifted = edges[:, None, None] - np.sqrt(variances)[:, None] * nodes
    expected = np.diff(special.chdtr(df, df * np.exp(shifted)) @ weights, axis=0)
    # DESeq2 simulates 10,000 draws for each variance, and adds the least non-zero frequency to both sides.
    padding = min(1e-4, 1 / len(residuals))
    return variances[(observed @ np.log(expected / expected.sum(axis=0) + padding)).argmax()]


def _floored_fit(counts: Floats, layout: Layout, offset: Floats, dispersion: Floats) -> tuple[Array, ...]:
    """Coefficients, means and convergence, with the likelihood continued as a parabola below half a count."""

    def derivatives(y: Floats, log_mean: Floats, mean: Floats, phi: Floats) -> tuple[Floats, Floats]:
        floored = np.maximum(mean, _SMALLEST_MEAN)
        score, curvature = nb_derivatives(y, log_mean, floored, phi)
        depth, weight = np.maximum(np.log(_SMALLEST_MEAN) - log_mean, 0), fisher_weights(floored, phi)
        return score + weight * depth, np.where(depth > 0, np.maximum(weight, curvature), curvature)

    coefficients = first_guess(counts + 0.1, layout, offset)
    log_mean, converged = newton(counts, layout, offset, dispersion, coefficients, derivatives)
    return coefficients, np.exp(log_mean), converged

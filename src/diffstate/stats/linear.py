"""Weighted linear models for all genes at once."""

from dataclasses import dataclass

import numpy as np

from diffstate.arrays import Floats, Ints, Numbers
from diffstate.kernels import least_squares
from diffstate.stats.blocks import by_gene_blocks
from diffstate.stats.layout import Hypothesis, Layout


class Information:
    """X'WX of every gene, factorised. `weights` is a contiguous samples x genes array."""

    def __init__(self, layout: Layout, weights: Floats) -> None:
        q, n_genes = layout.covariates.shape[1], weights.shape[1]
        self.layout, self.weights = layout, weights
        self._inverse = np.empty((layout.rank, n_genes))
        self._means = np.empty((q, layout.n_blocks, n_genes))
        self._lower = np.empty((q, q, n_genes))
        design, factors = (layout.block, layout.covariates), (self._inverse, self._means, self._lower)
        least_squares.factorise(*design, weights, *factors)
        self._system = (*design, *factors)

    def solve(self, score: Floats) -> Floats:
        """(X'WX)⁻¹ X' score."""
        coefficients = np.empty_like(self._inverse)
        least_squares.solve(*self._system, score, coefficients)
        return coefficients

    def leverage(self) -> Floats:
        variance = np.empty_like(self.weights)
        least_squares.fitted_variance(*self._system, np.empty(self._lower.shape[1:]), variance)
        variance *= self.weights
        return variance

    def variance(self, contrast: Floats) -> Floats:
        """c'(X'WX)⁻¹c, for a contrast of the layout's coefficients."""
        k = self.layout.n_blocks
        variance = contrast[:k] ** 2 @ self._inverse[:k]
        centred = contrast[k:, None] - contrast[:k] @ self._means
        least_squares.add_slope_variance(self._inverse, self._lower, centred, variance)
        return variance

    def rank(self) -> Ints:
        return (self._inverse > 0).sum(axis=0)

    def log_determinant(self) -> Floats:
        """Over the directions that the weights determine."""
        return -np.log(np.where(self._inverse > 0, self._inverse, 1.0)).sum(axis=0)


def predict(layout: Layout, coefficients: Floats) -> Floats:
    """X coefficients, as samples x genes."""
    fitted = np.empty((len(layout.block), coefficients.shape[1]))
    least_squares.predict(layout.block, layout.covariates, np.ascontiguousarray(coefficients), fitted)
    return fitted


@dataclass(frozen=True)
class LinearFit:
    """Coefficients (in the layout's order), residual sums of squares, and unscaled contrast variances."""

    coefficients: Floats
    residual_squares: Floats
    unscaled_variances: Floats


def fit_linear(
    values: Floats, layout: Layout, weights: Numbers = 1.0, hypotheses: tuple[Hypothesis, ...] = ()
) -> LinearFit:
    """Weighted least squares of each column of `values` (samples x genes).

    `weights` is a scalar, samples x 1, or samples x genes. The variance of each hypothesis's first
    combination is computed from the gene's own weights, so it is exact under any coding of the design.
    """

    def fit(y: Floats, w: Floats) -> tuple[Floats, ...]:
        information = Information(layout, w)
        coefficients = information.solve(w * y)
        y -= predict(layout, coefficients)
        variances = np.array([information.variance(h.vector) for h in hypotheses]).reshape(-1, y.shape[1])
        return coefficients, np.einsum("ig,ig,ig->g", w, y, y), variances

    return LinearFit(*by_gene_blocks(fit, values, weights))

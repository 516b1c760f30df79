"""The share of each gene's variance that is due to each term (Hoffman and Schadt 2016)."""

from collections.abc import Sequence

import numpy as np

from diffstate.arrays import Floats
from diffstate.stats.layout import Layout
from diffstate.stats.linear import fit_linear, predict
from diffstate.stats.mixed import MixedDesign, MixedModel, Moments
from diffstate.stats.random_effects import RandomEffect


def variance_shares(
    values: Floats, weights: Floats, fixed: Sequence[Floats], effects: Sequence[RandomEffect]
) -> Floats:
    """(term, gene): the `fixed` terms, each samples x columns, then the random intercepts, then the residual.

    A fixed term counts with the variance of its fitted values, and the residual with that of the average sample.
    A gene whose fit does not converge gets NaN.
    """
    matrix = np.hstack([np.ones((len(values), 1)), *fixed])
    layout = Layout.of(matrix)

    def fit(model: MixedModel) -> tuple[Floats, ...]:
        best = model.fit()
        residual = np.where(best.converged, best.variance, np.nan)
        return best.at_best.solve(np.eye(layout.rank))[0].T, best.theta**2 * residual, residual

    if effects:
        parts = MixedDesign(layout, effects).map(fit, Moments.of(values, weights))
        coefficients, random, residual = (np.concatenate(own, axis=-1) for own in zip(*parts, strict=True))
    else:
        plain = fit_linear(values, layout, weights)
        coefficients, random, residual = plain.coefficients, values[:0], plain.residual_squares / layout.df_residual
    slopes = np.linalg.pinv(matrix) @ predict(layout, coefficients)
    edges = np.cumsum([1, *(term.shape[1] for term in fixed)])
    explained = [
        (term @ slopes[start : start + term.shape[1]]).var(axis=0, ddof=1)
        for term, start in zip(fixed, edges, strict=False)
    ]
    variances = np.vstack([*explained, random, residual * (1 / weights).mean(axis=0)])
    return variances / variances.sum(axis=0)

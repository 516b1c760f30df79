"""The hurdle model of MAST (Finak et al. 2015): whether a cell expresses a gene and, if so, how much.

A row is a cell, or all cells of a sample where the design cannot tell them apart.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from diffstate.arrays import Floats, Ints
from diffstate.stats.layout import Layout
from diffstate.stats.linear import Information, predict
from diffstate.stats.minimise import minimise

_SLOPE_SCALE, _INTERCEPT_SCALE = 2.5, 10.0
_MOST_STEPS, _TOLERANCE = 60, 1e-6


@dataclass(frozen=True)
class LogisticFit:
    """`coefficients` (gene, column) of `design`, their `covariance`, and the deviance without the prior."""

    design: Floats
    coefficients: Floats
    covariance: Floats
    deviance: Floats


def fit_logistic(successes: Floats, trials: Floats, layout: Layout) -> LogisticFit:
    """Logistic regression under weak Cauchy priors (Gelman et al. 2008), which keep it finite.

    The slopes share one prior, so that the fit does not depend on how the design is coded.
    """
    matrix = layout.matrix()
    centred = matrix - trials @ matrix / trials.sum()
    spreads, axes = np.linalg.eigh(centred.T * trials @ centred / trials.sum())
    slopes = centred @ (axes[:, 1:] / np.sqrt(4 * spreads[1:]))
    if slopes.shape[1] == 1 and len(np.unique(slopes.round(9))) == 2:
        slopes /= np.ptp(slopes)
    design, n_genes = np.column_stack([np.ones(len(trials)), slopes]), successes.shape[1]
    size, products = design.shape[1], (design[:, :, None] * design[:, None]).reshape(len(design), -1)
    coefficients, prior = np.zeros((n_genes, size)), np.full((n_genes, size), _SLOPE_SCALE**2)
    coefficients[:, 0], prior[:, 0] = special.logit((successes.sum(0) + 0.5) / (trials.sum() + 1)), _INTERCEPT_SCALE**2
    covariance, active = np.empty((n_genes, size, size)), np.arange(n_genes)
    for _ in range(_MOST_STEPS):
        own = coefficients[active]
        chance = special.expit(own @ design.T)
        information = (trials * chance * (1 - chance) @ products).reshape(-1, size, size)
        covariance[active] = inverse = np.linalg.inv(information + np.eye(size) / prior[active, None])
        step = np.einsum("gab,gb->ga", inverse, (successes.T[active] - trials * chance) @ design - own / prior[active])
        distance = np.abs(step).max(axis=1)
        coefficients[active] = own = own + step / np.maximum(distance / 2, 1)[:, None]
        squares = own**2 + np.diagonal(inverse, axis1=1, axis2=2)
        prior[active, 0] = (squares[:, 0] + _INTERCEPT_SCALE**2) / 2
        prior[active, 1:] = (squares[:, 1:].sum(axis=1, keepdims=True) + _SLOPE_SCALE**2) / size
        if not len(active := active[distance > _TOLERANCE]):
            break
    odds = design @ coefficients.T
    deviance = 2 * (trials @ np.logaddexp(0, odds) - np.einsum("ig,ig->g", successes, odds))
    return LogisticFit(design, coefficients, covariance, deviance)


def expressed_squares(n_expressing: Floats, sums: Floats, squares: Floats, layout: Layout) -> tuple[Floats, Ints]:
    """The residual sum of squares of the expressing cells' values, and its df. `squares` is each gene's total."""
    information = Information(layout, n_expressing)
    explained = np.einsum("ig,ig->g", predict(layout, information.solve(sums)), sums)
    return np.maximum(squares - explained, 0), n_expressing.sum(axis=0) - information.rank()


def variance_prior(squares: Floats, df: Floats) -> float:
    """The prior sum of squares, from the inverse gamma prior of greatest marginal likelihood."""
    usable = (df > 0) & (squares > 0)
    half_squares, half_df = squares[usable, None] / 2, df[usable, None] / 2
    if usable.sum() < 2:
        return 1e-12

    def deviance(point: Floats, _: Ints) -> Floats:
        shape, rate = np.exp(np.clip(np.cumsum(point, axis=0), -7, 12))
        terms = (
            special.betaln(half_df, shape) + half_df * np.log(rate) + (half_df + shape) * np.log1p(half_squares / rate)
        )
        return 2 * terms.sum(axis=0)

    best = minimise(deviance, np.log(np.array([2.0, np.median(half_squares / half_df)]))[:, None, None])
    return float(2 * np.exp(np.clip(best.point.sum(), -7, 12)))

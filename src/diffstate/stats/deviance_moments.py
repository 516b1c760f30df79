"""The exact mean and variance of the negative binomial unit deviance.

A unit deviance d is close to χ² on 1 df only for large means and small dispersions. With scale = 2 E[d] / V[d]
and df = 2 E[d]² / V[d], the product scale·d has the first two moments of χ² on df (Chen et al. 2025).
"""

from functools import cache

import numpy as np
from scipy.special import gammaln

from diffstate.arrays import Floats, Numbers
from diffstate.kernels.negative_binomial import interpolate_moments
from diffstate.stats.nb_glm import unit_deviance

_MEAN_STEP, _DISPERSION_STEP = 0.1, 0.025
_LOG_MEANS = np.arange(-200, 161) * _MEAN_STEP
_SUMMED = 96  # counts below this are summed one by one; above, the sum is smooth enough to integrate
_LARGEST_DISPERSION = 100.0


def exact_moments(mean: Floats, dispersion: float) -> tuple[Floats, Floats]:
    """Scale and df at each mean, by summing over the distribution."""
    size, mean = 1 / max(dispersion, 1e-7), mean[:, None]
    spread = 9 * np.sqrt(mean + mean**2 / size)
    low, high = np.log(np.maximum([mean - spread, mean + spread + 25 * mean / size], _SUMMED - 0.5))
    nodes, weights = _quadrature()
    tail = np.exp(low + (high - low) * (nodes + 1) / 2)
    # The last two weights are the Euler-Maclaurin correction at the seam.
    head_weights = np.concatenate([np.ones(_SUMMED - 1), [23 / 24, 1 / 24]])
    sums = np.zeros((3, len(mean)))
    for y, mass in ((np.arange(_SUMMED + 1.0), head_weights), (tail, tail * weights * (high - low) / 2)):
        saturated = gammaln(y + size) - gammaln(size) - gammaln(y + 1)
        saturated += y * np.log((y + 1e-300) / (y + size)) - size * np.log1p(y / size)
        deviance = unit_deviance(y, mean, 1 / size)
        probability = mass * np.exp(np.maximum(saturated - deviance / 2, -600))
        sums += [probability.sum(1), (probability * deviance).sum(1), (probability * deviance**2).sum(1)]
    first, second = sums[1:] / sums[0]
    scale = 2 * first / (second - first**2)
    return scale, scale * first


@cache
def _quadrature() -> tuple[Floats, Floats]:
    return np.polynomial.legendre.leggauss(48)


@cache
def _table_row(index: int) -> Floats:
    return np.stack(exact_moments(np.exp(_LOG_MEANS), np.expm1(index * _DISPERSION_STEP)), axis=-1)


class MomentTable:
    """Interpolates `exact_moments` over the range of the given dispersions."""

    def __init__(self, dispersions: Numbers) -> None:
        rows = self._position(np.asarray(dispersions))
        self._first = int(rows.min())
        self._table = np.stack([_table_row(index) for index in range(self._first, int(rows.max()) + 2)])

    @staticmethod
    def _position(dispersion: Floats) -> Floats:
        return np.log1p(np.minimum(dispersion, _LARGEST_DISPERSION)) / _DISPERSION_STEP

    def __call__(self, log_mean: Floats, dispersion: Floats) -> tuple[Floats, Floats]:
        """Scale and df for each observation."""
        # fmax and fmin drop NaN, so that no input can index outside the table.
        row = np.fmin(np.fmax(self._position(dispersion) - self._first, 0), len(self._table) - 1.000001)
        column = np.fmin(np.fmax((log_mean - _LOG_MEANS[0]) / _MEAN_STEP, 0), len(_LOG_MEANS) - 1.000001)
        scale, df = np.empty_like(log_mean), np.empty_like(log_mean)
        interpolate_moments(self._table, row, column, scale, df)
        return scale, df

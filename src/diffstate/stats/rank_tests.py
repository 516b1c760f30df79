"""Tests of whole distributions, on the columns of a sparse cells x genes matrix. They take cells as independent."""

from functools import cache

import numpy as np
from scipy import sparse, special

from diffstate.arrays import Array, Floats, Ints
from diffstate.kernels import ranks

_LIMIT_VARIANCE = 2 * (np.pi**2 - 9) / 3


def anderson_darling(values: sparse.csc_array, group: Ints) -> tuple[Floats, Floats]:
    """The standardised k-sample statistic and its asymptotic p-value. `group` counts from 0, with -1 for no group."""
    sizes, statistic = np.bincount(group[group >= 0]).astype(np.float64), np.empty(values.shape[1])
    ranks.anderson_darling(values.data, values.indices, values.indptr, group, sizes, statistic)
    standardised = (statistic - (len(sizes) - 1)) / np.sqrt(_variance(sizes))
    return standardised, anderson_darling_tail(standardised, len(sizes) - 1)


def _variance(sizes: Floats) -> float:
    """Scholz and Stephens (1987), equation 4."""
    k, n, inverse_sizes = len(sizes), sizes.sum(), (1 / sizes).sum()
    harmonic = np.cumsum(1 / np.arange(1, n))
    h = harmonic[-1]
    g = (h - harmonic[:-1]) @ (1 / (n - np.arange(1, n - 1)))
    coefficients = [
        (4 * g - 6) * (k - 1) + (10 - 6 * g) * inverse_sizes,
        (2 * g - 4) * k**2 + 8 * h * k + (2 * g - 14 * h - 4) * inverse_sizes - 8 * h + 4 * g - 6,
        (6 * h + 2 * g - 2) * k**2 + (4 * h - 4 * g + 6) * k + (2 * h - 6) * inverse_sizes + 4 * h,
        (2 * h + 6) * k**2 - 4 * h * k,
    ]
    return float(np.polyval(coefficients, n) / ((n - 1) * (n - 2) * (n - 3)))


def anderson_darling_tail(standardised: Floats, df: int) -> Floats:
    """The upper tail of the limit, Σ χ²(df) / (j (j + 1)) in standard units, down to the smallest float."""
    return np.exp(np.interp(standardised, *_log_tails(df)))


@cache
def _log_tails(df: int) -> tuple[Floats, Floats]:
    """Invert the moment generating function along a ray from its saddle point, where nothing cancels."""
    grid = np.sinh(np.linspace(np.arcsinh(max(-5, -0.95 * np.sqrt(df / _LIMIT_VARIANCE))), 7.7, 300))
    x = (df + grid * np.sqrt(df * _LIMIT_VARIANCE))[:, None]

    def log_integrand(s: Array) -> Array:
        # The product of 1 - 2s / (j (j + 1)) is -cos(z) / (2 pi s).
        z = np.pi / 2 * np.sqrt(1 + 8 * s)
        return -df / 2 * (1j * (np.pi - z) + np.log((1 + np.exp(2j * z)) / (4 * np.pi * s))) - s * x - np.log(s)

    candidates = special.expit(np.linspace(-7, 9, 200))
    heights = log_integrand(candidates + 0j).real
    saddle, height = candidates[heights.argmin(axis=1), None], heights.min(axis=1, keepdims=True)
    step = 0.06
    ray = np.minimum(saddle, 1 - saddle) * np.exp(np.arange(-14, 9, step) + 1.25j)
    exponents = log_integrand(saddle + ray) - height
    integral = (np.exp(np.maximum(exponents.real, -300) + 1j * exponents.imag) * ray).imag.sum(axis=1) * step / np.pi
    return grid, np.minimum.accumulate(np.clip(height[:, 0] + np.log(integral), -740, 0))


def kolmogorov_smirnov(values: sparse.csc_array, group: Ints) -> tuple[Floats, Floats]:
    """Of the non-zero values in groups 0 and 1: the largest gap and its asymptotic p-value; NaN if one has none."""
    sizes, gap = np.zeros((2, values.shape[1])), np.empty(values.shape[1])
    ranks.kolmogorov_smirnov(values.data, values.indices, values.indptr, group, sizes, gap)
    gap[sizes.min(axis=0) == 0] = np.nan
    return gap, special.kolmogorov(gap * np.sqrt(sizes.prod(axis=0) / np.maximum(sizes.sum(axis=0), 1)))

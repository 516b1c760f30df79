"""Tails and quantiles on scipy.special alone (scipy.stats is slow to import). Any df may be infinite."""

import numpy as np
from numpy.polynomial import Chebyshev
from scipy import special

from diffstate.arrays import Floats, Numbers

_AS_GOOD_AS_INFINITE = 1e12


def _finite(df: Numbers) -> Floats:
    return np.minimum(df, _AS_GOOD_AS_INFINITE)


def t_tail(t: Floats, df: Numbers) -> Floats:
    """P(T > t)."""
    return special.ndtr(-t) if np.isinf(df).all() else special.stdtr(_finite(df), -t)


def f_tail(f: Floats, df1: Numbers, df2: Numbers) -> Floats:
    """P(F > f)."""
    return special.chdtrc(df1, f * df1) if np.isinf(df2).all() else special.fdtrc(df1, _finite(df2), f)


def t_to_z(t: Floats, df: Numbers) -> Floats:
    """The normal deviate with the same tail area."""
    return -np.sign(t) * special.ndtri(np.maximum(t_tail(np.abs(t), df), 1e-300))


def t_quantile(probability: float, df: Floats) -> Floats:
    """One quantile at many df. It is smooth in 1 / df, so a dozen exact values give the rest to 1e-9."""
    inverse = 1 / _finite(df)
    low, high = inverse.min(), min(inverse.max(), 0.5)
    if high - low < 1e-12:
        quantiles = np.full(len(df), special.stdtrit(1 / low, probability))
    else:
        quantiles = Chebyshev.interpolate(lambda v: special.stdtrit(1 / v, probability), 12, (low, high))(inverse)
    quantiles[inverse > 0.5] = special.stdtrit(df[inverse > 0.5], probability)
    return quantiles


def trigamma(x: Numbers) -> Floats:
    """By recurrence and Stirling's series, to 1e-10; SciPy's takes 30 times as long."""
    x = np.asarray(x, np.float64)
    u = 1 / (x + 6)
    v = u * u
    series = u + v / 2 + u * v * (1 / 6 - v * (1 / 30 - v * (1 / 42 - v * (1 / 30 - v * 5 / 66))))
    return series + sum(1 / (x + k) ** 2 for k in range(6))


def log_chi2_bias(df: Numbers) -> Floats:
    """Minus the mean of log(χ² / df)."""
    half = _finite(df) / 2
    return np.log(half) - special.digamma(half)

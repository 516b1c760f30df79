"""Kernel bandwidths for a density estimate."""

import numpy as np

from diffstate.arrays import Floats
from diffstate.stats.search import bisect

_BINS = 1000


def robust_spread(x: Floats) -> float:
    """The standard deviation, or its estimate from the quartiles if that is smaller and not zero."""
    return float(min(x.std(ddof=1), np.ptp(np.quantile(x, [0.25, 0.75])) / 1.349 or np.inf))


def sheather_jones(x: Floats) -> float:
    """The solve-the-equation bandwidth of Sheather and Jones (1991), for a normal kernel."""
    n, spread = len(x), robust_spread(x)
    mass, edges = np.histogram(x, _BINS)
    pairs = np.correlate(mass, mass, "full")
    gaps = np.arange(1 - _BINS, _BINS) * (edges[1] - edges[0])

    def roughness(order: int, width: float) -> float:
        """The integral of the squared density's derivative of half this order."""
        u = gaps / width
        kernel = np.polynomial.hermite_e.hermeval(u, np.eye(order + 1)[order]) * np.exp(-u * u / 2)
        return abs(pairs @ kernel) / (np.sqrt(2 * np.pi) * n * (n - 1) * width ** (order + 1))

    ratio = roughness(4, 1.24 * spread * n ** (-1 / 7)) / roughness(6, 1.23 * spread * n ** (-1 / 9))

    def excess(width: float) -> float:
        pilot = 1.357 * (ratio * width**5) ** (1 / 7)
        return width - (2 * np.sqrt(np.pi) * n * roughness(4, pilot)) ** -0.2

    largest = 1.144 * spread * n**-0.2
    return bisect(excess, largest / 30, largest * 2, largest * 1e-3)

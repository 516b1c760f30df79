"""Local polynomial regression on an adaptive set of vertices (Loader 1999), as R's locfit evaluates it."""

from collections.abc import Callable

import numpy as np

from diffstate.arrays import Floats
from diffstate.stats.lowess import neighbour_distance

_LONGEST_INTERVAL = 0.8  # in bandwidths


def local_polynomial(
    x: Floats, curves: Floats, span: float, degree: int, weights: Floats | None = None
) -> Callable[[Floats], Floats]:
    """Smooth each row of `curves` against `x`, and return the function that evaluates all of them.

    Between vertices the fit is linear for degree 0, and otherwise the cubic with the local fits' slopes.
    """
    prior = np.ones(len(x)) if weights is None else weights
    if np.ptp(x) == 0 or span * len(x) < degree + 2:
        level = curves @ prior / prior.sum()
        return lambda at: np.repeat(level[:, None], len(at), axis=1)
    vertices, bandwidths = _vertices(np.sort(x), int(span * len(x) + 1e-12))
    fits = []
    for vertex, bandwidth in zip(vertices, bandwidths, strict=True):
        distance = (x - vertex) / bandwidth
        basis = np.vander(distance, degree + 1, increasing=True)
        closeness = np.maximum(1 - np.abs(distance * distance * distance), 0)
        weighted = basis * (prior * closeness * closeness * closeness)[:, None]
        fits.append(curves @ weighted @ np.linalg.pinv(weighted.T @ basis))
    coefficients = np.stack(fits, axis=-1)

    def evaluate(at: Floats) -> Floats:
        left = np.clip(np.searchsorted(vertices, at) - 1, 0, len(vertices) - 2)
        width = np.diff(vertices)[left]
        t = (at - vertices[left]) / width
        y0, y1 = coefficients[:, 0, left], coefficients[:, 0, left + 1]
        if degree == 0:
            return y0 + t * (y1 - y0)
        slopes = coefficients[:, 1] / bandwidths
        d0, d1, u = slopes[:, left] * width, slopes[:, left + 1] * width, np.clip(t, 0, 1)
        cubic = y0 + u * u * (3 - 2 * u) * (y1 - y0) + u * (1 - u) * ((1 - u) * d0 - u * d1)
        return cubic + (t - u) * np.where(t < 0, d0, d1)

    return evaluate


def _vertices(x: Floats, neighbours: int) -> tuple[Floats, Floats]:
    """Halve the range of sorted `x` until every interval is short beside the bandwidths at its ends."""
    vertices = x[[0, -1]]
    while True:
        # The floor stops the halving where most points are tied.
        bandwidths = np.maximum(neighbour_distance(x, vertices, neighbours), 1e-3 * (x[-1] - x[0]))
        long = np.diff(vertices) > _LONGEST_INTERVAL * np.minimum(bandwidths[:-1], bandwidths[1:])
        if not long.any():
            return vertices, bandwidths
        vertices = np.sort(np.concatenate([vertices, (vertices[:-1] + vertices[1:])[long] / 2]))

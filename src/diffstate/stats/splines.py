"""Natural cubic splines."""

import numpy as np

from diffstate.arrays import Floats


def spline_knots(x: Floats, df: int) -> Floats:
    """The ends of `x` and `df - 1` of its quantiles, where R's `ns(x, df)` puts its knots."""
    return np.unique(np.quantile(x, np.linspace(0, 1, df + 1)))


def natural_spline(x: Floats, knots: Floats) -> Floats:
    """Columns that, with a constant, span the cubic splines that are straight beyond the outer knots."""
    u, inner = ((values - knots[0]) / (knots[-1] - knots[0]) for values in (x, knots[:-1]))
    u = u[:, None]
    cubes = (np.maximum(u - inner, 0) ** 3 - np.maximum(u - 1, 0) ** 3) / (1 - inner)
    return np.hstack([u, cubes[:, :-1] - cubes[:, -1:]])

"""False discovery rates."""

import numpy as np

from diffstate.arrays import Floats


def benjamini_hochberg(p_values: Floats) -> Floats:
    """Adjusted p-values. NaN stays NaN and does not count as a test."""
    tested = np.flatnonzero(~np.isnan(p_values))
    order = tested[np.argsort(p_values[tested])][::-1]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum.accumulate(p_values[order] * len(order) / np.arange(len(order), 0, -1))
    return adjusted

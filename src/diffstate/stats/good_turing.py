"""Proportions that allow for the genes that a library missed (Gale and Sampson 1995)."""

import numpy as np

from diffstate.arrays import Floats


def good_turing_proportions(counts: Floats) -> Floats:
    """The simple Good-Turing estimate for each gene of one library of whole counts."""
    seen = counts > 0
    values, index, frequency = np.unique(counts[seen], return_inverse=True, return_counts=True)
    if len(values) < 2:
        return counts / max(counts.sum(), 1)
    before = np.append(0, values[:-1])
    gaps = np.append(values[1:], 2 * values[-1] - before[-1]) - before
    slope = np.polyfit(np.log(values), np.log(2 * frequency / gaps), 1)[0]
    smoothed = (values + 1) * (1 + 1 / values) ** slope
    following = np.append(frequency[1:] * (np.diff(values) == 1), 0)
    turing = (values + 1) * following / frequency
    error = (values + 1) / frequency * np.sqrt(following * (1 + following / frequency))
    # Turing's own estimate serves until it is first indistinguishable from the smooth one.
    distinct = np.logical_and.accumulate((following > 0) & (np.abs(turing - smoothed) > 1.96 * error))
    adjusted = np.where(distinct, turing, smoothed)
    unseen = (counts == 1).sum() / counts.sum()
    proportions = np.full(len(counts), unseen / max((~seen).sum(), 1))
    proportions[seen] = ((1 - unseen) * adjusted / (adjusted @ frequency))[index]
    return proportions

"""Pseudobulks as points in a plane."""

from collections.abc import Sequence

import numpy as np

from diffstate.arrays import Floats
from diffstate.downstream.fits import CellTypeFit

TOP_GENES = 500


def scale_samples(fits: Sequence[CellTypeFit]) -> tuple[Floats, Floats]:
    """Classical scaling on the most variable genes: two coordinates a sample, and their shares of the variance.

    A distance is the root mean square of the log2 fold changes between two samples.
    """
    genes = np.unique(np.concatenate([fit.genes for fit in fits]))
    sums, squares, n = np.zeros(len(genes)), np.zeros(len(genes)), sum(len(fit.samples) for fit in fits)
    for values in (fit.log_cpm(genes) for fit in fits):
        sums, squares = sums + values.sum(axis=0), squares + (values**2).sum(axis=0)
    top = genes[np.argsort(sums**2 / n - squares, kind="stable")[:TOP_GENES]]
    values = np.vstack([fit.log_cpm(top) for fit in fits])
    left, lengths, _ = np.linalg.svd(values - values.mean(axis=0), full_matrices=False)
    points = left[:, :2] * lengths[:2] / np.sqrt(len(top))
    return points * np.where(points[0] > 0, -1, 1), lengths[:2] ** 2 / max((lengths**2).sum(), 1e-300)

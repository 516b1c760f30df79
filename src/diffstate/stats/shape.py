"""How unevenly a sample's counts of a gene are spread over its cells, beyond what their depths explain."""

import numpy as np

from diffstate.arrays import Floats, Mask

_MOST_DISPERSION = 20.0


def shows_shape(counts: Floats, effective_cells: Floats) -> Mask:
    """The genes for which chance alone puts two counts into one cell of a typical sample.

    With fewer counts the statistic is mostly zero, and one such pair would look like a change.
    """
    return np.median(counts * (counts - 1) / (2 * effective_cells[:, None]), axis=0) >= 1


def clumping(counts: Floats, squares: Floats, totals: Floats, effective_cells: Floats) -> tuple[Floats, Floats]:
    """1 + the dispersion between cells, relative to the gene's overall value, and its precision: samples x genes.

    It is the chance that two of the gene's counts come from one cell, over that chance for any two counts. Losing
    counts at random changes neither, so the statistic does not depend on depth, and it assumes no distribution.

    Parameters
    ----------
    counts, squares
        Sums over each sample's cells of their counts, and of their squares.
    totals, effective_cells
        Each sample's counts of all genes, and its effective number of cells.
    """
    same_cell = np.maximum(totals / effective_cells - 1, 1e-3) / np.maximum(totals - 1, 1)
    cells, pairs = 1 / same_cell[:, None], np.maximum(counts * (counts - 1), 0)
    ratio = cells * np.maximum(squares - counts, 0) / np.maximum(pairs, 1)
    dispersion, noise = np.ones(counts.shape[1]), np.sqrt(np.maximum(pairs, 1e-9)) / cells
    for _ in range(2):
        # With few cells, two counts that come from one large cell also raise the sample's total.
        unbiased = ratio * (1 + dispersion / cells)
        weights = cells / (dispersion + 1 / noise) ** 2
        overall = np.maximum(np.einsum("ig,ig->g", weights, unbiased) / weights.sum(axis=0), 1)
        dispersion = np.minimum(overall - 1, _MOST_DISPERSION)
    return np.where(pairs > 0, unbiased / overall, 1), weights * overall / 2

"""Rank statistics of each column of a CSC matrix. `group` is each cell's, or -1 to leave it out."""

import numpy as np

from diffstate.arrays import Floats, Ints
from diffstate.kernels.compile import kernel


@kernel
def anderson_darling(values: Floats, cells: Ints, indptr: Ints, group: Ints, sizes: Floats, out: Floats) -> None:
    """The k-sample statistic with ties (Scholz and Stephens 1987, equation 6). The zeros are one tie."""
    total, below, zeros = sizes.sum(), np.empty_like(sizes), np.empty_like(sizes)
    for gene in range(out.shape[0]):
        own, where = values[indptr[gene] : indptr[gene + 1]], cells[indptr[gene] : indptr[gene + 1]]
        for k in range(sizes.shape[0]):
            below[k], zeros[k] = 0.0, sizes[k]
        for cell in where:
            if group[cell] >= 0:
                zeros[group[cell]] -= 1.0
        order, at, zeros_passed = np.argsort(own), 0, False
        passed = squares = statistic = 0.0  # squares is Σ below² / size
        while passed < total:
            before = passed
            if not zeros_passed and (at == own.shape[0] or own[order[at]] > 0.0):
                zeros_passed = True
                for k in range(sizes.shape[0]):
                    squares += zeros[k] * (2.0 * below[k] + zeros[k]) / sizes[k]
                    below[k] += zeros[k]
                    passed += zeros[k]
            else:
                value = own[order[at]]
                while at < own.shape[0] and not own[order[at]] > value:
                    k = group[where[order[at]]]
                    at += 1
                    if k >= 0:
                        squares += (2.0 * below[k] + 1.0) / sizes[k]
                        below[k] += 1.0
                        passed += 1.0
            if 0.0 < passed < total:
                statistic += (passed - before) * (total * squares - passed * passed) / (passed * (total - passed))
        out[gene] = statistic


@kernel
def kolmogorov_smirnov(values: Floats, cells: Ints, indptr: Ints, group: Ints, sizes: Floats, out: Floats) -> None:
    """The largest gap between the stored values' distributions in groups 0 and 1; `sizes` (2, gene) counts them."""
    for gene in range(out.shape[0]):
        own, where = values[indptr[gene] : indptr[gene + 1]], cells[indptr[gene] : indptr[gene + 1]]
        for cell in where:
            if group[cell] >= 0:
                sizes[group[cell], gene] += 1.0
        order, gap, largest = np.argsort(own), 0.0, 0.0
        for at in range(own.shape[0]):
            k = group[where[order[at]]]
            if k >= 0:
                gap += (2.0 * k - 1.0) / sizes[k, gene]
            if at + 1 == own.shape[0] or own[order[at + 1]] > own[order[at]]:
                largest = max(largest, abs(gap))
        out[gene] = largest

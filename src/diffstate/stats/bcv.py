"""One group's common biological coefficient of variation, by conditional likelihood (Robinson and Smyth 2008)."""

import numpy as np
from scipy.special import gammaln

from diffstate.arrays import Floats
from diffstate.stats.blocks import by_gene_blocks
from diffstate.stats.layout import Layout
from diffstate.stats.nb_glm import first_guess, newton
from diffstate.stats.search import maximise

_BIN_WIDTH, _ROUGH_GENES = 0.005, 1000


def common_bcv(counts: Floats, library_sizes: Floats | None = None) -> float:
    """The BCV of replicates (samples x genes), as edgeR's `estimateCommonDisp`; NaN without two of them.

    The library sizes default to the samples' totals.
    """
    sizes = counts.sum(axis=1) if library_sizes is None else library_sizes
    counts = counts[:, counts.sum(axis=0) > 5]
    if len(counts) < 2 or not counts.size:
        return np.nan
    # The first estimate only serves to equalise the libraries, for which a sample of the genes is enough.
    rough = _conditional_estimate(_equalised(counts[:, :: -(-counts.shape[1] // _ROUGH_GENES)], sizes, 0.01))
    return float(np.sqrt(_conditional_estimate(_equalised(counts, sizes, rough))))


def _equalised(counts: Floats, library_sizes: Floats, dispersion: float) -> Floats:
    """Move each count to the same quantile in a library of average size.

    The result is the mean of a normal and a gamma approximation; the latter is normal in its cube root.
    """
    layout, offset = Layout.one_way(np.zeros(len(counts))), np.log(library_sizes)[:, None]

    def move(y: Floats, phi: Floats) -> tuple[Floats]:
        rate = first_guess(y, layout, offset)
        mean = np.exp(newton(y, layout, offset, phi, rate)[0])
        target = np.exp(rate + offset.mean())
        cv2, target_cv2 = 1 / mean + dispersion, 1 / target + dispersion
        stretch, ratio = np.sqrt(target_cv2 / cv2), y / mean
        root = np.maximum(1 - target_cv2 / 9 + stretch * (np.cbrt(ratio, dtype=np.float32) - 1 + cv2 / 9), 0) * (y > 0)
        return (np.maximum(target * (1 + stretch * (ratio - 1) + root * root * root) / 2, 0),)

    return by_gene_blocks(move, counts, dispersion)[0]


def _conditional_estimate(counts: Floats) -> float:
    n, n_genes = counts.shape
    (values, value_mass), (totals, total_mass) = _binned(counts.ravel()), _binned(counts.sum(axis=0))

    def log_likelihood(bcv: float) -> float:
        size = bcv**-2
        constant = n_genes * (gammaln(n * size) - n * gammaln(size))
        return value_mass @ gammaln(values + size) - total_mass @ gammaln(totals + n * size) + constant

    return float(np.exp(2 * maximise(lambda v: log_likelihood(np.exp(v)), np.log(0.01), np.log(10), 1e-4)))


def _binned(values: Floats) -> tuple[Floats, Floats]:
    """The mean and the number of the values in narrow bins, so that a sum over them is short."""
    bins = (np.log(values + 1, dtype=np.float32) / _BIN_WIDTH).astype(np.int64)
    mass, total = np.bincount(bins), np.bincount(bins, values)
    return total[mass > 0] / mass[mass > 0], mass[mass > 0].astype(np.float64)

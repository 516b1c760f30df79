"""Which genes have enough counts to be tested (Chen, Lun and Smyth 2016)."""

import numpy as np

from diffstate.arrays import Floats, Mask

_MIN_COUNT = 10
_MIN_TOTAL = 15
_LARGE_GROUP = 10
_SHARE_BEYOND_LARGE = 0.7


def expressed_genes(counts: Floats, smallest_group: float) -> Mask:
    """Genes with about 10 counts, at the median depth, in as many samples as the smallest group has.

    Parameters
    ----------
    counts
        Samples x genes.
    smallest_group
        The size of the smallest group or, for a numeric condition, 1 / the largest leverage.
    """
    needed = min(smallest_group, _LARGE_GROUP + (smallest_group - _LARGE_GROUP) * _SHARE_BEYOND_LARGE)
    library_sizes = counts.sum(axis=1)
    # The allowance keeps a count of exactly 10 in the median library from hanging on a rounding error.
    threshold = _MIN_COUNT * library_sizes / np.median(library_sizes) * (1 - 1e-14)
    enough = (counts >= threshold[:, None]).sum(axis=0) >= needed - 1e-9
    return enough & (counts.sum(axis=0) >= _MIN_TOTAL)

"""Run per-gene work on blocks of genes that fit the processor's cache."""

from collections.abc import Callable

import numpy as np

from diffstate.arrays import Array, Numbers
from diffstate.parallel import pmap

_BLOCK_VALUES = 1 << 15
_FEWEST_GENES = 32


def by_gene_blocks(function: Callable[..., tuple[Array, ...]], counts: Array, *others: Numbers) -> tuple[Array, ...]:
    """Call `function` on blocks of columns, in parallel, and join each of its outputs along the last axis.

    Every block is a fresh float64 array. Each of `others` that is a scalar or has one row is expanded to the
    shape of `counts`; one with a single column is repeated for all genes.
    """
    n, n_genes = counts.shape
    width = max(_FEWEST_GENES, _BLOCK_VALUES // n // 8 * 8)
    matrices = [np.atleast_2d(array) for array in (counts, *others)]
    views = [np.broadcast_to(m, (n if len(m) == 1 else len(m), n_genes)) for m in matrices]

    def run(start: int) -> tuple[Array, ...]:
        return function(*(np.array(view[:, start : start + width], np.float64, order="C") for view in views))

    outputs = pmap(run, range(0, n_genes, width))
    return tuple(np.concatenate(parts, axis=-1) for parts in zip(*outputs, strict=True))

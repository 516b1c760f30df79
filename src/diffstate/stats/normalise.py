"""Scaling factors between libraries. Counts are samples x genes."""

import numpy as np

from diffstate.arrays import Floats, Mask
from diffstate.kernels.smoothing import system_log2
from diffstate.parallel import pmap

_RATIO_TRIM = 0.3
_ABUNDANCE_TRIM = 0.05


def tmm_factors(counts: Floats) -> Floats:
    """Trimmed mean of M-values (Robinson and Oshlack 2010), with a geometric mean of 1.

    A sample's effective library size is its total times its factor.
    """
    seen = counts.any(axis=0)
    counts = counts if seen.all() else counts[:, seen]
    totals = counts.sum(axis=1)
    upper_quartile = np.quantile(counts, 0.75, axis=1) / totals
    if np.median(upper_quartile) > 0:
        typical = np.abs(upper_quartile - upper_quartile.mean()).argmin()
    else:
        typical = np.sqrt(counts).sum(axis=1).argmax()
    detected = counts[typical] > 0
    reference = counts[typical, detected] / totals[typical]
    log_reference, reference_variance = _log2(reference), (1 / reference - 1) / totals[typical]

    def log_factor(sample: int) -> float:
        share = counts[sample, detected] / totals[sample]
        both = np.flatnonzero(share)
        share = share[both]
        ratio = _log2(share / reference[both])
        if not len(both) or np.abs(ratio).max() < 1e-6:
            return 0.0
        kept = _central(ratio, _RATIO_TRIM) & _central(_log2(share) + log_reference[both], _ABUNDANCE_TRIM)
        precision = 1 / ((1 / share[kept] - 1) / totals[sample] + reference_variance[both[kept]])
        return ratio[kept] @ precision / precision.sum() if kept.any() else 0.0

    log_factors = np.array(pmap(log_factor, range(len(counts))))
    return np.exp2(log_factors - log_factors.mean())


def median_ratio_sizes(counts: Floats) -> Floats | None:
    """DESeq's size factors (Anders and Huber 2010); None if every gene has a zero."""
    logs = np.log(counts[:, (counts > 0).all(axis=0)])
    return np.exp(np.median(logs - logs.mean(axis=0), axis=1)) if logs.size else None


def log_cpm(counts: Floats, library_sizes: Floats, prior_count: float = 2.0) -> Floats:
    """log2 counts per million, with a prior count in proportion to each library, as edgeR's `cpm`."""
    padded, sizes = with_prior_count(counts, library_sizes, prior_count)
    return np.log2(padded * (1e6 / sizes[:, None]))


def with_prior_count(counts: Floats, library_sizes: Floats, prior_count: float) -> tuple[Floats, Floats]:
    """Counts and library sizes after adding `prior_count` to the average library, and to others pro rata."""
    prior = prior_count * library_sizes / library_sizes.mean()
    return counts + prior[:, None], library_sizes + 2 * prior


def _central(values: Floats, trim: float) -> Mask:
    """Values whose rank is not within `trim` of either end. Ties share their mean rank."""
    ordered, n = np.sort(values), len(values)
    cut = int(n * trim)
    bounds = ordered[[cut, n - 1 - cut]]
    rank = (ordered.searchsorted(bounds, "left") + ordered.searchsorted(bounds, "right") - 1) / 2
    above = values >= bounds[0] if rank[0] >= cut else values > bounds[0]
    below = values <= bounds[1] if rank[1] <= n - 1 - cut else values < bounds[1]
    return above & below


def _log2(values: Floats) -> Floats:
    # Small counts give many near-ties, and which side of the trim they fall on moves a factor by 1e-4.
    logs = np.empty_like(values)
    system_log2(values, logs)
    return logs

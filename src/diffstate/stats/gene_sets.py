"""Tests of gene sets, for all sets at once. `members` is a 0/1 matrix of sets x genes."""

import numpy as np
from scipy import sparse, special

from diffstate.arrays import Floats, Ints, Numbers
from diffstate.stats.distributions import t_tail

# Genes of one pathway are never quite independent, however little a few samples show of it.
LEAST_CORRELATION = 0.01


def hypergeometric_tail(found: Ints, sizes: Ints, n_chosen: int, n_genes: int) -> Floats:
    """The chance that a set of each size holds `found` or more of the chosen genes."""
    log_factorial = special.gammaln(np.arange(n_genes + 1) + 1.0)

    def log_choose(n: Ints | int, k: Ints | int) -> Floats:
        possible = (np.asarray(k) >= 0) & (np.asarray(k) <= n)
        return np.where(
            possible, log_factorial[n] - log_factorial[k * possible] - log_factorial[(n - k) * possible], -np.inf
        )

    distinct, row = np.unique(sizes, return_inverse=True)
    k, size = np.arange(min(n_chosen, sizes.max(initial=0)) + 1), distinct[:, None]
    mass = np.exp(log_choose(n_chosen, k) + log_choose(n_genes - n_chosen, size - k) - log_choose(n_genes, size))
    return np.minimum(mass[:, ::-1].cumsum(axis=1)[:, ::-1][row, found], 1)


def mean_correlation(members: sparse.csr_array, residuals: Floats) -> Floats:
    """The mean correlation between each set's genes, from their residuals (samples x genes)."""
    unit = residuals / np.maximum(np.linalg.norm(residuals, axis=0), 1e-12)
    size = members.sum(axis=1)
    return (((members @ unit.T) ** 2).sum(axis=1) / size - 1) / np.maximum(size - 1, 1)


def rank_sum_test(
    members: sparse.csr_array, scores: Floats, correlation: Numbers, df: Numbers = np.inf
) -> tuple[Floats, Floats]:
    """Each set's z and two-sided p-value for its correlated genes' ranks (Wu and Smyth 2012)."""
    _, position, ties = np.unique(scores, return_inverse=True, return_counts=True)
    n, inside = len(scores), members.sum(axis=1).astype(np.float64)
    outside, ranks = n - inside, (np.cumsum(ties) - (ties - 1) / 2)[position]
    excess = members @ ranks - inside * (n + 1) / 2
    # Two comparisons of a member with an outsider covary by arcsin(their correlation) / 2π.
    pairs = (outside - 1) * np.arcsin(np.divide(correlation, 2)) + np.arcsin(np.add(correlation, 1) / 2)
    variance = inside * outside * (np.pi / 2 + (outside - 1) * np.pi / 6 + (inside - 1) * pairs) / (2 * np.pi)
    variance *= 1 - (ties.astype(np.float64) ** 3 - ties).sum() / (float(n) ** 3 - n)
    z = np.sign(excess) * np.maximum(np.abs(excess) - 0.5, 0) / np.sqrt(np.maximum(variance, 1e-12))
    return z, 2 * t_tail(np.abs(z), df)


def score_correlation(members: sparse.csr_array, scores: Floats, residuals: Floats, df: int) -> tuple[Floats, Floats]:
    """The correlation between the z `scores` of each set's genes, and the df of a variance that rests on it.

    Only noise is correlated. Where real changes spread the scores beyond the standard normal, it is a lesser part.
    """
    size, noise = members.sum(axis=1), mean_correlation(members, residuals)
    spread = max(1.0, (np.diff(np.quantile(scores, [0.25, 0.75]))[0] / 1.349) ** 2)
    correlation = np.clip(noise / spread, LEAST_CORRELATION, 1)
    estimated = (1 + (size - 1) * np.maximum(noise, LEAST_CORRELATION)) / spread
    return correlation, df * ((1 + (size - 1) * correlation) / estimated) ** 2

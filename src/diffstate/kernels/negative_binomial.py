"""Elementwise parts of the negative binomial model, on samples x genes.

Logarithms and exponentials are left to NumPy, whose versions are vectorised where Numba's are not.
"""

import math

from diffstate.arrays import Floats
from diffstate.kernels.compile import kernel

# The curvature changes by at most a factor e^d over a move of d in the linear predictor, so a full Newton
# step up to this size, and a share log(1 + d) / d of a larger one, always raise the likelihood.
_SAFE_MOVE = 1.5


@kernel
def derivatives(counts: Floats, mean: Floats, dispersion: Floats, score: Floats, curvature: Floats) -> None:
    """The first and minus the second derivative of the log-likelihood in the log mean."""
    for i in range(counts.shape[0]):
        for g in range(counts.shape[1]):
            y, mu, phi = counts[i, g], mean[i, g], dispersion[i, g]
            shrink = 1.0 / (1.0 + phi * mu)
            score[i, g] = (y - mu) * shrink
            curvature[i, g] = mu * (1.0 + phi * y) * shrink * shrink


@kernel
def damped_step(
    counts: Floats, mean: Floats, score: Floats, move: Floats, log_mean: Floats, share: Floats, gain: Floats
) -> None:
    """Take a safe `share` of each gene's Newton `move`. `gain` is the deviance that a full one promises."""
    n, n_genes = counts.shape
    for g in range(n_genes):
        share[g] = gain[g] = 0.0
    for i in range(n):
        for g in range(n_genes):
            gain[g] += score[i, g] * move[i, g]
            # A zero count whose small mean falls further only loses curvature: it need not hold others back.
            fading = (counts[i, g] == 0.0) & (move[i, g] < 0.0) & (mean[i, g] < 0.01)
            size = 0.0 if fading else abs(move[i, g])
            share[g] = size if size > share[g] else share[g]
    for g in range(n_genes):
        share[g] = math.log1p(share[g]) / share[g] if share[g] > _SAFE_MOVE else 1.0
    for i in range(n):
        for g in range(n_genes):
            log_mean[i, g] += share[g] * move[i, g]


@kernel
def interpolate_moments(table: Floats, row: Floats, column: Floats, scale: Floats, df: Floats) -> None:
    """Bilinear look-up of both values of `table` (row, column, 2), at fractional positions within it."""
    for i in range(row.shape[0]):
        for g in range(row.shape[1]):
            r, c = int(row[i, g]), int(column[i, g])
            u, v = row[i, g] - r, column[i, g] - c
            a, b, d, e = (1.0 - u) * (1.0 - v), (1.0 - u) * v, u * (1.0 - v), u * v
            r1, c1 = r + 1, c + 1
            scale[i, g] = a * table[r, c, 0] + b * table[r, c1, 0] + d * table[r1, c, 0] + e * table[r1, c1, 0]
            df[i, g] = a * table[r, c, 1] + b * table[r, c1, 1] + d * table[r1, c, 1] + e * table[r1, c1, 1]

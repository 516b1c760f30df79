"""Weighted least squares for many genes that share one design.

Genes are the last axis of every array and the innermost loop, so each operation runs on a vector of genes.
The design is one intercept per block of samples (`block[i]` is sample i's) plus `covariates`. The intercepts
are eliminated by centring within blocks, which leaves a system only as large as the number of covariates.
Coefficients are ordered blocks first.
"""

from diffstate.arrays import Floats, Ints
from diffstate.kernels.compile import kernel

# Covariates have a mean square of 1, so a pivot this small beside the total weight is rounding error.
_ALIASED = 1e-12


@kernel
def clear(array: Floats) -> None:
    for i in range(array.shape[0]):
        for g in range(array.shape[1]):
            array[i, g] = 0.0


@kernel
def factorise(block: Ints, covariates: Floats, weights: Floats, inverse: Floats, means: Floats, lower: Floats) -> None:
    """Factorise X'WX as LDL'.

    `inverse` gets 1/D, with 0 for a direction that the weights leave undetermined. L is held in two parts:
    `means` (covariate, block, gene) are the weighted block means, and `lower` (covariate, covariate, gene).
    """
    n, n_genes = weights.shape
    q, k = means.shape[:2]
    clear(inverse)
    for i in range(n):
        b = block[i]
        for g in range(n_genes):
            inverse[b, g] += weights[i, g]
    for b in range(k):
        for j in range(k, k + q):  # parked here until the pivot replaces it
            for g in range(n_genes):
                inverse[j, g] += inverse[b, g]
        for g in range(n_genes):
            inverse[b, g] = 1.0 / inverse[b, g] if inverse[b, g] > 0.0 else 0.0
    for j in range(q):
        mean, row = means[j], lower[j]
        clear(mean)
        clear(row)
        for i in range(n):
            b, z = block[i], covariates[i, j]
            for g in range(n_genes):
                mean[b, g] += weights[i, g] * inverse[b, g] * z
        for m in range(j + 1):
            other = means[m]
            for i in range(n):
                b, z, u = block[i], covariates[i, j], covariates[i, m]
                for g in range(n_genes):
                    row[m, g] += weights[i, g] * (z - mean[b, g]) * (u - other[b, g])
        for m in range(j):
            for r in range(m):
                for g in range(n_genes):
                    row[m, g] -= row[r, g] * lower[m, r, g]
        for m in range(j):
            for g in range(n_genes):
                scaled = row[m, g] * inverse[k + m, g]
                row[j, g] -= scaled * row[m, g]
                row[m, g] = scaled
        for g in range(n_genes):
            inverse[k + j, g] = 1.0 / row[j, g] if row[j, g] > _ALIASED * inverse[k + j, g] else 0.0


@kernel
def solve(
    block: Ints, covariates: Floats, inverse: Floats, means: Floats, lower: Floats, score: Floats, out: Floats
) -> None:
    """Solve X'WX out = X'score."""
    n, n_genes = score.shape
    q, k = means.shape[:2]
    clear(out)
    for i in range(n):
        b = block[i]
        for g in range(n_genes):
            out[b, g] += score[i, g] * inverse[b, g]
    for j in range(q):
        slope, mean = out[k + j], means[j]
        for i in range(n):
            b, z = block[i], covariates[i, j]
            for g in range(n_genes):
                slope[g] += score[i, g] * (z - mean[b, g])
        for m in range(j):
            earlier = out[k + m]
            for g in range(n_genes):
                slope[g] -= lower[j, m, g] * earlier[g]
    for j in range(q - 1, -1, -1):
        slope, mean = out[k + j], means[j]
        for g in range(n_genes):
            slope[g] *= inverse[k + j, g]
        for m in range(j + 1, q):
            later = out[k + m]
            for g in range(n_genes):
                slope[g] -= lower[m, j, g] * later[g]
        for b in range(k):
            for g in range(n_genes):
                out[b, g] -= mean[b, g] * slope[g]


@kernel
def predict(block: Ints, covariates: Floats, coefficients: Floats, out: Floats) -> None:
    """out = X coefficients."""
    n, n_genes = out.shape
    q = covariates.shape[1]
    k = coefficients.shape[0] - q
    for i in range(n):
        intercept = coefficients[block[i]]
        for g in range(n_genes):
            out[i, g] = intercept[g]
        for j in range(q):
            z, slope = covariates[i, j], coefficients[k + j]
            for g in range(n_genes):
                out[i, g] += z * slope[g]


@kernel
def add_slope_variance(inverse: Floats, lower: Floats, centred: Floats, out: Floats) -> None:
    """Add to `out` the variance of a combination of slopes. `centred` (covariate, gene) is used up."""
    q, n_genes = centred.shape
    k = inverse.shape[0] - q
    for j in range(q):
        row, pivot = centred[j], inverse[k + j]
        for m in range(j):
            earlier = centred[m]
            for g in range(n_genes):
                row[g] -= lower[j, m, g] * earlier[g]
        for g in range(n_genes):
            out[g] += row[g] * row[g] * pivot[g]


@kernel
def fitted_variance(
    block: Ints, covariates: Floats, inverse: Floats, means: Floats, lower: Floats, work: Floats, out: Floats
) -> None:
    """The diagonal of X (X'WX)⁻¹ X'. `work` is (covariate, gene)."""
    n, n_genes = out.shape
    for i in range(n):
        b = block[i]
        for g in range(n_genes):
            out[i, g] = inverse[b, g]
        for j in range(means.shape[0]):
            z, mean = covariates[i, j], means[j, b]
            for g in range(n_genes):
                work[j, g] = z - mean[g]
        add_slope_variance(inverse, lower, work, out[i])

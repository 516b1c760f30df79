"""Counts from uniform draws, written straight into a sparse matrix."""

from diffstate.arrays import Floats, Ints
from diffstate.kernels.compile import kernel

_LONGEST_WALK = 1_000_000


@kernel
def invert_counts(
    mean: Floats, dispersion: Floats, zero: Floats, uniform: Floats, values: Ints, indices: Ints, indptr: Ints
) -> None:
    """Negative binomial quantiles of cells x genes, by walking up from `zero`, the probability of no count.

    Where `mean` is negative, the count was drawn elsewhere and is its absolute value less one.
    """
    stored = 0
    for cell in range(mean.shape[0]):
        first = stored
        for gene in range(mean.shape[1]):  # without a branch: most counts are zero, unpredictably
            indices[stored] = gene
            stored += (uniform[cell, gene] > zero[cell, gene]) & (mean[cell, gene] != -1.0)
        for k in range(first, stored):
            gene = indices[k]
            mu, phi, mass = mean[cell, gene], dispersion[gene], zero[cell, gene]
            if mu < 0.0:
                values[k] = int(-mu) - 1
                continue
            left, ratio, y = uniform[cell, gene] - mass, mu / (1.0 + phi * mu), 0
            while left > 0.0 and mass > 0.0 and y < _LONGEST_WALK:
                mass *= ratio * (1.0 + phi * y) / (y + 1)
                left -= mass
                y += 1
            values[k] = y
        indptr[cell + 1] = stored


@kernel
def interpolate_evenly(table: Floats, position: Floats) -> None:
    """Replace each fractional position, which must lie within `table`, by the table's value there."""
    for k in range(position.shape[0]):
        index = int(position[k])
        position[k] = table[index] + (position[k] - index) * (table[index + 1] - table[index])

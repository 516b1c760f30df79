"""The part of a gene's NB1 likelihood that needs its cells: Σ log(rate + α j / size), over j below each count."""

import math

from diffstate.arrays import Array, Floats, Ints
from diffstate.kernels.compile import kernel

LOWEST_BIN = -6.0
_EXACT_TERMS = 32


@kernel
def bin_terms(
    counts: Array,
    cells: Ints,
    indptr: Ints,
    genes: Ints,
    sample: Ints,
    log_size: Floats,
    covariates: Floats,
    slopes: Floats,
    log_j: Floats,
    out: Floats,
    linear: Floats,
) -> None:
    """Add powers 0 to 3 of log(j / size), from its bin's edge, to `out` (column, sample, unit bin, power).

    Column k is for gene `genes[k]` with `slopes[:, k]` in its sizes, and `linear[k]` gets Σ count x their effect.
    Far terms go in runs, at their geometric mean.
    """
    top = out.shape[2] - 1.0
    for k in range(genes.shape[0]):
        for entry in range(indptr[genes[k]], indptr[genes[k] + 1]):
            count, cell, effect = counts[entry], cells[entry], 0.0
            for a in range(slopes.shape[0]):
                effect += covariates[cell, a] * slopes[a, k]
            linear[k] += count * effect
            j, shift = 1, log_size[cell] + effect + LOWEST_BIN
            while j < count and top >= 0:
                run = 1 if j < _EXACT_TERMS else j // 16
                mass = min(run, count - j)
                if j < _EXACT_TERMS:
                    x = log_j[j] - shift
                else:
                    x = math.log((j + (mass - 1) / 2) ** 2 - (mass * mass - 1) / 12) / 2 - shift
                b = int(max(0.0, min(top, x)))
                for power in range(4):
                    out[k, sample[cell], b, power] += mass
                    mass *= x - b
                j += run


@kernel
def place_nodes(bins: Floats, nodes: Floats, n_nodes: Ints) -> None:
    """Two points for each filled bin, with its first four moments: (column, sample, node, [j / size, mass])."""
    for k in range(bins.shape[0]):
        for s in range(bins.shape[1]):
            used = 0
            for b in range(bins.shape[2]):
                mass = bins[k, s, b, 0]
                if mass > 0.0:
                    mean = bins[k, s, b, 1] / mass
                    variance = max(bins[k, s, b, 2] / mass - mean * mean, 1e-8)
                    lean = (bins[k, s, b, 3] / mass - mean * (3.0 * variance + mean * mean)) / (2.0 * variance)
                    half_gap = math.sqrt(variance + lean * lean)
                    for side in (-half_gap, half_gap):
                        nodes[k, s, used, 0] = math.exp(LOWEST_BIN + b + mean + lean + side)
                        nodes[k, s, used, 1] = mass * (1.0 - lean / side) / 2
                        used += 1
            n_nodes[k, s] = used


@kernel
def node_derivatives(nodes: Floats, n_nodes: Ints, columns: Ints, rate: Floats, alpha: Floats, out: Floats) -> None:
    """The first three derivatives in the log rate of Σ mass x log(1 + α node / rate), as (3, sample, column)."""
    for k in range(columns.shape[0]):
        for s in range(rate.shape[0]):
            own, ratio, first, second, third = nodes[columns[k], s], alpha[k] / rate[s, k], 0.0, 0.0, 0.0
            for b in range(n_nodes[columns[k], s]):
                share = 1.0 / (1.0 + ratio * own[b, 0])
                rest = own[b, 1] * (1.0 - share)
                first -= rest
                second += rest * share
                third += rest * share * (1.0 - 2.0 * share)
            out[0, s, k], out[1, s, k], out[2, s, k] = first, second, third


@kernel
def node_values(nodes: Floats, n_nodes: Ints, columns: Ints, rate: Floats, alpha: Floats, out: Floats) -> None:
    """That sum itself, over all samples."""
    for k in range(columns.shape[0]):
        total = 0.0
        for s in range(rate.shape[0]):
            own, ratio = nodes[columns[k], s], alpha[k] / rate[s, k]
            for b in range(n_nodes[columns[k], s]):
                total += own[b, 1] * math.log(1.0 + ratio * own[b, 0])
        out[k] = total

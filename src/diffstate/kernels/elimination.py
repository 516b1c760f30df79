"""Integrate random effects out of many genes' cross-product matrices. Genes are the innermost loop."""

import math

import numpy as np

from diffstate.arrays import Floats, Ints
from diffstate.kernels.compile import kernel

_PIVOTS_PER_LOG = 12  # their product cannot overflow


@kernel
def _scale(work: Floats, first: int, last: int, entries: Ints, theta: Floats) -> None:
    """Turn rows first..last of `work` into those of Λ'MΛ + I. `entries` lists Λ by column: row, column, parameter."""
    size, _, n = work.shape
    for e in range(entries.shape[0]):
        r, c, t = first + entries[e, 0], first + entries[e, 1], entries[e, 2]
        kept = 0.0 if r == c else 1.0
        for b in range(first, size):
            for g in range(n):
                work[c, b, g] = kept * work[c, b, g] + theta[t, g] * work[r, b, g]
    for e in range(entries.shape[0]):
        r, c, t = first + entries[e, 0], first + entries[e, 1], entries[e, 2]
        kept = 0.0 if r == c else 1.0
        for a in range(first, last):
            for g in range(n):
                work[a, c, g] = kept * work[a, c, g] + theta[t, g] * work[a, r, g]
    for a in range(first, last):
        for g in range(n):
            work[a, a, g] += 1.0


@kernel
def _pivot(work: Floats, r: int, used: Ints, ratio: Floats, product: Floats) -> None:
    """Eliminate row r from the upper triangle below it. Columns where it is zero for all genes cost nothing."""
    size, _, n = work.shape
    n_used = 0
    for a in range(r + 1, size):
        for g in range(n):
            if work[r, a, g] != 0.0:
                used[n_used] = a
                n_used += 1
                break
    pivot, inverse, scaled = work[r, r], ratio[0], ratio[1]
    for g in range(n):
        product[g] *= pivot[g]
        inverse[g] = 1.0 / pivot[g]
    for i in range(n_used):
        a = used[i]
        for g in range(n):
            scaled[g] = work[r, a, g] * inverse[g]
        for j in range(i, n_used):
            target, source = work[a, used[j]], work[r, used[j]]
            for g in range(n):
                target[g] -= scaled[g] * source[g]


@kernel
def _flush(product: Floats, log_determinant: Floats) -> None:
    for g in range(product.shape[0]):
        log_determinant[g] += math.log(product[g])
        product[g] = 1.0


@kernel
def _gather(source: Floats, genes: Ints, out: Floats, first: int) -> None:
    for a in range(source.shape[0]):
        for b in range(source.shape[1]):
            row, target = source[a, b], out[first + a, first + b]
            for g in range(genes.shape[0]):
                target[g] = row[genes[g]]


@kernel
def eliminate(
    local: Floats,
    shared: Floats,
    local_entries: Ints,
    shared_entries: Ints,
    n_random: int,
    theta: Floats,
    genes: Ints,
    work: Floats,
    reduced: Floats,
    out: Floats,
) -> None:
    """Evaluate a linear mixed model of each of `genes` at its column of `theta`.

    `local` (level, k, k + m, gene) holds the cross-products of the largest grouping's k columns, whose levels do
    not meet. `shared` (m, m, gene) holds those of the `n_random` other random columns, the fixed ones and the
    response. `reduced` gets the upper triangle of [X y]'V⁻¹[X y], and the rows of `out` (zero on entry) get log |V|
    but for the weights, log |X'V⁻¹X|, and the residual sum of squares.
    """
    size, _, n = work.shape
    k, fixed = local.shape[1], local.shape[1] + n_random
    used, ratio, product, pending = np.empty(size, np.int64), np.empty((2, n)), np.ones(n), 0
    _gather(shared, genes, work, k)
    for level in range(local.shape[0]):  # k - k, because a literal 0 would be compiled as a type of its own
        _gather(local[level], genes, work, k - k)
        _scale(work, k - k, k, local_entries, theta)
        for r in range(k):
            _pivot(work, r, used, ratio, product)
            pending += 1
            if pending % _PIVOTS_PER_LOG == 0:
                _flush(product, out[0])
    for a in range(k, fixed):
        for b in range(k, a):
            for g in range(n):
                work[a, b, g] = work[b, a, g]
    _scale(work, k, fixed, shared_entries, theta)
    for r in range(k, fixed):
        _flush(product, out[0])
        _pivot(work, r, used, ratio, product)
    _flush(product, out[0])
    for a in range(reduced.shape[0]):
        for b in range(a, reduced.shape[0]):
            for g in range(n):
                reduced[a, b, g] = reduced[b, a, g] = work[fixed + a, fixed + b, g]
    for r in range(fixed, size - 1):
        _pivot(work, r, used, ratio, product)
        if (r - fixed + 1) % _PIVOTS_PER_LOG == 0 or r == size - 2:
            _flush(product, out[1])
    for g in range(n):
        out[2, g] = work[size - 1, size - 1, g]

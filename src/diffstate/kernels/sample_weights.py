"""The gene-by-gene update of variance weights (Ritchie et al. 2006), which is sequential by definition."""

import math

import numpy as np

from diffstate.arrays import Floats, Ints
from diffstate.kernels.compile import kernel
from diffstate.kernels.least_squares import factorise, fitted_variance, predict, solve


@kernel
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(a.shape[0]):
        total += a[i] * b[i]
    return total


@kernel
def _add_solution(diagonal: Floats, outer: Floats, residual: Floats, work: Floats, out: Floats) -> None:
    """Add to `out` the solution of (diag(diagonal) - outer) x = residual, by conjugate gradients.

    `outer` is close to rank one, so this takes a few products where a factorisation would take m³ steps.
    """
    m = diagonal.shape[0]
    scaled, direction, product = work[0], work[1], work[2]
    previous = first = 0.0
    for iteration in range(m + 1):
        for a in range(m):
            scaled[a] = residual[a] / diagonal[a]
        size = _dot(scaled, residual)
        if iteration == 0:
            first = size
        if size <= 1e-20 * first:
            return
        carry = size / previous if iteration else 0.0
        for a in range(m):
            direction[a] = scaled[a] + carry * direction[a]
            product[a] = diagonal[a] * direction[a]
        for a in range(m):
            along = direction[a]
            for b in range(m):
                product[b] -= outer[a, b] * along
        length = size / _dot(direction, product)
        for a in range(m):
            out[a] += length * direction[a]
            residual[a] -= length * product[a]
        previous = size


@kernel
def update_log_variances(
    block: Ints, covariates: Floats, values: Floats, weights: Floats, group: Ints, prior: Floats, out: Floats
) -> None:
    """One scoring step per gene on the groups' log variances `out`, with information piling up from `prior`.

    `values` and `weights` are genes x samples here.
    """
    n, q = covariates.shape
    m, k = prior.shape[0], 0
    for i in range(n):
        k = max(k, block[i] + 1)
    inverse, coefficients = np.zeros((k + q, 1)), np.zeros((k + q, 1))
    means, lower, centred = np.zeros((q, k, 1)), np.zeros((q, q, 1)), np.zeros((q, 1))
    w, wy, fitted, variance = np.zeros((n, 1)), np.zeros((n, 1)), np.zeros((n, 1)), np.zeros((n, 1))
    outer, work = np.zeros((m, m)), np.zeros((7, m))
    precision, squares, df, score = work[3], work[4], work[5], work[6]
    for g in range(values.shape[0]):
        for a in range(m):
            precision[a] = math.exp(-out[a])
            squares[a] = df[a] = 0.0
        for i in range(n):
            w[i, 0] = weights[g, i] * precision[group[i]]
            wy[i, 0] = w[i, 0] * values[g, i]
        factorise(block, covariates, w, inverse, means, lower)
        solve(block, covariates, inverse, means, lower, wy, coefficients)
        predict(block, covariates, coefficients, fitted)
        fitted_variance(block, covariates, inverse, means, lower, centred, variance)
        s2 = 0.0
        for i in range(n):
            square = w[i, 0] * (values[g, i] - fitted[i, 0]) ** 2
            squares[group[i]] += square
            df[group[i]] += 1.0 - w[i, 0] * variance[i, 0]
            s2 += square / (n - k - q)
        if s2 < 1e-15:  # a perfect fit says nothing about variances
            continue
        for a in range(m):
            prior[a] += df[a]
            score[a] = squares[a] / s2 - df[a]
            share = df[a] / (n - k - q)
            for b in range(m):
                outer[a, b] += share * df[b]
        _add_solution(prior, outer, score, work, out)

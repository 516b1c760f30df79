"""Newton's method on a few parameters, for all genes at once, with derivatives by central differences."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np

from diffstate.arrays import Floats, Ints, Mask

STEP = 5e-3
_TOLERANCE, _MOST_ROUNDS, _LONGEST_MOVE = 1e-7, 100, 1.5
_FLAT = 1e-4
_SLACK = 1e-4  # where the differences vanish is a little off the lowest point, and must still be reached

# From points (parameter, k) and the gene of each, to a value for each.
Objective = Callable[[Floats, Ints], Floats]


@cache
def stencil(size: int) -> Floats:
    """Offsets (parameter, point): the centre, then each axis and each pair of axes forwards, then backwards."""
    axes = np.eye(size)
    forwards = np.array([*axes, *(first + second for first, second in combinations(axes, 2))])
    return np.vstack([np.zeros(size), forwards, -forwards]).T


def differences(values: Floats, size: int, step: float = STEP) -> tuple[Floats, Floats]:
    """The gradient (parameter, ...) and Hessian (parameter, parameter, ...) from `values` (point, ...)."""
    forwards, backwards = np.split(values[1:] - values[0], 2)
    bends = (forwards + backwards) / step**2
    hessian = np.empty((size, size, *values.shape[1:]))
    hessian[np.diag_indices(size)] = bends[:size]
    for bend, (i, j) in zip(bends[size:], combinations(range(size), 2), strict=True):
        hessian[i, j] = hessian[j, i] = (bend - bends[i] - bends[j]) / 2
    return (forwards - backwards)[:size] / (2 * step), hessian


def around(points: Floats, genes: Ints, step: float = STEP) -> tuple[Floats, Ints]:
    """The stencil of every gene, as the arguments of an objective."""
    offsets = stencil(len(points))
    return (points[:, None] + step * offsets[:, :, None]).reshape(len(points), -1), np.tile(genes, offsets.shape[1])


@dataclass(frozen=True)
class Minimum:
    """`covariance` (gene, parameter, parameter) is the point's if the objective is a deviance; 0 where it is flat."""

    point: Floats
    covariance: Floats
    converged: Mask


def minimise(objective: Objective, starts: Floats) -> Minimum:
    """Descend from the best of `starts` (parameter, candidate, gene). Parameters should vary on a scale of 1."""
    size, n_starts, n_genes = starts.shape
    active = np.arange(n_genes)
    heights = objective(starts.reshape(size, -1), np.tile(active, n_starts)) if n_starts > 1 else np.zeros(n_genes)
    best = starts[:, np.nan_to_num(heights, nan=np.inf).reshape(n_starts, -1).argmin(axis=0), active]
    lowest, move = np.full(n_genes, np.inf), np.zeros_like(best)
    covariance, converged = np.zeros((n_genes, size, size)), np.zeros(n_genes, bool)
    for _ in range(_MOST_ROUNDS):
        values = objective(*around(best[:, active] + move[:, active], active)).reshape(-1, len(active))
        better = np.isfinite(values).all(axis=0) & (values[0] < lowest[active] + _SLACK)
        moved, stuck = active[better], active[~better]
        best[:, moved] += move[:, moved]
        lowest[moved] = values[0, better]
        move[:, moved], covariance[moved], converged[moved] = _newton(*differences(values[:, better], size))
        move[:, stuck] /= 4
        active = active[~converged[active] & (np.abs(move[:, active]).max(axis=0) > 1e-7)]
        if not len(active):
            break
    return Minimum(best + move * converged, covariance, converged)


def _newton(gradient: Floats, hessian: Floats) -> tuple[Floats, Floats, Mask]:
    """A move that goes downhill whatever the curvature, the covariance, and whether nothing is left to gain."""
    by_gene = np.moveaxis(hessian, -1, 0)
    bends, axes = (by_gene[:, 0], np.ones_like(by_gene)) if len(gradient) == 1 else np.linalg.eigh(by_gene)
    slopes = np.einsum("gij,ig->gj", axes, gradient)
    along = -slopes / np.maximum(np.abs(bends), _FLAT)
    # A standard deviation of zero is always level, so where it is a ridge the move must be made to leave it.
    ridge = (bends < -10 * _FLAT) & (np.abs(slopes) < STEP * -bends * 20)
    along = np.where(ridge, np.copysign(0.2, along), along)
    done = (np.abs(slopes * along).sum(axis=1) < _TOLERANCE) & ~ridge.any(axis=1)
    along /= np.maximum(np.abs(along).max(axis=1, keepdims=True, initial=0) / _LONGEST_MOVE, 1)
    variances = np.where(bends > _FLAT, 2 / np.maximum(bends, _FLAT), 0)
    return np.einsum("gij,gj->ig", axes, along), np.einsum("gik,gk,gjk->gij", axes, variances, axes), done

"""One-dimensional searches. Importing scipy.optimize would take a tenth of a whole run of the command."""

from collections.abc import Callable
from functools import cache

import numpy as np

from diffstate.arrays import Floats, Ints

_GOLDEN = (3 - 5**0.5) / 2


def maximise(function: Callable[[float], float], low: float, high: float, tolerance: float) -> float:
    """The peak of a unimodal function: parabolas through the three best points, else golden sections."""
    best = low + _GOLDEN * (high - low)
    points = [(function(best), best)]
    steps = [high - low] * 2
    while max(best - low, high - best) > 2 * tolerance:
        room = high - best if high - best > best - low else low - best
        step = _GOLDEN * room
        if len(points) == 3:
            (f0, _), (f1, x1), (f2, x2) = points
            slope1, slope2 = (f1 - f0) / (x1 - best), (f2 - f0) / (x2 - best)
            bend = (slope2 - slope1) / (x2 - x1)
            vertex = (x1 - best) / 2 - slope1 / (2 * bend) if bend < 0 else np.inf
            if low < best + vertex < high and abs(vertex) < abs(steps[-2]) / 2:
                step = vertex
        if abs(step) < tolerance:
            step = np.copysign(tolerance, room)
        steps.append(step)
        trial = best + step
        points = sorted([*points, (function(trial), trial)], key=lambda point: -point[0])[:3]
        best, worse = points[0][1], best if points[0][1] == trial else trial
        low, high = (worse, high) if worse < best else (low, worse)
    return best


def bisect(function: Callable[[float], float], low: float, high: float, tolerance: float) -> float:
    """Where an increasing function crosses zero; the nearer end if it does not."""
    while high - low > tolerance:
        middle = (low + high) / 2
        low, high = (middle, high) if function(middle) < 0 else (low, middle)
    return (low + high) / 2


@cache
def _curvature_operator(n: int) -> Floats:
    """Maps n equally spaced values to a cubic spline's second derivatives.

    At each end the third derivative is that of the cubic through the last four points (Forsythe, Malcolm
    and Moler).
    """
    identity = np.eye(n)
    left = identity[:-2] + 4 * identity[1:-1] + identity[2:]
    ends = np.diff(identity, axis=0)[[0, -1]]
    right = np.vstack([6 * np.diff(identity, 2, axis=0), np.diff(identity, 3, axis=0)[[0, -1]]])
    return np.linalg.solve(np.vstack([left, ends]), right)


def _segments(curves: Floats, curvature: Floats, start: Ints) -> tuple[Floats, ...]:
    """Coefficients of 1, t, t² and t³ in each column's spline, over the grid step that follows `start`."""
    genes = np.arange(curves.shape[1])
    y0, y1 = curves[start, genes], curves[start + 1, genes]
    m0, m1 = curvature[start, genes], curvature[start + 1, genes]
    return y0, y1 - y0 - (2 * m0 + m1) / 6, m0 / 2, (m1 - m0) / 6


def spline_value(grid: Floats, curves: Floats, at: Floats) -> Floats:
    """The spline through each column of `curves` on an even `grid`, at one point per column."""
    position = (at - grid[0]) / (grid[1] - grid[0])
    start = np.clip(position.astype(np.int64), 0, len(grid) - 2)
    a, b, c, d = _segments(curves, _curvature_operator(len(grid)) @ curves, start)
    t = position - start
    return a + t * (b + t * (c + t * d))


def spline_peak(grid: Floats, curves: Floats) -> Floats:
    """Where the spline through each column of `curves` peaks, beside its highest point on an even `grid`."""
    curvature, top = _curvature_operator(len(grid)) @ curves, curves.argmax(axis=0)
    position, height = top.astype(np.float64), curves.max(axis=0)
    for start in (np.maximum(top - 1, 0), np.minimum(top, len(grid) - 2)):
        a, b, c, d = _segments(curves, curvature, start)
        with np.errstate(invalid="ignore", divide="ignore"):  # a segment need not have a peak
            t = b / (np.sqrt(c * c - 3 * b * d) - c)
            value = a + t * (b + t * (c + t * d))
        higher = (t > 0) & (t < 1) & (value > height)
        position, height = np.where(higher, start + t, position), np.where(higher, value, height)
    return grid[0] + position * (grid[1] - grid[0])

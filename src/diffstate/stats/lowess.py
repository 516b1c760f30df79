"""Local linear smoothers (Cleveland 1979): fitted at a few anchors, and interpolated between them."""

from dataclasses import dataclass

import numpy as np

from diffstate.arrays import Floats
from diffstate.kernels.smoothing import interpolate, tricube_sums

_WORTH_A_KERNEL = 1000


@dataclass(frozen=True)
class Curve:
    """A piecewise linear function, level beyond its ends."""

    x: Floats
    y: Floats

    def __call__(self, at: Floats) -> Floats:
        if np.size(at) < _WORTH_A_KERNEL or not 1e-100 < self.x[-1] - self.x[0] < np.inf:
            return np.interp(at, self.x, self.y)
        x, y, points = (np.ascontiguousarray(own, np.float64).ravel() for own in (self.x, self.y, at))
        interpolate(x, y, points, (out := np.empty(at.shape)).ravel())
        return out


def adaptive_span(n: float, small_n: float, smallest: float) -> float:
    """The share of `n` points to use: all of `small_n`, falling with the cube root towards `smallest`."""
    return min(1.0, smallest + (1 - smallest) * (small_n / n) ** (1 / 3))


def neighbour_distance(x: Floats, at: Floats, k: int) -> Floats:
    """The distance from each of `at` to its k-th nearest point in sorted `x`."""
    midpoints = (x[: len(x) - k] + x[k:]) / 2
    start = np.searchsorted(midpoints, at)
    return np.maximum(at - x[start], x[start + k - 1] - at)


def lowess(x: Floats, y: Floats, span: float, robust_rounds: int = 3) -> Curve:
    """Robust locally weighted regression on the nearest `span` of the points, as R's `lowess`."""
    order = np.argsort(x)
    x, y, n = x[order], y[order], len(x)
    extent = x[-1] - x[0]
    points = [x[0]]
    while points[-1] < x[-1]:
        following, furthest = x.searchsorted((points[-1], points[-1] + 0.01 * extent), "right")
        points.append(x[max(following, furthest - 1)])
    anchors = np.array(points)
    smoother = _LocalLines(x, y, anchors, neighbour_distance(x, anchors, min(n, max(2, int(span * n + 1e-7)))))
    flat = (0.001 * extent) ** 2
    curve = smoother.fit(np.ones(n), flat)
    for _ in range(robust_rounds):
        residuals = np.abs(y - curve(x))
        scale = 6 * np.median(residuals)
        if scale <= 1e-7 * residuals.mean():  # most points are fitted exactly
            break
        curve = smoother.fit((1 - np.minimum(residuals / scale, 1) ** 2) ** 2, flat)
    return curve


def weighted_lowess(x: Floats, y: Floats, weights: Floats, span: float, n_anchors: int = 200) -> Curve:
    """Local regression on the nearest `span` of the total weight, as limma's `weightedLowess` in one round."""
    order = np.argsort(x)
    x, y, weights = x[order], y[order], weights[order]
    spacing = 0.0
    if len(x) > n_anchors:
        # The widest gaps each cost an anchor of their own; the rest of the range shares the others.
        covered = np.cumsum(np.sort(np.diff(x)))[-n_anchors:]
        spacing = (covered / np.arange(1, n_anchors + 1)).min()
    points = [x[0]]
    while points[-1] < x[-1]:
        points.append(x[min(x.searchsorted(points[-1] + spacing, "right"), len(x) - 1)])
    anchors = np.array(points)
    # Of the shortest windows that hold enough weight, take the one whose far end is nearest.
    cumulative = np.concatenate([[0.0], np.cumsum(weights)])
    ends = np.searchsorted(cumulative, cumulative[:-1] + span * cumulative[-1] * (1 - 1e-12)) - 1
    right = x[ends[ends < len(x)]]
    left = x[: len(right)]
    after = np.minimum(np.searchsorted((left + right) / 2, anchors), len(right) - 1)
    either = np.array([np.maximum(after - 1, 0), after])
    bandwidth = np.maximum(anchors - left[either], right[either] - anchors).min(axis=0)
    return _LocalLines(x, y, anchors, bandwidth).fit(weights, 1e-14)


class _LocalLines:
    def __init__(self, x: Floats, y: Floats, anchors: Floats, bandwidth: Floats) -> None:
        self.x, self.y, self.anchors = x, y, anchors
        # A window of no width holds exactly the points tied with its anchor.
        bandwidth = np.maximum(bandwidth, 1e-12 * (1 + np.abs(anchors)))
        self.reach = 1 / bandwidth
        self.first = np.searchsorted(np.maximum.accumulate(anchors + bandwidth), x)
        self.last = np.searchsorted(np.minimum.accumulate((anchors - bandwidth)[::-1])[::-1], x, "right") - 1

    def fit(self, weights: Floats, flat: float) -> Curve:
        """Fit a line at each anchor, or a mean where the variance of x is at most `flat`."""
        sums = np.zeros((5, len(self.anchors)))
        tricube_sums(self.x, self.y, weights, self.anchors, self.reach, self.first, self.last, sums)
        weighed = sums[0] > 0
        mean_d, mean_dd, mean_y, mean_dy = sums[1:] / np.where(weighed, sums[0], 1)
        variance = mean_dd - mean_d**2
        slope = (mean_dy - mean_d * mean_y) / np.where(variance > flat, variance, np.inf)
        own = self.y[np.searchsorted(self.x, self.anchors)]
        return Curve(self.anchors, np.where(weighed, mean_y - slope * mean_d, own))

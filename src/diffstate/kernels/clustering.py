"""k-means."""

import numpy as np

from diffstate.arrays import Floats, Ints
from diffstate.kernels.compile import kernel


@kernel
def assign(points: Floats, centres: Floats, labels: Ints, distances: Floats) -> int:
    """Give each point its nearest centre and the squared distance to it. Returns how many labels changed."""
    changed = 0
    for i in range(len(points)):
        best, nearest = np.inf, 0
        for c in range(len(centres)):
            distance = 0.0
            for j in range(points.shape[1]):
                distance += (points[i, j] - centres[c, j]) ** 2
            if distance < best:
                best, nearest = distance, c
        changed += labels[i] != nearest
        labels[i], distances[i] = nearest, best
    return changed


@kernel
def k_means(points: Floats, draws: Floats, centres: Floats, labels: Ints, distances: Floats, sizes: Floats) -> float:
    """Fill `centres` by k-means++, with one uniform draw each, and Lloyd's steps. Returns the sum of squares."""
    distances[:] = 1.0
    for c in range(len(centres)):
        left, chosen = draws[c] * distances.sum(), 0
        while chosen < len(points) - 1 and left >= distances[chosen]:
            left -= distances[chosen]
            chosen += 1
        for j in range(points.shape[1]):
            centres[c, j] = points[chosen, j]
        assign(points, centres[: c + 1], labels, distances)
    for _ in range(50):
        sizes[:] = 0.0
        for i in range(len(points)):
            sizes[labels[i]] += 1
            for j in range(points.shape[1]):
                centres[labels[i], j] += (points[i, j] - centres[labels[i], j]) / sizes[labels[i]]
        if assign(points, centres, labels, distances) == 0:
            break
    return distances.sum()

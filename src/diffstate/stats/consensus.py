"""Consensus clustering (Monti et al. 2003), without ever forming the points x points matrix."""

from dataclasses import dataclass

import numpy as np

from diffstate.arrays import Floats, Ints
from diffstate.kernels.clustering import assign, k_means

_RESAMPLES, _STARTS, _SHARE, _MOST_POINTS = 50, 4, 0.8, 1000


@dataclass(frozen=True)
class Consensus:
    """Each point's cluster, and the share of resamples in which it lay with that cluster's average member."""

    labels: Ints
    membership: Floats

    @property
    def stability(self) -> float:
        """That of the least stable cluster."""
        return min(self.membership[self.labels == own].mean() for own in np.unique(self.labels))


def consensus_clusters(points: Floats, k: int, rng: np.random.Generator) -> Consensus:
    """Cluster resamples of the rows by k-means, and find the partition that agrees with them most."""
    points = np.ascontiguousarray(points, np.float64)
    votes = np.array([_resampled_labels(points, k, rng) for _ in range(_RESAMPLES)])
    agreement = [_together(votes[:10], own, k)[np.arange(len(points)), own].mean() for own in votes[:10]]
    labels = votes[np.argmax(agreement)]
    for _ in range(20):
        together = _together(votes, labels, k)
        labels, earlier = together.argmax(axis=1), labels
        if (labels == earlier).all():
            break
    return Consensus(labels, together.max(axis=1))


def _resampled_labels(points: Floats, k: int, rng: np.random.Generator) -> Ints:
    size = max(k, min(_MOST_POINTS, int(_SHARE * len(points))))
    some, starts = points[rng.choice(len(points), size, replace=False)], np.zeros((_STARTS, k, points.shape[1]))
    labels, distances = np.zeros(len(points), np.int64), np.zeros(len(points))
    costs = [k_means(some, rng.random(k), own, labels[:size], distances[:size], np.zeros(k)) for own in starts]
    assign(points, starts[np.argmin(costs)], labels, distances)
    return labels


def _together(votes: Ints, labels: Ints, k: int) -> Floats:
    """Points x clusters: the mean consensus of each point with the members of each cluster."""
    shared = sum(np.bincount(own * k + labels, minlength=k * k).reshape(k, k)[own] for own in votes)
    return shared / len(votes) / np.maximum(np.bincount(labels, minlength=k), 1)

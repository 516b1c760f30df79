"""What kind of change a gene shows (Korthauer et al. 2016), from the modes of its values in two conditions."""

from dataclasses import dataclass

import numpy as np

from diffstate.arrays import Floats

_MOST_MODES, _MOST_VALUES, _ROUNDS = 3, 400, 40
_FEWEST_CELLS, _SMALLEST_SHARE, _SEPARATION = 3, 0.03, 3.5
_DISTINCT_ERRORS, _DISTINCT_SPREADS = 3.5, 0.6


@dataclass(frozen=True)
class Modes:
    """Normal components of one spread, in order of their means, and the number of cells in each."""

    means: Floats
    sizes: Floats
    spread: float


def find_modes(values: Floats) -> Modes:
    """The mixture with the best BIC among those whose components are well apart and not tiny."""
    n, ordered = len(values), np.sort(values)
    x = ordered[((np.arange(min(n, _MOST_VALUES)) + 0.5) * n / min(n, _MOST_VALUES)).astype(int)]
    best, lowest = Modes(x.mean(keepdims=True), np.array([float(n)]), float(x.std())), n * (np.log(x.var() + 1e-12) + 1)
    for k in range(2, 1 + (_MOST_MODES if x.std() > 0 else 0)):
        means, shares, variance = np.quantile(x, np.linspace(0.1, 0.9, k)), np.full(k, 1 / k), x.var() / k**2
        for _ in range(_ROUNDS):
            densities = shares * np.exp(-np.minimum((x[:, None] - means) ** 2 / (2 * variance), 500))
            belongs = densities / densities.sum(axis=1, keepdims=True)
            fit = n * (np.log(variance) - 2 * np.log(densities.sum(axis=1)).mean())
            shares, means = belongs.mean(axis=0) + 1e-12, x @ belongs / (belongs.sum(axis=0) + 1e-12)
            variance = max((belongs * (x[:, None] - means) ** 2).sum() / len(x), 1e-3 * x.var())
        apart = np.diff(means).min() > _SEPARATION * np.sqrt(variance)
        if apart and shares.min() > max(_FEWEST_CELLS / n, _SMALLEST_SHARE) and fit + 2 * (k - 1) * np.log(n) < lowest:
            best, lowest = Modes(means, n * shares, float(np.sqrt(variance))), fit + 2 * (k - 1) * np.log(n)
    return best


def classify(first: Floats, second: Floats) -> str:
    """DE (all modes move), DP (their shares change), DM (a mode is gained), DB (that, and none stays), or NC."""
    a, b = find_modes(first), find_modes(second)
    errors = np.sqrt(np.add.outer(a.spread**2 / a.sizes, b.spread**2 / b.sizes))
    gaps = np.abs(np.subtract.outer(a.means, b.means))
    if len(a.means) == len(b.means) == 1:
        return "DE" if gaps[0, 0] > _DISTINCT_ERRORS * errors[0, 0] else "NC"
    moved = gaps > np.maximum(_DISTINCT_ERRORS * errors, _DISTINCT_SPREADS * (a.spread + b.spread))
    if len(a.means) != len(b.means):
        return "DB" if moved.all() else "DM"
    return "DE" if moved.diagonal().all() else "NC" if moved.diagonal().any() else "DP"

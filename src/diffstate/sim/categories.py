"""The kinds of change in a gene's distribution (Korthauer et al. 2016), as mixtures of two means."""

from dataclasses import dataclass

import numpy as np

from diffstate.arrays import Array, Floats, Mask

CHANGED = ("EP", "DE", "DP", "DM", "DB")


@dataclass(frozen=True)
class Changes:
    """One cell type's genes. Each has two states, and each condition has it in one of them.

    In a state, a share `high_share` of the cells has its mean multiplied by `high`, and the rest by `low`.
    """

    category: Array
    state: Mask  # (condition, gene)
    low: Floats  # (state, gene), like the next two
    high: Floats
    high_share: Floats

    def of_condition(self, condition: int) -> tuple[Floats, ...]:
        return tuple(np.where(self.state[condition], a[1], a[0]) for a in (self.low, self.high, self.high_share))

    def log2_means(self) -> Floats:
        means = np.log2(self.low + self.high_share * (self.high - self.low))
        means[1] = np.where(self.category == "DB", means[0], means[1])  # equal but for rounding
        return np.where(self.state, means[1], means[0])

    def category_by_states(self) -> Array:
        """The category between two conditions in state 0, in different states, and in state 1."""
        same = np.where((self.high_share > 0) & (self.high != self.low), "EP", "EE")
        return np.array([same[0], self.category, same[1]], object)


def assign_changes(
    n_genes: int,
    shares: Floats,
    lfc: Floats,
    shape: float,
    mixing: tuple[float, float, float],
    rng: np.random.Generator,
) -> Changes:
    """`shares` is (condition after the first, category), and `lfc` has a mean for each such condition."""
    edges = np.round(np.cumsum((shares * (lfc > 0)[:, None]).ravel()) * n_genes)
    slot = np.searchsorted(edges, rng.permutation(n_genes), "right")
    changed = slot < shares.size
    target, kind = np.divmod(np.where(changed, slot, 0), len(CHANGED))
    category = np.where(changed, np.array(CHANGED)[kind], "EE")
    sizes = np.ones(n_genes) if np.isinf(shape) else rng.gamma(shape, 1 / shape, n_genes)
    fold = 2 ** np.minimum(lfc[target] * sizes, 20)
    p_ep, p_dp, p_dm = mixing
    by_category = {
        "EE": (0, 0),
        "EP": (p_ep, p_ep),
        "DE": (0, 0),
        "DP": (p_dp, 1 - p_dp),
        "DM": (0, p_dm),
        "DB": (0, 0.5),
    }
    high_share = np.array([by_category[name] for name in category.tolist()], np.float64).T
    low, high = np.ones((2, n_genes)), np.array([fold, fold])
    low[0] = np.where(category == "DB", (1 + fold) / 2, 1)
    low[1] = np.where(category == "DE", fold, 1)
    # For a change downwards it is the baseline that takes the raised state, as in the paper.
    state = (np.arange(len(lfc) + 1)[:, None] == target + 1) ^ (rng.random(n_genes) < 0.5)
    return Changes(category, state & changed, low, high, high_share)

"""Random effects of samples, their parameters, and the degrees of freedom that they leave a hypothesis."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from diffstate.arrays import Floats, Ints
from diffstate.stats.layout import Hypothesis, Layout

_LARGEST_PARAMETER = 11.0


@dataclass(frozen=True, eq=False)
class RandomEffect:
    """Each level draws one coefficient for each of `columns` (samples x k), with any covariance among the k."""

    name: str
    level: Ints
    columns: Floats

    @classmethod
    def intercept(cls, name: str, groups: Ints) -> "RandomEffect":
        return cls(name, np.unique(groups, return_inverse=True)[1], np.ones((len(groups), 1)))

    @property
    def n_levels(self) -> int:
        return int(self.level.max()) + 1

    @property
    def width(self) -> int:
        return self.columns.shape[1]

    def matrix(self) -> sparse.csr_array:
        """Samples x coefficients, level by level."""
        n, k = self.columns.shape
        positions = self.level[:, None] * k + np.arange(k)
        return sparse.csr_array((self.columns.ravel(), positions.ravel(), np.arange(n + 1) * k), (n, self.n_levels * k))


class Covariances:
    """The effects' covariance matrices ΛΛ', as the lower triangles of Λ in one vector θ.

    The search runs on asinh(θ / unit), where the unit is the sampling error of one level. Zero is then an ordinary
    point, and large values are on a log scale.
    """

    def __init__(self, effects: Sequence[RandomEffect]) -> None:
        self.effects = effects
        entries = [(e, r, c) for e, own in enumerate(effects) for c in range(own.width) for r in range(c, own.width)]
        self.effect, self.row, self.column = np.array(entries).T
        self.diagonal = self.row == self.column

    def __len__(self) -> int:
        return len(self.effect)

    def units(self, weights: Floats) -> Floats:
        """(parameter, gene), from the samples' precisions."""
        n_levels = np.array([effect.n_levels for effect in self.effects])[self.effect]
        return np.sqrt(n_levels[:, None] / weights.sum(axis=0))

    @staticmethod
    def theta(point: Floats, units: Floats) -> Floats:
        return np.sinh(np.clip(point, -_LARGEST_PARAMETER, _LARGEST_PARAMETER)) * units

    def factors(self, theta: Floats) -> list[Floats]:
        """Each effect's Λ, as (gene, k, k)."""
        factors: list[Floats] = [np.zeros((theta.shape[1], effect.width, effect.width)) for effect in self.effects]
        for effect, row, column, values in zip(self.effect, self.row, self.column, theta, strict=True):
            factors[effect][:, row, column] = values
        return factors

    def entries(self, matrices: Sequence[Floats]) -> Floats:
        """The inverse of `factors`: the lower triangles, as (parameter, gene)."""
        return np.array([matrices[e][:, r, c] for e, r, c in zip(self.effect, self.row, self.column, strict=True)])


def replicate_df(hypothesis: Hypothesis, effects: Sequence[RandomEffect]) -> float:
    """The most degrees of freedom that the numbers of samples and of levels allow.

    A comparison between donors rests on the donors, however often each was measured.
    """
    layout, between, within = hypothesis.layout, [], []
    for effect in (effect for effect in effects if effect.n_levels < len(effect.level)):
        full, null = (absorbing(own, [effect]) for own in (layout, hypothesis.null))
        levels_df = (full.rank - layout.rank) / effect.width
        if full.rank - null.rank < hypothesis.df:
            between.append(levels_df)
        else:
            within.append(max(full.df_residual, levels_df))
    return max(min([layout.df_residual, *(between or within)]), 1)


def absorbing(layout: Layout, effects: Sequence[RandomEffect]) -> Layout:
    """The layout with the random effects as fixed ones."""
    largest = max(effects, key=lambda effect: effect.n_levels)
    others = [effect.matrix().toarray() for effect in effects if effect is not largest or effect.columns.std() > 0]
    has_intercept = (largest.columns == 1).all(axis=0).any()
    return Layout.spanning(largest.level * has_intercept, np.hstack([layout.matrix(), *others]))

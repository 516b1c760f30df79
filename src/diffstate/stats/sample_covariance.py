"""The covariance K that random effects give to samples, and their posterior covariance C = (K⁻¹ + W)⁻¹.

Samples that share no level are independent, so both are block diagonal. Arrays have the genes last.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from diffstate.arrays import Floats, Mask
from diffstate.errors import InputError
from diffstate.stats.layout import Layout
from diffstate.stats.linear import Information
from diffstate.stats.random_effects import Covariances, RandomEffect

MOST_LINKED = 2000


class SampleCovariance:
    """`members` (block, k) lists the samples of each independent block, padded with the index past the last."""

    def __init__(self, layout: Layout, effects: Sequence[RandomEffect]) -> None:
        self.layout, self.covariances, n = layout, Covariances(effects), len(layout.block)
        block, before = np.arange(n), np.zeros(0, int)
        while not np.array_equal(block, before):  # spread each block's smallest index through the shared levels
            before = block
            for effect in effects:
                smallest = np.full(effect.n_levels, n)
                np.minimum.at(smallest, effect.level, block)
                block = smallest[effect.level]
        groups = [np.flatnonzero(block == own) for own in np.unique(block)]
        if (k := max(map(len, groups))) > MOST_LINKED:
            raise InputError(f"The random terms link {k:,} samples; the limit is {MOST_LINKED:,}. Use method='dream'.")
        self.members = np.array([np.pad(own, (0, k - len(own)), constant_values=n) for own in groups])

    @property
    def size(self) -> int:
        """The number of values in one gene's matrices."""
        dense = self.members.shape[1] > 1
        return self.members.size * (self.members.shape[1] + dense * self.layout.rank)

    def prior(self, theta: Floats) -> Floats:
        """K, as (gene, block, k, k), or (sample, gene) where the samples are independent."""
        total = 0.0
        for effect, factor in zip(self.covariances.effects, self.covariances.factors(theta), strict=True):
            level = np.append(effect.level, -1)[self.members]
            scaled = np.pad(effect.columns, ((0, 1), (0, 0)))[self.members] @ factor[:, None]
            total = total + np.einsum("gbia,gbja->gbij", scaled, scaled) * (level[:, :, None] == level[:, None])
        return np.ascontiguousarray(np.asarray(total)[..., 0, 0].T) if self.members.shape[1] == 1 else np.asarray(total)

    def select(self, prior: Floats, genes: Mask) -> Floats:
        return prior.compress(genes, axis=1 if prior.ndim == 2 else 0)

    def posterior(self, prior: Floats, weights: Floats) -> "Posterior":
        return (Posterior if prior.ndim == 2 else _Linked)(self, prior, weights)


class Posterior:
    """Of independent samples with precisions `weights`. V = K + W⁻¹ is their marginal covariance."""

    def __init__(self, structure: SampleCovariance, prior: Floats, weights: Floats) -> None:
        self._structure, self._weights = structure, weights
        self._gain: Floats = 1 + prior * weights
        self.variances: Floats = prior / self._gain

    def times(self, values: Floats) -> Floats:
        """C values."""
        return self.variances * values

    def log_det_random(self) -> Floats:
        """log |I + KW|."""
        return np.log(self._gain).sum(axis=0)

    def solve(self, score: Floats) -> Floats:
        """(X'V⁻¹X)⁻¹ X' score."""
        return self._information.solve(score)

    def log_det_fixed(self) -> Floats:
        return self._information.log_determinant()

    @cached_property
    def _information(self) -> Information:
        return Information(self._structure.layout, self._weights / self._gain)


class _Linked(Posterior):
    def __init__(self, structure: SampleCovariance, prior: Floats, weights: Floats) -> None:
        self._structure, self._weights = structure, weights
        self._gain = np.eye(prior.shape[-1]) + prior * self._in_blocks(weights)[:, :, None]
        self._matrix = np.linalg.solve(self._gain, prior)
        self.variances = self._in_samples(np.diagonal(self._matrix, axis1=2, axis2=3))

    def _in_blocks(self, values: Floats) -> Floats:
        return np.pad(values.T, ((0, 0), (0, 1)))[:, self._structure.members]

    def _in_samples(self, values: Floats) -> Floats:
        order = np.argsort(self._structure.members, axis=None)[: len(self._weights)]
        return np.ascontiguousarray(values.reshape(len(values), -1).T[order])

    def times(self, values: Floats) -> Floats:
        return self._in_samples(np.einsum("gbij,gbj->gbi", self._matrix, self._in_blocks(values)))

    def log_det_random(self) -> Floats:
        return np.linalg.slogdet(self._gain)[1].sum(axis=1)

    def solve(self, score: Floats) -> Floats:
        return np.linalg.solve(self._fixed, (score.T @ self._structure.layout.matrix())[..., None])[..., 0].T

    def log_det_fixed(self) -> Floats:
        return np.linalg.slogdet(self._fixed)[1]

    @cached_property
    def _fixed(self) -> Floats:
        x = np.moveaxis(self._in_blocks(self._structure.layout.matrix()), 0, -1)
        weighted = self._in_blocks(self._weights)[..., None] * x
        left, right = (a.reshape(len(a), -1, x.shape[-1]) for a in (weighted, x - self._matrix @ weighted))
        return left.mT @ right + 1e-12 * np.eye(x.shape[-1])

"""Linear mixed models for all genes at once, from weighted sums. docs/mathematics.md derives them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from scipy import sparse

from diffstate.arrays import Floats, Ints, Mask
from diffstate.errors import InputError
from diffstate.kernels.elimination import eliminate
from diffstate.parallel import pmap
from diffstate.stats.layout import Layout
from diffstate.stats.minimise import minimise
from diffstate.stats.random_effects import Covariances, RandomEffect

Output = TypeVar("Output")
MOST_SHARED_COLUMNS = 1500
_STARTS = np.array([0.3, 1.0, 2.0, 3.5])
_BLOCK_VALUES, _TILE_VALUES = 1 << 20, 1 << 13


@dataclass(frozen=True)
class Moments:
    """All that a model needs of its `n_rows` observations. The response is the last of the varying columns.

    `weight` (sample, gene) sums the weights, `first` (column, sample, gene) the weighted columns that vary within
    samples, and `second` (column, column, gene) their weighted products over all samples.
    """

    weight: Floats
    first: Floats
    second: Floats
    n_rows: int

    @classmethod
    def of(cls, values: Floats, weights: Floats) -> "Moments":
        """For one observation a sample. Genes are centred, which spares the sums of squares their rounding."""
        centred = values - values.mean(axis=0)
        first = weights * centred
        return cls(weights, first[None], np.einsum("ig,ig->g", first, centred)[None, None], len(values))

    @classmethod
    def join(cls, parts: Sequence["Moments"]) -> "Moments":
        weight, first, second = (
            np.concatenate(own, -1) for own in zip(*((m.weight, m.first, m.second) for m in parts), strict=True)
        )
        return cls(weight, first, second, parts[0].n_rows)

    def __getitem__(self, genes: slice) -> "Moments":
        return Moments(self.weight[:, genes], self.first[..., genes], self.second[..., genes], self.n_rows)


@dataclass(frozen=True)
class Evaluation:
    """A model at given covariances, in units of the residual variance. Genes are last in `reduced`."""

    log_det_random: Floats
    log_det_fixed: Floats
    squares: Floats
    reduced: Floats

    def solve(self, vectors: Floats) -> tuple[Floats, Floats]:
        """Estimates (gene, r) and unscaled covariances (gene, r, r) of contrasts of the leading coefficients."""
        system = np.moveaxis(self.reduced, -1, 0)
        usable = np.isfinite(self.log_det_fixed)[:, None, None]
        padded = np.eye(len(self.reduced) - 1, len(vectors)) @ vectors
        solved = np.linalg.solve(np.where(usable, system[:, :-1, :-1], np.eye(len(padded))), padded[None])
        return np.einsum("gp,gpr->gr", system[:, -1, :-1], solved), np.einsum("pq,gpr->gqr", padded, solved)


class MixedDesign:
    """The fixed and random columns of the samples, as sparse maps from their sums to cross-products."""

    def __init__(self, layout: Layout, effects: Sequence[RandomEffect]) -> None:
        self.layout, self.covariances = layout, Covariances(effects)
        largest = max(effects, key=lambda effect: effect.n_levels)
        is_local = [np.array_equal(effect.level, largest.level) for effect in effects]
        local, others = ([e for e, flag in zip(effects, is_local, strict=True) if flag == own] for own in (True, False))
        merged = RandomEffect("", largest.level, np.hstack([effect.columns for effect in local]))
        self.local_shape, self.local = (merged.n_levels, merged.width), merged.matrix()
        self.shared = sparse.hstack([*(effect.matrix() for effect in others), sparse.csr_array(layout.matrix())], "csr")
        if self.shared.shape[1] > MOST_SHARED_COLUMNS:
            raise InputError(
                f"Besides its largest random term the model has {self.shared.shape[1]:,} coefficients; the limit is "
                f"{MOST_SHARED_COLUMNS:,}. Drop a term with many levels, or pool its samples."
            )
        self.n_random = self.shared.shape[1] - layout.rank
        self.local_products = _products(self.local, sparse.hstack([sparse.csr_array(merged.columns), self.shared]))
        self.shared_products = _products(self.shared, self.shared)
        self.entries = self._entries(local, by_level=False), self._entries(others, by_level=True)

    def _entries(self, effects: Sequence[RandomEffect], by_level: bool) -> Ints:
        """Where each parameter stands in the Λ of these effects' columns."""
        covariances, entries, start = self.covariances, [], 0
        for effect in effects:
            own = np.flatnonzero(covariances.effect == covariances.effects.index(effect))
            for _ in range(effect.n_levels if by_level else 1):
                entries += [(start + covariances.row[t], start + covariances.column[t], t) for t in own]
                start += effect.width
        return np.array(entries, np.int64).reshape(-1, 3)

    def map(self, function: Callable[["MixedModel"], Output], moments: Moments) -> list[Output]:
        """Apply `function` to the models of blocks of genes, in parallel."""
        width = int(np.clip(_BLOCK_VALUES // (self.local_products.shape[0] + self.shared_products.shape[0]), 8, 2048))
        starts = range(0, moments.weight.shape[1], width)
        return pmap(lambda start: function(MixedModel(self, moments[start : start + width])), starts)


def _products(left: sparse.csr_array, right: sparse.csr_array) -> sparse.csr_array:
    """The map from the samples' weights to left' W right, flattened."""
    first = sparse.coo_array(left)
    second = sparse.coo_array(sparse.csr_array(right)[first.row])
    position = first.col[second.row].astype(np.int64) * right.shape[1] + second.col
    shape = left.shape[1] * right.shape[1], left.shape[0]
    return sparse.csr_array((first.data[second.row] * second.data, (position, first.row[second.row])), shape)


@dataclass(frozen=True)
class MixedFit:
    """`point` is on the scale of the search, with its `covariance`; `df` divides the residual sum of squares."""

    model: "MixedModel"
    point: Floats
    covariance: Floats
    converged: Mask
    df: int
    at_best: Evaluation

    @property
    def theta(self) -> Floats:
        return Covariances.theta(self.point, self.model.units)

    @property
    def variance(self) -> Floats:
        """Of the residuals."""
        return self.at_best.squares / self.df


class MixedModel:
    """The cross-products of one block of genes."""

    def __init__(self, design: MixedDesign, moments: Moments) -> None:
        self.design, self.moments, self.units = design, moments, design.covariances.units(moments.weight)
        self.genes, (n_varying, _, n_genes), m = (
            np.arange(len(self.units[0])),
            moments.first.shape,
            design.shared.shape[1],
        )
        local = [(design.local.T @ column)[:, None] for column in moments.first]
        constant = (design.local_products @ moments.weight).reshape(design.local.shape[1], -1, n_genes)
        self._local = np.concatenate([constant, *local], axis=1).reshape(*design.local_shape, -1, n_genes)
        self._shared = np.zeros((m + n_varying, m + n_varying, n_genes))
        self._shared[:m, :m] = (design.shared_products @ moments.weight).reshape(m, m, n_genes)
        self._shared[:m, m:] = np.stack([design.shared.T @ column for column in moments.first], axis=1)
        self._shared[m:, m:] = moments.second
        self.n_fixed = design.layout.rank + n_varying - 1

    def at(self, theta: Floats, genes: Ints, reduce: bool = True) -> Evaluation:
        """The model of each of `genes` at its column of `theta`."""
        size, kept, parts = self._local.shape[2], (self.n_fixed + 1) * reduce, []
        width, system = int(np.clip(_TILE_VALUES // size, 8, 512)), (self._local, self._shared, *self.design.entries)
        work = np.empty(size * size * width)
        for start in range(0, len(genes), width):
            own, n = slice(start, start + width), min(width, len(genes) - start)
            parts.append((np.empty((kept, kept, n)), np.zeros((3, n))))
            tile = np.ascontiguousarray(theta[:, own]), genes[own].astype(np.uint32)
            eliminate(*system, self.design.n_random, *tile, work[: size * size * n].reshape(size, size, n), *parts[-1])
        reduced, out = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
        # A gene that the model fits exactly has a deviance that is flat, not one that is undefined.
        return Evaluation(out[0], out[1], np.maximum(out[2], 1e-13 * self._shared[-1, -1, genes] + 1e-100), reduced)

    def at_point(self, point: Floats, genes: Ints, reduce: bool = True) -> Evaluation:
        return self.at(Covariances.theta(point, self.units[:, genes]), genes, reduce)

    def fit(self, reml: bool = True) -> MixedFit:
        """Maximise the restricted likelihood, or the plain one."""
        df = self.moments.n_rows - self.n_fixed * reml

        def deviance(point: Floats, genes: Ints) -> Floats:
            own = self.at_point(point, genes, reduce=False)
            return own.log_det_random + own.log_det_fixed * reml + df * np.log(own.squares)

        starts = np.multiply.outer(np.outer(self.design.covariances.diagonal, _STARTS), np.ones(len(self.genes)))
        best = minimise(deviance, starts)
        return MixedFit(self, best.point, best.covariance, best.converged, df, self.at_point(best.point, self.genes))

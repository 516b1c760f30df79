"""The Poisson and NB1 likelihoods of single cells, as functions of each sample's log rate."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from diffstate.arrays import Floats, Ints, Mask
from diffstate.kernels import cell_counts

_BINS = 20
_CHUNK_VALUES = 1 << 18


@dataclass(frozen=True)
class Curves:
    """One log-likelihood for each column. With no `nodes` it is Poisson's, divided by `scale`."""

    totals: Floats
    exposure: Floats
    constant: Floats
    alpha: Floats
    scale: Floats
    columns: Ints
    nodes: tuple[Floats, Ints] | None

    def select(self, chosen: Mask) -> "Curves":
        arrays = {name: a.compress(chosen, axis=-1) for name, a in vars(self).items() if name != "nodes"}
        return replace(self, **arrays)

    def derivatives(self, log_rate: Floats) -> tuple[Floats, Floats, Floats]:
        """The score, the observed information, and the derivative of the latter."""
        rate = np.exp(log_rate)
        expected = rate * self.exposure / self.scale
        score = self.totals / self.scale - expected
        if self.nodes is None:
            return score, expected, expected
        extra = np.empty((3, *rate.shape))
        cell_counts.node_derivatives(*self.nodes, self.columns, rate, self.alpha, extra)
        # Far below its peak the likelihood is not concave.
        return score + extra[0], np.maximum(expected - extra[1], expected / 20), expected - extra[2]

    def value(self, log_rate: Floats) -> Floats:
        rate, extra = np.exp(log_rate), np.zeros(len(self.alpha))
        if self.nodes is not None:
            cell_counts.node_values(*self.nodes, self.columns, rate, self.alpha, extra)
        return ((self.totals * log_rate - rate * self.exposure).sum(axis=0) + self.constant + extra) / self.scale


@dataclass(frozen=True)
class CellLikelihood:
    """Of `counts` (cells x genes), with the cells in order of `sample`, and means in proportion to `sizes`.

    Its own parameters are a slope for each of the cells' `covariates` and then, if `overdispersed`, asinh(√α),
    where the variance is (1 + α) times the mean. With `quasi`, a Poisson likelihood is divided by the cells' Pearson
    dispersion. `prior_count` is added to the average sample's total.
    """

    counts: sparse.csc_array
    sample: Ints
    sizes: Floats
    covariates: Floats
    overdispersed: bool
    quasi: bool
    prior_count: float

    @cached_property
    def _members(self) -> sparse.csr_array:
        return sparse.csr_array((np.ones(len(self.sample)), (self.sample, np.arange(len(self.sample)))))

    @cached_property
    def exposure(self) -> Floats:
        return (self._members @ self.sizes)[:, None]

    def _sample_sums(self, values: Floats) -> Floats:
        n_samples, n_genes = len(self.exposure), self.counts.shape[1]
        slots = self.sample[self.counts.indices] * n_genes + np.arange(n_genes).repeat(np.diff(self.counts.indptr))
        return np.bincount(slots, values, n_samples * n_genes).astype(np.float64).reshape(n_samples, n_genes)

    @cached_property
    def _sums(self) -> Floats:
        return self._sample_sums(self.counts.data)

    @cached_property
    def totals(self) -> Floats:
        return self._sums + self.prior_count * self.exposure / self.exposure.mean()

    @cached_property
    def pearson(self) -> Floats:
        """The variance of cells about their sample's rate over the mean, or 1 if that is more."""
        squares = self._sample_sums(self.counts.data.astype(np.float64) ** 2 / self.sizes[self.counts.indices])
        statistic = squares * self.exposure / np.maximum(self._sums, 1e-9) - self._sums
        return np.maximum(statistic.sum(axis=0) / np.maximum((np.bincount(self.sample) - 1) @ (self._sums > 0), 1), 1)

    def start(self) -> Floats:
        """The likelihood's own parameters, as (parameter, gene)."""
        slopes = np.zeros((self.covariates.shape[1], self.counts.shape[1]))
        return np.vstack([slopes, np.arcsinh(np.sqrt(self.pearson - 0.99))]) if self.overdispersed else slopes

    def curves(self, parameters: Floats, genes: Ints) -> Curves:
        """For each of `genes`, at its column of `parameters`."""
        slopes, columns = np.ascontiguousarray(parameters[: self.covariates.shape[1]]), genes
        if len(slopes):
            step, columns = max(1, _CHUNK_VALUES // len(self.sizes)), np.arange(len(genes))
            effects = (self.covariates @ slopes[:, start : start + step] for start in range(0, len(genes), step))
            exposure = np.hstack([self._members @ (self.sizes[:, None] * np.exp(np.minimum(e, 50))) for e in effects])
            nodes, constant = self._terms(slopes, genes)
        else:
            exposure, constant = np.tile(self.exposure, len(genes)), np.zeros(len(genes))
            nodes = self._plain_nodes if self.overdispersed else None
        alpha, totals = np.zeros(len(genes)), self.totals.take(genes, axis=1)
        if self.overdispersed:
            alpha = np.sinh(np.clip(parameters[-1], -10, 10)) ** 2 + 1e-100
            exposure *= np.log1p(alpha) / alpha
            constant -= self._sums.sum(axis=0)[genes] * np.log1p(alpha)
        scale = self.pearson[genes] if self.quasi and not self.overdispersed else np.ones(len(genes))
        return Curves(totals, exposure, constant, alpha, scale, columns, nodes)

    @cached_property
    def _plain_nodes(self) -> tuple[Floats, Ints] | None:
        return self._terms(np.empty((0, self.counts.shape[1])), np.arange(self.counts.shape[1]))[0]

    def _terms(self, slopes: Floats, genes: Ints) -> tuple[tuple[Floats, Ints] | None, Floats]:
        shape, counts = (len(genes), len(self.exposure)), self.counts
        bins, linear = np.zeros((*shape, _BINS * self.overdispersed, 4)), np.zeros(len(genes))
        cells = self.sample, np.log(self.sizes), self.covariates, slopes, np.log(np.arange(32.0).clip(1))
        cell_counts.bin_terms(counts.data, counts.indices, counts.indptr, genes, *cells, bins, linear)
        nodes = np.empty((*shape, 2 * bins.shape[2], 2)), np.empty(shape, np.int64)
        cell_counts.place_nodes(bins, *nodes)
        return nodes if self.overdispersed else None, linear

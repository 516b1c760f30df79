"""From runs of single cells to the moments of a linear mixed model, with or without voom's weights."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from diffstate.arrays import Floats, Ints
from diffstate.kernels.cells import trend_weights
from diffstate.stats.linear import predict
from diffstate.stats.mixed import MixedDesign, MixedModel, Moments
from diffstate.stats.sample_covariance import SampleCovariance
from diffstate.stats.voom import mean_variance_trend

_TABLE = 8192


@dataclass(frozen=True)
class CellWeights:
    """A cell's weight is `table` at `level` (sample, gene) + its `shift` + its covariates x `slopes`."""

    level: Floats
    slopes: Floats
    shift: Floats
    table: Floats

    def __getitem__(self, genes: slice) -> "CellWeights":
        level, slopes = (np.ascontiguousarray(array[:, genes]) for array in (self.level, self.slopes))
        return CellWeights(level, slopes, self.shift, self.table)


class CellDesign:
    """The cells' samples, in order, and their `covariates` (cell, column)."""

    def __init__(self, sample: Ints, covariates: Floats) -> None:
        self.sample, self.covariates = sample, np.ascontiguousarray(covariates)
        self._columns = np.column_stack([np.ones(len(sample)), covariates])
        self._pairs = np.triu_indices(self._columns.shape[1])
        self._products = self._columns[:, self._pairs[0]] * self._columns[:, self._pairs[1]]

    def moments(
        self, runs: Iterable[tuple[slice, Floats]], n_genes: int, weights: CellWeights | None = None
    ) -> Moments:
        """Each of `runs` has some cells of one sample and their values (cell, gene)."""
        size = self._columns.shape[1]
        first, second = np.zeros((size + 1, self.sample[-1] + 1, n_genes)), np.zeros((size + 1, size + 1, n_genes))
        for cells, values in runs:
            sample, weighted = self.sample[cells.start], values
            if weights is None:
                products = self._products[cells].sum(axis=0)[:, None]
            else:
                weighted, own = np.empty_like(values), (weights.shift[cells], self.covariates[cells])
                trend_weights(*own, weights.level[sample], weights.slopes, weights.table, weighted)
                products = self._products[cells].T @ weighted
                weighted *= values
            crossed = self._columns[cells].T @ weighted
            first[:size, sample] += products[:size]
            first[size, sample] += crossed[0]
            second[self._pairs] += products
            second[:size, size] += crossed
            second[size, size] += np.einsum("cg,cg->g", weighted, values)
        second[self._pairs[::-1]] = second[self._pairs]
        second[size] = second[:, size]
        return Moments(first[0], first[1:], second[1:, 1:], len(self.sample))


def voom_cell_weights(plain: Moments, design: MixedDesign, log_depth: Floats, mixed: bool) -> CellWeights:
    """Weights from the trend of a fit to the unweighted moments of log2 counts less the centred `log_depth`.

    With `mixed` that fit has the random effects, by maximum likelihood, as in variancePartition.
    """
    structure, rank = SampleCovariance(design.layout, design.covariances.effects), design.layout.rank

    def fit(model: MixedModel) -> tuple[Floats, ...]:
        best = model.fit(reml=False) if mixed else None
        theta = best.theta if best else np.zeros_like(model.units)
        evaluation = model.at(theta, model.genes)
        coefficients = np.nan_to_num(evaluation.solve(np.eye(model.n_fixed))[0].T)
        level, slopes, moments = predict(design.layout, coefficients[:rank]), coefficients[rank:], model.moments
        if best:
            residuals = moments.first[-1] - np.einsum("asg,ag->sg", moments.first[:-1], slopes) - moments.weight * level
            level += structure.posterior(structure.prior(theta), np.ascontiguousarray(moments.weight)).times(residuals)
        return level, slopes, evaluation.squares / (best.df if best else plain.n_rows - model.n_fixed)

    level, slopes, variance = (np.concatenate(parts, axis=-1) for parts in zip(*design.map(fit, plain), strict=True))
    trend = mean_variance_trend(plain.first[-1].sum(axis=0) / plain.n_rows, variance)
    low, per_step = trend.x[0], (_TABLE - 1) / max(float(np.ptp(trend.x)), 1e-9)
    table = trend(low + np.arange(_TABLE) / per_step) ** -4
    return CellWeights((level - low) * per_step, slopes * per_step, log_depth * per_step, table)

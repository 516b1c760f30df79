"""Mixed models on single cells, with a random intercept for each sample."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import sparse

from diffstate.arrays import Floats
from diffstate.data.cells import Cells, GeneBlock
from diffstate.errors import Untestable, unknown
from diffstate.methods.base import CellMethod, Fit, Problem
from diffstate.stats.cell_likelihood import CellLikelihood
from diffstate.stats.cell_linear import CellDesign, CellWeights, voom_cell_weights
from diffstate.stats.glmm import CountModel
from diffstate.stats.inference import moderate
from diffstate.stats.layout import Layout
from diffstate.stats.mixed import MixedDesign, MixedModel, Moments
from diffstate.stats.mixed_tests import Estimates, kenward_roger, satterthwaite
from diffstate.stats.random_effects import RandomEffect, replicate_df
from diffstate.stats.sample_covariance import SampleCovariance

_DF_METHODS = {"satterthwaite": satterthwaite, "kenward-roger": kenward_roger}
_DEPTH_POWERS, _LARGEST_DEPTH_GAP = 3, 2.5
_COVARIANCE_VALUES = 1 << 19


def _effects(problem: Problem) -> list[RandomEffect]:
    samples = RandomEffect.intercept("sample", np.arange(len(problem.counts)))
    return [samples, *(effect for effect in problem.random if effect.n_levels < samples.n_levels)]


def _normalised_depth(problem: Problem, cells: Cells) -> Floats:
    """As published, a cell's total. Otherwise with its sample's normalisation factor in it."""
    if problem.as_published:
        return cells.depth
    factors = problem.library_sizes / np.bincount(cells.sample, cells.depth)
    return cells.depth * (factors / np.exp(np.log(factors).mean()))[cells.sample]


def _fit(problem: Problem, parts: Sequence[Sequence[Estimates]], factor: Floats | float = 1.0) -> Fit:
    tests = []
    for hypothesis, *blocks in zip(problem.hypotheses, *parts, strict=True):
        own = Estimates.join(blocks)
        df = own.df if problem.as_published else np.minimum(own.df, replicate_df(hypothesis, problem.random))
        tests.append(own.rescaled(factor, df).tests(hypothesis, problem.lfc_threshold))
    return Fit(tests)


@dataclass(frozen=True)
class MmDream(CellMethod):
    """A linear mixed model of each cell's log CPM with voom's weights, or of its logcounts without.

    Parameters
    ----------
    ddf
        The degrees of freedom: "satterthwaite" or "kenward-roger".
    """

    name: ClassVar[str] = "mm-dream"
    values: ClassVar[tuple[str, ...]] = ("counts", "logcounts")
    mixed_weights: ClassVar[bool] = False
    moderates: ClassVar[bool] = False

    ddf: str = "satterthwaite"

    def __post_init__(self) -> None:
        if self.ddf not in _DF_METHODS:
            raise unknown("kind of degrees of freedom called", self.ddf, _DF_METHODS)

    def fit_cells(self, problem: Problem, cells: Cells) -> Fit:
        on_counts = cells.store.values is None
        log_depth = np.log2((_normalised_depth(problem, cells) if on_counts else cells.depth) + 1)
        log_depth -= log_depth.mean()
        covariates = cells.covariates if problem.as_published else self._with_depth(problem, cells, log_depth)
        design, within = MixedDesign(problem.layout, _effects(problem)), CellDesign(cells.sample, covariates)

        def moments(weights: CellWeights | None) -> Moments:
            def of_block(block: GeneBlock) -> Moments:
                log_counts = np.log2(2.0 * block.counts.data + 1, dtype=np.float64) if on_counts else None
                runs = block.dense(log_counts, -log_depth * on_counts)
                return within.moments(runs, block.counts.shape[1], weights and weights[block.genes])

            return Moments.join(cells.map(of_block))

        def fit(model: MixedModel) -> tuple[Floats, list[Estimates]]:
            best = model.fit()
            return best.at_best.squares, _DF_METHODS[self.ddf](best, problem.hypotheses)

        plain = moments(None)
        final = moments(voom_cell_weights(plain, design, log_depth, self.mixed_weights)) if on_counts else plain
        blocks, parts = zip(*design.map(fit, final), strict=True)
        if not self.moderates:
            return _fit(problem, parts)
        squares, df = np.concatenate(blocks), plain.n_rows - problem.layout.rank - covariates.shape[1]
        abundance = np.log(problem.counts.sum(axis=0))
        return _fit(problem, parts, moderate(squares, df, abundance, robust=True)[0] * df / squares)

    def _with_depth(self, problem: Problem, cells: Cells, log_depth: Floats) -> Floats:
        """A transformed count depends on the cell's depth, so a curve in it joins the covariates."""
        means = np.bincount(cells.sample, log_depth) / np.bincount(cells.sample)
        spread = (log_depth - means[cells.sample]).std()
        for hypothesis in problem.hypotheses:
            gap = np.abs(2 * means @ hypothesis.weights / np.abs(hypothesis.weights).sum(axis=0)).max()
            if gap > _LARGEST_DEPTH_GAP * spread + 0.01:
                raise Untestable(
                    f"the compared cells differ {2**gap:.1f}-fold in depth, with too little overlap for {self.name!r} "
                    "to tell depth from expression; use 'mm-nbinom' or 'hetql'"
                )
        if spread < 0.01:
            return cells.covariates
        powers = (log_depth[:, None] / log_depth.std()) ** np.arange(1, _DEPTH_POWERS + 1)
        return Layout.spanning(0 * cells.sample, np.hstack([cells.covariates, powers])).covariates


@dataclass(frozen=True)
class MmDream2(MmDream):
    """The same, with weights from the trend of a mixed fit."""

    name: ClassVar[str] = "mm-dream2"
    values: ClassVar[tuple[str, ...]] = ("counts",)
    mixed_weights: ClassVar[bool] = True


@dataclass(frozen=True)
class MmVst(MmDream):
    """A linear mixed model of variance-stabilised values, with moderated residual variances."""

    name: ClassVar[str] = "mm-vst"
    values: ClassVar[tuple[str, ...]] = ("vst", "vst-deseq2")
    moderates: ClassVar[bool] = True


class MmPoisson(CellMethod):
    """A Poisson mixed model of each cell's count."""

    name = "mm-poisson"
    overdispersed: ClassVar[bool] = False

    def fit_cells(self, problem: Problem, cells: Cells) -> Fit:
        structure, safe = SampleCovariance(problem.layout, _effects(problem)), not problem.as_published
        depth = _normalised_depth(problem, cells)
        common = cells.sample, depth / depth.mean(), np.ascontiguousarray(cells.covariates), self.overdispersed
        per_sample = 20 * (1 + cells.covariates.shape[1]) ** 3  # each slope multiplies the points that a search holds
        step = max(1, _COVARIANCE_VALUES // (structure.size + per_sample * len(problem.counts)))

        def fit(block: GeneBlock) -> list[list[Estimates]]:
            counts = sparse.csc_array(block.counts)
            parts = [counts[:, start : start + step] for start in range(0, counts.shape[1], step)]
            likelihoods = (CellLikelihood(part, *common, safe, 0.125 if safe else 1e-4) for part in parts)
            return [CountModel(own, structure, restricted=safe).estimates(problem.hypotheses) for own in likelihoods]

        return _fit(problem, [part for parts in cells.map(fit) for part in parts])


class MmNbinom(MmPoisson):
    """The same with a variance in proportion to the mean (NB1)."""

    name = "mm-nbinom"
    overdispersed = True

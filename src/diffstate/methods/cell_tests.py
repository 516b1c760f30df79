"""The muscat paper's tests that take cells as the replicates. They are baselines, and never a default."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy import sparse, special

from diffstate.arrays import Array, Floats, Ints
from diffstate.data.cells import Cells, GeneBlock
from diffstate.errors import Untestable
from diffstate.methods.base import CellMethod, Fit, Problem
from diffstate.schema import SIGNIFICANT_FDR
from diffstate.stats import hurdle, rank_tests
from diffstate.stats.fdr import benjamini_hochberg
from diffstate.stats.inference import GeneTests
from diffstate.stats.layout import Hypothesis, Layout
from diffstate.stats.linear import fit_linear
from diffstate.stats.modes import classify
from diffstate.stats.normalise import log_cpm

_DENSE_VALUES = 1 << 18


class _Baseline(CellMethod):
    values: ClassVar[tuple[str, ...]] = ("logcounts", "vst", "vst-deseq2")
    has_threshold = signed = False
    fits_designs = False
    random_terms = "none"
    caveat = (
        "This method treats cells as independent replicates. It does not account for variation between samples, so "
        "its p-values can be far too small. Use it as a baseline, not as evidence of a change."
    )


def _tests(
    problem: Problem, hypothesis: Hypothesis, stat: Floats, p_value: Floats, df: Floats | float = np.nan
) -> GeneTests:
    """With the fold change of the pseudobulks, which these tests do not estimate."""
    none = np.full(len(stat), np.nan)
    coefficients = fit_linear(log_cpm(problem.counts, problem.library_sizes, 0.5), problem.layout).coefficients
    log2fc = none if hypothesis.joint else hypothesis.vector @ coefficients
    return GeneTests(log2fc, none, stat, np.full(len(stat), df), p_value)


def _cell_sides(problem: Problem, cells: Cells, name: str, most: float = np.inf) -> list[Ints]:
    if not all(0 < sides.max() < most and (sides >= 0)[cells.sample].sum() > 3 for sides in problem.sides):
        raise Untestable(f"{name!r} compares {'two ' * (most == 2)}groups of cells, which a contrast here is not")
    return [sides[cells.sample] for sides in problem.sides]


class AdGroup(_Baseline):
    """The k-sample Anderson-Darling test of whether the groups' cells have one distribution."""

    name = "ad-group"

    def _groups(self, sides: Ints, cells: Cells) -> Ints:
        return sides

    def fit_cells(self, problem: Problem, cells: Cells) -> Fit:
        groupings = [self._groups(sides, cells) for sides in _cell_sides(problem, cells, self.name)]

        def test(block: GeneBlock) -> Floats:
            values = block.by_gene()
            return np.array([rank_tests.anderson_darling(values, groups) for groups in groupings])

        found = np.concatenate(cells.map(test), axis=-1)
        return Fit([_tests(problem, h, *own) for h, own in zip(problem.hypotheses, found, strict=True)])


class AdSample(AdGroup):
    """The same test of whether all samples of the compared groups have one distribution."""

    name = "ad-sample"

    def _groups(self, sides: Ints, cells: Cells) -> Ints:
        return np.where(sides < 0, -1, np.unique(cells.sample[sides >= 0]).searchsorted(cells.sample))


@dataclass(frozen=True)
class Scdd(_Baseline):
    """scDD without permutations: a Kolmogorov-Smirnov test of the non-zero values.

    Parameters
    ----------
    test_zeros
        Also test the share of zeros, given each cell's detection rate. The p-value is then Fisher's combination of
        the columns `p_nonzero` and `p_zeros`.
    classify
        Add a `category` for the hits: DE, DP, DM, DB, NC (no call) or, for a change in zeros alone, DZ.
    """

    name: ClassVar[str] = "scdd"

    test_zeros: bool = False
    classify: bool = False

    def fit_cells(self, problem: Problem, cells: Cells) -> Fit:
        pairs = zip(problem.hypotheses, _cell_sides(problem, cells, self.name, 2), strict=True)
        return Fit([self._test(problem, hypothesis, cells, sides) for hypothesis, sides in pairs])

    def _test(self, problem: Problem, hypothesis: Hypothesis, cells: Cells, sides: Ints) -> GeneTests:
        gap, p_nonzero = np.hstack(
            cells.map(lambda block: np.array(rank_tests.kolmogorov_smirnov(block.by_gene(), sides)))
        )
        p_value, level, extra = p_nonzero, SIGNIFICANT_FDR / (1 + self.test_zeros), dict[str, Array]()
        category = np.full(len(gap), "NS", object)
        if self.test_zeros:
            p_zeros = _test_zeros(cells, sides)
            both = special.chdtrc(4, -2 * np.log(np.maximum(p_nonzero * p_zeros, 1e-320)))
            p_value, extra = (
                np.where(np.isnan(both), np.fmin(p_nonzero, p_zeros), both),
                {"p_nonzero": p_nonzero, "p_zeros": p_zeros},
            )
            category[benjamini_hochberg(p_zeros) < level] = "DZ"
        if self.classify:
            hits = benjamini_hochberg(p_nonzero) < level
            category[hits] = [kind for own in cells.map(lambda b: _classify(b, sides, hits[b.genes])) for kind in own]
            extra["category"] = category
        return replace(_tests(problem, hypothesis, gap, p_value), extra=extra, expressed=~np.isnan(p_value))


def _classify(block: GeneBlock, sides: Ints, hits: Array) -> list[str]:
    values = block.by_gene()
    columns = (slice(*values.indptr[gene : gene + 2]) for gene in np.flatnonzero(hits))
    return [classify(*(values.data[own][sides[values.indices[own]] == side] for side in (0, 1))) for own in columns]


def _in_dense_parts(matrix: sparse.csc_array) -> list[sparse.csc_array]:
    step = max(1, _DENSE_VALUES // matrix.shape[0])
    return [matrix[:, start : start + step] for start in range(0, matrix.shape[1], step)]


def _test_zeros(cells: Cells, sides: Ints) -> Floats:
    """Wald p-values of the side in a logistic regression; NaN for a gene without zeros."""
    used = np.flatnonzero(sides >= 0)
    detected = np.sum(cells.map(lambda block: np.diff(block.counts.indptr)), axis=0)
    design = np.column_stack([np.ones(len(used)), sides[used], detected[used]])
    layout = Layout.of(design)
    weights = Hypothesis.of(layout, design, [0, 1, 0]).weights[:, 0]

    def test(counts: sparse.csc_array) -> Floats:
        expressed = counts.toarray()[used] > 0
        fit = hurdle.fit_logistic(expressed.astype(np.float64), np.ones(len(used)), layout)
        contrast = weights @ fit.design
        z = fit.coefficients @ contrast / np.sqrt(fit.covariance @ contrast @ contrast)
        return np.where(expressed.all(axis=0), np.nan, 2 * special.ndtr(-np.abs(z)))

    return np.concatenate(cells.map(lambda b: np.concatenate(list(map(test, _in_dense_parts(b.counts.tocsc()))))))


class Mast(_Baseline):
    """MAST's hurdle model and likelihood-ratio test."""

    name = "mast"
    values = ("logcounts",)
    fits_designs = True

    def fit_cells(self, problem: Problem, cells: Cells) -> Fit:
        layouts, row = [problem.layout, *(hypothesis.null for hypothesis in problem.hypotheses)], cells.sample
        if cells.covariates.size:
            layouts = [Layout(own.block[row], np.hstack([own.covariates[row], cells.covariates])) for own in layouts]
            row = np.arange(len(row))
        trials, constant = np.bincount(row).astype(np.float64), Layout.one_way(np.zeros(row[-1] + 1))

        def fit(values: sparse.csc_array) -> Floats:
            gene, shape = np.arange(values.shape[1]).repeat(np.diff(values.indptr)), (len(trials), values.shape[1])
            slots = row[values.indices] * shape[1] + gene
            n, sums = (np.bincount(slots, own, np.prod(shape)).reshape(shape) * 1.0 for own in (None, values.data))
            squares = np.bincount(gene, values.data**2, shape[1]).astype(np.float64)
            parts = [
                (*hurdle.expressed_squares(n, sums, squares, own), hurdle.fit_logistic(n, trials, own).deviance)
                for own in layouts
            ]
            return np.array([(*hurdle.expressed_squares(n, sums, squares, constant), n.sum(axis=0)), *parts])

        def fit_block(block: GeneBlock) -> Floats:
            values = block.by_gene()
            return np.concatenate(
                [fit(part) for part in (_in_dense_parts(values) if cells.covariates.size else [values])], -1
            )

        (overall, overall_df, n), (squares, df, deviance), *nulls = np.concatenate(cells.map(fit_block), axis=-1)
        prior_squares, tests = hurdle.variance_prior(overall, overall_df), []
        for hypothesis, (null_squares, null_df, null_deviance) in zip(problem.hypotheses, nulls, strict=True):
            continuous = np.where(df > 1, n * np.log((null_squares + prior_squares) / (squares + prior_squares)), 0)
            stat, total_df = (
                np.maximum(continuous + null_deviance - deviance, 0),
                hypothesis.df + (null_df - df) * (df > 1),
            )
            tests.append(_tests(problem, hypothesis, stat, special.chdtrc(total_df, stat), total_df))
        return Fit(tests)

"""Changes in the shape of a gene's distribution and in its detection, with samples as the replicates."""

from dataclasses import replace

import numpy as np

from diffstate.arrays import Array, Floats, Ints, Mask
from diffstate.data.block import Block
from diffstate.data.pseudobulk import Pseudobulk
from diffstate.data.sums import sum_cells
from diffstate.data.units import Units
from diffstate.data.values import CellValues
from diffstate.errors import Untestable
from diffstate.methods.base import Fit, Problem, abundant_sizes
from diffstate.methods.hetql import HetQL
from diffstate.schema import SIGNIFICANT_FDR
from diffstate.stats.fdr import benjamini_hochberg
from diffstate.stats.inference import GeneTests, moderated_tests
from diffstate.stats.shape import clumping, shows_shape

# Most real changes move the mean, so its test keeps most of the level.
_MEAN_SHARE = 0.75


def _parts(first: Mask, second: Mask, names: tuple[str, str]) -> Array:
    return np.array(["", *names, "both"], object)[first + 2 * second]


def _cells(problem: Problem) -> Floats:
    if problem.effective_cells is None:
        raise Untestable("the samples' numbers of cells are not known")
    return problem.effective_cells


class Distribution(HetQL):
    """hetql's test of the mean, combined with a moderated test of the dispersion between a sample's cells."""

    name = "distribution"
    values = ("counts",)
    has_threshold = signed = False
    extra_layer = "sum_of_squares"

    def summarise(self, pseudobulk: Pseudobulk, units: Units, eligible: Ints) -> Floats:
        def square(block: Block) -> Block:
            return block.with_values(np.square(block.values, dtype=np.float64))

        return sum_cells(pseudobulk.cells()[0], units.of_row, "Summing squares", square).sums

    def fit(self, problem: Problem) -> Fit:
        fit = super().fit(problem)
        shapes = self._test_shapes(problem)
        return replace(fit, tests=[_combine(mean, *shape) for mean, shape in zip(fit.tests, shapes, strict=True)])

    def _test_shapes(self, problem: Problem) -> Floats:
        """Hypotheses x (statistic, p-value) x genes, with NaN where a gene has too few counts to show a shape."""
        cells, found = _cells(problem), np.full((len(problem.hypotheses), 2, problem.counts.shape[1]), np.nan)
        if not (genes := shows_shape(problem.counts, cells)).any():
            return found
        counts, squares = problem.counts[:, genes], problem.layer(self.extra_layer)[:, genes]
        values, weights = clumping(counts, squares, problem.pseudobulk.counts[problem.units].sum(axis=1), cells)
        tests = moderated_tests(values, problem.layout, problem.hypotheses, weights, trend=np.log(weights.sum(axis=0)))
        for own, test, sides in zip(found, tests, problem.sides, strict=True):
            own[:, genes] = test.stat, test.p_value
            for side in np.unique(sides[sides >= 0]):
                own[:, ~shows_shape(problem.counts[sides == side], cells[sides == side])] = np.nan
        return found


def _combine(mean: GeneTests, stat_shape: Floats, p_shape: Floats) -> GeneTests:
    """Simes' test with weights. A part drives a hit if it would be one by its own share of the level."""
    alone = mean.p_value / _MEAN_SHARE, p_shape / (1 - _MEAN_SHARE)
    both = np.minimum(np.minimum(*alone), np.maximum(mean.p_value, p_shape))
    p_value = np.where(np.isnan(p_shape), mean.p_value, both)
    hits = benjamini_hochberg(p_value) <= SIGNIFICANT_FDR
    first, second = (own <= SIGNIFICANT_FDR * hits.mean() for own in alone)
    driver = _parts(hits & (first | ~second), hits & (second | ~first) & ~np.isnan(p_shape), ("mean", "shape"))
    extra = {"driver": driver, "p_mean": mean.p_value, "p_shape": p_shape, "stat_shape": stat_shape}
    return replace(mean, p_value=p_value, extra=extra | mean.extra)


class Detection(HetQL):
    """hetql on the number of cells that would express the gene if all samples were as shallow as the shallowest."""

    name = "detection"
    values = ("counts",)
    extra_layer = "n_expressing_at_equal_depth"

    def summarise(self, pseudobulk: Pseudobulk, units: Units, eligible: Ints) -> Floats:
        assert units.n_cells is not None
        kept_share, with_counts = np.ones(len(units) + 1), eligible[pseudobulk.counts[eligible].any(axis=1)]
        for own in np.split(with_counts, np.flatnonzero(np.diff(units.cell_type[with_counts])) + 1):
            depth = abundant_sizes(pseudobulk.counts[own]) / units.n_cells[own]
            kept_share[own] = depth.min() / depth
        log_lost, most = np.log(np.maximum(1 - kept_share, 1e-300))[units.of_row], float(units.n_cells.max())

        def chance(block: Block) -> Block:
            return block.with_values(-np.expm1(np.fmax(block.values, 0) * block.per_value(log_lost)))

        return sum_cells(
            pseudobulk.cells()[0], units.of_row, "Equalising depth", CellValues(chance, most).summable
        ).sums

    def fit(self, problem: Problem) -> Fit:
        cells = problem.pseudobulk.obs["n_cells"].to_numpy(np.float64)[problem.units]
        # A thinned count is less noisy than a Poisson one. Dividing it by the share kept puts that right.
        depth = problem.library_sizes / cells
        gain = depth / depth.min()
        counts = problem.layer(self.extra_layer) * gain[:, None]
        return super().fit(replace(problem, counts=counts, library_sizes=cells * gain, given_sizes=True))


class TwoStage(Detection):
    """Screen on expression and detection together, then confirm each in the genes that pass (Van den Berge 2017)."""

    name = "two-stage"
    has_threshold = signed = False

    def fit(self, problem: Problem) -> Fit:
        fit, detection = HetQL.fit(self, problem), super().fit(problem)
        return replace(fit, tests=[_in_stages(*pair) for pair in zip(fit.tests, detection.tests, strict=True)])


def _in_stages(expression: GeneTests, detection: GeneTests) -> GeneTests:
    p_values = np.maximum([expression.p_value, detection.p_value], 1e-300)
    screening = 2 / (1 / p_values).sum(axis=0)
    passed = benjamini_hochberg(screening) <= SIGNIFICANT_FDR
    first, second = passed & (p_values <= SIGNIFICANT_FDR * passed.mean())
    extra = {
        "confirmed": _parts(first, second, ("expression", "detection")),
        "p_expression": expression.p_value,
        "p_detection": detection.p_value,
        "log2fc_detection": detection.log2fc,
    }
    return replace(expression, p_value=screening, extra=extra | expression.extra)

"""limma's linear models with moderated variances, under each way of weighing the observations."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from diffstate.arrays import Floats, Ints, Numbers
from diffstate.labels import as_list, find_level
from diffstate.methods.base import Fit, Method, Problem
from diffstate.stats.block_correlation import consensus_correlation, correlated_tests
from diffstate.stats.inference import moderated_tests
from diffstate.stats.normalise import log_cpm
from diffstate.stats.voom import voom_by_group, voom_weights, voom_with_quality_weights


class _Linear(Method):
    """A random intercept in the design becomes one correlation within its levels, for all genes."""

    random_terms = "block"

    @staticmethod
    def _test(problem: Problem, values: Floats, weights: Numbers = 1.0, trend: bool = False) -> Fit:
        layout, hypotheses = problem.layout, problem.hypotheses
        if not problem.random:
            return Fit(moderated_tests(values, layout, hypotheses, weights, trend=trend, **problem.options))
        (effect,), each = problem.random, np.broadcast_to(weights, values.shape)
        correlation = consensus_correlation(values, each, layout, effect.level)
        tests = correlated_tests(values, each, effect.level, correlation, hypotheses, trend=trend, **problem.options)
        return Fit(tests, notes=[f"the consensus correlation of {effect.name} is {correlation:.3f}"])


class Voom(_Linear):
    """Weights from one mean-variance trend."""

    name = "voom"

    def fit(self, problem: Problem) -> Fit:
        voomed = voom_weights(problem.counts, problem.library_sizes, problem.layout)
        return self._test(problem, voomed.values, voomed.weights)


class VoomQW(_Linear):
    """voom with a quality weight for each sample."""

    name = "voom-qw"
    weighs_samples = True

    def _groups(self, problem: Problem) -> Ints:
        return np.arange(len(problem.counts))

    def fit(self, problem: Problem) -> Fit:
        data = problem.counts, problem.library_sizes, problem.layout
        voomed, sample_weights = voom_with_quality_weights(*data, self._groups(problem))
        return replace(self._test(problem, voomed.values, voomed.weights), sample_weights=sample_weights)


class VoomQWB(VoomQW):
    """voom with a quality weight for each group."""

    name = "voom-qwb"
    uses_groups = needs_groups = True
    weighs_samples = False

    def _groups(self, problem: Problem) -> Ints:
        return problem.groups


@dataclass(frozen=True)
class VoomByGroup(_Linear):
    """voom with a mean-variance trend for each group.

    Parameters
    ----------
    dynamic
        The groups that take the trend of all samples in place of their own. By default, those with one or two
        samples in the cell type. A group of one always does.
    """

    name: ClassVar[str] = "voom-by-group"
    uses_groups: ClassVar[bool] = True
    needs_groups: ClassVar[bool] = True

    dynamic: Any = None

    def _chosen(self, column: str, levels: list[str]) -> list[int]:
        return [levels.index(find_level(level, levels, column)) for level in as_list(self.dynamic)]

    def check_groups(self, column: str, levels: list[str]) -> None:
        if self.dynamic is not None:
            self._chosen(column, levels)

    def fit(self, problem: Problem) -> Fit:
        groups, sizes = np.unique(problem.groups, return_counts=True)
        chosen = sizes == 2 if self.dynamic is None else np.isin(groups, self._chosen("", problem.group_names))
        overall = groups[chosen | (sizes == 1)]
        voomed = voom_by_group(problem.counts, problem.library_sizes, problem.layout, problem.groups, overall)
        notes = [f"the group {problem.group_names[group]!r} uses the trend of all samples" for group in overall]
        fit = self._test(problem, *voomed)
        return replace(fit, notes=[*notes, *fit.notes])


class LimmaTrend(_Linear):
    """Means of cells' transformed values, or log CPM of summed counts, with a trend in the prior variance."""

    name = "limma-trend"
    values = ("logcounts", "vst", "vst-deseq2", "counts")

    def fit(self, problem: Problem) -> Fit:
        values = log_cpm(problem.counts, problem.library_sizes) if problem.means is None else problem.means
        return self._test(problem, values, trend=True)

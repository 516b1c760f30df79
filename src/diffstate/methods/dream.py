"""Mixed models on pseudobulks."""

from dataclasses import dataclass
from typing import ClassVar

from diffstate.methods.base import Fit, Method, Problem
from diffstate.methods.hetql import variance_notes
from diffstate.stats.dream import dream_weights, moderated_mixed_tests
from diffstate.stats.inference import moderated_tests


@dataclass(frozen=True)
class Dream(Method):
    """A linear mixed model of log CPM, with weights for each sample's depth, number of cells and group.

    Parameters
    ----------
    moderate
        Whether genes share information on their variances. Without it the tests are lmerTest's.
    """

    name: ClassVar[str] = "dream"
    uses_groups: ClassVar[bool] = True
    weighs_samples: ClassVar[bool] = True
    random_terms: ClassVar[str] = "any"

    moderate: bool = True

    def fit(self, problem: Problem) -> Fit:
        data = problem.counts, problem.library_sizes, problem.layout, problem.random, problem.groups
        weighted = dream_weights(*data, problem.effective_cells)
        values, weights, hypotheses = weighted.values, weighted.weights, problem.hypotheses
        if problem.random:
            tests = moderated_mixed_tests(
                values, weights, problem.random, hypotheses, moderate=self.moderate, **problem.options
            )
        else:
            tests = moderated_tests(values, problem.layout, hypotheses, weights, trend=True, **problem.options)
        return Fit(tests, weighted.samples.weight, variance_notes(weighted.samples, problem))

"""edgeR's negative binomial tests."""

from diffstate.methods.base import Fit, Method, Problem
from diffstate.stats.edger_v3 import fit_tagwise, trended_quasi_likelihood_tests
from diffstate.stats.quasi_likelihood import fit_quasi_likelihood


class EdgerQL(Method):
    """The bias-adjusted quasi-likelihood F-test of edgeR 4."""

    name = "edger-ql"

    def fit(self, problem: Problem) -> Fit:
        model = fit_quasi_likelihood(problem.counts, problem.layout, problem.library_sizes, robust=problem.robust)
        return Fit([model.test(hypothesis, problem.lfc_threshold) for hypothesis in problem.hypotheses])


class EdgerQLv3(Method):
    """The quasi-likelihood F-test of edgeR 3, at trended dispersions."""

    name = "edger-ql-v3"

    def fit(self, problem: Problem) -> Fit:
        data = problem.counts, problem.layout, problem.library_sizes, problem.hypotheses
        return Fit(trended_quasi_likelihood_tests(*data, robust=problem.robust, lfc_threshold=problem.lfc_threshold))


class EdgerLRT(Method):
    """The likelihood-ratio test at each gene's moderated dispersion."""

    name = "edger-lrt"

    def fit(self, problem: Problem) -> Fit:
        model = fit_tagwise(problem.counts, problem.layout, problem.library_sizes, robust=problem.robust)
        return Fit([model.test(hypothesis, problem.lfc_threshold) for hypothesis in problem.hypotheses])

"""DESeq2's Wald test."""

import numpy as np

from diffstate.arrays import Floats
from diffstate.methods.base import Fit, Method, Problem
from diffstate.stats.deseq2 import deseq2_tests
from diffstate.stats.normalise import median_ratio_sizes


class Deseq2(Method):
    """With its own size factors, and without Cook's filter, outlier replacement or independent filtering."""

    name = "deseq2"
    has_robust = False

    def library_sizes(self, counts: Floats) -> Floats:
        sizes = median_ratio_sizes(counts)
        return super().library_sizes(counts) if sizes is None else sizes

    def fit(self, problem: Problem) -> Fit:
        # DESeq2's moment estimates depend on the overall scale of its size factors, so keep that scale.
        own = median_ratio_sizes(problem.counts)
        scale = 0.0 if own is None else np.log(own).mean()
        sizes = problem.library_sizes * np.exp(scale - np.log(problem.library_sizes).mean())
        tests = deseq2_tests(problem.counts, problem.layout, sizes, problem.hypotheses, problem.lfc_threshold)
        return Fit(tests, notes=["every gene has a zero, so TMM stands in for DESeq2's size factors"] * (own is None))

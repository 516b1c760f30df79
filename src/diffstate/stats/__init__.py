"""The statistical steps, on plain arrays. Matrices are samples x genes, as in AnnData."""

from diffstate.stats.bcv import common_bcv
from diffstate.stats.deseq2 import deseq2_tests
from diffstate.stats.dispersion import common_dispersion, dispersion_curves
from diffstate.stats.ebayes import Prior, likelihood_prior, moment_prior
from diffstate.stats.edger_v3 import fit_tagwise, trended_quasi_likelihood_tests
from diffstate.stats.fdr import benjamini_hochberg
from diffstate.stats.filter import expressed_genes
from diffstate.stats.hetql import fit_hetql
from diffstate.stats.inference import GeneTests, moderated_tests
from diffstate.stats.layout import Hypothesis, Layout
from diffstate.stats.linear import fit_linear
from diffstate.stats.nb_glm import average_log_cpm, fit_nb
from diffstate.stats.nb_tests import NbModel
from diffstate.stats.normalise import log_cpm, median_ratio_sizes, tmm_factors
from diffstate.stats.quasi_likelihood import fit_quasi_likelihood
from diffstate.stats.robust_ebayes import robust_likelihood_prior, robust_moment_prior
from diffstate.stats.shrinkage import shrink_estimates
from diffstate.stats.voom import voom_by_group, voom_weights, voom_with_quality_weights

__all__ = [
    "GeneTests",
    "Hypothesis",
    "Layout",
    "NbModel",
    "Prior",
    "average_log_cpm",
    "benjamini_hochberg",
    "common_bcv",
    "common_dispersion",
    "deseq2_tests",
    "dispersion_curves",
    "expressed_genes",
    "fit_hetql",
    "fit_linear",
    "fit_nb",
    "fit_quasi_likelihood",
    "fit_tagwise",
    "likelihood_prior",
    "log_cpm",
    "median_ratio_sizes",
    "moderated_tests",
    "moment_prior",
    "robust_likelihood_prior",
    "robust_moment_prior",
    "shrink_estimates",
    "tmm_factors",
    "trended_quasi_likelihood_tests",
    "voom_by_group",
    "voom_weights",
    "voom_with_quality_weights",
]

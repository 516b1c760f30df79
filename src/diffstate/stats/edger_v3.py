"""edgeR 3's two pipelines, both of which start from a trend of dispersion on abundance."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from diffstate.arrays import Floats
from diffstate.stats.dispersion import DispersionCurves, dispersion_curves
from diffstate.stats.inference import GeneTests
from diffstate.stats.layout import Hypothesis, Layout
from diffstate.stats.nb_glm import GlmFit, fit_nb
from diffstate.stats.nb_tests import NbModel
from diffstate.stats.quasi_likelihood import moderated, plain_variances


def _model(
    counts: Floats,
    layout: Layout,
    library_sizes: Floats,
    dispersion: Floats | float,
    start: GlmFit | None = None,
) -> NbModel:
    fit = fit_nb(counts, layout, np.log(library_sizes)[:, None], dispersion, start)
    return NbModel(counts, layout, library_sizes, dispersion, fit)


def tagwise_dispersions(
    counts: Floats, layout: Layout, library_sizes: Floats, robust: bool = False
) -> tuple[DispersionCurves, Floats, GlmFit | None]:
    """The likelihoods, each gene's dispersion shrunk towards the trend, and a fit to start from."""
    curves = dispersion_curves(counts, layout, library_sizes)
    kept = curves.informative
    trended = _model(counts[:, kept], layout, library_sizes, curves.trended()[kept])
    _, _, prior = plain_variances(trended, curves.abundance[kept], robust=robust)
    return curves, curves.tagwise(prior.df / layout.df_residual), trended.fit if kept.all() else None


def fit_tagwise(counts: Floats, layout: Layout, library_sizes: Floats, *, robust: bool = False) -> NbModel:
    """A fit at each gene's own dispersion, for likelihood-ratio tests."""
    return _model(counts, layout, library_sizes, *tagwise_dispersions(counts, layout, library_sizes, robust)[1:])


def trended_quasi_likelihood_tests(
    counts: Floats,
    layout: Layout,
    library_sizes: Floats,
    hypotheses: Sequence[Hypothesis],
    *,
    robust: bool = False,
    lfc_threshold: float = 0.0,
) -> list[GeneTests]:
    """Quasi-likelihood F-tests at the trended dispersions (Lund et al. 2012).

    A gene whose fitted variance falls below Poisson's gets no smaller a p-value than the Poisson test gives.
    """
    curves = dispersion_curves(counts, layout, library_sizes)
    dispersion = curves.trended()
    model = _model(counts, layout, library_sizes, dispersion)
    model = moderated(model, *plain_variances(model, curves.abundance, robust=robust))
    tests = [model.test(hypothesis, lfc_threshold) for hypothesis in hypotheses]
    below = model.scale * (1 + dispersion * np.exp(model.fit.log_mean.min(axis=0))) < 1
    if not below.any():
        return tests
    poisson = _model(counts[:, below], layout, library_sizes, 0.0)

    def bounded(test: GeneTests, hypothesis: Hypothesis) -> GeneTests:
        bound = np.zeros(len(below))
        bound[below] = poisson.test(hypothesis, lfc_threshold).p_value
        return replace(test, p_value=np.maximum(test.p_value, bound))

    return [bounded(*pair) for pair in zip(tests, hypotheses, strict=True)]

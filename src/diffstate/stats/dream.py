"""Weighted, moderated mixed models of pseudobulks. docs/mathematics.md gives the reasons."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from diffstate.arrays import Floats, Ints
from diffstate.stats.ebayes import likelihood_prior
from diffstate.stats.inference import GeneTests
from diffstate.stats.layout import Hypothesis, Layout
from diffstate.stats.linear import fit_linear, predict
from diffstate.stats.mixed import MixedDesign, MixedModel, Moments
from diffstate.stats.mixed_tests import Estimates, kenward_roger, satterthwaite
from diffstate.stats.random_effects import RandomEffect, absorbing, replicate_df
from diffstate.stats.robust_ebayes import robust_likelihood_prior
from diffstate.stats.sample_dispersion import SampleDispersions, sample_dispersions

_ABUNDANT_GENES, _FEWEST_FOR_TREND = 500, 100


@dataclass(frozen=True)
class Weighted:
    """log2 CPM and their precisions, as samples x genes."""

    values: Floats
    weights: Floats
    samples: SampleDispersions


def dream_weights(
    counts: Floats,
    library_sizes: Floats,
    layout: Layout,
    effects: Sequence[RandomEffect],
    groups: Ints,
    effective_cells: Floats | None = None,
) -> Weighted:
    """The inverse of 1 / fitted count + the sample's dispersion, which is what the random effects leave."""
    log_millions = np.log2((library_sizes[:, None] + 1) / 1e6)
    values = np.log2(counts + 0.5) - log_millions
    fitted = np.exp2(predict(layout, fit_linear(values, layout).coefficients) + log_millions)
    within = absorbing(layout, effects) if effects else layout
    within = within if within.df_residual >= max(2, layout.df_residual / 4) else layout
    top = np.argsort(-values.sum(axis=0), kind="stable")[:_ABUNDANT_GENES]
    variances = fit_linear(values[:, top], within).residual_squares * np.log(2) ** 2 / within.df_residual
    common = np.mean(np.minimum(variances, 5 * np.median(variances)) - (1 / fitted[:, top]).mean(axis=0))
    common = max(common, np.median(variances) / 10)
    samples = sample_dispersions(counts.take(top, axis=1), within, library_sizes, common, groups, effective_cells)
    return Weighted(values, 1 / (1 / fitted + samples.dispersion[:, None]), samples)


def moderated_mixed_tests(
    values: Floats,
    weights: Floats,
    effects: Sequence[RandomEffect],
    hypotheses: Sequence[Hypothesis],
    *,
    moderate: bool = True,
    robust: bool = False,
    lfc_threshold: float = 0.0,
    most_prior_df: float = np.inf,
) -> list[GeneTests]:
    """REML and Satterthwaite's df for each column of `values`, then empirical Bayes on each contrast's own variance."""
    design, moments = MixedDesign(hypotheses[0].layout, effects), Moments.of(values, weights)

    def fit(model: MixedModel) -> tuple[Floats, Floats, list[Estimates]]:
        best = model.fit()
        factors = design.covariances.factors(best.theta)
        components = design.covariances.entries([factor @ factor.mT for factor in factors])
        found = satterthwaite(best, hypotheses)
        if moderate and any(effect.width > 1 for effect in effects):
            # An estimated correlation of intercepts and slopes flatters the plain standard error.
            wider = (own.variance for own in kenward_roger(best, hypotheses))
            found = [own.rescaled(np.fmax(v / own.variance, 1), own.df) for own, v in zip(found, wider, strict=True)]
        return components, best.variance, found

    variances, residual, parts = zip(*design.map(fit, moments), strict=True)
    found = [Estimates.join(own) for own in zip(*parts, strict=True)]
    if not moderate:
        return [own.tests(hypothesis, lfc_threshold) for own, hypothesis in zip(found, hypotheses, strict=True)]
    typical = np.sqrt(np.abs(np.median(np.hstack(variances), axis=1))) * design.covariances.diagonal

    def typical_covariances(model: MixedModel) -> list[Floats]:
        evaluation = model.at(np.outer(typical, model.genes >= 0), model.genes)
        return [evaluation.solve(hypothesis.vectors)[1] for hypothesis in hypotheses]

    tests, abundance = [], values.mean(axis=0) if values.shape[1] >= _FEWEST_FOR_TREND else None
    within = absorbing(design.layout, effects)
    # Variance components cannot go below zero, which biases the residual one downwards. Inside levels it is unbiased.
    unbiased = fit_linear(values, within, weights).residual_squares / (within.df_residual or np.inf)
    for own, hypothesis, *typicals in zip(found, hypotheses, *design.map(typical_covariances, moments), strict=True):
        if within.rank - absorbing(hypothesis.null, effects).rank == hypothesis.df:
            own = own.rescaled(np.fmax(unbiased / np.concatenate(residual), 1), own.df)
        ratio = own.variance / np.einsum("gii->g", np.concatenate(typicals))
        usable = own.converged & (ratio > 0) & (own.df > 0)
        df, ratio = (
            np.where(usable, np.minimum(own.df, replicate_df(hypothesis, effects)), 0),
            np.where(usable, ratio, 1),
        )
        prior = (robust_likelihood_prior if robust else likelihood_prior)(ratio, df, abundance).capped(most_prior_df)
        moderated = own.rescaled(prior.posterior(ratio, df) / ratio, (df + prior.df) * usable)
        tests.append(moderated.tests(hypothesis, lfc_threshold))
    return tests

"""Does a fold change differ between cell types that come from the same samples? See docs/mathematics.md."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from diffstate.arrays import Floats, Ints, Mask
from diffstate.stats.blocks import by_gene_blocks
from diffstate.stats.ebayes import likelihood_prior
from diffstate.stats.inference import GeneTests, wald_test
from diffstate.stats.layout import Hypothesis
from diffstate.stats.linear import Information, predict
from diffstate.stats.nb_glm import first_guess, fisher_weights, newton
from diffstate.stats.normalise import with_prior_count

_PRIOR_COUNT = 0.125
_FEWEST_FOR_TREND, _MOST_PRIOR_DF = 100, 20.0


@dataclass(frozen=True)
class Response:
    """One cell type's natural log fold changes in `genes`, and what each independent cluster of samples adds to them.

    `variance` is what the model expects, and `poisson` its part from counting alone. `errors` is clusters x genes.
    """

    genes: Ints
    estimate: Floats
    variance: Floats
    poisson: Floats
    errors: Floats
    df: float


def response(
    counts: Floats, genes: Ints, sizes: Floats, dispersion: Floats, hypothesis: Hypothesis, membership: Floats
) -> Response:
    """Fit one cell type. `membership` (clusters x samples) says which samples are related."""
    layout = hypothesis.layout
    typical = fisher_weights(np.median(counts.sum(axis=0)) * sizes / sizes.sum(), dispersion)
    inflation, df = _small_sample_terms(hypothesis, typical, membership)

    def fit(block: Floats, phi: Floats) -> tuple[Floats, ...]:
        y, padded = with_prior_count(block, sizes, _PRIOR_COUNT)
        coefficients = first_guess(y, layout, offset := np.log(padded)[:, None])
        mean = np.exp(newton(y, layout, offset, phi, coefficients)[0])
        weights = fisher_weights(mean, phi)
        influence = weights * predict(layout, Information(layout, weights).solve(hypothesis.weights + 0 * weights))
        # On the log scale, since y / mean - 1 is bounded and would understate the noisiest genes.
        residuals = np.log((y + 1) / (mean + 1)) * (1 + 1 / mean)
        errors = inflation[:, None] * (membership @ (influence * residuals))
        squares = influence**2
        return (
            hypothesis.vector @ coefficients,
            (squares / weights).sum(0),
            (squares / mean).sum(0),
            errors.astype("f4"),
        )

    estimate, variance, poisson, errors = by_gene_blocks(fit, counts, dispersion[:, None])
    return Response(genes, estimate, variance, poisson, errors, df)


def _small_sample_terms(hypothesis: Hypothesis, weights: Floats, membership: Floats) -> tuple[Floats, float]:
    """The factor that makes each cluster's squared error unbiased, and Bell and McCaffrey's df for their sum."""
    root = np.sqrt(weights)[:, None]
    basis, triangle = np.linalg.qr(root * hypothesis.layout.matrix())
    influence = membership * (basis @ np.linalg.solve(triangle.T, hypothesis.vector))
    observed = influence - influence @ basis @ basis.T
    wanted, seen = (influence**2).sum(axis=1), (observed**2).sum(axis=1)
    inflation = np.sqrt(np.divide(wanted, seen, out=np.zeros_like(seen), where=seen > 1e-9 * wanted.sum()))
    gram = (observed * inflation[:, None]) @ (observed * inflation[:, None]).T
    # A cluster that is fitted exactly shows no error, so the others must stand in for it.
    shown = max(np.trace(gram), 1e-300)
    return inflation * np.sqrt(wanted.sum() / shown), float(shown**2 / max((gram**2).sum(), 1e-300))


def against_the_others(responses: Sequence[Response], n_genes: int, centre: bool) -> Iterator[tuple[Mask, GeneTests]]:
    """For each cell type: its genes that others have too, and the test of its log2 fold change against their mean.

    With `centre`, a shift that the typical gene shows is taken for an error of normalisation.
    """
    weight, estimate, poisson, df, n_types = np.zeros((5, n_genes))
    errors = np.zeros((len(responses[0].errors), n_genes))
    for own in responses:
        weight[own.genes] += 1 / own.variance
        estimate[own.genes] += own.estimate / own.variance
        poisson[own.genes] += own.poisson / own.variance**2
        df[own.genes] += own.df / own.variance
        errors[:, own.genes] += own.errors / own.variance
        n_types[own.genes] += 1
    for own in responses:
        shared = n_types[own.genes] > 1
        genes, variance = own.genes[shared], own.variance[shared]
        rest = weight[genes] - 1 / variance
        difference, error = (
            mine[..., shared] - (total[..., genes] - mine[..., shared] / variance) / rest
            for mine, total in ((own.estimate, estimate), (own.errors, errors))
        )
        floor = own.poisson[shared] + (poisson[genes] - own.poisson[shared] / variance**2) / rest**2
        own_df = np.minimum(own.df, (df[genes] - own.df / variance) / rest)
        many = len(genes) >= _FEWEST_FOR_TREND
        if centre and many:
            difference -= np.quantile(difference, 0.5, weights=1 / (variance + 1 / rest), method="inverted_cdf")
        yield shared, _moderated(difference, (error**2).sum(axis=0), variance + 1 / rest, floor, own_df, many)


def _moderated(
    difference: Floats, observed: Floats, expected: Floats, floor: Floats, df: Floats, trend: bool
) -> GeneTests:
    ratio = observed / expected
    prior = likelihood_prior(ratio, df, np.log(expected) if trend else None).capped(_MOST_PRIOR_DF)
    se = np.sqrt(np.maximum(prior.posterior(ratio, df) * expected, floor))
    return wald_test(difference / np.log(2), se / np.log(2), df + prior.df)

"""Quasi-likelihood tests with a dispersion for each sample. docs/hetql.md has the mathematics."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from diffstate.arrays import Floats, Ints, Mask
from diffstate.stats.blocks import by_gene_blocks
from diffstate.stats.distributions import t_quantile
from diffstate.stats.inference import GeneTests
from diffstate.stats.layout import Hypothesis, Layout
from diffstate.stats.linear import Information, predict
from diffstate.stats.nb_glm import average_log_cpm, fisher_weights, fit_nb
from diffstate.stats.nb_tests import NbModel
from diffstate.stats.quasi_likelihood import fit_quasi_likelihood, top_dispersion
from diffstate.stats.sample_dispersion import SampleDispersions, sample_dispersions

_ABUNDANT_GENES = 1000
# A 30% trimmed mean of log gamma variables lies this many dispersions below the log of their mean.
_TRIMMED_MEAN_BIAS = 0.36
_LARGEST_SENSITIVITY = 2.0
_EXTREME_LEVEL, _WORTH_CHECKING = 0.01, 0.1
_IGNORED = 1e8  # a dispersion at which a count has no weight


@dataclass(frozen=True)
class HetqlModel:
    """A quasi-likelihood fit at the dispersions in `samples`."""

    model: NbModel
    samples: SampleDispersions

    def test(self, hypothesis: Hypothesis, lfc_threshold: float = 0.0) -> tuple[GeneTests, Ints]:
        """The tests, and for each gene the sample whose extreme count was left out of it, or -1."""
        model = replace(self.model, df=np.maximum(self.model.df / self._sensitivity(hypothesis) ** 2, 1e-2))
        tests, left_out = model.test(hypothesis, lfc_threshold), np.full(model.counts.shape[1], -1)
        genes, sample = self._extremes(tests.p_value < _WORTH_CHECKING)
        if len(genes):
            second = replace(self._refit(genes, sample), df=np.asarray(model.df)[genes]).test(hypothesis, lfc_threshold)
            weaker = second.p_value > tests.p_value[genes]
            for name in ("log2fc", "se", "stat", "p_value"):
                getattr(tests, name)[genes[weaker]] = getattr(second, name)[weaker]
            left_out[genes[weaker]] = sample[weaker]
        return tests, left_out

    @cached_property
    def _residuals(self) -> tuple[Floats, ...]:
        """Per gene: the biological share of the residual variance, the highest Pearson residual, and its sample."""

        def measure(counts: Floats, log_mean: Floats, dispersion: Floats) -> tuple[Floats, ...]:
            mean = np.exp(log_mean)
            weights = fisher_weights(mean, dispersion)
            free = np.maximum(1 - Information(self.model.layout, weights).leverage(), 1e-6)
            share = np.einsum("ig,ig,ig->g", free, weights, dispersion) / free.sum(axis=0)
            residuals = (counts / mean - 1) * np.sqrt(weights / free) * (free > 1e-3)
            return share, residuals.max(axis=0), residuals.argmax(axis=0)

        return by_gene_blocks(measure, self.model.counts, self.model.fit.log_mean, self.model.dispersion)

    def _sensitivity(self, hypothesis: Hypothesis) -> Floats:
        """How much more the hypothesis depends on biological variance than the residuals that estimate it do."""
        layout = self.model.layout

        def biological_share(log_mean: Floats, dispersion: Floats) -> tuple[Floats]:
            weights = fisher_weights(np.exp(log_mean), dispersion)
            information, variance = Information(layout, weights), np.zeros_like(weights)
            for combination in hypothesis.weights.T:
                influence = predict(layout, information.solve(combination[:, None] * np.ones_like(weights)))
                variance += (weights * influence) * influence
            return (np.einsum("ig,ig,ig->g", variance, weights, dispersion) / variance.sum(axis=0),)

        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):  # a side without counts has no weight
            (share,) = by_gene_blocks(biological_share, self.model.fit.log_mean, self.model.dispersion)
            return np.fmin(np.fmax(share / self._residuals[0], 1), _LARGEST_SENSITIVITY)

    def _extremes(self, among: Mask) -> tuple[Ints, Ints]:
        """The genes whose highest count is out of line with the rest, and the sample that has it."""
        model, (_, residual, sample) = self.model, self._residuals
        scale, df = np.asarray(model.scale), np.asarray(model.df)
        # An extreme count inflates the scale and the mean, so it need stand out only a little beyond them.
        genes = np.flatnonzero(among & (residual**2 > scale) & (df > 2) & (model.layout.df_residual > 1))
        if not len(genes):
            return genes, genes
        highest, scale, df = sample[genes].astype(np.int64), scale[genes], df[genes]
        remaining = self._refit(genes, highest).fit.deviance
        drop = model.fit.deviance[genes] - remaining
        scale_without = np.maximum(scale * df - drop, remaining) / (df - 1)
        extreme = drop > scale_without * t_quantile(1 - _EXTREME_LEVEL / len(model.counts), df - 1) ** 2
        return genes[extreme], highest[extreme]

    def _refit(self, genes: Ints, sample: Ints) -> NbModel:
        model = self.model
        counts, dispersion = model.counts[:, genes], np.tile(model.dispersion, (1, len(genes)))
        dispersion[sample, np.arange(len(genes))] = _IGNORED
        fit = fit_nb(counts, model.layout, np.log(model.library_sizes)[:, None], dispersion)
        return replace(model, counts=counts, dispersion=dispersion, fit=fit, scale=np.asarray(model.scale)[genes])


def fit_hetql(
    counts: Floats,
    layout: Layout,
    library_sizes: Floats,
    groups: Ints,
    effective_cells: Floats | None = None,
    *,
    trimmed_sizes: bool = True,
) -> HetqlModel:
    """Fit `counts` (samples x genes) with a dispersion for each of `groups`.

    `trimmed_sizes` says that the library sizes come from TMM, whose bias in noisier samples is then undone.
    """
    abundance = average_log_cpm(counts, library_sizes)
    samples = abundant_dispersions(counts, layout, library_sizes, groups, effective_cells, abundance)
    sizes = untrimmed_sizes(library_sizes, samples) if trimmed_sizes else library_sizes
    model = fit_quasi_likelihood(counts, layout, sizes, samples.dispersion[:, None], robust=True, abundance=abundance)
    return HetqlModel(model, samples)


def abundant_dispersions(
    counts: Floats, layout: Layout, library_sizes: Floats, groups: Ints, cells: Floats | None, abundance: Floats
) -> SampleDispersions:
    """Each sample's dispersion, from the genes with the highest `abundance` (average log2 CPM)."""
    common = top_dispersion(counts, layout, library_sizes, abundance)
    abundant = counts.take(np.argsort(-abundance, kind="stable")[:_ABUNDANT_GENES], axis=1)
    return sample_dispersions(abundant, layout, library_sizes, common, groups, cells)


def untrimmed_sizes(library_sizes: Floats, samples: SampleDispersions) -> Floats:
    """Library sizes without the bias that TMM has in noisier samples."""
    dispersion = np.minimum(samples.dispersion, 1)
    return library_sizes * np.exp(_TRIMMED_MEAN_BIAS * (dispersion - dispersion.mean()))

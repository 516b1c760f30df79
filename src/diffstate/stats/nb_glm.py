"""Negative binomial regression with a log link, for all genes at once.

Counts are samples x genes. An offset or a dispersion may be a scalar, a vector over genes, a samples x 1
column, or a value for each observation.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from diffstate.arrays import Array, Floats, Mask, Numbers
from diffstate.kernels.negative_binomial import damped_step, derivatives
from diffstate.stats.blocks import by_gene_blocks
from diffstate.stats.layout import Layout
from diffstate.stats.linear import Information, predict
from diffstate.stats.normalise import with_prior_count

# Newton's method squares the error, so a step that gains this little deviance leaves far less to gain.
_TOLERANCE = 1e-6
_MOST_STEPS = 100
_NO_COUNTS = 1e-20

Derivatives = Callable[[Floats, Floats, Floats, Floats], tuple[Floats, Floats]]


@dataclass(frozen=True)
class GlmFit:
    """Coefficients (natural log, in the layout's order) and log fitted means."""

    coefficients: Floats
    log_mean: Floats
    deviance: Floats
    converged: Mask


def fit_nb(counts: Floats, layout: Layout, offset: Numbers, dispersion: Numbers, start: GlmFit | None = None) -> GlmFit:
    """Maximum likelihood at known dispersions. `start` is an earlier fit of the same layout."""

    def fit(y: Floats, log_size: Floats, phi: Floats, *warm: Floats) -> tuple[Array, ...]:
        coefficients = warm[0][: layout.rank] if warm else first_guess(y, layout, log_size)
        log_mean, converged = newton(y, layout, log_size, phi, coefficients)
        return coefficients, log_mean, unit_deviance(y, np.exp(log_mean), phi).sum(axis=0), converged

    return GlmFit(*by_gene_blocks(fit, counts, offset, dispersion, *([start.coefficients] if start else [])))


def average_log_cpm(counts: Floats, library_sizes: Floats, dispersion: float = 0.05) -> Floats:
    """Each gene's abundance: log2 CPM of one common mean, fitted with a prior count of 2."""
    layout = Layout.one_way(np.zeros(len(counts)))

    def fit(block: Floats, phi: Floats) -> tuple[Floats]:
        y, sizes = with_prior_count(block, library_sizes, 2.0)
        log_size = np.log(sizes / 1e6)[:, None]
        coefficients = first_guess(y, layout, log_size)
        newton(y, layout, log_size, phi, coefficients)
        return (coefficients[0] / np.log(2),)

    return by_gene_blocks(fit, counts, dispersion)[0]


def first_guess(counts: Floats, layout: Layout, offset: Floats) -> Floats:
    """The Poisson fit of the block intercepts alone. A block without counts starts at a negligible mean."""
    coefficients = np.zeros((layout.rank, counts.shape[1]))
    totals = np.maximum(layout.block_sums(counts), _NO_COUNTS)
    coefficients[: layout.n_blocks] = np.log(totals / layout.block_sums(np.exp(offset)))
    return coefficients


def nb_derivatives(counts: Floats, _log_mean: Floats, mean: Floats, dispersion: Floats) -> tuple[Floats, Floats]:
    """The score and the observed information of each observation."""
    score, curvature = np.empty_like(mean), np.empty_like(mean)
    derivatives(counts, mean, dispersion, score, curvature)
    return score, curvature


def newton(
    counts: Floats,
    layout: Layout,
    offset: Floats,
    dispersion: Floats,
    coefficients: Floats,
    differentiate: Derivatives = nb_derivatives,
) -> tuple[Floats, Mask]:
    """Fit one block of genes, updating `coefficients` in place. Returns log means and which genes converged."""
    log_mean = predict(layout, coefficients)
    log_mean += offset
    converged = np.zeros(counts.shape[1], bool)
    active: Array | slice = slice(None)
    eta = log_mean
    for _ in range(_MOST_STEPS):
        mean = np.exp(eta)
        score, curvature = differentiate(counts, eta, mean, dispersion)
        step = Information(layout, curvature).solve(score)
        share, gain = np.empty((2, eta.shape[1]))
        damped_step(counts, mean, score, predict(layout, step), eta, share, gain)
        coefficients[:, active] += share * step
        if eta is not log_mean:
            log_mean[:, active] = eta
        converged[active] = done = gain < _TOLERANCE
        if done.all():
            break
        if done.mean() > 0.7:  # copying the rest costs about a third of a step
            active = np.flatnonzero(~converged)
            counts, dispersion, eta = (array.compress(~done, axis=1) for array in (counts, dispersion, eta))
    return np.maximum(log_mean, -600, out=log_mean), converged


def unit_deviance(counts: Floats, mean: Floats, dispersion: Numbers) -> Floats:
    """Twice the log-likelihood that each observation loses against a perfect fit."""
    size = 1 / np.maximum(dispersion, 1e-14)
    poisson_part = counts * np.log((counts + 1e-300) / mean)
    return np.maximum(2 * (poisson_part - (counts + size) * np.log1p((counts - mean) / (mean + size))), 0)


def fisher_weights(mean: Floats, dispersion: Numbers) -> Floats:
    """The expected information that each observation has on its log mean."""
    return mean / (1 + mean * dispersion)


def fitted_zero(counts: Floats, mean: Floats) -> Mask:
    """Zero counts that the model fits exactly, and which therefore say nothing about dispersion."""
    return (counts < 1e-4) & (mean < 1e-4)

"""What a test returns, and the tests that need only estimates and standard errors."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from diffstate.arrays import Array, Floats, Mask, Numbers
from diffstate.stats.distributions import f_tail, t_tail
from diffstate.stats.ebayes import moment_prior
from diffstate.stats.layout import Hypothesis, Layout
from diffstate.stats.linear import fit_linear
from diffstate.stats.robust_ebayes import robust_moment_prior


@dataclass(frozen=True)
class GeneTests:
    """One hypothesis, tested in every gene.

    For a contrast, `stat` is signed like `log2fc` and follows a t distribution on `df`, which is
    infinite for a z statistic. For a joint test, it is an F statistic with `df` in the denominator.
    """

    log2fc: Floats
    se: Floats
    stat: Floats
    df: Floats
    p_value: Floats
    converged: Mask = field(default_factory=lambda: np.array(True))
    expressed: Mask = field(default_factory=lambda: np.array(True))  # in enough cells for this test
    extra: dict[str, Array] = field(default_factory=dict)  # columns that only this method has


def wald_test(log2fc: Floats, se: Floats, df: Numbers, lfc_threshold: float = 0.0) -> GeneTests:
    """The t test or, with a threshold, TREAT (McCarthy and Smyth 2009)."""
    size = np.abs(log2fc)
    with np.errstate(divide="ignore", invalid="ignore"):  # a gene can be constant, with nothing to borrow from
        near, far = np.nan_to_num((size - lfc_threshold) / se), np.nan_to_num((size + lfc_threshold) / se)
    tail = t_tail(near, df)
    p_value = tail + (t_tail(far, df) if lfc_threshold else tail)
    return GeneTests(log2fc, se, np.sign(log2fc) * np.maximum(near, 0), np.full(len(se), df), p_value)


def joint_test(f: Floats, hypothesis: Hypothesis, df: Numbers) -> GeneTests:
    """The F test, which has no direction."""
    f, none = np.maximum(f, 0), np.full(len(f), np.nan)
    return GeneTests(none, none, f, np.full(len(f), df), f_tail(f, hypothesis.df, df))


def moderate(
    squares: Floats, df: int, covariate: Floats | None, robust: bool, most_prior_df: float = np.inf
) -> tuple[Floats, Floats]:
    """Posterior variances and their df, from residual sums of squares."""
    prior = (robust_moment_prior if robust else moment_prior)(squares / df, df, covariate).capped(most_prior_df)
    return prior.posterior(squares / df, df), np.minimum(df + prior.df, df * len(squares))


def moderated_tests(
    values: Floats,
    layout: Layout,
    hypotheses: Sequence[Hypothesis],
    weights: Numbers = 1.0,
    *,
    trend: bool | Floats = False,
    robust: bool = False,
    lfc_threshold: float = 0.0,
    most_prior_df: float = np.inf,
) -> list[GeneTests]:
    """Fit a weighted linear model to each column of `values`, and test with moderated variances (Smyth 2004).

    With `trend` the prior variance follows the gene's mean value, or the covariate given.
    """
    fit = fit_linear(values, layout, weights, tuple(hypotheses))
    covariate = trend if isinstance(trend, np.ndarray) else values.mean(axis=0) if trend else None
    posterior, df = moderate(fit.residual_squares, layout.df_residual, covariate, robust, most_prior_df)

    def test(hypothesis: Hypothesis, unscaled: Floats) -> GeneTests:
        if not hypothesis.joint:
            return wald_test(hypothesis.vector @ fit.coefficients, np.sqrt(unscaled * posterior), df, lfc_threshold)
        gain = fit_linear(values, hypothesis.null, weights).residual_squares - fit.residual_squares
        return joint_test(gain / hypothesis.df / posterior, hypothesis, df)

    return [test(*pair) for pair in zip(hypotheses, fit.unscaled_variances, strict=True)]

"""Changes in the proportions of cell types, each measured against the types that do not change."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from diffstate.arrays import Floats, Mask
from diffstate.stats.dispersion import common_dispersion
from diffstate.stats.dream import moderated_mixed_tests
from diffstate.stats.fdr import benjamini_hochberg
from diffstate.stats.inference import GeneTests, moderated_tests
from diffstate.stats.layout import Hypothesis
from diffstate.stats.nb_glm import fisher_weights, fit_nb
from diffstate.stats.random_effects import RandomEffect

_PRIOR_COUNT, _LEVEL = 0.25, 0.05
# A handful of cell types cannot show that their variances are alike, however they happen to fall.
_MOST_PRIOR_DF = 3.0


def composition_tests(
    cells: Floats, hypothesis: Hypothesis, effects: Sequence[RandomEffect] = ()
) -> tuple[GeneTests, Mask]:
    """Test each column of `cells` (samples x types). Also returns the types that served as the reference.

    When one type expands, all other proportions fall. So the type whose significant change best explains the
    others' leaves the reference, and so on while more than half of the types remain.
    """
    dispersion = max(common_dispersion(cells, hypothesis.layout, cells.sum(axis=1)), 0.01)

    def against(reference: Mask) -> GeneTests:
        others = (cells @ reference)[:, None] - cells * reference
        return _ratio_tests(cells, others + 0.5, dispersion, hypothesis, effects)

    reference = np.ones(cells.shape[1], bool)
    tests = against(reference)
    while reference.sum() - 1 > len(reference) / 2:
        changed = np.flatnonzero(reference & (benjamini_hochberg(tests.p_value) <= _LEVEL))
        if not len(changed):
            break
        references = [reference & (np.arange(len(reference)) != own) for own in changed]
        trials = [(own, against(own)) for own in references]
        reference, tests = max(trials, key=lambda trial: np.nansum(np.log(trial[1].p_value[trial[0]] + 1e-300)))
    return tests, reference


def _ratio_tests(
    cells: Floats, others: Floats, dispersion: float, hypothesis: Hypothesis, effects: Sequence[RandomEffect]
) -> GeneTests:
    """Wald tests on the linearised negative binomial model, whose response is linear in a count, even a zero."""
    padded, noise = cells + _PRIOR_COUNT * others / others.mean(axis=0), dispersion + 1 / others
    log_mean = fit_nb(padded, hypothesis.layout, np.log(others), noise).log_mean
    values = (log_mean - np.log(others) + padded / np.exp(log_mean) - 1) / np.log(2)
    weights = fisher_weights(np.exp(log_mean), noise)
    if effects:
        (tests,) = moderated_mixed_tests(values, weights, effects, [hypothesis], most_prior_df=_MOST_PRIOR_DF)
    else:
        (tests,) = moderated_tests(values, hypothesis.layout, [hypothesis], weights, most_prior_df=_MOST_PRIOR_DF)
    return replace(tests, p_value=np.where(cells.any(axis=0), tests.p_value, np.nan))

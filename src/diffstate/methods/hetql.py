"""The default method."""

from dataclasses import replace

import numpy as np

from diffstate.methods.base import Fit, Method, Problem
from diffstate.stats.hetql import fit_hetql
from diffstate.stats.sample_dispersion import SampleDispersions

WORTH_SAYING = 1.5


class HetQL(Method):
    """Negative binomial quasi-likelihood with a dispersion for each group. Its prior is always the robust one."""

    name = "hetql"
    uses_groups = weighs_samples = True

    def fit(self, problem: Problem) -> Fit:
        data = problem.counts, problem.layout, problem.library_sizes, problem.groups, problem.effective_cells
        model = fit_hetql(*data, trimmed_sizes=not problem.given_sizes)
        names, tests = np.array([*problem.sample_names, ""], object), []
        for hypothesis in problem.hypotheses:
            own, left_out = model.test(hypothesis, problem.lfc_threshold)
            tests.append(replace(own, extra={"extreme_sample": names[left_out]}))
        return Fit(tests, model.samples.weight, variance_notes(model.samples, problem))


def variance_notes(samples: SampleDispersions, problem: Problem) -> list[str]:
    """Unequal group variances and outliers, in plain words."""
    high, low = samples.biological.argmax(), samples.biological.argmin()
    notes = []
    if (ratio := samples.biological[high] / samples.biological[low]) >= WORTH_SAYING:
        noisy, quiet = (problem.group_names[problem.groups[sample]] for sample in (high, low))
        notes.append(
            f"group variances differ: samples of {noisy!r} have {ratio:.1f} times the biological variance of those of "
            f"{quiet!r} (BCV {samples.biological[high] ** 0.5:.2f} against {samples.biological[low] ** 0.5:.2f}), "
            "which the test allows for"
        )
    return notes + [
        f"the sample {problem.sample_names[sample]!r} is an outlier, with {1 / samples.weight[sample]:.1f} times the "
        f"variance of its group, and has a weight of {samples.weight[sample]:.2f}"
        for sample in np.flatnonzero(samples.weight < 1)
    ]

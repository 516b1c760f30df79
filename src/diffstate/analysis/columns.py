"""From one contrast's tests to the columns of the result table."""

import numpy as np

from diffstate.analysis.diagnostics import FittedSamples
from diffstate.arrays import Array, Mask
from diffstate.data.pseudobulk import Pseudobulk
from diffstate.methods.base import Problem
from diffstate.stats.distributions import t_quantile
from diffstate.stats.fdr import benjamini_hochberg
from diffstate.stats.inference import GeneTests
from diffstate.stats.shrinkage import shrink_estimates

STATUSES = (
    "ok",
    "too few genes to normalise and moderate",
    "no counts on either side",
    "not converged",
    "no expressing cells on one side",
)

_FEWEST_GENES = 20


def leading_columns(tests: GeneTests) -> dict[str, Array]:
    """The columns from `log2fc` to `fdr`."""
    p_value = np.where(tests.converged, tests.p_value, np.nan)
    margin = tests.se * t_quantile(0.975, tests.df) if np.isfinite(tests.se).any() else tests.se
    return {
        "log2fc": tests.log2fc,
        "se": tests.se,
        "ci_low": tests.log2fc - margin,
        "ci_high": tests.log2fc + margin,
        "stat": tests.stat,
        "df": tests.df,
        "p_value": p_value,
        "fdr": benjamini_hochberg(p_value),
    }


def result_columns(
    tests: GeneTests,
    problem: Problem,
    sides: tuple[Mask, Mask] | None,
    fitted: FittedSamples,
    pseudobulk: Pseudobulk,
) -> dict[str, Array]:
    """Everything but the labels and the global FDR. `status` indexes `STATUSES`."""
    n_genes = len(tests.p_value)
    none = np.full(n_genes, np.nan)
    columns = leading_columns(tests)
    columns["log2fc_shrunk"] = (
        shrink_estimates(tests.log2fc, tests.se, tests.df) if np.isfinite(tests.se).any() else none
    )
    for index, name in enumerate(("test", "reference")):
        columns[f"mean_{name}"] = columns[f"pct_{name}"] = none
        if sides is None:
            continue
        side = sides[index]
        columns[f"mean_{name}"] = (side * 1e6 / side.sum() / problem.library_sizes) @ problem.counts
        if pseudobulk.expressing is not None and fitted.n_cells is not None:
            expressing = pseudobulk.expressing[fitted.units[side]].sum(axis=0)[fitted.genes]
            columns[f"pct_{name}"] = 100 * expressing / fitted.n_cells[side].sum()
    status = np.full(n_genes, int(n_genes < _FEWEST_GENES))
    status[columns["mean_test"] + columns["mean_reference"] == 0] = 2
    status[np.isnan(columns["p_value"])] = 3
    status[~np.broadcast_to(tests.expressed, n_genes)] = 4
    return columns | {"status": status} | tests.extra

"""Which responses cell types share, and which are their own."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from diffstate.analysis.columns import leading_columns
from diffstate.analysis.result import Result
from diffstate.arrays import Ints
from diffstate.data.pseudobulk import Provenance
from diffstate.downstream.fits import CellTypeFit, cell_type_fits, comparison
from diffstate.downstream.selection import by_cell_type, directed_rows, is_hit, rows_of, table_of
from diffstate.errors import InputError, Untestable, listing
from diffstate.parallel import pmap, threads
from diffstate.schema import SIGNIFICANT_FDR, repeated
from diffstate.stats.fdr import benjamini_hochberg
from diffstate.stats.hetql import untrimmed_sizes
from diffstate.stats.interaction import Response, against_the_others, response


@dataclass(frozen=True)
class Overlaps:
    """Where each gene is a hit.

    Attributes
    ----------
    calls
        Genes x cell types: 1 for a hit (up, if it has a direction), -1 for down, 0 for none, NaN if not tested.
    sets
        Each combination of `cell_types` that occurs, with the `genes` that are hits in just those, largest first.
    """

    calls: pd.DataFrame
    sets: pd.DataFrame


def overlaps(
    result: Result, contrast: Any = None, *, fdr: float = SIGNIFICANT_FDR, min_log2fc: float = 0.0
) -> Overlaps:
    """List the cell types in which each gene is a hit.

    This describes the lists. A gene that is a hit in one cell type alone may respond just as much in another that has
    less power: `interaction` tests that.
    """
    rows = rows_of(table_of(result), contrast=contrast)
    hit = is_hit(rows, fdr, min_log2fc)
    signs = (hit * np.where(rows["log2fc"] < 0, -1.0, 1.0) + 0).where(rows["fdr"].notna())
    calls = by_cell_type(rows, signs, rows.loc[hit, "gene"].unique())
    patterns, pattern = np.unique(calls.abs().to_numpy() == 1, axis=0, return_inverse=True)
    genes = [list(calls.index[pattern.ravel() == index]) for index in range(len(patterns))]
    sets = pd.DataFrame(
        {
            "cell_types": [tuple(calls.columns[own]) for own in patterns],
            "n_genes": list(map(len, genes)),
            "genes": genes,
        }
    )
    return Overlaps(calls, sets.sort_values("n_genes", ascending=False, kind="stable", ignore_index=True))


@dataclass(frozen=True)
class Interaction:
    """Tests of whether cell types respond differently, for the genes that were tested in two or more.

    Attributes
    ----------
    genes
        Per `gene`: `n_cell_types`, the `p_value` and `fdr` of any difference, and the `most_different` cell type.
    cell_types
        Per `cell_type` and `gene`: its `log2fc`, the `difference` from the other types' mean, and the test of that.
    """

    genes: pd.DataFrame
    cell_types: pd.DataFrame


def interaction(result: Result, contrast: Any = None, *, n_jobs: int | None = None) -> Interaction:
    """Test the condition x cell type interaction, allowing for cell types that come from the same samples.

    The fold changes are estimated anew from the summed counts, on one scale, whichever method made `result`.
    """
    rows, settings = directed_rows(result, contrast), result.run.settings
    question, names = comparison(result, rows["contrast"].iloc[0]), result.pseudobulk.var_names
    own_sizes = bool(settings["offsets"] or settings["control_genes"])
    with threads(n_jobs):
        fits = [fit for name, fit in cell_type_fits(result).items() if name in set(rows["cell_type"].unique())]
        cluster = _independent_clusters(result, fits[0])

        def respond(fit: CellTypeFit) -> Response:
            sizes = fit.library_sizes if own_sizes else untrimmed_sizes(fit.library_sizes, fit.dispersions)
            membership = 1.0 * (cluster[fit.samples.index] == np.arange(cluster.max() + 1)[:, None])
            hypothesis = fit.model.hypothesis(question)
            return response(fit.counts(), fit.genes, sizes, fit.dispersions.dispersion, hypothesis, membership)

        responses, parts = pmap(respond, fits), []
        for fit, own, (shared, tests) in zip(
            fits, responses, against_the_others(responses, len(names), not own_sizes), strict=True
        ):
            if shared.any():
                columns = leading_columns(tests)
                labels = {"cell_type": repeated([fit.name], [shared.sum()]), "gene": names.take(own.genes[shared])}
                sizes = {"log2fc": own.estimate[shared] / np.log(2), "difference": columns.pop("log2fc")}
                parts.append(pd.DataFrame(labels | sizes | columns))
    if not parts:
        raise Untestable("No gene was tested in two or more cell types, so there is nothing to compare.")
    table = pd.concat(parts, ignore_index=True)
    return Interaction(_simes(table), table)


def _independent_clusters(result: Result, fit: CellTypeFit) -> Ints:
    """For each fitted sample of each cell type: its sample or, with random terms, the group that holds all others."""
    design, bulk = result.diagnostics.design, result.pseudobulk
    samples = bulk.obs[Provenance.of(bulk).sample].iloc[result.diagnostics.samples["row"]]
    groupings = [design[list(term.groups)] for term in fit.formula.random]
    codes = [own.groupby(list(own), observed=True).ngroup().to_numpy() for own in (samples, *groupings)]
    widest = min(codes, key=np.max)
    if any(pd.Series(widest).groupby(own).nunique().max() > 1 for own in codes):
        raise InputError(
            f"The random terms {listing(fit.formula.random)} are crossed, which leaves no independent groups of "
            "samples for this test. Run `compare` with all but one of them as fixed terms."
        )
    return widest


def _simes(table: pd.DataFrame) -> pd.DataFrame:
    ordered = table.sort_values("p_value", kind="stable")
    by_gene = ordered.groupby("gene", sort=False)
    scaled = ordered["p_value"] * by_gene["gene"].transform("size") / (by_gene.cumcount() + 1)
    p_value = scaled.groupby(ordered["gene"], sort=False).min()
    genes = pd.DataFrame({"n_cell_types": by_gene.size(), "p_value": p_value})
    genes = genes.assign(
        fdr=benjamini_hochberg(genes["p_value"].to_numpy()), most_different=by_gene["cell_type"].first()
    )
    return genes.reset_index().sort_values("p_value", kind="stable", ignore_index=True)

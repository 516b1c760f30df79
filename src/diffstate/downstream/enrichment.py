"""`enrich`: the gene sets that a result's hits, or its ranking, point to."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special

from diffstate.analysis.options import check_whole
from diffstate.analysis.result import Result
from diffstate.arrays import Floats, Mask
from diffstate.downstream.clusters import GeneClusters
from diffstate.downstream.fits import CellTypeFit, cell_type_fits
from diffstate.downstream.gene_sets import GeneSets, read_gene_sets
from diffstate.downstream.selection import is_hit, table_of
from diffstate.errors import InputError, Untestable, unknown
from diffstate.labels import label
from diffstate.schema import SIGNIFICANT_FDR, repeated
from diffstate.stats.fdr import benjamini_hochberg
from diffstate.stats.gene_sets import hypergeometric_tail, rank_sum_test, score_correlation
from diffstate.stats.linear import fit_linear, predict

TESTS = ("overlap", "rank")


def enrich(
    result: Result,
    gene_sets: Any,
    *,
    test: str = "overlap",
    fdr: float = SIGNIFICANT_FDR,
    min_log2fc: float = 0.0,
    clusters: GeneClusters | None = None,
    correlation: float | None = None,
    gene_column: str | None = None,
    min_size: int = 5,
    max_size: int | None = None,
) -> pd.DataFrame:
    """Test gene sets in each cell type and contrast, against the other genes that were tested there.

    Parameters
    ----------
    gene_sets
        A GMT file (which may be gzipped), a mapping from names to genes, or a table with `source` and `target`.
    test
        "overlap": whether the up or the down hits are over-represented in a set (hypergeometric). "rank": whether
        its genes rank high or low, allowing for correlation between them.
    fdr, min_log2fc
        What counts as a hit, for "overlap".
    clusters
        Test the overlap with each cluster of `cluster_genes` instead, against the genes tested in any cell type.
    correlation
        For "rank": one correlation for all sets (limma's camera uses 0.01). By default each set's own is estimated.
    gene_column
        The column of `var` that names genes as the sets do, if the index does not.
    min_size, max_size
        Sets with fewer or more tested genes are not tested.

    Returns
    -------
    DataFrame
        `cell_type`, `contrast` and `direction` (or `cluster`), `gene_set`, `description`, `size`, `p_value` and
        `fdr`, best first in each list. "overlap" adds `hits`, `expected` and `genes`; "rank", `stat` and `correlation`.
    """
    table = table_of(result)
    _check_options(test, clusters, correlation, min_size, max_size)
    sets, names = read_gene_sets(gene_sets), _gene_names(result, gene_column)
    sets.check_names(pd.Index(names))
    tested = table[table["p_value"].notna()]
    tested = tested.assign(name=names.reindex(tested["gene"]).to_numpy(), hit=is_hit(tested, fdr, min_log2fc))
    fits, parts = cell_type_fits(result) if test == "rank" and correlation is None else {}, []
    if clusters is not None:
        tested = tested[tested["contrast"] == clusters.contrast]
    for keys, rows in tested.groupby(["contrast"] if clusters else ["cell_type", "contrast"], sort=False):
        rows = rows.drop_duplicates("name") if clusters else _one_per_name(rows)
        universe = _Universe.of(sets, pd.Index(rows["name"]), min_size, max_size)
        labels = dict(zip(("cell_type", "contrast"), keys, strict=True)) if clusters is None else {}
        if clusters is not None:
            for number, own in clusters.genes.groupby("cluster"):
                parts.append(universe.overlap({}, rows["gene"].isin(own.index).to_numpy()).assign(cluster=number))
        elif test == "overlap":
            parts += [universe.overlap(labels | {"direction": way}, chosen) for way, chosen in _directions(rows)]
        elif rows["log2fc"].notna().all():
            parts.append(universe.rank(labels, rows, fits.get(keys[0]), correlation))
    if not sum(map(len, parts)):
        raise Untestable(
            f"No gene set can be tested. Each needs min_size={min_size} tested genes, and test='rank' a contrast "
            "with a direction."
        )
    found = pd.concat(parts, ignore_index=True)
    return found if clusters is None else found[["cluster", *found.columns.drop("cluster")]]


def _check_options(test: str, clusters: Any, correlation: Any, min_size: Any, max_size: Any) -> None:
    if test not in TESTS:
        raise unknown("test", test, TESTS)
    if clusters is not None and (test != "overlap" or not isinstance(clusters, GeneClusters)):
        raise InputError("`clusters` takes the output of cluster_genes, and goes with test='overlap'.")
    if correlation is not None and (test != "rank" or not 0 <= correlation < 1):
        raise InputError("`correlation` is a number from 0 to below 1, and goes with test='rank'.")
    check_whole("min_size", min_size, 1)
    check_whole("max_size", min_size if max_size is None else max_size, min_size)


def _gene_names(result: Result, column: str | None) -> pd.Series:
    var = result.pseudobulk.var
    if column is not None and column not in var:
        raise unknown("var column", column, map(label, var.columns))
    own = var.index.to_series()
    return own if column is None else var[column].astype(object).map(label, "ignore").where(var[column].notna(), own)


def _one_per_name(rows: pd.DataFrame) -> pd.DataFrame:
    """Of genes that share a name, the most abundant stands for it."""
    if rows["name"].is_unique:
        return rows
    return rows.iloc[
        np.argsort(-(rows["mean_test"] + rows["mean_reference"]).to_numpy(), kind="stable")
    ].drop_duplicates("name")


def _directions(rows: pd.DataFrame) -> Iterator[tuple[str, Mask]]:
    hit, fold = rows["hit"].to_numpy(), rows["log2fc"].to_numpy()
    yield from [("any", hit)] if np.isnan(fold).all() else [("up", hit & (fold > 0)), ("down", hit & (fold < 0))]


@dataclass(frozen=True)
class _Universe:
    """The tested genes, and the sets that have a suitable number of them."""

    genes: pd.Index
    sets: pd.DataFrame
    members: sparse.csr_array

    @classmethod
    def of(cls, sets: GeneSets, genes: pd.Index, least: int, most: int | None) -> "_Universe":
        members = sets.among(genes)
        size = np.diff(members.indptr).astype(np.int64)
        kept = np.flatnonzero((size >= least) & (size <= min(most or len(genes), len(genes) - 1)))
        described = {"gene_set": sets.names[kept], "description": sets.descriptions[kept], "size": size[kept]}
        return cls(genes, pd.DataFrame(described), members[kept])

    def overlap(self, labels: dict[str, str], chosen: Mask) -> pd.DataFrame:
        inside, size = self.members[:, np.flatnonzero(chosen)], self.sets["size"].to_numpy()
        inside.sort_indices()
        hits, edges = np.diff(inside.indptr).astype(np.int64), inside.indptr.tolist()
        names = self.genes[chosen].to_numpy(object)[inside.indices].tolist()
        genes = pd.Index([", ".join(names[start:stop]) for start, stop in pairwise(edges)], dtype=str)
        p_value = hypergeometric_tail(hits, size, int(chosen.sum()), len(chosen))
        return self._table(labels, p_value, hits=hits, expected=size * chosen.mean(), genes=genes)

    def rank(
        self, labels: dict[str, str], rows: pd.DataFrame, fit: CellTypeFit | None, correlation: Any
    ) -> pd.DataFrame:
        scores = -np.sign(rows["log2fc"].to_numpy()) * special.ndtri(np.maximum(rows["p_value"].to_numpy() / 2, 1e-300))
        df: Floats | float = np.inf
        if fit is not None:
            layout, values = fit.model.layout, fit.log_cpm(fit.result.pseudobulk.var_names.get_indexer(rows["gene"]))
            residuals = values - predict(layout, fit_linear(values, layout).coefficients)
            correlation, df = score_correlation(self.members, scores, residuals, layout.df_residual)
        stat, p_value = rank_sum_test(self.members, scores, correlation, df)
        table = self._table(labels, p_value, stat=stat, correlation=correlation)
        table.insert(len(labels), "direction", np.where(table["stat"] < 0, "down", "up"))
        return table

    def _table(self, labels: dict[str, str], p_value: Floats, **columns: Any) -> pd.DataFrame:
        leading = pd.DataFrame({name: repeated([value], [len(p_value)]) for name, value in labels.items()})
        own = self.sets.assign(p_value=p_value, fdr=benjamini_hochberg(p_value), **columns)
        return pd.concat([leading, own.sort_values("p_value", kind="stable", ignore_index=True)], axis=1)

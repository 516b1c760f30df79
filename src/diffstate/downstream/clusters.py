"""`cluster_genes`: groups of hits that respond alike across cell types."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from diffstate.analysis.options import check_whole
from diffstate.analysis.result import Result
from diffstate.arrays import Floats, Ints
from diffstate.downstream.selection import by_cell_type, directed_rows, is_hit
from diffstate.errors import InputError, Untestable
from diffstate.labels import count
from diffstate.parallel import pmap, threads
from diffstate.schema import SIGNIFICANT_FDR
from diffstate.stats.consensus import Consensus, consensus_clusters

STABLE = 0.9
_GENES_PER_CLUSTER, _MOST_CLUSTERS, _LEAST_GAP = 3, 50, 0.4


@dataclass(frozen=True)
class GeneClusters:
    """Consensus clusters, numbered from 1 in falling order of their mean fold change.

    Attributes
    ----------
    genes
        Each gene's `cluster`, and its `membership`: how often it lay with the cluster's other genes.
    log2fc
        Genes x cell types, with NaN where a gene was not tested. For clustering, that counts as no change.
    stability
        For each number of clusters that was tried, the mean membership in its least stable cluster.
    """

    contrast: str
    genes: pd.DataFrame
    log2fc: pd.DataFrame
    stability: pd.Series

    @property
    def profiles(self) -> pd.DataFrame:
        """Clusters x cell types: the mean log2 fold change."""
        return self.log2fc.fillna(0).groupby(self.genes["cluster"]).mean()

    def __repr__(self) -> str:
        sizes = self.genes["cluster"].value_counts()
        shown = self.profiles.rename(index=lambda own: f"{own} ({count(sizes[own], 'gene')})")
        return f"Mean log2 fold changes of {self.contrast!r}\n{shown.round(2)}"


def cluster_genes(
    result: Result,
    contrast: Any = None,
    *,
    fdr: float = SIGNIFICANT_FDR,
    min_log2fc: float = 1.0,
    n_clusters: int | None = None,
    max_clusters: int = 10,
    rng: Any = 0,
    n_jobs: int | None = None,
) -> GeneClusters:
    """Cluster the genes that are a hit in any cell type by their fold changes in all of them.

    Parameters
    ----------
    fdr, min_log2fc
        What counts as a hit. The defaults are the muscat paper's.
    n_clusters, max_clusters
        By default, the largest number up to `max_clusters` at which every cluster has a stability of 0.9, or else
        the most stable one. Each two clusters must differ clearly in some cell type, so there may be only one.
    """
    rows = directed_rows(result, contrast)
    folds = by_cell_type(rows, rows["log2fc"], sorted(rows.loc[is_hit(rows, fdr, min_log2fc), "gene"].unique()))
    most = max_clusters if n_clusters is None else n_clusters
    check_whole("The number of clusters", most, 2)
    if most > _MOST_CLUSTERS:
        raise InputError(f"{most:,} clusters were asked for; the limit is {_MOST_CLUSTERS}.")
    tried = [k for k in range(n_clusters or 2, most + 1) if k * _GENES_PER_CLUSTER <= len(folds)]
    if not len(folds) or (n_clusters and not tried):
        raise Untestable(f"{count(len(folds), 'hit')} are too few to cluster. Raise `fdr`, or lower `min_log2fc`.")
    # Compressed, or the difference between 30- and 300-fold would outweigh that between up and down.
    points, seed = np.arcsinh(folds.fillna(0).to_numpy()), int(np.random.default_rng(rng).integers(2**62))
    with threads(n_jobs):
        found = pmap(lambda k: consensus_clusters(points, k, np.random.default_rng([seed, k])), tried)
    stability = pd.Series([own.stability for own in found], pd.Index(tried, name="n_clusters"), float, "stability")
    distinct = [own for own in found if n_clusters or _smallest_gap(points, own.labels) >= _LEAST_GAP]
    distinct = distinct or [Consensus(np.zeros(len(points), np.int64), np.ones(len(points)))]
    enough = min(STABLE, max(own.stability for own in distinct))
    best = [own for own in distinct if own.stability >= enough][-1]
    number = (
        pd.Series(folds.fillna(0).to_numpy().mean(axis=1))
        .groupby(best.labels)
        .mean()
        .rank(ascending=False, method="first")
    )
    genes = pd.DataFrame({"cluster": number[best.labels].to_numpy(int), "membership": best.membership}, folds.index)
    genes = genes.sort_values(["cluster", "membership"], ascending=[True, False])
    return GeneClusters(rows["contrast"].iloc[0], genes, folds.loc[genes.index], stability)


def _smallest_gap(points: Floats, labels: Ints) -> float:
    """Between two clusters' centres. Among few genes, a split of mere noise can be stable too."""
    centres = pd.DataFrame(points).groupby(labels).mean().to_numpy()
    gaps = np.abs(centres[:, None] - centres).max(axis=2)
    return gaps[np.triu_indices(len(centres), 1)].min(initial=np.inf)

"""Do data simulated from a reference look like the data that it was fitted to?"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from diffstate.arrays import Floats
from diffstate.parallel import threads
from diffstate.schema import repeated
from diffstate.sim.generate import generator
from diffstate.sim.muscat import MuscatScenario
from diffstate.sim.reference import Reference
from diffstate.sim.reference_fit import fit_reference
from diffstate.tables import as_text

_PER_GENE = ("mean", "variance", "zero_share", "pseudobulk_dispersion")
_MOST_CELLS_PER_UNIT = 2000
_BINS = 10


@dataclass(frozen=True)
class ReferenceCheck:
    """Real and simulated data side by side.

    Attributes
    ----------
    summary
        Per cell type, simulated against real: the ratios of the cells' median depth and of its spread (the
        interquartile range of its log), and of the genes' median pseudobulk BCV; and, over ten bins of mean
        expression, the most extreme ratio of the variance to the mean and the largest gap in the share of zeros.
    genes
        Each gene's `mean`, `variance`, `zero_share` and `pseudobulk_dispersion`, by `source` and `cell_type`.
    depths
        Quantiles of the cells' `depth`, by `source` and `cell_type`.
    """

    summary: pd.DataFrame
    genes: pd.DataFrame
    depths: pd.DataFrame

    def __repr__(self) -> str:
        return as_text(self.summary)


def check_reference(reference: Reference, *, rng: Any = 0, n_jobs: int | None = None) -> ReferenceCheck:
    """Simulate the reference's own samples and cell numbers, without changes, and measure both alike."""
    rng, n_samples = generator(rng), len(reference.samples)
    n_cells = np.zeros((n_samples, len(reference.cell_types)), np.int64)
    n_cells[reference.unit_sample, reference.unit_cell_type] = np.minimum(reference.unit_cells, _MOST_CELLS_PER_UNIT)
    population = MuscatScenario(n_samples=(1, n_samples - 1), n_cells=n_cells).population(reference, rng)
    with threads(n_jobs):
        data = replace(population, reference_sample=np.arange(n_samples)).cells(rng).to_anndata()
    refit = fit_reference(
        data, sample="sample", cell_type="cell_type", min_genes=0, min_detected=0, min_cells=0, n_jobs=n_jobs
    )
    sources = {"real": reference, "simulated": refit}
    genes = pd.concat([_gene_table(fit).assign(source=name) for name, fit in sources.items()], ignore_index=True)
    depths = pd.concat([_depth_table(fit).assign(source=name) for name, fit in sources.items()], ignore_index=True)
    rows = [
        {"cell_type": name, **_compare(genes[genes["cell_type"] == name], depths[depths["cell_type"] == name])}
        for name in reference.cell_types.tolist()
    ]
    return ReferenceCheck(pd.DataFrame(rows), genes, depths)


def _gene_table(fit: Reference) -> pd.DataFrame:
    labels = {
        "cell_type": repeated(fit.cell_types.tolist(), [len(fit.genes)] * len(fit.cell_types)),
        "gene": np.tile(fit.genes, len(fit.cell_types)),
    }
    return pd.DataFrame(labels | {name: getattr(fit, name).ravel() for name in _PER_GENE}).query("mean > 0")


def _depth_table(fit: Reference) -> pd.DataFrame:
    def pooled(own: Any) -> Floats:
        weights = np.repeat(fit.unit_cells[own], fit.depths.shape[1])
        return np.quantile(fit.depths[own].ravel(), np.arange(1, 100) / 100, weights=weights, method="inverted_cdf")

    depths = [pooled(fit.unit_cell_type == index) for index in range(len(fit.cell_types))]
    return pd.DataFrame(
        {"cell_type": repeated(fit.cell_types.tolist(), [99] * len(depths)), "depth": np.concatenate(depths)}
    )


def _compare(genes: pd.DataFrame, depths: pd.DataFrame) -> dict[str, float]:
    edges = np.unique(np.quantile(genes.loc[genes["source"] == "real", "mean"], np.linspace(0, 1, _BINS + 1)[1:-1]))
    trends = genes.assign(bin=np.searchsorted(edges, genes["mean"]), inflation=genes["variance"] / genes["mean"])
    inflation, zeros = (
        trends.pivot_table(name, "bin", "source", "median").dropna() for name in ("inflation", "zero_share")
    )
    ratios, gaps = inflation["simulated"] / inflation["real"], zeros["simulated"] - zeros["real"]
    quartiles = np.log(depths.groupby("source")["depth"].quantile([0.25, 0.5, 0.75]).unstack())
    spread, dispersion = quartiles[0.75] - quartiles[0.25], genes.groupby("source")["pseudobulk_dispersion"].median()
    return {
        "depth_ratio": np.exp(quartiles[0.5].diff()["simulated"]),
        "depth_spread_ratio": spread["simulated"] / spread["real"],
        "variance_ratio": ratios[np.log(ratios).abs().idxmax()],
        "zero_share_gap": gaps[gaps.abs().idxmax()],
        "bcv_ratio": np.sqrt(dispersion["simulated"] / dispersion["real"]),
    }

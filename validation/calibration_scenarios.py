"""The scenarios that `calibration.py` scores: functions from a Generator to pseudobulks with a truth."""

from dataclasses import dataclass
from pathlib import Path

import anndata
import numpy as np
import pandas as pd

import diffstate as ds
from diffstate.data.pseudobulk import Provenance

N_GENES, COUNTS_PER_CELL = 4000, 3000


@dataclass(frozen=True)
class Pseudobulks:
    """Sums with dispersion = gene factor x (BCV² + `cell_dispersion` / cells). B is compared with A."""

    sizes: tuple
    bcv: tuple
    cells: tuple = (250, 250)
    cell_dispersion: float = 1.0
    fold: float = 2.0
    share: float = 0.05
    gene_factor: bool = True
    outlier_bcv: float = 0.0
    nuisance: str = ""  # "donor" or "batch"
    extreme_counts: float = 0.0

    def draw(self, profile, rng):
        group = np.repeat(np.arange(len(self.sizes)), self.sizes)
        replicate = np.concatenate([np.arange(size) for size in self.sizes])
        cells = np.exp(rng.uniform(*np.log(self.cells), len(group))).round()
        bcv = np.broadcast_to(self.bcv, len(self.sizes))[group].astype(float)
        bcv[0] = self.outlier_bcv or bcv[0]
        log2fc = np.log2(self.fold) * rng.choice([-1, 1], N_GENES) * (rng.permutation(N_GENES) < self.share * N_GENES)
        mean = rng.choice(profile, N_GENES, replace=False) * COUNTS_PER_CELL * cells[:, None]
        mean[group == 1] *= 2**log2fc
        block = {"donor": replicate, "batch": replicate % 2, "": 0 * replicate}[self.nuisance]
        mean *= rng.lognormal(0, 0.4 * bool(self.nuisance), (block.max() + 1, N_GENES))[block]
        factor = 10 / rng.chisquare(12, N_GENES) if self.gene_factor else np.ones(N_GENES)
        dispersion = np.outer(bcv**2 + self.cell_dispersion / cells, factor)
        struck = np.flatnonzero(rng.random(N_GENES) < self.extreme_counts)
        mean[rng.integers(len(group), size=len(struck)), struck] *= rng.uniform(5, 50, len(struck))
        names = [f"s{index}" for index in range(len(group))]
        obs = {"sample": names, "cell_type": "all", "condition": np.array(list("ABCD"))[group], "n_cells": cells}
        obs = pd.DataFrame(obs | {"donor": block.astype(str), "batch": block.astype(str)}, names)
        data = anndata.AnnData(rng.poisson(rng.gamma(1 / dispersion, mean * dispersion)).astype(float), obs)
        truth = {"cell_type": "all", "contrast": "B vs A", "gene": data.var_names, "log2fc": log2fc}
        data.uns["truth"] = pd.DataFrame(truth | {"category": np.where(log2fc, "DE", "EE")})
        data.uns["design"] = f"~ {self.nuisance} + condition" if self.nuisance else "~ condition"
        data.uns[Provenance.KEY] = Provenance(["sample"], "cell_type").text()
        return data


PSEUDOBULKS = {
    "paper, high v high": Pseudobulks((3,) * 4, (0.26, 0.28, 0.19, 0.21), gene_factor=False),
    "paper, low v low": Pseudobulks((3,) * 4, (0.19, 0.21, 0.26, 0.28), gene_factor=False),
    "equal": Pseudobulks((4, 4), 0.22),
    "few noisy": Pseudobulks((8, 3), (0.18, 0.4), fold=3),
    "many noisy": Pseudobulks((3, 8), (0.15, 0.35)),
    "one outlier": Pseudobulks((4, 4), 0.2, outlier_bcv=0.6),
    "12 to 1,000 cells": Pseudobulks((5, 5), 0.2, cells=(12, 1000)),
    "cohort": Pseudobulks((30, 30), (0.3, 0.5), cells=(12, 500), fold=1.4),
    "2 v 2": Pseudobulks((2, 2), 0.2, fold=3),
    "2 noisy v 6": Pseudobulks((6, 2), (0.18, 0.35), fold=3),
    "paired": Pseudobulks((5, 5), (0.15, 0.3), cells=(50, 500), nuisance="donor"),
    "batch": Pseudobulks((8, 4), (0.18, 0.35), nuisance="batch", fold=2.5),
    "Poisson cells": Pseudobulks((5, 5), 0.15, cells=(12, 1000), cell_dispersion=0),
    "extreme counts": Pseudobulks((6, 6), 0.2, extreme_counts=0.03),
    "null, equal": Pseudobulks((3, 3), 0.22, share=0),
    "null, few noisy": Pseudobulks((8, 3), (0.18, 0.4), share=0),
    "null, cohort": Pseudobulks((30, 30), (0.3, 0.5), cells=(12, 500), share=0),
}


def summed(scenario, reference=None, contrasts=None, **options):
    def draw(rng):
        cells = ds.simulate(scenario, reference, rng=rng, n_jobs=1, **options)
        data = ds.aggregate(cells, sample="sample", cell_type="cell_type", n_jobs=1)
        truth = cells.uns["truth"]
        data.uns.update(
            design=cells.uns["design"], truth=truth[truth["contrast"].isin(contrasts)] if contrasts else truth
        )
        return data

    return draw


def all_scenarios(folder: Path):
    """By name. Those of real noise start with "real"."""

    def table(name):
        return ds.read_table(*(folder / "data/tables" / name / file for file in ("counts.tsv.gz", "samples.tsv")))

    def pseudobulks(name, **keys):
        return ds.aggregate(folder / f"data/cells/{name}.h5ad", **keys)

    totals = table("covid_pbmc1_nk").X.sum(axis=0)
    profile = totals[totals > 50] / totals.sum()
    scenarios = {name: lambda rng, recipe=recipe: recipe.draw(profile, rng) for name, recipe in PSEUDOBULKS.items()}
    itreg = table("itreg")
    scenarios |= {name: summed(name, itreg) for name in ("unequal-bcv", "equal-bcv", "unequal-cells", "unequal-both")}
    kang = ds.sim.fit_reference(
        folder / "data/cells/kang_ctrl_5donors.h5ad", sample="sample_id", cell_type="cluster_id"
    )
    for name in ("null", "de", "dp", "dm"):
        scenarios |= {f"muscat {name}, {n} cells": summed(name, kang, n_cells=n) for n in (20, 100, 400)}

    covid = ds.aggregate(table("covid_pbmc1_14celltypes"), sample="sample_id", cell_type="cluster_id")
    covid = covid[covid.obs.groupby("cluster_id")["n_cells"].transform(lambda n: (n >= 10).sum()) >= 15]
    velmeshev = pseudobulks("velmeshev_autism_pfc", sample="sample", cell_type="cluster")
    real = {
        "covid 3 v 3": (covid, 3),
        "covid 6 v 6": (covid, 6),
        "covid 9 v 3": (covid, (9, 3)),
        "velmeshev 4 v 4": (velmeshev, 4),
        "velmeshev 14 v 6": (velmeshev, (14, 6)),
        "kang controls 2 v 3": (pseudobulks("kang_ctrl_5donors", sample="sample_id", cell_type="cluster_id"), (2, 3)),
        "kang B cells 4 v 4": (pseudobulks("kang_bcells_8donors", sample="ind", where={"stim": "stim"}), 4),
        **{f"{name} 3 v 4": (table(name), (3, 4)) for name in ("itreg", "pasilla", "smchd1_lymphoma")},
    }
    for name, (data, sizes) in real.items():
        scenarios[f"real, {name}"] = thinned(data, sizes)
    return scenarios


def thinned(data, sizes):
    """One cell type at random, with 10% of its genes changed 3-fold."""
    cell_type = Provenance.of(data).cell_type

    def draw(rng):
        own = data[data.obs[cell_type] == rng.choice(data.obs[cell_type].unique())] if cell_type else data
        own = own[own.obs["n_cells"] >= 10] if "n_cells" in own.obs else own
        sizes_here = np.broadcast_to(sizes, 2) - [max(np.broadcast_to(sizes, 2).sum() - own.n_obs, 0), 0]
        return ds.simulate(
            "thinned", own.copy(), rng=rng, sample=Provenance.of(data).sample, n_samples=sizes_here, n_jobs=1
        )

    return draw

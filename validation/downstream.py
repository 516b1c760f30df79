"""The levels of the interaction and rank tests, and the analyses that follow a result on the papers' real data.

python -m validation.downstream SHARED
"""

import sys
from pathlib import Path

import anndata
import numpy as np
import pandas as pd

import diffstate as ds
from tests.helpers import STIM, make_correlated_sets, make_shared_response

SHARED_RESPONSES = {
    "2 v 2": ({"sizes": (2, 2)}, None),
    "4 v 4": ({}, None),
    "4 v 4, 2 cell types": ({"types": 2}, None),
    "4 v 4, 10 cell types": ({"types": 10}, None),
    "3 noisy v 8": ({"sizes": (3, 8), "noise": (2, 1)}, None),
    "6 v 6, a fifth of the pseudobulks missing": ({"sizes": (6, 6), "types": 5, "missing": 0.2}, None),
    "20 v 20": ({"sizes": (20, 20)}, None),
    "5 pairs": ({"sizes": (5, 5), "paired": True}, "~ donor + stim"),
    "partly paired, (1 | donor)": ({"sizes": (5, 8), "paired": True}, "~ stim + (1 | donor)"),
}


def levels(name, p_values):
    p_values = np.concatenate(p_values)
    return name, *(f"{100 * (p_values < level).mean():.2f}" for level in (0.05, 0.001))


def null_levels(replicates=10):
    for name, (options, design) in SHARED_RESPONSES.items():
        studies = (make_shared_response(100 + seed, genes=2000, **options) for seed in range(replicates))
        results = (ds.compare(data, **STIM, design=design, aggregated=True) for data in studies)
        yield levels(f"interaction, {name}", [ds.interaction(result).genes["p_value"] for result in results])
    for n_samples, changed in ((6, 0), (12, 0), (12, 0.3), (40, 0)):
        studies = [make_correlated_sets(100 + seed, n_samples, changed=changed) for seed in range(4 * replicates)]
        question = STIM | {"cell_type": None, "aggregated": True}
        results = [(ds.compare(data, **question), sets) for data, sets in studies]
        for correlation in (None, 0.01):
            found = [ds.enrich(*pair, test="rank", correlation=correlation)["p_value"] for pair in results]
            yield levels(f"rank, {n_samples} samples, {changed:.0%} changed, {correlation=}", found)


def kang(shared):
    cells = anndata.read_h5ad(shared / "data/cells/kang_muscat_example.h5ad")
    result = ds.compare(cells, sample="sample_id", cell_type="cluster_id", condition="group_id", reference="ctrl")
    clusters = ds.cluster_genes(result)
    print(clusters, clusters.genes["cluster"][["ISG15", "IFI6", "IFIT1", "IFIT3", "ISG20", "MX1"]].to_dict(), sep="\n")
    sets = ds.enrich(result, shared / "data/gene_sets/go_bp_propagated_human_symbols.gmt.gz", clusters=clusters)
    print(sets.groupby("cluster").head(1)[["cluster", "description", "hits", "fdr"]].to_string(index=False))
    for name, own in ds.effect_coefficients(result, cells).groupby("cell_type", observed=True):
        control, stimulated = (
            own.loc[own["condition"] == level, "coefficient"].to_numpy() for level in ("ctrl", "stim")
        )
        print(f"{name}: effect coefficients separate cells with an AUC of {(stimulated[:, None] > control).mean():.4f}")


if __name__ == "__main__":
    kang(Path(sys.argv[1]))
    print(pd.DataFrame(null_levels(), columns=["test", "% below 0.05", "% below 0.001"]).to_string(index=False))

"""The fastest peers, from file to result file: python peer_pipeline.py edgepython|pydeseq2 STUDY.h5ad OUT.csv"""

import sys

import anndata
import numpy as np
import pandas as pd


def with_edgepython(adata):
    import edgepython as ep
    import scanpy as sc

    bulk = sc.get.aggregate(adata, ["cell_type", "sample", "condition"], "sum")
    for cell_type in bulk.obs["cell_type"].unique():
        own = bulk[bulk.obs["cell_type"] == cell_type]
        treated, counts = (own.obs["condition"] == "B").to_numpy(), np.asarray(own.layers["sum"].T)
        keep = ep.filter_by_expr(counts, group=treated)
        y = ep.calc_norm_factors(ep.make_dgelist(counts[keep]))
        test = ep.glm_ql_ftest(ep.glm_ql_fit(y, np.column_stack([np.ones(len(treated)), treated])), coef=1)
        yield ep.top_tags(test, n=keep.sum(), sort_by="none")["table"].assign(cell_type=cell_type)


def with_pydeseq2(adata):
    import decoupler as dc
    from pydeseq2.dds import DeseqDataSet
    from pydeseq2.ds import DeseqStats

    bulk = dc.pp.pseudobulk(adata, "sample", "cell_type")
    for cell_type in bulk.obs["cell_type"].unique():
        own = bulk[bulk.obs["cell_type"] == cell_type].copy()
        dc.pp.filter_by_expr(own, group="condition")
        fit = DeseqDataSet(adata=own, design="~ condition", quiet=True)
        fit.deseq2()
        test = DeseqStats(fit, contrast=["condition", "B", "A"], quiet=True)
        test.summary()
        yield test.results_df.assign(cell_type=cell_type)


if __name__ == "__main__":
    peer, study, output = sys.argv[1:]
    pd.concat({"edgepython": with_edgepython, "pydeseq2": with_pydeseq2}[peer](anndata.read_h5ad(study))).to_csv(output)

"""The whole call of each pseudobulk method on one thread, beside its fastest peer.

    python benchmarks/pseudobulk_methods.py [--genes 12000] [--samples 8 100]

Needs edgepython, inmoose, and R with limma, edgeR and sctransform.
"""

import argparse
import logging
import warnings

import anndata
import edgepython as ep
import numba
import numpy as np
import pandas as pd
from inmoose.deseq2 import DESeq, DESeqDataSet
from scipy import sparse, special
from threadpoolctl import threadpool_limits
from timing import best_of, run_r, show

import diffstate as ds


def make_samples(n_samples, n_genes, seed=1):
    rng = np.random.default_rng(seed)
    obs = pd.DataFrame(
        {
            "group": np.tile(["A", "B"], n_samples // 2),
            "x1": rng.normal(size=n_samples),
            "x2": rng.normal(size=n_samples),
        }
    )
    obs["donor"] = (np.arange(n_samples) // 2).astype(str)
    obs.index = obs["sample"] = obs.index.astype(str)
    mean = rng.lognormal(4, 1.4, n_genes) * rng.lognormal(0, 0.3, (n_samples, 1))
    mean[1::2, : n_genes // 20] *= 2
    dispersion = (0.05 + 1 / mean.mean(axis=0)) * 10 / rng.chisquare(12, n_genes)
    return anndata.AnnData(
        rng.poisson(rng.gamma(1 / dispersion, mean * dispersion)).astype(float), obs.rename_axis(None)
    )


def ours(adata, method, design="~ group + x1 + x2"):
    options = {"sample": "sample", "condition": "group", "reference": "A", "aggregated": True, "filter_genes": False}
    return lambda: ds.compare(adata, design=design, method=method, n_jobs=1, **options)


def design_matrix(adata):
    return np.column_stack([np.ones(adata.n_obs), adata.obs["group"] == "B", adata.obs[["x1", "x2"]]])


def peers(adata):
    counts, design = np.ascontiguousarray(adata.X.T), design_matrix(adata)

    def normalised():
        return ep.calc_norm_factors(ep.make_dgelist(counts))

    def table(test):
        return ep.top_tags(test, n=len(counts), sort_by="none")

    def voom(**options):
        fit = ep.voom(normalised(), design, adaptive_span=False, **options)
        prior = ep.squeeze_var(fit["sigma"] ** 2, fit["df_residual"])
        t = fit["coefficients"][:, 1] / fit["stdev_unscaled"][:, 1] / np.sqrt(prior["var_post"])
        return 2 * special.stdtr(fit["df_residual"] + prior["df_prior"], -np.abs(t))

    def deseq2():
        data = DESeqDataSet(pd.DataFrame(adata.X.astype(int), adata.obs_names), adata.obs, design="~ x1 + x2 + group")
        return DESeq(data, quiet=True, minReplicatesForReplace=np.inf).results(
            cooksCutoff=False, independentFiltering=False
        )

    def by_group():
        return voom(var_group=adata.obs["group"].to_numpy())

    return {
        "edger-ql": lambda: table(ep.glm_ql_ftest(ep.glm_ql_fit(normalised(), design), coef=1)),
        "edger-ql-v3": lambda: table(
            ep.glm_ql_ftest(ep.glm_ql_fit(ep.estimate_disp(normalised(), design), design, legacy=True), coef=1)
        ),
        "edger-lrt": lambda: table(ep.glm_lrt(ep.glm_fit(ep.estimate_disp(normalised(), design), design), coef=1)),
        "voom": voom,
        "voom-qwb": by_group,
        "voom-by-group": by_group,
        "deseq2": deseq2,
    }


def method_rows(adata):
    for method, peer in peers(adata).items():
        times = best_of(2 if method == "deseq2" else 5, ours(adata, method), peer)
        yield method, adata.n_obs, "inmoose" if method == "deseq2" else "edgepython", *times
    code = """library(edgeR); X <- as.matrix(X); y <- DGEList(as.matrix(y))
    seconds(eBayes(lmFit(voomWithQualityWeights(calcNormFactors(y), X), X)))
    seconds(eBayes(lmFit(cpm(calcNormFactors(y), log = TRUE), X), trend = TRUE))"""
    for method, seconds in zip(
        ("voom-qw", "limma-trend"), run_r(code, y=adata.X.T, X=design_matrix(adata)), strict=True
    ):
        yield method, adata.n_obs, "limma", *best_of(3, ours(adata, method)), seconds


def vst_row(n_cells=1200, n_genes=4000):
    rng = np.random.default_rng(2)
    mean = rng.lognormal(-1.5, 1.5, n_genes) * rng.lognormal(0, 0.4, (n_cells, 1))
    counts = rng.poisson(rng.gamma(2, mean / 2))
    obs = pd.DataFrame({"sample": np.arange(n_cells) % 6}, np.arange(n_cells).astype(str))
    adata = anndata.AnnData(sparse.csr_matrix(counts.astype("f4")), obs)
    code = """library(Matrix); library(sctransform); y <- as(as.matrix(y), "dgCMatrix"); rownames(y) <- seq_len(nrow(y))
    seconds(vst(y, verbosity = 0))"""
    (seconds,) = best_of(3, lambda: ds.aggregate(adata, sample="sample", stat="mean", values="vst", n_jobs=1))
    return "vst", f"{n_cells} cells", "sctransform", seconds, *run_r(code, y=counts.T)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--genes", type=int, default=12_000)
    parser.add_argument("--samples", type=int, nargs="+", default=[8, 100])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    numba.set_num_threads(1)
    with threadpool_limits(1):
        rows = [row for n in arguments.samples for row in method_rows(make_samples(n, arguments.genes))] + [vst_row()]
        show(
            [(*row, row[4] / row[3]) for row in rows], ["method", "samples", "peer", "our seconds", "peer's", "x ours"]
        )
        paired = {donors: make_samples(2 * donors, arguments.genes) for donors in (50, 100, 200, 400)}
        rows = [
            (n, *best_of(1, *(ours(a, m, "~ donor + group") for m in ("edger-ql", "voom")))) for n, a in paired.items()
        ]
        show(rows, ["paired donors", "edger-ql seconds", "voom seconds"])

"""Every other public function and every command, on a small and a large study, beside a peer where there is one.

python benchmarks/functions.py [--only REGEX]       (needs edgepython, scanpy and R; see docs/benchmarks.md)
"""

import argparse
import re
import sys
import tempfile
import warnings
from pathlib import Path

import anndata
import edgepython as ep
import numpy as np
import pandas as pd
import scanpy as sc
from matplotlib import pyplot
from scipy import stats
from timing import best_of, run_process, run_r, show

import diffstate as ds

STUDIES = {
    "small": {"n_genes": 3000, "n_cell_types": 3, "n_samples": 3, "n_cells": 100},
    "large": {"n_genes": 15_000, "n_cell_types": 8, "n_samples": 16, "n_cells": 200},
}
KEYS = {"sample": "sample", "cell_type": "cell_type"}
QUESTION = KEYS | {"condition": "condition", "reference": "A"}
N_SETS = 3000


class Study:
    """Each method times one call. It returns our function and, if there is a peer, its name and function or seconds."""

    def __init__(self, folder, options):
        self._folder, rng = folder, np.random.default_rng(7)
        self._cells = ds.simulate("de", rng=rng, paired=True, sample_bcv=0.1, **options)
        self._cells.write_h5ad(folder / "cells.h5ad")
        self._result = ds.compare(self._cells, **QUESTION)
        self._result.save(folder / "saved")
        self._bulk, genes = ds.aggregate(self._cells, **KEYS), self._cells.var_names.to_numpy()
        sizes = rng.lognormal(3.5, 1, N_SETS).astype(int).clip(10, 1000)
        self._sets = {f"set{index}": list(rng.choice(genes, size, False)) for index, size in enumerate(sizes)}
        self._tables = [own.set_index("gene") for _, own in self._result.table.groupby("cell_type")]

    def _compare(self, method):
        return lambda: ds.compare(self._folder / "cells.h5ad", **QUESTION, method=method)

    def _edger(self, counts, design, coefficients):
        fit = ep.glm_ql_fit(ep.calc_norm_factors(ep.make_dgelist(counts)), np.asarray(design, float))
        return ep.glm_ql_ftest(fit, coef=coefficients)

    def hetql(self):
        calls = [lambda m=m: ds.compare(self._bulk, **QUESTION, method=m) for m in ("hetql", "edger-ql")]
        return calls[0], "our edger-ql", calls[1]

    def distribution(self):
        return self._compare("distribution"), "our hetql", self._compare("hetql")

    def detection(self):
        return self._compare("detection"), "our hetql", self._compare("hetql")

    def two_stage(self):
        return self._compare("two-stage"), "our hetql", self._compare("hetql")

    def read_table(self):
        counts, sheet = self._folder / "counts.tsv", self._folder / "sheet.csv"
        self._bulk.to_df().T.astype(int).to_csv(counts, sep="\t")
        self._bulk.obs.to_csv(sheet)

        def with_pandas():
            table = pd.read_csv(counts, sep="\t", index_col=0).T
            return anndata.AnnData(table.astype(float), pd.read_csv(sheet, index_col=0).set_axis(table.index))

        return lambda: ds.read_table(counts, sheet), "pandas.read_csv", with_pandas

    def abundance(self):
        def with_edger():
            obs = self._cells.obs
            counts = pd.crosstab(obs["cell_type"], obs["sample"])
            tested = obs.groupby("sample", observed=True)["condition"].first()[counts.columns] == "B"
            return self._edger(counts.to_numpy(), np.column_stack([np.ones(len(tested)), tested]), 1)

        return lambda: ds.abundance(self._cells, **QUESTION), "pandas + edgepython", with_edger

    def partition_variance(self):
        def ours():
            return ds.partition_variance(self._bulk, design="~ donor + condition")

        own = self._bulk[self._bulk.obs["cell_type"] == self._bulk.obs["cell_type"].iloc[0], self._tables[0].index[:50]]
        code = "seconds(for (y in counts) lme4::lmer(log2(y + 0.5) ~ (1 | donor) + (1 | condition), obs))"
        seconds = run_r(f"library(lme4); {code}", counts=own.X, obs=own.obs[["donor", "condition"]])[0]
        return ours, "lme4, from 50 genes", seconds / 50 * (ours()["term"] == "residual").sum()

    def interaction(self):
        def with_edger():
            types, tested = pd.get_dummies(self._bulk.obs["cell_type"]), self._bulk.obs["condition"] == "B"
            design = np.column_stack([types, tested, types.iloc[:, 1:].mul(tested, axis=0)])
            counts = self._bulk[:, self._result.table["gene"].unique()].X.T
            return self._edger(np.array(counts), design, list(range(types.shape[1] + 1, design.shape[1])))

        return lambda: ds.interaction(self._result), "edgepython", with_edger

    def enrich_overlap(self):
        def with_scipy():
            for table in self._tables:
                tested = set(table.index)
                sets = [tested.intersection(genes) for genes in self._sets.values()]
                for sign in (1, -1):
                    hits = set(table.index[(table["fdr"] <= 0.05) & (sign * table["log2fc"] > 0)])
                    shared = np.array([len(own & hits) for own in sets])
                    stats.hypergeom.sf(shared - 1, len(tested), list(map(len, sets)), len(hits))

        return lambda: ds.enrich(self._result, self._sets), "sets + SciPy", with_scipy

    def enrich_rank(self):
        code = """library(limma); sets <- split(net$target, net$source); stat <- setNames(table$stat, table$gene)
        seconds(cameraPR(stat, ids2indices(sets, names(stat)), use.ranks = TRUE))"""
        net = pd.Series(self._sets).explode().rename_axis("source").reset_index(name="target")
        seconds = run_r(code, net=net, table=self._tables[0].reset_index()[["gene", "stat"]])[0] * len(self._tables)
        return lambda: ds.enrich(self._result, self._sets, test="rank"), "limma cameraPR", seconds

    def cluster_genes(self):
        genes = ds.cluster_genes(self._result).genes.index[:1500]
        folds = self._result.table.pivot_table("log2fc", "cell_type", "gene")[genes].fillna(0)
        code = """pdf(NULL); seconds(ConsensusClusterPlus::ConsensusClusterPlus(as.matrix(folds), maxK = 10, reps = 10,
        clusterAlg = 'km', distance = 'euclidean'))"""
        return lambda: ds.cluster_genes(self._result), "ConsensusClusterPlus, 1,500 genes", run_r(code, folds=folds)[0]

    def effect_coefficients(self):
        def with_scanpy():
            logs = sc.pp.log1p(sc.pp.normalize_total(self._cells, inplace=False)["X"], base=2)
            folds = self._result.table.query("fdr <= 0.05").pivot_table("log2fc", "gene", "cell_type")
            return logs @ folds.reindex(self._cells.var_names).fillna(0).to_numpy()

        return lambda: ds.effect_coefficients(self._result, self._cells), "scanpy", with_scanpy

    def save(self):
        def with_pandas():
            for name in ("table", "excluded"):
                getattr(self._result, name).to_csv(self._folder / "peer.csv")
                getattr(self._result, name).to_parquet(self._folder / "peer.parquet")
            self._bulk.copy().write_h5ad(self._folder / "peer.h5ad")

        return lambda: self._result.save(self._folder / "again", overwrite=True), "pandas", with_pandas

    def to_excel(self):
        def with_pandas():
            with pd.ExcelWriter(self._folder / "peer.xlsx", engine="xlsxwriter") as book:
                for name, table in enumerate((self._result.table, self._result.table.query("fdr <= 0.05"))):
                    table.to_excel(book, sheet_name=str(name))
                self._result.excluded.to_excel(book, sheet_name="excluded")

        return lambda: self._result.to_excel(self._folder / "own.xlsx", overwrite=True), "pandas", with_pandas

    def load(self):
        return (lambda: ds.load(self._folder / "saved"),)

    def overlaps(self):
        return (lambda: ds.overlaps(self._result),)

    def report(self):
        return (lambda: ds.report(self._result, self._folder / "report.html", overwrite=True),)

    def power(self):
        return (lambda: ds.power(self._cells, samples=(3, 6), cells=1000, log2fc=1, replicates=2),)

    def benchmark(self):
        scenario = ds.sim.MuscatScenario({"DE": 0.1}, n_genes=self._cells.n_vars)
        return (lambda: ds.benchmark(["hetql", "voom"], [scenario], 2),)

    def slowest_plot(self):
        def draw(name):
            getattr(ds.pl, name)(self._result).figure.savefig(self._folder / "plot.png")
            pyplot.close("all")

        names = "mds sample_sizes abundances mean_variance sample_weights dispersions p_values hits upset heatmap"
        slowest = max(names.split(), key=lambda name: best_of(1, lambda: draw(name)))
        print("The slowest plot is", slowest, file=sys.stderr)
        return (lambda: draw(slowest),)

    def _commands(self):
        cells, out = self._folder / "cells.h5ad", self._folder / "command"
        keys = [cells, "--sample", "sample", "--cell-type", "cell_type"]
        question = [*keys, "--condition", "condition", "--reference", "A"]
        grid = ["--samples", "3,6", "--cells", "1000", "--log2fc", "1", "--replicates", "2"]
        genes = ["--set", f"n_genes={self._cells.n_vars}"]
        return {
            "compare": [*question, "-o", out],
            "report": [out, "--overwrite"],
            "aggregate": [*keys, "-o", f"{out}.h5ad"],
            "abundance": question,
            "partition": [*keys, "--design", "~ donor + condition"],
            "simulate": ["de", *genes, "-o", f"{out}2.h5ad"],
            "benchmark": ["--method", "hetql", "--method", "voom", "--scenario", "de", *genes, "-o", f"{out}3"],
            "power": [*keys, *grid],
            "demo": ["-o", f"{out}4"],
        }


def rows(size, only):
    with tempfile.TemporaryDirectory() as scratch:
        study = Study(Path(scratch), STUDIES[size])
        for name in (name for name in vars(Study) if not name.startswith("_") and re.search(only, name)):
            ours, peer, theirs = (*getattr(study, name)(), "", np.nan)[:3]
            repeats = 5 if size == "small" or name == "hetql" else 1
            times = best_of(repeats, ours, theirs) if callable(theirs) else (*best_of(repeats, ours), theirs)
            yield name, size, times[0], peer, times[1], times[1] / times[0]
        for name, flags in study._commands().items():
            if re.search(only, name := f"diffstate {name}"):
                yield name, size, run_process([sys.executable, "-m", *name.split(), *flags])[0], "", np.nan, np.nan


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="")
    warnings.simplefilter("ignore")
    for size in STUDIES:
        show(rows(size, parser.parse_args().only), ["call", "study", "our seconds", "peer", "peer's", "x ours"])

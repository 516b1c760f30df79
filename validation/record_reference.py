"""Simulate small data sets, run the R packages on them, and store both for the tests.

    python validation/record_reference.py --edger4 LIBRARY --voom-by-group voomByGroup.R [CASE ...]

R's default library must hold edgeR 3.40, DESeq2 1.38, sctransform 0.3.5, lmerTest, pbkrtest, glmmTMB, kSamples,
MAST, arm, locfit and jsonlite. LIBRARY holds edgeR 4.4 and limma 3.62.
"""

import argparse
import gzip
import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
RECORDED = HERE.parent / "tests" / "recorded"


def pseudobulks(seed, group, covariates, n_genes=300, log_mean=3.0, bcv=(0.2, 0.35, 0.25)):
    """Negative binomial counts with changes, variance outliers, and genes that are silent in one group."""
    rng = np.random.default_rng(seed)
    group = np.array(group)
    design = np.column_stack([np.ones(len(group)), np.eye(group.max() + 1)[group][:, 1:], *covariates])
    effects = rng.normal(0, 0.25, (design.shape[1], n_genes))
    effects[0], effects[1] = (
        rng.normal(log_mean, 1.6, n_genes),
        rng.normal(0, 1.5, n_genes) * (rng.random(n_genes) < 0.2),
    )
    mean = np.exp(design @ effects + rng.normal(0, 0.4, (len(group), 1)))
    mean[np.ix_(group == 1, np.arange(4))] = 0
    dispersion = (np.array(bcv)[group, None] ** 2 + 0.5 / mean.mean(axis=0)) * 10 / rng.chisquare(12, n_genes)
    dispersion[:, 4:10] *= 15
    counts = rng.poisson(rng.gamma(1 / dispersion, mean * dispersion))
    return {"counts": counts[:, counts.any(axis=0)], "design": design, "group": group}


def cells(seed, n_cells=150, n_genes=250):
    rng = np.random.default_rng(seed)
    mean = np.exp(rng.normal(-0.3, 1.4, n_genes) + rng.normal(0, 0.4, (n_cells, 1)))
    dispersion = rng.gamma(4, 0.1, n_genes) + 0.3 / mean.mean(axis=0)
    counts = rng.poisson(rng.gamma(1 / dispersion, mean * dispersion))
    return {"counts": counts[:, (counts > 0).sum(axis=0) >= 5]}


def scatter(seed, n=700):
    rng = np.random.default_rng(seed)
    x = rng.gamma(2, 1, n).round(2)  # rounding gives ties
    df = rng.uniform(1, 6, n)
    variances = np.exp(-x / 4) * rng.f(df, 8) * np.where(np.arange(n) < 10, 60, 1)
    return {"x": x, "y": np.sin(x) + rng.standard_t(3, n) / 3, "w": rng.gamma(2, 1, n), "df": df, "s2": variances}


def repeated_measures(seed, n_genes=12):
    """Partly paired donors in two groups, at three times and in five pools."""
    rng = np.random.default_rng(seed)
    donor, time = np.divmod(np.flatnonzero(rng.random(42) > 0.12), 3)
    pool, weights = rng.integers(5, size=len(donor)), rng.gamma(4, 1, (len(donor), n_genes))
    values = rng.normal(0, weights**-0.5)
    for level, column in ((donor, 1), (pool, 1), (donor // 2, 1), (donor, time[:, None])):
        values += column * (rng.normal(size=(14, n_genes)) * rng.uniform(0, 0.8, n_genes))[level]
    return {"values": values.round(5), "weights": weights.round(5), "donor": donor, "time": time, "pool": pool}


def cells_in_samples(seed, n_genes=40):
    """Five donors in two conditions, with a covariate of cells."""
    rng = np.random.default_rng(seed)
    sample = np.repeat(np.arange(10), rng.integers(15, 45, 10))
    mito = (rng.normal(size=len(sample)) + rng.normal(0, 0.3, 10)[sample]).round(3)
    logs = (
        rng.normal(0.3, 1.2, n_genes)
        + rng.normal(0, 0.3, (len(sample), 1))
        + np.outer(mito, rng.normal(0, 0.2, n_genes))
    )
    logs += rng.normal(0, 0.25, (10, n_genes))[sample] + rng.normal(0, 0.3, (5, n_genes))[sample // 2]
    return {"counts": rng.poisson(rng.gamma(2, np.exp(logs) / 2)), "sample": sample, "mito": mito}


def gene_sets(seed, n_genes=300):
    """Scores with ties, and values whose genes share a factor."""
    rng = np.random.default_rng(seed)
    members = rng.random((15, n_genes)) < rng.uniform(0.03, 0.3, (15, 1))
    values = rng.normal(size=(8, n_genes)) + np.outer(rng.normal(size=8), rng.random(n_genes))
    scores = (rng.normal(size=n_genes) + members[0] - members[1] / 2).round(1)
    return {"members": members.astype(int), "scores": scores, "values": values.round(4)}


def cases():
    donors, age = np.eye(6)[np.tile(np.arange(6), 2)][:, 1:], np.random.default_rng(0).normal(size=12).round(2)
    both = ("edger4", "edger3")
    return {
        "three_groups": (pseudobulks(1, [0] * 4 + [1] * 4 + [2] * 2, []), both),
        "paired": (pseudobulks(2, [0] * 6 + [1] * 6, [donors], log_mean=2.0), both),
        "covariate": (pseudobulks(3, [0, 1, 2] * 4, [age]), both),
        "two_v_two": (pseudobulks(4, [0, 0, 1, 1], [], n_genes=1000), both),
        "scatter": (scatter(5), ("smoothers",)),
        "cells": (cells(6), ("vst",)),
        "repeated": (repeated_measures(7), ("mixed",)),
        "cells_in_samples": (cells_in_samples(8), ("cell_models",)),
        "gene_sets": (gene_sets(9), ("gene_sets",)),
    }


def run_r(script, inputs, arguments):
    environment = os.environ | {"VOOM_BY_GROUP": str(arguments.voom_by_group)}
    if script in ("edger4", "smoothers", "mixed"):
        environment["R_LIBS"] = str(arguments.edger4)
    with tempfile.TemporaryDirectory() as folder:
        given, returned = Path(folder, "in.json"), Path(folder, "out.json")
        given.write_text(json.dumps(inputs))
        subprocess.run(
            ["Rscript", HERE / "r" / "run.R", HERE / "r" / f"{script}.R", given, returned], env=environment, check=True
        )
        return json.loads(returned.read_text())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edger4", type=Path, required=True)
    parser.add_argument("--voom-by-group", type=Path, required=True)
    parser.add_argument("names", nargs="*", metavar="CASE")
    arguments = parser.parse_args()
    for name, (arrays, scripts) in cases().items():
        if name in arguments.names or not arguments.names:
            inputs = {key: array.tolist() for key, array in arrays.items()}
            record = inputs | {key: value for s in scripts for key, value in run_r(s, inputs, arguments).items()}
            (RECORDED / f"{name}.json.gz").write_bytes(gzip.compress(json.dumps(record).encode(), mtime=0))

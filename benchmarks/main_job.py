"""From an .h5ad to results, and aggregation alone, beside the peers.

    python benchmarks/main_job.py [--cells 25000] [--genes 12000] [--samples 8] [--types 8] [--pydeseq2]

Needs scanpy and edgepython (and decoupler and PyDESeq2 for the flag), with their bytecode compiled.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import scanpy as sc
from scipy import sparse
from timing import best_of, run_process, show

import diffstate as ds

KEYS = {"sample": "sample", "cell_type": "cell_type"}


def make_study(n_cells, n_genes, n_samples, n_types, seed=0):
    """Cells in random order, with about 15% of counts above zero."""
    rng = np.random.default_rng(seed)
    sample, cell_type = rng.integers(n_samples, size=n_cells), rng.integers(n_types, size=n_cells)
    means = rng.lognormal(-2.85, 1.7, n_genes) * rng.lognormal(0, 0.4, (n_types, 1, n_genes))
    means = means * rng.lognormal(0, 0.2, (n_types, n_samples, n_genes))
    means[:, n_samples // 2 :, : n_genes // 20] *= 2
    blocks = [
        sparse.csr_matrix(
            rng.poisson(means[cell_type[rows], sample[rows]] * rng.lognormal(0, 0.3, (len(rows), 1))), dtype="f4"
        )
        for rows in np.array_split(np.arange(n_cells), n_cells // 1000 + 1)
    ]
    obs = {
        "sample": sample.astype(str),
        "cell_type": cell_type.astype(str),
        "condition": np.where(sample < n_samples // 2, "A", "B"),
    }
    return anndata.AnnData(sparse.vstack(blocks), pd.DataFrame(obs, np.arange(n_cells).astype(str), dtype="category"))


def whole_process(path, folder, pydeseq2):
    ours = [sys.executable, "-m", "diffstate", "compare", path, "--sample", "sample", "--cell-type", "cell_type"]
    ours += ["--condition", "condition", "--reference", "A", "--no-report", "--overwrite", "-o", folder / "out"]
    peer = [sys.executable, Path(__file__).with_name("peer_pipeline.py")]
    commands = {
        "diffstate, edger-ql": [*ours, "--method", "edger-ql"],
        "diffstate, default method": ours,
        "scanpy + edgepython": [*peer, "edgepython", path, folder / "peer.csv"],
    }
    first = {
        name: run_process(c, NUMBA_CACHE_DIR=str(folder / f"cache{i}"))[0]
        for i, (name, c) in enumerate(commands.items())
    }
    runs = [{name: run_process(command) for name, command in commands.items()} for _ in range(6)]
    rows = [(name, *min(run[name] for run in runs[1:]), first[name]) for name in commands]
    if pydeseq2:
        rows.append(("decoupler + PyDESeq2", *run_process([*peer, "pydeseq2", path, folder / "peer.csv"]), np.nan))
    show([(*row, row[1] / rows[0][1]) for row in rows], ["whole process", "seconds", "MB", "first run", "x ours"])


def aggregation(adata, path):
    def read_arrays():
        with h5py.File(path) as file:
            return [file["X"][name][:] for name in ("data", "indices", "indptr")]

    def in_memory(data, stat="sum"):
        return best_of(
            5, lambda: ds.aggregate(data, **KEYS, stat=stat), lambda: sc.get.aggregate(data, list(KEYS), stat)
        )

    part = adata[:5000].copy()
    rows = [
        ("CSR in memory", "scanpy", *in_memory(adata)),
        ("CSC in memory", "scanpy", *in_memory(anndata.AnnData(adata.X.tocsc(), adata.obs))),
        ("dense, 5,000 cells", "scanpy", *in_memory(anndata.AnnData(part.X.toarray(), part.obs))),
        ("median, 5,000 cells", "scanpy", *in_memory(part, "median")),
        ("CSR from the file", "h5py, reading only", *best_of(5, lambda: ds.aggregate(path, **KEYS), read_arrays)),
    ]
    show([(*row, row[3] / row[2]) for row in rows], ["aggregation", "peer", "our seconds", "peer's", "x ours"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, default in (("--cells", 25_000), ("--genes", 12_000), ("--samples", 8), ("--types", 8)):
        parser.add_argument(flag, type=int, default=default)
    parser.add_argument("--pydeseq2", action="store_true")
    arguments = parser.parse_args()
    study = make_study(arguments.cells, arguments.genes, arguments.samples, arguments.types)
    print(f"{study.n_obs:,} cells x {study.n_vars:,} genes, {study.X.nnz:,} non-zeros")
    with tempfile.TemporaryDirectory() as scratch:
        study.write_h5ad(file := Path(scratch, "study.h5ad"))
        whole_process(file, Path(scratch), arguments.pydeseq2)
        aggregation(study, file)

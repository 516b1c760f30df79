"""The muscat simulator on one thread beside muscat's own, and a million cells to disk.

    python benchmarks/simulation.py REFERENCE.h5ad MUSCAT

REFERENCE has muscat's column names. MUSCAT is a folder with the source of muscat 1.12, whose R files are loaded as
they are.
"""

import sys
import tempfile
from pathlib import Path

import anndata
from timing import best_of, run_process, run_r, show

import diffstate as ds

R_CODE = """
for (name in c("SingleCellExperiment", "edgeR", "Matrix", "matrixStats", "data.table", "dplyr", "purrr"))
  library(name, character.only = TRUE)
for (file in list.files(file.path("{muscat}", "R"), "prepSim|simData|utils|validity", full.names = TRUE)) source(file)
counts <- as(t(as.matrix(counts)), "dgCMatrix")
x <- SingleCellExperiment(list(counts = counts), colData = data.frame(lapply(obs, factor)))
seconds(x <- prepSim(x, verbose = FALSE))
for (i in 1:2) seconds(simData(x, ng = 4000, nc = 3600, ns = 3, nk = 3, p_dd = c(.9, 0, .1, 0, 0, 0), force = TRUE))
"""

if __name__ == "__main__":
    real, muscat = anndata.read_h5ad(sys.argv[1]), Path(sys.argv[2]).resolve()

    def fit():
        return ds.sim.fit_reference(real, sample="sample_id", cell_type="cluster_id", n_jobs=1)

    reference = fit()
    ours = best_of(3, fit, lambda: ds.simulate("de", reference, rng=0, n_genes=4000, n_cell_types=3, n_jobs=1))
    fitting, *drawing = run_r(
        R_CODE.format(muscat=muscat), counts=real.X.toarray(), obs=real.obs[["sample_id", "cluster_id"]]
    )
    rows = zip(("reference fit", "4,000 genes x 3,600 cells"), ours, (fitting, min(drawing)), strict=True)
    show([(*row, row[2] / row[1]) for row in rows], ["task", "our seconds", "muscat's", "x ours"])
    print(ds.sim.check_reference(reference))
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "diffstate", "simulate", "mixed", "--set", "n_cells=55556"]
        show([run_process([*command, "-o", Path(scratch, "large.h5ad")])], ["seconds for 1M cells x 4,000 genes", "MB"])

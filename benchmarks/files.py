"""Reading an .rds file beside R, and the report of a very large study.

python benchmarks/files.py        (R needs SingleCellExperiment)
"""

import tempfile
from pathlib import Path

from timing import best_of, run_r, show

import diffstate as ds

R_CODE = """
library(SingleCellExperiment); set.seed(1); n <- {cells}
counts <- Matrix::rsparsematrix(10000, n, 0.1, rand.x = function(k) rpois(k, 1) + 1)
dimnames(counts) <- list(paste0("g", 1:10000), paste0("c", 1:n))
saveRDS(SingleCellExperiment(list(counts = counts), colData = data.frame(sample = factor(1:n %% 8))), "{path}")
seconds({{x <- readRDS("{path}"); scuttle::aggregateAcrossCells(x, x$sample)}})
"""


def rds(folder, cells):
    (peer,) = run_r(R_CODE.format(cells=cells, path=(path := folder / f"{cells}.rds")))
    (ours,) = best_of(1, lambda: ds.aggregate(path, sample="sample"))
    return cells, ours, peer, peer / ours


def large_report(folder):
    options = {"conditions": tuple("ABCD"), "n_samples": 75, "n_cell_types": 40, "n_cells": 12, "n_genes": 4000}
    cells = ds.simulate("de", rng=0, **options)
    result = ds.compare(cells, sample="sample", cell_type="cell_type", condition="condition", reference="A")
    (seconds,) = best_of(1, lambda: ds.report(result, folder / "report.html", overwrite=True))
    return (result.table["fdr"] <= 0.05).sum(), seconds, (folder / "report.html").stat().st_size / 1e6


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        show([rds(Path(scratch), cells) for cells in (2000, 40_000)], ["cells", "our seconds", "R's", "x ours"])
        show([large_report(Path(scratch))], ["hits in 40 cell types x 300 samples x 3 contrasts", "seconds", "MB"])

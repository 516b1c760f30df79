"""The share of DB and DE genes that `distribution` finds, beside the tests of the mean.

python validation/beyond_the_mean.py SHARED
"""

import sys
from pathlib import Path

import diffstate as ds

METHODS = ["distribution", "hetql", "edger-lrt", "voom", "limma-trend:logcounts", "mm-dream", "mm-vst", "mm-nbinom"]
SCENARIOS = {
    f"{category}, {n} v {n}": ds.sim.MuscatScenario({category: 0.1}, n_genes=2500, n_samples=n)
    for category, n in (("DB", 3), ("DB", 6), ("DE", 3))
}

if __name__ == "__main__":
    for reference in (None, Path(sys.argv[1]) / "data/cells/kang_ctrl_5donors.h5ad"):
        summary = ds.benchmark(METHODS, SCENARIOS, 5, reference=reference, rng=7).summary
        print(f"Reference: {reference.stem if reference else 'built in'}")
        print(summary.pivot_table(["tpr", "fdr"], "method", "scenario", sort=False).round(3).to_string())

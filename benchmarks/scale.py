"""Atlas-sized files, from the command: seconds and peak memory, beside only reading them.

python benchmarks/scale.py [--only REGEX]        (needs 20 GB in TMPDIR)
"""

import argparse
import re
import sys
import tempfile
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
from scipy import sparse
from timing import run_process, show

N_GENES, POOL, BLOCK = 20_000, 500, 5000
READ = "import sys\nwith open(sys.argv[1], 'rb', 0) as file:\n    while file.read(1 << 24): pass"
LOAD = "import sys, anndata; anndata.read_h5ad(sys.argv[1])"
CASES = {  # cells, non-zeros a cell, samples, cell types, compression
    "140,000 cells": (140_000, 1000, 300, 20, None),
    "1.4 million cells": (1_400_000, 1000, 300, 20, None),
    "1 million cells, shallow": (1_000_000, 220, 300, 20, None),
    "10 million cells, shallow": (10_000_000, 220, 300, 20, None),
    "250,000 cells, gzipped": (250_000, 1500, 24, 12, "gzip"),
    "2,000 samples": (1_400_000, 500, 2000, 30, None),
}


def write_study(path, n_cells, per_cell, n_samples, n_types, compression):
    """Each cell is one of a pool for its type, with its sample's own factor on each gene."""
    rng = np.random.default_rng(n_cells)
    means = rng.lognormal(0, 1.8, N_GENES) * rng.lognormal(0, 0.5, (n_types, N_GENES))
    scales = np.geomspace(1e-4, 10, 400)
    means *= scales[np.searchsorted([-np.expm1(-scale * means).sum() / n_types for scale in scales], per_cell)]
    pool = sparse.vstack([sparse.csr_matrix(rng.poisson(own, (POOL, N_GENES)), dtype="f4") for own in means])
    sample, kind = np.sort(rng.integers(n_samples, size=n_cells)), rng.integers(n_types, size=n_cells)
    factors = rng.lognormal(0.3, 0.3, (n_samples, N_GENES)).astype("f4")
    factors[1::2, :1000] *= 1.5
    rows = kind * POOL + rng.integers(POOL, size=n_cells)
    indptr = np.cumsum(np.append(0, np.diff(pool.indptr)[rows]), dtype=np.int64)
    codes = {"sample": sample, "cell_type": kind, "condition": sample % 2}
    obs = pd.DataFrame({name: pd.Categorical(own).rename_categories(str) for name, own in codes.items()})
    anndata.AnnData(obs=obs.rename(index=str), var=pd.DataFrame(index=map(str, range(N_GENES)))).write_h5ad(path)
    with h5py.File(path, "r+") as file:
        matrix = file.create_group("X")
        matrix.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": (n_cells, N_GENES)})
        matrix["indptr"] = indptr
        data, indices = (
            matrix.create_dataset(name, (indptr[-1],), kind, chunks=True, compression=compression)
            for name, kind in (("data", "f4"), ("indices", "i4"))
        )
        for start in range(0, n_cells, BLOCK):
            block, span = pool[rows[start : start + BLOCK]], slice(indptr[start], indptr[min(start + BLOCK, n_cells)])
            own = factors[sample[start : start + BLOCK].repeat(np.diff(block.indptr)), block.indices]
            data[span], indices[span] = np.ceil(block.data * own), block.indices
    return indptr[-1]


def measure(name):
    with tempfile.TemporaryDirectory() as scratch:
        n_values = write_study(path := Path(scratch, "study.h5ad"), *CASES[name])
        command = [sys.executable, "-m", "diffstate", "compare", path, "--sample", "sample", "--cell-type", "cell_type"]
        command += ["--condition", "condition", "--reference", "0", "--overwrite", "-o", Path(scratch, "out")]
        peer = [sys.executable, "-c", LOAD if CASES[name][-1] else READ, path]
        reading = min(run_process(peer)[0] for _ in range(2))
        return name, n_values, reading, *run_process([*command, "--no-report"]), *run_process(command)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="")
    only = parser.parse_args().only
    columns = ["study", "non-zeros", "seconds to read", "seconds", "MB", "with the report", "MB"]
    show([measure(name) for name in CASES if re.search(only, name)], columns)

"""Agreement with R's recorded outputs on real data, and with the voomByGroup paper's figures.

    python validation/shared_reference.py FOLDER

FOLDER holds data/ and reference/ (see docs/agreement.md). Exits 1 if a tolerance is missed.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import diffstate as ds

TOLERANCES = {"voom": 1e-5, "edger": 0.01, "deseq2": 0.05}
PAPER_HITS = {"voom-by-group": 880, "voom-qwb": 719, "edger-lrt": 664, "voom": 453, "edger-ql-v3": 403}
PAPER_BCVS = {"Asymptomatic": 0.208, "HC": 0.155, "Moderate": 0.218}


def studies(folder):
    cells, table = folder / "data/cells", folder / "data/tables/covid_pbmc1_nk"
    covid = ds.read_table(table / "counts.tsv.gz", table / "samples.tsv")
    return {
        "velmeshev": {
            "data": cells / "velmeshev_autism_pfc.h5ad",
            "sample": "sample",
            "cell_type": "cluster",
            "condition": "diagnosis",
            "reference": "Control",
        },
        "kang_bcells_paired": {
            "data": cells / "kang_bcells_8donors.h5ad",
            "sample": ["ind", "stim"],
            "cell_type": "cell",
            "condition": "stim",
            "reference": "ctrl",
            "design": "~ ind + stim",
        },
        "covid_nk": {
            "data": covid[:, covid.X.sum(axis=0) > 50],
            "condition": "group_id",
            "contrasts": ["Asymptomatic vs HC"],
            "filter_genes": False,
        },
    }


def log_p_error(ours, theirs):
    """The difference in log10 p, relative where that is beyond -1."""
    ours, theirs = (np.log10(np.maximum(p, 1e-300)) for p in (ours, theirs))
    return np.abs(ours - theirs) / np.maximum(1, -theirs)


def main(folder):
    rows, passed = [], True
    for study, arguments in studies(folder).items():
        for path in sorted((folder / "reference" / study).glob("*.tsv.gz")):
            method = path.name.removesuffix(".tsv.gz")
            result = ds.compare(**arguments, method=method)
            theirs = pd.read_csv(path, sep="\t", keep_default_na=False)
            both = result.table.merge(theirs, on=["cell_type", "gene"], suffixes=("", "_r"))
            same_genes = len(both) == len(theirs) == len(result.table)
            fold, p = (
                (both.log2fc - both.log2fc_r).abs().max(),
                log_p_error(both.p_value, both.p_value_r).max(),
            )
            hits = int((both.fdr < 0.05).sum())
            rows.append((study, method, len(both), same_genes, f"{fold:.1e}", f"{p:.1e}", hits))
            passed &= same_genes and max(fold, p) <= TOLERANCES[method.split("-")[0]]
            passed &= study != "covid_nk" or hits == PAPER_HITS.get(method, hits)
    columns = ["study", "method", "genes", "same genes", "worst log2fc", "worst log10 p", "hits"]
    print(pd.DataFrame(rows, columns=columns).to_string(index=False))
    bcvs = result.diagnostics.groups.set_index("group").bcv.round(3).to_dict()
    print("Group BCVs of covid_nk:", bcvs)
    return passed and bcvs == PAPER_BCVS


if __name__ == "__main__":
    sys.exit(not main(Path(sys.argv[1])))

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


def on_pseudobulks(folder):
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


def on_cells(folder):
    """The published tests on the astrocytes."""
    question = {"sample": "sample", "condition": "diagnosis", "reference": "Control"}
    rows, passed = {}, True
    for path in sorted((folder / "reference/astrocytes").glob("*.tsv.gz")):
        name, theirs = path.name.removesuffix(".tsv.gz"), pd.read_csv(path, sep="\t")
        choice = {"method": "mm-dream", "values": "logcounts"} if name == "lmm-logcounts" else {"method": name}
        question["as_published"] = choice["method"].startswith("mm-")
        data = folder / "data/cells/velmeshev_astrocytes_400genes.h5ad"
        both = ds.compare(data, **question, **choice, min_cells=1).table.merge(theirs, on="gene", suffixes=("", "_r"))
        # kSamples extrapolates its table of p-values below 0.001.
        compared = both["p_value_r"] > (0.001 if name.startswith("ad-") else 0)
        errors = {"log10 p": log_p_error(both["p_value"], both["p_value_r"])[compared]}
        if "log2fc" in theirs:
            errors["log2fc"] = both["log2fc"] - both["log2fc_r"]
            errors["se"] = both["se"] - both["se_ml" if "se_ml" in theirs else "se_r"]
        if "t_ad" in theirs:
            rounding = 10 ** (np.floor(np.log10(both["t_ad"].abs())) - 4) / 2  # kSamples returns five digits
            errors["statistic"] = ((both["stat"] - both["t_ad"]).abs() - rounding).clip(lower=0)
        worst = {kind: error.abs().max() for kind, error in errors.items()}
        rows[name] = {"genes": len(both), "of": len(theirs), **worst}
        if "se_ml" in theirs:
            passed &= ((errors["log2fc"].abs() <= 0.02) & (errors["se"].abs() <= 0.02)).mean() >= 0.98
        else:
            passed &= max(worst.values()) <= (0.01 if "se" in theirs else 0.05) and worst.get("statistic", 0) <= 1e-3
    print(pd.DataFrame(rows).T.to_string(na_rep="", float_format="{:.3g}".format))
    return passed


if __name__ == "__main__":
    sys.exit(not (on_pseudobulks(Path(sys.argv[1])) & on_cells(Path(sys.argv[1]))))

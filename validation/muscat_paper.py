"""The simulation study of Crowell et al. (2020), with its 16 methods and four of ours.

python validation/muscat_paper.py SHARED
"""

import time
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from figures import arguments, save, show

import diffstate as ds

NAMES = [
    *("edger-ql-v3", "edger-ql-v3:scalecpm", "voom", "limma-trend:logcounts", "limma-trend:vst"),
    *("mm-dream", "mm-dream2", "mm-nbinom", "mm-vst", "mast"),
    *(f"{test}:{values}" for test in ("ad-group", "ad-sample", "scdd") for values in ("logcounts", "vst")),
    *("hetql", "distribution", "mm-dream, safeguarded", "mm-nbinom, safeguarded"),
]
LOWEST_MEAN = 0.1  # the paper scores only genes with this many counts in a cell
DE = {"categories": {"DE": 0.1}}
SMALL = DE | {"n_cell_types": 2, "n_cells": 100}
STUDIES = {
    "categories": {"null": {"n_cell_types": 2}} | {k: {"categories": {k: 0.1}} for k in ("DE", "DP", "DM", "DB")},
    "cells": {f"{n} cells": SMALL | {"n_cells": n} for n in (20, 50, 100, 200, 400)},
    "balance": {
        "20 to 180 cells": SMALL | {"n_cells": [20, 100, 180] * 2},
        "50 v 150 cells": SMALL | {"n_cells": [50] * 3 + [150] * 3},
        "2 v 4 samples": SMALL | {"n_samples": (2, 4)},
        **{f"{n} v {n} samples": SMALL | {"n_samples": n} for n in (2, 5)},
    },
}


def keywords(name):
    method, _, values = name.removesuffix(", safeguarded").partition(":")
    published = name.startswith("mm-") and name == method
    return {"method": method, "values": values or None, "filter_genes": False, "as_published": published}


def simulate(reference, changes, rng):
    data = ds.simulate(ds.sim.MuscatScenario(**{"n_genes": 4000, "n_cell_types": 3} | changes), reference, rng=rng)
    means = ds.aggregate(data, sample="condition", cell_type="cell_type", stat="mean")
    means = means.to_df().groupby(means.obs["cell_type"].astype(str).to_numpy()).mean().stack()
    truth = data.uns["truth"]
    own = means.reindex(pd.MultiIndex.from_frame(truth[["cell_type", "gene"]].astype(str)))
    data.uns["truth"] = truth[own.to_numpy() >= LOWEST_MEAN]
    return data


def part(scores, names):
    tables = {kind: table[table["scenario"].isin(names)] for kind, table in scores.replicates.items()}
    return replace(scores, replicates=tables)


def rates(scores):
    summary = scores.summary
    pairs = summary["fdr"].map("{:.2f}".format) + summary["tpr"].map(
        lambda tpr: "" if np.isnan(tpr) else f" / {tpr:.2f}"
    )
    return summary.assign(pair=pairs).pivot_table("pair", "method", "scenario", "first", sort=False)


def main(shared, out, replicates, resume):
    path = shared / "data/cells/kang_ctrl_5donors.h5ad"
    reference = ds.sim.fit_reference(path, sample="sample_id", cell_type="cluster_id")
    scenarios = {name: partial(simulate, reference, own) for study in STUDIES.values() for name, own in study.items()}
    scores = ds.benchmark({name: keywords(name) for name in NAMES}, scenarios, replicates, rng=2020, folder=resume)
    for name, study in STUDIES.items():
        save(ds.pl.tpr_fdr(part(scores, study)), out / f"muscat_{name}.png")
        show(f"FDR / TPR at 5%: {name}", rates(part(scores, study)))
    core = part(scores, STUDIES["categories"])
    for plot in (ds.pl.fold_changes, ds.pl.concordance, ds.pl.run_times, ds.pl.ranking):
        save(
            plot(core if plot is ds.pl.ranking else part(core, ["DE", "DP", "DM"])), out / f"muscat_{plot.__name__}.png"
        )
    changed, null = part(core, ["DE"]), part(core, ["null"]).uniformity.set_index("method")
    adjusted = changed.accuracy.query("by == 'all' and level == 0.05").pivot_table(
        ["fdr", "tpr"], "method", "adjustment"
    )
    others = {
        "null KS": null["ks"],
        "null p < 0.05": null["below_0.05"],
        "slope of log2fc": changed.fold_changes.set_index("method")["slope"],
        "seconds": changed.summary.set_index("method")["seconds"],
        "score": core.ranking.set_index("method")["score"],
    }
    show("Local and global adjustment, DE", adjusted)
    show("Null, fold changes, time and rank", pd.DataFrame(others).sort_values("score", ascending=False))
    show("Failed runs", scores.failures)


if __name__ == "__main__":
    start = time.perf_counter()
    main(**vars(arguments(__doc__, replicates=5)))
    print(f"\n{(time.perf_counter() - start) / 60:.1f} minutes")

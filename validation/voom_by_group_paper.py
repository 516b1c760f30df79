"""The four simulations and the COVID-19 analysis of You et al. (2023), with its five methods and hetql.

python validation/voom_by_group_paper.py SHARED
"""

import time

import pandas as pd
from figures import arguments, save, show
from matplotlib import pyplot
from shared_reference import studies

import diffstate as ds

METHODS = ("edger-lrt", "edger-ql-v3", "voom", "voom-qwb", "voom-by-group", "hetql")
SCENARIOS = ("unequal-bcv", "equal-bcv", "unequal-cells", "unequal-both")
QUIET, NOISY = "B vs A", "D vs C"
INTERFERON_GAMMA = "GO:0060333"


def fdr_by_contrast(rows):
    figure, grid = pyplot.subplots(1, len(SCENARIOS), figsize=(12, 3.4), sharey=True, layout="constrained")
    for ax, (scenario, own) in zip(grid, rows.groupby("scenario", sort=False), strict=True):
        for contrast, points in own.groupby("stratum"):
            ax.plot(points["method"], points["fdr"], "o", label=contrast)
        ax.axhline(0.05, color="0.3", linestyle="--", linewidth=0.8)
        ax.set_xticks(range(len(METHODS)), METHODS, rotation=45, ha="right")
        ax.set_title(scenario)
    grid[0].set_ylabel("False discovery rate")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside right upper", frameon=False)
    return figure


def simulations(shared, out, replicates, resume):
    table = shared / "data/tables/itreg"
    reference = ds.read_table(table / "counts.tsv.gz", table / "samples.tsv")
    scores = ds.benchmark(METHODS, SCENARIOS, replicates, reference=reference, rng=2023, folder=resume)
    rows = scores.accuracy.query("by == 'contrast' and adjustment == 'local' and level == 0.05")
    save(fdr_by_contrast(rows), out / "voom_by_group_fdr.png")
    show("FDR over the six contrasts", rows.pivot_table("fdr", "method", "scenario", ["min", "max"], sort=False))
    extremes = rows[(rows["scenario"] == SCENARIOS[0]) & rows["stratum"].isin([QUIET, NOISY])]
    show(SCENARIOS[0], extremes.pivot_table(["fdr", "fdr_se", "tpr"], "method", "stratum", sort=False))
    show("TPR", scores.summary.pivot_table("tpr", "method", "scenario", sort=False))
    show("Failed runs", scores.failures)


def covid(shared, out):
    results = {method: ds.compare(**studies(shared)["covid_nk"], method=method) for method in METHODS}
    sets, rows = shared / "data/gene_sets/go_bp_propagated_human_symbols.gmt.gz", {}
    for method, result in results.items():
        found = ds.enrich(result, sets).query("direction == 'up'").set_index("gene_set").loc[INTERFERON_GAMMA]
        signs = result.table.query("fdr < 0.05")["log2fc"]
        rows[method] = {"up": (signs > 0).sum(), "down": (signs < 0).sum(), **found[["size", "hits", "p_value"]]}
    table = pd.DataFrame(rows).T.infer_objects()
    show(f"Asymptomatic vs HC, and {INTERFERON_GAMMA} among the up genes", table)
    figure, (left, middle, right) = pyplot.subplots(1, 3, figsize=(15, 4), width_ratios=[4, 3, 3], layout="constrained")
    ds.pl.mds(results["voom-by-group"], ax=left)
    ds.pl.mean_variance(results["voom-by-group"], ax=middle)
    table[["up", "down"]].plot.barh(stacked=True, ax=right, color=["#d55e00", "#0072b2"], xlabel="Genes at 5% FDR")
    right.legend(loc="center right", bbox_to_anchor=(1, 0.3), frameon=False)
    save(figure, out / "voom_by_group_covid.png")


if __name__ == "__main__":
    start, given = time.perf_counter(), arguments(__doc__, replicates=50)
    covid(given.shared, given.out)
    simulations(**vars(given))
    print(f"\n{(time.perf_counter() - start) / 60:.1f} minutes")

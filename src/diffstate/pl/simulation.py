"""Benchmarks, power, and simulated against real data."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from diffstate.downstream.colours import PALETTE, palette
from diffstate.downstream.selection import choose, rows_of
from diffstate.errors import InputError
from diffstate.labels import as_list
from diffstate.pl.canvas import axes, bare, label_axes, legend, markers, new_figure, panels, ticks
from diffstate.sim.check import ReferenceCheck
from diffstate.sim.scores import GRADES, Benchmark
from diffstate.sim.scoring import LEVELS

_GRADE_COLOURS = dict(zip(GRADES, ("#d55e00", "#f0e442", "#0072b2"), strict=True))


def _of_scenarios(rows: pd.DataFrame, scenario: Any) -> pd.DataFrame:
    if rows.empty:
        raise InputError("This benchmark has no such scores. They need scenarios with changed genes.")
    known = rows["scenario"].unique()
    return (
        rows
        if scenario is None
        else rows[rows["scenario"].isin([choose(s, known, "scenario") for s in as_list(scenario)])]
    )


def tpr_fdr(scores: Benchmark, scenario: Any = None, *, adjustment: str = "local", ax: Axes | None = None) -> Any:
    """Each method at a nominal FDR of 1, 5 and 10% (dashed). A point is filled where the method keeps to it."""
    rows = _of_scenarios(scores.accuracy.query("by == 'all'").dropna(subset="tpr"), scenario)
    by_scenario = dict(list(rows_of(rows, adjustment=adjustment).groupby("scenario", sort=False)))
    colours, shapes = palette(scores.fits_designs), markers(scores.fits_designs)
    holder, grid = panels(list(by_scenario), ax, width=3.4, sharex=True, sharey=True)
    for ax, own in zip(grid, by_scenario.values(), strict=True):
        ax.vlines(LEVELS, 0, 1, "0.7", linewidth=0.7, linestyle="--")
        for method, points in own.groupby("method"):
            ax.plot(points["fdr"], points["tpr"], color=colours[method], linewidth=1)
            fills = np.where(points["fdr"] <= points["level"], colours[method], "#ffffff")
            ax.scatter(
                points["fdr"], points["tpr"], 22, fills, marker=shapes[method], edgecolors=colours[method], zorder=3
            )
        ax.set_xscale("function", functions=(lambda x: np.sign(x) * np.sqrt(np.abs(x)), lambda x: x * np.abs(x)))
        marks = [*LEVELS, 0.2, 0.4, 0.7, 1]
        ax.set_xticks(marks, [f"{100 * mark:g}" for mark in marks])
        ax.set(xlim=(0, max(0.15, 1.1 * rows["fdr"].max())), ylim=(0, 1))
    label_axes(holder, "False discovery rate (%)", "True positive rate")
    legend(holder, colours, shapes)
    return holder


def fold_changes(scores: Benchmark, scenario: Any = None, *, ax: Axes | None = None) -> Any:
    """Estimated against true log2 fold changes of changed genes, with a panel for each method, on the truth's scale."""
    rows = _of_scenarios(scores.replicates["fold_change_points"], scenario)
    by_method, colours = dict(list(rows.groupby("method", sort=False))), palette(sorted(rows["category"].unique()))
    holder, grid = panels(list(by_method), ax, width=2.5, sharex=True, sharey=True)
    for ax, own in zip(grid, by_method.values(), strict=True):
        own = own.sample(min(len(own), 3000), random_state=0)
        ax.axline((0, 0), slope=1, color="0.3", linewidth=0.8)
        ax.scatter(
            own["true_log2fc"], own["log2fc"], 4, list(own["category"].map(colours)), linewidths=0, rasterized=True
        )
        ax.set_ylim(1.3 * rows["true_log2fc"].abs().max() * np.array([-1, 1]))
    label_axes(holder, "True log2 fold change", "Estimate")
    legend(holder, colours)
    return holder


def concordance(scores: Benchmark | pd.DataFrame, *, measure: str = "top_overlap", ax: Axes | None = None) -> Axes:
    """The overlap of each two methods' best genes, or hits ("hit_overlap"), from a benchmark or `sim.concordance`."""
    rows = scores.concordance if isinstance(scores, Benchmark) else scores
    if rows.empty:
        raise InputError("Concordance needs two or more methods that ran.")
    names = list(dict.fromkeys([*rows["method"], *rows["other"]]))
    measure = choose(measure, ("top_overlap", "hit_overlap"), "measure")
    half = rows.pivot_table(measure, "method", "other").reindex(index=names, columns=names)
    values, ax = half.fillna(half.T).to_numpy(), axes(ax, 0.36 * len(names) + 3.6, 0.36 * len(names) + 2.2)
    ax.figure.colorbar(
        ax.imshow(values, "Blues", vmin=0, vmax=1, aspect="auto"), ax=ax, label="Jaccard index", shrink=0.6
    )
    for row, column in np.argwhere(np.isfinite(values)):
        shade = "white" if values[row, column] > 0.6 else "black"
        ax.text(column, row, f"{values[row, column]:.2f}", ha="center", va="center", fontsize="x-small", color=shade)
    ticks(ax.xaxis, names, slanted=True)
    ticks(ax.yaxis, names)
    return ax


def run_times(scores: Benchmark, scenario: Any = None, *, ax: Axes | None = None) -> Axes:
    """The seconds of every run, and each method's median."""
    runs = _of_scenarios(scores.replicates["runs"].dropna(subset="seconds"), scenario)
    medians = runs.groupby("method")["seconds"].median().sort_values(ascending=False)
    ax = axes(ax, 5.5, 0.27 * len(medians) + 1.2)
    ax.scatter(runs["seconds"], medians.index.get_indexer(runs["method"]), 12, PALETTE[0], alpha=0.4, linewidths=0)
    ax.scatter(medians, range(len(medians)), 110, "black", marker="|")
    ticks(ax.yaxis, medians.index)
    ax.set(xscale="log", xlabel="Seconds", ylim=(-0.6, len(medians) - 0.4))
    return ax


def ranking(scores: Benchmark, *, ax: Axes | None = None) -> Axes:
    """Each method's grades, best method first, as in the muscat paper's Figure 5."""
    table = scores.ranking.set_index("method")
    grades, ax = table.drop(columns="score"), axes(ax, 0.36 * table.shape[1] + 3.6, 0.3 * len(table) + 1.8)
    cells = np.arange(grades.shape[1] + 1) - 0.5, np.arange(len(grades) + 1) - 0.5
    shades = ListedColormap(list(_GRADE_COLOURS.values()))
    ax.pcolormesh(*cells, grades.map(GRADES.index), cmap=shades, vmin=0, vmax=2, edgecolors="white", linewidth=1.5)
    ticks(ax.xaxis, grades.columns, slanted=True)
    ticks(ax.yaxis, (f"{method} ({score:.2f})" for method, score in table["score"].items()))
    ax.set(ylim=cells[1][[-1, 0]], frame_on=False)
    legend(ax, dict(reversed(_GRADE_COLOURS.items())), dict.fromkeys(GRADES, "s"))
    return ax


def power(table: pd.DataFrame, cell_type: Any = None, *, ax: Axes | None = None) -> Any:
    """The table from `power`: the share of changed genes found, with its standard error, against the samples."""
    rows = table if cell_type is None else rows_of(table, cell_type=cell_type)
    rows = rows.assign(fold=rows["log2fc"].map("log2fc {:g}".format), size=rows["cells"].map("{:,} cells".format))
    by_type, colours, shapes = (
        dict(list(rows.groupby("cell_type"))),
        palette(rows["fold"]),
        markers(rows["size"].unique()),
    )
    holder, grid = panels(list(by_type), ax, sharey=True)
    for ax, own in zip(grid, by_type.values(), strict=True):
        for (fold, size), line in own.groupby(["fold", "size"]):
            ax.errorbar(line["samples"], line["power"], line["power_se"], color=colours[fold], marker=shapes[size])
        ax.set(ylim=(0, 1), xticks=own["samples"].unique())
    label_axes(holder, "Samples per group", "Power")
    legend(holder, colours, shapes)
    return holder


def reference_check(check: ReferenceCheck, cell_type: Any = None) -> Figure:
    """Real and simulated data from `sim.check_reference`, of one cell type or all: trends in the mean, and depths."""
    genes, depths = (t if cell_type is None else rows_of(t, cell_type=cell_type) for t in (check.genes, check.depths))
    colours, figure = palette(("real", "simulated")), new_figure(12.5, 3.1)
    *trends, last = map(bare, figure.subplots(1, 4))
    shown = {"variance": "Variance", "zero_share": "Share of zeros", "pseudobulk_dispersion": "Pseudobulk dispersion"}
    for source, colour in colours.items():
        own, depth = genes[genes["source"] == source], np.sort(depths.loc[depths["source"] == source, "depth"])
        bins = own.groupby(pd.qcut(own["mean"], 25, duplicates="drop"), observed=True)
        for ax, (column, name) in zip(trends, shown.items(), strict=True):
            x, (low, middle, high) = bins["mean"].median(), (bins[column].quantile(q) for q in (0.1, 0.5, 0.9))
            ax.fill_between(x, low, high, color=colour, alpha=0.25, linewidth=0)
            ax.plot(x, middle, color=colour)
            ax.set(xscale="log", yscale="log" if column == "variance" else "linear", xlabel="Mean count", ylabel=name)
        last.plot(depth, np.linspace(0, 1, len(depth)), color=colour)
    last.set(xlabel="Counts in a cell", ylabel="Share of cells below", xlim=(0, None))
    legend(figure, colours)
    return figure

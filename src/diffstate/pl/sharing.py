"""What the cell types' responses have in common."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from diffstate.analysis.result import Result
from diffstate.arrays import Floats
from diffstate.downstream.clusters import GeneClusters, cluster_genes
from diffstate.downstream.colours import PALETTE
from diffstate.downstream.fits import CellTypeFit, comparison
from diffstate.downstream.gene_sets import set_names
from diffstate.downstream.sharing import overlaps
from diffstate.errors import InputError
from diffstate.pl.canvas import bare, legend, new_figure, text, ticks
from diffstate.pl.labels import Conditions, chosen_fits
from diffstate.schema import SIGNIFICANT_FDR

_MOST_NAMED_GENES = 70


def upset(
    result: Result, contrast: Any = None, *, fdr: float = SIGNIFICANT_FDR, min_log2fc: float = 0.0, top: int = 25
) -> Figure:
    """How many genes are hits in each combination of cell types, for the `top` combinations."""
    found = overlaps(result, contrast, fdr=fdr, min_log2fc=min_log2fc)
    sets, totals = found.sets.head(top), (found.calls.abs() == 1).sum().sort_values(ascending=False, kind="stable")
    if sets.empty:
        raise InputError("There are no hits to draw. Raise `fdr`, or lower `min_log2fc`.")
    width, height = 0.28 * len(sets) + 0.6, 0.24 * len(totals) + 0.2
    figure = new_figure(width + 3.4, height + 2.9)
    grid = figure.subplot_mosaic("b.\nds", width_ratios=[width, 1.2], height_ratios=[2.2, height])
    bars, dots, sizes = (bare(grid[key]) for key in "bds")
    bars.bar_label(bars.bar(range(len(sets)), sets["n_genes"], color="0.25"), fontsize="x-small")
    bars.set(ylabel="Hits in just these", xticks=[], xlim=(-0.7, len(sets) - 0.3))
    dots.scatter(*np.meshgrid(range(len(sets)), range(len(totals))), 40, "0.88", linewidths=0)
    for column, names in enumerate(sets["cell_types"]):
        dots.plot([column] * len(names), np.sort(totals.index.get_indexer(list(names))), "o-", color="0.25")
    dots.set(xticks=[], xlim=bars.get_xlim(), ylim=(len(totals) - 0.5, -0.5), frame_on=False)
    ticks(dots.yaxis, totals.index)
    sizes.barh(range(len(totals)), totals, color=PALETTE[0])
    sizes.set(xlabel="All hits", yticks=[], ylim=dots.get_ylim())
    return figure


def heatmap(result: Result, clusters: GeneClusters | None = None, enrichment: pd.DataFrame | None = None) -> Figure:
    """Each sample's expression relative to the controls of its cell type, split by cell type and gene cluster.

    `clusters` defaults to `cluster_genes(result)`. `enrichment`, from `enrich(..., clusters=clusters)`, names each
    cluster's best gene sets at 5% FDR beside it. The extreme 1% of values share the ends of the colour scale.
    """
    clusters, conditions = clusters or cluster_genes(result), Conditions(result)
    fits, cluster = chosen_fits(result, list(clusters.log2fc.columns)), clusters.genes["cluster"]
    order = clusters.log2fc.fillna(0).mean(axis=1).sort_values(ascending=False).index
    genes = cluster[order].sort_values(kind="stable").index
    blocks = [_relative(fit, genes, clusters.contrast)[:, conditions.order(fit.condition)] for fit in fits]
    values, edges = np.hstack(blocks), np.cumsum([0, *(block.shape[1] for block in blocks)]) - 0.5
    figure = new_figure(min(3.5 + 0.1 * values.shape[1] + 0.4 * len(fits), 14) + 3 * (enrichment is not None), 8)
    strip, ax = figure.subplots(2, height_ratios=[1, 45], sharex=True)
    limit = np.quantile(np.abs(values), 0.99)
    image = ax.imshow(values, "RdBu_r", aspect="auto", vmin=-limit, vmax=limit, interpolation="nearest")
    figure.colorbar(
        image, ax=ax, location="bottom", shrink=0.5, pad=0.02, label="log2 expression relative to the controls"
    )
    levels = pd.concat([fit.condition.iloc[conditions.order(fit.condition)] for fit in fits])
    strip.imshow(to_rgba_array(conditions.colours(levels))[None], aspect="auto", interpolation="nearest")
    strip.set_axis_off()
    for fit, middle in zip(fits, (edges[1:] + edges[:-1]) / 2, strict=True):
        strip.text(middle, -0.9, text(fit.name, 30), rotation=40, rotation_mode="anchor", fontsize="small")
    bounds = np.cumsum([0, *cluster.value_counts().sort_index()]) - 0.5
    for own in (strip, ax):
        own.vlines(edges[1:-1], 0, 1, "white", linewidth=2, transform=own.get_xaxis_transform())
    ax.hlines(bounds[1:-1], edges[0], edges[-1], "black", linewidth=0.8)
    ax.set(xticks=[], xlim=edges[[0, -1]])
    ticks(ax.yaxis, genes if len(genes) <= _MOST_NAMED_GENES else [])
    ax.tick_params("y", labelsize="xx-small")
    notes = [_describe(number, size, enrichment) for number, size in cluster.value_counts().sort_index().items()]
    ax.secondary_yaxis("right").set_ticks((bounds[1:] + bounds[:-1]) / 2, notes, fontsize="small")
    legend(figure, conditions.levels, title=conditions.name)
    return figure


def _relative(fit: CellTypeFit, genes: pd.Index, contrast: str) -> Floats:
    """Genes x samples. A contrast without a reference side is shown relative to all samples."""
    values = fit.log_cpm(fit.result.pseudobulk.var_names.get_indexer(genes))
    sides = fit.model.sides(comparison(fit.result, contrast))
    return (values - (values[sides[1]] if sides else values).mean(axis=0)).T


def _describe(number: int, size: int, enrichment: pd.DataFrame | None) -> str:
    lines = [f"Cluster {number} ({size:,} genes)"]
    if enrichment is not None:
        best = enrichment[(enrichment["cluster"] == number) & (enrichment["fdr"] <= SIGNIFICANT_FDR)].head(3)
        lines += [text(name, 45) for name in set_names(best)] or ["no enriched set"]
    return "\n".join(lines)

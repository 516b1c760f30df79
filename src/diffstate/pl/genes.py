"""The tests of genes and of gene sets."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from diffstate.analysis.result import Result
from diffstate.downstream.colours import DOWN, NEUTRAL, PALETTE, UP, palette
from diffstate.downstream.fits import cell_type_fits
from diffstate.downstream.gene_sets import set_names
from diffstate.downstream.selection import choose, directed_rows, is_hit, rows_of, table_of
from diffstate.labels import as_list, label
from diffstate.pl.canvas import axes, legend, text, ticks
from diffstate.schema import SIGNIFICANT_FDR
from diffstate.stats.nb_glm import average_log_cpm


def volcano(
    result: Result,
    cell_type: Any = None,
    contrast: Any = None,
    *,
    fdr: float = SIGNIFICANT_FDR,
    genes: int | Sequence[str] = 10,
    ax: Axes | None = None,
) -> Axes:
    """Significance against fold change. `genes` are the names to write, or how many of the best hits."""
    rows = rows_of(directed_rows(result, contrast), cell_type=cell_type)
    ax = _scatter(rows.assign(x=rows["log2fc"], y=_minus_log(rows["p_value"])), fdr, genes, axes(ax, 6, 4.2))
    ax.set(xlabel="log2 fold change", ylabel="−log10 p")
    return ax


def ma(
    result: Result,
    cell_type: Any = None,
    contrast: Any = None,
    *,
    fdr: float = SIGNIFICANT_FDR,
    genes: int | Sequence[str] = 10,
    ax: Axes | None = None,
) -> Axes:
    """Fold change against mean expression. `genes` is as in `volcano`."""
    rows = rows_of(directed_rows(result, contrast), cell_type=cell_type)
    fit = cell_type_fits(result)[rows["cell_type"].iloc[0]]
    abundance = average_log_cpm(fit.counts(), fit.library_sizes)
    ax = _scatter(rows.assign(x=abundance, y=rows["log2fc"]), fdr, genes, axes(ax, 6, 4.2))
    ax.axhline(0, color="0.3", linewidth=0.8)
    ax.set(xlabel="Mean log2 CPM", ylabel="log2 fold change")
    return ax


def _minus_log(p_values: pd.Series) -> pd.Series:
    return -np.log10(p_values.clip(lower=1e-300))


def _scatter(rows: pd.DataFrame, fdr: float, genes: int | Sequence[str], ax: Axes) -> Axes:
    hit = is_hit(rows, fdr)
    kinds = {
        "others": (~hit, NEUTRAL),
        "up": (hit & (rows["log2fc"] > 0), UP),
        "down": (hit & (rows["log2fc"] < 0), DOWN),
    }
    for own, colour in kinds.values():
        ax.scatter(rows["x"][own], rows["y"][own], 8, colour, linewidths=0, rasterized=True)
    legend(ax, {f"{own.sum():,} {name}": colour for name, (own, colour) in kinds.items()}, title=f"FDR {100 * fdr:g}%")
    if isinstance(genes, int):
        named = rows[hit].nsmallest(genes, "p_value")
    else:
        named = rows[rows["gene"].isin([choose(label(gene), rows["gene"], "gene") for gene in as_list(genes)])]
    ax.margins(0.1)
    ax.set_title(text(f"{rows['cell_type'].iloc[0]}: {rows['contrast'].iloc[0]}", 70), fontsize="medium")
    _name_points(named.dropna(subset=["x", "y"]).sort_values("y", ascending=False), ax)
    return ax


def _name_points(rows: pd.DataFrame, ax: Axes) -> None:
    """Each name moves down until it is clear of those before it."""
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    taken: list[tuple[float, float, float]] = []
    for gene, x, y in rows[["gene", "x", "y"]].to_numpy():
        name, across, height = text(gene, 20), (x - left) / (right - left), (y - bottom) / (top - bottom) + 0.04
        width = 0.019 * len(name)
        start = across + 0.02 if across + width < 0.98 else across - 0.02 - width
        while any(start < end and begin < start + width and abs(height - other) < 0.04 for begin, end, other in taken):
            height -= 0.01
        taken.append((start, start + width, height))
        line = {"arrowstyle": "-", "color": "0.5", "linewidth": 0.5, "shrinkA": 0, "shrinkB": 1}
        ax.annotate(
            name, (x, y), (start, height), textcoords="axes fraction", va="center", fontsize="x-small", arrowprops=line
        )


def hits(
    result: Result,
    contrast: Any = None,
    *,
    fdr: float = SIGNIFICANT_FDR,
    min_log2fc: float = 0.0,
    ax: Axes | None = None,
) -> Axes:
    """The numbers of genes that go up and down in each cell type."""
    rows = rows_of(table_of(result), contrast=contrast)
    hit, down = is_hit(rows, fdr, min_log2fc), rows["log2fc"] < 0
    counts = pd.DataFrame({"up": hit & ~down, "down": hit & down}).groupby(rows["cell_type"], sort=False).sum()
    ax = axes(ax, 6, 0.3 * len(counts) + 1.4)
    colours = {"up": UP, "down": DOWN} if rows["log2fc"].notna().any() else {"up": PALETTE[2]}
    for (name, colour), sign in zip(colours.items(), (1, -1), strict=False):
        bars = ax.barh(range(len(counts)), sign * counts[name], color=colour)
        ax.bar_label(bars, [f"{n:,}" for n in counts[name]], padding=2, fontsize="small")
    ticks(ax.yaxis, counts.index)
    ax.xaxis.set_major_formatter(lambda x, _: f"{abs(x):,.0f}")
    ax.locator_params("x", integer=True)
    reach = 0.15 * max(counts.max().sum(), 1)
    ax.set(xlim=(-counts["down"].max() - reach, counts["up"].max() + reach), ylim=(len(counts) - 0.5, -0.5))
    ax.set_xlabel(f"Genes at {100 * fdr:g}% FDR")
    ax.set_title(text(rows["contrast"].iloc[0], 70), fontsize="medium")
    legend(ax, colours if len(colours) > 1 else {})
    return ax


def enrichment(
    table: pd.DataFrame, cell_type: Any = None, contrast: Any = None, *, top: int = 8, ax: Axes | None = None
) -> Axes:
    """The best sets of each direction or cluster in a table from `enrich`. Filled bars are at 5% FDR."""
    split = "cluster" if "cluster" in table else "direction"
    rows = table if split == "cluster" else rows_of(table, contrast=contrast, cell_type=cell_type)
    rows = rows.groupby(split).head(top).sort_values(split, ascending=split == "cluster", kind="stable")
    names = [f"cluster {own}" if split == "cluster" else own for own in rows[split]]
    colours, ax = palette(names, {"up": UP, "down": DOWN}), axes(ax, 8, 0.24 * len(rows) + 1.3)
    edges = [colours[name] for name in names]
    fills = np.where(rows["fdr"] <= SIGNIFICANT_FDR, edges, "#ffffff")
    ax.barh(range(len(rows)), _minus_log(rows["p_value"]), color=fills, edgecolor=edges)
    ax.set_yticks(range(len(rows)), [text(name, 55) for name in set_names(rows)], fontsize="small")
    ax.set(xlabel="−log10 p (filled: FDR ≤ 5%)", ylim=(len(rows) - 0.4, -0.6))
    if split == "direction":
        ax.set_title(text(f"{rows['cell_type'].iloc[0]}: {rows['contrast'].iloc[0]}", 50), fontsize="medium")
    legend(ax, colours)
    return ax

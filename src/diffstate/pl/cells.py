"""One gene in each sample, and the cells' effect coefficients."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import setp
from matplotlib.axes import Axes

from diffstate.analysis.result import Result
from diffstate.data.dataset import open_source
from diffstate.downstream.cells import cell_expression
from diffstate.downstream.fits import CellTypeFit
from diffstate.downstream.selection import choose
from diffstate.errors import InputError
from diffstate.pl.canvas import axes, label_axes, panels, text, ticks
from diffstate.pl.labels import Conditions, chosen_fits

_MOST_CELLS_PER_VIOLIN = 2000


def expression(result: Result, gene: str, cell_type: Any = None, *, data: Any = None, ax: Axes | None = None) -> Any:
    """A gene's pseudobulk in each sample or, given the cells as `data`, a violin of its logcounts for each sample."""
    fits, conditions, names = chosen_fits(result, cell_type), Conditions(result), result.pseudobulk.var_names
    gene = choose(gene, names, "gene")
    if data is not None:
        return _violins(cell_expression(result, data, gene), "logcounts", f"{gene}, logcounts", fits, conditions, ax)
    holder, grid = panels([fit.name for fit in fits], ax, width=2.0, sharey=True)
    for ax, fit in zip(grid, fits, strict=True):
        x, y = conditions.position(fit.condition), fit.log_cpm(names.get_indexer([gene]))[:, 0]
        if conditions.levels:
            means, within = pd.Series(y).groupby(x).mean(), pd.Series(x).groupby(x)
            ax.hlines(means, means.index - 0.3, means.index + 0.3, "0.2", linewidth=1)
            x = x + 0.4 * ((within.cumcount() + 0.5) / within.transform("size") - 0.5)
            ticks(ax.xaxis, conditions.levels, slanted=len(conditions.levels) > 2)
            ax.set_xlim(-0.6, len(conditions.levels) - 0.4)
        ax.scatter(x, y, 22, conditions.colours(fit.condition), linewidths=0)
    label_axes(holder, conditions.name, f"{gene}, log2 CPM")
    return holder


def effect_violins(result: Result, coefficients: pd.DataFrame, cell_type: Any = None, *, ax: Axes | None = None) -> Any:
    """The table from `effect_coefficients`, with a violin for each sample."""
    scored = set(coefficients.dropna(subset="coefficient")["cell_type"].unique())
    if not (fits := [fit for fit in chosen_fits(result, cell_type) if fit.name in scored]):
        raise InputError("These cells have no effect coefficients, as their types have no hits. Lower `min_log2fc`.")
    return _violins(coefficients, "coefficient", "Effect coefficient", fits, Conditions(result), ax)


def _violins(
    cells: pd.DataFrame, column: str, name: str, fits: list[CellTypeFit], conditions: Conditions, ax: Axes | None
) -> Any:
    holder, grid = panels([fit.name for fit in fits], ax, sharey=True)
    values = dict(list(cells.groupby(["cell_type", "sample"], observed=True)[column]))
    for ax, fit in zip(grid, fits, strict=True):
        order = conditions.order(fit.condition)
        samples, colours = fit.samples["sample"].iloc[order], conditions.colours(fit.condition.iloc[order])
        own = [np.sort(values[fit.name, sample].to_numpy()) for sample in samples]
        for position, (part, colour) in enumerate(zip(own, colours, strict=True)):
            if np.ptp(part) > 0:
                some = part[:: len(part) // _MOST_CELLS_PER_VIOLIN + 1]
                setp(
                    ax.violinplot([some], [position], widths=0.85, showextrema=False)["bodies"],
                    facecolor=colour,
                    alpha=0.8,
                )
        ax.scatter(range(len(own)), [part.mean() for part in own], 12, "white", edgecolors="0.1", linewidths=0.7)
        ticks(ax.xaxis, samples if len(fits) == 1 or len(samples) <= 16 else [], slanted=True)
    label_axes(holder, "Sample (the point is its mean)", name)
    conditions.explain(holder)
    return holder


def effect_embedding(
    coefficients: pd.DataFrame, data: Any, basis: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """The table from `effect_coefficients` on the embedding `obsm[basis]` of `data`: by default its UMAP or t-SNE."""
    keys = [basis, f"X_{basis}"] if basis else ["X_umap", "UMAP", "umap", "X_tsne", "TSNE", "tsne"]
    with open_source(data) as source:
        key, points = next(((key, own) for key in keys if (own := source.obsm(key)) is not None), ("", None))
        if points is None:
            raise InputError(f"{source.name} has no embedding {keys[0]!r}. Name a key of its obsm with `basis`.")
        if not source.row_names().astype(str).equals(coefficients.index.astype(str)):
            raise InputError(f"The coefficients are not those of the cells of {source.name}. Pass the same cells.")
    values, ax = coefficients["coefficient"].to_numpy(), axes(ax, 5.4, 4.4)
    order = np.random.default_rng(0).permutation(len(values))  # so that no sample hides another
    (x, y), values = np.asarray(points)[order, :2].T, values[order]
    style: dict[str, Any] = {"s": float(np.clip(12_000 / len(values), 0.3, 12)), "linewidths": 0, "rasterized": True}
    ax.scatter(x[np.isnan(values)], y[np.isnan(values)], c="0.88", **style)
    ax.figure.colorbar(ax.scatter(x, y, c=values, **style), ax=ax, label="Effect coefficient", shrink=0.7)
    name = text(key.removeprefix("X_").upper())
    ax.set(xticks=[], yticks=[], xlabel=f"{name} 1", ylabel=f"{name} 2")
    return ax

"""The variation between samples, and the p-values that follow from it. Each has a panel for every cell type."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from diffstate.analysis.result import Result
from diffstate.downstream.colours import NEUTRAL, PALETTE, UP, column_colours, condition_colours
from diffstate.downstream.selection import rows_of, table_of
from diffstate.pl.canvas import label_axes, panels, text, ticks
from diffstate.pl.labels import Conditions, chosen_fits
from diffstate.stats.edger_v3 import tagwise_dispersions
from diffstate.stats.linear import fit_linear
from diffstate.stats.voom import within_layout


def mean_variance(result: Result, cell_type: Any = None, *, separate: bool = False, ax: Axes | None = None) -> Any:
    """Each group's mean-variance trend, with its BCV on raw library sizes, as in the voomByGroup paper.

    With `separate`, each group has a panel of its own, which shows its genes too.
    """
    fits, (groups, trends) = chosen_fits(result, cell_type), (result.diagnostics.groups, result.diagnostics.trends)
    column = result.run.settings["variance_groups"]
    colours = (column is None and condition_colours(result)) or column_colours(result, column, groups["group"])
    curves = [
        (index, fit, group, bcv)
        for index, fit in enumerate(fits)
        for group, bcv in groups.loc[groups["cell_type"] == fit.name, ["group", "bcv"]].dropna().to_numpy()
    ]
    titles = [f"{fit.name}: {group}" for _, fit, group, _ in curves] if separate else [fit.name for fit in fits]
    holder, grid = panels(titles, ax, sharey=True)
    for own, (index, fit, group, bcv) in enumerate(curves):
        ax, trend = (
            grid[own if separate else index],
            trends[(trends["cell_type"] == fit.name) & (trends["group"] == group)],
        )
        if separate:
            members = np.flatnonzero(fit.samples["group"] == group)
            layout, log_sizes = within_layout(fit.model.layout.subset(members)), np.log2(fit.library_sizes[members] + 1)
            logs = np.log2(fit.counts()[members] + 0.5)
            variance = fit_linear(logs - log_sizes[:, None], layout).residual_squares / layout.df_residual
            ax.scatter(logs.mean(axis=0), variance**0.25, 2, NEUTRAL, linewidths=0, rasterized=True)
        (line,) = ax.plot(trend["log2_count"], trend["sqrt_sd"], color=colours[group], linewidth=2)
        line.set_label(f" {text(group, 20)}: BCV {bcv:.3f}")
        ax.legend(frameon=False, fontsize="small", handlelength=1, loc="upper right")
    label_axes(holder, "Mean log2 count", "√(standard deviation)")
    return holder


def sample_weights(result: Result, cell_type: Any = None, *, ax: Axes | None = None) -> Any:
    """The weight that the method gave each sample. It is 1 throughout under methods that weigh none."""
    fits, conditions = chosen_fits(result, cell_type), Conditions(result)
    holder, grid = panels([fit.name for fit in fits], ax, sharey=True)
    for ax, fit in zip(grid, fits, strict=True):
        order = conditions.order(fit.condition)
        ax.bar(
            range(len(order)), fit.samples["weight"].iloc[order], color=conditions.colours(fit.condition.iloc[order])
        )
        ax.axhline(1, color="0.3", linewidth=0.8, linestyle="--")
        ticks(ax.xaxis, fit.samples["sample"].iloc[order] if len(fits) == 1 or len(order) <= 16 else [], slanted=True)
    label_axes(holder, "Sample", "Weight")
    conditions.explain(holder)
    return holder


def dispersions(result: Result, cell_type: Any = None, *, ax: Axes | None = None) -> Any:
    """Each gene's biological coefficient of variation under the design, and its trend, as edgeR estimates them."""
    fits = chosen_fits(result, cell_type)
    holder, grid = panels([fit.name for fit in fits], ax, sharey=True)
    for ax, fit in zip(grid, fits, strict=True):
        curves, own, _ = tagwise_dispersions(fit.counts(), fit.model.layout, fit.library_sizes)
        order = np.argsort(curves.abundance)
        ax.scatter(curves.abundance, np.sqrt(own), 2, "0.45", linewidths=0, rasterized=True)
        ax.plot(curves.abundance[order], np.sqrt(curves.trended()[order]), color=UP, linewidth=2)
    label_axes(holder, "Mean log2 CPM", "BCV")
    return holder


def p_values(result: Result, cell_type: Any = None, contrast: Any = None, *, ax: Axes | None = None) -> Any:
    """Histograms, which should be flat, as the dashed line is, apart from a peak at zero."""
    rows = rows_of(table_of(result), contrast=contrast, **({} if cell_type is None else {"cell_type": cell_type}))
    by_type = dict(list(rows.dropna(subset="p_value").groupby("cell_type", sort=False)["p_value"]))
    holder, grid = panels(list(by_type), ax)
    for ax, own in zip(grid, by_type.values(), strict=True):
        ax.hist(own, 20, range=(0, 1), color=PALETTE[0], edgecolor="white", linewidth=0.5)
        ax.axhline(len(own) / 20, color="0.2", linewidth=0.8, linestyle="--")
    label_axes(holder, f"p-value, {rows['contrast'].iloc[0]}", "Genes")
    return holder

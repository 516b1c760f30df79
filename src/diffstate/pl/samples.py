"""The samples: how they lie to each other, their sizes, and their make-up."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from diffstate.analysis.result import Result
from diffstate.data.pseudobulk import Provenance
from diffstate.downstream.colours import cell_type_colours
from diffstate.downstream.scaling import scale_samples
from diffstate.errors import InputError
from diffstate.labels import label
from diffstate.pl.canvas import axes, bare, legend, markers, new_figure, text, ticks
from diffstate.pl.labels import Conditions, chosen_fits
from diffstate.schema import N_CELLS

_MOST_NAMED = 24


def mds(result: Result, cell_type: Any = None, *, ax: Axes | None = None) -> Axes:
    """The pseudobulks in two dimensions, coloured by cell type or, if there is only one, by condition."""
    fits, conditions, ax = chosen_fits(result, cell_type), Conditions(result), axes(ax, 6, 4)
    (points, shares), shapes = scale_samples(fits), markers(conditions.levels)
    values = pd.concat([fit.condition for fit in fits])
    by_type = {name: own for name, own in cell_type_colours(result).items() if name in {fit.name for fit in fits}}
    colours = conditions.colours(values) if len(fits) == 1 else [by_type[f.name] for f in fits for _ in f.rows]
    shape = np.array([shapes.get(value, "o") for value in values])
    for own in dict.fromkeys(shape):
        ax.scatter(
            points[shape == own, 0],
            points[shape == own, 1],
            c=np.array(colours)[shape == own],
            marker=own,
            linewidths=0,
            alpha=0.85,
        )
    if len(fits) > 1 or shapes:
        legend(ax, by_type if len(fits) > 1 else conditions.levels, shapes)
    else:
        conditions.explain(ax)
    if len(fits) == 1 and len(points) <= _MOST_NAMED:
        for name, point in zip(fits[0].samples["sample"], points, strict=True):
            ax.annotate(text(name, 20), point, (0, 5), textcoords="offset points", ha="center", fontsize="x-small")
    ax.margins(0.1)
    ax.set(xlabel=f"Dimension 1 ({shares[0]:.0%})", ylabel=f"Dimension 2 ({shares[1]:.0%})")
    ax.set_title(text(fits[0].name) if len(fits) == 1 else "", fontsize="medium")
    return ax


def sample_sizes(result: Result) -> Figure:
    """The cells and the counts of each sample that was fitted, by cell type."""
    fits, conditions = chosen_fits(result, None), Conditions(result)
    shown = {"n_cells": "Cells", "library_size": "Counts of tested genes"}
    shown = {column: name for column, name in shown.items() if result.diagnostics.samples[column].notna().any()}
    figure = new_figure(3.2 * len(shown) + 2.5, 0.35 * len(fits) + 1.3)
    grid = figure.subplots(1, len(shown), sharey=True, squeeze=False)[0]
    for ax, (column, name) in zip(grid, shown.items(), strict=True):
        for row, fit in enumerate(fits):
            order = conditions.order(fit.condition)
            colours, spread = conditions.colours(fit.condition.iloc[order]), np.linspace(-0.25, 0.25, len(order))
            ax.scatter(fit.samples[column].iloc[order], row + spread, 16, colours, linewidths=0)
        bare(ax).set(xlim=(0, None), xlabel=name, ylim=(len(fits) - 0.5, -0.5))
        ax.locator_params("x", nbins=4)
        ax.xaxis.set_major_formatter("{x:,.0f}")
    ticks(grid[0].yaxis, (fit.name for fit in fits))
    conditions.explain(figure)
    return figure


def abundances(result: Result, *, ax: Axes | None = None) -> Axes:
    """Each sample's shares of cell types, those too small to test included, in the order of the condition."""
    obs, provenance, conditions = result.pseudobulk.obs, Provenance.of(result.pseudobulk), Conditions(result)
    if N_CELLS not in obs or provenance.cell_type is None:
        raise InputError("Abundances need a result with `cell_type`, and with numbers of cells.")
    colours, sample = cell_type_colours(result), obs.groupby(provenance.sample, observed=True).ngroup().to_numpy()
    cells = np.zeros((sample.max() + 1, len(colours)))
    cells[sample, pd.Index(list(colours)).get_indexer(list(map(label, obs[provenance.cell_type])))] = obs[N_CELLS]
    samples = obs.iloc[np.unique(sample, return_index=True)[1]]
    order, ax = conditions.order(samples[conditions.name]), axes(ax, min(0.25 * len(cells) + 4, 14), 4)
    samples, shares = samples.iloc[order], 100 * cells[order] / cells[order].sum(axis=1, keepdims=True)
    for colour, share, top in zip(colours.values(), shares.T, shares.cumsum(axis=1).T, strict=True):
        ax.stairs(100 - top + share, np.arange(len(share) + 1) - 0.5, baseline=100 - top, fill=True, color=colour)
    position = conditions.position(samples[conditions.name])
    if conditions.levels:
        edges = np.flatnonzero(np.diff(position, prepend=-2, append=-2))
        ax.vlines(edges[1:-1] - 0.5, 0, 100, "white", linewidth=4)
        for start, stop in pairwise(edges):
            ax.text((start + stop - 1) / 2, 101, text(samples[conditions.name].iloc[start]), ha="center", va="bottom")
    ticks(ax.xaxis, (", ".join(map(label, row)) for row in samples[provenance.sample].to_numpy(object)), slanted=True)
    ax.set(ylabel="Cells (%)", ylim=(0, 100), xlim=(-0.5, len(cells) - 0.5))
    legend(ax, colours)
    return ax

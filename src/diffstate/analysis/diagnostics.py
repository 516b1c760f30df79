"""What the samples and groups of each cell type look like, as tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from diffstate.arrays import Floats, Ints, Mask
from diffstate.data.units import Units
from diffstate.methods.base import Fit, Problem
from diffstate.parallel import pmap
from diffstate.stats.bcv import common_bcv
from diffstate.stats.layout import Layout
from diffstate.stats.voom import voom_within


@dataclass(frozen=True)
class FittedSamples:
    """The samples of one cell type that were fitted. `units` and `genes` pick them from the pseudobulks."""

    cell_type: str
    units: Ints
    genes: Mask
    names: list[str]
    groups: list[str]
    n_cells: Ints | None
    totals: Floats
    library_sizes: Floats
    weights: Floats
    layout: Layout

    @classmethod
    def of(cls, name: str, all_units: Units, units: Ints, genes: Mask, problem: Problem, fit: Fit) -> "FittedSamples":
        return cls(
            cell_type=name,
            units=units,
            genes=genes,
            names=problem.sample_names,
            groups=[problem.group_names[group] for group in problem.groups],
            n_cells=None if all_units.n_cells is None else all_units.n_cells[units],
            totals=problem.counts.sum(axis=1),
            library_sizes=problem.library_sizes,
            weights=np.full(len(units), fit.sample_weights),
            layout=problem.layout,
        )


@dataclass(frozen=True)
class Diagnostics:
    """Tables for plots and checks.

    Attributes
    ----------
    samples
        Each fitted sample's `group`, `n_cells`, `library_size` (of the tested genes), `norm_factor` and `weight`,
        and its `row` in the pseudobulks.
    groups
        Each variance group's `n_samples` and common biological coefficient of variation: `bcv` on raw library
        sizes, as the voomByGroup paper reports it, and `bcv_normalised`.
    trends
        Each group's mean-variance trend, as voom draws it: `sqrt_sd` against `log2_count`.
    design
        For each row of `samples`, the columns of the design as they were read.
    """

    samples: pd.DataFrame
    groups: pd.DataFrame
    trends: pd.DataFrame
    design: pd.DataFrame


def diagnose(cell_types: Sequence[FittedSamples], counts: Floats, design: pd.DataFrame) -> Diagnostics:
    """`counts` is the whole pseudobulk matrix, whose rows index `design`."""
    pairs = [(fitted, group) for fitted in cell_types for group in dict.fromkeys(fitted.groups)]
    groups, trends = zip(*pmap(lambda pair: _describe_group(*pair, counts), pairs), strict=True)
    samples = _stack([_describe_samples(fitted) for fitted in cell_types])
    return Diagnostics(samples, _stack(groups), _stack(trends), design.loc[samples["row"]].reset_index(drop=True))


def _describe_samples(fitted: FittedSamples) -> dict[str, Any]:
    return {
        "cell_type": [fitted.cell_type] * len(fitted.units),
        "sample": fitted.names,
        "group": fitted.groups,
        "n_cells": np.full(len(fitted.units), np.nan) if fitted.n_cells is None else fitted.n_cells,
        "library_size": fitted.totals,
        "norm_factor": fitted.library_sizes / fitted.totals,
        "weight": fitted.weights,
        "row": fitted.units,
    }


def _describe_group(fitted: FittedSamples, group: str, all_counts: Floats) -> tuple[dict[str, Any], dict[str, Any]]:
    members = np.flatnonzero([own == group for own in fitted.groups])
    counts, sizes = (
        all_counts[fitted.units[members]].compress(fitted.genes, axis=1),
        fitted.library_sizes[members],
    )
    trend = voom_within(counts, sizes, fitted.layout.subset(members)).trend if len(members) > 1 else None
    x, y = (trend.x.tolist(), trend.y.tolist()) if trend else ([], [])
    summary = {
        "n_samples": [len(members)],
        "bcv": [common_bcv(counts)],
        "bcv_normalised": [common_bcv(counts, sizes)],
    }
    return (
        {"cell_type": [fitted.cell_type], "group": [group], **summary},
        {"cell_type": [fitted.cell_type] * len(x), "group": [group] * len(x), "log2_count": x, "sqrt_sd": y},
    )


def _stack(parts: Sequence[dict[str, Any]]) -> pd.DataFrame:
    frame = pd.DataFrame({name: [value for part in parts for value in part[name]] for name in parts[0]})
    return frame.astype({name: str for name in ("cell_type", "sample", "group") if name in frame})

"""Hits that may be ambient RNA: genes that another cell type of the same samples expresses far more highly."""

import numpy as np

from diffstate.analysis.cell_type import CellTypeResult
from diffstate.arrays import Floats, Ints
from diffstate.data.units import Units
from diffstate.schema import SIGNIFICANT_FDR

TIMES_HIGHER = 10.0
_FEWEST_CELLS = 10


def ambient_sources(cell_types: list[CellTypeResult], units: Units, counts: Floats) -> Ints:
    """For each row of the result table, the index of the cell type that its hit may stem from, or -1."""
    hits = [[own["fdr"] <= SIGNIFICANT_FDR for own in result.tests.values()] for result in cell_types]
    totals, sources = counts.sum(axis=1) if len(cell_types) > 1 else None, []
    for index, (result, own_hits) in enumerate(zip(cell_types, hits, strict=True)):
        if not result.fitted:
            continue
        any_hit = np.logical_or.reduce(own_hits)
        source = np.full(len(any_hit), -1)
        if totals is not None and any_hit.any():
            genes = np.flatnonzero(result.fitted.genes)[any_hit]
            source[any_hit] = _highest_elsewhere(index, result.fitted.units, genes, units, counts, totals)
        sources += [np.where(hit, source, -1) for hit in own_hits]
    return np.concatenate(sources)


def _highest_elsewhere(index: int, fitted: Ints, genes: Ints, units: Units, counts: Floats, totals: Floats) -> Ints:
    """Each other type is compared in just the samples that it shares with this one."""
    own_row = np.full(len(units.sample_names), -1)
    own_row[units.sample[fitted]] = np.arange(len(fitted))
    own, best, source = counts[fitted].take(genes, axis=1), np.full(len(genes), TIMES_HIGHER), np.full(len(genes), -1)
    for other in np.delete(np.arange(len(units.cell_type_names)), index):
        rows = np.flatnonzero((units.cell_type == other) & (own_row[units.sample] >= 0) & (totals > 0))
        if not len(rows) or (units.n_cells is not None and units.n_cells[rows].sum() < _FEWEST_CELLS):
            continue
        shared = own_row[units.sample[rows]]
        here = (own[shared].sum(axis=0) + 1) / totals[fitted[shared]].sum()
        ratio = counts[np.ix_(rows, genes)].sum(axis=0) / totals[rows].sum() / here
        source[ratio > best], best = other, np.maximum(best, ratio)
    return source

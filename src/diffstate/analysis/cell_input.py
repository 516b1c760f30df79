"""What the methods that work on single cells are given: the cells' own covariates, and their counts by type."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

import numpy as np

from diffstate.analysis.options import FEWEST_DETECTED
from diffstate.analysis.study import Study
from diffstate.arrays import Floats, Ints, Mask
from diffstate.data.cells import Cells, CellStore
from diffstate.data.pseudobulk import Pseudobulk
from diffstate.data.values import CellValues
from diffstate.design.model import Model
from diffstate.design.variables import Category
from diffstate.errors import Untestable, listing
from diffstate.stats.layout import Layout


@dataclass(frozen=True)
class CellInput:
    study: Study
    store: CellStore

    def cells(self, units: Ints, genes: Mask) -> Cells:
        """Those with counts in `units`, which are of one type."""
        position = np.full(len(self.study.units) + 1, -1)
        position[units] = np.arange(len(units))
        sample = position[self.study.units.of_row]
        rows = np.flatnonzero((sample >= 0) & (self.store.totals > 0))
        own = self.study.cell_design
        at = own.rows.searchsorted(rows) if own else rows
        ties = [(v.codes if isinstance(v, Category) else v.values)[at] for v in (own.variables.values() if own else ())]
        order = np.lexsort((*ties, self.store.fingerprint[rows], self.store.totals[rows], sample[rows]))
        rows = rows[order]
        covariates: Floats = np.empty((len(rows), 0))
        if own:
            covariates = Layout.spanning(0 * rows, Model(own.formula, own.variables, at[order]).matrix()).covariates
            _check_within(covariates, sample[rows], own.formula.columns)
        kind = int(self.study.units.cell_type[units[0]])
        return Cells(self.store, kind, rows, np.flatnonzero(genes), sample[rows], covariates)


def _check_within(covariates: Floats, sample: Ints, names: list[str]) -> None:
    if Layout.spanning(sample, covariates).covariates.shape[1] < covariates.shape[1]:
        raise Untestable(f"{listing(names)} varies within samples elsewhere, but here partly only between them")


@contextmanager
def open_cells(
    study: Study, pseudobulk: Pseudobulk, transform: CellValues | None, filter_genes: bool
) -> Iterator[CellInput]:
    """Read the matrix once more, for the genes that can be tested in each cell type."""
    units, (matrix, summed) = study.units, pseudobulk.cells()
    kind = np.full(len(units) + 1, -1)
    kind[study.eligible] = units.cell_type[study.eligible]
    detected = np.array([summed.expressing[kind[:-1] == own].sum(axis=0) for own in range(len(units.cell_type_names))])
    detected *= detected >= FEWEST_DETECTED * filter_genes
    with closing(CellStore(matrix, summed, kind[units.of_row], detected, transform)) as store:
        yield CellInput(study, store)

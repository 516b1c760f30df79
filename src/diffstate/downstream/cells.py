"""Back to single cells: how far each shows its type's response, and its expression of a gene."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from diffstate.analysis.result import Result
from diffstate.arrays import Floats, Ints
from diffstate.data.block import Block
from diffstate.data.dataset import open_source
from diffstate.data.matrix import Matrix
from diffstate.data.pseudobulk import COUNTS_LAYER, Provenance
from diffstate.data.sums import Sums, sum_cells
from diffstate.data.units import Units, find_units
from diffstate.data.values import logcounts
from diffstate.downstream.selection import directed_rows, is_hit
from diffstate.errors import InputError, unknown
from diffstate.parallel import threads
from diffstate.schema import SIGNIFICANT_FDR


def effect_coefficients(
    result: Result,
    data: Any,
    contrast: Any = None,
    *,
    fdr: float = SIGNIFICANT_FDR,
    min_log2fc: float = 1.0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """How far each cell shows its cell type's response: the sum over hits of logcounts times log2 fold change.

    The hits were chosen in these same cells, so the coefficients describe a response and cannot test it.

    Parameters
    ----------
    data
        The cells that `result` was computed from.
    fdr, min_log2fc
        What counts as a hit. The defaults are the muscat paper's.

    Returns
    -------
    DataFrame
        A row for each cell of `data`, in its order: `cell_type`, `sample`, `condition` and `coefficient`, which is
        scaled to a largest absolute value of 1 in each cell type. It is NaN for a cell that was not selected or
        whose type has no hits.
    """
    rows = directed_rows(result, contrast)
    hits = rows[is_hit(rows, fdr, min_log2fc) & rows["log2fc"].notna()]
    with threads(n_jobs), _reopened(result, data) as cells:
        types, genes = pd.Index(cells.units.cell_type_names), result.pseudobulk.var_names
        weights = np.zeros((len(types), len(genes)))
        weights[types.get_indexer(hits["cell_type"]), genes.get_indexer(hits["gene"])] = hits["log2fc"]
        table = cells.labels().assign(coefficient=cells.weighted_sums(weights))
    largest = table["coefficient"].abs().groupby(table["cell_type"], observed=True).transform("max")
    return table.assign(coefficient=table["coefficient"] / largest.where(largest > 0))


def cell_expression(result: Result, data: Any, gene: str) -> pd.DataFrame:
    """As `effect_coefficients`, with one gene's `logcounts`."""
    genes = result.pseudobulk.var_names
    if gene not in genes:
        raise unknown("gene", gene, genes)
    with threads(None), _reopened(result, data) as cells:
        weights = np.tile(1.0 * (genes == gene), (len(cells.units.cell_type_names), 1))
        return cells.labels().assign(logcounts=cells.weighted_sums(weights))


@dataclass(frozen=True)
class _Cells:
    units: Units
    condition: str
    matrix: Matrix
    summed: Sums

    def _of_rows(self, by_unit: Ints) -> Ints:
        return np.append(by_unit, -1)[self.units.of_row]

    def labels(self) -> pd.DataFrame:
        units = self.units
        samples, names = pd.factorize(pd.Index(units.sample_names))
        columns = {
            "cell_type": pd.Categorical.from_codes(self._of_rows(units.cell_type), units.cell_type_names),
            "sample": pd.Categorical.from_codes(self._of_rows(samples[units.sample]), names),
            "condition": units.source.column(self.condition).array,
        }
        return pd.DataFrame(columns, units.source.row_names())

    def weighted_sums(self, weights: Floats) -> Floats:
        """Each cell's logcounts times its type's row of `weights`."""
        kind, used = self._of_rows(self.units.cell_type), np.abs(weights).sum(axis=0) > 0
        transform = logcounts(self.matrix, self.units.of_row, self.summed).transform

        def add_up(block: Block) -> tuple[slice, Floats]:
            genes = np.flatnonzero(used[block.genes])
            part = Block.of(block.cells, slice(0, len(genes)), block.matrix()[:, genes])
            by_type = transform(part).matrix() @ weights[:, block.genes][:, genes].T
            return block.cells, by_type[np.arange(block.shape[0]), kind[block.cells]]

        sums = np.where(kind >= 0, 0.0, np.nan)
        for cells, own in self.matrix.map(add_up, "Scoring cells"):
            sums[cells] += own
        return sums


@contextmanager
def _reopened(result: Result, data: Any) -> Iterator[_Cells]:
    settings, bulk = result.run.settings, result.pseudobulk
    with open_source(data, settings["layer"]) as source:
        units = find_units(
            source, settings["sample"], settings["cell_type"], where=settings["where"], labelled=[settings["condition"]]
        )
        if units.aggregated:
            raise InputError(f"This needs single cells, and the rows of {source.name} are whole samples.")
        matrix = source.matrix(source.choose_layer(settings["layer"]))
        summed = sum_cells(matrix, units.of_row, "Summing cells")
        counts = bulk.X if Provenance.of(bulk).holds_counts else bulk.layers[COUNTS_LAYER]
        if summed.sums.shape != counts.shape or not np.allclose(summed.sums.sum(axis=0), counts.sum(axis=0)):
            raise InputError(f"{matrix.name} does not hold the counts that this result came from. Pass those cells.")
        yield _Cells(units, settings["condition"], matrix, summed)

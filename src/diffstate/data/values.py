"""What is summarised: each cell's counts, or a transformation of them that is applied block by block."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from diffstate.arrays import Floats, Ints
from diffstate.data.block import Block
from diffstate.data.matrix import Matrix, Transform
from diffstate.data.sums import Sums, sum_cells
from diffstate.errors import InputError
from diffstate.stats import vst

_MOST_FITTED_CELLS = 5000


@dataclass(frozen=True)
class CellValues:
    """A transformation, and a bound on a group's sum of it. With `densifies` it turns zeros into other numbers."""

    transform: Transform
    largest_sum: float
    densifies: bool = False

    def summable(self, block: Block) -> Block:
        """Rounded to the finest grid on which all sums are exact, so that they do not depend on the cells' order."""
        block, shift = self.transform(block), 1.5 * 2.0 ** np.ceil(np.log2(max(self.largest_sum, 1)) + 1)
        np.subtract(np.add(block.values, shift, out=block.values), shift, out=block.values)
        return block


def _size_factors(group: Ints, summed: Sums) -> Floats:
    """Each cell's total over the mean total of the selected cells; 1 for a cell without counts."""
    return np.where(summed.totals > 0, summed.totals / (summed.totals[group >= 0].mean() or 1), 1)


def _largest_group(group: Ints) -> int:
    return int(np.bincount(group[group >= 0]).max())


def logcounts(_: Matrix, group: Ints, summed: Sums) -> CellValues:
    """log2(count / size factor + 1)."""
    sizes = _size_factors(group, summed)

    def transform(block: Block) -> Block:
        with np.errstate(invalid="ignore", divide="ignore"):  # cells that are left out may hold anything
            return block.with_values(np.log2(block.values / block.per_value(sizes) + 1))

    return CellValues(transform, _largest_group(group) * np.log2(summed.totals.max() + 2))


def scalecpm(_: Matrix, group: Ints, summed: Sums) -> CellValues:
    """Every cell scaled to the mean depth of its sample and cell type, so that sums keep the library size."""
    libraries, has_counts = summed.sums.sum(axis=1), (group >= 0) & (summed.totals > 0)
    depth = libraries / np.maximum(np.bincount(group[has_counts], minlength=len(libraries)), 1)
    factor = np.where(has_counts, depth[group] / np.where(has_counts, summed.totals, 1), 1)
    return CellValues(lambda b: b.with_values(b.values * b.per_value(factor)), libraries.max())


def pearson_residuals(matrix: Matrix, group: Ints, summed: Sums) -> CellValues:
    """Residuals of sctransform's regularised negative binomial regression on depth."""
    log_means, cells, genes, counts = _training_set(matrix, group, summed)
    usable = (group >= 0) & (summed.totals > 0)
    log_depth = np.log(np.where(usable, summed.totals, 1))
    model = vst.fit_depth_model(counts, log_depth[cells], log_means[genes], log_means)
    limit = np.sqrt((group >= 0).sum())

    def transform(block: Block) -> Block:
        residuals = model.residuals(block.to_dense(), log_depth[block.cells], block.genes)
        np.clip(residuals, -limit, limit, out=residuals)
        residuals[~usable[block.cells]] = 0
        return Block.dense(block.cells, block.genes, residuals)

    return CellValues(transform, limit * _largest_group(group), densifies=True)


def stabilised(matrix: Matrix, group: Ints, summed: Sums) -> CellValues:
    """DESeq2's variance-stabilising transformation, blind to the design, with library size factors."""
    _, cells, _, counts = _training_set(matrix, group, summed)
    sizes = _size_factors(group, summed)
    stabilise = vst.fit_stabiliser(counts, sizes[cells], summed.totals.max())

    def transform(block: Block) -> Block:
        normalised = np.fmax(block.to_dense() / sizes[block.cells, None], 0)
        return Block.dense(block.cells, block.genes, stabilise(normalised))

    return CellValues(transform, 64.0 * _largest_group(group), densifies=True)


def _training_set(matrix: Matrix, group: Ints, summed: Sums) -> tuple[Floats, Ints, Ints, Floats]:
    """log10 geometric means of all genes; and the cells, genes and dense counts that a model is fitted to.

    Cells are taken evenly along their depths, not at random, so the choice does not depend on their order.
    """
    selected = np.flatnonzero((group >= 0) & (summed.totals > 0))
    bound = max(len(selected), matrix.shape[1]) * np.log1p(summed.totals.max())

    def log1p(block: Block) -> Block:
        return block.with_values(np.log1p(np.fmax(block.values, 0), dtype=np.float64))

    logs = sum_cells(matrix, np.minimum(group, 0), "Measuring genes", CellValues(log1p, bound).summable)
    with np.errstate(divide="ignore"):  # a gene without counts has no geometric mean
        log_means = np.log10(np.expm1(logs.sums[0] / max(len(selected), 1)))
    ranked = selected[np.lexsort((logs.totals[selected], summed.totals[selected]))]
    cells = ranked[np.linspace(0, len(ranked) - 1, min(len(ranked), _MOST_FITTED_CELLS)).astype(int)]
    genes = vst.training_genes(log_means, logs.expressing[0] * len(cells) / max(len(ranked), 1))
    if len(genes) < vst.FEWEST_GENES or np.ptp(summed.totals[cells]) == 0:
        raise InputError(
            f"A variance-stabilising fit needs {vst.FEWEST_GENES} expressed genes and cells of different depths. "
            "Use values='logcounts'."
        )
    counts = np.zeros((len(cells), len(genes)))

    def collect(block: Block) -> None:
        rows = np.flatnonzero((cells >= block.cells.start) & (cells < block.cells.stop))
        columns = np.flatnonzero((genes >= block.genes.start) & (genes < block.genes.stop))
        part = block.matrix()[cells[rows] - block.cells.start][:, genes[columns] - block.genes.start]
        counts[np.ix_(rows, columns)] = part if block.storage == "dense" else part.toarray()

    list(matrix.map(collect, "Collecting cells to fit"))
    seen = counts.any(axis=0)
    return log_means, cells, genes[seen], counts[:, seen]


TRANSFORMS: dict[str, Callable[[Matrix, Ints, Sums], CellValues]] = {
    "scalecpm": scalecpm,
    "logcounts": logcounts,
    "vst": pearson_residuals,
    "vst-deseq2": stabilised,
}
VALUES = ("counts", *TRANSFORMS)

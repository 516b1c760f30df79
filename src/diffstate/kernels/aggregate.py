"""Sums over groups of cells, for each storage layout.

Besides adding to `sums` and `expressing` (group, gene), each kernel adds to every cell's total and `traits`.
"""

import numpy as np

from diffstate.arrays import Array, Floats, Ints
from diffstate.kernels.compile import kernel

NEGATIVE, FRACTIONAL, LARGE = 1, 2, 4
LARGE_VALUE = 20  # log2 of a million: no usual log-normalised value reaches it


@kernel
def _traits(value: float) -> int:
    return (value < 0) * NEGATIVE | (value != np.floor(value)) * FRACTIONAL | (value >= LARGE_VALUE) * LARGE


@kernel
def _all_traits(values: Array) -> int:
    negative = fractional = large = False
    for k in range(values.shape[0]):
        negative |= values[k] < 0
        fractional |= values[k] != np.floor(values[k])
        large |= values[k] >= LARGE_VALUE
    return negative * NEGATIVE | fractional * FRACTIONAL | large * LARGE


@kernel
def _total(values: Array, lanes: Floats) -> float:
    """Summed in `lanes` side by side, because one running total would wait for each addition."""
    width = lanes.shape[0]
    for k in range(width):
        lanes[k] = 0.0
    for start in range(0, values.shape[0], width):
        piece = values[start : start + width]
        for k in range(piece.shape[0]):
            lanes[k] += piece[k]
    total = 0.0
    for k in range(width):
        total += lanes[k]
    return total


@kernel
def add_sparse_cells(
    values: Array,
    indices: Ints,
    indptr: Ints,
    cells: Ints,
    group: Ints,
    first_gene: int,
    sums: Floats,
    expressing: Ints,
    totals: Floats,
    traits: Ints,
) -> None:
    for cell in cells:
        row, genes = values[indptr[cell] : indptr[cell + 1]], indices[indptr[cell] : indptr[cell + 1]]
        summed, seen = sums[group[cell]][first_gene:], expressing[group[cell]][first_gene:]
        total = 0.0
        for k in range(row.shape[0]):
            value, gene = row[k], genes[k]
            summed[gene] += value
            seen[gene] += value > 0
            total += value
        totals[cell] += total
        traits[cell] |= _all_traits(row)


@kernel
def add_dense_cells(
    values: Array,
    cells: Ints,
    group: Ints,
    first_gene: int,
    sums: Floats,
    expressing: Ints,
    totals: Floats,
    traits: Ints,
) -> None:
    lanes = np.empty(256)
    for cell in cells:
        row = values[cell]
        summed, seen = sums[group[cell]][first_gene:], expressing[group[cell]][first_gene:]
        for gene in range(row.shape[0]):
            summed[gene] += row[gene]
            seen[gene] += row[gene] > 0
        totals[cell] += _total(row, lanes)
        traits[cell] |= _all_traits(row)


@kernel
def add_sparse_genes(
    values: Array,
    indices: Ints,
    indptr: Ints,
    group: Ints,
    sums: Floats,
    expressing: Ints,
    totals: Floats,
    traits: Ints,
) -> None:
    """Here `sums` and `expressing` are (gene, group), and their last group takes the cells left out."""
    for gene in range(indptr.shape[0] - 1):
        column, cells = values[indptr[gene] : indptr[gene + 1]], indices[indptr[gene] : indptr[gene + 1]]
        summed, seen = sums[gene], expressing[gene]
        for k in range(column.shape[0]):
            value, cell = column[k], cells[k]
            summed[group[cell]] += value
            seen[group[cell]] += value > 0
            totals[cell] += value
        if _all_traits(column):
            for k in range(column.shape[0]):
                traits[cells[k]] |= _traits(column[k])


@kernel
def has_repeats(indices: Ints, indptr: Ints, last_line: Ints) -> bool:
    """Whether a line of a sparse matrix stores a position twice. `last_line` starts at -1 for each position."""
    for line in range(indptr.shape[0] - 1):
        positions = indices[indptr[line] : indptr[line + 1]]
        following = positions[1:]
        unsorted = False
        for k in range(following.shape[0]):
            unsorted |= following[k] <= positions[k]
        if unsorted:
            for position in positions:
                if last_line[position] == line:
                    return True
                last_line[position] = line
    return False


@kernel
def fill_slots(values: Array, cells: Ints, genes: Ints, group: Ints, cursor: Ints, slots: Floats) -> None:
    """Append each value to the slot of its (group, gene), for those whose `cursor` is not negative."""
    for k in range(values.shape[0]):
        g, gene = group[cells[k]], genes[k]
        if g >= 0 and cursor[g, gene] >= 0:
            slots[cursor[g, gene]] = values[k]
            cursor[g, gene] += 1

"""Medians over groups of cells, which need the values themselves and so a further pass."""

import numpy as np
from scipy import sparse

from diffstate.arrays import Array, Floats, Ints, Mask
from diffstate.data.block import Block
from diffstate.data.matrix import Matrix, Transform
from diffstate.kernels.aggregate import fill_slots

VALUES_PER_PASS = 1 << 26


def group_medians(
    matrix: Matrix, group: Ints, needed: Mask, transform: Transform | None = None, densifies: bool = False
) -> Floats:
    """The median of each (group, gene) in `needed`; the others, where most cells are zero, get 0."""

    def entries(block: Block) -> tuple[Array, Ints, Ints, Ints]:
        found = sparse.coo_array((transform(block) if transform else block).matrix(), copy=True)
        return found.data, found.row, found.col + block.genes.start, group[block.cells]

    sizes = np.bincount(group[group >= 0])
    lengths = needed * sizes[:, None]
    starts = np.cumsum(lengths).reshape(needed.shape) - lengths
    medians = np.zeros(needed.shape)
    for batch in np.unique(starts[needed] // VALUES_PER_PASS):
        chosen = needed & (starts // VALUES_PER_PASS == batch)
        cursor = np.where(chosen, starts - starts[chosen].min(), -1)
        slots = np.zeros(lengths[chosen].sum())
        for found in matrix.map(entries, "Collecting values for medians", densifies):
            fill_slots(*found, cursor, slots)
        pieces = np.split(slots, np.cumsum(chosen.sum(axis=1) * sizes)[:-1])
        for index in np.flatnonzero(chosen.any(axis=1)):
            ordered = np.sort(pieces[index].reshape(-1, sizes[index]))
            medians[index, chosen[index]] = (ordered[:, (sizes[index] - 1) // 2] + ordered[:, sizes[index] // 2]) / 2
    return medians

"""The streaming pass: add every block of a matrix to its cells' groups."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from diffstate.arrays import Array, Floats, Ints
from diffstate.data.block import Block
from diffstate.data.matrix import Matrix, Transform
from diffstate.kernels import aggregate
from diffstate.parallel import n_threads, pmap

_VALUES_PER_THREAD = 1 << 18


@dataclass(frozen=True)
class Sums:
    """Per group and gene, the sum and the cells above zero; per cell, the total and the traits of its values."""

    sums: Floats
    expressing: Ints
    totals: Floats
    traits: Ints


def sum_cells(
    matrix: Matrix, group: Ints, task: str, transform: Transform | None = None, densifies: bool = False
) -> Sums:
    """Sum over the cells of each group (an int32 per cell, -1 for none) in 64 bits."""
    shape, n_cells = (group.max() + 1, matrix.shape[1]), matrix.shape[0]
    out = Sums(np.zeros(shape), np.zeros(shape, np.int32), np.zeros(n_cells), np.zeros(n_cells, np.uint8))
    for block in matrix.blocks(task, transform, densifies):
        n_shares = min(n_threads(), 1 + block.values.size // _VALUES_PER_THREAD)
        (_add_by_gene if block.storage == "csc" else _add_by_cell)(block, group[block.cells], out, n_shares)
    return out


def _add_by_cell(block: Block, group: Ints, out: Sums, n_shares: int) -> None:
    """Each thread takes whole groups, so none needs a lock or a copy of the sums."""
    order = np.argsort(group, kind="stable")
    order = order[group[order] >= 0]
    edges = np.append(np.flatnonzero(np.diff(group[order], prepend=-1)), len(order))
    even = np.linspace(0, len(order), n_shares + 1)
    cuts = np.unique(edges[np.abs(edges - even[:, None]).argmin(axis=1)])
    targets = (
        group,
        block.genes.start,
        out.sums,
        out.expressing,
        out.totals[block.cells],
        out.traits[block.cells],
    )

    def add(cells: Ints) -> None:
        if block.storage == "dense":
            aggregate.add_dense_cells(block.values, cells, *targets)
        else:
            aggregate.add_sparse_cells(block.values, block.indices, block.indptr, cells, *targets)

    pmap(add, (order[start:stop] for start, stop in pairwise(cuts)))


def _add_by_gene(block: Block, group: Ints, out: Sums, n_shares: int) -> None:
    n_groups = len(out.sums)
    slot = np.where(group < 0, n_groups, group).astype(np.uint32)
    cuts = np.searchsorted(block.indptr, np.linspace(0, block.indptr[-1], n_shares + 1))

    def add(span: tuple[int, int]) -> tuple[Array, Array]:
        start, stop = span
        sums, expressing = (np.zeros((stop - start, n_groups + 1), dtype) for dtype in (np.float64, np.int32))
        totals, traits = np.zeros(len(group)), np.zeros(len(group), np.uint8)
        pointers = block.indptr[start : stop + 1]
        aggregate.add_sparse_genes(block.values, block.indices, pointers, slot, sums, expressing, totals, traits)
        genes = slice(block.genes.start + start, block.genes.start + stop)
        out.sums[:, genes] += sums[:, :-1].T
        out.expressing[:, genes] += expressing[:, :-1].T
        return totals, traits

    for totals, traits in pmap(add, pairwise(cuts)):
        out.totals[block.cells] += np.where(group < 0, 0, totals)
        out.traits[block.cells] |= traits * (group >= 0)

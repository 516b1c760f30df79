"""The streaming pass: add every block of a matrix to its cells' groups."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from threading import Lock

import numpy as np

from diffstate import cluster
from diffstate.arrays import Floats, Ints
from diffstate.data.block import Block
from diffstate.data.matrix import Matrix, Transform
from diffstate.kernels import aggregate
from diffstate.parallel import n_threads
from diffstate.progress import track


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
    if (n_tasks := 2 * cluster.slots()) and not matrix.in_memory:
        remote = partial(_sum_share, matrix.portable(), group, transform, densifies)
        shares = cluster.remote_map(remote, ((index, n_tasks) for index in range(n_tasks)))
        for groups, cells, own in track(shares, task, n_tasks):
            for row, sums, expressing in zip(groups, own.sums, own.expressing, strict=True):
                out.sums[row] += sums
                out.expressing[row] += expressing
            out.totals[cells] += own.totals
            out.traits[cells] |= own.traits
        return out
    # The threads share one copy of the sums, with a lock for each stripe of the groups.
    locks = [Lock() for _ in range(2 * n_threads() - 1)]

    def add(block: Block) -> tuple[slice, Floats, Ints]:
        block = transform(block) if transform else block
        totals, traits = np.zeros(block.shape[0]), np.zeros(block.shape[0], np.uint8)
        own = Sums(out.sums, out.expressing, totals, traits)
        (_add_by_gene if block.storage == "csc" else _add_by_cell)(block, group[block.cells], own, locks)
        return block.cells, totals, traits

    for span, totals, traits in matrix.map(add, task, densifies):
        out.totals[span] += totals
        out.traits[span] |= traits
    out.totals[group < 0] = out.traits[group < 0] = 0
    return out


def _sum_share(
    matrix: Matrix, group: Ints, transform: Transform | None, densifies: bool, share: tuple[int, int]
) -> tuple[Ints, Ints, Sums]:
    """On a worker: the groups and cells that a run of blocks adds to, and what it adds."""
    own = sum_cells(replace(matrix, share=share), group, "", transform, densifies)
    groups = np.flatnonzero(own.sums.any(axis=1) | own.expressing.any(axis=1))
    cells = np.flatnonzero((own.totals != 0) | (own.traits != 0))
    return groups, cells, Sums(own.sums[groups], own.expressing[groups], own.totals[cells], own.traits[cells])


def _add_by_cell(block: Block, group: Ints, out: Sums, locks: list[Lock]) -> None:
    order = np.argsort(group, kind="stable")  # a group's sums stay in the cache while its cells are added
    order = order[group[order] >= 0]
    stripes = group[order] % len(locks)
    targets = (group, block.genes.start, out.sums, out.expressing, out.totals, out.traits)
    waiting = np.unique(stripes).tolist()
    while waiting:
        stripe = next((stripe for stripe in waiting if not locks[stripe].locked()), waiting[0])
        waiting.remove(stripe)
        with locks[stripe]:
            if block.storage == "dense":
                aggregate.add_dense_cells(block.values, order[stripes == stripe], *targets)
            else:
                aggregate.add_sparse_cells(
                    block.values, block.indices, block.indptr, order[stripes == stripe], *targets
                )


def _add_by_gene(block: Block, group: Ints, out: Sums, locks: list[Lock]) -> None:
    n_groups = len(out.sums)
    slot = np.where(group < 0, n_groups, group).astype(np.uint32)
    sums, expressing = (np.zeros((block.shape[1], n_groups + 1), dtype) for dtype in (np.float64, np.int32))
    aggregate.add_sparse_genes(
        block.values, block.indices, block.indptr, slot, sums, expressing, out.totals, out.traits
    )
    with ExitStack() as held:
        for lock in locks:
            held.enter_context(lock)
        out.sums[:, block.genes] += sums[:, :-1].T
        out.expressing[:, block.genes] += expressing[:, :-1].T

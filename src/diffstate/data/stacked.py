"""Matrices that are put together from others, or loaded only while they are read."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from diffstate.arrays import Ints
from diffstate.data import readers
from diffstate.data.block import Block
from diffstate.data.matrix import Matrix
from diffstate.data.readers import Buffers, Reader, Shape, slices

_TYPICAL_SPARSITY = 10


@dataclass(frozen=True)
class Stacked:
    """The cells of `parts`, one after another. Each gives its columns `genes`, in that order."""

    parts: list[Matrix]
    genes: list[Ints]

    @property
    def in_memory(self) -> bool:
        return any(part.in_memory for part in self.parts)

    def portable(self) -> "Stacked":
        return replace(self, parts=[part.portable() for part in self.parts])

    def readers(self, shape: Shape, densifies: bool) -> list[Reader]:
        found, first = [], 0
        for part, genes in zip(self.parts, self.genes, strict=True):
            own, in_order = part.readers(densifies), (np.diff(genes) > 0).all()
            if not in_order and own[0].genes.stop < part.shape[1]:  # a run of its genes is no run of ours
                own = Deferred(partial(part.rows, np.ones(part.shape[0], bool))).readers(part.shape, densifies)
            for reader in own:
                start, stop = genes.searchsorted([reader.genes.start, reader.genes.stop]) if in_order else (0, shape[1])
                read = partial(_moved_block, part, reader, genes)
                cells = slice(first + reader.cells.start, first + reader.cells.stop)
                found += [Reader(cells, slice(int(start), int(stop)), read)] * bool(stop > start)
            first += part.shape[0]
        return found


def _moved_block(part: Matrix, reader: Reader, chosen: Ints, cells: slice, genes: slice, buffers: Buffers) -> Block:
    block, columns = part.read(reader, buffers), chosen[genes] - reader.genes.start
    if np.array_equal(columns, np.arange(block.shape[1])):
        return replace(block, cells=cells, genes=genes)
    return Block.of(cells, genes, block.matrix()[:, columns])


@dataclass(frozen=True)
class Deferred:
    """A CSR matrix that can only be loaded whole. Of many such, only those being read are in memory."""

    load: Callable[[], Any]

    def readers(self, shape: Shape, densifies: bool) -> list[Reader]:
        height = max(1, readers.BLOCK_VALUES * (1 if densifies else _TYPICAL_SPARSITY) // shape[1])
        spans, lock = slices([*range(0, shape[0], height), shape[0]]), threading.Lock()
        held: list[Any] = []  # a reference for each block still to be read

        def read(cells: slice, genes: slice, _: Buffers) -> Block:
            with lock:
                if not held:
                    held.extend([self.load()] * len(spans))
                whole = held.pop()
            return Block.of(cells, genes, whole[cells])

        return [Reader(cells, slice(0, shape[1]), read) for cells in spans]

"""Single cells, one cell type and one block of genes at a time, for the methods that need more than sums.

One pass deals the non-zeros into buckets in a temporary file, which stays in memory while it is small.
"""

import tempfile
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from diffstate.arrays import Array, Floats, Ints
from diffstate.data.block import Block
from diffstate.data.matrix import Matrix
from diffstate.data.sums import Sums
from diffstate.data.values import CellValues
from diffstate.errors import InputError
from diffstate.kernels import cells as kernels
from diffstate.kernels.aggregate import FRACTIONAL
from diffstate.parallel import pmap

Output = TypeVar("Output")
BUCKET_VALUES, MEMORY_BYTES = 1 << 19, 1 << 27
_MOST_BUCKETS, _MOST_GENES, _DENSE_VALUES = 1000, 1024, 1 << 16


@dataclass(frozen=True)
class _Selection(Block):
    """A block of any cells and genes, given as arrays of their positions, for the transformations."""

    cells: Any
    genes: Any

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.cells), len(self.genes)


class CellStore:
    """The counts of the cells whose `kind` (cell type) is not negative, where `detected` (type, gene) is not zero."""

    def __init__(self, matrix: Matrix, summed: Sums, kind: Ints, detected: Ints, values: CellValues | None) -> None:
        self.totals, self.values, self._kind = summed.totals, values, kind.astype(np.int32)
        size = max(BUCKET_VALUES, detected.sum() // _MOST_BUCKETS)
        within = np.cumsum(np.maximum(detected, size // _MOST_GENES) * (detected > 0), axis=1) // size
        self.bucket = within + np.append(0, np.cumsum(within[:-1, -1] + 1))[:, None]
        self._unwanted = self.bucket.max() + 1
        self.bucket = np.where(detected > 0, self.bucket, self._unwanted).astype(np.uint32)
        single = summed.totals.max() < 2**24 and not (summed.traits & FRACTIONAL).any()
        self._record = np.dtype([("cell", "u4"), ("gene", "u4"), ("count", "f4" if single else "f8")])
        # Whole numbers, so that a cell's fingerprint does not depend on the order of its entries.
        self._salt = np.random.default_rng(0).integers(1 << 24, size=matrix.shape[1]).astype(np.float64)
        self.fingerprint, self._lock = np.zeros(matrix.shape[0]), threading.Lock()
        self._file, edges = tempfile.SpooledTemporaryFile(MEMORY_BYTES), []  # noqa: SIM115 (see `close`)
        try:
            for cells, fingerprint, records, starts in matrix.map(self._deal, "Sorting cells by type"):
                self.fingerprint[cells] += fingerprint
                edges.append(self._file.tell() + starts * self._record.itemsize)
                self._file.write(records[: starts[-1]].view(np.uint8).data)
            self._file.flush()
        except OSError as error:
            raise InputError(
                f"This method needs {detected.sum() * self._record.itemsize / 1e9:.1f} GB of temporary space, and "
                f"writing failed ({error}). Point the TMPDIR variable at a larger disk."
            ) from error
        self._edges = np.array(edges)

    def close(self) -> None:
        self._file.close()

    def _deal(self, block: Block) -> tuple[slice, Floats, Array, Ints]:
        if block.storage != "csr" or block.genes.start:
            rows = sparse.csr_array(block.matrix())
            values, indices, indptr = rows.data, (rows.indices + block.genes.start).astype(np.uint32), rows.indptr
        else:
            values, indices, indptr = block.values, block.indices, block.indptr
        kind, indptr, sizes = self._kind[block.cells], indptr.astype(np.int64), np.zeros(self._unwanted + 1, np.int64)
        kernels.count_buckets(indices, indptr, kind, self.bucket, sizes)
        starts, records, fingerprint = (
            np.cumsum(sizes) - sizes,
            np.empty(sizes.sum(), self._record),
            np.zeros(len(kind)),
        )
        targets = self.bucket, self._salt, starts.copy(), records, fingerprint
        kernels.fill_buckets(values, indices, indptr, block.cells.start, kind, *targets)
        return block.cells, fingerprint, records, starts

    def read(self, bucket: int) -> Array:
        starts, sizes = self._edges[:, bucket], self._edges[:, bucket + 1] - self._edges[:, bucket]
        raw = np.empty(sizes.sum(), np.uint8)
        with self._lock:
            for start, size, end in zip(starts.tolist(), sizes.tolist(), np.cumsum(sizes).tolist(), strict=True):
                self._file.seek(start)
                self._file.readinto(raw[end - size : end].data)
        return raw.view(self._record)


@dataclass(frozen=True)
class GeneBlock:
    """`counts` is cells x genes, for the `genes` of those tested. Within a cell, they are in no order."""

    cells: "Cells"
    genes: slice
    counts: sparse.csr_array

    def _transformed(self, rows: slice) -> Block:
        counts, values, indptr = self.counts, self.cells.store.values, self.counts.indptr[rows.start : rows.stop + 1]
        stored, where = slice(indptr[0], indptr[-1]), (self.cells.rows[rows], self.cells.genes[self.genes])
        block = _Selection(*where, "csr", counts.data[stored], counts.indices[stored], indptr - indptr[0])
        return values.transform(block) if values else block

    def by_gene(self) -> sparse.csc_array:
        """The values that were asked for, stored gene by gene."""
        return sparse.csc_array(self._transformed(slice(0, self.counts.shape[0])).matrix())

    def dense(self, stored: Floats | None = None, base: Floats | None = None) -> Iterator[tuple[slice, Floats]]:
        """Runs of one sample's cells with their values, or with `stored` in place of the counts plus `base`."""
        (n_cells, n_genes), values = self.counts.shape, self.cells.store.values
        step, samples = max(1, _DENSE_VALUES // n_genes), pairwise(self.cells.sample_starts)
        runs = [slice(start, min(start + step, end)) for first, end in samples for start in range(first, end, step)]
        if values and values.densifies:
            yield from ((rows, self._transformed(rows).values) for rows in runs)
            return
        stored = self._transformed(slice(0, n_cells)).values.astype(np.float64) if stored is None else stored
        base, out = np.zeros(n_cells) if base is None else base, np.empty((step, n_genes))
        for rows in runs:
            own = out[: rows.stop - rows.start]
            kernels.densify(stored, self.counts.indices, self.counts.indptr[rows.start :], base[rows], own)
            yield rows, own


@dataclass(frozen=True)
class Cells:
    """The cells of one type that are fitted, sample by sample, in an order that the file's does not change.

    `rows` and `genes` are positions in the source. `covariates` (cell, column) are centred and orthogonal.
    """

    store: CellStore
    cell_type: int
    rows: Ints
    genes: Ints
    sample: Ints
    covariates: Floats

    @property
    def depth(self) -> Floats:
        return self.store.totals[self.rows]

    @cached_property
    def sample_starts(self) -> list[int]:
        return [0, *np.cumsum(np.bincount(self.sample)).tolist()]

    def map(self, function: Callable[[GeneBlock], Output]) -> list[Output]:
        """Apply `function` to each block of genes, in parallel."""
        return pmap(lambda index: function(self._kept.get(index) or self._block(index)), range(len(self._edges) - 1))

    @cached_property
    def _edges(self) -> Ints:
        buckets = self.store.bucket[self.cell_type, self.genes]
        return np.append(np.unique(buckets, return_index=True)[1], len(buckets))

    @cached_property
    def _kept(self) -> dict[int, GeneBlock]:
        """The first few blocks, which spares a small cell type from being sorted again for each pass."""
        return {}

    @cached_property
    def _position(self) -> Ints:
        position = np.full(len(self.store.totals), -1, np.int32)
        position[self.rows] = np.arange(len(self.rows))
        return position

    def _block(self, index: int) -> GeneBlock:
        own = slice(int(self._edges[index]), int(self._edges[index + 1]))
        genes, column = self.genes[own], np.full(self.store.bucket.shape[1], -1, np.int32)
        column[genes] = np.arange(len(genes))
        records = self.store.read(self.store.bucket[self.cell_type, genes[0]])
        values, indices = np.empty(len(records), records.dtype["count"]), np.empty(len(records), np.int32)
        indptr = np.zeros(len(self.rows) + 2, np.int32)
        kernels.sort_by_cell(records, self._position, column, values, indices, indptr)
        block = GeneBlock(self, own, sparse.csr_array((values, indices, indptr[:-1]), (len(self.rows), len(genes))))
        if (index + 1) * records.nbytes < MEMORY_BYTES // 2:
            self._kept[index] = block
        return block

"""A rectangle of a cells x genes matrix, checked and in the types that the kernels take."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy import sparse

from diffstate.arrays import Array, Floats, Ints
from diffstate.errors import InputError
from diffstate.kernels.aggregate import has_repeats

Storage = Literal["csr", "csc", "dense"]

_NO_INDICES = np.empty(0, np.uint32)
_KERNEL_TYPES = [np.dtype(name) for name in ("float32", "float64", "int32", "int64")]


@dataclass(frozen=True)
class Block:
    """`indices` and `indptr` count from the block's own corner."""

    cells: slice
    genes: slice
    storage: Storage
    values: Array
    indices: Ints
    indptr: Ints

    @classmethod
    def dense(cls, cells: slice, genes: slice, values: Array) -> "Block":
        return cls(cells, genes, "dense", _kernel_values(values), _NO_INDICES, _NO_INDICES)

    @classmethod
    def compressed(
        cls, cells: slice, genes: slice, storage: Storage, values: Array, indices: Ints, indptr: Ints
    ) -> "Block":
        """Check the indices, which the kernels trust, and merge any entries that share a position."""
        across = genes if storage == "csr" else cells
        width = across.stop - across.start
        if indices.dtype != np.int32:
            indices = indices.clip(-1, width).astype(np.int32) if indices.dtype.kind == "i" else indices
        # Seen as unsigned, a negative index is a very large one.
        indices = indices.view(np.uint32) if indices.dtype == np.int32 else indices
        if len(indices) and (indices.dtype.kind != "u" or indices.max() >= width):
            raise InputError("its sparse indices point outside the matrix")
        indices = np.ascontiguousarray(indices, np.uint32)
        block = cls(cells, genes, storage, _kernel_values(values), indices, indptr - indptr[0])
        if not has_repeats(block.indices, block.indptr, np.full(width, -1, np.int32)):
            return block
        merged = block.matrix().astype(np.float64, copy=True)
        merged.sum_duplicates()
        return cls.of(cells, genes, merged)

    @classmethod
    def of(cls, cells: slice, genes: slice, matrix: Any) -> "Block":
        """From a NumPy or SciPy matrix."""
        if not sparse.issparse(matrix):
            return cls.dense(cells, genes, np.asarray(matrix))
        matrix = matrix if matrix.format == "csc" else matrix.tocsr()
        return cls.compressed(cells, genes, matrix.format, matrix.data, matrix.indices, matrix.indptr.astype(np.int64))

    @property
    def shape(self) -> tuple[int, int]:
        return self.cells.stop - self.cells.start, self.genes.stop - self.genes.start

    def matrix(self) -> Any:
        """As a NumPy or SciPy matrix, which may share this block's memory."""
        if self.storage == "dense":
            return self.values
        kind = sparse.csr_array if self.storage == "csr" else sparse.csc_array
        return kind((self.values, self.indices.view(np.int32), self.indptr.astype(np.int32)), self.shape)

    def to_dense(self) -> Floats:
        """A fresh array."""
        return (
            self.values.astype(np.float64) if self.storage == "dense" else self.matrix().astype(np.float64).toarray("C")
        )

    def per_value(self, by_cell: Array) -> Array:
        """Spread an array over all cells of the whole matrix so that it lines up with `values`."""
        own = by_cell[self.cells]
        if self.storage == "dense":
            return own[:, None]
        return own.repeat(np.diff(self.indptr)) if self.storage == "csr" else own[self.indices]

    def with_values(self, values: Array) -> "Block":
        return replace(self, values=values)


def _kernel_values(values: Array) -> Array:
    if values.dtype.kind not in "biuf":
        raise InputError(f"it holds {values.dtype} values, where counts are needed")
    fallback = np.float32 if values.dtype.itemsize <= 2 else np.float64
    return np.ascontiguousarray(values, values.dtype if values.dtype in _KERNEL_TYPES else fallback)

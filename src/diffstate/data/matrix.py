"""A cells x genes matrix, in memory or on disk, that can be read any number of times in blocks."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, product
from typing import Any, TypeVar

import h5py
import numpy as np
from scipy import sparse

from diffstate.arrays import Array, Ints
from diffstate.data.block import Block, Storage
from diffstate.data.hdf5 import StoredVector
from diffstate.errors import InputError
from diffstate.parallel import imap
from diffstate.progress import track

BLOCK_VALUES = 1 << 20


Output = TypeVar("Output")
Buffers = dict[str, Array]
Reader = Callable[[Buffers], Block]
Transform = Callable[[Block], Block]


@dataclass(frozen=True)
class Matrix:
    """`store` is a NumPy, SciPy or Dask matrix, an HDF5 dataset or group, or anndata's view of one."""

    name: str
    store: Any
    shape: tuple[int, int]

    def map(self, function: Callable[[Block], Output], task: str, densifies: bool = False) -> Iterator[Output]:
        """Read every block and apply `function` to it, on several threads; yield the outputs in order.

        A block's memory is reused once `function` returns. With `densifies`, blocks are cut small enough to be
        made dense.
        """
        readers, own = self._guarded(lambda: self._readers(densifies)), threading.local()

        def work(reader: Reader) -> Output:
            return function(self._guarded(lambda: reader(vars(own))))

        return track(imap(work, readers), task, len(readers))

    def first_block(self) -> Block:
        return self._guarded(lambda: self._readers(False)[0]({}))

    def _guarded(self, action: Callable[[], Any]) -> Any:
        try:
            return action()
        except (InputError, OSError, KeyError) as error:
            raise InputError(f"Cannot read {self.name}: {error}. Export or download the data again.") from error

    def _readers(self, densifies: bool) -> list[Reader]:
        store = getattr(self.store, "group", self.store)
        if hasattr(store, "dask"):
            spans = [_slices(np.cumsum([0, *sizes])) for sizes in store.chunks]
            return [partial(_computed_block, store, cells, genes) for cells, genes in product(*spans)]
        if sparse.issparse(store):
            store = store if store.format == "csc" else store.tocsr()
            return self._sparse_readers(store.format, store.data, store.indices, store.indptr, densifies)
        if hasattr(store, "attrs") and not hasattr(store, "shape"):
            kind = store.attrs.get("encoding-type", store.attrs.get("h5sparse_format", ""))
            kind = (kind.decode() if isinstance(kind, bytes) else str(kind)).removesuffix("_matrix")
            stored_shape = tuple(store.attrs.get("shape", store.attrs.get("h5sparse_shape", ())))
            if kind not in ("csr", "csc") or stored_shape != self.shape:
                raise InputError(f"it is not a CSR or CSC matrix of {self.shape[0]} x {self.shape[1]}")
            vectors = [store[name] for name in ("data", "indices")]
            data, indices = (StoredVector(v) if isinstance(v, h5py.Dataset) else v for v in vectors)
            return self._sparse_readers(kind, data, indices, store["indptr"][:], densifies)
        if tuple(store.shape) != self.shape:
            raise InputError(f"its shape is {store.shape}, for {self.shape[0]} cells and {self.shape[1]} genes")
        return self._dense_readers(store)

    def _dense_readers(self, store: Any) -> list[Reader]:
        # Whole chunks of a file, so that none is inflated twice.
        chunked = isinstance(store, h5py.Dataset) and store.chunks
        chunk_cells, chunk_genes = store.chunks if chunked else (1, self.shape[1])
        width = min(self.shape[1], chunk_genes * max(1, BLOCK_VALUES // (chunk_cells * chunk_genes)))
        height = chunk_cells * max(1, BLOCK_VALUES // (chunk_cells * width))
        spans = [_slices([*range(0, n, step), n]) for n, step in zip(self.shape, (height, width), strict=True)]
        return [partial(_sliced_block, store, cells, genes) for cells, genes in product(*spans)]

    def _sparse_readers(self, storage: Any, data: Any, indices: Any, pointers: Ints, densifies: bool) -> list[Reader]:
        n_lines, width = self.shape if storage == "csr" else self.shape[::-1]
        indptr = np.asarray(pointers, np.int64)
        ordered = len(indptr) == n_lines + 1 and indptr[0] >= 0 and (np.diff(indptr) >= 0).all()
        if not ordered or indptr[-1] > min(data.shape[0], indices.shape[0]):
            raise InputError("its sparse index pointers do not match its values")
        load = np.arange(n_lines + 1) * width if densifies else indptr
        cuts = np.searchsorted(load, np.arange(0, load[-1], max(BLOCK_VALUES, width)))
        lines = _slices(np.unique([0, *cuts, n_lines]))
        return [partial(_sparse_block, storage, data, indices, indptr, span, slice(0, width)) for span in lines]


def _slices(edges: Any) -> list[slice]:
    return [slice(int(start), int(stop)) for start, stop in pairwise(edges) if stop > start]


def _slice_of(vector: Any, span: slice, buffers: Buffers, name: str) -> Array:
    if not isinstance(vector, StoredVector):
        return vector[span]
    length = span.stop - span.start
    if name not in buffers or len(buffers[name]) < length:
        buffers[name] = np.empty(length + length // 16, vector.dtype)
    vector.read(span, buffers[name][:length])
    return buffers[name][:length]


def _sparse_block(
    storage: Storage, data: Any, indices: Any, indptr: Ints, lines: slice, across: slice, buffers: Buffers
) -> Block:
    stored = slice(int(indptr[lines.start]), int(indptr[lines.stop]))
    cells, genes = (lines, across) if storage == "csr" else (across, lines)
    vectors = _slice_of(data, stored, buffers, "data"), _slice_of(indices, stored, buffers, "indices")
    return Block.compressed(cells, genes, storage, *vectors, indptr[lines.start : lines.stop + 1])


def _sliced_block(store: Any, cells: slice, genes: slice, _: Buffers) -> Block:
    return Block.of(cells, genes, store[cells, genes])


def _computed_block(store: Any, cells: slice, genes: slice, _: Buffers) -> Block:
    return Block.of(cells, genes, store[cells, genes].compute())

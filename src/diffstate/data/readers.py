"""How each kind of storage is cut into blocks."""

import sys
from collections.abc import Callable
from functools import partial
from itertools import pairwise, product
from typing import Any, NamedTuple

import h5py
import numpy as np
from scipy import sparse

from diffstate.arrays import Array, Ints
from diffstate.data.block import Block, Storage
from diffstate.data.hdf5 import StoredVector
from diffstate.errors import InputError
from diffstate.labels import label

BLOCK_VALUES = 1 << 20

Buffers = dict[str, Array]
Shape = tuple[int, int]


class Reader(NamedTuple):
    """`read` may keep arrays in its argument, for the next block that the same thread reads."""

    cells: slice
    genes: slice
    read: Callable[[slice, slice, Buffers], Block]

    def __call__(self, buffers: Buffers) -> Block:
        return self.read(self.cells, self.genes, buffers)


def readers_of(store: Any, shape: Shape, densifies: bool) -> list[Reader]:
    """For a NumPy, SciPy or Dask matrix, an HDF5 or Zarr array or group, or anything with its own `readers`."""
    if hasattr(type(store), "readers"):
        return store.readers(shape, densifies)
    if hasattr(store, "attrs") and not hasattr(store, "shape"):
        return _group_readers(store, shape, densifies)
    if tuple(store.shape) != shape:
        raise InputError(f"its shape is {store.shape}, for {shape[0]} cells and {shape[1]} genes")
    if hasattr(store, "dask"):
        spans = [slices(np.cumsum([0, *sizes])) for sizes in store.chunks]
        # In the calling thread or worker, unless the chunks already live on a cluster.
        read = partial(_computed_block, store, holding_client(store) or "synchronous")
        return [Reader(cells, genes, read) for cells, genes in product(*spans)]
    if sparse.issparse(store):
        store = store if store.format == "csc" else store.tocsr()
        return _sparse_readers(store.format, store.data, store.indices, store.indptr, shape, densifies)
    return _dense_readers(store, shape)


def slices(edges: Any) -> list[slice]:
    return [slice(int(start), int(stop)) for start, stop in pairwise(edges) if stop > start]


def _group_readers(group: Any, shape: Shape, densifies: bool) -> list[Reader]:
    attributes = group.attrs
    kind = label(attributes.get("encoding-type", attributes.get("h5sparse_format", ""))).removesuffix("_matrix")
    stored_shape = tuple(attributes.get("shape", attributes.get("h5sparse_shape", ())))
    if not kind and "barcodes" in group:  # Cell Ranger's genes x cells, column by column
        kind, stored_shape = "csr", tuple(group["shape"][:][::-1])
    if kind not in ("csr", "csc") or stored_shape != shape:
        raise InputError(f"it is not a CSR or CSC matrix of {shape[0]} x {shape[1]}")
    for vector in (group["data"], group["indices"]):
        # Zarr reads a lost chunk as zeros, which the stored values of a sparse matrix are not.
        if hasattr(vector, "nchunks") and vector.size and vector.nchunks_initialized < vector.nchunks:
            raise InputError(f"chunks of {vector.path} are missing")
    data, indices = (StoredVector(v) if isinstance(v, h5py.Dataset) else v for v in (group["data"], group["indices"]))
    return _sparse_readers(kind, data, indices, group["indptr"][:], shape, densifies)


def _dense_readers(store: Any, shape: Shape) -> list[Reader]:
    # Whole chunks of a file, so that none is inflated twice.
    chunk_cells, chunk_genes = getattr(store, "chunks", None) or (1, shape[1])
    width = min(shape[1], chunk_genes * max(1, BLOCK_VALUES // (chunk_cells * chunk_genes)))
    height = chunk_cells * max(1, BLOCK_VALUES // (chunk_cells * width))
    spans = [slices([*range(0, n, step), n]) for n, step in zip(shape, (height, width), strict=True)]
    return [Reader(cells, genes, partial(_sliced_block, store)) for cells, genes in product(*spans)]


def _sparse_readers(
    storage: Any, data: Any, indices: Any, pointers: Ints, shape: Shape, densifies: bool
) -> list[Reader]:
    n_lines, width = shape if storage == "csr" else shape[::-1]
    indptr = np.asarray(pointers, np.int64)
    ordered = len(indptr) == n_lines + 1 and indptr[0] >= 0 and (indptr[1:] >= indptr[:-1]).all()
    if not ordered or indptr[-1] > min(data.shape[0], indices.shape[0]):
        raise InputError("its sparse index pointers do not match its values")
    load = np.arange(n_lines + 1) * width if densifies else indptr
    cuts = np.searchsorted(load, np.arange(0, load[-1], max(BLOCK_VALUES, width)))
    spans = [slices(np.unique([0, *cuts, n_lines])), [slice(0, width)]][:: 1 if storage == "csr" else -1]
    return [
        Reader(cells, genes, partial(_sparse_block, storage, data, indices, indptr)) for cells, genes in product(*spans)
    ]


def _slice_of(vector: Any, span: slice, buffers: Buffers, name: str) -> Array:
    if not isinstance(vector, StoredVector):
        return vector[span]
    length = span.stop - span.start
    if name not in buffers or len(buffers[name]) < length or buffers[name].dtype != vector.dtype:
        buffers[name] = np.empty(length + length // 16, vector.dtype)
    vector.read(span, buffers[name][:length])
    return buffers[name][:length]


def _sparse_block(
    storage: Storage, data: Any, indices: Any, indptr: Ints, cells: slice, genes: slice, buffers: Buffers
) -> Block:
    lines = cells if storage == "csr" else genes
    stored = slice(int(indptr[lines.start]), int(indptr[lines.stop]))
    vectors = _slice_of(data, stored, buffers, "data"), _slice_of(indices, stored, buffers, "indices")
    return Block.compressed(cells, genes, storage, *vectors, indptr[lines.start : lines.stop + 1])


def _sliced_block(store: Any, cells: slice, genes: slice, _: Buffers) -> Block:
    return Block.of(cells, genes, store[cells, genes])


def _computed_block(store: Any, scheduler: Any, cells: slice, genes: slice, _: Buffers) -> Block:
    return Block.of(cells, genes, store[cells, genes].compute(scheduler=scheduler))


def holding_client(store: Any) -> Any:
    """If this is a Dask array that depends on data held by a cluster's workers, that cluster's client."""
    distributed = sys.modules.get("distributed")
    futures = distributed.futures_of(store) if distributed and hasattr(store, "dask") else []
    return futures[0].client if futures else None

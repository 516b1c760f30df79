"""A cells x genes matrix, in memory or on disk, that can be read any number of times in blocks."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import h5py
import numpy as np
from scipy import sparse

from diffstate.data.block import Block
from diffstate.data.readers import Reader, Shape, holding_client, readers_of
from diffstate.errors import Unreadable
from diffstate.parallel import imap
from diffstate.progress import track

Output = TypeVar("Output")
Transform = Callable[[Block], Block]


@dataclass(frozen=True)
class Matrix:
    """`store` is what `readers_of` takes. With `share` = (i, n), only the i-th of n runs of blocks is read."""

    name: str
    store: Any
    shape: Shape
    share: tuple[int, int] = (0, 1)

    def map(self, function: Callable[[Block], Output], task: str, densifies: bool = False) -> Iterator[Output]:
        """Read every block and apply `function` to it, on several threads; yield the outputs in order.

        A block's memory is reused once `function` returns. With `densifies`, blocks are cut small enough to be
        made dense.
        """
        readers, own, (index, n) = self.readers(densifies), threading.local(), self.share
        readers = readers[len(readers) * index // n : len(readers) * (index + 1) // n]
        return track(imap(lambda reader: function(self.read(reader, vars(own))), readers), task, len(readers))

    def first_block(self) -> Block:
        return self.read(self.readers(False)[0], {})

    def readers(self, densifies: bool) -> list[Reader]:
        with self._blaming_the_data():
            return readers_of(self._store, self.shape, densifies)

    def read(self, reader: Reader, buffers: dict[str, Any]) -> Block:
        with self._blaming_the_data():
            return reader(buffers)

    def rows(self, chosen: Any) -> sparse.csr_matrix:
        """The rows where the mask `chosen` is true, in memory."""
        position = np.cumsum(chosen) - 1

        def entries(block: Block) -> tuple[Any, Any, Any]:
            found = sparse.coo_array(block.matrix())
            cells = found.row + block.cells.start
            kept = chosen[cells]
            return found.data[kept], position[cells[kept]].astype(np.int32), found.col[kept] + block.genes.start

        values, cells, genes = map(np.concatenate, zip(*self.map(entries, "Reading cells"), strict=True))
        rows = sparse.csr_matrix((values, (cells, genes)), (chosen.sum(), self.shape[1]))
        rows.eliminate_zeros()
        return rows

    @property
    def in_memory(self) -> bool:
        """Whether sending it to workers would cost more than reading it here."""
        store = self._store
        return (
            isinstance(store, np.ndarray)
            or sparse.issparse(store)
            or holding_client(store) is not None
            or getattr(store, "in_memory", False)
        )

    def portable(self) -> "Matrix":
        """The same, in a form that another process can read."""
        store = self._store
        if isinstance(store, h5py.Group | h5py.Dataset):
            return replace(self, store=_InFile(os.path.abspath(store.file.filename), store.name))
        if holding_client(store):
            return replace(self, store=self.rows(np.ones(self.shape[0], bool)))
        return replace(self, store=store.portable() if hasattr(store, "portable") else store)

    @property
    def _store(self) -> Any:
        return getattr(self.store, "group", self.store)  # anndata's view of a sparse matrix on disk

    @contextmanager
    def _blaming_the_data(self) -> Iterator[None]:
        try:
            yield
        except (MemoryError, Unreadable):
            raise
        except Exception as error:  # each codec and parser has errors of its own
            raise Unreadable(f"Cannot read {self.name}: {error}. Export or download the data again.") from error


@dataclass(frozen=True)
class _InFile:
    path: str
    key: str

    def readers(self, shape: Shape, densifies: bool) -> list[Reader]:
        if not os.path.exists(self.path):
            raise Unreadable(f"A worker cannot see {self.path}. Put the file where all machines have the same path.")
        return readers_of(h5py.File(self.path, "r")[self.key], shape, densifies)

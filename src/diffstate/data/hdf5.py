"""Read slices of an HDF5 vector on many threads at once.

h5py holds one lock for all reading and inflates with zlib. Plain and gzipped chunks are therefore fetched from
the file directly and inflated with libdeflate; anything else is left to h5py.
"""

import os
from typing import Any

import deflate
import h5py
import numpy as np

from diffstate.arrays import Array

_PLAIN, _GZIP = (), (h5py.h5z.FILTER_DEFLATE,)
_SHUFFLED_GZIP = (h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_DEFLATE)


class StoredVector:
    """`read` fills a buffer, because the pages of a fresh array cost more to fault in than to fill."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self._dataset, self.dtype, self.shape = dataset, dataset.dtype, dataset.shape
        properties = dataset.id.get_create_plist()
        self._filters = tuple(properties.get_filter(index)[0] for index in range(properties.get_nfilters()))
        self._chunks: dict[int, Any] = {}
        supported = hasattr(os, "preadv") and hasattr(dataset.id, "chunk_iter") and dataset.file.driver == "sec2"
        # A file that is open for writing may hold chunks that have not reached the disk.
        settled = dataset.file.mode == "r" and not dataset.file.userblock_size
        if supported and settled and dataset.chunks and self._filters in (_PLAIN, _GZIP, _SHUFFLED_GZIP):
            self._descriptor, self._length = dataset.file.id.get_vfd_handle(), dataset.chunks[0]
            dataset.id.chunk_iter(lambda chunk: self._chunks.update({chunk.chunk_offset[0]: chunk}))

    def read(self, span: slice, out: Array) -> None:
        starts = range(span.start // self._length * self._length, span.stop, self._length) if self._chunks else ()
        chunks = [self._chunks[start] for start in starts if start in self._chunks]
        if not chunks or len(chunks) < len(starts) or any(chunk.filter_mask for chunk in chunks):
            out[:] = self._dataset[span]
            return
        size = self.dtype.itemsize
        runs: list[list[int]] = []  # of plain chunks that follow each other in the file: its offset, and out's range
        for start, chunk in zip(starts, chunks, strict=True):
            skip = max(span.start - start, 0)
            low, high = start + skip - span.start, min(span.stop, start + self._length) - span.start
            if self._filters != _PLAIN:
                self._inflate(chunk, skip, out[low:high])
            elif runs and runs[-1][0] + (low - runs[-1][1]) * size == chunk.byte_offset:
                runs[-1][2] = high
            else:
                runs.append([chunk.byte_offset + skip * size, low, high])
        for offset, low, high in runs:
            if os.preadv(self._descriptor, [out[low:high].view(np.uint8).data], offset) != (high - low) * size:
                raise OSError("the file ends before its data do")

    def _inflate(self, chunk: Any, skip: int, out: Array) -> None:
        size = self.dtype.itemsize
        try:
            raw = deflate.zlib_decompress(
                os.pread(self._descriptor, chunk.size, chunk.byte_offset), self._length * size
            )
        except deflate.DeflateError as error:
            raise OSError("a compressed chunk is corrupt") from error
        if len(raw) != self._length * size:
            raise OSError("a compressed chunk is incomplete")
        if self._filters == _GZIP:
            out[:] = np.frombuffer(raw, self.dtype, len(out), skip * size)
            return
        for byte, plane in enumerate(np.frombuffer(raw, np.uint8).reshape(size, -1)):
            out.view(np.uint8)[byte::size] = plane[skip : skip + len(out)]

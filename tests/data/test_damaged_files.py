import h5py
import pytest
from scipy import sparse

import diffstate as ds
from tests.helpers import STIM


@pytest.mark.parametrize("storage", [sparse.csr_matrix, sparse.csc_matrix])
@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("indices", 10**6, "outside"),
        ("indices", -1, "outside"),
        ("indptr", 10**8, "pointers"),
        ("indptr", -5, "pointers"),
    ],
)
def test_bad_indices_never_reach_a_kernel(cells, tmp_path, storage, name, value, message):
    cells.X = storage(cells.X)
    cells.write_h5ad(path := tmp_path / "cells.h5ad")
    with h5py.File(path, "r+") as file:
        file["X"][name][7] = value
    with pytest.raises(ds.InputError, match=rf"cells\.h5ad.*{message}"):
        ds.compare(path, **STIM)


def test_corrupt_chunk(cells, tmp_path):
    cells.write_h5ad(path := tmp_path / "cells.h5ad", compression="gzip")
    with h5py.File(path) as file:
        start = file["X/data"].id.get_chunk_info(0).byte_offset
    with path.open("r+b") as raw:
        raw.seek(start + 50)
        raw.write(bytes(40))
    with pytest.raises(ds.InputError, match=r"cells\.h5ad.*corrupt"):
        ds.compare(path, **STIM)


@pytest.mark.parametrize("damage", ["truncated", "text", "other hdf5", "absent"])
def test_files_that_are_no_h5ad(cells, tmp_path, damage):
    cells.write_h5ad(path := tmp_path / "cells.h5ad")
    if damage == "other hdf5":
        h5py.File(path, "w").close()
    elif damage == "absent":
        path.unlink()
    else:
        path.write_bytes(path.read_bytes()[:20_000] if damage == "truncated" else b"gene,a,b\n")
    with pytest.raises(ds.InputError, match=r"cells\.h5ad"):
        ds.compare(path, **STIM)

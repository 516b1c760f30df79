"""Rule 8: the same numbers from every storage layout, cell order, block size and thread count."""

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import diffstate as ds
from diffstate.data import median, readers, sums, values
from diffstate.data.matrix import Matrix
from tests.helpers import STIM, make_cells, recorded

KEYS = {"sample": "sample", "cell_type": "type"}


def expected(cells, how, dense=None):
    frame = pd.DataFrame(cells.X.toarray().astype(float) if dense is None else dense, cells.obs_names)
    return frame.groupby([cells.obs["type"], cells.obs["sample"]], observed=True).agg(how).to_numpy()


def unsorted(x):
    order = np.random.default_rng(0).permutation(x.shape[1])
    shuffled = x[:, order].sorted_indices()
    return sparse.csr_matrix((shuffled.data, order[shuffled.indices], shuffled.indptr), x.shape)


def with_repeated_entries(x):
    halves = np.column_stack([np.minimum(x.data, 1), x.data - np.minimum(x.data, 1)]).ravel()
    return sparse.csr_matrix((halves, x.indices.repeat(2), x.indptr * 2), x.shape)


def with_long_indices(x):
    x = x.copy()
    x.indices, x.indptr = x.indices.astype(np.int64), x.indptr.astype(np.int64)
    return x


LAYOUTS = {
    "csr": lambda x: x,
    "csc": sparse.csc_matrix,
    "dense": lambda x: x.toarray(),
    "fortran": lambda x: x.toarray("F"),
    "unsorted": unsorted,
    "repeated": with_repeated_entries,
    "long indices": with_long_indices,
}


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(readers, "BLOCK_VALUES", 1500)
    monkeypatch.setattr(median, "VALUES_PER_PASS", 5000)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("place", ["memory", "file", "gzip", "lzf", "backed"])
def test_statistics_from_every_layout(cells, layout, place, tmp_path, small_blocks):
    data = anndata.AnnData(LAYOUTS[layout](cells.X), cells.obs.copy())
    if place != "memory":
        data.write_h5ad(path := tmp_path / "cells.h5ad", compression=place if place in ("gzip", "lzf") else None)
        data = anndata.read_h5ad(path, backed="r") if place == "backed" else path
    expressing = cells.X.toarray() > 0
    for stat, how, dense in [
        ("sum", "sum", None),
        ("mean", "mean", None),
        ("median", "median", None),
        ("n_expressing", "sum", expressing),
        ("share_expressing", "mean", expressing),
    ]:
        assert_allclose(ds.aggregate(data, **KEYS, stat=stat).X, expected(cells, how, dense), rtol=1e-14)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint32", "int32", "int64", "uint64", "float16", "float64", ">f4"])
def test_every_numeric_type(cells, dtype):
    assert_array_equal(
        ds.aggregate(anndata.AnnData(cells.X.toarray().astype(dtype), cells.obs), **KEYS).X, expected(cells, "sum")
    )


@pytest.mark.parametrize(
    "options", [{}, {"compression": "gzip"}, {"compression": "gzip", "shuffle": True}, {"fletcher32": True}]
)
def test_chunks_that_straddle_blocks(cells, options, tmp_path, small_blocks):
    cells.write_h5ad(path := tmp_path / "cells.h5ad")
    with h5py.File(path, "r+") as file:
        for name in ("X/data", "X/indices"):
            vector = file[name][:]
            del file[name]
            file.create_dataset(name, data=vector, chunks=(417,), **options)
    assert_array_equal(ds.aggregate(path, **KEYS).X, expected(cells, "sum"))


def test_sums_are_64_bit(cells):
    cells.X = np.full(cells.shape, 2**24 - 1, np.float32)
    assert (ds.aggregate(cells, **KEYS).X == 20 * (2**24 - 1)).all()


@pytest.mark.parametrize("on_disk", [False, True])
def test_layer_and_raw(cells, on_disk, tmp_path):
    data = anndata.AnnData(cells.X * 3, cells.obs, cells.var, layers={"twice": cells.X * 2})
    data.raw = cells
    data = data[:, :10].copy()
    if on_disk:
        data.write_h5ad(data := tmp_path / "cells.h5ad")
    assert_array_equal(ds.aggregate(data, **KEYS, layer="twice").X, 2 * expected(cells, "sum")[:, :10])
    assert_array_equal(ds.aggregate(data, **KEYS, layer="raw").X, expected(cells, "sum"))
    with pytest.raises(ds.InputError, match=r"'counts'.*'twice'"):
        ds.aggregate(data, **KEYS, layer="counts")


@given(st.integers(0, 99), st.sampled_from(list(LAYOUTS)), st.integers(1, 4), st.sampled_from([700, 5000, 1 << 20]))
def test_results_are_identical_however_the_cells_are_stored(seed, layout, n_jobs, block):
    cells = make_cells()
    options = [{"method": "edger-ql"}, {"method": "limma-trend"}, {"method": "limma-trend", "values": "vst"}][seed % 3]
    first = ds.compare(cells, **STIM, **options, n_jobs=1)
    moved = cells[np.random.default_rng(seed).permutation(cells.n_obs)].copy()
    moved.X = LAYOUTS[layout](moved.X)
    moved.obs["sample"] = pd.Categorical(moved.obs["sample"], moved.obs["sample"].unique())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(readers, "BLOCK_VALUES", block)
        second = ds.compare(moved, **STIM, **options, n_jobs=n_jobs)
    pd.testing.assert_frame_equal(first.table, second.table, check_exact=True)


@pytest.mark.parametrize("layout", ["csr", "csc", "dense"])
def test_transformed_values(cells, layout):
    dense, data = cells.X.toarray().astype(float), anndata.AnnData(LAYOUTS[layout](cells.X), cells.obs)
    totals = dense.sum(axis=1, keepdims=True)
    logged = np.log2(dense / (totals / totals.mean()) + 1)
    for stat in ("mean", "median"):
        assert_allclose(
            ds.aggregate(data, **KEYS, stat=stat, values="logcounts").X, expected(cells, stat, logged), atol=1e-11
        )
    library = expected(cells, "sum").sum(axis=1, keepdims=True)
    assert_allclose(
        ds.aggregate(data, **KEYS, values="scalecpm").X, expected(cells, "mean", dense / totals) * library, atol=1e-9
    )


@pytest.mark.parametrize(("name", "tolerance"), [("vst", 0.05), ("vst-deseq2", 0.01)])
def test_variance_stabilised_values_equal_r(name, tolerance):
    r = recorded("cells")
    whole, group = Matrix("cells", r["counts"], r["counts"].shape), np.zeros(len(r["counts"]), np.int32)
    ours = values.TRANSFORMS[name](whole, group, sums.sum_cells(whole, group, "")).transform(whole.first_block()).values
    assert np.corrcoef(ours[:40].ravel(), r[name].ravel())[0, 1] > 0.9999
    assert_allclose(ours[:40], r[name], atol=tolerance)


def test_obs_keeps_constant_columns_and_absent_pairs_have_no_row(cells):
    cells.obs["noise"] = np.arange(cells.n_obs)
    before = cells.copy()
    bulk = ds.aggregate(cells[~((cells.obs["sample"] == "s0") & (cells.obs["type"] == "T"))], **KEYS)
    assert list(bulk.obs.columns) == ["donor", "stim", "type", "sample", "age", "n_cells"]
    assert bulk.n_obs == 15
    assert (bulk.obs["n_cells"] == 20).all()
    assert bulk.obs["donor"].dtype == np.int64
    pd.testing.assert_frame_equal(cells.obs, before.obs)
    assert (cells.X != before.X).nnz == 0


def test_a_file_is_read_in_blocks_and_only_for_the_columns_needed(cells, tmp_path, small_blocks, monkeypatch):
    cells.write_h5ad(path := tmp_path / "cells.h5ad")
    with h5py.File(path, "r+") as file:
        file["obs/age"].attrs["encoding-type"] = "unreadable"
    sizes, add = [], sums._add_by_cell
    monkeypatch.setattr(sums, "_add_by_cell", lambda block, *rest: (sizes.append(block.values.size), add(block, *rest)))
    ds.compare(path, **STIM)
    assert sum(sizes) == cells.X.nnz
    assert max(sizes) < 1600

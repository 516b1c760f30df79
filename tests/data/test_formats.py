import gzip
import shutil
import sys

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

import diffstate as ds
from diffstate.data import readers
from tests.helpers import STIM

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
STORAGES = {"csr": sparse.csr_matrix, "csc": sparse.csc_matrix, "dense": lambda x: x.toarray()}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(readers, "BLOCK_VALUES", 900)


def assert_same(data, cells, **options):
    result = ds.compare(data, **STIM | options)
    pd.testing.assert_frame_equal(result.table, ds.compare(cells, **STIM | options).table, check_exact=True)
    return result


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("version", [2, 3])
def test_zarr_plain_and_zipped(cells, tmp_path, version, storage):
    import zarr

    cells.X = STORAGES[storage](cells.X)
    anndata.io.write_elem(zarr.open_group(tmp_path / "a.zarr", mode="w", zarr_format=version), "/", cells)
    assert_same(tmp_path / "a.zarr", cells)
    assert_same(shutil.make_archive(tmp_path / "within.zarr", "zip", tmp_path / "a.zarr"), cells)
    assert_same(shutil.make_archive(tmp_path / "folder.zarr", "zip", tmp_path, "a.zarr"), cells)


@pytest.mark.parametrize("damage", ["corrupt", "missing"])
@pytest.mark.parametrize("part", ["X/data", "X/indices"])
def test_a_damaged_zarr_chunk(cells, tmp_path, part, damage):
    import zarr

    anndata.io.write_elem(zarr.open_group(tmp_path / "a.zarr", mode="w", zarr_format=2), "/", cells)
    chunk = tmp_path / "a.zarr" / part / "0"
    chunk.unlink() if damage == "missing" else chunk.write_bytes(b"broken")
    with pytest.raises(ds.InputError, match=r"Cannot read .*a\.zarr"):
        ds.compare(tmp_path / "a.zarr", **STIM)


@pytest.mark.parametrize("version", ["0.6", "0.7"])
def test_old_h5ad(cells, tmp_path, version):
    with h5py.File(tmp_path / "old.h5ad", "w") as file:
        matrix = file.create_group("X")
        matrix.attrs.update(h5sparse_format="csr", h5sparse_shape=cells.shape)
        matrix.update({name: getattr(cells.X, name) for name in ("data", "indices", "indptr")})
        for name, frame in (("obs", cells.obs[["sample", "type", "stim"]]), ("var", cells.var)):
            coded = {key: pd.factorize(column) for key, column in frame.items()}
            index = np.array(list(frame.index), "S")
            if version == "0.6":
                file[name] = np.rec.fromarrays([index, *(c for c, _ in coded.values())], names=["index", *coded])
                file.update(
                    {f"uns/{key}_categories": np.array(list(levels), "S") for key, (_, levels) in coded.items()}
                )
                continue
            file[f"{name}/index"] = index
            file[name].attrs.update({"_index": "index", "column-order": np.array(list(coded), "S")})
            for key, (codes, levels) in coded.items():
                file[f"{name}/{key}"], file[f"{name}/__categories/{key}"] = codes, np.array(list(levels), "S")
                file[f"{name}/{key}"].attrs["categories"] = file[f"{name}/__categories/{key}"].ref
    assert_same(tmp_path / "old.h5ad", cells)


def test_only_the_needed_obs_columns_are_read(cells, tmp_path):
    cells.write_h5ad(tmp_path / "a.h5ad")
    with h5py.File(tmp_path / "a.h5ad", "r+") as file:
        del file["obs/age"]
    assert_same(tmp_path / "a.h5ad", cells)


def test_index_pointers_past_32_bits(cells, tmp_path):
    """The values lie far into vectors whose earlier chunks were never written, and so take no space."""
    cells.write_h5ad(tmp_path / "a.h5ad")
    start = 2**32 + 5
    with h5py.File(tmp_path / "a.h5ad", "r+") as file:
        for name in ("data", "indices", "indptr"):
            del file["X"][name]
        file["X/indptr"] = cells.X.indptr.astype(np.int64) + start
        for name, values in (("data", cells.X.data), ("indices", cells.X.indices)):
            file["X"].create_dataset(name, start + len(values), values.dtype, chunks=(4096,))[start:] = values
    assert_same(tmp_path / "a.h5ad", cells)


def per_sample(cells, folder, change=lambda index, part: part):
    paths = []
    for index, (name, rows) in enumerate(cells.obs.groupby("sample").indices.items()):
        change(index, cells[rows].copy()).write_h5ad(path := folder / f"{name}.h5ad")
        paths.append(path)
    return paths


@pytest.mark.parametrize("method", ["hetql", "mm-nbinom"])
def test_several_files_are_matched_by_gene(cells, tmp_path, method):
    def shuffled(index, part):
        genes = np.random.default_rng(index).permutation(60) if index else np.arange(60)
        part = part[:, genes[genes != 7] if index == 3 else genes].copy()
        part.X = list(STORAGES.values())[index % 3](part.X)
        return part

    result = assert_same(per_sample(cells, tmp_path, shuffled), cells[:, cells.var_names != "g7"], method=method)
    assert result.excluded.query("name == 'g7'")["reason"].item() == "missing from 's3'"


def test_files_that_cannot_be_one_study(cells, tmp_path):
    def renamed(index, part):
        part.var_names = part.var_names.str.upper() if index == 2 else part.var_names
        return part

    paths = per_sample(cells, tmp_path, renamed)
    for data, message in ((paths, "share only 0 genes"), ([paths[0], paths[1], paths[0]], "twice"), ([], "empty")):
        with pytest.raises(ds.InputError, match=message):
            ds.compare(data, **STIM)


def test_repeated_genes_and_barcodes_are_kept_apart(cells, tmp_path):
    expected = ds.compare(cells, **STIM).table
    cells.var_names, cells.obs_names = ["g0", "g0", *cells.var_names[2:]], ["AAAC"] * cells.n_obs
    cells.write_h5ad(tmp_path / "a.h5ad")
    result = ds.compare(tmp_path / "a.h5ad", **STIM)
    assert list(result.table["gene"][:2]) == ["g0", "g0-1"]
    assert result.table["p_value"].equals(expected["p_value"])


def write_cell_ranger(part, path):
    """The last four features are antibodies."""
    kinds = ["Gene Expression"] * 56 + ["Antibody Capture"] * 4
    features = pd.DataFrame({"id": "E" + part.var_names, "name": part.var_names, "feature_type": kinds})
    barcodes, counts = [f"AC{index}-1" for index in range(part.n_obs)], part.X.astype(np.int32)
    if path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            group = file.create_group("matrix")
            group.update({name: getattr(counts, name) for name in ("data", "indices", "indptr")})
            group.update({"shape": part.shape[::-1], "barcodes": np.array(barcodes, "S")})
            group.update({f"features/{name}": np.array(list(own), "S") for name, own in features.items()})
        return barcodes
    path.mkdir()
    with gzip.open(path / "matrix.mtx.gz", "wb") as file:
        io.mmwrite(file, counts.T)
    features.to_csv(path / "features.tsv.gz", sep="\t", header=False, index=False)
    pd.Series(barcodes).to_csv(path / "barcodes.tsv.gz", header=False, index=False)
    return barcodes


@pytest.mark.parametrize("name", ["filtered_feature_bc_matrix", "filtered_feature_bc_matrix.h5"])
def test_cell_ranger_runs_with_cell_labels_and_a_sheet(cells, tmp_path, name):
    paths, labels = [], []
    for sample, rows in cells.obs.groupby("sample").indices.items():
        (tmp_path / sample / "outs").mkdir(parents=True)
        paths.append(tmp_path / sample / "outs" / name)
        labels.append(
            cells.obs.iloc[rows][["sample", "type"]].assign(barcode=write_cell_ranger(cells[rows], paths[-1]))
        )
    pd.concat(labels)[1:].sample(frac=1, random_state=0).to_csv(tmp_path / "labels.csv", index=False)
    cells.obs[["sample", "stim"]].drop_duplicates().to_excel(tmp_path / "sheet.xlsx", index=False)
    tables = {"cells": tmp_path / "labels.csv", "samples": tmp_path / "sheet.xlsx"}
    result = assert_same(ds.Dataset(paths, **tables), cells[1:, :56])
    assert "1 cell: not in the table of cell labels" in set(result.excluded["reason"])
    assert "Antibody Capture" in result.summary()
    assert_same(ds.Dataset(paths, **tables, features="Antibody Capture"), cells[1:, 56:])
    with pytest.raises(ds.InputError, match="ambiguous"):
        ds.compare(ds.Dataset(paths, cells=pd.concat(labels).drop(columns="sample")), **STIM)


def test_a_file_without_counts(cells, tmp_path):
    anndata.AnnData(obs=cells.obs, var=cells.var).write_h5ad(tmp_path / "a.h5ad")
    with pytest.raises(ds.InputError, match="holds no counts"):
        ds.compare(tmp_path / "a.h5ad", **STIM)


def test_a_missing_extra_is_named(cells, tmp_path, monkeypatch):
    for module in ("rdata", "distributed"):
        monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / "a.rds").touch()
    with pytest.raises(ds.InputError, match=r"\[rds]"):
        ds.compare(tmp_path / "a.rds", **STIM)
    with pytest.raises(ds.InputError, match=r"\[dask]"):
        ds.compare(cells, **STIM, client="tcp://127.0.0.1:1")
